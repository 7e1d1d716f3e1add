/* The grid of the Vec interface's reductions. A Body has the Args, the columns and the Run() of one. */
#pragma once

#include "shortcuts.h"
#include "tiles.h"

namespace
{

struct MaximumBody;

/* Each is a kernel of its own, since all together would not fit the registers. */
template <class Body_, MXPPrecision Precision, bool Extended, bool Optional> struct Variant {
  using Body = Body_;
  using Args = typename Body::Args;

  static constexpr MXPPrecision precision = Precision;
  static constexpr MxpMerge     merge     = std::is_same_v<Body, MaximumBody> ? MXP_FIRST_MAXIMUM : Extended ? MXP_SUM_EXTENDED : MXP_SUM_DOUBLE;
  static constexpr bool         optional = Optional, dots = std::is_same_v<Args, MxpDotArgs>, shortcut = Precision >= MXP_PRECISION_HALF && MXP_PARTS == 1;
  static constexpr int          width = dots ? Body::columns / MXP_PARTS : 1;

  /* Several dots leave registers for two tiles on a multiprocessor. Where three fit, enough loads are in flight without prefetching. */
  static constexpr bool lean     = width == MXP_BATCH && shortcut && !Optional;
  static constexpr int  resident = lean ? 3 : width * MXP_PARTS > 1 && dots ? 2 : RESIDENT;
  /* In a block, so that few rows have to reach the host */
  static constexpr int tiles = width == MXP_BATCH ? 1 : resident;
};

template <class V> MXP_INLINE void ReduceWhole(const typename V::Args *a, const MxpRun run, int batch, const MxpTraits traits, MxpTotal *totals)
{
  if constexpr (V::shortcut && V::dots) {
    if (ShortDots<V::width>(a, V::precision, run, batch, traits, totals)) return;
  } else if constexpr (V::shortcut) {
    if (V::merge == MXP_FIRST_MAXIMUM ? ShortMaximum(a, V::precision, run, traits, totals) : ShortSum(a, V::precision, run, traits, totals)) return;
  }
  V::Body::Run(a, V::precision, run, batch, traits, totals);
}

MXP_INLINE MxpPartial MergeWarp(MxpMerge merge, MxpPartial own, int lanes)
{
  for (int by = lanes / 2; by; by /= 2) own = MxpMergePartials(merge, own, MxpPartial{GPU_SHUFFLE_XOR(own.value, by), GPU_SHUFFLE_XOR(own.extra, by)});
  return own;
}

template <class V> MXP_INLINE void WriteRow(const MxpTotal *totals, MxpPartial *row)
{
  constexpr int         COLUMNS = V::Body::columns, WARPS = V::tiles * MXP_TILE / MXP_WARP;
  __shared__ MxpPartial warps[COLUMNS][WARPS];

  MXP_FOR(c, COLUMNS) {
    const MxpPartial warp = MergeWarp(V::merge, MxpPartial{totals[c].value[0], totals[c].extra[0]}, MXP_WARP);

    if (threadIdx.x % MXP_WARP == 0) warps[c][threadIdx.x / MXP_WARP] = warp;
  }
  __syncthreads();
  if (threadIdx.x / MXP_WARP * MXP_WARP >= COLUMNS * WARPS) return;

  const int        column = threadIdx.x / WARPS;
  const MxpPartial block  = MergeWarp(V::merge, warps[column % COLUMNS][threadIdx.x % WARPS], WARPS);
  if (column < COLUMNS && threadIdx.x % WARPS == 0) row[column] = block;
}

/* Neighbouring blocks take the same tiles in different batches, so what the batches share is read from memory once. */
template <class V>
__global__ void __launch_bounds__(V::tiles *MXP_TILE, V::resident / V::tiles) ReductionKernel(GPU_ARGUMENTS Launch<typename V::Args> launch, Scratch *)
{
  const MxpReduction &r      = launch.args.reduction;
  const MxpTraits     traits = {V::merge == MXP_SUM_EXTENDED, V::optional};
  const int           batch = blockIdx.x, rows = gridDim.y, part = V::tiles > 1 ? threadIdx.x / MXP_TILE : 0, warp = threadIdx.x % MXP_TILE / MXP_WARP;
  MxpTotal            totals[V::Body::columns];
  MxpReals            input;

  if constexpr (V::dots) input = InputOf<V::width>(launch.args, warp, batch);
  else input = InputOf(launch.args, warp);
  MXP_FOR(c, V::Body::columns) totals[c] = MxpTotal{{MxpNeutral(V::merge).value}, {MxpNeutral(V::merge).extra}};
  WaitForEarlierKernels();
  for (int tile = part * rows + blockIdx.y; tile < launch.tiles.count; tile += V::tiles * rows) {
    for (; IsWhole(launch.tiles, tile); tile += V::tiles * rows) {
      if (!V::lean) PrefetchAhead<V::precision>(input, r.pass, launch.tiles, tile);
      ReduceWhole<V>(&launch.args, RunOf<V::precision>(r.pass, tile, true), batch, traits, totals);
    }
    if (tile < launch.tiles.count) V::Body::Run(&launch.args, V::precision, RunOf<V::precision>(r.pass, tile, false), batch, traits, totals);
  }
  WriteRow<V>(totals, r.table + (blockIdx.y * gridDim.x + batch) * V::Body::columns);
}

template <class V> int StartVariant(const MxpQueue *queue, const typename V::Args *args, int *rows)
{
  const MxpReduction      &r      = args->reduction;
  const int                blocks = std::min(V::resident / V::tiles * queue->processors, MXP_MAX_BLOCKS);
  Launch<typename V::Args> launch = {*args, TilesOf(r.pass)};

  *rows = std::max(std::min(launch.tiles.count, blocks / r.batches), 1);
  if (r.pass.bytes <= 8 * r.batches) launch.tiles.ahead = *rows * V::tiles;
  return LaunchEarly<ReductionKernel<V>>(queue, dim3(r.batches, *rows), V::tiles * MXP_TILE, &launch);
}

template <class Body, MXPPrecision Precision> int StartReduction(const MxpQueue *queue, const typename Body::Args *args, int *rows)
{
  constexpr bool SUMS     = !std::is_same_v<Body, MaximumBody>;
  const bool     extended = args->reduction.merge == MXP_SUM_EXTENDED;

  if (args->reduction.optional)
    return (extended ? StartVariant<Variant<Body, Precision, SUMS, true>> : StartVariant<Variant<Body, Precision, false, true>>)(queue, args, rows);
  return (extended ? StartVariant<Variant<Body, Precision, SUMS, false>> : StartVariant<Variant<Body, Precision, false, false>>)(queue, args, rows);
}

} // namespace
