static const char help[] = "Times stock PETSc beside the plugin, in one run and through PETSc's public calls.\n\
  -problems a,b,...  from benchmarks/problems.c\n\
  -scale s,t,...     shares of their full number of rows\n\
  -repeats n         timed solves after the first; the fastest counts\n\
  -cpu               use the CPU types even if there is a GPU\n\
Solver options apply to both.\n\n";

#include <petscmxp.h>
#include "problems.h"

#define MAX_LIST 16

/* The types to compare on this machine. The last is the plugin's. */
typedef struct {
  const char *where;
  VecType     vec;
  int         count;
  MatType     mat[3];
} Contest;

typedef struct {
  PetscLogDouble first, solve; /* with setup and transfers, and repeated */
  PetscLogDouble firstProduct, product[3]; /* fp64; single; half values with single vectors */
  PetscInt       iterations;
  PetscReal      residual, bytes;
} Result;

static PetscBool Works(VecType type)
{
  Vec            v;
  PetscErrorCode code;

  PetscCallAbort(PETSC_COMM_WORLD, VecCreate(PETSC_COMM_SELF, &v));
  PetscCallAbort(PETSC_COMM_WORLD, VecSetSizes(v, 1, 1));
  PetscCallAbort(PETSC_COMM_WORLD, PetscPushErrorHandler(PetscReturnErrorHandler, NULL));
  code = VecSetType(v, type);
  PetscCallAbort(PETSC_COMM_WORLD, PetscPopErrorHandler());
  PetscCallAbort(PETSC_COMM_WORLD, VecDestroy(&v));
  return (PetscBool)(code == PETSC_SUCCESS);
}

static Contest ChooseContest(PetscBool cpu)
{
  if (!cpu && Works(VECMXPCUDA)) {
    if (PetscDefined(HAVE_CUDA)) return (Contest){"the GPU (CUDA)", VECMXPCUDA, 3, {MATAIJCUSPARSE, MATSELLCUDA, MATMXPAIJCUSPARSE}};
    return (Contest){"the GPU (CUDA), offloaded. This PETSc has no GPU support, so stock runs on the CPU", VECMXPCUDA, 2, {MATAIJ, MATMXPAIJCUSPARSE}};
  }
  if (!cpu && Works(VECMXPHIP)) {
    if (PetscDefined(HAVE_HIP)) return (Contest){"the GPU (HIP)", VECMXPHIP, 3, {MATAIJHIPSPARSE, MATSELLHIP, MATMXPAIJHIPSPARSE}};
    return (Contest){"the GPU (HIP), offloaded. This PETSc has no GPU support, so stock runs on the CPU", VECMXPHIP, 2, {MATAIJ, MATMXPAIJHIPSPARSE}};
  }
  return (Contest){cpu ? "the CPU" : "the CPU, as there is no GPU that this build can use", VECMXP, 2, {MATAIJ, MATMXPAIJ}};
}

static Vec fence; /* a few entries on the device: their sum waits for all work before it, on all ranks */

