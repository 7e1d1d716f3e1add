/* Every way to select the types, and what views say of them */
#include <petscdmda.h>
#include <petscdmplex.h>
#include "support.h"

/* A is of our type, holds the reference's values bit for bit, and multiplies with our kernel. */
static PetscErrorCode ExpectOurs(Mat reference, Mat A, const char how[])
{
  MatMXPInfo before, after;
  VecType    type;
  Vec        x, y;
  PetscInt   first, end;
  PetscReal  error;

  PetscFunctionBeginUser;
  PetscCall(MatMXPGetInfo(A, &before));
  Expect(before.type && !strcmp(before.type, TestMatType), "%s gives the type %s", how, TestMatType);
  PetscCall(MatCreateVecs(A, &x, &y));
  PetscCall(VecMXPGetType(x, &type));
  Expect(type && !strcmp(type, TestVecType), "after %s the matrix makes vectors of type %s", how, TestVecType);
  PetscCall(VecMXPSetPrecision(x, MXP_PRECISION_SINGLE));
  PetscCall(ProblemFill(x, 0));
  PetscCall(MatMult(A, x, y));
  PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
  PetscCall(MatMXPGetInfo(A, &after));
  Expect(error <= 4e-15 && after.products == before.products + 1, "after %s the plugin forms the product", how);
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    PetscScalar got, want;

    PetscCall(MatGetValue(A, row, row, &got));
    PetscCall(MatGetValue(reference, row, row, &want));
    Expect(got == want, "after %s the values read back", how);
  }
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetTypeAndConvert(void)
{
  Mat          reference, A, B;
  MatNullSpace space, kept;
  MXPPrecision precision;
  PetscBool    exact;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("plane5", 1e-4, &reference, NULL));
  PetscCall(MatDuplicate(reference, MAT_COPY_VALUES, &A));
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &space));
  PetscCall(MatSetNearNullSpace(A, space));
  for (int again = 0; again < 2; again++) {
    PetscCall(MatSetType(A, TestMatType));
    PetscCall(ExpectOurs(reference, A, "MatSetType() on an assembled matrix"));
  }
  PetscCall(MatGetNearNullSpace(A, &kept));
  Expect(kept == space, "the near null space survives");
  PetscCall(MatNullSpaceDestroy(&space));

  PetscCall(PetscOptionsSetValue(NULL, "-my_mat_mxp_precision", "fp16"));
  PetscCall(MatSetOptionsPrefix(A, "my_"));
  PetscCall(MatSetFromOptions(A));
  PetscCall(MatDuplicate(A, MAT_COPY_VALUES, &B));
  PetscCall(ExpectOurs(reference, B, "MatDuplicate()"));
  PetscCall(MatMXPGetPrecision(B, &precision));
  PetscCall(MatMXPGetExact(B, &exact));
  Expect(precision == MXP_PRECISION_HALF && exact, "the option has a prefix, and a duplicate keeps it");
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&B));

  PetscCall(MatConvert(reference, TestMatType, MAT_INITIAL_MATRIX, &A));
  PetscCall(ExpectOurs(reference, A, "MatConvert() to a new matrix"));
  PetscCall(MatScale(reference, 2));
  PetscCall(MatConvert(reference, TestMatType, MAT_REUSE_MATRIX, &A));
  PetscCall(ExpectOurs(reference, A, "MatConvert() with reuse"));
  PetscCall(MatConvert(A, MATBAIJ, MAT_INPLACE_MATRIX, &A));
  PetscCall(MatConvert(A, TestMatType, MAT_INPLACE_MATRIX, &A));
  PetscCall(ExpectOurs(reference, A, "MatConvert() in place, to BAIJ and back"));
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetDiagonal(Mat A)
{
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (PetscInt row = first; row < end; row++) PetscCall(MatSetValue(A, row, row, 1 + ProblemNoise(row), INSERT_VALUES));
  PetscCall(TestAssemble(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Fills the diagonal of A, checks it against a stock twin, and destroys it. */
static PetscErrorCode FillAndExpectOurs(Mat *A, const char how[])
{
  Mat      reference;
  PetscInt n;

  PetscFunctionBeginUser;
  PetscCall(SetDiagonal(*A));
  PetscCall(MatGetLocalSize(*A, &n, NULL));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, n, n, PETSC_DETERMINE, PETSC_DETERMINE, 1, NULL, 0, NULL, &reference));
  PetscCall(SetDiagonal(reference));
  PetscCall(ExpectOurs(reference, *A, how));
  PetscCall(MatDestroy(&reference));
  PetscCall(MatDestroy(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WithoutPreallocation(void)
{
  Mat A, B;

  PetscFunctionBeginUser;
  PetscCall(MatCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, PETSC_DECIDE, PETSC_DECIDE, 100, 100, &A));
  PetscCall(MatSetUp(A));
  PetscCall(MatDuplicate(A, MAT_DO_NOT_COPY_VALUES, &B));
  PetscCall(FillAndExpectOurs(&A, "assembly without preallocation"));
  PetscCall(FillAndExpectOurs(&B, "duplicating before the first assembly"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Setting a matrix from options again keeps its options and its preallocation. One that is not AIJ keeps its type. */
static PetscErrorCode OptionsAgain(void)
{
  const PetscScalar block[] = {1, 2, 3, 4};
  const PetscInt    rows[]  = {2 * TestRank, 2 * TestRank + 1};
  PetscScalar       value;
  PetscBool         shell;
  Mat               A;

  PetscFunctionBeginUser;
  PetscCall(MatCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, &A));
  PetscCall(MatXAIJSetPreallocation(A, 1, (PetscInt[]){2, 2}, (PetscInt[]){0, 0}, NULL, NULL));
  PetscCall(MatSetOption(A, MAT_ROW_ORIENTED, PETSC_FALSE));
  PetscCall(MatSetFromOptions(A));
  PetscCall(MatSetValues(A, 2, rows, 2, rows, block, INSERT_VALUES));
  PetscCall(MatSetFromOptions(A));
  PetscCall(TestAssemble(A));
  PetscCall(MatGetValue(A, rows[0], rows[1], &value));
  Expect(value == 3, "the values are by columns");
  PetscCall(MatDestroy(&A));

  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, 9, 9, PETSC_DETERMINE, PETSC_DETERMINE, 1, NULL, 0, NULL, &A));
  PetscCall(MatSetFromOptions(A));
  PetscCall(FillAndExpectOurs(&A, "MatCreateAIJ() and then options"));
  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  PetscCall(MatSetSizes(A, 9, 9, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetUp(A));
  PetscCall(MatSetFromOptions(A));
  PetscCall(FillAndExpectOurs(&A, "MatSetUp() and then options"));

  PetscCall(MatCreateShell(PETSC_COMM_WORLD, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, NULL, &A));
  PetscCall(MatSetFromOptions(A));
  PetscCall(PetscObjectTypeCompare((PetscObject)A, MATSHELL, &shell));
  Expect(shell, "a shell stays one");
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's own code tests the name of a matrix's vector type. */
static PetscErrorCode VecTypeName(void)
{
  Mat     A, dense;
  VecType type;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("plane5", 1e-5, NULL, &A));
  PetscCall(MatGetVecType(A, &type));
  Expect(!strstr(type, "mxp"), "the name is %s", type);
  PetscCall(MatCreateDenseFromVecType(PETSC_COMM_WORLD, type, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, PETSC_DECIDE, NULL, &dense));
  PetscCall(MatDestroy(&dense));
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectDMTypes(DM dm, const char how[])
{
  Mat     A;
  Vec     v, copy;
  VecType type;

  PetscFunctionBeginUser;
  PetscCall(DMCreateGlobalVector(dm, &v));
  PetscCall(VecDuplicate(v, &copy));
  PetscCall(VecMXPGetType(copy, &type));
  Expect(type && !strcmp(type, TestVecType), "-vec_type reaches the vectors of %s", how);
  PetscCall(DMCreateMatrix(dm, &A));
  PetscCall(FillAndExpectOurs(&A, how));
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateGrid(DM *dm)
{
  PetscFunctionBeginUser;
  PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR, 9, 7, TestRanks, 1, 1, 1, NULL, NULL, dm));
  PetscCall(DMSetFromOptions(*dm));
  PetscCall(DMSetUp(*dm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OnDMs(void)
{
  DM           dm, fine;
  Mat          P;
  MatMXPInfo   info;
  PetscSection section;

  PetscFunctionBeginUser;
  PetscCall(CreateGrid(&dm));
  PetscCall(ExpectDMTypes(dm, "a DMDA"));
  PetscCall(DMRefine(dm, PETSC_COMM_WORLD, &fine));
  PetscCall(DMCreateInterpolation(dm, fine, &P, NULL));
  PetscCall(MatMXPGetInfo(P, &info));
  Expect(info.type, "a DMDA's interpolation is of our type");
  PetscCall(MatDestroy(&P));
  PetscCall(DMDestroy(&fine));
  PetscCall(DMDestroy(&dm));

  PetscCall(PetscOptionsInsertString(NULL, "-dm_plex_simplex 0 -dm_plex_box_faces 4,4 -petscpartitioner_type simple"));
  PetscCall(DMCreate(PETSC_COMM_WORLD, &dm));
  PetscCall(DMSetType(dm, DMPLEX));
  PetscCall(DMSetFromOptions(dm));
  PetscCall(DMSetNumFields(dm, 1));
  PetscCall(DMPlexCreateSection(dm, NULL, (PetscInt[]){1}, (PetscInt[]){1, 0, 0}, 0, NULL, NULL, NULL, NULL, &section));
  PetscCall(DMSetLocalSection(dm, section));
  PetscCall(PetscSectionDestroy(&section));
  PetscCall(ExpectDMTypes(dm, "a DMPlex"));
  PetscCall(DMDestroy(&dm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectText(PetscObject object, PetscViewerFormat format, const char words[], PetscBool present)
{
  char *text;

  PetscFunctionBeginUser;
  PetscCall(TestView(object, format, &text));
  Expect(!text || (strstr(text, words) != NULL) == present, "\"%s\" in:\n%s", words, text);
  free(text);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Views(void)
{
  DM  dm;
  Mat A;
  Vec x, b;
  KSP ksp;

  PetscFunctionBeginUser;
  PetscCall(CreateGrid(&dm));
  PetscCall(DMCreateMatrix(dm, &A));
  PetscCall(SetDiagonal(A));
  PetscCall(ExpectText((PetscObject)A, PETSC_VIEWER_ASCII_INFO, TestMatType, PETSC_TRUE));
  PetscCall(ExpectText((PetscObject)A, PETSC_VIEWER_ASCII_INFO, "packed in single with", PETSC_TRUE));
  PetscCall(ExpectText((PetscObject)A, PETSC_VIEWER_DEFAULT, "mxp", PETSC_FALSE));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(ExpectText((PetscObject)x, PETSC_VIEWER_ASCII_INFO, "stored in double", PETSC_TRUE));
  PetscCall(VecSet(b, 1));
  PetscCall(TestCreateSolver(A, KSPCG, PCNONE, KSP_NORM_DEFAULT, 1e-8, &ksp));
  PetscCall(PetscOptionsSetValue(NULL, "-my_ksp_mxp_precision", "half"));
  PetscCall(KSPSetOptionsPrefix(ksp, "my_"));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(ExpectText((PetscObject)ksp, PETSC_VIEWER_DEFAULT, "ran fused, with vectors in single and the operator in half", PETSC_TRUE));
  PetscCall(ExpectText((PetscObject)ksp, PETSC_VIEWER_DEFAULT, "bytes per entry", PETSC_TRUE));
  PetscCall(VecMXPSetPrecision(x, MXP_PRECISION_SINGLE));
  PetscCall(ExpectText((PetscObject)x, PETSC_VIEWER_ASCII_INFO, "single", PETSC_TRUE));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscCall(DMDestroy(&dm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A DMDA's vector prints in the grid's order, whatever its precision and however often it is set from options. */
static PetscErrorCode NaturalOrder(void)
{
  DM           dm;
  Vec          v, copy;
  PetscScalar *values;
  PetscInt     n;
  char        *text[2];

  PetscFunctionBeginUser;
  PetscCall(CreateGrid(&dm));
  PetscCall(DMCreateGlobalVector(dm, &v));
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(VecGetArray(v, &values));
  for (PetscInt i = 0; i < n; i++) values[i] = (double)(i + 100 * TestRank);
  PetscCall(VecRestoreArray(v, &values));
  PetscCall(TestView((PetscObject)v, PETSC_VIEWER_ASCII_COMMON, &text[0]));
  PetscCall(VecSetFromOptions(v));
  PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_SINGLE));
  PetscCall(VecDuplicate(v, &copy));
  PetscCall(VecCopy(v, copy));
  PetscCall(TestView((PetscObject)copy, PETSC_VIEWER_ASCII_COMMON, &text[1]));
  Expect(TestRank || !strcmp(strstr(text[0], "\n0.\n"), strstr(text[1], "\n0.\n")), "the same order in:\n%s\n%s", text[0], text[1]);
  free(text[0]);
  free(text[1]);
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&copy));
  PetscCall(DMDestroy(&dm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* An MPI matrix on any number of ranks, preallocated before or after it is set from options, under a solver that is given no types */
static PetscErrorCode PreallocatedLate(void)
{
  PetscFunctionBeginUser;
  for (int late = 0; late < 2; late++) {
    Mat A;
    KSP ksp;

    PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
    PetscCall(MatSetSizes(A, 50, 50, PETSC_DETERMINE, PETSC_DETERMINE));
    PetscCall(MatSetType(A, MATMPIAIJ));
    PetscCall(late ? MatSetUp(A) : MatMPIAIJSetPreallocation(A, 1, NULL, 0, NULL));
    PetscCall(MatSetFromOptions(A));
    if (late) PetscCall(MatMPIAIJSetPreallocation(A, 1, NULL, 0, NULL));
    PetscCall(SetDiagonal(A));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
    PetscCall(KSPSetOperators(ksp, A, A));
    PetscCall(KSPSetUp(ksp));
    PetscCall(KSPDestroy(&ksp));
    PetscCall(FillAndExpectOurs(&A, "preallocation"));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The new type replaces a matrix that was set up without preallocation, and is then given some. */
static PetscErrorCode RebuiltAfterSetUp(void)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  PetscCall(MatSetSizes(A, 50, 50, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetType(A, MATAIJ));
  PetscCall(MatSetUp(A));
  PetscCall(MatSetType(A, TestMatType));
  PetscCall(MatSeqAIJSetPreallocation(A, 1, NULL));
  PetscCall(MatMPIAIJSetPreallocation(A, 1, NULL, 0, NULL));
  PetscCall(FillAndExpectOurs(&A, "preallocation after a change of type"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(PreallocatedLate),
                              CASE(RebuiltAfterSetUp),
                              CASE(SetTypeAndConvert),
                              CASE(WithoutPreallocation),
                              CASE(OptionsAgain),
                              CASE(VecTypeName),
                              CASE(OnDMs),
                              CASE(Views),
                              CASE(NaturalOrder),
                              {NULL}};
