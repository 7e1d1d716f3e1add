/*
  Random sequences of operations on vectors of all kinds, against a model in long double. Each stored real must be the nearest that its
  format has, but for the errors of fp64 arithmetic. -seed and -episodes choose the sequences.
*/
#include <complex.h>
#include <float.h>
#include <petsc/private/petscimpl.h>
#include "vectors.h"

#define VECTORS 7
#define STEPS   40
#define SLACK   0x1p-49L /* of fp64 arithmetic, relative to the magnitudes of the terms */

typedef long double _Complex Exact;

typedef struct {
  Vec          vec, holder; /* the second has the memory of a wrapped vector */
  MXPPrecision precision;
  PetscInt     bits;
  Exact       *value;
  long double *size; /* of the terms that made each value since it was last read back */
} Model;

/* A whole vector, or a subvector */
typedef struct {
  Model   *of;
  Vec      vec;
  IS       is;
  PetscInt offset;
} Window;

static uint64_t common, own; /* random states: one that all ranks share, and one of this rank's */
static PetscInt length;      /* local, of all vectors of an episode */
static char     context[128];

static uint32_t Next(uint64_t *state)
{
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(*state >> 33);
}

static int Choose(int count)
{
  return (int)(Next(&common) % (uint32_t)count);
}

static Exact Widen(PetscScalar x)
{
  return CMPLXL(PetscRealPart(x), PetscImaginaryPart(x));
}

static PetscScalar RandomScalar(uint64_t *state)
{
  PetscScalar x;

  for (int p = 0; p < PARTS; p++) ((PetscReal *)&x)[p] = (Next(state) + Next(state) * 0x1p-31) * 0x1p-29 - 2;
  return x;
}

static PetscScalar Coefficient(void)
{
  const int kind = Choose(10);

  return kind == 0 ? 0 : kind == 1 ? 1 : kind == 2 ? -1 : RandomScalar(&common);
}

/* The distance between the numbers that m can hold, around value, when the largest of its block is as given */
static long double Spacing(const Model *m, long double value, double largest)
{
  const int mantissa = MantissaBits(m->precision), bits = m->bits && m->precision != MXP_PRECISION_DOUBLE ? PetscMin((int)m->bits, mantissa) : mantissa;
  const int top   = m->precision == MXP_PRECISION_DOUBLE ? 1023 : m->precision == MXP_PRECISION_HALF ? 15 : 127;
  const int scale = mantissa < 23 && !m->holder ? PetscMax((largest > 0 ? ilogb(largest) : -2000) - top, -1022) : 0;

  return fmaxl(value == 0 ? 0 : ldexpl(1, ilogbl(value) - bits), ldexpl(1, scale + 1 - top - mantissa));
}

static long double Limit(const Model *m)
{
  const int top = m->precision == MXP_PRECISION_DOUBLE || (m->precision != MXP_PRECISION_SINGLE && !m->holder) ? 1023
                  : m->precision == MXP_PRECISION_HALF                                                         ? 15
                                                                                                               : 127;

  return ldexpl(2, top) - Spacing(m, ldexpl(1, top), 0) / 2;
}

