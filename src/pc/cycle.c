/* The multiplicative cycle of multigrid. On every level, x is scale times what PETSc's would be. */
#include "multigrid.h"

typedef struct {
  MxpStage *stage;
  MxpMode   mode;
  double    scale;
} Application;

/* A level during a cycle. Smoothing steps take turns to write two arrays. */
typedef struct {
  MxpLevel *level;
  MxpMode   mode;
  MxpArray  b, x, other;
  PetscBool zero; /* x stands for zero, whatever it holds */
} Visit;

static MxpArray ArrayOf(const MxpLevel *level, MxpMode mode, int which)
{
  return (MxpArray){level->array[which].data, mode == MXP_NARROW ? MxpVectorsFor(level->precision) : MXP_PRECISION_DOUBLE};
}

static PetscErrorCode ToVec(MxpDevice *device, MxpArray from, double scale, Vec to)
{
  MxpOperand operand;

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(device, to, MXP_WRITES, &operand));
  PetscCall(MxpScaleCopy(device, MxpLength(to->map), scale, from, operand.array));
  PetscCall(MxpOperandRestore(&operand));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FromVec(MxpDevice *device, Vec from, double scale, MxpArray to)
{
  MxpOperand operand;

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(device, from, MXP_READS, &operand));
  PetscCall(MxpScaleCopy(device, MxpLength(from->map), scale, operand.array, to));
  PetscCall(MxpOperandRestore(&operand));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The level's vectors then hold b and x. */
static PetscErrorCode SmoothInPETSc(const Application *a, Visit *v, int which)
{
  MxpDevice *device = a->stage->device;
  MxpLevel  *level  = v->level;
  KSP        ksp    = MxpSmoother(level, which);

  PetscFunctionBegin;
  if (which == MXP_DOWN) PetscCall(ToVec(device, v->b, 1, level->b));
  if (!ksp->guess_zero) PetscCall(v->zero ? VecSet(level->x, 0) : ToVec(device, v->x, 1 / a->scale, level->x));
  PetscCall(KSPSolve(ksp, level->b, level->x));
  PetscCall(KSPCheckSolve(ksp, a->stage->pc, level->x));
  PetscCall(FromVec(device, level->x, a->scale, v->x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Residual(const Application *a, const Visit *v, MxpArray r)
{
  MxpLevel *level = v->level;

  PetscFunctionBegin;
  if (level->fused) PetscFunctionReturn(MxpCopyApply(&level->A, v->mode, (MxpProduct){v->x, r, v->b, -1 / a->scale}));
  PetscCall(level->stock->residual(level->stock->A, level->b, level->x, level->r));
  PetscCall(FromVec(a->stage->device, level->r, 1, r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Writes the next iterate over the one before x, which is zero unless it is stored. A diagonal is applied by the product itself. */
static PetscErrorCode Step(const Application *a, const Visit *v, MxpStage *relax, MxpStep step, PetscBool stored)
{
  MxpLevel      *level    = v->level;
  MxpDevice     *device   = a->stage->device;
  const MxpArray previous = stored ? v->other : v->x;
  const double   own = 1 + step.momentum, back = stored ? -step.momentum : 0;

  PetscFunctionBegin;
  if (relax->kind == &MxpDiagonalKind) {
    MxpProduct product = {v->x, v->other, MXP_NO_ARRAY, .relax = {NULL, v->b.data, previous.data, 0, own, back}};
    double     unit;

    MxpDiagonalGet(relax, v->x.precision, &product.relax.d, &unit);
    product.factor        = -step.weight * unit;
    product.relax.bFactor = step.weight * (unit * a->scale);
    PetscCall(MxpCopyApply(&level->A, v->mode, product));
  } else {
    const MxpArray r = ArrayOf(level, v->mode, MXP_LEVEL_RESIDUAL), z = ArrayOf(level, v->mode, MXP_LEVEL_STEP);

    PetscCall(Residual(a, v, r));
    PetscCall(MxpStageApply(relax, v->mode, r, a->scale, z));
    MxpLaunch(device, Combine, &(MxpCombineArgs){{level->length}, v->other, 0, stored ? 3 : 2, {step.weight, own, back}, {z, v->x, previous}});
  }
  PetscCall(MxpLogFlops(device, 6.0 * level->stock->A->rmap->n));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static void Swap(Visit *v)
{
  const MxpArray x = v->x;

  v->x     = v->other;
  v->other = x;
}

static PetscErrorCode Smooth(const Application *a, Visit *v, int which)
{
  MxpLevel      *level = v->level;
  KSP            ksp   = MxpSmoother(level, which);
  MxpStage      *relax = &level->relax[ksp == level->stock->smoothd ? MXP_DOWN : MXP_UP];
  const PetscInt first = v->zero || ksp->guess_zero; /* the first step that needs a product */

  PetscFunctionBegin;
  if (!level->fused) PetscCall(SmoothInPETSc(a, v, which));
  else {
    if (first) PetscCall(MxpStageApply(relax, v->mode, v->b, a->scale * MxpSmootherStep(ksp, 0).weight, v->x));
    for (PetscInt k = first; k < ksp->max_it; k++) {
      const MxpStep step = MxpSmootherStep(ksp, k);

      PetscCall(Step(a, v, relax, step, (PetscBool)(k > first && step.momentum != 0)));
      Swap(v);
    }
  }
  v->zero = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static PetscErrorCode Cycle(const Application *a, MxpLevel *level, MxpArray b, MxpArray x, PetscBool zero)
{
  const PC_MG_Levels *stock = level->stock;
  const MxpMode       mode  = level->precision == MXP_PRECISION_DOUBLE ? MXP_EXACT : a->mode;
  Visit               v     = {level, mode, b, x, ArrayOf(level, mode, MXP_LEVEL_SPARE), zero};
  MxpLevel           *below = level - 1;

  PetscFunctionBegin;
  /* So that the last step writes x */
  if (zero && level->fused && (stock->smoothd->max_it + stock->smoothu->max_it) % 2 == 0) Swap(&v);
  PetscCall(Smooth(a, &v, MXP_DOWN));
  if (!stock->level) PetscFunctionReturn(PETSC_SUCCESS);

  const MxpArray coarseB = ArrayOf(below, a->mode, MXP_LEVEL_B), coarseX = ArrayOf(below, a->mode, MXP_LEVEL_X);
  PetscCall(Residual(a, &v, v.other));
  PetscCall(MxpCopyApply(&level->restriction, mode, (MxpProduct){v.other, coarseB, MXP_NO_ARRAY, 1}));
  for (PetscInt i = 0; i < (stock->level == 1 ? 1 : stock->cycles); i++) PetscCall(Cycle(a, below, coarseB, coarseX, (PetscBool)!i));
  PetscCall(MxpCopyApply(&level->interpolation, mode, (MxpProduct){coarseX, v.x, v.x, 1}));
  PetscCall(Smooth(a, &v, MXP_UP));
  if (v.x.data != x.data) PetscCall(MxpScaleCopy(a->stage->device, level->length, 1, v.x, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpMultigridApply(MxpStage *stage, MxpMode mode, MxpArray b, double scale, MxpArray x)
{
  MxpMultigrid *mg    = stage->data;
  const PC_MG  *stock = stage->pc->data;

  PetscFunctionBegin;
  for (PetscInt i = 0; i < stock->cyclesperpcapply; i++) PetscCall(Cycle(&(Application){stage, mode, scale}, &mg->level[mg->count - 1], b, x, (PetscBool)!i));
  PetscFunctionReturn(PETSC_SUCCESS);
}
