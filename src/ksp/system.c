/* The system of a fused solve on the device. */
#include "system.h"

PetscErrorCode MxpSystemDestroy(MxpSystem **pointer)
{
  MxpSystem *s = *pointer;

  PetscFunctionBegin;
  if (!s) PetscFunctionReturn(PETSC_SUCCESS);
  if (s->data) PetscCall(s->method->destroy(s));
  PetscCall(MxpRelease(&s->d));
  PetscCall(PetscFree(*pointer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Follows the guard. */
static PetscErrorCode SetPrecision(MxpSystem *s)
{
  PetscFunctionBegin;
  s->precision = s->mxp->info.vectors == MXP_PRECISION_DOUBLE ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE;
  PetscCall(MxpReserve(s->device, s->diagonal.vec ? (size_t)s->length * MxpBytes(s->precision) : 0, &s->d));
  if (s->diagonal.vec) PetscCall(MxpScaleCopy(s->device, s->length, 1 / s->dUnit, s->diagonal.array, MxpSystemArray(s, s->d.data)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The iteration must start afresh. */
PetscErrorCode MxpSystemWiden(MxpSystem *s, const char *reason)
{
  PetscFunctionBegin;
  PetscCall(MxpGuardWiden(s->mxp, s->A, s->mat, reason));
  PetscCall(SetPrecision(s));
  s->lags = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lets the guard choose again, now that it knows more. The iteration must start afresh. */
PetscErrorCode MxpSystemReconsider(MxpSystem *s)
{
  PetscFunctionBegin;
  PetscCall(MxpGuardStart(s->mxp, s->A, s->mat));
  PetscCall(SetPrecision(s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* truth = b - A x, in fp64 */
PetscErrorCode MxpSystemRecompute(MxpSystem *s)
{
  const PetscLogEvent event = s->mxp->method == &MxpCGMethod ? MXP_CGResidual : MXP_Residual;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(event, s->A, 0, 0, 0));
  PetscCall(MxpOperatorApply(&s->mat->op, &(MxpProduct){s->x.array, s->truth.array, s->b.array, -1, PETSC_TRUE}));
  PetscCall(MxpOperatorLog(&s->mat->op, 1, PETSC_TRUE));
  PetscCall(PetscLogEventEnd(event, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StartFromZero(MxpSystem *s)
{
  PetscFunctionBegin;
  MxpLaunch(s->device, Combine, &(MxpCombineArgs){.stream = {s->length}, .out = s->x.array});
  PetscCall(MxpScaleCopy(s->device, s->length, 1, s->b.array, s->truth.array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes x back to the first guess. Unless the solve is foreign, this leaves its residual in truth. */
PetscErrorCode MxpSystemRewind(MxpSystem *s)
{
  KSP        ksp = s->ksp;
  MxpOperand guess;

  PetscFunctionBegin;
  if (s->mxp->foreign) PetscCall(ksp->guess_zero ? VecSet(ksp->vec_sol, 0) : VecCopy(s->mxp->vec[MXP_VEC_GUESS], ksp->vec_sol));
  else if (ksp->guess_zero) PetscCall(StartFromZero(s));
  else {
    PetscCall(MxpOperandGet(s->device, s->mxp->vec[MXP_VEC_GUESS], MXP_READS, &guess));
    PetscCall(MxpScaleCopy(s->device, s->length, 1, guess.array, s->x.array));
    PetscCall(MxpOperandRestore(&guess));
    PetscCall(MxpSystemRecompute(s));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* y = A' x, on working vectors, and optionally dot = this rank's part of with . y, in the device's memory */
PetscErrorCode MxpSystemMultiply(MxpSystem *s, const void *x, void *y, const void *with, double *dot)
{
  const PetscBool exact = (PetscBool)(s->mxp->info.matrix == MXP_PRECISION_DOUBLE);

  PetscFunctionBegin;
  PetscCall(MxpOperatorApply(&s->mat->op, &(MxpProduct){MxpSystemArray(s, x), MxpSystemArray(s, y), MXP_NO_ARRAY, s->aFactor, exact, dot, NULL, with}));
  PetscCall(MxpOperatorLog(&s->mat->op, 1, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Waits for sums in the mailbox, and replaces them by their totals over the ranks. */
PetscErrorCode MxpSystemCollect(MxpSystem *s, double *sums, PetscInt count)
{
  PetscFunctionBegin;
  PetscCall(MxpDeviceWait(s->device));
  if (s->parallel) PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, sums, count, MPI_DOUBLE, MPI_SUM, s->comm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The same for sums in the device's memory. On one rank it does not wait. */
PetscErrorCode MxpSystemAddUp(MxpSystem *s, double *sums, int count)
{
  double host[MXP_SUMS];

  PetscFunctionBegin;
  if (!s->parallel) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDownload(s->device, host, sums, count * sizeof(double)));
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, host, count, MPI_DOUBLE, MPI_SUM, s->comm));
  PetscCall(MxpUpload(s->device, sums, host, count * sizeof(double)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The norm of truth, with the preconditioner in fp64 if that is on the left */
PetscErrorCode MxpSystemMeasure(MxpSystem *s, PetscReal *norm)
{
  const PetscBool left = (PetscBool)(s->ksp->pc_side == PC_LEFT && s->diagonal.vec);
  double         *sums;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(s->device, 3 * sizeof(double), &sums));
  MxpLaunch(s->device, CGUpdate,
            &(MxpCGUpdateArgs){{s->length, MXP_PRECISION_DOUBLE, sums},
                               {s->truth.array.data, left ? s->diagonal.array.data : NULL, 1 / s->rUnit, left ? 1 / s->dUnit : 1}});
  PetscCall(MxpSystemCollect(s, sums, 3));
  *norm = sums[2] >= MXP_Z_RANGE * sums[1] ? sqrt(sums[2]) * s->rUnit * (left ? s->dUnit : 1) : NAN;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lends x to callbacks, or takes it back. */
static PetscErrorCode Show(MxpSystem *s, PetscBool show)
{
  return !s->watched || !s->x.vec ? PETSC_SUCCESS : show ? MxpOperandPause(&s->x) : MxpOperandResume(&s->x);
}

static PetscBool HasOwnTest(KSP ksp)
{
  return (PetscBool)(ksp->converged != KSPConvergedDefault && ksp->converged != KSPConvergedSkip);
}

/* Does nothing if the monitors have seen this iteration. */
PetscErrorCode MxpSystemMonitor(MxpSystem *s, PetscReal norm)
{
  KSP ksp = s->ksp;

  PetscFunctionBegin;
  if (s->monitored == ksp->its) PetscFunctionReturn(PETSC_SUCCESS);
  if (s->monitored < 0) s->first = s->smallest = norm;
  s->smallest  = fmin(s->smallest, norm);
  s->monitored = ksp->its;
  ksp->rnorm   = norm;
  PetscCall(KSPLogResidualHistory(ksp, norm));
  if (!ksp->numbermonitors) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Show(s, PETSC_TRUE));
  PetscCall(KSPMonitor(ksp, ksp->its, norm));
  PetscCall(Show(s, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpSystemTest(MxpSystem *s, PetscReal norm)
{
  KSP             ksp = s->ksp;
  const PetscBool own = HasOwnTest(ksp);

  PetscFunctionBegin;
  ksp->rnorm  = norm;
  ksp->reason = KSP_CONVERGED_ITERATING;
  if (own) PetscCall(Show(s, PETSC_TRUE));
  PetscCall(ksp->converged(ksp, ksp->its, norm, &ksp->reason, ksp->cnvP));
  if (own) PetscCall(Show(s, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's plain monitor and tests use only the norm, so they can be called after the fact. */
static PetscBool IsWatched(KSP ksp)
{
  for (PetscInt i = 0; i < ksp->numbermonitors; i++) {
    if (ksp->monitor[i] != (KSPMonitorFn *)KSPMonitorResidual) return PETSC_TRUE;
  }
  return HasOwnTest(ksp);
}

/* Not finite on some rank: stock has the rules for that. */
static PetscErrorCode ChooseUnits(MxpSystem *s, PetscBool *finite)
{
  MxpMeasures *m;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(s->device, 2 * sizeof(*m), &m));
  m[1].max = 1;
  MxpLaunch(s->device, Measure, &(MxpMeasureArgs){{s->length, MXP_PRECISION_DOUBLE, &m[0].dot}, s->truth.array});
  if (s->diagonal.vec) MxpLaunch(s->device, Measure, &(MxpMeasureArgs){{s->length, MXP_PRECISION_DOUBLE, &m[1].dot}, s->diagonal.array});
  PetscCall(MxpDeviceWait(s->device));

  const double a         = s->mat->op.block[MXP_LOCAL].magnitude;
  double       largest[] = {!isfinite(m[0].max) || !isfinite(m[1].max) || !isfinite(a) || s->ksp->reason, m[0].max, m[1].max, a, s->watched};
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, largest, 5, MPI_DOUBLE, MPI_MAX, s->comm));
  *finite = (PetscBool)(largest[0] == 0);
  if (!*finite) PetscFunctionReturn(PETSC_SUCCESS);
  s->rUnit   = MxpPowerOfTwo(largest[1], -48); /* high in the range, for the residual will fall */
  s->dUnit   = MxpPowerOfTwo(largest[2], 0);
  s->aFactor = s->diagonal.vec ? s->dUnit : 1 / MxpPowerOfTwo(largest[3], 0);
  s->watched = (PetscBool)(largest[4] != 0);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes the vectors, and leaves the first residual in truth. */
static PetscErrorCode Hold(MxpSystem *s, PetscBool *finite)
{
  KSP       ksp = s->ksp;
  Vec      *vec = s->mxp->vec;
  PetscBool jacobi;

  PetscFunctionBegin;
  /* Like the matrix's, which are where it computes, even if the user's are not */
  if (!vec[MXP_VEC_RESIDUAL]) PetscCall(MatCreateVecs(s->A, NULL, &vec[MXP_VEC_RESIDUAL]));
  /* Applied to ones, Jacobi gives its diagonal, whichever variant it is. */
  PetscCall(PetscObjectTypeCompare((PetscObject)ksp->pc, PCJACOBI, &jacobi));
  if (jacobi) {
    Vec diagonal;

    PetscCall(KSPMXPGetVec(s->mxp, MXP_VEC_WORK, vec[MXP_VEC_RESIDUAL], &diagonal));
    PetscCall(VecSet(vec[MXP_VEC_RESIDUAL], 1));
    PetscCall(PCApply(ksp->pc, vec[MXP_VEC_RESIDUAL], diagonal));
    PetscCall(MxpOperandGet(s->device, diagonal, MXP_READS, &s->diagonal));
  }
  PetscCall(MxpOperandGet(s->device, vec[MXP_VEC_RESIDUAL], MXP_SCRATCH, &s->truth));
  PetscCall(MxpOperandGet(s->device, ksp->vec_rhs, MXP_READS, &s->b));
  PetscCall(MxpOperandGet(s->device, ksp->vec_sol, ksp->guess_zero ? MXP_WRITES : MXP_UPDATES, &s->x));
  PetscCall(ksp->guess_zero ? StartFromZero(s) : MxpSystemRecompute(s));
  PetscCall(ChooseUnits(s, finite));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(MxpSystem *s)
{
  PetscBool finite = PETSC_TRUE;

  PetscFunctionBegin;
  if (!s->mxp->foreign) PetscCall(Hold(s, &finite));
  if (!finite) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(SetPrecision(s));
  s->ksp->its = 0;
  PetscCall(s->method->iterate(s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sets info.fused, unless the data are not finite or span too wide a range. Then x is as it was, and no callback has run. */
PetscErrorCode MxpSystemSolve(KSP ksp, KSP_MXP *mxp, Mat A, Mat_MXP *mat)
{
  const MxpMethod *method = mxp->method == &MxpCGMethod && mxp->lease.whole ? &MxpPCGMethod : mxp->method;

  PetscFunctionBegin;
  PetscCall(MxpGuardStart(mxp, A, mat));
  if (mxp->system && mxp->system->method != method) PetscCall(MxpSystemDestroy(&mxp->system));
  if (!mxp->system) PetscCall(PetscNew(&mxp->system));

  MxpSystem *s = mxp->system;
  *s           = (MxpSystem){method, s->data, s->d, .ksp = ksp, .mxp = mxp, .A = A, .mat = mat, .monitored = -1, .rUnit = 1, .dUnit = 1, .aFactor = 1};
  s->comm      = PetscObjectComm((PetscObject)ksp);
  s->parallel  = (PetscBool)(A->rmap->size > 1);
  s->watched   = IsWatched(ksp);
  s->length    = MxpLength(A->rmap);
  PetscCall(MatMXPGetDevice(A, mat, &s->device));

  mxp->info.fused = s->running = PETSC_TRUE;
  const PetscErrorCode code    = Run(s);
  MxpOperand          *held[]  = {&s->b, &s->x, &s->truth, &s->diagonal};
  s->running                   = PETSC_FALSE;
  mxp->info.fused              = (PetscBool)(!code && s->monitored >= 0);
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(held); i++) PetscCall(MxpOperandRestore(held[i]));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}
