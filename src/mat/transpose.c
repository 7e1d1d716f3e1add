/* Transposes a sequential matrix on a device. MatTranspose() would bring the values to the host, and take ten times as long. */
#include <petsc/private/matimpl.h>
#include "sparse.h"

/* Sorting a column on a GPU takes the square of its length. It may take so much for each entry, and so much more. */
#define LONG_COLUMNS 1024
#define SHORT_SORT   0x1p33

typedef struct {
  MxpBuffer cursor, arrived;
  PetscInt *start; /* of the columns, on the host */
} Work;

static PetscErrorCode Clear(Work *w)
{
  PetscFunctionBegin;
  PetscCall(MxpRelease(&w->cursor));
  PetscCall(MxpRelease(&w->arrived));
  PetscCall(PetscFree(w->start));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Finds where the columns start. With a flag, it also says whether they are short enough. */
static PetscErrorCode Count(MxpDevice *device, const MxpRows *from, MxpSparse *to, Work *w, PetscBool *sortable)
{
  int64_t entries;
  double  sorting = 0;

  PetscFunctionBegin;
  PetscCall(MxpSparseBegin(device, from->columns, from->rows, to));
  MxpLaunch(device, ListRows, &(MxpListRowsArgs){*from, .cursor = to->csr.start}, from->rows);
  PetscCall(MxpSparseSumStarts(device, to, &entries));
  if (!sortable) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscMalloc1((size_t)from->columns + 1, &w->start));
  PetscCall(MxpDownloadIndices(device, w->start, to->csr.start, (int64_t)from->columns + 1));
  for (PetscInt column = 0; column < from->columns; column++) sorting += PetscSqr((double)(w->start[column + 1] - w->start[column]));
  *sortable = (PetscBool)(sorting <= LONG_COLUMNS * (double)entries + SHORT_SORT);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Fill(MxpDevice *device, MxpTransposeArgs args, Work *w)
{
  PetscFunctionBegin;
  PetscCall(MxpReserve(device, (size_t)args.from.columns * sizeof(int32_t), &w->cursor));
  PetscCall(MxpReserve(device, (size_t)args.from.entries * sizeof(int32_t), &w->arrived));
  PetscCall(MxpZero(&w->cursor));
  args.cursor  = w->cursor.data;
  args.arrived = w->arrived.data;
  MxpLaunch(device, ListRows, &args, args.from.rows);
  MxpLaunch(device, Transpose, &args, args.from.rows);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Transpose(MxpDevice *device, const MxpRows *from, MxpSparse *to, Work *w, PetscBool *done)
{
  PetscFunctionBegin;
  PetscCall(Count(device, from, to, w, done));
  if (done && !*done) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpSparseReserve(device, from->entries, (PetscBool)(from->values != NULL), to));
  PetscCall(Fill(device, (MxpTransposeArgs){*from, to->csr, .indexWords = 1}, w));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With a flag, it is not done if that would take too long. */
PetscErrorCode MxpSparseTranspose(MxpDevice *device, const MxpRows *from, MxpSparse *to, PetscBool *done)
{
  Work w = {0};

  PetscFunctionBegin;
  const PetscErrorCode code = Transpose(device, from, to, &w, done);
  PetscCall(Clear(&w));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Pack(MxpBlock *block, MxpDevice *device, Mat A, MxpStorage storage, MxpSparse m[2], Work *w, PetscBool *done)
{
  const MxpRows *from = &m[0].csr;
  MxpRows       *to   = &m[1].csr;

  PetscFunctionBegin;
  PetscCall(MxpSparseImport(device, A, &m[0], NULL));
  if (from->entries) PetscCall(Count(device, from, &m[1], w, done));
  if (!*done) PetscFunctionReturn(PETSC_SUCCESS);

  MxpCSR transpose = {to->rows, to->columns, w->start, .block = MxpBlockSize(A->rmap) <= MXP_MAX_BLOCK ? (int)MxpBlockSize(A->rmap) : 1};
  PetscCall(MxpBlockBegin(block, device, &transpose));
  PetscCall(MxpReserve(device, (size_t)from->entries * sizeof(PetscInt), &block->buffer[MXP_COLUMN]));
  PetscCall(MxpReserve(device, (size_t)from->entries * sizeof(double), &block->buffer[MXP_VALUES]));
  PetscCall(MxpZero(&block->buffer[MXP_COLUMN]));
  to->column       = block->buffer[MXP_COLUMN].data;
  to->values       = block->buffer[MXP_VALUES].data;
  transpose.values = block->buffer[MXP_VALUES].data;
  block->staged    = PETSC_TRUE;
  PetscCall(Fill(device, (MxpTransposeArgs){*from, *to, .indexWords = 1 + PetscDefined(USE_64BIT_INDICES)}, w));
  PetscCall(MxpBlockLayOut(block, &transpose));
  PetscCall(MxpBlockSetValues(block, &transpose, storage, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Packs the transpose. The operator does not follow later changes of the matrix. If this is not done, it is empty. */
PetscErrorCode MxpOperatorSetTranspose(MxpOperator *op, MxpDevice *device, Mat A, MxpStorage storage, PetscBool *done)
{
  const PetscCount packs = op->packs;
  MxpSparse        m[2]  = {0};
  Work             w     = {0};
  PetscBool        fits, packed = PETSC_FALSE;

  PetscFunctionBegin;
  *done = PETSC_FALSE;
  PetscCall(MxpOperatorDestroy(op));
  op->packs = packs;
  PetscCall(PetscObjectBaseTypeCompare((PetscObject)A, MATSEQAIJ, &fits));
  if (fits) PetscCall(MxpSparseFits(A, &fits));
  if (!fits || !device->separate) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscLogEventBegin(MXP_Pack, A, 0, 0, 0));

  const PetscErrorCode code = Pack(&op->block[MXP_LOCAL], device, A, storage, m, &w, &packed);
  for (int i = 0; i < 2; i++) PetscCall(MxpSparseDestroy(&m[i]));
  PetscCall(Clear(&w));
  PetscCall(code);
  PetscCall(PetscLogEventEnd(MXP_Pack, A, 0, 0, 0));
  op->device         = device;
  op->storage        = storage;
  op->packs += *done = packed;
  PetscFunctionReturn(PETSC_SUCCESS);
}
