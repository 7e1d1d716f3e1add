/* The product of a packed matrix with a vector, summed in double: what bands and slices share. */
#pragma once

#include "../packed.h"

/* What a product reads of each value */
typedef enum {
  MXP_SOURCE_DOUBLE, /* the tail, which is the value */
  MXP_SOURCE_JOINED, /* a single head and its remainder */
  MXP_SOURCE_SINGLE,
  MXP_SOURCE_HALF,
  MXP_SOURCE_BFLOAT16
} MxpSource;

/* Turns the product t into a smoother's step: d (t + bFactor b) + own x + back previous. All its vectors are like x. */
typedef struct {
  const void *d; /* NULL for a plain product */
  const void *b, *previous;
  double      bFactor, own, back;
} MxpRelaxation;

/* y = z + factor A x, and dot = with . (factor A x) */
typedef struct {
  MxpSource      source;
  MxpArray       x, y;
  MxpArray       z;   /* optional; it may be y */
  const void    *own; /* the unknowns that belong to the rows, in the precision of x: for the correction */
  double         factor;
  double        *dot; /* optional: the real part, or with a vector to dot with, all parts */
  bool           addToDot;
  const uint8_t *border; /* optional, by height rows: the result is also written to wide, for another product to add to */
  double        *wide;
  const double  *gate; /* optional: do nothing if it holds zero */
  const void    *with; /* like own, which it is if NULL */
  MxpRelaxation  relax;
  MxpPacked      matrix;
} MxpProductArgs;

/* Expands to a switch that calls macro(source, precision of x) with constants. */
#define MXP_PRODUCT_CASE(a, macro, constant) \
  case constant: \
    if ((a)->x.precision == MXP_PRECISION_DOUBLE) macro(constant, MXP_PRECISION_DOUBLE); \
    else macro(constant, MXP_PRECISION_SINGLE); \
    break;
#define MXP_PRODUCT_SWITCH(a, macro) \
  switch ((a)->source) { \
    MXP_PRODUCT_CASE(a, macro, MXP_SOURCE_DOUBLE) \
    MXP_PRODUCT_CASE(a, macro, MXP_SOURCE_JOINED) \
    MXP_PRODUCT_CASE(a, macro, MXP_SOURCE_SINGLE) \
    MXP_PRODUCT_CASE(a, macro, MXP_SOURCE_HALF) \
    MXP_PRODUCT_CASE(a, macro, MXP_SOURCE_BFLOAT16) \
  }

MXP_INLINE MXPPrecision MxpHeadPrecision(MxpSource source)
{
  return source == MXP_SOURCE_HALF ? MXP_PRECISION_HALF : source == MXP_SOURCE_BFLOAT16 ? MXP_PRECISION_BFLOAT16 : MXP_PRECISION_SINGLE;
}

MXP_INLINE bool MxpIsRounded(MxpSource source)
{
  return source >= MXP_SOURCE_SINGLE;
}

/* The heads and tails from some entry on */
typedef struct {
  const char *heads, *tails;
  bool        conjugate; /* of the heads */
} MxpValues;

MXP_INLINE MxpValues MxpValuesAt(const MxpPacked *m, const MxpSource source, int64_t head, int64_t tail)
{
  const MxpValues values = {source == MXP_SOURCE_DOUBLE ? NULL : (const char *)m->heads + head * MXP_PARTS * (int64_t)MxpBytes(MxpHeadPrecision(source)),
                            MxpIsRounded(source) ? NULL : (const char *)m->tails + tail * MXP_PARTS * (source == MXP_SOURCE_DOUBLE ? 8 : 4), false};

  return values;
}

MXP_INLINE void MxpPrefetchArray(const void *data, const int size, int64_t at, const int count)
{
  MXP_FOR(i, (count * size - 1) / (MXP_GPU ? 32 : 64) + 1) MxpPrefetch((const char *)data + at * size + (int64_t)i * (MXP_GPU ? 32 : 64));
}

MXP_INLINE void MxpPrefetchValues(const MxpSource source, MxpValues values, int64_t at, const int count)
{
  if (source != MXP_SOURCE_DOUBLE) MxpPrefetchArray(values.heads, MXP_PARTS * (int)MxpBytes(MxpHeadPrecision(source)), at, count);
  if (!MxpIsRounded(source)) MxpPrefetchArray(values.tails, MXP_PARTS * (source == MXP_SOURCE_DOUBLE ? 8 : 4), at, count);
}

/* In units of the heads if the source is rounded. With once, which must be a constant, they leave the cache to x. */
MXP_INLINE MxpNumbers MxpReadValues(const MxpPacked *m, const MxpSource source, MxpValues values, int64_t at, const bool once)
{
  if (source == MXP_SOURCE_DOUBLE) return MxpReadNumbers(values.tails, MXP_PRECISION_DOUBLE, at, false);

  MxpNumbers value = MxpReadNumbers(values.heads, MxpHeadPrecision(source), at, once);
  if (values.conjugate) value = MxpConjugateNumbers(value);
  if (source == MXP_SOURCE_JOINED)
    MXP_FOR_PARTS(q) value.pack[q] = MxpJoinPack(value.pack[q], (const int32_t *)values.tails + MXP_PARTS * at + (int64_t)q * MXP_PACK) * m->scale;
  return value;
}

