/* The kernel that keeps padding small in the slices that are not diagonals: it sorts the rows of each tile by length, and cuts up long ones. */
#pragma once

#include "indices.h"

typedef struct {
  MxpPacked  matrix;
  MxpPattern pattern;
} MxpArrangeArgs;

#define MXP_SEGMENT_WIDTH 32
#define MXP_SHORT_ROW     32                                       /* never cut up, nor is a row below three times its tile's mean */
#define MXP_WIDEST(rows)  ((rows) < 1 << 15 ? 128 : MXP_MAX_WIDTH) /* With few rows, one thread for each cannot keep a GPU busy. */
#define MXP_TILE_SLICES   (MXP_TILE / 32)                          /* in a tile */

/* The rows of one tile's slices that are not diagonals */
typedef struct {
  int     height, slices, rows;
  int32_t slice[MXP_TILE_SLICES];
  int32_t row[MXP_TILE];    /* ascending, then by slot */
  int16_t length[MXP_TILE]; /* beside row; at most MXP_MAX_WIDTH + 1, and 0 once the row is cut up */
  int16_t rank[MXP_TILE];   /* places in row, after sorting */
  int32_t spare[MXP_MAX_WIDTH + 3];
} MxpTile;

MXP_INLINE int MxpWidest(const MxpTile *tile, int slice)
{
  int width = 0;

  for (int i = slice * tile->height; i < MXP_MIN((slice + 1) * tile->height, tile->rows); i++) width = MXP_MAX(width, tile->length[i]);
  return width;
}

/* Longest first, and stable, so that the unknowns of a node stay together */
MXP_INLINE void MxpSortByLength(MxpTile *tile)
{
  int32_t *first   = tile->spare;
  int      longest = 0;

  for (int i = 0; i < tile->rows; i++) longest = MXP_MAX(longest, tile->length[i]);
  for (int bucket = 0; bucket <= longest + 1; bucket++) first[bucket] = 0;
  for (int i = 0; i < tile->rows; i++) first[longest - tile->length[i] + 1]++;
  for (int bucket = 0; bucket < longest; bucket++) first[bucket + 1] += first[bucket];
  for (int i = 0; i < tile->rows; i++) tile->rank[first[longest - tile->length[i]]++] = (int16_t)i;
}

/* How many of the longest rows to cut up, so that the fewest entries are stored. A segment costs two more per lane. */
MXP_INLINE int MxpCountLongRows(const MxpTile *tile, int ordinary, int limit)
{
  int best = 0, bestCost = INT32_MAX, segmentCost = 0;

  for (int cut = 0; cut <= tile->rows; cut++) {
    const int next = cut < tile->rows ? tile->length[tile->rank[cut]] : 0;
    int       cost = segmentCost;

    for (int i = cut; i < tile->rows; i += tile->height) cost += tile->length[tile->rank[i]];
    if (next <= limit && cost < bestCost) {
      best     = cut;
      bestCost = cost;
    }
    if (next <= ordinary) break;
    segmentCost += (int)MxpDivideUp(next, tile->height) + 2;
  }
  return best;
}

MXP_INLINE int MxpTotalWidth(const MxpTile *tile)
{
  int total = 0;

  for (int s = 0; s < tile->slices; s++) total += MxpWidest(tile, s);
  return total;
}

/* Sorts the rows if that saves more than it costs in scattered access. */
MXP_INLINE bool MxpSortIfWorthwhile(MxpTile *tile)
{
  const double enough = (MxpTotalWidth(tile) - 0.5 * tile->slices) / 1.1;
  int32_t     *row = tile->spare, *length = row + MXP_TILE;
  int          entries = 0, after = 0;

  for (int i = 0; i < tile->rows; i++) entries += tile->length[i];
  if (entries >= enough * tile->height) return false;
  MxpSortByLength(tile);
  for (int i = 0; i < tile->rows; i += tile->height) after += tile->length[tile->rank[i]];
  if (after >= enough) return false;
  for (int i = 0; i < tile->rows; i++) {
    row[i]    = tile->row[i];
    length[i] = tile->length[i];
  }
  for (int i = 0; i < tile->rows; i++) {
    tile->row[i]    = row[tile->rank[i]];
    tile->length[i] = (int16_t)length[tile->rank[i]];
  }
  return true;
}

/* For each tile: sets the widths, flags and order of its slices. firstSegment, which starts as zeros, gets the number of segments of each long row. */
MXP_INLINE void MxpArrangeItem(const MxpArrangeArgs *a, int64_t item)
{
  const MxpPacked *m          = &a->matrix;
  const int32_t    firstSlice = (int32_t)item * (MXP_TILE / m->height);
  MxpSlice        *slices     = m->slice;
  int32_t         *segments   = m->firstSegment;
  const int        limit      = MXP_WIDEST(m->rows);
  int              longest = 0, entries = 0;
  /* A GPU would set aside room for a thread's own copy for every thread that it can hold, and keep it: some gigabytes. */
  MXP_SHARED MxpTile tile;

  tile.height = m->height;
  tile.slices = tile.rows = 0;
  for (int32_t s = firstSlice; s < MXP_MIN(firstSlice + MXP_TILE / m->height, m->slices); s++) {
    if (slices[s].form == MXP_FORM_DIAGONALS) continue;
    tile.slice[tile.slices++] = s;
    for (int32_t row = s * m->height; row < MXP_MIN((s + 1) * m->height, m->rows); row++) {
      tile.row[tile.rows]      = row;
      tile.length[tile.rows++] = (int16_t)MXP_MIN(MxpPatternLength(&a->pattern, row), MXP_MAX_WIDTH + 1);
    }
  }
  if (!tile.rows) return;

  for (int i = 0; i < tile.rows; i++) {
    longest = MXP_MAX(longest, tile.length[i]);
    entries += tile.length[i];
  }
  const int ordinary = MXP_MIN(MXP_MAX(MXP_SHORT_ROW, 3 * entries / tile.rows), limit);
  if (longest > ordinary) MxpSortByLength(&tile);

  const int cut = longest > ordinary ? MxpCountLongRows(&tile, ordinary, limit) : 0;
  for (int i = 0; i < cut; i++) {
    segments[tile.row[tile.rank[i]]] = (int32_t)MxpDivideUp(MxpPatternLength(&a->pattern, tile.row[tile.rank[i]]), (int64_t)MXP_SEGMENT_WIDTH * m->height);
    tile.length[tile.rank[i]]        = 0;
  }
  const bool sorted = MxpSortIfWorthwhile(&tile);
  for (int s = 0; s < tile.slices; s++) {
    MxpSlice *slice = &slices[tile.slice[s]];

    slice->width = (uint16_t)MxpWidest(&tile, s);
    if (sorted) slice->flags |= MXP_SLICE_SORTED;
    for (int lane = 0; lane < m->height; lane++) {
      const int     i    = s * m->height + lane;
      const int32_t slot = tile.slice[s] * m->height + lane;

      m->order[slot] = (uint8_t)((i < tile.rows ? tile.row[i] : slot) % MXP_TILE);
      if (cut && i < tile.rows && segments[tile.row[i]]) slice->flags |= MXP_SLICE_LONG;
    }
  }
}
