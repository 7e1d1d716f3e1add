/* The loops that pack a matrix and multiply with it on the host. MXP_HOST_FILL names their entry point. */
#include "host.h"

#define DEFINE_ITEM(Name) \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count) \
  { \
    const Mxp##Name##Args a = *args; \
    for (int64_t i = 0; i < count; i++) Mxp##Name##Item(&a, i); \
    return 0; \
  }
MXP_ITEM_KERNELS(DEFINE_ITEM)

MXP_INLINE double MultiplyRows(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector)
{
  const MxpPacked *m   = &a->matrix;
  MxpPack          dot = {0};

  for (int32_t row = 0; row < m->rows; row += MXP_PACK) {
    MxpPack sum = {0};

    for (int j = 0; j < MXP_PACK && row + j < m->rows; j++) {
      const int64_t end   = MxpIndex(&m->csr, m->csr.start, row + j + 1);
      double        terms = 0;

      for (int64_t e = MxpIndex(&m->csr, m->csr.start, row + j); e < end; e++) terms += MxpRowTerm(a, source, vector, e);
      sum[j] = terms;
    }
    MxpFinishPack(a, source, vector, row, sum, &dot);
  }
  return MxpSumPack(dot);
}

MXP_INLINE double Multiply(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector)
{
  const MxpPacked *m   = &a->matrix;
  MxpPack          dot = {0};

  if (m->band.width) {
    FOR_GROUPS(m->rows, MxpMultiplyBand(a, source, vector, MXP_GROUP, g, &dot));
    return MxpSumPack(dot);
  }
  if (m->bundles) return MultiplyRows(a, source, vector);
  for (int32_t j = 0; j < m->segments; j++) {
    MxpPack sum[MXP_SLICE_PACKS], all = {0};

    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) {
      MxpSumLanes(a, source, vector, m->slices + j, m->slice[m->slices + j], lane, sum);
      MXP_FOR(l, MXP_SLICE_PACKS) all += sum[l];
    }
    m->segmentSum[j] = MxpSumPack(all);
  }
  for (int32_t slice = 0; slice < m->slices; slice++) {
    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) {
      const MxpSlice s = m->slice[slice];
      MxpPack        sum[MXP_SLICE_PACKS];

      MxpSumLanes(a, source, vector, slice, s, lane, sum);
      MxpFinishLanes(a, source, vector, s, slice * m->height + lane, sum, &dot);
    }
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

void MXP_HOST_FILL(MxpKernels *kernels)
{
  kernels->Product = Product;
  MXP_ITEM_KERNELS(MXP_FILL_ITEM)
}
