/* The operations that stand in front of those of every KSP type. They do nothing unless a solve has our objects. */
#include "ksp.h"

#define KSP_MXP_KEY "KSP_MXP"

MxpSolveCounts MxpSolves;

static PetscErrorCode Clear(KSP_MXP *mxp)
{
  PetscFunctionBegin;
  PetscCall(MxpCGDestroy(&mxp->cg));
  PetscCall(VecDestroy(&mxp->wideX));
  PetscCall(VecDestroy(&mxp->wideB));
  mxp->floor    = MXP_AS_ASKED;
  mxp->info     = (KSPMXPInfo){0};
  mxp->involved = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyState(PetscCtxRt context)
{
  KSP_MXP *mxp = *(KSP_MXP **)context;

  PetscFunctionBegin;
  PetscCall(Clear(mxp));
  PetscCall(PetscFree(mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Made on first use, so that a setting can precede the type */
PetscErrorCode KSPMXPGetState(KSP ksp, KSP_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(PetscObjectContainerQuery((PetscObject)ksp, KSP_MXP_KEY, mxp));
  if (!*mxp) {
    PetscCall(PetscNew(mxp));
    PetscCall(PetscObjectContainerCompose((PetscObject)ksp, KSP_MXP_KEY, *mxp, DestroyState));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPReset_MXP(KSP ksp)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(Clear(mxp));
  if (mxp->stock.reset) PetscCall(mxp->stock.reset(ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Widen(Vec *v, Vec *wide)
{
  PetscFunctionBegin;
  if (!*v || !VecMXPNarrowDevice(*v)) PetscFunctionReturn(PETSC_SUCCESS);
  if (!*wide) PetscCall(VecMXPCreateDouble(*v, wide));
  PetscCall(VecCopy(*v, *wide));
  *v = *wide;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A method duplicates the user's vectors for its own, and hands them to foreign code. So it must see only fp64 ones. */
static PetscErrorCode CallInDouble(KSP ksp, KSP_MXP *mxp, PetscErrorCode (*call)(KSP), PetscBool solves)
{
  Vec x = ksp->vec_sol, b = ksp->vec_rhs, wideX = x, wideB = b;

  PetscFunctionBegin;
  PetscCall(Widen(&wideX, &mxp->wideX));
  PetscCall(Widen(&wideB, &mxp->wideB));
  ksp->vec_sol              = wideX;
  ksp->vec_rhs              = wideB;
  const PetscErrorCode code = call(ksp);
  if (wideX != x) ksp->vec_sol = x;
  if (wideB != b) ksp->vec_rhs = b;
  PetscCall(code);
  if (solves && wideX != x) PetscCall(VecCopy(wideX, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Solve(KSP ksp)
{
  KSP_MXP    *mxp;
  Mat         A, P;
  Mat_MXP    *mat, *preconditioning;
  const char *obstacle = "this method has no fused loop";

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(KSPGetOperators(ksp, &A, &P));
  PetscCall(MatMXPQuery(P, &preconditioning));
  PetscCall(MatMXPQuery(A, &mat));
  mxp->involved = (PetscBool)(mat != NULL);
  mxp->info     = (KSPMXPInfo){0};
  MxpSolves.all++;
  MxpSolves.involved += mat || preconditioning;
  if (mat && !ksp->nestlevel) PetscCall(MxpOperatorCheckUserArrays(&mat->op, A));
  if (!mat) obstacle = "the matrix is not of the plugin's types";
  else if (mxp->isCG) PetscCall(MxpCGFindObstacle(ksp, mxp, A, &obstacle));
  if (!obstacle) {
    PetscCall(MxpCGSolve(ksp, mxp, A, mat));
    if (mxp->info.fused) PetscFunctionReturn(PETSC_SUCCESS);
    obstacle = "the data are not finite or span too wide a range, or the preconditioner failed";
  }
  mxp->info = (KSPMXPInfo){.vectors = MXP_PRECISION_DOUBLE, .matrix = MXP_PRECISION_DOUBLE, .why = obstacle};
  PetscCall(mxp->stock.solve(ksp));
  if (mat && !mat->exact && mat->op.valid) mxp->info.matrix = mat->op.storage.precision;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSolve_MXP(KSP ksp)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));

  const PetscErrorCode code = CallInDouble(ksp, mxp, Solve, PETSC_TRUE);
  if (code == PETSC_ERR_GPU_RESOURCE) {
    /* KSPSolve() will not undo these, and the user may free some memory and try again. */
    PetscCall(VecLockReadPop(ksp->vec_rhs));
    PetscCall(PCPostSolve(ksp->pc, ksp));
  }
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Some methods choose their solve function in their setup or from their options, so this follows both. */
PetscErrorCode KSPMXPHookSolve(KSP ksp, KSP_MXP *mxp)
{
  PetscFunctionBegin;
  if (ksp->ops->solve) MxpHook(ksp->ops, &mxp->stock, solve, KSPSolve_MXP);
  if (mxp->isCG) PetscCall(MxpCGHook(ksp, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSetUp_MXP(KSP ksp)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(VecDestroy(&mxp->wideX));
  PetscCall(VecDestroy(&mxp->wideB));
  if (mxp->stock.setup) PetscCall(CallInDouble(ksp, mxp, mxp->stock.setup, PETSC_FALSE));
  PetscCall(KSPMXPHookSolve(ksp, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Call after the constructor of the type, which has not got its name yet. */
PetscErrorCode KSPMXPAttach(KSP ksp, KSPType type)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(Clear(mxp));
  mxp->isCG     = (PetscBool)!strcmp(type, KSPCG);
  mxp->cgRadius = mxp->cgTarget = 0;
  MxpHook(ksp->ops, &mxp->stock, setup, KSPSetUp_MXP);
  MxpHook(ksp->ops, &mxp->stock, reset, KSPReset_MXP);
  MxpHook(ksp->ops, &mxp->stock, setfromoptions, KSPSetFromOptions_MXP);
  MxpHook(ksp->ops, &mxp->stock, view, KSPView_MXP);
  PetscCall(KSPMXPHookSolve(ksp, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}
