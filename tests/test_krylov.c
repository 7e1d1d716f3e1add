/* Fused GMRES, FGMRES and BiCGStab behave as stock's do, and run narrow. A repeat by stock would hide a fault, so each case checks what ran. */
#include "system.h"

#define TOLERANCE 1e-10

typedef struct {
  KSPType     type;
  PCType      pc;
  KSPNormType norm; /* which chooses the side */
} Method;

static const Method methods[] = {
    {KSPGMRES, PCJACOBI, KSP_NORM_PRECONDITIONED},     {KSPGMRES, PCJACOBI, KSP_NORM_UNPRECONDITIONED}, {KSPGMRES, PCNONE, KSP_NORM_PRECONDITIONED},
    {KSPFGMRES, PCJACOBI, KSP_NORM_UNPRECONDITIONED},  {KSPBCGS, PCJACOBI, KSP_NORM_PRECONDITIONED},    {KSPBCGS, PCJACOBI, KSP_NORM_UNPRECONDITIONED},
    {KSPBCGS, PCNONE, KSP_NORM_UNPRECONDITIONED},      {KSPGMRES, PCBJACOBI, KSP_NORM_PRECONDITIONED},  {KSPGMRES, PCBJACOBI, KSP_NORM_UNPRECONDITIONED},
    {KSPFGMRES, PCBJACOBI, KSP_NORM_UNPRECONDITIONED},
};

#define FOR_METHODS(m) for (const Method *m = methods; m < methods + PETSC_STATIC_ARRAY_LENGTH(methods); m++)

static PetscBool IsGMRES(const Method *m)
{
  return (PetscBool)(strcmp(m->type, KSPBCGS) != 0);
}

static PetscBool IsForeign(const Method *m)
{
  return (PetscBool)!strcmp(m->pc, PCBJACOBI);
}

