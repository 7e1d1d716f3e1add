/* Judges a solve by its recomputed residual. Comparisons are written so that NaN meets nothing. */
#include "harness.h"

#define NEAR_FLOOR 100 /* a residual within this factor of the floor is what fp64 can attain */

const char *const Verdicts[VERDICTS] = {"ok", "fp64 limit", "no claim", "both fail", "FALSE CONVERGENCE", "LOST", "stock fails", "stock converges falsely"};

static PetscBool ClaimsTolerance(const Outcome *o)
{
  const KSPConvergedReason r = o->reason;

  return (PetscBool)(o->reading.checkable && (r == KSP_CONVERGED_RTOL || r == KSP_CONVERGED_ATOL || r == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS ||
                                              r == KSP_CONVERGED_ATOL_NORMAL_EQUATIONS));
}

/* The solver's own check in fp64 may be off by the noise. Noise above the tolerance shows nothing, so no more than that is allowed. */
static PetscBool Meets(const Reading *r)
{
  return (PetscBool)(isfinite(r->residual) && r->residual <= r->tolerance + PetscMin(r->noise, r->tolerance));
}

static PetscBool IsNearFloor(const Reading *r)
{
  return (PetscBool)(isfinite(r->residual) && r->residual <= NEAR_FLOOR * r->floor);
}

Verdict JudgeStock(const Outcome *stock)
{
  if (stock->reason <= 0) return VERDICT_STOCK_FAILS;
  if (Meets(&stock->reading)) return VERDICT_OK;
  if (!ClaimsTolerance(stock)) return VERDICT_NO_CLAIM;
  return IsNearFloor(&stock->reading) ? VERDICT_FP64_LIMIT : VERDICT_STOCK_FALSE;
}

/* On a singular system x can grow until any residual is near the floor. One that is no smaller than b is excused only where stock claims the same. */
static PetscBool IsExcused(const Outcome *stock, const Outcome *ours)
{
  const PetscBool attainable = (PetscBool)(stock->reading.residual <= stock->reading.tolerance);
  const PetscBool inDouble   = (PetscBool)(ours->info.vectors == MXP_PRECISION_DOUBLE && ours->info.matrix == MXP_PRECISION_DOUBLE);

  return (PetscBool)(!attainable && inDouble && IsNearFloor(&ours->reading) && (ours->reading.residual < 1 || stock->reason > 0));
}

Verdict Judge(const Outcome *stock, const Outcome *ours)
{
  if (ours->reason > 0 && Meets(&ours->reading)) return VERDICT_OK;
  if (ClaimsTolerance(ours)) return IsExcused(stock, ours) ? VERDICT_FP64_LIMIT : VERDICT_FALSE_CONVERGENCE;
  if (ours->reason > 0) return IsSolved(JudgeStock(stock)) && ours->reading.checkable ? VERDICT_LOST : VERDICT_NO_CLAIM;

  /* An error where stock has none is a loss, whatever stock's answer is worth. */
  return IsSolved(JudgeStock(stock)) || (ours->failure.code && !stock->failure.code) ? VERDICT_LOST : VERDICT_BOTH_FAIL;
}

PetscBool IsBroken(Verdict verdict)
{
  return (PetscBool)(verdict == VERDICT_FALSE_CONVERGENCE || verdict == VERDICT_LOST);
}

PetscBool IsSolved(Verdict verdict)
{
  return (PetscBool)(verdict == VERDICT_OK || verdict == VERDICT_FP64_LIMIT);
}
