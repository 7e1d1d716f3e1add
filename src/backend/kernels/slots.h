/* Walks one row of a packed matrix, whatever its layout: for the kernels that write or read values outside a product. */
#pragma once

#include "product.h"
#include "team.h"

typedef struct {
  MxpSlice   slice;
  MxpWindows windows;
  int32_t    row; /* negative past the last */
  int        lane, width;
  int64_t    first, stride; /* entry k has the tail first + k * stride */
} MxpSlot;

MXP_INLINE MxpSlot MxpBandSlot(const MxpPacked *m, int64_t slot)
{
  const MxpSlot at = {{0, 0, 0, 1, MXP_FORM_DIAGONALS, 0}, {{0, 0, 0, 0}}, slot < m->rows ? (int32_t)slot : -1, 0, m->band.width, slot, m->band.pitch};

  return at;
}

/* The members of a team take the entries of a row in turn. Only a matrix in rows may have teams. */
MXP_INLINE MxpSlot MxpSlotOf(const MxpPacked *m, int64_t slot, int member, int team)
{
  if (m->band.width) return MxpBandSlot(m, slot);

  const int      height = MXP_HEIGHT(m), lane = (int)(slot % height);
  const int32_t  slice = (int32_t)(slot / height);
  const MxpSlice s     = MxpSliceOf(m, slice);
  const int32_t  row   = slice < m->slices ? MxpRowOfSlot(m, s, (int32_t)slot) : m->segment[slice - m->slices].row;
  MxpSlot        at    = {s, {{0, 0, 0, 0}}, row < m->rows ? row : -1, lane, s.width, (int64_t)s.start * height + lane, height};

  if (s.form == MXP_FORM_WINDOWS) at.windows = m->windows[slice];
  if (s.form == MXP_FORM_ROWS && at.row >= 0) {
    at.first  = MxpIndex(&m->csr, m->csr.start, row) + member;
    at.stride = team;
    at.width  = ((int)MxpPatternLength(&m->csr, row) - member + team - 1) / team;
  }
  return at;
}

/* From the row to the column of entry k. Padding has some column, and the value 0. */
MXP_INLINE int32_t MxpSlotOffset(const MxpPacked *m, const MxpSlot *at, MxpForm form, int k)
{
  if (form == MXP_FORM_DIAGONALS) return MxpOffsetOf(m, at->slice, k);
  if (form == MXP_FORM_ROWS) return MxpColumnOf(&m->csr, at->first + k * at->stride) - at->row;

  const int height = MXP_HEIGHT(m), run = MxpRunOf(k, at->slice.block);
  return MxpRunColumn(m->indices + (int64_t)at->slice.index * height, form, &at->windows, run * height + at->lane) + k - run * at->slice.block - at->row;
}

typedef struct {
  MxpPacked matrix;
  MxpSource source; /* one that has the exact values */
  MxpArray  diagonal;
  int64_t   firstSlot; /* segments must follow their rows, in a later launch */
} MxpGetDiagonalArgs;

MXP_INLINE void MxpGetDiagonalItem(const MxpGetDiagonalArgs *a, int64_t item)
{
  const MxpPacked *m     = &a->matrix;
  const MxpSlot    at    = MxpSlotOf(m, a->firstSlot + item, 0, 1);
  MxpScalar        value = {{0}};
  uint64_t         bits  = 0;
  int              k     = 0;

  if (at.row < 0) return;
  while (k < at.width && MxpSlotOffset(m, &at, (MxpForm)at.slice.form, k)) k++;
  if (k < at.width) {
    const int64_t tail = at.first + k * at.stride;

    MXP_FOR_PARTS(p)
    {
      value.part[p] = MxpReadValue(m, a->source, m->band.width ? m->band.head[k] + at.first : tail, tail, p) * (MxpIsRounded(a->source) ? m->scale : 1);
      bits |= MxpDoubleBits(value.part[p]);
    }
  }
  if (!a->firstSlot || bits) MXP_FOR_PARTS(p) MxpStore(a->diagonal.data, a->diagonal.precision, (int64_t)MXP_PARTS * at.row + p, value.part[p]);
}
