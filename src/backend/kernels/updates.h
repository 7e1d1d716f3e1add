/* The operations of the Vec interface that write a vector. Each has arguments MxpNameArgs, and a body MxpNameRun(). A result may be one of the inputs. */
#pragma once

#include "../runs.h"

#define MXP_MAX_VECTORS 32 /* in one launch */

/* out = shift + the sum of coefficient * term */
typedef struct {
  MxpPass   pass;
  MxpReals  out;
  MxpScalar shift; /* -0.0 changes no value, not even the sign of a zero */
  int       terms;
  struct {
    MxpReals  values;
    MxpScalar coefficient;
  } term[MXP_MAX_VECTORS];
} MxpLinearArgs;

/* A real coefficient keeps the parts of x apart, so that a copy is exact even beside an Inf. */
MXP_INLINE void MxpAddMultiple(double sum[MXP_RUN], MxpScalar coefficient, const double x[MXP_RUN])
{
  MXP_FOR_RUN(j) sum[j] = MxpMultiplyAdd(coefficient.part[0], x[j], sum[j]);
#if MXP_PARTS > 1
  if (coefficient.part[1] != 0) MXP_FOR_RUN(j) sum[j] = MxpMultiplyAdd(j % 2 ? coefficient.part[1] : -coefficient.part[1], x[j ^ 1], sum[j]);
#endif
}

MXP_INLINE void MxpLinearRun(const MxpLinearArgs *a, const MXPPrecision precision, const MxpRun run)
{
  double sum[MXP_RUN], x[MXP_RUN], y[MXP_RUN];
  int    t = 0;

  MXP_FOR_RUN(j) sum[j] = a->shift.part[j % MXP_PARTS];
  /* A GPU needs two loads in flight. */
  for (; MXP_GPU && run.whole && precision != MXP_PRECISION_AUTO && t + 1 < a->terms; t += 2) {
    MxpLoadRun(a->term[t].values, precision, run, x);
    MxpLoadRun(a->term[t + 1].values, precision, run, y);
    MxpAddMultiple(sum, a->term[t].coefficient, x);
    MxpAddMultiple(sum, a->term[t + 1].coefficient, y);
  }
  MXP_KEEP_LOOP
  for (; t < a->terms; t++) {
    MxpLoadRun(a->term[t].values, precision, run, x);
    MxpAddMultiple(sum, a->term[t].coefficient, x);
  }
  MxpStoreRun(a->out, precision, run, sum);
}

/* A compiler that sees the reals of a run to be equal rounds only one. */
typedef struct {
  MxpPass   pass;
  MxpReals  out;
  MxpScalar value;
} MxpFillArgs;

MXP_INLINE void MxpFillRun(const MxpFillArgs *a, const MXPPrecision precision, const MxpRun run)
{
  double x[MXP_RUN];

  MXP_FOR_RUN(j) x[j] = a->value.part[j % MXP_PARTS];
  MxpStoreRun(a->out, precision, run, x);
}

typedef enum {
  MXP_MULTIPLY,
  MXP_DIVIDE,
  MXP_MAXIMUM,
  MXP_MINIMUM,
  MXP_MAXIMUM_ABS,
  MXP_ABS,
  MXP_CONJUGATE,
  MXP_RECIPROCAL,
  MXP_SQRT_ABS,
  MXP_EXP,
  MXP_LOG
} MxpFunction;

/* PETSc's rule for a zero divisor is that 0 / 0 is 1 and all else 0. */
MXP_CALLED_IF_COMPLEX MxpScalar MxpDivide(MxpScalar x, MxpScalar y)
{
  return MxpIsZero(y) ? MxpRealNumber(MxpIsZero(x)) : MxpQuotient(x, y);
}

MXP_CALLED_IF_COMPLEX MxpScalar MxpEvaluate(MxpFunction function, MxpScalar x)
{
  const double re = x.part[0], im = x.part[MXP_PARTS - 1];
  MxpScalar    y = {{0}};

  if (function == MXP_LOG) MXP_FOR_PARTS(p) y.part[p] = p ? atan2(im, re) : log(MXP_PARTS == 1 ? re : MxpMagnitude(x));
  else if (MXP_PARTS == 1 || im == 0) y.part[0] = exp(re);
  else MXP_FOR_PARTS(p) y.part[p] = exp(re) * (p ? sin(im) : cos(im));
  return y;
}

/* out = function(x, y), for the functions up to MXP_MAXIMUM_ABS. Comparisons are of real parts, and keep a NaN. */
typedef struct {
  MxpPass     pass;
  MxpFunction function;
  MxpReals    out, x, y;
} MxpBinaryArgs;

#define MXP_MAP(x, expression) MXP_FOR_NUMBERS(k) MxpPutNumber(x, k, expression)

MXP_INLINE void MxpBinaryRun(const MxpBinaryArgs *a, const MXPPrecision precision, const MxpRun run)
{
  const double sign = a->function == MXP_MINIMUM ? -1 : 1;
  double       x[MXP_RUN], y[MXP_RUN];

  MxpLoadRun(a->x, precision, run, x);
  MxpLoadRun(a->y, precision, run, y);
  if (a->function == MXP_MULTIPLY) MXP_MAP(x, MxpProductOf(MxpNumberOf(x, k), MxpNumberOf(y, k)));
  else if (a->function == MXP_DIVIDE) MXP_MAP(x, MxpDivide(MxpNumberOf(x, k), MxpNumberOf(y, k)));
  else if (a->function == MXP_MAXIMUM_ABS) MXP_MAP(x, MxpRealNumber(MxpLarger(MxpMagnitude(MxpNumberOf(x, k)), MxpMagnitude(MxpNumberOf(y, k)))));
  else MXP_MAP(x, MxpRealNumber(sign * MxpLarger(sign * MxpNumberOf(x, k).part[0], sign * MxpNumberOf(y, k).part[0])));
  MxpStoreRun(a->out, precision, run, x);
}

