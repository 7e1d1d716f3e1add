/* The product with a matrix in slices. */
#pragma once

#include "product.h"

#define MXP_SLICE_PACKS (MXP_GPU ? 1 : MXP_GROUP) /* adjacent packs of lanes that one call handles */
#define MXP_SLICE_LANES (MXP_SLICE_PACKS * MXP_PACK)
#define MXP_SLICE_DEPTH (MXP_GPU ? 8 / MXP_PARTS : 1) /* entries of a row whose loads are in flight together */

#define MXP_SLICE_AHEAD 24 /* entries of a row, on the host */

/* Some lanes of one slice */
typedef struct {
  MxpSlice        slice;
  int32_t         slot;
  MxpWindows      windows;
  MxpValues       values;
  const uint16_t *indices;
  const int32_t  *offsets;
} MxpLanes;

/* The choices that are constant in a fast instance of the inner loop */
typedef struct {
  MxpSource    source;
  MXPPrecision vector;
  MxpForm      form;
  bool         blocked, careful;
} MxpVariant;

/* Entry k of the lanes of pack l, times x */
MXP_INLINE void MxpReadEntry(const MxpProductArgs *a, const MxpVariant v, const MxpLanes *c, int k, int l, MxpNumbers *value, MxpNumbers *x)
{
  const int height = MXP_HEIGHT(&a->matrix), lane = l * MXP_PACK;

  *value = MxpReadValues(&a->matrix, v.source, c->values, k * height + lane, v.form == MXP_FORM_COLUMNS && !v.careful);
  if (v.form == MXP_FORM_DIAGONALS) *x = MxpReadNumbers(a->x.data, v.vector, c->slot + lane + MXP_READ(c->offsets + k), false);
  else {
    const int run = v.blocked ? MxpRunOf(k, c->slice.block) : k, within = v.blocked ? k - run * c->slice.block : 0;

    *x = MxpGatherNumbers(a->x.data, v.vector, MxpRunColumns(c->indices, v.form, &c->windows, run * height + lane) + within);
  }
}

/* Adds depth entries from k on. Loops up to depth itself would be unrolled too late to keep their arrays in registers. */
MXP_INLINE void MxpAddEntries(const MxpProductArgs *a, const MxpVariant v, const MxpLanes *c, int k, const int depth, MxpNumbers sum[MXP_SLICE_PACKS])
{
  MXP_FOR(l, MXP_SLICE_PACKS) {
    MxpNumbers value[MXP_SLICE_DEPTH], x[MXP_SLICE_DEPTH];

    MXP_FOR(u, MXP_SLICE_DEPTH)
      if (u < depth) MxpReadEntry(a, v, c, k + u, l, &value[u], &x[u]);
    MXP_FOR(u, MXP_SLICE_DEPTH)
      if (u < depth) MxpAddTerm(&sum[l], v.careful, value[u], x[u]);
  }
}

/* Asks for later entries while those before k are added. On a GPU the lanes share that work, and stay within their slice. */
MXP_INLINE void MxpPrefetchEntries(const MxpPacked *m, const MxpVariant v, const MxpLanes *c, int k)
{
#if MXP_GPU
  const int lane = c->slot % MXP_WARP, run = v.blocked ? MxpRunOf(k, c->slice.block) : k, share = lane * MXP_SLICE_DEPTH;

  /* Columns far apart keep the cache busy enough with x. */
  if (v.form == MXP_FORM_COLUMNS || k * MXP_WARP + share >= c->slice.width * MXP_WARP) return;
  MxpPrefetchValues(v.source, c->values, k * MXP_WARP + share - lane, MXP_SLICE_DEPTH);
  if (v.form == MXP_FORM_WINDOWS)
    MxpPrefetchArray(c->indices, 2, run * MXP_WARP + (v.blocked ? MxpRunOf(share, c->slice.block) : share) - lane, MXP_SLICE_DEPTH);
#else
  MxpPrefetchValues(v.source, c->values, (int64_t)(k + MXP_SLICE_AHEAD) * m->height, MXP_SLICE_LANES);
  if (v.form != MXP_FORM_DIAGONALS && !v.blocked)
    MxpPrefetchArray(c->indices, v.form == MXP_FORM_COLUMNS ? 4 : 2, (int64_t)(k + MXP_SLICE_AHEAD) * m->height, MXP_SLICE_LANES);
#endif
}

