/* Rounds the values of a block that is laid out, in the narrowest storage that holds them. */
#include "block.h"

/* One way to store the values */
typedef struct {
  MXPPrecision precision;
  MxpTail      tail;
  double       scale;
  PetscBool    lossless; /* a try at heads narrower than were asked for, which counts only if they lose nothing */
} Plan;

/* The rows of some whole tiles, and their values where kernels can read them */
typedef struct {
  int64_t            firstTile, endTile, firstEntry, entries;
  const PetscScalar *values;
} Chunk;

static int64_t TileStart(const MxpCSR *csr, int64_t tile)
{
  return csr->start[PetscMin(tile * MXP_TILE, csr->rows)];
}

/* Values on the host pass through a small buffer on a GPU, and through the cache on a CPU. Start from a zeroed chunk. */
static PetscErrorCode NextChunk(MxpBlock *block, const MxpCSR *csr, Chunk *chunk)
{
  const int64_t tiles = MxpDivideUp(csr->rows, MXP_TILE), size = block->device->gpu ? MXP_STAGED_ENTRIES : 1 << 15;

  PetscFunctionBegin;
  chunk->firstTile  = chunk->endTile++;
  chunk->firstEntry = TileStart(csr, chunk->firstTile);
  if (csr->deviceColumn || block->staged) chunk->endTile = tiles;
  while (chunk->endTile < tiles && TileStart(csr, chunk->endTile + 1) - chunk->firstEntry <= size) chunk->endTile++;
  chunk->entries = TileStart(csr, chunk->endTile) - chunk->firstEntry;
  chunk->values  = PetscSafePointerPlusOffset(csr->values, chunk->firstEntry);
  if (csr->deviceColumn) PetscFunctionReturn(PETSC_SUCCESS);
  if (block->staged) chunk->values = block->buffer[MXP_VALUES].data;
  else
    PetscCall(MxpShare(block->device, chunk->values, (size_t)chunk->entries * sizeof(PetscScalar), &block->buffer[MXP_VALUES], (const void **)&chunk->values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FindLargest(MxpBlock *block, const MxpCSR *csr, double *largest)
{
  MxpMeasures measures;

  PetscFunctionBegin;
  *largest = 0;
  for (Chunk chunk = {0}; chunk.endTile * MXP_TILE < csr->rows;) {
    PetscCall(NextChunk(block, csr, &chunk));
    PetscCall(MxpMeasure(block->device, MXP_PARTS * chunk.entries, MxpDoubles(chunk.values), MXP_NO_ARRAY, &measures));
    *largest = MxpLarger(*largest, measures.max);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PackSlices(MxpBlock *block, MxpPackValuesArgs args, int64_t first, int64_t end)
{
  const MxpPacked *m     = &block->packed;
  const int64_t    items = (end - first) * m->height * args.team;
  const PetscBool  usual = (PetscBool)(m->tailKind == MXP_TAIL_REMAINDER && args.roundoff == MxpRoundoff(MXP_PRECISION_SINGLE));

  PetscFunctionBegin;
  if (!items) PetscFunctionReturn(PETSC_SUCCESS);
  args.firstSlot = first * m->height;
  if (m->heads && m->band.mirrored) MxpLaunch(block->device, PackHeads, &args, items);
  if (!usual) MxpLaunch(block->device, PackValues, &args, items);
  else if (m->band.width) MxpLaunch(block->device, PackUsualBand, &args, items);
  else MxpLaunch(block->device, PackUsual, &args, items);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A band's product reads whole groups, and so past its last row. It must find zeros there. */
static PetscErrorCode Reserve(MxpBlock *block, int which, int64_t count, size_t size, void **data)
{
  const size_t margin = block->packed.band.width ? (size_t)MXP_GROUP * MXP_TILE : 0, bytes = count ? ((size_t)count + margin) * MXP_PARTS * size : 0;
  MxpBuffer   *buffer = &block->buffer[which];

  PetscFunctionBegin;
  if (buffer->bytes != bytes) {
    PetscCall(MxpReserve(block->device, bytes, buffer));
    if (margin) PetscCall(MxpZero(buffer));
  }
  *data = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Pack(MxpBlock *block, const MxpCSR *csr, Plan plan, int bits, double *diagonal, MxpFindings *findings)
{
  MxpDevice      *device  = block->device;
  MxpPacked      *m       = &block->packed;
  MxpBuffer      *buffer  = block->buffer;
  const PetscBool heads   = (PetscBool)(plan.precision != MXP_PRECISION_DOUBLE);
  const PetscBool correct = (PetscBool)(heads && !plan.lossless && (csr->square || diagonal));
  const int64_t   perTile = MXP_TILE / m->height;
  MxpPattern      pattern;

  PetscFunctionBegin;
  PetscCall(MxpSharePattern(block, csr, (PetscBool)(m->bundles > 0), &pattern));
  if (m->bundles) m->csr = pattern;
  PetscCall(Reserve(block, MXP_HEADS, heads ? block->headCount : 0, MxpBytes(plan.precision), &m->heads));
  PetscCall(Reserve(block, MXP_TAILS, plan.tail != MXP_TAIL_NONE ? block->tailCount : 0, plan.tail == MXP_TAIL_DOUBLE ? 8 : 4, &m->tails));
  PetscCall(Reserve(block, MXP_CORRECTION, correct ? MxpDivideUp(m->rows, MXP_TILE) * MXP_TILE : 0, MxpBytes(MxpCorrectionPrecision(plan.precision)),
                    &m->correction));
  PetscCall(MxpReserve(device, (size_t)m->segments * m->height * MXP_PARTS * sizeof(MxpRowErrors), &buffer[MXP_SEGMENT_ERRORS]));
  PetscCall(MxpZero(&buffer[MXP_FINDINGS]));
  m->precision = plan.precision;
  m->tailKind  = plan.tail;
  m->scale     = plan.scale;

  MxpPackValuesArgs args = {.matrix        = *m,
                            .pattern       = pattern,
                            .team          = device->gpu && m->bundles ? MXP_ROW_TEAM : 1,
                            .inverse       = 1 / plan.scale,
                            .reciprocal    = UINT32_MAX / (uint32_t)m->block + 1,
                            .square        = csr->square,
                            .diagonal      = diagonal,
                            .segmentErrors = buffer[MXP_SEGMENT_ERRORS].data,
                            .findings      = buffer[MXP_FINDINGS].data,
                            .roundoff      = bits && heads ? ldexp(1, -bits - 1) : MxpRoundoff(plan.precision)};
  for (Chunk chunk = {0}; chunk.endTile * MXP_TILE < csr->rows;) {
    PetscCall(NextChunk(block, csr, &chunk));
    args.values     = (const double *)chunk.values;
    args.firstEntry = chunk.firstEntry;
    PetscCall(PackSlices(block, args, m->slices + block->firstSegment[chunk.firstTile], m->slices + block->firstSegment[chunk.endTile]));
    PetscCall(PackSlices(block, args, chunk.firstTile * perTile, PetscMin(chunk.endTile * perTile, m->slices)));
  }
  PetscCall(MxpDownload(device, findings, args.findings, sizeof(*findings)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The largest value goes near the top of the format's range, with room above it unless it is sure to be the largest. */
static Plan MakePlan(MXPPrecision precision, PetscBool exact, double largest, PetscBool sure)
{
  if (precision == MXP_PRECISION_DOUBLE || !isfinite(largest)) return (Plan){MXP_PRECISION_DOUBLE, MXP_TAIL_DOUBLE, 1, PETSC_FALSE};

  const int top      = precision == MXP_PRECISION_HALF ? (sure ? 14 : 8) : (sure ? 100 : 0);
  const int exponent = largest > 0 ? ilogb(largest) - top : 0;
  return (Plan){precision,
                !exact                              ? MXP_TAIL_NONE
                : precision == MXP_PRECISION_SINGLE ? MXP_TAIL_REMAINDER
                                                    : MXP_TAIL_DOUBLE,
                ldexp(1, PetscClipInterval(exponent, -1000, 1000)), PETSC_FALSE};
}

/* diagonal: see MxpPackValuesArgs. */
PetscErrorCode MxpBlockSetValues(MxpBlock *block, const MxpCSR *csr, MxpStorage storage, double *diagonal)
{
  MXPPrecision precision     = storage.precision;
  PetscBool    sure          = PETSC_FALSE, fewBits;
  PetscBool    otherSymmetry = (PetscBool)(MXP_PARTS > 1); /* is still to be tried: symmetric for Hermitian, or the reverse */
  double       largest;
  MxpFindings  found;

  PetscFunctionBegin;
  PetscCall(MxpGuessValues(block->device, csr, &largest, &fewBits));
  Plan plan = MakePlan(precision, storage.exact, largest, sure);
  if (fewBits && !storage.bits && isfinite(largest)) {
    plan          = MakePlan(MXP_PRECISION_HALF, PETSC_FALSE, largest, sure);
    plan.lossless = PETSC_TRUE;
  }
  for (;;) {
    PetscCall(Pack(block, csr, plan, storage.bits, diagonal, &found));
    if (found.asymmetric && !found.outOfRange && otherSymmetry) {
      block->packed.band.conjugate = !block->packed.band.conjugate;
      otherSymmetry                = PETSC_FALSE;
    } else if (found.asymmetric && !found.outOfRange) MxpBlockSetMirrored(block, PETSC_FALSE);
    else if (plan.lossless && (found.rounded || found.outOfRange)) plan = MakePlan(precision, storage.exact, largest, sure);
    else if (found.outOfRange) {
      if (sure) precision = precision == MXP_PRECISION_SINGLE ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE;
      else PetscCall(FindLargest(block, csr, &largest));
      sure = PETSC_TRUE;
      plan = MakePlan(precision, storage.exact, largest, sure);
    } else if (found.longTail) plan.tail = MXP_TAIL_DOUBLE;
    else break;
  }

  block->magnitude = largest;
  block->rounded   = (PetscBool)found.rounded;
  block->needed    = plan.lossless ? precision : plan.precision;
  if (!found.rounded && plan.precision != MXP_PRECISION_DOUBLE) {
    PetscCall(MxpRelease(&block->buffer[MXP_TAILS]));
    PetscCall(MxpRelease(&block->buffer[MXP_CORRECTION]));
    block->packed.tailKind = MXP_TAIL_NONE;
    block->packed.tails = block->packed.correction = NULL;
  }
  /* Values from the host take far longer to arrive than the starts of their rows. */
  if (!block->packed.bundles && !csr->deviceColumn) PetscCall(MxpRelease(&block->buffer[MXP_START]));
  if (!block->packed.bundles) PetscCall(MxpRelease(&block->buffer[MXP_COLUMN]));
  PetscCall(MxpRelease(&block->buffer[MXP_VALUES]));
  PetscCall(MxpBlockRelease(block, MXP_TEMPORARY));
  block->staged = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* What a product reads if it wants exact values, or if rounded ones will do */
MxpSource MxpBlockSource(const MxpBlock *block, PetscBool exact)
{
  const MxpPacked *m = &block->packed;

  if (m->precision == MXP_PRECISION_DOUBLE || (exact && m->tailKind == MXP_TAIL_DOUBLE)) return MXP_SOURCE_DOUBLE;
  if (exact && m->tailKind == MXP_TAIL_REMAINDER) return MXP_SOURCE_JOINED;
  return m->precision == MXP_PRECISION_SINGLE ? MXP_SOURCE_SINGLE : m->precision == MXP_PRECISION_HALF ? MXP_SOURCE_HALF : MXP_SOURCE_BFLOAT16;
}

size_t MxpBlockBytesRead(const MxpBlock *block, PetscBool exact)
{
  const MxpSource  source = MxpBlockSource(block, exact);
  const MxpBuffer *buffer = block->buffer;
  size_t bytes = buffer[MXP_SLICE].bytes + buffer[MXP_DIAGONAL_OFFSETS].bytes + buffer[MXP_INDICES].bytes + buffer[MXP_ORDER].bytes + buffer[MXP_TARGET].bytes;

  if (block->packed.bundles) bytes += buffer[MXP_BUNDLES].bytes + (size_t)(block->entries + block->packed.rows) * sizeof(PetscInt);
  if (source != MXP_SOURCE_DOUBLE) bytes += buffer[MXP_HEADS].bytes;
  return bytes + buffer[MxpIsRounded(source) ? MXP_CORRECTION : MXP_TAILS].bytes;
}
