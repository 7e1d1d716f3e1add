/* Solves with the vectors and matrices that finite-element codes bring: ghosted, nested, cut out of others, and on arrays of their own. */
#include "system.h"

#define NARROW "-ksp_mxp_precision single -pc_mxp_precision single "

/* A fused loop, one around PETSc's preconditioner, one around a stage, and PETSc's own */
static const char *const solvers[] = {"-pc_type jacobi", "-ksp_type gmres -pc_type bjacobi", REAL_SCALARS ? "-pc_type gamg" : "-pc_type pbjacobi",
                                      REAL_SCALARS ? "-ksp_type gcr -pc_type asm" : "-ksp_type gcr -pc_type pbjacobi"};

static PetscErrorCode Solve(System *system, Vec b, Vec x)
{
  KSP        ksp = system->ours.ksp;
  KSPMXPInfo info;
  PetscReal  residual;

  PetscFunctionBeginUser;
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(KSPMXPGetInfo(ksp, &info));
  PetscCall(TestResidual(system->stock.A, ksp, b, x, &residual));
  Expect(residual <= 1e-9 && (info.narrowIterations || info.preconditioner == MXP_PRECISION_SINGLE), "%s: the residual is %g after %d narrow iterations",
         system->text, residual, (int)info.narrowIterations);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The ghost is the first entry of the next rank. With an array, or on one rank, where PETSc cannot convert it, the vector stays the host's. */
static PetscErrorCode CreateGhosted(Mat A, PetscScalar *array, Vec *v)
{
  PetscInt first, end, rows;
  VecType  type;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  PetscCall(MatGetSize(A, &rows, NULL));
  PetscCall(VecCreateGhostWithArray(PETSC_COMM_WORLD, end - first, rows, 1, (PetscInt[]){end % rows}, array, v));
  PetscCall(MatGetVecType(A, &type));
  if (!array && TestRanks > 1) PetscCall(VecSetType(*v, type));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckGhost(Vec x)
{
  const PetscScalar *values;
  PetscScalar        next;
  PetscInt           n;
  Vec                local;

  PetscFunctionBeginUser;
  PetscCall(VecGhostUpdateBegin(x, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecGhostUpdateEnd(x, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecGetLocalSize(x, &n));
  PetscCall(VecGhostGetLocalForm(x, &local));
  Expect(local, "the vector has kept its ghosts");
  PetscCall(VecGetArrayRead(local, &values));
  PetscCallMPI(MPI_Sendrecv(values, 1, MPIU_SCALAR, (TestRank + TestRanks - 1) % TestRanks, 0, &next, 1, MPIU_SCALAR, (TestRank + 1) % TestRanks, 0,
                            PETSC_COMM_WORLD, MPI_STATUS_IGNORE));
  Expect(next != 0 && values[n] == next, "the local form has the solution, with its ghost");
  PetscCall(VecRestoreArrayRead(local, &values));
  PetscCall(VecGhostRestoreLocalForm(x, &local));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Ghosted(void)
{
  System       system;
  PetscScalar *array;
  PetscInt     n;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 6e-5, &system));
  PetscCall(MatGetLocalSize(system.ours.A, &n, NULL));
  PetscCall(PetscCalloc1(n + 1, &array));
  for (size_t i = 0; i < 2 * PETSC_STATIC_ARRAY_LENGTH(solvers); i++) {
    Vec x, b;

    PetscCall(SystemSetOptions(&system, NARROW "%s", solvers[i / 2]));
    PetscCall(CreateGhosted(system.ours.A, i % 2 ? array : NULL, &x));
    PetscCall(VecDuplicate(x, &b));
    for (int seed = 0; seed < 2; seed++) {
      PetscCall(ProblemFill(b, seed));
      PetscCall(Solve(&system, b, x));
      PetscCall(CheckGhost(x));
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
  }
  PetscCall(PetscFree(array));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each solve reads and writes other arrays, through the same two vectors. */
static PetscErrorCode Placed(void)
{
  System       system;
  Side        *ours = &system.ours;
  PetscScalar *arrays;
  PetscInt     n;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 6e-5, &system));
  PetscCall(MatGetLocalSize(ours->A, &n, NULL));
  PetscCall(PetscCalloc1(4 * n, &arrays));
  for (size_t i = 0; i < 2 * PETSC_STATIC_ARRAY_LENGTH(solvers); i++) {
    PetscScalar *b = arrays + 2 * (i % 2) * n, *x = b + n;
    PetscReal    residual;

    if (i % 2 == 0) PetscCall(SystemSetOptions(&system, NARROW "%s", solvers[i / 2]));
    for (PetscInt k = 0; k < n; k++) b[k] = ProblemNoise(i * n + k);
    PetscCall(VecPlaceArray(ours->b, b));
    PetscCall(VecPlaceArray(ours->x, x));
    PetscCall(Solve(&system, ours->b, ours->x));
    PetscCall(VecResetArray(ours->b));
    PetscCall(VecResetArray(ours->x));
    PetscCall(VecPlaceArray(system.stock.b, b));
    PetscCall(VecPlaceArray(system.stock.x, x));
    PetscCall(TestResidual(system.stock.A, ours->ksp, system.stock.b, system.stock.x, &residual));
    Expect(residual <= 1e-9, "%s: the arrays hold a residual of %g", system.text, residual);
    PetscCall(VecResetArray(system.stock.b));
    PetscCall(VecResetArray(system.stock.x));
  }
  PetscCall(PetscFree(arrays));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the even and the odd rows of each rank */
static PetscErrorCode CreateNest(Mat A, IS half[2], Mat *nest)
{
  Mat      blocks[4];
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (int i = 0; i < 2; i++) PetscCall(ISCreateStride(PETSC_COMM_WORLD, (end - first + 1 - i) / 2, first + i, 2, &half[i]));
  for (int i = 0; i < 4; i++) PetscCall(MatCreateSubMatrix(A, half[i / 2], half[i % 2], MAT_INITIAL_MATRIX, &blocks[i]));
  PetscCall(MatCreateNest(PETSC_COMM_WORLD, 2, half, 2, half, blocks, nest));
  for (int i = 0; i < 4; i++) PetscCall(MatDestroy(&blocks[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Blocks that are cut out of one of our matrices are ours, and their solves run narrow within the nest's. */
static PetscErrorCode Nested(void)
{
  const char *const splits[] = {"additive", "multiplicative", "schur -pc_fieldsplit_schur_precondition selfp"};
  System            system;
  Side             *ours = &system.ours;
  IS                half[2];
  Mat               nest;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 6e-5, &system));
  PetscCall(CreateNest(ours->A, half, &nest));
  PetscCall(MatSetFromOptions(nest));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(splits); i++) {
    KSP       *inner;
    KSPMXPInfo info;
    PC         pc;
    PetscReal  residual;

    PetscCall(SystemSetOptions(&system,
                               "-ksp_type fgmres -pc_type fieldsplit -pc_fieldsplit_type %s -fieldsplit_0_ksp_type cg -fieldsplit_0_pc_type jacobi "
                               "-fieldsplit_0_ksp_mxp_precision single -fieldsplit_1_ksp_max_it 5 -fieldsplit_1_pc_type jacobi",
                               splits[i]));
    PetscCall(KSPSetOperators(ours->ksp, nest, nest));
    PetscCall(KSPGetPC(ours->ksp, &pc));
    for (int k = 0; k < 2; k++) PetscCall(PCFieldSplitSetIS(pc, NULL, half[k]));
    PetscCall(KSPSolve(ours->ksp, ours->b, ours->x));
    PetscCall(TestResidual(system.stock.A, ours->ksp, ours->b, ours->x, &residual));
    PetscCall(PCFieldSplitGetSubKSP(pc, NULL, &inner));
    PetscCall(KSPMXPGetInfo(inner[0], &info));
    PetscCall(PetscFree(inner));
    Expect(residual <= 1e-9 && info.narrowIterations, "%s: the residual is %g, with %d narrow iterations", splits[i], residual, (int)info.narrowIterations);
  }
  for (int k = 0; k < 2; k++) PetscCall(ISDestroy(&half[k]));
  PetscCall(MatDestroy(&nest));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A vector of two parts, which has no array of its own */
static PetscErrorCode NestedVectors(void)
{
  const KSPType methods[] = {KSPCG, KSPGMRES, KSPBCGS};
  System        system;
  Vec           parts[2], b, x;
  PetscInt      n;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 6e-5, &system));
  PetscCall(MatGetLocalSize(system.ours.A, &n, NULL));
  for (int i = 0; i < 2; i++) {
    PetscCall(VecCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, (n + i) / 2, PETSC_DETERMINE, &parts[i]));
    PetscCall(ProblemFill(parts[i], i));
  }
  PetscCall(VecCreateNest(PETSC_COMM_WORLD, 2, NULL, parts, &b));
  PetscCall(VecDuplicate(b, &x));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(methods); i++) {
    PetscCall(SystemSetOptions(&system, NARROW "-pc_type jacobi -ksp_type %s", methods[i]));
    PetscCall(Solve(&system, b, x));
  }
  for (int i = 0; i < 2; i++) PetscCall(VecDestroy(&parts[i]));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&x));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A program that reads its command line again keeps its ghosts and its matrix-free operators. */
static PetscErrorCode OptionsAgain(void)
{
  Mat       A, shell;
  Vec       x;
  VecType   type;
  PetscBool kept;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-vec_type", TestVecType));
  PetscCall(PetscOptionsSetValue(NULL, "-mat_type", TestMatType));
  PetscCall(TestProblem("diffusion7", 6e-5, NULL, &A));
  PetscCall(CreateGhosted(A, NULL, &x));
  if (TestRanks > 1) PetscCall(VecSetFromOptions(x));
  PetscCall(ProblemFill(x, 1));
  PetscCall(CheckGhost(x));
  PetscCall(VecDestroy(&x));
  PetscCall(VecCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, 3, PETSC_DETERMINE, &x));
  PetscCall(VecMXPGetType(x, &type));
  PetscCall(MatCreateShell(PETSC_COMM_WORLD, 3, 3, PETSC_DETERMINE, PETSC_DETERMINE, NULL, &shell));
  PetscCall(MatSetFromOptions(shell));
  PetscCall(PetscObjectTypeCompare((PetscObject)shell, MATSHELL, &kept));
  Expect(type && kept, "the vector is the plugin's, and the shell is still one");
  PetscCall(MatDestroy(&shell));
  PetscCall(MatDestroy(&A));
  PetscCall(VecDestroy(&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Ghosted), CASE(Placed), CASE(Nested), CASE(NestedVectors), CASE(OptionsAgain), {NULL}};
