/*
  Conjugate gradients around a preconditioner's stage.

  A strong preconditioner gains a digit in a step or two, too fast for a narrow residual to be worth replacing. So the
  residual stays in fp64 beside the solution, and only the directions and the operator are narrow. The residual is
  recomputed as it falls, and convergence is only accepted on a recomputed one, with the preconditioner exact.
*/
#include "system.h"

/* With a narrow operator, the residual is recomputed when its squared norm has fallen from its peak by one of these. */
#define DROP       1e-2
#define QUICK_DROP 1e-6 /* within a short leg, where each look would cost as much as a good part of the steps since the last */

#define SHORT_LEG   10  /* steps */
#define LONGEST_LEG 500 /* steps between looks at the true residual */
#define LARGE_GAP   1.1 /* of the true norm over that of the recurrence */

typedef struct {
  MxpBuffer r, z, p, w; /* r is the residual in single, for the stage */
} Arrays;

/* r is in units of rUnit, and z and p in units of that times the stage's. */
typedef struct {
  MxpSystem *system;
  Arrays    *arrays;
  MxpLease  *lease;
  MxpArray   z;
  PetscBool  current; /* z belongs to the present residual */
  double     rr, rz, zz;
  double     rzBefore, curvature; /* of the last step, or 0 to start afresh */
  double     peak;                /* of rr, since the last true residual */
  PetscReal  refused;             /* the true norm that the last claim had */
  PetscInt   replaced;            /* the iteration of the last true residual */
  PetscBool  strayed;             /* that was far from the recurrence's */
} Solve;

static PetscBool TakesSingle(const Solve *s, MxpMode mode)
{
  return (PetscBool)(MxpStageVectors(&s->lease->whole->stage, mode) == MXP_PRECISION_SINGLE);
}

static PetscBool IsNarrow(const Solve *s)
{
  return (PetscBool)(MxpSystemIsNarrow(s->system) || MxpLeaseRounds(s->lease));
}

