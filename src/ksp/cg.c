/*
  Conjugate gradients on narrow vectors, with the answer of fp64.

  The solution is summed in fp64. Each time the residual of the recurrence has fallen far enough, it is replaced by
  b - Ax from the exact matrix, and the iteration goes on with its direction (reliable updates). A large gap between the
  two, growth or a breakdown moves the solve to a wider precision. Convergence is only accepted on a recomputed residual.
*/
#include "cg.h"

/* As ratios of squared norms */
#define DROP        1e-2  /* replace the residual when it has fallen this far */
#define HARMLESS    25e-4 /* of the tolerance: a gap that is not worth disturbing the iteration for */
#define LARGE_GAP   1e-2  /* the direction no longer fits the residual, and the precision is too narrow */
#define SMALL_GAP   1e-8  /* too small to be the cause of a stall */
#define GROWTH      1e12  /* from the last true residual: more means that the rounded operator is indefinite */
#define PROGRESS    0.5   /* of the true residual, from its best so far */
#define NO_PROGRESS 25e-4 /* of the recurrence in fp64, with no progress of the true residual: it is at what fp64 can attain */

#define NULL_SHARE 1e6    /* of the null space in z before it is taken out: rounding that part would swamp the rest */
#define Z_RANGE    1e-120 /* of z to r, in their units: less, and zz could underflow */

#define LONGEST_LEG 500  /* steps between looks at the true residual */
#define LONG_SOLVE  1000 /* iterations: a limit this high is not meant to cut a solve short */
#define IDLE_LEGS   6    /* legs without progress that make a stall */

typedef struct {
  KSP         ksp;
  MxpCG      *cg;
  PetscBool   watched;      /* callbacks may look at the solution after each step */
  double      unit;         /* of the norm that is tested */
  MxpCGRecord before, last; /* of the two latest steps */
  PetscBool   isTrue;       /* last is of a recomputed residual */
  int         next, queued; /* in cg->record + 2 */
  PetscInt    legEnd;       /* the iteration by which the residual is next recomputed */
  PetscBool   lastLeg;      /* a fall of the residual is no reason to */

  /* Measures of true residuals */
  double   first, best, trueMeasure;
  double   promised; /* how far the recurrence has fallen since the best */
  double   drift;    /* the largest gap of a leg in this precision, over the residual that it started from */
  PetscInt idleLegs;

  KSPConvergedReason claim; /* in fp64: the recurrence has met the tolerance and the true residual has not */
} Solve;

static PetscBool IsNarrow(const Solve *s)
{
  return (PetscBool)(s->cg->precision != MXP_PRECISION_DOUBLE);
}

static double Measure(const Solve *s, const MxpCGRecord *record)
{
  return MxpCGMeasure(record, s->cg->limits.norm);
}

static PetscReal Norm(const Solve *s)
{
  return s->ksp->normtype == KSP_NORM_NONE ? 0 : sqrt(Measure(s, &s->last)) * s->unit;
}

/* The device must stop wherever the default test could. */
static void SetLimits(Solve *s)
{
  KSP          ksp    = s->ksp;
  MxpCGLimits *limits = &s->cg->limits;
  const double margin = 1 + 1e-12;

  limits->lower = 0;
  limits->upper = INFINITY;
  limits->drop  = (IsNarrow(s) && !s->lastLeg) || s->claim ? DROP : 0;
  if (ksp->converged == KSPConvergedDefault && ksp->normtype != KSP_NORM_NONE) {
    limits->lower = PetscSqr(ksp->ttol / s->unit) * margin;
    limits->upper = PetscSqr(ksp->divtol * (ksp->rnorm0 / s->unit)) / margin;
  }
  if (IsNarrow(s)) limits->upper = fmin(limits->upper, GROWTH * s->trueMeasure);
}

