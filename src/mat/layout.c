/* Lays out a block from its pattern. Work on entries runs on the device; work on rows and slices runs here. */
#include "block.h"

#define MAX_DIAGONALS 192

PetscErrorCode MxpBlockRelease(MxpBlock *block, int first)
{
  PetscFunctionBegin;
  for (int i = first; i < MXP_BLOCK_BUFFERS; i++) PetscCall(MxpRelease(&block->buffer[i]));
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

    if (end <= m->rows) width = PetscMin((int64_t)(csr->start[end] - csr->start[first]) * 4 / 3 / m->height + 1, MAX_DIAGONALS);
    room[s + 1] = room[s] + width;
  }
}

/* Leaves the slices, and the offsets of those that are diagonals, on the host. */
static PetscErrorCode FindDiagonals(MxpBlock *block, MxpPattern pattern, PetscBool mirror, const int64_t *room, MxpSlice *slices, int32_t *offsets)
{
  MxpDevice           *device = block->device;
  MxpPacked           *m      = &block->packed;
  MxpFindDiagonalsArgs args   = {.pattern = pattern, .mirror = mirror};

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
  MxpLaunch(device, FindRuns, &(MxpFindRunsArgs){*m, pattern}, (int64_t)count);
  PetscCall(MxpDownload(device, slices, m->slice, count * sizeof(*slices)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Replaces whatever the block held. With mirror, the values had better be symmetric, or setting them lays it out again. */
PetscErrorCode MxpBlockLayOut(MxpBlock *block, MxpDevice *device, const MxpCSR *csr, PetscBool mirror)
{
  MxpPacked *m       = &block->packed;
  const int  height  = device->queue.height;
  MxpPattern pattern = {.column = csr->deviceColumn, .indexBytes = sizeof(PetscInt)};
  MxpSlice  *slices;
  int64_t   *room;
  int32_t   *offsets;

  PetscFunctionBegin;
  PetscCheck(PetscMax(csr->rows, csr->columns) <= INT32_MAX - (1 << 20), PETSC_COMM_SELF, PETSC_ERR_SUP, "One rank's part of the matrix has too many rows or columns to pack (%" PetscInt_FMT " by %" PetscInt_FMT ")", csr->rows, csr->columns);
  PetscCall(MxpBlockDestroy(block));
  block->device  = device;
  block->entries = csr->start[csr->rows];
  *m             = (MxpPacked){.rows = (int32_t)csr->rows, .columns = (int32_t)csr->columns, .height = height, .slices = (int32_t)MxpDivideUp(csr->rows, height), .block = MxpGuessBlockSize(csr)};
  for (PetscInt row = 0; row < csr->rows; row++) block->filledRows += MxpRowLength(csr, row) > 0;
  if (csr->target) PetscCall(MxpUploadNew(device, csr->target, (size_t)m->rows * sizeof(int32_t), &block->buffer[MXP_TARGET]));
  m->target = block->buffer[MXP_TARGET].data;
  PetscCall(MxpShare(device, csr->start, ((size_t)m->rows + 1) * sizeof(PetscInt), &block->buffer[MXP_START], &pattern.start));
  if (!pattern.column) PetscCall(MxpShare(device, csr->column, (size_t)block->entries * sizeof(PetscInt), &block->buffer[MXP_COLUMN], &pattern.column));

  PetscCall(PetscMalloc1(m->slices + 1, &room));
  MakeRoom(m, csr, room);
  PetscCall(PetscMalloc1(m->slices, &slices));
  PetscCall(PetscMalloc1(room[m->slices], &offsets));
  PetscCall(FindDiagonals(block, pattern, mirror, room, slices, offsets));
  PetscCall(MxpArrangeRows(block, csr, &slices));
  PetscCall(FindRuns(block, pattern, slices));
  PetscCall(MxpPlaceSlices(block, slices, room, offsets, mirror));
  PetscCall(MxpUpload(device, m->slice, slices, block->buffer[MXP_SLICE].bytes));
  MxpLaunch(device, PackIndices, &(MxpPackIndicesArgs){*m, pattern}, ((int64_t)m->slices + m->segments) * height);
  MxpLaunch(device, MarkPresent, &(MxpMarkPresentArgs){*m, pattern}, m->slices);
  PetscCall(MxpBlockRelease(block, MXP_TEMPORARY));
  PetscCall(PetscFree(room));
  PetscCall(PetscFree(slices));
  PetscCall(PetscFree(offsets));
  PetscFunctionReturn(PETSC_SUCCESS);
}
