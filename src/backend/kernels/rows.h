/* The product with a matrix in rows. */
#pragma once

#include "product.h"

/* Entry e times x, in units of the heads if the source is rounded */
MXP_INLINE MxpScalar MxpRowTerm(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int64_t e)
{
  const int64_t column = MxpColumnOf(&a->matrix.csr, e);
  MxpScalar     value, x;

  MXP_FOR_PARTS(p)
  {
    value.part[p] = MxpReadValue(&a->matrix, source, e, e, p);
    x.part[p]     = MxpRead(a->x.data, vector, MXP_PARTS * column + p);
  }
  return MxpProductOf(value, x);
}

/* Takes the sums of a pack of rows to y. */
MXP_INLINE void MxpFinishPack(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t row, MxpNumbers sum, MxpPack dot[MXP_PARTS])
{
  MxpPlaces places = MxpClipped(row, a->matrix.rows);

  MXP_FOR(j, MXP_PACK)
    if (a->matrix.target && places.at[j] >= 0) places.at[j] = a->matrix.target[row + j];
  MxpFinishRows(a, source, vector, 1, row, MXP_PACK, &places, &sum, dot);
}
