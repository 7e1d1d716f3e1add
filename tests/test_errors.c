/* Errors name their cause and leave the user's data as they were. Run on one rank. */
#include "system.h"

static PetscErrorCode BadOptions(void)
{
  System  system;
  Outcome o;
  PC      pc;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_DEFAULT, 1e-8, MXP_PRECISION_SINGLE));
  PetscCall(PetscOptionsInsertString(NULL, "-mat_mxp_precision quad -ksp_mxp_precision fp8 -vec_mxp_precision octal"));
  ExpectError(MatSetFromOptions(system.ours.A), "quad");
  ExpectError(KSPSetFromOptions(system.ours.ksp), "fp8");
  ExpectError(VecSetFromOptions(system.ours.b), "octal");
  ExpectError(KSPMXPSetPrecision(system.ours.ksp, (MXPPrecision)17), "17 is not");
  PetscCall(PetscOptionsClearValue(NULL, "-mat_mxp_precision"));
  PetscCall(PetscOptionsClearValue(NULL, "-ksp_mxp_precision"));
  PetscCall(PetscOptionsClearValue(NULL, "-vec_mxp_precision"));
  PetscCall(PetscOptionsSetValue(NULL, "-pc_mxp_precision", "half,quarter"));
  ExpectError(KSPSetFromOptions(system.ours.ksp), "quarter");
  PetscCall(PetscOptionsClearValue(NULL, "-pc_mxp_precision"));
  PetscCall(KSPGetPC(system.ours.ksp, &pc));
  ExpectError(PCMXPSetPrecisions(pc, 0, NULL), "0 were given");
  ExpectError(PCMXPGetPC(pc, &pc), "PCSetType");
  PetscCall(SystemSolve(&system, &o));
  Expect(o.info.narrowIterations && o.residual <= 1e-8, "the objects still work");
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* No machine that the tests run on has both kinds of GPU. */
static PetscErrorCode MissingGPU(void)
{
  const PetscBool cuda = (PetscBool)!strcmp(TestMatType, MATMXPAIJHIPSPARSE);
  System          system;
  Outcome         o;
  Mat             A;
  Vec             v;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  ExpectError(MatSetType(system.stock.A, cuda ? MATMXPAIJCUSPARSE : MATMXPAIJHIPSPARSE), "-mat_type mxpaij");
  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  ExpectError(MatSetType(A, cuda ? MATMXPAIJCUSPARSE : MATMXPAIJHIPSPARSE), cuda ? "CUDA" : "HIP");
  PetscCall(VecCreate(PETSC_COMM_WORLD, &v));
  PetscCall(VecSetSizes(v, 5, 5));
  ExpectError(VecSetType(v, cuda ? VECMXPCUDA : VECMXPHIP), "-vec_type mxp ");
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_DEFAULT, 1e-8, MXP_PRECISION_SINGLE));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.stockResidual <= 1e-8, "the matrix is as it was");
  PetscCall(VecDestroy(&v));
  PetscCall(MatDestroy(&A));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ValuesBeforeType(void)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(MatCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, 5, 5, 5, 5, &A));
  PetscCall(MatSetValue(A, 0, 0, 1, INSERT_VALUES));
  ExpectError(MatSetType(A, TestMatType), "not assembled");
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WrongSize(void)
{
  System  system;
  Outcome o;
  Vec     b, x;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(SystemSetSolver(&system, KSPCG, PCNONE, KSP_NORM_DEFAULT, 1e-8, MXP_PRECISION_SINGLE));
  PetscCall(SystemSolve(&system, &o));
  PetscCall(VecCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, 7, 7, &b));
  PetscCall(VecDuplicate(b, &x));
  ExpectError(KSPSolve(system.ours.ksp, b, x), "Incompatible vector");
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&x));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock GPU code takes a vector's array without asking its type. */
static PetscErrorCode StockGPUArray(void)
{
  PetscFunctionBeginUser;
#if PetscDefined(HAVE_CUDA)
  if (!strcmp(TestVecType, VECMXPCUDA)) {
    Vec          v;
    PetscScalar *array;
    PetscReal    norm;

    PetscCall(VecCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, 100, 100, &v));
    PetscCall(VecMXPSetPrecision(v, MXP_PRECISION_SINGLE));
    ExpectError(VecCUDAGetArrayRead(v, (const PetscScalar **)&array), "");
    ExpectError(VecNorm(v, NORM_2, &norm), "VecCUDAGetArray");
    PetscCall(VecDestroy(&v));
  }
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(BadOptions), CASE(MissingGPU), CASE(ValuesBeforeType), CASE(WrongSize), CASE(StockGPUArray), {NULL}};
