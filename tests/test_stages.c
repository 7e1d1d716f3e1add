/* What the plugin applies is PETSc's preconditioner: to rounding in double, and to the precision that was asked for otherwise. */
#include "system.h"

#define MG     "-mxp_pc_type mg -mxp_pc_mg_levels 3 -mxp_pc_mg_galerkin -mxp_mg_levels_pc_type jacobi "
#define GAMG   "-mxp_pc_type gamg "
#define SMOOTH "-mxp_mg_levels_"

/* The relative distance of PCMXP's result from that of the PC inside it */
static PetscErrorCode Apply(System *system, const char precision[], const char options[], PetscReal *distance)
{
  Side *ours = &system->ours;
  PC    pc, inner;
  Vec   own, host;

  PetscFunctionBeginUser;
  PetscCall(SystemSetOptions(system, "-pc_type mxp -pc_mxp_precision %s %s", precision, options));
  PetscCall(KSPSetUp(ours->ksp));
  PetscCall(KSPSetUpOnBlocks(ours->ksp));
  PetscCall(KSPGetPC(ours->ksp, &pc));
  PetscCall(PCMXPGetPC(pc, &inner));
  PetscCall(VecDuplicate(ours->x, &own));
  PetscCall(PCApply(pc, ours->b, ours->x));
  PetscCall(PCApply(inner, ours->b, own));
  PetscCall(TestHostCopy(own, &host));
  PetscCall(TestDistance(ours->x, host, distance));
  PetscCall(VecDestroy(&own));
  PetscCall(VecDestroy(&host));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A result that is too good shows that the narrow form did not run. */
static PetscErrorCode Check(System *system, const char options[], PetscBool sixteen)
{
  const struct {
    const char *word;
    PetscReal   least, most;
  } precisions[] = {{"double", 0, 1e-12}, {"single", 1e-11, 1e-5}, {"half", 1e-6, 3e-3}, {"bfloat16", 1e-5, 3e-2}};

  PetscFunctionBeginUser;
  for (int p = 0; p < (sixteen ? 4 : 2); p++) {
    PetscReal distance;

    PetscCall(Apply(system, precisions[p].word, options, &distance));
    Expect(distance >= precisions[p].least && distance <= precisions[p].most, "%s: off by %g", system->text, distance);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckUnchanged(System *system, const char options[])
{
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(Apply(system, "bfloat16", options, &distance));
  Expect(distance <= 1e-13, "%s: off by %g", system->text, distance);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Cycles(void)
{
  const char *options[] = {
      MG SMOOTH "ksp_max_it 1",
      MG SMOOTH "ksp_max_it 5",
      MG SMOOTH "ksp_max_it 3 " SMOOTH "ksp_chebyshev_kind fourth",
      MG SMOOTH "ksp_chebyshev_eigenvalues 0.3,2.1",
      MG SMOOTH "ksp_chebyshev_esteig 0.1,0.2,0.1,1.2",
      MG SMOOTH "ksp_type richardson " SMOOTH "ksp_richardson_scale 0.7",
      MG SMOOTH "pc_type none",
      MG SMOOTH "pc_jacobi_type rowmax",
      MG SMOOTH "pc_type pbjacobi " SMOOTH "ksp_max_it 3",
      MG SMOOTH "1_pc_type sor",
      MG SMOOTH "2_ksp_type gmres",
      MG "-mxp_pc_mg_levels 4 -mxp_pc_mg_cycle_type w",
      MG "-mxp_pc_mg_multiplicative_cycles 2",
      MG "-mxp_pc_mg_distinct_smoothup " SMOOTH "up_ksp_max_it 3 " SMOOTH "up_pc_type pbjacobi",
      MG "-mxp_mg_coarse_ksp_type chebyshev -mxp_mg_coarse_ksp_norm_type none -mxp_mg_coarse_ksp_max_it 3 -mxp_mg_coarse_pc_type jacobi",
  };
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 2, &system));
  PetscCall(Check(&system, MG, PETSC_TRUE));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) PetscCall(Check(&system, options[i], PETSC_FALSE));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Between them, their levels have every layout. */
static PetscErrorCode Aggregates(void)
{
  const struct {
    const char *name;
    PetscReal   scale;
  } problems[] = {{"diffusion7", 4e-4}, {"elasticity", 1e-3}, {"cloud", 1e-3}, {"convection7", 3e-4}};
  System system;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(problems); i++) {
    PetscCall(SystemCreateProblem(problems[i].name, problems[i].scale, &system));
    PetscCall(Check(&system, GAMG, (PetscBool)(i == 2)));
    PetscCall(SystemDestroy(&system));
  }
  PetscCall(SystemCreateOnLastRank("diffusion7", 1e-4, &system));
  PetscCall(Check(&system, GAMG, PETSC_FALSE));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Levels(void)
{
  System    system;
  PetscReal distance;
  PC        pc;
  char     *text;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 1, &system));
  PetscCall(Apply(&system, "double,fp16,single", MG "-mxp_pc_mg_levels 4", &distance));
  Expect(distance > 1e-7 && distance < 3e-3, "off by %g", distance);
  PetscCall(KSPGetPC(system.ours.ksp, &pc));
  PetscCall(TestView((PetscObject)pc, PETSC_VIEWER_DEFAULT, &text));
  Expect(TestRank || (strstr(text, "level 3: 1089 rows, double, ") && strstr(text, "level 2: 289 rows, half, 0.") && strstr(text, "level 1: 81 rows, single") &&
                      strstr(text, "level 0: 25 rows, double by PETSc")),
         "%s", text);
  free(text);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Factors(void)
{
  const struct {
    const char *name, *options;
    PetscReal   scale;
  } cases[] = {
      {"convection7", "-mxp_pc_type bjacobi", 3e-4},
      {"diffusion27", "-mxp_pc_type bjacobi -mxp_sub_pc_type icc", 3e-4},
      {"elasticity", "-mxp_pc_type asm", 6e-4},
      {"cloud", "-mxp_pc_type bjacobi -mxp_pc_bjacobi_local_blocks 3", 5e-4},
  };
  System system;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    PetscCall(SystemCreateProblem(cases[i].name, cases[i].scale, &system));
    PetscCall(Check(&system, cases[i].options, PETSC_FALSE));
    PetscCall(SystemDestroy(&system));
  }

  /* Entries above the diagonal that have no partner below it */
  PetscCall(SystemCreateProblem("convection7", 3e-4, &system));
  PetscCall(MatSetOption(system.stock.A, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  for (PetscInt row = 20; row < 200; row += 30) PetscCall(TestSetEntry(system.stock.A, row, 300 - row / 10, -0.01));
  PetscCall(MatDestroy(&system.ours.A));
  PetscCall(TestOurs(system.stock.A, &system.ours.A));
  PetscCall(Check(&system, "-mxp_pc_type bjacobi", PETSC_FALSE));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Blocks(void)
{
  System   system;
  PetscInt rows, count = 0, *sizes;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 3, &system));
  PetscCall(Check(&system, "-mxp_pc_type pbjacobi", PETSC_TRUE));
  PetscCall(MatGetLocalSize(system.ours.A, &rows, NULL));
  PetscCall(PetscMalloc1(rows, &sizes));
  for (PetscInt row = 0; row < rows; row += sizes[count++]) sizes[count] = PetscMin(1 + count % (5 + TestRank), rows - row);
  PetscCall(MatSetVariableBlockSizes(system.ours.A, count, sizes));
  PetscCall(PetscFree(sizes));
  PetscCall(Check(&system, "-mxp_pc_type vpbjacobi", PETSC_TRUE));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The inverse of this block has two rows that are equal in 16 bits. */
static PetscErrorCode NearlySingularBlock(void)
{
  const PetscScalar block[] = {1, -1 + 1e-5, -1 + 1e-5, 1};
  System            system;
  PetscReal         distance, difference = 0;
  PC                pc;
  PCMXPInfo         info;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(9, 2, &system));
  if (!TestRank) PetscCall(MatSetValues(system.ours.A, 2, (PetscInt[]){0, 1}, 2, (PetscInt[]){0, 1}, block, INSERT_VALUES));
  PetscCall(TestAssemble(system.ours.A));
  PetscCall(VecZeroEntries(system.ours.b));
  PetscCall(VecSetValues(system.ours.b, 2, (PetscInt[]){0, 1}, (PetscScalar[]){1, -1}, INSERT_VALUES));
  PetscCall(VecAssemblyBegin(system.ours.b));
  PetscCall(VecAssemblyEnd(system.ours.b));
  PetscCall(Apply(&system, "bfloat16", "-mxp_pc_type pbjacobi", &distance));
  PetscCall(VecNorm(system.ours.x, NORM_INFINITY, &difference));
  PetscCall(KSPGetPC(system.ours.ksp, &pc));
  PetscCall(PCMXPGetInfo(pc, &info));
  Expect(info.precision == MXP_PRECISION_BFLOAT16 && distance < 1e-9 && fabs(difference - 0.5) < 1e-4, "%s, off by %g", MXPPrecisions[info.precision],
         distance);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Splits(void)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(33, 2, &system));
  PetscCall(Check(&system, "-mxp_pc_type fieldsplit -mxp_fieldsplit_pc_type gamg", PETSC_TRUE));
  PetscCall(Check(&system,
                  "-mxp_pc_type fieldsplit -mxp_pc_fieldsplit_type schur -mxp_fieldsplit_ksp_type preonly -mxp_fieldsplit_0_pc_type gamg "
                  "-mxp_fieldsplit_1_pc_type bjacobi",
                  PETSC_FALSE));
  PetscCall(CheckUnchanged(&system, "-mxp_pc_type fieldsplit -mxp_fieldsplit_pc_type gamg -mxp_fieldsplit_pc_mxp_precision double"));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Others(void)
{
  const char *options[] = {
      "-mxp_pc_type sor",
      "-mxp_pc_type redundant",
      "-mxp_pc_type bjacobi -mxp_sub_pc_factor_levels 1",
      "-mxp_pc_type bjacobi -mxp_sub_pc_factor_mat_ordering_type nd",
      MG SMOOTH "pc_type sor",
      SINCE(19) ? MG SMOOTH "ksp_chebyshev_kind opt_fourth" : "-mxp_pc_type sor",
      MG SMOOTH "ksp_type richardson " SMOOTH "ksp_richardson_self_scale",
      MG "-mxp_pc_mg_type full",
  };
  System system;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateOnGrid(17, 1, &system));
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(options); i++) PetscCall(CheckUnchanged(&system, options[i]));
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Cycles), CASE(Aggregates), CASE(Levels), CASE_IF(REAL_SCALARS, Factors), CASE(Blocks), CASE(NearlySingularBlock),
                              CASE(Splits), CASE(Others),     {NULL}};
