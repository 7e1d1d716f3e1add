/* The kernels that round CSR values into a packed matrix. */
#pragma once

#include "slots.h"

#define MXP_ROW_TEAM   8                 /* threads of a GPU that pack a row of a matrix in rows */
#define MXP_PACK_DEPTH (MXP_GPU ? 8 : 1) /* entries whose loads are in flight together; it divides the 8 of a byte of present[] */

/* What rounding did to one part of the values of a row, or of one lane of a segment, in units of the heads */
typedef struct {
  double sumError;                /* over the columns of the row's own component */
  double diagonal, diagonalError; /* of the diagonal entry */
} MxpRowErrors;

typedef struct {
  MxpPacked     matrix;
  MxpPattern    pattern; /* only its starts are read */
  const double *values;  /* CSR entry e begins at values[MXP_PARTS * (e - firstEntry)] */
  int64_t       firstEntry;
  int64_t       firstSlot;
  int           team;          /* items for each slot: 1, or MXP_ROW_TEAM */
  bool          square;        /* column i and row i are the same unknown */
  double       *diagonal;      /* optional, by real of the result: the size of that part of a_ii. A square matrix writes it, any other reads it. */
  MxpRowErrors *segmentErrors; /* by slot of a segment, and part: written by an earlier launch than that of its row */
  MxpFindings  *findings;
  double        roundoff;   /* of the heads, or a larger one that they emulate */
  double        inverse;    /* of the scale */
  uint32_t      reciprocal; /* 2^32 over the block, rounded up, modulo 2^32 */
} MxpPackValuesArgs, MxpPackHeadsArgs, MxpPackUsualBandArgs, MxpPackUsualArgs;

/* The choices that are constant in a fast instance */
typedef struct {
  MXPPrecision precision;
  MxpTail      tail;
  bool         emulated, band;
  bool         headsOnly;
  int          depth;
} MxpPackVariant;

/* What a thread has seen so far */
typedef struct {
  MxpRowErrors errors[MXP_PARTS];
  double       size, loss, mismatch; /* sums of magnitudes: of values, of roundings, and of what mirroring adds to those */
  bool         rounded, longTail;
} MxpTally;

/* One part of some entries of a row, from k on */
typedef struct {
  int     k, part;
  double  value[MXP_PACK_DEPTH];
  float   mirror[MXP_PACK_DEPTH]; /* the head that another row has written, for a mirrored diagonal */
  int32_t offset[MXP_PACK_DEPTH];
} MxpBatch;

/*
  Keeping the row sum keeps the smooth modes of a diffusion operator, which decide its conditioning. Where that would
  change the diagonal by more than a few roundings, as in a badly scaled matrix, only the diagonal's own error is mended.
*/
MXP_INLINE void MxpPackCorrection(const MxpPackValuesArgs *a, int64_t slot, int32_t row, int part, MxpRowErrors errors)
{
  const MxpPacked *m      = &a->matrix;
  const int64_t    height = MXP_HEIGHT(m);

  if (row >= 0 && m->segments) {
    for (int64_t i = m->firstSegment[row] * height, end = m->firstSegment[row + 1] * height; i < end; i++) {
      errors.sumError += a->segmentErrors[MXP_PARTS * i + part].sumError;
      errors.diagonal += a->segmentErrors[MXP_PARTS * i + part].diagonal;
      errors.diagonalError += a->segmentErrors[MXP_PARTS * i + part].diagonalError;
    }
  }
  if (row >= 0 && a->diagonal) {
    const int64_t place = (int64_t)MXP_PARTS * (m->target ? m->target[row] : row) + part;

    if (a->square) a->diagonal[place] = errors.diagonal * m->scale;
    else errors.diagonal = a->diagonal[place] / m->scale;
  }
  if (!m->correction) return;
  const bool benign = fabs(errors.sumError) <= 4 * a->roundoff * errors.diagonal;
  MxpStore(m->correction, MxpCorrectionPrecision(m->precision), MXP_PARTS * slot + part, benign ? errors.sumError : errors.diagonalError);
}

MXP_INLINE void MxpReadOffsets(const MxpPacked *m, const MxpPackVariant v, const MxpSlot *at, const MxpForm form, MxpBatch *batch)
{
  MXP_FOR(u, v.depth) batch->offset[u] = MxpSlotOffset(m, at, form, MXP_MIN(batch->k + u, at->width - 1));
}

