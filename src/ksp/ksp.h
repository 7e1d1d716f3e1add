/* What the plugin adds to every KSP. */
#pragma once

#include <petsc/private/kspimpl.h>
#include "../pc/pc.h"

/* How far a solver has had to widen. It is remembered from solve to solve. */
typedef enum {
  MXP_AS_ASKED,
  MXP_AT_LEAST_SINGLE,
  MXP_ALL_DOUBLE,
  MXP_ALL_STOCK /* PETSc's own loop and products */
} MxpFloor;

typedef struct KSP_MXP   KSP_MXP;
typedef struct MxpSystem MxpSystem;

/* A method that has a fused loop */
typedef struct {
  PetscBool shortVectors; /* it can keep its vectors in 16 bits */
  PetscErrorCode (*iterate)(MxpSystem *);
  PetscErrorCode (*destroy)(MxpSystem *);
  PetscErrorCode (*addToSolution)(MxpSystem *, Vec); /* optional: what x does not hold yet */
} MxpMethod;

PETSC_INTERN const MxpMethod MxpCGMethod, MxpPCGMethod, MxpGMRESMethod, MxpBCGSMethod;

/* Vectors in fp64 that the solver keeps, each made when it is first needed */
typedef enum {
  MXP_VEC_RESIDUAL,
  MXP_VEC_WORK,
  MXP_VEC_INPUT,
  MXP_VEC_GUESS,
  MXP_VEC_SOLUTION,
  MXP_VEC_FIRST_RUN,
  MXP_VEC_WIDE_X, /* these two stand in for vectors of the user that are narrow, or not on the GPU */
  MXP_VEC_WIDE_B,
  MXP_VECS
} MxpVecId;

/* In fp64, a recurrence has met the tolerance and the true residual has not. */
typedef struct {
  KSPConvergedReason reason;
  double             best; /* of the true norms since */
  int                idle; /* claims that did not improve on it */
} MxpClaim;

struct KSP_MXP {
  MXPPrecision   precision;
  struct _KSPOps stock;
  MxpFloor       floor;
  const char    *floorReason;
  KSPMXPInfo     info;
  MXPPrecision   rounded;   /* info.matrix, or double if that holds the values exactly */
  PetscBool      involved;  /* the last solve had one of our matrices */
  PetscBool      inner;     /* it served another solver */
  PetscBool      foreign;   /* its fused loop applied the operator and the preconditioner through PETSc, in fp64 */
  PetscBool      restarts;  /* some such solve has outlasted a cycle */
  PetscBool      cutShort;  /* a solve ran out of iterations, and stock did no better */
  PetscBool      postponed; /* stock's setup, whose vectors a fused loop does not need */
  PetscBool      early;     /* the setup was asked for before there was a solution vector */
  Vec            vec[MXP_VECS];
  Vec            noise;        /* for Chebyshev, from one setup to the next */
  PetscInt       iterations;   /* of the last solve */
  PetscBool      checking;     /* stock's loop has ended, and its claim is being checked */
  PetscBool      leastSquares; /* MINRES made that claim on a rule of its own */
  PetscReal      normalGoal;   /* if not 0, LSQR made it of the normal equations, with this tolerance */
  KSP            corrector;    /* while it runs */
  MxpLease       lease;        /* during a solve */

  const MxpMethod *method; /* NULL if the type has no fused loop */
  MxpSystem       *system;

  /* What stock methods keep privately, and their functions for it */
  PetscReal cgRadius, cgTarget;
  PetscBool modifiesPC;
  PetscErrorCode (*cgSetRadius)(KSP, PetscReal);
  PetscErrorCode (*cgSetTarget)(KSP, PetscReal);
  PetscErrorCode (*cgGetObjective)(KSP, PetscReal *);
  PetscErrorCode (*setModifyPC)(KSP, KSPFlexibleModifyPCFn *, PetscCtx, PetscCtxDestroyFn *);
};

