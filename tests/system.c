#include "system.h"

PetscErrorCode SystemCreate(Mat reference, System *system)
{
  PetscFunctionBeginUser;
  *system = (System){.stock.A = reference};
  PetscCall(TestOurs(reference, &system->ours.A));
  FOR_BOTH(system, side) {
    PetscCall(MatCreateVecs(side->A, &side->x, &side->b));
    PetscCall(ProblemFill(side->b, 0));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemCreateProblem(const char name[], PetscReal scale, System *system)
{
  Mat reference;

  PetscFunctionBeginUser;
  PetscCall(TestProblem(name, scale, &reference, NULL));
  PetscCall(SystemCreate(reference, system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemCreateNearlySingular(PetscReal share, System *system)
{
  Mat         A;
  KSP         ksp;
  Vec         v, w;
  PetscScalar smallest;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion7", 3e-5, &A, NULL));
  PetscCall(MatCreateVecs(A, &v, &w));
  PetscCall(VecSet(v, 1));
  PetscCall(TestCreateSolver(A, KSPCG, PCJACOBI, KSP_NORM_DEFAULT, 1e-12, &ksp));
  for (int i = 0; i < 150; i++) {
    PetscCall(KSPSolve(ksp, v, v));
    PetscCall(VecNormalize(v, NULL));
  }
  PetscCall(MatMult(A, v, w));
  PetscCall(VecDot(v, w, &smallest));
  PetscCall(MatShift(A, (share - 1) * smallest));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&w));
  PetscCall(SystemCreate(A, system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemCreateOnLastRank(const char name[], PetscReal scale, System *system)
{
  Mat      whole, moved;
  IS       rows;
  PetscInt n;

  PetscFunctionBeginUser;
  PetscCall(TestProblem(name, scale, &whole, NULL));
  PetscCall(MatGetSize(whole, &n, NULL));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, TestRank == TestRanks - 1 ? n : 0, 0, 1, &rows));
  PetscCall(MatCreateSubMatrix(whole, rows, rows, MAT_INITIAL_MATRIX, &moved));
  PetscCall(SystemCreate(moved, system));
  PetscCall(ISDestroy(&rows));
  PetscCall(MatDestroy(&whole));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemUseHostVectors(System *system)
{
  PetscFunctionBeginUser;
  PetscCall(VecDestroy(&system->ours.b));
  PetscCall(VecDestroy(&system->ours.x));
  PetscCall(TestHostCopy(system->stock.b, &system->ours.b));
  PetscCall(TestHostCopy(system->stock.x, &system->ours.x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemSetSolver(System *system, KSPType type, PCType pc, KSPNormType norm, PetscReal tolerance, MXPPrecision precision)
{
  PetscFunctionBeginUser;
  FOR_BOTH(system, side) {
    PetscCall(KSPDestroy(&side->ksp));
    PetscCall(TestCreateSolver(side->A, type, pc, norm, tolerance, &side->ksp));
  }
  PetscCall(MatMXPSetPrecision(system->ours.A, precision));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Solve(Mat reference, const Side *side, KSPConvergedReason *reason, PetscInt *iterations, PetscReal *residual)
{
  PetscFunctionBeginUser;
  PetscCall(KSPSolve(side->ksp, side->b, side->x));
  PetscCall(KSPGetConvergedReason(side->ksp, reason));
  PetscCall(KSPGetIterationNumber(side->ksp, iterations));
  PetscCall(TestResidual(reference, side->ksp, side->b, side->x, residual));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemSolve(System *system, Outcome *outcome)
{
  PetscFunctionBeginUser;
  PetscCall(Solve(system->stock.A, &system->stock, &outcome->stockReason, &outcome->stockIterations, &outcome->stockResidual));
  PetscCall(Solve(system->stock.A, &system->ours, &outcome->reason, &outcome->iterations, &outcome->residual));
  PetscCall(KSPMXPGetInfo(system->ours.ksp, &outcome->info));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemDestroy(System *system)
{
  PetscFunctionBeginUser;
  FOR_BOTH(system, side) {
    PetscCall(KSPDestroy(&side->ksp));
    PetscCall(VecDestroy(&side->x));
    PetscCall(VecDestroy(&side->b));
    PetscCall(MatDestroy(&side->A));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
