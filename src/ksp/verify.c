/*
  Stock's loops test the residual of a recurrence, which can drift far from the true one even in fp64. So their claims are
  checked, and a solution that falls short is corrected by a second solver of the same type, on its residual.
*/
#include "ksp.h"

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

static PetscBool IsType(const void *object, const char type[])
{
  return (PetscBool)!strcmp(((PetscObject)object)->type_name, type);
}

/* r = b - A x */
PetscErrorCode MxpTrueResidual(KSP ksp, Vec x, Vec r)
{
  Mat A;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  if (!ksp->transpose_solve) PetscFunctionReturn(MatResidual(A, ksp->vec_rhs, x, r));
  PetscCall(MatMultTranspose(A, x, r));
  PetscCall(VecAYPX(r, -1, ksp->vec_rhs));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A run of the second solver, whose iterations the user's callbacks see as further ones of the first */
typedef struct {
  KSP       ksp;
  KSP_MXP  *mxp;
  PetscBool probe; /* only the norm that it starts from is wanted */
  PetscReal first;
  PetscInt  before; /* iterations */
} Correction;

/* LSQR's own test also reads an estimate that it keeps privately, which says nothing of another residual. */
static PetscErrorCode Test(KSP ksp, const KSP_MXP *mxp, PetscInt it, PetscReal norm, KSPConvergedReason *reason)
{
  *reason = mxp->normalGoal > 0 && norm <= mxp->normalGoal ? KSP_CONVERGED_RTOL_NORMAL_EQUATIONS : KSP_CONVERGED_ITERATING;
  if (mxp->normalGoal > 0) return PETSC_SUCCESS;
  return (ksp->converged == KSPLSQRConvergedDefault ? KSPConvergedDefault : ksp->converged)(ksp, it, norm, reason, ksp->cnvP);
}

static PetscErrorCode TestCorrection(KSP corrector, PetscInt it, PetscReal norm, KSPConvergedReason *reason, PetscCtx context)
{
  Correction *c      = context;
  KSP         ksp    = c->ksp;
  PetscReal   tested = norm;

  PetscFunctionBegin;
  *reason = c->probe ? KSP_CONVERGED_ITS : KSP_CONVERGED_ITERATING;
  if (c->mxp->normalGoal > 0) PetscCall(KSPLSQRGetNorms(corrector, &tested, NULL));
  if (!it && c->probe) c->first = norm;
  if (!it || c->probe) PetscFunctionReturn(PETSC_SUCCESS);
  ksp->rnorm  = norm;
  ksp->reason = KSP_CONVERGED_ITERATING;
  /* Estimates of eigenvalues take the number of iterations for the size of their data. */
  if (c->before + it > ksp->its && !ksp->calc_sings) {
    ksp->its = c->before + it;
    PetscCall(KSPLogResidualHistory(ksp, norm));
    PetscCall(KSPMonitor(ksp, ksp->its, norm));
  }
  PetscCall(Test(ksp, c->mxp, c->before + it, tested, reason));
  if (MxpIsClaim(*reason) && tested > MXP_OVERSHOOT * c->first) *reason = KSP_CONVERGED_ITERATING;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Few of a method's settings have getters, so its options stand in for them. */
static PetscErrorCode CopySettings(KSP ksp, KSP corrector)
{
  PetscErrorCodeFn *restarts;
  PetscInt          restart;

  PetscFunctionBegin;
  PetscCall(PetscObjectSetOptions((PetscObject)corrector, ((PetscObject)ksp)->options));
  PetscCall(PetscObjectSetOptionsPrefix((PetscObject)corrector, ((PetscObject)ksp)->prefix));
  PetscObjectOptionsBegin((PetscObject)corrector);
  PetscUseTypeMethod(corrector, setfromoptions, PetscOptionsObject);
  PetscOptionsEnd();
  PetscCall(KSPRichardsonSetSelfScale(corrector, PETSC_TRUE)); /* with a fixed scale, it has no recurrence to correct */
  PetscCall(PetscObjectQueryFunction((PetscObject)ksp, "KSPGMRESGetRestart_C", &restarts));
  if (restarts) {
    PetscCall(KSPGMRESGetRestart(ksp, &restart));
    PetscCall(KSPGMRESSetRestart(corrector, restart));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* It does not go through KSPSolve(), which would prepare the preconditioner a second time. */
static PetscErrorCode RunCorrector(Correction *c, Vec r, Vec e)
{
  KSP      ksp = c->ksp, corrector;
  KSP_MXP *mxp = c->mxp, *state;

  PetscFunctionBegin;
  PetscCall(KSPCreate(PetscObjectComm((PetscObject)ksp), &corrector));
  /* TSIRM takes no other test than the default. Its preconditioner is a solver, and it starts from the plain norm. */
  PetscCall(KSPSetType(corrector, IsType(ksp, KSPTSIRM) ? KSPFGMRES : ((PetscObject)ksp)->type_name));
  PetscCall(KSPSetPC(corrector, ksp->pc));
  PetscCall(KSPSetConvergenceTest(corrector, TestCorrection, c, NULL));
  PetscCall(CopySettings(ksp, corrector));
  PetscCall(VecSet(e, 0));
  PetscCall(PetscObjectReference((PetscObject)r));
  PetscCall(PetscObjectReference((PetscObject)e));
  corrector->vec_rhs         = r;
  corrector->vec_sol         = e;
  corrector->normtype        = IsType(ksp, KSPTSIRM) ? KSP_NORM_UNPRECONDITIONED : ksp->normtype;
  corrector->pc_side         = IsType(ksp, KSPTSIRM) ? PC_RIGHT : ksp->pc_side;
  corrector->transpose_solve = ksp->transpose_solve;
  corrector->orthog          = ksp->orthog;
  corrector->cgstype         = ksp->cgstype;
  corrector->max_it          = PetscMax(ksp->max_it - ksp->its, 1);
  corrector->rtol = corrector->abstol = 0; /* for methods that also test them on their own */
  c->before                           = ksp->its;

  PetscCall(KSPMXPGetState(corrector, &state));
  state->postponed          = PETSC_TRUE;
  mxp->corrector            = corrector;
  const PetscErrorCode code = KSPMXPSolveStock(corrector, state);
  mxp->corrector            = NULL;
  PetscCall(KSPDestroy(&corrector));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* LSQR's preconditioner is for the normal equations. */
static PetscErrorCode NormalNorm(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *norm)
{
  Mat A;
  Vec y, z;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, &A, NULL));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_SOLUTION, ksp->vec_sol, &y));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_WORK, ksp->vec_sol, &z));
  PetscCall(KSP_MatMultTranspose(ksp, A, r, y));
  PetscCall(IsType(ksp->pc, PCNONE) ? VecCopy(y, z) : PCApply(ksp->pc, y, z));
  PetscCall(VecDot(y, z, norm));
  *norm = sqrt(fabs(*norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm of a residual that the solver tests */
static PetscErrorCode Norm(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *norm)
{
  Correction probe = {ksp, mxp, PETSC_TRUE};
  PetscBool  normal, conjugate, old = PETSC_FALSE;
  Vec        z;

  PetscFunctionBegin;
  if (mxp->normalGoal > 0) PetscFunctionReturn(NormalNorm(ksp, mxp, r, norm));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &normal, KSPCGNE, KSPCGLS, ""));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &conjugate, KSPCR, KSPPIPECR, KSPGCR, KSPPIPEGCR, KSPCGS, ""));
  if (IsType(ksp, KSPMINRES)) PetscCall(PetscOptionsGetBool(((PetscObject)ksp)->options, ((PetscObject)ksp)->prefix, "-ksp_minres_old", &old, NULL));
  if (!normal && (ksp->normtype == KSP_NORM_UNPRECONDITIONED || ksp->pc_side == PC_RIGHT || IsType(ksp, KSPTSIRM)) && ksp->normtype != KSP_NORM_NATURAL)
    PetscFunctionReturn(VecNorm(r, NORM_2, norm));

  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_WORK, ksp->vec_sol, &z));
  if (normal || (conjugate && ksp->normtype == KSP_NORM_NATURAL)) {
    PetscCall(RunCorrector(&probe, r, z));
    *norm = probe.first;
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(ksp->pc_side == PC_SYMMETRIC ? PCApplySymmetricLeft(ksp->pc, r, z) : KSP_PCApply(ksp, r, z));
  if (ksp->normtype == KSP_NORM_NATURAL || (IsType(ksp, KSPMINRES) && !old)) {
    PetscCall(VecDot(r, z, norm));
    *norm = sqrt(fabs(*norm));
  } else PetscCall(VecNorm(z, NORM_2, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Leaves the residual in its vector. */
static PetscErrorCode TrueNorm(KSP ksp, KSP_MXP *mxp, Vec *r, PetscReal *norm)
{
  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_Residual, ksp, 0, 0, 0));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_RESIDUAL, ksp->vec_rhs, r));
  PetscCall(MxpTrueResidual(ksp, ksp->vec_sol, *r));
  PetscCall(Norm(ksp, mxp, *r, norm));
  PetscCall(PetscLogEventEnd(MXP_Residual, ksp, 0, 0, 0));
  mxp->info.replacements++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A multiple of x rounds in another way. How that changes the residual r, which is overwritten, shows the rounding errors in it. */
