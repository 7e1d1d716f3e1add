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
