/*
  What the test programs share. Each defines its cases, and is run with -vec_type and -mat_type naming the backend.
  It prints nothing when it passes. -case WORD runs only the cases with that word in their name.
*/
#pragma once

#include <petscmxp.h>
#include "../benchmarks/problems.h"

typedef struct {
  const char *name;
  PetscErrorCode (*run)(void);
} TestCase;

extern const TestCase TestCases[]; /* ends with a NULL name */

#define CASE(function) \
  { \
    #function, function \
  }

/* For a case, or a part of one, that needs what a version of PETSc brought, or real scalars. Complex problems do not have the constants as a null space. */
#define SINCE(minor) PETSC_VERSION_GE(3, minor, 0)
#define REAL_SCALARS (!PetscDefined(USE_COMPLEX))
#define CASE_IF(condition, function) \
  { \
    #function, (condition) ? (function) : NULL \
  }

#define Expect(condition, ...) PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_PLIB, "Failed: " __VA_ARGS__)

/* The call must fail with a message that contains the words. */
#define ExpectError(call, words) \
  do { \
    PetscCall(PetscPushErrorHandler(TestRecordError, NULL)); \
    const PetscErrorCode test_code = (call); \
    PetscCall(PetscPopErrorHandler()); \
    PetscCheck(test_code &&strstr(TestLastError, words), PETSC_COMM_SELF, PETSC_ERR_PLIB, "Expected an error with \"%s\" from %s, got \"%s\"", words, #call, \
               test_code ? TestLastError : "none"); \
  } while (0)

extern char           TestLastError[1024];
extern char           TestVecType[64], TestMatType[64];
extern PetscMPIInt    TestRank, TestRanks;
extern PetscErrorCode TestRecordError(MPI_Comm, int, const char *, const char *, PetscErrorCode, PetscErrorType, const char *, void *);

/* A problem of benchmarks/problems.c with about so many nodes, as a stock matrix and as one of ours. Either may be NULL. */
PetscErrorCode TestProblem(const char name[], PetscReal scale, Mat *reference, Mat *A);
PetscErrorCode TestOurs(Mat reference, Mat *A);

PetscErrorCode TestAssemble(Mat A);
PetscErrorCode TestSetEntry(Mat A, PetscInt row, PetscInt column, PetscScalar value); /* and assembles */

/* A stock copy on the host */
PetscErrorCode TestHostCopy(Vec v, Vec *copy);

/* |ours - stock| / |stock| */
PetscErrorCode TestDistance(Vec ours, Vec stock, PetscReal *distance);

/*
  The largest error of y as z + factor A x, against sums in long double, relative to the sum of the magnitudes of the
  row's terms. z is optional. Uses nothing of the plugin but VecGetArrayRead().
*/
PetscErrorCode TestProductError(Mat reference, PetscReal factor, Vec x, Vec z, Vec y, PetscReal *error);

/* Fails unless MatGetDiagonal() gives the bits of the reference's diagonal. */
PetscErrorCode TestDiagonal(Mat reference, Mat A, const char name[]);

/* |b - A x| / |b| in the solver's norm, from the stock matrix, with its own Jacobi, or the solver's blocks, splits or multigrid in fp64 */
PetscErrorCode TestResidual(Mat reference, KSP ksp, Vec b, Vec x, PetscReal *relative);

PetscErrorCode TestCreateSolver(Mat A, KSPType type, PCType pcType, KSPNormType norm, PetscReal tolerance, KSP *ksp);

/* What a viewer prints of an object, on the first rank. Others get NULL. */
PetscErrorCode TestView(PetscObject object, PetscViewerFormat format, char **text);
