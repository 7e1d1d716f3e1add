/* The vector types at double, their options, and changing precision. */
#include "vec.h"

#define VEC_MXP_KEY "Vec_MXP"

/* Duplicates of a vector share this, so it never changes once attached. */
typedef struct {
  const MxpFamily *family;
  struct _VecOps   stock;
} Vec_MXP;

static PetscErrorCode GetState(Vec v, Vec_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(PetscObjectContainerQuery((PetscObject)v, VEC_MXP_KEY, mxp));
  PetscCheck(*mxp, PETSC_COMM_SELF, PETSC_ERR_PLIB, "The vector has petsc-mxp's operations but not its state");
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecMXPGetStockOps(Vec v, const struct _VecOps **stock)
{
  Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(v, &mxp));
  *stock = &mxp->stock;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* NULL for a vector that is not ours */
static PetscErrorCode GetFamily(Vec v, const MxpFamily **family)
{
  Vec_MXP *mxp;

  PetscFunctionBegin;
  *family = NULL;
  if (VecMXPNarrowDevice(v)) *family = VecMXPNarrowDevice(v)->family;
  else if (v->ops->setfromoptions == VecSetFromOptions_MXP) {
    PetscCall(GetState(v, &mxp));
    *family = mxp->family;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecSetFromOptions_MXP(Vec v, PetscOptionItems PetscOptionsObject)
{
  Vec_MXP     *mxp;
  MXPPrecision precision;
  PetscBool    set;

  PetscFunctionBegin;
  if (!VecMXPNarrowDevice(v)) {
    PetscCall(GetState(v, &mxp));
    if (mxp->stock.setfromoptions) PetscCall(mxp->stock.setfromoptions(v, PetscOptionsObject));
  }
  PetscCall(VecMXPGetPrecision(v, &precision));
  PetscOptionsHeadBegin(PetscOptionsObject, "Mixed-precision Vec options");
  PetscCall(MxpOptionsPrecision(PetscOptionsObject, "-vec_mxp_precision", "Storage of the vector: double or single", "VecMXPSetPrecision", &precision, &set));
  if (set) PetscCall(VecMXPSetPrecision(v, precision));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecView_MXP(Vec v, PetscViewer viewer)
{
  Vec_MXP  *mxp;
  PetscBool info;

  PetscFunctionBegin;
  PetscCall(GetState(v, &mxp));
  PetscCall(MxpViewerIsInfo(viewer, &info));
  if (info) PetscCall(PetscViewerASCIIPrintf(viewer, "  %s: stored in double\n", mxp->family->vecType));
  PetscCall(mxp->stock.view(v, viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Binding resets the operations of a stock GPU vector. */
static PetscErrorCode VecBindToCPU_MXP(Vec v, PetscBool flag)
{
  Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(v, &mxp));
  PetscCall(mxp->stock.bindtocpu(v, flag));
  PetscCall(VecMXPAttach(v, mxp->family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Extends a stock vector. */
PetscErrorCode VecMXPAttach(Vec v, const MxpFamily *family)
{
  Vec_MXP *mxp, *old;

  PetscFunctionBegin;
  PetscCall(PetscNew(&mxp));
  PetscCall(PetscObjectContainerQuery((PetscObject)v, VEC_MXP_KEY, &old));
  if (old) *mxp = *old;
  mxp->family = family;
  VecMXPHookOperations(v->ops, &mxp->stock);
  /* When we attach again, a DM may have put its own view in front of ours. */
  if (v->ops->setfromoptions != VecSetFromOptions_MXP) MxpHook(v->ops, &mxp->stock, view, VecView_MXP);
  MxpHook(v->ops, &mxp->stock, setfromoptions, VecSetFromOptions_MXP);
  if (v->ops->bindtocpu) MxpHook(v->ops, &mxp->stock, bindtocpu, VecBindToCPU_MXP);
  PetscCall(PetscObjectContainerCompose((PetscObject)v, VEC_MXP_KEY, mxp, PetscCtxDestroyDefault));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Create(Vec v, const MxpFamily *family)
{
  MxpDevice *device;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGet(family, &device));
  PetscCall(VecSetType(v, family->stockVecType));
  PetscCall(VecMXPAttach(v, family));
  if (!v->defaultrandtype) PetscCall(PetscStrallocpy(PETSCRANDER48, &v->defaultrandtype)); /* VecSetType() drops it from a vector that had a type */
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_CONSTRUCTORS(id) \
  static PetscErrorCode VecCreate_##id(Vec v) \
  { \
    return Create(v, &MxpFamilies[id]); \
  } \
  static PetscErrorCode VecCreateSingle_##id(Vec v) \
  { \
    return VecMXPMakeNarrow(v, &MxpFamilies[id]); \
  }
DEFINE_CONSTRUCTORS(MXP_HOST)
DEFINE_CONSTRUCTORS(MXP_CUDA)
DEFINE_CONSTRUCTORS(MXP_HIP)

PetscErrorCode VecMXPRegisterTypes(void)
{
  PetscErrorCode (*const create[MXP_FAMILIES][2])(Vec) = {
      {VecCreate_MXP_HOST, VecCreateSingle_MXP_HOST},
      {VecCreate_MXP_CUDA, VecCreateSingle_MXP_CUDA},
      {VecCreate_MXP_HIP, VecCreateSingle_MXP_HIP},
  };

  PetscFunctionBegin;
  for (int id = 0; id < MXP_FAMILIES; id++) {
    PetscCall(VecRegister(MxpFamilies[id].vecType, create[id][0]));
    PetscCall(VecRegister(MxpFamilies[id].singleVecType, create[id][1]));
  }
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
  const MxpFamily *family;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscAssertPointer(type, 2);
  PetscCall(GetFamily(v, &family));
  *type = family ? family->vecType : NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPSetPrecision - Sets the format in which a vector stores its values, and converts them

  Collective

  Input Parameters:
+ v         - the vector; one that is not of the plugin's types is left as it is
- precision - `MXP_PRECISION_DOUBLE`, which is also what `MXP_PRECISION_AUTO` means here, or `MXP_PRECISION_SINGLE`

  Options Database Key:
. -vec_mxp_precision (double|single) - the precision

  Level: beginner

  Note:
  Arithmetic stays in double, with one rounding when a result is stored.

.seealso: `VecMXPGetPrecision()`, `MXPPrecision`
@*/
PetscErrorCode VecMXPSetPrecision(Vec v, MXPPrecision precision)
{
  const MxpFamily *family;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscCall(MxpCheckPrecision((PetscObject)v, precision));
  PetscCall(GetFamily(v, &family));
  if (!family) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCheck(precision <= MXP_PRECISION_SINGLE, PetscObjectComm((PetscObject)v), PETSC_ERR_SUP, "A vector can be stored in double or single, not in %s",
             MXPPrecisions[precision]);
  if ((precision == MXP_PRECISION_SINGLE) == (VecMXPNarrowDevice(v) != NULL)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecSetErrorIfLocked(v, 1));
  VecCheckAssembled(v);

  const struct _VecOps before = v->ops[0];
  if (precision == MXP_PRECISION_SINGLE) PetscCall(VecMXPMakeNarrow(v, family));
  else PetscCall(VecSetType(v, family->vecType));
  /* A DM's vectors are viewed and loaded in its natural order. */
  if (before.view != VecView_MXP && before.view != before.viewnative) PetscCall(VecSetOperation(v, VECOP_VIEW, (PetscErrorCodeFn *)before.view));
  if (before.loadnative && before.load != before.loadnative) PetscCall(VecSetOperation(v, VECOP_LOAD, (PetscErrorCodeFn *)before.load));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetPrecision - Gets the format in which a vector stores its values

  Not Collective

  Input Parameter:
. v - any vector

  Output Parameter:
. precision - the precision

  Level: beginner

.seealso: `VecMXPSetPrecision()`
@*/
PetscErrorCode VecMXPGetPrecision(Vec v, MXPPrecision *precision)
{
  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscAssertPointer(precision, 2);
  *precision = VecMXPNarrowDevice(v) ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE;
  PetscFunctionReturn(PETSC_SUCCESS);
}