/* In the precisions that the guards have chosen. The iteration starts afresh. */
static PetscErrorCode Reserve(Solve *s)
{
  MxpDevice   *device = s->system->device;
  const size_t length = (size_t)s->system->length;

  PetscFunctionBegin;
  PetscCall(MxpReserve(device, TakesSingle(s, s->lease->mode) ? length * sizeof(float) : 0, &s->arrays->r));
  PetscCall(MxpReserve(device, length * sizeof(double), &s->arrays->z));
  PetscCall(MxpReserve(device, length * MxpBytes(s->system->precision), &s->arrays->p));
  PetscCall(MxpReserve(device, length * MxpBytes(s->system->precision), &s->arrays->w));
  s->rzBefore = s->curvature = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Measures the residual, after a step along p if there is a curvature in the device's memory. Nothing moves if that breaks down. */
static PetscErrorCode Update(Solve *s, const double *pending, double *curvature)
{
  MxpSystem *system = s->system;
  double    *sums;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(system->device, 2 * sizeof(double), &sums));
  sums[0] = 0;
  MxpLaunch(system->device, PCGUpdate,
            &(MxpPCGUpdateArgs){{system->length, system->precision, sums},
                                system->truth.array.data,
                                system->x.array.data,
                                s->arrays->r.data,
                                system->rUnit,
                                1 / system->rUnit,
                                system->aFactor * system->rUnit,
                                s->arrays->p.data,
                                pending ? s->arrays->w.data : NULL,
                                pending,
                                sums + 1,
                                s->rz,
                                s->curvature});
  PetscCall(MxpSystemCollect(system, sums, 1));
  s->rr      = sums[0];
  s->current = PETSC_FALSE;
  if (pending) *curvature = sums[1];
  if (pending && !system->length) PetscCall(MxpDownload(system->device, curvature, pending, sizeof(*curvature))); /* no kernel has passed it on */
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Precondition(Solve *s, MxpMode mode)
{
  MxpSystem      *system = s->system;
  PC_MXP         *pc     = s->lease->whole;
  const PetscBool single = TakesSingle(s, mode);
  double         *sums;

  PetscFunctionBegin;
  s->z = (MxpArray){s->arrays->z.data, single ? MXP_PRECISION_SINGLE : MXP_PRECISION_DOUBLE};
  PetscCall(PetscLogEventBegin(PC_Apply, system->ksp->pc, 0, 0, 0));
  if (single) PetscCall(PCMXPApplyToArrays(pc, mode, (MxpArray){s->arrays->r.data, MXP_PRECISION_SINGLE}, 1 / pc->unit, s->z));
  else PetscCall(PCMXPApplyToArrays(pc, PetscMin(mode, MXP_LINEAR), system->truth.array, 1 / pc->unit / system->rUnit, s->z));
  PetscCall(PetscLogEventEnd(PC_Apply, system->ksp->pc, 0, 0, 0));
  PetscCall(MxpDeviceGetMailbox(system->device, 2 * sizeof(double), &sums));
  MxpLaunch(system->device, PCGDots, &(MxpPCGDotsArgs){{system->length, MXP_PRECISION_DOUBLE, sums}, system->truth.array.data, 1 / system->rUnit, s->z});
  PetscCall(MxpSystemCollect(system, sums, 2));
  s->rz      = sums[0];
  s->zz      = sums[1];
  s->current = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm that is tested, with the preconditioner in this mode if it takes part */
static PetscErrorCode Measure(Solve *s, MxpMode mode, PetscReal *norm)
{
  const KSPNormType type = s->system->ksp->normtype;
  const double      unit = s->lease->whole->unit;

  PetscFunctionBegin;
  *norm = type == KSP_NORM_UNPRECONDITIONED ? sqrt(s->rr) : 0;
  if (type == KSP_NORM_PRECONDITIONED || type == KSP_NORM_NATURAL) {
    PetscCall(Precondition(s, mode));
    *norm = type == KSP_NORM_NATURAL ? sqrt(fabs(s->rz)) * sqrt(unit) : sqrt(s->zz) * unit;
  }
  *norm *= s->system->rUnit;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Replace(Solve *s)
{
  const double recurrence = s->rr;

  PetscFunctionBegin;
  s->system->mxp->info.replacements++;
  PetscCall(MxpSystemRecompute(s->system));
  PetscCall(Update(s, NULL, NULL));
  s->peak     = s->rr;
  s->replaced = s->system->ksp->its;
  s->strayed  = (PetscBool) !(s->rr <= LARGE_GAP * LARGE_GAP * recurrence);
  PetscCall(
      PetscInfo(s->system->ksp, "Iteration %" PetscInt_FMT ": the true residual norm is %g times the recurrence's\n", s->replaced, sqrt(s->rr / recurrence)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Starts afresh from the true residual, with the solver one step wider, and perhaps the preconditioner. */
static PetscErrorCode Widen(Solve *s, PetscBool preconditioner, const char *reason)
{
  PetscFunctionBegin;
  if (MxpSystemIsNarrow(s->system)) PetscCall(MxpSystemWiden(s->system, reason));
  else s->system->mxp->info.escalations++;
  PetscCall(MxpLeaseWiden(s->lease, preconditioner && MxpLeaseRounds(s->lease), reason));
  PetscCall(Reserve(s));
  PetscCall(Replace(s));
  s->strayed = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode BreakDown(Solve *s, KSPConvergedReason reason)
{
  KSP ksp = s->system->ksp;

  PetscFunctionBegin;
  if (IsNarrow(s)) PetscFunctionReturn(Widen(s, PETSC_TRUE, "the iteration broke down in a narrower precision"));
  ksp->its++;
  ksp->reason = reason;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The test has accepted a norm. It must accept the true one too. */
static PetscErrorCode Verify(Solve *s)
{
  MxpSystem               *system = s->system;
  KSP                      ksp    = system->ksp;
  const KSPConvergedReason claim  = ksp->reason;
  PetscReal                norm;

  PetscFunctionBegin;
  if (s->replaced != ksp->its) PetscCall(Replace(s));
  PetscCall(Measure(s, MXP_EXACT, &norm));
  if (norm <= ksp->rnorm) ksp->rnorm = norm;
  else PetscCall(MxpSystemTest(system, norm));
  if (ksp->reason) PetscFunctionReturn(PETSC_SUCCESS);
  s->refused = norm;
  if (!MxpSystemIsNarrow(system) && MxpClaimFails(&system->claim, claim, norm)) ksp->reason = KSP_DIVERGED_BREAKDOWN; /* the claim is settled afterwards */
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Test(Solve *s)
{
  MxpSystem *system = s->system;
  KSP        ksp    = system->ksp;
  PetscReal  norm;

  PetscFunctionBegin;
  PetscCall(Measure(s, s->lease->mode, &norm));
  if (!isfinite(norm) && IsNarrow(s)) {
    PetscCall(Widen(s, PETSC_TRUE, "the iteration overflowed in a narrower precision"));
    PetscCall(Measure(s, MXP_EXACT, &norm));
  }
  PetscCall(MxpSystemMonitor(system, norm));
  PetscCall(MxpSystemTest(system, norm));
  if (MxpIsClaim(ksp->reason) && system->claim.reason && norm > MXP_OVERSHOOT * s->refused && ksp->its < ksp->max_it) ksp->reason = KSP_CONVERGED_ITERATING;
  if (MxpIsClaim(ksp->reason)) PetscCall(Verify(s));
  if (!ksp->reason && ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool IsDue(const Solve *s)
{
  const MxpSystem *system = s->system;
  const PetscBool  coarse = (PetscBool)(MxpBytes(system->mxp->rounded) < sizeof(float) || system->mat->bits);
  const PetscInt   leg    = system->ksp->its - s->replaced;

  return (PetscBool)(MxpSystemIsNarrow(system) && (s->rr < (coarse || leg >= SHORT_LEG ? DROP : QUICK_DROP) * s->peak || leg >= LONGEST_LEG));
}

static PetscErrorCode Step(Solve *s)
{
  MxpSystem     *system  = s->system;
  MxpDevice     *device  = system->device;
  const MxpArray p       = MxpSystemArray(system, s->arrays->p.data);
  double        *pending = device->results.data, curvature = 0;
  const double   rr = s->rr;

  PetscFunctionBegin;
  if (s->strayed && MxpSystemIsNarrow(system))
    PetscFunctionReturn(Widen(s, PETSC_FALSE, "the true residual stopped following the iteration in a narrower precision"));
  if (s->strayed) s->rzBefore = 0;
  s->strayed = PETSC_FALSE;
  if (!s->current) PetscCall(Precondition(s, s->lease->mode));
  if (!isfinite(s->rz)) PetscFunctionReturn(BreakDown(s, system->ksp->pc->failedreason ? KSP_DIVERGED_PC_FAILED : KSP_DIVERGED_NANORINF));
  if (s->rz == 0) PetscFunctionReturn(BreakDown(s, s->rr == 0 ? KSP_CONVERGED_ATOL : KSP_DIVERGED_BREAKDOWN));
  if (s->rzBefore != 0 && (s->rz < 0) != (s->rzBefore < 0)) PetscFunctionReturn(BreakDown(s, KSP_DIVERGED_INDEFINITE_PC));

  PetscCall(PetscLogEventBegin(MXP_CGSteps, system->A, 0, 0, 0));
  MxpLaunch(device, Combine, &(MxpCombineArgs){{system->length}, p, 0, s->rzBefore != 0 ? 2 : 1, {1, s->rzBefore != 0 ? s->rz / s->rzBefore : 0}, {s->z, p}});
  PetscCall(MxpSystemMultiply(system, p.data, s->arrays->w.data, NULL, pending));
  PetscCall(MxpSystemAddUp(system, pending, 1));
  PetscCall(Update(s, pending, &curvature));
  PetscCall(MxpLogFlops(device, 14.0 * system->A->rmap->n));
  PetscCall(PetscLogEventEnd(MXP_CGSteps, system->A, 0, 0, 0));
  if (MxpPCGAlpha(s->rz, curvature, s->curvature) == 0) {
    s->rr = rr;
    PetscFunctionReturn(BreakDown(s, isfinite(curvature) ? KSP_DIVERGED_INDEFINITE_MAT : KSP_DIVERGED_NANORINF));
  }
  s->rzBefore  = s->rz;
  s->curvature = curvature;
  s->peak      = fmax(s->peak, s->rr);
  system->ksp->its++;
  if (IsNarrow(s)) system->mxp->info.narrowIterations++;
  if (IsDue(s)) PetscCall(Replace(s));
  PetscCall(Test(s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The first norm, and that of b if the test forms it, set the tolerance. So the preconditioner is exact in them. */
static PetscErrorCode Start(Solve *s)
{
  const MxpMode mode = s->lease->mode;
  PetscReal     norm;

  PetscFunctionBegin;
  PetscCall(MxpLeaseWiden(s->lease, 0, NULL)); /* the guard may have packed the operator again */
  PetscCall(Reserve(s));
  PetscCall(Update(s, NULL, NULL));
  s->peak = s->rr;
  PetscCall(Measure(s, MXP_EXACT, &norm));
  if (!isfinite(norm) || s->rr == 0) PetscFunctionReturn(PETSC_SUCCESS);
  s->system->lags = IsNarrow(s);
  s->lease->mode  = MXP_EXACT;
  PetscCall(MxpSystemMonitor(s->system, norm));
  PetscCall(MxpSystemTest(s->system, norm));
  s->lease->mode = mode;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Iterate(MxpSystem *system)
{
  PetscFunctionBegin;
  if (!system->data) PetscCall(PetscCalloc(sizeof(Arrays), &system->data));

  Solve s = {system, system->data, &system->mxp->lease};
  PetscCall(Start(&s));
  while (system->monitored >= 0 && !system->ksp->reason) PetscCall(Step(&s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpSystem *system)
{
  Arrays *arrays = system->data;

  PetscFunctionBegin;
  PetscCall(MxpRelease(&arrays->r));
  PetscCall(MxpRelease(&arrays->z));
  PetscCall(MxpRelease(&arrays->p));
  PetscCall(MxpRelease(&arrays->w));
  PetscCall(PetscFree(system->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpMethod MxpPCGMethod = {PETSC_FALSE, Iterate, Destroy};