/* x = function(x), for the functions from MXP_ABS on */
typedef struct {
  MxpPass     pass;
  MxpFunction function;
  MxpReals    x;
} MxpUnaryArgs;

MXP_INLINE void MxpUnaryRun(const MxpUnaryArgs *a, const MXPPrecision precision, const MxpRun run)
{
  double x[MXP_RUN];

  MxpLoadRun(a->x, precision, run, x);
  if (a->function == MXP_ABS) MXP_MAP(x, MxpRealNumber(MxpMagnitude(MxpNumberOf(x, k))));
  else if (a->function == MXP_CONJUGATE) MXP_FOR_RUN(j) x[j] = j % MXP_PARTS ? -x[j] : x[j];
  else if (a->function == MXP_RECIPROCAL) MXP_MAP(x, MxpDivide(MxpRealNumber(1), MxpNumberOf(x, k)));
  else if (a->function == MXP_SQRT_ABS) MXP_MAP(x, MxpRealNumber(sqrt(MxpMagnitude(MxpNumberOf(x, k)))));
  else if (a->function == MXP_EXP) MXP_MAP(x, MxpEvaluate(MXP_EXP, MxpNumberOf(x, k)));
  else MXP_MAP(x, MxpEvaluate(MXP_LOG, MxpRunHolds(run, k * MXP_PARTS) ? MxpNumberOf(x, k) : MxpRealNumber(1)));
  MxpStoreRun(a->x, precision, run, x);
}

/* If both have exponents, they must have the same skew and no block in common. */
typedef struct {
  MxpPass  pass;
  MxpReals x, y;
} MxpSwapArgs;

MXP_INLINE void MxpSwapRun(const MxpSwapArgs *a, const MXPPrecision precision, const MxpRun run)
{
  double x[MXP_RUN], y[MXP_RUN];

  MxpLoadRun(a->x, precision, run, x);
  MxpLoadRun(a->y, precision, run, y);
  MxpStoreRun(a->x, precision, run, y);
  MxpStoreRun(a->y, precision, run, x);
}

typedef enum {
  MXP_INSERT,
  MXP_ADD,
  MXP_KEEP_LARGER,
  MXP_KEEP_SMALLER
} MxpInsertion;

/* Comparisons keep a NaN. */
MXP_INLINE double MxpInsert(MxpInsertion insertion, double old, double x)
{
  return insertion == MXP_INSERT ? x : insertion == MXP_ADD ? old + x : insertion == MXP_KEEP_LARGER ? MxpLarger(old, x) : -MxpLarger(-old, -x);
}

#define MXP_MAX_COMPONENTS 32

/* For each point, puts component from[c] of x in component to[c] of out. The pass is that of out alone, and its precision must be auto. */
typedef struct {
  MxpPass      pass;
  MxpReals     out, x;
  MxpInsertion insertion;
  int          outComponents, xComponents, count;
  uint32_t     comb; /* a bit at each multiple of outComponents */
  int          from[MXP_MAX_COMPONENTS], to[MXP_MAX_COMPONENTS];
} MxpStrideArgs;

/* Into the numbers of the mask, from every so many of x */
MXP_INLINE void MxpInsertSpaced(const MxpReals x, const MXPPrecision precision, int64_t number, int step, uint32_t mask, MxpInsertion insertion,
                                double out[MXP_RUN])
{
  MXP_FOR_MASKED(k, mask)
  {
    MXP_FOR_PARTS(p) out[k * MXP_PARTS + p] = MxpInsert(insertion, out[k * MXP_PARTS + p], MxpValueAt(x, precision, number * MXP_PARTS + p));
    number += step;
  }
}

MXP_INLINE void MxpStrideRun(const MxpStrideArgs *a, const MXPPrecision precision, const MxpRun run)
{
  const int64_t first = MXP_MAX(run.first, 0) / MXP_PARTS, point = first / a->outComponents;
  const int     at = (int)(first % a->outComponents), outside = (int)(first - run.first / MXP_PARTS);
  uint32_t      held = 0;
  double        out[MXP_RUN];

  MXP_FOR_NUMBERS(k) held |= (uint32_t)MxpRunHolds(run, k * MXP_PARTS) << k;
  MxpLoadRun(a->out, precision, run, out);
  MXP_KEEP_LOOP
  for (int c = 0; c < a->count; c++) {
    const bool    later = a->to[c] < at;
    const int64_t k     = (int64_t)outside + a->to[c] - at + (later ? a->outComponents : 0);

    if (k < MXP_RUN_NUMBERS)
      MXP_IN_FORMAT(MxpInsertSpaced, a->x, precision, (point + later) * a->xComponents + a->from[c], a->xComponents, a->comb << k & held, a->insertion, out);
  }
  MxpStoreRun(a->out, precision, run, out);
}
