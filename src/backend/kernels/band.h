/* The product with a band, which streams through its diagonals as a vector kernel would. */
#pragma once

#include "product.h"

#define MXP_BAND_LOADS ((MXP_GPU ? 16 : 8) / MXP_PARTS) /* packs of values whose loads are in flight together */
#define MXP_BAND_AHEAD 128                              /* rows that the host prefetches */

/* The constants of one instance of the inner loop */
typedef struct {
  MxpSource    source;
  MXPPrecision vector;
  int          packs; /* of the group that are used: all, or on a GPU with few rows to share out, one */
  bool         clip, careful;
} MxpBandVariant;

/*
  Diagonals take turns from the two ends, so that a mirrored one is read while its heads are in the cache.

  Near the first and last rows, columns outside the matrix must be clipped. Values need not be: what lies there is other
  diagonals or a margin of zeros, and is multiplied by zero.
*/
MXP_INLINE void MxpAddDiagonal(const MxpProductArgs *a, const MxpBandVariant v, int64_t first, unsigned turn, MxpNumbers sum[MXP_GROUP])
{
  const MxpPacked *m      = &a->matrix;
  const int        k      = turn % 2 ? m->band.width - 1 - (int)(turn / 2) : (int)(turn / 2);
  const int64_t    column = first + m->band.offset[k];
  MxpValues        values = MxpValuesAt(m, v.source, m->band.head[k] + first, k * m->band.pitch + first);
  MxpNumbers       x[MXP_GROUP];

  values.conjugate = MXP_PARTS > 1 && m->band.conjugate && k < m->band.mirrored;
  /* A processor follows only a few streams by itself. */
  if (!MXP_GPU) MxpPrefetchValues(v.source, values, MXP_BAND_AHEAD, MXP_GROUP_SPAN);
  if (!v.clip || (!MXP_GPU && column >= 0 && column + MXP_GROUP_SPAN <= m->columns)) {
    const char *from = (const char *)a->x.data + column * MXP_PARTS * (int64_t)MxpBytes(v.vector);

    MXP_FOR(l, v.packs) x[l] = MxpReadNumbers(from, v.vector, (int64_t)l * MXP_STRIDE, false);
  } else if (MXP_GPU) {
    MXP_FOR(l, v.packs) {
      const int64_t at     = column + (int64_t)l * MXP_STRIDE;
      const bool    inside = at >= 0 && at < m->columns;

      x[l] = MxpReadNumbers(a->x.data, v.vector, inside ? at : 0, false);
      if (!inside) x[l] = MxpZeros();
    }
  } else if (column + MXP_GROUP_SPAN <= 0 || column >= m->columns) return;
  else
    MXP_FOR(l, v.packs) x[l] = MxpLoadNumbers(a->x.data, v.vector, MxpClipped(column + (int64_t)l * MXP_STRIDE, m->columns));
  MXP_FOR(l, v.packs) MxpAddTerm(&sum[l], v.careful, MxpReadValues(m, v.source, values, (int64_t)l * MXP_STRIDE, false), x[l]);
}

/* Goes through the diagonals from turn to end in straight runs of code: long ones first. */
MXP_INLINE void MxpAddDiagonals(const MxpProductArgs *a, const MxpBandVariant v, int64_t first, unsigned turn, unsigned end, MxpNumbers sum[MXP_GROUP])
{
  const int depth = v.careful ? 1 : MXP_BAND_LOADS / v.packs, shortest = depth < 4 ? depth : 4;

  MXP_FOR(l, v.packs) sum[l] = MxpZeros();
  for (; turn + depth <= end; turn += depth)
    MXP_FOR(u, depth) MxpAddDiagonal(a, v, first, turn + u, sum);
  if (depth > shortest)
    for (; turn + shortest <= end; turn += shortest)
      MXP_FOR(u, shortest) MxpAddDiagonal(a, v, first, turn + u, sum);
  MXP_FOR(rest, shortest)
    if (rest && (int)(end - turn) == rest)
      MXP_FOR(u, shortest)
        if (u < rest) MxpAddDiagonal(a, v, first, turn + u, sum);
}

MXP_INLINE void MxpSumBand(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const int packs, const MxpGroup g, unsigned turn,
                           unsigned end, MxpNumbers sum[MXP_GROUP])
{
  const MxpPacked     *m     = &a->matrix;
  const bool           inner = g.whole && g.first + m->band.offset[0] >= 0 && g.first + m->band.offset[m->band.width - 1] + MxpSpanOfPacks(packs) <= m->columns;
  const MxpBandVariant fast = {source, vector, packs, false, false}, careful = {source, vector, packs, true, true};

  if (inner) MxpAddDiagonals(a, fast, g.first, turn, end, sum);
#if MXP_GPU
  const MxpBandVariant clipped = {source, vector, packs, true, false};
  if (!inner) MxpAddDiagonals(a, clipped, g.first, turn, end, sum);
#endif
  if ((!inner && !MXP_GPU) || MxpAnyNaN(sum, packs)) MxpAddDiagonals(a, careful, g.first, turn, end, sum);
}

MXP_INLINE void MxpMultiplyBand(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const int packs, const MxpGroup g,
                                MxpPack dot[MXP_PARTS])
{
  MxpNumbers sum[MXP_GROUP];
  MxpPlaces  places[MXP_GROUP];

  MxpSumBand(a, source, vector, packs, g, 0, (unsigned)a->matrix.band.width, sum);
  MXP_FOR(l, packs) places[l] = MxpPlacesOf(g, l);
  MxpFinishRows(a, source, vector, packs, g.first, MXP_STRIDE, places, sum, dot);
}
