/*
  For a whole run of real operands in one 16-bit format, where a GPU has few instructions to spend on each number. Reductions work
  on the stored numbers, and apply the run's exponents once. Each shortcut says whether it could; if not, the general body takes the run.
*/
#pragma once

#include "grid.h"

/* The sum of the products of two runs. An extended one must be exact, as it nearly always is for so few short numbers. */
MXP_INLINE bool SumProducts(const bool extended, const double x[MXP_RUN], const double y[MXP_RUN], double *sum)
{
  double above = 0, below = 0;

  if (!extended) MXP_FOR_RUN(j) above = fma(x[j], y[j], above);
#if defined(__CUDA_ARCH__)
  else MXP_FOR_RUN(j) above = __fma_ru(x[j], y[j], above), below = __fma_rd(x[j], y[j], below);
#else
  else below = NAN; /* HIP does not round up or down */
#endif
  *sum = above;
  return !extended || above == below;
}

/* total += sum 2^exponent. Both factors pull the same way, so the first overflows or underflows only if the result does. */
MXP_INLINE void AddScaled(const bool extended, double sum, int exponent, MxpTotal *total)
{
  const int clamped = MXP_MAX(MXP_MIN(exponent, 2044), -2044), half = clamped >> 1;

  MxpAccumulate(extended, total->value, total->extra, sum * MxpTwoTo(half), MxpTwoTo(clamped - half));
}

MXP_INLINE void Widen(const MxpStored &stored, const MXPPrecision precision, double x[MXP_RUN])
{
  MXP_FOR_RUN(j) x[j] = MxpWiden16(MxpShortOf(stored, j), precision);
}

template <int Width>
MXP_INLINE bool ShortDots(const MxpDotArgs *a, const MXPPrecision precision, const MxpRun run, int batch, const MxpTraits traits, MxpTotal *total)
{
  const MxpStored first    = MxpFetch(a->x, precision, run);
  int             exponent = first.exponent;
  MxpStored       other[Width];
  double          x[MXP_RUN], y[MXP_RUN], sum[Width];
  bool            exact = true;

  MXP_FOR(b, Width) other[b] = MxpFetch(a->y[MXP_MIN(batch * Width + b, a->count - 1)], precision, run);
  if (traits.optional) {
    const MxpStored weights = MxpFetch(a->w, precision, run);

    Widen(first, precision, x);
    Widen(weights, precision, y);
    MXP_FOR_RUN(j) x[j] *= y[j];
    exponent += weights.exponent;
  } else Widen(first, precision, x);
  MXP_FOR(b, Width) {
    Widen(other[b], precision, y);
    exact &= SumProducts(traits.extended, x, y, &sum[b]);
  }
  if (exact)
    MXP_FOR(b, Width) AddScaled(traits.extended, sum[b], exponent + other[b].exponent, total + b);
  return exact;
}

MXP_INLINE bool ShortSum(const MxpSumArgs *a, const MXPPrecision precision, const MxpRun run, const MxpTraits traits, MxpTotal *total)
{
  const MxpStored first    = MxpFetch(a->x, precision, run);
  int             exponent = first.exponent;
  double          x[MXP_RUN], y[MXP_RUN], sum;
  bool            exact;

  if (traits.optional) {
    const MxpStored second = MxpFetch(a->y, precision, run);

    Widen(first, precision, x);
    Widen(second, precision, y);
    MXP_FOR_RUN(j) x[j] = fma(x[j], MxpTwoTo(exponent), -y[j] * MxpTwoTo(second.exponent));
    exponent            = 0;
  } else Widen(first, precision, x);
  if (a->terms == MXP_OF_SQUARES) {
    exact = SumProducts(traits.extended, x, x, &sum) && a->unit == 1;
    exponent *= 2;
  } else {
    MXP_FOR_RUN(j) y[j] = 1;
    if (a->terms == MXP_OF_MAGNITUDES) {
      MXP_FOR_RUN(j) x[j] = fabs(x[j]);
      exact               = SumProducts(traits.extended, x, y, &sum);
    } else exact = SumProducts(traits.extended, x, y, &sum);
  }
  if (exact) AddScaled(traits.extended, sum, exponent, total);
  return exact;
}

MXP_INLINE bool ShortMaximum(const MxpSumArgs *a, const MXPPrecision precision, const MxpRun run, const MxpTraits traits, MxpTotal *total)
{
  if (traits.optional) return false;

  const uint32_t signs = 0x80008000, cleared = a->terms == MXP_OF_MAGNITUDES ? signs : 0, flipped = a->terms == MXP_OF_NEGATIVES ? signs : 0;
  MxpStored      stored = MxpFetch(a->x, precision, run);
  float          best   = -INFINITY;
  int            place  = 0;

  MXP_FOR(w, MXP_RUN / 2) stored.word[w] = (stored.word[w] & ~cleared) ^ flipped;
  /* Backwards, so that the first of equals wins */
  MXP_FOR_RUN(back)
  {
    const int   j     = MXP_RUN - 1 - back;
    const float value = MxpDecode16(MxpShortOf(stored, j), precision);

    if (value >= best || value != value) best = value, place = j;
  }

  const double largest = best * MxpTwoTo(stored.exponent);
  if (MxpExceeds(largest, total->value[0])) *total = MxpTotal{{largest}, {(double)(run.first + place)}};
  return true;
}

#if defined(__CUDA_ARCH__)
/*
  These take one step from a guess of 20 bits. The root of an 11-bit number is never within 2^-26 of a tie. Nor is its reciprocal, unless that is half the least
  subnormal number, which the step does not exceed. So both round as the true values do. They fail for Inf and NaN, and at the ends of the range of double.
*/
MXP_INLINE bool ShortRoot(double *x)
{
  const double square = fabs(*x);
  double       inverse;

  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(square));

  const double guess = square * inverse;
  *x                 = square == 0 ? 0 : fma(fma(-guess, guess, square), 0.5 * inverse, guess);
  return *x == *x;
}

MXP_INLINE bool ShortReciprocal(double *x)
{
  const bool zero = *x == 0;
  double     guess;

  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(*x));

  const double error = fma(-*x, guess, 1.0);
  *x                 = zero ? 0 : fma(guess, error, guess);
  return zero | (fabs(error) < 0x1p-16);
}
#endif

MXP_INLINE bool ShortUnary(const MxpUnaryArgs *a, const MXPPrecision precision, const MxpRun run)
{
#if defined(__CUDA_ARCH__)
  double x[MXP_RUN];
  bool   good = true;

  if (a->function != MXP_SQRT_ABS && a->function != MXP_RECIPROCAL) return false;
  MxpLoadRun(a->x, precision, run, x);
  if (a->function == MXP_SQRT_ABS) MXP_FOR_RUN(j) good &= ShortRoot(&x[j]);
  else MXP_FOR_RUN(j) good &= ShortReciprocal(&x[j]);
  if (MxpWarpAny(!good)) return false;
  MxpStoreRun(a->x, precision, run, x);
  return true;
#else
  return false;
#endif
}
