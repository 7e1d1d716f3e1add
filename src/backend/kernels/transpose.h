/* The transpose of a matrix in CSR, in three passes over its rows. The order in which threads arrive changes no result. */
#pragma once

#include "sparse.h"

typedef struct {
  MxpRows  from, to;
  int32_t *cursor;     /* by column: how many of its entries have arrived */
  int32_t *arrived;    /* the rows of each column, in any order; NULL while counting */
  int      indexWords; /* of the new columns, whose high words are left alone */
} MxpListRowsArgs, MxpTransposeArgs;

MXP_INLINE void MxpListRowsItem(const MxpListRowsArgs *a, int64_t row)
{
  for (int32_t e = a->from.start[row], end = a->from.start[row + 1]; e < end; e++) {
    const int32_t column = a->from.column[e];
#if MXP_GPU
    const int32_t place = atomicAdd(a->cursor + column, 1);
#else
    const int32_t place = a->cursor[column]++;
#endif

    if (a->arrived) a->arrived[a->to.start[column] + place] = (int32_t)row;
  }
}

/* An entry goes after those of earlier rows in its column. On the host they have arrived in order. */
MXP_INLINE void MxpTransposeItem(const MxpTransposeArgs *a, int64_t row)
{
  for (int32_t e = a->from.start[row], end = a->from.start[row + 1]; e < end; e++) {
    const int32_t first = a->to.start[a->from.column[e]], stop = a->to.start[a->from.column[e] + 1];
    int64_t       place = MXP_GPU ? first : MxpBisect(a->arrived, first, stop, (int32_t)row);

    for (int32_t k = first; k < (MXP_GPU ? stop : first); k++) place += a->arrived[k] < row;
    if (a->from.values) a->to.values[place] = a->from.values[e];
    a->to.column[place * a->indexWords] = (int32_t)row;
  }
}
