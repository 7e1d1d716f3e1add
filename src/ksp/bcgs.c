/*
  BiCGStab on narrow vectors, with the answer of fp64.

  The solution is summed in fp64. Each time the residual of the recurrence has fallen far enough from its peak, it is
  replaced by b - Ax from the exact matrix. Convergence is only accepted on a recomputed residual.
*/
#include "system.h"

#define DROP      1e-2 /* replace the residual when its norm has fallen this far */
#define LARGE_GAP 0.1  /* of the true residual: the directions no longer fit it */
#define PROGRESS  0.5  /* of the true norm, from its best so far */
#define IDLE_LEGS 3    /* without progress: a stall */

#define LONGEST_LEG 500 /* steps between looks at the true residual */

enum {
  R,
  P,
  Q,
  V,
  SIGMA,
  BUFFERS
};

typedef struct {
  MxpSystem      *system;
  MxpBuffer      *buffer;
  MxpBCGSStepArgs args;
  double          unit;       /* of the norm that is tested */
  PetscReal       norm;       /* of the recurrence */
  PetscReal       start;      /* the true norm at the start of this leg */
  PetscReal       peak, best; /* of the norms in this leg, and of all true ones */
  PetscInt        legEnd, idleLegs;
} Solve;

/* Makes the true residual, whose norm is given, that of the recurrence. gap is how far that moves. */
static PetscErrorCode Adopt(Solve *b, PetscReal norm, PetscBool restart, double *gap)
{
  MxpSystem         *s    = b->system;
  MxpBCGSReplaceArgs args = b->args;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(s->device, (MXP_PARTS + 1) * sizeof(double), &args.stream.result));
  args.wide    = s->truth.array.data;
  args.unit    = 1 / s->rUnit;
  args.restart = restart;
  MxpLaunch(s->device, BCGSReplace, &args);
  PetscCall(MxpSystemCollect(s, args.stream.result, MXP_PARTS + 1));
  PetscCall(PetscArraycpy(b->args.rho.part, args.stream.result, MXP_PARTS));
  if (gap) *gap = sqrt(args.stream.result[MXP_PARTS]) * b->unit;
  b->norm = b->start = b->peak = norm;
  b->legEnd                    = s->ksp->its + LONGEST_LEG;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In the precision that the guard has chosen. t takes the room of the true residual, which a leg does not need. */
