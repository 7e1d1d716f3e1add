/* The grids that stream through vectors, and that of the sweeps. Compiled by both nvcc and hipcc. */
#include "sweep.h"

namespace
{

template <class Body, MXPPrecision Precision>
__global__ void __launch_bounds__(MXP_TILE, Body::sums > 8 ? RESIDENT / 2 : RESIDENT) StreamKernel(GPU_ARGUMENTS typename Body::Args a, Scratch *scratch)
{
  MxpTotals totals          = {};
  double    coef[MXP_COEFS] = {};

  WaitForEarlierKernels();
  if (!Body::Begin(&a, blockIdx.x == 0 && threadIdx.x == 0, coef)) return;
  ForGroups<MXP_GROUP, MXP_PARTS == 1 ? 1 : MXP_WARP>(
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
  return LaunchResident<StreamKernel<Body, Precision>, true>(queue, 1, MxpDivideUp(args->stream.length, SPAN), args);
}

template <class Body, bool Narrow> int ChooseStream(const MxpQueue *queue, const typename Body::Args *args)
{
  if constexpr (Narrow) {
    if (args->stream.precision == MXP_PRECISION_HALF) return LaunchStream<Body, MXP_PRECISION_HALF>(queue, args);
    if (args->stream.precision == MXP_PRECISION_BFLOAT16) return LaunchStream<Body, MXP_PRECISION_BFLOAT16>(queue, args);
  }
  return args->stream.precision == MXP_PRECISION_SINGLE ? LaunchStream<Body, MXP_PRECISION_SINGLE>(queue, args)
                                                        : LaunchStream<Body, MXP_PRECISION_DOUBLE>(queue, args);
}

#define DEFINE_STREAM(Name, Sums, Max, Narrow) \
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
    return ChooseStream<Name##Body, Narrow>(queue, args); \
  }
MXP_STREAM_KERNELS(DEFINE_STREAM)

} // namespace

void GPU(FillMxpStreams)(MxpKernels *kernels)
{
  kernels->Sweep = Sweep;
  MXP_STREAM_KERNELS(MXP_FILL_STREAM)
}
