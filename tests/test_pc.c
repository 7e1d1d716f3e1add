/* Solvers keep the contract around a narrow preconditioner. */
#include <petscdmda.h>
#include "system.h"

#define MG "-pc_type mg -pc_mg_levels 3 -pc_mg_galerkin -mg_levels_pc_type jacobi "

static PetscErrorCode GetInfo(const Side *side, PCMXPInfo *info)
{
  PC pc;

  PetscFunctionBeginUser;
  PetscCall(KSPGetPC(side->ksp, &pc));
  PetscCall(PCMXPGetInfo(pc, info));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The solve must converge as stock's does, with the preconditioner in this precision. It may take longer where stock's claim is false, as TFQMR's is after a
 * guess. */
static PetscErrorCode Solve(System *system, MXPPrecision precision, Outcome *o)
{
  PetscReal tolerance;

  PetscFunctionBeginUser;
  PetscCall(SystemSolve(system, o));
  PetscCall(KSPGetTolerances(system->ours.ksp, &tolerance, NULL, NULL, NULL));
  Expect(o->reason > 0 && o->reason == o->stockReason && o->residual <= tolerance &&
             (o->iterations <= 1.1 * o->stockIterations + 2 || o->stockResidual > 1e3 * tolerance) && o->info.preconditioner == precision,
         "%s: %s with residual %g after %d iterations in %s, and stock %d", system->text, KSPConvergedReasons[o->reason], o->residual, (int)o->iterations,
         MXPPrecisions[o->info.preconditioner], (int)o->stockIterations);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Methods(void)
{
  const struct {
    const char  *type, *norm;
    MXPPrecision precision;
  } cases[] = {
      {"cg", "unpreconditioned", MXP_PRECISION_HALF},
      {"cg", "preconditioned", MXP_PRECISION_HALF},
      {"cg", "natural", MXP_PRECISION_HALF},
      {"gmres", "preconditioned", MXP_PRECISION_HALF},
      {"gmres", "unpreconditioned", MXP_PRECISION_HALF},
      {"fgmres", "unpreconditioned", MXP_PRECISION_HALF},
      {"bcgs", "preconditioned", MXP_PRECISION_HALF},
      {"bcgs", "unpreconditioned", MXP_PRECISION_HALF},
      {"fcg", "preconditioned", MXP_PRECISION_HALF},
      {"gcr", "unpreconditioned", MXP_PRECISION_HALF},
      {"pipecg", "natural", MXP_PRECISION_HALF},
      {"tfqmr", "unpreconditioned", MXP_PRECISION_HALF},
      {"richardson", "unpreconditioned", MXP_PRECISION_HALF},
      {"bicg", "preconditioned", MXP_PRECISION_DOUBLE},
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    PCMXPInfo info;

    PetscCall(SystemSetOptions(&system, MG "-ksp_type %s -ksp_norm_type %s -pc_mxp_precision half -ksp_mxp_precision %s", cases[i].type, cases[i].norm,
                               i < 3 ? "single" : "double"));
    PetscCall(Solve(&system, cases[i].precision, &o));
    PetscCall(GetInfo(&system.ours, &info));
    Expect(info.applications > o.iterations && o.info.fused == (i < 6) && !o.info.escalations, "%s: %d applications", system.text, (int)info.applications);
    FOR_BOTH(&system, side) {
      PetscCall(KSPSetInitialGuessNonzero(side->ksp, PETSC_TRUE));
      PetscCall(VecScale(side->x, 1.01));
    }
    PetscCall(Solve(&system, cases[i].precision, &o));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Preconditioners(void)
{
  const char *options[] = {
      "-pc_type gamg",
      "-pc_type pbjacobi",
      "-pc_type bjacobi -sub_pc_type icc",
      "-pc_type asm -ksp_type gmres",
      "-pc_type fieldsplit -fieldsplit_pc_type gamg -ksp_type bcgs",
      "-pc_type gamg -ksp_mxp_precision bfloat16",
      "-pc_type fieldsplit -pc_fieldsplit_type schur -pc_fieldsplit_schur_precondition full -fieldsplit_ksp_type preonly -fieldsplit_pc_type bjacobi -ksp_type gmres",
      TestRanks == 1 ? "-pc_type icc" : "-pc_type bjacobi -ksp_type fgmres",
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 2, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) {
    if (strstr(options[i], "schur") && TestRanks > 1 && strcmp(TestMatType, MATMXPAIJ) != 0) continue; /* PETSc takes no block of a dense matrix on GPUs */
    PetscCall(SystemSetOptions(&system, "-pc_mxp_precision single -ksp_mxp_precision single %s", options[i]));
    PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each tolerance is just met by a norm with the rounded preconditioner in it. About half of them are then missed with the exact one. */
static PetscErrorCode ThinMargin(void)
{
  const char *types[] = {"cg", "gmres", "bcgs", "gmres -ksp_mxp_precision double"};
  System      system;
  Outcome     o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(types); i++) {
    PetscReal history[64];

    PetscCall(SystemSetOptions(&system, MG "-ksp_type %s -ksp_norm_type preconditioned -pc_mxp_precision bfloat16 -mg_levels_ksp_max_it 1", types[i]));
    PetscCall(KSPSetResidualHistory(system.ours.ksp, history, 64, PETSC_TRUE));
    PetscCall(Solve(&system, MXP_PRECISION_BFLOAT16, &o));
    PetscCall(KSPSetResidualHistory(system.ours.ksp, NULL, 64, PETSC_TRUE));
    for (PetscInt k = 1, last = PetscMin(o.iterations, 8); k < last; k++) {
      FOR_BOTH(&system, side) PetscCall(KSPSetTolerances(side->ksp, history[k] / history[0] * (1 + 1e-7), 0, PETSC_CURRENT, PETSC_CURRENT));
      PetscCall(Solve(&system, MXP_PRECISION_BFLOAT16, &o));
    }
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Changes(void)
{
  const char *options[] = {"-pc_type gamg", MG, "-pc_type pbjacobi", "-pc_type bjacobi -sub_pc_type icc"};
  System      system;
  Outcome     o;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) {
    PetscCall(SystemCreateOnGrid(17, 2, &system));
    PetscCall(SystemSetOptions(&system, "-pc_mxp_precision single -ksp_mxp_precision single -pc_gamg_reuse_interpolation %s", options[i]));
    for (int change = 0; change < 7; change++) {
      FOR_BOTH(&system, side) {
        if (change == 1) PetscCall(MatShift(side->A, 0.5));
        if (change == 2) PetscCall(MatScale(side->A, 0x1p100));
        if (change == 3) {
          PetscCall(MatScale(side->A, 0x1p-200));
          PetscCall(VecScale(side->b, 0x1p-100));
        }
        if (change == 4) {
          PetscCall(VecSet(side->x, 0x1p50));
          PetscCall(VecPointwiseMult(side->x, side->x, side->b));
          PetscCall(VecShift(side->x, 0x1p-52));
          PetscCall(VecScale(side->x, 0x1p100));
          PetscCall(MatDiagonalScale(side->A, side->x, side->x));
        }
        if (change == 5 && i != 1) {
          PetscCall(MatSetOption(side->A, MAT_NEW_NONZERO_LOCATION_ERR, PETSC_FALSE));
          PetscCall(MatSetOption(side->A, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
          PetscCall(TestSetEntry(side->A, 0, 50, -1e-3));
          PetscCall(TestSetEntry(side->A, 50, 0, -1e-3));
        }
        if (change == 6) {
          PetscCall(KSPSetReusePreconditioner(side->ksp, PETSC_TRUE));
          PetscCall(MatScale(side->A, 0.9));
        }
      }
      PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
      Expect(!o.info.escalations && o.iterations >= 0.9 * o.stockIterations - 2, "%s, change %d: %d iterations", system.text, change, (int)o.iterations);
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Chebyshev's estimates for new values are stock's, although a device keeps their noise. */
static PetscErrorCode Estimates(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 1, &system));
  PetscCall(SystemSetOptions(&system, MG "-pc_mxp_precision single"));
  for (int step = 0; step < 3; step++) {
    PetscReal largest[2], smallest;

    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 0.4 * step));
    PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
    FOR_BOTH(&system, side) {
      PC  pc;
      KSP smoother, estimator;

      PetscCall(KSPGetPC(side->ksp, &pc));
      PetscCall(PCMGGetSmoother(pc, 2, &smoother));
      PetscCall(KSPChebyshevEstEigGetKSP(smoother, &estimator));
      PetscCall(KSPComputeExtremeSingularValues(estimator, &largest[side == &system.ours], &smallest));
    }
    Expect(fabs(largest[1] / largest[0] - 1) < 1e-12, "step %d: %.15g, and stock %.15g", step, largest[1], largest[0]);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One solver goes through the two fused loops of CG, and stock's. */
static PetscErrorCode NewTypes(void)
{
  const PCType types[] = {PCGAMG, PCJACOBI, PCPBJACOBI, PCSOR, PCGAMG};
  System       system;
  Outcome      o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 2, &system));
  PetscCall(SystemSetOptions(&system, "-pc_mxp_precision half -ksp_mxp_precision single"));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(types); i++) {
    FOR_BOTH(&system, side) {
      PC pc;

      PetscCall(KSPGetPC(side->ksp, &pc));
      PetscCall(PCSetType(pc, types[i]));
      if (i == 4) PetscCall(KSPReset(side->ksp));
      PetscCall(KSPSetOperators(side->ksp, side->A, side->A));
    }
    PetscCall(Solve(&system, i % 2 ? MXP_PRECISION_DOUBLE : MXP_PRECISION_HALF, &o));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The correction of the lowest mode, which is linear, is so large that 16-bit rounding errors in its products drown the rest. */
static PetscErrorCode Widening(void)
{
  System    system;
  Outcome   o;
  PCMXPInfo info;
  Vec       sums, points;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  FOR_BOTH(&system, side) {
    PetscCall(VecDuplicate(side->x, &sums));
    PetscCall(MatGetRowSum(side->A, sums));
    PetscCall(VecScale(sums, -1 + 1e-10));
    PetscCall(MatDiagonalSet(side->A, sums, ADD_VALUES));
    PetscCall(DMDASetUniformCoordinates(side->dm, 1, PETSC_PI, 0, 1, 0, 1));
    PetscCall(DMGetCoordinates(side->dm, &points));
    PetscCall(VecStrideGather(points, 0, sums, INSERT_VALUES));
    PetscCall(VecReciprocal(sums));
    PetscCall(MatDiagonalScale(side->A, sums, sums));
    PetscCall(ProblemFill(sums, 1));
    PetscCall(MatMult(side->A, sums, side->b));
    PetscCall(VecDestroy(&sums));
  }
  PetscCall(SystemSetOptions(&system, MG "-pc_mxp_precision bfloat16 -ksp_mxp_precision double"));
  PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
  PetscCall(GetInfo(&system.ours, &info));
  Expect(info.fused && strstr(info.why, "in a trial"), "because %s", info.why);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NullSpace(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  FOR_BOTH(&system, side) {
    MatNullSpace space;

    PetscCall(MatGetRowSum(side->A, side->x));
    PetscCall(VecScale(side->x, -1));
    PetscCall(MatDiagonalSet(side->A, side->x, ADD_VALUES));
    PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &space));
    PetscCall(MatSetNullSpace(side->A, space));
    PetscCall(MatNullSpaceRemove(space, side->b));
    PetscCall(MatNullSpaceDestroy(&space));
  }
  for (int gmres = 0; gmres < 2; gmres++) {
    PetscReal distance;

    PetscCall(SystemSetOptions(&system, MG "-mg_coarse_pc_type svd -pc_mxp_precision single -ksp_norm_type preconditioned %s", gmres ? "-ksp_type gmres" : ""));
    PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    Expect(distance < 1e-7, "%s: the solution is off by %g", system.text, distance);
  }

  /* The coarse factors of a singular matrix magnify whatever rounding leaves along the null space. */
  PetscCall(SystemSetOptions(&system, "-ksp_type fgmres -pc_type gamg -pc_mxp_precision single"));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.residual <= 1e-9 && o.iterations <= o.stockIterations + 2, "%d iterations, and stock %d", (int)o.iterations, (int)o.stockIterations);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Failures(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int fault = 0; fault < 4; fault++) {
    PetscCall(SystemCreateOnGrid(17, 2, &system));
    PetscCall(SystemSetOptions(&system, "%s -pc_mxp_precision half -ksp_mxp_precision single -ksp_max_it %d", fault == 2 ? "-pc_type pbjacobi" : MG,
                               fault == 3 ? 2 : 1000));
    FOR_BOTH(&system, side) {
      if (fault < 2) PetscCall(VecScale(side->b, fault ? 0 : NAN));
      if (fault == 2) PetscCall(MatShift(side->A, -0.7));
    }
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason == o.stockReason && o.iterations == o.stockIterations, "fault %d: %s after %d, and stock %s after %d", fault, KSPConvergedReasons[o.reason],
           (int)o.iterations, KSPConvergedReasons[o.stockReason], (int)o.stockIterations);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A tolerance that fp64 cannot attain ends as in stock. */
static PetscErrorCode Unattainable(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  PetscCall(SystemSetOptions(&system, MG "-pc_mxp_precision half -ksp_mxp_precision single -ksp_rtol 1e-18"));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.reason == o.stockReason && o.residual <= 2 * o.stockResidual && o.iterations < 4 * o.stockIterations, "%s with residual %g after %d, and stock %g",
         KSPConvergedReasons[o.reason], o.residual, (int)o.iterations, o.stockResidual);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MultiplyByShell(Mat shell, Vec x, Vec y)
{
  Mat          A;
  MXPPrecision precision;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(x, &precision));
  Expect(precision == MXP_PRECISION_DOUBLE, "a shell gets fp64 vectors");
  PetscCall(MatShellGetContext(shell, &A));
  PetscCall(MatMult(A, x, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PCMXP works over stock matrices too, and so on the stock side. */
static PetscErrorCode MatrixFree(void)
{
  const char *types[] = {"cg", "gmres", "fgmres", "bcgs"};
  System      system;
  Outcome     o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 3e-4, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(types); i++) {
    PCMXPInfo info;

    PetscCall(SystemSetOptions(&system, "-ksp_type %s -pc_type mxp -mxp_pc_type gamg -pc_mxp_precision half", types[i]));
    FOR_BOTH(&system, side) {
      Mat      shell;
      VecType  type;
      PetscInt rows;

      PetscCall(MatGetLocalSize(side->A, &rows, NULL));
      PetscCall(MatGetVecType(side->A, &type));
      PetscCall(MatCreateShell(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, side->A, &shell));
      PetscCall(MatShellSetVecType(shell, type));
      PetscCall(MatShellSetOperation(shell, MATOP_MULT, (PetscErrorCodeFn *)MultiplyByShell));
      PetscCall(KSPSetOperators(side->ksp, shell, side->A));
      PetscCall(MatDestroy(&shell));
    }
    PetscCall(Solve(&system, MXP_PRECISION_HALF, &o));
    PetscCall(GetInfo(&system.stock, &info));
    Expect(o.stockResidual <= 1e-9 && o.iterations < 15 && info.precision == MXP_PRECISION_HALF && info.applications > o.stockIterations, "%s: residual %g",
           system.text, o.stockResidual);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Without being asked, a large problem gets a narrow preconditioner wherever a check of the residual stands behind it, and nowhere else. */
static PetscErrorCode Auto(void)
{
  System    system;
  Outcome   o;
  PCMXPInfo info;
  PC        pc;
  Vec       own, host;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion27", TestRanks * (strcmp(TestMatType, MATMXPAIJ) ? 2.2e-2 : 5e-3), &system));
  PetscCall(SystemSetOptions(&system, "-pc_type gamg"));
  PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
  Expect(o.info.fused && o.info.vectors == MXP_PRECISION_SINGLE, "because %s", o.info.why);
#if PetscDefined(HAVE_DEVICE)
  const PetscLogDouble before = petsc_gtoc_sz + petsc_ctog_sz;
  PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
  Expect(TestRanks > 1 || petsc_gtoc_sz + petsc_ctog_sz - before < 1e4, "%g bytes were copied", petsc_gtoc_sz + petsc_ctog_sz - before);
#endif

  PetscCall(KSPGetPC(system.ours.ksp, &pc));
  PetscCall(VecDuplicate(system.ours.x, &own));
  PetscCall(PCApply(pc, system.ours.b, own));
  PetscCall(TestHostCopy(own, &host));
  for (int preonly = 0; preonly < 2; preonly++) {
    PetscCall(KSPSetType(system.ours.ksp, preonly ? KSPPREONLY : KSPRICHARDSON));
    PetscCall(KSPSetNormType(system.ours.ksp, KSP_NORM_NONE));
    PetscCall(KSPSetTolerances(system.ours.ksp, 0, 0, PETSC_CURRENT, 1));
    PetscCall(KSPRichardsonSetScale(system.ours.ksp, 1 + 0x1p-50)); /* or PETSc would not apply the preconditioner as such */
    PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
    PetscCall(TestDistance(system.ours.x, host, &distance));
    Expect(distance < 1e-13, "an unchecked result is off by %g", distance);
  }
  PetscCall(VecDestroy(&own));
  PetscCall(VecDestroy(&host));
  PetscCall(SystemDestroy(&system));

  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(SystemSetOptions(&system, "-pc_type gamg"));
  PetscCall(Solve(&system, MXP_PRECISION_DOUBLE, &o));
  PetscCall(GetInfo(&system.ours, &info));
  Expect(strstr(info.why, "too small"), "because %s", info.why);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A CPU factors again only after a solve that was long enough to pay for that. */
static PetscErrorCode AutoFactors(void)
{
  const PetscBool cpu = (PetscBool)!strcmp(TestMatType, MATMXPAIJ);
  System          system;
  PetscReal       rows;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows("plane5", &rows));
  PetscCall(SystemCreateProblem("plane5", TestRanks * (cpu ? 9e4 : 4.2e5) / rows, &system));
  PetscCall(SystemSetOptions(&system, "-pc_type bjacobi -ksp_type gmres"));
  for (int solve = 0; solve < 4; solve++) {
    KSPMXPInfo info;

    if (solve == 3) PetscCall(MatScale(system.ours.A, 2));
    PetscCall(KSPSetTolerances(system.ours.ksp, 0, 0, PETSC_CURRENT, solve ? 3 : 60));
    PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
    PetscCall(KSPMXPGetInfo(system.ours.ksp, &info));
    Expect(info.preconditioner == (cpu && solve % 3 == 0 ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE), "solve %d ran in %s", solve,
           MXPPrecisions[info.preconditioner]);
  }
  PetscCall(SystemDestroy(&system));
  if (!cpu) PetscFunctionReturn(PETSC_SUCCESS);

  KSPMXPInfo info;
  PetscCall(ProblemGetFullRows("cloud", &rows));
  PetscCall(SystemCreateProblem("cloud", TestRanks * 3e4 / rows, &system));
  PetscCall(SystemSetOptions(&system, "-pc_type bjacobi -ksp_type richardson -ksp_rtol 0 -ksp_max_it 60"));
  for (int solve = 0; solve < 2; solve++) PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
  PetscCall(KSPMXPGetInfo(system.ours.ksp, &info));
  Expect(info.preconditioner == MXP_PRECISION_DOUBLE, "an irregular matrix ran in %s", MXPPrecisions[info.preconditioner]);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EmptyRanks(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnLastRank("diffusion7", 1e-4, &system));
  for (int i = REAL_SCALARS ? 0 : 4; i < (REAL_SCALARS ? 12 : 8); i++) {
    PetscCall(SystemSetOptions(&system, "-ksp_norm_type %s -ksp_type %s -pc_type %s -pc_mxp_precision single -ksp_mxp_precision single",
                               i % 4 < 2 ? "preconditioned" : "unpreconditioned", i % 2 ? "gmres" : "cg",
                               i < 4   ? "gamg"
                               : i < 8 ? "pbjacobi"
                                       : "bjacobi"));
    PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the stock side unwrapped, and every second setup skipped */
static PetscErrorCode Wrapped(void)
{
  const char        *types[] = {"gamg", "bjacobi", "eisenstat", "deflation"}; /* stock runs the last two on one rank only */
  const MXPPrecision held[]  = {MXP_PRECISION_HALF, MXP_PRECISION_SINGLE, MXP_PRECISION_DOUBLE, MXP_PRECISION_DOUBLE};
  System             system;
  Outcome            o;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < (TestRanks == 1 ? 4 : 2); i++) {
    PC pc;

    PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
    PetscCall(SystemSetOptions(
        &system,
        "-ksp_type gmres -pc_type %s -mxp_pc_type %s -mxp_pc_mxp_precision half -pc_gamg_reuse_interpolation 0 -mxp_pc_gamg_reuse_interpolation 0 "
        "-mxp_pc_gamg_type agg -ksp_max_it 500 " /* with the old GAMG, both sides stall */
        "-deflation_pc_factor_mat_solver_type petsc -mxp_deflation_pc_factor_mat_solver_type petsc",
        types[i], types[i]));
    PetscCall(KSPGetPC(system.ours.ksp, &pc));
    PetscCall(PCSetType(pc, PCMXP));
    PetscCall(PetscOptionsSetValue(NULL, "-pc_type", PCMXP));
    PetscCall(PCSetFromOptions(pc));
    for (int step = 0; step < 3; step++) {
      FOR_BOTH(&system, side) {
        PetscCall(MatShift(side->A, 3.0 * step));
        PetscCall(KSPSetReusePreconditioner(side->ksp, (PetscBool)(step == 1)));
      }
      PetscCall(SystemSolve(&system, &o));
      Expect(o.reason == o.stockReason && PetscAbsInt(o.iterations - o.stockIterations) <= 1 && o.residual <= fmax(1e-9, 2 * o.stockResidual),
             "%s, step %d: residual %g after %d, and stock %g after %d", types[i], step, o.residual, (int)o.iterations, o.stockResidual,
             (int)o.stockIterations);
      Expect(o.info.preconditioner == held[i], "%s ran in %s", types[i], MXPPrecisions[o.info.preconditioner]);
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Richardson diverges with the old factors, which then move to double. */
static PetscErrorCode LaggedFactors(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(9, 1, &system));
  PetscCall(
      SystemSetOptions(&system, "-ksp_type richardson -pc_type %s -pc_mxp_precision single -ksp_reuse_preconditioner", TestRanks == 1 ? "ilu" : "bjacobi"));
  PetscCall(Solve(&system, MXP_PRECISION_SINGLE, &o));
  FOR_BOTH(&system, side) PetscCall(MatScale(side->A, 5));
  PetscCall(SystemSolve(&system, &o));
  Expect(o.reason == KSP_DIVERGED_DTOL && o.iterations == o.stockIterations, "%s", KSPConvergedReasons[o.reason]);
  FOR_BOTH(&system, side) PetscCall(MatScale(side->A, 0.21));
  PetscCall(Solve(&system, MXP_PRECISION_DOUBLE, &o));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A split that iterates is a solver of the plugin's, with its own guard. */
static PetscErrorCode InnerSolvers(void)
{
  System     system;
  Outcome    o;
  KSPMXPInfo info;
  PC         pc;
  KSP       *splits;
  PetscInt   count;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 2, &system));
  PetscCall(
      SystemSetOptions(&system, "-ksp_type fgmres -pc_type fieldsplit -fieldsplit_ksp_type cg -fieldsplit_pc_type gamg -fieldsplit_pc_mxp_precision half"));
  for (int again = 0; again < 2; again++) {
    PetscCall(Solve(&system, MXP_PRECISION_DOUBLE, &o));
    PetscCall(KSPGetPC(system.ours.ksp, &pc));
    PetscCall(PCFieldSplitGetSubKSP(pc, &count, &splits));
    PetscCall(KSPMXPGetInfo(splits[1], &info));
    PetscCall(PetscFree(splits));
    Expect(info.fused && info.preconditioner == MXP_PRECISION_HALF, "because %s", info.why);
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 3));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Methods),
                              CASE_IF(REAL_SCALARS, Preconditioners),
                              CASE(ThinMargin),
                              CASE_IF(REAL_SCALARS, Changes),
                              CASE(Estimates),
                              CASE(NewTypes),
                              CASE(Widening),
                              CASE(NullSpace),
                              CASE(Failures),
                              CASE(Unattainable),
                              CASE_IF(REAL_SCALARS, MatrixFree),
                              CASE_IF(REAL_SCALARS, Auto),
                              CASE_IF(REAL_SCALARS, AutoFactors),
                              CASE(EmptyRanks),
                              CASE_IF(REAL_SCALARS, Wrapped),
                              CASE_IF(REAL_SCALARS, LaggedFactors),
                              CASE(InnerSolvers),
                              {NULL}};
