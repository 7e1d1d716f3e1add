/* The check of a claim of convergence: residual.c measures, corrector.c mends, and verify.c decides. */
#pragma once

#include "ksp.h"

PETSC_INTERN PetscErrorCode MxpTrueResidual(KSP, Vec, Vec);
PETSC_INTERN PetscErrorCode MxpTestedNorm(KSP, KSP_MXP *, Vec, PetscReal *);
PETSC_INTERN PetscErrorCode MxpTrueNorm(KSP, KSP_MXP *, Vec *, PetscReal *);
PETSC_INTERN PetscErrorCode MxpResidualNoise(KSP, KSP_MXP *, Vec, PetscReal *);

PETSC_INTERN PetscErrorCode MxpIsCheckable(KSP, const KSP_MXP *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpRestartTest(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode MxpRetest(KSP, const KSP_MXP *, PetscInt, PetscReal, KSPConvergedReason *);
PETSC_INTERN PetscErrorCode MxpCorrectorSolve(KSP, KSP_MXP *, Vec, PetscReal, Vec);
PETSC_INTERN PetscErrorCode MxpCorrectorProbe(KSP, KSP_MXP *, Vec, Vec, PetscReal *);

/* PETSc has no getter for the kind, with which CG's data begin. */
static inline PetscBool MxpIsSymmetricCG(KSP ksp)
{
  return (PetscBool)(PetscDefined(USE_COMPLEX) && (MxpIsType(ksp, KSPCG) || MxpIsType(ksp, KSPCGNE)) && *(const KSPCGType *)ksp->data == KSP_CG_SYMMETRIC);
}
