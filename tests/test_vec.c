/* Narrow vectors as PETSc objects, against stock vectors on the host. test_vec_model.c has the arithmetic. */
#include <petscdmda.h>
#include "vectors.h"

#define LENGTH 5004 /* local */

/* Values of both signs, and a stock copy of what is stored */
static PetscErrorCode Create(MXPPrecision precision, Vec *v, Vec *model)
{
  PetscFunctionBeginUser;
  PetscCall(CreateVector(precision, LENGTH, v));
  FillReals(*v, (i % 3 ? 1 : -1) * (1.5 + sin((double)i + TestRank)));
  if (model) PetscCall(TestHostCopy(*v, model));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* v must hold the model's values, rounded once to its own precision. Both are destroyed. */
static PetscErrorCode ExpectRounded(Vec *v, Vec *model, const char what[])
{
  const PetscReal *exact;
  MXPPrecision     precision;
  Vec              copy;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(*v, &precision));
  PetscCall(VecGetArrayRead(*model, (const PetscScalar **)&exact));
  PetscCall(VecDuplicate(*v, &copy));
  PetscCall(VecCopy(*v, copy));
  ExpectReals(copy, RoundToBits(exact[i], MantissaBits(precision)), what);
  ExpectReals(*v, RoundToBits(exact[i], MantissaBits(precision)), what);
  PetscCall(VecRestoreArrayRead(*model, (const PetscScalar **)&exact));
  PetscCall(VecDestroy(&copy));
  PetscCall(VecDestroy(v));
  PetscCall(VecDestroy(model));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NotANumber(void)
{
  Vec       v, w;
  PetscReal norm;

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    for (int kind = 0; kind < 4; kind++) {
      const double special = kind % 2 ? NAN : INFINITY;

      PetscCall(Create(precision, &v, NULL));
      PetscCall(VecMXPSetAccumulation(v, kind / 2 ? VEC_MXP_ACCUMULATE_EXTENDED : VEC_MXP_ACCUMULATE_DOUBLE));
      PetscCall(VecDuplicate(v, &w));
      FillReals(w, i == LENGTH / 2 && TestRank == TestRanks - 1 ? special : 3);
      PetscCall(VecAXPBY(v, 2, 0, w));
      ExpectReals(v, i == LENGTH / 2 && TestRank == TestRanks - 1 ? special : 6, "it leaves its neighbours alone");
      for (NormType type = NORM_1; type <= NORM_INFINITY; type++) {
        PetscCall(VecNorm(v, type, &norm));
        Expect(kind % 2 ? isnan(norm) : isinf(norm), "norm %s in %s is %g, not %g", NormTypes[type], MXPPrecisions[precision], norm, special);
      }
      PetscCall(VecSet(w, 1));
      PetscCall(VecAXPBY(v, 2, 0, w));
      ExpectReals(v, i % PARTS ? 0 : 2, "a zero coefficient overwrites it");
      PetscCall(VecDestroy(&v));
      PetscCall(VecDestroy(&w));
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* All ranks add to the same entries, singly, by blocks or in COO. */
static PetscErrorCode Assemble(int way, Vec v)
{
  PetscInt    rows[300];
  PetscScalar values[300];

  PetscFunctionBeginUser;
  PetscCall(VecSetOption(v, VEC_IGNORE_NEGATIVE_INDICES, PETSC_TRUE));
  for (int k = 0; k < 300; k++) {
    rows[k]   = k == 7 ? -1 : k % 100 * (LENGTH * TestRanks / (way == 1 ? 300 : 100));
    values[k] = (k % 5 + 1) * 0x1p-12;
  }
  if (way == 0) PetscCall(VecSetValues(v, 300, rows, values, ADD_VALUES));
  else if (way == 1) {
    PetscCall(VecSetBlockSize(v, 3));
    PetscCall(VecSetValuesBlocked(v, 100, rows, values, ADD_VALUES));
  } else {
    PetscCall(VecSetPreallocationCOO(v, 300, rows));
    PetscCall(VecSetValuesCOO(v, values, way == 2 ? ADD_VALUES : INSERT_VALUES));
  }
  PetscCall(VecAssemblyBegin(v));
  PetscCall(VecAssemblyEnd(v));
  if (way == 3) {
    PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_DOUBLE));
    PetscCall(VecSetValuesCOO(v, values, ADD_VALUES));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Through a subvector or a local vector, with a kernel and then on the host */
static PetscErrorCode WritePart(int way, Vec v)
{
  IS       is = NULL;
  Vec      part;
  PetscInt first;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(v, &first, NULL));
  if (way < 2) {
    PetscCall(ISCreateStride(PETSC_COMM_WORLD, LENGTH / 3, first + 5, way + 1, &is));
    PetscCall(VecGetSubVector(v, is, &part));
  } else {
    if (way == 2) PetscCall(VecCreateLocalVector(v, &part));
    else if (way == 3) PetscCall(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, LENGTH, NULL, &part));
    else PetscCall(VecCreateFromOptions(PETSC_COMM_SELF, NULL, 1, LENGTH, LENGTH, &part));
    PetscCall(VecGetLocalVector(v, part));
  }
  PetscCall(VecScale(part, -2));
  PetscCall(VecSetValue(part, is ? TestRank * (LENGTH / 3) + 1 : 1, 0.3, INSERT_VALUES));
  PetscCall(VecAssemblyBegin(part));
  PetscCall(VecAssemblyEnd(part));
  PetscCall(is ? VecRestoreSubVector(v, is, &part) : VecRestoreLocalVector(v, part));
  PetscCall(VecDestroy(&part));
  PetscCall(ISDestroy(&is));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Place(int way, Vec v)
{
  PetscScalar *array;

  PetscFunctionBeginUser;
  PetscCall(PetscMalloc1(LENGTH, &array));
  for (PetscInt i = 0; i < LENGTH; i++) array[i] = way == 1 ? 0.1 : (double)(i % 100);
  if (way == 2) PetscFunctionReturn(VecReplaceArray(v, array));
  PetscCall(VecPlaceArray(v, array));
  PetscCall(way ? VecNorm(v, NORM_2, &(PetscReal){0}) : VecScale(v, 2));
  PetscCall(VecResetArray(v));
  for (PetscInt i = 0; i < LENGTH; i++) Expect(array[i] == (way ? 0.1 : (double)(2 * (i % 100))), "a placed array gets what is written, and only that");
  PetscCall(PetscFree(array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Randomize(int way, Vec v)
{
  PetscRandom generator;

  PetscFunctionBeginUser;
  PetscCall(VecSetRandom(v, NULL));
  PetscCall(VecNorm(v, NORM_INFINITY, &(PetscReal){0}));
  PetscCall(PetscRandomCreate(PETSC_COMM_WORLD, &generator));
  PetscCall(PetscRandomSetType(generator, PETSCRANDER48));
  PetscCall(VecSetRandom(v, generator));
  PetscCall(PetscRandomDestroy(&generator));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Gathers components, and scatters them to others, in each mode. */
static PetscErrorCode MoveComponents(int way, Vec v)
{
  const InsertMode mode = way % 3 == 0 ? INSERT_VALUES : way % 3 == 1 || PARTS > 1 ? ADD_VALUES : MAX_VALUES;
  const PetscInt   bs = way < 3 ? 1 : 2, from[] = {3, 1}, to[] = {0, 2}, swapped[] = {1, 0};
  VecType          type;
  Vec              s;

  PetscFunctionBeginUser;
  PetscCall(VecSetBlockSize(v, 6));
  PetscCall(VecGetType(v, &type));
  PetscCall(VecCreate(PETSC_COMM_WORLD, &s));
  PetscCall(VecSetSizes(s, LENGTH / 6 * bs, PETSC_DETERMINE));
  PetscCall(VecSetBlockSize(s, bs));
  PetscCall(VecSetType(s, type));
  PetscCall(bs == 1 ? VecStrideGather(v, 4, s, INSERT_VALUES) : VecStrideSubSetGather(v, 2, from, NULL, s, INSERT_VALUES));
  PetscCall(bs == 1 ? VecStrideScatter(s, 5, v, mode) : VecStrideSubSetScatter(s, 2, swapped, to, v, mode));
  PetscCall(VecDestroy(&s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Writes(void)
{
  const struct {
    PetscErrorCode (*write)(int, Vec);
    int         ways;
    const char *name;
  } kinds[] = {{Assemble, 4, "assembly"}, {WritePart, 5, "parts"}, {Place, 3, "placing"}, {Randomize, 1, "random"}, {MoveComponents, 6, "strides"}};
  Vec  v, model;
  char what[64];

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    for (size_t k = 0; k < PETSC_STATIC_ARRAY_LENGTH(kinds); k++) {
      for (int way = 0; way < kinds[k].ways; way++) {
        PetscCall(Create(precision, &v, &model));
        PetscCall(kinds[k].write(way, v));
        PetscCall(kinds[k].write(way, model));
        PetscCall(PetscSNPrintf(what, sizeof(what), "%s %d", kinds[k].name, way));
        PetscCall(ExpectRounded(&v, &model, what));
      }
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AddressOf(Vec v, char **address)
{
  VecMXPStorage storage;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetStorageRead(v, &storage));
  *address = storage.data;
  PetscCall(VecMXPRestoreStorageRead(v, &storage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The two halves meet inside a block. */
static PetscErrorCode PartsAreNotCopies(void)
{
  char    *whole = NULL, *address = NULL;
  Vec      v, part[2];
  IS       is[2];
  PetscInt first;

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(precision, LENGTH, &v));
    FillReals(v, i < LENGTH / 2 * PARTS ? i % 7 : 4096);
    PetscCall(AddressOf(v, &whole));
    PetscCall(VecGetOwnershipRange(v, &first, NULL));
    for (int k = 0; k < 2; k++) {
      PetscCall(ISCreateStride(PETSC_COMM_WORLD, LENGTH / 2, first + k * LENGTH / 2, 1, &is[k]));
      PetscCall(VecGetSubVector(v, is[k], &part[k]));
    }
    PetscCall(AddressOf(part[1], &address));
    Expect(address - whole == (ptrdiff_t)LENGTH / 2 * PARTS * (precision == MXP_PRECISION_SINGLE ? 4 : 2), "a subvector is in its vector's memory");
    ExpectReals(part[1], 4096, "a subvector");
    PetscCall(VecSwap(part[0], part[1]));
    ExpectReals(v, i < LENGTH / 2 * PARTS ? 4096 : (i - LENGTH / 2 * PARTS) % 7, "a vector while its parts are out");
    ExpectError(VecMXPSetPrecision(v, MXP_PRECISION_DOUBLE), "subvector");
    for (int k = 0; k < 2; k++) {
      PetscCall(VecRestoreSubVector(v, is[k], &part[k]));
      PetscCall(ISDestroy(&is[k]));
    }
    PetscCall(VecCreateLocalVector(v, &part[0]));
    PetscCall(VecGetLocalVectorRead(v, part[0]));
    PetscCall(AddressOf(part[0], &address));
    Expect(address == whole, "a local vector is in its vector's memory");
    PetscCall(VecRestoreLocalVectorRead(v, part[0]));
    PetscCall(VecDestroy(&part[0]));
    PetscCall(VecDestroy(&v));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CountCopies(int *copies)
{
  PetscEventPerfInfo info;
  PetscLogEvent      event;

  PetscFunctionBeginUser;
  *copies = 0;
  for (int up = 0; up < 2; up++) {
    PetscCall(PetscLogEventGetId(up ? "MXPCopyToGPU" : "MXPCopyFromGPU", &event));
    PetscCall(PetscLogEventGetPerfInfo(PETSC_DETERMINE, event, &info));
    *copies += info.count;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Nothing crosses to the host, and no copy in double stays there. */
static PetscErrorCode StaysOnBackend(void)
{
  PetscLogDouble memory[2];
  PetscScalar    dots[2];
  PetscReal      norm;
  Vec            v, w;
  int            copies[2];

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  PetscCall(Create(MXP_PRECISION_HALF, &v, NULL));
  PetscCall(VecDuplicate(v, &w));
  PetscCall(VecCopy(v, w));
  PetscCall(VecMXPSetPrecision(w, MXP_PRECISION_SINGLE));
  PetscCall(CountCopies(&copies[0]));
  PetscCall(PetscMallocGetCurrentUsage(&memory[0]));
  PetscCall(VecMXPSetPrecision(w, MXP_PRECISION_BFLOAT16));
  PetscCall(VecSwap(v, w));
  PetscCall(VecExp(w));
  PetscCall(VecPointwiseDivide(w, v, w));
  PetscCall(VecMAXPBY(w, 1, (PetscScalar[]){2}, 3, &v));
  if (SINCE(23)) PetscCall(VecStrideGather(v, 0, w, ADD_VALUES)); /* which once needed a block size to be set */
  PetscCall(VecMDot(w, 2, (Vec[]){v, w}, dots));
  PetscCall(VecDotNorm2(w, v, dots, &norm));
  PetscCall(VecMaxPointwiseDivide(w, v, &norm));
  PetscCall(VecMin(w, NULL, &norm));
  PetscCall(VecNormalize(w, &norm));
  PetscCall(CountCopies(&copies[1]));
  PetscCall(PetscMallocGetCurrentUsage(&memory[1]));
  Expect(copies[1] == copies[0] && memory[1] - memory[0] < 4 * LENGTH, "%d copies and %g bytes more", copies[1] - copies[0], memory[1] - memory[0]);
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&w));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrecisionsAndFiles(void)
{
  Vec          v, model;
  MXPPrecision found;
  PetscViewer  viewer;
  char        *ours, *stock;

  PetscFunctionBeginUser;
  FOR_ALL(precision)
  {
    PetscCall(Create(MXP_PRECISION_DOUBLE, &v, &model));
    PetscCall(PetscOptionsSetValue(NULL, "-my_vec_mxp_precision", MXPPrecisions[precision]));
    PetscCall(VecSetOptionsPrefix(v, "my_"));
    PetscCall(VecSetFromOptions(v));
    PetscCall(VecMXPGetPrecision(v, &found));
    Expect(found == precision, "the option has a prefix");

    PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, "vector.bin", FILE_MODE_WRITE, &viewer));
    PetscCall(VecView(v, viewer));
    PetscCall(VecView(model, viewer));
    PetscCall(PetscViewerDestroy(&viewer));
    PetscCall(VecSet(v, 0));
    PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, "vector.bin", FILE_MODE_READ, &viewer));
    PetscCall(VecLoad(model, viewer));
    PetscCall(VecLoad(v, viewer));
    PetscCall(PetscViewerDestroy(&viewer));

    PetscCall(TestView((PetscObject)v, PETSC_VIEWER_ASCII_INFO, &ours));
    Expect(TestRank || (strstr(ours, "stored in") && strstr(ours, MXPPrecisions[precision])), "the view is %s", ours);
    free(ours);
    PetscCall(TestView((PetscObject)v, PETSC_VIEWER_ASCII_MATLAB, &ours));
    PetscCall(TestView((PetscObject)model, PETSC_VIEWER_ASCII_MATLAB, &stock));
    Expect(TestRank || !strcmp(strchr(ours, '['), strchr(stock, '[')), "text shows the stored values in %s", MXPPrecisions[precision]);
    free(ours);
    free(stock);
    PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_DOUBLE));
    PetscCall(ExpectRounded(&v, &model, "loaded and widened"));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A DM's vector keeps its DM and its natural order, through any changes. */
static PetscErrorCode OnAGrid(void)
{
  char *before, *after;
  DM    dm, found;
  Vec   v, copy;

  PetscFunctionBeginUser;
  PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR, 9, 5, TestRanks, 1, 1, 1, NULL, NULL, &dm));
  PetscCall(DMSetUp(dm));
  PetscCall(DMCreateGlobalVector(dm, &v));
  FillReals(v, (double)(i + 50 * TestRank));
  PetscCall(TestView((PetscObject)v, PETSC_VIEWER_ASCII_MATLAB, &before));
  for (int step = 1; step <= 4; step++) {
    PetscCall(VecMXPSetPrecision(v, (MXPPrecision)(MXP_PRECISION_DOUBLE + step % 4)));
    PetscCall(VecDuplicate(v, &copy));
    PetscCall(VecCopy(v, copy));
    PetscCall(VecGetDM(copy, &found));
    PetscCall(TestView((PetscObject)copy, PETSC_VIEWER_ASCII_MATLAB, &after));
    Expect(found == dm && (TestRank || !strcmp(strchr(before, '['), strchr(after, '['))), "after %d changes the view is %s", step, after);
    free(after);
    PetscCall(VecDestroy(&copy));
  }
  free(before);
  PetscCall(VecDestroy(&v));
  PetscCall(DMDestroy(&dm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Multiply(int kind, Mat A, Vec x, Vec y)
{
  switch (kind) {
  case 0: return MatMult(A, x, y);
  case 1: return MatMultAdd(A, x, y, y);
  case 2: return MatMultTranspose(A, x, y);
  case 3: return MatMultHermitianTransposeAdd(A, x, x, y);
  case 4: return MatResidual(A, x, x, y);
  default: return MatGetDiagonal(A, y);
  }
}

/* Far beyond the range of single, where the formats allow it */
static PetscErrorCode ProductsAndSolves(void)
{
  Mat       reference, A;
  KSP       ksp;
  Vec       x, y, hostX, hostY;
  PetscInt  n;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("convection7", 3e-4, &reference, &A));
  PetscCall(MatGetLocalSize(A, &n, NULL));
  PetscCall(TestCreateSolver(A, KSPGMRES, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-12, &ksp));
  FOR_ALL(in) FOR_NARROW(out)
  {
    const double unit = in == MXP_PRECISION_SINGLE || out == MXP_PRECISION_SINGLE ? 1 : 0x1p200, roundoff = ldexp(1, -1 - MantissaBits(out));

    PetscCall(CreateVector(in, n, &x));
    PetscCall(CreateVector(out, n, &y));
    FillReals(x, unit * sin((double)i * (double)i));
    PetscCall(TestHostCopy(x, &hostX));
    for (int kind = 0; kind <= 6; kind++) {
      PetscCall(TestHostCopy(y, &hostY));
      if (kind < 6) {
        PetscCall(Multiply(kind, A, x, y));
        PetscCall(Multiply(kind, reference, hostX, hostY));
      } else {
        PetscCall(KSPSolve(ksp, x, y));
        PetscCall(KSPSolve(ksp, hostX, hostY));
      }
      PetscCall(TestDistance(y, hostY, &distance));
      /* The matrix is read in single. */
      Expect(distance <= roundoff + 0x1p-23, "operation %d from %s to %s is off by %g", kind, MXPPrecisions[in], MXPPrecisions[out], distance);
      PetscCall(VecDestroy(&hostY));
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(VecDestroy(&hostX));
  }
  PetscCall(KSPDestroy(&ksp));
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&reference));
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
  if (TestRanks > 1) PetscCall(VecSetFromOptions(v));   /* on one rank, PETSc drops the ghosts for its own types too */
  PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_HALF)); /* it is PETSc's own, and is left alone */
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

const TestCase TestCases[] = {
    CASE(NotANumber),          CASE(Writes), CASE(PartsAreNotCopies), CASE(StaysOnBackend), CASE(PrecisionsAndFiles), CASE(OnAGrid), CASE(ProductsAndSolves),
    CASE(GhostsAndUserArrays), {NULL}};
