/* Fused conjugate gradients: cgsteps.c drives the kernels, and cg.c decides what to do with their results. */
#pragma once

#include "system.h"

#define MXP_CG_BATCH 16 /* the most steps queued between waits */

/* z and p are in units of rUnit dUnit. */
typedef struct {
  MxpBuffer  r, p[MXP_CG_RING], records;
  MxpOperand null[MXP_CG_NULL_VECTORS]; /* held during a solve */

  MxpSystem    *system;
  MxpCGResidual residual;
  MxpCGLimits   limits;
  int           newest; /* in p */

  /* The two records before the next step, then those of the steps that were queued last */
  MxpCGRecord record[2 + MXP_CG_BATCH];
} MxpCG;

/* What recomputing the residual in fp64 showed */
typedef struct {
  MxpCGRecord record;
  double      gap;   /* its squared distance from the residual of the recurrence */
  double      slope; /* its dot with the direction */
} MxpCGTruth;

PETSC_INTERN PetscErrorCode MxpCGBegin(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGEnd(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGDestroy(MxpSystem *);
PETSC_INTERN PetscErrorCode MxpCGReserveVectors(MxpCG *);
PETSC_INTERN PetscErrorCode MxpCGRunSteps(MxpCG *, int);
PETSC_INTERN PetscErrorCode MxpCGReplace(MxpCG *, MxpCGTruth *);
