/*
  The packed form of a sequential sparse matrix.

  A matrix whose entries fill a few diagonals is a band. Each diagonal is stored whole, with zeros where it has no entry,
  and needs no index. If the matrix is symmetric, the lower diagonals read the heads of the upper ones.

  A matrix whose rows differ too much in length stays in rows: its values keep the order, and use the pattern, of CSR. With
  PETSc's own values as its tails, this is also how a matrix is multiplied before it is packed.

  Any other matrix is cut into slices of one warp's rows. Entry k of every row of a slice is stored together, so a slice is
  as wide as its longest row and shorter rows are padded with zeros. A row's place in this order is its slot. Each slice
  keeps its columns in the smallest form that fits it. A very long row is left empty in its slice and cut into segments:
  further slices, after the regular ones, whose lanes take the row's entries in turn.

  A value times a power of two is rounded to a short head. An optional tail restores the double exactly.

  A complex matrix has the layout and the indices of a real one. Each value is a pair of reals, which are rounded apart
  with one scale. A band's lower diagonals may read the conjugates of the upper ones.
*/
#pragma once

#include "scalars.h"

#define MXP_MAX_WIDTH     1024 /* of a slice; MxpRunOf() relies on it */
#define MXP_MAX_DIAGONALS 144
#define MXP_MAX_BLOCK     8
#define MXP_WINDOWS       4
#define MXP_WINDOW_BITS   14
#define MXP_BUNDLE        2048 /* entries, a multiple of MXP_TILE */
#define MXP_BUNDLE_LINE   32   /* entries in a cache line of a GPU; a bundle is read from the start of one */

typedef enum {
  MXP_FORM_DIAGONALS, /* no index per entry: all rows have the same offsets from row to column */
  MXP_FORM_WINDOWS,   /* 16 bits per run of columns: a window of the slice, and a place in it */
  MXP_FORM_COLUMNS,   /* 32 bits per run of columns */
  MXP_FORM_ROWS       /* not a slice: the matrix is in rows */
} MxpForm;

enum {
  MXP_SLICE_SORTED = 1, /* order[] maps its slots to rows */
  MXP_SLICE_LONG   = 2  /* some of its rows have segments */
};

typedef struct __attribute__((aligned(16))) {
  uint32_t start; /* of its values, in units of the height */
  uint32_t index; /* start in offsets[], or in indices[] in units of the height */
  uint16_t width;
  uint16_t block; /* consecutive columns that share an index */
  uint16_t form, flags;
} MxpSlice;

/* The column is base[code >> MXP_WINDOW_BITS] + code. */
typedef struct __attribute__((aligned(16))) {
  int32_t base[MXP_WINDOWS];
} MxpWindows;

typedef struct {
  int64_t start; /* in the CSR arrays */
  int32_t count, row;
} MxpSegment;

typedef struct {
  int32_t width;                     /* 0 for a matrix in slices */
  int32_t mirrored;                  /* lower diagonals without heads of their own */
  bool    conjugate;                 /* they are those of a Hermitian matrix */
  int64_t pitch;                     /* from one diagonal to the next */
  int32_t offset[MXP_MAX_DIAGONALS]; /* ascending */
  int64_t head[MXP_MAX_DIAGONALS];   /* where the head of row 0 would be */
} MxpBand;

/* Compressed sparse rows as the caller holds them, with indices of 4 or 8 bytes */
typedef struct {
  const void *start, *column;
  int         indexBytes;
} MxpPattern;

/* Where a block of threads starts on a matrix in rows. It takes at most MXP_TILE rows whose entries end within MXP_BUNDLE, or one longer row. */
typedef struct __attribute__((aligned(16))) {
  int64_t entry;
  int32_t row;
} MxpBundle;

typedef enum {
  MXP_TAIL_NONE,
  MXP_TAIL_REMAINDER, /* 32 bits to add to the bit pattern of the head as a double */
  MXP_TAIL_DOUBLE     /* the whole value, unscaled */
} MxpTail;

typedef struct {
  int32_t  rows, columns, height;
  int32_t  slices;   /* regular ones; the other layouts count them too */
  int32_t  segments; /* those that follow them */
  int32_t  block;    /* unknowns per node, or 1 */
  int32_t  length;   /* of a row, on average */
  int32_t *target;   /* by row: its place in the result; NULL if that is the row itself, as it always is in a band */

  int32_t    bundles; /* 0 unless the matrix is in rows */
  MxpBundle *bundle;  /* and one more */
  MxpPattern csr;

  MxpSlice   *slice;
  int32_t    *offsets;
  MxpWindows *windows;      /* by slice */
  uint16_t   *indices;      /* a 32-bit index takes two */
  uint8_t    *order;        /* by slot: the row within its tile */
  int32_t    *firstSegment; /* by row, and one more */
  MxpScalar  *segmentSum;

  /* Read only when values are packed */
  MxpSegment *segment;
  uint8_t    *present; /* bit k % 8 of present[k / 8 * rows + row]: the row has an entry on its diagonal k */

  MXPPrecision precision; /* of the heads; there are none at double */
  MxpTail      tailKind;
  double       scale; /* value = head * scale */
  void        *heads, *tails;
  void        *correction; /* by slot: what rounding took from the row's sum, to be put back on its diagonal */

  MxpBand band;
} MxpPacked;

