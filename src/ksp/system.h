/* What the fused loops share: the system on the device, its true residual, and the calls to PETSc's monitors and tests. */
#pragma once

#include "ksp.h"

/*
  The kernels work on scaled quantities, so that the range of single is never an issue: r = rUnit r', d = dUnit d' and
  A = A' / aFactor. So d' A' is near 1, and a step s' adds aFactor rUnit s' to x.
*/
struct MxpSystem {
  /* Kept from solve to solve */
  const MxpMethod *method;
  void            *data; /* the method's */
  MxpBuffer        d;    /* Jacobi's diagonal, in the working precision */

  /* Held during a solve, unless it is foreign */
  MxpOperand b, x, truth, diagonal;

  KSP          ksp;
  KSP_MXP     *mxp;
  Mat          A;
  Mat_MXP     *mat;
  MxpDevice   *device;
  MPI_Comm     comm;
  PetscBool    parallel;
  PetscBool    running;
  PetscBool    watched;   /* callbacks may look at the solution after each step */
  int64_t      length;    /* in reals */
  MXPPrecision precision; /* of the working vectors: single or double */
  double       rUnit, dUnit, aFactor;

  PetscInt  monitored;       /* the last iteration that the monitors saw, or -1 */
  PetscReal first, smallest; /* of the norms that they saw */
  PetscBool lags;            /* fp64 may have been far ahead at this iteration */
  MxpClaim  claim;
};

#define MXP_Z_RANGE 1e-120 /* of the squared norm of d r to that of r, in their units: less, and it could underflow */

PETSC_INTERN PetscErrorCode MxpSystemSolve(KSP, KSP_MXP *, Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MxpSystemDestroy(MxpSystem **);
PETSC_INTERN PetscErrorCode MxpSystemWiden(MxpSystem *, const char *);
PETSC_INTERN PetscErrorCode MxpSystemReconsider(MxpSystem *);
PETSC_INTERN PetscErrorCode MxpSystemRewind(MxpSystem *);
PETSC_INTERN PetscErrorCode MxpSystemRecompute(MxpSystem *);
PETSC_INTERN PetscErrorCode MxpSystemMeasure(MxpSystem *, PetscReal *);
PETSC_INTERN PetscErrorCode MxpSystemMultiply(MxpSystem *, const void *, void *, const void *, double *);
PETSC_INTERN PetscErrorCode MxpSystemCollect(MxpSystem *, double *, PetscInt);
PETSC_INTERN PetscErrorCode MxpSystemAddUp(MxpSystem *, double *, int);
PETSC_INTERN PetscErrorCode MxpSystemMonitor(MxpSystem *, PetscReal);
PETSC_INTERN PetscErrorCode MxpSystemTest(MxpSystem *, PetscReal);

PETSC_INTERN PetscErrorCode MxpCGGetResidual(MxpSystem *, Vec);

static inline PetscBool MxpSystemIsNarrow(const MxpSystem *system)
{
  return (PetscBool)(system->precision != MXP_PRECISION_DOUBLE);
}

static inline MxpArray MxpSystemArray(const MxpSystem *system, const void *data)
{
  return (MxpArray){(void *)data, system->precision};
}
