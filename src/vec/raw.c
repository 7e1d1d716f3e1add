/* Vectors around the user's own narrow arrays, and the user's access to ours. */
#include <petscdevice.h>
#include "impl.h"

/*@
  VecMXPCreateWithArray - Creates a vector that keeps its values in an array of the user's, in single, half or bfloat16

  Collective

  Input Parameters:
+ comm      - the communicator
. type      - `VECMXP` for an array on the host, and `VECMXPCUDA` or `VECMXPHIP` for one on the GPU
. precision - the format of the array
. bs        - the block size
. n         - the local size, or `PETSC_DECIDE`
. N         - the global size, or `PETSC_DETERMINE`
- array     - the local entries. A complex one is two reals, the real part first.

  Output Parameter:
. v - the vector

  Level: intermediate

  Notes:
  Nothing is copied. The array must outlive the vector, and is not freed with it.

  The array has no scales, so the vector has only the range of its format. Its duplicates have storage of their own, and are scaled.

  Put any direct write to the array between `VecMXPGetStorage()` and `VecMXPRestoreStorage()`, or PETSc may reuse an old norm.

.seealso: `VecMXPGetStorage()`, `VecMXPSetPrecision()`, `VecCreateMPIWithArray()`
@*/
PetscErrorCode VecMXPCreateWithArray(MPI_Comm comm, VecType type, MXPPrecision precision, PetscInt bs, PetscInt n, PetscInt N, void *array, Vec *v)
{
  MxpContents  contents = {.values = {.data = array, .precision = precision}};
  Vec_MXP      mxp      = {0};
  MxpDevice   *device;
  PetscLayout  map;
  PetscMemType where = PETSC_MEMTYPE_HOST;

  PetscFunctionBegin;
  PetscAssertPointer(type, 2);
  PetscAssertPointer(v, 8);
  for (const MxpFamily *f = MxpFamilies; f < MxpFamilies + MXP_FAMILIES; f++) {
    if (!strcmp(type, f->vecType)) mxp.family = f;
  }
  PetscCheck(mxp.family, comm, PETSC_ERR_ARG_UNKNOWN_TYPE, "The type is %s, and must be " VECMXP ", " VECMXPCUDA " or " VECMXPHIP, type);
  PetscCheck(precision >= MXP_PRECISION_SINGLE && precision <= MXP_PRECISION_BFLOAT16, comm, PETSC_ERR_ARG_OUTOFRANGE,
             "The array must be in single, half or bfloat16. For one in double, use VecCreateMPIWithArray() or its kin");
  PetscCheck((uintptr_t)array % (MxpBytes(precision) * MXP_PARTS) == 0, PETSC_COMM_SELF, PETSC_ERR_ARG_BADPTR, "The array is not aligned to its entries");
  PetscCall(MxpDeviceGet(mxp.family, &device));
  if (array) PetscCall(PetscGetMemType(array, &where));
  /* PETSc knows where memory is only if it supports that GPU. */
  PetscCheck(!array || (device->gpu ? !mxp.family->native || PetscMemTypeDevice(where) : PetscMemTypeHost(where)), PETSC_COMM_SELF, PETSC_ERR_ARG_WRONG,
             "A vector of type %s needs an array on the %s", type, device->gpu ? "GPU" : "host");
  PetscCall(PetscLayoutCreateFromSizes(comm, n, N, bs, &map));
  n = map->n;
  N = map->N;
  PetscCall(PetscLayoutDestroy(&map));
  PetscCheck(array || !n, PETSC_COMM_SELF, PETSC_ERR_ARG_NULL, "The array is NULL");

  PetscCall(PetscNew(&contents.store));
  *contents.store = (MxpMemory){.wrapped = PETSC_TRUE, .users = 1, .version = 1};
  PetscCall(VecMXPCreateNarrow(comm, bs, n, N, &mxp, precision, contents, v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GetStorage(Vec v, MxpAccess access, VecMXPStorage *storage)
{
  MxpDevice *device;
  MxpReals   values;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscAssertPointer(storage, 2);
  VecCheckAssembled(v);
  device   = VecMXPNarrowDevice(v);
  *storage = (VecMXPStorage){MXP_PRECISION_DOUBLE};
  if (device) {
    if (access != MXP_READS) PetscCall(VecSetErrorIfLocked(v, 1));
    PetscCall(VecMXPGetReals(v, MXP_READS, &values));
    PetscCall(MxpDeviceWait(device));
    NarrowOf(v)->rawLoans++;
    *storage = (VecMXPStorage){values.precision, MxpMemTypeOf(device), values.data, values.exponent, values.skew};
  } else if (access == MXP_READS) PetscCall(VecGetArrayReadAndMemType(v, (const PetscScalar **)&storage->data, &storage->memtype));
  else PetscCall(VecGetArrayAndMemType(v, (PetscScalar **)&storage->data, &storage->memtype));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RestoreStorage(Vec v, MxpAccess access, VecMXPStorage *storage)
{
  MxpReals values;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscAssertPointer(storage, 2);
  if (VecMXPNarrowDevice(v)) {
    PetscCheck(NarrowOf(v)->rawLoans, PETSC_COMM_SELF, PETSC_ERR_ORDER, "The storage is restored, but was not taken");
    NarrowOf(v)->rawLoans--;
    PetscCall(VecMXPGetReals(v, access, &values));
    if (access != MXP_READS) PetscCall(PetscObjectStateIncrease((PetscObject)v));
  } else if (access == MXP_READS) PetscCall(VecRestoreArrayReadAndMemType(v, (const PetscScalar **)&storage->data));
  else PetscCall(VecRestoreArrayAndMemType(v, (PetscScalar **)&storage->data));
  *storage = (VecMXPStorage){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetStorage - Gives the memory in which a vector keeps its local entries, to read and write

  Logically Collective

  Input Parameter:
. v - the vector. If it is in double, this is `VecGetArrayAndMemType()`.

  Output Parameter:
. storage - the memory and its format

  Level: advanced

  Note:
  All earlier work on a narrow vector is complete on return. Work on another GPU stream than PETSc's must be complete before `VecMXPRestoreStorage()`.

.seealso: `VecMXPStorage`, `VecMXPRestoreStorage()`, `VecMXPGetStorageRead()`
@*/
PetscErrorCode VecMXPGetStorage(Vec v, VecMXPStorage *storage)
{
  return GetStorage(v, MXP_UPDATES, storage);
}

/*@
  VecMXPRestoreStorage - Ends the access that `VecMXPGetStorage()` gave

  Logically Collective

  Input Parameters:
+ v       - the vector
- storage - what was given; it is cleared

  Level: advanced

.seealso: `VecMXPGetStorage()`
@*/
PetscErrorCode VecMXPRestoreStorage(Vec v, VecMXPStorage *storage)
{
  return RestoreStorage(v, MXP_UPDATES, storage);
}

/*@
  VecMXPGetStorageRead - Like `VecMXPGetStorage()`, only to read

  Not Collective

  Input Parameter:
. v - the vector

  Output Parameter:
. storage - the memory and its format

  Level: advanced

.seealso: `VecMXPGetStorage()`, `VecMXPRestoreStorageRead()`
@*/
PetscErrorCode VecMXPGetStorageRead(Vec v, VecMXPStorage *storage)
{
  return GetStorage(v, MXP_READS, storage);
}

/*@
  VecMXPRestoreStorageRead - Ends the access that `VecMXPGetStorageRead()` gave

  Not Collective

  Input Parameters:
+ v       - the vector
- storage - what was given; it is cleared

  Level: advanced

.seealso: `VecMXPGetStorageRead()`
@*/
PetscErrorCode VecMXPRestoreStorageRead(Vec v, VecMXPStorage *storage)
{
  return RestoreStorage(v, MXP_READS, storage);
}
