/* Keeps the packed levels of a multigrid hierarchy up to date. */
#include "multigrid.h"

/* A level with fewer entries a rank stays in a GPU's cache in single, and gains nothing from half. */
#define SHORT_ENTRIES 8e6

static PetscErrorCode DestroyVecs(MxpLevel *level)
{
  PetscFunctionBegin;
  PetscCall(VecDestroy(&level->b));
  PetscCall(VecDestroy(&level->x));
  PetscCall(VecDestroy(&level->r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpStage *stage)
{
  MxpMultigrid *mg = stage->data;

  PetscFunctionBegin;
  for (MxpLevel *level = mg->level; level < mg->level + mg->count; level++) {
    PetscCall(MxpCopyDestroy(&level->A));
    PetscCall(MxpCopyDestroy(&level->interpolation));
    PetscCall(MxpCopyDestroy(&level->restriction));
    for (int s = 0; s < MXP_SMOOTHERS; s++) PetscCall(MxpStageDestroy(&level->relax[s]));
    for (int i = 0; i < MXP_LEVEL_ARRAYS; i++) PetscCall(MxpRelease(&level->array[i]));
    PetscCall(DestroyVecs(level));
  }
  mg->count = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Why PETSc's own cycle must run, or NULL. It is the same on all ranks. */
static PetscErrorCode FindObstacle(const MxpStage *stage, const char **obstacle)
{
  const PC_MG *stock  = stage->pc->data;
  PetscBool    shared = PETSC_TRUE, readable = PETSC_TRUE;

  PetscFunctionBegin;
  if (stock->nlevels < 2 || stock->nlevels > PETSC_MG_MAXLEVELS) *obstacle = "there is one level, or there are too many";
  else if (stock->am != PC_MG_MULTIPLICATIVE || stock->compatibleRelaxation || stock->cyclesperpcapply < 1) *obstacle = "the cycle is not a V or a W";
  else if (stock->stageApply) *obstacle = "the levels are being logged";
  if (*obstacle) PetscFunctionReturn(PETSC_SUCCESS);
  for (PetscInt l = 0; l < stock->nlevels && shared && readable; l++) {
    const PC_MG_Levels *level = stock->levels[l];

    shared = (PetscBool)(level->smoothd && PetscObjectComm((PetscObject)level->smoothd) == PetscObjectComm((PetscObject)stage->pc));
    if (shared && l) PetscCall(MxpCanCopy(level->interpolate, stage->device, PETSC_TRUE, &readable));
    if (shared && l && readable) PetscCall(MxpCanCopy(level->restrct, stage->device, PETSC_TRUE, &readable));
  }
  if (!shared || !readable) *obstacle = "a transfer is not AIJ, or a level is on fewer ranks";
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  Does what a first solve on the level would, and finds out whether the kernels can do the level's work. They leave a null
  space in the smoothers' steps. That changes no residual, and the outer solver takes it out of the result.
*/
static PetscErrorCode Prepare(const MxpStage *stage, MxpLevel *level)
{
  PC_MG_Levels *stock = level->stock;

  PetscFunctionBegin;
  level->fused = (PetscBool)(stock->level > 0 && stock->residual == PCMGResidualDefault);
  for (int s = 0; s < MXP_SMOOTHERS; s++) {
    KSP ksp = MxpSmoother(level, s);

    PetscCall(KSPSetUp(ksp));
    PetscCall(PCSetUp(ksp->pc));
    if (!stock->A) PetscCall(PetscObjectReference((PetscObject)(stock->A = stock->smoothu->pc->mat)));

    const MxpStageKind *kind = MxpStageKindOf(ksp->pc);
    if (!kind || !kind->cheap || ksp->pc->mat != stock->A || (stock->A->nullsp && !stage->pc->mat->nullsp)) level->fused = PETSC_FALSE;
    if (level->fused) PetscCall(MxpSmootherIsKnown(ksp, &level->fused));
    if (level->fused && kind != &MxpDiagonalKind) PetscCall(MxpCanCopy(ksp->pc->pmat, stage->device, PETSC_FALSE, &level->fused));
  }
  if (level->fused) PetscCall(MxpCanCopy(stock->A, stage->device, PETSC_FALSE, &level->fused));
  level->length = MxpLength(stock->A->rmap);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ChoosePrecision(const MxpWish *wish, MxpLevel *level)
{
  const PC_MG_Levels *stock = level->stock;
  PetscBool           few   = PETSC_TRUE;

  PetscFunctionBegin;
  if (level->fused && wish->shorten) PetscCall(MxpHasFewerEntries(stock->A, SHORT_ENTRIES, &few));
  level->precision = level->fused ? MxpWishFor(wish, stock->levels - 1 - stock->level, few ? MXP_PRECISION_SINGLE : MXP_PRECISION_HALF) : MXP_PRECISION_DOUBLE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode UpdateSmoothers(MxpStage *stage, MxpLevel *level, PetscBool *diagonal)
{
  const MxpWish wish = {1, {level->precision}, level->precision};

  PetscFunctionBegin;
  *diagonal = PETSC_TRUE;
  for (int s = 0; s < MXP_SMOOTHERS; s++) {
    MxpStage        *relax  = &level->relax[s];
    const PetscCount before = relax->version;

    if (!level->fused || (s && level->stock->smoothu == level->stock->smoothd)) PetscCall(MxpStageDestroy(relax));
    else PetscCall(MxpStageUpdate(relax, MxpSmoother(level, s)->pc, stage->device, &wish));
    if (relax->kind && relax->kind != &MxpDiagonalKind) *diagonal = PETSC_FALSE;
    stage->version += relax->version - before;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Like the level's own vectors, which belong to its DM if it has one */
static PetscErrorCode UpdateVecs(MxpLevel *level)
{
  Vec       like = level->stock->level ? level->stock->r : level->stock->b;
  PetscBool fits = PETSC_FALSE;

  PetscFunctionBegin;
  if (level->b && !level->fused) fits = (PetscBool)(level->b->map == like->map);
  if (!fits) PetscCall(DestroyVecs(level));
  if (fits || level->fused) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecDuplicate(like, &level->b));
  PetscCall(VecDuplicate(like, &level->x));
  if (level->stock->level) PetscCall(VecDuplicate(like, &level->r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Transfers stay in single: 16 bits would leave rough errors in a smooth correction, with no diagonal to put them back on. */
static PetscErrorCode UpdateLevel(MxpStage *stage, MxpLevel *level)
{
  const PC_MG_Levels *stock     = level->stock;
  const MXPPrecision  transfers = MxpVectorsFor(level->precision);
  const PetscInt      rows      = stock->A->rmap->N;
  PetscBool           diagonal;

  PetscFunctionBegin;
  PetscCall(level->fused ? MxpCopyUpdate(&level->A, stage, stock->A, PETSC_FALSE, level->precision) : MxpCopyDestroy(&level->A));
  if (stock->level) {
    PetscCall(MxpCopyUpdate(&level->interpolation, stage, stock->interpolate, (PetscBool)(stock->interpolate->rmap->N != rows), transfers));
    PetscCall(MxpCopyUpdate(&level->restriction, stage, stock->restrct, (PetscBool)(stock->restrct->rmap->N == rows), transfers));
  }
  PetscCall(UpdateSmoothers(stage, level, &diagonal));
  PetscCall(UpdateVecs(level));
  for (int i = 0; i < MXP_LEVEL_ARRAYS; i++) {
    const PetscBool needed = (PetscBool)(i < MXP_LEVEL_SPARE ? stock->level < stock->levels - 1 : i == MXP_LEVEL_SPARE || !diagonal);

    PetscCall(MxpReserve(stage->device, needed ? (size_t)level->length * sizeof(double) : 0, &level->array[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static size_t BytesOf(const MxpLevel *level)
{
  size_t bytes = MxpCopyBytes(&level->A) + MxpCopyBytes(&level->interpolation) + MxpCopyBytes(&level->restriction);

  for (int s = 0; s < MXP_SMOOTHERS; s++) bytes += level->relax[s].bytes;
  for (int i = 0; i < MXP_LEVEL_ARRAYS; i++) bytes += level->array[i].bytes;
  return bytes;
}

static PetscErrorCode Update(MxpStage *stage, const MxpWish *wish)
{
  const PC_MG *stock = stage->pc->data;
  PetscBool    any   = PETSC_FALSE;

  PetscFunctionBegin;
  if (!stage->data) PetscCall(PetscCalloc(sizeof(MxpMultigrid), &stage->data));

  MxpMultigrid *mg = stage->data;
  PetscCall(FindObstacle(stage, &stage->obstacle));
  if (stage->obstacle || mg->count != stock->nlevels) PetscCall(Destroy(stage));
  if (stage->obstacle) PetscFunctionReturn(PETSC_SUCCESS);
  mg->count = stock->nlevels;
  for (PetscInt l = 0; l < mg->count; l++) {
    mg->level[l].stock = stock->levels[l];
    PetscCall(Prepare(stage, &mg->level[l]));
    any = (PetscBool)(any || mg->level[l].fused);
  }

  /* Most of the time goes into the finest level. */
  const MxpLevel *finest = &mg->level[mg->count - 1];
  if (wish->count ? !any : !finest->fused) {
    stage->obstacle = "only AIJ levels with unmonitored Chebyshev or Richardson smoothers, and Jacobi or point-block Jacobi, have a narrow form";
    PetscFunctionReturn(Destroy(stage));
  }
  stage->values = MXP_PRECISION_DOUBLE;
  stage->bytes  = 0;
  for (MxpLevel *level = mg->level; level <= finest; level++) {
    PetscCall(ChoosePrecision(wish, level));
    PetscCall(UpdateLevel(stage, level));
    if (MxpBits(level->precision) < MxpBits(stage->values)) stage->values = level->precision;
    stage->bytes += BytesOf(level);
  }
  stage->vectors = MxpVectorsFor(finest->precision);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode View(const MxpStage *stage, PetscViewer viewer)
{
  const MxpMultigrid *mg = stage->data;

  PetscFunctionBegin;
  for (PetscInt l = mg->count - 1; l >= 0; l--) {
    const MxpLevel *level   = &mg->level[l];
    double          total[] = {(double)level->length / MXP_PARTS, (double)BytesOf(level)};

    PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, total, 2, MPI_DOUBLE, MPI_SUM, PetscObjectComm((PetscObject)stage->pc)));
    PetscCall(PetscViewerASCIIPrintf(viewer, "  level %" PetscInt_FMT ": %.0f rows, %s%s, %.2f MiB\n", l, total[0], MXPPrecisions[level->precision],
                                     level->fused ? "" : " by PETSc", total[1] / 0x1p20));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpStageKind MxpMultigridKind = {PETSC_FALSE, Update, MxpMultigridApply, View, Destroy};
