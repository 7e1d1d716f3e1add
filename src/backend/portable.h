/* What lets one kernel source serve the host compiler, nvcc and hipcc. See also simd.h. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Reals in one of PETSc's scalars. The makefile defines it for a complex PETSc. */
#if !defined(MXP_PARTS)
  #define MXP_PARTS 1
#endif

#define MXP_TILE 256 /* threads in a GPU block, and rows that are sorted together */

#if defined(__CUDACC__) || defined(__HIPCC__)
  #define MXP_GPU       1
  #define MXP_INLINE    static __device__ __forceinline__
  #define MXP_UNROLL    _Pragma("unroll")
  #define MXP_HEIGHT(m) MXP_WARP
  #define MXP_READ(p)   __ldg(p)
  #define MXP_SHARED    __shared__
#else
  #define MXP_GPU 0
  /* Kernels that are not specialised are slow, but compile in seconds, even with sanitizers. */
  #if defined(MXP_QUICK_BUILD)
    #define MXP_INLINE static __attribute__((unused))
    #define MXP_UNROLL
  #else
    #define MXP_INLINE static inline __attribute__((always_inline, unused))
    #define MXP_UNROLL _Pragma("GCC unroll 8")
  #endif
  #define MXP_HEIGHT(m) ((m)->height)
  #define MXP_READ(p)   (*(p))
  #define MXP_SHARED
#endif

/* For data that should not push others out of the cache */
#if defined(__CUDACC__)
  #define MXP_READ_ONCE(p) __ldcs(p)
#else
  #define MXP_READ_ONCE(p) MXP_READ(p)
#endif

/* A hint to bring data towards the processor: a cache line on the host, and 32 bytes on a GPU. Any address will do. */
MXP_INLINE void MxpPrefetch(const void *data)
{
#if defined(__CUDACC__)
  asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
#elif !MXP_GPU
  __builtin_prefetch(data);
#endif
}

/* A loop of constant length, whose index must not reach a register array as a variable */
#define MXP_FOR(i, count) \
  MXP_UNROLL \
  for (int i = 0; i < (count); i++)

#define MXP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MXP_MAX(a, b) ((a) > (b) ? (a) : (b))

#define MxpDivideUp(n, by) (((int64_t)(n) + (by)-1) / (by))

/* The larger of two magnitudes, or NaN if either is */
MXP_INLINE double MxpLarger(double a, double b)
{
  return (b > a || b != b) ? b : a;
}
