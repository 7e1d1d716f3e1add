/* The grids that run the kernel bodies on a GPU. Compiled by both nvcc and hipcc. */
#include <algorithm>
#include "runtime.h"

namespace
{

int64_t DivideUp(int64_t n, int64_t by)
{
  return (n + by - 1) / by;
}

#define DEFINE_ITEM(Name) \
  __global__ void __launch_bounds__(MXP_TILE) Name##Kernel(GPU_ARGUMENTS Mxp##Name##Args a, int64_t count) \
  { \
    const int64_t i = (int64_t)blockIdx.x * MXP_TILE + threadIdx.x; \
    if (i < count) Mxp##Name##Item(&a, i); \
  } \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count) \
  { \
    if (count) Name##Kernel<<<(unsigned)DivideUp(count, MXP_TILE), MXP_TILE, 0, StreamOf(queue)>>>(*args, count); \
    return GPU(GetLastError)(); \
  }
MXP_ITEM_KERNELS(DEFINE_ITEM)

constexpr int SPAN = MXP_GROUP * MXP_STRIDE; /* elements that a block handles at once */

template <class Body, MXPPrecision Precision> __global__ void __launch_bounds__(MXP_TILE, 4) StreamKernel(GPU_ARGUMENTS typename Body::Args a, Scratch *scratch)
{
  const int64_t length = a.stream.length;
  MxpTotals     totals = {};
  double        coef[MXP_COEFS] = {};
  int64_t       first  = (int64_t)blockIdx.x * SPAN + threadIdx.x;

  if (!Body::Begin(&a, first == 0, coef)) return;
  for (; first + (SPAN - MXP_STRIDE) < length; first += (int64_t)gridDim.x * SPAN) Body::Group(&a, Precision, MxpGroup{first, MXP_GROUP}, coef, &totals);
  if (first < length) Body::Group(&a, Precision, MxpGroup{first, (int)((length - first + MXP_STRIDE - 1) / MXP_STRIDE)}, coef, &totals);
  if constexpr (Body::sums > 0) {
    double value[Body::sums + Body::max];

    MXP_UNROLL
    for (int s = 0; s < Body::sums; s++) value[s] = totals.sum[s][0];
    if constexpr (Body::max) value[Body::sums] = totals.max[0];
    ReduceGrid<Body::sums>(value, scratch, a.stream.result, false);
  }
}

/* As many blocks as the device holds at once, so that they all finish together */
template <class Body, MXPPrecision Precision> int LaunchStream(const MxpQueue *queue, const typename Body::Args *args)
{
  static int resident;

  if (!resident) GPU_TRY(GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&resident, StreamKernel<Body, Precision>, MXP_TILE, 0));
  const int64_t blocks = std::clamp<int64_t>(DivideUp(args->stream.length, SPAN), 1, std::min(resident * queue->processors, MAX_BLOCKS));
  StreamKernel<Body, Precision><<<(unsigned)blocks, MXP_TILE, 0, StreamOf(queue)>>>(*args, (Scratch *)queue->scratch);
  return GPU(GetLastError)();
}

#define DEFINE_STREAM(Name, Sums, Max) \
  struct Name##Body { \
    using Args                = Mxp##Name##Args; \
    static constexpr int sums = Sums, max = Max; \
    MXP_INLINE bool      Begin(const Args *a, bool leader, double *coef) { return Mxp##Name##Begin(a, leader, coef); } \
    MXP_INLINE void      Group(const Args *a, MXPPrecision precision, MxpGroup g, const double *coef, MxpTotals *t) { Mxp##Name##Group(a, precision, g, coef, t); } \
  }; \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    return args->stream.precision == MXP_PRECISION_SINGLE ? LaunchStream<Name##Body, MXP_PRECISION_SINGLE>(queue, args) : LaunchStream<Name##Body, MXP_PRECISION_DOUBLE>(queue, args); \
  }
MXP_STREAM_KERNELS(DEFINE_STREAM)

#ifndef TUNE_RESIDENT
  #define TUNE_RESIDENT 5
#endif

template <MxpSource Source, MXPPrecision Vector> __global__ void __launch_bounds__(MXP_TILE) SegmentKernel(GPU_ARGUMENTS MxpProductArgs a)
{
  const int32_t j = blockIdx.x * (MXP_TILE / MXP_WARP) + threadIdx.x / MXP_WARP, slice = a.matrix.slices + j;
  double        sum;

  if (j >= a.matrix.segments || (a.gate && *a.gate == 0)) return;
  MxpSumLanes(&a, Source, Vector, slice, a.matrix.slice[slice], threadIdx.x % MXP_WARP, &sum);
  sum = ReduceWarp(false, sum);
  if (threadIdx.x % MXP_WARP == 0) a.matrix.segmentSum[j] = sum;
}

/* A block takes consecutive tiles. Each warp asks for its next slice's description before it works on this one. */
template <MxpSource Source, MXPPrecision Vector> __global__ void __launch_bounds__(MXP_TILE, TUNE_RESIDENT) ProductKernel(GPU_ARGUMENTS MxpProductArgs a, int tiles, Scratch *scratch)
{
  constexpr int warps  = MXP_TILE / MXP_WARP;
  const int32_t end    = min(a.matrix.slices, (int32_t)(blockIdx.x + 1) * tiles * warps);
  int32_t       slice  = blockIdx.x * tiles * warps + threadIdx.x / MXP_WARP;
  double        dot[1] = {0};
  MxpSlice      next   = {};

  if (slice < end) next = a.matrix.slice[slice];
  if (a.gate && *a.gate == 0) return;
  for (; slice < end; slice += warps) {
    const MxpSlice s = next;

    if (slice + warps < end) next = a.matrix.slice[slice + warps];
    MxpMultiplyLanes(&a, Source, Vector, slice, s, threadIdx.x % MXP_WARP, dot);
  }
  if (a.dot) ReduceGrid<1>(dot, scratch, a.dot, a.addToDot);
}

template <MxpSource Source, MXPPrecision Vector> void LaunchProduct(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpPacked &m        = args->matrix;
  const int64_t    tiles    = std::max<int64_t>(DivideUp(m.rows, MXP_TILE), 1);
  const int most     = getenv("TUNE_TILES") ? atoi(getenv("TUNE_TILES")) : 8;
  const int waves    = getenv("TUNE_WAVES") ? atoi(getenv("TUNE_WAVES")) : 32;
  const int64_t    perBlock = std::max(std::clamp<int64_t>(tiles / (waves * queue->processors), 1, most), DivideUp(tiles, MAX_BLOCKS));

  if (m.segments) SegmentKernel<Source, Vector><<<(unsigned)DivideUp(m.segments, MXP_TILE / m.height), MXP_TILE, 0, StreamOf(queue)>>>(*args);
  ProductKernel<Source, Vector><<<(unsigned)DivideUp(tiles, perBlock), MXP_TILE, 0, StreamOf(queue)>>>(*args, (int)perBlock, (Scratch *)queue->scratch);
}

int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
#define LAUNCH(source, vector) LaunchProduct<source, vector>(queue, args)
  MXP_PRODUCT_SWITCH(args, LAUNCH)
  return GPU(GetLastError)();
}

} // namespace

void GPU_BACKEND(MxpBackend *backend)
{
  *backend = MxpBackend{{Count, Open, Close, Describe, Allocate, Release, Copy, Zero, Wait}, MXP_KERNEL_TABLE};
}
