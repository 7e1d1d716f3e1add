/* The options of a vector, and the settings other than its precision. Duplicates inherit them all. */
#include "impl.h"

const char *const VecMXPAccumulations[] = {"double", "extended", "VecMXPAccumulation", "VEC_MXP_ACCUMULATE_", NULL};

PetscErrorCode VecSetFromOptions_MXP(Vec v, PetscOptionItems PetscOptionsObject)
{
  Vec_MXP      mxp;
  MXPPrecision precision;
  PetscBool    set;

  PetscFunctionBegin;
  PetscCall(VecMXPCopyState(v, &mxp));
  if (mxp.stock.setfromoptions) PetscCall(mxp.stock.setfromoptions(v, PetscOptionsObject));
  PetscCall(VecMXPGetPrecision(v, &precision));
  PetscOptionsHeadBegin(PetscOptionsObject, "Mixed-precision Vec options");
  PetscCall(PetscOptionsEnum("-vec_mxp_accumulate", "How dots, norms and sums are added up", "VecMXPSetAccumulation", VecMXPAccumulations,
                             (PetscEnum)mxp.accumulation, (PetscEnum *)&mxp.accumulation, &set));
  if (set) PetscCall(VecMXPSetAccumulation(v, mxp.accumulation));
  PetscCall(
      PetscOptionsBool("-vec_mxp_check_finite", "Stop at the first operation that makes a NaN or an Inf", "VecMXPSetCheckFinite", mxp.check, &mxp.check, &set));
  if (set) PetscCall(VecMXPSetCheckFinite(v, mxp.check));
  PetscCall(PetscOptionsInt("-mxp_emulate_bits", "Round a narrow vector to so many bits of mantissa, or 0 not to", "VecMXPSetEmulatedBits", mxp.bits, &mxp.bits,
                            &set));
  if (set) PetscCall(VecMXPSetEmulatedBits(v, mxp.bits));
  PetscCall(MxpOptionsPrecision(PetscOptionsObject, "-vec_mxp_precision", "Storage of the vector", "VecMXPSetPrecision", &precision, &set));
  if (set) PetscCall(VecMXPSetPrecision(v, precision));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The defaults, and no family, for a vector that is not ours */
static PetscErrorCode GetSettings(Vec v, Vec_MXP *settings)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(v, VEC_CLASSID, 1);
  PetscCall(VecMXPQuery(v, &mxp));
  *settings = mxp ? *mxp : (Vec_MXP){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Norms that PETSc has kept were formed under the old ones. */
static PetscErrorCode SetSettings(Vec v, const Vec_MXP *settings)
{
  PetscFunctionBegin;
  if (!settings->family) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecMXPSetState(v, settings));
  PetscCall(PetscObjectStateIncrease((PetscObject)v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPSetAccumulation - Sets how the dots, norms and sums of a vector are added up

  Logically Collective

  Input Parameters:
+ v            - the vector, of any precision; one that is not of the plugin's types is left as it is
- accumulation - `VEC_MXP_ACCUMULATE_DOUBLE` or `VEC_MXP_ACCUMULATE_EXTENDED`

  Options Database Key:
. -vec_mxp_accumulate (double|extended) - the accumulation

  Level: intermediate

  Note:
  The first vector of a reduction decides. With extended sums, `VecDotBegin()` and its kin wait for all ranks.

.seealso: `VecMXPGetAccumulation()`, `VecMXPAccumulation`, `VecMXPWeightedDot()`
@*/
PetscErrorCode VecMXPSetAccumulation(Vec v, VecMXPAccumulation accumulation)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscValidLogicalCollectiveEnum(v, accumulation, 2);
  PetscCheck((unsigned)accumulation <= VEC_MXP_ACCUMULATE_EXTENDED, PetscObjectComm((PetscObject)v), PETSC_ERR_ARG_OUTOFRANGE, "%d is not a VecMXPAccumulation",
             (int)accumulation);
  mxp.accumulation = accumulation;
  PetscCall(SetSettings(v, &mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPSetCheckFinite - Makes it an error for an operation on a vector to make a NaN or an Inf

  Logically Collective

  Input Parameters:
+ v     - the vector, of any precision; one that is not of the plugin's types is left as it is
- check - whether to check

  Options Database Key:
. -vec_mxp_check_finite (true|false) - whether to check

  Level: intermediate

  Notes:
  The error has the code `PETSC_ERR_FP`, and names the operation and the entry. An operation may pass on what it was given: an Inf if an input
  has an Inf or a NaN, and a NaN if one has a NaN.

  Each operand is read once more, and the host waits for the device.

.seealso: `VecMXPGetCheckFinite()`
@*/
PetscErrorCode VecMXPSetCheckFinite(Vec v, PetscBool check)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscValidLogicalCollectiveBool(v, check, 2);
  mxp.check = check;
  PetscCall(SetSettings(v, &mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPSetEmulatedBits - Rounds what a narrow vector holds and stores to so many bits of mantissa, to study what a problem needs

  Logically Collective

  Input Parameters:
+ v    - the vector; one that is not of the plugin's types is left as it is
- bits - from 1 to 23, or 0 for none

  Options Database Key:
. -mxp_emulate_bits n - the bits

  Level: advanced

  Note:
  The vector keeps the memory and the range of its precision. In double, or in a format with no more bits than these, nothing changes.

.seealso: `VecMXPGetEmulatedBits()`, `VecMXPSetPrecision()`, `MatMXPSetEmulatedBits()`
@*/
PetscErrorCode VecMXPSetEmulatedBits(Vec v, PetscInt bits)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscCall(MxpCheckEmulatedBits((PetscObject)v, bits));
  if (bits == mxp.bits) PetscFunctionReturn(PETSC_SUCCESS);
  if (VecMXPNarrowDevice(v)) PetscCall(VecSetErrorIfLocked(v, 1));
  if (VecMXPNarrowDevice(v)) PetscCall(VecMXPSettle(v));
  mxp.bits = bits;
  PetscCall(SetSettings(v, &mxp));
  if (VecMXPNarrowDevice(v)) PetscCall(MxpCombine(VecMXPNarrowDevice(v), "VecMXPSetEmulatedBits", v, 1, 0, 0, NULL, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetAccumulation - Gets how the dots, norms and sums of a vector are added up

  Not Collective

  Input Parameter:
. v - any vector

  Output Parameter:
. accumulation - the setting

  Level: intermediate

.seealso: `VecMXPSetAccumulation()`
@*/
PetscErrorCode VecMXPGetAccumulation(Vec v, VecMXPAccumulation *accumulation)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscAssertPointer(accumulation, 2);
  *accumulation = mxp.accumulation;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetCheckFinite - Gets whether operations on a vector are checked for NaN and Inf

  Not Collective

  Input Parameter:
. v - any vector

  Output Parameter:
. check - the setting

  Level: intermediate

.seealso: `VecMXPSetCheckFinite()`
@*/
PetscErrorCode VecMXPGetCheckFinite(Vec v, PetscBool *check)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscAssertPointer(check, 2);
  *check = mxp.check;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  VecMXPGetEmulatedBits - Gets the bits of mantissa that a narrow vector keeps, or 0 for all

  Not Collective

  Input Parameter:
. v - any vector

  Output Parameter:
. bits - the setting

  Level: advanced

.seealso: `VecMXPSetEmulatedBits()`
@*/
PetscErrorCode VecMXPGetEmulatedBits(Vec v, PetscInt *bits)
{
  Vec_MXP mxp = {0};

  PetscFunctionBegin;
  PetscCall(GetSettings(v, &mxp));
  PetscAssertPointer(bits, 2);
  *bits = mxp.bits;
  PetscFunctionReturn(PETSC_SUCCESS);
}