MXP_INLINE MXPPrecision MxpCorrectionPrecision(MXPPrecision head)
{
  return head == MXP_PRECISION_SINGLE ? MXP_PRECISION_BFLOAT16 : MXP_PRECISION_SINGLE;
}

/* To the kernels that pack it, a band is slices of diagonals. */
MXP_INLINE MxpSlice MxpSliceOf(const MxpPacked *m, int32_t slice)
{
  const MxpSlice whole = {0, 0, (uint16_t)m->band.width, 1, (uint16_t)(m->bundles ? MXP_FORM_ROWS : MXP_FORM_DIAGONALS), 0};

  return m->band.width || m->bundles ? whole : m->slice[slice];
}

MXP_INLINE int32_t MxpOffsetOf(const MxpPacked *m, MxpSlice s, int k)
{
  return m->band.width ? m->band.offset[k] : m->offsets[s.index + k];
}

MXP_INLINE int32_t MxpRowOfSlot(const MxpPacked *m, MxpSlice s, int32_t slot)
{
  return s.flags & MXP_SLICE_SORTED ? (slot & ~(MXP_TILE - 1)) + MXP_READ(m->order + slot) : slot;
}

/* k / block, without a division in each step */
MXP_INLINE int MxpRunOf(int k, int block)
{
  return k * (65536 / block + 1) >> 16;
}

/* The first column of a run, in either indexed form. indices points to those of the slice, and at is run * height + lane. */
MXP_INLINE int32_t MxpRunColumn(const uint16_t *indices, MxpForm form, const MxpWindows *w, int at)
{
  if (form == MXP_FORM_COLUMNS) return MXP_READ_ONCE((const int32_t *)indices + at);

  const int32_t code = MXP_READ(indices + at);
  if (!MXP_GPU) return w->base[code >> MXP_WINDOW_BITS] + code;
  /* Registers cannot be indexed. */
  const bool    second = code & 1 << MXP_WINDOW_BITS;
  const int32_t low = second ? w->base[1] : w->base[0], high = second ? w->base[3] : w->base[2];
  return (code >= 2 << MXP_WINDOW_BITS ? high : low) + code;
}

/* The same for a pack of lanes */
MXP_INLINE MxpIntegers MxpRunColumns(const uint16_t *indices, MxpForm form, const MxpWindows *w, int at)
{
  MxpIntegers columns = {0};

#if MXP_PACK > 2
  if (form == MXP_FORM_COLUMNS) {
    memcpy(&columns, (const int32_t *)indices + at, sizeof(columns));
    return columns;
  }
  const __m128 bases = _mm_load_ps((const float *)w->base);
  #if MXP_PACK == 8
  columns = (MxpIntegers)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(indices + at)));
  columns += (MxpIntegers)_mm256_permutevar_ps(_mm256_set_m128(bases, bases), (__m256i)(columns >> MXP_WINDOW_BITS));
  #else
  columns = (MxpIntegers)_mm_cvtepu16_epi32(_mm_loadl_epi64((const __m128i *)(indices + at)));
  columns += (MxpIntegers)_mm_permutevar_ps(bases, (__m128i)(columns >> MXP_WINDOW_BITS));
  #endif
#else
  MXP_FOR(j, MXP_PACK) MXP_AT(columns, j) = MxpRunColumn(indices, form, w, at + j);
#endif
  return columns;
}

MXP_INLINE int64_t MxpIndex(const MxpPattern *p, const void *indices, int64_t i)
{
  return p->indexBytes == 4 ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
}

/* Columns are below 2^31, so a GPU needs no branch to read their low words. */
MXP_INLINE int32_t MxpColumnOf(const MxpPattern *p, int64_t entry)
{
  return MXP_GPU ? MXP_READ_ONCE((const int32_t *)p->column + entry * (p->indexBytes / 4)) : (int32_t)MxpIndex(p, p->column, entry);
}

MXP_INLINE int64_t MxpPatternLength(const MxpPattern *p, int32_t row)
{
  return MxpIndex(p, p->start, row + 1) - MxpIndex(p, p->start, row);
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
  const MxpSlice s   = MxpSliceOf(m, slice);
  const int32_t  row = MxpRowOfSlot(m, s, slice * height + lane);
  if (row >= m->rows) return span;
  span.row   = row;
  span.start = MxpIndex(p, p->start, row);
  if (!(s.flags & MXP_SLICE_LONG) || m->firstSegment[row] == m->firstSegment[row + 1]) span.count = (int)MxpPatternLength(p, row);
  return span;
}

MXP_INLINE int32_t MxpSpanColumn(const MxpPattern *p, MxpSpan span, int k)
{
  return (int32_t)MxpIndex(p, p->column, span.start + (int64_t)k * span.stride);
}

/* What the kernels that pack a matrix found. Threads only ever set these to 1, so their order does not matter. */
typedef struct {
  int offBand;    /* some entry is on none of the band's diagonals */
  int rounded;    /* some head differs from its value */
  int outOfRange; /* some row overflowed, or lost more to underflow than rounding explains */
  int longTail;   /* some remainder does not fit in 32 bits */
  int asymmetric; /* some value does not match the head that it mirrors */
} MxpFindings;
