/*
  Loads and stores for the kernels of the Vec interface, whose operands have any format.

  A kernel's body handles one run of reals as an array of doubles: a block on the host, and 16 bytes of the narrowest format
  in a GPU thread. In a 16-bit format, the reals of each block share a power of two, which every store chooses anew.
*/
#pragma once

#include "kernels/team.h"
#include "scalars.h"

#define MXP_RUN         (MXP_GPU ? 8 : MXP_SCALE_BLOCK)
#define MXP_RUN_NUMBERS (MXP_RUN / MXP_PARTS)

/* For code that is too long to repeat for each number of a run */
#if MXP_GPU
  #define MXP_CALLED    static __device__ __attribute__((noinline, unused))
  #define MXP_KEEP_LOOP _Pragma("unroll 1")
#else
  #define MXP_CALLED    static inline __attribute__((unused))
  #define MXP_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

#if MXP_PARTS > 1
  #define MXP_CALLED_IF_COMPLEX MXP_CALLED
#else
  #define MXP_CALLED_IF_COMPLEX MXP_INLINE
#endif

#define MXP_FOR_RUN(j)     MXP_FOR(j, MXP_RUN)
#define MXP_FOR_NUMBERS(k) MXP_FOR(k, MXP_RUN_NUMBERS)

/* Real i is data[i] * 2^exponent[(skew + i) / MXP_SCALE_BLOCK]. Data with exponents lies in whole blocks, whose other reals may belong to another vector. */
typedef struct {
  void        *data;
  int16_t     *exponent; /* or NULL */
  MXPPrecision precision;
  int16_t      skew;
  int16_t      bits; /* of mantissa that a store keeps, or 0 for all */
} MxpReals;

/* What the operands of a kernel have in common. Its arguments begin with this. */
typedef struct {
  int64_t      length;    /* in reals */
  int          skew;      /* the first run begins so many reals before the operands, with a block of each result */
  MXPPrecision precision; /* of all operands, or auto. It reaches the body as a constant. */
  bool         aligned;   /* each run is within one block of every operand, and on a GPU at a multiple of 16 bytes */
  int          bytes;     /* that the operands hold for each real */
} MxpPass;

typedef struct {
  int64_t first, length;
  int64_t ahead; /* reals that are worth prefetching lie so much further on, or 0 */
  int     piece; /* so many reals are adjacent, and then those of the other threads follow. Must be a constant. */
  bool    whole; /* it is aligned, and within the operands. Must be a constant. */
  bool    hasty; /* a GPU may load a block in 16 bits as NaN if it has an Inf or is huge. Must be a constant. */
} MxpRun;

MXP_INLINE int64_t MxpRunIndex(const MxpRun run, int j)
{
  return run.first + (j / run.piece * MXP_TILE * run.piece + j % run.piece);
}

MXP_INLINE bool MxpRunHolds(const MxpRun run, int j)
{
  return run.whole || (uint64_t)MxpRunIndex(run, j) < (uint64_t)run.length;
}

MXP_INLINE MxpScalar MxpNumberOf(const double x[MXP_RUN], int k)
{
  MxpScalar number;

  MXP_FOR_PARTS(p) number.part[p] = x[k * MXP_PARTS + p];
  return number;
}

MXP_INLINE void MxpPutNumber(double x[MXP_RUN], int k, MxpScalar number)
{
  MXP_FOR_PARTS(p) x[k * MXP_PARTS + p] = number.part[p];
}

MXP_INLINE MxpScalar MxpRealNumber(double real)
{
  const MxpScalar number = {{real}};

  return number;
}

MXP_INLINE bool MxpIsZero(MxpScalar x)
{
  return x.part[0] == 0 && x.part[MXP_PARTS - 1] == 0;
}

