/* The product with a band, which streams through its diagonals as a vector kernel would. */
#pragma once

#include "product.h"

#ifndef TUNE_BAND
  #define TUNE_BAND 4
#endif
#define MXP_BAND_DEPTH (MXP_GPU ? TUNE_BAND : 2) /* diagonals whose loads are in flight together */
#ifndef MXP_BAND_AHEAD
#define MXP_BAND_AHEAD 128 /* rows */
#endif

/*
  Diagonals take turns from the two ends, so that a mirrored one is read while its heads are in the cache.

  Near the first and last rows, columns outside the matrix must be clipped. Values need not be: what lies there is other
  diagonals or a margin of zeros, and is multiplied by zero.
*/
MXP_INLINE void MxpAddDiagonal(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const bool clip, const bool careful, int64_t first, unsigned turn, MxpPack sum[MXP_GROUP])
{
  const MxpPacked *m      = &a->matrix;
  const int        k      = turn % 2 ? m->band.width - 1 - (int)(turn / 2) : (int)(turn / 2);
  const int64_t    column = first + m->band.offset[k];
  const MxpValues  values = MxpValuesAt(m, source, m->band.head[k] + first, k * m->band.pitch + first);
  MxpPack          x[MXP_GROUP];

  /* A processor follows only a few streams by itself. */
  if (!MXP_GPU) MxpPrefetchValues(source, values, MXP_BAND_AHEAD, MXP_GROUP_SPAN);
  if (!clip || (!MXP_GPU && column >= 0 && column + MXP_GROUP_SPAN <= m->columns)) {
    const char *from = (const char *)a->x.data + column * (int64_t)MxpBytes(vector);

    MXP_FOR_GROUP(l) x[l] = MxpReadPack(from, vector, (int64_t)l * MXP_STRIDE);
  } else if (MXP_GPU) {
    MXP_FOR_GROUP(l) x[l] = MxpReadPack(a->x.data, vector, (uint64_t)(column + (int64_t)l * MXP_STRIDE) < (uint64_t)m->columns ? column + (int64_t)l * MXP_STRIDE : 0);
    MXP_FOR_GROUP(l) if ((uint64_t)(column + (int64_t)l * MXP_STRIDE) >= (uint64_t)m->columns) x[l] = MxpSplat(0);
  } else if (column + MXP_GROUP_SPAN <= 0 || column >= m->columns) return;
  else MXP_FOR_GROUP(l) x[l] = MxpLoadPack(a->x.data, vector, MxpClipped(column + (int64_t)l * MXP_STRIDE, m->columns));
  MXP_FOR_GROUP(l) sum[l] += MxpTerm(careful, MxpReadValues(m, source, values, (int64_t)l * MXP_STRIDE), x[l]);
}

MXP_INLINE void MxpAddDiagonals(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const bool clip, const bool careful, const unsigned depth, int64_t first, MxpPack sum[MXP_GROUP])
{
  const unsigned width = (unsigned)a->matrix.band.width;
  unsigned       turn  = 0;

  MXP_FOR_GROUP(l) sum[l] = MxpSplat(0);
  for (; turn + depth <= width; turn += depth) MXP_FOR(u, (int)depth) MxpAddDiagonal(a, source, vector, clip, careful, first, turn + u, sum);
  /* Each remainder is a straight run of code. */
  MXP_FOR(rest, (int)depth) if (rest && (int)(width - turn) == rest) MXP_FOR(u, rest) MxpAddDiagonal(a, source, vector, clip, careful, first, turn + u, sum);
}

MXP_INLINE void MxpMultiplyBand(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const MxpGroup g, MxpPack *dot)
{
  const MxpPacked *m     = &a->matrix;
  const bool       inner = g.whole && g.first + m->band.offset[0] >= 0 && g.first + m->band.offset[m->band.width - 1] + MXP_GROUP_SPAN <= m->columns;
  MxpPack          sum[MXP_GROUP];
  MxpPlaces        places[MXP_GROUP];

  if (MXP_GPU) MXP_FOR_GROUP(l) MxpPrefetchCorrection(m, source, g.first + (int64_t)l * MXP_STRIDE);
  if (inner) MxpAddDiagonals(a, source, vector, false, false, MXP_BAND_DEPTH, g.first, sum);
  else if (MXP_GPU) MxpAddDiagonals(a, source, vector, true, false, MXP_BAND_DEPTH, g.first, sum);
  if ((!inner && !MXP_GPU) || MxpAnyNaN(sum, MXP_GROUP)) MxpAddDiagonals(a, source, vector, true, true, 1, g.first, sum);
  MXP_FOR_GROUP(l) places[l] = MxpPlacesOf(g, l);
  MxpFinishRows(a, source, vector, MXP_GROUP, g.first, MXP_STRIDE, places, sum, dot);
}
