/* Gathers the operands of a launch, in whatever format and place they are, and finds what they have in common. */
#include "impl.h"

/* The backend of a stock vector's data */
static PetscErrorCode DeviceOf(Vec v, MxpDevice **device)
{
  const MxpFamily *family = &MxpFamilies[MXP_HOST];
  PetscBool        bound, match;

  PetscFunctionBegin;
  PetscCall(VecBoundToCPU(v, &bound));
  for (const MxpFamily *f = MxpFamilies; f < MxpFamilies + MXP_FAMILIES && !bound; f++) {
    PetscCall(PetscStrendswith(((PetscObject)v)->type_name, f->stockVecType, &match));
    if (match && f->native && f->fill) family = f;
  }
  PetscCall(MxpDeviceGet(family, device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

MxpDevice *MxpFirstNarrow(PetscInt count, const Vec vectors[])
{
  MxpDevice *device = NULL;

  for (PetscInt i = 0; i < count && !device; i++) device = VecMXPNarrowDevice(vectors[i]);
  return device;
}

PetscErrorCode MxpChooseDevice(Vec v, PetscInt count, const Vec others[], PetscBool sums, MxpDevice **device, const Vec_MXP **state)
{
  PetscFunctionBegin;
  *device = VecMXPNarrowDevice(v) ? VecMXPNarrowDevice(v) : MxpFirstNarrow(count, others);
  if (*device) PetscFunctionReturn(PETSC_SUCCESS);
  if (state) PetscCall(VecMXPGetState(v, state));
  if (!state || (*state)->check || (sums && (*state)->accumulation == VEC_MXP_ACCUMULATE_EXTENDED)) PetscCall(DeviceOf(v, device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpTaskBegin(MxpDevice *device, MxpTask *task)
{
  PetscFunctionBegin;
  task->device = device;
  task->count  = 0;
  PetscCall(PetscLogEventBegin(MXP_Vec, 0, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether two different parts of a vector, of these lengths, meet in a block. Writing one then changes the bits of the other. */
PetscBool MxpShareBlock(MxpReals a, int64_t aLength, MxpReals b, int64_t bLength)
{
  if (!a.exponent || !b.exponent || !aLength || !bLength || a.data == b.data) return PETSC_FALSE;
  return (PetscBool)((uintptr_t)a.exponent <= (uintptr_t)MxpExponentOf(b, bLength - 1) && (uintptr_t)b.exponent <= (uintptr_t)MxpExponentOf(a, aLength - 1));
}

/* Puts a copy in double in the place of an operand that has exponents. */
PetscErrorCode MxpTaskWiden(MxpTask *task, int i)
{
  MxpOperand *operand = &task->taken[i].operand;

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(task->device, operand->vec, operand->access, operand));
  *task->taken[i].values = MxpPlain(operand->array);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Inputs come first, and then the result. */
PetscErrorCode MxpTaskTake(MxpTask *task, Vec v, MxpAccess access, MxpReals *values)
{
  MxpOperand *operand = &task->taken[task->count].operand;

  PetscFunctionBegin;
  if (VecMXPNarrowDevice(v) == task->device) {
    *operand = (MxpOperand){.vec = v, .device = task->device, .access = access, .own = PETSC_TRUE};
    PetscCall(VecMXPGetReals(v, access, values));
  } else {
    PetscCall(MxpOperandGet(task->device, v, access, operand));
    *values = MxpPlain(operand->array);
  }
  for (int i = 0; i < task->count && access != MXP_READS; i++) {
    Vec other = task->taken[i].operand.vec;

    if (other && MxpShareBlock(*task->taken[i].values, MxpLength(other->map), *values, MxpLength(v->map))) PetscCall(MxpTaskWiden(task, i));
  }
  task->taken[task->count++].values = values;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values that belong to no vector */
void MxpTaskAdd(MxpTask *task, const MxpBuffer *doubles, MxpReals *values)
{
  *values                           = MxpPlain(MxpDoubles(doubles->data));
  task->taken[task->count].operand  = (MxpOperand){0};
  task->taken[task->count++].values = values;
}

/* The last operand with exponents decides where runs begin, so that a result's blocks are whole. Without any, the last one's address does. */
static MxpPass PassOver(const MxpDevice *device, int64_t length, int count, const MxpReals *const values[])
{
  const MxpReals *last = values[count - 1];
  MxpPass         pass = {length, device->gpu ? (int)((uintptr_t)last->data / MxpBytes(last->precision) % MXP_SCALE_BLOCK) : 0, last->precision, true};

  for (int i = 0; i < count; i++) {
    if (values[i]->exponent) pass.skew = values[i]->skew; /* NOLINT(clang-analyzer-core.NullDereference): a task has at least one operand */
  }
  for (int i = 0; i < count; i++) {
    const MxpReals *v = values[i];

    pass.bytes += (int)MxpBytes(v->precision);
    if (v->precision != last->precision || v->bits) pass.precision = MXP_PRECISION_AUTO;
    if (v->exponent && (v->skew - pass.skew) % (device->gpu ? 8 : MXP_SCALE_BLOCK)) pass.aligned = false;
    if (device->gpu && ((uintptr_t)v->data - (size_t)pass.skew * MxpBytes(v->precision)) % 16) pass.aligned = false;
  }
  return pass;
}

/* Over the operands from the first on */
MxpPass MxpTaskPass(const MxpTask *task, int first, int64_t length)
{
  const MxpReals *values[PETSC_STATIC_ARRAY_LENGTH(task->taken)] = {task->taken[first].values};

  for (int i = first; i < task->count; i++) values[i - first] = task->taken[i].values;
  return PassOver(task->device, length, task->count - first, values);
}

PetscErrorCode MxpTaskEnd(MxpTask *task, PetscLogDouble flops)
{
  PetscFunctionBegin;
  for (int i = 0; i < task->count; i++) PetscCall(MxpOperandRestore(&task->taken[i].operand));
  PetscCall(MxpLogFlops(task->device, flops));
  PetscCall(PetscLogEventEnd(MXP_Vec, 0, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpConvert(MxpDevice *device, int64_t length, MxpReals from, MxpReals to)
{
  const MxpLinearArgs args = {PassOver(device, length, 2, (const MxpReals *[]){&from, &to}), to, MXP_NO_SHIFT, 1, {{from, {{1}}}}};

  PetscFunctionBegin;
  MxpLaunch(device, Linear, &args);
  PetscFunctionReturn(PETSC_SUCCESS);
}
