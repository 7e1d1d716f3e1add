/* Fused CG behaves as stock CG does, and runs narrow. */
#include "system.h"

#define TOLERANCE 1e-10

static const KSPNormType  norms[]      = {KSP_NORM_PRECONDITIONED, KSP_NORM_UNPRECONDITIONED, KSP_NORM_NATURAL};
static const MXPPrecision precisions[] = {MXP_PRECISION_DOUBLE, MXP_PRECISION_SINGLE, MXP_PRECISION_HALF};

static PetscErrorCode Create(PCType pc, KSPNormType norm, MXPPrecision precision, System *system)
{
  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, system));
  PetscCall(SystemSetSolver(system, KSPCG, pc, norm, TOLERANCE, precision));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The tolerance is met on the true residual, in the precision that was asked for, and at little cost in iterations. */
static PetscErrorCode ExpectSolved(System *system, MXPPrecision precision, const char what[])
{
  const PetscReal allowed = precision == MXP_PRECISION_DOUBLE ? 1.03 : precision == MXP_PRECISION_SINGLE ? 1.2 : 1.6;
  Outcome         o;

  PetscFunctionBeginUser;
  PetscCall(SystemSolve(system, &o));
  Expect(o.reason == KSP_CONVERGED_RTOL && o.residual <= TOLERANCE, "%s in %s: %s with residual %g", what, MXPPrecisions[precision],
         KSPConvergedReasons[o.reason], o.residual);
  Expect(o.info.fused && o.info.matrix == precision && !o.info.escalations, "%s stays in %s: %s", what, MXPPrecisions[precision], o.info.why);
  Expect(o.info.narrowIterations == (precision == MXP_PRECISION_DOUBLE ? 0 : o.iterations), "%s runs narrow", what);
  Expect(o.iterations <= allowed * o.stockIterations + 1, "%s in %s takes %d iterations, and stock %d", what, MXPPrecisions[precision], (int)o.iterations,
         (int)o.stockIterations);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NormsAndGuesses(void)
{
  System system;

  PetscFunctionBeginUser;
  for (int i = 0; i < 3 * 3 * 2; i++) {
    const PetscBool guess = (PetscBool)(i % 3 == i / 3 % 3);

    PetscCall(Create(i / 9 ? PCNONE : PCJACOBI, norms[i % 3], precisions[i / 3 % 3], &system));
    FOR_BOTH(&system, side) {
      PetscCall(ProblemFill(side->x, 1));
      PetscCall(KSPSetInitialGuessNonzero(side->ksp, guess));
    }
    PetscCall(ExpectSolved(&system, precisions[i / 3 % 3], KSPNormTypes[norms[i % 3]]));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Problems(void)
{
  const char *names[] = {"diffusion27", "elasticity", "cloud", "coupled4"};
  System      system;

  PetscFunctionBeginUser;
  for (int p = 0; p < 4; p++) {
    PetscCall(SystemCreateProblem(names[p], 1e-3, &system));
    for (int i = 1; i < 3; i++) {
      PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, TOLERANCE, precisions[i]));
      PetscCall(ExpectSolved(&system, precisions[i], names[p]));
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Auto is double on a small problem, and single on a large one. */
static PetscErrorCode Auto(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int large = 0; large < 2; large++) {
    PetscCall(SystemCreateProblem("diffusion27", !large ? 2e-4 : TestRanks * (strcmp(TestMatType, MATMXPAIJ) ? 2.2e-2 : 5e-3), &system));
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-3, MXP_PRECISION_AUTO));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.info.fused && o.residual <= 1e-3 && o.info.vectors == (large ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE), "auto chose %s",
           MXPPrecisions[o.info.vectors]);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a CPU, auto leaves a scale-free graph to stock, but not a mesh that is only badly ordered. */
static PetscErrorCode ScaleFree(void)
{
  System    system;
  Outcome   o;
  PetscBool separate;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsHasName(NULL, NULL, "-mxp_host_separate", &separate));
  for (int hubs = 0; hubs < (TestRanks == 1 ? 2 : 1); hubs++) { /* several ranks each hold only part of a hub */
    PetscCall(SystemCreateProblem(hubs ? "powerlaw" : "shuffled7", hubs ? 1e-2 : 2e-4, &system));
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-6, MXP_PRECISION_AUTO));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.residual <= 1e-6 && o.info.fused == (!hubs || separate || strcmp(TestMatType, MATMXPAIJ) != 0), "it ran as it did because %s", o.info.why);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A Neumann problem. With a scaling, the null vector is not constant. */
static PetscErrorCode MakeSingular(Side *side, PetscBool scaled)
{
  MatNullSpace space;
  Vec          v, diagonal;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(side->A, &v, &diagonal));
  PetscCall(VecSet(v, -1));
  PetscCall(MatMult(side->A, v, diagonal));
  PetscCall(MatDiagonalSet(side->A, diagonal, ADD_VALUES));
  if (scaled) {
    PetscCall(ProblemFill(v, 2));
    PetscCall(VecShift(v, 1));
    PetscCall(MatDiagonalScale(side->A, v, v));
    PetscCall(VecReciprocal(v));
    PetscCall(VecNormalize(v, NULL));
  }
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, (PetscBool)!scaled, scaled, &v, &space));
  PetscCall(MatSetNullSpace(side->A, space));
  PetscCall(MatNullSpaceRemove(space, side->b));
  PetscCall(MatNullSpaceDestroy(&space));
  PetscCall(VecDestroy(&v));
  PetscCall(VecDestroy(&diagonal));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NullSpaces(void)
{
  System    system;
  PetscReal distance;

  PetscFunctionBeginUser;
  for (int i = 0; i < 6; i++) {
    PetscCall(Create(i == 4 ? PCNONE : PCJACOBI, norms[i % 3], precisions[i / 2], &system));
    FOR_BOTH(&system, side) PetscCall(MakeSingular(side, (PetscBool)(i % 2 && i < 5)));
    PetscCall(ExpectSolved(&system, precisions[i / 2], "a singular system"));
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    Expect(distance <= 1e-7, "the solution has no part in the null space: %g", distance);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The right-hand side is mostly in the null space, and only the rest of it can be solved for. */
static PetscErrorCode Inconsistent(void)
{
  System    system;
  Outcome   o;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(Create(PCNONE, KSP_NORM_PRECONDITIONED, MXP_PRECISION_SINGLE, &system));
  FOR_BOTH(&system, side) {
    PetscCall(MakeSingular(side, PETSC_FALSE));
    PetscCall(VecShift(side->b, 30));
    PetscCall(KSPSetTolerances(side->ksp, 1e-5, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
  }
  PetscCall(SystemSolve(&system, &o));
  PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
  Expect(o.reason > 0 && o.iterations <= 1.5 * o.stockIterations && distance <= 1e-3, "%d iterations, and stock %d", (int)o.iterations, (int)o.stockIterations);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A fixed number of steps gives stock's iterate, residual and objective. */
static PetscErrorCode FixedSteps(void)
{
  System    system;
  Outcome   o;
  Vec       r[2];
  PetscReal distance, objective[2] = {1, 1};

  PetscFunctionBeginUser;
  for (int none = 0; none < 2; none++) {
    PetscCall(Create(PCJACOBI, none ? KSP_NORM_NONE : KSP_NORM_DEFAULT, MXP_PRECISION_SINGLE, &system));
    FOR_BOTH(&system, side) {
      PC pc;

      PetscCall(MatSetOption(side->A, MAT_SPD, PETSC_TRUE)); /* or PETSc's l1 Jacobi reads a stale array of a GPU vector */
      PetscCall(KSPGetPC(side->ksp, &pc));
      PetscCall(PCJacobiSetType(pc, (PCJacobiType)none)); /* the second is l1, or in an old PETSc the largest entry */
      PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, 19));
      PetscCall(KSPSetFromOptions(side->ksp));
    }
    PetscCall(SystemSolve(&system, &o));
    Expect(o.info.narrowIterations == 19 && o.iterations == 19 && o.reason == o.stockReason, "%s after %d iterations", KSPConvergedReasons[o.reason],
           (int)o.iterations);
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    Expect(distance <= 1e-6 && distance > 1e-12, "the iterate is stock's, to single precision: %g", distance);
    FOR_BOTH(&system, side) {
      PetscCall(VecCopy(side->x, side->b)); /* as a solve in place does */
      PetscCall(KSPBuildResidual(side->ksp, NULL, NULL, &r[side == &system.ours]));
      if (SINCE(21)) PetscCall(KSPCGGetObjFcn(side->ksp, &objective[side == &system.ours]));
    }
    PetscCall(TestDistance(r[1], r[0], &distance));
    Expect(distance <= 1e-4 && fabs(objective[1] / objective[0] - 1) <= 1e-7, "the residual and the objective are stock's");
    PetscCall(VecDestroy(&r[0]));
    PetscCall(VecDestroy(&r[1]));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  System  *system;
  PetscInt calls;
} Watch;

/* The solution that a monitor sees is in fp64, and has the residual that it is told. The last leg may drift by a twentieth of the tolerance. */
static PetscErrorCode Monitor(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  Watch       *watch = context;
  Vec          x;
  MXPPrecision precision;
  PetscReal    relative, size;

  PetscFunctionBeginUser;
  Expect(iteration == watch->calls++, "iterations are numbered in order");
  PetscCall(KSPBuildSolution(ksp, NULL, &x));
  PetscCall(VecMXPGetPrecision(x, &precision));
  PetscCall(TestResidual(watch->system->stock.A, ksp, watch->system->ours.b, x, &relative));
  PetscCall(VecNorm(watch->system->ours.b, NORM_2, &size));
  Expect(precision == MXP_PRECISION_DOUBLE && fabs(relative * size - norm) <= 1e-3 * norm + 0.05 * TOLERANCE * size, "iteration %d reports %g for %g",
         (int)iteration, norm, relative * size);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Watching, repeating, and scaling by powers of two change no bit. */
static PetscErrorCode SameBits(void)
{
  System           system;
  Side            *ours  = &system.ours;
  Watch            watch = {&system, 0};
  Outcome          o;
  Vec              first;
  const PetscReal *history[2];
  PetscInt         length;
  PetscReal        distance;

  PetscFunctionBeginUser;
  PetscCall(Create(PCJACOBI, KSP_NORM_UNPRECONDITIONED, MXP_PRECISION_SINGLE, &system));
  FOR_BOTH(&system, side) PetscCall(KSPSetResidualHistory(side->ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
  PetscCall(SystemSolve(&system, &o));
  FOR_BOTH(&system, side) PetscCall(KSPGetResidualHistory(side->ksp, &history[side == ours], &length));
  Expect(length == o.iterations + 1, "the history has every iteration");
  for (PetscInt i = 0; i < 20; i++) Expect(fabs(history[1][i] / history[0][i] - 1) <= 1e-5, "the history is stock's at iteration %d", (int)i);
  PetscCall(TestHostCopy(ours->x, &first));

  for (int way = 0; way < 4; way++) {
    const double a = way == 2 ? 0x1p100 : way == 3 ? 0x1p-200 : 1, b = way == 2 ? 0x1p-100 : way == 3 ? 0x1p200 : 1;

    PetscCall(KSPMonitorCancel(ours->ksp));
    if (way == 1) PetscCall(KSPMonitorSet(ours->ksp, Monitor, &watch, NULL));
    PetscCall(MatScale(ours->A, a));
    PetscCall(VecScale(ours->b, b));
    PetscCall(KSPSolve(ours->ksp, ours->b, ours->x));
    PetscCall(VecScale(first, b / a));
    PetscCall(TestDistance(ours->x, first, &distance));
    Expect(distance == 0, "way %d changes the solution by %g", way, distance);
  }
  Expect(watch.calls == o.iterations + 1, "the monitor sees every iteration");
  PetscCall(VecDestroy(&first));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Vectors that no option reached are copied to the device and back. */
static PetscErrorCode HostVectors(void)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(Create(PCJACOBI, KSP_NORM_UNPRECONDITIONED, MXP_PRECISION_SINGLE, &system));
  PetscCall(SystemUseHostVectors(&system));
  PetscCall(ExpectSolved(&system, MXP_PRECISION_SINGLE, "a solve with host vectors"));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EmptyRank(void)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnLastRank("diffusion7", 5e-5, &system));
  PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_DEFAULT, TOLERANCE, MXP_PRECISION_SINGLE));
  PetscCall(ExpectSolved(&system, MXP_PRECISION_SINGLE, "a solve with empty ranks"));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Zero, NaN, infinity, and negative or indefinite matrices end as they do in stock. */
static PetscErrorCode Reasons(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int way = 0; way < 6; way++) {
    PetscCall(Create(way == 5 ? PCNONE : PCJACOBI, KSP_NORM_UNPRECONDITIONED, MXP_PRECISION_HALF, &system));
    FOR_BOTH(&system, side) {
      if (way == 0) PetscCall(VecSet(side->b, 0));
      if (way == 1) PetscCall(VecSetValue(side->b, 7, INFINITY, INSERT_VALUES));
      if (way == 2) PetscCall(MatSetValue(side->A, 7, 8, NAN, INSERT_VALUES));
      PetscCall(VecAssemblyBegin(side->b));
      PetscCall(VecAssemblyEnd(side->b));
      PetscCall(TestAssemble(side->A));
      if (way == 3) PetscCall(MatScale(side->A, -1));
      if (way >= 4) PetscCall(MatShift(side->A, -3));
    }
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason == o.stockReason, "way %d ends with %s, and stock with %s", way, KSPConvergedReasons[o.reason], KSPConvergedReasons[o.stockReason]);
    Expect(way != 3 || o.residual <= TOLERANCE, "a negative definite system is solved");
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(NormsAndGuesses),
                              CASE(Problems),
                              CASE(Auto),
                              CASE(ScaleFree),
                              CASE_IF(REAL_SCALARS, NullSpaces),
                              CASE_IF(REAL_SCALARS, Inconsistent),
                              CASE(FixedSteps),
                              CASE(SameBits),
                              CASE(HostVectors),
                              CASE(EmptyRank),
                              CASE(Reasons),
                              {NULL}};
