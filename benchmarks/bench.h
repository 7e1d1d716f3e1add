/* The benchmark: measure.c times one type on one problem, vectors.c times Vec operations, cuda.c asks CUDA itself, and report.c prints. */
#pragma once

#include <petscmxp.h>
#include "problems.h"

/* What is timed, in seconds. Zero stands for something that a type cannot do. */
typedef enum {
  SOLVE,       /* the second time */
  NEW_SOLVE,   /* after MatScale(), the second time */
  FIRST_SOLVE, /* with the first product and the setup */
  FIRST_PRODUCT,
  PRODUCT,
  PRODUCT_SINGLE,
  PRODUCT_HALF, /* half values, single vectors */
  TRANSPOSE,
  BLOCK,      /* with 8 dense columns */
  NEW_VALUES, /* MatScale(), and then a product */
  TIMES
} Timed;

typedef struct {
  MatType      type;
  double       time[TIMES];
  PetscInt     iterations;
  PetscReal    residual;
  MXPPrecision preconditioner;
  double       memory;        /* the most bytes on the GPU, from the first product to the end of the first solve */
  double       bytesPerEntry; /* that the product in single reads */
} Result;

#define MAX_TYPES 3

typedef struct {
  const char *problem;
  KSPType     method;
  PCType      pc; /* NULL stands for Jacobi, without new values */
  double      rows, entries;
  int         types; /* the last is the plugin's */
  Result      result[MAX_TYPES];
  double      cusparseSingle;
} Case;

PetscErrorCode MeasureBegin(VecType type);
PetscErrorCode MeasureEnd(void);
PetscErrorCode MeasureBandwidth(double *bytesPerSecond);
PetscErrorCode MeasureType(Mat reference, const Case *c, PetscBool products, Result *result);
PetscErrorCode MeasureVectors(MatType stock, MatType ours, PetscReal rows, double bandwidth);
PetscErrorCode MeasureCreateVec(MPI_Comm comm, PetscInt local, MXPPrecision precision, Vec *v);
PetscErrorCode MeasureCreateMatrix(Mat reference, MatType type, Mat *A);
PetscErrorCode MeasureRepeated(PetscErrorCode (*call)(void *), void *context, double *seconds);

/* These give zero on a PETSc without CUDA. */
PetscErrorCode CudaPeakBegin(void);
PetscErrorCode CudaPeakEnd(double *bytes); /* the most memory that was in use meanwhile, beyond that at the beginning */
PetscErrorCode CudaTimeSingle(Mat reference, double *seconds);

PetscErrorCode ReportHeading(const char line[]);
PetscErrorCode ReportCell(int width, int decimals, double value); /* a dash unless it is positive */
PetscErrorCode ReportSolves(int count, const Case cases[]);
PetscErrorCode ReportPreconditioner(const Case *c, PetscBool first);
PetscErrorCode ReportProducts(int count, const Case cases[], double bandwidth);
PetscErrorCode ReportCSV(int count, const Case cases[], const char path[]);
