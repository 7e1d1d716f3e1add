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

#define NULL_SHARE 1e6 /* of the null space in z before it is taken out: rounding that part would swamp the rest */

#define LONGEST_LEG 500 /* steps between looks at the true residual */
#define IDLE_LEGS   6   /* legs without progress that make a stall */

typedef struct {
  KSP         ksp;
  MxpCG      *cg;
  MxpSystem  *system;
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
} Solve;

static PetscBool IsNarrow(const Solve *s)
{
  return MxpSystemIsNarrow(s->system);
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
  limits->drop  = (IsNarrow(s) && !s->lastLeg) || s->system->claim.reason ? DROP : 0;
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
  s->system->mxp->info.replacements++;
  PetscCall(MxpSystemRecompute(s->system));
  PetscCall(MxpCGReplace(cg, &truth));

  const double measure = Measure(s, &truth.record);
  const double gap     = fmax(truth.gap / truth.record.rr, measure > recurrence ? PetscSqr(1 - sqrt(recurrence / measure)) : 0);
  PetscCall(PetscInfo(s->ksp, "Iteration %" PetscInt_FMT ": true residual norm %g, relative gap %g\n", s->ksp->its, sqrt(measure) * s->unit, sqrt(gap)));
  TrackProgress(s, recurrence, measure, gap);
  s->drift = fmax(s->drift, gap * measure / s->trueMeasure);
  if (IsNarrow(s) && !(measure < cg->limits.upper)) {
    PetscCall(MxpSystemRewind(s->system));
    s->best = s->first;
    trouble = "the residual grew in a narrower precision";
  }
  if (IsNarrow(s) && !trouble) trouble = FindTrouble(s, &truth.record, gap);
  if (trouble) {
    PetscCall(MxpSystemWiden(s->system, trouble));
    PetscCall(MxpCGReserveVectors(cg));
    PetscCall(MxpCGReplace(cg, &truth));
    s->drift = s->idleLegs = 0;
  }
  /* Near the end the true residual is mostly fp64's own noise, and replacing with it would only slow the iteration. */
  s->lastLeg = (PetscBool)(IsNarrow(s) && !trouble && !cg->residual.nullVectors && s->drift * measure < HARMLESS * cg->limits.lower);
  Adopt(s, &truth, (PetscBool)(trouble || !(gap <= LARGE_GAP)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Test(Solve *s)
{
  PetscFunctionBegin;
  PetscCall(MxpSystemMonitor(s->system, Norm(s)));
  PetscCall(MxpSystemTest(s->system, Norm(s)));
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
  else PetscCall(Test(s));
  if (!ksp->reason && !narrow && !s->system->claim.reason) {
    s->system->claim.reason = reason;
    s->best                 = s->trueMeasure;
    s->promised             = 1;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode BreakDown(Solve *s, KSPConvergedReason reason)
{
  PetscFunctionBegin;
  if (IsNarrow(s)) {
    s->last.curvature = 0;
    PetscCall(Replace(s, "the iteration broke down in a narrower precision"));
  } else {
    s->ksp->its++;
    s->ksp->reason = reason;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Queue(Solve *s)
{
  KSP      ksp   = s->ksp;
  PetscInt steps = s->system->watched ? 1 : s->system->parallel ? MXP_CG_RING : MXP_CG_BATCH;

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
    ksp->reason = Norm(s) == 0 ? KSP_CONVERGED_ATOL : KSP_DIVERGED_BREAKDOWN;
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
  if (IsNarrow(s)) s->system->mxp->info.narrowIterations++;
  if ((IsNarrow(s) && ksp->its == s->legEnd) || ((IsNarrow(s) || s->system->claim.reason) && !MxpCGMayGoOn(record, s->cg->limits))) PetscCall(Replace(s, NULL));

  PetscCall(Test(s));
  if (MxpIsClaim(ksp->reason) && !s->isTrue) PetscCall(Verify(s));
  if (!ksp->reason && s->system->claim.reason && s->promised < NO_PROGRESS) ksp->reason = KSP_DIVERGED_BREAKDOWN; /* the claim is settled afterwards */
  if (!ksp->reason && ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(MxpSystem *system, MxpCG *cg)
{
  KSP        ksp = system->ksp;
  Solve      s   = {.ksp = ksp, .cg = cg, .system = system};
  MxpCGTruth truth;

  PetscFunctionBegin;
  PetscCall(MxpCGBegin(cg));
  cg->limits.norm = ksp->normtype == KSP_NORM_PRECONDITIONED     ? MXP_CG_PRECONDITIONED
                    : ksp->normtype == KSP_NORM_UNPRECONDITIONED ? MXP_CG_UNPRECONDITIONED
                                                                 : MXP_CG_NATURAL;
  s.unit          = system->rUnit * (cg->limits.norm == MXP_CG_PRECONDITIONED ? system->dUnit : cg->limits.norm == MXP_CG_NATURAL ? sqrt(system->dUnit) : 1);
  PetscCall(MxpCGReplace(cg, &truth));
  if (!(truth.record.zz >= MXP_Z_RANGE * truth.record.rr)) PetscFunctionReturn(PETSC_SUCCESS);
  Adopt(&s, &truth, PETSC_TRUE);
  s.first = s.best = s.trueMeasure;
  system->lags     = IsNarrow(&s);
  PetscCall(Test(&s));
  while (!ksp->reason) PetscCall(Step(&s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Iterate(MxpSystem *system)
{
  PetscFunctionBegin;
  if (!system->data) PetscCall(PetscCalloc(sizeof(MxpCG), &system->data));

  MxpCG *cg  = system->data;
  cg->system = system;

  const PetscErrorCode code = Run(system, cg);
  PetscCall(MxpCGEnd(cg));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpMethod MxpCGMethod = {PETSC_FALSE, Iterate, MxpCGDestroy};