MXP_INLINE void MxpAddRows(const MxpProductArgs *a, MxpSource source, MXPPrecision vector, MxpForm form, bool blocked, const MxpLanes *c,
                           MxpNumbers sum[MXP_SLICE_PACKS])
{
  const MxpVariant v = {source, vector, form, blocked, false};
  int              k = 0;

  for (; k + MXP_SLICE_DEPTH <= c->slice.width; k += MXP_SLICE_DEPTH) {
    MxpPrefetchEntries(&a->matrix, v, c, k + MXP_SLICE_DEPTH);
    MxpAddEntries(a, v, c, k, MXP_SLICE_DEPTH, sum);
  }
  /* Each length of the rest has its own straight run of code. */
  MXP_FOR(rest, MXP_SLICE_DEPTH)
    if (rest && c->slice.width - k == rest) MxpAddEntries(a, v, c, k, rest, sum);
}

/* The sums of MXP_SLICE_LANES lanes of a slice. They are in units of the heads if the source is rounded. */
MXP_INLINE void MxpSumLanes(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t slice, MxpSlice s, int lane,
                            MxpNumbers sum[MXP_SLICE_PACKS])
{
  const MxpPacked *m      = &a->matrix;
  const int        height = MXP_HEIGHT(m);
  const int64_t    start  = (int64_t)s.start * height + lane;
  MxpLanes         c      = {s, slice * height + lane, {{0, 0, 0, 0}}, MxpValuesAt(m, source, start, start), NULL, NULL};

  MXP_FOR(l, MXP_SLICE_PACKS) sum[l] = MxpZeros();
  if (!s.width) return;
  if (s.form == MXP_FORM_DIAGONALS) {
    c.offsets = m->offsets + s.index;
    MxpAddRows(a, source, vector, MXP_FORM_DIAGONALS, false, &c, sum);
  } else if (s.form == MXP_FORM_WINDOWS) {
    c.indices = m->indices + (int64_t)s.index * height + lane;
    c.windows = m->windows[slice];
    if (s.block == 1) MxpAddRows(a, source, vector, MXP_FORM_WINDOWS, false, &c, sum);
    else MxpAddRows(a, source, vector, MXP_FORM_WINDOWS, true, &c, sum);
  } else {
    c.indices = m->indices + (int64_t)s.index * height + (int64_t)2 * lane;
    if (s.block == 1) MxpAddRows(a, source, vector, MXP_FORM_COLUMNS, false, &c, sum);
    else MxpAddRows(a, source, vector, MXP_FORM_COLUMNS, true, &c, sum);
  }
  if (!MxpAnyNaN(sum, MXP_SLICE_PACKS)) return;

  const MxpVariant any = {source, vector, (MxpForm)s.form, true, true};
  MXP_FOR(l, MXP_SLICE_PACKS) sum[l] = MxpZeros();
  for (int k = 0; k < s.width; k++) MxpAddEntries(a, any, &c, k, 1, sum);
}

/* Takes the sums of some lanes of a regular slice to y. The sums of the segments must be in place. */
MXP_INLINE void MxpFinishLanes(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, MxpSlice s, int32_t slot,
                               MxpNumbers sum[MXP_SLICE_PACKS], MxpPack dot[MXP_PARTS])
{
  const MxpPacked *m = &a->matrix;
  MxpPlaces        places[MXP_SLICE_PACKS];

  if (!MXP_GPU && !s.flags && !m->target && slot <= m->rows - MXP_SLICE_LANES) {
    MXP_FOR(l, MXP_SLICE_PACKS) places[l] = MxpAdjacent(slot + l * MXP_PACK);
    MxpFinishRows(a, source, vector, MXP_SLICE_PACKS, slot, MXP_PACK, places, sum, dot);
    return;
  }
  MXP_FOR(l, MXP_SLICE_PACKS) {
    places[l].adjacent = false;
    places[l].first    = 0;
    MXP_FOR(j, MXP_PACK) {
      const int32_t row = MxpRowOfSlot(m, s, slot + l * MXP_PACK + j);

      places[l].at[j] = row >= m->rows ? -1 : m->target ? m->target[row] : row;
      if (row >= m->rows) MXP_FOR_PARTS(p) MXP_PART_OF(sum[l], j, p) = 0;
      else if (s.flags & MXP_SLICE_LONG) {
        for (int32_t i = m->firstSegment[row], end = m->firstSegment[row + 1]; i < end; i++)
          MXP_FOR_PARTS(p) MXP_PART_OF(sum[l], j, p) += m->segmentSum[i].part[p];
      }
    }
  }
  MxpFinishRows(a, source, vector, MXP_SLICE_PACKS, slot, MXP_PACK, places, sum, dot);
}
