/* A second solver like the user's, which runs on the residual of the first. */
#include "verify.h"

/* A run of the second solver, whose iterations the user's callbacks see as further ones of the first */
typedef struct {
  KSP                ksp;
  KSP_MXP           *mxp;
  PetscBool          probe; /* only the norm that it starts from is wanted */
  PetscReal          first;
  PetscInt           before; /* iterations */
  KSPConvergedReason reason;
} Correction;

/* LSQR's own test also reads an estimate that it keeps privately, which says nothing of another residual. */
PetscErrorCode MxpRetest(KSP ksp, const KSP_MXP *mxp, PetscInt it, PetscReal norm, KSPConvergedReason *reason)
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
  PetscCall(MxpRetest(ksp, c->mxp, c->before + it, tested, reason));
  if (MxpIsClaim(*reason) && c->before && tested > MXP_OVERSHOOT * c->first) *reason = KSP_CONVERGED_ITERATING;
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
  if (MxpIsSymmetricCG(ksp)) PetscCall(KSPCGSetType(corrector, KSP_CG_SYMMETRIC));
  PetscCall(KSPRichardsonSetSelfScale(corrector, PETSC_TRUE)); /* with a fixed scale, it has no recurrence to correct */
  PetscCall(PetscObjectQueryFunction((PetscObject)ksp, "KSPGMRESGetRestart_C", &restarts));
  if (restarts) {
    PetscCall(KSPGMRESGetRestart(ksp, &restart));
    PetscCall(KSPGMRESSetRestart(corrector, restart));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* TSIRM takes no other test than the default. Its preconditioner is a solver, and it starts from the plain norm. */
static KSPType CorrectorType(KSP ksp)
{
  if (MxpIsType(ksp, KSPTSIRM)) return KSPFGMRES;
  if (MxpIsType(ksp, KSPIBCGS)) return KSPBCGS;
  return MxpIsType(ksp, KSPFBCGSR) ? KSPFBCGS : ((PetscObject)ksp)->type_name;
}

/* It does not go through KSPSolve(), which would prepare the preconditioner a second time. */
static PetscErrorCode RunCorrector(Correction *c, Vec r, Vec e)
{
  KSP      ksp = c->ksp, corrector;
  KSP_MXP *mxp = c->mxp, *state;

  PetscFunctionBegin;
  PetscCall(KSPCreate(PetscObjectComm((PetscObject)ksp), &corrector));
  PetscCall(KSPSetType(corrector, CorrectorType(ksp)));
  PetscCall(KSPSetPC(corrector, ksp->pc));
  PetscCall(KSPSetConvergenceTest(corrector, TestCorrection, c, NULL));
  PetscCall(CopySettings(ksp, corrector));
  PetscCall(MxpCopyOrthogonalization(ksp, corrector));
  PetscCall(VecSet(e, 0));
  PetscCall(PetscObjectReference((PetscObject)r));
  PetscCall(PetscObjectReference((PetscObject)e));
  corrector->vec_rhs         = r;
  corrector->vec_sol         = e;
  corrector->normtype        = MxpIsType(ksp, KSPTSIRM) ? KSP_NORM_UNPRECONDITIONED : ksp->normtype;
  corrector->pc_side         = MxpIsType(ksp, KSPTSIRM) ? PC_RIGHT : ksp->pc_side;
  corrector->transpose_solve = ksp->transpose_solve;
  corrector->max_it          = PetscMax(ksp->max_it - ksp->its, 1);
  corrector->rtol = corrector->abstol = 0; /* for methods that also test them on their own */
  c->before                           = ksp->its;

  PetscCall(KSPMXPGetState(corrector, &state));
  state->postponed          = PETSC_TRUE;
  mxp->corrector            = corrector;
  const PetscErrorCode code = KSPMXPSolveStock(corrector, state);
  mxp->corrector            = NULL;
  c->reason                 = corrector->reason;
  PetscCall(KSPDestroy(&corrector));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Solves for e from the residual r, which has this norm and may be overwritten. */
PetscErrorCode MxpCorrectorSolve(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal norm, Vec e)
{
  PetscFunctionBegin;
  PetscCall(RunCorrector(&(Correction){ksp, mxp, PETSC_FALSE, norm}, r, e));
  /* PETSc's BiCGStab(L) leaves a right preconditioner out of its solution. */
  if (MxpIsType(ksp, KSPBCGSL)) PetscCall(KSPUnwindPreconditioner(ksp, e, r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm that the method itself gives r */
PetscErrorCode MxpCorrectorProbe(KSP ksp, KSP_MXP *mxp, Vec r, Vec work, PetscReal *norm)
{
  Correction probe = {ksp, mxp, PETSC_TRUE};

  PetscFunctionBegin;
  PetscCall(RunCorrector(&probe, r, work));
  *norm = probe.first;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* These two use the host's arrays of their vectors after restoring them, which on a GPU are stale. They are rearrangements of their correctors. */
PetscBool MxpNeedsStandIn(KSP ksp, const Mat_MXP *mat)
{
  return (PetscBool)(mat->home->separate && (MxpIsType(ksp, KSPIBCGS) || MxpIsType(ksp, KSPFBCGSR)));
}

/* The corrector does the whole solve. */
PetscErrorCode MxpStandIn(KSP ksp, KSP_MXP *mxp)
{
  Correction whole = {ksp, mxp};
  Vec        r, e;

  PetscFunctionBegin;
  PetscCall(MxpTrueNorm(ksp, mxp, &r, &ksp->rnorm));
  if (ksp->normtype == KSP_NORM_NONE) ksp->rnorm = 0;
  ksp->its = mxp->info.replacements = 0;
  KSPCheckNorm(ksp, ksp->rnorm);
  PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
  PetscCall(KSPMonitor(ksp, 0, ksp->rnorm));
  PetscCall(ksp->converged(ksp, 0, ksp->rnorm, &ksp->reason, ksp->cnvP));
  if (ksp->reason) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_INPUT, ksp->vec_sol, &e));
  PetscCall(RunCorrector(&whole, r, e));
  PetscCall(VecAXPY(ksp->vec_sol, 1, e));
  ksp->reason = whole.reason;
  PetscFunctionReturn(PETSC_SUCCESS);
}
