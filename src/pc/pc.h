/* What the plugin adds to a PC. */
#pragma once

#include "../mat/sparse.h"
#include "stage.h"

typedef struct PC_MXP PC_MXP;

/*
  A PC runs as its stage only for a solver that answers for the result, and only while that solves. The lease holds the
  PCs that do so: the solver's own, or those in its blocks and splits.
*/
typedef struct {
  MxpMode      mode;
  MPI_Comm     comm;
  PC_MXP      *first;
  PC_MXP      *whole;     /* the one that is all of the solver's preconditioner, if there is one */
  PC_MXP      *coarsened; /* the first of those whose levels the plugin has chosen */
  PetscBool    active;    /* this and the rest hold for all ranks together */
  PetscBool    asked;     /* the user has named a precision, or PCMXP */
  PetscBool    retreats;  /* some PC could go back to the levels that stock would have */
  MXPPrecision values;    /* the narrowest */
} MxpLease;

/* The method of a PC that has levels of the plugin's choice */
#define MXP_RETREAT "PCMXPRetreat_C"

/* Who takes a lease */
typedef struct {
  MxpDevice *device;     /* NULL if its matrices are not the plugin's, so that only PCMXP and splits that are count */
  PetscBool  fuses;      /* it has a loop of its own for a whole stage */
  PetscInt   iterations; /* of its last solve */
} MxpTenant;

/* PETSc's incomplete factorisation, while it is put off */
typedef struct {
  PetscBool     owed;
  MxpDevice    *device;   /* NULL if nothing is ever put off */
  PetscObjectId source;   /* the matrix of the last setup */
  char          type[32]; /* and its type */
  MxpSparse     matrix;   /* as it was at the setup */
  Mat           old;      /* the same for PETSc, if the PC's own had changed by then */
  struct _PCOps stock;
} MxpDebt;

struct PC_MXP {
  MxpWish      named;
  MXPPrecision floor; /* auto, or how far it has had to widen */
  const char  *floorReason, *why;
  MxpStage     stage;
  PetscCount   tested; /* the stage's version */
  double       unit;   /* about the size of the result for an input of size 1 */
  MxpBuffer    in, out;
  PetscCount   applications;
  MxpDebt      debt;

  /* During a lease */
  MxpLease *lease;
  PC_MXP   *next, *nextCoarsened;
  MxpWish   wish;
  PC        pc;
  MatState  prepared; /* what the PC was set up from */
  PetscErrorCode (*stockApply)(PC, Vec, Vec);
  PetscErrorCode (*stockRichardson)(PC, Vec, Vec, Vec, PetscReal, PetscReal, PetscReal, PetscInt, PetscBool, PetscInt *, PCRichardsonConvergedReason *);
};

PETSC_INTERN PetscErrorCode PCMXPFindState(PC, PC_MXP **);
PETSC_INTERN PetscErrorCode PCMXPGetState(PC, PC_MXP **);
PETSC_INTERN PetscErrorCode PCMXPReset(PC);
PETSC_INTERN PetscErrorCode PCMXPSetFromOptions(PC, PetscOptionItems);
PETSC_INTERN PetscErrorCode PCMXPView(PC, PetscViewer);
PETSC_INTERN PetscErrorCode PCMXPRegisterType(void);

PETSC_INTERN PetscErrorCode PCMXPUploadForSetUp(PC, MxpDevice *);
PETSC_INTERN PetscErrorCode MxpChebyshevSetUp(KSP, PetscErrorCode (*)(KSP), Vec *);
PETSC_INTERN PetscErrorCode MxpChebyshevHasGAMGBounds(KSP, PetscBool *);
PETSC_INTERN void           MxpChebyshevSetGAMGBounds(KSP, PetscReal, PetscReal);

PETSC_INTERN PetscErrorCode PCMXPDeferFactors(KSP, MxpDevice *);
PETSC_INTERN PetscErrorCode PCMXPFindDebt(PC, MxpDebt **);
PETSC_INTERN PetscErrorCode PCMXPPayDebt(PC);
PETSC_INTERN PetscErrorCode MxpDebtForget(MxpDebt *);

/* The stage of one PC */
PETSC_INTERN PetscErrorCode PCMXPPrepare(PC_MXP *, PC, MxpDevice *);
PETSC_INTERN PetscErrorCode PCMXPWiden(PC_MXP *, const char *);
PETSC_INTERN PetscErrorCode PCMXPApplyToArrays(PC_MXP *, MxpMode, MxpArray, double, MxpArray);
PETSC_INTERN PetscErrorCode PCMXPApplyToVecs(PC_MXP *, MxpMode, Vec, Vec);

PETSC_INTERN PetscErrorCode MxpLeaseBegin(MxpLease *, PC, MxpTenant);
PETSC_INTERN PetscErrorCode MxpLeaseWiden(MxpLease *, int, const char *);
PETSC_INTERN PetscErrorCode MxpLeaseRetreat(MxpLease *);
PETSC_INTERN void           MxpLeaseEnd(MxpLease *);

static inline PetscBool MxpLeaseRounds(const MxpLease *lease)
{
  return (PetscBool)(lease->active && lease->mode >= MXP_LINEAR && lease->values != MXP_PRECISION_DOUBLE);
}
