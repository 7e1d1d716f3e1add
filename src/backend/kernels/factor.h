/*
  Incomplete factors without fill, A ~ L D U, and the two triangular sweeps.

  A row's level is above those of all earlier rows that it is coupled to, in either direction. Rows are put in slots by
  level, and a slice of slots holds rows of one level. So the slices can be swept forward for L and backward for U, and
  the rows of a slice never wait for each other. Entry k of every row of a slice is stored together.
*/
#pragma once

#include "../packed.h"
#include "sparse.h"
#include "team.h"

enum {
  MXP_LOWER,
  MXP_UPPER,
  MXP_TRIANGLES
};

/* Without its unit diagonal. A row has its padding first, and then its entries in the order in which the sweep reaches their slots. */
typedef struct {
  int64_t *start; /* by slice, and one more, in units of the height */
  int32_t *slot;  /* of the entry's column; negative for padding */
  MxpArray values;
} MxpTriangle;

typedef struct {
  int32_t     slices, height;
  int32_t    *row;     /* by slot; negative for padding */
  double     *inverse; /* by slot: of D */
  MxpTriangle triangle[MXP_TRIANGLES];
} MxpFactors;

typedef struct {
  MxpFactors factors;
  MxpPattern pattern; /* every row has its diagonal */
  int32_t   *slotOf;  /* by row */
  int32_t   *lower;   /* by row: its entries before the diagonal */
  double    *values;  /* in the order of CSR; they become those of L and of D U */
  int64_t    firstSlot;
  int        team; /* items for each slot when eliminating: 1, or a warp */
} MxpSurveyFactorsArgs, MxpEliminateArgs, MxpPackFactorsArgs;

/* The first entry from first to before end whose column is not below this one. A CPU finds a near one sooner by walking. */
MXP_INLINE int64_t MxpFindColumn(const MxpPattern *p, int64_t first, int64_t end, int64_t column)
{
  while (first < end) {
    const int64_t middle = first + (MXP_GPU ? (end - first) / 2 : 0);

    if (MxpIndex(p, p->column, middle) < column) first = middle + 1;
    else end = middle;
  }
  return first;
}

/* Puts each row in its slot. Without slotOf, makes each slot padding. */
typedef struct {
  int32_t       *row;
  const int32_t *slotOf;
} MxpFillSlotsArgs;

MXP_INLINE void MxpFillSlotsItem(const MxpFillSlotsArgs *a, int64_t i)
{
  if (a->slotOf) a->row[a->slotOf[i]] = (int32_t)i;
  else a->row[i] = -1;
}

/* For each slice. It leaves its widths in the starts of the next. */
MXP_INLINE void MxpSurveyFactorsItem(const MxpSurveyFactorsArgs *a, int64_t slice)
{
  const MxpFactors *f     = &a->factors;
  const MxpPattern *p     = &a->pattern;
  int64_t           lower = 0, upper = 0;

  for (int64_t slot = slice * f->height; slot < (slice + 1) * f->height && f->row[slot] >= 0; slot++) {
    const int32_t row   = f->row[slot];
    const int64_t first = MxpIndex(p, p->start, row), end = MxpIndex(p, p->start, row + 1), diagonal = MxpFindColumn(p, first, end, row);

    a->lower[row] = (int32_t)(diagonal - first);
    lower         = MXP_MAX(lower, diagonal - first);
    upper         = MXP_MAX(upper, end - diagonal - 1);
  }
  f->triangle[MXP_LOWER].start[slice + 1] = lower;
  f->triangle[MXP_UPPER].start[slice + 1] = upper;
}

/* For the slots of one level, after those of the levels below */
MXP_INLINE void MxpEliminateItem(const MxpEliminateArgs *a, int64_t i)
{
  const MxpPattern *p      = &a->pattern;
  const int32_t     row    = a->factors.row[a->firstSlot + i / a->team];
  const int         member = (int)(i % a->team);

  if (row < 0) return;
  const int64_t first = MxpIndex(p, p->start, row), end = MxpIndex(p, p->start, row + 1);
  for (int64_t e = first; e < first + a->lower[row]; e++) {
    const int64_t above = MxpIndex(p, p->column, e), pivot = MxpIndex(p, p->start, above) + a->lower[above];
    const double  multiple = a->values[e] / a->values[pivot];

    for (int64_t u = pivot + 1 + member, at = e + 1, last = MxpIndex(p, p->start, above + 1); u < last; u += a->team) {
      const int64_t column = MxpIndex(p, p->column, u);

      at = MxpFindColumn(p, at, end, column);
      if (at < end && MxpIndex(p, p->column, at) == column) a->values[at] -= multiple * a->values[u];
    }
    if (a->team > 1) MxpWarpMeet();
    if (!member) a->values[e] = multiple;
  }
}

