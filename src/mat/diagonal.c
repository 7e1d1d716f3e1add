/* MatGetDiagonal(). Without its own copy on the device, stock searches every row on the host, which takes as long as hundreds of products. */
#include "mat.h"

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
