/*
  Moves numbers to any places in a vector. The threads that own a block of the result fetch all that goes into it,
  so each entry is rounded once, and receives its terms in a fixed order.
*/
#pragma once

#include "updates.h"

#define MXP_BLOCK_NUMBERS (MXP_SCALE_BLOCK / MXP_PARTS)

/* At most one term for each number of a block. Of those in the mask, the k-th gets number first + k step of the source, or number list[first + k]. */
typedef struct {
  uint32_t mask;
  int32_t  first;
  int16_t  step; /* 0 with a list */
  bool     listed;
  uint8_t  source;
  int32_t  next; /* 1 + the place of the block's next layer, or 0 */
} __attribute__((aligned(8))) MxpLayer;

typedef struct {
  int32_t  block;   /* of the result, whose skew counts */
  uint32_t touched; /* by any layer */
  MxpLayer layer;
} MxpTarget;

typedef struct {
  MXPPrecision     precision; /* of out and x[0] if no layer has another source, or auto */
  bool             aligned;   /* a GPU can store 16 bytes at once in out */
  bool             deep;      /* targets have several layers each */
  MxpInsertion     insertion;
  MxpReals         out, x[2];
  int32_t          count; /* of targets, at least 1 */
  const MxpTarget *target;
  const MxpLayer  *layer;
  const int32_t   *list;
} MxpScatterArgs;

MXP_INLINE bool MxpIsAdjacent(const MxpLayer layer)
{
  return layer.step == 1 || layer.step == -1;
}

MXP_INLINE void MxpFetchNumber(const MxpReals v, const MXPPrecision precision, uint32_t number, int k, double x[MXP_RUN])
{
  const uint32_t real = number * MXP_PARTS;
  const double   unit = MxpBytes(precision) == 2 ? MxpTwoTo(v.exponent ? v.exponent[(real + (uint32_t)v.skew) / MXP_SCALE_BLOCK] : 0) : 1;

  MXP_FOR_PARTS(p) x[k * MXP_PARTS + p] = MxpStoredAt(v, precision, (int64_t)real + p) * unit;
}

/* The terms of a layer for one run. The run's first has this rank among those of the layer. */
MXP_INLINE void MxpFetchTerms(const MxpReals v, const MXPPrecision precision, const MxpLayer layer, const int32_t *list, uint32_t mask, int rank,
                              double x[MXP_RUN])
{
  if (mask == MXP_ALL_NUMBERS && MxpIsAdjacent(layer)) {
    const int32_t first = layer.first + rank * layer.step;
    double        backwards[MXP_RUN];

    if (layer.step > 0) MxpLoadAdjacent(v, precision, (int64_t)first * MXP_PARTS, x);
    else {
      MxpLoadAdjacent(v, precision, (int64_t)(first + 1) * MXP_PARTS - MXP_RUN, backwards);
      MXP_MAP(x, MxpNumberOf(backwards, MXP_RUN_NUMBERS - 1 - k));
    }
    return;
  }
#if MXP_GPU
  int32_t at[MXP_RUN_NUMBERS];

  /* As at the edges of a grid */
  if (MxpCountBits(mask) == 1) {
    MxpFetchNumber(v, precision, layer.listed ? MXP_READ(list + layer.first + rank) : layer.first + rank * layer.step, 0, x);
    MXP_MAP(x, MxpNumberOf(x, 0));
    return;
  }
  /* Numbers outside the mask fetch the layer's first term, since a branch would keep loads from being in flight together. */
  if (mask == MXP_ALL_NUMBERS) MXP_FOR_NUMBERS(k) at[k] = rank + k;
  else MXP_FOR_NUMBERS(k) at[k] = mask >> k & 1 ? rank++ : 0;
  if (layer.listed) MXP_FOR_NUMBERS(k) at[k] = MXP_READ(list + layer.first + at[k]);
  else MXP_FOR_NUMBERS(k) at[k] = layer.first + at[k] * layer.step;
  MXP_FOR_NUMBERS(k) MxpFetchNumber(v, precision, at[k], k, x);
#else
  if (layer.listed) MXP_FOR_MASKED(k, mask) MxpFetchNumber(v, precision, (uint32_t)list[layer.first + rank++], (int)k, x);
  else MXP_FOR_MASKED(k, mask) MxpFetchNumber(v, precision, (uint32_t)(layer.first + rank++ * layer.step), (int)k, x);
#endif
}

