/* Lays out a block from its pattern: as a band if it is one, and otherwise in slices or rows. */
#include "block.h"

/* Rows or columns of a block. Kernels index them with 32 bits, and need room for padding. */
#define MOST_INDICES (INT32_MAX - (1 << 24))

PetscErrorCode MxpBlockRelease(MxpBlock *block, int first)
{
  PetscFunctionBegin;
  for (int i = first; i < MXP_BLOCK_BUFFERS; i++) PetscCall(MxpRelease(&block->buffer[i]));
  PetscCall(PetscFree(block->work.room));
  PetscCall(PetscFree(block->work.offsets));
  PetscCall(PetscFree(block->work.slices));
  PetscCall(PetscFree(block->work.segments));
  PetscCall(PetscFree(block->work.segment));
  PetscCall(PetscFree(block->work.bundle));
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

/* PETSc's copy on the device if there is one, and otherwise one that lasts until its buffer is released */
static PetscErrorCode ShareIndices(MxpBlock *block, const PetscInt *host, const PetscInt *onDevice, int64_t count, MxpBuffer *buffer, const void **shared)
{
  PetscFunctionBegin;
  *shared = onDevice ? onDevice : buffer->data;
  if (onDevice) PetscCall(MxpRelease(buffer));
  if (!*shared) PetscCall(MxpShare(block->device, host, (size_t)count * sizeof(PetscInt), buffer, shared));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lets kernels read the starts of the rows, and perhaps the columns. */
PetscErrorCode MxpSharePattern(MxpBlock *block, const MxpCSR *csr, PetscBool columns, MxpPattern *pattern)
{
  const PetscBool sameRows = (PetscBool)(!csr->target && block->filledRows == csr->rows);

  PetscFunctionBegin;
  *pattern = (MxpPattern){.indexBytes = sizeof(PetscInt)};
  PetscCall(ShareIndices(block, csr->start, sameRows ? csr->deviceStart : NULL, (int64_t)csr->rows + 1, &block->buffer[MXP_START], &pattern->start));
  if (columns) PetscCall(ShareIndices(block, csr->column, csr->deviceColumn, block->entries, &block->buffer[MXP_COLUMN], &pattern->column));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Only a band can have something to find. */
static PetscErrorCode PackIndices(MxpBlock *block, MxpPattern pattern, MxpFindings *findings)
{
  const MxpPacked *m      = &block->packed;
  MxpBuffer       *buffer = &block->buffer[MXP_FINDINGS];

  PetscFunctionBegin;
  if (findings) PetscCall(MxpZero(buffer));
  MxpLaunch(block->device, PackIndices, &(MxpPackIndicesArgs){*m, pattern, buffer->data}, ((int64_t)m->slices + m->segments) * m->height);
  if (findings) PetscCall(MxpDownload(block->device, findings, buffer->data, sizeof(*findings)));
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
  if (!csr->target && !csr->block) MxpGuessBand(csr, band);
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

static void SurveyRows(MxpBlock *block, const MxpCSR *csr)
{
  const PetscInt ordinary = PetscMin(PetscMax(MXP_SHORT_ROW, 3 * block->packed.length), MXP_WIDEST(csr->rows));
  PetscInt       filled = 0, longest = 0, longEntries = 0;

  for (PetscInt row = 0; row < csr->rows; row++) {
    const PetscInt length = MxpRowLength(csr, row);

    filled += length > 0;
    longest = PetscMax(longest, length);
    longEntries += length > ordinary ? length : 0;
  }
  block->filledRows  = filled;
  block->longest     = longest;
  block->longEntries = longEntries;
}

PetscErrorCode MxpCheckLimit(const char what[], int64_t count, int64_t limit)
{
  char message[256];

  if (count <= limit) return PETSC_SUCCESS;
  (void)snprintf(message, sizeof(message), "One rank's part of the matrix has %lld %s, and petsc-mxp can index at most %lld. Use more ranks", (long long)count,
                 what, (long long)limit);
  return MxpFailAlone(PETSC_ERR_SUP, message);
}

/* Replaces whatever the block held with a new pattern. */
PetscErrorCode MxpBlockBegin(MxpBlock *block, MxpDevice *device, const MxpCSR *csr)
{
  MxpPacked *m      = &block->packed;
  const int  height = device->queue.height;

  PetscFunctionBegin;
  PetscCall(MxpCheckLimit("rows", csr->rows, MOST_INDICES));
  PetscCall(MxpCheckLimit("columns", csr->columns, MOST_INDICES));
  PetscCall(MxpBlockDestroy(block));
  block->device  = device;
  block->entries = csr->start[csr->rows];
  *m             = (MxpPacked){.rows    = (int32_t)csr->rows,
                               .columns = (int32_t)csr->columns,
                               .height  = height,
                               .slices  = (int32_t)MxpDivideUp(csr->rows, height),
                               .length  = (int32_t)(block->entries / PetscMax(csr->rows, 1))};
  SurveyRows(block, csr);
  if (csr->target) PetscCall(MxpUploadNew(device, csr->target, (size_t)m->rows * sizeof(int32_t), &block->buffer[MXP_TARGET]));
  m->target = block->buffer[MXP_TARGET].data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Once, after MxpBlockBegin() */
PetscErrorCode MxpBlockLayOut(MxpBlock *block, const MxpCSR *csr)
{
  MxpPacked *m = &block->packed;
  MxpPattern pattern;

  PetscFunctionBegin;
  m->block = csr->block ? csr->block : MxpGuessBlockSize(csr);
  PetscCall(PetscCalloc1(MxpDivideUp(m->rows, MXP_TILE) + 1, &block->firstSegment));
  PetscCall(MxpReserve(block->device, sizeof(MxpFindings), &block->buffer[MXP_FINDINGS]));
  PetscCall(MxpSharePattern(block, csr, PETSC_TRUE, &pattern));
  PetscCall(LayOutBand(block, csr, pattern));
  if (!m->band.width && MxpPrefersRows(block)) {
    PetscCall(MxpRelease(&block->buffer[MXP_PRESENT]));
    PetscCall(MxpLayOutRows(block, csr, m));
    block->headCount = block->tailCount = block->entries;
  } else if (!m->band.width) {
    PetscCall(MxpLayOutSlices(block, csr, pattern));
    PetscCall(PackIndices(block, pattern, NULL));
  }
  if (!m->bundles) PetscCall(MxpRelease(&block->buffer[MXP_COLUMN]));
  PetscCall(MxpBlockRelease(block, MXP_TEMPORARY));
  PetscFunctionReturn(PETSC_SUCCESS);
}