static PetscErrorCode Start(Solve *b, PetscReal norm)
{
  MxpSystem *s      = b->system;
  MxpBuffer *buffer = b->buffer;

  PetscFunctionBegin;
  for (int i = 0; i < BUFFERS; i++) PetscCall(MxpReserve(s->device, i == SIGMA ? sizeof(MxpScalar) : (size_t)s->length * MxpBytes(s->precision), &buffer[i]));
  b->args     = (MxpBCGSStepArgs){{s->length, s->precision},
                                  buffer[R].data,
                                  buffer[P].data,
                                  buffer[Q].data,
                                  buffer[V].data,
                                  s->truth.array.data,
                                  s->d.data,
                                  s->ksp->pc_side == PC_LEFT,
                                  .sigma = buffer[SIGMA].data,
                                  .wide  = s->x.array.data,
                                  .unit  = s->aFactor * s->rUnit};
  b->unit     = s->rUnit * (b->args.left ? s->dUnit : 1);
  b->best     = norm;
  b->idleLegs = 0;
  PetscCall(Adopt(b, norm, PETSC_TRUE, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One iteration, with one wait on one rank. After a breakdown, x is as it was and the rest is lost. */
static PetscErrorCode Step(Solve *b, PetscBool *broken)
{
  MxpSystem       *s     = b->system;
  MxpBCGSStepArgs *args  = &b->args;
  double          *sigma = b->buffer[SIGMA].data;
  MxpBCGSSums     *sums;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_BCGSSteps, s->A, 0, 0, 0));
  PetscCall(MxpDeviceGetMailbox(s->device, sizeof(*sums), &sums));
  args->stream.result = sums->qr.part;
  if (!s->length) PetscCall(MxpZero(&b->buffer[SIGMA])); /* with no q, the product sets only the real part */
  PetscCall(MxpSystemMultiply(s, args->p, b->buffer[V].data, args->q, sigma));
  PetscCall(MxpSystemAddUp(s, sigma, MXP_PARTS));
  MxpLaunch(s->device, BCGSHalf, args);
  PetscCall(MxpSystemMultiply(s, args->r, s->truth.array.data, NULL, NULL));
  MxpLaunch(s->device, BCGSDots, args);
  PetscCall(MxpSystemCollect(s, sums->qr.part, MXP_BCGS_SUMS));

  const PetscScalar before = MxpToPetsc(args->rho), alpha = MxpToPetsc(MxpQuotient(args->rho, sums->sigma)), tr = MxpToPetsc(sums->tr);
  const PetscScalar omega = sums->rr == 0 ? 0 : tr / sums->tt;

  *broken = (PetscBool)(!isnormal(PetscAbsScalar(alpha)) || PetscIsInfOrNanScalar(omega) || !isfinite(sums->rr));
  if (!*broken) {
    const PetscScalar rho = MxpToPetsc(sums->qr) - omega * MxpToPetsc(sums->qt);

    args->alpha = MxpFromPetsc(alpha);
    args->omega = MxpFromPetsc(omega);
    args->beta  = MxpFromPetsc(rho / before * (alpha / omega));
    args->rho   = MxpFromPetsc(rho);
    b->norm     = sqrt(fmax(sums->rr - PetscRealPart(PetscConj(omega) * (2 * tr - omega * sums->tt)), 0)) * b->unit;
    b->peak     = fmax(b->peak, b->norm);
    MxpLaunch(s->device, BCGSStep, args);
    s->ksp->its++;
    if (MxpSystemIsNarrow(s)) s->mxp->info.narrowIterations++;
  }
  PetscCall(MxpLogFlops(s->device, (PetscLogDouble)s->A->rmap->n * 30));
  PetscCall(PetscLogEventEnd(MXP_BCGSSteps, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Recomputes the residual. With trouble, or if the result shows some, the solve starts afresh in a wider precision. */
static PetscErrorCode Replace(Solve *b, const char *trouble)
{
  MxpSystem      *s = b->system;
  PetscReal       norm;
  double          gap;
  const PetscBool timedOut = (PetscBool)(s->ksp->its >= b->legEnd);

  PetscFunctionBegin;
  s->mxp->info.replacements++;
  PetscCall(MxpSystemRecompute(s));
  PetscCall(MxpSystemMeasure(s, &norm));
  PetscCall(Adopt(b, norm, PETSC_FALSE, &gap));
  PetscCall(PetscInfo(s->ksp, "Iteration %" PetscInt_FMT ": true residual norm %g, relative gap %g\n", s->ksp->its, (double)norm, gap / norm));
  if (norm < PROGRESS * b->best) {
    b->best     = norm;
    b->idleLegs = 0;
  } else if (!(gap <= LARGE_GAP * norm) || timedOut) b->idleLegs++;
  if (!trouble && MxpSystemIsNarrow(s) && (b->idleLegs >= IDLE_LEGS || !isfinite(norm))) trouble = "the iteration stalled in a narrower precision";
  if (trouble) {
    PetscCall(MxpSystemWiden(s, trouble));
    if (!(norm <= s->first)) {
      PetscCall(MxpSystemRewind(s));
      norm = s->first;
    }
    PetscCall(Start(b, norm));
  } else if (!(gap <= LARGE_GAP * norm) || PetscIsInfOrNanScalar(MxpToPetsc(b->args.beta))) PetscCall(Adopt(b, norm, PETSC_TRUE, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A breakdown in fp64 is often bad luck with the shadow residual, which a restart changes. */
static PetscErrorCode Recover(Solve *b)
{
  MxpSystem *s = b->system;
  PetscReal  norm;

  PetscFunctionBegin;
  s->mxp->info.replacements++;
  PetscCall(MxpSystemRecompute(s));
  PetscCall(MxpSystemMeasure(s, &norm));
  if (norm == 0 && s->ksp->normtype == KSP_NORM_NONE) s->ksp->reason = KSP_CONVERGED_ATOL;
  else if (norm < PROGRESS * b->best) PetscCall(Start(b, norm));
  else s->ksp->reason = KSP_DIVERGED_BREAKDOWN;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscReal Shown(const Solve *b)
{
  return b->system->ksp->normtype == KSP_NORM_NONE ? 0 : b->norm;
}

/* Shows the callbacks a step, and holds a claim against the true residual. */
static PetscErrorCode Judge(Solve *b)
{
  MxpSystem      *s      = b->system;
  KSP             ksp    = s->ksp;
  const PetscBool narrow = MxpSystemIsNarrow(s), replace = (PetscBool)(narrow && (b->norm < DROP * b->peak || ksp->its >= b->legEnd));

  PetscFunctionBegin;
  if (replace) PetscCall(Replace(b, NULL));
  PetscCall(MxpSystemMonitor(s, Shown(b)));
  PetscCall(MxpSystemTest(s, Shown(b)));
  if (narrow && ksp->reason == KSP_DIVERGED_DTOL) {
    ksp->reason = KSP_CONVERGED_ITERATING;
    PetscCall(Replace(b, "the residual grew in a narrower precision"));
  }
  if (replace || !MxpIsClaim(ksp->reason)) PetscFunctionReturn(PETSC_SUCCESS);

  const KSPConvergedReason claim = ksp->reason;
  ksp->reason                    = KSP_CONVERGED_ITERATING;
  if (s->claim.reason && b->norm > MXP_OVERSHOOT * b->start && ksp->its < ksp->max_it) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Replace(b, NULL));
  PetscCall(MxpSystemTest(s, Shown(b)));
  if (!ksp->reason && !narrow && MxpClaimFails(&s->claim, claim, b->norm)) ksp->reason = KSP_DIVERGED_BREAKDOWN;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Iterate(MxpSystem *s)
{
  KSP       ksp = s->ksp;
  PetscReal norm;
  PetscBool broken = PETSC_FALSE;

  PetscFunctionBegin;
  if (!s->data) PetscCall(PetscCalloc(BUFFERS * sizeof(MxpBuffer), &s->data));
  PetscCall(MxpSystemMeasure(s, &norm));
  if (!isfinite(norm) || norm == 0) PetscFunctionReturn(PETSC_SUCCESS);

  Solve b = {s, s->data};
  PetscCall(Start(&b, norm));
  PetscCall(MxpSystemMonitor(s, Shown(&b)));
  PetscCall(MxpSystemTest(s, Shown(&b)));
  s->first = norm;
  s->lags  = MxpSystemIsNarrow(s);
  while (!ksp->reason) {
    PetscCall(Step(&b, &broken));
    if (!broken) PetscCall(Judge(&b));
    else if (MxpSystemIsNarrow(s)) PetscCall(Replace(&b, "the iteration broke down in a narrower precision"));
    else PetscCall(Recover(&b));
    if (!ksp->reason && ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpSystem *s)
{
  PetscFunctionBegin;
  for (int i = 0; i < BUFFERS; i++) PetscCall(MxpRelease((MxpBuffer *)s->data + i));
  PetscCall(PetscFree(s->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpMethod MxpBCGSMethod = {PETSC_FALSE, Iterate, Destroy};
