/* The storage of a narrow vector, and the fp64 copies of it that are handed out: one on the host, and one on the device. */
#include "impl.h"

/* From this size on, the copy on the host is pinned. */
#define PINNED_BYTES (256 << 10)

/* Of zeros */
PetscErrorCode MxpContentsAllocate(MxpDevice *device, MXPPrecision precision, int64_t length, MxpContents *contents)
{
  const size_t blocks = MxpBytes(precision) == 2 ? (size_t)MxpDivideUp(length, MXP_SCALE_BLOCK) : 0;
  const size_t bytes  = (blocks ? blocks * MXP_SCALE_BLOCK : (size_t)length) * MxpBytes(precision);
  MxpBuffer    buffer = {0};

  PetscFunctionBegin;
  PetscCall(MxpReserve(device, bytes + blocks * sizeof(int16_t), &buffer));
  PetscCall(MxpZero(&buffer));
  PetscCall(PetscNew(&contents->store));
  *contents->store = (MxpMemory){.buffer = buffer, .users = 1, .version = 1};
  contents->values = (MxpReals){buffer.data, blocks ? (int16_t *)((char *)buffer.data + bytes) : NULL, precision};
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FreeHost(MxpContents *contents)
{
  PetscFunctionBegin;
  if (!contents->placed && !contents->pinned.data) PetscCall(PetscFree(contents->host));
  PetscCall(MxpRelease(&contents->pinned));
  contents->host    = NULL;
  contents->version = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Leaves those that were put aside in their place. */
PetscErrorCode MxpContentsDestroy(MxpContents *contents)
{
  MxpContents *under = contents->under;

  PetscFunctionBegin;
  PetscCall(FreeHost(contents));
  if (contents->store && !--contents->store->users) {
    PetscCall(MxpRelease(&contents->store->buffer));
    PetscCall(PetscFree(contents->store));
  }
  *contents = under ? *under : (MxpContents){0};
  PetscCall(PetscFree(under));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPPushContents(Vec v, MxpContents contents)
{
  PetscFunctionBegin;
  PetscCall(PetscNew(&contents.under));
  *contents.under  = NarrowOf(v)->now;
  NarrowOf(v)->now = contents;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Readies the store, and gives its values as a kernel needs them. */
static PetscErrorCode Open(Vec v, MxpReals *values)
{
  Vec_Narrow *narrow = NarrowOf(v);

  PetscFunctionBegin;
#if PetscDefined(HAVE_DEVICE)
  PetscCheck(
      !v->spptr, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONG,
      "A vector of type %s was given to code that takes a GPU array of doubles from it, such as VecCUDAGetArray() or a stock GPU matrix. Use a vector of precision double there",
      ((PetscObject)v)->type_name);
#endif
  if (!narrow->now.store) PetscCall(MxpContentsAllocate(narrow->device, narrow->precision, MxpLength(v->map), &narrow->now));
  *values      = narrow->now.values;
  values->bits = narrow->bits;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Converts between the store and the host's copy. */
static PetscErrorCode Transfer(Vec v, MxpReals values, PetscBool toHost)
{
  MxpDevice   *device = NarrowOf(v)->device;
  PetscScalar *host   = NarrowOf(v)->now.host;
  const size_t bytes  = (size_t)v->map->n * sizeof(PetscScalar);
  MxpBuffer    copy   = {0};

  PetscFunctionBegin;
  if (device->separate) PetscCall(MxpSpareGet(device, bytes, &copy));

  const MxpReals wide = MxpPlain(MxpDoubles(device->separate ? copy.data : host));
  if (device->separate && !toHost) PetscCall(MxpUpload(device, copy.data, host, bytes));
  PetscCall(MxpConvert(device, MxpLength(v->map), toHost ? values : wide, toHost ? wide : values));
  if (device->separate) PetscCall(toHost ? MxpDownload(device, host, copy.data, bytes) : MxpDeviceWait(device));
  PetscCall(MxpSpareRestore(&copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The store is about to change. On a CPU, a stale copy would take more memory than the vector saves. */
static PetscErrorCode Outdate(Vec v)
{
  Vec_Narrow  *narrow = NarrowOf(v);
  MxpContents *now    = &narrow->now;

  PetscFunctionBegin;
  now->store->version++;
  now->written = PETSC_FALSE;
  if (!now->host || now->placed || narrow->hostLoans) PetscFunctionReturn(PETSC_SUCCESS);
  if (!narrow->device->separate) PetscCall(FreeHost(now));
  else if (!narrow->device->gpu) memset(now->host, 0xff, (size_t)v->map->n * sizeof(PetscScalar)); /* NaN, for tests */
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPGetReals(Vec v, MxpAccess access, MxpReals *values)
{
  MxpContents *now = &NarrowOf(v)->now;

  PetscFunctionBegin;
  PetscCall(Open(v, values));
  if (now->written && (access & MXP_READS)) {
    PetscCall(Transfer(v, *values, PETSC_FALSE));
    PetscCall(Outdate(v));
    /* Our copy must show the rounded values. A placed array is left alone until the vector changes. */
    if (now->placed) now->version = now->store->version;
  }
  if (access != MXP_READS) PetscCall(Outdate(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stores what is still on the host. */
PetscErrorCode VecMXPSettle(Vec v)
{
  MxpReals values;

  return VecMXPGetReals(v, MXP_READS, &values);
}

static PetscErrorCode AllocateHost(Vec v)
{
  Vec_Narrow  *narrow = NarrowOf(v);
  const size_t bytes  = (size_t)v->map->n * sizeof(PetscScalar);

  PetscFunctionBegin;
  if (narrow->now.host) PetscFunctionReturn(PETSC_SUCCESS);
  if (narrow->device->gpu && bytes >= PINNED_BYTES) {
    PetscCall(MxpReservePinned(narrow->device, bytes, &narrow->now.pinned));
    narrow->now.host = narrow->now.pinned.data;
  } else PetscCall(PetscMalloc1(v->map->n, &narrow->now.host));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values that were written on the host stay unrounded, so that sums of added values round once. */
PetscErrorCode VecMXPUpdateHost(Vec v)
{
  MxpContents *now = &NarrowOf(v)->now;
  MxpReals     values;

  PetscFunctionBegin;
  PetscCall(Open(v, &values));
  /* The user may have written to an array of their own at any time. */
  if (now->written || (now->version == now->store->version && (!now->store->wrapped || NarrowOf(v)->hostLoans > 1))) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(AllocateHost(v));
  PetscCall(Transfer(v, values, PETSC_TRUE));
  now->version = now->store->version;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The named call has finished writing. Storing can wait for the next use, unless others see the store, or must hear if a value overflows it. */
PetscErrorCode VecMXPHostWasWritten(Vec v, const char name[])
{
  MxpContents *now = &NarrowOf(v)->now;
  MxpCheck     check;

  PetscFunctionBegin;
  if (!now->written) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpCheckBegin(v, 0, NULL, &check));
  if (check.result) check.inputs = MxpFinitenessOf(v->map->n, now->host);
  if (now->store && (now->store->users > 1 || now->store->wrapped)) PetscCall(VecMXPSettle(v));
  PetscCall(MxpCheckEnd(&check, name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LendHost(Vec v, MxpAccess access, PetscScalar **array)
{
  PetscBool token;

  PetscFunctionBegin;
  PetscCall(VecMXPOfferToken(v, access, array, &token));
  if (token) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecMXPSettle(v));
  NarrowOf(v)->hostLoans++;

  const PetscErrorCode code = VecMXPUpdateHost(v);
  if (code) NarrowOf(v)->hostLoans--;
  PetscCall(code);
  *array = NarrowOf(v)->now.host;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecGetArray_Narrow(Vec v, PetscScalar **array)
{
  return LendHost(v, MXP_UPDATES, array);
}

static PetscErrorCode VecGetArrayRead_Narrow(Vec v, const PetscScalar **array)
{
  return LendHost(v, MXP_READS, (PetscScalar **)array);
}

static PetscErrorCode VecGetArrayWrite_Narrow(Vec v, PetscScalar **array)
{
  PetscFunctionBegin;
  PetscCall(AllocateHost(v));
  NarrowOf(v)->hostLoans++;
  *array = NarrowOf(v)->now.host;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecRestoreArrayRead_Narrow(Vec v, const PetscScalar **array)
{
  if (NarrowOf(v)->hostLoans && !MxpIsToken((PetscScalar **)array)) NarrowOf(v)->hostLoans--;
  return PETSC_SUCCESS;
}

static PetscErrorCode VecRestoreArray_Narrow(Vec v, PetscScalar **array)
{
  PetscFunctionBegin;
  if (MxpIsToken(array)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecRestoreArrayRead_Narrow(v, NULL));
  NarrowOf(v)->now.written = PETSC_TRUE;
  PetscCall(VecMXPHostWasWritten(v, "VecRestoreArray"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The array's values get a store of their own when they are first used. */
static PetscErrorCode VecPlaceArray_Narrow(Vec v, const PetscScalar array[])
{
  PetscFunctionBegin;
  PetscCheck(!NarrowOf(v)->now.placed, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONGSTATE,
             "VecPlaceArray() was already called on this vector, without a call to VecResetArray()");
  PetscCheck(array || !v->map->n, PETSC_COMM_SELF, PETSC_ERR_ARG_NULL, "A vector of type %s cannot be left without an array", ((PetscObject)v)->type_name);
  PetscCall(VecMXPPushContents(v, (MxpContents){.host = (PetscScalar *)array, .placed = PETSC_TRUE, .written = PETSC_TRUE}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecResetArray_Narrow(Vec v)
{
  MxpContents *now = &NarrowOf(v)->now;

  PetscFunctionBegin;
  if (!now->placed) PetscFunctionReturn(PETSC_SUCCESS);
  if (!now->written) PetscCall(VecMXPUpdateHost(v));
  PetscCall(MxpContentsDestroy(now));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecReplaceArray_Narrow(Vec v, const PetscScalar array[])
{
  MxpContents *now = &NarrowOf(v)->now;

  PetscFunctionBegin;
  PetscCheck(!now->placed, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONGSTATE, "Call VecResetArray() before VecReplaceArray()");
  if (!array) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(FreeHost(now));
  now->host    = (PetscScalar *)array;
  now->written = PETSC_TRUE;
  PetscCall(VecMXPHostWasWritten(v, "VecReplaceArray"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Doubles on the device. Loans that overlap get the same ones. */
PetscErrorCode VecMXPGetWide(Vec v, MxpAccess access, PetscScalar **array)
{
  Vec_Narrow *narrow = NarrowOf(v);
  MxpReals    values;

  PetscFunctionBegin;
  if (access & MXP_READS) PetscCall(VecMXPGetReals(v, MXP_READS, &values));
  if (!narrow->wideLoans) PetscCall(MxpSpareGet(narrow->device, (size_t)v->map->n * sizeof(PetscScalar), &narrow->wide));
  if (access & MXP_READS) PetscCall(MxpConvert(narrow->device, MxpLength(v->map), values, MxpPlain(MxpDoubles(narrow->wide.data))));
  narrow->wideLoans++;
  *array = narrow->wide.data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPRestoreWide(Vec v, MxpAccess access)
{
  Vec_Narrow *narrow = NarrowOf(v);
  MxpReals    values;

  PetscFunctionBegin;
  PetscCheck(narrow->wideLoans, PETSC_COMM_SELF, PETSC_ERR_ORDER, "An array is restored that was not taken with the matching call");
  if (access & MXP_WRITES) {
    PetscCall(VecMXPGetReals(v, MXP_WRITES, &values));
    PetscCall(MxpConvert(narrow->device, MxpLength(v->map), MxpPlain(MxpDoubles(narrow->wide.data)), values));
  }
  if (!--narrow->wideLoans) PetscCall(MxpSpareRestore(&narrow->wide));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LendWide(Vec v, MxpAccess access, PetscScalar **array, PetscMemType *type)
{
  PetscScalar *unwanted;
  PetscBool    token;

  PetscFunctionBegin;
  PetscCall(VecMXPOfferToken(v, access, array, &token));
  if (!token) PetscCall(VecMXPGetWide(v, access, array ? array : &unwanted));
  if (type) *type = MxpMemTypeOf(NarrowOf(v)->device);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecGetArrayAndMemType_Narrow(Vec v, PetscScalar **array, PetscMemType *type)
{
  return LendWide(v, MXP_UPDATES, array, type);
}

static PetscErrorCode VecGetArrayReadAndMemType_Narrow(Vec v, const PetscScalar **array, PetscMemType *type)
{
  return LendWide(v, MXP_READS, (PetscScalar **)array, type);
}

static PetscErrorCode VecGetArrayWriteAndMemType_Narrow(Vec v, PetscScalar **array, PetscMemType *type)
{
  return LendWide(v, MXP_WRITES, array, type);
}

static PetscErrorCode VecRestoreArrayAndMemType_Narrow(Vec v, PetscScalar **array)
{
  return MxpIsToken(array) ? PETSC_SUCCESS : VecMXPRestoreWide(v, MXP_WRITES);
}

static PetscErrorCode VecRestoreArrayReadAndMemType_Narrow(Vec v, const PetscScalar **array)
{
  return MxpIsToken((PetscScalar **)array) ? PETSC_SUCCESS : VecMXPRestoreWide(v, MXP_READS);
}

/* Only a PETSc that supports the GPU can take its memory, in scatters for one. Only there may a program not count on old values in an array for writing. */
void VecMXPSetArrayOperations(struct _VecOps *ops, const MxpFamily *family)
{
  ops->getarray         = VecGetArray_Narrow;
  ops->getarrayread     = VecGetArrayRead_Narrow;
  ops->restorearray     = VecRestoreArray_Narrow;
  ops->restorearrayread = VecRestoreArrayRead_Narrow;
  ops->placearray       = VecPlaceArray_Narrow;
  ops->resetarray       = VecResetArray_Narrow;
  ops->replacearray     = VecReplaceArray_Narrow;
  if (!family->native) return;
  ops->getarraywrite              = VecGetArrayWrite_Narrow;
  ops->getarrayandmemtype         = VecGetArrayAndMemType_Narrow;
  ops->getarrayreadandmemtype     = VecGetArrayReadAndMemType_Narrow;
  ops->getarraywriteandmemtype    = VecGetArrayWriteAndMemType_Narrow;
  ops->restorearrayandmemtype     = VecRestoreArrayAndMemType_Narrow;
  ops->restorearrayreadandmemtype = VecRestoreArrayReadAndMemType_Narrow;
}