/* Reads the offsets and the mirrored heads. Each branch is taken once for the whole batch, so that no load waits for another. */
MXP_INLINE void MxpReadBatch(const MxpPackValuesArgs *a, const MxpPackVariant v, const MxpSlot *at, MxpBatch *batch)
{
  const MxpPacked *m = &a->matrix;

  /* Without a diagonal, every entry counts towards the row's sum. */
  if (!a->square)
    MXP_FOR(u, v.depth) batch->offset[u] = m->block;
  else if (v.band)
    MXP_FOR(u, v.depth) batch->offset[u] = m->band.offset[MXP_MIN(batch->k + u, at->width - 1)];
  else if (at->slice.form == MXP_FORM_DIAGONALS) MxpReadOffsets(m, v, at, MXP_FORM_DIAGONALS, batch);
  else if (at->slice.form == MXP_FORM_WINDOWS) MxpReadOffsets(m, v, at, MXP_FORM_WINDOWS, batch);
  else if (at->slice.form == MXP_FORM_COLUMNS) MxpReadOffsets(m, v, at, MXP_FORM_COLUMNS, batch);
  else MxpReadOffsets(m, v, at, MXP_FORM_ROWS, batch);
  MXP_FOR(u, v.depth) batch->mirror[u] = 0;
  if (v.band && v.precision != MXP_PRECISION_DOUBLE && batch->k < m->band.mirrored)
    MXP_FOR(u, v.depth)
      batch->mirror[u] = (float)MxpRead(m->heads, v.precision, MXP_PARTS * (m->band.head[MXP_MIN(batch->k + u, m->band.mirrored)] + at->first) + batch->part);
  if (v.band && batch->part && m->band.conjugate)
    MXP_FOR(u, v.depth) batch->mirror[u] = -batch->mirror[u];
}

MXP_INLINE void MxpPackEntry(const MxpPackValuesArgs *a, const MxpPackVariant v, const MxpSlot *at, const MxpBatch *batch, int u, MxpTally *tally)
{
  const MxpPacked *m = &a->matrix;
  const int        k = batch->k + u, mirrored = v.band && v.precision != MXP_PRECISION_DOUBLE ? m->band.mirrored : 0;
  const int64_t    tail  = MXP_PARTS * (at->first + k * at->stride) + batch->part;
  const double     value = batch->value[u], scaled = value * a->inverse;
  const double     nearest = MxpRound(v.emulated ? copysign(MxpShorten(fabs(scaled), a->roundoff, 0x1p-126), scaled) : scaled, v.precision);

  if (v.precision != MXP_PRECISION_DOUBLE && (v.headsOnly ? k >= mirrored : !mirrored))
    MxpStore(m->heads, v.precision, tail - MXP_PARTS * at->stride * mirrored, nearest);
  if (v.headsOnly) return;

  const double head = k < mirrored && at->row + batch->offset[u] >= 0 ? batch->mirror[u] : nearest, error = scaled - head;
  if (v.tail == MXP_TAIL_DOUBLE) ((double *)m->tails)[tail] = value;
  else if (v.tail == MXP_TAIL_REMAINDER) {
    const int32_t remainder = scaled == head ? 0 : (int32_t)(MxpDoubleBits(scaled) - MxpDoubleBits(head));

    ((int32_t *)m->tails)[tail] = remainder;
    tally->longTail |= MxpJoin(head, remainder) * m->scale != value;
  }
  tally->rounded |= head * m->scale != value;
  tally->size += fabs(scaled);
  tally->loss += fabs(scaled - nearest);
  if (v.band) tally->mismatch += fabs(error) - fabs(scaled - nearest);
  /* Whether the block divides the offset, without a division. It is right for offsets below 2^29. */
  if ((uint32_t)MXP_MAX(batch->offset[u], -batch->offset[u]) * a->reciprocal <= a->reciprocal - 1) tally->errors[batch->part].sumError += error;
  if (!batch->offset[u]) {
    tally->errors[batch->part].diagonal += fabs(scaled);
    tally->errors[batch->part].diagonalError += error;
  }
}

MXP_INLINE void MxpReportTally(const MxpPackValuesArgs *a, int64_t slot, int32_t row, int member, int team, MxpTally tally)
{
  const MxpPacked *m       = &a->matrix;
  const int64_t    regular = (int64_t)m->slices * MXP_HEIGHT(m);
  const double     size = MxpTeamSum(tally.size, team), loss = MxpTeamSum(tally.loss, team);

  MXP_FOR_PARTS(p)
  {
    MxpRowErrors *errors = &tally.errors[p];

    errors->sumError      = MxpTeamSum(errors->sumError, team);
    errors->diagonal      = MxpTeamSum(errors->diagonal, team);
    errors->diagonalError = MxpTeamSum(errors->diagonalError, team);
  }
  if (tally.rounded && !a->findings->rounded) a->findings->rounded = 1;
  if (tally.longTail) a->findings->longTail = 1;
  if (member) return;
  if (!(loss <= 2 * a->roundoff * size)) a->findings->outOfRange = 1;
  /* Assembly leaves a_ij and a_ji a few units of the last place apart, which may put them on two sides of a tie. */
  else if (tally.mismatch > 0x1p-40 * size) a->findings->asymmetric = 1;
  MXP_FOR_PARTS(p)
  {
    if (slot < regular) MxpPackCorrection(a, slot, row, p, tally.errors[p]);
    else a->segmentErrors[MXP_PARTS * (slot - regular) + p] = tally.errors[p];
  }
}

