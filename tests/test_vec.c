/* Vectors in single, alone and mixed with others, against stock vectors on the host */
#include "support.h"

#define LENGTH 5003

typedef enum {
  SINGLE,
  DOUBLE,
  HOST,
  KINDS
} Kind;

/* Values of both signs */
static PetscErrorCode Create(Kind kind, int seed, Vec *v)
{
  PetscFunctionBeginUser;
  PetscCall(VecCreate(PETSC_COMM_WORLD, v));
  PetscCall(VecSetSizes(*v, PETSC_DECIDE, LENGTH));
  if (kind == HOST) PetscCall(VecSetType(*v, TestRanks > 1 ? VECMPI : VECSEQ));
  else PetscCall(VecSetFromOptions(*v));
  PetscCall(ProblemFill(*v, seed));
  PetscCall(VecShift(*v, -0.4));
  if (kind == SINGLE) PetscCall(VecMXPSetPrecision(*v, MXP_PRECISION_SINGLE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* v must hold the model's values, rounded once to its own precision. The slack is for the order of fp64 operations. */
static PetscErrorCode ExpectRounded(Vec v, Vec model, PetscReal slack, const char what[])
{
  const PetscScalar *got, *want;
  PetscInt           n;
  MXPPrecision       precision;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(v, &precision));
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(VecGetArrayRead(v, &got));
  PetscCall(VecGetArrayRead(model, &want));
  for (PetscInt i = 0; i < n; i++) {
    double low = want[i] - slack * (1 + fabs(want[i])), high = want[i] + slack * (1 + fabs(want[i]));

    if (precision == MXP_PRECISION_SINGLE) {
      low  = (float)low;
      high = (float)high;
      Expect(got[i] == (float)got[i], "%s: entry %d is not a single", what, (int)i);
    }
    Expect(low <= got[i] && got[i] <= high, "%s: entry %d is %.17g, not %.17g", what, (int)i, got[i], want[i]);
  }
  PetscCall(VecRestoreArrayRead(v, &got));
  PetscCall(VecRestoreArrayRead(model, &want));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define OPERATIONS 18

/* Changes v[0] */
static PetscErrorCode Operate(int operation, Vec v[3])
{
  switch (operation) {
  case 0: return VecCopy(v[1], v[0]);
  case 1: return VecAXPY(v[0], 0.3, v[1]);
  case 2: return VecAYPX(v[0], -0.7, v[1]);
  case 3: return VecAXPBY(v[0], 0.3, 1.7, v[1]);
  case 4: return VecWAXPY(v[0], 0.3, v[1], v[2]);
  case 5: return VecAXPBYPCZ(v[0], 0.3, -1.1, 0.9, v[1], v[2]);
  case 6: return VecMAXPY(v[0], 2, (PetscScalar[]){0.3, -1.1}, v + 1);
  case 7: return VecPointwiseMult(v[0], v[1], v[2]);
  case 8: return VecPointwiseDivide(v[0], v[0], v[2]);
  case 9: return VecPointwiseMax(v[0], v[1], v[2]);
  case 10: return VecPointwiseMin(v[0], v[1], v[2]);
  case 11: return VecPointwiseMaxAbs(v[0], v[1], v[2]);
  case 12: return VecScale(v[0], 0.3);
  case 13: return VecShift(v[0], 0.3);
  case 14: return VecReciprocal(v[0]);
  case 15: return VecSqrtAbs(v[0]);
  case 16: return VecSwap(v[0], v[1]);
  default: return VecSet(v[0], 0.3);
  }
}

static PetscErrorCode CreateMix(int mix, Vec v[3], Vec model[3])
{
  PetscFunctionBeginUser;
  for (int i = 0; i < 3; i++, mix /= KINDS) {
    PetscCall(Create((Kind)(mix % KINDS), i, &v[i]));
    PetscCall(TestHostCopy(v[i], &model[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyMix(Vec v[3], Vec model[3])
{
  PetscFunctionBeginUser;
  for (int i = 0; i < 3; i++) {
    PetscCall(VecDestroy(&v[i]));
    PetscCall(VecDestroy(&model[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Mixes with no single operand are stock's business. */
static PetscBool HasSingle(int mix, int operands)
{
  return (PetscBool)(operands && (mix % KINDS == SINGLE || HasSingle(mix / KINDS, operands - 1)));
}

static PetscErrorCode Updates(void)
{
  Vec  v[3], model[3];
  char what[64];

  PetscFunctionBeginUser;
  for (int mix = 0; mix < KINDS * KINDS * KINDS; mix++) {
    if (!HasSingle(mix, 2)) continue;
    PetscCall(CreateMix(mix, v, model));
    for (int operation = 0; operation < OPERATIONS; operation++) {
      PetscCall(Operate(operation, v));
      PetscCall(Operate(operation, model));
      PetscCall(PetscSNPrintf(what, sizeof(what), "operation %d on mix %d", operation, mix));
      for (int i = 0; i < 3; i++) {
        PetscCall(ExpectRounded(v[i], model[i], 1e-15, what));
        PetscCall(VecDestroy(&model[i]));
        PetscCall(TestHostCopy(v[i], &model[i]));
      }
    }
    PetscCall(DestroyMix(v, model));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define REDUCTIONS 13

static PetscErrorCode Reduce(Vec v[3], PetscReal r[REDUCTIONS])
{
  PetscInt at;

  PetscFunctionBeginUser;
  PetscCall(VecDot(v[0], v[1], &r[0]));
  PetscCall(VecTDot(v[0], v[1], &r[1]));
  PetscCall(VecMDot(v[0], 2, v + 1, &r[2]));
  PetscCall(VecNorm(v[0], NORM_2, &r[4]));
  PetscCall(VecNorm(v[0], NORM_INFINITY, &r[5]));
  PetscCall(VecNorm(v[1], NORM_1_AND_2, &r[6]));
  PetscCall(VecSum(v[0], &r[8]));
  PetscCall(VecMax(v[0], &at, &r[9]));
  r[10] = at;
  PetscCall(VecDotBegin(v[0], v[2], &r[11]));
  PetscCall(VecNormBegin(v[2], NORM_2, &r[12]));
  PetscCall(VecDotEnd(v[0], v[2], &r[11]));
  PetscCall(VecNormEnd(v[2], NORM_2, &r[12]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sums in single would be off by 1e-7. */
static PetscErrorCode Reductions(void)
{
  Vec       v[3], model[3];
  PetscReal got[REDUCTIONS], want[REDUCTIONS];

  PetscFunctionBeginUser;
  for (int mix = 0; mix < KINDS * KINDS * KINDS; mix++) {
    if (!HasSingle(mix, 3)) continue;
    PetscCall(CreateMix(mix, v, model));
    PetscCall(Reduce(v, got));
    PetscCall(Reduce(model, want));
    for (int i = 0; i < REDUCTIONS; i++)
      Expect(fabs(got[i] - want[i]) <= 1e-13 * fabs(want[i]), "reduction %d on mix %d is %.17g, not %.17g", i, mix, got[i], want[i]);
    PetscCall(DestroyMix(v, model));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NotANumber(void)
{
  Vec       v, w;
  PetscReal norm;

  PetscFunctionBeginUser;
  PetscCall(Create(SINGLE, 0, &v));
  PetscCall(Create(SINGLE, 1, &w));
  PetscCall(VecSetValue(v, LENGTH / 2, NAN, INSERT_VALUES));
  PetscCall(VecAssemblyBegin(v));
  PetscCall(VecAssemblyEnd(v));
  PetscCall(VecNorm(v, NORM_INFINITY, &norm));
  Expect(isnan(norm), "the maximum shows a NaN");
  PetscCall(VecAXPBY(v, 2, 0, w));
  PetscCall(VecNorm(v, NORM_2, &norm));
  Expect(isfinite(norm), "a zero coefficient overwrites a NaN");
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&w));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Ways to write that go through the host copy */
static PetscErrorCode Write(int way, Vec v)
{
  IS           is;
  Vec          part;
  PetscScalar *array;
  PetscInt     n, first;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(VecGetOwnershipRange(v, &first, NULL));
  if (way == 0) {
    for (PetscInt i = 0; i < LENGTH; i += 7) PetscCall(VecSetValue(v, i, 0.1 * (TestRank + 1), ADD_VALUES));
    PetscCall(VecAssemblyBegin(v));
    PetscCall(VecAssemblyEnd(v));
  } else if (way <= 2) {
    PetscCall(ISCreateStride(PETSC_COMM_WORLD, n / 3, first + 1, way, &is));
    PetscCall(VecGetSubVector(v, is, &part));
    PetscCall(VecScale(part, 0.3));
    PetscCall(VecRestoreSubVector(v, is, &part));
    PetscCall(ISDestroy(&is));
  } else if (way == 3) {
    PetscCall(VecCreateLocalVector(v, &part));
    PetscCall(VecGetLocalVector(v, part));
    PetscCall(VecShift(part, 0.1));
    PetscCall(VecRestoreLocalVector(v, part));
    PetscCall(VecDestroy(&part));
  } else {
    PetscCall(PetscMalloc1(n, &array));
    for (PetscInt i = 0; i < n; i++) array[i] = (double)(i % 100);
    PetscCall(VecPlaceArray(v, array));
    PetscCall(VecScale(v, 2));
    PetscCall(VecResetArray(v));
    for (PetscInt i = 0; i < n; i++) Expect(array[i] == (double)(2 * (i % 100)), "a placed array gets the result");
    PetscCall(PetscFree(array));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HostWrites(void)
{
  Vec v, model, copy;

  PetscFunctionBeginUser;
  for (int way = 0; way < 5; way++) {
    PetscCall(Create(SINGLE, way, &v));
    PetscCall(TestHostCopy(v, &model));
    PetscCall(Write(way, v));
    PetscCall(Write(way, model));
    PetscCall(VecDuplicate(v, &copy));
    PetscCall(VecCopy(v, copy));
    PetscCall(ExpectRounded(copy, model, 1e-15, "the storage after a write on the host"));
    PetscCall(ExpectRounded(v, model, 1e-15, "the host copy after a write on the host"));
    PetscCall(VecDestroy(&v));
    PetscCall(VecDestroy(&copy));
    PetscCall(VecDestroy(&model));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Double reads back bit for bit, and files are PETSc's own. */
static PetscErrorCode PrecisionsAndFiles(void)
{
  Vec          v, model;
  MXPPrecision precision;
  PetscViewer  viewer;

  PetscFunctionBeginUser;
  PetscCall(Create(DOUBLE, 0, &v));
  PetscCall(Create(HOST, 0, &model));
  PetscCall(ExpectRounded(v, model, 0, "double"));
  PetscCall(PetscOptionsSetValue(NULL, "-my_vec_mxp_precision", "fp32"));
  PetscCall(VecSetOptionsPrefix(v, "my_"));
  PetscCall(VecSetFromOptions(v));
  PetscCall(VecMXPGetPrecision(v, &precision));
  Expect(precision == MXP_PRECISION_SINGLE, "the option has a prefix");
  PetscCall(ExpectRounded(v, model, 0, "single"));

  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, "vector.bin", FILE_MODE_WRITE, &viewer));
  PetscCall(VecView(v, viewer));
  PetscCall(VecView(model, viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(VecSet(v, 0));
  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, "vector.bin", FILE_MODE_READ, &viewer));
  PetscCall(VecLoad(model, viewer));
  PetscCall(VecLoad(v, viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_DOUBLE));
  PetscCall(VecMXPGetPrecision(v, &precision));
  Expect(precision == MXP_PRECISION_DOUBLE, "the precision changes back");
  PetscCall(ExpectRounded(v, model, 0, "loaded and widened"));
  PetscCall(VecSetRandom(v, NULL));
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&model));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GhostsAndUserArrays(void)
{
  const PetscInt     ghost  = 4 * ((TestRank + 1) % TestRanks);
  PetscScalar        own[4] = {0};
  const PetscScalar *values;
  Vec                v, local;

  PetscFunctionBeginUser;
  PetscCall(VecCreateGhost(PETSC_COMM_WORLD, 4, PETSC_DECIDE, 1, &ghost, &v));
  if (TestRanks > 1) PetscCall(VecSetFromOptions(v)); /* on one rank, PETSc drops the ghosts for its own types too */
  PetscCall(VecSet(v, 3));
  PetscCall(VecGhostUpdateBegin(v, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecGhostUpdateEnd(v, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecGhostGetLocalForm(v, &local));
  Expect(local, "-vec_type keeps the ghosts");
  PetscCall(VecGetArrayRead(local, &values));
  Expect(values[4] == 3, "the ghost is updated");
  PetscCall(VecRestoreArrayRead(local, &values));
  PetscCall(VecGhostRestoreLocalForm(v, &local));
  PetscCall(VecDestroy(&v));

  if (TestRanks == 1) PetscCall(VecCreateSeqWithArray(PETSC_COMM_WORLD, 1, 4, own, &v));
  else PetscCall(VecCreateMPIWithArray(PETSC_COMM_WORLD, 1, 4, PETSC_DECIDE, own, &v));
  PetscCall(VecSetFromOptions(v));
  PetscCall(VecSet(v, 3));
  PetscCall(VecGetArrayRead(v, &values));
  Expect(values == own && own[3] == 3, "-vec_type keeps the user's array");
  PetscCall(VecRestoreArrayRead(v, &values));
  PetscCall(VecDestroy(&v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Updates), CASE(Reductions), CASE(NotANumber), CASE(HostWrites), CASE(PrecisionsAndFiles), CASE(GhostsAndUserArrays), {NULL}};
