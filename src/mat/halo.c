/* Ghost values, exchanged in the precision of their vector. */
#include "operator.h"

PetscErrorCode MxpHaloDestroy(MxpHalo *halo)
{
  PetscFunctionBegin;
  PetscCall(MxpExchangeDestroy(&halo->exchange));
  PetscCall(MxpRelease(&halo->index));
  PetscCall(PetscFree(halo->sendIndex));
  *halo = (MxpHalo){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Numbers the reals that some rank needs consecutively, so that only they have to leave the device. Collective. */
static PetscErrorCode BuildGraph(MxpHalo *halo, PetscSF stock, PetscInt owned, PetscInt ghosts)
{
  MPI_Comm     comm = PetscObjectComm((PetscObject)stock);
  PetscSFNode *roots, *remote;
  PetscInt    *wanted, *ones, sends = 0;
  PetscMPIInt  rank;

  PetscFunctionBegin;
  PetscCall(MxpHaloDestroy(halo));
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCall(PetscCalloc3(owned, &wanted, ghosts, &ones, owned, &roots));
  for (PetscInt i = 0; i < ghosts; i++) ones[i] = 1;
  PetscCall(PetscSFReduceBegin(stock, MPIU_INT, ones, wanted, MPI_MAX));
  PetscCall(PetscSFReduceEnd(stock, MPIU_INT, ones, wanted, MPI_MAX));
  for (PetscInt i = 0; i < owned; i++) {
    roots[i] = (PetscSFNode){rank, sends};
    sends += MXP_PARTS * wanted[i];
  }
  PetscCall(PetscMalloc1(sends, &halo->sendIndex));
  for (PetscInt i = 0; i < owned; i++) {
    for (int p = 0; p < MXP_PARTS && wanted[i]; p++) halo->sendIndex[roots[i].index + p] = (int32_t)(MXP_PARTS * i + p);
  }
  PetscCall(PetscMalloc1(MXP_PARTS * ghosts, &remote));
  PetscCall(PetscSFBcastBegin(stock, MPIU_SF_NODE, roots, remote, MPI_REPLACE));
  PetscCall(PetscSFBcastEnd(stock, MPIU_SF_NODE, roots, remote, MPI_REPLACE));
  for (PetscInt i = MXP_PARTS * ghosts - 1; i >= 0; i--) remote[i] = (PetscSFNode){remote[i / MXP_PARTS].rank, remote[i / MXP_PARTS].index + i % MXP_PARTS};
  PetscCall(PetscFree3(wanted, ones, roots));
  PetscCall(MxpExchangeCreate(comm, sends, MXP_PARTS * ghosts, remote, &halo->exchange));
  halo->source = ((PetscObject)stock)->id;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc rebuilds its own graph on all ranks together whenever any rank's ghosts change, so this is collective just then. */
PetscErrorCode MxpHaloUpdate(MxpHalo *halo, MxpDevice *device, Mat A, PetscInt ghosts)
{
  PetscSF  stock;
  PetscInt owned;

  PetscFunctionBegin;
  PetscCall(MatGetMultPetscSF(A, &stock));
  PetscCall(MatGetLocalSize(A, NULL, &owned));
  if (halo->source != ((PetscObject)stock)->id) PetscCall(BuildGraph(halo, stock, owned, ghosts));
  if (halo->exchange.sender == device) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpUploadNew(device, halo->sendIndex, (size_t)halo->exchange.sends * sizeof(int32_t), &halo->index));
  PetscCall(MxpExchangeReserve(&halo->exchange, device, device, sizeof(double)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static MPI_Datatype Unit(MXPPrecision precision)
{
  return precision == MXP_PRECISION_DOUBLE ? MPI_DOUBLE : MPI_FLOAT;
}

PetscErrorCode MxpHaloBegin(MxpHalo *halo, MxpArray x)
{
  MxpExchange *exchange = &halo->exchange;

  PetscFunctionBegin;
  MxpLaunch(exchange->sender, Gather, &(MxpGatherArgs){x, halo->index.data, exchange->send.data}, exchange->sends);
  PetscCall(MxpExchangeBegin(exchange, Unit(x.precision), MxpBytes(x.precision)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpHaloEnd(MxpHalo *halo, MXPPrecision precision, MxpArray *ghosts)
{
  PetscFunctionBegin;
  PetscCall(MxpExchangeEnd(&halo->exchange, Unit(precision), MxpBytes(precision)));
  *ghosts = (MxpArray){halo->exchange.received.data, precision};
  PetscFunctionReturn(PETSC_SUCCESS);
}
