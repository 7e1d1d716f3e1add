/*
  Stock's loops test the residual of a recurrence, which can drift far from the true one even in fp64. So their claims are
  checked, and a solution that falls short is corrected by a second solver of the same type, on its residual.
*/
#include "verify.h"

#define IDLE_CLAIMS 4   /* in a row, after which a solve gives up */
#define PROGRESS    0.7 /* of the true norm, from its best so far */
#define NOISE       100 /* a residual within this factor of the rounding errors in it is what fp64 can attain */

/* Notes a claim that the true norm did not bear out. True if it is time to give up. */
PetscBool MxpClaimFails(MxpClaim *claim, KSPConvergedReason reason, double norm)
{
  if (!claim->reason || norm < PROGRESS * claim->best) *claim = (MxpClaim){reason, norm, 0};
  else claim->idle++;
  return (PetscBool)(claim->idle >= IDLE_CLAIMS);
}

/* Ends a solve that cannot make its claim true: as stock does if fp64 can do no better, and else as a failure. */
PetscErrorCode MxpSettleClaim(KSP ksp, KSP_MXP *mxp, KSPConvergedReason claim)
{
  PetscReal norm, noise, start;
  Vec       r;

  PetscFunctionBegin;
  PetscCall(MxpTrueNorm(ksp, mxp, &r, &norm));
  PetscCall(MxpResidualNoise(ksp, mxp, r, &noise));
  PetscCall(VecCopy(ksp->vec_rhs, r));
  PetscCall(MxpTestedNorm(ksp, mxp, r, &start));
  PetscCall(PetscInfo(ksp, "The true residual norm stays at %g, with rounding errors of %g in it\n", (double)norm, (double)noise));
  if (mxp->normalGoal == 0) ksp->rnorm = norm;
  if (norm <= NOISE * noise && (norm < start || start == 0)) {
    ksp->reason   = claim;
    mxp->info.why = "the tolerance is below what fp64 can attain, so the true residual does not meet it";
  } else if (mxp->leastSquares && norm <= start) {
    ksp->reason   = claim;
    mxp->info.why = "the method can reduce the residual no further, so it does not meet the tolerance";
  } else {
    /* An outer solver goes on after an inner one has run out of iterations, and after no other failure. */
    ksp->reason   = mxp->inner || ksp->its >= ksp->max_it ? KSP_DIVERGED_ITS : KSP_DIVERGED_BREAKDOWN;
    mxp->info.why = "the method reported convergence, which the true residual does not bear out";
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Some methods test the true residual anyway. Others bound their step, or are not PETSc's own, and a second run would not be a correction. */
PetscErrorCode MxpIsCheckable(KSP ksp, const KSP_MXP *mxp, PetscBool *checkable)
{
  PetscBool exempt;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &exempt, KSPPREONLY, KSPNONE, KSPCHEBYSHEV, KSPQCG, KSPNASH, KSPSTCG, KSPGLTR, KSPFETIDP, KSPHPDDM,
                                      KSPEKSM, ""));
  *checkable = (PetscBool)(!exempt && ksp->normtype != KSP_NORM_NONE && ksp->converged != KSPConvergedSkip && mxp->cgRadius == 0 && mxp->cgTarget >= 0 &&
                           !(ksp->calc_sings && mxp->inner) && !MxpScalesDiagonally(ksp->pc));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The first norm is a true one, unless a rounded preconditioner took part in it. */
static PetscErrorCode NeedsCheck(KSP ksp, const KSP_MXP *mxp, PetscBool rounded, PetscBool *needs)
{
  PetscFunctionBegin;
  *needs = (PetscBool)(MxpIsClaim(ksp->reason) && (ksp->its || rounded || ksp->reason == KSP_CONVERGED_HAPPY_BREAKDOWN) &&
                       (ksp->converged != KSPConvergedDefault || ksp->ttol >= 0 || !ksp->its));
  if (*needs) PetscCall(MxpIsCheckable(ksp, mxp, needs));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Adds a correction to x if that lowers the norm of its residual, which is in r before and after. A least-squares solution is not disturbed for little. */
static PetscErrorCode Correct(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *norm)
{
  PetscReal corrected;
  Vec       e;

  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp, "Correcting a solution whose true residual norm is %g\n", (double)*norm));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_INPUT, ksp->vec_sol, &e));
  PetscCall(MxpCorrectorSolve(ksp, mxp, r, *norm, e));
  PetscCall(VecAXPY(e, 1, ksp->vec_sol));
  PetscCall(MxpTrueResidual(ksp, e, r));
  PetscCall(MxpTestedNorm(ksp, mxp, r, &corrected));
  mxp->info.replacements++;
  *norm = corrected < (mxp->leastSquares ? PROGRESS : 1) * *norm ? corrected : INFINITY;
  if (isfinite(*norm)) PetscCall(VecCopy(e, ksp->vec_sol));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Two methods also stop on rules of their own, for systems that have only a least-squares solution. */
