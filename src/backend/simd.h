/*
  Kernel bodies compute on packs of doubles: a SIMD register on the host, and one number on a GPU. C's operators work on both.

  A body that streams through vectors handles a group of packs in one call. On the host they are adjacent. On a GPU they
  lie a thread block apart, so that each load is coalesced and several are in flight.
*/
#pragma once

#include "numbers.h"

#define MXP_GROUP 4

#if MXP_GPU
  #define MXP_PACK        1
  #define MXP_STRIDE      MXP_TILE
  #define MXP_AT(pack, j) (pack)
typedef double  MxpPack;
typedef bool    MxpMask;
typedef int32_t MxpIntegers;
#else
  #if defined(__AVX2__)
    #include <immintrin.h>
  #endif
  #if defined(__AVX512F__)
    #define MXP_PACK 8
  #elif defined(__AVX2__)
    #define MXP_PACK 4
  #else
    #define MXP_PACK 2
  #endif
  #define MXP_STRIDE      MXP_PACK
  #define MXP_AT(pack, j) (pack)[j]
typedef double MxpPack __attribute__((vector_size(8 * MXP_PACK)));
typedef __typeof__((MxpPack){0} < (MxpPack){0}) MxpMask;
typedef int32_t MxpIntegers __attribute__((vector_size(4 * MXP_PACK)));
#endif

#define MXP_FOR_GROUP(l) MXP_FOR(l, MXP_GROUP)

MXP_INLINE MxpPack MxpSplat(double value)
{
  const MxpPack zero = {0};

  return value - zero;
}

MXP_INLINE MxpPack MxpSelect(MxpMask mask, MxpPack yes, MxpPack no)
{
#if MXP_GPU
  return mask ? yes : no;
#else
  return (MxpPack)((mask & (MxpMask)yes) | (~mask & (MxpMask)no));
#endif
}

MXP_INLINE MxpPack MxpAbs(MxpPack x)
{
#if MXP_GPU
  return fabs(x);
#else
  return (MxpPack)((MxpMask)x & INT64_MAX);
#endif
}

MXP_INLINE MxpPack MxpLargerPack(MxpPack a, MxpPack b)
{
  return MxpSelect((b > a) | (b != b), b, a); /* NOLINT(misc-redundant-expression): true for NaN */
}

MXP_INLINE double MxpSumPack(MxpPack x)
{
  double sum = MXP_AT(x, 0);

  MXP_FOR(j, MXP_PACK - 1) sum += MXP_AT(x, j + 1);
  return sum;
}

/* Adjacent elements of constant data */
MXP_INLINE MxpPack MxpReadPack(const void *data, MXPPrecision precision, int64_t i)
{
  MxpPack x = {0};

#if MXP_PACK == 8
  if (precision == MXP_PRECISION_DOUBLE) return _mm512_loadu_pd((const double *)data + i);
  if (precision == MXP_PRECISION_SINGLE) return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)data + i));
  const __m128i bits = _mm_loadu_si128((const __m128i *)((const uint16_t *)data + i));
  x = _mm512_cvtps_pd(precision == MXP_PRECISION_HALF ? _mm256_cvtph_ps(bits) : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16)));
#elif MXP_PACK == 4
  if (precision == MXP_PRECISION_DOUBLE) return _mm256_loadu_pd((const double *)data + i);
  if (precision == MXP_PRECISION_SINGLE) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)data + i));
  const __m128i bits = _mm_loadl_epi64((const __m128i *)((const uint16_t *)data + i));
  x                  = _mm256_cvtps_pd(precision == MXP_PRECISION_HALF ? _mm_cvtph_ps(bits) : _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), bits)));
#else
  #if MXP_GPU
  /* Conversions to double are slow on a GPU. Halves are finite, and so can be moved into place and scaled. */
  if (precision == MXP_PRECISION_HALF) return MxpBitsDouble((uint64_t)((uint32_t)MXP_READ((const int16_t *)data + i) << 10 & 0x81ffffff) << 32) * 0x1p1008;
  #endif
  MXP_FOR(j, MXP_PACK) MXP_AT(x, j) = MxpRead(data, precision, i + j);
#endif
  return x;
}

/* Scattered elements of a constant vector */
MXP_INLINE MxpPack MxpGatherPack(const void *data, MXPPrecision precision, MxpIntegers at)
{
  MxpPack x = {0};

#if MXP_PACK == 8
  x = precision == MXP_PRECISION_DOUBLE ? _mm512_i32gather_pd((__m256i)at, data, 8) : _mm512_cvtps_pd(_mm256_i32gather_ps((const float *)data, (__m256i)at, 4));
#elif MXP_PACK == 4
  /* Many processors with AVX2 gather more slowly than they load four times. */
  const uint64_t low = (uint64_t)_mm_cvtsi128_si64((__m128i)at), high = (uint64_t)_mm_extract_epi64((__m128i)at, 1);
  const double  *wide   = (const double *)data;
  const float   *single = (const float *)data;
  x                     = precision == MXP_PRECISION_DOUBLE ? _mm256_setr_pd(wide[(uint32_t)low], wide[low >> 32], wide[(uint32_t)high], wide[high >> 32])
                                                            : _mm256_cvtps_pd(_mm_setr_ps(single[(uint32_t)low], single[low >> 32], single[(uint32_t)high], single[high >> 32]));
#else
  MXP_FOR(j, MXP_PACK) MXP_AT(x, j) = MxpRead(data, precision, MXP_AT(at, j));
#endif
  return x;
}

