/* Fused GMRES: gmressteps.c drives the kernels, arnoldi.c does the small algebra, and gmres.c decides when a cycle ends. */
#pragma once

#include "arnoldi.h"
#include "system.h"

typedef struct {
  MxpSystem    *system;
  MxpArnoldi    arnoldi;
  MxpBuffer    *basis;      /* each made when it is first needed */
  Vec          *directions; /* of a foreign, flexible solve: the preconditioner times each of those */
  MxpBasisTerm *term;
  MxpBuffer     terms; /* the same on the device */
  MxpBuffer     input; /* of the product, unless the solve is foreign */
  PetscBool     flexible;
  MXPPrecision  precision; /* of the basis in this cycle */
  double        unit;      /* the norm of a vector as the basis holds it */
} MxpGMRES;

PETSC_INTERN PetscErrorCode MxpGMRESReserve(MxpGMRES *, PetscInt);
PETSC_INTERN PetscErrorCode MxpGMRESResidual(MxpGMRES *, PetscBool, PetscReal *);
PETSC_INTERN PetscErrorCode MxpGMRESStart(MxpGMRES *, PetscReal);
PETSC_INTERN PetscErrorCode MxpGMRESProject(MxpGMRES *, double *);
PETSC_INTERN PetscErrorCode MxpGMRESExtend(MxpGMRES *, double);
PETSC_INTERN PetscErrorCode MxpGMRESAddSolution(MxpGMRES *, Vec);
