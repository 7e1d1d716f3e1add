/* The operations that stand in front of those of every KSP type. They do nothing unless a solve has our objects. */
#include "system.h"

#define KSP_MXP_KEY "KSP_MXP"

static PetscErrorCode DestroyVecs(KSP_MXP *mxp)
{
  PetscFunctionBegin;
  for (int i = 0; i < MXP_VECS; i++) PetscCall(VecDestroy(&mxp->vec[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Its values are undefined. A rectangular system has vectors of two layouts, so it may have to be made again. */
PetscErrorCode KSPMXPGetVec(KSP_MXP *mxp, MxpVecId id, Vec like, Vec *v)
{
  Vec      *kept = &mxp->vec[id];
  PetscBool fits = PETSC_TRUE;

  PetscFunctionBegin;
  if (*kept) PetscCall(PetscLayoutCompare((*kept)->map, like->map, &fits));
  if (!fits) PetscCall(VecDestroy(kept));
  if (!*kept) PetscCall(VecDuplicate(like, kept));
  *v = *kept;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Clear(KSP_MXP *mxp)
{
  PetscFunctionBegin;
  PetscCall(MxpSystemDestroy(&mxp->system));
  PetscCall(DestroyVecs(mxp));
  PetscCall(VecDestroy(&mxp->noise));
  mxp->restarts = mxp->cutShort = mxp->postponed = PETSC_FALSE;
  mxp->iterations                                = 0;
  mxp->floor                                     = MXP_AS_ASKED;
  mxp->info                                      = (KSPMXPInfo){0};
  mxp->involved                                  = PETSC_FALSE;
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

/* The state is NULL unless the operator is ours. The explicit transpose that a solver makes of one of ours becomes ours. */
PetscErrorCode KSPMXPGetOperator(KSP ksp, Mat *A, Mat_MXP **mat)
{
  Mat_MXP  *parent  = NULL;
  PetscBool dropped = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(KSPGetOperators(ksp, A, NULL));
  if (*A == ksp->transpose.AT && MxpTransposedFrom(ksp)) PetscCall(MatMXPQuery(MxpTransposedFrom(ksp), &parent));
  PetscCall(MatMXPFindState(*A, mat));
  if (parent && !*mat) PetscCall(MatMXPAttach(*A, parent->family, parent));
  if (*mat && (*mat)->hashed && (*A)->assembled) PetscCall(MxpIsStockAIJ(*A, (*mat)->family, &dropped));
  if (dropped) PetscCall(MatMXPAttach(*A, (*mat)->family, NULL));
  PetscCall(MatMXPQuery(*A, mat));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPReset_MXP(KSP ksp)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(Clear(mxp));
  if (ksp->pc) PetscCall(PCMXPReset(ksp->pc));
  if (mxp->stock.reset) PetscCall(mxp->stock.reset(ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The GPU of an operator whose stock code, such as its incomplete factors, would misread the vector, or NULL */
static PetscErrorCode FindMisreader(KSP ksp, Vec v, const MxpFamily **family)
{
  Mat operators[2];

  PetscFunctionBegin;
  *family = NULL;
  PetscCall(KSPGetOperators(ksp, &operators[0], &operators[1]));
  for (int i = 0; i < 2; i++) {
    Mat_MXP  *mat;
    PetscBool misreads = PETSC_FALSE;

    PetscCall(MatMXPQuery(operators[i], &mat));
    if (mat) PetscCall(MatMXPStockMisreads(operators[i], mat, v, &misreads));
    if (misreads) *family = mat->family;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Puts a copy in place of a vector that stock code cannot be given. A duplicate that is converted keeps its ghosts and its DM. */
static PetscErrorCode Widen(KSP ksp, Vec *v, Vec *wide)
{
  const MxpFamily *family;

  PetscFunctionBegin;
  if (!*v) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(FindMisreader(ksp, *v, &family));
  if (!family && !VecMXPNarrowDevice(*v)) PetscFunctionReturn(PETSC_SUCCESS);
  if (*wide && (*wide)->map->N != (*v)->map->N) PetscCall(VecDestroy(wide));
  if (!*wide && family) {
    PetscCall(VecDuplicate(*v, wide));
    PetscCall(VecSetType(*wide, family->stockVecType));
    PetscCall(VecBindToCPU(*wide, PETSC_FALSE));
  } else if (!*wide) PetscCall(VecMXPCreateDouble(*v, wide));
  PetscCall(VecCopy(*v, *wide));
  *v = *wide;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A method duplicates the user's vectors for its own, and hands them to foreign code. So it must see only fp64 ones, where the matrix computes. */
static PetscErrorCode CallInDouble(KSP ksp, KSP_MXP *mxp, PetscErrorCode (*call)(KSP), PetscBool solves)
{
  Vec x = ksp->vec_sol, b = ksp->vec_rhs, wideX = x, wideB = b;

  PetscFunctionBegin;
  PetscCall(Widen(ksp, &wideX, &mxp->vec[MXP_VEC_WIDE_X]));
  PetscCall(Widen(ksp, &wideB, &mxp->vec[MXP_VEC_WIDE_B]));
  ksp->vec_sol              = wideX;
  ksp->vec_rhs              = wideB;
  const PetscErrorCode code = call(ksp);
  if (wideX != x) ksp->vec_sol = x;
  if (wideB != b) ksp->vec_rhs = b;
  PetscCall(code);
  if (solves && wideX != x) PetscCall(VecCopy(wideX, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode KSPMXPSolveStock(KSP ksp, KSP_MXP *mxp)
{
  PetscFunctionBegin;
  if (mxp->postponed && mxp->stock.setup) {
    /* The method's vectors are like the solution if there was one at the setup, and it fits. Else they are like the matrix's. */
    Vec x = ksp->vec_sol;
    Mat A;

    PetscCall(KSPGetOperators(ksp, &A, NULL));
    if (mxp->early || x->map->N != (ksp->transpose_solve ? A->rmap : A->cmap)->N) ksp->vec_sol = NULL;
    const PetscErrorCode code = mxp->stock.setup(ksp);
    ksp->vec_sol              = x;
    PetscCall(code);
    PetscCall(KSPMXPHookSolve(ksp, mxp));
  }
  mxp->postponed = PETSC_FALSE;
  PetscCall(mxp->stock.solve(ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Unlock(Vec v, PetscInt left)
{
  PetscInt locks;

  PetscFunctionBegin;
  PetscCall(VecLockGet(v, &locks));
  for (; locks > PetscMax(left, 0); locks--) PetscCall(VecLockReadPop(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSolve_MXP(KSP ksp)
{
  KSP_MXP *mxp;
  PetscInt locks;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(VecLockGet(ksp->vec_rhs, &locks));

  const PetscErrorCode code = CallInDouble(ksp, mxp, KSPMXPSolve, PETSC_TRUE);
  if (code == PETSC_ERR_GPU_RESOURCE) {
    /* PETSc leaves vectors locked after an error, and the user may free some memory and try again. */
    PetscCall(Unlock(ksp->vec_rhs, locks - 1));
    PetscCall(Unlock(ksp->vec_sol, 0));
    PetscCall(DestroyVecs(mxp));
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
  PetscCall(MxpHookMethods(ksp, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetUpChebyshev(KSP ksp)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(MxpChebyshevSetUp(ksp, mxp->stock.setup, &mxp->noise));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPSetUp_MXP(KSP ksp)
{
  KSP_MXP *mxp;
  Mat      A;
  Mat_MXP *mat;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(KSPMXPGetOperator(ksp, &A, &mat));
  PetscCall(DestroyVecs(mxp));
  if (mat && A == ksp->pc->pmat) PetscCall(PCMXPUploadForSetUp(ksp->pc, mat->home));
  if (mat && MxpTakesLease(ksp, mxp) && !ksp->calc_sings && ksp->normtype != KSP_NORM_NONE) PetscCall(PCMXPDeferFactors(ksp, mat->home));
  mxp->postponed = (PetscBool)(mat && mxp->method && !ksp->calc_sings);
  mxp->early     = (PetscBool)!ksp->vec_sol;
  if (mxp->stock.setup && !mxp->postponed)
    PetscCall(CallInDouble(ksp, mxp, mat && mat->home->separate && MxpIsType(ksp, KSPCHEBYSHEV) ? SetUpChebyshev : mxp->stock.setup, PETSC_FALSE));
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
  mxp->method     = MxpFindMethod(type);
  mxp->modifiesPC = PETSC_FALSE;
  mxp->cgRadius = mxp->cgTarget = 0;
  MxpHook(ksp->ops, &mxp->stock, setup, KSPSetUp_MXP);
  MxpHook(ksp->ops, &mxp->stock, reset, KSPReset_MXP);
  MxpHook(ksp->ops, &mxp->stock, setfromoptions, KSPSetFromOptions_MXP);
  MxpHook(ksp->ops, &mxp->stock, view, KSPView_MXP);
  PetscCall(PetscObjectAddOptionsHandler((PetscObject)ksp, KSPMXPSetPCFromOptions, NULL, NULL));
  PetscCall(KSPMXPHookSolve(ksp, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}
