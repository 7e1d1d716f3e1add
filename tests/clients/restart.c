/* Starts PETSc three times, and solves in each. Built with LINKED it calls the plugin's one function, and otherwise it is plain PETSc. */
#include <petscmxp.h>

static PetscErrorCode Solve(void)
{
  const PetscInt n = 300;
  PetscInt       first, end;
  PetscReal      error;
  Mat            A;
  Vec            x, b;
  KSP            ksp;

  PetscFunctionBeginUser;
  PetscCall(MatCreate(PETSC_COMM_WORLD, &A));
  PetscCall(MatSetSizes(A, PETSC_DECIDE, PETSC_DECIDE, n, n));
  PetscCall(MatSetFromOptions(A));
  PetscCall(MatSetUp(A));
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (PetscInt i = first; i < end; i++) {
    PetscCall(MatSetValue(A, i, i, 2.1 + 1e-3 * (PetscReal)i, INSERT_VALUES));
    for (PetscInt side = -1; side <= 1; side += 2) PetscCall(MatSetValue(A, i, (i + n + side) % n, -1, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecSet(x, 1));
  PetscCall(MatMult(A, x, b));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(VecShift(x, -1));
  PetscCall(VecNorm(x, NORM_INFINITY, &error));
  PetscCheck(error < 1e-9, PETSC_COMM_WORLD, PETSC_ERR_PLIB, "The solution is off by %g", (double)error);
  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  PetscCallMPI(MPI_Init(&argc, &argv));
  for (int i = 0; i < 3; i++) {
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
#if defined(LINKED)
    PetscCall(MXPInitializePackage());
#endif
    PetscCall(Solve());
    PetscCall(PetscFinalize());
  }
  return MPI_Finalize();
}
