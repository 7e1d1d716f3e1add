/* Lays out a block in slices. Work on entries and rows runs on the device; work on whole slices runs here. */
#include <petsc/private/hashmapi.h>
#include "block.h"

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

/* Finds the slices that are diagonals and arranges the rows of the others. Leaves the slices and their offsets on the host. */
static PetscErrorCode ShapeSlices(MxpBlock *block, MxpPattern pattern, int *flags)
{
  MxpDevice           *device = block->device;
  MxpPacked           *m      = &block->packed;
  MxpBuffer           *buffer = block->buffer;
  MxpLayoutWork       *work   = &block->work;
  MxpFindDiagonalsArgs args   = {.pattern = pattern};
  PetscBool            any    = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(MxpShare(device, work->room, ((size_t)m->slices + 1) * sizeof(int64_t), &buffer[MXP_ROOM], (const void **)&args.room));
  PetscCall(MxpReserve(device, (size_t)work->room[m->slices] * sizeof(int32_t), &buffer[MXP_OFFSETS]));
  PetscCall(MxpReserve(device, (size_t)m->slices * sizeof(MxpSlice), &buffer[MXP_SLICE]));
  PetscCall(MxpReserve(device, (size_t)m->slices * m->height, &buffer[MXP_ORDER]));
  PetscCall(MxpReserve(device, ((size_t)m->rows + 1) * sizeof(int32_t), &buffer[MXP_FIRST_SEGMENT]));
  PetscCall(MxpZero(&buffer[MXP_OFFSETS]));
  PetscCall(MxpZero(&buffer[MXP_FIRST_SEGMENT]));
  m->slice        = buffer[MXP_SLICE].data;
  m->order        = buffer[MXP_ORDER].data;
  m->firstSegment = buffer[MXP_FIRST_SEGMENT].data;
  args.matrix     = *m;
  args.offsets    = buffer[MXP_OFFSETS].data;
  MxpLaunch(device, FindDiagonals, &args, m->slices);
  MxpLaunch(device, Arrange, &(MxpArrangeArgs){*m, pattern}, MxpDivideUp(m->rows, MXP_TILE));
  PetscCall(PetscMalloc1(m->slices, &work->slices));
  PetscCall(MxpDownload(device, work->slices, m->slice, buffer[MXP_SLICE].bytes));
  *flags = 0;
  for (int32_t s = 0; s < m->slices; s++) {
    *flags |= work->slices[s].flags;
    if (work->slices[s].form == MXP_FORM_DIAGONALS) any = PETSC_TRUE;
  }
  if (any) {
    PetscCall(PetscMalloc1(work->room[m->slices], &work->offsets));
    PetscCall(MxpDownload(device, work->offsets, args.offsets, buffer[MXP_OFFSETS].bytes));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Appends the segments to the slices. */
static PetscErrorCode AddSegments(MxpBlock *block, const MxpCSR *csr)
{
  MxpPacked     *m    = &block->packed;
  MxpLayoutWork *work = &block->work;
  const int64_t  size = (int64_t)MXP_SEGMENT_WIDTH * m->height;
  int32_t        next = 0;

  PetscFunctionBegin;
  PetscCall(PetscMalloc1((size_t)m->rows + 1, &work->segments));
  PetscCall(MxpDownload(block->device, work->segments, m->firstSegment, block->buffer[MXP_FIRST_SEGMENT].bytes));
  for (int32_t row = 0; row < m->rows; row++) m->segments += work->segments[row];
  PetscCall(PetscRealloc((size_t)(m->slices + m->segments) * sizeof(MxpSlice), &work->slices));
  PetscCall(PetscMalloc1(m->segments, &work->segment));
  for (int32_t row = 0; row <= m->rows; row++) {
    const int32_t count = work->segments[row];

    work->segments[row] = next;
    for (int32_t j = 0; j < count; j++, next++) {
      const int64_t start = csr->start[row] + j * size, entries = PetscMin(size, csr->start[row + 1] - start);

      work->segment[next]            = (MxpSegment){start, (int32_t)entries, row};
      work->slices[m->slices + next] = (MxpSlice){.width = (uint16_t)MxpDivideUp(entries, m->height), .block = 1, .form = MXP_FORM_COLUMNS};
    }
  }
  for (int64_t tile = 0; tile <= MxpDivideUp(m->rows, MXP_TILE); tile++) block->firstSegment[tile] = work->segments[PetscMin(tile * MXP_TILE, m->rows)];
  PetscCall(MxpUploadNew(block->device, work->segment, (size_t)m->segments * sizeof(MxpSegment), &block->buffer[MXP_SEGMENT]));
  PetscCall(MxpUploadNew(block->device, work->segments, ((size_t)m->rows + 1) * sizeof(int32_t), &block->buffer[MXP_FIRST_SEGMENT]));
  PetscCall(MxpReserve(block->device, (size_t)m->segments * sizeof(MxpScalar), &block->buffer[MXP_SEGMENT_SUM]));
  m->segment    = block->buffer[MXP_SEGMENT].data;
  m->segmentSum = block->buffer[MXP_SEGMENT_SUM].data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FindRuns(MxpBlock *block, MxpPattern pattern, MxpSlice *slices)
{
  MxpDevice   *device = block->device;
  MxpPacked   *m      = &block->packed;
  const size_t count  = (size_t)m->slices + m->segments;
  const int    team   = device->gpu ? m->height : 1;

  PetscFunctionBegin;
  PetscCall(MxpUploadNew(device, slices, count * sizeof(*slices), &block->buffer[MXP_SLICE]));
  PetscCall(MxpReserve(device, count * sizeof(MxpWindows), &block->buffer[MXP_WINDOW_BASES]));
  m->slice   = block->buffer[MXP_SLICE].data;
  m->windows = block->buffer[MXP_WINDOW_BASES].data;
  MxpLaunch(device, FindRuns, &(MxpFindRunsArgs){*m, pattern, team}, (int64_t)count * team);
  PetscCall(MxpDownload(device, slices, m->slice, count * sizeof(*slices)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Equal lists of offsets are stored once. */
typedef struct {
  int32_t   *entries;
  size_t     count;
  PetscHMapI known; /* from the hash of a list to its start */
} Table;

static PetscErrorCode Share(Table *table, const int32_t *list, int width, uint32_t *index)
{
  uint64_t hash = 0;
  PetscInt start;

  PetscFunctionBegin;
  for (int k = 0; k < width; k++) hash = (hash + (uint32_t)list[k] + 1) * 0x9e3779b97f4a7c15;
  PetscCall(PetscHMapIGet(table->known, (PetscInt)(hash >> 33), &start));
  if (start < 0 || (size_t)start + width > table->count || memcmp(table->entries + start, list, width * sizeof(*list)) != 0) {
    PetscCall(PetscIntCast(table->count, &start));
    PetscCall(PetscArraymove(table->entries + start, list, width));
    PetscCall(PetscHMapISet(table->known, (PetscInt)(hash >> 33), start));
    table->count += width;
  }
  *index = (uint32_t)start;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The lists of offsets, at their places in room, are squeezed into the table. Reserves the arrays of indices too. */
static PetscErrorCode PlaceSlices(MxpBlock *block, MxpSlice *slices, const int64_t *room, int32_t *offsets)
{
  MxpPacked *m      = &block->packed;
  Table      table  = {offsets};
  int64_t    values = 0, indices = 0;
  int        diagonals = 0;

  PetscFunctionBegin;
  PetscCall(PetscHMapICreate(&table.known));
  for (int32_t i = 0; i < m->slices + m->segments; i++) {
    MxpSlice *s = &slices[i];

    s->start = (uint32_t)values;
    values += s->width;
    if (s->form == MXP_FORM_DIAGONALS) {
      diagonals = PetscMax(diagonals, s->width);
      PetscCall(Share(&table, offsets + room[i], s->width, &s->index));
    } else {
      s->index = (uint32_t)indices;
      indices += (int64_t)(s->width / s->block) * (s->form == MXP_FORM_COLUMNS ? 2 : 1);
    }
  }
  PetscCall(PetscHMapIDestroy(&table.known));
  PetscCall(MxpCheckLimit("entries with their padding", values * m->height, (int64_t)UINT32_MAX * m->height));
  PetscCall(MxpCheckLimit("16-bit words of column indices", indices * m->height, (int64_t)UINT32_MAX * m->height));
  block->headCount = block->tailCount = values * m->height;
  PetscCall(MxpUploadNew(block->device, offsets, table.count * sizeof(*offsets), &block->buffer[MXP_DIAGONAL_OFFSETS]));
  PetscCall(MxpReserve(block->device, (size_t)indices * m->height * sizeof(uint16_t), &block->buffer[MXP_INDICES]));
  PetscCall(MxpReserve(block->device, (size_t)MxpDivideUp(diagonals, 8) * m->rows, &block->buffer[MXP_PRESENT]));
  m->offsets = block->buffer[MXP_DIAGONAL_OFFSETS].data;
  m->indices = block->buffer[MXP_INDICES].data;
  m->present = block->buffer[MXP_PRESENT].data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpLayOutSlices(MxpBlock *block, const MxpCSR *csr, MxpPattern pattern)
{
  MxpPacked     *m     = &block->packed;
  MxpLayoutWork *work  = &block->work;
  int            flags = 0;

  PetscFunctionBegin;
  PetscCall(PetscMalloc1(m->slices + 1, &work->room));
  MakeRoom(m, csr, work->room);
  PetscCall(ShapeSlices(block, pattern, &flags));
  if (flags & MXP_SLICE_LONG) PetscCall(AddSegments(block, csr));
  else PetscCall(MxpRelease(&block->buffer[MXP_FIRST_SEGMENT]));
  if (!(flags & MXP_SLICE_SORTED)) PetscCall(MxpRelease(&block->buffer[MXP_ORDER]));
  m->firstSegment = block->buffer[MXP_FIRST_SEGMENT].data;
  m->order        = block->buffer[MXP_ORDER].data;
  PetscCall(FindRuns(block, pattern, work->slices));
  PetscCall(PlaceSlices(block, work->slices, work->room, work->offsets));
  PetscCall(MxpUpload(block->device, m->slice, work->slices, block->buffer[MXP_SLICE].bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}
