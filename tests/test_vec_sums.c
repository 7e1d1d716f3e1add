/* Extended sums, and the check for NaN and Inf */
#include "vectors.h"

#define ONES 3000000

#define ExpectSum(got, want) Expect((got) == (want), "%s in %s is %.17g, not %.17g", #got, MXPPrecisions[precision], PetscRealPart(got), (double)(want))

/* 2^70, three million ones, and -2^70. Zeros keep the ones out of the blocks of the large entries, where half would lose them. */
static PetscErrorCode Cancellation(void)
{
  const PetscInt gap = 2 * MXP_SCALE_BLOCK, N = ONES + 2 * gap;
  PetscInt       n = PETSC_DECIDE, first;
  PetscScalar    dot, dots[3];
  PetscReal      square;
  Vec            x, ones;

  PetscFunctionBeginUser;
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &n, &(PetscInt){N}));
  PetscCall(PetscOptionsSetValue(NULL, "-long_vec_mxp_accumulate", "extended"));
  FOR_ALL(precision)
  {
    PetscCall(CreateVector(precision, n, &x));
    PetscCall(VecGetOwnershipRange(x, &first, NULL));
    FillReals(x, i % PARTS                    ? 0
                 : first + i / PARTS == 0     ? 0x1p70
                 : first + i / PARTS == N - 1 ? -0x1p70
                                              : first + i / PARTS >= gap && first + i / PARTS < N - gap);
    PetscCall(VecDuplicate(x, &ones));
    PetscCall(VecSet(ones, 1));
    PetscCall(VecMXPWeightedDot(x, ones, ones, &dot));
    Expect(dot != ONES, "sums in double lose ones");
    PetscCall(VecSetOptionsPrefix(x, "long_"));
    PetscCall(VecSetFromOptions(x));

    PetscCall(VecSum(x, &dot));
    ExpectSum(dot, ONES);
    PetscCall(VecDot(x, ones, &dot));
    ExpectSum(dot, ONES);
    PetscCall(VecDotNorm2(x, ones, &dot, &square));
    ExpectSum(dot, ONES);
    PetscCall(VecMTDot(x, 3, (Vec[]){ones, x, ones}, dots));
    ExpectSum(dots[2], ONES);
    PetscCall(VecMXPWeightedMDot(x, 3, (Vec[]){ones, x, ones}, ones, dots));
    ExpectSum(dots[2], ONES);
    PetscCall(VecDotBegin(x, ones, &dot));
    PetscCall(VecNormBegin(ones, NORM_INFINITY, &square));
    PetscCall(VecMDotBegin(x, 2, (Vec[]){x, ones}, dots));
    PetscCall(PetscCommSplitReductionBegin(PetscObjectComm((PetscObject)x)));
    PetscCall(VecDotEnd(x, ones, &dot));
    PetscCall(VecNormEnd(ones, NORM_INFINITY, &square));
    PetscCall(VecMDotEnd(x, 2, (Vec[]){x, ones}, dots));
    ExpectSum(dot, ONES);
    ExpectSum(square, 1);
    ExpectSum(dots[1], ONES);
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&ones));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* (1 + e)(1 - e) - 1 is -e^2, which the product in double has lost. */
static PetscErrorCode ExactProducts(void)
{
  const MXPPrecision precision = MXP_PRECISION_DOUBLE;
  const PetscInt     pairs     = 2500;
  const double       e = 0x1p-30, expected = -e * e * pairs * TestRanks;
  VecMXPAccumulation accumulation;
  PetscScalar        dot;
  PetscReal          norm;
  Vec                x, y, ones;

  PetscFunctionBeginUser;
  PetscCall(CreateVector(precision, 2 * pairs, &x));
  PetscCall(VecMXPSetAccumulation(x, VEC_MXP_ACCUMULATE_EXTENDED));
  PetscCall(VecDuplicate(x, &y));
  PetscCall(VecDuplicate(x, &ones));
  PetscCall(VecSet(ones, 1));
  FillReals(x, i % PARTS ? 0 : i / PARTS % 2 ? 1 + e : 1);
  FillReals(y, i % PARTS ? 0 : i / PARTS % 2 ? 1 - e : -1);
  PetscCall(VecDot(y, x, &dot));
  ExpectSum(dot, expected);
  PetscCall(VecMXPWeightedDot(x, y, ones, &dot));
  ExpectSum(dot, expected);
  PetscCall(VecMXPWeightedDot(x, ones, y, &dot));
  ExpectSum(dot, expected);

  /* Each small square alone is lost beside the first. */
  FillReals(x, i % PARTS ? 0 : !i && !TestRank ? 1 : i / PARTS >= 1 && i / PARTS <= 4096 ? 0x1p-27 : 0);
  PetscCall(VecNorm(x, NORM_2, &norm));
  ExpectSum(norm, sqrt(1 + 0x1p-42 * TestRanks));

  PetscCall(VecMXPSetAccumulation(x, VEC_MXP_ACCUMULATE_DOUBLE));
  PetscCall(VecMXPGetAccumulation(y, &accumulation));
  Expect(accumulation == VEC_MXP_ACCUMULATE_EXTENDED, "a duplicate has settings of its own");
  PetscCall(VecSum(x, &dot));
  ExpectSum(dot, 1 + 0x1p-15 * TestRanks);
  ExpectError(VecMXPSetAccumulation(x, (VecMXPAccumulation)2), "2 is not");
  PetscCall(VecDestroy(&y));
  PetscCall(CreateVector(precision, 1, &y));
  ExpectError(VecMXPWeightedDot(x, ones, y, &dot), "lengths");
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscCall(VecDestroy(&ones));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Neighbours in 16 bits whose products are too far apart for one double, and cancel but for the smallest */
static PetscErrorCode WideNeighbours(void)
{
  const PetscInt n = 8192;
  PetscScalar    dot, dots[5];
  Vec            x, y, ones;

  PetscFunctionBeginUser;
  for (MXPPrecision precision = MXP_PRECISION_HALF; precision <= MXP_PRECISION_BFLOAT16; precision++) {
    const double small = precision == MXP_PRECISION_HALF ? 0x1p-35 : 0x1p-70, count = (double)n / 4 * TestRanks;

    PetscCall(CreateVector(precision, n, &x));
    PetscCall(VecMXPSetAccumulation(x, VEC_MXP_ACCUMULATE_EXTENDED));
    PetscCall(VecDuplicate(x, &y));
    PetscCall(VecDuplicate(x, &ones));
    PetscCall(VecSet(ones, 1));
    FillReals(x, i % PARTS ? 0 : ((double[]){1, small, -1, 0})[i / PARTS % 4]);
    FillReals(y, i % PARTS ? 0 : ((double[]){1, small, 1, 1})[i / PARTS % 4]);
    PetscCall(VecSum(x, &dot));
    ExpectSum(dot, count * small);
    PetscCall(VecDot(x, y, &dot));
    ExpectSum(dot, count * small * small);
    PetscCall(VecMXPWeightedDot(x, ones, y, &dot));
    ExpectSum(dot, count * small * small);
    for (int many = 2; many <= 5; many += 3) {
      PetscCall(VecMDot(x, many, (Vec[]){ones, y, ones, ones, y}, dots));
      ExpectSum(dots[0], count * small);
      ExpectSum(dots[many - 1], count * small * small);
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(VecDestroy(&ones));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The scales of 16-bit operands may be at opposite ends of the range, and beside those of blocks of zeros. */
static PetscErrorCode FarScales(void)
{
  const int      exponents[][3] = {{1000, -1000, 0}, {-1000, 1000, 900}, {-500, -500, 1000}, {490, 500, -1000}, {-1020, 10, 1020}};
  const PetscInt n              = 8192;
  PetscScalar    dot;
  Vec            v[3];

  PetscFunctionBeginUser;
  for (int way = 0; way < 4; way++) {
    const MXPPrecision precision = way % 2 ? MXP_PRECISION_HALF : MXP_PRECISION_BFLOAT16;
    const double       all       = 15.0 * (double)n / 2 * TestRanks;

    for (int k = 0; k < 3; k++) PetscCall(CreateVector(precision, n, &v[k]));
    PetscCall(VecMXPSetAccumulation(v[0], way / 2 ? VEC_MXP_ACCUMULATE_EXTENDED : VEC_MXP_ACCUMULATE_DOUBLE));
    for (size_t e = 0; e < PETSC_STATIC_ARRAY_LENGTH(exponents); e++) {
      const int *exponent = exponents[e];

      for (int k = 0; k < 3; k++) FillReals(v[k], i % PARTS || (!k && i / 64 % 2) ? 0 : ldexp(((double[]){3, 5, 1})[k], exponent[k]));
      PetscCall(VecDot(v[0], v[1], &dot));
      ExpectSum(dot, ldexp(all, exponent[0] + exponent[1]));
      PetscCall(VecMXPWeightedDot(v[0], v[2], v[1], &dot));
      ExpectSum(dot, ldexp(all, exponent[0] + exponent[1] + exponent[2]));
    }
    for (int k = 0; k < 3; k++) PetscCall(VecDestroy(&v[k]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckFinite(void)
{
  PetscScalar dot, *array;
  PetscReal   norm;
  Vec         x, y;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-watched_vec_mxp_check_finite", NULL));
  FOR_ALL(precision)
  {
    PetscCall(CreateVector(precision, 3000, &x));
    PetscCall(VecSetOptionsPrefix(x, "watched_"));
    PetscCall(VecSetFromOptions(x));
    PetscCall(VecDuplicate(x, &y));
    PetscCall(PetscObjectSetName((PetscObject)y, "flux"));
    FillReals(y, i % PARTS ? 0 : i / PARTS == 2500 ? 1000 : 1);
    PetscCall(VecCopy(y, x));
    if (!TestRank) ExpectError(VecExp(y), "VecExp() made an Inf, in entry 2500 of the vector flux");
    else ExpectError(VecExp(y), "VecExp() made an Inf");

    /* What is passed on is not new. */
    PetscCall(VecAXPY(x, 1, y));
    PetscCall(VecNorm(x, NORM_2, &norm));
    Expect(isinf(norm), "the norm in %s is %g", MXPPrecisions[precision], norm);
    ExpectError(VecAXPY(x, -1, y), "VecAXPY() made a NaN");
    PetscCall(VecLockReadPop(y)); /* PETSc's, after any error */
    PetscCall(VecCopy(x, y));
    PetscCall(VecSet(x, INFINITY));
    PetscCall(VecSet(x, precision == MXP_PRECISION_SINGLE ? 1e30 : 1e200));
    if (precision == MXP_PRECISION_SINGLE) {
      PetscCall(VecGetArray(y, &array));
      for (int i = 0; i < 3000; i++) array[i] = 1e60;
      ExpectError(VecRestoreArray(y, &array), "VecRestoreArray() made an Inf");
    } else ExpectError(VecMXPWeightedDot(x, x, x, &dot), "VecMXPWeightedDot() made");
    ExpectError(VecPointwiseMult(y, x, x), "VecPointwiseMult() made an Inf");
    PetscCall(VecMXPSetCheckFinite(y, PETSC_FALSE));
    PetscCall(VecPointwiseMult(y, x, x));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckProducts(void)
{
  Mat      A;
  Vec      x, y;
  PetscInt n;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion7", 1e-4, NULL, &A));
  PetscCall(MatScale(A, 1e200));
  PetscCall(MatGetLocalSize(A, &n, NULL));
  FOR_ALL(precision)
  {
    PetscCall(CreateVector(precision, n, &x));
    PetscCall(VecMXPSetCheckFinite(x, PETSC_TRUE));
    PetscCall(VecDuplicate(x, &y));
    PetscCall(MatMult(A, x, y));
    FillReals(x, precision == MXP_PRECISION_SINGLE ? i % 3 : 1e200 * (i % 3));
    ExpectError(MatResidual(A, x, x, y), "MatResidual() made");
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
  }
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Cancellation), CASE(ExactProducts), CASE(WideNeighbours), CASE(FarScales), CASE(CheckFinite), CASE(CheckProducts), {NULL}};
