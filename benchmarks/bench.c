static const char help[] = "Times stock PETSc beside the plugin, in one run and through PETSc's public calls.\n\
  -problems a,b,...  from benchmarks/problems.c; by default all but contrast7 and plate13\n\
  -methods a,b,...   KSP types; by default cg, and gmres and bcgs for a problem that is not symmetric\n\
  -rows m,n,...      about how many, or 0 for a problem's full size; 0,500000,32768 by default\n\
  -solve_only        time no products\n\
  -cpu               use the CPU types even if there is a GPU\n\
  -csv file          also write the main ratios there\n\
Solver options apply to both.\n\n";

#include "bench.h"

#define MAX_LIST    16
#define MAX_METHODS 4

/* The types to compare on this machine. The last is the plugin's. */
typedef struct {
  const char *where;
  VecType     vec;
  int         count;
  MatType     mat[MAX_TYPES];
} Contest;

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

typedef struct {
  PetscInt           count;
  const char *const *word;
} List;

/* Adds a case for each method. Products are timed with the first. */
static PetscErrorCode Measure(const Contest *contest, const char problem[], PetscReal rows, List methods, PetscBool products, Case cases[], int *count)
{
  static const char *const symmetric[] = {KSPCG}, *const general[] = {KSPGMRES, KSPBCGS};
  Mat       reference;
  MatInfo   info;
  PetscReal full;
  PetscInt  actual;

  PetscFunctionBeginUser;
  if (!methods.count) methods = strcmp(problem, "convection7") ? (List){1, symmetric} : (List){2, general};
  PetscCall(ProblemGetFullRows(problem, &full));
  PetscCall(ProblemCreate(PETSC_COMM_WORLD, problem, rows > 0 ? rows / full : 1, &reference));
  PetscCall(MatGetSize(reference, &actual, NULL));
  PetscCall(MatGetInfo(reference, MAT_GLOBAL_SUM, &info));
  for (PetscInt m = 0; m < methods.count; m++, products = PETSC_FALSE) {
    Case *c = &cases[(*count)++];

    *c = (Case){problem, methods.word[m], actual, info.nz_used, contest->count};
    for (int i = 0; i < contest->count; i++) {
      c->result[i].type = contest->mat[i];
      PetscCall(MeasureType(reference, c->method, products, &c->result[i]));
    }
    if (products) PetscCall(CudaTimeSingle(reference, &c->cusparseSingle));
  }
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(const Contest *contest, List problems, List methods, PetscInt sizeCount, const PetscReal rows[])
{
  static Case cases[MAX_LIST * MAX_LIST * MAX_METHODS];
  char        csv[PETSC_MAX_PATH_LEN] = "";
  PetscBool   solveOnly               = PETSC_FALSE;
  int         count                   = 0;
  double      bandwidth;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-solve_only", &solveOnly, NULL));
  PetscCall(PetscOptionsGetString(NULL, NULL, "-csv", csv, sizeof(csv), NULL));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "Running on %s.\n", contest->where));
  PetscCall(MeasureBegin(contest->vec));
  /* Libraries load their code on first use, which no type should be charged for. */
  for (PetscInt p = 0; p < problems.count; p++, count = 0) PetscCall(Measure(contest, problems.word[p], 2000, methods, (PetscBool)!solveOnly, cases, &count));
  for (PetscInt s = 0; s < sizeCount; s++) {
    for (PetscInt p = 0; p < problems.count; p++) {
      PetscCall(
          PetscFPrintf(PETSC_COMM_WORLD, PETSC_STDERR, "[%d/%d] %s\n", (int)(s * problems.count + p + 1), (int)(sizeCount * problems.count), problems.word[p]));
      PetscCall(Measure(contest, problems.word[p], rows[s], methods, (PetscBool)!solveOnly, cases, &count));
    }
  }
  PetscCall(ReportSolves(count, cases));
  if (!solveOnly) {
    PetscCall(MeasureBandwidth(&bandwidth));
    PetscCall(ReportProducts(count, cases, bandwidth));
  }
  if (csv[0]) PetscCall(ReportCSV(count, cases, csv));
  PetscCall(MeasureEnd());
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  const char *const all[] = {"diffusion7", "diffusion27", "elasticity", "cloud",     "convection7", "plane5",
                             "shuffled7",  "powerlaw",    "coupled4",   "quadratic", "triangles2",  "rmat"};
  char             *named[MAX_LIST], *methods[MAX_METHODS];
  PetscReal         rows[MAX_LIST] = {0, 500000, 32768};
  PetscInt          namedCount = MAX_LIST, sizeCount = MAX_LIST, methodCount = MAX_METHODS;
  PetscBool         cpu = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "0")); /* the command line overrides this */
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(MXPInitializePackage());
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-problems", named, &namedCount, NULL));
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-methods", methods, &methodCount, NULL));
  PetscCall(PetscOptionsGetRealArray(NULL, NULL, "-rows", rows, &sizeCount, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-cpu", &cpu, NULL));

  const Contest contest  = ChooseContest(cpu);
  const List    problems = namedCount ? (List){namedCount, (const char *const *)named} : (List){PETSC_STATIC_ARRAY_LENGTH(all), all};
  PetscCall(Run(&contest, problems, (List){methodCount, (const char *const *)methods}, sizeCount ? sizeCount : 3, rows));
  for (PetscInt m = 0; m < methodCount; m++) PetscCall(PetscFree(methods[m]));
  for (PetscInt p = 0; p < namedCount; p++) PetscCall(PetscFree(named[p]));
  PetscCall(PetscFinalize());
  return 0;
}
