/* The product of two sparse matrices on a device. See kernels/spgemm.h. */
#include "sparse.h"

#define ENOUGH_THREADS (1 << 19) /* to hide a GPU's waits for memory */

PetscErrorCode MxpSparseProductDestroy(MxpSparseProduct *p)
{
  PetscFunctionBegin;
  PetscCall(MxpSparseDestroy(&p->c));
  PetscCall(MxpRelease(&p->sample));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the largest team, within a warp and the most members, in which each has so many entries of a usual row */
static int TeamBits(const MxpDevice *device, const MxpRows *a, int64_t entries, int64_t most)
{
  int bits = 0;

  most = PetscMin(most, a->entries / (entries * PetscMax(a->rows, 1)));
  while (device->gpu && 2 << bits <= PetscMin(device->queue.height, most)) bits++;
  return bits;
}

static int64_t Items(int64_t teams, int bits)
{
  return MxpDivideUp(teams << bits, MXP_TILE) * MXP_TILE;
}

static PetscErrorCode Merge(MxpDevice *device, const MxpRows *a, const MxpRows *b, MxpSparseProduct *p, MxpBuffer *heads, PetscBool *done)
{
  MxpMergeRowsArgs args = {*a, *b, .teamBits = TeamBits(device, a, 2, INT_MAX)};
  int32_t          gaveUp;
  int64_t          entries;

  PetscFunctionBegin;
  PetscCall(MxpSparseBegin(device, a->rows, b->columns, &p->c));
  PetscCall(MxpReserve(device, (size_t)a->entries * sizeof(int32_t), heads));
  PetscCall(MxpZero(&device->results));
  args.c      = p->c.csr;
  args.head   = heads->data;
  args.gaveUp = device->results.data;
  MxpLaunch(device, MergeRows, &args, Items(a->rows, args.teamBits));
  PetscCall(MxpDownload(device, &gaveUp, args.gaveUp, sizeof(gaveUp)));
  PetscCall(MxpSparseSumStarts(device, &p->c, &entries));
  *done = (PetscBool)(!gaveUp && entries <= MXP_SPARSE_ENTRIES);
  if (!*done) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpSparseReserve(device, entries, PETSC_FALSE, &p->c));
  PetscCall(MxpReserve(device, (size_t)MxpDivideUp(entries, MXP_SAMPLE) * sizeof(int32_t), &p->sample));
  args.c      = p->c.csr;
  args.sample = p->sample.data;
  MxpLaunch(device, MergeRows, &args, Items(a->rows, args.teamBits));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Finds the pattern. It is not done if it is too large, or if long rows would make it slow. */
PetscErrorCode MxpSparseProductSymbolic(MxpDevice *device, const MxpRows *a, const MxpRows *b, MxpSparseProduct *p, PetscBool *done)
{
  MxpBuffer heads = {0};

  PetscFunctionBegin;
  const PetscErrorCode code = Merge(device, a, b, p, &heads, done);
  PetscCall(MxpRelease(&heads));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Forms the values in the given room, or else in its own. */
PetscErrorCode MxpSparseProductNumeric(MxpDevice *device, const MxpRows *a, const MxpRows *b, MxpSparseProduct *p, double *values)
{
  const int64_t   entries = p->c.csr.entries;
  MxpSumTermsArgs args    = {*a, *b, .sample = p->sample.data, .teamBits = TeamBits(device, a, 4, ENOUGH_THREADS / PetscMax(entries, 1))};

  PetscFunctionBegin;
  PetscCall(MxpSparseReserve(device, entries, (PetscBool)!values, &p->c));
  if (values) p->c.csr.values = values;
  args.c = p->c.csr;
  MxpLaunch(device, SumTerms, &args, Items(entries, args.teamBits));
  PetscCall(MxpLogFlops(device, 2.0 * a->entries * b->entries / PetscMax(b->rows, 1)));
  PetscFunctionReturn(PETSC_SUCCESS);
}