MXP_INLINE double MxpJoin(double head, int32_t remainder)
{
  return MxpBitsDouble(MxpDoubleBits(head) + (uint64_t)(int64_t)remainder);
}

MXP_INLINE MxpPack MxpJoinPack(MxpPack head, const int32_t *remainder)
{
#if MXP_PACK == 8
  return (MxpPack)_mm512_add_epi64((__m512i)head, _mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)remainder)));
#elif MXP_PACK == 4
  return (MxpPack)_mm256_add_epi64((__m256i)head, _mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)remainder)));
#else
  MXP_FOR(j, MXP_PACK) MXP_AT(head, j) = MxpJoin(MXP_AT(head, j), MXP_READ_ONCE(remainder + j));
  return head;
#endif
}

/* Where the elements of a pack are in a vector: adjacent from first, or each at its own place, which is negative if it has none */
typedef struct {
  bool    adjacent; /* must be a constant */
  int64_t first;
  int64_t at[MXP_PACK];
} MxpPlaces;

MXP_INLINE MxpPlaces MxpAdjacent(int64_t first)
{
  const MxpPlaces places = {true, first, {0}};

  return places;
}

/* Those from first on that are within 0 to length - 1 */
MXP_INLINE MxpPlaces MxpClipped(int64_t first, int64_t length)
{
  MxpPlaces places = {false, first, {0}};

  MXP_FOR(j, MXP_PACK) places.at[j] = first + j < length ? first + j : -1;
  return places;
}

/* The running kernel may write the data too. Elements without a place are zero. */
MXP_INLINE MxpPack MxpLoadPack(const void *data, MXPPrecision precision, const MxpPlaces places)
{
  MxpPack x = {0};

  if (places.adjacent && !MXP_GPU) return MxpReadPack(data, precision, places.first);
  MXP_FOR(j, MXP_PACK)
    if (places.adjacent || places.at[j] >= 0) MXP_AT(x, j) = MxpLoad(data, precision, places.adjacent ? places.first : places.at[j]);
  return x;
}

/* Into a vector, which is double or single */
MXP_INLINE void MxpStorePack(void *data, MXPPrecision precision, const MxpPlaces places, MxpPack x)
{
  const bool wide = precision == MXP_PRECISION_DOUBLE;

#if MXP_PACK == 8
  if (places.adjacent) wide ? _mm512_storeu_pd((double *)data + places.first, x) : _mm256_storeu_ps((float *)data + places.first, _mm512_cvtpd_ps(x));
  if (places.adjacent) return;
#elif MXP_PACK == 4
  if (places.adjacent) wide ? _mm256_storeu_pd((double *)data + places.first, x) : _mm_storeu_ps((float *)data + places.first, _mm256_cvtpd_ps(x));
  if (places.adjacent) return;
#endif
  MXP_FOR(j, MXP_PACK) {
    if (places.adjacent || places.at[j] >= 0)
      MxpStore(data, wide ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE, places.adjacent ? places.first + j : places.at[j], MXP_AT(x, j));
  }
}

/* Adjacent elements, which may be rounded twice on their way through single */
MXP_INLINE void MxpStorePack16(uint16_t *data, const MXPPrecision precision, MxpPack x)
{
#if MXP_PACK > 2
  typedef float    Singles __attribute__((vector_size(4 * MXP_PACK)));
  typedef uint32_t Words __attribute__((vector_size(4 * MXP_PACK)));
  typedef uint16_t Shorts __attribute__((vector_size(2 * MXP_PACK)));
  const Singles    single = __builtin_convertvector(x, Singles);
  const Shorts     upper  = __builtin_convertvector(((Words)single + 0x7fff + ((Words)single >> 16 & 1)) >> 16, Shorts);
  #if MXP_PACK == 8
  const __m128i half = _mm256_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT);
  #else
  const __m128i half = _mm_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT);
  #endif
  memcpy(data, precision == MXP_PRECISION_HALF ? (const void *)&half : (const void *)&upper, sizeof(upper));
#else
  MXP_FOR(j, MXP_PACK) data[j] = MxpEncode16(MXP_AT(x, j), precision);
#endif
}

#if MXP_PACK > 2
/* The halves of a pack's doubles, or two packs in single */
typedef uint32_t MxpWords __attribute__((vector_size(8 * MXP_PACK)));
typedef float    MxpSingles __attribute__((vector_size(8 * MXP_PACK)));

MXP_INLINE MxpWords MxpLargerWords(MxpWords a, MxpWords b)
{
  #if MXP_PACK == 8
  return (MxpWords)_mm512_max_epu32((__m512i)a, (__m512i)b);
  #else
  return (MxpWords)_mm256_max_epu32((__m256i)a, (__m256i)b);
  #endif
}

