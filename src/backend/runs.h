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

/* A mask has a bit for each number of a run. */
#define MXP_ALL_NUMBERS (UINT32_MAX >> (32 - MXP_RUN_NUMBERS))

#if MXP_GPU
  #define MxpCountBits(mask)      __popc(mask)
  #define MXP_FOR_MASKED(k, mask) MXP_FOR_NUMBERS(k) if ((mask) >> k & 1)
#else
  #define MxpCountBits(mask)      __builtin_popcount(mask)
  #define MXP_FOR_MASKED(k, mask) for (uint32_t left = (mask), k; left && (k = (uint32_t)__builtin_ctz(left), true); left &= left - 1)
#endif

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

/* A block whose exponent is known, and that the host stores during the next run. A processor could not overlap the two on its own. */
typedef struct {
  void  *data; /* or NULL */
  double x[MXP_RUN], factor;
} MxpPostponed;

typedef struct {
  int64_t       first, length;
  int           piece;         /* so many reals are adjacent, and then those of the other threads follow. Must be a constant. */
  bool          whole;         /* it is aligned, and within the operands. Must be a constant. */
  int           block, offset; /* of a whole run on a GPU: first is block * MXP_SCALE_BLOCK + offset. They find the exponents without arithmetic in 64 bits. */
  MxpPostponed *postponed;     /* optional, for whole runs in one format on the host */
} MxpRun;

MXP_INLINE int MxpRunOffset(const MxpRun run, int j)
{
  return j / run.piece * MXP_TILE * run.piece + j % run.piece;
}

MXP_INLINE int64_t MxpRunIndex(const MxpRun run, int j)
{
  return run.first + MxpRunOffset(run, j);
}

/* From the run's first real to the given one, but no further than a run reaches */
MXP_INLINE int MxpRunReach(const MxpRun run, int64_t i)
{
  const int most = MXP_TILE * MXP_RUN;

  return (int)MXP_MAX(MXP_MIN(i - run.first, most), -most);
}

