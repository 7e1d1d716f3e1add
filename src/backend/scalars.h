/*
  PETSc's scalars, real or complex. An array of them is an array of MXP_PARTS times as many reals, with the real and the
  imaginary part of each side by side. So a kernel that only scales by reals, adds, or takes norms needs nothing from here.
*/
#pragma once

#include "simd.h"

#define MXP_FOR_PARTS(p) MXP_FOR(p, MXP_PARTS)

typedef struct {
  double part[MXP_PARTS];
} MxpScalar;

/*
  Packs of a streaming kernel. On a GPU the two parts of a number are in adjacent threads, so the whole warp must call
  those of these functions that mix the parts.
*/

/* 0 for each real part and 1 for each imaginary one */
MXP_INLINE MxpPack MxpWhichPart(void)
{
  MxpPack which = {0};

#if MXP_GPU
  which = threadIdx.x % MXP_PARTS;
#else
  MXP_FOR(j, MXP_PACK) which[j] = j % MXP_PARTS;
#endif
  return which;
}

/* The scalar 1 in each place */
MXP_INLINE MxpPack MxpOnes(void)
{
  return 1 - MxpWhichPart();
}

/* The other part of each number, in a complex build */
MXP_INLINE MxpPack MxpOtherPart(MxpPack x)
{
#if MXP_GPU
  return GPU_SHUFFLE_XOR(x, 1);
#else
  MxpPack other;

  MXP_FOR(j, MXP_PACK) other[j] = x[j ^ 1];
  return other;
#endif
}

/* One part of each number, in the places of both */
MXP_INLINE MxpPack MxpSpreadPart(MxpPack x, const int part)
{
  if (MXP_PARTS == 1) return x;
#if MXP_GPU
  return GPU_SHUFFLE(x, (threadIdx.x % MXP_WARP & ~1) + part);
#else
  MxpPack spread;

  MXP_FOR(j, MXP_PACK) spread[j] = x[(j & ~1) + part];
  return spread;
#endif
}

MXP_INLINE MxpPack MxpConjugate(MxpPack x)
{
  return MXP_PARTS == 1 ? x : x * (1 - 2 * MxpWhichPart());
}

/* x times 1 for part 0, and times i for part 1. So that part of the dot of y with x, y^H x, is the real dot of x with MxpTurn(y, part). */
MXP_INLINE MxpPack MxpTurn(MxpPack x, const int part)
{
  return part ? MxpOtherPart(MxpConjugate(x)) : x;
}

MXP_INLINE MxpPack MxpScale(MxpScalar s, MxpPack x)
{
  return MXP_PARTS == 1 ? s.part[0] * x : s.part[0] * x + s.part[MXP_PARTS - 1] * MxpTurn(x, 1);
}

MXP_INLINE MxpPack MxpTimes(MxpPack a, MxpPack x)
{
  return MXP_PARTS == 1 ? a * x : MxpSpreadPart(a, 0) * x + MxpSpreadPart(a, 1) * MxpTurn(x, 1);
}

/* The squared magnitude of a complex divisor must be within the range of double. */
MXP_INLINE MxpPack MxpOver(MxpPack x, MxpPack a)
{
  return MXP_PARTS == 1 ? x / a : MxpTimes(MxpConjugate(a), x) / (a * a + MxpOtherPart(a * a));
}

MXP_INLINE MxpScalar MxpProductOf(MxpScalar a, MxpScalar b)
{
  MxpScalar product;

  MXP_FOR_PARTS(p) product.part[p] = a.part[0] * b.part[p];
  if (MXP_PARTS > 1) MXP_FOR_PARTS(p) product.part[p] += (p ? 1 : -1) * a.part[MXP_PARTS - 1] * b.part[MXP_PARTS - 1 - p];
  return product;
}

MXP_INLINE MxpScalar MxpQuotient(MxpScalar a, MxpScalar b)
{
#if MXP_PARTS == 1
  a.part[0] /= b.part[0];
#else
  const double size   = fabs(b.part[0]) + fabs(b.part[1]);
  double       square = 0;

  MXP_FOR_PARTS(p)
  {
    b.part[p] /= p ? -size : size;
    square += b.part[p] * b.part[p];
  }
  a = MxpProductOf(a, b);
  MXP_FOR_PARTS(p) a.part[p] /= square * size;
#endif
  return a;
}

/* Adds the parts of y^H x to as many sums. */
MXP_INLINE void MxpAddDot(MxpPack *sum, const MxpPack y[MXP_GROUP], const MxpPack x[MXP_GROUP])
{
  MXP_FOR_PARTS(p)
  {
    MxpPack turned[MXP_GROUP];

    MXP_FOR_GROUP(l) turned[l] = MxpTurn(y[l], p);
    sum[p] += MxpDotGroup(turned, x);
  }
}

/* Whole numbers, for the product: MXP_PACK scalars as they lie in memory. So a GPU thread has both parts of one. */
typedef struct {
  MxpPack pack[MXP_PARTS];
} MxpNumbers;

#define MXP_PART_OF(numbers, j, p) MXP_AT((numbers).pack[(MXP_PARTS * (j) + (p)) / MXP_PACK], (MXP_PARTS * (j) + (p)) % MXP_PACK)

