/* Merges the partial results of a reduction: those of a kernel's blocks, and then those of the ranks. */
#include "impl.h"

/* Between launches, a GPU's table holds this NaN. Watching it change takes some microseconds less than waiting for the end of the kernel. */
#define ABSENT   UINT64_MAX
#define PATIENCE 100000 /* looks, after which the host waits for the kernel */

static MxpBuffer    tables[MXP_FAMILIES];
static MPI_Datatype pair;
static MPI_Op       operations[MXP_MERGES];
static PetscBool    created;

/* Not the device's mailbox: a solver may be reading that when it calls a monitor. */
PetscErrorCode MxpPartialsGetTable(MxpDevice *device, MxpPartial **table)
{
  MxpBuffer *buffer = &tables[device->family - MxpFamilies];

  PetscFunctionBegin;
  if (!buffer->data) {
    PetscCall(MxpReservePinned(device, sizeof(MxpPartial[MXP_MAX_PARTIALS]), buffer));
    memset(buffer->data, 0xff, buffer->bytes);
  }
  *table = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Merges the first columns of a table of this width, as its rows arrive. */
PetscErrorCode MxpPartialsMergeRows(MxpDevice *device, const MxpReduction *reduction, int rows, int width, int columns, MxpPartial merged[])
{
  const volatile MxpPartial *next = reduction->table;
  int                        left = device->gpu ? PATIENCE : 0;

  PetscFunctionBegin;
  for (int row = 0; row < rows; row++) {
    for (int c = 0; c < width; c++, next++) {
      while (left && (MxpDoubleBits(next->value) == ABSENT || MxpDoubleBits(next->extra) == ABSENT)) {
        if (!--left) PetscCall(MxpDeviceWait(device));
      }
      const MxpPartial partial = {next->value, next->extra};
      if (c < columns) merged[c] = row ? MxpMergePartials(reduction->merge, merged[c], partial) : partial;
    }
  }
  if (device->gpu) memset(reduction->table, 0xff, (size_t)rows * (size_t)width * sizeof(MxpPartial));
  if (device->gpu) PetscCall(PetscLogGpuToCpuScalar((PetscLogDouble)rows * width * sizeof(MxpPartial)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_MERGE(Name, merge) \
  static void MPIAPI Name(void *in, void *inout, PetscMPIInt *count, MPI_Datatype *type) \
  { \
    for (int i = 0; i < *count; i++) ((MxpPartial *)inout)[i] = MxpMergePartials(merge, ((MxpPartial *)in)[i], ((MxpPartial *)inout)[i]); \
  }
DEFINE_MERGE(AddExtended, MXP_SUM_EXTENDED)
DEFINE_MERGE(KeepFirstMaximum, MXP_FIRST_MAXIMUM)

PetscErrorCode MxpPartialsMergeRanks(MPI_Comm comm, MxpMerge merge, PetscInt count, MxpPartial partials[])
{
  PetscMPIInt size;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_size(comm, &size));
  if (size == 1) PetscFunctionReturn(PETSC_SUCCESS);
  if (!created) {
    PetscCallMPI(MPI_Type_contiguous(2, MPI_DOUBLE, &pair));
    PetscCallMPI(MPI_Type_commit(&pair));
    PetscCallMPI(MPI_Op_create(AddExtended, 1, &operations[MXP_SUM_EXTENDED]));
    PetscCallMPI(MPI_Op_create(KeepFirstMaximum, 1, &operations[MXP_FIRST_MAXIMUM]));
    created = PETSC_TRUE;
  }
  if (merge == MXP_SUM_DOUBLE) PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, partials, count + count, MPI_DOUBLE, MPI_SUM, comm));
  else PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, partials, count, pair, operations[merge], comm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpPartialsFinalize(void)
{
  PetscFunctionBegin;
  for (int id = 0; id < MXP_FAMILIES; id++) PetscCall(MxpRelease(&tables[id]));
  if (!created) PetscFunctionReturn(PETSC_SUCCESS);
  created = PETSC_FALSE;
  PetscCallMPI(MPI_Op_free(&operations[MXP_SUM_EXTENDED]));
  PetscCallMPI(MPI_Op_free(&operations[MXP_FIRST_MAXIMUM]));
  PetscCallMPI(MPI_Type_free(&pair));
  PetscFunctionReturn(PETSC_SUCCESS);
}
