/* Every KSP type, in every norm and on every side, keeps the contract and otherwise behaves as stock. */
#include <petsc/private/kspimpl.h>
#include <petsc/private/vecimpl.h>
#include "system.h"

#define FOR_EACH(name, ...) for (const char *const *name##Next = (const char *const[]){__VA_ARGS__, NULL}, *name = *name##Next; name; name = *++name##Next)

#define ExpectOf(o, condition) \
  Expect(condition, "%s with%s: %s after %d iterations at %g of the tolerance, and stock %s after %d at %g; %s, %d residuals, %d escalations, as %s", \
         #condition, label, KSPConvergedReasons[(o).reason], (int)(o).iterations, (o).residual, KSPConvergedReasons[(o).stockReason], \
         (int)(o).stockIterations, (o).stockResidual, (o).info.fused ? "fused" : "not fused", (int)(o).info.replacements, (int)(o).info.escalations, \
         (o).info.why)

static char         label[512]; /* the options of the solvers */
static PetscOptions options;
static KSP          judge; /* like the stock solver, but it only reports the norm that it starts from */
static PetscReal    judged;
static PetscBool    transposed;
static PetscBool    ownProducts; /* ours round in another way than stock's, even in fp64 */

static PetscBool IsOneOf(const char word[], const char list[])
{
  char padded[sizeof(label)];

  (void)snprintf(padded, sizeof(padded), " %s ", word);
  return (PetscBool)(strstr(list, padded) != NULL);
}

/* A few hundred rows, with the diagonal times a weight */
static PetscErrorCode CreateMatrix(const char name[], PetscReal weight, Mat *A)
{
  PetscReal rows;
  Vec       diagonal;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows(name, &rows));
  PetscCall(TestProblem(name, 216 / rows, A, NULL));
  PetscCall(MatCreateVecs(*A, &diagonal, NULL));
  PetscCall(MatGetDiagonal(*A, diagonal));
  PetscCall(VecScale(diagonal, weight));
  PetscCall(MatDiagonalSet(*A, diagonal, INSERT_VALUES));
  PetscCall(VecDestroy(&diagonal));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Until Close(), the options are only those of Configure(). */