/* To insert, out need not have values. */
MXP_INLINE void MxpInsertTerms(const MxpInsertion insertion, uint32_t mask, const double x[MXP_RUN], double out[MXP_RUN])
{
#define MXP_INSERT_TERM(j) out[j] = insertion == MXP_INSERT ? x[j] : MxpInsert(insertion, out[j], x[j])
  if (mask == MXP_ALL_NUMBERS) MXP_FOR_RUN(j) MXP_INSERT_TERM(j);
  else MXP_FOR_MASKED(k, mask) MXP_FOR_PARTS(p) MXP_INSERT_TERM(k * MXP_PARTS + p);
}

MXP_INLINE void MxpLoadMasked(const MxpReals v, const MXPPrecision precision, int64_t first, uint32_t mask, double x[MXP_RUN])
{
  MXP_FOR_MASKED(k, mask) MXP_FOR_PARTS(p) x[k * MXP_PARTS + p] = MxpStoredAt(v, precision, first + (int64_t)k * MXP_PARTS + p);
}

MXP_INLINE void MxpStoreMasked(const MxpReals v, const MXPPrecision precision, int64_t first, uint32_t mask, const double x[MXP_RUN])
{
  MXP_FOR_MASKED(k, mask) MXP_FOR_PARTS(p)
  {
    const double value = x[k * MXP_PARTS + p];

    MxpStore(v.data, precision, first + (int64_t)k * MXP_PARTS + p, v.bits ? MxpKeepBits(value, v.bits) : value);
  }
}

/* The run that begins so many reals into the block of a target. Whole warps must call it, and two threads of one warp may have the same run. */
MXP_INLINE void MxpScatterRun(const MxpScatterArgs *a, const MXPPrecision precision, const MxpTarget target, int within, MxpPostponed *postponed)
{
  const int      before = within / MXP_PARTS, offset = within - a->out.skew;
  const uint32_t touched = target.touched >> before & MXP_ALL_NUMBERS;
  const MxpRun   run     = {(int64_t)target.block * MXP_SCALE_BLOCK + offset, 0, MXP_RUN, true, target.block, offset, postponed};
  /* Data with exponents lies in whole blocks. */
  const bool whole = (precision != MXP_PRECISION_SINGLE && a->out.exponent) || (touched == MXP_ALL_NUMBERS && a->aligned);
  const bool keeps = a->insertion != MXP_INSERT;
  double     out[MXP_RUN], x[MXP_RUN];

  if (MXP_GPU) MXP_FOR_RUN(j) out[j] = x[j] = 0;

  if (whole && (keeps || touched != MXP_ALL_NUMBERS)) MxpLoadRun(a->out, precision, run, out);
  else if (keeps) MXP_IN_FORMAT(MxpLoadMasked, a->out, precision, run.first, touched, out);
  for (MxpLayer layer = target.layer, next = layer;; layer = next) {
    const uint32_t mask = layer.mask >> before & MXP_ALL_NUMBERS;
    const MxpReals from = a->x[precision == MXP_PRECISION_AUTO ? layer.source : 0];

    if (layer.next) next = a->layer[layer.next - 1];
    if (mask) MXP_IN_FORMAT(MxpFetchTerms, from, precision, layer, a->list, mask, MxpCountBits(layer.mask & ((1U << before) - 1)), x);
    if (a->insertion == MXP_INSERT) MxpInsertTerms(MXP_INSERT, mask, x, out);
    else if (a->insertion == MXP_ADD) MxpInsertTerms(MXP_ADD, mask, x, out);
    else MxpInsertTerms(a->insertion, mask, x, out);
    if (!layer.next) break;
  }
  MxpWarpMeet();
  if (whole) MxpStoreRun(a->out, precision, run, out);
  else MXP_IN_FORMAT(MxpStoreMasked, a->out, precision, run.first, touched, out);
}
