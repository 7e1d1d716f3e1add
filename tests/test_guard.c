/* The guard: no false convergence, and a way up to fp64 when low precision fails */
#include "system.h"

static PetscErrorCode WidensAndRemembers(void)
{
  const struct {
    PetscReal    share, tolerance;
    MXPPrecision end;
    PetscInt     escalations;
  } cases[] = {
      {1e-5, 1e-6, MXP_PRECISION_SINGLE, 1},
      {1e-10, 1e-3, MXP_PRECISION_DOUBLE, 2},
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int c = 0; c < 2; c++) {
    PetscCall(SystemCreateNearlySingular(cases[c].share, &system));
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, cases[c].tolerance, MXP_PRECISION_HALF));
    FOR_BOTH(&system, side) PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_UNLIMITED, PETSC_CURRENT));
    for (int again = 0; again < 2; again++) {
      PetscCall(SystemSolve(&system, &o));
      Expect(o.stockReason > 0 && o.reason > 0 && o.residual <= cases[c].tolerance, "case %d: %s with residual %g", c, KSPConvergedReasons[o.reason],
             o.residual);
      Expect(o.info.matrix == cases[c].end && o.info.escalations == (again ? 0 : cases[c].escalations), "case %d ends in %s after %d moves", c,
             MXPPrecisions[o.info.matrix], (int)o.info.escalations);
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Only one rank's values are beyond half, and all ranks move on. */
static PetscErrorCode RangeOnOneRank(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  FOR_BOTH(&system, side) PetscCall(TestSetEntry(side->A, 0, 0, 1e20));
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-9, MXP_PRECISION_HALF));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.reason > 0 && o.residual <= 1e-9 && o.info.matrix == MXP_PRECISION_SINGLE && o.info.vectors == MXP_PRECISION_SINGLE, "residual %g in %s", o.residual,
         MXPPrecisions[o.info.matrix]);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* This shows too that the check of the residual can fail. */
static PetscErrorCode NotExact(void)
{
  System  system;
  Outcome o;
  Vec     r;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(MatMXPSetExact(system.ours.A, PETSC_FALSE));
  for (int fused = 0; fused < 2; fused++) {
    PetscReal rounded, size;

    PetscCall(SystemSetSolver(&system, fused ? KSPCG : KSPFCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-10, MXP_PRECISION_HALF));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(VecDuplicate(system.ours.b, &r));
    PetscCall(MatResidual(system.ours.A, system.ours.b, system.ours.x, r));
    PetscCall(VecNorm(r, NORM_2, &rounded));
    PetscCall(VecNorm(system.ours.b, NORM_2, &size));
    Expect(o.reason > 0 && rounded <= 1.01e-10 * size && o.residual > 1e-5, "the rounded system is solved, to %g, and the exact one is not, with %g",
           rounded / size, o.residual);
    PetscCall(VecDestroy(&r));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Unattainable(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-20, MXP_PRECISION_SINGLE));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.reason == o.stockReason && o.residual <= o.stockResidual && o.iterations <= 2 * o.stockIterations, "%s with residual %g after %d iterations",
         KSPConvergedReasons[o.reason], o.residual, (int)o.iterations);
  Expect(o.info.vectors == MXP_PRECISION_DOUBLE && strstr(o.info.why, "below what fp64 can attain"), "it ends in fp64, and says why: %s", o.info.why);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* From a huge guess, the recurrence of fp64 CG drifts from the true residual, and stock reports a tolerance that it has not met. */
static PetscErrorCode DriftInDouble(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-10, MXP_PRECISION_DOUBLE));
  FOR_BOTH(&system, side) {
    PetscCall(ProblemFill(side->x, 1));
    PetscCall(VecScale(side->x, 1e9));
    PetscCall(KSPSetInitialGuessNonzero(side->ksp, PETSC_TRUE));
    PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_UNLIMITED, PETSC_CURRENT));
  }
  PetscCall(SystemSolve(&system, &o));
  Expect(o.stockResidual > 1e-8 && o.reason > 0 && o.residual <= 1e-10, "the residual is %g, and stock's %g", o.residual, o.stockResidual);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode BelowLimit(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason, void *limit)
{
  *reason = norm <= *(PetscReal *)limit ? KSP_CONVERGED_ATOL : KSP_CONVERGED_ITERATING;
  return PETSC_SUCCESS;
}

