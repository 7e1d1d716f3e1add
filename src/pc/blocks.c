/* Point-block Jacobi, with fixed or variable sizes: the inverses of the blocks, as a packed matrix. */
#include "copy.h"

/* A block stays exact if rounding its inverse could move the preconditioned block further than this from the identity. */
#define TOLERATED 0.01

enum {
  ROUNDED,
  KEPT,
  PARTS
};

typedef struct {
  Mat      inverse[PARTS]; /* on the host; the first has zeros for the blocks of the second */
  MxpCopy  copy[PARTS];
  PetscInt kept;
} Blocks;

typedef struct {
  PetscInt        count, largest;
  const PetscInt *sizes; /* NULL if all are the largest */
} Partition;

static PetscInt SizeOf(const Partition *p, PetscInt block)
{
  return p->sizes ? p->sizes[block] : p->largest;
}

static PetscErrorCode GetPartition(PC pc, Partition *p)
{
  PetscFunctionBegin;
  *p = (Partition){0};
  if (MxpIsType(pc, PCVPBJACOBI)) {
    PetscCall(MatGetVariableBlockSizes(pc->pmat, &p->count, &p->sizes));
    for (PetscInt k = 0; k < p->count; k++) p->largest = PetscMax(p->largest, p->sizes[k]);
  } else {
    PetscCall(MatGetBlockSize(pc->pmat, &p->largest));
    p->count = pc->pmat->rmap->n / p->largest;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Applied to ones in place j of every block, the PC gives column j of every inverse. The rows are stored one after the other, from start. */
static PetscErrorCode ProbeInverses(PC pc, const Partition *p, const PetscInt start[], PetscScalar values[])
{
  PetscInt columns = p->largest;
  Vec      ones, result;

  PetscFunctionBegin;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &columns, 1, MPIU_INT, MPI_MAX, PetscObjectComm((PetscObject)pc)));
  PetscCall(MatCreateVecs(pc->pmat, &result, &ones));
  for (PetscInt j = 0; j < columns; j++) {
    PetscScalar       *in;
    const PetscScalar *out;

    PetscCall(VecGetArrayWrite(ones, &in));
    for (PetscInt k = 0, row = 0; k < p->count; k++) {
      for (PetscInt i = 0; i < SizeOf(p, k); i++) in[row++] = i == j;
    }
    PetscCall(VecRestoreArrayWrite(ones, &in));
    PetscCall(PCApply(pc, ones, result));
    PetscCall(VecGetArrayRead(result, &out));
    for (PetscInt row = 0; row < result->map->n; row++) {
      if (start[row] + j < start[row + 1]) values[start[row] + j] = out[row];
    }
    PetscCall(VecRestoreArrayRead(result, &out));
  }
  PetscCall(VecDestroy(&ones));
  PetscCall(VecDestroy(&result));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm of |inverse| |block|, which scaling the equations does not change. The block is found again without pivoting, and if that fails this is not finite.
 */
static double Condition(PetscInt size, const PetscScalar inverse[], PetscScalar block[])
{
  double condition = 0;

  for (PetscInt e = 0; e < size * size; e++) block[e] = inverse[e];
  for (PetscInt k = 0; k < size; k++) {
    PetscScalar *pivots = block + (size_t)k * size, scale = 1 / pivots[k];

    pivots[k] = 1;
    for (PetscInt j = 0; j < size; j++) pivots[j] *= scale;
    for (PetscScalar *row = block; row < block + (size_t)size * size; row += size) {
      if (row == pivots) continue;
      scale  = row[k];
      row[k] = 0;
      for (PetscInt j = 0; j < size; j++) row[j] -= scale * pivots[j];
    }
  }
  for (PetscInt i = 0; i < size; i++) {
    double sum = 0;

    for (PetscInt j = 0; j < size; j++) {
      for (PetscInt k = 0; k < size; k++) sum += PetscAbsScalar(inverse[i * size + j] * block[j * size + k]);
    }
    if (!(sum <= condition) && isfinite(condition)) condition = sum;
  }
  return condition;
}

/* A bound on that norm which takes less time, if the inverse is dominated by its diagonal, and else infinity */
static double BoundCondition(PetscInt size, const PetscScalar inverse[])
{
  double others = 0;

  for (PetscInt j = 0; j < size; j++) {
    double column = 0;

    for (PetscInt i = 0; i < size; i++) column += i != j ? PetscAbsScalar(inverse[i * size + j]) : 0;
    others += column / PetscAbsScalar(inverse[j * size + j]);
  }
  return others < 1 ? (1 + others) / (1 - others) : INFINITY;
}

/* Room for the blocks, or for those that are chosen. The caller sets the values. */
static PetscErrorCode CreateMatrix(PetscInt rows, const Partition *p, const PetscBool chosen[], Mat *A)
{
  PetscInt    *start, *column, entries = 0;
  PetscScalar *values;

  PetscFunctionBegin;
  for (PetscInt k = 0; k < p->count; k++) PetscCall(PetscIntCast(entries + (chosen && !chosen[k] ? 0 : (PetscCount)SizeOf(p, k) * SizeOf(p, k)), &entries));
  PetscCall(PetscMalloc((size_t)entries * (sizeof(*values) + sizeof(*column)) + ((size_t)rows + 1) * sizeof(*start), &values));
  column   = (PetscInt *)(values + entries);
  start    = column + entries;
  start[0] = entries = 0;
  for (PetscInt k = 0, first = 0; k < p->count; first += SizeOf(p, k++)) {
    for (PetscInt i = 0; i < SizeOf(p, k); i++) {
      for (PetscInt j = 0; j < SizeOf(p, k) && (!chosen || chosen[k]); j++) column[entries++] = first + j;
      start[first + i + 1] = entries;
    }
  }
  PetscCall(MatCreateSeqAIJWithArrays(PETSC_COMM_SELF, rows, rows, start, column, values, A));
  PetscCall(PetscObjectContainerCompose((PetscObject)*A, "MXPArrays", values, PetscCtxDestroyDefault));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Moves the inverses that must stay exact to a matrix of their own. */
static PetscErrorCode Separate(MxpStage *stage, const Partition *p, PetscScalar values[])
{
  Blocks      *blocks = stage->data;
  PetscBool   *kept;
  PetscScalar *work, *exact, *to;
  const double limit = TOLERATED / MxpRoundoff(stage->values);

  PetscFunctionBegin;
  PetscCall(MatDestroy(&blocks->inverse[KEPT]));
  blocks->kept = 0;
  if (stage->values == MXP_PRECISION_DOUBLE) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscMalloc2(p->count, &kept, (size_t)p->largest * p->largest, &work));
  for (PetscInt k = 0, at = 0; k < p->count; at += SizeOf(p, k) * SizeOf(p, k), k++) {
    kept[k] = (PetscBool) !(BoundCondition(SizeOf(p, k), values + at) <= limit || Condition(SizeOf(p, k), values + at, work) <= limit);
    blocks->kept += kept[k];
  }
  if (blocks->kept) {
    PetscCall(CreateMatrix(stage->pc->pmat->rmap->n, p, kept, &blocks->inverse[KEPT]));
    PetscCall(MatSeqAIJGetArrayWrite(blocks->inverse[KEPT], &exact));
    to = exact;
    for (PetscInt k = 0; k < p->count; k++) {
      for (PetscInt e = 0; e < SizeOf(p, k) * SizeOf(p, k); e++, values++) {
        if (kept[k]) *to++ = *values;
        if (kept[k]) *values = 0;
      }
    }
    PetscCall(MatSeqAIJRestoreArrayWrite(blocks->inverse[KEPT], &exact));
  }
  PetscCall(PetscFree2(kept, work));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool Fits(const MxpCSR *csr, PetscInt rows, const Partition *p)
{
  if (csr->rows != rows) return PETSC_FALSE;
  for (PetscInt k = 0, row = 0; k < p->count; row += SizeOf(p, k++)) {
    if (SizeOf(p, k) && MxpRowLength(csr, row) != SizeOf(p, k)) return PETSC_FALSE;
  }
  return PETSC_TRUE;
}

static PetscErrorCode Extract(MxpStage *stage)
{
  Blocks      *blocks = stage->data;
  Mat         *all    = &blocks->inverse[ROUNDED];
  Partition    p;
  MxpCSR       csr = {0};
  PetscScalar *values;

  PetscFunctionBegin;
  PetscCall(GetPartition(stage->pc, &p));
  if (*all) PetscCall(MxpGetCSR(stage->device, *all, &csr));
  if (*all && !Fits(&csr, stage->pc->pmat->rmap->n, &p)) PetscCall(MatDestroy(all));
  if (!*all) PetscCall(CreateMatrix(stage->pc->pmat->rmap->n, &p, NULL, all));
  PetscCall(MxpGetCSR(stage->device, *all, &csr));
  PetscCall(MatSeqAIJGetArrayWrite(*all, &values));
  PetscCall(ProbeInverses(stage->pc, &p, csr.start, values));
  PetscCall(Separate(stage, &p, values));
  PetscCall(MatSeqAIJRestoreArrayWrite(*all, &values));
  PetscCall(MxpCopyUpdate(&blocks->copy[ROUNDED], stage, *all, PETSC_FALSE, stage->values));
  PetscCall(blocks->kept ? MxpCopyUpdate(&blocks->copy[KEPT], stage, blocks->inverse[KEPT], PETSC_FALSE, MXP_PRECISION_DOUBLE)
                         : MxpCopyDestroy(&blocks->copy[KEPT]));
  stage->bytes = MxpCopyBytes(&blocks->copy[ROUNDED]) + MxpCopyBytes(&blocks->copy[KEPT]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Update(MxpStage *stage, const MxpWish *wish)
{
  PetscBool readable, stale;

  PetscFunctionBegin;
  PetscCall(MxpCanCopy(stage->pc->pmat, stage->device, PETSC_FALSE, &readable));
  if (!readable) stage->obstacle = "the matrix is not AIJ";
  if (!readable) PetscFunctionReturn(PETSC_SUCCESS);
  if (!stage->data) PetscCall(PetscCalloc(sizeof(Blocks), &stage->data));
  PetscCall(MxpStageIsStale(stage, (int)MxpIsType(stage->pc, PCVPBJACOBI), MxpWishFor(wish, 0, MXP_PRECISION_SINGLE), &stale));
  if (stale) PetscCall(Extract(stage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Apply(MxpStage *stage, MxpMode mode, MxpArray b, double scale, MxpArray x)
{
  Blocks *blocks = stage->data;

  PetscFunctionBegin;
  PetscCall(MxpCopyApply(&blocks->copy[ROUNDED], mode, (MxpProduct){b, x, MXP_NO_ARRAY, scale}));
  if (blocks->kept) PetscCall(MxpCopyApply(&blocks->copy[KEPT], MXP_EXACT, (MxpProduct){b, x, x, scale}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode View(const MxpStage *stage, PetscViewer viewer)
{
  PetscInt kept = ((const Blocks *)stage->data)->kept;

  PetscFunctionBegin;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &kept, 1, MPIU_INT, MPI_SUM, PetscObjectComm((PetscObject)stage->pc)));
  PetscCall(PetscViewerASCIIPrintf(viewer, "  blocks kept in double=%" PetscInt_FMT "\n", kept));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpStage *stage)
{
  Blocks *blocks = stage->data;

  PetscFunctionBegin;
  for (int part = 0; part < PARTS; part++) {
    PetscCall(MatDestroy(&blocks->inverse[part]));
    PetscCall(MxpCopyDestroy(&blocks->copy[part]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpStageKind MxpBlocksKind = {PETSC_TRUE, Update, Apply, View, Destroy};
