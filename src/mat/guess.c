/* Looks at a sample of a matrix, to choose the first way of packing it to try. The kernels check every entry. */
#include "block.h"

#define SAMPLES 32

/* Spread over 0 to n - 1 by the golden ratio, so that no grid lines up with them */
static int64_t Sample(int i, int64_t n)
{
  return (int64_t)(fmod(0.6180339887498949 * (i + 1), 1) * (double)n);
}

static PetscErrorCode Peek(MxpDevice *device, const MxpCSR *csr, int64_t entry, int64_t count, PetscScalar *values)
{
  PetscFunctionBegin;
  if (csr->deviceColumn || csr->block) PetscCall(MxpDownload(device, values, csr->values + entry, (size_t)count * sizeof(PetscScalar)));
  else PetscCall(PetscArraycpy(values, csr->values + entry, count));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool HasAlignedRuns(const MxpCSR *csr, PetscInt row, int block)
{
  const PetscInt *column = csr->column + csr->start[row], length = MxpRowLength(csr, row);

  if (length % block) return PETSC_FALSE;
  for (PetscInt k = 0; k < length; k++) {
    if (column[k] != column[k - k % block] / block * block + k % block) return PETSC_FALSE;
  }
  return PETSC_TRUE;
}

/* The number of unknowns per node, from the pattern alone. Rows of boundary conditions may break it. */
int MxpGuessBlockSize(const MxpCSR *csr)
{
  for (int block = MXP_MAX_BLOCK; block > 1 && csr->rows; block--) {
    int fits = 0, misfits = 0;

    for (int i = 0; i < SAMPLES; i++) {
      const PetscInt row = (PetscInt)Sample(i, csr->rows);

      if (!HasAlignedRuns(csr, row, block)) misfits++;
      else if (MxpRowLength(csr, row)) fits++;
    }
    if (fits > 3 * misfits) return block;
  }
  return 1;
}

/* The offsets that the sample has. The width is 0 if they are too many. */
void MxpGuessBand(const MxpCSR *csr, MxpBand *band)
{
  band->width = 0;
  for (int i = 0; i < 2 * SAMPLES * MXP_MAX_BLOCK && csr->rows; i++) {
    const PetscInt row = (PetscInt)((Sample(i / MXP_MAX_BLOCK, csr->rows) + i % MXP_MAX_BLOCK) % csr->rows);

    for (PetscInt e = csr->start[row], k = 0; e < csr->start[row + 1]; e++) {
      const int32_t offset = (int32_t)(csr->column[e] - row);

      if (k && band->offset[k - 1] >= offset) k = 0;
      while (k < band->width && band->offset[k] < offset) k++;
      if (k < band->width && band->offset[k] == offset) continue;
      if (band->width == MXP_MAX_DIAGONALS) {
        band->width = 0;
        return;
      }
      memmove(band->offset + k + 1, band->offset + k, (band->width++ - k) * sizeof(offset));
      band->offset[k] = offset;
    }
  }
}

/* Or Hermitian */
PetscErrorCode MxpGuessSymmetric(MxpDevice *device, const MxpCSR *csr, PetscBool *symmetric)
{
  PetscFunctionBegin;
  *symmetric = csr->square;
  for (int i = 0; i < (csr->deviceColumn ? SAMPLES / 4 : SAMPLES) && *symmetric && csr->rows; i++) {
    const PetscInt row = (PetscInt)Sample(i, csr->rows), length = MxpRowLength(csr, row);
    PetscInt       at;
    PetscScalar    value, mirror = 0;

    if (!length) continue;
    const PetscInt entry = csr->start[row] + i % length, column = csr->column[entry];
    PetscCall(Peek(device, csr, entry, 1, &value));
    PetscCall(PetscFindInt(row, MxpRowLength(csr, column), csr->column + csr->start[column], &at));
    if (at >= 0) PetscCall(Peek(device, csr, csr->start[column] + at, 1, &mirror));

    const double difference = fmin(PetscAbsScalar(value - mirror), PetscAbsScalar(value - PetscConj(mirror)));
    if (difference <= 0x1p-40 * PetscAbsScalar(value)) continue;

    /* An entry that should have cancelled is noise beside its neighbours. */
    PetscScalar   near[64];
    double        size  = 0;
    const int64_t count = PetscMin(length, (PetscInt)PETSC_STATIC_ARRAY_LENGTH(near));
    PetscCall(Peek(device, csr, csr->start[row], count, near));
    for (int64_t k = 0; k < count; k++) size += PetscAbsScalar(near[k]);
    *symmetric = (PetscBool)(difference <= 0x1p-40 * size);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The largest magnitude in the sample, and whether all of it has at most the 11 significant bits of half */
PetscErrorCode MxpGuessValues(MxpDevice *device, const MxpCSR *csr, double *largest, PetscBool *fewBits)
{
  PetscScalar   values[2048 / MXP_PARTS];
  const int     pieces  = csr->deviceColumn ? 1 : 8; /* each look at the device is a wait */
  const int64_t entries = csr->start[csr->rows], count = PetscMin(entries, (int64_t)PETSC_STATIC_ARRAY_LENGTH(values) / pieces);

  PetscFunctionBegin;
  *largest = 0;
  *fewBits = PETSC_TRUE;
  for (int i = 0; i < pieces && count; i++) {
    PetscCall(Peek(device, csr, Sample(i, entries - count + 1), count, values));
    for (int64_t k = 0; k < MXP_PARTS * count; k++) {
      const double part = MxpFromPetsc(values[k / MXP_PARTS]).part[k % MXP_PARTS];

      *largest = MxpLarger(*largest, fabs(part));
      if (MxpDoubleBits(part) << (12 + 10)) *fewBits = PETSC_FALSE;
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Some rows are hubs, and most have columns all over the matrix. */
PetscBool MxpGuessScaleFree(const MxpCSR *csr)
{
  const PetscInt entries = csr->start[csr->rows], ordinary = PetscMax(MXP_SHORT_ROW, 3 * (entries / PetscMax(csr->rows, 1)));
  PetscInt       inHubs = 0, filled = 0, scattered = 0;

  for (int i = 0; i < SAMPLES && entries; i++) {
    const PetscInt row = (PetscInt)Sample(i, csr->rows);

    if (MxpRowLength(csr, row) < 2) continue;
    filled++;
    scattered += csr->column[csr->start[row + 1] - 1] - csr->column[csr->start[row]] > csr->columns / 4;
  }
  if (2 * scattered <= filled) return PETSC_FALSE;
  for (PetscInt row = 0; row < csr->rows; row++) inHubs += MxpRowLength(csr, row) > ordinary ? MxpRowLength(csr, row) : 0;
  return (PetscBool)(inHubs > entries / 50);
}
