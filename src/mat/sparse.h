/* Sequential matrices in plain CSR on a device, for setting up preconditioners. */
#pragma once

#include "operator.h"

/* Loops over entries step past their end by less than this margin. */
#define MXP_SPARSE_ENTRIES (INT32_MAX - 1024)

typedef struct {
  MxpRows   csr; /* in the buffers, or in the arrays of a matrix */
  MxpBuffer start, column, values;
  MatState  source; /* the matrix that was last imported */
  PetscBool gaps;   /* it has empty rows, which PETSc's copy on a GPU may leave out */
} MxpSparse;

PETSC_INTERN PetscErrorCode MxpSparseFits(Mat, PetscBool *);
PETSC_INTERN PetscErrorCode MxpSparseImport(MxpDevice *, Mat, MxpSparse *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpSparseKeep(MxpDevice *, MxpSparse *);
PETSC_INTERN PetscErrorCode MxpSparseExport(MxpDevice *, const MxpRows *, Mat);
PETSC_INTERN PetscErrorCode MxpSparseBegin(MxpDevice *, int64_t, int64_t, MxpSparse *);
PETSC_INTERN PetscErrorCode MxpSparseSumStarts(MxpDevice *, MxpSparse *, int64_t *);
PETSC_INTERN PetscErrorCode MxpSparseReserve(MxpDevice *, int64_t, PetscBool, MxpSparse *);
PETSC_INTERN PetscErrorCode MxpSparseDestroy(MxpSparse *);
PETSC_INTERN PetscErrorCode MxpShareIndices(MxpDevice *, const PetscInt *, const PetscInt *, int64_t, MxpBuffer *, int32_t **);
PETSC_INTERN PetscErrorCode MxpDownloadIndices(MxpDevice *, PetscInt *, const int32_t *, int64_t);

PETSC_INTERN PetscErrorCode MxpSparseTranspose(MxpDevice *, const MxpRows *, MxpSparse *, PetscBool *);

/* A product of two, whose values can be formed again */
typedef struct {
  MxpSparse c;
  MxpBuffer sample;
} MxpSparseProduct;

PETSC_INTERN PetscErrorCode MxpSparseProductSymbolic(MxpDevice *, const MxpRows *, const MxpRows *, MxpSparseProduct *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpSparseProductNumeric(MxpDevice *, const MxpRows *, const MxpRows *, MxpSparseProduct *, double *);
PETSC_INTERN PetscErrorCode MxpSparseProductDestroy(MxpSparseProduct *);
