/* A few 16-byte loads in each thread do not keep the memory busy. So each warp of a tile brings one input of a later tile into the cache. */
#pragma once

#include "grid.h"

/* Input k of a launch, if it has so many, and else one without data */
MXP_INLINE MxpReals InputOf(const MxpFillArgs &a, int k)
{
  return {};
}

MXP_INLINE MxpReals InputOf(const MxpLinearArgs &a, int k)
{
  return k < a.terms ? a.term[k].values : MxpReals{};
}

MXP_INLINE MxpReals InputOf(const MxpUnaryArgs &a, int k)
{
  return k ? MxpReals{} : a.x;
}

MXP_INLINE MxpReals InputOf(const MxpStrideArgs &a, int k)
{
  return k ? MxpReals{} : a.out;
}

template <class Args> MXP_INLINE MxpReals InputOf(const Args &a, int k)
{
  return k > 1 ? MxpReals{} : k ? a.y : a.x;
}

template <int Width> MXP_INLINE MxpReals InputOf(const MxpDotArgs &a, int k, int batch)
{
  return k < Width && batch * Width + k < a.count ? a.y[batch * Width + k] : k == Width ? a.x : k == Width + 1 ? a.w : MxpReals{};
}

/* So many reals from the first on, by a whole warp */
template <int Reals> MXP_INLINE void PrefetchRange(const MxpReals v, const MXPPrecision precision, int64_t first)
{
  constexpr int SECTOR = 32, STEP = SECTOR * MXP_WARP;
  const int     bytes = (int)MxpBytes(precision == MXP_PRECISION_AUTO ? v.precision : precision), own = threadIdx.x % MXP_WARP * SECTOR;

  if (!v.data) return;
  MXP_FOR(k, Reals * bytes / STEP) MxpPrefetch((char *)v.data + first * bytes + own + k * STEP);
  if (bytes == 2 && v.exponent && own < Reals / MXP_SCALE_BLOCK * 2) MxpPrefetch((char *)MxpExponentOf(v, first) + own);
}

MXP_INLINE void PrefetchReal(const MxpReals v, const MXPPrecision precision, int64_t i)
{
  const int bytes = (int)MxpBytes(precision == MXP_PRECISION_AUTO ? v.precision : precision);

  MxpPrefetch((char *)v.data + i * bytes);
  if (bytes == 2 && v.exponent) MxpPrefetch(MxpExponentOf(v, i));
}

/* What the run of a scatter reads first */
MXP_INLINE void PrefetchTarget(const MxpScatterArgs &a, const MXPPrecision precision, const MxpTarget target, int within)
{
  const MxpLayer layer = target.layer;
  const int      rank  = MxpCountBits(layer.mask & ((1U << within / MXP_PARTS) - 1));

  if (layer.listed) MxpPrefetch(a.list + layer.first + rank);
  else PrefetchReal(a.x[precision == MXP_PRECISION_AUTO ? layer.source : 0], precision, (int64_t)(layer.first + rank * layer.step) * MXP_PARTS);
  if (a.insertion != MXP_INSERT) PrefetchReal(a.out, precision, (int64_t)target.block * MXP_SCALE_BLOCK + within - a.out.skew);
  if (layer.next) MxpPrefetch(a.layer + layer.next - 1);
}
