/* The packed copy is never stale: every way to change a matrix is followed by a product and a solve. -change NAME picks one, and -seed and -sequences others.
 */
#include "changes.h"

#define EXACT     4e-15
#define TOLERANCE 1e-8

/* A stock matrix and one of ours that go through the same changes, each with a solver that outlives them */
typedef struct {
  Subject   side[2];
  KSP       ksp[2];
  PetscReal bound; /* of a product's error */
  char      history[1024];
  int       solves, converged;
} Pair;

static PetscErrorCode CreatePair(int way, uint64_t seed, Pair *p)
{
  const MXPPrecision single = MXP_PRECISION_SINGLE;

  PetscFunctionBeginUser;
  *p = (Pair){.side = {{.seed = seed << 20}, {.ours = PETSC_TRUE, .seed = seed << 20}}, .bound = EXACT};
  /* A band, and a matrix in rows */
  PetscCall(TestProblem(way % 2 ? "powerlaw" : "plane5", way % 2 ? 3e-4 : 1e-4, &p->side[0].A, &p->side[1].A));
  PetscCall(PetscSNPrintf(p->history, sizeof(p->history), "seed %d:", (int)seed));
  for (int i = 0; i < 2; i++) {
    PC pc;

    PetscCall(MatShift(p->side[i].A, 5));
    PetscCall(
        TestCreateSolver(p->side[i].A, way / 2 % 2 ? KSPGMRES : KSPBCGS, way / 2 % 2 ? PCBJACOBI : PCJACOBI, KSP_NORM_UNPRECONDITIONED, TOLERANCE, &p->ksp[i]));
    PetscCall(KSPSetTolerances(p->ksp[i], TOLERANCE, 0, 1e5, 60));
    PetscCall(KSPMXPSetPrecision(p->ksp[i], way / 4 % 2 ? MXP_PRECISION_HALF : single));
    PetscCall(KSPGetPC(p->ksp[i], &pc));
    PetscCall(PCMXPSetPrecisions(pc, 1, &single));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyPair(Pair *p)
{
  PetscFunctionBeginUser;
  for (int i = 0; i < 2; i++) {
    PetscCall(KSPDestroy(&p->ksp[i]));
    PetscCall(MatDestroy(&p->side[i].A));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Apply(Pair *p, const Change *change)
{
  PetscFunctionBeginUser;
  PetscCall(PetscStrlcat(p->history, " ", sizeof(p->history)));
  PetscCall(PetscStrlcat(p->history, change->name, sizeof(p->history)));
  if (change->sums) p->bound = 10 * EXACT;
  for (int i = 0; i < 2; i++) {
    const PetscErrorCode code = change->apply(&p->side[i]);

    Expect(!code, "%s, on the %s side", p->history, i ? "plugin's" : "stock");
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With x in single, the plugin's kernel runs however small the matrix is. */
static PetscErrorCode CheckProduct(const Pair *p, PetscBool narrow, PetscBool transposed)
{
  Mat       reference = p->side[0].A, A = p->side[1].A;
  Vec       x, y;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(A, &x, &y));
  PetscCall(VecMXPSetPrecision(x, MXP_PRECISION_SINGLE));
  if (narrow) PetscCall(VecMXPSetPrecision(y, MXP_PRECISION_SINGLE));
  PetscCall(ProblemFill(x, narrow));
  PetscCall((transposed ? MatMultTranspose : MatMult)(A, x, y));
  if (transposed) PetscCall(MatTranspose(p->side[0].A, MAT_INITIAL_MATRIX, &reference));
  PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
  Expect(error <= (narrow ? 1e-3 : p->bound), "a%s%s product is off by %g after %s", narrow ? " narrow" : "n exact", transposed ? " transposed" : "", error,
         p->history);
  if (transposed) PetscCall(MatDestroy(&reference));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The first product may come before packing, which asking for information forces. */
static PetscErrorCode CheckProducts(const Pair *p)
{
  MatMXPInfo info[2];

  PetscFunctionBeginUser;
  if (p->bound == EXACT) PetscCall(TestDiagonal(p->side[0].A, p->side[1].A, p->history));
  for (int i = 0; i < 2; i++) {
    PetscCall(CheckProduct(p, PETSC_FALSE, PETSC_FALSE));
    PetscCall(MatMXPGetInfo(p->side[1].A, &info[i]));
  }
  Expect(info[1].type && info[1].products == info[0].products + 1 && info[1].packs == info[0].packs,
         "the product is the plugin's, and does not pack again, after %s", p->history);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Some changes leave a singular matrix. A stale preconditioner would show in the iterations. */
static PetscErrorCode CheckSolve(Pair *p)
{
  KSPConvergedReason reason[2];
  PetscInt           iterations[2];
  PetscReal          residual[2] = {INFINITY, INFINITY};

  PetscFunctionBeginUser;
  for (int i = 0; i < 2; i++) {
    Mat A = p->side[i].A;
    Vec x, b;

    PetscCall(MatCreateVecs(A, &x, &b));
    PetscCall(ProblemFill(b, 2));
    PetscCall(KSPSetOperators(p->ksp[i], A, A));
    PetscCall(KSPSolve(p->ksp[i], b, x));
    PetscCall(KSPGetConvergedReason(p->ksp[i], &reason[i]));
    PetscCall(KSPGetIterationNumber(p->ksp[i], &iterations[i]));
    if (reason[i] > 0) PetscCall(TestResidual(p->side[0].A, p->ksp[i], b, x, &residual[i]));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
  }
  p->solves++;
  p->converged += reason[1] > 0;
  Expect(reason[1] < 0 || residual[1] <= 1.01 * TOLERANCE, "the residual is %g after %s", residual[1], p->history);
  Expect(reason[0] < 0 || iterations[0] > 25 || (reason[1] > 0 && iterations[1] <= 2 * iterations[0] + 8), "%s in %d iterations for stock's %d after %s",
         KSPConvergedReasons[reason[1]], (int)iterations[1], (int)iterations[0], p->history);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OneChange(const Change *change)
{
  PetscFunctionBeginUser;
  for (int way = 0; way < 4; way++) {
    Pair p;

    /* Half of the time, stock's own copy on a GPU exists too. */
    PetscCall(CreatePair(way, (uint64_t)way, &p));
    if (way == 1 || way == 2) PetscCall(ChangeUse(p.side[1].A));
    PetscCall(CheckSolve(&p));
    PetscCall(Apply(&p, change));
    PetscCall(CheckProducts(&p));
    PetscCall(CheckSolve(&p));
    Expect(p.converged == 2 || !strcmp(change->name, "ZeroEntries"), "both solves converge around %s", p.history);
    PetscCall(DestroyPair(&p));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One rank can go on after a failure, and so shows all that there are. */
static PetscErrorCode Count(PetscErrorCode code, const char name[], int *failed)
{
  if (code) (void)fprintf(stderr, "Failed in %s\n", name);
  *failed += code != PETSC_SUCCESS;
  return TestRanks > 1 ? code : PETSC_SUCCESS;
}

static PetscErrorCode EachChange(void)
{
  char only[64] = "";
  int  failed   = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetString(NULL, NULL, "-change", only, sizeof(only), NULL));
  for (size_t c = 0; c < ChangeCount; c++) PetscCall(Count(strstr(Changes[c].name, only) ? OneChange(&Changes[c]) : PETSC_SUCCESS, Changes[c].name, &failed));
  Expect(!failed, "%d changes", failed);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Random changes, each followed by a random use or by none, so that they meet the packed copy in all of its states */
static PetscErrorCode Sequence(uint64_t seed, Pair *p)
{
  uint64_t key = ~seed << 20;

  PetscFunctionBeginUser;
  PetscCall(CreatePair((int)seed, seed, p));
  p->bound = 100 * EXACT;
  for (int step = 0; step < 12; step++) {
    const Change *change = &Changes[(size_t)(ProblemNoise(key++) * (double)ChangeCount)];
    const int     use    = (int)(8 * ProblemNoise(key++));

    PetscCall(Apply(p, &(Change){change->name, change->apply}));
    PetscCall(PetscSNPrintf(p->history + strlen(p->history), 8, "(%d)", use));
    if (use < 4) PetscCall(CheckProduct(p, (PetscBool)(use == 1), (PetscBool)(use == 2)));
    else if (use == 4) PetscCall(ChangeUse(p->side[1].A));
    else if (use == 5) PetscCall(CheckSolve(p));
  }
  PetscCall(CheckProducts(p));
  PetscCall(CheckSolve(p));
  PetscCall(DestroyPair(p));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Sequences(void)
{
  PetscInt first = 0, count = TestRanks > 1 ? 24 : 96;
  int      failed = 0, solves = 0, converged = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-seed", &first, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-sequences", &count, NULL));
  for (PetscInt seed = first; seed < first + count; seed++) {
    Pair p;

    PetscCall(Count(Sequence((uint64_t)seed, &p), p.history, &failed));
    solves += p.solves;
    converged += p.converged;
  }
  Expect(!failed && (count < 10 || converged > 0.7 * solves), "%d sequences, and %d of %d solves converged", failed, converged, solves);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Multiplies so many times, and checks the first and the last. */
static PetscErrorCode Repeat(Mat reference, Mat A, int products)
{
  Vec       x, y;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(A, &x, &y));
  PetscCall(VecMXPSetPrecision(x, MXP_PRECISION_SINGLE));
  PetscCall(ProblemFill(x, products));
  for (int i = 0; i < products; i++) {
    PetscCall(MatMult(A, x, y));
    if (i && i < products - 1) continue;
    PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
    Expect(error <= 4e-15, "product %d of %d is off by %g", i, products, error);
  }
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values that serve only a few exact products are not packed for a device. Those that serve many are. */
static PetscErrorCode PackingWaits(void)
{
  PetscBool  separate = (PetscBool)(strcmp(TestMatType, MATMXPAIJ) != 0);
  Mat        reference, A;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  if (!separate) PetscCall(PetscOptionsGetBool(NULL, NULL, "-mxp_host_separate", &separate, NULL));
  PetscCall(TestProblem("plane5", 2e-4, &reference, &A));
  for (int round = 0; round < 4; round++) {
    PetscCall(Repeat(reference, A, round < 3 ? 3 : 1200));
    PetscCall((round ? MatScale : MatShift)(reference, 1.3));
    PetscCall((round ? MatScale : MatShift)(A, 1.3));
  }
  PetscCall(MatMXPGetInfo(A, &info));
  Expect(info.packs == (separate ? 2 : 5), "%d packs", (int)info.packs);
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Scaling leaves the newest values on the device. */
static PetscErrorCode Galerkin(void)
{
  Mat       A[2], P[2], coarse[2];
  Vec       x[2], y[2];
  PetscInt  rows;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion7", 1000.0 / (1 << 24), &A[0], &A[1]));
  PetscCall(MatGetLocalSize(A[0], &rows, NULL));
  PetscCall(ProblemCreateInterpolation(PETSC_COMM_WORLD, 10, rows, &P[0]));
  PetscCall(TestOurs(P[0], &P[1]));
  for (int i = 0; i < 2; i++) {
    PetscCall(MatScale(A[i], 1.3));
    PetscCall(MatPtAP(A[i], P[i], MAT_INITIAL_MATRIX, PETSC_DETERMINE, &coarse[i]));
    PetscCall(MatCreateVecs(coarse[i], &x[i], &y[i]));
    PetscCall(ProblemFill(x[i], 0));
    PetscCall(MatMult(coarse[i], x[i], y[i]));
  }
  PetscCall(TestDistance(y[1], y[0], &distance));
  Expect(distance < 1e-14, "off by %g", distance);
  for (int i = 0; i < 2; i++) {
    PetscCall(MatDestroy(&coarse[i]));
    PetscCall(MatDestroy(&P[i]));
    PetscCall(MatDestroy(&A[i]));
    PetscCall(VecDestroy(&x[i]));
    PetscCall(VecDestroy(&y[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(EachChange), CASE(Sequences), CASE(Galerkin), CASE(PackingWaits), {NULL}};
