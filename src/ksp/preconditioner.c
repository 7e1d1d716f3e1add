/* How far a solver can let its preconditioner round. */
#include "verify.h"

PetscBool MxpNormUsesPC(KSP ksp)
{
  return (PetscBool)(ksp->normtype == KSP_NORM_NATURAL || (ksp->normtype == KSP_NORM_PRECONDITIONED && ksp->pc_side != PC_RIGHT));
}

/* Setting up stages does not pay for a single application, or for a smoother or an estimate of eigenvalues. */
PetscBool MxpTakesLease(KSP ksp, const KSP_MXP *mxp)
{
  if (MxpIsType(ksp, KSPPREONLY) || MxpIsType(ksp, KSPNONE) || (mxp->inner && (ksp->calc_sings || ksp->normtype == KSP_NORM_NONE))) return PETSC_FALSE;
  /* These would not apply the stage, or would change the PC under it. */
  return (PetscBool)(!ksp->transpose_solve && ksp->pc_side != PC_SYMMETRIC && !mxp->modifiesPC);
}

/* Collective */
PetscErrorCode KSPMXPBeginLease(KSP ksp, KSP_MXP *mxp, Mat_MXP *mat)
{
  MxpTenant tenant = {.fuses = (PetscBool)(mat && mxp->method == &MxpCGMethod && !ksp->pc->mat->nullsp), .iterations = mxp->iterations};
  Mat_MXP  *preconditioning;

  PetscFunctionBegin;
  if (!MxpTakesLease(ksp, mxp)) PetscFunctionReturn(PETSC_SUCCESS);
  if (MXP_PC_SETS_UP_LATE) PetscCall(PCSetUp(ksp->pc));
  PetscCall(MatMXPQuery(ksp->pc->pmat, &preconditioning));
  if (mat) PetscCall(MatMXPGetDevice(ksp->pc->mat, mat, &tenant.device));
  else if (preconditioning) PetscCall(MatMXPGetDevice(ksp->pc->pmat, preconditioning, &tenant.device));
  PetscCall(MxpLeaseBegin(&mxp->lease, ksp->pc, tenant));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  A rounded preconditioner changes a norm that it takes part in, and the result of a solve that tests none. Unless the
  user has asked for that, it needs a solve whose claim is checked. Only some methods bear the noise of narrow vectors.
*/
PetscErrorCode KSPMXPChooseMode(KSP ksp, KSP_MXP *mxp, PetscBool fused)
{
  MxpLease       *lease   = &mxp->lease;
  const PetscBool fusedCG = (PetscBool)(fused && mxp->method == &MxpCGMethod);
  PetscBool       transposes, flexible, checked;

  PetscFunctionBegin;
  if (!lease->active || lease->mode == MXP_STOCK) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &transposes, KSPBICG, KSPCGNE, KSPCGLS, KSPLSQR, ""));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &flexible, KSPCG, KSPFCG, KSPFGMRES, KSPGCR, KSPFBCGS, KSPRICHARDSON, ""));
  PetscCall(MxpIsCheckable(ksp, mxp, &checked));
  if (MxpNormUsesPC(ksp) && !fusedCG && (!mxp->involved || ksp->converged != KSPConvergedDefault)) checked = PETSC_FALSE;
  if (transposes || ksp->calc_sings || !(checked || lease->asked)) lease->mode = MXP_EXACT;
  else lease->mode = flexible && checked ? MXP_NARROW : MXP_LINEAR;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Starts PETSc's test again, so that its tolerance too comes from the exact preconditioner. */
PetscErrorCode MxpRestartTest(KSP ksp, KSP_MXP *mxp)
{
  KSPConvergedReason unused;
  PetscReal          norm;
  Vec                r = ksp->vec_rhs;

  PetscFunctionBegin;
  if (ksp->converged != KSPConvergedDefault) PetscFunctionReturn(PETSC_SUCCESS);
  if (!ksp->guess_zero) {
    PetscCall(KSPMXPGetVec(mxp, MXP_VEC_RESIDUAL, ksp->vec_rhs, &r));
    PetscCall(MxpTrueResidual(ksp, mxp->vec[MXP_VEC_GUESS], r));
  }
  PetscCall(MxpTestedNorm(ksp, mxp, r, &norm));
  PetscCall(KSPConvergedDefault(ksp, 0, norm, &unused, ksp->cnvP));
  PetscFunctionReturn(PETSC_SUCCESS);
}
