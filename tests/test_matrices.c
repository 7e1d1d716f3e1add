/* Solves the positive definite Matrix Market files named by -files, in auto, single and half. -report prints each solve. */
#include "system.h"

#define TOLERANCE 1e-8

/* Reads only the clean coordinate files of a matrix collection. */
static PetscErrorCode Read(const char path[], Mat *A)
{
  FILE    *file = fopen(path, "r");
  char     line[1024], *next;
  PetscInt first, end;

  PetscFunctionBeginUser;
  Expect(file && fgets(line, sizeof(line), file) && strstr(line, "coordinate"), "%s is a coordinate file", path);

  const PetscBool symmetric = (PetscBool)(strstr(line, "symmetric") != NULL);
  while (fgets(line, sizeof(line), file) && line[0] == '%') continue;
  const PetscInt rows = (PetscInt)strtol(line, NULL, 10);
  PetscCall(MatCreate(PETSC_COMM_WORLD, A));
  PetscCall(MatSetSizes(*A, PETSC_DECIDE, PETSC_DECIDE, rows, rows));
  PetscCall(MatSetUp(*A));
  PetscCall(MatGetOwnershipRange(*A, &first, &end));
  while (fgets(line, sizeof(line), file)) {
    const PetscInt    i = (PetscInt)strtol(line, &next, 10) - 1, j = (PetscInt)strtol(next, &next, 10) - 1;
    const PetscScalar value = strtod(next, NULL);

    if (i >= first && i < end) PetscCall(MatSetValue(*A, i, j, value, INSERT_VALUES));
    if (symmetric && j >= first && j < end) PetscCall(MatSetValue(*A, j, i, value, INSERT_VALUES));
  }
  Expect(!fclose(file), "%s closes", path);
  PetscCall(TestAssemble(*A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The one excuse for missing the tolerance is that fp64 cannot attain it: then stock misses it too, and we do no worse. */
static PetscErrorCode Judge(const char path[], MXPPrecision precision, const Outcome *o)
{
  const PetscBool excused = (PetscBool)(o->stockResidual > TOLERANCE && o->residual <= o->stockResidual && o->info.vectors == MXP_PRECISION_DOUBLE);
  PetscBool       report  = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-report", &report, NULL));
  if (report) {
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%-40s %-6s iterations %5d (stock %5d), residual %.2e (stock %.2e), ends in %s\n", path, MXPPrecisions[precision],
                          (int)o->iterations, (int)o->stockIterations, o->residual, o->stockResidual, MXPPrecisions[o->info.matrix]));
  }
  Expect(o->stockReason > 0 && o->reason > 0 && o->info.fused, "%s in %s: %s, and stock %s", path, MXPPrecisions[precision], KSPConvergedReasons[o->reason],
         KSPConvergedReasons[o->stockReason]);
  Expect(o->residual <= TOLERANCE || excused, "%s in %s: the residual is %g, and stock's %g", path, MXPPrecisions[precision], o->residual, o->stockResidual);
  Expect(precision == MXP_PRECISION_AUTO || o->info.narrowIterations, "%s in %s runs narrow", path, MXPPrecisions[precision]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Matrices(void)
{
  const MXPPrecision precisions[] = {MXP_PRECISION_AUTO, MXP_PRECISION_SINGLE, MXP_PRECISION_HALF};
  char              *paths[64];
  PetscInt           count = PETSC_STATIC_ARRAY_LENGTH(paths);
  System             system;
  Outcome            o;
  Mat                A;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-files", paths, &count, NULL));
  Expect(count, "-files names some matrices");
  for (PetscInt f = 0; f < count; f++) {
    PetscCall(Read(paths[f], &A));
    PetscCall(SystemCreate(A, &system));
    for (int p = 0; p < 3; p++) {
      PetscCall(SystemSetSolver(&system, KSPCG, PCJACOBI, KSP_NORM_UNPRECONDITIONED, TOLERANCE, precisions[p]));
      FOR_BOTH(&system, side) PetscCall(KSPSetFromOptions(side->ksp));
      PetscCall(SystemSolve(&system, &o));
      PetscCall(Judge(paths[f], precisions[p], &o));
    }
    PetscCall(SystemDestroy(&system));
    PetscCall(PetscFree(paths[f]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Matrices), {NULL}};
