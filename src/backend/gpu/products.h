/* The grids of the product, and the choice among them. */
#pragma once

#include "grid.h"

namespace
{

MXP_INLINE void FinishDot(const MxpProductArgs *a, double (&dot)[MXP_PARTS], Scratch *scratch)
{
  double real[1] = {dot[0]};

  if (a->dot && MXP_PARTS > 1 && a->with) ReduceGrid<MXP_PARTS>(dot, scratch, a->dot, a->addToDot);
  else if (a->dot) ReduceGrid<1>(real, scratch, a->dot, a->addToDot);
}

template <MxpSource Source, MXPPrecision Vector, int Packs>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) BandKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  double dot[MXP_PARTS] = {0};

  WaitForEarlierKernels();
  if (a.gate && *a.gate == 0) return;
  ForGroups<Packs>(
      a.matrix.rows, [&](MxpGroup g) __attribute__((always_inline)) { MxpMultiplyBand(&a, Source, Vector, Packs, g, dot); });
  FinishDot(&a, dot, scratch);
}

constexpr int WARPS = MXP_TILE / MXP_WARP;

template <MxpSource Source, MXPPrecision Vector> __global__ void __launch_bounds__(MXP_TILE, RESIDENT) SegmentKernel(GPU_ARGUMENTS MxpProductArgs a)
{
  const int32_t j = blockIdx.x * WARPS + threadIdx.x / MXP_WARP, slice = a.matrix.slices + j;
  MxpNumbers    sum;

  if (j >= a.matrix.segments || (a.gate && *a.gate == 0)) return;
  MxpSumLanes(&a, Source, Vector, slice, a.matrix.slice[slice], threadIdx.x % MXP_WARP, &sum);
  MXP_FOR_PARTS(p)
  {
    const double total = ReduceWarp(false, sum.pack[p]);

    if (threadIdx.x % MXP_WARP == 0) a.matrix.segmentSum[j].part[p] = total;
  }
}

MXP_INLINE MxpSlice Unpacked(uint4 words)
{
  MxpSlice s;

  __builtin_memcpy(&s, &words, sizeof(s));
  return s;
}

/* Asks for the first entries of a slice, as MxpPrefetchEntries() does for later ones. */
MXP_INLINE void PrefetchSlice(const MxpPacked *m, const MxpSource source, MxpSlice s, int lane)
{
  const int64_t start = (int64_t)s.start * MXP_WARP;
  const int     share = lane * MXP_SLICE_DEPTH;

  if (s.form == MXP_FORM_COLUMNS || share >= s.width * MXP_WARP) return;
  MxpPrefetchValues(source, MxpValuesAt(m, source, start, start), share, MXP_SLICE_DEPTH);
  if (s.form == MXP_FORM_WINDOWS && share * s.block < MXP_SLICE_DEPTH * MXP_WARP) MxpPrefetch(m->indices + (int64_t)s.index * MXP_WARP + share);
}

/* Each warp reads the description of its next slice while it works on this one. Sorted tiles begin wide, so warps take turns at that end. */
template <MxpSource Source, MXPPrecision Vector>
__global__ void __launch_bounds__(MXP_TILE, Source >= MXP_SOURCE_SINGLE ? RESIDENT : RESIDENT - 1) SliceKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  const MxpPacked *m              = &a.matrix;
  const int        lane           = threadIdx.x % MXP_WARP;
  const auto       turn           = [&](int32_t slice) { return (slice & ~(WARPS - 1)) + (int32_t)gridDim.x * WARPS + ((slice + 3) & (WARPS - 1)); };
  int32_t          slice          = blockIdx.x * WARPS + threadIdx.x / MXP_WARP;
  double           dot[MXP_PARTS] = {0};
  const uint4     *slices         = (const uint4 *)m->slice; /* taking the fields apart would wait for the load */
  uint4            next           = {};

  WaitForEarlierKernels();
  if (slice < m->slices) next = slices[slice];
  if (a.gate && *a.gate == 0) return;
  for (; slice < m->slices; slice = turn(slice)) {
    const MxpSlice s    = Unpacked(next);
    const int32_t  slot = slice * MXP_WARP + lane;
    MxpNumbers     sum;

    if (turn(slice) < m->slices) next = slices[turn(slice)];
    if (turn(slice) < m->slices) MxpPrefetch(m->windows + turn(slice));
    if (s.flags & MXP_SLICE_SORTED) MxpPrefetch(m->order + slot);
    if (MxpIsRounded(Source) && m->correction)
      MxpPrefetchArray(m->correction, MXP_PARTS * (int)MxpBytes(MxpCorrectionPrecision(MxpHeadPrecision(Source))), slot, 1);
    if (a.relax.d) {
      MxpPrefetchArray(a.relax.d, MXP_PARTS * (int)MxpBytes(Vector), slot, 1);
      MxpPrefetchArray(a.relax.b, MXP_PARTS * (int)MxpBytes(Vector), slot, 1);
      MxpPrefetchArray(a.relax.previous, MXP_PARTS * (int)MxpBytes(Vector), slot, 1);
    }
    MxpSumLanes(&a, Source, Vector, slice, s, lane, &sum);
    PrefetchSlice(m, Source, Unpacked(next), lane);
    MxpFinishLanes(&a, Source, Vector, s, slot, &sum, dot);
  }
  FinishDot(&a, dot, scratch);
}