/* A part of one value, which is read once */
MXP_INLINE double MxpReadValue(const MxpPacked *m, const MxpSource source, int64_t head, int64_t tail, const int part)
{
  head = MXP_PARTS * head + part;
  tail = MXP_PARTS * tail + part;
  if (source == MXP_SOURCE_DOUBLE) return MXP_READ_ONCE((const double *)m->tails + tail);
  if (MxpHeadPrecision(source) != MXP_PRECISION_SINGLE) return MxpDecode16(MXP_READ_ONCE((const uint16_t *)m->heads + head), MxpHeadPrecision(source));

  const double value = MXP_READ_ONCE((const float *)m->heads + head);
  return source == MXP_SOURCE_JOINED ? MxpJoin(value, MXP_READ_ONCE((const int32_t *)m->tails + tail)) * m->scale : value;
}

/*
  Padding must not bring an infinity or a NaN into a row that does not touch it. Sums are first formed without that care,
  and again with it if one of them is NaN.
*/
MXP_INLINE bool MxpAnyNaN(const MxpNumbers *sum, const int count)
{
  MxpPack all = sum[0].pack[0];

  MXP_FOR(i, MXP_PARTS * count - 1) all += sum[(i + 1) / MXP_PARTS].pack[(i + 1) % MXP_PARTS];
  const double total = MxpSumPack(all);
  return total != total;
}

MXP_INLINE MxpNumbers MxpRelax(const MxpRelaxation *s, const MXPPrecision vector, const MxpPlaces places, MxpNumbers product, MxpNumbers own)
{
  const MxpNumbers d = MxpLoadNumbers(s->d, vector, places), b = MxpLoadNumbers(s->b, vector, places), previous = MxpLoadNumbers(s->previous, vector, places);
  MxpNumbers       next;

  MXP_FOR_PARTS(q)
  {
    product.pack[q] += s->bFactor * b.pack[q];
    next.pack[q] = s->own * own.pack[q] + s->back * previous.pack[q];
  }
  MxpAddTerm(&next, false, d, product);
  return next;
}

MXP_INLINE void MxpAddVector(const void *data, const MXPPrecision precision, const int count, const MxpPlaces *places, MxpNumbers *sum)
{
  MXP_FOR(l, count) MXP_FOR_PARTS(q) sum[l].pack[q] += MxpLoadPack(data, precision, MxpPlacesOfPack(places[l], q));
}

/* Takes the sums of some packs of rows from their slots, which are stride apart, to their places in y. */
MXP_INLINE void MxpFinishRows(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, const int count, int64_t slot, const int stride,
                              const MxpPlaces *places, MxpNumbers *sum, MxpPack dot[MXP_PARTS])
{
  const MxpPacked *m       = &a->matrix;
  const bool       correct = MxpIsRounded(source) && m->correction;
  const double     factor  = MxpIsRounded(source) ? a->factor * m->scale : a->factor;
  MxpNumbers       own[MXP_GROUP];

  MXP_FOR(l, count) own[l] = correct || a->dot || a->relax.d ? MxpLoadNumbers(a->own, vector, places[l]) : MxpZeros();
  if (correct) {
    MXP_FOR(l, count)
      MxpAddTerm(&sum[l], true, MxpReadNumbers(m->correction, MxpCorrectionPrecision(MxpHeadPrecision(source)), slot + (int64_t)l * stride, false), own[l]);
  }
  if (a->with)
    MXP_FOR(l, count) own[l] = MxpLoadNumbers(a->with, vector, places[l]);
  MXP_FOR(l, count) {
    MXP_FOR_PARTS(q)
    {
      sum[l].pack[q] *= factor;
      MXP_FOR_PARTS(p) dot[p] += sum[l].pack[q] * MxpTurnNumbers(own[l], p).pack[q];
    }
  }
  if (a->relax.d)
    MXP_FOR(l, count) sum[l] = MxpRelax(&a->relax, vector, places[l], sum[l], own[l]);
  if (a->z.data && a->z.precision == MXP_PRECISION_DOUBLE) MxpAddVector(a->z.data, MXP_PRECISION_DOUBLE, count, places, sum);
  else if (a->z.data) MxpAddVector(a->z.data, MXP_PRECISION_SINGLE, count, places, sum);
  if (a->y.precision == MXP_PRECISION_DOUBLE)
    MXP_FOR(l, count) MxpStoreNumbers(a->y.data, MXP_PRECISION_DOUBLE, places[l], sum[l]);
  else
    MXP_FOR(l, count) MxpStoreNumbers(a->y.data, MXP_PRECISION_SINGLE, places[l], sum[l]);
  if (!a->border) return;
  MXP_FOR(l, count) {
    MxpPlaces wide = places[l];

    if (!wide.adjacent)
      MXP_FOR(j, MXP_PACK) wide.at[j] = wide.at[j] >= 0 && a->border[(uint32_t)wide.at[j] / MXP_HEIGHT(m)] ? wide.at[j] : -1;
    if (!wide.adjacent || a->border[(uint32_t)wide.first / MXP_HEIGHT(m)]) MxpStoreNumbers(a->wide, MXP_PRECISION_DOUBLE, wide, sum[l]);
  }
}
