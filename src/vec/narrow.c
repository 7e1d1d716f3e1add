/* A vector stored in single on its device, and the fp64 copy on the host that it hands out when asked. */
#include "vec.h"

typedef struct {
  VECHEADER /* always NULL: code that takes this for a stock GPU vector then fails, instead of reading garbage */
      MxpDevice   *device;
  MxpBuffer        storage;
  PetscScalar     *host, *ownHost; /* they differ while an array is placed */
  PetscBool        storageValid, hostValid;
  Vec              twin;        /* a stock vector over the host copy, which stashes and assembles values */
  PetscObjectState copiedState; /* of a subvector, when it was taken */
} Vec_Narrow;

static PetscErrorCode VecDestroy_Narrow(Vec v)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(MxpRelease(&narrow->storage));
  PetscCall(VecDestroy(&narrow->twin));
  PetscCall(PetscFree(narrow->ownHost));
  PetscCall(PetscFree(v->data));
#if PetscDefined(HAVE_DEVICE)
  v->boundtocpu = PETSC_FALSE;
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

MxpDevice *VecMXPNarrowDevice(Vec v)
{
  return v->ops->destroy == VecDestroy_Narrow ? ((Vec_Narrow *)v->data)->device : NULL;
}

static PetscErrorCode CheckNotBypassed(Vec v)
{
  PetscFunctionBegin;
#if PetscDefined(HAVE_DEVICE)
  PetscCheck(
      !v->spptr, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONG,
      "A vector of type %s was given to code that takes a GPU array of doubles from it, such as VecCUDAGetArray() or a stock GPU matrix. Use a vector of precision double there",
      ((PetscObject)v)->type_name);
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Converts between the storage and the host copy. Singles, not doubles, cross to a separate device. */
static PetscErrorCode Transfer(Vec v, PetscBool toHost)
{
  Vec_Narrow *narrow = v->data;
  MxpDevice  *device = narrow->device;
  float      *single = narrow->storage.data;

  PetscFunctionBegin;
  if (device->separate) PetscCall(PetscMalloc1(v->map->n, &single));
  if (toHost) {
    if (device->separate) PetscCall(MxpDownload(device, single, narrow->storage.data, narrow->storage.bytes));
    for (PetscInt i = 0; i < v->map->n; i++) narrow->host[i] = single[i];
  } else {
    for (PetscInt i = 0; i < v->map->n; i++) single[i] = (float)narrow->host[i];
    if (device->separate) PetscCall(MxpUpload(device, narrow->storage.data, single, narrow->storage.bytes));
  }
  if (device->separate) PetscCall(PetscFree(single));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode UpdateStorage(Vec v)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  if (narrow->storageValid) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Transfer(v, PETSC_FALSE));
  narrow->storageValid = PETSC_TRUE;
  /* Our copy must show the rounded values. A placed array is the caller's, and is left alone until the vector changes. */
  if (narrow->host == narrow->ownHost) narrow->hostValid = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPNarrowStorage(Vec v, MxpAccess access, MxpArray *array)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(CheckNotBypassed(v));
  if (access & MXP_READS) PetscCall(UpdateStorage(v));
  if (access != MXP_READS) {
    narrow->storageValid = PETSC_TRUE;
    narrow->hostValid    = PETSC_FALSE;
  }
  *array = (MxpArray){narrow->storage.data, MXP_PRECISION_SINGLE};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values that were written on the host stay unrounded, so that sums of added values round once. */
static PetscErrorCode UpdateHost(Vec v, PetscBool read)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(CheckNotBypassed(v));
  if (!narrow->host) {
    PetscCall(PetscMalloc1(v->map->n, &narrow->ownHost));
    narrow->host = narrow->ownHost;
  }
  if (read && !narrow->hostValid) {
    PetscCall(Transfer(v, PETSC_TRUE));
    narrow->hostValid = PETSC_TRUE;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HostWasWritten(Vec v)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  narrow->hostValid    = PETSC_TRUE;
  narrow->storageValid = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecGetArray_Narrow(Vec v, PetscScalar **array)
{
  PetscFunctionBegin;
  PetscCall(UpdateStorage(v));
  PetscCall(UpdateHost(v, PETSC_TRUE));
  *array = ((Vec_Narrow *)v->data)->host;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecGetArrayRead_Narrow(Vec v, const PetscScalar **array)
{
  return VecGetArray_Narrow(v, (PetscScalar **)array);
}

static PetscErrorCode VecRestoreArray_Narrow(Vec v, PetscScalar **array)
{
  return HostWasWritten(v);
}

static PetscErrorCode VecRestoreArrayRead_Narrow(Vec v, const PetscScalar **array)
{
  return PETSC_SUCCESS;
}

static PetscErrorCode VecPlaceArray_Narrow(Vec v, const PetscScalar array[])
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCheck(narrow->host == narrow->ownHost, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONGSTATE,
             "VecPlaceArray() was already called on this vector, without a call to VecResetArray()");
  PetscCall(UpdateHost(v, PETSC_TRUE));
  narrow->host = (PetscScalar *)array;
  PetscCall(HostWasWritten(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecResetArray_Narrow(Vec v)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(UpdateHost(v, PETSC_TRUE));
  narrow->host = narrow->ownHost;
  PetscCall(HostWasWritten(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecReplaceArray_Narrow(Vec v, const PetscScalar array[])
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(PetscFree(narrow->ownHost));
  narrow->host = narrow->ownHost = (PetscScalar *)array;
  if (array) PetscCall(HostWasWritten(v));
  else narrow->hostValid = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The twin, over the host copy, for a call that changes values */
static PetscErrorCode GetTwin(Vec v, Vec *twin)
{
  Vec_Narrow *narrow = v->data;

  PetscFunctionBegin;
  PetscCall(UpdateHost(v, PETSC_TRUE));
  PetscCall(HostWasWritten(v));
  *twin = narrow->twin;
  PetscCall(VecResetArray(*twin));
  PetscCall(VecPlaceArray(*twin, narrow->host));
  (*twin)->bstash.bs = v->map->bs;
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_THROUGH_TWIN(Name, parameters, ...) \
  static PetscErrorCode Name##_Narrow parameters \
  { \
    PetscFunctionBegin; \
    PetscCall(GetTwin(v, &v)); \
    PetscCall(Name(__VA_ARGS__)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_THROUGH_TWIN(VecSetValues, (Vec v, PetscInt n, const PetscInt rows[], const PetscScalar values[], InsertMode mode), v, n, rows, values, mode)
DEFINE_THROUGH_TWIN(VecSetValuesBlocked, (Vec v, PetscInt n, const PetscInt rows[], const PetscScalar values[], InsertMode mode), v, n, rows, values, mode)
DEFINE_THROUGH_TWIN(VecAssemblyBegin, (Vec v), v)
DEFINE_THROUGH_TWIN(VecAssemblyEnd, (Vec v), v)

static PetscErrorCode VecSetOption_Narrow(Vec v, VecOption option, PetscBool flag)
{
  Vec twin = ((Vec_Narrow *)v->data)->twin;

  PetscFunctionBegin;
  PetscCall(VecSetOption(twin, option, flag));
  v->stash.ignorenegidx = twin->stash.ignorenegidx;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A vector with the layout of v and no type */
static PetscErrorCode CreateLike(Vec v, Vec *like)
{
  PetscFunctionBegin;
  PetscCall(VecCreate(PetscObjectComm((PetscObject)v), like));
  PetscCall(VecSetLayout(*like, v->map));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDuplicate_Narrow(Vec v, Vec *copy)
{
  PetscFunctionBegin;
  PetscCall(CreateLike(v, copy));
  PetscCall(VecSetType(*copy, ((PetscObject)v)->type_name));
  (*copy)->ops[0] = v->ops[0];
  PetscCall(PetscObjectListDuplicate(((PetscObject)v)->olist, &((PetscObject)*copy)->olist));
  PetscCall(PetscFunctionListDuplicate(((PetscObject)v)->qlist, &((PetscObject)*copy)->qlist));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A vector like the narrow v, on the same DM, in double. The values are not copied. */
PetscErrorCode VecMXPCreateDouble(Vec v, Vec *wide)
{
  PetscFunctionBegin;
  PetscCall(CreateLike(v, wide));
  PetscCall(PetscObjectListDuplicate(((PetscObject)v)->olist, &((PetscObject)*wide)->olist));
  PetscCall(VecSetType(*wide, VecMXPNarrowDevice(v)->family->vecType));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDuplicateVecs_Narrow(Vec v, PetscInt count, Vec **copies)
{
  PetscFunctionBegin;
  PetscCall(PetscMalloc1(count, copies));
  for (PetscInt i = 0; i < count; i++) PetscCall(VecDuplicate(v, &(*copies)[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define SUBVECTOR_SCATTER "VecMXPSubVectorScatter"

/* A copy. PETSc's default would alias the host copy, and its writes would be lost. */
static PetscErrorCode VecGetSubVector_Narrow(Vec v, IS is, Vec *sub)
{
  VecScatter  scatter;
  PetscLayout layout;

  PetscFunctionBegin;
  PetscCall(ISGetLayout(is, &layout));
  PetscCall(VecCreate(PetscObjectComm((PetscObject)v), sub));
  PetscCall(VecSetSizes(*sub, layout->n, layout->N));
  PetscCall(VecSetBlockSize(*sub, layout->bs));
  PetscCall(VecSetType(*sub, ((PetscObject)v)->type_name));
  PetscCall(VecScatterCreate(v, is, *sub, NULL, &scatter));
  PetscCall(VecScatterBegin(scatter, v, *sub, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterEnd(scatter, v, *sub, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(PetscObjectCompose((PetscObject)*sub, SUBVECTOR_SCATTER, (PetscObject)scatter));
  PetscCall(VecScatterDestroy(&scatter));
  ((Vec_Narrow *)(*sub)->data)->copiedState = ((PetscObject)*sub)->state;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecRestoreSubVector_Narrow(Vec v, IS is, Vec *sub)
{
  VecScatter scatter;
  PetscBool  changed = (PetscBool)(!VecMXPNarrowDevice(*sub) || ((Vec_Narrow *)(*sub)->data)->copiedState != ((PetscObject)*sub)->state);

  PetscFunctionBegin;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &changed, 1, MPI_C_BOOL, MPI_LOR, PetscObjectComm((PetscObject)v)));
  if (!changed) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectQuery((PetscObject)*sub, SUBVECTOR_SCATTER, (PetscObject *)&scatter));
  PetscCall(VecScatterBegin(scatter, *sub, v, INSERT_VALUES, SCATTER_REVERSE));
  PetscCall(VecScatterEnd(scatter, *sub, v, INSERT_VALUES, SCATTER_REVERSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static void SetOperations(struct _VecOps *ops, const struct _VecOps *host)
{
  *ops = (struct _VecOps){
      .destroy          = VecDestroy_Narrow,
      .duplicate        = VecDuplicate_Narrow,
      .duplicatevecs    = VecDuplicateVecs_Narrow,
      .setfromoptions   = VecSetFromOptions_MXP,
      .getarray         = VecGetArray_Narrow,
      .getarrayread     = VecGetArrayRead_Narrow,
      .restorearray     = VecRestoreArray_Narrow,
      .restorearrayread = VecRestoreArrayRead_Narrow,
      .placearray       = VecPlaceArray_Narrow,
      .resetarray       = VecResetArray_Narrow,
      .replacearray     = VecReplaceArray_Narrow,
      .setvalues        = VecSetValues_Narrow,
      .setvaluesblocked = VecSetValuesBlocked_Narrow,
      .assemblybegin    = VecAssemblyBegin_Narrow,
      .assemblyend      = VecAssemblyEnd_Narrow,
      .setoption        = VecSetOption_Narrow,
      .getsubvector     = VecGetSubVector_Narrow,
      .restoresubvector = VecRestoreSubVector_Narrow,

      /* PETSc's host code for these goes through VecGetArray(), and so serves any vector. */
      .destroyvecs         = host->destroyvecs,
      .getsize             = host->getsize,
      .getlocalsize        = host->getlocalsize,
      .getvalues           = host->getvalues,
      .view                = host->view,
      .viewnative          = host->view,
      .load                = host->load,
      .swap                = host->swap,
      .max                 = host->max,
      .min                 = host->min,
      .setrandom           = host->setrandom,
      .conjugate           = host->conjugate,
      .maxpointwisedivide  = host->maxpointwisedivide,
      .stridegather        = host->stridegather,
      .stridescatter       = host->stridescatter,
      .stridesubsetgather  = host->stridesubsetgather,
      .stridesubsetscatter = host->stridesubsetscatter,
  };
  VecMXPSetOperations(ops);
}

/* Turns v into a narrow vector with the same values, or zeros if it has no type. If memory runs out, v stays as it was. */
PetscErrorCode VecMXPMakeNarrow(Vec v, const MxpFamily *family)
{
  MPI_Comm    comm   = PetscObjectComm((PetscObject)v);
  Vec_Narrow  narrow = {.storageValid = PETSC_TRUE};
  PetscMPIInt size;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGet(family, &narrow.device));
  PetscCall(PetscLayoutSetUp(v->map));
  PetscCall(MxpReserve(narrow.device, (size_t)v->map->n * sizeof(float), &narrow.storage));
  if (v->ops->destroy) {
    MxpOperand old;

    PetscCall(MxpOperandGet(narrow.device, v, MXP_READS, &old));
    PetscCall(MxpScaleCopy(narrow.device, v->map->n, 1, old.array, (MxpArray){narrow.storage.data, MXP_PRECISION_SINGLE}));
    PetscCall(MxpOperandRestore(&old));
    PetscUseTypeMethod(v, destroy);
  } else PetscCall(MxpZero(&narrow.storage));

  PetscCallMPI(MPI_Comm_size(comm, &size));
  if (size == 1) PetscCall(VecCreateSeqWithArray(comm, 1, v->map->n, NULL, &narrow.twin));
  else PetscCall(VecCreateMPIWithArray(comm, 1, v->map->n, v->map->N, NULL, &narrow.twin));
  PetscCall(VecSetLayout(narrow.twin, v->map));
  PetscCall(PetscMalloc(sizeof(narrow), &v->data));
  *(Vec_Narrow *)v->data = narrow;
  SetOperations(v->ops, narrow.twin->ops);
  v->petscnative = PETSC_FALSE;
  v->offloadmask = PETSC_OFFLOAD_CPU;
#if PetscDefined(HAVE_DEVICE)
  v->boundtocpu = PETSC_TRUE; /* stock GPU vectors then reach this one through VecGetArray() */
#endif
  PetscCall(PetscFree(v->defaultrandtype));
  PetscCall(PetscStrallocpy(PETSCRANDER48, &v->defaultrandtype));
  PetscCall(PetscObjectChangeTypeName((PetscObject)v, family->singleVecType));
  PetscCall(PetscObjectStateIncrease((PetscObject)v));
  PetscFunctionReturn(PETSC_SUCCESS);
}
