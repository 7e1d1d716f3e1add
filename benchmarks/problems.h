/* Generated sparse matrices, for benchmarks and tests. No value is exact in single. They do not depend on the number of ranks. */
#pragma once

#include <petscmat.h>

/* For reference sums */
typedef __typeof__(1.0L * (PetscScalar)0) WideScalar;

#if defined(PETSC_USE_COMPLEX)
  #define WideAbs cabsl
#else
  #define WideAbs fabsl
#endif

/*
  A stock AIJ matrix with about this share of the problem's full number of rows. With complex scalars, each unknown is turned
  by ProblemPhase(). So the eigenvalues are those of the real matrix, and a symmetric one becomes Hermitian.
*/
PetscErrorCode ProblemCreate(MPI_Comm comm, const char name[], PetscReal scale, Mat *A);
PetscErrorCode ProblemGetFullRows(const char name[], PetscReal *rows);

/* Tells PETSc how many unknowns a node has, which GAMG and point-block Jacobi need to know. */
PetscErrorCode ProblemSetBlockSize(const char name[], Mat A);

/* Trilinear, to a cube with this side and these local rows, from every second of its points */
PetscErrorCode ProblemCreateInterpolation(MPI_Comm comm, PetscInt side, PetscInt rows, Mat *P);

/* Uniform in [0, 1), and the same for the same key */
double ProblemNoise(uint64_t key);

/* Of magnitude 1, and 1 for real scalars */
PetscScalar ProblemPhase(PetscInt unknown);

/* Fills each part of a vector's entries with ProblemNoise() */
PetscErrorCode ProblemFill(Vec v, int seed);
