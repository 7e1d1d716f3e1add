/* Which CG solves the fused loop can take, and the parts of stock CG's interface that depend on who ran. */
#include "ksp.h"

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

/* Stock CG hands out its own residual vector, which the fused loop does not fill. */
static PetscErrorCode KSPBuildResidual_MXP(KSP ksp, Vec work, Vec v, Vec *residual)
{
  KSP_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  if (mxp->info.fused) {
    PetscCall(MxpCGGetResidual(mxp->cg, ksp, v));
    *residual = v;
  } else PetscCall(mxp->stock.buildresidual(ksp, work, v, residual));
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
    PetscCall(VecDot(r, ksp->vec_sol, objective));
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

PetscErrorCode MxpCGHook(KSP ksp, KSP_MXP *mxp)
{
  PetscFunctionBegin;
  MxpHook(ksp->ops, &mxp->stock, buildresidual, KSPBuildResidual_MXP);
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

/* Why stock CG must run, or NULL */
PetscErrorCode MxpCGFindObstacle(KSP ksp, KSP_MXP *mxp, Mat A, const char **obstacle)
{
  const PetscInt n = A->rmap->n;
  PetscBool      diagonal;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp->pc, &diagonal, PCJACOBI, PCNONE, ""));
  if (!diagonal) *obstacle = "the fused CG takes only Jacobi or no preconditioner";
  else if (ksp->transpose_solve) *obstacle = "the solve is transposed";
  else if (ksp->calc_sings) *obstacle = "eigenvalues are being estimated";
  else if (mxp->cgRadius != 0 || mxp->cgTarget < 0 || ksp->converged_neg_curve) *obstacle = "CG is serving an optimizer";
  else if (A->nullsp && !CanProject(A->nullsp, n)) *obstacle = "the null space has a function of its own, or narrow or too many vectors";
  else if (!A->assembled || A->cmap->n != n || ksp->vec_rhs->map->n != n || ksp->vec_sol->map->n != n || ksp->work[0]->map->n != n)
    *obstacle = "the matrix is not assembled, or sizes do not match"; /* stock raises the error */
  else *obstacle = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}
