/* On each aggregate, the near null space is Q R. The tentative prolongator has Q, and R is the near null space of the next level. */
#pragma once

#include "sparse.h"

typedef struct {
  MxpRows       aggregateOf; /* a row for each node, with its aggregate or nothing */
  MxpRows       members;     /* its transpose */
  MxpRows       prolongator;
  int           size, modes;
  const double *fine; /* these two, one mode after the other */
  double       *coarse;
} MxpSpreadModesArgs, MxpOrthonormalizeArgs;

/* For each row of the prolongator, and one more */
MXP_INLINE void MxpSpreadModesItem(const MxpSpreadModesArgs *a, int64_t row)
{
  const MxpRows *p = &a->prolongator, *of = &a->aggregateOf;
  const int32_t  node = (int32_t)(row / a->size), place = of->start[node];
  const bool     member = node < of->rows && of->start[node + 1] > place;
  const int32_t  first  = (place * a->size + (member ? (int32_t)(row % a->size) : 0)) * a->modes;

  p->start[row] = first;
  for (int j = 0; member && j < a->modes; j++) {
    p->column[first + j] = of->column[place] * a->modes + j;
    p->values[first + j] = a->fine[(int64_t)j * p->rows + row];
  }
}

/* Runs a statement on each row q of an aggregate's part of the prolongator. */
#define MXP_FOR_MEMBER_ROWS(a, aggregate, statement) \
  for (int32_t m = (a)->members.start[aggregate]; m < (a)->members.start[(aggregate) + 1]; m++) { \
    double *q = (a)->prolongator.values + (int64_t)(a)->aggregateOf.start[(a)->members.column[m]] * (a)->size * (a)->modes; \
    for (int r = 0; r < (a)->size; r++, q += (a)->modes) statement; \
  }

MXP_INLINE double MxpDotModes(const MxpOrthonormalizeArgs *a, int64_t aggregate, int i, int j)
{
  double dot = 0;

  MXP_FOR_MEMBER_ROWS(a, aggregate, dot += q[i] * q[j])
  return dot;
}

/* Takes the modes before j out of it, twice, and adds their shares to an optional column of R. Gives the norm that is left. */
MXP_INLINE double MxpDeflateMode(const MxpOrthonormalizeArgs *a, int64_t aggregate, int j, double *shares)
{
  for (int step = 0; step < 2 * j; step++) {
    const int    i     = step % j;
    const double share = MxpDotModes(a, aggregate, i, j);

    MXP_FOR_MEMBER_ROWS(a, aggregate, q[j] -= share * q[i])
    if (shares) shares[i] += share;
  }
  return sqrt(MxpDotModes(a, aggregate, j, j));
}

/*
  A mode that depends on the earlier ones gives way to any other direction, or the coarse operator would be singular. Of
  j + 1 unit vectors, one keeps at least that share of its square. If the aggregate has too few rows, the mode is zero.
*/
MXP_INLINE void MxpOrthonormalizeItem(const MxpOrthonormalizeArgs *a, int64_t aggregate)
{
  const int32_t rows = (a->members.start[aggregate + 1] - a->members.start[aggregate]) * a->size;

  for (int j = 0; j < a->modes; j++) {
    double      *shares = a->coarse + ((int64_t)j * a->members.rows + aggregate) * a->modes;
    const double whole  = sqrt(MxpDotModes(a, aggregate, j, j));

    for (int i = 0; i < a->modes; i++) shares[i] = 0;
    double norm = MxpDeflateMode(a, aggregate, j, shares);
    shares[j] = norm = j < rows && norm > 1e-14 * whole ? norm : 0;
    for (int32_t unit = 0; j < rows && unit <= j && norm == 0; unit++) {
      int32_t row = 0;

      MXP_FOR_MEMBER_ROWS(a, aggregate, q[j] = row++ == unit)
      norm = MxpDeflateMode(a, aggregate, j, NULL);
      if (norm * norm * (j + 1) < 0.5) norm = 0;
    }
    MXP_FOR_MEMBER_ROWS(a, aggregate, q[j] = norm == 0 ? 0 : q[j] / norm)
  }
}
