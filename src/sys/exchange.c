/* Buffers that kernels fill and read, and that a star forest carries between ranks. */
#include "exchange.h"

static PetscErrorCode ReleaseBuffers(MxpExchange *exchange)
{
  PetscFunctionBegin;
  exchange->sender = exchange->receiver = NULL;
  PetscCall(MxpRelease(&exchange->send));
  PetscCall(MxpRelease(&exchange->landing));
  PetscCall(MxpRelease(&exchange->received));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpExchangeDestroy(MxpExchange *exchange)
{
  PetscFunctionBegin;
  PetscCall(ReleaseBuffers(exchange));
  PetscCall(PetscSFDestroy(&exchange->sf));
  *exchange = (MxpExchange){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Unit i of those received is the one that origins[i] names in a rank's send buffer. It takes that list over. Collective. */
PetscErrorCode MxpExchangeCreate(MPI_Comm comm, PetscInt sends, PetscInt receives, PetscSFNode origins[], MxpExchange *exchange)
{
  PetscFunctionBegin;
  *exchange = (MxpExchange){.sends = sends, .receives = receives};
  PetscCall(PetscSFCreate(comm, &exchange->sf));
  PetscCall(PetscSFSetGraph(exchange->sf, sends, receives, NULL, PETSC_OWN_POINTER, origins, PETSC_OWN_POINTER));
  PetscCall(PetscSFSetUp(exchange->sf));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With room for units of so many bytes. It keeps buffers that are on these devices already. */
PetscErrorCode MxpExchangeReserve(MxpExchange *exchange, MxpDevice *sender, MxpDevice *receiver, size_t unit)
{
  PetscBool direct = PETSC_FALSE;

  PetscFunctionBegin;
  if (exchange->sender == sender && exchange->receiver == receiver) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(ReleaseBuffers(exchange));
#if PetscDefined(HAVE_DEVICE)
  direct = use_gpu_aware_mpi;
#endif
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-mxp_device_ghosts", &direct, NULL));
#define HIDDEN_FROM_MPI(device) ((device)->separate && !(direct && (device)->family->native))
  PetscCall((HIDDEN_FROM_MPI(sender) ? MxpReservePinned : MxpReserve)(sender, (size_t)exchange->sends * unit, &exchange->send));
  PetscCall(MxpReserve(receiver, (size_t)exchange->receives * unit, &exchange->received));
  if (HIDDEN_FROM_MPI(receiver)) PetscCall(MxpReservePinned(receiver, exchange->received.bytes, &exchange->landing));
  exchange->sender   = sender;
  exchange->receiver = receiver;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static const MxpBuffer *Landing(const MxpExchange *exchange)
{
  return exchange->landing.data ? &exchange->landing : &exchange->received;
}

static PetscMemType PlaceOf(const MxpBuffer *buffer)
{
  return buffer->data && !buffer->pinned ? MxpMemTypeOf(buffer->device) : PETSC_MEMTYPE_HOST;
}

/* Waits for the kernels that fill the send buffer, and for those that read what came last time. */
PetscErrorCode MxpExchangeBegin(MxpExchange *exchange, MPI_Datatype unit, size_t bytes)
{
  const MxpBuffer *send = &exchange->send, *landing = Landing(exchange);

  PetscFunctionBegin;
  PetscCall(MxpDeviceWait(exchange->sender));
  if (exchange->receiver != exchange->sender) PetscCall(MxpDeviceWait(exchange->receiver));
  if (exchange->sender->gpu && send->pinned) PetscCall(PetscLogGpuToCpu((PetscLogDouble)exchange->sends * (PetscLogDouble)bytes));
  PetscCall(PetscSFBcastWithMemTypeBegin(exchange->sf, unit, PlaceOf(send), send->data, PlaceOf(landing), landing->data, MPI_REPLACE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpExchangeEnd(MxpExchange *exchange, MPI_Datatype unit, size_t bytes)
{
  PetscFunctionBegin;
  PetscCall(PetscSFBcastEnd(exchange->sf, unit, exchange->send.data, Landing(exchange)->data, MPI_REPLACE));
  if (exchange->landing.data) PetscCall(MxpUpload(exchange->receiver, exchange->received.data, exchange->landing.data, (size_t)exchange->receives * bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}
