/* Fused conjugate gradients: cgsteps.c drives the kernels, and cg.c decides what to do with their results. */
#pragma once

#include "ksp.h"

#define MXP_CG_BATCH 16 /* the most steps queued between waits */

/*
  The kernels work on scaled quantities, so that the range of single is never an issue:
  r = rUnit r', d = dUnit d', A = A' / aFactor, and so z and p are in units of rUnit dUnit.
*/
struct MxpCG {
  /* Kept from solve to solve */
  MxpBuffer r, d, p[MXP_CG_RING], records;

  /* Held during a solve */
  MxpOperand b, x, truth, diagonal, null[MXP_CG_NULL_VECTORS];
  MxpOperand guess; /* a copy of it, unless it is zero or the solve starts in double */

  MPI_Comm      comm;
  PetscBool     parallel;
  KSP_MXP      *mxp;
  Mat           A;
  Mat_MXP      *mat;
  MxpDevice    *device;
  PetscInt      length;
  MXPPrecision  precision; /* of r, d, p and the product w = A p */
  double        rUnit, dUnit, aFactor;
  MxpCGResidual residual;
  MxpCGLimits   limits;
  int           newest; /* in p */

  /* The two records before the next step, then those of the steps that were queued last */
  MxpCGRecord record[2 + MXP_CG_BATCH];
};

/* What recomputing the residual in fp64 showed */
typedef struct {
  MxpCGRecord record;
  double      gap;   /* its squared distance from the residual of the recurrence */
  double      slope; /* its dot with the direction */
} MxpCGTruth;

PETSC_INTERN PetscErrorCode MxpCGBegin(MxpCG *, KSP, PetscBool *);
PETSC_INTERN PetscErrorCode MxpCGEnd(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGSetPrecision(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGRunSteps(MxpCG *, int);
PETSC_INTERN PetscErrorCode MxpCGRecompute(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGReplace(MxpCG *, MxpCGTruth *);
PETSC_INTERN PetscErrorCode MxpCGRewind(MxpCG *);
