static const char help[] = "Solves a diffusion problem on an n by n by n grid. This is plain PETSc: options alone bring in the plugin.\n\
  -n 100          points on a side\n\
  -stock_matrix   do not set the matrix from options, as some programs do not\n\n";

#include <petscksp.h>

/* Of the face between two points */
static PetscScalar Conductivity(PetscInt i, PetscInt j)
{
  return 1.5 + PetscSinReal(1e-3 * (PetscReal)(i + j));
}

static PetscErrorCode Assemble(Mat A, PetscInt n)
{
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(MatSeqAIJSetPreallocation(A, 7, NULL));
  PetscCall(MatMPIAIJSetPreallocation(A, 7, NULL, 6, NULL));
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    PetscScalar diagonal = 0;

    for (PetscInt stride = 1; stride <= n * n; stride *= n) {
      for (PetscInt side = -1; side <= 1; side += 2) {
        const PetscInt column = row + side * stride, position = row / stride % n + side;

        diagonal += Conductivity(row, column);
        if (position >= 0 && position < n) PetscCall(MatSetValue(A, row, column, -Conductivity(row, column), INSERT_VALUES));
      }
    }
    PetscCall(MatSetValue(A, row, row, diagonal, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  PetscInt  n     = 100, iterations;
  PetscBool stock = PETSC_FALSE;
  PetscReal size, residual;
  Mat       A;
  Vec       x, b, r;
  KSP       ksp;

  PetscFunctionBeginUser;
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-n", &n, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-stock_matrix", &stock, NULL));
  PetscCheck(n > 1, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE, "-n must be at least 2");

  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  PetscCall(MatSetSizes(A, PETSC_DECIDE, PETSC_DECIDE, n * n * n, n * n * n));
  PetscCall(stock ? MatSetType(A, MATAIJ) : MatSetFromOptions(A));
  PetscCall(Assemble(A, n));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecSet(b, 1));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetNormType(ksp, KSP_NORM_UNPRECONDITIONED));
  PetscCall(KSPSetTolerances(ksp, 1e-8, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));

  PetscCall(VecDuplicate(b, &r));
  PetscCall(MatResidual(A, b, x, r));
  PetscCall(VecNorm(r, NORM_2, &residual));
  PetscCall(VecNorm(b, NORM_2, &size));
  PetscCall(KSPGetIterationNumber(ksp, &iterations));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%" PetscInt_FMT " iterations, relative residual %g\n", iterations, (double)(residual / size)));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&r));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscCall(PetscFinalize());
  return 0;
}