/* Reads the values back, by one of three ways. */
static PetscErrorCode Read(Vec v, PetscScalar got[])
{
  const PetscScalar *array;
  const int          way  = Choose(3);
  Vec                copy = NULL;
  PetscInt           first;

  PetscFunctionBeginUser;
  if (way == 0) {
    PetscCall(VecGetOwnershipRange(v, &first, NULL));
    for (PetscInt i = 0; i < length; i++) PetscCall(VecGetValues(v, 1, (PetscInt[]){first + i}, &got[i]));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  if (way == 1) {
    PetscCall(CreateVector(MXP_PRECISION_DOUBLE, length, &copy));
    PetscCall(VecCopy(v, copy));
  }
  PetscCall(VecGetArrayRead(copy ? copy : v, &array));
  PetscCall(PetscArraycpy(got, array, length));
  PetscCall(VecRestoreArrayRead(copy ? copy : v, &array));
  PetscCall(VecDestroy(&copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Small integers times a power of two, which every format holds. They are not read back, so they stay where they were written. */
static PetscErrorCode FillExactly(Model *m)
{
  PetscScalar *array;

  PetscFunctionBeginUser;
  PetscCall(VecGetArrayWrite(m->vec, &array));
  for (PetscInt i = 0; i < length; i++) {
    for (int p = 0; p < PARTS; p++) ((PetscReal *)&array[i])[p] = ldexp((int)(Next(&own) % 31) - 15, (int)(Next(&own) % 5) - 4);
    m->value[i] = Widen(array[i]);
    m->size[i]  = 0;
  }
  PetscCall(VecRestoreArrayWrite(m->vec, &array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The model then takes the stored values. Those that have left the range in which products are safe are replaced. */
static PetscErrorCode Verify(Model *m)
{
  PetscScalar *got;
  PetscBool    wild    = PETSC_FALSE;
  double       largest = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscMalloc1(length, &got));
  PetscCall(Read(m->vec, got));

  const PetscReal *reals = (PetscReal *)got;
  for (PetscInt r = 0; r < length * PARTS; r++) {
    const long double want = r % PARTS ? cimagl(m->value[r / PARTS]) : creall(m->value[r / PARTS]), slack = SLACK * m->size[r / PARTS];

    if (r % MXP_SCALE_BLOCK == 0) {
      largest = 0;
      for (PetscInt j = r; j < PetscMin(r + MXP_SCALE_BLOCK, length * PARTS); j++) largest = fmax(largest, isfinite(reals[j]) ? fabs(reals[j]) : 0);
    }
    if (!isfinite(reals[r]) || (reals[r] != 0 && abs(ilogb(reals[r])) > 300)) wild = PETSC_TRUE;
    if (PARTS > 1 && !(cabsl(m->value[r / PARTS]) < DBL_MAX)) continue; /* the other part of an infinite number is anything */
    if (isnan(want) ? isnan(reals[r]) : isinf(reals[r]) && fabsl(want) + slack >= Limit(m) && (want > 0) == (reals[r] > 0)) continue;

    /* Among the subnormal numbers of single, an emulated format rounds twice. */
    const long double twice = m->bits && fabsl(want) < FLT_MIN ? ldexpl(fabsl(want), -1 - (int)m->bits) : 0;
    /* The two terms of a complex product underflow apart. */
    const long double underflow = PARTS > 1 ? DBL_TRUE_MIN : 0;
    Expect(fabsl(reals[r] - want) <= Spacing(m, want, largest) / 2 + slack + twice + underflow && fmodl(reals[r], Spacing(m, reals[r], largest)) == 0,
           "%s: real %d of %d in %s is %a, not %La", context, (int)r, (int)length * PARTS, MXPPrecisions[m->precision], reals[r], want);
  }
  for (PetscInt i = 0; i < length; i++) {
    m->value[i] = Widen(got[i]);
    m->size[i]  = 0;
  }
  PetscCall(PetscFree(got));
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &wild, 1, MPI_C_BOOL, MPI_LOR, PETSC_COMM_WORLD));
  if (wild) PetscCall(FillExactly(m));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values whose magnitudes vary within a block, and far more between blocks, with some zeros */
static PetscErrorCode FillWidely(Model *m)
{
  const int    within = 1 + 15 * Choose(4), between = 1 + 60 * Choose(3);
  PetscScalar *array;
  int          base = 0;

  PetscFunctionBeginUser;
  PetscCall(VecGetArray(m->vec, &array));
  for (PetscInt i = 0; i < length; i++) {
    if (i % 50 == 0) base = (int)(Next(&own) % between) - between / 2;
    array[i]    = Next(&own) % 20 ? RandomScalar(&own) * ldexp(1, base - (int)(Next(&own) % within)) : 0;
    m->value[i] = Widen(array[i]);
  }
  PetscCall(VecRestoreArray(m->vec, &array));
  PetscCall(Verify(m));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define AT(k) (w[k].of->value[w[k].offset + i])

/* Sets the model of the first window, and the magnitudes of the terms. */
#define RESULT(expression, magnitude) \
  for (PetscInt i = 0; i < n; i++) { \
    const Exact value              = (expression); \
    w[0].of->size[w[0].offset + i] = (magnitude); \
    AT(0)                          = value; \
  }
#define EXACTLY(expression) RESULT(expression, cabsl(value))

/* w[0] = own w[0] + shift + the sum of c[k] w[1 + k % others] */
static void ModelCombination(Window w[], PetscInt n, PetscScalar scale, PetscScalar shift, int count, const PetscScalar c[], int others)
{
  for (PetscInt i = 0; i < n; i++) {
    Exact       sum  = Widen(scale) * AT(0) + Widen(shift);
    long double size = cabsl(Widen(scale) * AT(0)) + cabsl(Widen(shift));

    for (int k = 0; k < count; k++) {
      sum += Widen(c[k]) * AT(1 + k % others);
      size += PetscAbsScalar(c[k]) * (fabsl(creall(AT(1 + k % others))) + fabsl(cimagl(AT(1 + k % others))));
    }
    AT(0)                          = sum;
    w[0].of->size[w[0].offset + i] = size * (1 + count / 4.0L);
  }
}

#define MANY    70
#define UPDATES 25

static PetscErrorCode Update(int operation, Window w[4], PetscInt n, PetscBool narrow)
{
  const int   count = (int[]){1, 2, 3, 5, 31, 32, 33, MANY}[Choose(8)];
  PetscScalar c[MANY];
  Vec         v = w[0].vec, x = w[1].vec, y = w[2].vec, many[MANY];

  PetscFunctionBeginUser;
  for (int k = 0; k < MANY; k++) {
    c[k]    = Coefficient();
    many[k] = w[1 + k % 3].vec;
  }
  /* Stock's own rules for zeros, and its complex functions, are not on trial. */
  if (!narrow && operation >= 16) operation -= 16;
#define COMBINATION(call, scale, shift, terms, ...) \
  PetscCall(call); \
  ModelCombination(w, n, scale, shift, terms, __VA_ARGS__, 3); \
  break
#define POINTWISE(call, expression) \
  PetscCall(call); \
  EXACTLY(expression) \
  break
  switch (operation) {
  case 0: COMBINATION(VecSet(v, c[0]), 0, c[0], 0, c);
  case 1: COMBINATION(VecScale(v, c[0]), c[0], 0, 0, c);
  case 2: COMBINATION(VecShift(v, c[0]), 1, c[0], 0, c);
  case 3: COMBINATION(VecAXPY(v, c[0], x), 1, 0, 1, c);
  case 4: COMBINATION(VecAYPX(v, c[0], x), c[0], 0, 1, (PetscScalar[]){1});
  case 5: COMBINATION(VecAXPBY(v, c[0], c[1], x), c[1], 0, 1, c);
  case 6: COMBINATION(VecWAXPY(v, c[0], x, y), 0, 0, 2, (PetscScalar[]){c[0], 1});
  case 7: COMBINATION(VecAXPBYPCZ(v, c[0], c[1], c[2], x, y), c[2], 0, 2, c);
  case 8: COMBINATION(VecMAXPY(v, count, c, many), 1, 0, count, c);
  case 9: COMBINATION(SINCE(20) ? VecMAXPBY(v, count, c, c[MANY - 1], many) : VecMAXPY(v, count, c, many), SINCE(20) ? c[MANY - 1] : 1, 0, count, c);
  case 10: PetscCall(VecCopy(x, v)); RESULT(AT(1), 0) break;
  case 11:
    PetscCall(VecSwap(v, x));
    for (PetscInt i = 0; i < n; i++) {
      const Exact kept = AT(0);

      AT(0) = AT(1);
      AT(1) = kept;
    }
    break;
  case 12: POINTWISE(VecPointwiseMult(v, x, y), AT(1) * AT(2));
  case 13: POINTWISE(VecPointwiseMult(v, v, x), AT(0) * AT(1));
  case 14: POINTWISE(VecPointwiseMax(v, x, y), fmaxl(creall(AT(1)), creall(AT(2))));
  case 15: POINTWISE(VecPointwiseMin(v, x, v), fminl(creall(AT(1)), creall(AT(0))));
  case 16: POINTWISE(VecPointwiseMaxAbs(v, x, y), fmaxl(cabsl(AT(1)), cabsl(AT(2))));
  case 17: POINTWISE(VecPointwiseDivide(v, x, y), AT(2) == 0 ? AT(1) == 0 : AT(1) / AT(2));
  case 18: POINTWISE(VecReciprocal(v), AT(0) == 0 ? 0 : 1 / AT(0));
  case 19: POINTWISE(VecAbs(v), cabsl(AT(0)));
  case 20: POINTWISE(VecSqrtAbs(v), sqrtl(cabsl(AT(0))));
  case 21: POINTWISE(VecConjugate(v), conjl(AT(0)));
  case 22: POINTWISE(VecExp(v), cexpl(AT(0)));
  case 23: PetscCall(VecLog(v)); RESULT(PARTS == 1 ? logl(creall(AT(0))) : clogl(AT(0)), isfinite(cabsl(value)) ? 1 + cabsl(value) : 0) break;
#if SINCE(25)
  default: POINTWISE(VecPointwiseSign(v, x, VEC_SIGN_ZERO_TO_ZERO), (creall(AT(1)) > 0) - (creall(AT(1)) < 0));
#else
  default: POINTWISE(VecCopy(x, v), AT(1));
#endif
  }
  /* After these, PETSc keeps norms of the values before rounding. */
  if (operation <= 11) PetscCall(PetscObjectStateIncrease((PetscObject)v));
  if (operation == 11) PetscCall(PetscObjectStateIncrease((PetscObject)x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* got, or its square, must be the sum of the terms over all ranks. Stock may add them one by one. */
#define EXPECT_SUM(got, squared, term) \
  do { \
    long double sums[4] = {0, 0, 0, n}; \
    for (PetscInt i = 0; i < n; i++) { \
      const Exact value = (term); \
      sums[0] += creall(value); \
      sums[1] += cimagl(value); \
      sums[2] += cabsl(value); \
    } \
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, sums, 4, MPI_LONG_DOUBLE, MPI_SUM, PETSC_COMM_WORLD)); \
    Expect(cabsl(Widen(got) * ((squared) ? Widen(got) : 1) - CMPLXL(sums[0], sums[1])) <= (16 * SLACK + !narrow * sums[3] * 0x1p-53L) * sums[2], \
           "%s: %s is %g, for a sum of %Lg", context, #got, PetscRealPart(got), sums[0]); \
  } while (0)

/* got must be the largest of the terms over all ranks, and where, unless it is -2, the place of the first. */
#define EXPECT_LARGEST(got, where, empty, term) \
  do { \
    struct { \
      long double value; \
      int         place; \
    } best = {empty, -1}; \
    for (PetscInt i = 0; i < n; i++) { \
      if ((term) > best.value) best.value = (term), best.place = (int)(first + i); \
    } \
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, PETSC_COMM_WORLD)); \
    Expect(fabsl((got)-best.value) <= SLACK * fabsl(best.value) && ((where) == -2 || (where) == best.place), "%s: %s is %g at %d, not %Lg at %d", context, \
           #got, got, (int)(where), best.value, best.place); \
  } while (0)

#define REDUCTIONS 12

static PetscErrorCode Reduce(int operation, Window w[4], PetscInt n, PetscBool narrow)
{
  const int   count = (int[]){1, 2, 3, 6, 33}[Choose(5)];
  PetscScalar dots[33], dot;
  PetscReal   norms[2];
  PetscInt    first, where;
  Vec         v = w[0].vec, x = w[1].vec, y = w[2].vec, many[33];

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(v, &first, NULL));
  for (int k = 0; k < count; k++) many[k] = w[k % 4].vec;
  if (!narrow && operation >= 10) operation -= 10;
  if (operation == 0) {
    PetscCall(VecDot(v, x, &dot));
    EXPECT_SUM(dot, 0, AT(0) * conjl(AT(1)));
    PetscCall(VecTDot(v, x, &dot));
    EXPECT_SUM(dot, 0, AT(0) * AT(1));
  } else if (operation == 1 || operation == 2) {
    PetscCall((operation == 1 ? VecMDot : VecMTDot)(v, count, many, dots));
    for (int k = 0; k < count; k++) EXPECT_SUM(dots[k], 0, AT(0) * (operation == 1 ? conjl(AT(k % 4)) : AT(k % 4)));
  } else if (operation == 3) {
    PetscCall(VecNorm(v, NORM_2, norms));
    EXPECT_SUM(norms[0], 1, AT(0) * conjl(AT(0)));
    PetscCall(VecNorm(v, NORM_INFINITY, norms));
    EXPECT_LARGEST(norms[0], -2, 0, cabsl(AT(0)));
  } else if (operation == 4) {
    PetscCall(VecDotBegin(v, x, &dot));
    PetscCall(VecNormBegin(v, NORM_2, norms));
    PetscCall(VecMDotBegin(v, count, many, dots));
    PetscCall(PetscCommSplitReductionBegin(PetscObjectComm((PetscObject)v)));
    PetscCall(VecDotEnd(v, x, &dot));
    PetscCall(VecNormEnd(v, NORM_2, norms));
    PetscCall(VecMDotEnd(v, count, many, dots));
    EXPECT_SUM(dot, 0, AT(0) * conjl(AT(1)));
    EXPECT_SUM(norms[0], 1, AT(0) * conjl(AT(0)));
    for (int k = 0; k < count; k++) EXPECT_SUM(dots[k], 0, AT(0) * conjl(AT(k % 4)));
  } else if (operation == 5) {
    PetscCall(VecDotNorm2(v, x, &dot, norms));
    EXPECT_SUM(dot, 0, AT(0) * conjl(AT(1)));
    EXPECT_SUM(norms[0], 0, AT(1) * conjl(AT(1)));
  } else if (operation == 6) {
    PetscCall(VecSum(v, &dot));
    EXPECT_SUM(dot, 0, AT(0));
  } else if (operation == 7) {
    PetscCall(VecMXPWeightedDot(v, x, y, &dot));
    EXPECT_SUM(dot, 0, AT(0) * conjl(AT(1)) * AT(2));
    PetscCall(VecMXPWeightedMDot(v, count, many, y, dots));
    for (int k = 0; k < count; k++) EXPECT_SUM(dots[k], 0, AT(0) * conjl(AT(k % 4)) * AT(2));
  } else if (operation == 8) {
    PetscCall(VecMXPNormDifference(v, x, NORM_1_AND_2, norms));
    EXPECT_SUM(norms[0], 0, cabsl(AT(0) - AT(1)));
    EXPECT_SUM(norms[1], 1, (AT(0) - AT(1)) * conjl(AT(0) - AT(1)));
    PetscCall(VecMXPNormDifference(v, x, NORM_INFINITY, norms));
    EXPECT_LARGEST(norms[0], -2, 0, cabsl(AT(0) - AT(1)));
  } else if (operation == 9) {
    PetscCall(VecMaxPointwiseDivide(v, x, norms));
    EXPECT_LARGEST(norms[0], -2, 0, cabsl(AT(1) == 0 ? AT(0) : AT(0) / AT(1)));
  } else if (operation == 10) {
    PetscCall(VecMax(v, &where, norms));
    EXPECT_LARGEST(norms[0], where, PETSC_MIN_REAL, creall(AT(0)));
    PetscCall(VecMin(v, &where, norms));
    EXPECT_LARGEST(-norms[0], where, PETSC_MIN_REAL, -creall(AT(0)));
  } else {
    PetscCall(VecNorm(v, NORM_1, norms));
    EXPECT_SUM(norms[0], 0, cabsl(AT(0)));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Adds to some entries, or scatters another vector in reverse. */
static PetscErrorCode WriteEntries(Window w[4], PetscInt n)
{
  PetscInt   first;
  IS         is;
  VecScatter scatter;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(w[0].vec, &first, NULL));
  if (Choose(2)) {
    for (int k = 0; k < 20 && n; k++) {
      const PetscInt    i     = (PetscInt)(Next(&own) % n);
      const PetscScalar value = RandomScalar(&own);

      PetscCall(VecSetValue(w[0].vec, first + i, value, ADD_VALUES));
      w[0].of->size[w[0].offset + i] += cabsl(AT(0)) + 3;
      AT(0) += Widen(value);
    }
    PetscCall(VecAssemblyBegin(w[0].vec));
    PetscCall(VecAssemblyEnd(w[0].vec));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, n, first + n - 1, -1, &is));
  PetscCall(VecScatterCreate(w[1].vec, is, w[0].vec, NULL, &scatter));
  PetscCall(VecScatterBegin(scatter, w[1].vec, w[0].vec, ADD_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterEnd(scatter, w[1].vec, w[0].vec, ADD_VALUES, SCATTER_FORWARD));
  RESULT(AT(0) + w[1].of->value[w[1].offset + n - 1 - i], cabsl(value))
  PetscCall(VecScatterDestroy(&scatter));
  PetscCall(ISDestroy(&is));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OpenWindow(Window *w, PetscInt n)
{
  PetscInt first;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(w->of->vec, &first, NULL));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, n, first + w->offset, 1, &w->is));
  PetscCall(VecGetSubVector(w->of->vec, w->is, &w->vec));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On whole vectors, on subvectors at one offset or at any, or on two that are neighbours in one vector */
static PetscErrorCode Step(Model models[], PetscBool parts)
{
  const int      lead = Choose(VECTORS), stride = 1 + Choose(VECTORS - 1), kind = Choose(UPDATES + REDUCTIONS + 6), layout = parts ? Choose(4) : 0;
  const PetscInt n = layout == 0 ? length : layout == 3 ? length / 2 : length - (PetscInt)(Next(&own) % (length / 3 + 1));
  Window         w[4];

  PetscFunctionBeginUser;
  for (int k = 0; k < 4; k++) {
    w[k]     = (Window){&models[(lead + (layout == 3 && k == 1 ? 0 : k * stride)) % VECTORS]};
    w[k].vec = w[k].of->vec;
    if (layout) w[k].offset = layout == 3 ? (k == lead % 2) * n : layout == 1 && k ? w[0].offset : (PetscInt)(Next(&own) % (length - n + 1));
    if (layout) PetscCall(OpenWindow(&w[k], n));
  }

  const PetscBool narrow = (PetscBool)(w[0].of->precision != MXP_PRECISION_DOUBLE);
  if (kind < UPDATES) PetscCall(Update(kind == 11 && layout == 3 ? 10 : kind, w, n, narrow));
  else if (kind < UPDATES + REDUCTIONS) PetscCall(Reduce(kind - UPDATES, w, n, narrow));
  else if (kind < UPDATES + REDUCTIONS + 2) PetscCall(WriteEntries(w, n));
  for (int k = 0; k < 4 && layout; k++) {
    PetscCall(VecRestoreSubVector(w[k].of->vec, w[k].is, &w[k].vec));
    PetscCall(ISDestroy(&w[k].is));
  }

  Model *m = w[0].of;
  if (kind == UPDATES + REDUCTIONS + 2 && narrow && !parts) {
    m->precision = (MXPPrecision)(MXP_PRECISION_DOUBLE + Choose(4));
    PetscCall(VecMXPSetPrecision(m->vec, MXP_PRECISION_DOUBLE));
    PetscCall(VecMXPSetPrecision(m->vec, m->precision));
    PetscCall(VecDestroy(&m->holder));
  }
  if (kind == UPDATES + REDUCTIONS + 3) PetscCall(FillExactly(m));
  else PetscCall(kind > UPDATES + REDUCTIONS + 3 ? FillWidely(m) : Verify(m));
  if (kind == 11) PetscCall(Verify(w[1].of));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In the given precision, or else of any kind: ours, PETSc's on the host, or PETSc's on our device */
static PetscErrorCode CreateModel(MXPPrecision precision, PetscBool narrow, Model *m)
{
  const int kind = precision ? (int)precision : narrow ? MXP_PRECISION_SINGLE + Choose(3) : 1 + Choose(6);
  VecType   type;

  PetscFunctionBeginUser;
  *m = (Model){.precision = kind <= MXP_PRECISION_BFLOAT16 ? (MXPPrecision)kind : MXP_PRECISION_DOUBLE};
  if (m->precision != MXP_PRECISION_DOUBLE && !Choose(6)) {
    PetscCall(CreateVector(MXP_PRECISION_SINGLE, length, &m->holder));
    PetscCall(WrapMemoryOf(m->holder, m->precision, length, &m->vec));
  } else PetscCall(CreateVector(m->precision, length, &m->vec));
  if (kind > MXP_PRECISION_BFLOAT16) {
    Vec ours = m->vec;

    PetscCall(VecGetType(ours, &type));
    PetscCall(VecCreate(PETSC_COMM_WORLD, &m->vec));
    PetscCall(VecSetSizes(m->vec, length, PETSC_DETERMINE));
    PetscCall(VecSetType(m->vec, kind == 5 ? type : TestRanks > 1 ? VECMPI : VECSEQ));
    PetscCall(VecDestroy(&ours));
  }
  if (m->precision == MXP_PRECISION_SINGLE && !Choose(8)) PetscCall(VecMXPSetEmulatedBits(m->vec, m->bits = 4 + Choose(12)));
  PetscCall(VecMXPSetAccumulation(m->vec, Choose(2) ? VEC_MXP_ACCUMULATE_EXTENDED : VEC_MXP_ACCUMULATE_DOUBLE));
  PetscCall(PetscCalloc2(length, &m->value, length, &m->size));
  PetscCall(FillWidely(m));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Episode(PetscInt seed)
{
  const PetscInt lengths[] = {0, 1, 31, 64, 100, 257, 2048, 4500};
  Model          models[VECTORS];

  PetscFunctionBeginUser;
  common = (uint64_t)seed * 0x9e3779b97f4a7c15U;
  own    = common + 1 + (uint64_t)TestRank;
  length = lengths[(seed + 3 * TestRank) % 8];

  const PetscBool    parts     = (PetscBool)!Choose(3);
  const MXPPrecision precision = Choose(2) ? MXP_PRECISION_AUTO : (MXPPrecision)(parts ? MXP_PRECISION_SINGLE + Choose(3) : MXP_PRECISION_DOUBLE + Choose(4));
  PetscCall(PetscSNPrintf(context, sizeof(context), "seed %d", (int)seed));
  for (int k = 0; k < VECTORS; k++) PetscCall(CreateModel(precision, parts, &models[k]));
  for (int step = 0; step < STEPS; step++) {
    PetscCall(PetscSNPrintf(context, sizeof(context), "seed %d, step %d", (int)seed, step));
    PetscCall(Step(models, parts));
  }
  for (int k = 0; k < VECTORS; k++) {
    PetscCall(Verify(&models[k]));
    PetscCall(VecDestroy(&models[k].vec));
    PetscCall(VecDestroy(&models[k].holder));
    PetscCall(PetscFree2(models[k].value, models[k].size));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Sequences(void)
{
  PetscInt seed = 1, episodes = 100;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-seed", &seed, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-episodes", &episodes, NULL));
  for (PetscInt e = 0; e < episodes; e++) PetscCall(Episode(seed + e));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Sequences), {NULL}};
