/* What the plugin adds to every KSP. */
#pragma once

#include <petsc/private/kspimpl.h>
#include "../mat/mat.h"

/* How far a solver has had to widen. It is remembered from solve to solve. */
typedef enum {
  MXP_AS_ASKED,
  MXP_AT_LEAST_SINGLE,
  MXP_ALL_DOUBLE
} MxpFloor;

typedef struct MxpCG MxpCG;

typedef struct {
  MXPPrecision   precision;
  struct _KSPOps stock;
  MxpFloor       floor;
  const char    *floorReason;
  KSPMXPInfo     info;
  MXPPrecision   rounded;      /* info.matrix, or double if that holds the values exactly */
  PetscBool      involved;     /* the last solve had one of our matrices */
  Vec            wideX, wideB; /* stand in for narrow vectors of the user */

  PetscBool isCG;
  MxpCG    *cg;
  PetscReal cgRadius, cgTarget; /* which stock CG keeps privately */
  PetscErrorCode (*cgSetRadius)(KSP, PetscReal);
  PetscErrorCode (*cgSetTarget)(KSP, PetscReal);
  PetscErrorCode (*cgGetObjective)(KSP, PetscReal *);
} KSP_MXP;

PETSC_INTERN PetscErrorCode KSPMXPAttach(KSP, KSPType);
PETSC_INTERN PetscErrorCode KSPMXPHookSolve(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode KSPMXPGetState(KSP, KSP_MXP **);
PETSC_INTERN PetscErrorCode KSPSetFromOptions_MXP(KSP, PetscOptionItems);
PETSC_INTERN PetscErrorCode KSPView_MXP(KSP, PetscViewer);

/* Solves since the plugin was loaded, on this rank */
typedef struct {
  PetscCount all, involved;
} MxpSolveCounts;

PETSC_INTERN MxpSolveCounts MxpSolves;

/* The guard: which precisions a solve uses. They are in info.vectors and info.matrix, the same on all ranks. */
PETSC_INTERN PetscErrorCode MxpGuardStart(KSP_MXP *, Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MxpGuardWiden(KSP_MXP *, Mat, Mat_MXP *, PetscBool, const char *);

PETSC_INTERN PetscErrorCode MxpCGHook(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode MxpCGFindObstacle(KSP, KSP_MXP *, Mat, const char **);
PETSC_INTERN PetscErrorCode MxpCGSolve(KSP, KSP_MXP *, Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MxpCGGetResidual(MxpCG *, KSP, Vec);
PETSC_INTERN PetscErrorCode MxpCGDestroy(MxpCG **);