static PetscErrorCode Noise(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *noise)
{
  const PetscReal factor = 0.7390851332151607;
  Vec             multiple, other;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_WORK, ksp->vec_sol, &multiple));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_INPUT, ksp->vec_rhs, &other));
  PetscCall(VecAXPBY(multiple, factor, 0, ksp->vec_sol));
  PetscCall(MxpTrueResidual(ksp, multiple, other));
  PetscCall(VecAXPY(other, factor - 1, ksp->vec_rhs));
  PetscCall(VecAXPBYPCZ(r, 1 / factor, PETSC_MACHINE_EPSILON, -1, other, ksp->vec_rhs));
  PetscCall(Norm(ksp, mxp, r, noise));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Ends a solve that cannot make its claim true: as stock does if fp64 can do no better, and else as a failure. */
PetscErrorCode MxpSettleClaim(KSP ksp, KSP_MXP *mxp, KSPConvergedReason claim)
{
  PetscReal norm, noise, start;
  Vec       r;

  PetscFunctionBegin;
  PetscCall(TrueNorm(ksp, mxp, &r, &norm));
  PetscCall(Noise(ksp, mxp, r, &noise));
  PetscCall(VecCopy(ksp->vec_rhs, r));
  PetscCall(Norm(ksp, mxp, r, &start));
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
static PetscErrorCode NeedsCheck(KSP ksp, const KSP_MXP *mxp, PetscBool *needs)
{
  PetscBool exempt;

  PetscFunctionBegin;
  *needs = (PetscBool)(MxpIsClaim(ksp->reason) && (ksp->its || ksp->reason == KSP_CONVERGED_HAPPY_BREAKDOWN) && ksp->normtype != KSP_NORM_NONE &&
                       ksp->converged != KSPConvergedSkip && (ksp->converged != KSPConvergedDefault || ksp->ttol >= 0 || !ksp->its));
  if (!*needs) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &exempt, KSPPREONLY, KSPNONE, KSPCHEBYSHEV, KSPQCG, KSPNASH, KSPSTCG, KSPGLTR, KSPFETIDP, KSPHPDDM,
                                      KSPEKSM, ""));
  *needs = (PetscBool)(!exempt && mxp->cgRadius == 0 && mxp->cgTarget >= 0 && !(ksp->calc_sings && mxp->inner));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Adds a correction to x if that lowers the norm of its residual, which is in r before and after. A least-squares solution is not disturbed for little. */
