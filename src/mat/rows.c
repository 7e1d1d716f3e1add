/* Blocks that stay in rows: those that are not packed yet, and those whose rows differ too much in length for slices. */
#include "block.h"

/* A row belongs to one block of threads, which must not be left working long after the others. */
static PetscBool FitsRows(const MxpBlock *block)
{
  return (PetscBool)(block->longest <= (int64_t)4 * MXP_BUNDLE + block->entries / 512);
}

/* Long rows cost slices padding and a second launch. That pays only for a few of them in a large matrix, or on a CPU, which gathers faster from slices. */
PetscBool MxpPrefersRows(const MxpBlock *block)
{
  return (PetscBool)(block->device->separate && FitsRows(block) && block->longEntries > (block->entries > MXP_STAGED_ENTRIES ? block->entries / 50 : 0));
}

/* As far on as a bundle that begins at this row can end */
static PetscInt EndOfBundle(const MxpCSR *csr, PetscInt first)
{
  PetscInt end = first + 1;

  for (PetscInt step = MXP_TILE / 2; step; step /= 2) {
    if (end + step <= csr->rows && csr->start[end + step] - csr->start[first] / MXP_BUNDLE_LINE * MXP_BUNDLE_LINE <= MXP_BUNDLE) end += step;
  }
  return end;
}

/* Gives the matrix the block's bundles, which are made once. */
PetscErrorCode MxpLayOutRows(MxpBlock *block, const MxpCSR *csr, MxpPacked *m)
{
  MxpBuffer *buffer = &block->buffer[MXP_BUNDLES];
  size_t     count  = 0;

  PetscFunctionBegin;
  if (!buffer->data) {
    /* A bundle that is not full of rows has, with the next, more entries than one holds. */
    PetscCall(PetscMalloc1(csr->rows / MXP_TILE + 2 * block->entries / (MXP_BUNDLE - MXP_BUNDLE_LINE) + 2, &block->work.bundle));
    for (PetscInt row = 0; row < csr->rows; row = EndOfBundle(csr, row)) block->work.bundle[count++] = (MxpBundle){csr->start[row], (int32_t)row};
    block->work.bundle[count++] = (MxpBundle){block->entries, (int32_t)csr->rows};
    PetscCall(MxpUploadNew(block->device, block->work.bundle, count * sizeof(MxpBundle), buffer));
    PetscCall(PetscFree(block->work.bundle));
  }
  m->bundle  = buffer->data;
  m->bundles = (int32_t)(buffer->bytes / sizeof(MxpBundle)) - 1;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A copy of a large matrix from the host would stand beside the packed one, and so raise the peak of memory. */
PetscBool MxpBlockCanBeDirect(const MxpBlock *block, const MxpCSR *csr)
{
  return (PetscBool)(FitsRows(block) && (csr->deviceColumn || (block->device->separate && block->entries <= MXP_STAGED_ENTRIES)));
}

PetscErrorCode MxpBlockSetDirect(MxpBlock *block, const MxpCSR *csr)
{
  const MxpPacked *packed = &block->packed;
  MxpPacked       *m      = &block->direct;
  const void      *values = csr->values;

  PetscFunctionBegin;
  *m = (MxpPacked){.rows      = packed->rows,
                   .columns   = packed->columns,
                   .height    = packed->height,
                   .target    = packed->target,
                   .precision = MXP_PRECISION_DOUBLE,
                   .tailKind  = MXP_TAIL_DOUBLE,
                   .scale     = 1};
  PetscCall(MxpLayOutRows(block, csr, m));
  PetscCall(MxpSharePattern(block, csr, PETSC_TRUE, &m->csr));
  if (csr->deviceColumn) PetscCall(MxpRelease(&block->buffer[MXP_VALUES]));
  else PetscCall(MxpShare(block->device, csr->values, (size_t)block->entries * sizeof(PetscScalar), &block->buffer[MXP_VALUES], &values));
  block->staged = (PetscBool)!csr->deviceColumn;
  m->tails      = (void *)values;
  PetscFunctionReturn(PETSC_SUCCESS);
}
