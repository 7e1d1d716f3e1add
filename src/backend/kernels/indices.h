/* Kernels that find the form of each slice and pack its column indices. */
#pragma once

#include "../packed.h"
#include "team.h"

typedef struct {
  MxpPacked      matrix;
  MxpPattern     pattern;
  const int64_t *room;    /* by slice, and one more: where its offsets go. No room: diagonals would not pay. */
  int32_t       *offsets; /* ascending */
} MxpFindDiagonalsArgs;

/* Merges the offsets of a slice's rows. Returns their number, or 0 if they do not fit or would reach outside the matrix. */
MXP_INLINE int MxpMergeOffsets(const MxpFindDiagonalsArgs *a, int32_t slice)
{
  const int     height = MXP_HEIGHT(&a->matrix), room = (int)(a->room[slice + 1] - a->room[slice]);
  const int32_t first   = slice * height;
  int32_t      *offsets = a->offsets + a->room[slice];
  int           width   = 0;

  for (int32_t row = first; row < first + height; row++) {
    const int64_t end = MxpIndex(&a->pattern, a->pattern.start, row + 1);
    int           k   = 0;

    for (int64_t e = MxpIndex(&a->pattern, a->pattern.start, row); e < end; e++, k++) {
      const int32_t offset = (int32_t)MxpIndex(&a->pattern, a->pattern.column, e) - row;

      while (k < width && offsets[k] < offset) k++;
      if (k < width && offsets[k] == offset) continue;
      /* Columns that repeat or descend within a row cannot be matched to diagonals. */
      if (width == room || (k && offsets[k - 1] >= offset)) return 0;
      for (int j = width++; j > k; j--) offsets[j] = offsets[j - 1];
      offsets[k] = offset;
    }
  }
  if (!width || first + offsets[0] < 0) return 0;
  return (int64_t)first + height - 1 + offsets[width - 1] < a->matrix.columns ? width : 0;
}

/* For each slice: sets its form to diagonals, with their number as its width, if it has that shape. */
MXP_INLINE void MxpFindDiagonalsItem(const MxpFindDiagonalsArgs *a, int64_t slice)
{
  const int      width = a->room[slice + 1] > a->room[slice] ? MxpMergeOffsets(a, (int32_t)slice) : 0;
  const MxpSlice s     = {0, 0, (uint16_t)width, 1, (uint16_t)(width ? MXP_FORM_DIAGONALS : MXP_FORM_COLUMNS), 0};

  a->matrix.slice[slice] = s;
}

typedef struct {
  MxpPacked  matrix;
  MxpPattern pattern;
  int        team; /* items for each slice: 1, or on a GPU its height */
} MxpFindRunsArgs;

MXP_INLINE bool MxpHasRuns(const MxpFindRunsArgs *a, int32_t slice, int member, int block)
{
  bool runs = true;

  for (int lane = member; lane < MXP_HEIGHT(&a->matrix) && runs; lane += a->team) {
    const MxpSpan span = MxpSpanOf(&a->matrix, &a->pattern, slice, lane);

    runs = span.count % block == 0;
    for (int k = 0; k < span.count && runs; k += block) {
      for (int j = 1; j < block; j++) runs &= MxpSpanColumn(&a->pattern, span, k + j) == MxpSpanColumn(&a->pattern, span, k) + j;
    }
  }
  return MxpTeamMin(runs, a->team);
}

/* The smallest first column of a run that is at least bound, or INT32_MAX */
MXP_INLINE int32_t MxpNextColumn(const MxpFindRunsArgs *a, int32_t slice, int member, int block, int64_t bound)
{
  int32_t next = INT32_MAX;

  for (int lane = member; lane < MXP_HEIGHT(&a->matrix); lane += a->team) {
    const MxpSpan span = MxpSpanOf(&a->matrix, &a->pattern, slice, lane);

    for (int k = 0; k < span.count; k += block) {
      const int32_t column = MxpSpanColumn(&a->pattern, span, k);

      if (column >= bound && column < next) next = column;
    }
  }
  return MxpTeamMin(next, a->team);
}

/* For each slice that is not diagonals: finds its runs, and windows that cover them if there are any. */
MXP_INLINE void MxpFindRunsItem(const MxpFindRunsArgs *a, int64_t item)
{
  const int32_t slice  = (int32_t)(item / a->team);
  const int     member = (int)(item % a->team);
  MxpSlice      s      = a->matrix.slice[slice];
  MxpWindows    windows;
  int64_t       bound = 0;

  if (s.form == MXP_FORM_DIAGONALS || !s.width) return;
  if (a->matrix.block > 1 && MxpHasRuns(a, slice, member, a->matrix.block)) s.block = (uint16_t)a->matrix.block;
  MXP_FOR(w, MXP_WINDOWS) {
    const int32_t next = bound < INT32_MAX ? MxpNextColumn(a, slice, member, s.block, bound) : INT32_MAX;

    windows.base[w] = next - (w << MXP_WINDOW_BITS);
    bound           = (int64_t)next + (1 << MXP_WINDOW_BITS);
  }
  if (bound >= INT32_MAX || MxpNextColumn(a, slice, member, s.block, bound) == INT32_MAX) s.form = MXP_FORM_WINDOWS;
  if (member) return;
  a->matrix.slice[slice]   = s;
  a->matrix.windows[slice] = windows;
}

typedef struct {
  MxpPacked    matrix;
  MxpPattern   pattern;
  MxpFindings *findings;
} MxpPackIndicesArgs;

/* Records on which diagonals a row has entries, so that new values can be packed without the columns. */
MXP_INLINE void MxpMarkPresent(const MxpPackIndicesArgs *a, MxpSlice s, MxpSpan span)
{
  const MxpPacked *m    = &a->matrix;
  int              next = 0;

  for (int first = 0; first < s.width; first += 8) {
    int bits = 0;

    for (int k = first; k < first + 8 && k < s.width && next < span.count; k++) {
      const int found = MxpSpanColumn(&a->pattern, span, next) - span.row == MxpOffsetOf(m, s, k);

      bits |= found << (k - first);
      next += found;
    }
    m->present[(int64_t)(first / 8) * m->rows + span.row] = (uint8_t)bits;
  }
  if (next < span.count) a->findings->offBand = 1;
}

/* For each slot: writes its indices. Padding gets index 0, which is a valid column in both indexed forms. */
MXP_INLINE void MxpPackIndicesItem(const MxpPackIndicesArgs *a, int64_t slot)
{
  const MxpPacked *m      = &a->matrix;
  const int        height = MXP_HEIGHT(m), lane = (int)(slot % height);
  const int32_t    slice = (int32_t)(slot / height);
  const MxpSlice   s     = MxpSliceOf(m, slice);
  const MxpSpan    span  = MxpSpanOf(m, &a->pattern, slice, lane);

  if (s.form == MXP_FORM_DIAGONALS) {
    if (span.row >= 0) MxpMarkPresent(a, s, span);
    return;
  }
  uint16_t *indices = m->indices + (int64_t)s.index * height;
  for (int k = 0, at = lane; k < s.width; k += s.block, at += height) {
    const int32_t column = k < span.count ? MxpSpanColumn(&a->pattern, span, k) : 0;

    if (s.form == MXP_FORM_COLUMNS) ((int32_t *)indices)[at] = column;
    else if (k >= span.count) indices[at] = 0;
    else {
      const int32_t *base = m->windows[slice].base;
      int            w    = MXP_WINDOWS - 1;

      while (column < base[w] + (w << MXP_WINDOW_BITS)) w--;
      indices[at] = (uint16_t)(column - base[w]);
    }
  }
}
