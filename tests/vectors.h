/* What the tests of vectors share. */
#pragma once

#include "support.h"

#define PARTS (1 + !REAL_SCALARS)

#define FOR_NARROW(precision) for (MXPPrecision precision = MXP_PRECISION_SINGLE; precision <= MXP_PRECISION_BFLOAT16; precision++)
#define FOR_ALL(precision)    for (MXPPrecision precision = MXP_PRECISION_DOUBLE; precision <= MXP_PRECISION_BFLOAT16; precision++)

static inline int MantissaBits(MXPPrecision precision)
{
  return precision == MXP_PRECISION_DOUBLE ? 52 : precision == MXP_PRECISION_SINGLE ? 23 : precision == MXP_PRECISION_HALF ? 10 : 7;
}

/* To nearest even, with any range */
static inline double RoundToBits(double value, int bits)
{
  return value == 0 || !isfinite(value) ? value : ldexp(nearbyint(ldexp(value, bits - ilogb(value))), ilogb(value) - bits);
}

/* Of zeros, with n local entries */
static inline PetscErrorCode CreateVector(MXPPrecision precision, PetscInt n, Vec *v)
{
  PetscFunctionBeginUser;
  PetscCall(VecCreate(PETSC_COMM_WORLD, v));
  PetscCall(VecSetSizes(*v, n, PETSC_DETERMINE));
  PetscCall(VecSetType(*v, TestVecType));
  PetscCall(VecMXPSetPrecision(*v, precision));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sets each local real of v to an expression of its index i. */
#define FillReals(v, expression) \
  do { \
    PetscReal *fill_reals; \
    PetscInt   fill_n; \
    PetscCall(VecGetLocalSize(v, &fill_n)); \
    PetscCall(VecGetArrayWrite(v, (PetscScalar **)&fill_reals)); \
    for (PetscInt i = 0; i < fill_n * PARTS; i++) fill_reals[i] = (expression); \
    PetscCall(VecRestoreArrayWrite(v, (PetscScalar **)&fill_reals)); \
  } while (0)

/* Each local real of v must have the value and the sign of an expression of its index i. */
#define ExpectReals(v, expression, what) \
  do { \
    const PetscReal *expect_reals; \
    PetscInt         expect_n; \
    VecType          expect_type; \
    PetscCall(VecGetType(v, &expect_type)); \
    PetscCall(VecGetLocalSize(v, &expect_n)); \
    PetscCall(VecGetArrayRead(v, (const PetscScalar **)&expect_reals)); \
    for (PetscInt i = 0; i < expect_n * PARTS; i++) { \
      const double got = expect_reals[i], want = (expression); \
      Expect(isnan(want) ? isnan(got) : got == want && !signbit(got) == !signbit(want), "%s: real %d in %s is %a, not %a", what, (int)i, expect_type, got, \
             want); \
    } \
    PetscCall(VecRestoreArrayRead(v, (const PetscScalar **)&expect_reals)); \
  } while (0)

/* A vector around the raw memory of holder, which must be large enough. That memory is where the backend needs it. */
static inline PetscErrorCode WrapMemoryOf(Vec holder, MXPPrecision precision, PetscInt n, Vec *v)
{
  VecMXPStorage storage;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetStorage(holder, &storage));
  PetscCall(VecMXPCreateWithArray(PETSC_COMM_WORLD, TestVecType, precision, 1, n, PETSC_DETERMINE, storage.data, v));
  PetscCall(VecMXPRestoreStorage(holder, &storage));
  PetscFunctionReturn(PETSC_SUCCESS);
}