/* hypot() would hide a NaN beside an Inf. */
MXP_INLINE double MxpMagnitude(MxpScalar x)
{
#if MXP_PARTS == 1
  return fabs(x.part[0]);
#else
  return x.part[0] != x.part[0] || x.part[1] != x.part[1] ? x.part[0] + x.part[1] : hypot(x.part[0], x.part[1]);
#endif
}

/* These kernels are compiled without contraction, which would break their compensated sums. */
MXP_INLINE double MxpMultiplyAdd(double a, double b, double c)
{
#if MXP_GPU || defined(FP_FAST_FMA)
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}

MXP_INLINE double MxpTwoTo(int exponent)
{
  return MxpBitsDouble((uint64_t)(uint32_t)((exponent + 1023) << 20) << 32);
}

MXP_INLINE int16_t *MxpExponentOf(const MxpReals v, int64_t i)
{
  return v.exponent + (uint64_t)(v.skew + i) / MXP_SCALE_BLOCK;
}

MXP_INLINE double MxpUnitOf(const MxpReals v, int64_t i)
{
  return MxpTwoTo(v.exponent ? *MxpExponentOf(v, i) : 0);
}

MXP_INLINE double MxpValueAt(const MxpReals v, MXPPrecision precision, int64_t i)
{
  const double stored = MxpLoad(v.data, precision, i);

  return MxpBytes(precision) == 2 ? stored * MxpUnitOf(v, i) : stored;
}

/* Calls a function with the format of v as a constant, whether or not precision is one already. */
#define MXP_IN_FORMAT(Function, v, precision, ...) \
  do { \
    const MXPPrecision format = (precision) == MXP_PRECISION_AUTO ? (v).precision : (precision); \
    if (format == MXP_PRECISION_DOUBLE) Function(v, MXP_PRECISION_DOUBLE, __VA_ARGS__); \
    else if (format == MXP_PRECISION_SINGLE) Function(v, MXP_PRECISION_SINGLE, __VA_ARGS__); \
    else if (format == MXP_PRECISION_HALF) Function(v, MXP_PRECISION_HALF, __VA_ARGS__); \
    else Function(v, MXP_PRECISION_BFLOAT16, __VA_ARGS__); \
  } while (0)

#if MXP_GPU
MXP_INLINE uint4 *MxpQuadOf(const MxpReals v, int bytes, const MxpRun run, int quad)
{
  return (uint4 *)((char *)v.data + MxpRunIndex(run, quad * 16 / bytes) * bytes);
}

/* A conversion to double takes as long as four of its additions. So this moves the bits of each single into place, which divides it by 2^896. */
MXP_INLINE void MxpDecodeHastily(const uint32_t word[], const MXPPrecision precision, int exponent, double x[MXP_RUN])
{
  float zero = 0; /* or NaN */

  MXP_FOR_RUN(j)
  {
    const float single = MxpDecode16((uint16_t)(word[j / 2] >> j % 2 * 16), precision);

    zero = fmaf(single, 0, zero);
    x[j] = __hiloint2double((int32_t)MxpFloatBits(single) >> 3 & 0x8fffffff, 0);
  }
  const double unit = zero == 0 && exponent <= 127 ? MxpTwoTo(exponent + 896) : (double)NAN;
  MXP_FOR_RUN(j) x[j] *= unit;
}

MXP_INLINE void MxpLoadWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const int bytes = (int)MxpBytes(precision);
  uint32_t  word[2 * MXP_RUN];

  MXP_FOR(q, MXP_RUN * bytes / 16) {
    const uint4 quad = *MxpQuadOf(v, bytes, run, q);

    word[4 * q] = quad.x, word[4 * q + 1] = quad.y, word[4 * q + 2] = quad.z, word[4 * q + 3] = quad.w;
    if (run.ahead) MxpPrefetch((char *)MxpQuadOf(v, bytes, run, q) + run.ahead * bytes);
  }
  if (bytes == 2 && run.ahead && v.exponent) MxpPrefetch(MxpExponentOf(v, run.first + run.ahead));

  if (bytes == 2 && run.hasty) return MxpDecodeHastily(word, precision, v.exponent ? *MxpExponentOf(v, run.first) : 0, x);

  const double unit = bytes == 2 ? MxpUnitOf(v, run.first) : 1;
  MXP_FOR_RUN(j)
  {
    if (bytes == 8) x[j] = __hiloint2double(word[2 * j + 1], word[2 * j]);
    else if (bytes == 4) x[j] = MxpBitsFloat(word[j]);
    else x[j] = MxpDecode16((uint16_t)(word[j / 2] >> j % 2 * 16), precision) * unit;
  }
}

