/* The narrow vector as a PETSc type: making, duplicating and destroying one. */
#include "impl.h"

static PetscErrorCode VecDestroy_Narrow(Vec v)
{
  Vec_Narrow *narrow = NarrowOf(v);

  PetscFunctionBegin;
  PetscCall(MxpRelease(&narrow->wide));
  if (narrow->now.store && narrow->now.store->users == 1) PetscCall(MxpSparesRelease()); /* they may have been for this vector */
  while (narrow->now.under) PetscCall(MxpContentsDestroy(&narrow->now));
  PetscCall(MxpContentsDestroy(&narrow->now));
  PetscCall(VecDestroy(&narrow->twin));
  PetscCall(MxpPatternDestroy(&narrow->pattern));
  PetscCall(PetscFree(v->data));
#if PetscDefined(HAVE_DEVICE)
  v->boundtocpu = PETSC_FALSE;
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

MxpDevice *VecMXPNarrowDevice(Vec v)
{
  return v->ops->destroy == VecDestroy_Narrow ? NarrowOf(v)->device : NULL;
}

/* Stock GPU vectors reach a bound one through VecGetArray(), so this one says that it is, whatever it is told. */
static PetscErrorCode VecBindToCPU_Narrow(Vec v, PetscBool flag)
{
#if PetscDefined(HAVE_DEVICE)
  v->boundtocpu = PETSC_TRUE;
#endif
  return PETSC_SUCCESS;
}

/* A vector with the layout of v, on its DM, and with no type */
static PetscErrorCode CreateLike(Vec v, Vec *like)
{
  PetscFunctionBegin;
  PetscCall(VecCreate(PetscObjectComm((PetscObject)v), like));
  PetscCall(VecSetLayout(*like, v->map));
  PetscCall(PetscObjectListDuplicate(((PetscObject)v)->olist, &((PetscObject)*like)->olist));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDuplicate_Narrow(Vec v, Vec *copy)
{
  MxpContents    contents = {0};
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPGetState(v, &mxp));
  PetscCall(MxpContentsAllocate(NarrowOf(v)->device, NarrowOf(v)->precision, MxpLength(v->map), &contents));
  PetscCall(CreateLike(v, copy));
  MxpCopyAssemblyOptions(v, *copy);
  PetscCall(VecMXPSetNarrow(*copy, mxp, NarrowOf(v)->precision, contents));
  (*copy)->ops[0] = v->ops[0];
  PetscCall(PetscFunctionListDuplicate(((PetscObject)v)->qlist, &((PetscObject)*copy)->qlist));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDuplicateVecs_Narrow(Vec v, PetscInt count, Vec **copies)
{
  PetscFunctionBegin;
  PetscCall(PetscMalloc1(count, copies));
  for (PetscInt i = 0; i < count; i++) PetscCall(VecDuplicate(v, &(*copies)[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A vector like the narrow v, with its settings, in double. The values are not copied. */
PetscErrorCode VecMXPCreateDouble(Vec v, Vec *wide)
{
  PetscFunctionBegin;
  PetscCall(CreateLike(v, wide));
  PetscCall(VecSetType(*wide, NarrowOf(v)->device->family->vecType));
  MxpCopyAssemblyOptions(v, *wide);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPCreateNarrow(MPI_Comm comm, PetscInt bs, PetscInt n, PetscInt N, const Vec_MXP *settings, MXPPrecision precision, MxpContents contents,
                                  Vec *v)
{
  PetscFunctionBegin;
  PetscCall(VecCreate(comm, v));
  PetscCall(VecSetSizes(*v, n, N));
  PetscCall(VecSetBlockSize(*v, bs));
  PetscCall(VecMXPSetNarrow(*v, settings, precision, contents));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPNarrowTypeName(const MxpFamily *family, MXPPrecision precision, char name[32])
{
  return PetscSNPrintf(name, 32, "%s%s", family->vecType, MXPPrecisions[precision]);
}

/* Makes a vector with sizes and without data narrow. It takes the contents over. */
PetscErrorCode VecMXPSetNarrow(Vec v, const Vec_MXP *settings, MXPPrecision precision, MxpContents contents)
{
  MPI_Comm    comm = PetscObjectComm((PetscObject)v);
  Vec_MXP     mxp  = *settings;
  Vec_Narrow *narrow;
  PetscMPIInt size;
  char        name[32];

  PetscFunctionBegin;
  PetscCall(PetscLayoutSetUp(v->map));
  PetscCall(PetscNew(&narrow));
  *narrow = (Vec_Narrow){.precision = precision, .now = contents};
  v->data = narrow;
  PetscCall(MxpDeviceGet(mxp.family, &narrow->device));
  PetscCallMPI(MPI_Comm_size(comm, &size));
  if (size == 1) PetscCall(VecCreateSeqWithArray(comm, 1, v->map->n, NULL, &narrow->twin));
  else PetscCall(VecCreateMPIWithArray(comm, 1, v->map->n, v->map->N, NULL, &narrow->twin));
  PetscCall(VecSetLayout(narrow->twin, v->map));
  MxpCopyAssemblyOptions(v, narrow->twin);

  /* PETSc's host code for sizes, views and files goes through VecGetArray(), and so serves any vector. */
  const struct _VecOps *host = narrow->twin->ops;

  v->ops[0] = (struct _VecOps){
      .destroy        = VecDestroy_Narrow,
      .duplicate      = VecDuplicate_Narrow,
      .duplicatevecs  = VecDuplicateVecs_Narrow,
      .bindtocpu      = VecBindToCPU_Narrow,
      .setfromoptions = VecSetFromOptions_MXP,
      .view           = VecView_MXP,
      .viewnative     = host->view,
      .load           = host->load,
      .destroyvecs    = host->destroyvecs,
      .getsize        = host->getsize,
      .getlocalsize   = host->getlocalsize,
  };
  VecMXPSetArrayOperations(v->ops, mxp.family);
  VecMXPSetEntryOperations(v->ops);
  VecMXPSetPartOperations(v->ops);
  mxp.stock = (struct _VecOps){.view = host->view};
  PetscCall(VecMXPSetState(v, &mxp));

  v->petscnative = PETSC_FALSE;
  v->offloadmask = PETSC_OFFLOAD_CPU;
  PetscCall(VecBindToCPU_Narrow(v, PETSC_TRUE));
  PetscCall(PetscFree(v->defaultrandtype));
  PetscCall(PetscStrallocpy(mxp.family->native && mxp.family == &MxpFamilies[MXP_CUDA] ? PETSCCURAND : PETSCRANDER48, &v->defaultrandtype));
  PetscCall(VecMXPNarrowTypeName(mxp.family, precision, name));
  PetscCall(PetscObjectChangeTypeName((PetscObject)v, name));
  PetscCall(PetscObjectStateIncrease((PetscObject)v));
  PetscFunctionReturn(PETSC_SUCCESS);
}
