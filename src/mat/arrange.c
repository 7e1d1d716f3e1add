/* Keeps padding small in the slices that are not diagonals: sorts the rows of each tile by length, and cuts up long ones. */
#include "block.h"

#define SEGMENT_WIDTH 32
#define SHORT_ROW     32 /* never cut up */
#define MAX_SLICES    (MXP_TILE / 32) /* in a tile */

/* The rows of one tile's slices that are not diagonals */
typedef struct {
  int     height, slices, rows;
  int32_t slice[MAX_SLICES];
  int32_t row[MXP_TILE];    /* ascending, then by slot */
  int     length[MXP_TILE]; /* beside row; at most MXP_MAX_WIDTH + 1, and 0 once the row is cut up */
} Tile;

static int Widest(const Tile *tile, int slice)
{
  int width = 0;

  for (int i = slice * tile->height; i < PetscMin((slice + 1) * tile->height, tile->rows); i++) width = PetscMax(width, tile->length[i]);
  return width;
}

/* Longest first, and stable, so that the unknowns of a node stay together */
static void SortByLength(const Tile *tile, int rank[MXP_TILE])
{
  int first[MXP_MAX_WIDTH + 3], longest = 0;

  for (int i = 0; i < tile->rows; i++) longest = PetscMax(longest, tile->length[i]);
  for (int bucket = 0; bucket <= longest + 1; bucket++) first[bucket] = 0;
  for (int i = 0; i < tile->rows; i++) first[longest - tile->length[i] + 1]++;
  for (int bucket = 0; bucket < longest; bucket++) first[bucket + 1] += first[bucket];
  for (int i = 0; i < tile->rows; i++) rank[first[longest - tile->length[i]]++] = i;
}

/* How many of the longest rows to cut up, so that the fewest entries are stored. A segment costs two more per lane. */
static int CountLongRows(const Tile *tile, const int rank[MXP_TILE], int limit)
{
  int best = 0, bestCost = INT_MAX, segmentCost = 0;

  for (int cut = 0; cut <= tile->rows; cut++) {
    const int next = cut < tile->rows ? tile->length[rank[cut]] : 0;
    int       cost = segmentCost;

    for (int i = cut; i < tile->rows; i += tile->height) cost += tile->length[rank[i]];
    if (next <= limit && cost < bestCost) {
      best     = cut;
      bestCost = cost;
    }
    if (next <= SHORT_ROW) break;
    segmentCost += (int)MxpDivideUp(next, tile->height) + 2;
  }
  return best;
}

static int TotalWidth(const Tile *tile)
{
  int total = 0;

  for (int s = 0; s < tile->slices; s++) total += Widest(tile, s);
  return total;
}

/* Sorts the rows if that saves more than it costs in scattered access. */
static PetscBool SortIfWorthwhile(Tile *tile)
{
  const double enough = (TotalWidth(tile) - 0.5 * tile->slices) / 1.1;
  int32_t      row[MXP_TILE];
  int          rank[MXP_TILE], length[MXP_TILE], entries = 0, after = 0;

  for (int i = 0; i < tile->rows; i++) entries += tile->length[i];
  if (entries >= enough * tile->height) return PETSC_FALSE;
  SortByLength(tile, rank);
  for (int i = 0; i < tile->rows; i += tile->height) after += tile->length[rank[i]];
  if (after >= enough) return PETSC_FALSE;
  memcpy(row, tile->row, sizeof(row));
  memcpy(length, tile->length, sizeof(length));
  for (int i = 0; i < tile->rows; i++) {
    tile->row[i]    = row[rank[i]];
    tile->length[i] = length[rank[i]];
  }
  return PETSC_TRUE;
}

