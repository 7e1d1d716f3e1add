/* The grids of the Vec interface that write a vector, and its part of the backend's table. Compiled by both nvcc and hipcc. */
#include "totals.h"

namespace
{

/* Operands are prefetched if they are few and narrow. More would push each other out of the cache. */
constexpr int PREFETCHED_BYTES = 6, PREFETCHED_INPUTS = 2;

template <class Body, MXPPrecision Precision>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) UpdateKernel(GPU_ARGUMENTS Launch<typename Body::Args> launch, Scratch *)
{
  const MxpPass &pass = launch.args.pass;
  const int      warp = threadIdx.x / MXP_WARP;

  WaitForEarlierKernels();
  if (warp < PREFETCHED_INPUTS) PrefetchAhead<Precision>(InputOf(launch.args, warp), pass, launch.tiles, blockIdx.x);
  if (!IsWhole(launch.tiles, blockIdx.x)) return Body::Run(&launch.args, Precision, RunOf<Precision>(pass, blockIdx.x, false));

  const MxpRun run = RunOf<Precision>(pass, blockIdx.x, true);
  if constexpr (std::is_same_v<typename Body::Args, MxpUnaryArgs> && Precision >= MXP_PRECISION_HALF && MXP_PARTS == 1) {
    if (ShortUnary(&launch.args, Precision, run)) return;
  }
  Body::Run(&launch.args, Precision, run);
}

template <class Body, MXPPrecision Precision> int StartUpdate(const MxpQueue *queue, const typename Body::Args *args)
{
  Launch<typename Body::Args> launch = {*args, TilesOf(args->pass)};

  if (args->pass.bytes <= PREFETCHED_BYTES) launch.tiles.ahead = RESIDENT * queue->processors;
  return launch.tiles.count ? LaunchEarly<UpdateKernel<Body, Precision>>(queue, launch.tiles.count, MXP_TILE, &launch) : 0;
}

constexpr int TEAM = MXP_SCALE_BLOCK / MXP_RUN, TEAMS = MXP_TILE / TEAM; /* threads for a target, and targets in a tile */

/* The layers of a deep block tend to read the same cache lines. These stay only if few blocks are at work, so that grid is small, and strides. */
template <bool Deep> constexpr int SCATTERING = Deep ? RESIDENT / 2 : RESIDENT;

/* Threads that are left over in a warp repeat the last target. */
template <MXPPrecision Precision, bool Deep>
__global__ void __launch_bounds__(MXP_TILE, SCATTERING<Deep>) ScatterKernel(GPU_ARGUMENTS Launch<MxpScatterArgs> launch, Scratch *)
{
  const MxpScatterArgs &a      = launch.args;
  const int             within = threadIdx.x % TEAM * MXP_RUN, ahead = launch.tiles.ahead * TEAMS, teamsBefore = threadIdx.x % MXP_WARP / TEAM;

  WaitForEarlierKernels();
  for (int slot = blockIdx.x * TEAMS + threadIdx.x / TEAM; slot - teamsBefore < a.count; slot += ahead) {
    const MxpTarget target = a.target[min(slot, a.count - 1)];

    if (slot + 2 * ahead < a.count) MxpPrefetch(a.target + slot + 2 * ahead);
    if (slot + ahead < a.count) PrefetchTarget(a, Precision, a.target[slot + ahead], within);
    MxpScatterRun(&a, Precision, target, within, nullptr);
    if (!Deep) break;
  }
}

template <bool Deep> int StartScatter(const MxpQueue *queue, const MxpScatterArgs *args)
{
  const int                    tiles = (int)MxpDivideUp(args->count, TEAMS), atOnce = SCATTERING<Deep> * queue->processors;
  const Launch<MxpScatterArgs> launch = {*args, {tiles, 0, 0, atOnce}};

  return InFormat < Deep ? MXP_PRECISION_AUTO
                         : MXP_PRECISION_SINGLE > (args->precision, [&](auto format) {
                             return LaunchEarly<ScatterKernel<decltype(format)::value, Deep>>(queue, Deep ? std::min(tiles, atOnce) : tiles, MXP_TILE, &launch);
                           });
}

int Scatter(const MxpQueue *queue, const MxpScatterArgs *args)
{
  return args->deep ? StartScatter<true>(queue, args) : StartScatter<false>(queue, args);
}

#define DEFINE_BODY(Name, ...) \
  struct Name##Body { \
    using Args = Mxp##Name##Args; \
    template <class... Rest> MXP_INLINE void Run(Rest... rest) { Mxp##Name##Run(rest...); } \
    __VA_ARGS__ \
  };

#define DEFINE_UPDATE(Name, widest) \
  DEFINE_BODY(Name, ) \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    return InFormat<MXP_PRECISION_##widest>(args->pass.precision, [&](auto format) { return StartUpdate<Name##Body, decltype(format)::value>(queue, args); }); \
  }
MXP_UPDATE_KERNELS(DEFINE_UPDATE)

#define DEFINE_REDUCTION(Name, Columns) \
  DEFINE_BODY(Name, static constexpr int columns = Columns;) \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int *rows) \
  { \
    return InFormat<MXP_PRECISION_DOUBLE>(args->reduction.pass.precision, \
                                          [&](auto format) { return StartReduction<Name##Body, decltype(format)::value>(queue, args, rows); }); \
  }
MXP_REDUCTION_KERNELS(DEFINE_REDUCTION)

} // namespace

void GPU(FillMxpVectors)(MxpKernels *kernels)
{
  kernels->Scatter = Scatter;
  MXP_UPDATE_KERNELS(MXP_FILL_STREAM)
  MXP_REDUCTION_KERNELS(MXP_FILL_STREAM)
}
