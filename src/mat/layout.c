/* Lays out a block from its pattern. Work on entries runs on the device; work on rows and slices runs here. */
#include "block.h"

PetscErrorCode MxpBlockRelease(MxpBlock *block, int first)
{
  PetscFunctionBegin;
  for (int i = first; i < MXP_BLOCK_BUFFERS; i++) PetscCall(MxpRelease(&block->buffer[i]));
  PetscCall(PetscFree(block->work.room));
  PetscCall(PetscFree(block->work.offsets));
  PetscCall(PetscFree(block->work.slices));
  PetscCall(PetscFree(block->work.order));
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

/* Diagonals need no index, so they pay as long as they add no more than about a third in padding. */
static void MakeRoom(const MxpPacked *m, const MxpCSR *csr, int64_t *room)
{
  room[0] = 0;
  for (int32_t s = 0; s < m->slices; s++) {
    const PetscInt first = s * m->height, end = first + m->height;
    int64_t        width = 0;

    if (end <= m->rows) width = PetscMin((int64_t)(csr->start[end] - csr->start[first]) * 4 / 3 / m->height + 1, MXP_MAX_DIAGONALS);
    room[s + 1] = room[s] + width;
  }
}

/* Leaves the slices, and the offsets of those that are diagonals, on the host. */
static PetscErrorCode FindDiagonals(MxpBlock *block, MxpPattern pattern, const int64_t *room, MxpSlice *slices, int32_t *offsets)
{
  MxpDevice           *device = block->device;
  MxpPacked           *m      = &block->packed;
  MxpFindDiagonalsArgs args   = {.pattern = pattern};

  PetscFunctionBegin;
  PetscCall(MxpShare(device, room, ((size_t)m->slices + 1) * sizeof(*room), &block->buffer[MXP_ROOM], (const void **)&args.room));
  PetscCall(MxpReserve(device, (size_t)room[m->slices] * sizeof(*offsets), &block->buffer[MXP_OFFSETS]));
  PetscCall(MxpZero(&block->buffer[MXP_OFFSETS]));
  PetscCall(MxpReserve(device, (size_t)m->slices * sizeof(*slices), &block->buffer[MXP_SLICE]));
  m->slice     = block->buffer[MXP_SLICE].data;
  args.matrix  = *m;
  args.offsets = block->buffer[MXP_OFFSETS].data;
  MxpLaunch(device, FindDiagonals, &args, m->slices);
  PetscCall(MxpDownload(device, slices, m->slice, block->buffer[MXP_SLICE].bytes));
  PetscCall(MxpDownload(device, offsets, args.offsets, block->buffer[MXP_OFFSETS].bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FindRuns(MxpBlock *block, MxpPattern pattern, MxpSlice *slices)
{
  MxpDevice   *device = block->device;
  MxpPacked   *m      = &block->packed;
  const size_t count  = (size_t)m->slices + m->segments;

  PetscFunctionBegin;
  PetscCall(MxpUploadNew(device, slices, count * sizeof(*slices), &block->buffer[MXP_SLICE]));
  PetscCall(MxpReserve(device, count * sizeof(MxpWindows), &block->buffer[MXP_WINDOW_BASES]));
  m->slice   = block->buffer[MXP_SLICE].data;
  m->windows = block->buffer[MXP_WINDOW_BASES].data;
  MxpLaunch(device, FindRuns, &(MxpFindRunsArgs){*m, pattern, NULL}, (int64_t)count);
  PetscCall(MxpDownload(device, slices, m->slice, count * sizeof(*slices)));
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

static PetscErrorCode LayOutSlices(MxpBlock *block, const MxpCSR *csr, MxpPattern pattern)
{
  const MxpPacked *m    = &block->packed;
  MxpLayoutWork   *work = &block->work;
  MxpFindings      findings;

  PetscFunctionBegin;
  PetscCall(PetscMalloc1(m->slices + 1, &work->room));
  MakeRoom(m, csr, work->room);
  PetscCall(PetscMalloc1(m->slices, &work->slices));
  PetscCall(PetscMalloc1(work->room[m->slices], &work->offsets));
  PetscCall(FindDiagonals(block, pattern, work->room, work->slices, work->offsets));
  PetscCall(MxpArrangeRows(block, csr));
  PetscCall(FindRuns(block, pattern, work->slices));
  PetscCall(MxpPlaceSlices(block, work->slices, work->room, work->offsets));
  PetscCall(MxpUpload(block->device, m->slice, work->slices, block->buffer[MXP_SLICE].bytes));
  PetscCall(PackIndices(block, pattern, &findings));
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
  for (int k = band->width - 1; k >= 0; k--) band->head[k] = k < band->mirrored ? band->head[band->width - 1 - k] + band->offset[k] : (k - band->mirrored) * band->pitch;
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

  PetscFunctionBegin;
  PetscCheck(PetscMax(csr->rows, csr->columns) <= INT32_MAX - (1 << 24), PETSC_COMM_SELF, PETSC_ERR_SUP, "One rank's part of the matrix has too many rows or columns to pack (%" PetscInt_FMT " by %" PetscInt_FMT ")", csr->rows, csr->columns);
  PetscCall(MxpBlockDestroy(block));
  block->device  = device;
  block->entries = csr->start[csr->rows];
  *m             = (MxpPacked){.rows = (int32_t)csr->rows, .columns = (int32_t)csr->columns, .height = height, .slices = (int32_t)MxpDivideUp(csr->rows, height), .block = MxpGuessBlockSize(csr)};
  for (PetscInt row = 0; row < csr->rows; row++) block->filledRows += MxpRowLength(csr, row) > 0;
  if (csr->target) PetscCall(MxpUploadNew(device, csr->target, (size_t)m->rows * sizeof(int32_t), &block->buffer[MXP_TARGET]));
  m->target = block->buffer[MXP_TARGET].data;
  PetscCall(PetscCalloc1(MxpDivideUp(m->rows, MXP_TILE) + 1, &block->firstSegment));
  PetscCall(MxpReserve(device, sizeof(MxpFindings), &block->buffer[MXP_FINDINGS]));
  PetscCall(MxpShare(device, csr->start, ((size_t)m->rows + 1) * sizeof(PetscInt), &block->buffer[MXP_START], &pattern.start));
  if (!pattern.column) PetscCall(MxpShare(device, csr->column, (size_t)block->entries * sizeof(PetscInt), &block->buffer[MXP_COLUMN], &pattern.column));
  PetscCall(LayOutBand(block, csr, pattern));
  if (!m->band.width) PetscCall(LayOutSlices(block, csr, pattern));
  PetscCall(MxpBlockRelease(block, MXP_TEMPORARY));
  PetscFunctionReturn(PETSC_SUCCESS);
}
