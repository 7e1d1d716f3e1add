/* Solvers without a fused loop give stock's answers, and foreign code sees only fp64 vectors. */
#include "system.h"

static PetscErrorCode Methods(void)
{
  const char *options[] = {
      "-ksp_type gmres -pc_type bjacobi",
      "-ksp_type fgmres -pc_type ksp -ksp_ksp_type cg -ksp_pc_type jacobi -ksp_ksp_rtol 1e-2 -ksp_ksp_mxp_precision single",
      "-ksp_type bcgs -pc_type asm",
      "-ksp_type bicg -pc_type jacobi",
      "-ksp_type minres -pc_type jacobi",
      "-ksp_type tfqmr -pc_type sor",
      "-ksp_type pipecg -pc_type pbjacobi",
      "-ksp_type chebyshev -pc_type gamg",
      "-ksp_type cg -pc_type gamg",
      "-ksp_type cg -pc_type bjacobi -sub_pc_type icc",
      "-ksp_type cg -pc_type jacobi -ksp_cg_single_reduction",
      "-ksp_type preonly -pc_type redundant -redundant_pc_type lu",
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) {
    PetscOptions own;
    PetscReal    norm;

    if (!REAL_SCALARS && (strstr(options[i], "gamg") || strstr(options[i], "icc"))) continue; /* for smooth constants, and symmetric matrices */
    PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
    PetscCall(PetscOptionsCreate(&own));
    PetscCall(PetscOptionsInsertString(own, options[i]));
    PetscCall(PetscOptionsPush(own));
    PetscCall(SystemSetSolver(&system, KSPGMRES, PCNONE, KSP_NORM_DEFAULT, 1e-11, MXP_PRECISION_AUTO));
    FOR_BOTH(&system, side) PetscCall(KSPSetFromOptions(side->ksp));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(PetscOptionsPop());
    PetscCall(PetscOptionsDestroy(&own));
    PetscCall(SystemSetSolver(&system, KSPCG, PCNONE, KSP_NORM_UNPRECONDITIONED, 0, MXP_PRECISION_AUTO));
    PetscCall(TestResidual(system.stock.A, system.ours.ksp, system.ours.b, system.ours.x, &norm));
    Expect(o.reason == o.stockReason && o.reason > 0 && norm <= 1e-9 && o.iterations <= 1.2 * o.stockIterations + 2,
           "%s: %s with residual %g after %d iterations, and stock %d", options[i], KSPConvergedReasons[o.reason], norm, (int)o.iterations,
           (int)o.stockIterations);
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* What the fused loop does not do, stock CG still does. */
static PetscErrorCode StockCG(void)
{
  System    system;
  Outcome   o;
  PetscReal result[2], unused;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  for (int radius = 0; radius < 2; radius++) {
    PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_DEFAULT, 1e-8, MXP_PRECISION_SINGLE));
    FOR_BOTH(&system, side) PetscCall(radius ? KSPCGSetRadius(side->ksp, 1) : KSPSetComputeSingularValues(side->ksp, PETSC_TRUE));
    PetscCall(SystemSolve(&system, &o));
    FOR_BOTH(&system, side)
      PetscCall(radius ? VecNorm(side->x, NORM_2, &result[side == &system.ours])
                       : KSPComputeExtremeSingularValues(side->ksp, &unused, &result[side == &system.ours]));
    Expect(o.reason == o.stockReason && fabs(result[1] / result[0] - 1) <= 1e-10, "%g, and stock has %g", result[1], result[0]);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Transposed(void)
{
  System    system;
  PetscReal residual;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("convection7", 1e-4, &system));
  PetscCall(SystemSetSolver(&system, KSPBCGS, PCJACOBI, KSP_NORM_DEFAULT, 1e-10, MXP_PRECISION_HALF));
  PetscCall(KSPSolveTranspose(system.ours.ksp, system.ours.b, system.ours.x));
  PetscCall(MatTranspose(system.stock.A, MAT_INPLACE_MATRIX, &system.stock.A));
  PetscCall(TestResidual(system.stock.A, system.ours.ksp, system.ours.b, system.ours.x, &residual));
  Expect(residual <= 1e-10, "the residual is %g", residual);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CopyDoubles(PC pc, Vec x, Vec y)
{
  MXPPrecision in, out;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(x, &in));
  PetscCall(VecMXPGetPrecision(y, &out));
  Expect(in == MXP_PRECISION_DOUBLE && out == MXP_PRECISION_DOUBLE, "a shell gets fp64 vectors");
  PetscCall(VecCopy(x, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the user's vectors in single, the solution is that of fp64, rounded once. */
static PetscErrorCode NarrowOperands(void)
{
  System  system;
  Outcome o;
  Vec     x;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 1e-4, &system));
  PetscCall(VecMXPSetPrecision(system.ours.b, MXP_PRECISION_SINGLE));
  PetscCall(VecMXPSetPrecision(system.ours.x, MXP_PRECISION_SINGLE));
  PetscCall(VecCopy(system.ours.b, system.stock.b));
  for (int shell = 0; shell < 2; shell++) {
    PetscReal error;

    PetscCall(SystemSetSolver(&system, shell ? KSPBCGS : KSPCG, shell ? PCSHELL : PCJACOBI, KSP_NORM_DEFAULT, 1e-12, MXP_PRECISION_SINGLE));
    FOR_BOTH(&system, side) {
      PC pc;

      PetscCall(KSPGetPC(side->ksp, &pc));
      PetscCall(PCShellSetApply(pc, CopyDoubles));
    }
    PetscCall(SystemSolve(&system, &o));
    PetscCall(TestHostCopy(system.ours.x, &x));
    PetscCall(VecAXPY(x, -1, system.stock.x));
    PetscCall(VecMaxPointwiseDivide(x, system.stock.x, &error));
    Expect(o.reason > 0 && error <= 1.01 * 0x1p-24, "the solution is off by %g", error);
    PetscCall(VecDestroy(&x));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Methods), CASE(StockCG), CASE(Transposed), CASE(NarrowOperands), {NULL}};