MXP_INLINE uint32_t MxpLargestHighWord(MxpWords words)
{
  #if MXP_PACK == 8
  const __m256i eight = _mm256_max_epu32(_mm512_castsi512_si256((__m512i)words), _mm512_extracti64x4_epi64((__m512i)words, 1));
  #else
  const __m256i    eight  = (__m256i)words;
  #endif
  const __m128i four = _mm_max_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));

  return (uint32_t)_mm_extract_epi32(_mm_max_epu32(four, _mm_unpackhi_epi64(four, four)), 1);
}
#endif

/* Two adjacent packs, rounded once */
MXP_INLINE void MxpStorePacks16(uint16_t *data, const MXPPrecision precision, MxpPack first, MxpPack second)
{
#if MXP_PACK > 2
  typedef uint64_t Bits __attribute__((vector_size(8 * MXP_PACK)));
  const MxpPack    low = (MxpPack)MXP_ROUND_TO_ODD((Bits)first), high = (MxpPack)MXP_ROUND_TO_ODD((Bits)second);
  #if MXP_PACK == 8
  const MxpSingles single = _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
  #else
  const MxpSingles single = _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
  #endif
  /* Rounding would carry the payload of some NaNs into their sign. */
  const MxpWords bits  = (MxpWords)single,
                 upper = (bits + ((0x7fff + (bits >> 16 & 1)) & (MxpWords)(single == single))) >> 16; /* NOLINT(misc-redundant-expression) */
  #if MXP_PACK == 8
  _mm256_storeu_si256((__m256i *)data,
                      precision == MXP_PRECISION_HALF ? _mm512_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT) : _mm512_cvtepi32_epi16((__m512i)upper));
  #else
  _mm_storeu_si128((__m128i *)data, precision == MXP_PRECISION_HALF
                                        ? _mm256_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT)
                                        : _mm_packus_epi32(_mm256_castsi256_si128((__m256i)upper), _mm256_extracti128_si256((__m256i)upper, 1)));
  #endif
#endif
}

/* From the first element of a group to past the last of so many packs */
MXP_INLINE int MxpSpanOfPacks(int packs)
{
  return (packs - 1) * MXP_STRIDE + MXP_PACK;
}

#define MXP_GROUP_SPAN MxpSpanOfPacks(MXP_GROUP)

typedef struct {
  int64_t first, length; /* of the vector */
  bool    whole;         /* it does not reach past the length; must be a constant */
} MxpGroup;

MXP_INLINE MxpPlaces MxpPlacesOf(const MxpGroup g, int l)
{
  return g.whole ? MxpAdjacent(g.first + (int64_t)l * MXP_STRIDE) : MxpClipped(g.first + (int64_t)l * MXP_STRIDE, g.length);
}

/* These branch on the precision once for the whole group. */
MXP_INLINE void MxpLoadGroup(const void *data, MXPPrecision precision, const MxpGroup g, MxpPack x[MXP_GROUP])
{
  if (precision == MXP_PRECISION_DOUBLE)
    MXP_FOR_GROUP(l) x[l] = MxpLoadPack(data, MXP_PRECISION_DOUBLE, MxpPlacesOf(g, l));
  else
    MXP_FOR_GROUP(l) x[l] = MxpLoadPack(data, MXP_PRECISION_SINGLE, MxpPlacesOf(g, l));
}

MXP_INLINE void MxpStoreGroup(void *data, MXPPrecision precision, const MxpGroup g, const MxpPack x[MXP_GROUP])
{
  if (precision == MXP_PRECISION_DOUBLE)
    MXP_FOR_GROUP(l) MxpStorePack(data, MXP_PRECISION_DOUBLE, MxpPlacesOf(g, l), x[l]);
  else
    MXP_FOR_GROUP(l) MxpStorePack(data, MXP_PRECISION_SINGLE, MxpPlacesOf(g, l), x[l]);
}

MXP_INLINE void MxpFillPastEnd(const MxpGroup g, double value, MxpPack x[MXP_GROUP])
{
  MXP_FOR_GROUP(l)
    MXP_FOR(j, MXP_PACK)
      if (MxpPlacesOf(g, l).at[j] < 0) MXP_AT(x[l], j) = value;
}

MXP_INLINE MxpPack MxpDotGroup(const MxpPack x[MXP_GROUP], const MxpPack y[MXP_GROUP])
{
  MxpPack sum = x[0] * y[0];

  MXP_FOR(l, MXP_GROUP - 1) sum += x[l + 1] * y[l + 1];
  return sum;
}

#define MXP_SUMS  (MXP_PARTS == 1 ? 17 : 25) /* the most sums that one kernel forms */
#define MXP_COEFS 4                          /* the most scalars that a kernel derives before it starts */

/* What one GPU thread, or the host loop, has reduced so far */
typedef struct {
  MxpPack sum[MXP_SUMS], max;
} MxpTotals;
