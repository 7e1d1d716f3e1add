/* The data of fused CG on the device, and the sequences of kernels that advance it. */
#include "cg.h"

PetscErrorCode MxpCGEnd(MxpCG *cg)
{
  PetscFunctionBegin;
  for (int j = 0; j < MXP_CG_NULL_VECTORS; j++) PetscCall(MxpOperandRestore(&cg->null[j]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCGDestroy(MxpSystem *s)
{
  MxpCG *cg = s->data;

  PetscFunctionBegin;
  PetscCall(MxpRelease(&cg->r));
  PetscCall(MxpRelease(&cg->records));
  for (int j = 0; j < MXP_CG_RING; j++) PetscCall(MxpRelease(&cg->p[j]));
  PetscCall(PetscFree(s->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In the precision that the guard has chosen. The iteration must start afresh. */
PetscErrorCode MxpCGReserveVectors(MxpCG *cg)
{
  MxpSystem   *s     = cg->system;
  const size_t bytes = (size_t)s->length * MxpBytes(s->precision);

  PetscFunctionBegin;
  PetscCall(MxpReserve(s->device, bytes, &cg->r));
  for (int j = 0; j < MXP_CG_RING; j++) PetscCall(MxpReserve(s->device, bytes, &cg->p[j]));
  PetscCall(MxpZero(&cg->r));
  PetscCall(MxpZero(&cg->p[cg->newest]));
  cg->residual.r = cg->r.data;
  cg->residual.d = s->d.data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The one that the solve left. b may have changed since, as it has if it was also x. */
PetscErrorCode MxpCGGetResidual(MxpSystem *s, Vec v)
{
  const MxpCG *cg = s->data;
  MxpOperand   out;

  PetscFunctionBegin;
  PetscCheck(MxpLength(v->map) == s->length, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ, "The local size of the vector is not that of the residual");
  PetscCall(MxpOperandGet(s->device, v, MXP_WRITES, &out));
  PetscCall(MxpScaleCopy(s->device, s->length, s->rUnit, MxpSystemArray(s, cg->r.data), out.array));
  PetscCall(MxpOperandRestore(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GetNullSpace(MxpCG *cg)
{
  MxpSystem     *s = cg->system;
  MxpCGResidual *v = &cg->residual;
  MatNullSpace   space;
  PetscBool      constant;
  PetscInt       count;
  const Vec     *vectors;

  PetscFunctionBegin;
  PetscCall(MatGetNullSpace(s->A, &space));
  if (!space) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatNullSpaceGetVecs(space, &constant, &count, &vectors));
  v->constant    = 1 / sqrt((double)s->A->rmap->N);
  v->nullVectors = constant ? 1 : 0;
  for (PetscInt j = 0; j < count; j++) {
    PetscCall(MxpOperandGet(s->device, vectors[j], MXP_READS, &cg->null[j]));
    v->nullVector[v->nullVectors++] = cg->null[j].array.data;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCGBegin(MxpCG *cg)
{
  PetscFunctionBegin;
  cg->residual = (MxpCGResidual){.rScale = 1, .dScale = 1};
  cg->newest   = 0;
  PetscCall(MxpCGReserveVectors(cg));
  PetscCall(MxpReserve(cg->system->device, sizeof(cg->record), &cg->records));
  PetscCall(GetNullSpace(cg));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Updates the residual if there is a w, and fills in the record's sums and null components. */
static PetscErrorCode UpdateAndMeasure(MxpCG *cg, MxpCGUpdateArgs args, MxpCGRecord *record)
{
  MxpSystem *s           = cg->system;
  const int  nullVectors = args.residual.nullVectors;

  PetscFunctionBegin;
  args.residual.component = record->component;
  if (nullVectors && args.w) {
    args.residual.nullVectors = 0;
    args.stream.result        = &record->rz;
    MxpLaunch(s->device, CGUpdate, &args);
    args.w = NULL;
  }
  for (int j = 0; j < nullVectors; j++) {
    args.residual.nullVectors = j;
    args.stream.result        = &record->component[j];
    MxpLaunch(s->device, CGComponent, &args);
    PetscCall(MxpSystemAddUp(s, args.stream.result, 1));
  }
  args.residual.nullVectors = nullVectors;
  args.stream.result        = &record->rz;
  MxpLaunch(s->device, CGUpdate, &args);
  PetscCall(MxpSystemAddUp(s, args.stream.result, 3));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Queues steps after record[0] and record[1], and waits for their records. x then includes every step that ran. */
PetscErrorCode MxpCGRunSteps(MxpCG *cg, int steps)
{
  MxpSystem       *s       = cg->system;
  const MxpStream  stream  = {s->length, s->precision, NULL};
  const PetscBool  exact   = (PetscBool)(s->mxp->info.matrix == MXP_PRECISION_DOUBLE);
  MxpCGRecord     *records = (MxpCGRecord *)cg->records.data + 2;
  MxpCGAdvanceArgs advance = {.stream = stream, .record = records, .unit = s->aFactor * s->rUnit, .x = s->x.array.data};
  const MxpArray   w       = {s->truth.array.data, s->precision}; /* the true residual is not needed between replacements */
  int              ran     = 0;

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_CGSteps, s->A, 0, 0, 0));
  PetscCall(PetscArrayzero(cg->record + 2, steps));
  PetscCall(MxpUpload(s->device, cg->records.data, cg->record, (2 + steps) * sizeof(MxpCGRecord)));
  for (int j = 0; j < steps; j++) {
    MxpCGRecord       *record    = records + j;
    const MxpBuffer   *p         = &cg->p[(cg->newest + j + 1) % MXP_CG_RING];
    MxpCGDirectionArgs direction = {stream, cg->residual, record, cg->limits, j == 0, cg->p[(cg->newest + j) % MXP_CG_RING].data, p->data};

    direction.residual.component = record[-1].component;
    MxpLaunch(s->device, CGDirection, &direction);
    PetscCall(MxpOperatorApply(&s->mat->op, &(MxpProduct){MxpSystemArray(s, p->data), w, MXP_NO_ARRAY, s->aFactor, exact, &record->curvature, &record->live}));
    PetscCall(MxpSystemAddUp(s, &record->curvature, 1));
    PetscCall(UpdateAndMeasure(cg, (MxpCGUpdateArgs){stream, cg->residual, record, w.data}, record));
    advance.p[advance.steps++] = p->data;
    if (advance.steps == MXP_CG_RING || j == steps - 1) {
      MxpLaunch(s->device, CGAdvance, &advance);
      advance.record += advance.steps;
      advance.steps = 0;
    }
  }
  PetscCall(MxpDownload(s->device, cg->record + 2, records, steps * sizeof(MxpCGRecord)));
  while (ran < steps && MxpCGAlpha(cg->record + 2 + ran) != 0) ran++;
  cg->newest = (cg->newest + ran) % MXP_CG_RING;

  /* For each entry: three updates and four dots, z twice, and for each null vector a dot and two updates */
  PetscCall(MxpOperatorLog(&s->mat->op, ran, PETSC_FALSE));
  PetscCall(MxpLogFlops(s->device, (PetscLogDouble)ran * s->A->rmap->n * (14 + (s->diagonal.vec ? 2 : 0) + 6 * cg->residual.nullVectors)));
  PetscCall(PetscLogEventEnd(MXP_CGSteps, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Measures truth with the preconditioner in fp64, and makes it the residual of the recurrence. */
PetscErrorCode MxpCGReplace(MxpCG *cg, MxpCGTruth *truth)
{
  MxpSystem      *s       = cg->system;
  MxpCGTruth     *result  = cg->records.data;
  MxpCGUpdateArgs measure = {{s->length, MXP_PRECISION_DOUBLE, NULL}, cg->residual, NULL, NULL};

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_CGResidual, s->A, 0, 0, 0));
  PetscCall(MxpZero(&cg->records));
  measure.residual.r      = s->truth.array.data;
  measure.residual.d      = s->diagonal.vec ? s->diagonal.array.data : NULL;
  measure.residual.rScale = 1 / s->rUnit;
  measure.residual.dScale = 1 / s->dUnit;
  PetscCall(UpdateAndMeasure(cg, measure, &result->record));
  MxpLaunch(s->device, CGReplace,
            &(MxpCGReplaceArgs){{s->length, s->precision, &result->gap}, s->truth.array.data, 1 / s->rUnit, cg->r.data, cg->p[cg->newest].data});
  PetscCall(MxpSystemAddUp(s, &result->gap, 2));
  PetscCall(MxpDownload(s->device, truth, result, sizeof(*truth)));
  PetscCall(MxpLogFlops(s->device, (PetscLogDouble)s->A->rmap->n * (12 + 4 * cg->residual.nullVectors)));
  PetscCall(PetscLogEventEnd(MXP_CGResidual, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}
