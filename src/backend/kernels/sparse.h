/* Matrices in CSR that kernels build for other kernels, while a preconditioner is set up. */
#pragma once

#include "../portable.h"

/* The columns of a row are sorted. A graph may have no values. */
typedef struct {
  int32_t  rows, columns, entries;
  int32_t *start, *column;
  double  *values;
} MxpRows;

/* The first entry from first to before end whose column is not below this one */
MXP_INLINE int32_t MxpBisect(const int32_t *column, int32_t first, int32_t end, int32_t wanted)
{
  while (first < end) {
    const int32_t middle = first + (end - first) / 2;

    if (column[middle] < wanted) first = middle + 1;
    else end = middle;
  }
  return first;
}

#define MXP_SCAN_CHUNK 256

/* For each chunk. The first pass adds up its numbers. The second, given the sum of all before the chunk, replaces each by the sum of all before it. */
typedef struct {
  int32_t *numbers;
  int64_t  length;
  int64_t *sums;
  bool     second;
} MxpScanArgs;

MXP_INLINE void MxpScanItem(const MxpScanArgs *a, int64_t chunk)
{
  int64_t sum = a->second ? a->sums[chunk] : 0;

  for (int64_t i = chunk * MXP_SCAN_CHUNK; i < MXP_MIN((chunk + 1) * MXP_SCAN_CHUNK, a->length); i++) {
    const int32_t number = a->numbers[i];

    if (a->second) a->numbers[i] = (int32_t)sum;
    sum += number;
  }
  if (!a->second) a->sums[chunk] = sum;
}

/* For each row, and one more: the dense blocks of this size on the diagonal of a matrix */
typedef struct {
  MxpRows matrix, blocks;
  int32_t size;
} MxpCutBlocksArgs;

MXP_INLINE void MxpCutBlocksItem(const MxpCutBlocksArgs *a, int64_t row)
{
  const MxpRows *m = &a->matrix, *b = &a->blocks;
  const int32_t  first = (int32_t)(row - row % a->size), at = (int32_t)row * a->size;

  b->start[row] = at;
  if (row == m->rows) return;
  for (int32_t j = 0, end = m->start[row + 1], e = MxpBisect(m->column, m->start[row], end, first); j < a->size; j++) {
    b->column[at + j] = first + j;
    b->values[at + j] = e < end && m->column[e] == first + j ? m->values[e++] : 0;
  }
}