/* For each row, after eliminating. A pivot must exceed the least, and that times the row. A symmetric factorisation needs a positive one, and reads one
 * triangle. */
typedef struct {
  MxpRows       matrix;
  const double *factors;
  double        least;
  bool          symmetric;
  int32_t      *doubt; /* is set if the row fails */
} MxpCheckFactorsArgs;

MXP_INLINE void MxpCheckFactorsItem(const MxpCheckFactorsArgs *a, int64_t row)
{
  const MxpRows *m        = &a->matrix;
  const int32_t  diagonal = MxpBisect(m->column, m->start[row], m->start[row + 1], (int32_t)row);
  double         size     = 1;

  for (int32_t e = m->start[row]; e < m->start[row + 1]; e++) {
    size += fabs(a->factors[e]);
    if (!a->symmetric) continue;

    const int32_t end = m->start[m->column[e] + 1], mirror = MxpBisect(m->column, m->start[m->column[e]], end, (int32_t)row);
    if (mirror == end || m->column[mirror] != row || fabs(m->values[e] - m->values[mirror]) > 1e-12 * m->values[diagonal]) *a->doubt = 1;
  }
  if (!((a->symmetric ? a->factors[diagonal] : fabs(a->factors[diagonal])) > a->least * size)) *a->doubt = 1;
}

/* For each slot */
MXP_INLINE void MxpPackFactorsItem(const MxpPackFactorsArgs *a, int64_t slot)
{
  const MxpFactors *f     = &a->factors;
  const MxpPattern *p     = &a->pattern;
  const int32_t     row   = f->row[slot];
  const int64_t     first = row < 0 ? 0 : MxpIndex(p, p->start, row), end = row < 0 ? 0 : MxpIndex(p, p->start, row + 1);
  const int64_t     diagonal = row < 0 ? 0 : first + a->lower[row], slice = slot / f->height;
  const double      inverse = row < 0 ? 0 : 1 / a->values[diagonal];

  f->inverse[slot] = inverse;
  MXP_FOR(which, MXP_TRIANGLES) {
    const MxpTriangle *t     = &f->triangle[which];
    const int64_t      width = t->start[slice + 1] - t->start[slice], top = t->start[slice] * f->height + slot % f->height;
    double            *value = (double *)t->values.data;

    for (int64_t k = 0; k < width; k++) {
      const int64_t e    = which == MXP_LOWER ? diagonal - width + k : diagonal + width - k;
      const bool    held = e >= first && e < end;
      const int32_t own  = held ? a->slotOf[MxpIndex(p, p->column, e)] : -1;
      int64_t       at   = top + k * f->height;

      for (; held && at > top && t->slot[at - f->height] >= 0 && (t->slot[at - f->height] > own) == (which == MXP_LOWER); at -= f->height) {
        t->slot[at] = t->slot[at - f->height];
        value[at]   = value[at - f->height];
      }
      t->slot[at] = own;
      value[at]   = held ? a->values[e] * (which == MXP_LOWER ? 1 : inverse) : 0;
    }
  }
}

/*
  Forward, solved = L^-1 scale b. Backward, x = solved = U^-1 D^-1 forward. Slots are taken in order, many at once on a GPU.
  There solved must start as zeros, which mean that a slot is not done, and a result of zero is stored with its sign bit set.
*/
typedef struct {
  int32_t        slices, height;
  const int32_t *row;
  MxpTriangle    triangle;
  const double  *b;
  double         scale;
  const double  *inverse;
  const double  *forward; /* NULL in the forward sweep itself */
  double        *x;
  double        *solved;  /* by slot */
  unsigned      *tickets; /* starts as zero */
  int64_t        breadth; /* slots in a level, on average */
  int            length;  /* of the triangle's rows, on average */
} MxpSweepArgs;

