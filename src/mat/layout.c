/* Lays out a block from its pattern: as a band if it is one, and otherwise in slices. */
#include "block.h"

PetscErrorCode MxpBlockRelease(MxpBlock *block, int first)
{
  PetscFunctionBegin;
  for (int i = first; i < MXP_BLOCK_BUFFERS; i++) PetscCall(MxpRelease(&block->buffer[i]));
  PetscCall(PetscFree(block->work.room));
  PetscCall(PetscFree(block->work.offsets));
  PetscCall(PetscFree(block->work.slices));
  PetscCall(PetscFree(block->work.segments));
  PetscCall(PetscFree(block->work.segment));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpBlockDestroy(MxpBlock *block)
{
  PetscFunctionBegin;
  PetscCall(MxpBlockRelease(block, 0));
  PetscCall(PetscFree(block->firstSegment));
  *block = (MxpBlock){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PackIndices(MxpBlock *block, MxpPattern pattern, MxpFindings *findings)
{
  const MxpPacked *m      = &block->packed;
  MxpBuffer       *buffer = &block->buffer[MXP_FINDINGS];

  PetscFunctionBegin;
  PetscCall(MxpZero(buffer));
  MxpLaunch(block->device, PackIndices, &(MxpPackIndicesArgs){*m, pattern, buffer->data}, ((int64_t)m->slices + m->segments) * m->height);
  PetscCall(MxpDownload(block->device, findings, buffer->data, sizeof(*findings)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the main diagonal first among the heads, no mirrored one starts before them. */
static PetscBool HasSymmetricOffsets(const MxpBand *band)
{
  if (band->width % 2 == 0) return PETSC_FALSE;
  for (int k = 0; k < band->width; k++) {
    if (band->offset[k] != -band->offset[band->width - 1 - k]) return PETSC_FALSE;
  }
  return PETSC_TRUE;
}

void MxpBlockSetMirrored(MxpBlock *block, PetscBool mirrored)
{
  MxpBand *band = &block->packed.band;

  band->mirrored   = mirrored ? band->width / 2 : 0;
  block->headCount = (band->width - band->mirrored) * band->pitch;
  block->tailCount = band->width * band->pitch;
  for (int k = band->width - 1; k >= 0; k--)
    band->head[k] = k < band->mirrored ? band->head[band->width - 1 - k] + band->offset[k] : (k - band->mirrored) * band->pitch;
}

/* Leaves the band's width 0 if the matrix is not one. Halving the heads pays for more padding. */
static PetscErrorCode LayOutBand(MxpBlock *block, const MxpCSR *csr, MxpPattern pattern)
{
  MxpPacked  *m         = &block->packed;
  MxpBand    *band      = &m->band;
  PetscBool   symmetric = PETSC_FALSE;
  MxpFindings findings;

  PetscFunctionBegin;
  if (!csr->target) MxpGuessBand(csr, band);
  if (HasSymmetricOffsets(band)) PetscCall(MxpGuessSymmetric(block->device, csr, &symmetric));
  if ((double)band->width * m->rows > (symmetric ? 1.6 : 1.34) * (double)block->entries) band->width = 0;
  if (!band->width) PetscFunctionReturn(PETSC_SUCCESS);

  /* The extra keeps the diagonals out of each other's cache sets. */
  band->pitch = MxpDivideUp(m->rows, 1024) * 1024 + 192;
  PetscCall(MxpReserve(block->device, (size_t)MxpDivideUp(band->width, 8) * m->rows, &block->buffer[MXP_PRESENT]));
  m->present = block->buffer[MXP_PRESENT].data;
  PetscCall(PackIndices(block, pattern, &findings));
  if (findings.offBand) band->width = 0;
  MxpBlockSetMirrored(block, symmetric);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Replaces whatever the block held. */
PetscErrorCode MxpBlockLayOut(MxpBlock *block, MxpDevice *device, const MxpCSR *csr)
{
  MxpPacked *m       = &block->packed;
  const int  height  = device->queue.height;
  MxpPattern pattern = {.column = csr->deviceColumn, .indexBytes = sizeof(PetscInt)};
  PetscInt   filled  = 0;

  PetscFunctionBegin;
  PetscCheck(PetscMax(csr->rows, csr->columns) <= INT32_MAX - (1 << 24), PETSC_COMM_SELF, PETSC_ERR_SUP,
             "One rank's part of the matrix has too many rows or columns to pack (%" PetscInt_FMT " by %" PetscInt_FMT ")", csr->rows, csr->columns);
  PetscCall(MxpBlockDestroy(block));
  block->device  = device;
  block->entries = csr->start[csr->rows];
  *m             = (MxpPacked){.rows    = (int32_t)csr->rows,
                               .columns = (int32_t)csr->columns,
                               .height  = height,
                               .slices  = (int32_t)MxpDivideUp(csr->rows, height),
                               .block   = MxpGuessBlockSize(csr),
                               .length  = (int32_t)(block->entries / PetscMax(csr->rows, 1))};
  for (PetscInt row = 0; row < csr->rows; row++) filled += MxpRowLength(csr, row) > 0;
  block->filledRows = filled;
  if (csr->target) PetscCall(MxpUploadNew(device, csr->target, (size_t)m->rows * sizeof(int32_t), &block->buffer[MXP_TARGET]));
  m->target = block->buffer[MXP_TARGET].data;
  PetscCall(PetscCalloc1(MxpDivideUp(m->rows, MXP_TILE) + 1, &block->firstSegment));
  PetscCall(MxpReserve(device, sizeof(MxpFindings), &block->buffer[MXP_FINDINGS]));
  PetscCall(MxpShare(device, csr->start, ((size_t)m->rows + 1) * sizeof(PetscInt), &block->buffer[MXP_START], &pattern.start));
  if (!pattern.column) PetscCall(MxpShare(device, csr->column, (size_t)block->entries * sizeof(PetscInt), &block->buffer[MXP_COLUMN], &pattern.column));
  PetscCall(LayOutBand(block, csr, pattern));
  if (!m->band.width) {
    MxpFindings findings;

    PetscCall(MxpLayOutSlices(block, csr, pattern));
    PetscCall(PackIndices(block, pattern, &findings));
  }
  PetscCall(MxpBlockRelease(block, MXP_TEMPORARY));
  PetscFunctionReturn(PETSC_SUCCESS);
}
