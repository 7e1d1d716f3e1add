/*
  The GAMG type mxp. type.c steps into PETSc's setup, aggregate.c groups a level's nodes, tentative.c makes a prolongator
  of the groups, and spectrum.c finds the bounds for smoothing.
*/
#pragma once

#include <petsc/private/pcgamgimpl.h>
#include "../pc/pc.h"

#define MXP_OWN_GAMG (MXP_OWN_SETUPS && MXP_PARTS == 1)

typedef struct {
  PetscInt  size;     /* of a node */
  int       distance; /* in the graph, that roots must exceed */
  PetscReal threshold;
} MxpCoarsening;

PETSC_INTERN PetscErrorCode MxpAggregate(MxpDevice *, Mat, MxpCoarsening, MxpSparse *);
PETSC_INTERN PetscErrorCode MxpCreateTentative(MxpDevice *, Mat, const MxpRows *, PC_GAMG *, Mat *);
PETSC_INTERN PetscErrorCode MxpEstimateSpectrum(PC, MxpDevice *, Mat, PetscReal *, PetscReal *);
PETSC_INTERN PetscErrorCode PCGAMGMXPRegisterType(void);
