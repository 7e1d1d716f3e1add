/* The product with a band, which streams through its diagonals as a vector kernel would. */
#pragma once

#include "product.h"

#ifndef TUNE_BAND
  #define TUNE_BAND 4
#endif
#define MXP_BAND_DEPTH (MXP_GPU ? TUNE_BAND : 1) /* diagonals whose loads are in flight together */

/*
  Arrays of values have margins, so that a pack that is partly outside the matrix can be read whole. x has none: without
  care, the group's columns on this diagonal must all exist.
*/
MXP_INLINE void MxpAddDiagonal(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const bool careful, int64_t first, int k, MxpPack sum[MXP_GROUP])
{
  const MxpPacked *m      = &a->matrix;
  const int64_t    column = first + m->band.offset[k];
  const MxpValues  values = MxpValuesAt(m, source, MxpBandHeads(&m->band, k) + first, k * m->band.pitch + first);

  if (!careful || (column >= 0 && column + MXP_GROUP_SPAN <= m->columns && first + MXP_GROUP_SPAN <= m->rows)) {
    const char *x = (const char *)a->x.data + column * (int64_t)MxpBytes(vector);

    MXP_FOR_GROUP(l) sum[l] += MxpTerm(careful, MxpReadValues(m, source, values, (int64_t)l * MXP_STRIDE), MxpReadPack(x, vector, (int64_t)l * MXP_STRIDE));
    return;
  }
  MXP_FOR_GROUP(l)
  {
    const int64_t at = (int64_t)l * MXP_STRIDE;

    if (first + at >= m->rows || column + at + MXP_PACK <= 0) continue;
    MxpPack value = MxpReadValues(m, source, values, at);
    MXP_FOR(j, MXP_PACK) if (first + at + j >= m->rows || column + at + j < 0) MXP_AT(value, j) = 0;
    sum[l] += MxpTerm(true, value, MxpLoadPack(a->x.data, vector, MxpClipped(column + at, m->columns)));
  }
}

MXP_INLINE void MxpMultiplyBand(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const MxpGroup g, MxpPack *dot)
{
  const MxpPacked *m     = &a->matrix;
  const int        width = m->band.width;
  const bool       inner = g.whole && g.first + m->band.offset[0] >= 0 && g.first + m->band.offset[width - 1] + MXP_GROUP_SPAN <= m->columns;
  MxpPack          sum[MXP_GROUP];
  MxpPlaces        places[MXP_GROUP];

  MXP_FOR_GROUP(l) sum[l] = MxpSplat(0);
  if (inner) {
    int k = 0;

    for (; k + MXP_BAND_DEPTH <= width; k += MXP_BAND_DEPTH) MXP_FOR(u, MXP_BAND_DEPTH) MxpAddDiagonal(a, source, vector, false, g.first, k + u, sum);
    /* Each remainder is a straight run of code. */
    MXP_FOR(rest, MXP_BAND_DEPTH) if (rest && width - k == rest) MXP_FOR(u, rest) MxpAddDiagonal(a, source, vector, false, g.first, k + u, sum);
  }
  if (!inner || MxpAnyNaN(sum, MXP_GROUP)) {
    MXP_FOR_GROUP(l) sum[l] = MxpSplat(0);
    for (int k = 0; k < width; k++) MxpAddDiagonal(a, source, vector, true, g.first, k, sum);
  }
  MXP_FOR_GROUP(l) places[l] = MxpPlacesOf(g, l);
  MxpFinishRows(a, source, vector, MXP_GROUP, g.first, MXP_STRIDE, places, sum, dot);
}
