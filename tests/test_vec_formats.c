/* The formats of narrow vectors, through the backend's own conversions: every pattern, ties, range, and raw memory */
#include "vectors.h"

#define PATTERNS 65536
#define LENGTH   5003

/* From the definition of the format. With beyond, the pattern of Inf stands for the next power of two. */
static double ValueOf(MXPPrecision precision, int pattern, PetscBool beyond)
{
  const int    bits = MantissaBits(precision), bias = (1 << (14 - bits)) - 1, exponent = (pattern & 0x7fff) >> bits, fraction = pattern & ((1 << bits) - 1);
  const double size = exponent > 2 * bias && (fraction || !beyond) ? (fraction ? NAN : INFINITY)
                                                                   : ldexp((exponent > 0) * (1 << bits) + fraction, PetscMax(exponent, 1) - bias - bits);

  return pattern & 0x8000 ? -size : size;
}

/* A double near the tie between a pattern and the next, and then the pattern that it rounds to */
static double NearTie(MXPPrecision precision, int pattern, int side)
{
  const double low = ValueOf(precision, pattern, PETSC_FALSE), tie = (low + ValueOf(precision, pattern + 1, PETSC_TRUE)) / 2;

  return !isfinite(low) ? low : side ? nextafter(tie, side > 0 ? 2 * tie : 0) : tie;
}

static int Rounded(MXPPrecision precision, int pattern, int side)
{
  return pattern + (isfinite(ValueOf(precision, pattern, PETSC_FALSE)) && (side ? side > 0 : pattern % 2));
}

