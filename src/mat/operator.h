/* The packed copy of a sequential or MPI AIJ matrix, and its product. */
#pragma once

#include "../sys/exchange.h"
#include "block.h"

/* The entries of x that other ranks own and this rank's rows use */
typedef struct {
  PetscObjectId source;   /* PETSc's own graph, from which this one was made */
  MxpExchange   exchange; /* of reals */
  int32_t      *sendIndex;
  MxpBuffer     index;
} MxpHalo;

PETSC_INTERN PetscErrorCode MxpHaloUpdate(MxpHalo *, MxpDevice *, Mat, PetscInt);
PETSC_INTERN PetscErrorCode MxpHaloBegin(MxpHalo *, MxpArray);
PETSC_INTERN PetscErrorCode MxpHaloEnd(MxpHalo *, MXPPrecision, MxpArray *);
PETSC_INTERN PetscErrorCode MxpHaloDestroy(MxpHalo *);

/* What a sequential matrix was when it was packed */
typedef struct {
  PetscObjectId    id;
  PetscObjectState pattern, values;
  PetscInt         entries, columns;
  const void      *deviceColumn, *deviceValues; /* PETSc's arrays, if kernels were given them */
} MxpStamp;

enum {
  MXP_LOCAL,
  MXP_GHOST,
  MXP_BLOCKS
};

typedef struct {
  MxpDevice       *device;
  PetscBool        parallel;
  PetscBool        valid; /* the last update ran to its end */
  PetscBool        laidOut;
  int64_t          direct; /* if not 0, the values are not packed, and so many exact products may still read them as they are */
  MxpStorage       storage;
  PetscObjectState state;
  uint64_t         checksum; /* of the values, if they are in arrays of the user */
  MxpStamp         stamp[MXP_BLOCKS];
  MxpBlock         block[MXP_BLOCKS];
  PetscInt         ghostRows; /* the ghost block leaves out its empty rows */
  PetscInt        *ghostStart;
  int32_t         *ghostTarget;
  MxpHalo          halo;
  MxpBuffer        border, wide; /* rows with ghosts, and their local sums in double, so that they too round once */
  PetscCount       products, packs;
} MxpOperator;

/* y = z + factor A x, and dot = this rank's part of with . (factor A x) */
typedef struct {
  MxpArray      x, y, z; /* z is optional */
  double        factor;
  PetscBool     exact;
  double       *dot;  /* optional, in the device's memory */
  const double *gate; /* optional, in the device's memory: do nothing if it holds zero */
  const void   *with; /* like x, which it is if NULL */
  MxpRelaxation relax;
} MxpProduct;

/*
  A problem with fewer entries a rank than this stays in cache or is bound by launches. Narrow storage gains it little
  time, and can cost a small ill-conditioned one many iterations.
*/
#define MXP_SMALL_ON_GPU 2000000
#define MXP_SMALL_ON_CPU 400000

PETSC_INTERN PetscErrorCode MxpOperatorUpdate(MxpOperator *, MxpDevice *, Mat, MxpStorage);
PETSC_INTERN PetscErrorCode MxpOperatorUpdateLazily(MxpOperator *, MxpDevice *, Mat, MxpStorage);
PETSC_INTERN PetscErrorCode MxpOperatorSetTranspose(MxpOperator *, MxpDevice *, Mat, MxpStorage, PetscBool *);
PETSC_INTERN PetscErrorCode MxpOperatorCheckUserArrays(MxpOperator *, Mat);
PETSC_INTERN PetscErrorCode MxpOperatorApply(MxpOperator *, const MxpProduct *);
PETSC_INTERN PetscErrorCode MxpOperatorLog(MxpOperator *, PetscInt, PetscBool);
PETSC_INTERN void           MxpOperatorPrecisions(const MxpOperator *, MXPPrecision *, MXPPrecision *);
PETSC_INTERN PetscErrorCode MxpOperatorDestroy(MxpOperator *);
PETSC_INTERN PetscErrorCode MxpHasFewerEntries(Mat, double, PetscBool *);
PETSC_INTERN PetscErrorCode MxpIsSmall(Mat, const MxpDevice *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpIsScaleFree(Mat, PetscBool *);
PETSC_INTERN PetscErrorCode MxpUploadStock(MxpDevice *, Mat);
PETSC_INTERN PetscErrorCode MxpMarkHostNewer(Mat);
PETSC_INTERN PetscErrorCode MxpGetCSR(MxpDevice *, Mat, MxpCSR *);
PETSC_INTERN PetscErrorCode MxpGetBlocks(Mat, Mat[MXP_BLOCKS]);

/* Orders precisions from the narrowest */
static inline int MxpBits(MXPPrecision precision)
{
  return -ilogb(MxpRoundoff(precision));
}

static inline MXPPrecision MxpWithBits(int bits)
{
  MXPPrecision precision = MXP_PRECISION_DOUBLE;

  while (MxpBits(precision) != bits) precision = (MXPPrecision)(precision + 1);
  return precision;
}
