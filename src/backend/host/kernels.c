/* The loops that run the kernel bodies on the host. Compiled once for each instruction set, which MXP_HOST_TABLE names. */
#include "../backend.h"

static void WriteTotals(const MxpTotals *totals, int sums, bool max, double *result)
{
  for (int s = 0; s < sums; s++) result[s] = MxpSumPack(totals->sum[s]);
  if (!max) return;
  result[sums] = 0;
  for (int j = 0; j < MXP_PACK; j++) result[sums] = MxpLarger(result[sums], totals->max[j]);
}

/* Runs a statement on each group g of a vector, whole or not. */
#define FOR_GROUPS(length, statement) \
  do { \
    int64_t first = 0; \
    for (; first + MXP_GROUP_SPAN <= (length); first += MXP_GROUP_SPAN) { \
      const MxpGroup g = {first, length, true}; \
      statement; \
    } \
    const MxpGroup g = {first, length, false}; \
    if (first < (length)) statement; \
  } while (0)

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
    const Mxp##Name##Args a               = *args; \
    MxpTotals             totals          = {0}; \
    double                coef[MXP_COEFS] = {0}; \
    if (!Mxp##Name##Begin(&a, true, coef)) return 0; \
    if (a.stream.precision == MXP_PRECISION_SINGLE) FOR_GROUPS(a.stream.length, Mxp##Name##Group(&a, MXP_PRECISION_SINGLE, g, coef, &totals)); \
    else FOR_GROUPS(a.stream.length, Mxp##Name##Group(&a, MXP_PRECISION_DOUBLE, g, coef, &totals)); \
    WriteTotals(&totals, sums, max, a.stream.result); \
    return 0; \
  }
MXP_STREAM_KERNELS(DEFINE_STREAM)

MXP_INLINE double Multiply(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector)
{
  const MxpPacked *m   = &a->matrix;
  MxpPack          dot = {0};

  if (m->band.width) {
    FOR_GROUPS(m->rows, MxpMultiplyBand(a, source, vector, MXP_GROUP, g, &dot));
    return MxpSumPack(dot);
  }
  for (int32_t j = 0; j < m->segments; j++) {
    MxpPack sum[MXP_SLICE_PACKS], all = {0};

    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) {
      MxpSumLanes(a, source, vector, m->slices + j, m->slice[m->slices + j], lane, sum);
      MXP_FOR(l, MXP_SLICE_PACKS) all += sum[l];
    }
    m->segmentSum[j] = MxpSumPack(all);
  }
  for (int32_t slice = 0; slice < m->slices; slice++) {
    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) MxpMultiplyLanes(a, source, vector, slice, m->slice[slice], lane, &dot);
  }
  return MxpSumPack(dot);
}

static int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpProductArgs a   = *args;
  double               dot = 0;

  if (a.gate && *a.gate == 0) return 0;
#define MULTIPLY(source, vector) dot = Multiply(&a, source, vector)
  MXP_PRODUCT_SWITCH(&a, MULTIPLY)
  if (a.dot) *a.dot = a.addToDot ? *a.dot + dot : dot;
  return 0;
}

const MxpKernels MXP_HOST_TABLE = MXP_KERNEL_TABLE;