static void Adopt(Solve *s, const MxpCGTruth *truth, PetscBool restart)
{
  const double curvature = s->last.curvature;

  s->last           = truth->record;
  s->last.curvature = curvature;
  s->last.slope     = restart ? 0 : truth->slope;
  if (restart) s->before.rz = 0;
  s->isTrue      = PETSC_TRUE;
  s->trueMeasure = Measure(s, &s->last);
  s->legEnd      = s->ksp->its + PetscMax(LONGEST_LEG, s->lastLeg ? s->ksp->its : 0);
  s->next = s->queued = 0;
}

static void TrackProgress(Solve *s, double recurrence, double truth, double gap)
{
  s->promised *= recurrence / s->trueMeasure;
  if (gap > SMALL_GAP) s->idleLegs++;
  if (truth < PROGRESS * s->best) {
    s->best     = truth;
    s->promised = 1;
    s->idleLegs = 0;
  }
}

/* What a recomputed residual says against the precision, or NULL */
static const char *FindTrouble(const Solve *s, const MxpCGRecord *truth, double gap)
{
  double null = 0;

  if (Measure(s, truth) <= s->cg->limits.lower) return NULL;
  if (!s->lastLeg && !(gap <= LARGE_GAP)) return "the true residual stopped following the iteration in a narrower precision";
  if (s->idleLegs >= IDLE_LEGS) return "the iteration stalled in a narrower precision";
  for (int j = 0; j < s->cg->residual.nullVectors; j++) null += PetscSqr(truth->component[j]);
  return null > NULL_SHARE * truth->zz ? "the residual lies mostly in the null space" : NULL;
}

