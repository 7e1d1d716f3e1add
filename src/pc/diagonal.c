/* Jacobi, in any variant, and no preconditioner at all. */
#include "stage.h"

typedef struct {
  MxpBuffer wide, narrow;
  double    unit;
} Diagonal;

/* Applied to ones, the PC gives its diagonal. */
static PetscErrorCode Extract(MxpStage *stage, Diagonal *d)
{
  MxpDevice  *device = stage->device;
  Vec         ones, result;
  MxpOperand  values;
  MxpMeasures measures;

  PetscFunctionBegin;
  PetscCall(MxpReserve(device, (size_t)stage->length * sizeof(double), &d->wide));
  PetscCall(MxpReserve(device, stage->vectors == MXP_PRECISION_DOUBLE ? 0 : (size_t)stage->length * sizeof(float), &d->narrow));
  PetscCall(MatCreateVecs(stage->pc->pmat, &result, &ones));
  PetscCall(VecSet(ones, 1));
  PetscCall(PCApply(stage->pc, ones, result));
  PetscCall(MxpOperandGet(device, result, MXP_READS, &values));
  PetscCall(MxpMeasure(device, stage->length, values.array, MXP_NO_ARRAY, &measures));
  d->unit = MxpPowerOfTwo(measures.max, -60); /* high in the range of single, since nothing is larger */
  PetscCall(MxpScaleCopy(device, stage->length, 1 / d->unit, values.array, MxpDoubles(d->wide.data)));
  if (d->narrow.data) PetscCall(MxpScaleCopy(device, stage->length, 1 / d->unit, values.array, (MxpArray){d->narrow.data, MXP_PRECISION_SINGLE}));
  PetscCall(MxpOperandRestore(&values));
  PetscCall(VecDestroy(&ones));
  PetscCall(VecDestroy(&result));
  stage->bytes = d->wide.bytes + d->narrow.bytes;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A diagonal is read beside vectors in single, so 16 bits would gain it little. */
static PetscErrorCode Update(MxpStage *stage, const MxpWish *wish)
{
  const PetscBool jacobi = MxpIsType(stage->pc, PCJACOBI);
  PCJacobiType    type   = PC_JACOBI_DIAGONAL;
  PetscBool       stale, absolute = PETSC_FALSE;

  PetscFunctionBegin;
  if (!stage->data) PetscCall(PetscCalloc(sizeof(Diagonal), &stage->data));
  if (jacobi) PetscCall(PCJacobiGetType(stage->pc, &type));
  if (jacobi) PetscCall(PCJacobiGetUseAbs(stage->pc, &absolute));
  PetscCall(MxpStageIsStale(stage, jacobi ? 2 * (int)type + (int)absolute : -1, MxpVectorsFor(MxpWishFor(wish, 0, MXP_PRECISION_SINGLE)), &stale));
  if (stale) PetscCall(Extract(stage, stage->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

void MxpDiagonalGet(const MxpStage *stage, MXPPrecision precision, const void **values, double *unit)
{
  const Diagonal *d = stage->data;

  *values = precision == MXP_PRECISION_DOUBLE ? d->wide.data : d->narrow.data;
  *unit   = d->unit;
}

/* Like the smoothers' products, it reads the diagonal in the precision of the vectors. */
static PetscErrorCode Apply(MxpStage *stage, MxpMode mode, MxpArray b, double scale, MxpArray x)
{
  MxpJacobiArgs args = {{stage->length}, {NULL, x.precision}, b, x};
  double        unit;

  PetscFunctionBegin;
  MxpDiagonalGet(stage, x.precision, (const void **)&args.d.data, &unit);
  args.scale = scale * unit;
  MxpLaunch(stage->device, Jacobi, &args);
  PetscCall(MxpLogFlops(stage->device, 2.0 * (double)stage->length / MXP_PARTS));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpStage *stage)
{
  Diagonal *d = stage->data;

  PetscFunctionBegin;
  PetscCall(MxpRelease(&d->wide));
  PetscCall(MxpRelease(&d->narrow));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpStageKind MxpDiagonalKind = {PETSC_TRUE, Update, Apply, NULL, Destroy};
