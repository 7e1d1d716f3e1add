/*
  A rounded basis is not quite orthogonal, and classical Gram-Schmidt would amplify that at each step. With the basis's
  dots with itself, which cost no extra pass over it, each new vector is instead projected exactly off the basis as stored.
  It is then orthogonal to within its own rounding, as it would be after a second pass.
*/
#include "arnoldi.h"

#define INDEPENDENT 0.01 /* the least squared distance of a unit vector from those before it */

static double Square(PetscScalar x)
{
  return PetscRealPart(PetscConj(x) * x);
}

static PetscScalar *Column(PetscScalar *packed, PetscInt j)
{
  return packed + (size_t)j * (j + 1) / 2;
}

/* No room frees it. */
PetscErrorCode MxpArnoldiReserve(MxpArnoldi *a, PetscInt room)
{
  const size_t n = (size_t)room + 1, packed = n * (n + 1) / 2;

  PetscFunctionBegin;
  if (a->room == room) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscFree2(a->gram, a->triangle));
  PetscCall(PetscFree7(a->cosine, a->sine, a->rhs, a->length, a->dots, a->h, a->y));
  a->room = a->size = 0;
  if (!room) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscMalloc2(packed, &a->gram, packed, &a->triangle));
  PetscCall(PetscMalloc7(n, &a->cosine, n, &a->sine, n, &a->rhs, n, &a->length, n, &a->dots, n, &a->h, n, &a->y));
  a->room = room;
  PetscFunctionReturn(PETSC_SUCCESS);
}

void MxpArnoldiStart(MxpArnoldi *a, double norm)
{
  a->size   = 0;
  a->rhs[0] = norm;
}

/* Solves with the adjoint of the first n columns, in place. Returns the squared norm of the result. */
static double SolveLower(PetscScalar *packed, PetscInt n, PetscScalar *x)
{
  double square = 0;

  for (PetscInt j = 0; j < n; j++) {
    const PetscScalar *column = Column(packed, j);

    for (PetscInt i = 0; i < j; i++) x[j] -= PetscConj(column[i]) * x[i];
    x[j] /= PetscRealPart(column[j]);
    square += Square(x[j]);
  }
  return square;
}

static void SolveUpper(PetscScalar *packed, PetscInt n, PetscScalar *x)
{
  for (PetscInt j = n - 1; j >= 0; j--) {
    const PetscScalar *column = Column(packed, j);

    x[j] /= PetscRealPart(column[j]);
    for (PetscInt i = 0; i < j; i++) x[i] -= column[i] * x[j];
  }
}

/* From dots, h and the squared norm of the next vector, sets h to its coefficients. Returns the share of that square which they leave, or NaN. */
double MxpArnoldiProject(MxpArnoldi *a, double square)
{
  const PetscInt j      = a->size;
  PetscScalar   *column = memcpy(Column(a->gram, j), a->dots, (j + 1) * sizeof(PetscScalar));
  const double   pivot  = PetscRealPart(column[j]) - SolveLower(a->gram, j, column);

  if (!(pivot > INDEPENDENT)) return NAN;
  column[j]    = sqrt(pivot);
  a->length[j] = sqrt(square);

  const double within = SolveLower(a->gram, j + 1, a->h);
  SolveUpper(a->gram, j + 1, a->h);
  return 1 - within / square;
}

/* Adds h, and the norm of what it leaves, as a column, and updates y. False if the matrix would be singular or not finite. */
PetscBool MxpArnoldiAppend(MxpArnoldi *a, double rest)
{
  const PetscInt j      = a->size;
  PetscScalar   *column = memcpy(Column(a->triangle, j), a->h, (j + 1) * sizeof(PetscScalar));

  for (PetscInt i = 0; i < j; i++) {
    const PetscScalar upper = column[i];

    column[i]     = PetscConj(a->cosine[i]) * upper + a->sine[i] * column[i + 1];
    column[i + 1] = a->cosine[i] * column[i + 1] - a->sine[i] * upper;
  }
  const double pivot = hypot(PetscAbsScalar(column[j]), rest);
  if (!isnormal(pivot)) return PETSC_FALSE;
  a->cosine[j]  = column[j] / pivot;
  a->sine[j]    = rest / pivot;
  column[j]     = pivot;
  a->rhs[j + 1] = -a->sine[j] * a->rhs[j];
  a->rhs[j] *= PetscConj(a->cosine[j]);
  a->size++;
  SolveUpper(a->triangle, a->size, memcpy(a->y, a->rhs, a->size * sizeof(PetscScalar)));
  return PETSC_TRUE;
}

/* The size of the terms that add up to the operator times the solution. Their rounding errors are in the true residual. */
double MxpArnoldiSpread(const MxpArnoldi *a)
{
  double square = 0;

  for (PetscInt j = 0; j < a->size; j++) square += Square(a->length[j] * a->y[j]);
  return sqrt(square);
}
