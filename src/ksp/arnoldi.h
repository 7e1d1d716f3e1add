/* The small dense algebra of one cycle of GMRES, on the host. */
#pragma once

#include <petscsys.h>

typedef struct {
  PetscInt     room, size; /* columns of the Hessenberg matrix */
  PetscScalar *gram;       /* the Cholesky factor of the basis's dots with itself, a packed triangle by columns */
  PetscScalar *triangle;   /* the Hessenberg matrix after its rotations, packed alike */
  PetscScalar *cosine;     /* of those */
  double      *sine;
  PetscScalar *rhs;    /* after them */
  double      *length; /* by column: the norm of the operator times that vector */
  PetscScalar *dots;   /* of the basis with the newest vector */
  PetscScalar *h;      /* of the basis with the next vector, and then that one's coefficients */
  PetscScalar *y;      /* the solution in the basis */
} MxpArnoldi;

PETSC_INTERN PetscErrorCode MxpArnoldiReserve(MxpArnoldi *, PetscInt);
PETSC_INTERN void           MxpArnoldiStart(MxpArnoldi *, double);
PETSC_INTERN double         MxpArnoldiProject(MxpArnoldi *, double);
PETSC_INTERN PetscBool      MxpArnoldiAppend(MxpArnoldi *, double);
PETSC_INTERN double         MxpArnoldiSpread(const MxpArnoldi *);

static inline double MxpArnoldiResidual(const MxpArnoldi *a)
{
  return PetscAbsScalar(a->rhs[a->size]);
}