/*
  The patterns reach the backend's memory inside singles, two in each. An odd pattern would make some of those NaNs, whose bits are not
  kept, so each pattern is the low half of a single between 1 and 2.
*/
static PetscErrorCode Decoding(void)
{
  Vec holder, v;

  PetscFunctionBeginUser;
  for (MXPPrecision precision = MXP_PRECISION_HALF; precision <= MXP_PRECISION_BFLOAT16; precision++) {
    PetscCall(CreateVector(MXP_PRECISION_SINGLE, PATTERNS / PARTS, &holder));
    FillReals(holder, 1 + i * 0x1p-23);
    PetscCall(WrapMemoryOf(holder, precision, 2 * PATTERNS / PARTS, &v));
    ExpectReals(v, ValueOf(precision, i % 2 ? 0x3f80 : (int)i / 2, PETSC_FALSE), "decoding");
    PetscCall(VecDestroy(&v));
    PetscCall(VecDestroy(&holder));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Rounding through single would move the neighbours of a tie onto it. Short vectors take the code for the ends. */
static PetscErrorCode Encoding(void)
{
  Vec holder, v;

  PetscFunctionBeginUser;
  PetscCall(CreateVector(MXP_PRECISION_SINGLE, PATTERNS, &holder));
  for (MXPPrecision precision = MXP_PRECISION_HALF; precision <= MXP_PRECISION_BFLOAT16; precision++) {
    for (int length = PATTERNS; length >= 30; length = length > 30 ? 30 : 0) {
      PetscCall(WrapMemoryOf(holder, precision, length / PARTS, &v));
      for (int first = 0; first < PATTERNS; first += length == 30 ? 1013 : length) {
        FillReals(v, ValueOf(precision, first + (int)i, PETSC_FALSE));
        ExpectReals(v, ValueOf(precision, first + (int)i, PETSC_FALSE), "encoding");
        for (int side = -1; side <= 1; side++) {
          FillReals(v, NearTie(precision, first + (int)i, side));
          ExpectReals(v, ValueOf(precision, Rounded(precision, first + (int)i, side), PETSC_FALSE), "near a tie");
        }
      }
      PetscCall(VecDestroy(&v));
    }
  }
  PetscCall(VecDestroy(&holder));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A scaled vector holds whatever the plain format does, in any mix within a block, and that at any scale. */
static PetscErrorCode ScaledPatterns(void)
{
  Vec v;

  PetscFunctionBeginUser;
  for (MXPPrecision precision = MXP_PRECISION_HALF; precision <= MXP_PRECISION_BFLOAT16; precision++) {
    PetscCall(CreateVector(precision, PATTERNS / PARTS, &v));
    for (int shift = -800; shift <= 800; shift += 800) {
      FillReals(v, ldexp(ValueOf(precision, (int)(i * 2053 % PATTERNS), PETSC_FALSE), shift));
      ExpectReals(v, ldexp(ValueOf(precision, (int)(i * 2053 % PATTERNS), PETSC_FALSE), shift), "scaled");
      for (int side = -1; side <= 1; side++) {
        FillReals(v, ldexp(NearTie(precision, (int)i, side), shift));
        ExpectReals(v, RoundToBits(ldexp(NearTie(precision, (int)i, side), shift), MantissaBits(precision)), "scaled, near a tie");
      }
    }
    PetscCall(VecDestroy(&v));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of every pattern, with even and odd scales, and down among the subnormal doubles */
static PetscErrorCode RootsAndReciprocals(void)
{
  const int shifts[] = {0, 1, 801, -800, -1010, 1008};
  Vec       v, before;

  PetscFunctionBeginUser;
  for (MXPPrecision precision = MXP_PRECISION_HALF; precision <= MXP_PRECISION_BFLOAT16; precision++) {
    PetscCall(CreateVector(precision, PATTERNS, &v));
    PetscCall(VecDuplicate(v, &before));
    for (size_t s = 0; s < PETSC_STATIC_ARRAY_LENGTH(shifts); s++) {
      const PetscReal *given;

      FillReals(v, i % PARTS ? 0 : ldexp(ValueOf(precision, (int)i / PARTS, PETSC_FALSE), shifts[s]));
      PetscCall(VecCopy(v, before));
      PetscCall(VecSqrtAbs(v));
      PetscCall(VecGetArrayRead(before, (const PetscScalar **)&given));
      ExpectReals(v, RoundToBits(sqrt(fabs(given[i])), MantissaBits(precision)), "a root");
      PetscCall(VecCopy(before, v));
      PetscCall(VecReciprocal(v));
      if (REAL_SCALARS) ExpectReals(v, given[i] == 0 ? 0 : RoundToBits(1 / given[i], MantissaBits(precision)), "a reciprocal");
      PetscCall(VecRestoreArrayRead(before, (const PetscScalar **)&given));
    }
    PetscCall(VecDestroy(&v));
    PetscCall(VecDestroy(&before));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each x alone is less than half a unit in the last place of y. */
static PetscErrorCode OneRounding(void)
{
  Vec         x, y, many[70];
  PetscScalar ones[70];

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    const double eps = ldexp(1, -MantissaBits(precision));

    PetscCall(CreateVector(precision, LENGTH, &x));
    PetscCall(VecDuplicate(x, &y));
    for (int count = 2; count <= 70; count += 68) {
      for (int k = 0; k < count; k++) many[k] = x, ones[k] = 1;
      PetscCall(VecSet(y, 1));
      PetscCall(VecSet(x, eps / 1.5 / count));
      PetscCall(VecMAXPY(y, count, ones, many));
      ExpectReals(y, i % PARTS ? 0 : 1 + eps, "a sum of small terms");
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The squares of these are beyond double. */
static PetscErrorCode Range(void)
{
  Vec       v, w;
  PetscReal norm;

  PetscFunctionBeginUser;
  FOR_ALL(precision)
  {
    PetscCall(CreateVector(precision, 4096, &v));
    if (precision == MXP_PRECISION_DOUBLE) PetscCall(VecMXPSetAccumulation(v, VEC_MXP_ACCUMULATE_EXTENDED));
    PetscCall(VecDuplicate(v, &w));
    for (int sign = -1; sign <= 1; sign += 2) {
      const double unit = ldexp(1, sign * (precision == MXP_PRECISION_SINGLE ? 120 : 1000)), expected = 64 * sqrt(TestRanks) * unit;

      PetscCall(VecSet(w, 1));
      PetscCall(VecSet(v, 0));
      PetscCall(VecAXPY(v, 3 * unit, w));
      ExpectReals(v, i % PARTS ? 0 : 3 * unit, "far from 1");
      PetscCall(VecNorm(v, NORM_2, &norm));
      Expect(fabs(norm / (3 * expected) - 1) < 1e-15, "the norm in %s is %g, not %g", MXPPrecisions[precision], norm, 3 * expected);
      PetscCall(VecScale(w, unit));
      PetscCall(VecMXPNormDifference(v, w, NORM_2, &norm));
      Expect(fabs(norm / (2 * expected) - 1) < 1e-15, "the distance in %s is %g, not %g", MXPPrecisions[precision], norm, 2 * expected);
    }
    PetscCall(VecDestroy(&v));
    PetscCall(VecDestroy(&w));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EmulatedBits(void)
{
  Vec      v, copy;
  PetscInt bits;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-few_mxp_emulate_bits", "9"));
  FOR_ALL(precision)
  {
    const int mantissa = MantissaBits(precision), kept = precision == MXP_PRECISION_DOUBLE ? mantissa : PetscMin(mantissa, 9);

    PetscCall(CreateVector(precision, LENGTH, &v));
    FillReals(v, 1 + i / 4096.0);
    PetscCall(VecSetOptionsPrefix(v, "few_"));
    PetscCall(VecSetFromOptions(v));
    ExpectReals(v, RoundToBits(RoundToBits(1 + i / 4096.0, mantissa), kept), "what it held");
    PetscCall(VecDuplicate(v, &copy));
    PetscCall(VecMXPGetEmulatedBits(copy, &bits));
    Expect(bits == 9, "a duplicate has %d bits", (int)bits);
    FillReals(copy, -1 - i / 4096.0);
    ExpectReals(copy, RoundToBits(-1 - i / 4096.0, kept), "what it stores");
    ExpectError(VecMXPSetEmulatedBits(v, 24), "1 to 23");
    PetscCall(VecDestroy(&v));
    PetscCall(VecDestroy(&copy));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The CPU backend is there beside any GPU, so this can touch the memory itself. */
static PetscErrorCode RawMemory(void)
{
  float         singles[3 * 2] = {1, 2, 3, 4, 5, 6};
  uint16_t      halves[2 * 2]  = {0x3c00, 0x3c00, 0x3c00, 0x3c00};
  VecMXPStorage storage;
  PetscReal     norm;
  Vec           v, own;

  PetscFunctionBeginUser;
  PetscCall(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECMXP, MXP_PRECISION_SINGLE, 1, 3, PETSC_DETERMINE, singles, &v));
  PetscCall(VecScale(v, 2));
  Expect(singles[2] == 6, "an operation writes the user's array");
  PetscCall(VecSetValue(v, 3 * TestRank, 0.1, INSERT_VALUES));
  PetscCall(VecAssemblyBegin(v));
  PetscCall(VecAssemblyEnd(v));
  Expect(singles[0] == 0.1F, "so does an assembly");
  ExpectReals(v, singles[i], "wrapped");
  singles[1] = 77;
  ExpectReals(v, singles[i], "after a write of the user's");
  PetscCall(VecDestroy(&v));

  PetscCall(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECMXP, MXP_PRECISION_HALF, 1, 2, PETSC_DETERMINE, halves, &v));
  PetscCall(VecDuplicate(v, &own));
  PetscCall(VecAXPY(own, 0x1p20, v));
  PetscCall(VecCopy(own, v));
  Expect(halves[0] == 0x7c00, "the user's array has the range of its format");
  PetscCall(VecNorm(own, NORM_INFINITY, &norm));
  PetscCall(VecMXPGetStorage(own, &storage));
  Expect(storage.precision == MXP_PRECISION_HALF && PetscMemTypeHost(storage.memtype) && !storage.offset, "the storage is described");
  Expect(ldexp(ValueOf(MXP_PRECISION_HALF, ((uint16_t *)storage.data)[1], PETSC_FALSE), storage.exponents[0]) == 0x1p20, "its duplicate is scaled");
  storage.exponents[0] += 3;
  ExpectError(VecMXPSetPrecision(own, MXP_PRECISION_SINGLE), "is out");
  PetscCall(VecMXPRestoreStorage(own, &storage));
  PetscCall(VecNorm(own, NORM_INFINITY, &norm));
  Expect(norm >= 0x1p23, "a raw write outdates the norm");
  ExpectReals(own, 0x1p23, "after a raw write");
  ExpectError(VecMXPRestoreStorage(own, &storage), "not taken");
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&own));

  ExpectError(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECMXP, MXP_PRECISION_DOUBLE, 1, 1, PETSC_DETERMINE, singles, &v), "VecCreateMPIWithArray");
  ExpectError(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECSTANDARD, MXP_PRECISION_HALF, 1, 1, PETSC_DETERMINE, halves, &v), "must be mxp");
  ExpectError(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECMXP, MXP_PRECISION_HALF, 1, 1, PETSC_DETERMINE, NULL, &v), "NULL");
  if (PetscDefined(HAVE_CUDA) && !strcmp(TestVecType, VECMXPCUDA))
    ExpectError(VecMXPCreateWithArray(PETSC_COMM_WORLD, VECMXPCUDA, MXP_PRECISION_HALF, 1, 1, PETSC_DETERMINE, halves, &v), "on the GPU");
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {
    CASE(Decoding),  CASE(Encoding), CASE(ScaledPatterns), CASE(RootsAndReciprocals), CASE(OneRounding), CASE(Range), CASE(EmulatedBits),
    CASE(RawMemory), {NULL}};
