/*
  The vector kernels of the solvers, on operands in double or single: arithmetic in double, and one rounding at the store.

  A streaming kernel Name has arguments MxpNameArgs that begin with an MxpStream, and two functions:
    MxpNameBegin() runs once in each thread, derives scalars, and says whether there is work to do;
    MxpNameGroup() handles one group of elements.
*/
#pragma once

#include "../simd.h"

typedef struct {
  int64_t      length;
  MXPPrecision precision; /* reaches MxpNameGroup() as a constant, for kernels whose vectors share one */
  double      *result;    /* in the backend's memory: the kernel's sums, then its maximum */
} MxpStream;

#define MXP_ALWAYS_BEGIN(Name) \
  MXP_INLINE bool Mxp##Name##Begin(const Mxp##Name##Args *a, bool leader, double coef[MXP_COEFS]) \
  { \
    return true; \
  }

#define MXP_MAX_TERMS 32

/* out = shift + the sum of coefficient * term. out may be one of the terms. */
typedef struct {
  MxpStream stream;
  MxpArray  out;
  double    shift; /* -0.0 changes no value, not even the sign of a zero */
  int       terms;
  double    coefficient[MXP_MAX_TERMS];
  MxpArray  term[MXP_MAX_TERMS];
} MxpCombineArgs;

MXP_ALWAYS_BEGIN(Combine)

MXP_INLINE void MxpCombineGroup(const MxpCombineArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack sum[MXP_GROUP], x[MXP_GROUP];

  MXP_FOR_GROUP(l) sum[l] = MxpSplat(a->shift);
  for (int j = 0; j < a->terms; j++) {
    MxpLoadGroup(a->term[j].data, a->term[j].precision, g, x);
    MXP_FOR_GROUP(l) sum[l] += a->coefficient[j] * x[l];
  }
  MxpStoreGroup(a->out.data, a->out.precision, g, sum);
}

/* out[i] = x[index[i]] */
typedef struct {
  MxpArray       x;
  const int32_t *index;
  void          *out; /* in the precision of x */
} MxpGatherArgs;

MXP_INLINE void MxpGatherItem(const MxpGatherArgs *a, int64_t i)
{
  MxpStore(a->out, a->x.precision, i, MxpLoad(a->x.data, a->x.precision, a->index[i]));
}

/* The results of the Measure kernel */
typedef struct {
  double dot, sum, absSum, max;
} MxpMeasures;

/* The dot of x with y, or with itself if y has no data, and the sums and the largest magnitude of x */
typedef struct {
  MxpStream stream;
  MxpArray  x, y;
} MxpMeasureArgs;

MXP_ALWAYS_BEGIN(Measure)

MXP_INLINE void MxpMeasureGroup(const MxpMeasureArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack x[MXP_GROUP], y[MXP_GROUP];

  MxpLoadGroup(a->x.data, a->x.precision, g, x);
  if (a->y.data) {
    MxpLoadGroup(a->y.data, a->y.precision, g, y);
    t->sum[0] += MxpDotGroup(x, y);
  } else t->sum[0] += MxpDotGroup(x, x);
  MXP_FOR_GROUP(l) {
    t->sum[1] += x[l];
    t->sum[2] += MxpAbs(x[l]);
    t->max = MxpLargerPack(t->max, MxpAbs(x[l]));
  }
}