static PetscErrorCode Correct(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *norm)
{
  Correction correction = {ksp, mxp, PETSC_FALSE, *norm};
  PetscReal  corrected;
  Vec        e;

  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp, "Correcting a solution whose true residual norm is %g\n", (double)*norm));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_INPUT, ksp->vec_sol, &e));
  PetscCall(RunCorrector(&correction, r, e));
  /* PETSc's BiCGStab(L) leaves a right preconditioner out of its solution. */
  if (IsType(ksp, KSPBCGSL)) PetscCall(KSPUnwindPreconditioner(ksp, e, r));
  PetscCall(VecAXPY(e, 1, ksp->vec_sol));
  PetscCall(MxpTrueResidual(ksp, e, r));
  PetscCall(Norm(ksp, mxp, r, &corrected));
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
  if (IsType(ksp, KSPMINRES)) {
    PetscCall(Test(ksp, mxp, ksp->its, ksp->rnorm, &verdict));
    mxp->leastSquares = (PetscBool)(verdict <= 0);
  } else if (IsType(ksp, KSPLSQR) && (ksp->reason == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS || ksp->reason == KSP_CONVERGED_ATOL_NORMAL_EQUATIONS)) {
    PetscCall(KSPLSQRGetNorms(ksp, NULL, &matrix));
    PetscCall(VecNorm(ksp->vec_sol, NORM_2, &solution));
    mxp->normalGoal = ksp->rtol * ksp->rnorm0 + ksp->abstol * matrix * fmax(solution, ksp->rnorm);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpVerifyStock(KSP ksp, KSP_MXP *mxp)
{
  const KSPConvergedReason reason = ksp->reason;
  MxpClaim                 claim  = {0};
  PetscBool                needs;
  PetscReal                norm;
  Vec                      r;

  PetscFunctionBegin;
  PetscCall(NeedsCheck(ksp, mxp, &needs));
  if (!needs) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(FindOwnRule(ksp, mxp));
  PetscCall(TrueNorm(ksp, mxp, &r, &norm));
  if (norm <= ksp->rnorm && !mxp->leastSquares && mxp->normalGoal == 0) PetscFunctionReturn(PETSC_SUCCESS);
  while (isfinite(norm)) {
    KSPConvergedReason verdict;

    PetscCall(Test(ksp, mxp, ksp->its, norm, &verdict));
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