#define MXP_SWEEP_DEPTH    (MXP_GPU ? 16 : 1) /* the most entries of a row whose loads are in flight together */
#define MXP_SWEEP_LAST     4                  /* of those, which are waited for apart: a look at few takes less time */
#define MXP_SWEEP_PATIENCE (1 << 24)          /* looks at a slot, which take seconds. A sweep then gives NaN rather than hang. */

/* Takes the terms from first to before end from the sum, once the results of their slots are there. That of padding is a zero. */
MXP_INLINE double MxpAwaitTerms(const volatile double *solved, const int first, const int end, const int32_t slot[], const double value[], double x[],
                                double sum)
{
  for (int look = 0; MXP_GPU; look++) {
    bool waiting = false;

    MXP_FOR(u, MXP_SWEEP_DEPTH)
      if (u >= first && u < end && !MxpDoubleBits(x[u])) waiting = true;
    if (!waiting) break;
    if (look == MXP_SWEEP_PATIENCE) return NAN;
    MXP_FOR(u, MXP_SWEEP_DEPTH)
      if (u >= first && u < end && !MxpDoubleBits(x[u])) x[u] = solved[slot[u]];
  }
  MXP_FOR(u, MXP_SWEEP_DEPTH)
    if (u >= first && u < end) sum -= value[u] * x[u];
  return sum;
}

/* Takes depth entries, of which the first few may lie before the row, times the results of their slots from the sum. */
MXP_INLINE double MxpSweepEntries(const MxpSweepArgs *a, const MXPPrecision precision, const int depth, int64_t at, int before, double sum)
{
  const MxpTriangle *t     = &a->triangle;
  const int          early = MXP_MAX(depth - MXP_SWEEP_LAST, 0);
  int32_t            slot[MXP_SWEEP_DEPTH];
  double             value[MXP_SWEEP_DEPTH], x[MXP_SWEEP_DEPTH];

  MXP_FOR(u, MXP_SWEEP_DEPTH)
    if (u < depth) {
      const int64_t entry = at + (int64_t)u * MXP_HEIGHT(a);
      const bool    held  = !MXP_GPU || u >= before;

      slot[u]  = held ? MXP_READ_ONCE(t->slot + entry) : -1;
      value[u] = !held                               ? 0
                 : precision == MXP_PRECISION_DOUBLE ? MXP_READ_ONCE((const double *)t->values.data + entry)
                                                     : MXP_READ_ONCE((const float *)t->values.data + entry);
    }
  MXP_FOR(u, MXP_SWEEP_DEPTH)
    if (u < depth) x[u] = slot[u] < 0 ? -0.0 : MXP_GPU ? ((const volatile double *)a->solved)[slot[u]] : a->solved[slot[u]];
  sum = MxpAwaitTerms(a->solved, 0, early, slot, value, x, sum);
  return MxpAwaitTerms(a->solved, early, depth, slot, value, x, sum);
}

/* A slot of the slice that is this far into the sweep */
MXP_INLINE void MxpSweepSlot(const MxpSweepArgs *a, const MXPPrecision precision, const int depth, int64_t turn, int lane)
{
  const int     height = MXP_HEIGHT(a);
  const int64_t slice = a->forward ? a->slices - 1 - turn : turn, slot = slice * height + lane;
  const int64_t start = MXP_READ(a->triangle.start + slice);
  const int     width = (int)(MXP_READ(a->triangle.start + slice + 1) - start);
  const int32_t row   = MXP_READ_ONCE(a->row + slot);

  if (row < 0) return;
  double sum = a->forward ? MXP_READ_ONCE(a->inverse + slot) * MXP_READ_ONCE(a->forward + slot) : a->scale * MXP_READ(a->b + row);
  for (int k = -((depth - width % depth) % depth); k < width; k += depth) sum = MxpSweepEntries(a, precision, depth, (start + k) * height + lane, -k, sum);
  ((volatile double *)a->solved)[slot] = MXP_GPU && sum == 0 ? -0.0 : sum;
  if (a->forward) a->x[row] = sum;
}
