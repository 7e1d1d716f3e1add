/* The readers. Each is collective, and sets the failure if the file is damaged, or with PETSC_ERR_SUP if it cannot be solved here. */
#pragma once

#include "harness.h"

#define DAMAGED     PETSC_ERR_FILE_UNEXPECTED
#define COMPLEX     "the values are complex, and this PETSc is real"
#define EMPTY_ROWS  "%lld rows and %lld columns are far too many for %lld entries"
#define WRONG_SHAPE "the right-hand side has %lld rows, and the matrix has %lld"

/* Rows take memory even when they are empty, so a size that the entries do not bear out is not believed. */
static inline PetscBool IsPlausibleSize(long long rows, long long columns, long long entries)
{
  return (PetscBool)((PetscMax(rows, columns) - 1000000) / 2 <= entries);
}

PetscErrorCode MarketReadMatrix(const char path[], Mat *A, Failure *failure);
PetscErrorCode MarketReadVector(const char path[], Vec b, Failure *failure);

/* b is the vector that follows the matrix, or NULL if there is none. */
PetscErrorCode BinaryReadMatrix(const char path[], Mat *A, Vec *b, Failure *failure);
PetscErrorCode BinaryReadVector(const char path[], Vec b, Failure *failure);
