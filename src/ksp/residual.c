/* The true residual of any solver, in the norm that it tests, through PETSc's operations. */
#include "verify.h"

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

/* sqrt |r . z|. Only CG for complex symmetric systems leaves out the conjugate. */
static PetscErrorCode NaturalNorm(KSP ksp, Vec r, Vec z, PetscReal *norm)
{
  PetscScalar dot;

  PetscFunctionBegin;
  PetscCall((MxpIsSymmetricCG(ksp) ? VecTDot : VecDot)(r, z, &dot));
  *norm = sqrt(PetscAbsScalar(dot));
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
  PetscCall(KSP_MatMultHermitianTranspose(ksp, A, r, y));
  PetscCall(MxpIsType(ksp->pc, PCNONE) ? VecCopy(y, z) : PCApply(ksp->pc, y, z));
  PetscCall(NaturalNorm(ksp, y, z, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm of a residual that the solver tests */
PetscErrorCode MxpTestedNorm(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *norm)
{
  PetscBool normal, conjugate, old = (PetscBool)MXP_MINRES_IS_OLD;
  Vec       z;

  PetscFunctionBegin;
  if (mxp->normalGoal > 0) PetscFunctionReturn(NormalNorm(ksp, mxp, r, norm));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &normal, KSPCGNE, KSPCGLS, ""));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &conjugate, KSPCR, KSPPIPECR, KSPGCR, KSPPIPEGCR, KSPCGS, ""));
  if (MxpIsType(ksp, KSPMINRES)) PetscCall(PetscOptionsGetBool(((PetscObject)ksp)->options, ((PetscObject)ksp)->prefix, "-ksp_minres_old", &old, NULL));
  if (!normal && (ksp->normtype == KSP_NORM_UNPRECONDITIONED || ksp->pc_side == PC_RIGHT || MxpIsType(ksp, KSPTSIRM)) && ksp->normtype != KSP_NORM_NATURAL)
    PetscFunctionReturn(VecNorm(r, NORM_2, norm));

  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_WORK, ksp->vec_sol, &z));
  if (normal || (conjugate && ksp->normtype == KSP_NORM_NATURAL)) PetscFunctionReturn(MxpCorrectorProbe(ksp, mxp, r, z, norm));
  PetscCall(ksp->pc_side == PC_SYMMETRIC ? PCApplySymmetricLeft(ksp->pc, r, z) : KSP_PCApply(ksp, r, z));
  if (ksp->normtype == KSP_NORM_NATURAL || (MxpIsType(ksp, KSPMINRES) && !old)) PetscCall(NaturalNorm(ksp, r, z, norm));
  else PetscCall(VecNorm(z, NORM_2, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Leaves the residual in its vector. */
PetscErrorCode MxpTrueNorm(KSP ksp, KSP_MXP *mxp, Vec *r, PetscReal *norm)
{
  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_Residual, ksp, 0, 0, 0));
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_RESIDUAL, ksp->vec_rhs, r));
  PetscCall(MxpTrueResidual(ksp, ksp->vec_sol, *r));
  PetscCall(MxpTestedNorm(ksp, mxp, *r, norm));
  PetscCall(PetscLogEventEnd(MXP_Residual, ksp, 0, 0, 0));
  mxp->info.replacements++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A multiple of x rounds in another way. How that changes the residual r, which is overwritten, shows the rounding errors in it. */
PetscErrorCode MxpResidualNoise(KSP ksp, KSP_MXP *mxp, Vec r, PetscReal *noise)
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
  PetscCall(MxpTestedNorm(ksp, mxp, r, noise));
  PetscFunctionReturn(PETSC_SUCCESS);
}
