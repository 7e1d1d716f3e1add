/* The GAMG type mxp builds hierarchies as good as agg's, and leaves to agg what it cannot do. */
#include "market.h"
#include "system.h"

#define GAMG "-pc_type gamg -ksp_rtol 1e-8 "

static PC PCOf(const Side *side)
{
  PC pc = NULL;

  PetscCallAbort(PETSC_COMM_WORLD, KSPGetPC(side->ksp, &pc));
  return pc;
}

/* The entries of all levels, over those of the finest */
static PetscErrorCode Complexity(const Side *side, PetscReal *complexity)
{
  PetscReal grid;

  return PCMGGetGridComplexity(PCOf(side), &grid, complexity);
}

static PetscErrorCode ExpectView(const System *system, const char words[])
{
  char *text;

  PetscFunctionBeginUser;
  PetscCall(TestView((PetscObject)PCOf(&system->ours), PETSC_VIEWER_DEFAULT, &text));
  Expect(!text || strstr(text, words), "%s: no \"%s\" in %s", system->text, words, text);
  free(text);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectType(const Side *side, PCGAMGType expected)
{
  PCGAMGType type;

  PetscFunctionBeginUser;
  PetscCall(PCGAMGGetType(PCOf(side), &type));
  Expect(!strcmp(type, expected), "the type is %s", type);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The default must take at most a fifth more iterations than agg, on at most a fifth more entries. */
static PetscErrorCode Solve(System *system, const char name[])
{
  PetscReal stock, ours, tolerance;
  Outcome   o;

  PetscFunctionBeginUser;
  PetscCall(KSPGetTolerances(system->ours.ksp, &tolerance, NULL, NULL, NULL));
  PetscCall(SystemSolve(system, &o));
  PetscCall(ExpectType(&system->stock, PCGAMGAGG));
  PetscCall(ExpectType(&system->ours, PCGAMGMXP));
  PetscCall(Complexity(&system->stock, &stock));
  PetscCall(Complexity(&system->ours, &ours));
  Expect(o.reason > 0 && o.residual <= tolerance && o.iterations <= 1.2 * o.stockIterations && ours <= 1.2 * stock,
         "%s, %s: %s with residual %g after %d iterations at complexity %g, and stock %d at %g", name, system->text, KSPConvergedReasons[o.reason], o.residual,
         (int)o.iterations, ours, (int)o.stockIterations, stock);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectSameLevels(const System *system)
{
  PetscReal stock, ours;

  PetscFunctionBeginUser;
  PetscCall(Complexity(&system->stock, &stock));
  PetscCall(Complexity(&system->ours, &ours));
  Expect(ours == stock, "%s: the complexity is %.15g, and stock's %.15g", system->text, ours, stock);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateWithRows(const char name[], PetscReal rows, System *system)
{
  PetscReal full;
  Mat       A;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows(name, &full));
  PetscCall(TestProblem(name, rows / full, &A, NULL));
  PetscCall(ProblemSetBlockSize(name, A));
  PetscCall(SystemCreate(A, system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Problems(void)
{
  const struct {
    const char *name;
    PetscReal   rows;
  } cases[] = {{"diffusion7", 8000}, {"diffusion27", 4000}, {"elasticity", 3000}, {"cloud", 5000},     {"convection7", 8000},
               {"plane5", 8000},     {"shuffled7", 3000},   {"powerlaw", 2000},   {"coupled4", 3000},  {"quadratic", 4000},
               {"triangles2", 3000}, {"rmat", 1000},        {"plate13", 1000},    {"contrast7", 8000}, {"anisotropic7", 4000}};
  System system;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    PetscCall(CreateWithRows(cases[i].name, cases[i].rows, &system));
    PetscCall(SystemSetOptions(&system, GAMG "-ksp_type %s", strcmp(cases[i].name, "convection7") ? "cg" : "gmres"));
    PetscCall(Solve(&system, cases[i].name));
    if (TestRanks == 1 || !i) PetscCall(ExpectView(&system, TestRanks == 1 ? "aggressive levels=1" : "the backend coarsened 1 of"));
    PetscCall(SystemDestroy(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock's count is no measure if it stopped short of a true residual, as it does where fp64 cannot reach the tolerance. */
static PetscErrorCode MakeAttainable(System *system)
{
  Side     *stock = &system->stock;
  PetscReal residual;

  PetscFunctionBeginUser;
  PetscCall(KSPSolve(stock->ksp, stock->b, stock->x));
  PetscCall(TestResidual(stock->A, stock->ksp, stock->b, stock->x, &residual));
  FOR_BOTH(system, side) PetscCall(KSPSetTolerances(side->ksp, residual > 1e-8 ? 2 * residual : 1e-8, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Those of -matrices */
static PetscErrorCode Files(void)
{
  char    *paths[64];
  PetscInt count = PETSC_STATIC_ARRAY_LENGTH(paths);

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-matrices", paths, &count, NULL));
  for (PetscInt i = 0; i < count; i++) {
    System system;
    Mat    A;

    PetscCall(TestReadMarket(paths[i], &A));
    PetscCall(SystemCreate(A, &system));
    PetscCall(SystemSetOptions(&system, GAMG));
    PetscCall(MakeAttainable(&system));
    PetscCall(Solve(&system, paths[i]));
    PetscCall(SystemDestroy(&system));
    PetscCall(PetscFree(paths[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each must have its effect: that on the complexity is as in agg. */
static PetscErrorCode Options(void)
{
  const char *options[] = {"-pc_gamg_threshold 0.08",
                           "-pc_gamg_aggressive_coarsening 0",
                           "-pc_gamg_aggressive_coarsening 2",
                           "-pc_gamg_agg_nsmooths 0",
                           "-pc_gamg_agg_nsmooths 2",
                           "-pc_gamg_coarse_eq_limit 1000 -mg_coarse_pc_type redundant",
                           "-pc_gamg_prolongator_filter 0.1 -pc_mg_cycle_type w",
                           "-pc_gamg_eigenvalues 0.1,2 -mg_levels_pc_type sor",
                           "-pc_gamg_reuse_interpolation 0"};
  System      system;
  PetscReal   stock, ours;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("plane5", 3600, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) {
    PetscCall(SystemSetOptions(&system, GAMG "%s", options[i]));
    PetscCall(Solve(&system, "plane5"));
    PetscCall(Complexity(&system.stock, &stock));
    PetscCall(Complexity(&system.ours, &ours));
    Expect(fabs((ours - 1) / (stock - 1) - 1) < 0.15, "%s: the complexity is %g, and stock's %g", options[i], ours, stock);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LeftToAgg(void)
{
  const char *options[][2] = {
      {"-pc_gamg_type agg", "AGG specific"},
      {"-pc_gamg_mat_coarsen_type hem", "another way to coarsen"},
      {"-pc_gamg_aggressive_square_graph 0", "another way to coarsen"},
      {"-pc_gamg_asm_use_agg", "PETSc's aggregates"},
  };
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("plane5", 1000, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) {
    PetscCall(SystemSetOptions(&system, GAMG "-ksp_type fgmres %s", options[i][0]));
    PetscCall(SystemSolve(&system, &o));
    Expect(o.reason > 0 && o.residual <= 1e-8, "%s: %s with residual %g", options[i][0], KSPConvergedReasons[o.reason], o.residual);
    PetscCall(ExpectView(&system, options[i][1]));
    if (!i) PetscCall(ExpectSameLevels(&system));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Named, it serves a stock matrix too. The CPU finds the aggregates that the backend does, and a second setup gives the same bits. */
static PetscErrorCode Repeatable(void)
{
  System    system;
  Outcome   o;
  Vec       first;
  PetscBool same;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("cloud", 20000, &system));
  PetscCall(VecDuplicate(system.ours.x, &first));
  for (int run = 0; run < 2; run++) {
    PetscCall(VecCopy(system.ours.x, first));
    PetscCall(SystemSetOptions(&system, GAMG "-pc_gamg_type mxp -pc_mxp_precision single"));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(ExpectType(&system.stock, PCGAMGMXP));
    PetscCall(ExpectSameLevels(&system));
    Expect(o.reason > 0 && o.iterations == o.stockIterations, "%d iterations, and %d on the CPU", (int)o.iterations, (int)o.stockIterations);
  }
  PetscCall(VecEqual(first, system.ours.x, &same));
  Expect(same, "the second run has other bits");
  PetscCall(VecDestroy(&first));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the elasticity problem's nodes, on both sides: through the PC, or as rigid-body modes on the matrix */
static PetscErrorCode SetCoordinates(System *system, PetscBool onMatrix)
{
  Vec          coordinates;
  PetscScalar *x;
  PetscInt     first, last, rows;
  MatNullSpace modes;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(system->stock.x, &coordinates));
  PetscCall(VecGetOwnershipRange(coordinates, &first, &last));
  PetscCall(VecGetSize(coordinates, &rows));
  PetscCall(VecGetArray(coordinates, &x));

  const PetscInt side = (PetscInt)round(cbrt((double)rows / 3)), stride[] = {3, 3 * side, 3 * side * side};
  for (PetscInt row = first; row < last; row++) x[row - first] = (double)(row / stride[row % 3] % side);
  FOR_BOTH(system, both) {
    if (!onMatrix) PetscCall(PCSetCoordinates(PCOf(both), 3, (last - first) / 3, (PetscReal *)x));
  }
  PetscCall(VecRestoreArray(coordinates, &x));
  PetscCall(MatNullSpaceCreateRigidBody(coordinates, &modes));
  FOR_BOTH(system, both) PetscCall(MatSetNearNullSpace(both->A, onMatrix ? modes : NULL));
  PetscCall(MatNullSpaceDestroy(&modes));
  PetscCall(VecDestroy(&coordinates));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Down to the coarsest level and up again, a mode must come back whole. */
static PetscErrorCode ExpectKept(PC pc, Vec mode)
{
  Vec       v[16];
  Mat       P[16];
  PetscInt  levels;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(PCMGGetLevels(pc, &levels));
  for (PetscInt l = levels - 1; l > 0; l--) {
    PetscCall(PCMGGetInterpolation(pc, l, &P[l]));
    PetscCall(MatCreateVecs(P[l], &v[l - 1], l == levels - 1 ? &v[l] : NULL));
    if (l == levels - 1) PetscCall(VecCopy(mode, v[l]));
    PetscCall(MatMultTranspose(P[l], v[l], v[l - 1]));
  }
  for (PetscInt l = 1; l < levels; l++) PetscCall(MatMult(P[l], v[l - 1], v[l]));
  PetscCall(TestDistance(v[levels - 1], mode, &distance));
  Expect(levels > 2 && distance < 1e-12, "a mode moved by %g through %d levels", distance, (int)levels);
  for (PetscInt l = 0; l < levels; l++) PetscCall(VecDestroy(&v[l]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RigidBodyModes(void)
{
  System       system;
  MatNullSpace modes;
  const Vec   *mode;
  PetscInt     count;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("elasticity", TestRanks == 1 ? 3000 : 12000, &system));
  for (int onMatrix = 0; onMatrix < 2; onMatrix++) {
    PetscCall(SystemSetOptions(&system, GAMG "-pc_mxp_precision single"));
    PetscCall(SetCoordinates(&system, (PetscBool)onMatrix));
    PetscCall(Solve(&system, "elasticity"));
  }
  PetscCall(SystemSetOptions(&system, GAMG "-pc_gamg_agg_nsmooths 0 -pc_gamg_aggressive_coarsening 0 -pc_gamg_coarse_eq_limit 20"));
  PetscCall(KSPSetUp(system.ours.ksp));
  PetscCall(MatGetNearNullSpace(system.ours.A, &modes));
  PetscCall(MatNullSpaceGetVecs(modes, NULL, &count, &mode));
  for (PetscInt i = 0; i < count; i++) PetscCall(ExpectKept(PCOf(&system.ours), mode[i]));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The second mode is a multiple of the first on most aggregates, and those of one node have fewer rows than modes. */
static PetscErrorCode DependentModes(void)
{
  System       system;
  MatNullSpace modes;
  Vec          mode;
  PetscScalar *x;
  PetscInt     rows;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("plane5", 2000 * TestRanks, &system));
  PetscCall(VecDuplicate(system.stock.x, &mode));
  PetscCall(VecGetLocalSize(mode, &rows));
  PetscCall(VecGetArray(mode, &x));
  for (PetscInt i = 0; i < rows; i++) x[i] = i < rows / 2 ? 1 : i < rows - rows % 2 ? -1 : 0;
  PetscCall(VecRestoreArray(mode, &x));
  PetscCall(VecNormalize(mode, NULL));
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 1, &mode, &modes));
  FOR_BOTH(&system, side) PetscCall(MatSetNearNullSpace(side->A, modes));
  PetscCall(SystemSetOptions(&system, GAMG "-pc_gamg_aggressive_coarsening 0 -pc_gamg_agg_nsmooths 0"));
  PetscCall(Solve(&system, "plane5"));
  PetscCall(ExpectKept(PCOf(&system.ours), mode));
  PetscCall(MatNullSpaceDestroy(&modes));
  PetscCall(VecDestroy(&mode));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The smoothers' bounds must follow the values: those of the shifted matrix would make them diverge on the plain one. */
static PetscErrorCode NewValues(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("plane5", 2000, &system));
  PetscCall(SystemSetOptions(&system, GAMG "-pc_mxp_precision single"));
  for (int step = 0; step < 3; step++) {
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, step % 2 ? -300 : 300));
    PetscCall(SystemSolve(&system, &o));
    PetscCall(ExpectType(&system.ours, PCGAMGMXP));
    Expect(o.reason > 0 && o.residual <= 1e-8 && o.iterations <= 1.2 * o.stockIterations + 1, "step %d: %d iterations, and stock %d", step, (int)o.iterations,
           (int)o.stockIterations);
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* New values, with an operator that has no diagonal */
static PetscErrorCode BecomesShell(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("plane5", 2000, &system));
  PetscCall(SystemSetOptions(&system, GAMG "-pc_use_amat"));
  PetscCall(Solve(&system, "plane5"));
  FOR_BOTH(&system, side) {
    Mat shell;

    PetscCall(MatShift(side->A, 1));
    PetscCall(MatCreateTranspose(side->A, &shell));
    PetscCall(MatSetOperation(shell, MATOP_GET_DIAGONAL, NULL));
    PetscCall(KSPSetOperators(side->ksp, shell, side->A));
    PetscCall(MatDestroy(&shell));
  }
  PetscCall(SystemSolve(&system, &o));
  Expect(o.reason > 0 && o.residual <= 1e-8, "%s with residual %g", KSPConvergedReasons[o.reason], o.residual);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Ranks with no rows, and a matrix with nothing to coarsen */
static PetscErrorCode Degenerate(void)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnLastRank("plane5", 4e-4, &system));
  PetscCall(SystemSetOptions(&system, GAMG));
  PetscCall(Solve(&system, "one rank"));
  FOR_BOTH(&system, side) {
    PetscCall(MatZeroEntries(side->A));
    PetscCall(MatShift(side->A, 2));
  }
  PetscCall(SystemSetOptions(&system, GAMG "-pc_gamg_threshold 0"));
  PetscCall(Solve(&system, "diagonal"));
  PetscCall(ExpectSameLevels(&system));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FailUnlessAgg(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason, void *context)
{
  PC         pc;
  PCGAMGType type;

  PetscFunctionBeginUser;
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCGAMGGetType(pc, &type));
  PetscCall(KSPConvergedDefault(ksp, iteration, norm, reason, context));
  if (iteration == 2 && strcmp(type, PCGAMGAGG) != 0) *reason = KSP_DIVERGED_DTOL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* What stock solves is solved: with agg's levels, from the same coordinates, unless the type was named. */
static PetscErrorCode Retreat(void)
{
  const char *options[] = {"", "-pc_mxp_precision half", "-ksp_type gmres -ksp_mxp_precision single", "-pc_gamg_type mxp"};
  System      system;
  Outcome     o;
  void       *context;

  PetscFunctionBeginUser;
  PetscCall(CreateWithRows("elasticity", 1000, &system));
  for (int i = 0; i < 4; i++) {
    PetscCall(SystemSetOptions(&system, GAMG "%s", options[i]));
    PetscCall(SetCoordinates(&system, PETSC_FALSE));
    PetscCall(KSPConvergedDefaultCreate(&context));
    PetscCall(KSPSetConvergenceTest(system.ours.ksp, FailUnlessAgg, context, KSPConvergedDefaultDestroy));
    for (int solve = 0; solve < 2; solve++) {
      PetscCall(SystemSolve(&system, &o));
      Expect(i == 3 ? o.reason == KSP_DIVERGED_DTOL : o.reason > 0 && o.residual <= 1e-8, "%s: %s", options[i], KSPConvergedReasons[o.reason]);
      PetscCall(ExpectSameLevels(&system));
    }
    if (i < 3) PetscCall(ExpectView(&system, "because a solve failed"));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Problems),       CASE(Files),     CASE(Options),      CASE(LeftToAgg),  CASE(Repeatable), CASE(RigidBodyModes),
                              CASE(DependentModes), CASE(NewValues), CASE(BecomesShell), CASE(Degenerate), CASE(Retreat),    {NULL}};