/* Sets the widths and flags of a tile's slices. segments[row] gets the number of segments of each long row. */
static void ArrangeTile(const MxpPacked *m, const MxpCSR *csr, int32_t firstSlice, MxpSlice *slices, uint8_t *order, int32_t *segments)
{
  /* With few rows, one thread for each cannot keep a GPU busy. */
  const int limit = m->rows < 1 << 15 ? 128 : MXP_MAX_WIDTH;
  Tile      tile  = {.height = m->height};
  int       rank[MXP_TILE], longest = 0;

  for (int32_t s = firstSlice; s < PetscMin(firstSlice + MXP_TILE / m->height, m->slices); s++) {
    if (slices[s].form == MXP_FORM_DIAGONALS) continue;
    tile.slice[tile.slices++] = s;
    for (int32_t row = s * m->height; row < PetscMin((s + 1) * m->height, m->rows); row++) {
      tile.row[tile.rows]      = row;
      tile.length[tile.rows++] = (int)PetscMin(MxpRowLength(csr, row), MXP_MAX_WIDTH + 1);
    }
  }
  if (!tile.slices) return;

  for (int i = 0; i < tile.rows; i++) longest = PetscMax(longest, tile.length[i]);
  if (longest > SHORT_ROW) SortByLength(&tile, rank);

  const int cut = longest > SHORT_ROW ? CountLongRows(&tile, rank, limit) : 0;
  for (int i = 0; i < cut; i++) {
    segments[tile.row[rank[i]]] = (int32_t)MxpDivideUp(MxpRowLength(csr, tile.row[rank[i]]), (int64_t)SEGMENT_WIDTH * m->height);
    tile.length[rank[i]]        = 0;
  }
  const PetscBool sorted = SortIfWorthwhile(&tile);
  for (int s = 0; s < tile.slices; s++) {
    MxpSlice *slice = &slices[tile.slice[s]];

    slice->width = (uint16_t)Widest(&tile, s);
    if (sorted) slice->flags |= MXP_SLICE_SORTED;
    for (int lane = 0; lane < m->height; lane++) {
      const int     i    = s * m->height + lane;
      const int32_t slot = tile.slice[s] * m->height + lane;

      order[slot] = (uint8_t)((i < tile.rows ? tile.row[i] : slot) % MXP_TILE);
      if (cut && i < tile.rows && segments[tile.row[i]]) slice->flags |= MXP_SLICE_LONG;
    }
  }
}

/* Appends the segments to the slices. */
static PetscErrorCode AddSegments(MxpBlock *block, const MxpCSR *csr)
{
  MxpPacked     *m    = &block->packed;
  MxpLayoutWork *work = &block->work;
  const int64_t  size = (int64_t)SEGMENT_WIDTH * m->height;
  int32_t        next = 0;

  PetscFunctionBegin;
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
  PetscCall(MxpReserve(block->device, (size_t)m->segments * sizeof(double), &block->buffer[MXP_SEGMENT_SUM]));
  m->segment      = block->buffer[MXP_SEGMENT].data;
  m->firstSegment = block->buffer[MXP_FIRST_SEGMENT].data;
  m->segmentSum   = block->buffer[MXP_SEGMENT_SUM].data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpArrangeRows(MxpBlock *block, const MxpCSR *csr)
{
  MxpPacked     *m     = &block->packed;
  MxpLayoutWork *work  = &block->work;
  const size_t   slots = (size_t)m->slices * m->height;
  int            flags = 0;

  PetscFunctionBegin;
  PetscCall(PetscCalloc1(slots, &work->order));
  PetscCall(PetscCalloc1((size_t)m->rows + 1, &work->segments));
  for (int32_t s = 0; s < m->slices; s += MXP_TILE / m->height) ArrangeTile(m, csr, s, work->slices, work->order, work->segments);
  for (int32_t s = 0; s < m->slices; s++) flags |= work->slices[s].flags;
  if (flags & MXP_SLICE_SORTED) PetscCall(MxpUploadNew(block->device, work->order, slots, &block->buffer[MXP_ORDER]));
  m->order = block->buffer[MXP_ORDER].data;
  if (flags & MXP_SLICE_LONG) PetscCall(AddSegments(block, csr));
  PetscFunctionReturn(PETSC_SUCCESS);
}