/* The precision is the solver's. An odd number of rows leaves every kernel a partial group. */
static PetscErrorCode Create(const Method *m, MXPPrecision precision, System *system)
{
  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("convection7", 1.6e-4, system));
  PetscCall(SystemSetSolver(system, m->type, m->pc, m->norm, TOLERANCE, MXP_PRECISION_AUTO));
  PetscCall(KSPMXPSetPrecision(system->ours.ksp, precision));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectSolved(System *system, const Method *m, MXPPrecision precision, PetscReal allowed)
{
  const MXPPrecision vectors = IsGMRES(m) || precision == MXP_PRECISION_DOUBLE ? precision : MXP_PRECISION_SINGLE;
  Outcome            o;

  PetscFunctionBeginUser;
  PetscCall(SystemSolve(system, &o));
  Expect(o.reason == KSP_CONVERGED_RTOL && o.residual <= TOLERANCE, "method %d in %s: %s with residual %g", (int)(m - methods), MXPPrecisions[precision],
         KSPConvergedReasons[o.reason], o.residual);
  Expect(o.info.fused && o.info.vectors == vectors && o.info.matrix == (IsForeign(m) ? MXP_PRECISION_DOUBLE : precision) && !o.info.escalations &&
             o.info.narrowIterations == (precision == MXP_PRECISION_DOUBLE ? 0 : o.iterations),
         "method %d stays in %s: %s", (int)(m - methods), MXPPrecisions[precision], o.info.why);
  Expect(o.iterations <= allowed * o.stockIterations + 2, "method %d in %s takes %d iterations, and stock %d", (int)(m - methods), MXPPrecisions[precision],
         (int)o.iterations, (int)o.stockIterations);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SidesAndPrecisions(void)
{
  System system;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    for (MXPPrecision p = MXP_PRECISION_DOUBLE; p <= MXP_PRECISION_HALF; p = (MXPPrecision)(p + 1)) {
      PetscCall(Create(m, p, &system));
      FOR_BOTH(&system, side) {
        PetscCall(ProblemFill(side->x, 1));
        PetscCall(KSPSetInitialGuessNonzero(side->ksp, (PetscBool)((m - methods + p) % 2)));
      }
      PetscCall(ExpectSolved(&system, m, p, p == MXP_PRECISION_HALF ? 1.8 : IsGMRES(m) && p == MXP_PRECISION_DOUBLE ? 1 : 1.3));
      PetscCall(SystemDestroy(&system));
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Without a preconditioner, a shifted operator is mild enough for 8 bits. */
static PetscErrorCode Bfloat16(void)
{
  System system;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    PetscCall(Create(m, MXP_PRECISION_BFLOAT16, &system));
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 30));
    PetscCall(ExpectSolved(&system, m, MXP_PRECISION_BFLOAT16, 1.8));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Restarts(void)
{
  const PetscInt restarts[] = {1, 7, 300, 30};
  System         system;

  PetscFunctionBeginUser;
  PetscCall(Create(&methods[1], MXP_PRECISION_SINGLE, &system));
  for (int i = 0; i < 4; i++) {
    FOR_BOTH(&system, side) {
      PetscCall(KSPGMRESSetRestart(side->ksp, restarts[i]));
      PetscCall(KSPOrthogonalizationSet(side->ksp, i % 2 ? KSPOrthogonalizationModifiedGramSchmidt : KSPOrthogonalizationClassicalGramSchmidt));
      PetscCall(KSPOrthogonalizationSetCGSRefinementType(side->ksp, KSP_ORTHOGONALIZATION_CGS_REFINE_ALWAYS));
    }
    PetscCall(ExpectSolved(&system, &methods[1], MXP_PRECISION_SINGLE, 1.3));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With a few huge eigenvalues, one pass of classical Gram-Schmidt loses orthogonality even in fp64. One cycle must do as well as with two passes. */
static PetscErrorCode StaysOrthogonal(void)
{
  System  system;
  Outcome twice, once;

  PetscFunctionBeginUser;
  PetscCall(Create(&methods[2], MXP_PRECISION_DOUBLE, &system));
  FOR_BOTH(&system, side) {
    for (PetscInt i = 0; i < 8; i++) PetscCall(TestSetEntry(side->A, 50 * i, 50 * i, 1e5 * (double)(1 << i)));
    PetscCall(KSPGMRESSetRestart(side->ksp, 250));
    PetscCall(KSPSetTolerances(side->ksp, 1e-8, PETSC_CURRENT, PETSC_CURRENT, 250));
  }
  PetscCall(SystemSolve(&system, &once));
  PetscCall(KSPOrthogonalizationSetCGSRefinementType(system.stock.ksp, KSP_ORTHOGONALIZATION_CGS_REFINE_ALWAYS));
  PetscCall(SystemSolve(&system, &twice));
  Expect(once.stockReason < 0 && twice.stockReason > 0, "stock needs two passes");
  Expect(once.info.fused && once.residual <= 1e-8 && once.iterations <= twice.stockIterations + 1, "%d iterations, and stock %d", (int)once.iterations,
         (int)twice.stockIterations);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A fixed number of steps, past a restart, gives stock's iterate, history and reason. */
static PetscErrorCode FixedSteps(void)
{
  System           system;
  Outcome          o;
  const PetscReal *history[2];
  PetscInt         length[2];
  PetscReal        distance;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    for (int none = 0; none < 2; none++) {
      PetscCall(Create(m, MXP_PRECISION_SINGLE, &system));
      FOR_BOTH(&system, side) {
        if (none) PetscCall(KSPSetPCSide(side->ksp, m->norm == KSP_NORM_PRECONDITIONED ? PC_LEFT : PC_RIGHT));
        if (none) PetscCall(KSPSetNormType(side->ksp, KSP_NORM_NONE));
        if (none) PetscCall(KSPSetConvergenceTest(side->ksp, KSPConvergedSkip, NULL, NULL));
        PetscCall(KSPGMRESSetRestart(side->ksp, 4));
        PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, 6));
        PetscCall(KSPSetResidualHistory(side->ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
      }
      PetscCall(SystemSolve(&system, &o));
      Expect(o.info.fused && o.info.narrowIterations == 6 && o.iterations == 6 && o.reason == o.stockReason, "method %d: %s after %d iterations",
             (int)(m - methods), KSPConvergedReasons[o.reason], (int)o.iterations);
      PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
      Expect(distance <= 1e-4 && distance > 1e-12, "the iterate of method %d is stock's, to single precision: %g", (int)(m - methods), distance);
      FOR_BOTH(&system, side) PetscCall(KSPGetResidualHistory(side->ksp, &history[side == &system.ours], &length[side == &system.ours]));
      /* Stock's FGMRES once logged the norm at a restart twice. */
      if (!SINCE(20) && !strcmp(m->type, KSPFGMRES)) length[0] = length[1] = 5;
      Expect(length[0] == length[1], "the history has %d entries, and stock's %d", (int)length[1], (int)length[0]);
      for (PetscInt i = 0; i < length[0]; i++) Expect(fabs(history[1][i] - history[0][i]) <= 1e-4 * history[0][i], "the history is stock's at %d", (int)i);
      PetscCall(SystemDestroy(&system));
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  System   *system;
  PetscInt  calls;
  PetscReal first;
} Watch;

/* The solution that a monitor builds has the residual that it is told, give or take what a cycle in single leaves. */
static PetscErrorCode Monitor(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  Watch    *watch = context;
  Vec       x, r;
  PetscReal relative, built, size;

  PetscFunctionBeginUser;
  Expect(iteration == watch->calls++, "iterations are numbered in order");
  if (!iteration) watch->first = norm;
  PetscCall(KSPBuildSolution(ksp, NULL, &x));
  PetscCall(TestResidual(watch->system->stock.A, ksp, watch->system->ours.b, x, &relative));
  Expect(fabs(relative * watch->first - norm) <= 0.3 * norm, "iteration %d reports %g for %g", (int)iteration, norm, relative * watch->first);

  KSPNormType type;
  PetscCall(KSPGetNormType(ksp, &type));
  PetscCall(KSPBuildResidual(ksp, NULL, NULL, &r));
  PetscCall(VecNorm(r, NORM_2, &built));
  PetscCall(VecNorm(watch->system->ours.b, NORM_2, &size));
  Expect(type != KSP_NORM_UNPRECONDITIONED || fabs(built / size - relative) <= 1e-4 * relative, "the residual is that of the solution");
  PetscCall(VecDestroy(&r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Watching, repeating, and scaling by powers of two change no bit. */
static PetscErrorCode SameBits(void)
{
  System     system;
  Side      *ours = &system.ours;
  Vec        first;
  PetscReal  distance;
  PetscInt   iterations;
  KSPMXPInfo info;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    Watch watch = {&system};

    PetscCall(Create(m, MXP_PRECISION_SINGLE, &system));
    PetscCall(KSPSetTolerances(ours->ksp, 1e-8, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
    PetscCall(KSPSolve(ours->ksp, ours->b, ours->x));
    PetscCall(TestHostCopy(ours->x, &first));
    for (int way = 0; way < 3; way++) {
      const double a = way == 1 ? 0x1p100 : way == 2 ? 0x1p-200 : 1, b = 1 / a;

      if (way && IsForeign(m)) break; /* ILU has absolute thresholds */
      PetscCall(way ? KSPMonitorCancel(ours->ksp) : KSPMonitorSet(ours->ksp, Monitor, &watch, NULL));
      PetscCall(MatScale(ours->A, a));
      PetscCall(VecScale(ours->b, b));
      PetscCall(KSPSolve(ours->ksp, ours->b, ours->x));
      PetscCall(KSPMXPGetInfo(ours->ksp, &info));
      PetscCall(VecScale(first, b / a));
      PetscCall(TestDistance(ours->x, first, &distance));
      Expect(distance == 0 && info.fused, "way %d changes the solution of method %d by %g", way, (int)(m - methods), distance);
    }
    PetscCall(KSPGetIterationNumber(ours->ksp, &iterations));
    Expect(watch.calls == iterations + 1, "the monitor sees every iteration");
    PetscCall(VecDestroy(&first));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The fused GMRES takes these through PETSc's own operations. */
static PetscErrorCode TransposedAndSymmetric(void)
{
  System     system;
  KSPMXPInfo info;
  PetscReal  distance;

  PetscFunctionBeginUser;
  for (int way = 0; way < 3; way++) {
    PetscCall(Create(&methods[way == 1 ? 3 : 0], MXP_PRECISION_SINGLE, &system));
    FOR_BOTH(&system, side) {
      if (way == 2) PetscCall(KSPSetPCSide(side->ksp, PC_SYMMETRIC));
      PetscCall((way == 2 ? KSPSolve : KSPSolveTranspose)(side->ksp, side->b, side->x));
    }
    PetscCall(KSPMXPGetInfo(system.ours.ksp, &info));
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    Expect(info.fused && info.vectors == MXP_PRECISION_SINGLE && distance <= 1e-9, "way %d is %g from stock: %s", way, distance, info.why);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode UnattainableAndTrivial(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    if (IsForeign(m) || !strcmp(m->pc, PCNONE)) continue;
    PetscCall(Create(m, MXP_PRECISION_SINGLE, &system));
    FOR_BOTH(&system, side) PetscCall(KSPSetTolerances(side->ksp, 1e-17, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
    if (IsGMRES(m))
      FOR_BOTH(&system, side) PetscCall(KSPGMRESSetRestart(side->ksp, 100));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason > 0 && o.residual <= 1e-13 && o.info.fused && o.info.vectors == MXP_PRECISION_DOUBLE && strstr(o.info.why, "below what fp64 can attain"),
           "method %d: %s with residual %g, because %s", (int)(m - methods), KSPConvergedReasons[o.reason], o.residual, o.info.why);

    /* The first step solves the system exactly, and leaves nothing to go on with. */
    PetscCall(SystemSetSolver(&system, m->type, m->pc, m->norm, TOLERANCE, MXP_PRECISION_SINGLE));
    FOR_BOTH(&system, side) {
      PetscCall(MatZeroEntries(side->A));
      PetscCall(MatShift(side->A, 2));
    }
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason > 0 && o.residual <= TOLERANCE && o.iterations <= 2 && o.info.fused, "method %d takes %d iterations on a diagonal matrix",
           (int)(m - methods), (int)o.iterations);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Rounding to 16 bits, and then to single, moves the smallest eigenvalue across zero. */
static PetscErrorCode Widens(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int i = 0; i < 2; i++) {
    PetscCall(SystemCreateNearlySingular(1e-9, &system));
    PetscCall(SystemSetSolver(&system, i ? KSPBCGS : KSPGMRES, PCJACOBI, KSP_NORM_UNPRECONDITIONED, 1e-3, MXP_PRECISION_HALF));
    FOR_BOTH(&system, side) {
      PetscCall(KSPGMRESSetRestart(side->ksp, 200));
      PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_UNLIMITED, PETSC_CURRENT));
    }
    for (int again = 0; again < 2; again++) {
      PetscCall(SystemSolve(&system, &o));
      Expect(o.reason > 0 && o.residual <= 1e-3 && o.info.fused && o.info.matrix == MXP_PRECISION_DOUBLE && o.info.escalations == (again ? 0 : 2),
             "solver %d: %s with residual %g in %s after %d moves", i, KSPConvergedReasons[o.reason], o.residual, MXPPrecisions[o.info.matrix],
             (int)o.info.escalations);
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a large problem, auto is single unless that would cost many iterations. */
static PetscErrorCode Auto(void)
{
  const struct {
    const Method *method;
    PetscReal     contrast;
    PetscInt      restart;
    MXPPrecision  vectors;
  } cases[] = {
      {&methods[1], 1, 30, MXP_PRECISION_SINGLE}, {&methods[5], 1, 30, MXP_PRECISION_SINGLE},   {&methods[8], 1, 30, MXP_PRECISION_DOUBLE},
      {&methods[8], 1, 2, MXP_PRECISION_SINGLE},  {&methods[5], 1e6, 30, MXP_PRECISION_DOUBLE},
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion27", TestRanks * (strcmp(TestMatType, MATMXPAIJ) ? 2.2e-2 : 5e-3), &system));
  FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 1));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    if (cases[i].contrast > 1) {
      PetscCall(TestSetEntry(system.stock.A, 0, 0, cases[i].contrast));
      PetscCall(MatDestroy(&system.ours.A));
      PetscCall(TestOurs(system.stock.A, &system.ours.A));
    }
    PetscCall(SystemSetSolver(&system, cases[i].method->type, cases[i].method->pc, cases[i].method->norm, 1e-3, MXP_PRECISION_AUTO));
    FOR_BOTH(&system, side) PetscCall(KSPGMRESSetRestart(side->ksp, cases[i].restart));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.info.fused && o.residual <= 1e-3 && o.info.vectors == cases[i].vectors && !o.info.escalations, "case %d ends in %s: %s", (int)i,
           MXPPrecisions[o.info.vectors], o.info.why);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Count(KSP ksp, PetscInt iteration, PetscReal norm, void *calls)
{
  ++*(PetscInt *)calls;
  return PETSC_SUCCESS;
}

/* In single, BiCGStab is still far from the tolerance when fp64 has met it. A limit that stock cannot meet either shows monitors one run. */
static PetscErrorCode LowLimit(void)
{
  System   system;
  Outcome  o;
  Mat      A;
  PetscInt calls = 0, needed;

  PetscFunctionBeginUser;
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, 12, 12, 1, NULL, 0, NULL, &A));
  for (PetscInt i = 0; i < 12; i++) PetscCall(MatSetValue(A, i, i, pow(5.3, (double)i), INSERT_VALUES));
  PetscCall(TestAssemble(A));
  PetscCall(SystemCreate(A, &system));
  PetscCall(SystemSetSolver(&system, KSPBCGS, PCNONE, KSP_NORM_UNPRECONDITIONED, 1e-8, MXP_PRECISION_SINGLE));
  PetscCall(KSPSolve(system.stock.ksp, system.stock.b, system.stock.x));
  PetscCall(KSPGetIterationNumber(system.stock.ksp, &needed));
  for (int enough = 0; enough < 2; enough++) {
    PetscCall(SystemSetSolver(&system, KSPBCGS, PCNONE, KSP_NORM_UNPRECONDITIONED, 1e-8, MXP_PRECISION_SINGLE));
    PetscCall(KSPMonitorSet(system.ours.ksp, Count, &calls, NULL));
    FOR_BOTH(&system, side) PetscCall(KSPSetTolerances(side->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_UNLIMITED, enough ? 3 * needed / 2 : 3));
    PetscCall(SystemSolve(&system, &o));
    if (enough) Expect(o.stockReason > 0 && o.reason > 0 && o.residual <= 1e-8 && !o.info.fused, "%s, because %s", KSPConvergedReasons[o.reason], o.info.why);
    else Expect(o.reason == KSP_DIVERGED_ITS && o.info.fused && calls == 4, "the monitor is called %d times", (int)calls);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a small problem auto is fused, unless the diagonal varies widely. */
static PetscErrorCode SmallAuto(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int contrast = 0; contrast < 2; contrast++) {
    PetscCall(Create(&methods[4], MXP_PRECISION_AUTO, &system));
    if (contrast)
      FOR_BOTH(&system, side) PetscCall(TestSetEntry(side->A, 0, 0, 1e6));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.residual <= TOLERANCE && o.info.fused == !contrast && o.info.vectors == MXP_PRECISION_DOUBLE, "it ran as it did because %s", o.info.why);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EmptyRankAndHostVectors(void)
{
  System system;

  PetscFunctionBeginUser;
  FOR_METHODS(m)
  {
    PetscCall(SystemCreateOnLastRank("convection7", 1e-4, &system));
    PetscCall(SystemUseHostVectors(&system));
    PetscCall(SystemSetSolver(&system, m->type, m->pc, m->norm, TOLERANCE, MXP_PRECISION_SINGLE));
    PetscCall(ExpectSolved(&system, m, MXP_PRECISION_SINGLE, 1.3));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(SidesAndPrecisions),
                              CASE(Bfloat16),
                              CASE(Restarts),
                              CASE_IF(REAL_SCALARS, StaysOrthogonal),
                              CASE(FixedSteps),
                              CASE(SameBits),
                              CASE(TransposedAndSymmetric),
                              CASE(UnattainableAndTrivial),
                              CASE(Widens),
                              CASE(Auto),
                              CASE(SmallAuto),
                              CASE(LowLimit),
                              CASE(EmptyRankAndHostVectors),
                              {NULL}};