/* Recomputes the residual. With trouble, or if the result shows some, the solve starts afresh in a wider precision. */
static PetscErrorCode Replace(Solve *s, const char *trouble)
{
  MxpCG       *cg         = s->cg;
  const double recurrence = Measure(s, &s->last);
  MxpCGTruth   truth;

  PetscFunctionBegin;
  cg->mxp->info.replacements++;
  PetscCall(MxpCGRecompute(cg));
  PetscCall(MxpCGReplace(cg, &truth));

  const double measure = Measure(s, &truth.record);
  const double gap     = fmax(truth.gap / truth.record.rr, measure > recurrence ? PetscSqr(1 - sqrt(recurrence / measure)) : 0);
  PetscCall(PetscInfo(s->ksp, "Iteration %" PetscInt_FMT ": true residual norm %g, relative gap %g\n", s->ksp->its, sqrt(measure) * s->unit, sqrt(gap)));
  TrackProgress(s, recurrence, measure, gap);
  s->drift = fmax(s->drift, gap * measure / s->trueMeasure);
  if (IsNarrow(s) && !(measure < cg->limits.upper)) {
    PetscCall(MxpCGRewind(cg));
    s->best = s->first;
    trouble = "the residual grew in a narrower precision";
  }
  if (IsNarrow(s) && !trouble) trouble = FindTrouble(s, &truth.record, gap);
  if (trouble) {
    PetscCall(MxpGuardWiden(cg->mxp, cg->A, cg->mat, PETSC_FALSE, trouble));
    PetscCall(MxpCGSetPrecision(cg));
    PetscCall(MxpCGReplace(cg, &truth));
    s->drift = s->idleLegs = 0;
  }
  /* Near the end the true residual is mostly fp64's own noise, and replacing with it would only slow the iteration. */
  s->lastLeg = (PetscBool)(IsNarrow(s) && !trouble && !cg->residual.nullVectors && s->drift * measure < HARMLESS * cg->limits.lower);
  Adopt(s, &truth, (PetscBool)(trouble || !(gap <= LARGE_GAP)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Test(Solve *s, PetscBool monitor)
{
  KSP ksp = s->ksp;

  PetscFunctionBegin;
  ksp->rnorm  = Norm(s);
  ksp->reason = KSP_CONVERGED_ITERATING;
  if (s->watched) PetscCall(MxpOperandPause(&s->cg->x));
  if (monitor) {
    PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
    PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
  }
  PetscCall(ksp->converged(ksp, ksp->its, ksp->rnorm, &ksp->reason, ksp->cnvP));
  if (s->watched) PetscCall(MxpOperandResume(&s->cg->x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The test has accepted the residual of the recurrence. It must accept the true one too. */
static PetscErrorCode Verify(Solve *s)
{
  KSP                      ksp    = s->ksp;
  const KSPConvergedReason reason = ksp->reason;
  const PetscBool          narrow = IsNarrow(s);

  PetscFunctionBegin;
  PetscCall(Replace(s, NULL));
  if (Norm(s) <= ksp->rnorm) ksp->rnorm = Norm(s);
  else PetscCall(Test(s, PETSC_FALSE));
  if (!ksp->reason && !narrow && !s->claim) {
    s->claim    = reason;
    s->best     = s->trueMeasure;
    s->promised = 1;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock ends such a solve as converged, on the word of its recurrence. */
static void AcceptClaim(Solve *s)
{
  s->ksp->reason       = s->claim;
  s->cg->mxp->info.why = "the tolerance is below what fp64 can attain, so the true residual does not meet it";
}

static PetscErrorCode BreakDown(Solve *s, KSPConvergedReason reason)
{
  PetscFunctionBegin;
  if (IsNarrow(s)) {
    s->last.curvature = 0;
    PetscCall(Replace(s, "the iteration broke down in a narrower precision"));
  } else if (s->claim) AcceptClaim(s);
  else {
    s->ksp->its++;
    s->ksp->reason = reason;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Queue(Solve *s)
{
  KSP      ksp   = s->ksp;
  PetscInt steps = s->watched ? 1 : s->cg->parallel ? MXP_CG_RING : MXP_CG_BATCH;

  PetscFunctionBegin;
  steps = PetscMin(steps, ksp->max_it - ksp->its);
  if (IsNarrow(s)) steps = PetscMin(steps, s->legEnd - ksp->its);
  s->cg->record[0] = s->before;
  s->cg->record[1] = s->last;
  s->next          = 0;
  s->queued        = (int)PetscMax(steps, 1);
  SetLimits(s);
  PetscCall(MxpCGRunSteps(s->cg, s->queued));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes in one step of the device. Whenever this recomputes the residual or ends the solve, the device has run no later one. */
static PetscErrorCode Step(Solve *s)
{
  KSP ksp = s->ksp;

  PetscFunctionBegin;
  if (s->last.rz == 0 && s->isTrue) {
    ksp->its++;
    ksp->reason = Norm(s) == 0 ? KSP_CONVERGED_ATOL : s->claim ? s->claim : KSP_DIVERGED_BREAKDOWN;
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  if (s->last.rz == 0) PetscFunctionReturn(Replace(s, NULL));
  if (s->last.rz * s->before.rz < 0) PetscFunctionReturn(BreakDown(s, KSP_DIVERGED_INDEFINITE_PC));
  if (s->next == s->queued || s->cg->record[2 + s->next].live == 0) PetscCall(Queue(s));

  const MxpCGRecord *record = &s->cg->record[2 + s->next++];
  if (MxpCGAlpha(record) == 0)
    PetscFunctionReturn(BreakDown(s, isfinite(record->curvature) && isfinite(s->last.rz) ? KSP_DIVERGED_INDEFINITE_MAT : KSP_DIVERGED_NANORINF));
  s->before = s->last;
  s->last   = *record;
  s->isTrue = PETSC_FALSE;
  ksp->its++;
  if (IsNarrow(s)) s->cg->mxp->info.narrowIterations++;
  if ((IsNarrow(s) && ksp->its == s->legEnd) || ((IsNarrow(s) || s->claim) && !MxpCGMayGoOn(record, s->cg->limits))) PetscCall(Replace(s, NULL));

  PetscCall(Test(s, PETSC_TRUE));
  if (ksp->reason > 0 && ksp->reason != KSP_CONVERGED_ITS && !s->isTrue) PetscCall(Verify(s));
  if (!ksp->reason && s->claim && s->promised < NO_PROGRESS) AcceptClaim(s);
  if (!ksp->reason && ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's plain monitor and tests use only the norm, so they can be called after the fact. */
static PetscBool IsWatched(KSP ksp)
{
  for (PetscInt i = 0; i < ksp->numbermonitors; i++) {
    if (ksp->monitor[i] != (KSPMonitorFn *)KSPMonitorResidual) return PETSC_TRUE;
  }
  return (PetscBool)(ksp->converged != KSPConvergedDefault && ksp->converged != KSPConvergedSkip);
}

/*
  Whether a solve that failed after narrow steps might have converged in fp64 from the start. Not if it ran into a low limit
  on iterations before the residual had fallen a third of the way: then the user is cutting the solve short.
*/
static PetscBool MightHaveConverged(const Solve *s)
{
  KSP          ksp  = s->ksp;
  const double goal = s->cg->limits.lower > 0 ? s->cg->limits.lower / s->first : PetscSqr(ksp->rtol);

  if (ksp->reason >= 0 || !s->cg->mxp->info.narrowIterations) return PETSC_FALSE;
  if (ksp->reason != KSP_DIVERGED_ITS) return PETSC_TRUE;
  if (ksp->normtype == KSP_NORM_NONE) return PETSC_FALSE;
  return (PetscBool)(ksp->max_it >= LONG_SOLVE || fmin(s->best, Measure(s, &s->last)) <= cbrt(goal) * s->first);
}

/* From the first guess, whose residual is in truth */
static PetscErrorCode Iterate(Solve *s)
{
  MxpCGTruth truth;

  PetscFunctionBegin;
  PetscCall(MxpCGReplace(s->cg, &truth));
  if (!(truth.record.zz >= Z_RANGE * truth.record.rr)) {
    s->cg->mxp->info.fused = PETSC_FALSE;
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  s->ksp->its = 0;
  Adopt(s, &truth, PETSC_TRUE);
  s->first = s->best = s->trueMeasure;
  PetscCall(Test(s, PETSC_TRUE));
  while (!s->ksp->reason) PetscCall(Step(s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(KSP ksp, MxpCG *cg)
{
  const PetscCount history = ksp->res_hist_len;
  Solve            start   = {.ksp = ksp, .cg = cg, .watched = IsWatched(ksp)};

  PetscFunctionBegin;
  PetscCall(MxpCGBegin(cg, ksp, &cg->mxp->info.fused));
  if (!cg->mxp->info.fused) PetscFunctionReturn(PETSC_SUCCESS);
  if (cg->parallel) PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &start.watched, 1, MPI_C_BOOL, MPI_LOR, cg->comm));
  cg->limits.norm = ksp->normtype == KSP_NORM_PRECONDITIONED     ? MXP_CG_PRECONDITIONED
                    : ksp->normtype == KSP_NORM_UNPRECONDITIONED ? MXP_CG_UNPRECONDITIONED
                                                                 : MXP_CG_NATURAL;
  start.unit      = cg->rUnit * (cg->limits.norm == MXP_CG_PRECONDITIONED ? cg->dUnit : cg->limits.norm == MXP_CG_NATURAL ? sqrt(cg->dUnit) : 1);

  Solve s = start;
  PetscCall(Iterate(&s));
  if (!MightHaveConverged(&s)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGuardWiden(cg->mxp, cg->A, cg->mat, PETSC_TRUE, "a solve that began in a narrower precision failed, and was repeated"));
  PetscCall(MxpCGSetPrecision(cg));
  PetscCall(MxpCGRewind(cg));
  ksp->res_hist_len = history;
  PetscCall(Iterate(&start));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sets info.fused unless the data are not finite or span too wide a range, in which case x is as it was. */
PetscErrorCode MxpCGSolve(KSP ksp, KSP_MXP *mxp, Mat A, Mat_MXP *mat)
{
  PetscFunctionBegin;
  PetscCall(MxpGuardStart(mxp, A, mat));
  if (!mxp->cg) PetscCall(PetscNew(&mxp->cg));
  mxp->cg->mxp = mxp;
  mxp->cg->A   = A;
  mxp->cg->mat = mat;

  const PetscErrorCode code = Run(ksp, mxp->cg);
  if (code) mxp->info.fused = PETSC_FALSE;
  PetscCall(MxpCGEnd(mxp->cg));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}
