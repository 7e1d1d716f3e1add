/* The product of a packed matrix with a vector, summed in double. */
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

/* y = z + factor A x, and dot = own . (factor A x) */
typedef struct {
  MxpPacked      matrix;
  MxpSource      source;
  MxpArray       x, y;
  MxpArray       z;   /* optional; it may be y */
  const void    *own; /* the unknowns that belong to the rows, in the precision of x: for the correction and the dot */
  double         factor;
  double        *dot;      /* optional */
  bool           addToDot;
  const uint8_t *border;   /* optional, by height rows: the result is also written to wide, for another product to add to */
  double        *wide;
  const double  *gate;     /* optional: do nothing if it holds zero */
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

/* The choices that are constant in one instance of the inner loop */
typedef struct {
  MxpSource    source;
  MXPPrecision vector;
  MxpForm      form;
  bool         blocked;
} MxpVariant;

/* MXP_LANES lanes of one slice */
typedef struct {
  MxpSlice           slice;
  int                lane;
  int32_t            anchor[MXP_LANES];
  MxpWindows         windows;
  const char        *heads, *tails;
  const uint16_t    *indices;
  const MxpDiagonal *diagonals;
} MxpLanes;

MXP_INLINE void MxpReadHeads(const MxpLanes *c, MXPPrecision precision, MxpDiagonal d, double value[MXP_LANES])
{
  if (MXP_LANES == 1 || c->lane >= d.split || c->lane + MXP_LANES <= d.split) {
    const int at = MxpHeadPlace(d, c->lane);

    MXP_FOR_LANES(l) value[l] = MxpRead(c->heads, precision, (int64_t)at + l);
  } else {
    /* Two contiguous loads and a blend. What either reads past its own lanes belongs to other diagonals. */
    MXP_FOR_LANES(l)
    {
      const double first = MxpRead(c->heads, precision, (int64_t)d.first + c->lane + l), second = MxpRead(c->heads, precision, (int64_t)d.second + c->lane + l);

      value[l] = c->lane + l < d.split ? first : second;
    }
  }
}

/* Entry k of each lane, and the element of x that it multiplies */
MXP_INLINE void MxpReadEntry(const MxpProductArgs *a, const MxpVariant v, const MxpLanes *c, int k, double value[MXP_LANES], double x[MXP_LANES])
{
  const int   height = MXP_HEIGHT(&a->matrix), at = k * height + c->lane;
  MxpDiagonal d      = {0, 0, k * height, k * height};

  if (v.form == MXP_FORM_DIAGONALS) {
    d = c->diagonals[k];
    MXP_FOR_LANES(l) x[l] = MxpRead(a->x.data, v.vector, v.blocked ? c->anchor[l] + d.offset : (int64_t)(c->anchor[0] + d.offset) + l);
  } else {
    const int run = v.blocked ? MxpRunOf(k, c->slice.block) : k, within = v.blocked ? k - run * c->slice.block : 0;
    int32_t   column[MXP_LANES];

    MXP_FOR_LANES(l) column[l] = MxpRunColumn(c->indices, v.form, c->windows, run * height + c->lane + l) + within;
    MXP_FOR_LANES(l) x[l] = MxpRead(a->x.data, v.vector, column[l]);
  }
  if (v.source == MXP_SOURCE_DOUBLE) {
    MXP_FOR_LANES(l) value[l] = MxpRead(c->tails, MXP_PRECISION_DOUBLE, (int64_t)at + l);
  } else MxpReadHeads(c, MxpHeadPrecision(v.source), d, value);
  if (v.source == MXP_SOURCE_JOINED) {
    MXP_FOR_LANES(l) value[l] = MxpJoin(value[l], MXP_READ((const int32_t *)c->tails + at + l)) * a->matrix.scale;
  }
}

/* Adds entries k to k + depth. Those past the width repeat the last load, which keeps the code free of branches. */
MXP_INLINE void MxpAddEntries(const MxpProductArgs *a, const MxpVariant v, const MxpLanes *c, int k, const int depth, double sum[MXP_LANES])
{
  const int last = c->slice.width - 1;
  double    value[MXP_DEPTH][MXP_LANES], x[MXP_DEPTH][MXP_LANES];

  MXP_UNROLL
  for (int u = 0; u < depth; u++) MxpReadEntry(a, v, c, !u || k + u < last ? k + u : last, value[u], x[u]);
  MXP_UNROLL
  for (int u = 0; u < depth; u++) {
    /* Padding must not turn an infinity that the row does not touch into NaN. */
    MXP_FOR_LANES(l) sum[l] += value[u][l] * ((!u || k + u <= last) && value[u][l] != 0 ? x[u][l] : 0);
  }
}

MXP_INLINE void MxpAddRows(const MxpProductArgs *a, MxpSource source, MXPPrecision vector, MxpForm form, bool blocked, const MxpLanes *c, double sum[MXP_LANES])
{
  const MxpVariant v = {source, vector, form, blocked};
  int              k = 0;

  for (; c->slice.width - k > MXP_DEPTH / 2; k += MXP_DEPTH) MxpAddEntries(a, v, c, k, MXP_DEPTH, sum);
  if (MXP_DEPTH > 1 && k < c->slice.width) MxpAddEntries(a, v, c, k, MXP_DEPTH / 2, sum);
}

/* The sums of MXP_LANES lanes of a slice. They are in units of the heads if the source is rounded. */
MXP_INLINE void MxpSumLanes(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t slice, MxpSlice s, int lane, double sum[MXP_LANES])
{
  const MxpPacked *m      = &a->matrix;
  const int        height = MXP_HEIGHT(m);
  MxpLanes         c;

  c.slice     = s;
  c.lane      = lane;
  c.heads     = source == MXP_SOURCE_DOUBLE ? NULL : (const char *)m->heads + (size_t)s.head * height * MxpBytes(MxpHeadPrecision(source));
  c.tails     = MxpIsRounded(source) ? NULL : (const char *)m->tails + (size_t)s.tail * height * (source == MXP_SOURCE_DOUBLE ? 8 : 4);
  c.indices   = NULL;
  c.diagonals = NULL;
  for (int w = 0; w < MXP_WINDOWS; w++) c.windows.base[w] = 0;
  MXP_FOR_LANES(l) sum[l] = 0;
  if (s.form == MXP_FORM_DIAGONALS) {
    c.diagonals = m->diagonals + s.index;
    if (s.block == 1) {
      c.anchor[0] = slice * height + lane;
      MxpAddRows(a, source, vector, MXP_FORM_DIAGONALS, false, &c, sum);
    } else {
      MXP_FOR_LANES(l) c.anchor[l] = MxpAnchor(slice * height + lane + l, s.block);
      MxpAddRows(a, source, vector, MXP_FORM_DIAGONALS, true, &c, sum);
    }
    return;
  }
  c.indices = m->indices + (size_t)s.index * height;
  if (s.form == MXP_FORM_WINDOWS) {
    c.windows = m->windows[slice];
    if (s.block == 1) MxpAddRows(a, source, vector, MXP_FORM_WINDOWS, false, &c, sum);
    else MxpAddRows(a, source, vector, MXP_FORM_WINDOWS, true, &c, sum);
  } else if (s.block == 1) MxpAddRows(a, source, vector, MXP_FORM_COLUMNS, false, &c, sum);
  else MxpAddRows(a, source, vector, MXP_FORM_COLUMNS, true, &c, sum);
}

/* Finishes count adjacent rows, from their slots to their places in y. */
MXP_INLINE void MxpFinishRows(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t slot, int32_t place, const int count, double *sum, double *dot)
{
  const MxpPacked *m       = &a->matrix;
  const bool       correct = MxpIsRounded(source) && m->correction;
  const double     factor  = MxpIsRounded(source) ? a->factor * m->scale : a->factor;

#define MXP_FOR_ROWS(l) MXP_VECTORIZE for (int64_t l = 0; l < count; l++)
  if (correct) MXP_FOR_ROWS(l) sum[l] += MxpRead(m->correction, MxpCorrectionPrecision(MxpHeadPrecision(source)), slot + l) * MxpRead(a->own, vector, place + l);
  MXP_FOR_ROWS(l) sum[l] *= factor;
  if (a->dot) MXP_FOR_ROWS(l) dot[l] += sum[l] * MxpRead(a->own, vector, place + l);
  if (a->z.data && a->z.precision == MXP_PRECISION_DOUBLE) MXP_FOR_ROWS(l) sum[l] += MxpLoad(a->z.data, MXP_PRECISION_DOUBLE, place + l);
  else if (a->z.data) MXP_FOR_ROWS(l) sum[l] += MxpLoad(a->z.data, MXP_PRECISION_SINGLE, place + l);
  if (a->border && a->border[place / MXP_HEIGHT(m)]) MXP_FOR_ROWS(l) a->wide[place + l] = sum[l];
  if (a->y.precision == MXP_PRECISION_DOUBLE) MXP_FOR_ROWS(l) MxpStore(a->y.data, MXP_PRECISION_DOUBLE, place + l, sum[l]);
  else MXP_FOR_ROWS(l) MxpStore(a->y.data, MXP_PRECISION_SINGLE, place + l, sum[l]);
#undef MXP_FOR_ROWS
}

/* The whole product for MXP_LANES lanes of a regular slice. The sums of the segments must be in place. */
MXP_INLINE void MxpMultiplyLanes(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, int32_t slice, MxpSlice s, int lane, double dot[MXP_LANES])
{
  const MxpPacked *m    = &a->matrix;
  const int32_t    slot = slice * MXP_HEIGHT(m) + lane;
  double           sum[MXP_LANES];

  MxpSumLanes(a, source, vector, slice, s, lane, sum);
  if (MXP_LANES > 1 && !s.flags && !m->target && slot <= m->rows - MXP_LANES) {
    MxpFinishRows(a, source, vector, slot, slot, MXP_LANES, sum, dot);
    return;
  }
  for (int l = 0; l < MXP_LANES; l++) {
    const int32_t row = MxpRowOfSlot(m, s, slot + l);

    if (row >= m->rows) continue;
    if (s.flags & MXP_SLICE_LONG) {
      for (int32_t j = m->firstSegment[row], end = m->firstSegment[row + 1]; j < end; j++) sum[l] += m->segmentSum[j];
    }
    MxpFinishRows(a, source, vector, slot + l, m->target ? m->target[row] : row, 1, sum + l, dot + l);
  }
}
