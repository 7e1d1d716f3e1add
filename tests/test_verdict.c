/* The harness's verdicts, on outcomes that a sound plugin never gives it. */
#include "support.h"
#include "../harness/harness.h"

#define TOLERANCE 1e-8

static Outcome Ended(KSPConvergedReason reason, double residual, double noise, MXPPrecision precision)
{
  return (Outcome){.reason  = reason,
                   .info    = {.vectors = precision, .matrix = precision},
                   .reading = {.checkable = PETSC_TRUE, .tolerance = TOLERANCE, .residual = residual, .noise = noise, .floor = 2 * noise}};
}

static Outcome Converged(double residual, double noise)
{
  return Ended(KSP_CONVERGED_RTOL, residual, noise, MXP_PRECISION_DOUBLE);
}

static Outcome Failed(double residual)
{
  return Ended(KSP_DIVERGED_ITS, residual, 1e-15, MXP_PRECISION_DOUBLE);
}

static PetscErrorCode Gives(Outcome stock, Outcome ours, Verdict wanted)
{
  PetscFunctionBeginUser;
  Expect(Judge(&stock, &ours) == wanted, "the verdict is %s, not %s", Verdicts[Judge(&stock, &ours)], Verdicts[wanted]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OnlyNoiseIsAllowed(void)
{
  const Outcome stock = Converged(9e-9, 1e-15);

  PetscFunctionBeginUser;
  PetscCall(Gives(stock, Converged(TOLERANCE, 1e-15), VERDICT_OK));
  PetscCall(Gives(stock, Converged(1.001e-8, 1e-15), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(stock, Converged(1.001e-8, 1e-10), VERDICT_OK));
  PetscCall(Gives(stock, Converged(1e-3, 1), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(stock, Converged(NAN, NAN), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(Failed(1), Converged(INFINITY, INFINITY), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(Converged(1e-3, 1e-15), Converged(1e-3, 1e-15), VERDICT_FALSE_CONVERGENCE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TheExcuseNeedsAllItsParts(void)
{
  const Outcome limited = Converged(1e-6, 1e-7);

  PetscFunctionBeginUser;
  PetscCall(Gives(limited, limited, VERDICT_FP64_LIMIT));
  PetscCall(Gives(Failed(1), limited, VERDICT_FP64_LIMIT));
  PetscCall(Gives(Converged(9e-9, 1e-7), limited, VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(limited, Ended(KSP_CONVERGED_RTOL, 1e-6, 1e-7, MXP_PRECISION_SINGLE), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(limited, Converged(3e-5, 1e-7), VERDICT_FALSE_CONVERGENCE));
  PetscCall(Gives(Failed(1), Converged(33, 10), VERDICT_FALSE_CONVERGENCE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OnlyATrueWinCanBeLost(void)
{
  const Outcome direct = Ended(KSP_CONVERGED_ITS, 1e-15, 1e-15, MXP_PRECISION_DOUBLE), rough = Ended(KSP_CONVERGED_ITS, 1e-3, 1e-15, MXP_PRECISION_DOUBLE);

  PetscFunctionBeginUser;
  PetscCall(Gives(Converged(9e-9, 1e-15), Failed(1e-9), VERDICT_LOST));
  PetscCall(Gives(Converged(1e-6, 1e-7), Failed(1e-6), VERDICT_LOST));
  PetscCall(Gives(Converged(1e-3, 1e-15), Failed(1), VERDICT_BOTH_FAIL));
  PetscCall(Gives(Failed(1e-9), Failed(1), VERDICT_BOTH_FAIL));
  PetscCall(Gives(Failed(1), Converged(9e-9, 1e-15), VERDICT_OK));
  PetscCall(Gives(direct, rough, VERDICT_LOST));
  PetscCall(Gives(rough, rough, VERDICT_NO_CLAIM));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(OnlyNoiseIsAllowed), CASE(TheExcuseNeedsAllItsParts), CASE(OnlyATrueWinCanBeLost), {NULL}};
