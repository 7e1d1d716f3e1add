/* The product with a matrix in rows. */
#pragma once

#include "product.h"

/* Entry e times x, in units of the heads if the source is rounded */
MXP_INLINE double MxpRowTerm(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int64_t e)
{
  return MxpReadValue(&a->matrix, source, e, e) * MxpRead(a->x.data, vector, MxpColumnOf(&a->matrix.csr, e));
}

/* Takes the sums of a pack of rows to y. */
MXP_INLINE void MxpFinishPack(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t row, MxpPack sum, MxpPack *dot)
{
  MxpPlaces places = MxpClipped(row, a->matrix.rows);

  MXP_FOR(j, MXP_PACK)
    if (a->matrix.target && places.at[j] >= 0) places.at[j] = a->matrix.target[row + j];
  MxpFinishRows(a, source, vector, 1, row, MXP_PACK, &places, &sum, dot);
}