static PetscErrorCode FindOwnRule(KSP ksp, KSP_MXP *mxp)
{
  KSPConvergedReason verdict;
  PetscReal          matrix, solution;

  PetscFunctionBegin;
  if (MxpIsType(ksp, KSPMINRES)) {
    PetscCall(MxpRetest(ksp, mxp, ksp->its, ksp->rnorm, &verdict));
    mxp->leastSquares = (PetscBool)(verdict <= 0);
  } else if (MxpIsType(ksp, KSPLSQR) && (ksp->reason == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS || ksp->reason == KSP_CONVERGED_ATOL_NORMAL_EQUATIONS)) {
    PetscCall(KSPLSQRGetNorms(ksp, NULL, &matrix));
    PetscCall(VecNorm(ksp->vec_sol, NORM_2, &solution));
    if (MXP_LSQR_IS_OLD) mxp->normalGoal = fmax(ksp->abstol, ksp->rtol * matrix * ksp->rnorm);
    else mxp->normalGoal = ksp->rtol * ksp->rnorm0 + ksp->abstol * matrix * fmax(solution, ksp->rnorm);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpVerifyStock(KSP ksp, KSP_MXP *mxp)
{
  const KSPConvergedReason reason  = ksp->reason;
  const PetscBool          rounded = (PetscBool)(MxpPCWasRounded(mxp) && MxpNormUsesPC(ksp));
  MxpClaim                 claim   = {0};
  PetscBool                needs;
  PetscReal                norm;
  Vec                      r;

  PetscFunctionBegin;
  PetscCall(NeedsCheck(ksp, mxp, rounded, &needs));
  if (!needs) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(FindOwnRule(ksp, mxp));
  if (rounded) PetscCall(MxpRestartTest(ksp, mxp));
  PetscCall(MxpTrueNorm(ksp, mxp, &r, &norm));
  /* A user's test is spared a second call if it must have made the claim itself. Methods make others, as CG does when r is orthogonal to z. */
  const PetscBool users =
      (PetscBool)(ksp->converged != KSPConvergedDefault && (reason == KSP_CONVERGED_RTOL || reason == KSP_CONVERGED_USER) && !mxp->leastSquares);
  if (users && norm <= ksp->rnorm) PetscFunctionReturn(PETSC_SUCCESS);
  while (isfinite(norm)) {
    KSPConvergedReason verdict;

    PetscCall(MxpRetest(ksp, mxp, ksp->its, norm, &verdict));
    if (verdict > 0 || verdict == KSP_DIVERGED_USER) {
      const PetscBool stands = (PetscBool)(verdict > 0 && !claim.reason);

      ksp->reason = stands ? reason : verdict;
      if (!stands && mxp->normalGoal == 0) ksp->rnorm = norm;
      PetscFunctionReturn(PETSC_SUCCESS);
    }
    if (MxpClaimFails(&claim, reason, norm) || ksp->its >= ksp->max_it) break;
    PetscCall(Correct(ksp, mxp, r, &norm));
  }
  PetscCall(MxpSettleClaim(ksp, mxp, reason));
  PetscFunctionReturn(PETSC_SUCCESS);
}
