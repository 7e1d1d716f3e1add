/*
  The reductions of the Vec interface. Each has arguments MxpNameArgs that begin with an MxpReduction, and a body MxpNameRun().

  A kernel leaves a table of partial results in pinned memory, with one row for each block of threads in a batch. The host merges the rows,
  and then the ranks, by the same rule.
*/
#pragma once

#include "updates.h"

/* A sum and the rounding errors that it has lost, or a maximum and where it is */
typedef struct {
  double value, extra;
} MxpPartial;

typedef enum {
  MXP_SUM_DOUBLE,
  MXP_SUM_EXTENDED,
  MXP_FIRST_MAXIMUM, /* a NaN is larger than any number */
  MXP_MERGES
} MxpMerge;

#define MXP_BATCH        4    /* dots that share the loads of x */
#define MXP_MAX_BLOCKS   1024 /* in all batches together */
#define MXP_MAX_PARTIALS (MXP_MAX_BLOCKS * MXP_BATCH * MXP_PARTS)
#define MXP_NOWHERE      0x1p62

typedef struct {
  MxpPass     pass;
  MxpMerge    merge;
  bool        optional; /* it has the operand that it can do without */
  int         batches;  /* each fills the next columns of the table */
  MxpPartial *table;
} MxpReduction;

/* What reaches a body as constants, beside the precision */
typedef struct {
  bool extended, optional;
} MxpTraits;

MXP_INLINE MxpPartial MxpNeutral(MxpMerge merge)
{
  const MxpPartial sum = {0, 0}, maximum = {-INFINITY, MXP_NOWHERE};

  return merge == MXP_FIRST_MAXIMUM ? maximum : sum;
}

MXP_INLINE bool MxpExceeds(double a, double b)
{
  return !(a <= b) & (b == b); /* NOLINT(misc-redundant-expression): false for NaN */
}

/* The order of a and b changes no bit. */
MXP_INLINE MxpPartial MxpMergePartials(MxpMerge merge, MxpPartial a, MxpPartial b)
{
  if (merge == MXP_FIRST_MAXIMUM) return MxpExceeds(b.value, a.value) || (!MxpExceeds(a.value, b.value) && b.extra < a.extra) ? b : a;

  MxpPartial sum = {a.value + b.value, 0};
  if (merge == MXP_SUM_EXTENDED) {
    const double taken = sum.value - a.value;

    sum.extra = (a.extra + b.extra) + ((a.value - (sum.value - taken)) + (b.value - taken));
  }
  return sum;
}

/* The host keeps so many of each total, which fills its SIMD registers. */
#define MXP_LANES (MXP_GPU ? 1 : 16)

typedef struct {
  double value[MXP_LANES], extra[MXP_LANES];
} MxpTotal;

#define MXP_FOR_LANES(first, lane) \
  MXP_UNROLL \
  for (int first = 0; first < MXP_RUN_NUMBERS; first += MXP_LANES) \
    MXP_FOR(lane, MXP_LANES)

/* value += x y. An extended sum keeps what the product and the addition round off: Knuth's two-sum, with the exact product in its last step. */
MXP_INLINE void MxpAccumulate(const bool extended, double *value, double *extra, double x, double y)
{
  if (extended) {
    const double sum = *value + x * y, taken = sum - *value;

    *extra += (*value - (sum - taken)) + fma(x, y, -taken);
    *value = sum;
  } else *value = MxpMultiplyAdd(x, y, *value);
}

/* The factor of part q of x in part p of x y */
MXP_INLINE double MxpCofactor(MxpScalar y, int p, int q)
{
  return p == q ? y.part[0] : p ? y.part[MXP_PARTS - 1] : -y.part[MXP_PARTS - 1];
}

/* The sums of x conj(y) w, with MXP_PARTS columns for each y. Dot takes one y in a batch, DotPair two, and Dots MXP_BATCH. */
typedef struct {
  MxpReduction reduction;
  MxpReals     x, w; /* w is optional */
  bool         conjugate;
  int          count;
  MxpReals     y[MXP_MAX_VECTORS];
} MxpDotArgs, MxpDotPairArgs, MxpDotsArgs;

