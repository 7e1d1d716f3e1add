/* Reductions that PETSc lacks, in one pass and without work vectors. They take vectors of any type. */
#include "impl.h"

static PetscErrorCode CheckLike(Vec x, Vec y, int position)
{
  PetscFunctionBegin;
  PetscValidHeaderSpecific(y, VEC_CLASSID, position);
  PetscValidType(y, position);
  PetscCheckSameComm(x, 1, y, position);
  VecCheckSameSize(x, 1, y, position);
  VecCheckAssembled(y);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WeightedDots(const char name[], Vec x, PetscInt count, const Vec y[], Vec w, int position, PetscScalar dots[])
{
  MxpDevice *device;

  PetscFunctionBegin;
  PetscCall(CheckLike(x, x, 1));
  PetscCheck(count >= 0, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE, "Number of vectors (given %" PetscInt_FMT ") cannot be negative", count);
  if (!count) PetscFunctionReturn(PETSC_SUCCESS);
  PetscAssertPointer(y, position);
  PetscAssertPointer(dots, position + 2);
  for (PetscInt j = 0; j < count; j++) PetscCall(CheckLike(x, y[j], position));
  PetscCall(CheckLike(x, w, position + 1));
  PetscCall(MxpChooseDevice(x, MxpFirstNarrow(count, y) ? count : 1, MxpFirstNarrow(count, y) ? y : &w, PETSC_TRUE, &device, NULL));
  PetscCall(MxpDots(device, name, PetscObjectComm((PetscObject)x), PETSC_TRUE, x, count, y, w, dots));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPWeightedDot - Computes the sum of x_i conj(y_i) w_i

  Collective

  Input Parameters:
+ x - the first vector, whose accumulation is used
. y - the second
- w - the weights

  Output Parameter:
. dot - the sum

  Level: intermediate

.seealso: `VecDot()`, `VecMXPWeightedMDot()`, `VecMXPSetAccumulation()`
@*/
PetscErrorCode VecMXPWeightedDot(Vec x, Vec y, Vec w, PetscScalar *dot)
{
  return WeightedDots("VecMXPWeightedDot", x, 1, &y, w, 2, dot);
}

/*@
  VecMXPWeightedMDot - Computes `VecMXPWeightedDot()` with each of several vectors, in one reduction

  Collective

  Input Parameters:
+ x     - the first vector, whose accumulation is used
. count - the number of others
. y     - the others
- w     - the weights

  Output Parameter:
. dots - the sums

  Level: intermediate

.seealso: `VecMDot()`, `VecMXPWeightedDot()`
@*/
PetscErrorCode VecMXPWeightedMDot(Vec x, PetscInt count, const Vec y[], Vec w, PetscScalar dots[])
{
  return WeightedDots("VecMXPWeightedMDot", x, count, y, w, 3, dots);
}

/*@
  VecMXPNormDifference - Computes a norm of x - y, with each difference formed in double

  Collective

  Input Parameters:
+ x    - the first vector, whose accumulation is used
. y    - the second, or `NULL` for the norm of x, never from PETSc's cache
- type - the norm

  Output Parameter:
. norm - its value, or two for `NORM_1_AND_2`

  Level: intermediate

.seealso: `VecNorm()`, `VecMXPSetAccumulation()`
@*/
PetscErrorCode VecMXPNormDifference(Vec x, Vec y, NormType type, PetscReal norm[])
{
  MxpDevice *device;

  PetscFunctionBegin;
  PetscCall(CheckLike(x, x, 1));
  if (y) PetscCall(CheckLike(x, y, 2));
  PetscValidLogicalCollectiveEnum(x, type, 3);
  PetscCheck((unsigned)type <= NORM_1_AND_2, PetscObjectComm((PetscObject)x), PETSC_ERR_ARG_OUTOFRANGE, "%d is not a NormType", (int)type);
  PetscAssertPointer(norm, 4);
  PetscCall(MxpChooseDevice(x, y != NULL, &y, PETSC_TRUE, &device, NULL));
  PetscCall(MxpNorm(device, "VecMXPNormDifference", PetscObjectComm((PetscObject)x), x, y, type, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}
