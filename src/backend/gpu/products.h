/* The grids of the product, and the choice among them. */
#pragma once

#include "grid.h"

namespace
{

template <MxpSource Source, MXPPrecision Vector, int Packs>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) BandKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  double dot[1] = {0};

  if (a.gate && *a.gate == 0) return;
  ForGroups<Packs>(
      a.matrix.rows, [&](MxpGroup g) __attribute__((always_inline)) { MxpMultiplyBand(&a, Source, Vector, Packs, g, dot); });
  if (a.dot) ReduceGrid<1>(dot, scratch, a.dot, a.addToDot);
}

constexpr int WARPS = MXP_TILE / MXP_WARP;

template <MxpSource Source, MXPPrecision Vector> __global__ void __launch_bounds__(MXP_TILE, RESIDENT) SegmentKernel(GPU_ARGUMENTS MxpProductArgs a)
{
  const int32_t j = blockIdx.x * WARPS + threadIdx.x / MXP_WARP, slice = a.matrix.slices + j;
  double        sum;

  if (j >= a.matrix.segments || (a.gate && *a.gate == 0)) return;
  MxpSumLanes(&a, Source, Vector, slice, a.matrix.slice[slice], threadIdx.x % MXP_WARP, &sum);
  sum = ReduceWarp(false, sum);
  if (threadIdx.x % MXP_WARP == 0) a.matrix.segmentSum[j] = sum;
}

/* Each warp reads the description of its next slice while it works on this one. Sorted tiles begin wide, so warps take turns at that end. */
template <MxpSource Source, MXPPrecision Vector>
__global__ void __launch_bounds__(MXP_TILE, Source >= MXP_SOURCE_SINGLE ? RESIDENT : RESIDENT - 1) SliceKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  const MxpPacked *m      = &a.matrix;
  const int        lane   = threadIdx.x % MXP_WARP;
  const auto       turn   = [&](int32_t slice) { return (slice & ~(WARPS - 1)) + (int32_t)gridDim.x * WARPS + ((slice + 3) & (WARPS - 1)); };
  int32_t          slice  = blockIdx.x * WARPS + threadIdx.x / MXP_WARP;
  double           dot[1] = {0};
  MxpSlice         next   = {};

  if (slice < m->slices) next = m->slice[slice];
  if (a.gate && *a.gate == 0) return;
  for (; slice < m->slices; slice = turn(slice)) {
    const MxpSlice s = next;

    if (turn(slice) < m->slices) next = m->slice[turn(slice)];
    if (turn(slice) < m->slices) MxpPrefetch(m->windows + turn(slice));
    MxpMultiplyLanes(&a, Source, Vector, slice, s, lane, dot);
  }
  if (a.dot) ReduceGrid<1>(dot, scratch, a.dot, a.addToDot);
}

constexpr int PARTS = 4, SPLIT_ROWS = MXP_TILE / PARTS; /* threads that share a row, and so the rows of a block */

/* Some whole runs of a slice's entries, as a slice of their own */
MXP_INLINE MxpSlice PartOf(MxpSlice s, int part)
{
  const int block = s.form == MXP_FORM_DIAGONALS ? 1 : s.block;
  const int runs = (MxpRunOf(s.width + block - 1, block) + PARTS - 1) / PARTS, first = part * runs;

  s.start += first * block;
  s.index += s.form == MXP_FORM_COLUMNS ? 2 * first : first;
  s.width = (uint16_t)MXP_MAX(MXP_MIN(runs * block, s.width - first * block), 0);
  return s;
}

/* With few rows the time is that of one row's chain of loads, so several threads share it. */
template <MxpSource Source, MXPPrecision Vector, bool Band>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) SplitKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  __shared__ double partial[MXP_TILE];
  const MxpPacked  *m      = &a.matrix;
  const int         part   = threadIdx.x / SPLIT_ROWS;
  double            dot[1] = {0};

  if (a.gate && *a.gate == 0) return;
  for (int32_t first = blockIdx.x * SPLIT_ROWS; first < m->rows; first += gridDim.x * SPLIT_ROWS) {
    const int32_t  slot           = first + threadIdx.x % SPLIT_ROWS;
    const bool     active         = slot < (Band ? m->rows : m->slices * MXP_WARP);
    const MxpGroup g              = {slot, m->rows, true};
    const MxpSlice s              = active && !Band ? m->slice[slot / MXP_WARP] : MxpSlice{};
    double         sum[MXP_GROUP] = {0};

    if (active && Band) MxpSumBand(&a, Source, Vector, 1, g, part * m->band.width / PARTS, (part + 1) * m->band.width / PARTS, sum);
    else if (active) MxpSumLanes(&a, Source, Vector, slot / MXP_WARP, PartOf(s, part), slot % MXP_WARP, sum);
    partial[threadIdx.x] = sum[0];
    __syncthreads();
    if (active && !part) {
      const MxpPlaces place = MxpPlacesOf(g, 0);

      MXP_FOR(p, PARTS - 1) sum[0] += partial[threadIdx.x + (p + 1) * SPLIT_ROWS];
      if (Band) MxpFinishRows(&a, Source, Vector, 1, slot, MXP_STRIDE, &place, sum, dot);
      else MxpFinishLanes(&a, Source, Vector, s, slot, sum, dot);
    }
    __syncthreads();
  }
  if (a.dot) ReduceGrid<1>(dot, scratch, a.dot, a.addToDot);
}

template <MxpSource Source, MXPPrecision Vector> int LaunchProduct(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpPacked &m = args->matrix;

  /* On a wide band, blocks that live long drift apart, and miss the heads that they mirror in the cache. */
  const int  waves = m.band.width > 16 ? 8 : 1;
  const bool split = m.length > 10 && m.rows <= (m.length > 40 ? 2 : 1) * queue->processors * RESIDENT * SPLIT_ROWS;

  if (m.band.width && split) return LaunchResident<SplitKernel<Source, Vector, true>>(queue, 1, MxpDivideUp(m.rows, SPLIT_ROWS), args);
  if (m.band.width && m.rows < (int64_t)queue->processors * (m.band.width > 64 ? 4 : 2) * SPAN)
    return LaunchResident<BandKernel<Source, Vector, 1>>(queue, waves, MxpDivideUp(m.rows, MXP_TILE), args);
  if (m.band.width) return LaunchResident<BandKernel<Source, Vector, MXP_GROUP>>(queue, waves, MxpDivideUp(m.rows, SPAN), args);
  if (m.segments) SegmentKernel<Source, Vector><<<(unsigned)MxpDivideUp(m.segments, MXP_TILE / m.height), MXP_TILE, 0, StreamOf(queue)>>>(*args);
  if (split) return LaunchResident<SplitKernel<Source, Vector, false>>(queue, 1, MxpDivideUp(m.rows, SPLIT_ROWS), args);
  return LaunchResident<SliceKernel<Source, Vector>>(queue, 1, MxpDivideUp(m.rows, MXP_TILE), args);
}

int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
  int code = 0;

#define LAUNCH(source, vector) code = LaunchProduct<source, vector>(queue, args)
  MXP_PRODUCT_SWITCH(args, LAUNCH)
  return code;
}

} // namespace