MXP_INLINE void MxpDotBatch(const MxpDotArgs *a, const MXPPrecision precision, const MxpRun run, int batch, const int width, const MxpTraits traits,
                            MxpTotal *total)
{
  const bool extended = traits.extended, weighted = traits.optional;
  double     x[MXP_RUN], y[MXP_RUN], lost[MXP_RUN];

  MxpLoadRun(a->x, precision, run, x);
  if (weighted) {
    MxpLoadRun(a->w, precision, run, y);
    MXP_FOR_NUMBERS(k)
    {
      const MxpScalar number = MxpNumberOf(x, k);

      MXP_FOR_PARTS(p)
      {
        const int j = k * MXP_PARTS + p;

        x[j] = lost[j] = 0;
        MXP_FOR_PARTS(q) MxpAccumulate(extended, &x[j], &lost[j], number.part[q], MxpCofactor(MxpNumberOf(y, k), p, q));
      }
    }
  }
#if MXP_GPU
  MXP_UNROLL
#else
  MXP_KEEP_LOOP
#endif
  for (int b = 0; b < width; b++, total += MXP_PARTS) {
    /* A GPU repeats the last vector, since a branch would keep its loads from being in flight together. */
    if (!MXP_GPU && batch * width + b >= a->count) break;
    MxpLoadRun(a->y[MXP_MIN(batch * width + b, a->count - 1)], precision, run, y);
    if (MXP_PARTS > 1) MXP_FOR_RUN(j) y[j] = j % 2 && a->conjugate ? -y[j] : y[j];
    MXP_FOR_PARTS(p) MXP_FOR_PARTS(q) MXP_FOR_LANES(first, lane)
    {
      const int    k = first + lane, j = k * MXP_PARTS + q;
      const double factor = MxpCofactor(MxpNumberOf(y, k), p, q);

      MxpAccumulate(extended, &total[p].value[lane], &total[p].extra[lane], x[j], factor);
      if (extended && weighted) total[p].extra[lane] = MxpMultiplyAdd(lost[j], factor, total[p].extra[lane]);
    }
  }
}

#define MXP_DEFINE_DOT(Name, width) \
  MXP_INLINE void Mxp##Name##Run(const MxpDotArgs *a, const MXPPrecision precision, const MxpRun run, int batch, const MxpTraits traits, MxpTotal *total) \
  { \
    MxpDotBatch(a, precision, run, batch, width, traits, total); \
  }
MXP_DEFINE_DOT(Dot, 1)
MXP_DEFINE_DOT(DotPair, 2)
MXP_DEFINE_DOT(Dots, MXP_BATCH)

typedef enum {
  MXP_OF_VALUES,
  MXP_OF_NEGATIVES,
  MXP_OF_MAGNITUDES,
  MXP_OF_SQUARES, /* of unit times each part */
  MXP_OF_RATIOS   /* |x / y|, or |x| where y is zero */
} MxpTerms;

/* Of x, or of x - y with the optional y. Sum has MXP_PARTS columns, and takes values, magnitudes or squares. Maximum has one, and takes all but squares. */
typedef struct {
  MxpReduction reduction;
  MxpTerms     terms;
  MxpReals     x, y;
  double       unit;
} MxpSumArgs, MxpMaximumArgs;

MXP_INLINE void MxpLoadTerms(const MxpSumArgs *a, const MXPPrecision precision, const MxpRun run, const MxpTraits traits, const bool ratios, double x[MXP_RUN])
{
  double y[MXP_RUN];

  MxpLoadRun(a->x, precision, run, x);
  if (traits.optional) {
    MxpLoadRun(a->y, precision, run, y);
    if (ratios && a->terms == MXP_OF_RATIOS) MXP_MAP(x, MxpDivide(MxpNumberOf(x, k), MxpIsZero(MxpNumberOf(y, k)) ? MxpRealNumber(1) : MxpNumberOf(y, k)));
    else MXP_FOR_RUN(j) x[j] -= y[j];
  }
  if (a->terms == MXP_OF_MAGNITUDES || a->terms == MXP_OF_RATIOS) MXP_MAP(x, MxpRealNumber(MxpMagnitude(MxpNumberOf(x, k))));
}

MXP_INLINE void MxpAccumulateRun(const double x[MXP_RUN], const bool extended, const bool squared, MxpTotal *total)
{
  MXP_FOR_PARTS(p) MXP_FOR_LANES(first, lane)
  {
    const double term = x[(first + lane) * MXP_PARTS + p];

    MxpAccumulate(extended, &total[p].value[lane], &total[p].extra[lane], term, squared ? term : 1);
  }
}

MXP_INLINE void MxpSumRun(const MxpSumArgs *a, const MXPPrecision precision, const MxpRun run, int batch, const MxpTraits traits, MxpTotal *total)
{
  double x[MXP_RUN];

  MxpLoadTerms(a, precision, run, traits, false, x);
  if (a->terms == MXP_OF_SQUARES) {
    if (a->unit != 1) MXP_FOR_RUN(j) x[j] *= a->unit;
    MxpAccumulateRun(x, traits.extended, true, total);
  } else MxpAccumulateRun(x, traits.extended, false, total);
}

/* The place is that of the number's first real, and MXP_NOWHERE if no term exceeds -Inf. */
MXP_INLINE void MxpMaximumRun(const MxpSumArgs *a, const MXPPrecision precision, const MxpRun run, int batch, const MxpTraits traits, MxpTotal *total)
{
  const double start = (double)run.first;
  double       x[MXP_RUN];

  MxpLoadTerms(a, precision, run, traits, true, x);
  if (a->terms == MXP_OF_NEGATIVES) MXP_FOR_RUN(j) x[j] = -x[j];
  MXP_FOR_LANES(first, lane)
  {
    const int  j      = (first + lane) * MXP_PARTS;
    const bool larger = MxpRunHolds(run, j) && MxpExceeds(x[j], total->value[lane]);

    total->value[lane] = larger ? x[j] : total->value[lane];
    total->extra[lane] = larger ? start + MxpRunOffset(run, j) : total->extra[lane];
  }
}
