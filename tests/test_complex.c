/* What only complex scalars have: two kinds of symmetry, Hermitian products, and solvers whose own scalars are complex. */
#include "system.h"

#define TOLERANCE 1e-9

typedef enum {
  HERMITIAN,
  SYMMETRIC,
  GENERAL
} Symmetry;

static PetscErrorCode SetPhases(Vec v)
{
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(v, &first, &end));
  for (PetscInt i = first; i < end; i++) PetscCall(VecSetValue(v, i, ProblemPhase(i), INSERT_VALUES));
  PetscCall(VecAssemblyBegin(v));
  PetscCall(VecAssemblyEnd(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The generated problems are Hermitian. The others are a damped Helmholtz operator, in its own unknowns and in turned ones. */
static PetscErrorCode CreateMatrix(const char name[], PetscReal scale, Symmetry symmetry, Mat *A)
{
  Vec diagonal, phase, conjugate;

  PetscFunctionBeginUser;
  PetscCall(TestProblem(name, scale, A, NULL));
  if (symmetry == HERMITIAN) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatCreateVecs(*A, &diagonal, &phase));
  PetscCall(MatGetDiagonal(*A, diagonal));
  PetscCall(ProblemFill(phase, 2));
  PetscCall(VecScale(phase, 0.1 * PETSC_i));
  PetscCall(VecPointwiseMult(diagonal, diagonal, phase));
  PetscCall(MatDiagonalSet(*A, diagonal, ADD_VALUES));
  if (symmetry == SYMMETRIC) {
    PetscCall(SetPhases(phase));
    PetscCall(VecDuplicate(phase, &conjugate));
    PetscCall(VecCopy(phase, conjugate));
    PetscCall(VecConjugate(conjugate));
    PetscCall(MatDiagonalScale(*A, conjugate, phase));
    PetscCall(MatScale(*A, 0.8 + 0.6 * PETSC_i));
    PetscCall(VecDestroy(&conjugate));
  }
  PetscCall(VecDestroy(&diagonal));
  PetscCall(VecDestroy(&phase));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateSystem(Symmetry symmetry, System *system)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(CreateMatrix("diffusion7", 8e-5, symmetry, &A));
  PetscCall(SystemCreate(A, system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define ExpectOf(system, o, condition) \
  Expect(condition, "%s with %s: %s after %d iterations at %g, and stock %s after %d; %s, %d escalations, as %s", #condition, (system)->text, \
         KSPConvergedReasons[(o).reason], (int)(o).iterations, (o).residual, KSPConvergedReasons[(o).stockReason], (int)(o).stockIterations, \
         (o).info.fused ? "fused" : "not fused", (int)(o).info.escalations, (o).info.why)

/* Both kinds of symmetry halve the heads of a band. One pair of entries that has the other kind must not be mirrored. */
static PetscErrorCode Mirrors(void)
{
  Mat        reference, A;
  Vec        x, y;
  MatMXPInfo info;
  PetscReal  error;

  PetscFunctionBeginUser;
  for (int i = 0; i < 4; i++) {
    const Symmetry  symmetry = i % 2 ? SYMMETRIC : HERMITIAN;
    const PetscBool spoilt   = (PetscBool)(i >= 2);

    PetscCall(CreateMatrix("plane5", 5e-3, symmetry, &reference));
    if (spoilt) PetscCall(TestSetEntry(reference, 700, 699, 0.3 + 0.7 * PETSC_i));
    if (spoilt) PetscCall(TestSetEntry(reference, 699, 700, 0.3 + (symmetry == HERMITIAN ? 0.7 : -0.7) * PETSC_i));
    PetscCall(TestOurs(reference, &A));
    PetscCall(MatMXPGetInfo(A, &info));
    Expect(TestRanks > 1 || (spoilt ? info.bytesPerEntry > 8 : info.bytesPerEntry < 6.2), "case %d has %g bytes", i, info.bytesPerEntry);
    PetscCall(MatCreateVecs(A, &x, &y));
    PetscCall(ProblemFill(x, 0));
    for (int exact = 1; exact >= 0; exact--) {
      PetscCall(MatMXPSetExact(A, (PetscBool)exact));
      PetscCall(MatMult(A, x, y));
      PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
      Expect(exact ? error <= 4e-15 : error > 1e-9 && error <= 3 * 0x1p-24, "case %d is off by %g", i, error);
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&reference));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Exact, from rounded values, and on vectors in single */
static PetscErrorCode HermitianProducts(void)
{
  Mat       reference, adjoint, A;
  Vec       x, y, z;
  PetscReal error;

  PetscFunctionBeginUser;
  for (int way = 0; way < 6; way++) {
    const PetscBool exact = (PetscBool)(way % 3 != 1), narrow = (PetscBool)(way % 3 == 2);

    PetscCall(CreateMatrix(way < 3 ? "convection7" : "cloud", 3e-4, GENERAL, &reference));
    PetscCall(MatHermitianTranspose(reference, MAT_INITIAL_MATRIX, &adjoint));
    PetscCall(TestOurs(reference, &A));
    PetscCall(MatMXPSetExact(A, exact));
    PetscCall(MatCreateVecs(A, &y, &x));
    PetscCall(VecMXPSetPrecision(x, narrow ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE));
    PetscCall(VecMXPSetPrecision(y, narrow ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE));
    PetscCall(VecDuplicate(y, &z));
    PetscCall(ProblemFill(x, 0));
    PetscCall(ProblemFill(z, 1));
    for (int add = 0; add < 2; add++) {
      PetscCall(add ? MatMultHermitianTransposeAdd(A, x, z, y) : MatMultHermitianTranspose(A, x, y));
      PetscCall(TestProductError(adjoint, 1, x, add ? z : NULL, y, &error));
      Expect(exact && !narrow ? error <= 4e-15 : error > 1e-9 && error <= 5 * 0x1p-24, "Hermitian product %d, %d is off by %g", way, add, error);
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(VecDestroy(&z));
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&adjoint));
    PetscCall(MatDestroy(&reference));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A method with real scalars would converge too, by other steps. So in double, a few steps must give stock's iterate. */
static PetscErrorCode ComplexScalars(void)
{
  const char *const methods[] = {"gmres -ksp_norm_type preconditioned -ksp_gmres_restart 9",
                                 "gmres -ksp_gmres_restart 20",
                                 "fgmres",
                                 "gmres -pc_type none",
                                 "gmres -pc_type bjacobi",
                                 "bcgs -ksp_norm_type preconditioned",
                                 "bcgs",
                                 "bcgs -pc_type none"};
  System            system;
  Outcome           o;
  PetscReal         distance;

  PetscFunctionBeginUser;
  for (Symmetry symmetry = SYMMETRIC; symmetry <= GENERAL; symmetry++) {
    PetscCall(CreateSystem(symmetry, &system));
    for (size_t m = 0; m < PETSC_STATIC_ARRAY_LENGTH(methods); m++) {
      PetscCall(SystemSetOptions(&system, "-pc_type jacobi -ksp_type %s -ksp_mxp_precision double -ksp_max_it %d -ksp_rtol 1e-30", methods[m],
                                 strstr(methods[m], "bcgs") ? 5 : 15));
      PetscCall(SystemSolve(&system, &o));
      PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
      ExpectOf(&system, o, o.info.fused && o.iterations == o.stockIterations && distance <= 1e-10);
      PetscCall(SystemSetOptions(&system, "-pc_type jacobi -ksp_type %s -ksp_mxp_precision single", methods[m]));
      PetscCall(SystemSolve(&system, &o));
      ExpectOf(&system, o, o.info.fused && o.reason > 0 && o.residual <= TOLERANCE && !o.info.escalations && o.info.narrowIterations == o.iterations);
      ExpectOf(&system, o, o.iterations <= 1.3 * o.stockIterations + 2);
    }
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectStockCG(System *system)
{
  Outcome   o;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(SystemSolve(system, &o));
  PetscCall(TestDistance(system->ours.x, system->stock.x, &distance));
  ExpectOf(system, o, !o.info.fused && strstr(o.info.why, "Hermitian") && !o.info.escalations);
  ExpectOf(system, o,
           (o.reason > 0 || o.reason == KSP_DIVERGED_ITS) && o.reason == o.stockReason && PetscAbsInt(o.iterations - o.stockIterations) <= 1 &&
               distance <= 1e-7);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock's CG has scalars that are not real in each of these. */
static PetscErrorCode UnfusedCG(void)
{
  const char *const norms[] = {"unpreconditioned", "preconditioned", "natural"};
  System            system;
  Mat               turned;

  PetscFunctionBeginUser;
  PetscCall(CreateSystem(SYMMETRIC, &system));
  /* Nearly real, or stock finds it indefinite */
  FOR_BOTH(&system, side) {
    PetscCall(MatRealPart(side->A));
    PetscCall(MatShift(side->A, 1 + 1e-3 * PETSC_i));
    PetscCall(VecRealPart(side->b));
  }
  for (int norm = 0; norm < 3; norm++) {
    PetscCall(SystemSetOptions(&system, "-pc_type jacobi -ksp_cg_type symmetric -ksp_mxp_precision single -ksp_norm_type %s", norms[norm]));
    PetscCall(ExpectStockCG(&system));
  }
  PetscCall(SystemDestroy(&system));

  PetscCall(CreateSystem(HERMITIAN, &system));
  PetscCall(MatDuplicate(system.stock.A, MAT_COPY_VALUES, &turned));
  PetscCall(MatScale(turned, 0.96 + 0.28 * PETSC_i));
  PetscCall(SystemSetOptions(&system, "-pc_type jacobi -ksp_mxp_precision single -ksp_max_it 5 -ksp_norm_type none"));
  FOR_BOTH(&system, side) PetscCall(KSPSetOperators(side->ksp, side->A, turned));
  PetscCall(ExpectStockCG(&system));
  PetscCall(SystemSetOptions(&system, "-pc_type none -ksp_mxp_precision single -ksp_max_it 5 -ksp_norm_type none"));
  FOR_BOTH(&system, side) PetscCall(MatScale(side->A, 0.96 + 0.28 * PETSC_i));
  PetscCall(ExpectStockCG(&system));
  PetscCall(MatDestroy(&turned));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The null vector of a graph's Laplacian, in turned unknowns. PETSc's loop projects it out, and its claim is checked. */
static PetscErrorCode NullSpace(void)
{
  const char *const methods[] = {"cg", "cg -ksp_norm_type preconditioned", "gmres -ksp_norm_type preconditioned", "bcgs -ksp_norm_type preconditioned"};
  System            system;
  Outcome           o;

  PetscFunctionBeginUser;
  PetscCall(CreateSystem(HERMITIAN, &system));
  FOR_BOTH(&system, side) {
    MatNullSpace space;
    Vec          null;

    PetscCall(VecDuplicate(side->x, &null));
    PetscCall(SetPhases(null));
    PetscCall(MatMult(side->A, null, side->x));
    PetscCall(VecPointwiseDivide(side->x, side->x, null));
    PetscCall(VecRealPart(side->x));
    PetscCall(VecScale(side->x, -1));
    PetscCall(MatDiagonalSet(side->A, side->x, ADD_VALUES));
    PetscCall(VecNormalize(null, NULL));
    PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_FALSE, 1, &null, &space));
    PetscCall(MatSetNullSpace(side->A, space));
    PetscCall(MatNullSpaceRemove(space, side->b));
    PetscCall(MatNullSpaceDestroy(&space));
    PetscCall(VecDestroy(&null));
  }
  for (size_t m = 0; m < PETSC_STATIC_ARRAY_LENGTH(methods); m++) {
    PetscReal distance;

    PetscCall(SystemSetOptions(&system, "-pc_type jacobi -ksp_type %s -ksp_mxp_precision single", methods[m]));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
    ExpectOf(&system, o, o.reason > 0 && o.residual <= TOLERANCE && o.info.replacements && !o.info.escalations && distance <= 1e-6);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Multigrid and point blocks are held narrow. Factors stay PETSc's. */
static PetscErrorCode Preconditioners(void)
{
  const struct {
    const char *options;
    PetscBool   narrow;
  } cases[] = {
      {"-ksp_type fgmres -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin -mg_levels_pc_type jacobi", PETSC_TRUE},
      {"-ksp_type gmres -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin -mg_levels_pc_type pbjacobi", PETSC_TRUE},
      {"-ksp_type fgmres -pc_type gamg -mg_levels_pc_type jacobi", PETSC_TRUE},
      {"-ksp_type bcgs -pc_type pbjacobi", PETSC_TRUE},
      {"-ksp_type gmres -pc_type bjacobi -sub_pc_type ilu", PETSC_FALSE},
      {"-ksp_type gmres -pc_type mxp -mxp_pc_type asm -mxp_sub_pc_type ilu", PETSC_FALSE},
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 2, &system));
  FOR_BOTH(&system, side) {
    PetscCall(MatShift(side->A, 0.05 * PETSC_i));
    PetscCall(MatScale(side->A, 0.8 + 0.6 * PETSC_i));
  }
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    PetscCall(SystemSetOptions(&system, "%s -pc_mxp_precision single", cases[i].options));
    PetscCall(SystemSolve(&system, &o));
    ExpectOf(&system, o, o.info.preconditioner == (cases[i].narrow ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE) && !o.info.escalations);
    ExpectOf(&system, o, o.reason > 0 && o.residual <= TOLERANCE && o.iterations <= 1.2 * o.stockIterations + 1);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Mirrors), CASE(HermitianProducts), CASE(ComplexScalars), CASE(UnfusedCG), CASE(NullSpace), CASE(Preconditioners), {NULL}};
