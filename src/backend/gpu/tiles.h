/* The kernels of the Vec interface take their operands in tiles, each with one run for each of MXP_TILE threads. */
#pragma once

#include <type_traits>
#include "grid.h"
#include "prefetch.h"

namespace
{

constexpr int REALS = MXP_TILE * MXP_RUN; /* in a tile */

struct Tiles {
  int count;
  int firstWhole, wholes;
  int ahead; /* between the one that is loaded and the one that is prefetched, or 0 */
};

template <class Args> struct Launch {
  Args  args;
  Tiles tiles;
};

Tiles TilesOf(const MxpPass &pass)
{
  const int first = pass.skew > 0, end = (int)((pass.skew + pass.length) / REALS);

  return {pass.length ? (int)MxpDivideUp(pass.skew + pass.length, REALS) : 0, first, pass.aligned ? std::max(end - first, 0) : 0};
}

MXP_INLINE bool IsWhole(const Tiles &tiles, int tile)
{
  return (unsigned)(tile - tiles.firstWhole) < (unsigned)tiles.wholes;
}

/* This thread's run in a tile. Each load of a warp covers adjacent memory, if the operands have one format. */
template <MXPPrecision Precision> MXP_INLINE MxpRun RunOf(const MxpPass &pass, int tile, const bool whole)
{
  constexpr int piece = Precision == MXP_PRECISION_DOUBLE ? 2 : Precision == MXP_PRECISION_SINGLE ? 4 : MXP_RUN, blocks = REALS / MXP_SCALE_BLOCK;
  const int     offset = (int)(threadIdx.x % MXP_TILE) * piece - pass.skew;

  return {(int64_t)tile * REALS + offset, pass.length, piece, whole, tile * blocks, offset};
}

template <MXPPrecision Precision> MXP_INLINE void PrefetchAhead(const MxpReals input, const MxpPass &pass, const Tiles &tiles, int tile)
{
  if (tiles.ahead && tile + tiles.ahead < tiles.count) PrefetchRange<REALS>(input, Precision, (int64_t)(tile + tiles.ahead) * REALS - pass.skew);
}

template <MXPPrecision Precision> using Format = std::integral_constant<MXPPrecision, Precision>;

/* Calls start(Format) with the precision, or with auto if it is wider than any that has a kernel of its own. */
template <MXPPrecision Widest, class Start> int InFormat(MXPPrecision precision, Start start)
{
  if constexpr (Widest == MXP_PRECISION_DOUBLE) {
    if (precision == MXP_PRECISION_DOUBLE) return start(Format<MXP_PRECISION_DOUBLE>());
  }
  if constexpr (Widest != MXP_PRECISION_AUTO) {
    if (precision == MXP_PRECISION_SINGLE) return start(Format<MXP_PRECISION_SINGLE>());
    if (precision == MXP_PRECISION_HALF) return start(Format<MXP_PRECISION_HALF>());
    if (precision == MXP_PRECISION_BFLOAT16) return start(Format<MXP_PRECISION_BFLOAT16>());
  }
  return start(Format<MXP_PRECISION_AUTO>());
}

} // namespace
