/* The vector operations that run on the backend when any operand is narrow. With none narrow, stock's run. */
#include "vec.h"

static MxpDevice *NarrowDevice(Vec v, PetscInt count, const Vec others[])
{
  MxpDevice *device = VecMXPNarrowDevice(v);

  for (PetscInt i = 0; i < count && !device; i++) device = VecMXPNarrowDevice(others[i]);
  return device;
}

/* Declares the device of the first narrow operand, or returns from the stock operation of v. */
#define DEVICE_OR_STOCK(v, count, others, operation, ...) \
  MxpDevice *device = NarrowDevice(v, count, others); \
  if (!device) { \
    const struct _VecOps *stock; \
    PetscCall(VecMXPGetStockOps(v, &stock)); \
    PetscCall(stock->operation(__VA_ARGS__)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }

/* out = own out + shift + the sum of coefficient * term. As in PETSc, a term with a zero coefficient is not read. */
static PetscErrorCode Combine(MxpDevice *device, Vec out, PetscScalar own, PetscScalar shift, PetscInt count, const PetscScalar coefficient[], const Vec term[],
                              PetscInt flopsPerEntry)
{
  PetscInt next = 0;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_Vec, out, 0, 0, 0));
  do {
    MxpCombineArgs args = {.stream = {out->map->n}, .shift = shift};
    MxpOperand     result, operands[MXP_MAX_TERMS];

    for (; next < count && args.terms < MXP_MAX_TERMS - 1; next++) {
      if (coefficient[next] == 0) continue;
      PetscCall(MxpOperandGet(device, term[next], MXP_READS, &operands[args.terms]));
      args.term[args.terms]          = operands[args.terms].array;
      args.coefficient[args.terms++] = coefficient[next];
    }
    const int others = args.terms;
    PetscCall(MxpOperandGet(device, out, own != 0 ? MXP_UPDATES : MXP_WRITES, &result));
    args.out = result.array;
    if (own != 0) {
      args.term[args.terms]          = result.array;
      args.coefficient[args.terms++] = own;
    }
    if (args.terms && shift == 0) args.shift = -0.0;
    MxpLaunch(device, Combine, &args);
    for (int j = 0; j < others; j++) PetscCall(MxpOperandRestore(&operands[j]));
    PetscCall(MxpOperandRestore(&result));
    own   = 1;
    shift = 0;
  } while (next < count);
  PetscCall(MxpLogFlops(device, (PetscLogDouble)flopsPerEntry * out->map->n));
  PetscCall(PetscLogEventEnd(MXP_Vec, out, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecSet_MXP(Vec x, PetscScalar alpha)
{
  return Combine(VecMXPNarrowDevice(x), x, 0, alpha, 0, NULL, NULL, 0);
}

static PetscErrorCode VecScale_MXP(Vec x, PetscScalar alpha)
{
  return Combine(VecMXPNarrowDevice(x), x, alpha, 0, 0, NULL, NULL, 1);
}

static PetscErrorCode VecShift_MXP(Vec x, PetscScalar shift)
{
  return Combine(VecMXPNarrowDevice(x), x, 1, shift, 0, NULL, NULL, 1);
}

static PetscErrorCode VecCopy_MXP(Vec x, Vec y)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(x, 1, &y, copy, x, y);
  PetscCall(Combine(device, y, 0, 0, 1, (PetscScalar[]){1}, &x, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Only for an x at double: a narrow vector swaps through its host copy. */
static PetscErrorCode VecSwap_MXP(Vec x, Vec y)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(x, 1, &y, swap, x, y);
  PetscUseTypeMethod(y, swap, x);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecAXPY_MXP(Vec y, PetscScalar alpha, Vec x)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(y, 1, &x, axpy, y, alpha, x);
  PetscCall(Combine(device, y, 1, 0, 1, &alpha, &x, 2));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecAYPX_MXP(Vec y, PetscScalar beta, Vec x)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(y, 1, &x, aypx, y, beta, x);
  PetscCall(Combine(device, y, beta, 0, 1, (PetscScalar[]){1}, &x, 2));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecAXPBY_MXP(Vec y, PetscScalar alpha, PetscScalar beta, Vec x)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(y, 1, &x, axpby, y, alpha, beta, x);
  PetscCall(Combine(device, y, beta, 0, 1, &alpha, &x, 3));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecWAXPY_MXP(Vec w, PetscScalar alpha, Vec x, Vec y)
{
  const Vec terms[] = {x, y};

  PetscFunctionBegin;
  DEVICE_OR_STOCK(w, 2, terms, waxpy, w, alpha, x, y);
  PetscCall(Combine(device, w, 0, 0, 2, (PetscScalar[]){alpha, 1}, terms, 2));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecAXPBYPCZ_MXP(Vec z, PetscScalar alpha, PetscScalar beta, PetscScalar gamma, Vec x, Vec y)
{
  const Vec terms[] = {x, y};

  PetscFunctionBegin;
  DEVICE_OR_STOCK(z, 2, terms, axpbypcz, z, alpha, beta, gamma, x, y);
  PetscCall(Combine(device, z, gamma, 0, 2, (PetscScalar[]){alpha, beta}, terms, 5));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecMAXPY_MXP(Vec y, PetscInt count, const PetscScalar alpha[], Vec x[])
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(y, count, x, maxpy, y, count, alpha, x);
  PetscCall(Combine(device, y, 1, 0, count, alpha, x, 2 * count));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Pointwise(MxpDevice *device, MxpOperation operation, Vec w, Vec x, Vec y)
{
  MxpOperand out, left, right;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_Vec, w, 0, 0, 0));
  PetscCall(MxpOperandGet(device, x, MXP_READS, &left));
  PetscCall(MxpOperandGet(device, y, MXP_READS, &right));
  PetscCall(MxpOperandGet(device, w, MXP_WRITES, &out));
  MxpLaunch(device, Pointwise, &(MxpPointwiseArgs){{w->map->n}, operation, out.array, left.array, right.array});
  PetscCall(MxpOperandRestore(&left));
  PetscCall(MxpOperandRestore(&right));
  PetscCall(MxpOperandRestore(&out));
  PetscCall(MxpLogFlops(device, w->map->n));
  PetscCall(PetscLogEventEnd(MXP_Vec, w, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_POINTWISE(Name, operation, code) \
  static PetscErrorCode Name(Vec w, Vec x, Vec y) \
  { \
    const Vec terms[] = {x, y}; \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(w, 2, terms, operation, w, x, y); \
    PetscCall(Pointwise(device, code, w, x, y)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_POINTWISE(VecPointwiseMult_MXP, pointwisemult, MXP_MULTIPLY)
DEFINE_POINTWISE(VecPointwiseDivide_MXP, pointwisedivide, MXP_DIVIDE)
DEFINE_POINTWISE(VecPointwiseMax_MXP, pointwisemax, MXP_MAXIMUM)
DEFINE_POINTWISE(VecPointwiseMin_MXP, pointwisemin, MXP_MINIMUM)
DEFINE_POINTWISE(VecPointwiseMaxAbs_MXP, pointwisemaxabs, MXP_MAXIMUM_ABS)

static PetscErrorCode VecReciprocal_MXP(Vec x)
{
  return Pointwise(VecMXPNarrowDevice(x), MXP_RECIPROCAL, x, x, x);
}

/* Over this rank's entries. y is optional. */
static PetscErrorCode Measure(MxpDevice *device, Vec x, Vec y, PetscInt flopsPerEntry, MxpMeasures *measures)
{
  MxpOperand left, right = {0};

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_Vec, x, 0, 0, 0));
  PetscCall(MxpOperandGet(device, x, MXP_READS, &left));
  if (y) PetscCall(MxpOperandGet(device, y, MXP_READS, &right));
  PetscCall(MxpMeasure(device, x->map->n, left.array, right.array, measures));
  PetscCall(MxpOperandRestore(&left));
  PetscCall(MxpOperandRestore(&right));
  PetscCall(MxpLogFlops(device, (PetscLogDouble)flopsPerEntry * x->map->n));
  PetscCall(PetscLogEventEnd(MXP_Vec, x, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Dots(MxpDevice *device, PetscBool global, Vec x, PetscInt count, const Vec y[], PetscScalar dots[])
{
  MxpMeasures measures;

  PetscFunctionBegin;
  for (PetscInt i = 0; i < count; i++) {
    PetscCall(Measure(device, x, y[i], 2, &measures));
    dots[i] = measures.dot;
  }
  if (global) PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, dots, count, MPIU_SCALAR, MPIU_SUM, PetscObjectComm((PetscObject)x)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_DOTS(Name, MName, operation, global) \
  static PetscErrorCode Name(Vec x, Vec y, PetscScalar *dot) \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, 1, &y, operation, x, y, dot); \
    PetscCall(Dots(device, global, x, 1, &y, dot)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  } \
  static PetscErrorCode MName(Vec x, PetscInt count, const Vec y[], PetscScalar dots[]) \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, count, y, m##operation, x, count, y, dots); \
    PetscCall(Dots(device, global, x, count, y, dots)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_DOTS(VecDot_MXP, VecMDot_MXP, dot, PETSC_TRUE)
DEFINE_DOTS(VecTDot_MXP, VecMTDot_MXP, tdot, PETSC_TRUE)
DEFINE_DOTS(VecDotLocal_MXP, VecMDotLocal_MXP, dot_local, PETSC_FALSE)
DEFINE_DOTS(VecTDotLocal_MXP, VecMTDotLocal_MXP, tdot_local, PETSC_FALSE)

/* Squares of singles neither overflow nor underflow in double. */
static PetscErrorCode Norm(MPI_Comm comm, Vec x, NormType type, PetscReal *norm)
{
  MxpMeasures measures;

  PetscFunctionBegin;
  PetscCall(Measure(VecMXPNarrowDevice(x), x, NULL, type == NORM_INFINITY ? 0 : type == NORM_1 ? 1 : 2, &measures));
  PetscReal sums[] = {measures.absSum, measures.dot};
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, sums, 2, MPIU_REAL, MPIU_SUM, comm));
  if (type == NORM_INFINITY) {
    PetscCallMPI(MPIU_Allreduce(&measures.max, norm, 1, MPIU_REAL, MPIU_MAX, comm));
    if (PetscIsNanReal(sums[0])) *norm = sums[0]; /* MPI's maximum may drop a NaN */
  } else if (type == NORM_1 || type == NORM_1_AND_2) {
    norm[0] = sums[0];
    if (type == NORM_1_AND_2) norm[1] = PetscSqrtReal(sums[1]);
  } else *norm = PetscSqrtReal(sums[1]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecNorm_MXP(Vec x, NormType type, PetscReal *norm)
{
  return Norm(PetscObjectComm((PetscObject)x), x, type, norm);
}

static PetscErrorCode VecNormLocal_MXP(Vec x, NormType type, PetscReal *norm)
{
  return Norm(PETSC_COMM_SELF, x, type, norm);
}

/* Over this rank's entries: VecSum() adds up the ranks. */
static PetscErrorCode VecSum_MXP(Vec x, PetscScalar *sum)
{
  MxpMeasures measures;

  PetscFunctionBegin;
  PetscCall(Measure(VecMXPNarrowDevice(x), x, NULL, 1, &measures));
  *sum = measures.sum;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The operations with several operands, for vectors of any precision */
void VecMXPHookOperations(struct _VecOps *ops, struct _VecOps *stock)
{
  MxpHook(ops, stock, copy, VecCopy_MXP);
  MxpHook(ops, stock, swap, VecSwap_MXP);
  MxpHook(ops, stock, axpy, VecAXPY_MXP);
  MxpHook(ops, stock, aypx, VecAYPX_MXP);
  MxpHook(ops, stock, axpby, VecAXPBY_MXP);
  MxpHook(ops, stock, waxpy, VecWAXPY_MXP);
  MxpHook(ops, stock, axpbypcz, VecAXPBYPCZ_MXP);
  MxpHook(ops, stock, maxpy, VecMAXPY_MXP);
  MxpHook(ops, stock, pointwisemult, VecPointwiseMult_MXP);
  MxpHook(ops, stock, pointwisedivide, VecPointwiseDivide_MXP);
  MxpHook(ops, stock, pointwisemax, VecPointwiseMax_MXP);
  MxpHook(ops, stock, pointwisemin, VecPointwiseMin_MXP);
  MxpHook(ops, stock, pointwisemaxabs, VecPointwiseMaxAbs_MXP);
  MxpHook(ops, stock, dot, VecDot_MXP);
  MxpHook(ops, stock, tdot, VecTDot_MXP);
  MxpHook(ops, stock, mdot, VecMDot_MXP);
  MxpHook(ops, stock, mtdot, VecMTDot_MXP);
  MxpHook(ops, stock, dot_local, VecDotLocal_MXP);
  MxpHook(ops, stock, tdot_local, VecTDotLocal_MXP);
  MxpHook(ops, stock, mdot_local, VecMDotLocal_MXP);
  MxpHook(ops, stock, mtdot_local, VecMTDotLocal_MXP);
}

/* All of them, for a narrow vector */
void VecMXPSetOperations(struct _VecOps *ops)
{
  struct _VecOps before = *ops;

  VecMXPHookOperations(ops, &before);
  ops->swap       = before.swap;
  ops->set        = VecSet_MXP;
  ops->scale      = VecScale_MXP;
  ops->shift      = VecShift_MXP;
  ops->reciprocal = VecReciprocal_MXP;
  ops->norm       = VecNorm_MXP;
  ops->norm_local = VecNormLocal_MXP;
  ops->sum        = VecSum_MXP;
}
