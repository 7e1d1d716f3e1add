/* Keeps the packed copy of an AIJ matrix up to date, and multiplies with it. */
#include <petsc/private/matimpl.h>
#include "operator.h"

PetscErrorCode MxpOperatorDestroy(MxpOperator *op)
{
  PetscFunctionBegin;
  for (int b = 0; b < MXP_BLOCKS; b++) PetscCall(MxpBlockDestroy(&op->block[b]));
  PetscCall(PetscFree2(op->ghostStart, op->ghostTarget));
  PetscCall(MxpHaloDestroy(&op->halo));
  PetscCall(MxpRelease(&op->border));
  PetscCall(MxpRelease(&op->wide));
  *op = (MxpOperator){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The ghost block of a sequential matrix is NULL. */
PetscErrorCode MxpGetBlocks(Mat A, Mat blocks[MXP_BLOCKS])
{
  PetscBool parallel;

  PetscFunctionBegin;
  blocks[MXP_LOCAL] = A;
  blocks[MXP_GHOST] = NULL;
  PetscCall(PetscObjectBaseTypeCompare((PetscObject)A, MATMPIAIJ, &parallel));
  if (parallel) PetscCall(MatMPIAIJGetSeqAIJ(A, &blocks[MXP_LOCAL], &blocks[MXP_GHOST], NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* These point into PETSc's own arrays, and need no restoring. */
static PetscErrorCode GetPattern(Mat block, MxpCSR *csr)
{
  PetscBool done;

  PetscFunctionBegin;
  *csr = (MxpCSR){.columns = block->cmap->n};
  PetscUseTypeMethod(block, getrowij, 0, PETSC_FALSE, PETSC_FALSE, &csr->rows, &csr->start, &csr->column, &done);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective: whether every rank has. A matrix that cannot tell counts one for each row. */
PetscErrorCode MxpHasFewerEntries(Mat A, double entries, PetscBool *fewer)
{
  MatInfo info = {.nz_used = A->rmap->n};

  PetscFunctionBegin;
  if (A->ops->getinfo) PetscCall(MatGetInfo(A, MAT_LOCAL, &info));
  *fewer = (PetscBool)(info.nz_used < entries);
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, fewer, 1, MPI_C_BOOL, MPI_LAND, PetscObjectComm((PetscObject)A)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpIsSmall(Mat A, const MxpDevice *device, PetscBool *small)
{
  return MxpHasFewerEntries(A, device->gpu ? MXP_SMALL_ON_GPU : MXP_SMALL_ON_CPU, small);
}

/* Collective: whether some rank's local block looks so */
PetscErrorCode MxpIsScaleFree(Mat A, PetscBool *scaleFree)
{
  Mat    blocks[MXP_BLOCKS];
  MxpCSR csr;

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  PetscCall(GetPattern(blocks[MXP_LOCAL], &csr));
  *scaleFree = MxpGuessScaleFree(&csr);
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, scaleFree, 1, MPI_C_BOOL, MPI_LOR, PetscObjectComm((PetscObject)A)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Only if the values are there. Asking otherwise would make stock's device copy. */
static PetscErrorCode GetDeviceArrays(MxpDevice *device, Mat block, MxpCSR *csr)
{
  PetscFunctionBegin;
#if PetscDefined(HAVE_DEVICE)
  if (device->family->native && !block->boundtocpu && PetscOffloadDevice(block->offloadmask) && csr->start[csr->rows])
    PetscCall(MatSeqAIJGetCSRAndMemType(block, &csr->deviceStart, &csr->deviceColumn, (PetscScalar **)&csr->values, NULL));
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GetHostValues(Mat block, MxpCSR *csr)
{
  const PetscScalar *values;

  PetscFunctionBegin;
  PetscCall(MatSeqAIJGetArrayRead(block, &values));
  csr->values = values;
  PetscCall(MatSeqAIJRestoreArrayRead(block, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of a sequential matrix, until it changes */
PetscErrorCode MxpGetCSR(MxpDevice *device, Mat A, MxpCSR *csr)
{
  PetscFunctionBegin;
  PetscCall(GetPattern(A, csr));
  PetscCall(GetDeviceArrays(device, A, csr));
  if (!csr->deviceColumn) PetscCall(GetHostValues(A, csr));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes stock's copy of the local block on the device, from pinned memory. That takes two thirds of the time that stock would. */
PetscErrorCode MxpUploadStock(MxpDevice *device, Mat A)
{
  PetscFunctionBegin;
#if PetscDefined(HAVE_DEVICE)
  Mat          blocks[MXP_BLOCKS];
  MxpCSR       csr;
  size_t       locked[2];
  PetscScalar *values;

  PetscCall(MxpGetBlocks(A, blocks));
  if (!device->family->native || !A->assembled || blocks[MXP_LOCAL]->boundtocpu || PetscOffloadDevice(blocks[MXP_LOCAL]->offloadmask))
    PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGetCSR(device, blocks[MXP_LOCAL], &csr));
  locked[0] = MxpLock(device, csr.column, (size_t)csr.start[csr.rows] * sizeof(PetscInt));
  locked[1] = MxpLock(device, csr.values, (size_t)csr.start[csr.rows] * sizeof(PetscScalar));

  const PetscErrorCode code = locked[1] ? MatSeqAIJGetCSRAndMemType(blocks[MXP_LOCAL], &csr.deviceStart, &csr.deviceColumn, &values, NULL) : PETSC_SUCCESS;
  PetscCall(MxpUnlock(device, csr.column, locked[0]));
  PetscCall(MxpUnlock(device, csr.values, locked[1]));
  PetscCall(code);
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the host's values, if PETSc did not allocate them, and else zero */
static PetscErrorCode Checksum(Mat blocks[MXP_BLOCKS], uint64_t *checksum)
{
  PetscFunctionBegin;
  *checksum = 0;
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    const PetscScalar *values;
    MatInfo            info;

    PetscCall(MatGetInfo(blocks[b], MAT_LOCAL, &info));
    if (info.nz_allocated >= info.nz_used) continue;
#if PetscDefined(HAVE_DEVICE)
    if (blocks[b]->offloadmask == PETSC_OFFLOAD_GPU) continue;
#endif
    PetscCall(MatSeqAIJGetArrayRead(blocks[b], &values));
    for (uint64_t e = 0, count = MXP_PARTS * (uint64_t)info.nz_used; e < count; e++) {
      const uint64_t bits = MxpDoubleBits(((const double *)values)[e]), mixed = (bits ^ bits >> 32) * (0x9e3779b97f4a7c15 + 2 * e);

      *checksum += mixed ^ mixed >> 29;
    }
    PetscCall(MatSeqAIJRestoreArrayRead(blocks[b], &values));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For writes to the host's values of which PETSc has not been told, or has not told its copy on the device */
PetscErrorCode MxpMarkHostNewer(Mat A)
{
  Mat blocks[MXP_BLOCKS];

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    PetscScalar *values;

    PetscCall(MatSeqAIJGetArrayWrite(blocks[b], &values));
    PetscCall(MatSeqAIJRestoreArrayWrite(blocks[b], &values));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Programs write to the arrays that they gave to MatCreateSeqAIJWithArrays(), and stock PETSc on a CPU sees that. */
PetscErrorCode MxpOperatorCheckUserArrays(MxpOperator *op, Mat A)
{
  Mat      blocks[MXP_BLOCKS];
  uint64_t checksum = 0;

  PetscFunctionBegin;
  if (!op->valid || !op->checksum || op->state != ((PetscObject)A)->state) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGetBlocks(A, blocks));
  PetscCall(Checksum(blocks, &checksum));
  if (!checksum || checksum == op->checksum) PetscFunctionReturn(PETSC_SUCCESS);

  /* The state of a sequential matrix is also its block's, and moving it would set up the preconditioner again, as stock does not. */
  const PetscObjectState state = ((PetscObject)A)->state;
  PetscCall(MxpMarkHostNewer(A));
  PetscCall(PetscObjectStateSet((PetscObject)A, state));
  op->state = -1;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Finds the rows that have ghosts. */
static PetscErrorCode FindBorder(MxpOperator *op, const MxpCSR *csr)
{
  const int height = op->device->queue.height;
  uint8_t  *border;
  PetscInt  rows = 0;

  PetscFunctionBegin;
  for (PetscInt row = 0; row < csr->rows; row++) rows += MxpRowLength(csr, row) > 0;
  PetscCall(PetscFree2(op->ghostStart, op->ghostTarget));
  PetscCall(PetscMalloc2(rows + 1, &op->ghostStart, rows + 1, &op->ghostTarget));
  PetscCall(MxpReserve(op->device, (size_t)MxpDivideUp(csr->rows, height), &op->border));
  PetscCall(PetscCalloc1(op->border.bytes, &border));
  op->ghostRows = 0;
  for (PetscInt row = 0; row < csr->rows; row++) {
    if (!MxpRowLength(csr, row)) continue;
    border[row / height]             = 1;
    op->ghostStart[op->ghostRows]    = csr->start[row];
    op->ghostTarget[op->ghostRows++] = (int32_t)row;
  }
  op->ghostStart[rows] = csr->start[csr->rows];
  PetscCall(MxpUpload(op->device, op->border.data, border, op->border.bytes));
  PetscCall(PetscFree(border));
  PetscCall(MxpReserve(op->device, rows ? (size_t)csr->rows * sizeof(PetscScalar) : 0, &op->wide));
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef enum {
  SAME,
  NEW_VALUES,
  NEW_PATTERN
} Change;

/* Some changes move only the state of an MPI matrix, and others only that of a block, perhaps on one rank. */
static PetscErrorCode FindChange(const MxpOperator *op, MxpDevice *device, Mat A, Mat blocks[MXP_BLOCKS], MxpCSR csr[MXP_BLOCKS], MxpStamp stamp[MXP_BLOCKS],
                                 Change *change)
{
  PetscBool pattern = (PetscBool)(!op->valid || op->device != device), values = (PetscBool)(op->state != ((PetscObject)A)->state);

  PetscFunctionBegin;
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    const MxpStamp *old = &op->stamp[b];

    PetscCall(GetPattern(blocks[b], &csr[b]));
    PetscCall(GetDeviceArrays(device, blocks[b], &csr[b]));
    stamp[b] = (MxpStamp){((PetscObject)blocks[b])->id,
                          blocks[b]->nonzerostate,
                          ((PetscObject)blocks[b])->state,
                          csr[b].start[csr[b].rows],
                          csr[b].columns,
                          csr[b].deviceColumn,
                          csr[b].values};
    if (stamp[b].id != old->id || stamp[b].pattern != old->pattern || stamp[b].entries != old->entries || stamp[b].columns != old->columns)
      pattern = PETSC_TRUE;
    if (stamp[b].values != old->values) values = PETSC_TRUE;
    if (old->deviceColumn && (stamp[b].deviceColumn != old->deviceColumn || stamp[b].deviceValues != old->deviceValues)) values = PETSC_TRUE;
  }
  *change = pattern ? NEW_PATTERN : values ? NEW_VALUES : SAME;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Completes the descriptions of the blocks, and forgets what the change has made stale. */
static PetscErrorCode Describe(MxpOperator *op, Mat blocks[MXP_BLOCKS], MxpCSR csr[MXP_BLOCKS], Change change)
{
  PetscFunctionBegin;
  if (change == NEW_PATTERN) op->laidOut = PETSC_FALSE;
  if (op->parallel) {
    if (change == NEW_PATTERN) PetscCall(FindBorder(op, &csr[MXP_GHOST]));
    csr[MXP_GHOST].rows   = op->ghostRows;
    csr[MXP_GHOST].start  = op->ghostStart;
    csr[MXP_GHOST].target = op->ghostTarget;
  }
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    if (!csr[b].deviceColumn) PetscCall(GetHostValues(blocks[b], &csr[b]));
    if (change == NEW_PATTERN) PetscCall(MxpBlockBegin(&op->block[b], op->device, &csr[b]));
    if (change != SAME) op->block[b].staged = PETSC_FALSE;
  }
  if (change != SAME || !op->direct) PetscCall(Checksum(blocks, &op->checksum));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  How many exact products to make from the values as they are: as many as take several times as long as packing, which has
  a part that grows with the entries, and waits that do not. Beside copying new values from the host, packing costs little.
*/
static int64_t DirectProducts(const MxpOperator *op, const MxpCSR csr[MXP_BLOCKS])
{
  for (int b = 0; b < (op->parallel ? MXP_BLOCKS : 1); b++) {
    if (!MxpBlockCanBeDirect(&op->block[b], &csr[b])) return 0;
  }
  if (op->laidOut && !csr[MXP_LOCAL].deviceColumn) return 0;
  return (op->laidOut ? 1 : 8) * (8 + (1 << 24) / (op->block[MXP_LOCAL].entries + (1 << 17)));
}

static PetscErrorCode Pack(MxpOperator *op, MxpCSR csr[MXP_BLOCKS])
{
  PetscFunctionBegin;
  for (int b = 0; b < (op->parallel ? MXP_BLOCKS : 1); b++) {
    if (!op->laidOut) PetscCall(MxpBlockLayOut(&op->block[b], &csr[b]));
    /* The ghost block learns the diagonal through wide, to put its own rounding errors there. It cannot tell components apart. */
    const PetscBool shareDiagonal = (PetscBool)(csr[MXP_LOCAL].square && op->block[MXP_LOCAL].packed.block == 1);
    PetscCall(MxpBlockSetValues(&op->block[b], &csr[b], op->storage, shareDiagonal ? op->wide.data : NULL));
  }
  op->laidOut = PETSC_TRUE;
  op->packs++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Update(MxpOperator *op, MxpDevice *device, Mat A, MxpStorage storage, PetscBool lazy)
{
  const PetscBool sameStorage =
      (PetscBool)(storage.exact == op->storage.exact && storage.precision == op->storage.precision && storage.bits == op->storage.bits);
  Mat      blocks[MXP_BLOCKS];
  MxpCSR   csr[MXP_BLOCKS]   = {0};
  MxpStamp stamp[MXP_BLOCKS] = {0};
  Change   change            = SAME;

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  if (blocks[MXP_GHOST]) PetscCall(MxpHaloUpdate(&op->halo, device, A, blocks[MXP_GHOST]->cmap->n));
  PetscCall(FindChange(op, device, A, blocks, csr, stamp, &change));
  if (change == SAME && !op->direct && sameStorage) PetscFunctionReturn(PETSC_SUCCESS);
  if (change == SAME && lazy && op->direct > 1) {
    op->direct--;
    PetscFunctionReturn(PETSC_SUCCESS);
  }

  PetscCall(PetscLogEventBegin(MXP_Pack, A, 0, 0, 0));
  op->valid             = PETSC_FALSE;
  op->device            = device;
  op->parallel          = (PetscBool)(blocks[MXP_GHOST] != NULL);
  op->storage           = storage;
  csr[MXP_LOCAL].square = (PetscBool)(A->rmap->rstart == A->cmap->rstart && A->rmap->n == A->cmap->n);
  PetscCall(Describe(op, blocks, csr, change));
  op->direct = lazy && change != SAME ? DirectProducts(op, csr) : 0;
  for (int b = 0; b < MXP_BLOCKS && blocks[b] && op->direct; b++) PetscCall(MxpBlockSetDirect(&op->block[b], &csr[b]));
  if (!op->direct) PetscCall(Pack(op, csr));
  PetscCall(PetscArraycpy(op->stamp, stamp, MXP_BLOCKS));
  op->state = ((PetscObject)A)->state;
  op->valid = PETSC_TRUE;
  PetscCall(PetscLogEventEnd(MXP_Pack, A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Packs the matrix if it has changed, or if another storage is wanted. */
PetscErrorCode MxpOperatorUpdate(MxpOperator *op, MxpDevice *device, Mat A, MxpStorage storage)
{
  return Update(op, device, A, storage, PETSC_FALSE);
}

/* Collective. Prepares for one exact product, and packs only once enough of those have read the same values. */
PetscErrorCode MxpOperatorUpdateLazily(MxpOperator *op, MxpDevice *device, Mat A, MxpStorage storage)
{
  return Update(op, device, A, storage, PETSC_TRUE);
}

/* The narrowest precision to which this rank's values are rounded, and the widest that one of its blocks needed */
void MxpOperatorPrecisions(const MxpOperator *op, MXPPrecision *narrowest, MXPPrecision *needed)
{
  *narrowest = MXP_PRECISION_DOUBLE;
  *needed    = op->storage.precision;
  for (int b = 0; b < (op->parallel ? MXP_BLOCKS : 1); b++) {
    const MxpBlock *block = &op->block[b];

    if (block->rounded && MxpBits(block->packed.precision) < MxpBits(*narrowest)) *narrowest = block->packed.precision;
    if (MxpBits(block->needed) > MxpBits(*needed)) *needed = block->needed;
  }
}

/* Collective. The local product runs while the ghosts travel. */
PetscErrorCode MxpOperatorApply(MxpOperator *op, const MxpProduct *product)
{
  const MxpBlock *local = &op->block[MXP_LOCAL], *ghost = &op->block[MXP_GHOST];
  const PetscBool border = (PetscBool)(op->parallel && op->ghostRows), narrow = (PetscBool)(product->y.precision != MXP_PRECISION_DOUBLE);
  const MxpSource source = op->direct ? MXP_SOURCE_DOUBLE : MxpBlockSource(local, product->exact);
  MxpProductArgs  args   = {source,
                            product->x,
                            product->y,
                            product->z,
                            product->x.data,
                            product->factor,
                            product->dot,
                            .gate  = product->gate,
                            .with  = product->with,
                            .relax = product->relax};

  PetscFunctionBegin;
  args.matrix = op->direct ? local->direct : local->packed;
  if (op->parallel) PetscCall(MxpHaloBegin(&op->halo, product->x));
  if (border && narrow) {
    args.border = op->border.data;
    args.wide   = op->wide.data;
  }
  MxpLaunch(op->device, Product, &args);
  if (op->parallel) PetscCall(MxpHaloEnd(&op->halo, product->x.precision, &args.x));
  if (!border) PetscFunctionReturn(PETSC_SUCCESS);
  args.matrix   = op->direct ? ghost->direct : ghost->packed;
  args.source   = op->direct ? MXP_SOURCE_DOUBLE : MxpBlockSource(ghost, product->exact);
  args.z        = narrow ? MxpDoubles(op->wide.data) : product->y;
  args.addToDot = true;
  args.relax    = (MxpRelaxation){product->relax.d, product->relax.b, args.own};
  args.border   = NULL;
  MxpLaunch(op->device, Product, &args);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Counts products that really ran, with PETSc's flops: the first term of a row is not an addition unless there is a z. */
PetscErrorCode MxpOperatorLog(MxpOperator *op, PetscInt products, PetscBool add)
{
  const int64_t entries = op->block[MXP_LOCAL].entries + (op->parallel ? op->block[MXP_GHOST].entries : 0);

  PetscFunctionBegin;
  op->products += products;
  PetscCall(MxpLogFlops(op->device, (PetscLogDouble)products * (PetscLogDouble)(2 * entries - (add ? 0 : op->block[MXP_LOCAL].filledRows))));
  PetscFunctionReturn(PETSC_SUCCESS);
}