MXP_INLINE uint32_t MxpEncodePair(float low, float high, const MXPPrecision precision)
{
  uint32_t pair = 0;

  #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (precision == MXP_PRECISION_HALF) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  #else
  MXP_FOR(k, 2) {
    const float    value = k ? high : low;
    const uint32_t bits = MxpFloatBits(value), upper = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;

    pair |= (precision == MXP_PRECISION_HALF ? __half_as_ushort(__float2half_rn(value)) : upper) << 16 * k;
  }
  #endif
  return pair;
}

MXP_INLINE void MxpStoreWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, const double x[MXP_RUN])
{
  const int bytes = (int)MxpBytes(precision);
  uint32_t  word[2 * MXP_RUN];

  MXP_FOR(w, MXP_RUN * bytes / 4) {
    if (bytes == 8) word[w] = w % 2 ? __double2hiint(x[w / 2]) : __double2loint(x[w / 2]);
    else if (bytes == 4) word[w] = MxpFloatBits((float)x[w]);
    else word[w] = MxpEncodePair((float)x[2 * w], (float)x[2 * w + 1], precision);
  }
  MXP_FOR(q, MXP_RUN * bytes / 16) {
    const uint4 quad = make_uint4(word[4 * q], word[4 * q + 1], word[4 * q + 2], word[4 * q + 3]);

  #if defined(__CUDA_ARCH__)
    __stwb(MxpQuadOf(v, bytes, run, q), quad); /* nvcc would split a plain store, to share code with a partial run */
  #else
    *MxpQuadOf(v, bytes, run, q) = quad;
  #endif
  }
}
#else
MXP_INLINE void MxpLoadWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const double unit = MxpBytes(precision) == 2 ? MxpUnitOf(v, run.first) : 1;

  MXP_FOR(q, MXP_RUN / MXP_PACK) {
    const MxpPack pack = MxpReadPack(v.data, precision, run.first + (int64_t)q * MXP_PACK) * unit;

    memcpy(x + (ptrdiff_t)q * MXP_PACK, &pack, sizeof(pack));
  }
}

MXP_INLINE void MxpStoreWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, const double x[MXP_RUN])
{
  MXP_FOR(q, MXP_RUN / MXP_PACK) {
    const int64_t i = run.first + (int64_t)q * MXP_PACK;
    MxpPack pack;

    memcpy(&pack, x + (ptrdiff_t)q * MXP_PACK, sizeof(pack));
    /* Rounding to bfloat16 would carry the payload of some NaNs into their sign. */
    if (precision == MXP_PRECISION_BFLOAT16) pack = MxpSelect(pack == pack, pack, MxpSplat(NAN)); /* NOLINT(misc-redundant-expression) */
    if (MxpBytes(precision) == 2) MxpStorePack16((uint16_t *)v.data + i, precision, pack);
    else if (MXP_PACK > 2) MxpStorePack(v.data, precision, MxpAdjacent(i), pack);
    else
      MXP_FOR(j, MXP_PACK) MxpStore(v.data, precision, i + j, pack[j]);
  }
}
#endif

MXP_INLINE void MxpLoadEach(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
#if MXP_GPU
  MXP_UNROLL
#endif
  for (int j = 0; j < MXP_RUN; j++) x[j] = MxpRunHolds(run, j) ? MxpValueAt(v, precision, MxpRunIndex(run, j)) : 0;
}