PETSC_INTERN PetscErrorCode KSPMXPAttach(KSP, KSPType);
PETSC_INTERN PetscErrorCode KSPMXPHookSolve(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode KSPMXPGetState(KSP, KSP_MXP **);
PETSC_INTERN PetscErrorCode KSPMXPGetVec(KSP_MXP *, MxpVecId, Vec, Vec *);
PETSC_INTERN PetscErrorCode KSPMXPGetOperator(KSP, Mat *, Mat_MXP **);
PETSC_INTERN PetscErrorCode KSPMXPSolveStock(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode KSPMXPSolve(KSP);
PETSC_INTERN PetscErrorCode KSPSetFromOptions_MXP(KSP, PetscOptionItems);
PETSC_INTERN PetscErrorCode KSPMXPSetPCFromOptions(PetscObject, PetscOptionItems, PetscCtx);
PETSC_INTERN PetscErrorCode KSPView_MXP(KSP, PetscViewer);

/* What the solves of a run were like */
PETSC_INTERN PetscErrorCode MxpTallyBegin(void);
PETSC_INTERN void           MxpTallySolve(KSP, const KSPMXPInfo *, PetscBool, PetscBool);
PETSC_INTERN PetscErrorCode MxpTallyEnd(const MxpFamily *);

/* The guard: which precisions a solve uses. They are in info.vectors and info.matrix, the same on all ranks. */
PETSC_INTERN PetscErrorCode MxpGuardIsSmall(Mat, const Mat_MXP *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpGuardPrefersStock(const KSP_MXP *, Mat, Mat_MXP *, const char **);
PETSC_INTERN PetscErrorCode MxpGuardStart(KSP_MXP *, Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MxpGuardWiden(KSP_MXP *, Mat, Mat_MXP *, const char *);
PETSC_INTERN PetscBool      MxpGuardIsAuto(const KSP_MXP *, const Mat_MXP *);

PETSC_INTERN const MxpMethod *MxpFindMethod(KSPType);
PETSC_INTERN PetscErrorCode   MxpHookMethods(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode   MxpFindObstacle(KSP, KSP_MXP *, Mat, const Mat_MXP *, const char **);

PETSC_INTERN PetscBool      MxpTakesLease(KSP, const KSP_MXP *);
PETSC_INTERN PetscErrorCode KSPMXPBeginLease(KSP, KSP_MXP *, Mat_MXP *);
PETSC_INTERN PetscErrorCode KSPMXPChooseMode(KSP, KSP_MXP *, PetscBool);
PETSC_INTERN PetscBool      MxpNormUsesPC(KSP);

/* Convergence that a recurrence reports in fp64 */
PETSC_INTERN PetscBool      MxpNeedsStandIn(KSP, const Mat_MXP *);
PETSC_INTERN PetscErrorCode MxpStandIn(KSP, KSP_MXP *);
PETSC_INTERN PetscErrorCode MxpVerifyStock(KSP, KSP_MXP *);
PETSC_INTERN PetscBool      MxpClaimFails(MxpClaim *, KSPConvergedReason, double);
PETSC_INTERN PetscErrorCode MxpSettleClaim(KSP, KSP_MXP *, KSPConvergedReason);

/* After a claim has failed, the next is heard only when the recurrence has fallen to this share of the true norm. */
#define MXP_OVERSHOOT 0.5

static inline PetscBool MxpIsClaim(KSPConvergedReason reason)
{
  return (PetscBool)(reason > 0 && reason != KSP_CONVERGED_ITS && reason != KSP_CONVERGED_NEG_CURVE && reason != KSP_CONVERGED_STEP_LENGTH);
}

/* In the loop that has just ended */
static inline PetscBool MxpPCWasRounded(const KSP_MXP *mxp)
{
  return (PetscBool)(mxp->info.preconditioner != MXP_PRECISION_DOUBLE);
}