static PetscErrorCode OpenWith(Mat A, System *system)
{
  PetscFunctionBeginUser;
  PetscCall(SystemCreate(A, system));
  PetscCall(PetscOptionsHasName(NULL, NULL, "-mxp_host_separate", &ownProducts));
  if (strcmp(TestMatType, MATMXPAIJ) != 0) ownProducts = PETSC_TRUE;
  PetscCall(PetscOptionsCreate(&options));
  PetscCall(PetscOptionsPush(options));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Open(const char name[], System *system)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(CreateMatrix(name, 2, &A));
  PetscCall(OpenWith(A, system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Close(System *system)
{
  PetscFunctionBeginUser;
  PetscCall(KSPDestroy(&judge));
  PetscCall(SystemDestroy(system));
  PetscCall(PetscOptionsPop());
  PetscCall(PetscOptionsDestroy(&options));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StopAtOnce(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason, void *context)
{
  if (!iteration) judged = norm;
  *reason = KSP_CONVERGED_ITS;
  return PETSC_SUCCESS;
}

#define FOR_SOLVERS(system, ksp) for (KSP *ksp##Next = (KSP[]){(system)->stock.ksp, (system)->ours.ksp, judge, NULL}, ksp = *ksp##Next; ksp; ksp = *++ksp##Next)

/* Gives the solvers more options. */
static PetscErrorCode Reconfigure(System *system, const char more[])
{
  PetscFunctionBeginUser;
  PetscCall(PetscStrlcat(label, " ", sizeof(label)));
  PetscCall(PetscStrlcat(label, more, sizeof(label)));
  PetscCall(PetscOptionsInsertString(options, more));
  FOR_SOLVERS(system, ksp) PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSetConvergenceTest(judge, StopAtOnce, NULL, NULL));
  PetscCall(KSPSetInitialGuessNonzero(judge, PETSC_TRUE));
  PetscCall(KSPSetInitialGuessKnoll(judge, PETSC_FALSE));
  PetscCall(KSPGuessDestroy(&judge->guess));
  PetscCall(KSPSetErrorIfNotConverged(judge, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* New solvers, whose type is the first word of the method */
static PetscErrorCode Configure(System *system, const char method[], const char more[])
{
  char all[sizeof(label)];

  PetscFunctionBeginUser;
  label[0]   = 0;
  transposed = PETSC_FALSE;
  PetscCall(PetscOptionsClear(options));
  PetscCall(PetscOptionsInsertString(options, "-pc_type jacobi -ksp_rtol 1e-7 -ksp_atol 0 -ksp_max_it 120"));
  PetscCall(KSPDestroy(&judge));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &judge));
  PetscCall(KSPSetOperators(judge, system->stock.A, system->stock.A));
  FOR_BOTH(system, side) {
    PetscCall(KSPDestroy(&side->ksp));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &side->ksp));
    PetscCall(KSPSetOperators(side->ksp, side->A, side->A));
  }
  PetscCall(PetscSNPrintf(all, sizeof(all), "-ksp_type %s %s", method, more));
  PetscCall(Reconfigure(system, all));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Guess(System *system, PetscReal size)
{
  PetscFunctionBeginUser;
  FOR_BOTH(system, side) {
    PetscCall(ProblemFill(side->x, 1));
    PetscCall(VecScale(side->x, size));
    PetscCall(KSPSetInitialGuessNonzero(side->ksp, (PetscBool)(size != 0)));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The true residual norm of x as the stock method measures it, over the stock solver's tolerance */
static PetscErrorCode Judge(const System *system, Vec x, PetscReal *share)
{
  Vec guess;

  PetscFunctionBeginUser;
  judged = NAN;
  PetscCall(TestHostCopy(x, &guess));
  PetscCall((transposed ? KSPSolveTranspose : KSPSolve)(judge, system->stock.b, guess));
  PetscCall(VecDestroy(&guess));
  *share = judged / system->stock.ksp->ttol;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(const Side *side, KSPConvergedReason *reason, PetscInt *iterations)
{
  PetscFunctionBeginUser;
  PetscCall((transposed ? KSPSolveTranspose : KSPSolve)(side->ksp, side->b, side->x));
  PetscCall(KSPGetConvergedReason(side->ksp, reason));
  PetscCall(KSPGetIterationNumber(side->ksp, iterations));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RunBoth(System *system, Outcome *o)
{
  PetscFunctionBeginUser;
  *o = (Outcome){0};
  PetscCall(Run(&system->stock, &o->stockReason, &o->stockIterations));
  PetscCall(Run(&system->ours, &o->reason, &o->iterations));
  PetscCall(KSPMXPGetInfo(system->ours.ksp, &o->info));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The residuals of the outcome are shares of the tolerance. */
static PetscErrorCode Solve(System *system, Outcome *o)
{
  PetscFunctionBeginUser;
  PetscCall(RunBoth(system, o));
  if (o->stockReason > 0) PetscCall(Judge(system, system->stock.x, &o->stockResidual));
  if (o->reason > 0) PetscCall(Judge(system, system->ours.x, &o->residual));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In fp64, an easy solve takes stock's steps to stock's answer, with no correction and no repeat. */
static PetscErrorCode ExpectStock(const System *system, const Outcome *o)
{
  const PetscInt slack = ownProducts ? 1 + o->stockIterations / 25 : 0;
  PetscReal      distance;

  PetscFunctionBeginUser;
  PetscCall(TestDistance(system->ours.x, system->stock.x, &distance));
  ExpectOf(*o, o->reason == o->stockReason && PetscAbsInt(o->iterations - o->stockIterations) <= slack && !o->info.escalations);
  if (o->iterations == o->stockIterations) ExpectOf(*o, distance <= 1e-7);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectSameHistory(const System *system)
{
  const PetscReal *ours, *stock;
  PetscInt         count, stockCount;

  PetscFunctionBeginUser;
  PetscCall(KSPGetResidualHistory(system->ours.ksp, &ours, &count));
  PetscCall(KSPGetResidualHistory(system->stock.ksp, &stock, &stockCount));
  Expect(count == stockCount || system->ours.ksp->its != system->stock.ksp->its, "%s: the history has %d norms, and stock's %d", label, (int)count,
         (int)stockCount);
  for (PetscInt i = 0; i < PetscMin(count, 5); i++)
    Expect(fabs(ours[i] - stock[i]) <= 1e-8 * fmax(stock[0], stock[i]), "%s: norm %d is %g, and stock's %g", label, (int)i, ours[i], stock[i]);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In any precision, it meets the tolerance in about stock's steps, with no repeat. */
static PetscErrorCode ExpectSolved(System *system, Outcome *o)
{
  PetscFunctionBeginUser;
  PetscCall(Solve(system, o));
  ExpectOf(*o, o->reason > 0 && o->reason == o->stockReason && o->residual <= 1 && o->iterations <= 1.25 * o->stockIterations + 2 && !o->info.escalations);
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define FUSED     " cg gmres fgmres bcgs "
#define SYMMETRIC " cg groppcg pipecg pipecgrr pipelcg pipeprcg pipecg2 nash stcg gltr qcg fcg pipefcg cr pipecr minres symmlq chebyshev "
#define UNCHECKED \
  " preonly none nash stcg gltr qcg tsirm " /* they make no claim about a residual, bound their step, or cannot be judged by their own first norm */
#define NO_GUESS    " preonly none nash stcg gltr qcg "
#define NOT_FOR_AIJ " fetidp python hpddm eksm "
#define ONLY_REAL   " dgmres pipefgmres pipefcg pipegcr tsirm nash stcg gltr ibcgs "

static const char *Needs(const char type[])
{
  if (!strcmp(type, KSPQCG)) return "-ksp_qcg_trustregionradius 1e9";
  if (!strcmp(type, KSPPIPELCG)) return "-ksp_pipelcg_lmax 2";
  if (!strcmp(type, KSPCHEBYSHEV)) return "-ksp_chebyshev_eigenvalues 0.5,1.5";
  if (!strcmp(type, KSPTSIRM)) return "-pc_type ksp -ksp_ksp_type gmres -ksp_pc_type jacobi -ksp_ksp_pc_side right -ksp_ksp_rtol 1e-9";
  if (!strcmp(type, KSPCGLS)) return "-ksp_max_it 400";
  return "";
}

/* Calls the test with solvers of each type, norm and side. Several ranks, which are slow on few cores, take a sample. */
static PetscErrorCode ForEveryMethod(PetscErrorCode (*test)(System *, const char[], KSPNormType))
{
  const char **types;
  int          count, listed = 0;
  System       system;

  PetscFunctionBeginUser;
  PetscCall(KSPInitializePackage());
  PetscCall(PetscFunctionListGet(KSPList, &types, &count));
  for (int symmetric = 0; symmetric < 2; symmetric++) {
    PetscCall(Open(symmetric ? "diffusion7" : "convection7", &system));
    for (int i = 0; i < count && types[i]; i++) {
      PetscInt supports[KSP_NORM_MAX][PC_SIDE_MAX];

      if (!REAL_SCALARS && IsOneOf(types[i], ONLY_REAL)) continue;
      if (IsOneOf(types[i], NOT_FOR_AIJ) || (int)(int)IsOneOf(types[i], SYMMETRIC) != symmetric) continue;
      PetscCall(Configure(&system, types[i], Needs(types[i])));
      PetscCall(PetscMemcpy(supports, judge->normsupporttable, sizeof(supports)));
      for (int norm = 0; norm < KSP_NORM_MAX; norm++) {
        for (int side = 0; side < PC_SIDE_MAX; side++) {
          char more[256];

          if (!supports[norm][side] || (side == PC_LEFT && !strcmp(types[i], KSPFBCGSR))) continue; /* it lists that, but refuses it */
          if (listed++ % (TestRanks * TestRanks)) continue;
          PetscCall(PetscSNPrintf(more, sizeof(more), "-ksp_norm_type %s -ksp_pc_side %s %s %s", KSPNormTypes[norm], PCSides[side], Needs(types[i]),
                                  norm == KSP_NORM_NONE ? "-ksp_max_it 4" : ""));
          PetscCall(Configure(&system, types[i], more));
          PetscCall(test(&system, types[i], (KSPNormType)norm));
        }
      }
    }
    PetscCall(Close(&system));
  }
  PetscCall(PetscFree(types));
  Expect(listed > 100, "there are only %d methods", listed);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TestEasy(System *system, const char type[], KSPNormType norm)
{
  const PetscBool checked = (PetscBool)(norm != KSP_NORM_NONE && !IsOneOf(type, UNCHECKED));
  Outcome         o;

  PetscFunctionBeginUser;
  if (norm == KSP_NORM_NONE && !strcmp(type, KSPPIPECG2)) PetscFunctionReturn(PETSC_SUCCESS); /* stock's leaves the solution at zero */
  FOR_BOTH(system, side) PetscCall(KSPSetResidualHistory(side->ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
  for (int pass = 0; pass < 3; pass++) {
    transposed = (PetscBool)(pass == 1);
    if (transposed ? judge->pc_side == PC_SYMMETRIC : pass && IsOneOf(type, NO_GUESS)) continue;
    if (pass == 2 && !REAL_SCALARS && !strcmp(type, KSPCGNE)) continue; /* stock's does not converge from a complex guess */
    PetscCall(PetscStrlcat(label, transposed ? ", transposed" : pass ? ", then a guess" : "", sizeof(label)));
    PetscCall(Guess(system, pass == 2));
    PetscCall((checked ? Solve : RunBoth)(system, &o));
    if (transposed && !strcmp(type, KSPCGLS) && checked) {
      /* It transposes only one of its two products. */
      ExpectOf(o, o.stockReason > 0 && o.reason < 0);
      continue;
    }
    if (transposed && !strcmp(type, KSPTSIRM) && norm != KSP_NORM_NONE) {
      /* Its inner solves are not transposed. */
      ExpectOf(o, o.reason > 0 && o.info.replacements > 1);
      continue;
    }
    if (ownProducts && IsOneOf(type, " ibcgs fbcgsr ")) {
      /* An equivalent method stands in, which counts its steps in another way. */
      ExpectOf(o, strstr(o.info.why, "equivalent") && (checked ? o.reason > 0 && o.residual <= 1 : o.reason == o.stockReason));
      ExpectOf(o, o.iterations <= 1.25 * o.stockIterations + 2);
      continue;
    }
    if (!REAL_SCALARS && !strcmp(type, KSPPIPELCG) && checked) {
      /* It is not right for complex values, and no correction with it helps. */
      ExpectOf(o, o.reason < 0 || o.residual <= 1);
      continue;
    }
    if (o.stockResidual > 1) {
      /* Some stock methods lose the guess or the preconditioner on the right, and some only estimate their norm. */
      ExpectOf(o, o.reason > 0 && o.residual <= 1);
      continue;
    }
    PetscCall(ExpectStock(system, &o));
    PetscCall(ExpectSameHistory(system));
    if (!pass && IsOneOf(type, FUSED) && system->ours.ksp->pc_side != PC_SYMMETRIC) ExpectOf(o, o.info.fused);
    if (checked) ExpectOf(o, o.reason > 0 || (!strcmp(type, KSPCR) && norm == KSP_NORM_UNPRECONDITIONED)); /* stock's does not converge */
    if (checked) ExpectOf(o, o.residual <= 1 && (o.info.fused || o.info.replacements <= 1));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EveryMethod(void)
{
  return ForEveryMethod(TestEasy);
}

/* What a monitor saw last */
typedef struct {
  PetscInt  last;
  PetscReal norm;
  PetscBool disturbed, backward;
} Watch;

/* Moves the solution behind the back of the recurrence, as drift does, but by a sure amount. */
static PetscErrorCode Disturb(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  Watch *watch = context;

  PetscFunctionBeginUser;
  if (iteration < watch->last) watch->backward = PETSC_TRUE;
  watch->norm = norm;
  watch->last = iteration;
  if (iteration < 2 || watch->disturbed) PetscFunctionReturn(PETSC_SUCCESS);
  watch->disturbed = PETSC_TRUE;
  PetscCall(VecShift(ksp->vec_sol, 1e-2));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetDisturbance(System *system, Watch watch[2])
{
  PetscFunctionBeginUser;
  FOR_BOTH(system, side) {
    Watch *own = &watch[side == &system->ours];

    *own = (Watch){0};
    PetscCall(KSPMonitorSet(side->ksp, Disturb, own, NULL));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TestFalseClaim(System *system, const char type[], KSPNormType norm)
{
  Outcome          o;
  Watch            watch[2];
  const PetscReal *history;
  PetscInt         logged;
  PetscReal        reported;

  PetscFunctionBeginUser;
  if (norm == KSP_NORM_NONE || IsOneOf(type, UNCHECKED)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(SetDisturbance(system, watch));
  PetscCall(KSPSetResidualHistory(system->ours.ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
  PetscCall(Solve(system, &o));
  if (o.stockReason < 0) {
    /* Its own look at the true residual keeps it from making a claim. */
    ExpectOf(o, o.reason < 0);
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(KSPGetResidualHistory(system->ours.ksp, &history, &logged));
  PetscCall(KSPGetResidualNorm(system->ours.ksp, &reported));
  ExpectOf(o, o.reason > 0 && o.residual <= 1 && o.iterations <= 3 * o.stockIterations && !o.info.escalations);
  if (o.stockResidual <= 1) PetscFunctionReturn(PETSC_SUCCESS); /* the method recomputes its residual */
  ExpectOf(o, fabs(reported / system->stock.ksp->ttol / o.residual - 1) <= 1e-4);
  ExpectOf(o, !watch[1].backward && watch[1].last == o.iterations && logged && history[logged - 1] == watch[1].norm);
  ExpectOf(o, o.info.fused || o.info.replacements > 1);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm that a corrected solve reports is the one that the stock method would start from. */
static PetscErrorCode FalseClaims(void)
{
  return ForEveryMethod(TestFalseClaim);
}

/* Rounding alone makes these claims false, and a correction needs the options of the method. */
static PetscErrorCode HugeGuess(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cr", "fcg", "bicg", "bcgsl -ksp_bcgsl_ell 3", "cgs", "tfqmr", "gcr", "idr", "cgls", "lsqr", "cg -pc_type sor", "bcgs -pc_type bjacobi",
           "richardson -ksp_richardson_self_scale -pc_type none")
  {
    if (!SINCE(26) && IsOneOf(method, " idr ")) continue;
    if (TestRanks > 1 && (IsOneOf(method, " cgls lsqr ") || strstr(method, "richardson"))) continue; /* hundreds of iterations */
    PetscCall(Configure(&system, method, "-ksp_divtol 1e300 -ksp_max_it 2000"));
    PetscCall(Guess(&system, 1e12));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.stockResidual > 10 && o.reason > 0 && o.residual <= 1 && !o.info.escalations);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The residual that callbacks can build must be that of the solution that they can build. */
static PetscErrorCode Inspect(KSP ksp, PetscInt iteration, PetscReal norm, void *context)
{
  const System *system = context;
  PetscReal     size;
  Vec           x, r;

  PetscFunctionBeginUser;
  if (iteration <= system->stock.ksp->its + 1) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(KSPBuildSolution(ksp, NULL, &x));
  PetscCall(Judge(system, x, &size));
  Expect(fabs(judged / norm - 1) <= 1e-4, "%s: the solution of iteration %d has the norm %g, not %g", label, (int)iteration, judged, norm);
  PetscCall(KSPBuildResidual(ksp, NULL, NULL, &r));
  PetscCall(VecNorm(r, NORM_2, &size));
  PetscCall(VecDestroy(&r));
  Expect(fabs(size / norm - 1) <= 1e-4, "%s: the residual of iteration %d has the norm %g, not %g", label, (int)iteration, size, norm);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode BuildsInCorrection(void)
{
  System  system;
  Outcome o;
  Watch   watch[2];

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cg", "groppcg", "gcr", "gmres", "fgmres", "lgmres", "bcgs", "cgs")
  {
    PetscCall(Configure(&system, method, "-ksp_norm_type unpreconditioned -pc_type pbjacobi"));
    PetscCall(SetDisturbance(&system, watch));
    PetscCall(KSPMonitorSet(system.ours.ksp, Inspect, &system, NULL));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.reason > 0 && o.residual <= 1 && o.iterations > o.stockIterations + 2);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  PetscReal limit;
  PetscInt  patience;
} Wish;

static PetscErrorCode TestWish(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason, void *context)
{
  const Wish *wish = context;

  *reason = norm <= wish->limit ? KSP_CONVERGED_USER : iteration >= wish->patience ? KSP_DIVERGED_USER : KSP_CONVERGED_ITERATING;
  return PETSC_SUCCESS;
}

/* The limit on iterations and a user's test hold in a correction too. */
static PetscErrorCode LimitsInCorrection(void)
{
  System  system;
  Outcome o;
  Watch   watch[2];

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cr", "minres", "lgmres", "bcgs -pc_type pbjacobi")
  {
    PetscCall(Configure(&system, method, ""));
    PetscCall(Solve(&system, &o));

    const PetscInt limit = o.stockIterations + 2;
    Wish           wish  = {system.stock.ksp->ttol, 400};
    PetscCall(SetDisturbance(&system, watch));
    PetscCall(KSPSetTolerances(system.ours.ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, limit));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.reason == KSP_DIVERGED_ITS && o.iterations == limit);

    PetscCall(KSPSetTolerances(system.ours.ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, 400));
    PetscCall(KSPSetConvergenceTest(system.ours.ksp, TestWish, &wish, NULL));
    watch[1] = (Watch){0};
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.reason == KSP_CONVERGED_USER && o.residual <= 1 && o.iterations > limit);

    wish.patience = limit;
    watch[1]      = (Watch){0};
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.reason == KSP_DIVERGED_USER && o.iterations == limit);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Eigenvalues(void)
{
  System  system;
  Outcome o;
  Watch   watch[2];

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cg", "gmres", "fgmres", SINCE(20) ? "minres" : NULL, "fcg") /* the last two once had no estimates */
  {
    PetscReal largest[2], smallest[2];

    PetscCall(Configure(&system, method, "-ksp_mxp_precision single"));
    PetscCall(SetDisturbance(&system, watch));
    FOR_BOTH(&system, side) PetscCall(KSPSetComputeSingularValues(side->ksp, PETSC_TRUE));
    PetscCall(Solve(&system, &o));
    FOR_BOTH(&system, side) PetscCall(KSPComputeExtremeSingularValues(side->ksp, &largest[side == &system.ours], &smallest[side == &system.ours]));
    ExpectOf(o, o.stockResidual > 10 && o.reason > 0 && o.residual <= 1);
    ExpectOf(o, fabs(largest[1] / largest[0] - 1) <= 1e-8 && fabs(smallest[1] / smallest[0] - 1) <= 1e-8);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define FOR_MAIN_METHODS(method) FOR_EACH(method, "cg", "gmres", "fgmres", "bcgs", "gmres -pc_type bjacobi", "minres", "tfqmr")

/* They end as in stock, however far the true residual is from the tolerance. */
static PetscErrorCode Unattainable(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cg -pc_type sor", "bcgs", "gmres", "fgmres -pc_type bjacobi", "cr", "bicg", "cgs", "gcr", "tfqmr")
  {
    PetscCall(Configure(&system, method, "-ksp_rtol 1e-18 -ksp_mxp_precision single -ksp_max_it 400"));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.stockResidual > 1 && o.reason == o.stockReason && o.residual <= 2 * o.stockResidual);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Solves that end at once: no right-hand side, an exact preconditioner, no iterations, and a zero pivot */
static PetscErrorCode Degenerate(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  for (int kind = 0; kind < 5; kind++) {
    const char *more[] = {"", "-pc_type redundant", "-ksp_max_it 0", "-ksp_max_it 1", "-pc_type bjacobi -sub_pc_factor_mat_solver_type petsc"};

    FOR_BOTH(&system, side) {
      PetscCall(kind ? ProblemFill(side->b, 0) : VecSet(side->b, 0));
      if (kind == 4) PetscCall(TestSetEntry(side->A, 0, 0, 0));
    }
    FOR_MAIN_METHODS(method)
    {
      PetscCall(Configure(&system, method, "-ksp_mxp_precision double"));
      PetscCall(Reconfigure(&system, more[kind]));
      PetscCall(RunBoth(&system, &o));
      ExpectOf(o, o.reason == o.stockReason && o.iterations == o.stockIterations && o.iterations <= 1 && !o.info.escalations);
    }
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A method that is not flexible takes an inner solver for a linear operator, and so its recurrence is far off. */
static PetscErrorCode InexactInner(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "gmres", "gmres -ksp_mxp_precision single", "gmres -ksp_pc_side right -ksp_mxp_precision double", "bcgs", "lgmres")
  {
    PetscCall(Configure(&system, method, "-pc_type ksp -ksp_ksp_type gmres -ksp_pc_type jacobi -ksp_ksp_rtol 1e-1"));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.stockResidual > 10 && o.reason > 0 && o.residual <= 1);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Restarts(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("convection7", &system));
  FOR_EACH(method, "gmres", "fgmres", "gmres -pc_type sor -ksp_max_it 3")
  {
    PetscCall(Configure(&system, method, "-ksp_gmres_restart 3 -ksp_mxp_precision double"));
    FOR_BOTH(&system, side) PetscCall(KSPSetResidualHistory(side->ksp, NULL, PETSC_DECIDE, PETSC_TRUE));
    PetscCall(Solve(&system, &o));
    PetscCall(ExpectStock(&system, &o));
    if (SINCE(20) || method[0] != 'f') PetscCall(ExpectSameHistory(&system)); /* stock's FGMRES once logged the norm at a restart twice */
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Nested(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "fgmres -pc_type ksp -ksp_ksp_type bcgs -ksp_pc_type jacobi -ksp_ksp_rtol 1e-2 -ksp_ksp_mxp_precision single",
           "fgmres -pc_type ksp -ksp_ksp_type gmres -ksp_pc_type jacobi -ksp_ksp_max_it 3 -ksp_ksp_mxp_precision half -ksp_error_if_not_converged",
           "gcr -pc_type ksp -ksp_ksp_type minres -ksp_pc_type jacobi -ksp_ksp_rtol 1e-2",
           "fgmres -pc_type bjacobi -sub_ksp_type cg -sub_pc_type jacobi -sub_ksp_rtol 1e-2 -sub_ksp_mxp_precision single",
           "fgmres -pc_type asm -sub_ksp_type bcgs -sub_pc_type jacobi -sub_ksp_max_it 2",
           "fgmres -pc_type gamg -mg_levels_ksp_type gmres -mg_levels_pc_type jacobi -mg_levels_ksp_mxp_precision single",
           "fcg -pc_type gamg -mg_levels_ksp_type cg -mg_levels_pc_type jacobi -mg_levels_ksp_mxp_precision single",
           "fgmres -pc_type gamg -mg_levels_ksp_type bcgs -mg_levels_pc_type jacobi", "gmres -pc_type gamg -pc_gamg_use_sa_esteig 0",
           "chebyshev -ksp_chebyshev_esteig 0.9,0,0,1.1",
           ("fgmres -pc_type fieldsplit -pc_fieldsplit_block_size 2 -pc_fieldsplit_type schur -fieldsplit_ksp_type cg -fieldsplit_pc_type jacobi "
            "-fieldsplit_ksp_rtol 1e-2 -fieldsplit_ksp_mxp_precision single"),
           "cg -pc_type eisenstat", "gmres -pc_type eisenstat", "gmres -ksp_knoll")
  {
    if (TestRanks > 1 && strstr(method, "eisenstat")) continue; /* PETSc has it for AIJ on one rank only */
    PetscCall(Configure(&system, method, "-ksp_mxp_precision single"));
    PetscCall(ExpectSolved(&system, &o));
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* An inner solve that runs out of iterations just short of its tolerance is good enough for the outer one. */
static PetscErrorCode InnerCutShort(void)
{
  System     system;
  Outcome    o;
  KSPMXPInfo info;
  KSP        inner;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  PetscCall(Configure(&system, "fgmres", "-pc_type ksp -ksp_ksp_type bcgs -ksp_pc_type jacobi -ksp_ksp_max_it 3 -ksp_ksp_mxp_precision single"));
  PetscCall(ExpectSolved(&system, &o));
  PetscCall(PCKSPGetKSP(system.ours.ksp->pc, &inner));
  PetscCall(KSPMXPGetInfo(inner, &info));
  Expect(inner->reason == KSP_DIVERGED_ITS && info.fused && info.vectors == MXP_PRECISION_SINGLE, "the inner solve ended in %s, as %s",
         MXPPrecisions[info.vectors], info.why);
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExpectDoubles(Vec x, Vec y)
{
  MXPPrecision in, out;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(x, &in));
  PetscCall(VecMXPGetPrecision(y, &out));
  Expect(in == MXP_PRECISION_DOUBLE && out == MXP_PRECISION_DOUBLE, "%s: a shell gets fp64 vectors", label);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ShellApply(PC pc, Vec x, Vec y)
{
  PetscFunctionBeginUser;
  PetscCall(ExpectDoubles(x, y));
  PetscCall(VecAXPBY(y, 0.3, 0, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ShellMult(Mat shell, Vec x, Vec y)
{
  Mat A;

  PetscFunctionBeginUser;
  PetscCall(ExpectDoubles(x, y));
  PetscCall(MatShellGetContext(shell, &A));
  PetscCall(MatMult(A, x, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Shells(void)
{
  System  system;
  Outcome o;
  Mat     shell;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  PetscCall(MatCreateShell(PETSC_COMM_WORLD, system.ours.b->map->n, system.ours.x->map->n, PETSC_DETERMINE, PETSC_DETERMINE, system.ours.A, &shell));
  PetscCall(MatShellSetOperation(shell, MATOP_MULT, (PetscErrorCodeFn *)ShellMult));
  FOR_EACH(method, "cg", "gmres", "gmres -ksp_pc_side right", "fgmres", "bcgs", "tfqmr")
  {
    PetscCall(Configure(&system, method, "-pc_type shell -ksp_mxp_precision single"));
    FOR_SOLVERS(&system, ksp) PetscCall(PCShellSetApply(ksp->pc, ShellApply));
    PetscCall(ExpectSolved(&system, &o));
    ExpectOf(o, !strstr(method, "gmres") || o.info.narrowIterations);

    PetscCall(Configure(&system, method, "-ksp_mxp_precision half"));
    PetscCall(KSPSetOperators(system.ours.ksp, shell, system.ours.A));
    PetscCall(Solve(&system, &o));
    PetscCall(ExpectStock(&system, &o));
  }
  PetscCall(MatDestroy(&shell));
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The preconditioner is not symmetric either. */
static PetscErrorCode Transposes(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("convection7", &system));
  FOR_EACH(method, "gmres", "gmres -ksp_pc_side right", "fgmres", "bcgs", "bicg")
  {
    PetscCall(Configure(&system, method, "-pc_type bjacobi -ksp_mxp_precision single"));
    for (int pass = 0; pass < 3; pass++) {
      transposed = (PetscBool)(pass != 1);
      PetscCall(Guess(&system, pass == 2));
      PetscCall(ExpectSolved(&system, &o));
      ExpectOf(o, !strstr(method, "gmres") || o.info.narrowIterations);
    }
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Vectors that no option reached. On a GPU, stock's factors and transposed products would not write to them. */
static PetscErrorCode HostVectors(void)
{
  System    system;
  Outcome   o;
  PetscReal distance;

  PetscFunctionBeginUser;
  PetscCall(Open("convection7", &system));
  PetscCall(SystemUseHostVectors(&system));
  FOR_EACH(method, "gmres -pc_type bjacobi", "gmres -pc_type asm -ksp_mxp_precision single", "bicg", "tfqmr -pc_type bjacobi")
  {
    PetscCall(Configure(&system, method, ""));
    PetscCall(ExpectSolved(&system, &o));
  }
  FOR_BOTH(&system, side) PetscCall(MatMultTranspose(side->A, side->b, side->x));
  PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
  Expect(distance <= 1e-14, "the transposed product is off by %g", distance);
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ExplicitTranspose(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("convection7", &system));
  PetscCall(Configure(&system, "gmres", "-ksp_use_explicittranspose -ksp_mxp_precision single"));
  transposed = PETSC_TRUE;
  for (int pass = 0; pass < 2; pass++) {
    PetscCall(ExpectSolved(&system, &o));
    ExpectOf(o, o.info.fused && o.info.matrix == MXP_PRECISION_SINGLE);
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 1));
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a large matrix, stock's TSIRM holds a preconditioned norm against a plain one, and its SYMMLQ takes a small norm for zero. */
static PetscErrorCode WrongScale(void)
{
  System    system;
  Outcome   o;
  PetscReal stock, ours;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_BOTH(&system, side) PetscCall(MatScale(side->A, 0x1p100));
  FOR_EACH(method, "tsirm -pc_type ksp -ksp_ksp_type gmres -ksp_pc_type jacobi -ksp_ksp_max_it 3", "symmlq", "minres -ksp_minres_old")
  {
    PetscCall(Configure(&system, method, ""));
    PetscCall(RunBoth(&system, &o));
    PetscCall(Configure(&system, "cg", "-ksp_norm_type unpreconditioned"));
    PetscCall(TestResidual(system.stock.A, system.stock.ksp, system.stock.b, system.stock.x, &stock));
    PetscCall(TestResidual(system.stock.A, system.stock.ksp, system.ours.b, system.ours.x, &ours));
    Expect(o.reason < 0 || ours <= 1e-6, "%s converges with the residual %g", method, ours);
    Expect(method[0] == 'm' || !SINCE(26) || (o.stockReason > 0 && stock > 1e-3), "stock's %s converges falsely", method);
    Expect(method[0] != 't' || o.reason > 0 || o.stockReason < 0, "TSIRM is corrected");
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With Jacobi on this indefinite matrix, r is orthogonal to z, which stock CG takes for convergence. */
static PetscErrorCode OwnClaim(void)
{
  System  system;
  Outcome o;
  Mat     A;

  PetscFunctionBeginUser;
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, 1, NULL, 0, NULL, &A));
  for (PetscInt i = 0; i < 2; i++) PetscCall(MatSetValue(A, 2 * TestRank + i, 2 * TestRank + i, i ? -1 : 1, INSERT_VALUES));
  PetscCall(TestAssemble(A));
  PetscCall(OpenWith(A, &system));
  FOR_BOTH(&system, side) PetscCall(VecSet(side->b, 1));
  FOR_EACH(method, "cg", "cg -pc_type pbjacobi")
  {
    PetscCall(Configure(&system, method, ""));
    PetscCall(Solve(&system, &o));
    ExpectOf(o, o.stockReason > 0 && o.stockResidual > 1 && o.reason < 0);
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With a null space of the transpose, PETSc makes the right-hand side consistent. Without, only a preconditioned norm can fall. */
static PetscErrorCode Singular(void)
{
  System       system;
  Outcome      o;
  Mat          A;
  Vec          sums;
  MatNullSpace space;
  PetscReal    distance;

  PetscFunctionBeginUser;
  PetscCall(CreateMatrix("diffusion7", 0, &A));
  PetscCall(MatCreateVecs(A, NULL, &sums));
  PetscCall(MatGetRowSum(A, sums));
  PetscCall(VecScale(sums, -1));
  PetscCall(MatDiagonalSet(A, sums, INSERT_VALUES));
  PetscCall(VecDestroy(&sums));
  PetscCall(OpenWith(A, &system));
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &space));

  /* Told of no null space, this finds the shortest least-squares solution, which no correction may spoil. */
  PetscCall(Configure(&system, "minres", "-ksp_minres_qlp -pc_type none -ksp_rtol 1e-5 -ksp_max_it 600"));
  PetscCall(RunBoth(&system, &o));
  PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
  if (SINCE(19)) ExpectOf(o, o.reason > 0 && o.reason == o.stockReason && distance <= 1e-2);
  for (int consistent = 0; consistent < 2; consistent++) {
    FOR_BOTH(&system, side) PetscCall(consistent ? MatSetTransposeNullSpace(side->A, space) : MatSetNullSpace(side->A, space));
    FOR_EACH(method, "cg", "gmres", "fgmres", "bcgs", "bcgs -ksp_pc_side right", "minres")
    {
      PetscCall(Configure(&system, method, "-ksp_mxp_precision single -ksp_rtol 1e-5 -ksp_max_it 70"));
      PetscCall(Solve(&system, &o));
      if (consistent || (o.stockReason > 0 && o.stockResidual <= 1)) ExpectOf(o, o.reason > 0);
      ExpectOf(o, o.residual <= 1);
      if (consistent) ExpectOf(o, !o.info.escalations && o.iterations <= 1.25 * o.stockIterations + 2);
    }
  }
  PetscCall(MatNullSpaceDestroy(&space));
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Half of the columns, with a right-hand side outside their span and then within it */
static PetscErrorCode LeastSquares(void)
{
  System   system;
  Outcome  o;
  Watch    watch[2];
  Mat      square, A;
  IS       rows, columns;
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(CreateMatrix("convection7", 2, &square));
  PetscCall(MatGetOwnershipRange(square, &first, &end));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, end - first, first, 1, &rows));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, (end - first) / 2, first, 2, &columns));
  PetscCall(MatCreateSubMatrix(square, rows, columns, MAT_INITIAL_MATRIX, &A));
  PetscCall(ISDestroy(&rows));
  PetscCall(ISDestroy(&columns));
  PetscCall(MatDestroy(&square));
  PetscCall(OpenWith(A, &system));
  for (int consistent = 0; consistent < 2; consistent++) {
    FOR_EACH(method, "lsqr", "cgls")
    {
      PetscCall(Configure(&system, method, "-pc_type none -ksp_rtol 1e-9 -ksp_max_it 1000"));
      PetscCall(Solve(&system, &o));
      PetscCall(ExpectStock(&system, &o));
      ExpectOf(o, o.reason > 0);
      PetscCall(SetDisturbance(&system, watch));
      PetscCall(Solve(&system, &o));

      PetscReal distance;
      PetscCall(KSPSolve(system.stock.ksp, system.stock.b, system.stock.x));
      PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
      ExpectOf(o, o.reason > 0 && distance <= 1e-6);
    }
    FOR_BOTH(&system, side) {
      PetscCall(ProblemFill(side->x, 2));
      PetscCall(MatMult(side->A, side->x, side->b));
    }
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ManyRightHandSides(void)
{
  System system;
  Mat    B, X;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  PetscCall(MatCreateDense(PETSC_COMM_WORLD, system.stock.b->map->n, PETSC_DECIDE, PETSC_DETERMINE, 2, NULL, &B));
  PetscCall(MatSetRandom(B, NULL));
  PetscCall(MatDuplicate(B, MAT_DO_NOT_COPY_VALUES, &X));
  FOR_EACH(method, "cg", "gmres", "bcgs", "fgmres -pc_type bjacobi", "minres", "richardson")
  {
    KSPMXPInfo info;

    PetscCall(Configure(&system, method, "-ksp_mxp_precision single -ksp_rtol 1e-11"));
    PetscCall(KSPMatSolve(system.ours.ksp, B, X));
    PetscCall(KSPMXPGetInfo(system.ours.ksp, &info));
    for (PetscInt j = 0; j < 2; j++) {
      PetscReal distance;
      Vec       column;

      PetscCall(MatGetColumnVector(B, system.stock.b, j));
      PetscCall(KSPSolve(system.stock.ksp, system.stock.b, system.stock.x));
      PetscCall(MatDenseGetColumnVecRead(X, j, &column));
      PetscCall(TestDistance(column, system.stock.x, &distance));
      PetscCall(MatDenseRestoreColumnVecRead(X, j, &column));
      Expect(distance <= 1e-9 && info.fused == !IsOneOf(method, " minres richardson "), "%s: column %d is off by %g", label, (int)j, distance);
    }
  }
  PetscCall(MatDestroy(&B));
  PetscCall(MatDestroy(&X));
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The third right-hand side is in the span of those before it. */
static PetscErrorCode Guesses(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(guess, "-ksp_guess_type fischer", "-ksp_guess_type pod")
  {
    FOR_EACH(method, "cg", "gmres", "bcgs", "cr")
    {
      PetscCall(Configure(&system, method, "-ksp_mxp_precision single"));
      PetscCall(Reconfigure(&system, guess));
      for (int seed = 0; seed < 3; seed++) {
        FOR_BOTH(&system, side) PetscCall(ProblemFill(side->b, seed % 2));
        PetscCall(ExpectSolved(&system, &o));
      }
      ExpectOf(o, o.iterations <= 2);
    }
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One bad value, on the last rank: in the right-hand side, the guess or the matrix */
static PetscErrorCode NotFinite(void)
{
  System  system;
  Outcome o;

  PetscFunctionBeginUser;
  for (int kind = 0; kind < 6; kind++) {
    const PetscScalar bad = kind % 2 ? INFINITY : NAN;

    PetscCall(Open("diffusion7", &system));

    const PetscInt last = system.stock.b->map->N - 1;
    FOR_MAIN_METHODS(method)
    {
      PetscCall(Configure(&system, method, "-ksp_mxp_precision single"));
      PetscCall(Guess(&system, kind / 2 == 1));
      FOR_BOTH(&system, side) {
        Vec v = kind < 2 ? side->b : side->x;

        if (kind >= 4) PetscCall(TestSetEntry(side->A, last, last - 1, bad));
        else PetscCall(VecSetValue(v, last, bad, INSERT_VALUES));
        PetscCall(VecAssemblyBegin(v));
        PetscCall(VecAssemblyEnd(v));
      }
      PetscCall(Solve(&system, &o));
      ExpectOf(o, o.reason < 0 && o.reason == o.stockReason && o.iterations == o.stockIterations);
    }
    PetscCall(Close(&system));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Scales(void)
{
  System  system;
  Outcome plain, o;

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  FOR_EACH(method, "cg", "gmres", "gmres -pc_type none", "fgmres -ksp_mxp_precision half", "bcgs", "bcgs -ksp_pc_side right", "gmres -pc_type bjacobi", "cr")
  {
    PetscCall(Configure(&system, method, strstr(method, "half") ? "" : "-ksp_mxp_precision single"));
    PetscCall(Solve(&system, &plain));
    for (int kind = 0; kind < 4; kind++) {
      const PetscReal factor = kind % 2 ? 0x1p100 : 0x1p-100;

      if (kind == 0 && strstr(method, "bjacobi")) continue; /* ILU's test of pivots is absolute */
      FOR_BOTH(&system, side) PetscCall(kind < 2 ? MatScale(side->A, factor) : VecScale(side->b, factor));
      PetscCall(Solve(&system, &o));
      FOR_BOTH(&system, side) PetscCall(kind < 2 ? MatScale(side->A, 1 / factor) : VecScale(side->b, 1 / factor));
      ExpectOf(o, o.reason > 0 && o.residual <= 1 && o.iterations == plain.iterations && o.info.narrowIterations == plain.info.narrowIterations);
    }
  }
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One solver lives through all of these, and then through new values, a stock matrix and another size. */
static PetscErrorCode Changes(void)
{
  System  system, other;
  Outcome o;

  PetscFunctionBeginUser;
  PetscCall(SystemCreateProblem("diffusion7", 4e-6, &other));
  PetscCall(Open("diffusion7", &system));
  PetscCall(Configure(&system, "cg", "-ksp_mxp_precision single"));
  FOR_EACH(change, "", "-pc_type sor", "-pc_type none", "-ksp_type gmres", "-pc_type bjacobi", "-ksp_gmres_restart 4", "-pc_type jacobi",
           "-ksp_gmres_restart 40", "-ksp_type minres", "-ksp_type bcgs", "-pc_type sor", "-ksp_type fgmres", "-pc_type jacobi", "-ksp_mxp_precision double",
           "-pc_type bjacobi", "-ksp_mxp_precision single")
  {
    PetscCall(Reconfigure(&system, change));
    PetscCall(ExpectSolved(&system, &o));
  }
  FOR_MAIN_METHODS(method)
  {
    PetscCall(Configure(&system, method, "-ksp_mxp_precision single"));
    PetscCall(ExpectSolved(&system, &o));
    FOR_BOTH(&system, side) PetscCall(MatShift(side->A, 0.1));
    PetscCall(ExpectSolved(&system, &o));

    const PetscBool fused = o.info.fused;
    PetscCall(KSPSetOperators(system.ours.ksp, system.stock.A, system.ours.A));
    PetscCall(ExpectSolved(&system, &o));
    ExpectOf(o, !o.info.fused);
    FOR_SOLVERS(&system, ksp)
    {
      Mat A = ksp == system.ours.ksp ? other.ours.A : other.stock.A;

      PetscCall(KSPReset(ksp));
      PetscCall(KSPSetOperators(ksp, A, A));
    }
    System moved    = other;
    moved.stock.ksp = system.stock.ksp;
    moved.ours.ksp  = system.ours.ksp;
    PetscCall(ExpectSolved(&moved, &o));
    ExpectOf(o, o.info.fused == fused);
  }
  PetscCall(Close(&system));
  PetscCall(SystemDestroy(&other));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Last, because PETSc's count of nested solves is off after an error. */
static PetscErrorCode ErrorIfNotConverged(void)
{
  System  system;
  Outcome o;
  Watch   watch[2];

  PetscFunctionBeginUser;
  PetscCall(Open("diffusion7", &system));
  PetscCall(Configure(&system, "cr", "-ksp_error_if_not_converged"));
  PetscCall(SetDisturbance(&system, watch));
  PetscCall(Solve(&system, &o));
  ExpectOf(o, o.stockResidual > 10 && o.reason > 0 && o.residual <= 1);
  PetscCall(KSPSetTolerances(system.ours.ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, o.stockIterations + 2));
  watch[1] = (Watch){0};
  ExpectError(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x), "DIVERGED_ITS");
  PetscCall(Close(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(EveryMethod),
                              CASE(FalseClaims),
                              CASE(HugeGuess),
                              CASE(BuildsInCorrection),
                              CASE(LimitsInCorrection),
                              CASE(Eigenvalues),
                              CASE(Unattainable),
                              CASE(Degenerate),
                              CASE(InexactInner),
                              CASE(Restarts),
                              CASE(Nested),
                              CASE(InnerCutShort),
                              CASE(Shells),
                              CASE(Transposes),
                              CASE(HostVectors),
                              CASE_IF(SINCE(26), ExplicitTranspose),
                              CASE_IF(REAL_SCALARS, WrongScale),
                              CASE(OwnClaim),
                              CASE_IF(REAL_SCALARS, Singular),
                              CASE(LeastSquares),
                              CASE(ManyRightHandSides),
                              CASE(Guesses),
                              CASE(NotFinite),
                              CASE(Scales),
                              CASE(Changes),
                              CASE(ErrorIfNotConverged),
                              {NULL}};
