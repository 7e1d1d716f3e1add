/* The grids of the Vec interface. Compiled by both nvcc and hipcc. */
#include <type_traits>
#include "grid.h"

namespace
{

struct MaximumBody;

constexpr int REALS = MXP_TILE * MXP_RUN; /* that a block of threads handles at once */

template <class Args> struct Launch {
  Args args;
  int  ahead; /* tiles between the one that is loaded and the one that is prefetched, or 0 */
};

int64_t TilesOf(const MxpPass &pass)
{
  return MxpDivideUp(pass.skew + pass.length, REALS);
}

/* Calls body(run) on this thread's run in every so many tiles. Each load of a warp covers adjacent memory, if the operands have one format. */
template <MXPPrecision Precision, bool Hasty = false, class Body> MXP_INLINE void ForRuns(const MxpPass &pass, int64_t tile, int tiles, int ahead, Body body)
{
  constexpr int piece = Precision == MXP_PRECISION_DOUBLE ? 2 : Precision == MXP_PRECISION_SINGLE ? 4 : MXP_RUN;

  for (int64_t start = tile * REALS - pass.skew; start < pass.length; start += (int64_t)tiles * REALS) {
    const int64_t first = start + threadIdx.x * piece, further = (int64_t)ahead * REALS;

    if (pass.aligned && start >= 0 && start + REALS <= pass.length)
      body(MxpRun{first, pass.length, start + further < pass.length ? further : 0, piece, true, Hasty});
    else body(MxpRun{first, pass.length, 0, piece, false});
  }
}

template <class Body, MXPPrecision Precision>
__global__ void __launch_bounds__(MXP_TILE, Body::resident) UpdateKernel(GPU_ARGUMENTS Launch<typename Body::Args> launch, Scratch *)
{
  WaitForEarlierKernels();
  ForRuns<Precision>(
      launch.args.pass, blockIdx.x, gridDim.x, launch.ahead, [&](MxpRun run) __attribute__((always_inline)) { Body::Run(&launch.args, Precision, run); });
}

MXP_INLINE MxpPartial MergeWarp(MxpMerge merge, MxpPartial own, int lanes)
{
  for (int by = lanes / 2; by; by /= 2) own = MxpMergePartials(merge, own, MxpPartial{GPU_SHUFFLE_XOR(own.value, by), GPU_SHUFFLE_XOR(own.extra, by)});
  return own;
}

/* Neighbouring blocks take the same tiles in different batches, so what the batches share is read from memory once. */
template <class Body, MXPPrecision Precision>
__global__ void __launch_bounds__(MXP_TILE, Body::resident) ReductionKernel(GPU_ARGUMENTS Launch<typename Body::Args> launch, Scratch *)
{
  constexpr int         WARPS = MXP_TILE / MXP_WARP;
  __shared__ MxpPartial warps[Body::columns][WARPS];
  const MxpReduction   &r     = launch.args.reduction;
  const int             batch = blockIdx.x % r.batches;
  MxpTotal              totals[Body::columns];

  MXP_FOR(c, Body::columns) totals[c] = MxpTotal{{MxpNeutral(r.merge).value}, {MxpNeutral(r.merge).extra}};
  WaitForEarlierKernels();
  ForRuns<Precision, Precision != MXP_PRECISION_AUTO && !std::is_same_v<Body, MaximumBody>>(
      r.pass, blockIdx.x / r.batches, gridDim.x / r.batches,
      launch.ahead, [&](MxpRun run) __attribute__((always_inline)) { Body::Run(&launch.args, Precision, run, batch, totals); });
  MXP_FOR(c, Body::columns) {
    const MxpPartial warp = MergeWarp(r.merge, MxpPartial{totals[c].value[0], totals[c].extra[0]}, MXP_WARP);

    if (threadIdx.x % MXP_WARP == 0) warps[c][threadIdx.x / MXP_WARP] = warp;
  }
  __syncthreads();

  const int        column = threadIdx.x / WARPS;
  const MxpPartial block  = MergeWarp(r.merge, warps[column % Body::columns][threadIdx.x % WARPS], WARPS);
  if (column < Body::columns && threadIdx.x % WARPS == 0) r.table[blockIdx.x * Body::columns + column] = block;
}

/* A few 16-byte loads in each thread do not keep the memory busy, so narrow operands are prefetched. More would push each other out of the cache. */
template <class Body, MXPPrecision Precision> int Start(const MxpQueue *queue, const typename Body::Args *args)
{
  const Launch<typename Body::Args> launch = {*args, args->pass.bytes <= 6 ? Body::resident * queue->processors : 0};

  return LaunchEarly<UpdateKernel<Body, Precision>>(queue, (unsigned)std::clamp<int64_t>(TilesOf(args->pass), 1, INT32_MAX), &launch);
}

template <class Body, MXPPrecision Precision> int Start(const MxpQueue *queue, const typename Body::Args *args, int *rows)
{
  const MxpReduction &r = args->reduction;

  *rows = (int)std::max<int64_t>(std::min<int64_t>(TilesOf(r.pass), std::min(Body::resident * queue->processors, MXP_MAX_BLOCKS) / r.batches), 1);

  const Launch<typename Body::Args> launch = {*args, r.pass.bytes <= 8 * r.batches ? *rows : 0};
  return LaunchEarly<ReductionKernel<Body, Precision>>(queue, *rows * r.batches, &launch);
}

template <class Body, MXPPrecision Widest, class... Rest> int Choose(MXPPrecision precision, Rest... rest)
{
  if constexpr (Widest == MXP_PRECISION_DOUBLE) {
    if (precision == MXP_PRECISION_DOUBLE) return Start<Body, MXP_PRECISION_DOUBLE>(rest...);
  }
  if constexpr (Widest != MXP_PRECISION_AUTO) {
    if (precision == MXP_PRECISION_SINGLE) return Start<Body, MXP_PRECISION_SINGLE>(rest...);
    if (precision == MXP_PRECISION_HALF) return Start<Body, MXP_PRECISION_HALF>(rest...);
    if (precision == MXP_PRECISION_BFLOAT16) return Start<Body, MXP_PRECISION_BFLOAT16>(rest...);
  }
  return Start<Body, MXP_PRECISION_AUTO>(rest...);
}

/* A batch of dots needs twice the registers. */
#define DEFINE_BODY(Name, Columns) \
  struct Name##Body { \
    using Args                                       = Mxp##Name##Args; \
    static constexpr int                     columns = Columns, resident = columns > MXP_PARTS ? RESIDENT / 2 : RESIDENT; \
    template <class... Rest> MXP_INLINE void Run(Rest... rest) { Mxp##Name##Run(rest...); } \
  };

#define DEFINE_UPDATE(Name, widest) \
  DEFINE_BODY(Name, 0) \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    return Choose<Name##Body, MXP_PRECISION_##widest>(args->pass.precision, queue, args); \
  }
MXP_UPDATE_KERNELS(DEFINE_UPDATE)

#define DEFINE_REDUCTION(Name, columns) \
  DEFINE_BODY(Name, columns) \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int *rows) \
  { \
    return Choose<Name##Body, MXP_PRECISION_DOUBLE>(args->reduction.pass.precision, queue, args, rows); \
  }
MXP_REDUCTION_KERNELS(DEFINE_REDUCTION)

} // namespace

void GPU(FillMxpVectors)(MxpKernels *kernels)
{
  MXP_UPDATE_KERNELS(MXP_FILL_STREAM)
  MXP_REDUCTION_KERNELS(MXP_FILL_STREAM)
}
