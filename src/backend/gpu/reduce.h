/* Reductions over a grid, in an order that depends only on its size. */
#pragma once

#include "vendor.h"
#include "../simd.h"

constexpr int MAX_BLOCKS = 1 << 13; /* in a grid that reduces */

struct Scratch {
  double   partial[MXP_SUMS + 1][MAX_BLOCKS];
  unsigned finished; /* blocks; it only decides which of them adds up the partial results */
};

MXP_INLINE double Merge(bool max, double a, double b)
{
  return max ? MxpLarger(a, b) : a + b;
}

/* The result is in lane 0. */
MXP_INLINE double ReduceWarp(bool max, double value)
{
  for (int by = MXP_WARP / 2; by; by /= 2) value = Merge(max, value, GPU_SHUFFLE_DOWN(value, by));
  return value;
}

/* Values from Sums on are maxima. Returns the result for value i in thread i. */
template <int Sums, int Count> MXP_INLINE double ReduceBlock(const double (&value)[Count])
{
  __shared__ double warps[Count][MXP_TILE / MXP_WARP];
  double            result = 0;

  MXP_UNROLL
  for (int i = 0; i < Count; i++) {
    const double warp = ReduceWarp(i >= Sums, value[i]);

    if (threadIdx.x % MXP_WARP == 0) warps[i][threadIdx.x / MXP_WARP] = warp;
  }
  __syncthreads();
  if (threadIdx.x < Count) {
    for (int w = 0; w < MXP_TILE / MXP_WARP; w++) result = Merge((int)threadIdx.x >= Sums, result, warps[threadIdx.x][w]);
  }
  return result;
}

template <int Sums, int Count> MXP_INLINE void ReduceGrid(double (&value)[Count], Scratch *scratch, double *result, bool add)
{
  __shared__ bool last;
  const double    block = ReduceBlock<Sums>(value);

  if (threadIdx.x < Count) {
    scratch->partial[threadIdx.x][blockIdx.x] = block;
    __threadfence();
  }
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(&scratch->finished, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  if (!last) return;
  __threadfence();

  MXP_UNROLL
  for (int i = 0; i < Count; i++) value[i] = 0;
#pragma unroll 4
  for (unsigned b = threadIdx.x; b < gridDim.x; b += MXP_TILE) {
    MXP_UNROLL
    for (int i = 0; i < Count; i++) value[i] = Merge(i >= Sums, value[i], ((const volatile double *)scratch->partial[i])[b]);
  }
  const double total = ReduceBlock<Sums>(value);
  if (threadIdx.x < Count) result[threadIdx.x] = add ? result[threadIdx.x] + total : total;
}
