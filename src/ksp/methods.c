/* Which solves the fused loops can take, and the parts of the stock methods' interfaces that depend on who ran. */
#include "system.h"
#include "verify.h"

#define SKEW 1e-10 /* the share of a dot that rounding can make imaginary */

const MxpMethod *MxpFindMethod(KSPType type)
{
  if (!strcmp(type, KSPCG)) return &MxpCGMethod;
  if (!strcmp(type, KSPGMRES) || !strcmp(type, KSPFGMRES)) return &MxpGMRESMethod;
  return !strcmp(type, KSPBCGS) ? &MxpBCGSMethod : NULL;
}

static PetscErrorCode KSPCGSetRadius_MXP(KSP ksp, PetscReal radius)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  mxp->cgRadius = radius;
  PetscCall(mxp->cgSetRadius(ksp, radius));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPCGSetObjectiveTarget_MXP(KSP ksp, PetscReal target)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  mxp->cgTarget = target;
  PetscCall(mxp->cgSetTarget(ksp, target));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPFlexibleSetModifyPC_MXP(KSP ksp, KSPFlexibleModifyPCFn *modify, PetscCtx context, PetscCtxDestroyFn *destroy)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  mxp->modifiesPC = (PetscBool)(modify != KSPFlexibleModifyPCNoChange);
  PetscCall(mxp->setModifyPC(ksp, modify, context, destroy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode KSPBuildSolution_MXP(KSP ksp, Vec v, Vec *solution)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));

  const PetscBool running = (PetscBool)(mxp->system && mxp->system->running), pending = (PetscBool)(running && mxp->method->addToSolution);
  if (!mxp->info.fused && !mxp->postponed && !mxp->checking) PetscFunctionReturn(mxp->stock.buildsolution(ksp, v, solution));
  if (!v && (pending || mxp->corrector)) PetscCall(KSPMXPGetVec(mxp, MXP_VEC_SOLUTION, ksp->vec_sol, &v));
  if (mxp->corrector) {
    PetscCall(KSPBuildSolution(mxp->corrector, v, NULL));
    PetscCall(VecAXPY(v, 1, ksp->vec_sol));
  } else if (v) PetscCall(VecCopy(ksp->vec_sol, v));
  if (pending) PetscCall(mxp->method->addToSolution(mxp->system, v));
  if (solution) *solution = v ? v : ksp->vec_sol;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Some stock methods hand out their own residual vector, which only their own loop fills. */
static PetscErrorCode KSPBuildResidual_MXP(KSP ksp, Vec work, Vec v, Vec *residual)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  if (mxp->info.fused && mxp->system->method == &MxpCGMethod && !mxp->system->running) {
    PetscCall(MxpCGGetResidual(mxp->system, v));
    *residual = v;
  } else PetscCall((mxp->info.fused || mxp->checking ? KSPBuildResidualDefault : mxp->stock.buildresidual)(ksp, work, v, residual));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* x.Ax / 2 - x.b, which is -x.(2r + Ax) / 2 */