/* Reals outside the vector are zero. */
MXP_INLINE void MxpLoadRun(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (run.whole) MXP_IN_FORMAT(MxpLoadWhole, v, precision, run, x);
  else MxpLoadEach(v, precision == MXP_PRECISION_AUTO ? v.precision : precision, run, x);
}

/* To nearest even */
MXP_INLINE double MxpKeepBits(double value, int bits)
{
  const uint64_t all = MxpDoubleBits(value), dropped = ((uint64_t)1 << (52 - bits)) - 1;

  return value != value ? value : MxpBitsDouble((all + (dropped >> 1) + (all >> (52 - bits) & 1)) & ~dropped);
}

/* Cuts to 12 bits of mantissa, and sets the last if any were lost. The result passes through single unchanged, and rounds to 16 bits as the value does. */
MXP_INLINE double MxpRoundToOdd(double value)
{
  const uint64_t all = MxpDoubleBits(value), dropped = ((uint64_t)1 << 40) - 1;

  return MxpBitsDouble((((all & dropped) + dropped) | all) & ~dropped);
}

/* The exponent that puts the largest finite magnitude of a block, once rounded, in the top binade of the format */
MXP_INLINE int MxpChooseExponent(const MXPPrecision precision, const double x[MXP_RUN])
{
  const bool half    = precision == MXP_PRECISION_HALF;
  uint32_t   largest = 0;

  /* Without the sign, and one binade up, so that Inf and NaN wrap around to the bottom */
  MXP_FOR_RUN(j)
  {
    const uint32_t size = ((uint32_t)(MxpDoubleBits(x[j]) >> 32) << 1) + (1 << 21);

    largest = MXP_MAX(largest, size);
  }
  const uint32_t high     = (uint32_t)-MxpTeamMin(-(int32_t)(largest >> 1), MXP_SCALE_BLOCK / MXP_RUN);
  const int      exponent = (int)((high + (half ? 0x200 : 0x1000)) >> 20) - 1024 - (half ? 15 : 127);
  return MXP_MAX(exponent, -1022);
}

MXP_INLINE void MxpStoreBlock(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const int  within = (int)((uint64_t)(v.skew + run.first) % MXP_SCALE_BLOCK);
  const bool exists = run.whole || run.first - within < run.length;

  if (!run.whole) {
    MXP_FOR_RUN(j)
    if (exists && !MxpRunHolds(run, j)) x[j] = MxpValueAt(v, precision, MxpRunIndex(run, j));
  }
  const int exponent  = MxpChooseExponent(precision, x);
  MXP_FOR_RUN(j) x[j] = MxpRoundToOdd(x[j] * MxpTwoTo(-exponent));
  MxpWarpMeet(); /* all have read the old exponent */
  if (exists && !within) *MxpExponentOf(v, run.first) = (int16_t)exponent;
  if (exists) MxpStoreWhole(v, precision, run, x);
}

MXP_INLINE void MxpStoreAs(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (MxpBytes(precision) == 2 && v.exponent) MxpStoreBlock(v, precision, run, x);
  else if (run.whole) {
    if (MxpBytes(precision) == 2) MXP_FOR_RUN(j) x[j] = MxpRoundToOdd(x[j]);
    MxpStoreWhole(v, precision, run, x);
  } else {
    MXP_FOR_RUN(j)
    if (MxpRunHolds(run, j)) MxpStore(v.data, precision, MxpRunIndex(run, j), x[j]);
  }
}

/* Rounds once, to nearest even, and spoils x. Whole warps must call it. Bits are emulated only if the precision is auto. */
MXP_INLINE void MxpStoreRun(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (precision == MXP_PRECISION_AUTO && v.bits) MXP_FOR_RUN(j) x[j] = MxpKeepBits(x[j], v.bits);
  MXP_IN_FORMAT(MxpStoreAs, v, precision, run, x);
}
