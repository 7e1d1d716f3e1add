/* The grids that run the kernel bodies on a GPU. Compiled by both nvcc and hipcc. */
#include "products.h"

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

} // namespace

void GPU_BACKEND(MxpBackend *backend)
{
  *backend = MxpBackend{{Count, Open, Close, Describe, Allocate, Release, Copy, Lock, Zero, Wait}, MXP_KERNEL_TABLE};
}