MXP_INLINE MxpNumbers MxpZeros(void)
{
  MxpNumbers zeros;

  MXP_FOR_PARTS(q) zeros.pack[q] = MxpSplat(0);
  return zeros;
}

MXP_INLINE MxpNumbers MxpTurnNumbers(MxpNumbers x, const int part)
{
  MxpNumbers turned;

  MXP_FOR_PARTS(q) turned.pack[q] = !MXP_GPU || !part ? MxpTurn(x.pack[q], part) : q ? x.pack[0] : -x.pack[MXP_PARTS - 1];
  return turned;
}

MXP_INLINE MxpNumbers MxpConjugateNumbers(MxpNumbers x)
{
  MXP_FOR_PARTS(q) x.pack[q] = !MXP_GPU ? MxpConjugate(x.pack[q]) : q ? -x.pack[q] : x.pack[q];
  return x;
}

/* sum += value x. With care, a part of a value that is zero adds zero, whatever x holds. */
MXP_INLINE void MxpAddTerm(MxpNumbers *sum, const bool careful, MxpNumbers value, MxpNumbers x)
{
  MXP_FOR_PARTS(p)
  {
    const MxpNumbers turned = MxpTurnNumbers(x, p);

    MXP_FOR_PARTS(q)
    {
      const MxpPack factor = MXP_GPU ? value.pack[p] : MxpSpreadPart(value.pack[q], p);

      sum->pack[q] += factor * (careful ? MxpSelect(factor != 0, turned.pack[q], factor) : turned.pack[q]);
    }
  }
}

/* Adjacent numbers of constant data. With once, which must be a constant, those in single leave a GPU's cache to other data. */
MXP_INLINE MxpNumbers MxpReadNumbers(const void *data, MXPPrecision precision, int64_t i, const bool once)
{
  MxpNumbers x;

#if MXP_GPU && MXP_PARTS == 2
  /* One load for both parts */
  if (precision == MXP_PRECISION_DOUBLE) {
    const double2 both = MXP_READ((const double2 *)data + i);

    x = MxpNumbers{{both.x, both.y}};
  } else if (precision == MXP_PRECISION_SINGLE) {
    const float2 both = once ? MXP_READ_ONCE((const float2 *)data + i) : MXP_READ((const float2 *)data + i);

    x = MxpNumbers{{both.x, both.y}};
  } else {
    const uint32_t both = MXP_READ((const uint32_t *)data + i);

    x = MxpNumbers{{MxpDecode16((uint16_t)both, precision), MxpDecode16((uint16_t)(both >> 16), precision)}};
  }
#else
  MXP_FOR_PARTS(q)
  {
    x.pack[q] = MXP_GPU && once && precision == MXP_PRECISION_SINGLE ? MxpSplat(MXP_READ_ONCE((const float *)data + i))
                                                                     : MxpReadPack(data, precision, MXP_PARTS * i + (int64_t)q * MXP_PACK);
  }
#endif
  return x;
}

/* Scattered numbers of a constant vector */
MXP_INLINE MxpNumbers MxpGatherNumbers(const void *data, MXPPrecision precision, MxpIntegers at)
{
  MxpNumbers x;

  if (MXP_PARTS == 1) x.pack[0] = MxpGatherPack(data, precision, at);
  else if (MXP_GPU) x = MxpReadNumbers(data, precision, MXP_AT(at, 0), false);
  else if (precision == MXP_PRECISION_SINGLE) {
    const MxpPack pairs = MxpGatherPack(data, MXP_PRECISION_DOUBLE, at); /* only their bits */
    float         parts[2 * MXP_PACK];

    memcpy(parts, &pairs, sizeof(parts));
    x = MxpReadNumbers(parts, precision, 0, false);
  } else {
    MXP_FOR(j, MXP_PACK) MXP_FOR_PARTS(p) MXP_PART_OF(x, j, p) = MxpRead(data, precision, (int64_t)MXP_PARTS * MXP_AT(at, j) + p);
  }
  return x;
}

/* From the places of some numbers to those of the reals in one of their packs */
MXP_INLINE MxpPlaces MxpPlacesOfPack(const MxpPlaces numbers, const int q)
{
  MxpPlaces reals = {numbers.adjacent, MXP_PARTS * numbers.first + (int64_t)q * MXP_PACK, {0}};

  MXP_FOR(j, MXP_PACK) reals.at[j] = MXP_PARTS * numbers.at[(q * MXP_PACK + j) / MXP_PARTS] + (q * MXP_PACK + j) % MXP_PARTS;
  return reals;
}

MXP_INLINE MxpNumbers MxpLoadNumbers(const void *data, MXPPrecision precision, const MxpPlaces places)
{
  MxpNumbers x;

  MXP_FOR_PARTS(q) x.pack[q] = MxpLoadPack(data, precision, MxpPlacesOfPack(places, q));
  return x;
}

MXP_INLINE void MxpStoreNumbers(void *data, MXPPrecision precision, const MxpPlaces places, MxpNumbers x)
{
  MXP_FOR_PARTS(q) MxpStorePack(data, precision, MxpPlacesOfPack(places, q), x.pack[q]);
}
