/* Merges the partial results of a reduction: those of a kernel's blocks, and then those of the ranks. */
#include "impl.h"

static MxpBuffer    tables[MXP_FAMILIES];
static MPI_Datatype pair;
static MPI_Op       operations[MXP_MERGES];
static PetscBool    created;

/* Not the device's mailbox: a solver may be reading that when it calls a monitor. */
PetscErrorCode MxpPartialsGetTable(MxpDevice *device, MxpPartial **table)
{
  MxpBuffer *buffer = &tables[device->family - MxpFamilies];

  PetscFunctionBegin;
  PetscCall(MxpReservePinned(device, sizeof(MxpPartial[MXP_MAX_PARTIALS]), buffer));
  *table = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Waits for the kernel, and merges the first columns of a table of this width. */
PetscErrorCode MxpPartialsMergeRows(MxpDevice *device, const MxpReduction *reduction, int rows, int width, int columns, MxpPartial merged[])
{
  PetscFunctionBegin;
  PetscCall(MxpDeviceWait(device));
  for (int c = 0; c < columns; c++) {
    MxpPartial total = reduction->table[c];

    for (int row = 1; row < rows; row++) total = MxpMergePartials(reduction->merge, total, reduction->table[row * width + c]);
    merged[c] = total;
  }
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
  if (merge == MXP_SUM_DOUBLE) PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, partials, 2 * count, MPI_DOUBLE, MPI_SUM, comm));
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