MXP_INLINE void MxpPackSlot(const MxpPackValuesArgs *a, const MxpPackVariant v, int64_t item)
{
  const MxpPacked *m    = &a->matrix;
  const int        team = v.band ? 1 : a->team, member = (int)item & (team - 1);
  const int64_t    slot  = a->firstSlot + (team == 1 ? item : item / MXP_ROW_TEAM);
  const MxpSlot    at    = v.band ? MxpBandSlot(m, slot) : MxpSlotOf(m, slot, member, team);
  MxpSpan          span  = {at.first, team, at.row < 0 ? 0 : at.width, at.row};
  MxpTally         tally = {{{0, 0, 0}}, 0, 0, 0, false, false};
  MxpBatch         batch;

  if (v.band && at.row >= 0) {
    span.start = MxpIndex(&a->pattern, a->pattern.start, at.row);
    span.count = (int)MxpPatternLength(&a->pattern, at.row);
  } else if (!v.band && !m->bundles) span = MxpSpanOf(m, &a->pattern, (int32_t)(slot / MXP_HEIGHT(m)), at.lane);

  const bool    gaps   = at.slice.form == MXP_FORM_DIAGONALS && span.count && span.count < at.width;
  const double *values = a->values + (span.count ? MXP_PARTS * (span.start - a->firstEntry) : 0);
  int           next   = 0;
  for (batch.k = 0; batch.k < at.width; batch.k += v.depth) {
    const int present =
        gaps ? m->present[(int64_t)(batch.k / 8) * m->rows + span.row] >> batch.k % 8 : (1 << MXP_MAX(MXP_MIN(span.count - batch.k, v.depth), 0)) - 1;
    const int first = next;

    MXP_FOR_PARTS(p)
    {
      batch.part = p;
      next       = first;
      MXP_FOR(u, v.depth) {
        batch.value[u] = present >> u & 1 && (!v.headsOnly || batch.k + u >= m->band.mirrored) ? MXP_READ(values + next + p) : 0;
        if (present >> u & 1) next += MXP_PARTS * span.stride;
      }
      if (v.headsOnly && batch.k + v.depth <= m->band.mirrored) continue;
      if (!v.headsOnly) MxpReadBatch(a, v, &at, &batch);
      MXP_FOR(u, v.depth)
        if (batch.k + u < at.width) MxpPackEntry(a, v, &at, &batch, u, &tally);
    }
  }
  if (!v.headsOnly && v.precision != MXP_PRECISION_DOUBLE) MxpReportTally(a, slot, at.row, member, team, tally);
}

/* For each slot, or each member of its team. The heads of a mirrored band must be in place. */
MXP_INLINE void MxpPackValuesItem(const MxpPackValuesArgs *a, int64_t item)
{
  const MxpPacked     *m = &a->matrix;
  const MxpPackVariant v = {m->precision, m->tailKind, a->roundoff != MxpRoundoff(m->precision), m->band.width > 0, false, (MXP_PACK_DEPTH + 1) / 2};

  MxpPackSlot(a, v, item);
}

/* The same for heads in single with remainders: of a band, and of any other layout */
MXP_INLINE void MxpPackUsualBandItem(const MxpPackValuesArgs *a, int64_t item)
{
  const MxpPackVariant v = {MXP_PRECISION_SINGLE, MXP_TAIL_REMAINDER, false, true, false, MXP_PACK_DEPTH};

  MxpPackSlot(a, v, item);
}

MXP_INLINE void MxpPackUsualItem(const MxpPackValuesArgs *a, int64_t item)
{
  const MxpPackVariant v = {MXP_PRECISION_SINGLE, MXP_TAIL_REMAINDER, false, false, false, MXP_PACK_DEPTH};

  MxpPackSlot(a, v, item);
}

/* For each row of a mirrored band: writes the heads on which the tails of later rows build. */
MXP_INLINE void MxpPackHeadsItem(const MxpPackValuesArgs *a, int64_t item)
{
  const MXPPrecision   precision = a->matrix.precision;
  const MxpPackVariant usual     = {MXP_PRECISION_SINGLE, MXP_TAIL_NONE, false, true, true, MXP_PACK_DEPTH};
  const MxpPackVariant any       = {precision, MXP_TAIL_NONE, a->roundoff != MxpRoundoff(precision), true, true, (MXP_PACK_DEPTH + 1) / 2};

  if (precision == MXP_PRECISION_SINGLE && !any.emulated) MxpPackSlot(a, usual, item);
  else MxpPackSlot(a, any, item);
}
