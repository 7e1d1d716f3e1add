static const char help[] = "Times stock PETSc beside the plugin, in one run and through PETSc's public calls.\n\
  -problems a,b,...  from benchmarks/problems.c; by default all but contrast7, anisotropic7 and plate13\n\
  -methods a,b,...   KSP types; by default cg, and gmres and bcgs for a problem that is not symmetric\n\
  -pcs a,b,...       time only solves with these PC types, on each of the problems; mg is geometric\n\
  -pcs_only          time only the usual pairs of a problem and a preconditioner\n\
  -vectors_only      time only Vec operations\n\
  -calls a,b,...     of those, by their names in benchmarks/vectors.c\n\
  -rows m,n,...      about how many, or 0 for a problem's full size; 0,500000,32768 by default\n\
  -solve_only        time no products\n\
  -cpu               use the CPU types even if there is a GPU\n\
  -csv file          also write the main ratios there\n\
With none of -problems, -methods and -solve_only, the Vec operations and those pairs follow the other tables. Solver options apply to both sides.\n\n";

#include "bench.h"

#define MAX_LIST    16
#define MAX_METHODS 4 /* and preconditioners */
#define MAX_TASKS   (MAX_LIST * MAX_METHODS)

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

/* What to solve */
typedef struct {
  const char *problem;
  PCType      pc;   /* as in Case */
  PetscReal   rows; /* at full size, or 0 for the problem's own */
} Task;

/* Stock GAMG comes last, since its setup can hang on a GPU. */
static const Task pairs[] = {
    {"convection7", PCILU},
    {"diffusion7", PCICC, 4096000},
    {"diffusion27", PCICC, 1e6},
    {"cloud", PCICC, 1e6},
    {"elasticity", PCPBJACOBI, 786432},
    {"diffusion7", PCJACOBI, 4096000},
    {"diffusion7", PCMG, 2048383},
    {"diffusion7", PCGAMG, 4096000},
    {"elasticity", PCGAMG, 786432},
    {"cloud", PCGAMG, 2e6},
    {"plane5", PCGAMG, 2e6},
};

typedef struct {
  Contest   contest;
  List      methods;
  PetscInt  sizes;
  PetscReal rows[MAX_LIST];
  PetscBool products;
  Case      cases[MAX_TASKS * MAX_LIST * MAX_METHODS];
  int       count;
} Bench;

