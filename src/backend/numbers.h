/* The number formats: rounding, encoding, and loads and stores that convert to and from double. */
#pragma once

#include <petscmxptypes.h>
#include "portable.h"

typedef struct {
  void        *data;
  MXPPrecision precision;
} MxpArray;

MXP_INLINE size_t MxpBytes(MXPPrecision precision)
{
  return precision == MXP_PRECISION_DOUBLE ? 8 : precision == MXP_PRECISION_SINGLE ? 4 : 2;
}

/* The largest relative error of rounding a number that is within the format's normal range */
MXP_INLINE double MxpRoundoff(MXPPrecision precision)
{
  return precision == MXP_PRECISION_DOUBLE ? 0x1p-53 : precision == MXP_PRECISION_SINGLE ? 0x1p-24 : precision == MXP_PRECISION_HALF ? 0x1p-11 : 0x1p-8;
}

#define MXP_DEFINE_CAST(name, To, From) \
  MXP_INLINE To name(From from) \
  { \
    To to; \
    __builtin_memcpy(&to, &from, sizeof(to)); \
    return to; \
  }
MXP_DEFINE_CAST(MxpDoubleBits, uint64_t, double)
MXP_DEFINE_CAST(MxpBitsDouble, double, uint64_t)
MXP_DEFINE_CAST(MxpFloatBits, uint32_t, float)
MXP_DEFINE_CAST(MxpBitsFloat, float, uint32_t)

/* Rounds a magnitude for a format with this roundoff and least normal number. Adding a number whose last place is the format's makes the hardware do it. */
MXP_INLINE double MxpShorten(double size, double roundoff, double least)
{
  const double shifter = fmax(MxpBitsDouble(MxpDoubleBits(size) & 0x7ff0000000000000), least) * (0x1p53 * roundoff);

  return (size + shifter) - shifter;
}

/* Rounds to nearest even in one step. Going through float to 16 bits would round twice. */
MXP_INLINE double MxpRound(double value, MXPPrecision precision)
{
  if (precision == MXP_PRECISION_DOUBLE) return value;
  if (precision == MXP_PRECISION_SINGLE) return (float)value;

  const bool   half    = precision == MXP_PRECISION_HALF;
  const double largest = half ? 65504.0 : 0x1.fep127;
  const double size    = fabs(value);
  if (!(size < 2 * largest)) return value * INFINITY;

  const double rounded = MxpShorten(size, MxpRoundoff(precision), half ? 0x1p-14 : 0x1p-126);
  return copysign(rounded > largest ? (double)INFINITY : rounded, value);
}

/* Cuts the bits of doubles to 12 of mantissa, and sets the last if any were lost. They then pass through single unchanged, and round to 16 bits as the values
 * do. */
#define MXP_ROUND_TO_ODD(bits) (((((bits)&0xffffffffff) + 0xffffffffff) | (bits)) & ~0xffffffffff)

MXP_INLINE uint16_t MxpEncode16(double value, MXPPrecision precision)
{
  const float rounded = (float)MxpRound(value, precision);
  if (precision == MXP_PRECISION_BFLOAT16) return (uint16_t)(MxpFloatBits(rounded) >> 16);

  const uint32_t sign = MxpFloatBits(rounded) >> 16 & 0x8000;
  return (uint16_t)(sign | (MxpFloatBits(fabsf(rounded) * 0x1p-112f) >> 13 & 0x7fff));
}

MXP_INLINE float MxpDecode16(uint16_t bits, MXPPrecision precision)
{
  if (precision == MXP_PRECISION_BFLOAT16) return MxpBitsFloat((uint32_t)bits << 16);
#if MXP_GPU
  return __half2float(__ushort_as_half(bits));
#else
  const uint32_t size = (uint32_t)(bits & 0x7fff) << 13, special = size >= 0x0f800000 ? 0x70000000 : 0;
  return MxpBitsFloat((uint32_t)(bits & 0x8000) << 16 | size | special) * 0x1p112f;
#endif
}

/* For data that the running kernel may also write */
MXP_INLINE double MxpLoad(const void *data, MXPPrecision precision, int64_t i)
{
  if (precision == MXP_PRECISION_DOUBLE) return ((const double *)data)[i];
  if (precision == MXP_PRECISION_SINGLE) return ((const float *)data)[i];
  return MxpDecode16(((const uint16_t *)data)[i], precision);
}

/* For data that stays constant while the kernel runs */
MXP_INLINE double MxpRead(const void *data, MXPPrecision precision, int64_t i)
{
  if (precision == MXP_PRECISION_DOUBLE) return MXP_READ((const double *)data + i);
  if (precision == MXP_PRECISION_SINGLE) return MXP_READ((const float *)data + i);
  return MxpDecode16(MXP_READ((const uint16_t *)data + i), precision);
}

MXP_INLINE void MxpStore(void *data, MXPPrecision precision, int64_t i, double value)
{
  if (precision == MXP_PRECISION_DOUBLE) ((double *)data)[i] = value;
  else if (precision == MXP_PRECISION_SINGLE) ((float *)data)[i] = (float)value;
  else ((uint16_t *)data)[i] = MxpEncode16(value, precision);
}
