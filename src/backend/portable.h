/*
  What lets one kernel source serve the host compiler, nvcc and hipcc.

  A kernel body works on a few elements at once, in loops of constant length. On the host the elements are adjacent and
  the loops become SIMD instructions. On a GPU they lie a thread block apart, and the loops become independent loads.
*/
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MXP_TILE 256 /* threads in a GPU block, and rows that are sorted together */

#if defined(__CUDACC__) || defined(__HIPCC__)
  #define MXP_GPU        1
  #define MXP_INLINE     static __device__ __forceinline__
  #define MXP_UNROLL     _Pragma("unroll")
  #define MXP_VECTORIZE  _Pragma("unroll")
  #define MXP_GROUP      4        /* elements of a vector that one call of a kernel body handles */
  #define MXP_STRIDE     MXP_TILE /* distance between them */
  #define MXP_LANES      1        /* matrix rows that one call handles, and running sums kept for each total */
  #ifndef TUNE_DEPTH
  #define TUNE_DEPTH 8
  #endif
  #define MXP_DEPTH      TUNE_DEPTH        /* entries of a row that are in flight together */
  #define MXP_HEIGHT(m)  MXP_WARP
  #define MXP_READ(p)    __ldg(p)
#else
  #define MXP_GPU        0
  #define MXP_INLINE     static inline __attribute__((always_inline, unused))
  #define MXP_UNROLL
  #define MXP_VECTORIZE  _Pragma("GCC unroll 1")
  #define MXP_GROUP      16
  #define MXP_STRIDE     1
  #define MXP_LANES      16
  #define MXP_DEPTH      1
  #define MXP_HEIGHT(m)  ((m)->height)
  #define MXP_READ(p)    (*(p))
#endif

#define MXP_FOR_GROUP(l) MXP_VECTORIZE for (int l = 0; l < MXP_GROUP; l++)
#define MXP_FOR_LANES(l) MXP_VECTORIZE for (int l = 0; l < MXP_LANES; l++)

#define MXP_SUMS  4 /* the most sums that one kernel forms */
#define MXP_COEFS 4 /* the most scalars that a kernel derives before it starts */

/* What one GPU thread, or the host loop, has reduced so far */
typedef struct {
  double sum[MXP_SUMS][MXP_LANES];
  double max[MXP_LANES];
} MxpTotals;

/* The larger of two magnitudes, or NaN if either is */
MXP_INLINE double MxpLarger(double a, double b)
{
  return (b > a || b != b) ? b : a;
}
