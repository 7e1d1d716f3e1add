/* The kernel that rounds CSR values into a packed matrix. */
#pragma once

#include "../packed.h"

/* What rounding did to one row, or to one lane of a segment, in units of the heads */
typedef struct {
  double sumError;                /* over the columns of the row's own component */
  double diagonal, diagonalError; /* of the diagonal entry */
} MxpRowErrors;

typedef struct {
  MxpPacked     matrix;
  MxpPattern    pattern; /* the columns are not read */
  const double *values;  /* CSR entry e is values[e - firstEntry] */
  int64_t       firstEntry;
  int64_t       firstSlot;
  bool          heads, tails;  /* mirrored heads must be written by an earlier launch than the tails that build on them */
  bool          square;        /* column i and row i are the same unknown */
  double       *diagonal;      /* optional, by place in the result: |a_ii|. A square matrix writes it, any other reads it. */
  MxpRowErrors *segmentErrors; /* by slot of a segment: written by an earlier launch than that of its row */
  MxpFindings  *findings;
  double        roundoff; /* of the heads, or a larger one that they emulate */
} MxpPackValuesArgs;

MXP_INLINE void MxpPackTail(const MxpPackValuesArgs *a, int64_t at, double value, double scaled, double head)
{
  const MxpPacked *m = &a->matrix;

  if (m->tailKind == MXP_TAIL_DOUBLE) ((double *)m->tails)[at] = value;
  else if (m->tailKind == MXP_TAIL_REMAINDER) {
    const int32_t remainder = scaled == head ? 0 : (int32_t)(MxpDoubleBits(scaled) - MxpDoubleBits(head));

    ((int32_t *)m->tails)[at] = remainder;
    if (MxpJoin(head, remainder) * m->scale != value) a->findings->longTail = 1;
  }
}

/*
  Keeping the row sum keeps the smooth modes of a diffusion operator, which decide its conditioning. Where that would
  change the diagonal by more than a few roundings, as in a badly scaled matrix, only the diagonal's own error is mended.
*/
MXP_INLINE void MxpPackCorrection(const MxpPackValuesArgs *a, int64_t slot, int32_t row, MxpRowErrors errors)
{
  const MxpPacked *m      = &a->matrix;
  const int64_t    height = MXP_HEIGHT(m);

  if (row >= 0 && m->segments) {
    for (int64_t i = m->firstSegment[row] * height, end = m->firstSegment[row + 1] * height; i < end; i++) {
      errors.sumError += a->segmentErrors[i].sumError;
      errors.diagonal += a->segmentErrors[i].diagonal;
      errors.diagonalError += a->segmentErrors[i].diagonalError;
    }
  }
  if (row >= 0 && a->diagonal) {
    const int32_t place = m->target ? m->target[row] : row;

    if (a->square) a->diagonal[place] = errors.diagonal * m->scale;
    else errors.diagonal = a->diagonal[place] / m->scale;
  }
  if (!m->correction) return;
  const bool benign = fabs(errors.sumError) <= 4 * a->roundoff * errors.diagonal;
  MxpStore(m->correction, MxpCorrectionPrecision(m->precision), slot, benign ? errors.sumError : errors.diagonalError);
}

/* The precision is that of the heads, and a constant where speed matters most. */
MXP_INLINE void MxpPackSlot(const MxpPackValuesArgs *a, const MXPPrecision precision, const bool emulated, int64_t slot)
{
  const MxpPacked *m      = &a->matrix;
  const int        height = MXP_HEIGHT(m), lane = (int)(slot % height);
  const int32_t    slice     = (int32_t)(slot / height);
  const MxpSlice   s         = MxpSliceOf(m, slice);
  const MxpSpan    span      = MxpSpanOf(m, &a->pattern, slice, lane);
  const bool       diagonals = s.form == MXP_FORM_DIAGONALS;
  const double     inverse   = 1 / m->scale;
  MxpWindows       windows   = {{0, 0, 0, 0}};
  MxpRowErrors     errors    = {0, 0, 0};
  double           size = 0, loss = 0, mismatch = 0; /* sums of magnitudes: of values, of roundings, and of what mirroring adds to those */
  bool             rounded = false;

  for (int e = 0; MXP_GPU && span.stride == 1 && span.count <= 32 && e < span.count; e += 4) MxpPrefetch(a->values + span.start + e - a->firstEntry);
  if (s.form == MXP_FORM_WINDOWS) windows = m->windows[slice];
  for (int k = 0, e = 0; k < s.width; k++) {
    const bool present  = diagonals ? span.count == s.width || (span.count && m->present[(int64_t)(k / 8) * m->rows + span.row] >> k % 8 & 1) : k < span.count;
    const bool mirrored = k < m->band.mirrored;
    const int64_t entry = span.start + (int64_t)e * span.stride - a->firstEntry;

    e += present;
    if (mirrored && !a->tails) continue;

    const double value  = present ? MXP_READ(a->values + entry) : 0;
    const double scaled = value * inverse, nearest = MxpRound(emulated ? copysign(MxpShorten(fabs(scaled), a->roundoff, 0x1p-126), scaled) : scaled, precision);
    const int64_t tail = m->band.width ? k * m->band.pitch + slot : ((int64_t)s.start + k) * height + lane;
    const int64_t at   = m->band.width ? m->band.head[k] + slot : tail;

    if (a->heads && !mirrored) MxpStore(m->heads, precision, at, nearest);
    if (!a->tails) continue;

    const double head = mirrored && m->heads && span.row + m->band.offset[k] >= 0 ? MxpRead(m->heads, precision, at) : nearest;
    MxpPackTail(a, tail, value, scaled, head);
    rounded |= head * m->scale != value;
    size += fabs(scaled);
    loss += fabs(scaled - nearest);
    mismatch += fabs(scaled - head) - fabs(scaled - nearest);
    if (!a->square) errors.sumError += scaled - head;
    else if (span.row >= 0 && (present || diagonals)) {
      const int     run    = s.block == 1 ? k : MxpRunOf(k, s.block);
      const int32_t column = diagonals
                                 ? span.row + MxpOffsetOf(m, s, k)
                                 : MxpRunColumn(m->indices + (int64_t)s.index * height, (MxpForm)s.form, &windows, run * height + lane) + k - run * s.block;

      if (m->block == 1 || (column - span.row) % m->block == 0) errors.sumError += scaled - head;
      if (column == span.row) {
        errors.diagonal      = fabs(scaled);
        errors.diagonalError = scaled - head;
      }
    }
  }
  if (!a->tails || precision == MXP_PRECISION_DOUBLE) return;
  if (rounded && !a->findings->rounded) a->findings->rounded = 1;
  if (!(loss <= 2 * a->roundoff * size)) a->findings->outOfRange = 1;
  /* Assembly leaves a_ij and a_ji a few units of the last place apart, which may put them on two sides of a tie. */
  else if (mismatch > 0x1p-40 * size) a->findings->asymmetric = 1;
  if (slice < m->slices) MxpPackCorrection(a, slot, span.row, errors);
  else a->segmentErrors[slot - (int64_t)m->slices * height] = errors;
}

MXP_INLINE void MxpPackValuesItem(const MxpPackValuesArgs *a, int64_t item)
{
  const bool emulated = a->roundoff != MxpRoundoff(a->matrix.precision);

  if (a->matrix.precision == MXP_PRECISION_SINGLE && !emulated) MxpPackSlot(a, MXP_PRECISION_SINGLE, false, a->firstSlot + item);
  else MxpPackSlot(a, a->matrix.precision, emulated, a->firstSlot + item);
}