/* A test of the user's is only believed on the true residual. In bfloat16 the recurrence is often too hopeful. */
static PetscErrorCode UsersTest(void)
{
  System    system;
  Outcome   o;
  PetscReal size, limit, reported;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(VecNorm(system.ours.b, NORM_2, &size));
  for (int i = 1; i <= 6; i++) {
    limit = size * pow(0.07, i);
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 0.5, MXP_PRECISION_BFLOAT16));
    PetscCall(KSPSetConvergenceTest(system.ours.ksp, BelowLimit, &limit, NULL));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(KSPGetResidualNorm(system.ours.ksp, &reported));
    Expect(o.reason == KSP_CONVERGED_ATOL && reported <= limit && fabs(o.residual * size / reported - 1) <= 1e-6, "it reports %g for %g, with the limit %g",
           reported, o.residual * size, limit);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On this small matrix single takes more iterations than fp64, which a limit just above stock's count does not allow. */
static PetscErrorCode TightLimit(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int guess = 0; guess < 2; guess++) {
    PetscCall(SystemCreateProblem("plane5", 2e-5, &system));
    PetscCall(SystemSetSolver(&system, KSPCG, PCNONE, KSP_NORM_UNPRECONDITIONED, 1e-10, MXP_PRECISION_SINGLE));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.iterations > o.stockIterations + 3, "single takes %d iterations, and stock %d", (int)o.iterations, (int)o.stockIterations);
    FOR_BOTH(&system, side) {
      PetscCall(VecSet(side->x, 1e-3));
      PetscCall(KSPSetInitialGuessNonzero(side->ksp, (PetscBool)guess));
      PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, o.stockIterations + 3));
    }
    PetscCall(SystemSolve(&system, &o));
    Expect(o.stockReason > 0 && o.reason > 0 && o.residual <= 1e-10 && o.info.escalations == 1, "%s with residual %g", KSPConvergedReasons[o.reason],
           o.residual);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A penalty row must not hide the others, however large it is. */
static PetscErrorCode Penalties(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int power = 30; power <= 180; power += 50) {
    PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
    FOR_BOTH(&system, side) {
      PetscCall(TestSetEntry(side->A, 0, 0, pow(10, power)));
      PetscCall(VecSetValue(side->b, 0, pow(10, power), INSERT_VALUES));
      PetscCall(VecAssemblyBegin(side->b));
      PetscCall(VecAssemblyEnd(side->b));
    }
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_PRECONDITIONED, 1e-9, MXP_PRECISION_SINGLE));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason == o.stockReason && o.residual <= 1e-9, "with a penalty of 1e%d, %s with residual %g", power, KSPConvergedReasons[o.reason], o.residual);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A program may write to its own array of values without telling PETSc. */
static PetscErrorCode UsersArrays(void)
{
  PetscInt    start[] = {0, 2, 4}, columns[] = {0, 1, 0, 1}, none[] = {0, 0, 0};
  PetscScalar values[] = {2.1, -1, -1, 2.1};
  Mat         A;
  Vec         x, b;
  KSP         ksp;
  PetscReal   largest;

  PetscFunctionBeginUser;
  if (TestRanks == 1) PetscCall(MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, 2, 2, start, columns, values, &A));
  else PetscCall(MatCreateMPIAIJWithSplitArrays(PETSC_COMM_WORLD, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, start, columns, values, none, none, values, &A));
  PetscCall(MatSetFromOptions(A));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecSet(b, 1));
  PetscCall(TestCreateSolver(A, KSPCG, PCNONE, KSP_NORM_DEFAULT, 1e-12, &ksp));
  for (int i = 0; i < 2; i++) {
    values[0] = values[3] = 2.1 + i;
    PetscCall(KSPSolve(ksp, b, x));
    PetscCall(VecMax(x, NULL, &largest));
    Expect(fabs(largest * (1.1 + i) - 1) <= 1e-11, "solve %d gives %g", i, largest);
  }
  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(TightLimit), CASE(Penalties),    CASE(UsersArrays),   CASE(WidensAndRemembers), CASE(RangeOnOneRank),
                              CASE(NotExact),   CASE(Unattainable), CASE(DriftInDouble), CASE(UsersTest),          {NULL}};
