/* The small dense algebra of one cycle of GMRES, on the host. */
#pragma once

#include <petscsys.h>

typedef struct {
  PetscInt room, size;    /* columns of the Hessenberg matrix */
  double  *gram;          /* the Cholesky factor of the basis's dots with itself, a packed triangle by columns */
  double  *triangle;      /* the Hessenberg matrix after its rotations, packed alike */
  double  *cosine, *sine; /* of those */
  double  *rhs;           /* after them */
  double  *length;        /* by column: the norm of the operator times that vector */
  double  *dots;          /* of the newest vector with the basis */
  double  *h;             /* of the next vector with the basis, and then its coefficients */
  double  *y;             /* the solution in the basis */
} MxpArnoldi;

PETSC_INTERN PetscErrorCode MxpArnoldiReserve(MxpArnoldi *, PetscInt);
PETSC_INTERN void           MxpArnoldiStart(MxpArnoldi *, double);
PETSC_INTERN double         MxpArnoldiProject(MxpArnoldi *, double);
PETSC_INTERN PetscBool      MxpArnoldiAppend(MxpArnoldi *, double);
PETSC_INTERN double         MxpArnoldiSpread(const MxpArnoldi *);

static inline double MxpArnoldiResidual(const MxpArnoldi *a)
{
  return fabs(a->rhs[a->size]);
}