/* Adds a case for each method. Products are timed with the first. */
static PetscErrorCode Measure(Bench *b, Task task, PetscReal rows)
{
  static const char *const symmetric[] = {KSPCG}, *const general[] = {KSPGMRES, KSPBCGS};
  const List methods = b->methods.count ? b->methods : strcmp(task.problem, "convection7") ? (List){1, symmetric} : (List){2, general};
  const int  types   = task.pc ? 2 : b->contest.count; /* SELL has no factors and no Galerkin products */
  Mat        reference;
  MatInfo    info;
  PetscReal  full;
  PetscInt   actual;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows(task.problem, &full));
  if (rows <= 0) rows = task.rows > 0 ? task.rows : full;
  PetscCall(ProblemCreate(PETSC_COMM_WORLD, task.problem, rows / full, &reference));
  if (task.pc) PetscCall(ProblemSetBlockSize(task.problem, reference));
  PetscCall(MatGetSize(reference, &actual, NULL));
  PetscCall(MatGetInfo(reference, MAT_GLOBAL_SUM, &info));
  for (PetscInt m = 0; m < methods.count; m++) {
    const PetscBool products = (PetscBool)(b->products && !task.pc && !m);
    Case           *c        = &b->cases[b->count++];

    *c = (Case){task.problem, methods.word[m], task.pc, actual, info.nz_used, types};
    for (int i = 0; i < types; i++) {
      c->result[i].type = b->contest.mat[i < types - 1 ? i : b->contest.count - 1];
      PetscCall(MeasureType(reference, c, products, &c->result[i]));
    }
    if (products) PetscCall(CudaTimeSingle(reference, &c->cusparseSingle));
  }
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureAll(Bench *b, int count, const Task tasks[])
{
  PetscFunctionBeginUser;
  /* Libraries load their code on first use, which no type should be charged for. */
  for (int t = 0; t < count; t++) PetscCall(Measure(b, tasks[t], tasks[t].pc ? 8000 : 2000));
  b->count = 0;
  for (int s = 0; s < b->sizes; s++) {
    for (int t = 0; t < count; t++) {
      const int first = b->count;

      if (!tasks[t].pc) PetscCall(PetscFPrintf(PETSC_COMM_WORLD, PETSC_STDERR, "[%d/%d] %s\n", s * count + t + 1, (int)b->sizes * count, tasks[t].problem));
      PetscCall(Measure(b, tasks[t], b->rows[s]));
      for (int i = first; i < b->count && tasks[t].pc; i++) PetscCall(ReportPreconditioner(&b->cases[i], (PetscBool)!i));
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RunJacobi(Bench *b, List problems)
{
  char   csv[PETSC_MAX_PATH_LEN] = "";
  Task   tasks[MAX_LIST];
  double bandwidth;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetString(NULL, NULL, "-csv", csv, sizeof(csv), NULL));
  for (int p = 0; p < problems.count; p++) tasks[p] = (Task){problems.word[p]};
  PetscCall(MeasureAll(b, (int)problems.count, tasks));
  PetscCall(ReportSolves(b->count, b->cases));
  if (b->products) {
    PetscCall(MeasureBandwidth(&bandwidth));
    PetscCall(ReportProducts(b->count, b->cases, bandwidth));
  }
  if (csv[0]) PetscCall(ReportCSV(b->count, b->cases, csv));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RunVectors(const Bench *b)
{
  double bandwidth;

  PetscFunctionBeginUser;
  PetscCall(MeasureBandwidth(&bandwidth));
  for (int s = 0; s < b->sizes; s++) PetscCall(MeasureVectors(b->contest.mat[0], b->contest.mat[b->contest.count - 1], b->rows[s], bandwidth));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With no preconditioners, the usual pairs */
static PetscErrorCode RunPreconditioners(Bench *b, List problems, List pcs)
{
  Task tasks[MAX_TASKS];
  int  count = 0;

  PetscFunctionBeginUser;
  for (int p = 0; p < problems.count; p++) {
    for (int i = 0; i < pcs.count; i++) tasks[count++] = (Task){problems.word[p], pcs.word[i]};
  }
  PetscCall(count ? MeasureAll(b, count, tasks) : MeasureAll(b, PETSC_STATIC_ARRAY_LENGTH(pairs), pairs));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  const char *const all[] = {"diffusion7", "diffusion27", "elasticity", "cloud",     "convection7", "plane5",
                             "shuffled7",  "powerlaw",    "coupled4",   "quadratic", "triangles2",  "rmat"};
  static Bench      b     = {.sizes = MAX_LIST, .rows = {0, 500000, 32768}};
  static char      *named[MAX_LIST], *methods[MAX_METHODS], *pcs[MAX_METHODS];
  PetscInt          namedCount = MAX_LIST, methodCount = MAX_METHODS, pcCount = MAX_METHODS;
  PetscBool         cpu = PETSC_FALSE, solveOnly = PETSC_FALSE, pcsOnly = PETSC_FALSE, vectorsOnly = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "0")); /* the command line overrides this */
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(MXPInitializePackage());
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-problems", named, &namedCount, NULL));
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-methods", methods, &methodCount, NULL));
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, "-pcs", pcs, &pcCount, NULL));
  PetscCall(PetscOptionsGetRealArray(NULL, NULL, "-rows", b.rows, &b.sizes, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-cpu", &cpu, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-solve_only", &solveOnly, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-pcs_only", &pcsOnly, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-vectors_only", &vectorsOnly, NULL));
  b.contest  = ChooseContest(cpu);
  b.methods  = (List){methodCount, (const char *const *)methods};
  b.products = (PetscBool)!solveOnly;
  if (!b.sizes) b.sizes = 3;

  const bool everything = !(namedCount || methodCount || pcCount || solveOnly || pcsOnly || vectorsOnly);
  const List problems   = namedCount ? (List){namedCount, (const char *const *)named} : (List){PETSC_STATIC_ARRAY_LENGTH(all), all};
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "Running on %s.\n", b.contest.where));
  PetscCall(MeasureBegin(b.contest.vec));
  if (!pcCount && !pcsOnly && !vectorsOnly) PetscCall(RunJacobi(&b, problems));
  if (vectorsOnly || everything) PetscCall(RunVectors(&b));
  if (pcCount || pcsOnly || everything) PetscCall(RunPreconditioners(&b, problems, (List){pcCount, (const char *const *)pcs}));
  PetscCall(MeasureEnd());
  for (PetscInt m = 0; m < methodCount; m++) PetscCall(PetscFree(methods[m]));
  for (PetscInt i = 0; i < pcCount; i++) PetscCall(PetscFree(pcs[i]));
  for (PetscInt p = 0; p < namedCount; p++) PetscCall(PetscFree(named[p]));
  PetscCall(PetscFinalize());
  return 0;
}