static PetscErrorCode KSPCGGetObjFcn_MXP(KSP ksp, PetscReal *objective)
{
  KSP_MXP *mxp;
  Mat      A;
  Vec      r;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  if (mxp->info.fused) {
    PetscCall(KSPBuildResidual(ksp, NULL, NULL, &r));
    PetscCall(KSPGetOperators(ksp, &A, NULL));
    PetscCall(VecScale(r, 2));
    PetscCall(MatMultAdd(A, ksp->vec_sol, r, r));
    PetscCall(VecDotRealPart(r, ksp->vec_sol, objective));
    PetscCall(VecDestroy(&r));
    *objective /= -2;
  } else PetscCall(mxp->cgGetObjective(ksp, objective));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define HOOK_METHOD(name, stock, function) \
  do { \
    PetscErrorCodeFn *present; \
    PetscCall(PetscObjectQueryFunction((PetscObject)ksp, name, &present)); \
    if (present && present != (PetscErrorCodeFn *)(function)) { \
      PetscCall(PetscObjectQueryFunction((PetscObject)ksp, name, &(stock))); \
      PetscCall(PetscObjectComposeFunction((PetscObject)ksp, name, function)); \
    } \
  } while (0)

PetscErrorCode MxpHookMethods(KSP ksp, KSP_MXP *mxp)
{
  PetscFunctionBegin;
  if (ksp->ops->buildsolution) MxpHook(ksp->ops, &mxp->stock, buildsolution, KSPBuildSolution_MXP);
  if (ksp->ops->buildresidual) MxpHook(ksp->ops, &mxp->stock, buildresidual, KSPBuildResidual_MXP);
  if (mxp->method == &MxpGMRESMethod) HOOK_METHOD(MXP_SET_MODIFY_PC, mxp->setModifyPC, KSPFlexibleSetModifyPC_MXP);
  if (mxp->method != &MxpCGMethod) PetscFunctionReturn(PETSC_SUCCESS);
  HOOK_METHOD("KSPCGSetRadius_C", mxp->cgSetRadius, KSPCGSetRadius_MXP);
  HOOK_METHOD("KSPCGSetObjectiveTarget_C", mxp->cgSetTarget, KSPCGSetObjectiveTarget_MXP);
  HOOK_METHOD("KSPCGGetObjFcn_C", mxp->cgGetObjective, KSPCGGetObjFcn_MXP);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool CanProject(MatNullSpace space, PetscInt length)
{
  if (space->remove || space->n + space->has_cnst > MXP_CG_NULL_VECTORS) return PETSC_FALSE;
  for (PetscInt j = 0; j < space->n; j++) {
    if (VecMXPNarrowDevice(space->vecs[j]) || space->vecs[j]->map->n != length) return PETSC_FALSE;
  }
  return PETSC_TRUE;
}

/* Why the kernels cannot apply the operator and the preconditioner, or NULL */
static const char *WhyForeign(KSP ksp, const KSP_MXP *mxp, Mat A, PetscBool diagonal)
{
  if (mxp->method == &MxpCGMethod && mxp->lease.whole) return A->nullsp ? "the matrix has a null space" : NULL;
  if (!diagonal) return "the fused loop of this method does not take this preconditioner";
  if (ksp->transpose_solve) return "the solve is transposed";
  if (ksp->pc_side == PC_SYMMETRIC) return "the preconditioner is on both sides";
  if (A->nullsp && (mxp->method == &MxpCGMethod ? PetscDefined(USE_COMPLEX) : ksp->pc_side == PC_LEFT)) return "the matrix has a null space";
  if (A->nullsp && !CanProject(A->nullsp, A->rmap->n)) return "the null space has a function of its own, or narrow or too many vectors";
  return NULL;
}

static PetscBool SeesBasis(KSP ksp)
{
  for (PetscInt i = 0; i < ksp->numbermonitors; i++) {
    if (ksp->monitor[i] == KSPGMRESMonitorKrylov) return PETSC_TRUE;
  }
  return (PetscBool)(MxpOrthogonalization(ksp) != KSPOrthogonalizationClassicalGramSchmidt &&
                     MxpOrthogonalization(ksp) != KSPOrthogonalizationModifiedGramSchmidt);
}

/* Whether v^H w is real, as far as rounding shows */
static PetscErrorCode HasRealDot(Vec v, Vec w, PetscBool *real)
{
  PetscScalar dot;
  PetscReal   square, norm;

  PetscFunctionBegin;
  PetscCall(VecDotNorm2(w, v, &dot, &square));
  PetscCall(VecNorm(w, NORM_2, &norm));
  *real = (PetscBool)(fabs(PetscImaginaryPart(dot)) <= SKEW * sqrt(square) * norm);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The fused CG has real scalars. They are stock's only if the operator and the preconditioner are Hermitian, which a vector of noise shows. */
static PetscErrorCode FindComplexScalars(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat, const char **obstacle)
{
  PetscBool  real = (PetscBool)!MxpIsSymmetricCG(ksp);
  MxpDevice *device;
  Vec        noise, result;

  PetscFunctionBegin;
  if (real) {
    PetscCall(MatMXPGetDevice(A, mat, &device));
    if (!mxp->vec[MXP_VEC_RESIDUAL]) PetscCall(MatCreateVecs(A, NULL, &mxp->vec[MXP_VEC_RESIDUAL]));
    noise = mxp->vec[MXP_VEC_RESIDUAL];
    PetscCall(KSPMXPGetVec(mxp, MXP_VEC_WORK, noise, &result));
    PetscCall(MxpStageFillNoise(&(MxpStage){.device = device, .length = MxpLength(A->rmap)}, noise));
    PetscCall(MatMult(A, noise, result));
    PetscCall(HasRealDot(noise, result, &real));
    if (real) PetscCall(PCApply(ksp->pc, noise, result));
    if (real) PetscCall(HasRealDot(noise, result, &real));
  }
  if (!real) *obstacle = "the fused CG needs a Hermitian matrix and preconditioner";
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Why stock's loop must run, or NULL */
PetscErrorCode MxpFindObstacle(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat, const char **obstacle)
{
  const PetscInt  n     = A->rmap->n;
  const PetscBool gmres = (PetscBool)(mxp->method == &MxpGMRESMethod);
  PetscBool       diagonal, small = PETSC_FALSE;

  PetscFunctionBegin;
  *obstacle = "this method has no fused loop";
  if (!mxp->method) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp->pc, &diagonal, PCJACOBI, PCNONE, ""));

  const char *foreign = WhyForeign(ksp, mxp, A, diagonal);
  mxp->foreign        = (PetscBool)(foreign != NULL);
  if (foreign && gmres && MxpGuardIsAuto(mxp, mat)) PetscCall(MxpGuardIsSmall(A, mat, &small));
  if (foreign && !gmres) *obstacle = foreign;
  else if (small) *obstacle = "the problem is too small to gain from a fused loop around this preconditioner";
  else if (ksp->calc_sings || ksp->calc_ritz) *obstacle = "eigenvalues are being estimated";
  else if (mxp->cgRadius != 0 || mxp->cgTarget < 0 || MxpStopsAtNegativeCurvature(ksp)) *obstacle = "the solver is serving an optimizer";
  else if (gmres && (SeesBasis(ksp) || mxp->modifiesPC || ksp->err_hist)) *obstacle = "the program takes part in GMRES's steps";
  else if (MxpScalesDiagonally(ksp->pc)) *obstacle = "the preconditioner scales the unknowns";
  else if (ksp->max_it < 1) *obstacle = "no iterations are allowed";
  else if (!A->assembled || A->cmap->n != n || ksp->vec_rhs->map->n != n || ksp->vec_sol->map->n != n)
    *obstacle = "the matrix is not assembled, or sizes do not match"; /* stock raises the error */
  else *obstacle = NULL;
  if (PetscDefined(USE_COMPLEX) && mxp->method == &MxpCGMethod && !*obstacle) PetscCall(FindComplexScalars(ksp, mxp, A, mat, obstacle));
  PetscFunctionReturn(PETSC_SUCCESS);
}
