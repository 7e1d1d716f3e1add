/* PCMG and PCGAMG: multigrid.c follows PETSc's hierarchy, cycle.c applies it, and smoother.c knows the smoothers. */
#pragma once

#include <petsc/private/kspimpl.h>
#include "copy.h"

enum {
  MXP_DOWN,
  MXP_UP,
  MXP_SMOOTHERS
};

/* Arrays of a level. The finest gets the first two from the caller. */
enum {
  MXP_LEVEL_B,
  MXP_LEVEL_X,
  MXP_LEVEL_SPARE,
  MXP_LEVEL_RESIDUAL, /* these two, for a smoother whose preconditioner is not a diagonal */
  MXP_LEVEL_STEP,
  MXP_LEVEL_ARRAYS
};

typedef struct {
  PC_MG_Levels *stock;
  int64_t       length; /* in reals */
  MXPPrecision  precision;
  PetscBool     fused; /* if not, PETSc smooths or solves, and forms the residual, on vectors in fp64 */
  MxpCopy       A, interpolation, restriction;
  MxpStage      relax[MXP_SMOOTHERS]; /* the second, only if the smoothers differ */
  MxpBuffer     array[MXP_LEVEL_ARRAYS];
  Vec           b, x, r; /* unless it is fused */
} MxpLevel;

typedef struct {
  PetscInt count;
  MxpLevel level[PETSC_MG_MAXLEVELS]; /* from the coarsest */
} MxpMultigrid;

/* A step of a smoother adds momentum times the last step, and weight times the preconditioned residual. */
typedef struct {
  double momentum, weight;
} MxpStep;

PETSC_INTERN PetscErrorCode MxpSmootherIsKnown(KSP, PetscBool *);
PETSC_INTERN MxpStep        MxpSmootherStep(KSP, PetscInt);
PETSC_INTERN PetscErrorCode MxpMultigridApply(MxpStage *, MxpMode, MxpArray, double, MxpArray);

static inline KSP MxpSmoother(const MxpLevel *level, int which)
{
  return which == MXP_UP ? level->stock->smoothu : level->stock->smoothd;
}