constexpr int PARTS = 4, SPLIT_ROWS = MXP_TILE / PARTS; /* threads that share a row, and so the rows of a block */

/* Some whole runs of a slice's entries, as a slice of their own */
MXP_INLINE MxpSlice PartOf(MxpSlice s, int part)
{
  const int block = s.form == MXP_FORM_DIAGONALS ? 1 : s.block;
  const int runs = (MxpRunOf(s.width + block - 1, block) + PARTS - 1) / PARTS, first = part * runs;

  s.start += first * block;
  s.index += s.form == MXP_FORM_COLUMNS ? 2 * first : first;
  s.width = (uint16_t)MXP_MAX(MXP_MIN(runs * block, s.width - first * block), 0);
  return s;
}

/* With few rows the time is that of one row's chain of loads, so several threads share it. */
template <MxpSource Source, MXPPrecision Vector, bool Band>
__global__ void __launch_bounds__(MXP_TILE, RESIDENT) SplitKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  __shared__ MxpNumbers partial[MXP_TILE];
  const MxpPacked      *m              = &a.matrix;
  const int             part           = threadIdx.x / SPLIT_ROWS;
  double                dot[MXP_PARTS] = {0};

  WaitForEarlierKernels();
  if (a.gate && *a.gate == 0) return;
  for (int32_t first = blockIdx.x * SPLIT_ROWS; first < m->rows; first += gridDim.x * SPLIT_ROWS) {
    const int32_t  slot           = first + threadIdx.x % SPLIT_ROWS;
    const bool     active         = slot < (Band ? m->rows : m->slices * MXP_WARP);
    const MxpGroup g              = {slot, m->rows, true};
    const MxpSlice s              = active && !Band ? m->slice[slot / MXP_WARP] : MxpSlice{};
    MxpNumbers     sum[MXP_GROUP] = {};

    if (active && Band) MxpSumBand(&a, Source, Vector, 1, g, part * m->band.width / PARTS, (part + 1) * m->band.width / PARTS, sum);
    else if (active) MxpSumLanes(&a, Source, Vector, slot / MXP_WARP, PartOf(s, part), slot % MXP_WARP, sum);
    partial[threadIdx.x] = sum[0];
    __syncthreads();
    if (active && !part) {
      const MxpPlaces place = MxpPlacesOf(g, 0);

      MXP_FOR(p, PARTS - 1) MXP_FOR_PARTS(q) sum[0].pack[q] += partial[threadIdx.x + (p + 1) * SPLIT_ROWS].pack[q];
      if (Band) MxpFinishRows(&a, Source, Vector, 1, slot, MXP_STRIDE, &place, sum, dot);
      else MxpFinishLanes(&a, Source, Vector, s, slot, sum, dot);
    }
    __syncthreads();
  }
  FinishDot(&a, dot, scratch);
}

/* Leaves gaps, so that threads whose rows are a power of two apart read different banks of shared memory */
constexpr __host__ __device__ int Skewed(int i)
{
  return i + i / 16;
}

/* The sum of some terms, in the first member of a team. A row that would keep its team long is added by the whole warp. */
MXP_INLINE double AddTerms(const double *terms, int first, int end, int member, int team)
{
  const int  lane    = threadIdx.x % MXP_WARP;
  const bool lengthy = team < MXP_WARP && end - first > 32 * team;
  double     sum     = 0;

#pragma unroll 4
  for (int k = lengthy ? end : first + member; k < end; k += team) sum += terms[Skewed(k)];
  sum = MxpTeamSum(sum, team);
  for (unsigned long long rows = GPU_BALLOT(lengthy && !member); rows; rows &= rows - 1) {
    const int owner = __ffsll(rows) - 1, last = GPU_SHUFFLE(end, owner);
    double    part = 0;

    for (int k = GPU_SHUFFLE(first, owner) + lane; k < last; k += MXP_WARP) part += terms[Skewed(k)];
    part = MxpTeamSum(part, MXP_WARP);
    if (lane == owner) sum = part;
  }
  return sum;
}

