/* The check of a claim of convergence: residual.c measures, corrector.c mends, and verify.c decides. */
#pragma once

#include "ksp.h"

PETSC_INTERN PetscErrorCode MxpTrueResidual(KSP, Vec, Vec);
PETSC_INTERN PetscErrorCode MxpTestedNorm(KSP, KSP_MXP *, Vec, PetscReal *);
PETSC_INTERN PetscErrorCode MxpTrueNorm(KSP, KSP_MXP *, Vec *, PetscReal *);
PETSC_INTERN PetscErrorCode MxpResidualNoise(KSP, KSP_MXP *, Vec, PetscReal *);

PETSC_INTERN PetscErrorCode MxpRetest(KSP, const KSP_MXP *, PetscInt, PetscReal, KSPConvergedReason *);
PETSC_INTERN PetscErrorCode MxpCorrectorSolve(KSP, KSP_MXP *, Vec, PetscReal, Vec);
PETSC_INTERN PetscErrorCode MxpCorrectorProbe(KSP, KSP_MXP *, Vec, Vec, PetscReal *);

static inline PetscBool MxpIsType(const void *object, const char type[])
{
  return (PetscBool)!strcmp(((PetscObject)object)->type_name, type);
}
