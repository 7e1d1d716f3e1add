/* PETSc's ILU and ICC run only when a program needs them, and then on the matrix as it was at the setup. */
#include "system.h"

/* By PETSc, since the last call */
static PetscErrorCode CountFactorisations(int *count)
{
  const char *const names[] = {"MatLUFactorNum", "MatCholFctrNum"};
  static int        before;

  PetscFunctionBeginUser;
  *count = -before;
  for (int i = 0; i < 2; i++) {
    PetscLogEvent      event;
    PetscEventPerfInfo info;

    PetscCall(PetscLogEventGetId(names[i], &event));
    PetscCall(PetscLogEventGetPerfInfo(PETSC_DETERMINE, event, &info));
    *count += info.count;
  }
  before += *count;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Solves on both sides. PETSc must have factored so often for ours. */
static PetscErrorCode Solve(System *system, int expected)
{
  KSPConvergedReason reason[2];
  PetscInt           iterations[2];
  PetscReal          residual;
  int                count;

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  FOR_BOTH(system, side) {
    PetscCall(CountFactorisations(&count));
    PetscCall(KSPSolve(side->ksp, side->b, side->x));
    PetscCall(KSPGetConvergedReason(side->ksp, &reason[side == &system->ours]));
    PetscCall(KSPGetIterationNumber(side->ksp, &iterations[side == &system->ours]));
  }
  PetscCall(CountFactorisations(&count));
  PetscCall(TestResidual(system->stock.A, system->stock.ksp, system->ours.b, system->ours.x, &residual));
  Expect(reason[1] == reason[0] && (reason[0] < 0 || residual <= 1e-9) && PetscAbsInt(iterations[1] - iterations[0]) <= 1 + iterations[0] / 20 &&
             count == expected,
         "%s: %s after %d iterations and %d factorisations, and stock %s after %d", system->text, KSPConvergedReasons[reason[1]], (int)iterations[1], count,
         KSPConvergedReasons[reason[0]], (int)iterations[0]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetFactors(System *system, PCType type, const char more[])
{
  if (TestRanks == 1) return SystemSetOptions(system, "-ksp_type gmres -pc_mxp_precision single -pc_type %s %s", type, more);
  return SystemSetOptions(system, "-ksp_type gmres -pc_mxp_precision single -pc_type bjacobi -sub_pc_type %s %s", type, more);
}

static PetscErrorCode Unused(void)
{
  const char *options[] = {"-pc_type bjacobi -sub_pc_type icc", "-ksp_type bcgs -pc_type asm", "-pc_type icc", "-ksp_type gmres -pc_type ilu"};
  System      system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 2, &system));
  for (int i = 0; i < (TestRanks == 1 ? 4 : 2); i++) {
    PetscCall(SystemSetOptions(&system, "-pc_mxp_precision single %s", options[i]));
    PetscCall(Solve(&system, 0));
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 0.1));
    PetscCall(Solve(&system, 0));
    FOR_BOTH(&system, side) {
      PetscCall(KSPReset(side->ksp));
      PetscCall(KSPSetOperators(side->ksp, side->A, side->A));
    }
    PetscCall(Solve(&system, 0));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Use(const Side *side, int how)
{
  PC  pc;
  Mat factors;

  PetscFunctionBeginUser;
  PetscCall(KSPGetPC(side->ksp, &pc));
  if (how < 2) PetscFunctionReturn((how ? PCApplyTranspose : PCApply)(pc, side->b, side->x));
  PetscCall(PCFactorGetMatrix(pc, &factors));
  PetscCall(MatSolve(factors, side->b, side->x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Also after the matrix has changed under factors that are reused */
static PetscErrorCode Used(void)
{
  System    system;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("convection7", 1e-4, &system));
  for (int i = 0; i < (TestRanks == 1 ? 6 : 4); i++) {
    PetscCall(SetFactors(&system, PCILU, "-ksp_reuse_preconditioner"));
    PetscCall(Solve(&system, 0));
    FOR_BOTH(&system, side) {
      if (i % 2) PetscCall(MatShift(side->A, 3));
      PetscCall(Use(side, i / 2));
    }
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    Expect(distance < 1e-13, "use %d is %g from stock's", i, distance);
    PetscCall(Solve(&system, 0));
    FOR_BOTH(&system, side) {
      PetscCall(KSPSetReusePreconditioner(side->ksp, PETSC_FALSE));
      PetscCall(MatScale(side->A, 2));
    }
    PetscCall(Solve(&system, 1));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Where PETSc's factors are not the plain ones. PETSc on a GPU neither shifts nor reads the triangle that it does on the host. */
static PetscErrorCode OtherFactors(void)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(9, 1, &system));
  PetscCall(SetFactors(&system, PCILU, "-pc_factor_levels 1 -sub_pc_factor_levels 1"));
  PetscCall(Solve(&system, 1));
  PetscCall(SetFactors(&system, PCILU, "-pc_factor_mat_ordering_type rcm -sub_pc_factor_mat_ordering_type rcm"));
  PetscCall(Solve(&system, 1));
  if (TestRanks == 1 && !strcmp(TestMatType, MATMXPAIJ)) {
    FOR_BOTH(&system, side) PetscCall(TestSetEntry(side->A, 1, 0, -0.01));
    PetscCall(SetFactors(&system, PCICC, ""));
    PetscCall(Solve(&system, 1));
    FOR_BOTH(&system, side) PetscCall(TestSetEntry(side->A, 0, 0, 1e-15));
    PetscCall(SetFactors(&system, PCILU, "-pc_factor_shift_type nonzero -pc_factor_shift_amount 1"));
    PetscCall(Solve(&system, 1));
    PetscCall(SetFactors(&system, PCILU, ""));
    PetscCall(Solve(&system, 1));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The factors outlast an operator of another type, and say whose they are. */
static PetscErrorCode OtherOperator(void)
{
  System        system;
  PetscReal     distance;
  MatSolverType solver;
  PC            pc;

  PetscFunctionBeginUser;
  if (TestRanks > 1) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(SystemCreateOnGrid(9, 1, &system));
  PetscCall(SetFactors(&system, PCILU, "-ksp_reuse_preconditioner"));
  PetscCall(Solve(&system, 0));
  FOR_BOTH(&system, side) {
    Mat shell;

    PetscCall(MatCreateTranspose(side->A, &shell));
    PetscCall(KSPSetOperators(side->ksp, shell, shell));
    PetscCall(MatDestroy(&shell));
    PetscCall(KSPGetPC(side->ksp, &pc));
    PetscCall(PCFactorGetMatSolverType(pc, &solver));
    Expect(solver, "the factors have no solver type");
    PetscCall(Use(side, 0));
  }
  PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
  Expect(distance < 1e-13, "they are %g from stock's", distance);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Unused), CASE(Used), CASE(OtherFactors), CASE(OtherOperator), {NULL}};