/* The threads of a block form the terms of a bundle in the order in which they are stored. Then a team adds up each row. */
template <MxpSource Source, MXPPrecision Vector>
__global__ void __launch_bounds__(MXP_TILE, Source == MXP_SOURCE_DOUBLE ? RESIDENT + 1 : RESIDENT) RowKernel(GPU_ARGUMENTS MxpProductArgs a, Scratch *scratch)
{
  constexpr int     DEPTH = MXP_BUNDLE / MXP_TILE;
  __shared__ double terms[MXP_PARTS][Skewed(MXP_BUNDLE)];
  const MxpPacked  *m      = &a.matrix;
  const int         thread = threadIdx.x, each = (m->bundles - 1) / gridDim.x + 1;
  double            dot[MXP_PARTS] = {0};

  WaitForEarlierKernels();
  if (a.gate && *a.gate == 0) return;
  for (int32_t b = blockIdx.x * each, last = min(b + each, m->bundles); b < last; b++) {
    const MxpBundle from = m->bundle[b], to = m->bundle[b + 1];
    const int64_t   base = from.entry & -MXP_BUNDLE_LINE;
    const int lead = (int)(from.entry - base), count = (int)(to.entry - base), team = min(1 << (__clz(to.row - from.row - 1) - __clz(MXP_TILE - 1)), MXP_WARP);
    const int32_t row = from.row + (thread >> (__ffs(team) - 1)), member = thread & (team - 1);
    const int     first = (int)(MxpIndex(&m->csr, m->csr.start, min(row, to.row)) - base);
    const int     end   = (int)(MxpIndex(&m->csr, m->csr.start, min(row + 1, to.row)) - base);

    /* A row that is longer than a bundle is folded onto its beginning. */
    for (int k = thread; k < count && lead < count; k += MXP_BUNDLE) {
      MxpScalar term[DEPTH];

      MXP_FOR(u, DEPTH) term[u] = MxpRowTerm(&a, Source, Vector, base + min(u ? k + u * MXP_TILE : max(k, lead), count - 1));
      if (k < lead) term[0] = MxpScalar{};
      if (k == thread)
        MXP_FOR(u, DEPTH) MXP_FOR_PARTS(p) terms[p][Skewed(thread + u * MXP_TILE)] = term[u].part[p];
      else
        MXP_FOR(u, DEPTH) MXP_FOR_PARTS(p) terms[p][Skewed(thread + u * MXP_TILE)] += k + u * MXP_TILE < count ? term[u].part[p] : 0;
    }
    __syncthreads();

    MxpNumbers sum;
    MXP_FOR_PARTS(p) sum.pack[p] = AddTerms(terms[p], count > MXP_BUNDLE && row < to.row ? 0 : first, min(end, MXP_BUNDLE), member, team);
    if (row < to.row && !member) MxpFinishPack(&a, Source, Vector, row, sum, dot);
    __syncthreads();
  }
  FinishDot(&a, dot, scratch);
}

template <MxpSource Source, MXPPrecision Vector> int LaunchProduct(const MxpQueue *queue, const MxpProductArgs *args)
{
  const MxpPacked &m = args->matrix;

  /* On a wide band, blocks that live long drift apart, and miss the heads that they mirror in the cache. */
  const int  waves = m.band.width > 16 ? 8 : 1;
  const bool split = m.length > 10 && m.rows <= (m.length > 40 ? 2 : 1) * queue->processors * RESIDENT * SPLIT_ROWS;

  if (m.bundles) return LaunchResident<RowKernel<Source, Vector>, true>(queue, 16, m.bundles, args);
  if (m.band.width && split) return LaunchResident<SplitKernel<Source, Vector, true>, true>(queue, 1, MxpDivideUp(m.rows, SPLIT_ROWS), args);
  if (m.band.width && m.rows < (int64_t)queue->processors * (m.band.width > 64 ? 4 : 2) * SPAN / MXP_PARTS)
    return LaunchResident<BandKernel<Source, Vector, 1>, true>(queue, waves, MxpDivideUp(m.rows, MXP_TILE), args);
  if (m.band.width) return LaunchResident<BandKernel<Source, Vector, MXP_GROUP / MXP_PARTS>, true>(queue, waves, MxpDivideUp(m.rows, SPAN / MXP_PARTS), args);
  if (m.segments) SegmentKernel<Source, Vector><<<(unsigned)MxpDivideUp(m.segments, MXP_TILE / m.height), MXP_TILE, 0, StreamOf(queue)>>>(*args);
  if (split) return LaunchResident<SplitKernel<Source, Vector, false>, true>(queue, 1, MxpDivideUp(m.rows, SPLIT_ROWS), args);
  return LaunchResident<SliceKernel<Source, Vector>, true>(queue, 1, MxpDivideUp(m.rows, MXP_TILE), args);
}

int Product(const MxpQueue *queue, const MxpProductArgs *args)
{
  int code = 0;

#define LAUNCH(source, vector) code = LaunchProduct<source, vector>(queue, args)
  MXP_PRODUCT_SWITCH(args, LAUNCH)
  return code;
}

} // namespace
