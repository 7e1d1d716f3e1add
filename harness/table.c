/* The table on standard output. */
#include "harness.h"

#define ROW "    %-9s %6s  %-24s %8s %8s %8s %8s %8s %8s  %-16s %s%s%s\n"

const char *ReasonName(const Outcome *outcome)
{
  return outcome->reason ? KSPConvergedReasons[outcome->reason] : "ERROR";
}

const char *VariantName(const Row *row)
{
  return row->variant ? row->variant->name : "stock";
}

PetscErrorCode TablePrintSystem(const System *system)
{
  PetscFunctionBeginUser;
  Say("\n%s: %" PetscInt_FMT " by %" PetscInt_FMT ", %.0f entries, right-hand side %s\n", system->name, system->rows, system->columns, system->entries,
      system->rhs);
  PetscFunctionReturn(PETSC_SUCCESS);
}

double MemoryUsed(const Outcome *outcome)
{
  return isnan(outcome->gpuBytes) ? outcome->hostBytes : outcome->gpuBytes;
}

Cell Number(const char format[], double value)
{
  Cell cell = {"-"};

  if (!isnan(value)) (void)snprintf(cell.text, sizeof(cell.text), format, value);
  return cell;
}

/* An error, or why the precision at the end is not the one asked for */
static PetscErrorCode Explain(const Row *row, size_t size, char note[])
{
  const KSPMXPInfo *info = &row->outcome.info;

  PetscFunctionBeginUser;
  note[0] = 0;
  if (row->outcome.failure.code) PetscCall(PetscSNPrintf(note, size, " (%s)", row->outcome.failure.text));
  else if (row->variant && info->escalations) {
    PetscCall(PetscSNPrintf(note, size, " (widened %" PetscInt_FMT " time%s, with %" PetscInt_FMT " narrow iterations: %s)", info->escalations,
                            info->escalations > 1 ? "s" : "", info->narrowIterations, info->why));
  } else if (row->variant && info->why && info->matrix != row->variant->precision) PetscCall(PetscSNPrintf(note, size, " (%s)", info->why));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TablePrintRow(const Row *row)
{
  const Outcome *o    = &row->outcome;
  Cell           ends = {"-"};
  char           note[2 * MAX_TEXT];

  PetscFunctionBeginUser;
  PetscCall(Explain(row, sizeof(note), note));
  if (!row->variant) {
    Say("  %s with %s, to %.3g in the %s norm\n", row->method, row->pc, (double)o->reading.tolerance, o->reading.norm);
    Say(ROW, "precision", "its", "reason", "residual", "2-norm", "vs stock", "first s", "repeat s", isnan(o->gpuBytes) ? "MiB" : "GPU MiB", "vectors/operator",
        "verdict", "", "");
  } else if (!o->failure.code) PetscCall(PetscSNPrintf(ends.text, sizeof(ends.text), "%s/%s", MXPPrecisions[o->info.vectors], MXPPrecisions[o->info.matrix]));
  Say(ROW, VariantName(row), Number("%.0f", (double)o->iterations).text, ReasonName(o), Number("%.2e", o->reading.residual).text,
      Number("%.2e", o->reading.plain).text, Number("%.1e", o->difference).text, Number("%.4f", o->firstTime).text, Number("%.4f", o->repeatTime).text,
      Number("%.2f", MemoryUsed(o) / 1048576).text, ends.text, Verdicts[row->verdict], row->repeat ? " in a repeated solve" : "", note);
  PetscFunctionReturn(PETSC_SUCCESS);
}
