/*
  The packed form of a sequential sparse matrix.

  Rows are cut into slices of one warp. Entry k of every row of a slice is stored together, so a slice is as wide as
  its longest row and shorter rows are padded with zeros. A row's place in this order is its slot. Each slice keeps its
  columns in the smallest form that fits it. A very long row is left empty in its slice and cut into segments: further
  slices, after the regular ones, whose lanes take the row's entries in turn.

  A value times a power of two is rounded to a short head. An optional tail restores the double exactly.
*/
#pragma once

#include "numbers.h"

#define MXP_MAX_WIDTH   1024 /* of a slice; MxpRunOf() relies on it */
#define MXP_MAX_BLOCK   8
#define MXP_WINDOWS     4
#define MXP_WINDOW_BITS 14

typedef enum {
  MXP_FORM_DIAGONALS, /* no index per entry: all rows share offsets from the first row of their block */
  MXP_FORM_WINDOWS,   /* 16 bits per run of columns: a window of the slice, and a place in it */
  MXP_FORM_COLUMNS    /* 32 bits per run of columns */
} MxpForm;

enum {
  MXP_SLICE_SORTED = 1, /* order[] maps its slots to rows */
  MXP_SLICE_LONG   = 2  /* some of its rows have segments */
};

typedef struct __attribute__((aligned(16))) {
  uint32_t head;  /* start of its heads, in units of the height */
  uint32_t tail;  /* start of its tails, likewise */
  uint32_t index; /* start in diagonals[], or in indices[] in units of the height */
  uint16_t width;
  uint8_t  block; /* rows that share an anchor, or consecutive columns that share an index */
  uint8_t  form  : 2;
  uint8_t  flags : 6;
} MxpSlice;

/*
  Lane l finds its head at (l < split ? first : second) + l from the start of the slice's heads. A lower diagonal of a
  symmetric matrix stores none: it mirrors the upper diagonal of earlier rows, and first is negative.
*/
typedef struct __attribute__((aligned(16))) {
  int32_t offset, split, first, second;
} MxpDiagonal;

/* The column is base[code >> MXP_WINDOW_BITS] + code. */
typedef struct __attribute__((aligned(16))) {
  int32_t base[MXP_WINDOWS];
} MxpWindows;

typedef struct {
  int64_t start; /* in the CSR arrays */
  int32_t count, row;
} MxpSegment;

typedef enum {
  MXP_TAIL_NONE,
  MXP_TAIL_REMAINDER, /* 32 bits to add to the bit pattern of the head as a double */
  MXP_TAIL_DOUBLE     /* the whole value, unscaled */
} MxpTail;

typedef struct {
  int32_t rows, columns, height;
  int32_t slices;   /* regular ones */
  int32_t segments; /* those that follow them */
  int32_t block;    /* unknowns per node, or 1 */

  MxpSlice    *slice;
  MxpDiagonal *diagonals;
  MxpWindows  *windows;      /* by slice */
  uint16_t    *indices;      /* a 32-bit index takes two */
  uint8_t     *order;        /* by slot: the row within its tile */
  int32_t     *target;       /* by row: its place in the result; NULL if that is the row itself */
  int32_t     *firstSegment; /* by row, and one more */
  double      *segmentSum;

  /* Read only when values are packed */
  MxpSegment *segment;
  uint64_t   *present; /* beside the tails: which lanes have an entry on a diagonal */

  MXPPrecision precision; /* of the heads; there are none at double */
  MxpTail      tailKind;
  double       scale; /* value = head * scale */
  void        *heads, *tails;
  void        *correction; /* by slot: what rounding took from the row's sum, to be put back on its diagonal */
} MxpPacked;

MXP_INLINE MXPPrecision MxpCorrectionPrecision(MXPPrecision head)
{
  return head == MXP_PRECISION_SINGLE ? MXP_PRECISION_BFLOAT16 : MXP_PRECISION_SINGLE;
}

MXP_INLINE int32_t MxpRowOfSlot(const MxpPacked *m, MxpSlice s, int32_t slot)
{
  return s.flags & MXP_SLICE_SORTED ? (slot & ~(MXP_TILE - 1)) + MXP_READ(m->order + slot) : slot;
}

MXP_INLINE int32_t MxpAnchor(int32_t row, int block)
{
  return block == 1 ? row : row - row % block;
}

/* k / block, without a division */
MXP_INLINE int MxpRunOf(int k, int block)
{
  return k * (65536 / block + 1) >> 16;
}

MXP_INLINE int32_t MxpWindowColumn(MxpWindows w, uint32_t code)
{
  const int32_t low = code & 1u << MXP_WINDOW_BITS ? w.base[1] : w.base[0], high = code & 1u << MXP_WINDOW_BITS ? w.base[3] : w.base[2];
  return (code & 2u << MXP_WINDOW_BITS ? high : low) + (int32_t)code;
}

/* The first column of a run, in either indexed form. indices points to those of the slice, and at is run * height + lane. */
MXP_INLINE int32_t MxpRunColumn(const uint16_t *indices, MxpForm form, MxpWindows w, int at)
{
  return form == MXP_FORM_WINDOWS ? MxpWindowColumn(w, MXP_READ(indices + at)) : MXP_READ((const int32_t *)indices + at);
}

MXP_INLINE int MxpHeadPlace(MxpDiagonal d, int lane)
{
  return (lane < d.split ? d.first : d.second) + lane;
}

MXP_INLINE double MxpJoin(double head, int32_t remainder)
{
  return MxpBitsDouble(MxpDoubleBits(head) + (uint64_t)(int64_t)remainder);
}

/* Compressed sparse rows as the caller holds them, with indices of 4 or 8 bytes */
typedef struct {
  const void *start, *column;
  int         indexBytes;
} MxpPattern;

MXP_INLINE int64_t MxpIndex(const MxpPattern *p, const void *indices, int64_t i)
{
  return p->indexBytes == 4 ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
}

/* The CSR entries that one lane of a slice holds */
typedef struct {
  int64_t start;
  int     stride, count;
  int32_t row; /* negative past the last row */
} MxpSpan;

MXP_INLINE MxpSpan MxpSpanOf(const MxpPacked *m, const MxpPattern *p, int32_t slice, int lane)
{
  const int height = MXP_HEIGHT(m);
  MxpSpan   span   = {0, 1, 0, -1};

  if (slice >= m->slices) {
    const MxpSegment segment = m->segment[slice - m->slices];

    span.start  = segment.start + lane;
    span.row    = segment.row;
    span.stride = height;
    span.count  = (segment.count - lane + height - 1) / height;
    return span;
  }
  const MxpSlice s   = m->slice[slice];
  const int32_t  row = MxpRowOfSlot(m, s, slice * height + lane);
  if (row >= m->rows) return span;
  span.row   = row;
  span.start = MxpIndex(p, p->start, row);
  if (!(s.flags & MXP_SLICE_LONG) || m->firstSegment[row] == m->firstSegment[row + 1]) span.count = (int)(MxpIndex(p, p->start, row + 1) - span.start);
  return span;
}

MXP_INLINE int32_t MxpSpanColumn(const MxpPattern *p, MxpSpan span, int k)
{
  return (int32_t)MxpIndex(p, p->column, span.start + (int64_t)k * span.stride);
}
