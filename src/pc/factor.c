/*
  ILU(0) and ICC(0) in the natural order. PETSc keeps its factors to itself, so the backend factors the matrix too, in fp64.
  The result counts only if it is the preconditioner that PETSc has, or would have: an ordering or a shift would change that.
*/
#include "copy.h"
#include "pc.h"
#include "schedule.h"

#define SHORT_ROWS 10   /* entries, on average, that are too few for a warp to share */
#define MARGIN     100  /* of a pivot over the size at which PETSc would shift it */
#define AGREEMENT  1e-5 /* of each entry of a result with PETSc's, some of which have nearly cancelled */

/* Buffers that are released together stand together. From START to SOLVED, there is one for each triangle. */
enum {
  ROW,
  INVERSE,
  SLOT_OF,
  LOWER,
  START,
  SLOTS      = START + MXP_TRIANGLES,
  WIDE       = SLOTS + MXP_TRIANGLES,
  NARROW     = WIDE + MXP_TRIANGLES,
  SOLVED     = NARROW + MXP_TRIANGLES,
  TEMPORARY  = SOLVED + MXP_TRIANGLES,
  CSR_VALUES = TEMPORARY,
  BUFFERS
};

typedef struct {
  MatState    pattern;  /* its state of values is not used */
  const char *obstacle; /* which holds as long as the pattern */
  MxpSchedule schedule;
  int64_t    *start; /* on the host, while it is summed */
  MxpFactors  factors;
  int64_t     entries, held[MXP_TRIANGLES];
  PetscBool   rounded; /* the narrow values are up to date */
  PetscBool   late;    /* the matrix had changed before it could be factored */
  MxpBuffer   buffer[BUFFERS];
  MxpSparse   matrix; /* while it is factored, unless a debt keeps it */
} Factor;