MXP_INLINE bool MxpRunHolds(const MxpRun run, int j)
{
  return run.whole || (MxpRunOffset(run, j) >= MxpRunReach(run, 0) && MxpRunOffset(run, j) < MxpRunReach(run, run.length));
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

/* Hopper converts between double and either 16-bit format in one instruction. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  #define MXP_CONVERTS_16 1
#else
  #define MXP_CONVERTS_16 0
#endif

MXP_INLINE double MxpWiden16(uint16_t bits, const MXPPrecision precision)
{
#if MXP_CONVERTS_16
  double value;

  if (precision == MXP_PRECISION_HALF) asm("cvt.f64.f16 %0, %1;" : "=d"(value) : "h"(bits));
  else asm("cvt.f64.bf16 %0, %1;" : "=d"(value) : "h"(bits));
  return value;
#elif !MXP_GPU && defined(__F16C__)
  return precision == MXP_PRECISION_HALF ? _cvtsh_ss(bits) : MxpDecode16(bits, precision);
#else
  return MxpDecode16(bits, precision);
#endif
}

/* Without its exponent */
MXP_INLINE double MxpStoredAt(const MxpReals v, MXPPrecision precision, int64_t i)
{
  return MxpBytes(precision) == 2 ? MxpWiden16(((const uint16_t *)v.data)[i], precision) : MxpLoad(v.data, precision, i);
}

MXP_INLINE double MxpValueAt(const MxpReals v, MXPPrecision precision, int64_t i)
{
  const double stored = MxpStoredAt(v, precision, i);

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
MXP_INLINE uint16_t MxpNarrow16(double value, const MXPPrecision precision)
{
  #if MXP_CONVERTS_16
  uint16_t bits;

  if (precision == MXP_PRECISION_HALF) asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  else asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  return bits;
  #else
  const float    single = (float)MxpBitsDouble(MXP_ROUND_TO_ODD(MxpDoubleBits(value)));
  const uint32_t bits = MxpFloatBits(single), upper = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;

  return precision == MXP_PRECISION_HALF ? __half_as_ushort(__float2half_rn(single)) : upper;
  #endif
}

MXP_INLINE uint4 *MxpQuadOf(const MxpReals v, int bytes, const MxpRun run, int quad)
{
  return (uint4 *)((char *)v.data + MxpRunIndex(run, quad * 16 / bytes) * bytes);
}

/* A whole run as it is stored */
typedef struct {
  uint32_t word[2 * MXP_RUN];
  int      exponent;
} MxpStored;

MXP_INLINE uint16_t MxpShortOf(const MxpStored &stored, int j)
{
  uint16_t pair[2];

  #if defined(__CUDA_ARCH__)
  asm("mov.b32 {%0, %1}, %2;" : "=h"(pair[0]), "=h"(pair[1]) : "r"(stored.word[j / 2])); /* unlike a shift, this becomes part of a conversion */
  #else
  __builtin_memcpy(pair, &stored.word[j / 2], sizeof(pair));
  #endif
  return pair[j % 2];
}

MXP_INLINE MxpStored MxpFetch(const MxpReals v, const MXPPrecision precision, const MxpRun run)
{
  const int bytes = (int)MxpBytes(precision);
  MxpStored stored;

  static_assert(MXP_SCALE_BLOCK == 1 << 5, "the shift rounds a negative offset down");
  stored.exponent = bytes == 2 && v.exponent ? v.exponent[run.block + ((run.offset + v.skew) >> 5)] : 0;
  MXP_FOR(q, MXP_RUN * bytes / 16) {
    const uint4 quad = *MxpQuadOf(v, bytes, run, q);

    stored.word[4 * q] = quad.x, stored.word[4 * q + 1] = quad.y, stored.word[4 * q + 2] = quad.z, stored.word[4 * q + 3] = quad.w;
  }
  return stored;
}

MXP_INLINE void MxpLoadWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const int       bytes  = (int)MxpBytes(precision);
  const MxpStored stored = MxpFetch(v, precision, run);

  MXP_FOR_RUN(j)
  {
    if (bytes == 8) x[j] = __hiloint2double(stored.word[2 * j + 1], stored.word[2 * j]);
    else if (bytes == 4) x[j] = MxpBitsFloat(stored.word[j]);
    else x[j] = MxpWiden16(MxpShortOf(stored, j), precision) * MxpTwoTo(stored.exponent);
  }
}

MXP_INLINE void MxpStoreWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, const double x[MXP_RUN])
{
  const int bytes = (int)MxpBytes(precision);
  uint32_t  word[2 * MXP_RUN];

  MXP_FOR(w, MXP_RUN * bytes / 4) {
    if (bytes == 8) word[w] = w % 2 ? __double2hiint(x[w / 2]) : __double2loint(x[w / 2]);
    else if (bytes == 4) word[w] = MxpFloatBits((float)x[w]);
    else word[w] = __byte_perm(MxpNarrow16(x[2 * w], precision), MxpNarrow16(x[2 * w + 1], precision), 0x5410);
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
/* For the packs of a run. A memcpy() may move a pack in halves, and a load of the whole would then have to wait. */
typedef MxpPack MxpLoosePack __attribute__((aligned(8), may_alias));

  #define MXP_FOR_PACKS(q)  MXP_FOR(q, MXP_RUN / MXP_PACK)
  #define MXP_PACK_OF(x, q) (((MxpLoosePack *)(x))[q])

MXP_INLINE void MxpLoadWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const double unit = MxpBytes(precision) == 2 ? MxpUnitOf(v, run.first) : 1;

  MXP_FOR_PACKS(q) MXP_PACK_OF(x, q) = MxpReadPack(v.data, precision, run.first + (int64_t)q * MXP_PACK) * unit;
}

MXP_INLINE void MxpStoreWhole(const MxpReals v, const MXPPrecision precision, const MxpRun run, const double x[MXP_RUN])
{
  MXP_FOR_PACKS(q)
  {
    const int64_t i = run.first + (int64_t)q * MXP_PACK;

    if (MXP_PACK == 2)
      MXP_FOR(j, MXP_PACK) MxpStore(v.data, precision, i + j, x[q * MXP_PACK + j]);
    else if (MxpBytes(precision) > 2) MxpStorePack(v.data, precision, MxpAdjacent(i), MXP_PACK_OF(x, q));
    else if (q % 2) MxpStorePacks16((uint16_t *)v.data + i - MXP_PACK, precision, MXP_PACK_OF(x, q - 1), MXP_PACK_OF(x, q));
  }
}
#endif

/* Applies the exponents to a run's worth of stored reals. Its first and its last real that exist are given. */
MXP_INLINE void MxpScaleAdjacent(const MxpReals v, int64_t start, int64_t first, int64_t last, double x[MXP_RUN])
{
  const double head = MxpUnitOf(v, first), tail = MxpUnitOf(v, last);
  const int    split = MXP_SCALE_BLOCK - (int)((uint64_t)(v.skew + start) % MXP_SCALE_BLOCK);

  MXP_FOR_RUN(j) x[j] *= j < split ? head : tail;
}

/* A run's worth from any real on */
MXP_INLINE void MxpLoadAdjacent(const MxpReals v, const MXPPrecision precision, int64_t first, double x[MXP_RUN])
{
#if MXP_GPU
  MXP_FOR_RUN(j) x[j] = MxpStoredAt(v, precision, first + j);
#else
  MxpLoadWhole((MxpReals){v.data}, precision, (MxpRun){first}, x);
#endif
  if (MxpBytes(precision) == 2) MxpScaleAdjacent(v, first, first, first + MXP_RUN - 1, x);
}

#if MXP_GPU
/* A real outside the vector loads the nearest inside, since a branch would keep the loads from being in flight together. */
MXP_INLINE void MxpLoadEach(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const int      least = MxpRunReach(run, 0), most = MxpRunReach(run, run.length - 1);
  const MxpReals from = {(char *)v.data + run.first * (int)MxpBytes(precision)};

  MXP_FOR_RUN(j) x[j] = MxpStoredAt(from, precision, max(min(MxpRunOffset(run, j), most), least));
  if (MxpBytes(precision) == 2) MxpScaleAdjacent(v, run.first, run.first + max(min(0, most), least), run.first + max(min(MXP_RUN - 1, most), least), x);
  if (least > 0 || most < MxpRunOffset(run, MXP_RUN - 1)) MXP_FOR_RUN(j) x[j] = MxpRunHolds(run, j) ? x[j] : 0;
}
#else
MXP_INLINE void MxpLoadEach(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (run.first >= 0 && run.first + MXP_RUN <= run.length) MxpLoadAdjacent(v, precision, run.first, x);
  else MXP_KEEP_LOOP
  for (int j = 0; j < MXP_RUN; j++) x[j] = MxpRunHolds(run, j) ? MxpValueAt(v, precision, run.first + j) : 0;
}
#endif

/* Reals outside the vector are zero. It must not be empty. */
MXP_INLINE void MxpLoadRun(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (run.whole) MXP_IN_FORMAT(MxpLoadWhole, v, precision, run, x);
  else MXP_IN_FORMAT(MxpLoadEach, v, precision, run, x);
}

/* To nearest even */
MXP_INLINE double MxpKeepBits(double value, int bits)
{
  const uint64_t all = MxpDoubleBits(value), dropped = ((uint64_t)1 << (52 - bits)) - 1;

  return value != value ? value : MxpBitsDouble((all + (dropped >> 1) + (all >> (52 - bits) & 1)) & ~dropped);
}

/* Without the sign, and one binade up, so that Inf and NaN wrap around to the bottom */
#define MXP_SIZE_OF(highBits) (((highBits) << 1) + (1 << 21))

/* The exponent that puts the largest finite magnitude of a block, once rounded, in the top binade of the format */
MXP_INLINE int MxpChooseExponent(const MXPPrecision precision, const double x[MXP_RUN])
{
  const bool half    = precision == MXP_PRECISION_HALF;
  uint32_t   largest = 0;

#if MXP_PACK > 2
  MxpWords sizes = {0};

  MXP_FOR_PACKS(q) sizes = MxpLargerWords(sizes, MXP_SIZE_OF((MxpWords)MXP_PACK_OF(x, q)));
  largest                = MxpLargestHighWord(sizes);
#else
  MXP_FOR_RUN(j) largest = MXP_MAX(largest, MXP_SIZE_OF((uint32_t)(MxpDoubleBits(x[j]) >> 32)));
#endif
  const uint32_t high     = (uint32_t)-MxpTeamMin(-(int32_t)(largest >> 1), MXP_SCALE_BLOCK / MXP_RUN);
  const int      exponent = (int)((high + (half ? 0x200 : 0x1000)) >> 20) - 1024 - (half ? 15 : 127);
  return MXP_MAX(exponent, -1022);
}

MXP_INLINE void MxpStorePostponed(const MXPPrecision precision, const MxpPostponed *block)
{
  const MxpReals place = {block->data};
  const MxpRun   run   = {0, 0, MXP_RUN, true};
  double         x[MXP_RUN];

  if (!block->data) return;
  MXP_FOR_RUN(j) x[j] = block->x[j] * block->factor;
  MxpStoreWhole(place, precision, run, x);
}

MXP_INLINE void MxpStoreBlock(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  const int  within = (int)((uint64_t)(v.skew + run.first) % MXP_SCALE_BLOCK);
  const bool exists = run.whole || run.first - within < run.length;

  if (exists && !(MxpRunHolds(run, 0) && MxpRunHolds(run, MXP_RUN - 1))) {
    const MxpRun all = {run.first, 0, MXP_RUN, true, (int)((v.skew + run.first) / MXP_SCALE_BLOCK), within - v.skew};
    double       old[MXP_RUN];

    MxpLoadWhole(v, precision, all, old);
    MXP_FOR_RUN(j) x[j] = MxpRunHolds(run, j) ? x[j] : old[j];
  }
  const int exponent = MxpChooseExponent(precision, x);
  MxpWarpMeet(); /* all have read the old exponent */
  if (exists && !within) *MxpExponentOf(v, run.first) = (int16_t)exponent;
  if (run.postponed) {
    MxpStorePostponed(precision, run.postponed);
    run.postponed->data                = (uint16_t *)v.data + run.first;
    run.postponed->factor              = MxpTwoTo(-exponent);
    MXP_FOR_RUN(j) run.postponed->x[j] = x[j];
    return;
  }
  MXP_FOR_RUN(j) x[j] *= MxpTwoTo(-exponent);
  if (exists) MxpStoreWhole(v, precision, run, x);
}

MXP_INLINE void MxpStoreAs(const MxpReals v, const MXPPrecision precision, const MxpRun run, double x[MXP_RUN])
{
  if (MxpBytes(precision) == 2 && v.exponent) MxpStoreBlock(v, precision, run, x);
  else if (run.whole || (!MXP_GPU && MxpRunHolds(run, 0) && MxpRunHolds(run, MXP_RUN - 1))) MxpStoreWhole(v, precision, run, x);
  else {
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
