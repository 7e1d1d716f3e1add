/* Changing the precision of a vector in place. If memory runs out, the vector stays as it was. */
#include "impl.h"

/* To a precision below double */
static PetscErrorCode Narrow(Vec v, MXPPrecision precision)
{
  MxpContents contents = {0};
  MxpDevice  *device;
  MxpReals    old, rounded;
  MxpTask     task;
  Vec_MXP     mxp;
  char        name[32];

  PetscFunctionBegin;
  PetscCall(VecMXPCopyState(v, &mxp));
  PetscCall(MxpDeviceGet(mxp.family, &device));
  PetscCall(MxpContentsAllocate(device, precision, MxpLength(v->map), &contents));
  rounded      = contents.values;
  rounded.bits = MxpEmulatedBits(precision, mxp.bits);
  PetscCall(MxpTaskBegin(device, &task));

  const PetscErrorCode code = MxpTaskTake(&task, v, MXP_READS, &old);
  if (code) PetscCall(MxpContentsDestroy(&contents));
  else PetscCall(MxpConvert(device, MxpLength(v->map), old, rounded));
  PetscCall(MxpTaskEnd(&task, 0));
  PetscCall(code);
  if (VecMXPNarrowDevice(v)) {
    PetscCall(MxpContentsDestroy(&NarrowOf(v)->now));
    NarrowOf(v)->now       = contents;
    NarrowOf(v)->precision = precision;
    NarrowOf(v)->bits      = rounded.bits;
    PetscCall(VecMXPNarrowTypeName(mxp.family, precision, name));
    PetscCall(PetscObjectChangeTypeName((PetscObject)v, name));
  } else {
    PetscUseTypeMethod(v, destroy);
    PetscCall(VecMXPSetNarrow(v, &mxp, precision, contents));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* v trades its insides with a copy in double. */
static PetscErrorCode Widen(Vec v)
{
  const size_t  header = offsetof(struct _p_Vec, data), bytes = sizeof(struct _p_Vec) - header;
  Vec           wide;
  struct _p_Vec old;
  Vec_MXP       mxp, stock;

  PetscFunctionBegin;
  PetscCall(VecMXPCreateDouble(v, &wide));

  const PetscErrorCode code = MxpCombine(NarrowOf(v)->device, "VecMXPSetPrecision", wide, 0, 0, 1, (PetscScalar[]){1}, &v);
  if (code) PetscCall(VecDestroy(&wide));
  PetscCall(code);
  PetscCall(VecMXPPassPattern(v, wide));
  MxpCopyAssemblyOptions(v, wide);
  old = *v;
  PetscCall(PetscMemcpy((char *)v + header, (char *)wide + header, bytes));
  PetscCall(PetscMemcpy((char *)wide + header, (char *)&old + header, bytes));
  v->ops[0]    = wide->ops[0];
  wide->ops[0] = old.ops[0];
  PetscCall(PetscObjectChangeTypeName((PetscObject)v, ((PetscObject)wide)->type_name));
  PetscCall(PetscFunctionListDuplicate(((PetscObject)wide)->qlist, &((PetscObject)v)->qlist));
  PetscCall(VecMXPCopyState(v, &mxp));
  PetscCall(VecMXPCopyState(wide, &stock));
  mxp.stock = stock.stock;
  PetscCall(VecMXPSetState(v, &mxp));
  PetscCall(VecDestroy(&wide));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether others hold on to the memory of a narrow vector */
static PetscBool IsLent(const Vec_Narrow *narrow)
{
  return (PetscBool)(narrow->now.under || narrow->hostLoans || narrow->wideLoans || narrow->rawLoans || (narrow->now.store && narrow->now.store->users > 1));
}

/*@
  VecMXPSetPrecision - Sets the format in which a vector stores its values, and converts them

  Collective

  Input Parameters:
+ v         - the vector; one that is not of the plugin's types is left as it is
- precision - the format. `MXP_PRECISION_AUTO` means `MXP_PRECISION_DOUBLE` here.

  Options Database Key:
. -vec_mxp_precision (double|single|half|bfloat16) - the precision

  Level: beginner

  Notes:
  Arithmetic stays in double, with one rounding when a result is stored. The 16-bit formats are scaled by powers of two, and have the range of double.

  A vector that was made around an array of the user's lets go of it.

.seealso: `VecMXPGetPrecision()`, `MXPPrecision`, `VecMXPCreateWithArray()`
@*/
PetscErrorCode VecMXPSetPrecision(Vec v, MXPPrecision precision)
{
  const Vec_MXP *mxp;
  MXPPrecision   old;
  MxpCheck       check;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscCall(MxpCheckPrecision((PetscObject)v, precision));
  PetscCall(VecMXPQuery(v, &mxp));
  PetscCall(VecMXPGetPrecision(v, &old));
  if (precision == MXP_PRECISION_AUTO) precision = MXP_PRECISION_DOUBLE;
  if (!mxp || precision == old) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecSetErrorIfLocked(v, 1));
  VecCheckAssembled(v);
  PetscCheck(!VecMXPNarrowDevice(v) || !IsLent(NarrowOf(v)), PetscObjectComm((PetscObject)v), PETSC_ERR_ARG_WRONGSTATE,
             "Cannot change the precision while an array, a subvector or a local vector is out, or an array is placed");
  PetscCall(MxpCheckBegin(v, 1, &v, &check));

  const struct _VecOps before = v->ops[0];
  PetscCall(precision == MXP_PRECISION_DOUBLE ? Widen(v) : Narrow(v, precision));
  PetscCall(PetscObjectStateIncrease((PetscObject)v));
  /* A DM's vectors are viewed and loaded in its natural order. */
  if (before.view != VecView_MXP) PetscCall(VecSetOperation(v, VECOP_VIEW, (PetscErrorCodeFn *)before.view));
  if (before.loadnative && before.load != before.loadnative) PetscCall(VecSetOperation(v, VECOP_LOAD, (PetscErrorCodeFn *)before.load));
  PetscCall(MxpCheckEnd(&check, "VecMXPSetPrecision"));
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
  *precision = VecMXPNarrowDevice(v) ? NarrowOf(v)->precision : MXP_PRECISION_DOUBLE;
  PetscFunctionReturn(PETSC_SUCCESS);
}
