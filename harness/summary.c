/* The closing summary: is the plugin safe for these systems, and is it worthwhile? */
#include "harness.h"

#define WORTHWHILE 1.1  /* times stock's speed */
#define TOO_SHORT  0.01 /* seconds: if no stock solve takes longer, times say little */

/* A geometric mean of the ratios that exist */
typedef struct {
  double logs;
  int    count;
} Mean;

static void Add(Mean *mean, double ratio)
{
  if (!isfinite(ratio) || ratio <= 0) return;
  mean->logs += log(ratio);
  mean->count++;
}

static double Value(const Mean *mean)
{
  return mean->count ? exp(mean->logs / mean->count) : NAN;
}

/* One variant against stock, over the systems that both solve */
typedef struct {
  Mean       iterations, first, repeat, memory;
  int        narrow, widened;
  double     worst, longest;
  const Row *worstRow;
} Tally;

static Tally Count(const Report *report, const Variant *variant)
{
  Tally      t     = {{0}};
  const Row *stock = report->rows;

  for (const Row *row = report->rows; row < report->rows + report->count; row++) {
    if (!row->variant) stock = row;
    if (row->variant != variant || !IsSolved(row->verdict) || !IsSolved(stock->verdict)) continue;

    const Outcome *o = &row->outcome, *s = &stock->outcome;
    const double   ratio = (double)PetscMax(o->iterations, 1) / (double)PetscMax(s->iterations, 1);
    Add(&t.iterations, ratio);
    Add(&t.first, s->firstTime / o->firstTime);
    Add(&t.repeat, s->repeatTime / o->repeatTime);
    Add(&t.memory, MemoryUsed(o) / MemoryUsed(s));
    t.narrow += o->info.narrowIterations > 0;
    t.widened += o->info.escalations > 0;
    t.longest = fmax(t.longest, fmin(s->firstTime, s->repeatTime));
    if (ratio > t.worst) {
      t.worst    = ratio;
      t.worstRow = row;
    }
  }
  return t;
}

static double Speed(const Tally *t)
{
  return Value(t->repeat.count ? &t->repeat : &t->first);
}

static PetscErrorCode PrintTallies(const Plan *plan, const Report *report, const Variant **best, Tally *bestTally)
{
  const char format[] = "  %-9s %6s %6s %7s %11s %12s %6s %10s %6s";

  PetscFunctionBeginUser;
  for (const Variant *variant = plan->variants; variant < plan->variants + plan->variantCount; variant++) {
    const Tally t = Count(report, variant);

    if (!t.worstRow) continue;
    if (!*best) {
      Say("\nRatios to stock where both solve the system, as geometric means\n");
      Say(format, "precision", "solves", "narrow", "widened", "first speed", "repeat speed", "memory", "iterations", "worst");
      Say("\n");
    }
    Say(format, variant->name, Number("%.0f", t.iterations.count).text, Number("%.0f", t.narrow).text, Number("%.0f", t.widened).text,
        Number("%.2f", Value(&t.first)).text, Number("%.2f", Value(&t.repeat)).text, Number("%.2f", Value(&t.memory)).text,
        Number("%.3f", Value(&t.iterations)).text, Number("%.3f", t.worst).text);
    Say(" (%s, %s with %s)\n", t.worstRow->matrix, t.worstRow->method, t.worstRow->pc);

    /* Emulated bits are stored in full, so their time means nothing. */
    if (!*best || (!variant->bits && Speed(&t) > Speed(bestTally))) {
      *best      = variant;
      *bestTally = t;
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrintWorth(const Variant *best, const Tally *t)
{
  PetscFunctionBeginUser;
  Say("Worthwhile: ");
  if (!best) Say("unknown, as no system was solved by both.\n");
  else if (best->bits) Say("unknown, as a sweep does not measure speed.\n");
  else if (t->longest < TOO_SHORT) Say("no. Stock takes under %g s a solve, which is too little to gain from or to time well.\n", TOO_SHORT);
  else {
    Say("%s. The fastest precision is %s, at %.2f times stock's speed", Speed(t) >= WORTHWHILE ? "yes" : "no", best->name, Speed(t));
    if (t->repeat.count) Say(" in repeated solves, and %.2f times", Value(&t->first));
    Say(" in a first solve with its setup.%s%s\n", t->narrow ? "" : " None of its solves ran narrow.",
        PetscDefined(USE_DEBUG) ? " But this PETSc is a debug build." : "");
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrintBroken(const Report *report)
{
  const Row *stock = report->rows;

  PetscFunctionBeginUser;
  Say("\nBroken\n");
  for (const Row *row = report->rows; row < report->rows + report->count; row++) {
    const Reading *r = &row->outcome.reading;

    if (!row->variant) stock = row;
    if (!IsBroken(row->verdict)) continue;
    Say("  %s: %s, %s with %s in %s: %s at %.2e for a tolerance of %.3g, with a floor of %.1e; stock has %s at %.2e\n", Verdicts[row->verdict], row->matrix,
        row->method, row->pc, VariantName(row), ReasonName(&row->outcome), (double)r->residual, (double)r->tolerance, (double)r->floor,
        ReasonName(&stock->outcome), (double)stock->outcome.reading.residual);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SummaryPrint(const Plan *plan, const Report *report, PetscBool *broken)
{
  int            ours[VERDICTS] = {0}, stock[VERDICTS] = {0};
  const Variant *best  = NULL;
  Tally          tally = {{0}};

  PetscFunctionBeginUser;
  *broken = PETSC_FALSE;
  for (const Row *row = report->rows; row < report->rows + report->count; row++) {
    (row->variant ? ours : stock)[row->verdict]++;
    if (IsBroken(row->verdict)) *broken = PETSC_TRUE;
  }
  if (*broken) PetscCall(PrintBroken(report));
  PetscCall(PrintTallies(plan, report, &best, &tally));

  Say("\nThe plugin's solves: %d ok", ours[VERDICT_OK]);
  for (int v = VERDICT_OK + 1; v < VERDICTS; v++) {
    if (ours[v]) Say(", %d %s", ours[v], Verdicts[v]);
  }
  Say(".\n");
  if (stock[VERDICT_STOCK_FALSE]) Say("Stock PETSc itself converged falsely in %d of its solves.\n", stock[VERDICT_STOCK_FALSE]);
  if (*broken) Say("Safe: NO. The solves under \"Broken\" miss their tolerance, or fail where stock succeeds.\n");
  else if (ours[VERDICT_OK] + ours[VERDICT_FP64_LIMIT]) Say("Safe: yes. No solve converged falsely, and none was lost that stock wins.\n");
  else Say("Safe: unknown, as no solve reached a tolerance.\n");
  if (!*broken) PetscCall(PrintWorth(best, &tally));
  PetscFunctionReturn(PETSC_SUCCESS);
}
