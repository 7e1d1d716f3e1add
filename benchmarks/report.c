/* Markdown tables. Every ratio is the time of the fastest stock type over ours. */
#include "bench.h"

#define Print(...) PetscCall(PetscPrintf(PETSC_COMM_WORLD, __VA_ARGS__))

static const Result *Ours(const Case *c)
{
  return &c->result[c->types - 1];
}

static const Result *FastestStock(const Case *c, Timed what)
{
  const Result *best = &c->result[0];

  for (const Result *r = best + 1; r < Ours(c); r++) {
    if (r->time[what] > 0 && r->time[what] < best->time[what]) best = r;
  }
  return best;
}

/* The narrow products are compared with stock's in fp64. */
static double Ratio(const Case *c, Timed what)
{
  const Timed stock = what == PRODUCT_SINGLE || what == PRODUCT_HALF ? PRODUCT : what;

  return Ours(c)->time[what] > 0 ? FastestStock(c, stock)->time[stock] / Ours(c)->time[what] : 0;
}

static double CusparseRatio(const Case *c)
{
  return c->cusparseSingle > 0 ? FastestStock(c, PRODUCT)->time[PRODUCT] / c->cusparseSingle : 0;
}

PetscErrorCode ReportCell(int width, int decimals, double value)
{
  PetscFunctionBeginUser;
  if (value > 0) Print(" %*.*f |", width, decimals, value);
  else Print(" %*s |", width, "-");
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportHeading(const char line[])
{
  PetscFunctionBeginUser;
  Print("\n%s\n", line);
  for (const char *c = line; *c; c++) Print("%c", *c == '|' ? '|' : '-');
  Print("\n");
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportSolves(int count, const Case cases[])
{
  PetscFunctionBeginUser;
  Print("\nSolves with Jacobi, to a relative residual of 1e-8. The residuals are recomputed on the host.\n");
  PetscCall(ReportHeading(
      "| problem     |     rows | method | stock       |       ms |   its | residual |  MiB | ours: ms |   its | residual |  MiB | ratio | first solve |"));
  for (const Case *c = cases; c < cases + count; c++) {
    const Result *pair[] = {FastestStock(c, SOLVE), Ours(c)};

    Print("| %-11s | %8.0f | %-6s | %-11s |", c->problem, c->rows, c->method, pair[0]->type);
    for (int i = 0; i < 2; i++) {
      Print(" %8.2f | %5" PetscInt_FMT " | %8.2e |", 1e3 * pair[i]->time[SOLVE], pair[i]->iterations, (double)pair[i]->residual);
      PetscCall(ReportCell(4, 0, pair[i]->memory / 0x1p20));
    }
    Print(" %5.2f | %11.2f |\n", Ratio(c, SOLVE), Ratio(c, FIRST_SOLVE));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* All that a first solve costs beyond a later one */
static double Setup(const Result *r)
{
  return r->time[FIRST_SOLVE] - r->time[SOLVE];
}

/* One row, since setups take so long that a table should be seen to grow */
PetscErrorCode ReportPreconditioner(const Case *c, PetscBool first)
{
  const Result *stock = c->result, *ours = Ours(c);

  PetscFunctionBeginUser;
  if (first) {
    Print("\nSolves with each preconditioner, to a relative residual of 1e-8, beside %s. Times are in ms.\n", stock->type);
    PetscCall(ReportHeading(
        "| problem     |     rows | method | pc       | stock: setup |    solve |  its | ours: setup |    solve |  its | residual | held in | ratio | first solve | new values |"));
  }
  Print("| %-11s | %8.0f | %-6s | %-8s | %12.1f | %8.2f | %4" PetscInt_FMT " |", c->problem, c->rows, c->method, c->pc, 1e3 * Setup(stock),
        1e3 * stock->time[SOLVE], stock->iterations);
  Print(" %11.1f | %8.2f | %4" PetscInt_FMT " | %8.2e | %-7s |", 1e3 * Setup(ours), 1e3 * ours->time[SOLVE], ours->iterations, (double)ours->residual,
        MXPPrecisions[ours->preconditioner]);
  Print(" %5.2f | %11.2f | %10.2f |\n", Ratio(c, SOLVE), Ratio(c, FIRST_SOLVE), Ratio(c, NEW_SOLVE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportProducts(int count, const Case cases[], double bandwidth)
{
  PetscFunctionBeginUser;
  Print("\nProducts, as ratios to stock in fp64. Bytes and bandwidth are those of single. A copy moves %.0f GB/s.\n", bandwidth / 1e9);
  PetscCall(ReportHeading(
      "| problem     |     rows | stock us | cuSPARSE fp32 | exact | single |  half | B/entry | % of copy | first | transpose | 8 columns | new values |"));
  for (const Case *c = cases; c < cases + count; c++) {
    const double bytes = Ours(c)->bytesPerEntry * c->entries + 2 * sizeof(float) * c->rows;

    if (Ratio(c, PRODUCT) == 0) continue;
    Print("| %-11s | %8.0f | %8.1f |", c->problem, c->rows, 1e6 * FastestStock(c, PRODUCT)->time[PRODUCT]);
    PetscCall(ReportCell(13, 2, CusparseRatio(c)));
    Print(" %5.2f | %6.2f | %5.2f | %7.2f | %9.0f |", Ratio(c, PRODUCT), Ratio(c, PRODUCT_SINGLE), Ratio(c, PRODUCT_HALF), Ours(c)->bytesPerEntry,
          100 * bytes / Ours(c)->time[PRODUCT_SINGLE] / bandwidth);
    Print(" %5.2f | %9.2f | %9.2f | %10.2f |\n", Ratio(c, FIRST_PRODUCT), Ratio(c, TRANSPOSE), Ratio(c, BLOCK), Ratio(c, NEW_VALUES));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ReportCSV(int count, const Case cases[], const char path[])
{
  FILE *file;

  PetscFunctionBeginUser;
  PetscCall(PetscFOpen(PETSC_COMM_WORLD, path, "w", &file));
  PetscCall(PetscFPrintf(PETSC_COMM_WORLD, file, "problem,rows,cusparse,exact,single,half,solve\n"));
  for (const Case *c = cases; c < cases + count; c++) {
    if (Ratio(c, PRODUCT) == 0) continue;
    PetscCall(PetscFPrintf(PETSC_COMM_WORLD, file, "%s,%.0f,%.3f,%.3f,%.3f,%.3f,%.3f\n", c->problem, c->rows, CusparseRatio(c), Ratio(c, PRODUCT),
                           Ratio(c, PRODUCT_SINGLE), Ratio(c, PRODUCT_HALF), Ratio(c, SOLVE)));
  }
  PetscCall(PetscFClose(PETSC_COMM_WORLD, file));
  PetscFunctionReturn(PETSC_SUCCESS);
}
