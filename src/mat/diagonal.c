/*
  The diagonal, and its blocks. Without its own copy on the device, stock's MatGetDiagonal() searches every row on the host, which takes as long as
  hundreds of products.
*/
#include "mat.h"
#include "sparse.h"

/* Whether the packed copy is the only one on the device, and certain to hold the present values exactly */
static PetscErrorCode ReadsPacked(Mat A, const MxpOperator *op, PetscBool *packed)
{
  Mat blocks[MXP_BLOCKS];

  PetscFunctionBegin;
  *packed = PETSC_FALSE;
  if (!op->valid || op->direct || !op->storage.exact || op->checksum || !op->device->separate || op->state != ((PetscObject)A)->state)
    PetscFunctionReturn(PETSC_SUCCESS);
  if (A->rmap->rstart != A->cmap->rstart || A->rmap->n != A->cmap->n) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGetBlocks(A, blocks));

  const MxpStamp *stamp = &op->stamp[MXP_LOCAL];
  PetscObject     local = (PetscObject)blocks[MXP_LOCAL];
  *packed = (PetscBool)(stamp->id == local->id && stamp->values == local->state && stamp->pattern == blocks[MXP_LOCAL]->nonzerostate && !stamp->deviceColumn);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MatGetDiagonal_MXP(Mat A, Vec diagonal)
{
  Mat_MXP   *mxp;
  MxpOperand out;
  PetscBool  packed;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCall(ReadsPacked(A, &mxp->op, &packed));
  if (!packed || A->factortype || diagonal->map->n != A->rmap->n) {
    PetscCall(mxp->stock.getdiagonal(A, diagonal));
    PetscFunctionReturn(PETSC_SUCCESS);
  }

  const MxpBlock  *block = &mxp->op.block[MXP_LOCAL];
  const MxpPacked *m     = &block->packed;
  const int64_t    slots = (int64_t)m->slices * m->height;
  PetscCall(MxpOperandGet(block->device, diagonal, MXP_WRITES, &out));
  MxpLaunch(block->device, GetDiagonal, &(MxpGetDiagonalArgs){*m, MxpBlockSource(block, PETSC_TRUE), out.array, 0}, slots);
  MxpLaunch(block->device, GetDiagonal, &(MxpGetDiagonalArgs){*m, MxpBlockSource(block, PETSC_TRUE), out.array, slots}, (int64_t)m->segments * m->height);
  PetscCall(MxpOperandRestore(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The matrix stays the same object while its size does, since a PC keeps a pointer into it. */
static PetscErrorCode CutBlocks(MxpDevice *device, Mat local, MxpSparse work[2], Mat *blocks)
{
  const PetscInt rows = local->rmap->n, size = MxpBlockSize(local->rmap);
  PetscScalar   *values;

  PetscFunctionBegin;
  PetscCall(MxpSparseImport(device, local, &work[0], NULL));
  PetscCall(MxpSparseBegin(device, rows, rows, &work[1]));
  PetscCall(MxpSparseReserve(device, (int64_t)rows * size, PETSC_TRUE, &work[1]));
  MxpLaunch(device, CutBlocks, &(MxpCutBlocksArgs){work[0].csr, work[1].csr, (int32_t)size}, (int64_t)rows + 1);
  if (*blocks && ((*blocks)->rmap->n != rows || MxpBlockSize((*blocks)->rmap) != size)) PetscCall(MatDestroy(blocks));
  if (*blocks) {
    PetscCall(MatSeqAIJGetArrayWrite(*blocks, &values));
    PetscCall(MxpDownload(device, values, work[1].csr.values, (size_t)work[1].csr.entries * sizeof(double)));
    PetscCall(MatSeqAIJRestoreArrayWrite(*blocks, &values));
    PetscFunctionReturn(MatFactorClearError(*blocks));
  }
  PetscCall(MatCreate(PETSC_COMM_SELF, blocks));
  PetscCall(MatSetLayouts(*blocks, local->rmap, local->rmap));
  PetscCall(MatSetType(*blocks, MATSEQAIJ));
  PetscCall(MxpSparseExport(device, &work[1].csr, *blocks));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For point-block Jacobi, which inverts on the host, and would otherwise fetch all values from the device */
PetscErrorCode MatGetBlockDiagonal_MXP(Mat A, Mat *diagonal)
{
  Mat       blocks[MXP_BLOCKS];
  Mat_MXP  *mxp;
  MxpSparse work[2] = {0};
  PetscBool cut;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCall(MxpGetBlocks(A, blocks));
  *diagonal = blocks[MXP_LOCAL];
  PetscCall(MxpSparseFits(*diagonal, &cut));
  if (cut && mxp->home->separate && (!mxp->home->gpu || MxpIsOnlyOnDevice(*diagonal)) && (double)A->rmap->n * MxpBlockSize(A->rmap) <= MXP_SPARSE_ENTRIES) {
    const PetscErrorCode code = CutBlocks(mxp->home, *diagonal, work, &mxp->blockDiagonal);

    for (int i = 0; i < 2; i++) PetscCall(MxpSparseDestroy(&work[i]));
    if (code) PetscCall(MatDestroy(&mxp->blockDiagonal));
    PetscCall(code);
    PetscCall(MatSetErrorIfFailure(mxp->blockDiagonal, (*diagonal)->erroriffailure));
    *diagonal = mxp->blockDiagonal;
  }
  PetscCall(PetscObjectReference((PetscObject)*diagonal));
  PetscFunctionReturn(PETSC_SUCCESS);
}