static PetscErrorCode Now(PetscLogDouble *time)
{
  PetscScalar sum;

  PetscFunctionBeginUser;
  PetscCall(VecSum(fence, &sum));
  PetscCall(PetscTime(time));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define TIME(seconds, ...) \
  do { \
    PetscLogDouble start = 0, end = 0; \
    PetscCall(Now(&start)); \
    __VA_ARGS__; \
    PetscCall(Now(&end)); \
    (seconds) = end - start; \
  } while (0)

static PetscErrorCode TimeProduct(Mat A, Vec x, Vec y, PetscLogDouble *best)
{
  const int      calls = 10;
  PetscLogDouble time;

  PetscFunctionBeginUser;
  PetscCall(MatMult(A, x, y));
  *best = PETSC_MAX_REAL;
  for (int round = 0; round < 3; round++) {
    TIME(time, for (int i = 0; i < calls; i++) PetscCall(MatMult(A, x, y)));
    *best = PetscMin(*best, time / calls);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* From the stock matrix on the host, which no contestant has touched */
static PetscErrorCode TrueResidual(Mat reference, Vec x, PetscReal *relative)
{
  Vec       hostX, b;
  PetscReal norm;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(reference, &hostX, &b));
  PetscCall(VecCopy(x, hostX));
  PetscCall(VecScale(hostX, -1));
  PetscCall(ProblemFill(b, 0));
  PetscCall(VecNorm(b, NORM_2, &norm));
  PetscCall(MatMultAdd(reference, hostX, b, b));
  PetscCall(VecNorm(b, NORM_2, relative));
  *relative /= norm;
  PetscCall(VecDestroy(&hostX));
  PetscCall(VecDestroy(&b));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TimeSolve(Mat reference, Mat A, Vec b, Vec x, PetscInt repeats, Result *result)
{
  KSP            ksp;
  PC             pc;
  PetscLogDouble time;

  PetscFunctionBeginUser;
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetType(ksp, KSPCG));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCJACOBI));
  PetscCall(KSPSetNormType(ksp, KSP_NORM_UNPRECONDITIONED));
  PetscCall(KSPSetTolerances(ksp, 1e-8, PETSC_CURRENT, PETSC_CURRENT, 100000));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));
  TIME(result->first, PetscCall(KSPSolve(ksp, b, x)));
  result->solve = result->first;
  for (PetscInt i = 0; i < repeats; i++) {
    TIME(time, PetscCall(KSPSolve(ksp, b, x)));
    result->solve = PetscMin(result->solve, time);
  }
  PetscCall(KSPGetIterationNumber(ksp, &result->iterations));
  PetscCall(TrueResidual(reference, x, &result->residual));
  PetscCall(KSPDestroy(&ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(Mat reference, MatType type, PetscBool solve, PetscInt repeats, Result *result)
{
  Mat        A;
  Vec        x, b;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(MatDuplicate(reference, MAT_COPY_VALUES, &A));
  PetscCall(PetscOptionsSetValue(NULL, "-mat_type", type));
  PetscCall(MatSetFromOptions(A));
  PetscCall(PetscOptionsClearValue(NULL, "-mat_type"));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(ProblemFill(b, 0));
  PetscCall(VecCopy(b, x));
  PetscCall(VecAXPY(x, 1, b)); /* both are now where the matrix is */
  TIME(result->firstProduct, PetscCall(MatMult(A, b, x)));
  if (solve) PetscCall(TimeSolve(reference, A, b, x, repeats, result));
  result->first += result->firstProduct;
  PetscCall(TimeProduct(A, b, x, &result->product[0]));
  PetscCall(MatMXPGetInfo(A, &info));
  if (info.type) {
    result->bytes = info.bytesPerEntry;
    PetscCall(VecMXPSetPrecision(x, MXP_PRECISION_SINGLE));
    PetscCall(VecMXPSetPrecision(b, MXP_PRECISION_SINGLE));
    PetscCall(TimeProduct(A, b, x, &result->product[1]));
    PetscCall(MatMXPSetPrecision(A, MXP_PRECISION_HALF));
    PetscCall(TimeProduct(A, b, x, &result->product[2]));
  }
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Compare(const Contest *contest, const char problem[], PetscReal scale, PetscInt repeats)
{
  Mat       reference;
  MatInfo   info;
  PetscInt  rows;
  PetscBool solve = (PetscBool)(strcmp(problem, "convection7") != 0), skip = PETSC_FALSE;
  Result    results[3] = {0}, best = {INFINITY, INFINITY, INFINITY, {INFINITY}};

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-skip_stock", &skip, NULL));
  PetscCall(ProblemCreate(PETSC_COMM_WORLD, problem, scale, &reference));
  PetscCall(MatGetSize(reference, &rows, NULL));
  PetscCall(MatGetInfo(reference, MAT_GLOBAL_SUM, &info));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s: %" PetscInt_FMT " rows, %.0f entries\n", problem, rows, info.nz_used));
  for (int i = skip ? contest->count - 1 : 0; i < contest->count; i++) {
    Result *r = &results[i];

    PetscCall(Run(reference, contest->mat[i], solve, repeats, r));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "  %-15s %9.2f ms %5" PetscInt_FMT " its %8.2e first %8.2f ms | first mult %7.2f ms, mult %7.1f %7.1f %7.1f us %.2f B\n", contest->mat[i], 1e3 * r->solve, r->iterations, (double)r->residual, 1e3 * r->first, 1e3 * r->firstProduct, 1e6 * r->product[0], 1e6 * r->product[1], 1e6 * r->product[2], r->bytes));
    if (i < contest->count - 1) {
      best.solve      = PetscMin(best.solve, r->solve);
      best.product[0] = PetscMin(best.product[0], r->product[0]);
    } else if (!skip) PetscCall(PetscPrintf(PETSC_COMM_WORLD, "  ratios: solve %.2f, mult %.2f %.2f %.2f\n", best.solve / r->solve, best.product[0] / r->product[0], best.product[0] / r->product[1], best.product[0] / r->product[2]));
  }
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  const char *standard[] = {"diffusion7", "diffusion27", "elasticity", "cloud"};
  char       *problems[MAX_LIST];
  PetscReal   scales[MAX_LIST] = {1};
  PetscInt    problemCount = MAX_LIST, scaleCount = MAX_LIST, repeats = 2;
  PetscBool   cpu = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "0"));
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(MXPInitializePackage());
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-problems", problems, &problemCount, NULL));
  PetscCall(PetscOptionsGetRealArray(NULL, NULL, "-scale", scales, &scaleCount, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-repeats", &repeats, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-cpu", &cpu, NULL));

  const Contest contest = ChooseContest(cpu);
  PetscCall(VecCreate(PETSC_COMM_WORLD, &fence));
  PetscCall(VecSetSizes(fence, 1, PETSC_DETERMINE));
  PetscCall(VecSetType(fence, contest.vec));
  PetscCall(VecMXPSetPrecision(fence, MXP_PRECISION_SINGLE));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "Running on %s.\n", contest.where));
  for (PetscInt s = 0; s < PetscMax(scaleCount, 1); s++) {
    for (PetscInt p = 0; p < (problemCount ? problemCount : 4); p++) PetscCall(Compare(&contest, problemCount ? problems[p] : standard[p], scales[s], repeats));
  }
  for (PetscInt p = 0; p < problemCount; p++) PetscCall(PetscFree(problems[p]));
  PetscCall(VecDestroy(&fence));
  PetscCall(PetscFinalize());
  return 0;
}
