/* The data of fused CG on the device, and the sequences of kernels that advance it. */
#include "cg.h"

/* Gives back whichever vectors are held, so it serves after an error too. */
PetscErrorCode MxpCGEnd(MxpCG *cg)
{
  MxpOperand *held[] = {&cg->b, &cg->x, &cg->truth, &cg->diagonal, &cg->guess};

  PetscFunctionBegin;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(held); i++) PetscCall(MxpOperandRestore(held[i]));
  for (int j = 0; j < MXP_CG_NULL_VECTORS; j++) PetscCall(MxpOperandRestore(&cg->null[j]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCGDestroy(MxpCG **pointer)
{
  MxpCG *cg = *pointer;

  PetscFunctionBegin;
  if (!cg) PetscFunctionReturn(PETSC_SUCCESS);
  MxpBuffer *buffers[] = {&cg->r, &cg->d, &cg->records};
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(buffers); i++) PetscCall(MxpRelease(buffers[i]));
  for (int j = 0; j < MXP_CG_RING; j++) PetscCall(MxpRelease(&cg->p[j]));
  PetscCall(PetscFree(*pointer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static MxpArray Own(const MxpCG *cg, const MxpBuffer *buffer)
{
  return (MxpArray){buffer->data, cg->precision};
}

static PetscErrorCode ReserveVectors(MxpCG *cg)
{
  const size_t bytes = (size_t)cg->length * MxpBytes(cg->precision);

  PetscFunctionBegin;
  PetscCall(MxpReserve(cg->device, bytes, &cg->r));
  PetscCall(MxpReserve(cg->device, cg->diagonal.vec ? bytes : 0, &cg->d));
  for (int j = 0; j < MXP_CG_RING; j++) PetscCall(MxpReserve(cg->device, bytes, &cg->p[j]));
  PetscCall(MxpZero(&cg->r));
  PetscCall(MxpZero(&cg->p[cg->newest]));
  cg->residual.r = cg->r.data;
  cg->residual.d = cg->d.data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ScaleDiagonal(MxpCG *cg)
{
  PetscFunctionBegin;
  if (cg->diagonal.vec) PetscCall(MxpScaleCopy(cg->device, cg->length, 1 / cg->dUnit, cg->diagonal.array, Own(cg, &cg->d)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Follows the guard to wider vectors. The iteration must start afresh. */
PetscErrorCode MxpCGSetPrecision(MxpCG *cg)
{
  PetscFunctionBegin;
  cg->precision = cg->mxp->info.vectors;
  PetscCall(ReserveVectors(cg));
  PetscCall(ScaleDiagonal(cg));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* truth = b - A x, in fp64 */
PetscErrorCode MxpCGRecompute(MxpCG *cg)
{
  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_CGResidual, cg->A, 0, 0, 0));
  PetscCall(MxpOperatorApply(&cg->mat->op, &(MxpProduct){cg->x.array, cg->truth.array, cg->b.array, -1, PETSC_TRUE, NULL, NULL}));
  PetscCall(MxpOperatorLog(&cg->mat->op, 1, PETSC_TRUE));
  PetscCall(PetscLogEventEnd(MXP_CGResidual, cg->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The true one during a solve. After it b may have changed, as it has if it was also x, so then the one that the solve left. */
PetscErrorCode MxpCGGetResidual(MxpCG *cg, KSP ksp, Vec v)
{
  MxpOperand out;

  PetscFunctionBegin;
  if (cg->b.vec) PetscFunctionReturn(MatResidual(cg->A, ksp->vec_rhs, ksp->vec_sol, v));
  PetscCheck(v->map->n == cg->length, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ, "The local size of the vector is not that of the residual");
  PetscCall(MxpOperandGet(cg->device, v, MXP_WRITES, &out));
  PetscCall(MxpScaleCopy(cg->device, cg->length, cg->rUnit, Own(cg, &cg->r), out.array));
  PetscCall(MxpOperandRestore(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode StartFromZero(MxpCG *cg)
{
  PetscFunctionBegin;
  MxpLaunch(cg->device, Combine, &(MxpCombineArgs){.stream = {cg->length}, .out = cg->x.array});
  PetscCall(MxpScaleCopy(cg->device, cg->length, 1, cg->b.array, cg->truth.array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes x back to the first guess, and leaves its residual in truth. */
PetscErrorCode MxpCGRewind(MxpCG *cg)
{
  PetscFunctionBegin;
  if (cg->guess.vec) {
    PetscCall(MxpScaleCopy(cg->device, cg->length, 1, cg->guess.array, cg->x.array));
    PetscCall(MxpCGRecompute(cg));
  } else PetscCall(StartFromZero(cg));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GetNullSpace(MxpCG *cg)
{
  MxpCGResidual *v = &cg->residual;
  MatNullSpace   space;
  PetscBool      constant;
  PetscInt       count;
  const Vec     *vectors;

  PetscFunctionBegin;
  PetscCall(MatGetNullSpace(cg->A, &space));
  if (!space) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatNullSpaceGetVecs(space, &constant, &count, &vectors));
  v->constant    = 1 / sqrt((double)cg->A->rmap->N);
  v->nullVectors = constant ? 1 : 0;
  for (PetscInt j = 0; j < count; j++) {
    PetscCall(MxpOperandGet(cg->device, vectors[j], MXP_READS, &cg->null[j]));
    v->nullVector[v->nullVectors++] = cg->null[j].array.data;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static double PowerOfTwo(double near, int shift)
{
  return near > 0 ? ldexp(1, PetscClipInterval(ilogb(near) + shift, -1000, 1000)) : 1;
}

/* Not finite on some rank: stock has the rules for that. */
static PetscErrorCode ChooseUnits(MxpCG *cg, KSP ksp, PetscBool *finite)
{
  MxpMeasures r, d = {.max = 1};

  PetscFunctionBegin;
  PetscCall(MxpMeasure(cg->device, cg->length, cg->truth.array, MXP_NO_ARRAY, &r));
  if (cg->diagonal.vec) PetscCall(MxpMeasure(cg->device, cg->length, cg->diagonal.array, MXP_NO_ARRAY, &d));
  const double a         = cg->mat->op.block[MXP_LOCAL].magnitude;
  double       largest[] = {!isfinite(r.max) || !isfinite(d.max) || !isfinite(a) || ksp->reason, r.max, d.max, a};
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, largest, 4, MPI_DOUBLE, MPI_MAX, cg->comm));
  *finite = (PetscBool)(largest[0] == 0);
  if (!*finite) PetscFunctionReturn(PETSC_SUCCESS);
  cg->rUnit   = PowerOfTwo(largest[1], -48); /* high in the range, for the residual will fall */
  cg->dUnit   = PowerOfTwo(largest[2], 0);
  cg->aFactor = cg->diagonal.vec ? cg->dUnit : 1 / PowerOfTwo(largest[3], 0);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes the vectors, and leaves the first residual in truth. Stock CG's work vectors lend the room for what is held in fp64. */
PetscErrorCode MxpCGBegin(MxpCG *cg, KSP ksp, PetscBool *finite)
{
  PetscMPIInt size;
  PetscBool   jacobi;

  PetscFunctionBegin;
  cg->comm = PetscObjectComm((PetscObject)ksp);
  PetscCallMPI(MPI_Comm_size(cg->comm, &size));
  cg->parallel  = (PetscBool)(size > 1);
  cg->device    = cg->mat->op.device;
  cg->length    = cg->A->rmap->n;
  cg->precision = cg->mxp->info.vectors;
  cg->residual  = (MxpCGResidual){.rScale = 1, .dScale = 1};
  cg->newest    = 0;

  /* Applied to ones, Jacobi gives its diagonal, whichever variant it is. */
  PetscCall(PetscObjectTypeCompare((PetscObject)ksp->pc, PCJACOBI, &jacobi));
  if (jacobi) {
    PetscCall(VecSet(ksp->work[2], 1));
    PetscCall(PCApply(ksp->pc, ksp->work[2], ksp->work[1]));
    PetscCall(MxpOperandGet(cg->device, ksp->work[1], MXP_READS, &cg->diagonal));
  }
  PetscCall(ReserveVectors(cg));
  PetscCall(MxpReserve(cg->device, sizeof(cg->record), &cg->records));
  PetscCall(GetNullSpace(cg));
  PetscCall(MxpOperandGet(cg->device, ksp->work[0], MXP_SCRATCH, &cg->truth));
  if (cg->precision != MXP_PRECISION_DOUBLE && !ksp->guess_zero) PetscCall(MxpOperandGet(cg->device, ksp->work[2], MXP_SCRATCH, &cg->guess));
  PetscCall(MxpOperandGet(cg->device, ksp->vec_rhs, MXP_READS, &cg->b));
  PetscCall(MxpOperandGet(cg->device, ksp->vec_sol, ksp->guess_zero ? MXP_WRITES : MXP_UPDATES, &cg->x));
  if (cg->guess.vec) PetscCall(MxpScaleCopy(cg->device, cg->length, 1, cg->x.array, cg->guess.array));
  PetscCall(ksp->guess_zero ? StartFromZero(cg) : MxpCGRecompute(cg));
  PetscCall(ChooseUnits(cg, ksp, finite));
  if (*finite) PetscCall(ScaleDiagonal(cg));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Replaces sums in the device's memory by their totals over the ranks. */
static PetscErrorCode AddUp(MxpCG *cg, double *sums, int count)
{
  double host[MXP_SUMS];

  PetscFunctionBegin;
  if (!cg->parallel) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDownload(cg->device, host, sums, count * sizeof(double)));
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, host, count, MPI_DOUBLE, MPI_SUM, cg->comm));
  PetscCall(MxpUpload(cg->device, sums, host, count * sizeof(double)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Updates the residual if there is a w, and fills in the record's sums and null components. */
static PetscErrorCode UpdateAndMeasure(MxpCG *cg, MxpCGUpdateArgs args, MxpCGRecord *record)
{
  const int nullVectors = args.residual.nullVectors;

  PetscFunctionBegin;
  args.residual.component = record->component;
  if (nullVectors && args.w) {
    args.residual.nullVectors = 0;
    args.stream.result        = &record->rz;
    MxpLaunch(cg->device, CGUpdate, &args);
    args.w = NULL;
  }
  for (int j = 0; j < nullVectors; j++) {
    args.residual.nullVectors = j;
    args.stream.result        = &record->component[j];
    MxpLaunch(cg->device, CGComponent, &args);
    PetscCall(AddUp(cg, args.stream.result, 1));
  }
  args.residual.nullVectors = nullVectors;
  args.stream.result        = &record->rz;
  MxpLaunch(cg->device, CGUpdate, &args);
  PetscCall(AddUp(cg, args.stream.result, 3));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Queues steps after record[0] and record[1], and waits for their records. x then includes every step that ran. */
PetscErrorCode MxpCGRunSteps(MxpCG *cg, int steps)
{
  const MxpStream  stream  = {cg->length, cg->precision, NULL};
  const PetscBool  exact   = (PetscBool)(cg->mxp->info.matrix == MXP_PRECISION_DOUBLE);
  MxpCGRecord     *records = (MxpCGRecord *)cg->records.data + 2;
  MxpCGAdvanceArgs advance = {.stream = stream, .record = records, .unit = cg->aFactor * cg->rUnit, .x = cg->x.array.data};
  const MxpArray   w       = {cg->truth.array.data, cg->precision}; /* the true residual is not needed between replacements */
  int              ran     = 0;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_CGSteps, cg->A, 0, 0, 0));
  PetscCall(PetscArrayzero(cg->record + 2, steps));
  PetscCall(MxpUpload(cg->device, cg->records.data, cg->record, (2 + steps) * sizeof(MxpCGRecord)));
  for (int j = 0; j < steps; j++) {
    MxpCGRecord       *record    = records + j;
    const MxpBuffer   *p         = &cg->p[(cg->newest + j + 1) % MXP_CG_RING];
    MxpCGDirectionArgs direction = {stream, cg->residual, record, cg->limits, j == 0, cg->p[(cg->newest + j) % MXP_CG_RING].data, p->data};

    direction.residual.component = record[-1].component;
    MxpLaunch(cg->device, CGDirection, &direction);
    PetscCall(MxpOperatorApply(&cg->mat->op, &(MxpProduct){Own(cg, p), w, MXP_NO_ARRAY, cg->aFactor, exact, &record->curvature, &record->live}));
    PetscCall(AddUp(cg, &record->curvature, 1));
    PetscCall(UpdateAndMeasure(cg, (MxpCGUpdateArgs){stream, cg->residual, record, w.data}, record));
    advance.p[advance.steps++] = p->data;
    if (advance.steps == MXP_CG_RING || j == steps - 1) {
      MxpLaunch(cg->device, CGAdvance, &advance);
      advance.record += advance.steps;
      advance.steps = 0;
    }
  }
  PetscCall(MxpDownload(cg->device, cg->record + 2, records, steps * sizeof(MxpCGRecord)));
  while (ran < steps && MxpCGAlpha(cg->record + 2 + ran) != 0) ran++;
  cg->newest = (cg->newest + ran) % MXP_CG_RING;

  /* For each entry: three updates and four dots, z twice, and for each null vector a dot and two updates */
  PetscCall(MxpOperatorLog(&cg->mat->op, ran, PETSC_FALSE));
  PetscCall(MxpLogFlops(cg->device, (PetscLogDouble)ran * cg->length * (14 + (cg->diagonal.vec ? 2 : 0) + 6 * cg->residual.nullVectors)));
  PetscCall(PetscLogEventEnd(MXP_CGSteps, cg->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Measures truth with the preconditioner in fp64, and makes it the residual of the recurrence. */
PetscErrorCode MxpCGReplace(MxpCG *cg, MxpCGTruth *truth)
{
  MxpCGTruth     *result  = cg->records.data;
  MxpCGUpdateArgs measure = {{cg->length, MXP_PRECISION_DOUBLE, NULL}, cg->residual, NULL, NULL};

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_CGResidual, cg->A, 0, 0, 0));
  PetscCall(MxpZero(&cg->records));
  measure.residual.r      = cg->truth.array.data;
  measure.residual.d      = cg->diagonal.vec ? cg->diagonal.array.data : NULL;
  measure.residual.rScale = 1 / cg->rUnit;
  measure.residual.dScale = 1 / cg->dUnit;
  PetscCall(UpdateAndMeasure(cg, measure, &result->record));
  MxpLaunch(cg->device, CGReplace,
            &(MxpCGReplaceArgs){{cg->length, cg->precision, &result->gap}, cg->truth.array.data, 1 / cg->rUnit, cg->r.data, cg->p[cg->newest].data});
  PetscCall(AddUp(cg, &result->gap, 2));
  PetscCall(MxpDownload(cg->device, truth, result, sizeof(*truth)));
  PetscCall(MxpLogFlops(cg->device, (PetscLogDouble)cg->length * (12 + 4 * cg->residual.nullVectors)));
  PetscCall(PetscLogEventEnd(MXP_CGResidual, cg->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}