static PetscErrorCode Release(Factor *f, int first)
{
  PetscFunctionBegin;
  for (int i = first; i < BUFFERS; i++) PetscCall(MxpRelease(&f->buffer[i]));
  PetscCall(MxpSparseDestroy(&f->matrix));
  PetscCall(PetscFree(f->start));
  PetscCall(PetscFree(f->schedule.slot));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(MxpStage *stage)
{
  Factor *f = stage->data;

  PetscFunctionBegin;
  PetscCall(Release(f, 0));
  PetscCall(MxpScheduleDestroy(&f->schedule));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Reserve(MxpStage *stage, int which, int64_t count, size_t size, void *data)
{
  MxpBuffer *buffer = &((Factor *)stage->data)->buffer[which];

  PetscFunctionBegin;
  PetscCall(MxpReserve(stage->device, (size_t)count * size, buffer));
  if (data) *(void **)data = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Gives the kernels the pattern, and a copy of the values. */
static PetscErrorCode Share(MxpStage *stage, MxpDebt *debt, MxpEliminateArgs *args)
{
  Factor    *f = stage->data;
  MxpSparse *m = debt ? &debt->matrix : &f->matrix;

  PetscFunctionBegin;
  PetscCall(MxpSparseImport(stage->device, stage->pc->pmat, m, NULL));
  if (debt) PetscCall(MxpSparseKeep(stage->device, m));
  args->pattern = (MxpPattern){m->csr.start, m->csr.column, sizeof(int32_t)};
  PetscCall(Reserve(stage, CSR_VALUES, f->entries, sizeof(double), &args->values));
  PetscCall(MxpScaleCopy(stage->device, f->entries, 1, MxpDoubles(m->csr.values), MxpDoubles(args->values)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LayOut(MxpStage *stage, int height, MxpPattern pattern)
{
  Factor              *f      = stage->data;
  MxpFactors          *m      = &f->factors;
  MxpDevice           *device = stage->device;
  const int64_t        slices = f->schedule.slices, slots = slices * height;
  MxpSurveyFactorsArgs args = {.pattern = pattern};

  PetscFunctionBegin;
  *m = (MxpFactors){(int32_t)slices, height};
  PetscCall(MxpUploadNew(device, f->schedule.slot, (size_t)stage->length * sizeof(int32_t), &f->buffer[SLOT_OF]));
  PetscCall(Reserve(stage, ROW, slots, sizeof(int32_t), &m->row));
  PetscCall(Reserve(stage, INVERSE, slots, sizeof(double), &m->inverse));
  PetscCall(Reserve(stage, LOWER, stage->length, sizeof(int32_t), &args.lower));
  for (int t = 0; t < MXP_TRIANGLES; t++) PetscCall(Reserve(stage, START + t, slices + 1, sizeof(int64_t), &m->triangle[t].start));
  args.factors = *m;
  MxpLaunch(device, FillSlots, &(MxpFillSlotsArgs){m->row}, slots);
  MxpLaunch(device, FillSlots, &(MxpFillSlotsArgs){m->row, f->buffer[SLOT_OF].data}, stage->length);
  MxpLaunch(device, SurveyFactors, &args, slices);
  PetscCall(PetscCalloc1(slices + 1, &f->start));
  for (int t = 0; t < MXP_TRIANGLES; t++) {
    MxpTriangle *triangle = &m->triangle[t];

    PetscCall(MxpDownload(device, f->start + 1, triangle->start + 1, (size_t)slices * sizeof(int64_t)));
    for (int64_t s = 0; s < slices; s++) f->start[s + 1] += f->start[s];
    PetscCall(MxpUpload(device, triangle->start, f->start, f->buffer[START + t].bytes));
    f->held[t] = f->start[slices] * height;
  }
  if (f->held[MXP_LOWER] + f->held[MXP_UPPER] > 2 * f->entries + 64 * (int64_t)f->schedule.levels * height) f->obstacle = "its rows differ too much in length";
  for (int t = 0; t < MXP_TRIANGLES && !f->obstacle; t++) {
    PetscCall(Reserve(stage, SLOTS + t, f->held[t], sizeof(int32_t), &m->triangle[t].slot));
    PetscCall(Reserve(stage, WIDE + t, f->held[t], sizeof(double), &m->triangle[t].values.data));
    PetscCall(Reserve(stage, SOLVED + t, slots + 1, sizeof(double), NULL)); /* the last holds the tickets */
    m->triangle[t].values.precision = MXP_PRECISION_DOUBLE;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Factorize(MxpStage *stage, MxpEliminateArgs args)
{
  Factor    *f      = stage->data;
  MxpDevice *device = stage->device;

  PetscFunctionBegin;
  args.factors = f->factors;
  args.slotOf  = f->buffer[SLOT_OF].data;
  args.lower   = f->buffer[LOWER].data;
  args.team    = device->gpu && f->entries > SHORT_ROWS * (int64_t)stage->length ? f->factors.height : 1;
  for (PetscInt l = 0; l < f->schedule.levels; l++) {
    args.firstSlot = f->schedule.first[l];
    MxpLaunch(device, Eliminate, &args, (f->schedule.first[l + 1] - args.firstSlot) * args.team);
  }
  MxpLaunch(device, PackFactors, &args, (int64_t)f->factors.slices * f->factors.height);
  f->rounded = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* From the exact factors, since the matrix may have changed under a PC that is reused */
static PetscErrorCode Round(MxpStage *stage)
{
  Factor         *f      = stage->data;
  const PetscBool wanted = (PetscBool)(stage->values != MXP_PRECISION_DOUBLE);

  PetscFunctionBegin;
  for (int t = 0; t < MXP_TRIANGLES; t++) {
    MxpArray narrow = {NULL, MXP_PRECISION_SINGLE};

    PetscCall(Reserve(stage, NARROW + t, wanted ? f->held[t] : 0, sizeof(float), &narrow.data));
    if (narrow.data && !f->rounded) PetscCall(MxpScaleCopy(stage->device, f->held[t], 1, f->factors.triangle[t].values, narrow));
  }
  f->rounded   = wanted;
  stage->bytes = 0;
  for (int i = 0; i < BUFFERS; i++) stage->bytes += f->buffer[i].bytes;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Apply(MxpStage *stage, MxpMode mode, MxpArray b, double scale, MxpArray x)
{
  Factor           *f     = stage->data;
  const MxpFactors *m     = &f->factors;
  const int64_t     slots = (int64_t)m->slices * m->height;
  MxpSweepArgs args = {m->slices, m->height, m->row, .b = b.data, .scale = scale, .inverse = m->inverse, .x = x.data, .breadth = slots / f->schedule.levels};

  PetscFunctionBegin;
  for (int t = 0; t < MXP_TRIANGLES; t++) {
    args.triangle = m->triangle[t];
    if (mode != MXP_EXACT && stage->values != MXP_PRECISION_DOUBLE) args.triangle.values = (MxpArray){f->buffer[NARROW + t].data, MXP_PRECISION_SINGLE};
    if (stage->device->separate) PetscCall(MxpZero(&f->buffer[SOLVED + t]));
    args.forward = args.solved;
    args.solved  = f->buffer[SOLVED + t].data;
    args.tickets = (unsigned *)(args.solved + slots);
    args.length  = (int)MxpDivideUp(f->held[t], slots);
    MxpLaunch(stage->device, Sweep, &args);
  }
  PetscCall(MxpLogFlops(stage->device, 2.0 * (double)f->entries));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CompareWithStock(MxpStage *stage)
{
  Vec        b, stock, ours;
  MxpOperand in, out;
  PetscReal  difference;

  PetscFunctionBegin;
  PetscCall(PCMXPPayDebt(stage->pc));
  PetscCall(MatCreateVecs(stage->pc->pmat, &stock, &b));
  PetscCall(VecDuplicate(stock, &ours));
  PetscCall(MxpStageFillNoise(stage, b));
  PetscUseTypeMethod(stage->pc, apply, b, stock); /* PCApply() would start a setup, which may be under way */
  PetscCall(MxpOperandGet(stage->device, b, MXP_READS, &in));
  PetscCall(MxpOperandGet(stage->device, ours, MXP_WRITES, &out));
  PetscCall(Apply(stage, MXP_EXACT, in.array, 1, out.array));
  PetscCall(MxpOperandRestore(&in));
  PetscCall(MxpOperandRestore(&out));
  PetscCall(VecPointwiseDivide(b, ours, stock));
  PetscCall(VecShift(b, -1));
  PetscCall(VecNorm(b, NORM_1, &difference)); /* which shows a NaN, as a maximum may not */
  if (isfinite(difference)) PetscCall(VecNorm(b, NORM_INFINITY, &difference));
  if (!(difference <= AGREEMENT)) ((Factor *)stage->data)->obstacle = "PETSc's factors are reordered or shifted";
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&stock));
  PetscCall(VecDestroy(&ours));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether PETSc could only have found the same factors */
static PetscErrorCode IsCertain(MxpStage *stage, const MxpDebt *debt, const double *factors, PetscBool *certain)
{
  MxpDevice          *device = stage->device;
  MxpCheckFactorsArgs args   = {debt->matrix.csr, factors, .symmetric = MxpIsType(stage->pc, PCICC), .doubt = device->results.data};
  int32_t             doubt;

  PetscFunctionBegin;
  PetscCall(PCFactorGetZeroPivot(stage->pc, &args.least));
  args.least *= MARGIN;
  PetscCall(MxpZero(&device->results));
  MxpLaunch(device, CheckFactors, &args, stage->length);
  PetscCall(MxpDownload(device, &doubt, args.doubt, sizeof(doubt)));
  *certain = (PetscBool)!doubt;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Extract(MxpStage *stage)
{
  Factor          *f      = stage->data;
  Mat              A      = stage->pc->pmat;
  const int        height = stage->device->separate ? stage->device->queue.height : 1;
  const PetscBool  fresh  = (PetscBool)(f->pattern.id != ((PetscObject)A)->id || f->pattern.nonzerostate != A->nonzerostate);
  MxpCSR           csr;
  MxpEliminateArgs args = {0};
  MxpDebt         *debt;
  PetscBool        certain = PETSC_FALSE;

  PetscFunctionBegin;
  if (f->obstacle && !fresh) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetState(A, &f->pattern));
  PetscCall(MxpGetCSR(stage->device, A, &csr));
  f->entries = csr.start[csr.rows];
  if (fresh) PetscCall(MxpScheduleCreate(&csr, height, &f->schedule, &f->obstacle));
  PetscCall(PCMXPFindDebt(stage->pc, &debt));
  if (!f->obstacle) PetscCall(Share(stage, debt, &args));
  if (!f->obstacle && fresh) PetscCall(LayOut(stage, height, args.pattern));
  if (!f->obstacle) PetscCall(Factorize(stage, args));
  if (!f->obstacle && debt) PetscCall(IsCertain(stage, debt, args.values, &certain));
  if (!f->obstacle && !certain) PetscCall(CompareWithStock(stage));
  PetscCall(Release(f, f->obstacle ? 0 : TEMPORARY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether a sample of the rows lies on few diagonals. Other sweeps are bound by gathering on a CPU, in any precision. */
PetscErrorCode MxpFactorIsRegular(PC pc, MxpDevice *device, PetscBool *regular)
{
  MxpCSR  csr;
  MxpBand band;

  PetscFunctionBegin;
  PetscCall(MxpCanCopy(pc->pmat, device, PETSC_FALSE, regular));
  if (!*regular || pc->pmat->factortype || pc->pmat->rmap->size > 1) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGetCSR(device, pc->pmat, &csr));
  MxpGuessBand(&csr, &band);
  *regular = (PetscBool)(band.width > 0);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A sweep is bound by its waits, and reads an index with each value, so 16 bits would gain it little. It sums in double, and so is linear. */
static PetscErrorCode Update(MxpStage *stage, const MxpWish *wish)
{
  Mat       A = stage->pc->pmat;
  PetscInt  fill;
  MatState  present;
  PetscBool readable, stale, current;

  PetscFunctionBegin;
  PetscCall(MxpCanCopy(A, stage->device, PETSC_FALSE, &readable));
  if (readable) PetscCall(PetscObjectBaseTypeCompare((PetscObject)A, MATSEQAIJ, &readable));
  if (readable) PetscCall(MxpSparseFits(A, &readable));
  PetscCall(PCFactorGetLevels(stage->pc, &fill));
  if (!readable || fill || A->factortype || !stage->length || stage->length > INT32_MAX / 2) {
    stage->obstacle = "only factors of a sequential AIJ matrix, without fill and not in place, have a narrow form";
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  if (!stage->data) PetscCall(PetscCalloc(sizeof(Factor), &stage->data));

  Factor *f = stage->data;
  PetscCall(MxpStageIsStale(stage, (int)MxpIsType(stage->pc, PCICC), MXP_PRECISION_DOUBLE, &stale));
  PetscCall(MatGetState(A, &present));
  PetscCall(MatStateCompare(present, MxpPreparedFrom(stage->pc), &current));
  if (stale) f->late = (PetscBool)!current;
  if (stale && current) PetscCall(Extract(stage));
  stage->obstacle = f->late ? "the matrix has changed since it was factored" : f->obstacle;
  stage->values   = MxpVectorsFor(MxpWishFor(wish, 0, MXP_PRECISION_SINGLE));
  if (!stage->obstacle) PetscCall(Round(stage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpStageKind MxpFactorKind = {PETSC_FALSE, Update, Apply, NULL, Destroy};
