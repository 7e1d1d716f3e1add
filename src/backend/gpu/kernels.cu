/* The grids that run the kernel bodies on a GPU. Compiled by both nvcc and hipcc. */
#include <algorithm>
#include "runtime.h"

namespace
{

#define DEFINE_ITEM(Name) \
  __global__ void __launch_bounds__(MXP_TILE) Name##Kernel(GPU_ARGUMENTS Mxp##Name##Args a, int64_t count) \
  { \
    const int64_t i = (int64_t)blockIdx.x * MXP_TILE + threadIdx.x; \
    if (i < count) Mxp##Name##Item(&a, i); \
  } \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count) \
  { \
    if (count) Name##Kernel<<<(unsigned)MxpDivideUp(count, MXP_TILE), MXP_TILE, 0, StreamOf(queue)>>>(*args, count); \
    return GPU(GetLastError)(); \
  }
MXP_ITEM_KERNELS(DEFINE_ITEM)

/* Launches so many times the blocks that the device holds at once, or fewer if there is less work. */
template <auto Kernel, class Args> int LaunchResident(const MxpQueue *queue, int waves, int64_t work, const Args *args)
{
  static int resident;

  if (!resident) GPU_TRY(GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&resident, Kernel, MXP_TILE, 0));
  const int64_t blocks = std::clamp<int64_t>(work, 1, std::min(waves * resident * queue->processors, MAX_BLOCKS));
  Kernel<<<(unsigned)blocks, MXP_TILE, 0, StreamOf(queue)>>>(*args, (Scratch *)queue->scratch);
  return GPU(GetLastError)();
}

constexpr int RESIDENT = 4;                      /* blocks on a multiprocessor. More would leave too few registers for loads in flight. */
constexpr int SPAN     = MXP_GROUP * MXP_STRIDE; /* elements that a block handles at once */

/* Calls body(g) on each of this thread's groups. */
template <int Packs, class Body> MXP_INLINE void ForGroups(int64_t length, Body body)
{
  int64_t first = (int64_t)blockIdx.x * Packs * MXP_TILE + threadIdx.x;

  for (; first + MxpSpanOfPacks(Packs) <= length; first += (int64_t)gridDim.x * Packs * MXP_TILE) body(MxpGroup{first, length, true});
  if (Packs > 1 && first < length) body(MxpGroup{first, length, false});
}

template <class Body, MXPPrecision Precision>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) StreamKernel(GPU_ARGUMENTS typename Body::Args a, Scratch *scratch)
{
  MxpTotals totals          = {};
  double    coef[MXP_COEFS] = {};

  if (!Body::Begin(&a, blockIdx.x == 0 && threadIdx.x == 0, coef)) return;
  ForGroups<MXP_GROUP>(
      a.stream.length, [&](MxpGroup g) __attribute__((always_inline)) { Body::Group(&a, Precision, g, coef, &totals); });
  if constexpr (Body::sums > 0) {
    double value[Body::sums + Body::max];

    MXP_FOR(s, Body::sums) value[s] = totals.sum[s];
    if constexpr (Body::max > 0) value[Body::sums] = totals.max;
    ReduceGrid<Body::sums>(value, scratch, a.stream.result, false);
  }
}

template <class Body, MXPPrecision Precision> int LaunchStream(const MxpQueue *queue, const typename Body::Args *args)
{
  return LaunchResident<StreamKernel<Body, Precision>>(queue, 1, MxpDivideUp(args->stream.length, SPAN), args);
}

#define DEFINE_STREAM(Name, Sums, Max) \
  struct Name##Body { \
    using Args = Mxp##Name##Args; \
    enum { \
      sums = Sums, \
      max  = Max \
    }; \
    MXP_INLINE bool Begin(const Args *a, bool leader, double *coef) { return Mxp##Name##Begin(a, leader, coef); } \
    MXP_INLINE void Group(const Args *a, MXPPrecision precision, MxpGroup g, const double *coef, MxpTotals *t) { Mxp##Name##Group(a, precision, g, coef, t); } \
  }; \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    return args->stream.precision == MXP_PRECISION_SINGLE ? LaunchStream<Name##Body, MXP_PRECISION_SINGLE>(queue, args) \
                                                          : LaunchStream<Name##Body, MXP_PRECISION_DOUBLE>(queue, args); \
  }
MXP_STREAM_KERNELS(DEFINE_STREAM)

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

template <MxpSource Source, MXPPrecision Vector> int LaunchProduct(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpPacked &m = args->matrix;

  /* On a wide band, blocks that live long drift apart, and miss the heads that they mirror in the cache. */
  const int waves = m.band.width > 16 ? 8 : 1;

  if (m.band.width && m.rows < (int64_t)queue->processors * (m.band.width > 64 ? 4 : 2) * SPAN)
    return LaunchResident<BandKernel<Source, Vector, 1>>(queue, waves, MxpDivideUp(m.rows, MXP_TILE), args);
  if (m.band.width) return LaunchResident<BandKernel<Source, Vector, MXP_GROUP>>(queue, waves, MxpDivideUp(m.rows, SPAN), args);
  if (m.segments) SegmentKernel<Source, Vector><<<(unsigned)MxpDivideUp(m.segments, MXP_TILE / m.height), MXP_TILE, 0, StreamOf(queue)>>>(*args);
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

void GPU_BACKEND(MxpBackend *backend)
{
  *backend = MxpBackend{{Count, Open, Close, Describe, Allocate, Release, Copy, Lock, Zero, Wait}, MXP_KERNEL_TABLE};
}
