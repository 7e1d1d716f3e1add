/* The loops that run the kernel bodies on the host. Compiled once for each instruction set, which MXP_HOST_TABLE names. */
#include "../backend.h"

static double SumLanes(const double lanes[MXP_LANES])
{
  double sum = 0;

  for (int l = 0; l < MXP_LANES; l++) sum += lanes[l];
  return sum;
}

static void WriteTotals(const MxpTotals *totals, int sums, bool max, double *result)
{
  for (int s = 0; s < sums; s++) result[s] = SumLanes(totals->sum[s]);
  if (!max) return;
  result[sums] = 0;
  for (int l = 0; l < MXP_LANES; l++) result[sums] = MxpLarger(result[sums], totals->max[l]);
}

/* Each kernel works on a copy of its arguments, which the compiler knows that no store can change. */
#define DEFINE_ITEM(Name) \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count) \
  { \
    const Mxp##Name##Args a = *args; \
    for (int64_t i = 0; i < count; i++) Mxp##Name##Item(&a, i); \
    return 0; \
  }
MXP_ITEM_KERNELS(DEFINE_ITEM)

#define DEFINE_STREAM(Name, sums, max) \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    const Mxp##Name##Args a      = *args; \
    const int64_t         whole  = a.stream.length - a.stream.length % MXP_GROUP; \
    MxpTotals             totals = {0}; \
    double                coef[MXP_COEFS] = {0}; \
    if (!Mxp##Name##Begin(&a, true, coef)) return 0; \
    if (a.stream.precision == MXP_PRECISION_SINGLE) { \
      for (int64_t i = 0; i < whole; i += MXP_GROUP) Mxp##Name##Group(&a, MXP_PRECISION_SINGLE, (MxpGroup){i, MXP_GROUP}, coef, &totals); \
    } else { \
      for (int64_t i = 0; i < whole; i += MXP_GROUP) Mxp##Name##Group(&a, MXP_PRECISION_DOUBLE, (MxpGroup){i, MXP_GROUP}, coef, &totals); \
    } \
    if (whole < a.stream.length) Mxp##Name##Group(&a, a.stream.precision, (MxpGroup){whole, (int)(a.stream.length - whole)}, coef, &totals); \
    WriteTotals(&totals, sums, max, a.stream.result); \
    return 0; \
  }
MXP_STREAM_KERNELS(DEFINE_STREAM)

MXP_INLINE void Multiply(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, double dot[MXP_LANES])
{
  const MxpPacked *m = &a->matrix;

  for (int32_t j = 0; j < m->segments; j++) {
    m->segmentSum[j] = 0;
    for (int lane = 0; lane < m->height; lane += MXP_LANES) {
      double sum[MXP_LANES];

      MxpSumLanes(a, source, vector, m->slices + j, m->slice[m->slices + j], lane, sum);
      m->segmentSum[j] += SumLanes(sum);
    }
  }
  for (int32_t slice = 0; slice < m->slices; slice++) {
    for (int lane = 0; lane < m->height; lane += MXP_LANES) MxpMultiplyLanes(a, source, vector, slice, m->slice[slice], lane, dot);
  }
}

static int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpProductArgs a              = *args;
  double               dot[MXP_LANES] = {0};

  if (a.gate && *a.gate == 0) return 0;
#define MULTIPLY(source, vector) Multiply(&a, source, vector, dot)
  MXP_PRODUCT_SWITCH(&a, MULTIPLY)
  if (a.dot) *a.dot = (a.addToDot ? *a.dot : 0) + SumLanes(dot);
  return 0;
}

const MxpKernels MXP_HOST_TABLE = MXP_KERNEL_TABLE;
