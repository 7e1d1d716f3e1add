/* Access to any vector from any device: in place where that is possible, and through a copy where it is not. */
#include "impl.h"

/* Doubles. They are on the device only if the vector is narrow, or if PETSc and the device share their memory. */
static PetscErrorCode Borrow(MxpOperand *operand, PetscMemType *type)
{
  Vec           v     = operand->vec;
  PetscScalar **array = &operand->borrowed;

  PetscFunctionBegin;
  *type = PETSC_MEMTYPE_HOST;
  if (VecMXPNarrowDevice(v) == operand->device) {
    PetscCall(VecMXPGetWide(v, operand->access, array));
    *type = PETSC_MEMTYPE_DEVICE;
  } else if (operand->device->family->native) {
    if (operand->access == MXP_READS) PetscCall(VecGetArrayReadAndMemType(v, (const PetscScalar **)array, type));
    else if (operand->access == MXP_UPDATES) PetscCall(VecGetArrayAndMemType(v, array, type));
    else PetscCall(VecGetArrayWriteAndMemType(v, array, type));
  } else if (operand->access == MXP_READS) PetscCall(VecGetArrayRead(v, (const PetscScalar **)array));
  else if (operand->access == MXP_UPDATES) PetscCall(VecGetArray(v, array));
  else PetscCall(VecGetArrayWrite(v, array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GiveBack(MxpOperand *operand)
{
  Vec           v     = operand->vec;
  PetscScalar **array = &operand->borrowed;

  PetscFunctionBegin;
  if (VecMXPNarrowDevice(v) == operand->device) PetscCall(VecMXPRestoreWide(v, operand->access));
  else if (operand->device->family->native) {
    if (operand->access == MXP_READS) PetscCall(VecRestoreArrayReadAndMemType(v, (const PetscScalar **)array));
    else if (operand->access == MXP_UPDATES) PetscCall(VecRestoreArrayAndMemType(v, array));
    else PetscCall(VecRestoreArrayWriteAndMemType(v, array));
  } else if (operand->access == MXP_READS) PetscCall(VecRestoreArrayRead(v, (const PetscScalar **)array));
  else if (operand->access == MXP_UPDATES) PetscCall(VecRestoreArray(v, array));
  else PetscCall(VecRestoreArrayWrite(v, array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpOperandGet(MxpDevice *device, Vec v, MxpAccess access, MxpOperand *operand)
{
  const size_t bytes = (size_t)v->map->n * sizeof(PetscScalar);
  PetscMemType type;

  PetscFunctionBegin;
  *operand     = (MxpOperand){.vec = v, .device = device, .access = access};
  operand->own = (PetscBool)(VecMXPNarrowDevice(v) == device && NarrowOf(v)->precision == MXP_PRECISION_SINGLE && (access == MXP_READS || !NarrowOf(v)->bits));
  if (operand->own) {
    MxpReals values;

    PetscCall(VecMXPGetReals(v, access, &values));
    operand->array = (MxpArray){values.data, values.precision};
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(Borrow(operand, &type));
  operand->array  = MxpDoubles(operand->borrowed);
  operand->copied = (PetscBool)(PetscMemTypeHost(type) && device->separate);
  if (operand->copied) {
    PetscCall(MxpReserve(device, bytes, &operand->copy));
    if (access & MXP_READS) PetscCall(MxpUpload(device, operand->copy.data, operand->borrowed, bytes));
    operand->array.data = operand->copy.data;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Flush(MxpOperand *operand)
{
  PetscFunctionBegin;
  if (!(operand->access & MXP_WRITES)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDownload(operand->device, operand->borrowed, operand->copy.data, operand->copy.bytes));
  PetscCall(PetscObjectStateIncrease((PetscObject)operand->vec));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Does nothing for an operand that is all zero, or that was restored already. */
PetscErrorCode MxpOperandRestore(MxpOperand *operand)
{
  PetscFunctionBegin;
  if (!operand->vec) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Flush(operand));
  PetscCall(MxpRelease(&operand->copy));
  if (!operand->own) PetscCall(GiveBack(operand));
  operand->vec = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lets other code read the vector, with what kernels have written so far, until MxpOperandResume(). */
PetscErrorCode MxpOperandPause(MxpOperand *operand)
{
  PetscFunctionBegin;
  PetscCall(Flush(operand));
  if (!operand->copied && !operand->own) PetscCall(GiveBack(operand));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpOperandResume(MxpOperand *operand)
{
  PetscFunctionBegin;
  if (!operand->copied) PetscCall(MxpOperandGet(operand->device, operand->vec, (MxpAccess)(operand->access | MXP_READS), operand));
  PetscFunctionReturn(PETSC_SUCCESS);
}
