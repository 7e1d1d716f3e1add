/* The vector types by name, and the state and the hooks that extend a stock vector. */
#include "impl.h"

#define VEC_MXP_KEY "Vec_MXP"

/* The state outlives a change of type, so the operations say whether the vector is ours. */
PetscErrorCode VecMXPQuery(Vec v, const Vec_MXP **mxp)
{
  PetscFunctionBegin;
  *mxp = NULL;
  if (v->ops->setfromoptions == VecSetFromOptions_MXP) PetscCall(VecMXPGetState(v, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPGetState(Vec v, const Vec_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(PetscObjectContainerQuery((PetscObject)v, VEC_MXP_KEY, (Vec_MXP **)mxp));
  PetscCheck(*mxp, PETSC_COMM_SELF, PETSC_ERR_PLIB, "The vector has petsc-mxp's operations but not its state");
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Or the defaults, if it has never had one */
PetscErrorCode VecMXPCopyState(Vec v, Vec_MXP *copy)
{
  Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(PetscObjectContainerQuery((PetscObject)v, VEC_MXP_KEY, &mxp));
  *copy = mxp ? *mxp : (Vec_MXP){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Attaches a copy, and hooks the operations that its settings need. */
PetscErrorCode VecMXPSetState(Vec v, const Vec_MXP *state)
{
  const PetscBool narrow = (PetscBool)(VecMXPNarrowDevice(v) != NULL);
  Vec_MXP        *mxp;

  PetscFunctionBegin;
  PetscCall(PetscNew(&mxp));
  *mxp = *state;
  if (narrow) NarrowOf(v)->bits = MxpEmulatedBits(NarrowOf(v)->precision, mxp->bits);
  VecMXPHookUpdates(v->ops, mxp, narrow);
  VecMXPHookReductions(v->ops, mxp, narrow);
  PetscCall(PetscObjectContainerCompose((PetscObject)v, VEC_MXP_KEY, mxp, PetscCtxDestroyDefault));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecView_MXP(Vec v, PetscViewer viewer)
{
  const Vec_MXP *mxp;
  MXPPrecision   precision;
  PetscBool      info;
  char           bits[48] = "";

  PetscFunctionBegin;
  PetscCall(VecMXPGetState(v, &mxp));
  PetscCall(VecMXPGetPrecision(v, &precision));
  PetscCall(MxpViewerIsInfo(viewer, &info));
  if (VecMXPNarrowDevice(v) && NarrowOf(v)->bits) PetscCall(PetscSNPrintf(bits, sizeof(bits), ", rounded to %" PetscInt_FMT " bits of mantissa", mxp->bits));
  if (info) {
    PetscCall(PetscViewerASCIIPrintf(viewer, "  %s: stored in %s%s%s%s\n", mxp->family->vecType, MXPPrecisions[precision], bits,
                                     mxp->accumulation == VEC_MXP_ACCUMULATE_EXTENDED ? ", with extended sums" : "",
                                     mxp->check ? ", checked for NaN and Inf" : ""));
  }
  PetscCall(mxp->stock.view(v, viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Binding resets the operations of a stock GPU vector. */
static PetscErrorCode VecBindToCPU_MXP(Vec v, PetscBool flag)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPGetState(v, &mxp));
  PetscCall(mxp->stock.bindtocpu(v, flag));
  PetscCall(VecMXPAttach(v, mxp->family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDuplicate_MXP(Vec v, Vec *duplicate)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPGetState(v, &mxp));
  PetscCall(mxp->stock.duplicate(v, duplicate));
  (*duplicate)->ops[0] = v->ops[0];
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Extends a stock vector. */
PetscErrorCode VecMXPAttach(Vec v, const MxpFamily *family)
{
  Vec_MXP mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPCopyState(v, &mxp));
  mxp.family = family;
  if (v->ops->setfromoptions != VecSetFromOptions_MXP) PetscCall(VecMXPGuard(v));
  /* When we attach again, a DM may have put its own view in front of ours. */
  if (v->ops->setfromoptions != VecSetFromOptions_MXP) MxpHook(v->ops, &mxp.stock, view, VecView_MXP);
  if (MXP_DUPLICATE_DROPS_OPERATIONS && v->ops->setfromoptions != VecSetFromOptions_MXP) MxpHook(v->ops, &mxp.stock, duplicate, VecDuplicate_MXP);
  MxpHook(v->ops, &mxp.stock, setfromoptions, VecSetFromOptions_MXP);
  if (v->ops->bindtocpu) MxpHook(v->ops, &mxp.stock, bindtocpu, VecBindToCPU_MXP);
  PetscCall(VecMXPSetState(v, &mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Create(Vec v, const MxpFamily *family, MXPPrecision precision)
{
  MxpContents contents = {0};
  MxpDevice  *device;
  Vec_MXP     mxp;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGet(family, &device));
  if (precision == MXP_PRECISION_DOUBLE) {
    PetscCall(VecSetType(v, family->stockVecType));
    PetscCall(VecMXPAttach(v, family));
    if (!v->defaultrandtype) PetscCall(PetscStrallocpy(PETSCRANDER48, &v->defaultrandtype)); /* VecSetType() drops it from a vector that had a type */
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(VecMXPCopyState(v, &mxp));
  mxp.family = family;
  PetscCall(PetscLayoutSetUp(v->map));
  PetscCall(MxpContentsAllocate(device, precision, MxpLength(v->map), &contents));
  PetscCall(VecMXPSetNarrow(v, &mxp, precision, contents));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define FOR_PRECISIONS(X, id) X(id, DOUBLE) X(id, SINGLE) X(id, HALF) X(id, BFLOAT16)
#define FOR_TYPES(X)          FOR_PRECISIONS(X, MXP_HOST) FOR_PRECISIONS(X, MXP_CUDA) FOR_PRECISIONS(X, MXP_HIP)

#define DEFINE_CONSTRUCTOR(id, precision) \
  static PetscErrorCode VecCreate_##id##_##precision(Vec v) \
  { \
    return Create(v, &MxpFamilies[id], MXP_PRECISION_##precision); \
  }
FOR_TYPES(DEFINE_CONSTRUCTOR)

#define LIST_CONSTRUCTOR(id, precision) [id][MXP_PRECISION_##precision] = VecCreate_##id##_##precision,

PetscErrorCode VecMXPRegisterTypes(void)
{
  PetscErrorCode (*const create[MXP_FAMILIES][MXP_PRECISION_BFLOAT16 + 1])(Vec) = {FOR_TYPES(LIST_CONSTRUCTOR)};
  char name[32];

  PetscFunctionBegin;
  for (int id = 0; id < MXP_FAMILIES; id++) {
    PetscCall(VecRegister(MxpFamilies[id].vecType, create[id][MXP_PRECISION_DOUBLE]));
    for (int precision = MXP_PRECISION_SINGLE; precision <= MXP_PRECISION_BFLOAT16; precision++) {
      PetscCall(VecMXPNarrowTypeName(&MxpFamilies[id], (MXPPrecision)precision, name));
      PetscCall(VecRegister(name, create[id][precision]));
    }
  }
  PetscCall(VecMXPGuardStockTypes());
  PetscCall(VecMXPHookScatters());
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Before the devices are closed */
PetscErrorCode VecMXPFinalize(void)
{
  PetscFunctionBegin;
  PetscCall(VecMXPUnhookScatters());
  PetscCall(MxpSparesRelease());
  PetscCall(MxpPartialsFinalize());
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetType - Gets the plugin's type of a vector. `VecGetType()` gives the stock type that it extends.

  Not Collective

  Input Parameter:
. v - the vector

  Output Parameter:
. type - `VECMXP`, `VECMXPCUDA` or `VECMXPHIP`, or `NULL` for any other vector

  Level: intermediate

.seealso: `VecMXPGetPrecision()`
@*/
PetscErrorCode VecMXPGetType(Vec v, VecType *type)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscAssertPointer(type, 2);
  PetscCall(VecMXPQuery(v, &mxp));
  *type = mxp ? mxp->family->vecType : NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}
