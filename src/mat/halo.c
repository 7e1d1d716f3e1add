/* Ghost values, exchanged in the precision of their vector. */
#include "operator.h"

static PetscErrorCode ReleaseBuffers(MxpHalo *halo)
{
  PetscFunctionBegin;
  halo->device = NULL;
  PetscCall(MxpRelease(&halo->index));
  PetscCall(MxpRelease(&halo->send));
  PetscCall(MxpRelease(&halo->receive));
  PetscCall(MxpRelease(&halo->ghost));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpHaloDestroy(MxpHalo *halo)
{
  PetscFunctionBegin;
  PetscCall(ReleaseBuffers(halo));
  PetscCall(PetscSFDestroy(&halo->sf));
  PetscCall(PetscFree(halo->sendIndex));
  *halo = (MxpHalo){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Numbers the reals that some rank needs consecutively, so that only they have to leave the device. Collective. */
static PetscErrorCode BuildGraph(MxpHalo *halo, PetscSF stock, PetscInt owned, PetscInt ghosts)
{
  MPI_Comm     comm = PetscObjectComm((PetscObject)stock);
  PetscSFNode *roots, *remote;
  PetscInt    *wanted, *ones;
  PetscMPIInt  rank;

  PetscFunctionBegin;
  PetscCall(MxpHaloDestroy(halo));
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCall(PetscCalloc3(owned, &wanted, ghosts, &ones, owned, &roots));
  for (PetscInt i = 0; i < ghosts; i++) ones[i] = 1;
  PetscCall(PetscSFReduceBegin(stock, MPIU_INT, ones, wanted, MPI_MAX));
  PetscCall(PetscSFReduceEnd(stock, MPIU_INT, ones, wanted, MPI_MAX));
  for (PetscInt i = 0; i < owned; i++) {
    roots[i] = (PetscSFNode){rank, halo->sends};
    halo->sends += MXP_PARTS * wanted[i];
  }
  PetscCall(PetscMalloc1(halo->sends, &halo->sendIndex));
  for (PetscInt i = 0; i < owned; i++) {
    for (int p = 0; p < MXP_PARTS && wanted[i]; p++) halo->sendIndex[roots[i].index + p] = (int32_t)(MXP_PARTS * i + p);
  }
  halo->ghosts = MXP_PARTS * ghosts;
  PetscCall(PetscMalloc1(halo->ghosts, &remote));
  PetscCall(PetscSFBcastBegin(stock, MPIU_SF_NODE, roots, remote, MPI_REPLACE));
  PetscCall(PetscSFBcastEnd(stock, MPIU_SF_NODE, roots, remote, MPI_REPLACE));
  for (PetscInt i = halo->ghosts - 1; i >= 0; i--) remote[i] = (PetscSFNode){remote[i / MXP_PARTS].rank, remote[i / MXP_PARTS].index + i % MXP_PARTS};
  PetscCall(PetscFree3(wanted, ones, roots));
  PetscCall(PetscSFCreate(comm, &halo->sf));
  PetscCall(PetscSFSetGraph(halo->sf, halo->sends, halo->ghosts, NULL, PETSC_OWN_POINTER, remote, PETSC_OWN_POINTER));
  PetscCall(PetscSFSetUp(halo->sf));
  halo->source = ((PetscObject)stock)->id;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc rebuilds its own graph on all ranks together whenever any rank's ghosts change, so this is collective just then. */
PetscErrorCode MxpHaloUpdate(MxpHalo *halo, MxpDevice *device, Mat A, PetscInt ghosts)
{
  PetscSF   stock;
  PetscInt  owned;
  PetscBool direct = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(MatGetMultPetscSF(A, &stock));
  PetscCall(MatGetLocalSize(A, NULL, &owned));
  if (halo->source != ((PetscObject)stock)->id) PetscCall(BuildGraph(halo, stock, owned, ghosts));
  if (halo->device == device) PetscFunctionReturn(PETSC_SUCCESS);

  PetscCall(ReleaseBuffers(halo));
#if PetscDefined(HAVE_DEVICE)
  direct = use_gpu_aware_mpi;
#endif
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-mxp_device_ghosts", &direct, NULL));
  halo->pinned = (PetscBool)(device->separate && !(direct && device->family->native));
  PetscCall(MxpUploadNew(device, halo->sendIndex, (size_t)halo->sends * sizeof(int32_t), &halo->index));
  PetscCall((halo->pinned ? MxpReservePinned : MxpReserve)(device, (size_t)halo->sends * sizeof(double), &halo->send));
  PetscCall(MxpReserve(device, (size_t)halo->ghosts * sizeof(double), &halo->ghost));
  if (halo->pinned) PetscCall(MxpReservePinned(device, halo->ghost.bytes, &halo->receive));
  halo->device = device;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static MPI_Datatype Unit(MXPPrecision precision)
{
  return precision == MXP_PRECISION_DOUBLE ? MPI_DOUBLE : MPI_FLOAT;
}

static void *Received(const MxpHalo *halo)
{
  return halo->pinned ? halo->receive.data : halo->ghost.data;
}

PetscErrorCode MxpHaloBegin(MxpHalo *halo, MxpArray x)
{
  MxpDevice         *device = halo->device;
  const PetscMemType type   = !device->gpu || halo->pinned               ? PETSC_MEMTYPE_HOST
                              : device->family == &MxpFamilies[MXP_CUDA] ? PETSC_MEMTYPE_CUDA
                                                                         : PETSC_MEMTYPE_HIP;

  PetscFunctionBegin;
  MxpLaunch(device, Gather, &(MxpGatherArgs){x, halo->index.data, halo->send.data}, halo->sends);
  PetscCall(MxpDeviceWait(device));
  if (device->gpu && halo->pinned) PetscCall(PetscLogGpuToCpu((PetscLogDouble)halo->sends * (PetscLogDouble)MxpBytes(x.precision)));
  PetscCall(PetscSFBcastWithMemTypeBegin(halo->sf, Unit(x.precision), type, halo->send.data, type, Received(halo), MPI_REPLACE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpHaloEnd(MxpHalo *halo, MXPPrecision precision, MxpArray *ghosts)
{
  PetscFunctionBegin;
  PetscCall(PetscSFBcastEnd(halo->sf, Unit(precision), halo->send.data, Received(halo), MPI_REPLACE));
  if (halo->pinned) PetscCall(MxpUpload(halo->device, halo->ghost.data, halo->receive.data, (size_t)halo->ghosts * MxpBytes(precision)));
  *ghosts = (MxpArray){halo->ghost.data, precision};
  PetscFunctionReturn(PETSC_SUCCESS);
}
