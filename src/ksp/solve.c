/* One solve: by a fused loop if it can be, else by stock's with its claim checked, and again as stock PETSc would if that fails. */
#include "system.h"

#define LONG_SOLVE 1000 /* iterations: a limit this high is not meant to cut a solve short */

/* The share of the way to the tolerance, in digits, at which a solve that was cut short may have got there in stock */
#define CLOSE              0.9
#define CLOSE_IF_COARSENED 0.8
#define CLOSE_IF_LAGS      (1.0 / 3)

#define NO_BETTER 2 /* a residual norm within this factor of stock's */

static int depth; /* of solves in progress: most preconditioners give their solvers the nest level of the outer one */

/* Notes how the loop had the preconditioner. What follows it gets the exact one. */
static void EndRounding(KSP_MXP *mxp)
{
  mxp->info.preconditioner = MxpLeaseRounds(&mxp->lease) ? mxp->lease.values : MXP_PRECISION_DOUBLE;
  mxp->lease.mode          = PetscMin(mxp->lease.mode, MXP_EXACT);
}

static PetscErrorCode Check(KSP ksp, KSP_MXP *mxp, PetscBool standIn)
{
  PetscFunctionBegin;
  mxp->checking       = PETSC_TRUE;
  PetscErrorCode code = standIn ? MxpStandIn(ksp, mxp) : PETSC_SUCCESS;
  if (!code) code = MxpVerifyStock(ksp, mxp);
  mxp->checking = mxp->leastSquares = PETSC_FALSE;
  mxp->normalGoal                   = 0;
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The state of the matrix is NULL if it is not ours. Then the solve is not checked: a matrix-free operator may be too noisy for that. */
static PetscErrorCode SolveStock(KSP ksp, KSP_MXP *mxp, const Mat_MXP *mat, const char *why)
{
  const PetscBool standIn = (PetscBool)(mat && MxpNeedsStandIn(ksp, mat));

  PetscFunctionBegin;
  if (standIn) why = "this method cannot use vectors on a GPU, so an equivalent one ran";
  mxp->info = (KSPMXPInfo){.vectors          = MXP_PRECISION_DOUBLE,
                           .matrix           = MXP_PRECISION_DOUBLE,
                           .narrowIterations = mxp->info.narrowIterations,
                           .escalations      = mxp->info.escalations,
                           .why              = why};
  PetscCall(KSPMXPChooseMode(ksp, mxp, PETSC_FALSE));
  if (mat) ksp->ttol = -1; /* until the default test is started */
  if (standIn) mxp->lease.mode = PetscMin(mxp->lease.mode, MXP_EXACT);
  else PetscCall(KSPMXPSolveStock(ksp, mxp));
  EndRounding(mxp);
  if (mat) PetscCall(Check(ksp, mxp, standIn));
  if (mat && !mat->exact && mat->op.valid) mxp->info.matrix = mat->op.storage.precision;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With stock's products too, so that even a method that rounding sends another way ends as it does without the plugin */
static PetscErrorCode SolveAllStock(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat, const char *why)
{
  const struct _MatOps ours = A->ops[0];

  PetscFunctionBegin;
  mxp->lease.mode = MXP_STOCK;
  if (mat && mat->exact) {
    A->ops->mult    = mat->stock.mult;
    A->ops->multadd = mat->stock.multadd;
  }
  const PetscErrorCode code = SolveStock(ksp, mxp, mat, why);
  A->ops->mult              = ours.mult;
  A->ops->multadd           = ours.multadd;
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether a solve got this share of the way to its tolerance */
static PetscBool IsClose(KSP ksp, const KSP_MXP *mxp, double share)
{
  const MxpSystem *s     = mxp->info.fused ? mxp->system : NULL;
  const PetscReal  first = s ? s->first : ksp->rnorm0, smallest = s ? s->smallest : ksp->rnorm;
  const PetscReal  goal = ksp->converged == KSPConvergedDefault ? ksp->ttol / first : ksp->rtol;

  return (PetscBool)(smallest <= first * pow(goal, share));
}

/* Whether the levels that the plugin chose for multigrid may be why a solve failed. Making stock's takes as long as many solves. */
static PetscBool BlamesLevels(KSP ksp, const KSP_MXP *mxp)
{
  if (!mxp->lease.retreats || ksp->reason >= 0 || ksp->reason == KSP_DIVERGED_USER) return PETSC_FALSE;
  return (PetscBool)(ksp->reason != KSP_DIVERGED_ITS ||
                     (ksp->normtype != KSP_NORM_NONE && (ksp->max_it >= LONG_SOLVE || (!mxp->inner && IsClose(ksp, mxp, CLOSE_IF_COARSENED)))));
}

/* Whether stock might end a failed solve in another way. Not if the user is cutting it short, far from the tolerance. */
static PetscBool MightDiffer(KSP ksp, const KSP_MXP *mxp, const Mat_MXP *mat, PetscBool small)
{
  const MxpSystem *s       = mxp->info.fused ? mxp->system : NULL;
  const PetscBool  rounded = MxpPCWasRounded(mxp);
  const PetscBool  narrow  = (PetscBool)(mxp->info.narrowIterations || mxp->info.escalations || rounded);

  if (ksp->reason >= 0 || ksp->reason == KSP_DIVERGED_USER) return PETSC_FALSE;
  if (ksp->reason == KSP_DIVERGED_INDEFINITE_MAT || ksp->reason == KSP_DIVERGED_INDEFINITE_PC) return narrow;
  if (ksp->reason != KSP_DIVERGED_ITS) return (PetscBool)(s || rounded || ksp->its > 0);
  if (ksp->normtype == KSP_NORM_NONE) return PETSC_FALSE;
  if (ksp->max_it >= LONG_SOLVE) return PETSC_TRUE;
  if (mxp->inner) return PETSC_FALSE; /* the outer solver takes what it gets */

  /* Rounding can hold a solve back without bound if it has fewer bits than single, or is small. */
  const PetscBool coarse =
      (PetscBool)((mat && mat->bits) || mxp->info.escalations || MxpBytes(mxp->info.matrix) < sizeof(float) || MxpBytes(mxp->info.vectors) < sizeof(float));
  if ((small || coarse) && s && s->lags && !mxp->cutShort && ksp->converged == KSPConvergedDefault) return PETSC_TRUE;
  return IsClose(ksp, mxp, rounded || (s && s->lags) ? CLOSE_IF_LAGS : CLOSE);
}

static PetscErrorCode Rerun(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat)
{
  PetscFunctionBegin;
  PetscCall(ksp->guess_zero ? VecSet(ksp->vec_sol, 0) : VecCopy(mxp->vec[MXP_VEC_GUESS], ksp->vec_sol));
  ksp->reason = KSP_CONVERGED_ITERATING;
  ksp->its    = 0;
  PetscCall(SolveAllStock(ksp, mxp, A, mat, "the solve failed, and was repeated with PETSc's own loop and products"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Repeats a solve that ran out of iterations, unseen by monitors and the history. If stock does no better, the first run stands. */
static PetscErrorCode Try(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat, PetscBool *stands)
{
  const struct _p_KSP before = *ksp;
  const KSPMXPInfo    info   = mxp->info;
  Vec                 x;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetVec(mxp, MXP_VEC_FIRST_RUN, ksp->vec_sol, &x));
  PetscCall(VecCopy(ksp->vec_sol, x));
  ksp->numbermonitors = 0;
  ksp->res_hist = ksp->err_hist = NULL;
  const PetscErrorCode code     = Rerun(ksp, mxp, A, mat);
  ksp->numbermonitors           = before.numbermonitors;
  ksp->res_hist                 = before.res_hist;
  ksp->err_hist                 = before.err_hist;
  PetscCall(code);
  *stands = (PetscBool)(ksp->reason == KSP_DIVERGED_ITS && before.rnorm <= NO_BETTER * ksp->rnorm);
  if (!*stands) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(VecCopy(x, ksp->vec_sol));
  ksp->its      = before.its;
  ksp->rnorm    = before.rnorm;
  mxp->info     = info;
  mxp->cutShort = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Repeat(KSP ksp, KSP_MXP *mxp, Mat A, const Mat_MXP *mat, PetscCount history)
{
  const PetscBool narrow = (PetscBool)(mxp->info.narrowIterations > 0), rounded = MxpPCWasRounded(mxp), levels = BlamesLevels(ksp, mxp);
  const PetscBool quiet  = (PetscBool)(ksp->reason == KSP_DIVERGED_ITS && ksp->converged == KSPConvergedDefault && (mxp->info.fused || rounded || levels));
  PetscBool       stands = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(PetscInfo(ksp, "Repeating the solve with PETSc's own loop and products, after %s\n", KSPConvergedReasons[ksp->reason]));
  if (levels) PetscCall(MxpLeaseRetreat(&mxp->lease));
  if (quiet) PetscCall(Try(ksp, mxp, A, mat, &stands));
  if (stands) PetscFunctionReturn(PETSC_SUCCESS);
  ksp->res_hist_len = history;
  if (!quiet || ksp->numbermonitors || ksp->res_hist || ksp->err_hist) PetscCall(Rerun(ksp, mxp, A, mat));
  mxp->info.escalations++;
  if (levels) PetscFunctionReturn(PETSC_SUCCESS); /* the precision is blamed only if a solve fails again */
  if (rounded) PetscCall(MxpLeaseWiden(&mxp->lease, 2, "an earlier solve failed in a narrower precision"));
  if (narrow || (ksp->reason > 0 && !rounded)) {
    mxp->floor       = narrow ? MXP_ALL_DOUBLE : MXP_ALL_STOCK;
    mxp->floorReason = narrow ? "an earlier solve failed in a narrower precision" : "an earlier solve converged only with PETSc's own loop and products";
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Attempt(KSP ksp, KSP_MXP *mxp, Mat A, Mat_MXP *mat, const char *obstacle)
{
  PetscFunctionBegin;
  if (obstacle) PetscFunctionReturn(SolveStock(ksp, mxp, mat, obstacle));
  PetscCall(MxpSystemSolve(ksp, mxp, A, mat));
  if (!mxp->info.fused)
    PetscFunctionReturn(
        SolveStock(ksp, mxp, mat, "the first residual is zero, the data are not finite or span too wide a range, or the preconditioner failed"));
  EndRounding(mxp);
  if (mxp->system->claim.reason && ksp->reason <= 0) PetscCall(MxpSettleClaim(ksp, mxp, mxp->system->claim.reason));
  else if (mxp->foreign && MxpPCWasRounded(mxp) && MxpNormUsesPC(ksp)) PetscCall(Check(ksp, mxp, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether a failure could be the plugin's doing. On a CPU, stock's loop has stock's products already. */
static PetscBool Departs(const KSP_MXP *mxp, const Mat_MXP *mat, PetscBool fused, PetscBool rounded)
{
  return (PetscBool)(fused || rounded || (mat && !mxp->inner && mat->home->separate && mat->exact));
}

static PetscErrorCode SolveGuarded(KSP ksp, KSP_MXP *mxp, Mat A, Mat_MXP *mat)
{
  const PetscCount history  = ksp->res_hist_len;
  const PetscBool  strict   = ksp->errorifnotconverged;
  const char      *obstacle = "the matrix is not of the plugin's types";
  Vec              guess;
  PetscBool        small = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(KSPMXPBeginLease(ksp, mxp, mat));
  if (mat) PetscCall(MxpFindObstacle(ksp, mxp, A, mat, &obstacle));
  PetscCall(KSPMXPChooseMode(ksp, mxp, (PetscBool)!obstacle));
  if (!Departs(mxp, mat, (PetscBool)!obstacle, MxpLeaseRounds(&mxp->lease)) && !mxp->lease.retreats) PetscFunctionReturn(SolveStock(ksp, mxp, mat, obstacle));

  if (!ksp->guess_zero) {
    PetscCall(KSPMXPGetVec(mxp, MXP_VEC_GUESS, ksp->vec_sol, &guess));
    PetscCall(VecCopy(ksp->vec_sol, guess));
  }
  /* KSPSolve() raises the error for a failure that stands. */
  ksp->errorifnotconverged  = PETSC_FALSE;
  const PetscErrorCode code = Attempt(ksp, mxp, A, mat, obstacle);
  ksp->errorifnotconverged  = strict;
  PetscCall(code);
  if (mat && ksp->reason == KSP_DIVERGED_ITS && !mxp->inner) PetscCall(MxpGuardIsSmall(A, mat, &small));
  if (BlamesLevels(ksp, mxp) || (Departs(mxp, mat, mxp->info.fused, MxpPCWasRounded(mxp)) && MightDiffer(ksp, mxp, mat, small)))
    PetscCall(Repeat(ksp, mxp, A, mat, history));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Solve(KSP ksp, KSP_MXP *mxp, Mat A, Mat_MXP *mat)
{
  const char *why = mxp->floor == MXP_ALL_STOCK ? mxp->floorReason : NULL;

  PetscFunctionBegin;
  if (mat && !MxpNestLevel(ksp)) PetscCall(MxpOperatorCheckUserArrays(&mat->op, A));
  if (mat && !why) PetscCall(MxpGuardPrefersStock(mxp, A, mat, &why));
  PetscCall(why ? SolveAllStock(ksp, mxp, A, mat, why) : SolveGuarded(ksp, mxp, A, mat));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The vectors of the solver are in fp64. */
PetscErrorCode KSPMXPSolve(KSP ksp)
{
  KSP_MXP *mxp;
  Mat      A, P;
  Mat_MXP *mat, *preconditioning;

  PetscFunctionBegin;
  PetscCall(KSPMXPGetState(ksp, &mxp));
  PetscCall(KSPGetOperators(ksp, NULL, &P));
  PetscCall(MatMXPQuery(P, &preconditioning));
  PetscCall(KSPMXPGetOperator(ksp, &A, &mat));
  mxp->involved = (PetscBool)(mat != NULL);
  mxp->info     = (KSPMXPInfo){0};
  mxp->inner    = (PetscBool)(depth || MxpNestLevel(ksp));
  depth++;
  const PetscErrorCode code = Solve(ksp, mxp, A, mat);
  MxpLeaseEnd(&mxp->lease);
  mxp->iterations = ksp->its;
  depth--;
  MxpTallySolve(ksp, &mxp->info, (PetscBool)(mat || preconditioning), (PetscBool)!depth);
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}
