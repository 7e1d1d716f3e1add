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

MXP_INLINE void MultiplyRows(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, MxpPack dot[MXP_PARTS])
{
  const MxpPacked *m = &a->matrix;

  for (int32_t row = 0; row < m->rows; row += MXP_PACK) {
    MxpNumbers sum = MxpZeros();

    for (int j = 0; j < MXP_PACK && row + j < m->rows; j++) {
      const int64_t end   = MxpIndex(&m->csr, m->csr.start, row + j + 1);
      MxpScalar     terms = {{0}};

      for (int64_t e = MxpIndex(&m->csr, m->csr.start, row + j); e < end; e++) {
        const MxpScalar term = MxpRowTerm(a, source, vector, e);

        MXP_FOR_PARTS(p) terms.part[p] += term.part[p];
      }
      MXP_FOR_PARTS(p) MXP_PART_OF(sum, j, p) = terms.part[p];
    }
    MxpFinishPack(a, source, vector, row, sum, dot);
  }
}

MXP_INLINE void MultiplySlices(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector, MxpPack dot[MXP_PARTS])
{
  const MxpPacked *m = &a->matrix;

  for (int32_t j = 0; j < m->segments; j++) {
    MxpNumbers sum[MXP_SLICE_PACKS], all = MxpZeros();

    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) {
      MxpSumLanes(a, source, vector, m->slices + j, m->slice[m->slices + j], lane, sum);
      MXP_FOR(l, MXP_SLICE_PACKS) MXP_FOR_PARTS(q) all.pack[q] += sum[l].pack[q];
    }
    m->segmentSum[j] = (MxpScalar){{0}};
    MXP_FOR(lane, MXP_PACK) MXP_FOR_PARTS(p) m->segmentSum[j].part[p] += MXP_PART_OF(all, lane, p);
  }
  for (int32_t slice = 0; slice < m->slices; slice++) {
    for (int lane = 0; lane < m->height; lane += MXP_SLICE_LANES) {
      const MxpSlice s = m->slice[slice];
      MxpNumbers     sum[MXP_SLICE_PACKS];

      MxpSumLanes(a, source, vector, slice, s, lane, sum);
      MxpFinishLanes(a, source, vector, s, slice * m->height + lane, sum, dot);
    }
  }
}

MXP_INLINE void Multiply(const MxpProductArgs *a, const MxpSource source, const MXPPrecision vector)
{
  const MxpPacked *m              = &a->matrix;
  MxpPack          dot[MXP_PARTS] = {{0}};

  if (m->band.width) FOR_GROUPS(m->rows, MxpMultiplyBand(a, source, vector, MXP_GROUP, g, dot));
  else if (m->bundles) MultiplyRows(a, source, vector, dot);
  else MultiplySlices(a, source, vector, dot);
  MXP_FOR_PARTS(p)
  if (a->dot && (!p || a->with)) a->dot[p] = a->addToDot ? a->dot[p] + MxpSumPack(dot[p]) : MxpSumPack(dot[p]);
}

static int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpProductArgs a = *args;

  if (a.gate && *a.gate == 0) return 0;
#define MULTIPLY(source, vector) Multiply(&a, source, vector)
  MXP_PRODUCT_SWITCH(&a, MULTIPLY)
  return 0;
}

void MXP_HOST_FILL(MxpKernels *kernels)
{
  kernels->Product = Product;
  MXP_ITEM_KERNELS(MXP_FILL_ITEM)
}
