/* Values on their way from the kernels of one rank to those of others. */
#pragma once

#include <petscsf.h>
#include "sys.h"

typedef struct {
  PetscSF    sf;
  PetscInt   sends, receives; /* units */
  MxpDevice *sender, *receiver;
  MxpBuffer  send, received;
  MxpBuffer  landing; /* on the host, if MPI cannot write to the device */
} MxpExchange;

PETSC_INTERN PetscErrorCode MxpExchangeCreate(MPI_Comm, PetscInt, PetscInt, PetscSFNode[], MxpExchange *);
PETSC_INTERN PetscErrorCode MxpExchangeReserve(MxpExchange *, MxpDevice *, MxpDevice *, size_t);
PETSC_INTERN PetscErrorCode MxpExchangeBegin(MxpExchange *, MPI_Datatype, size_t);
PETSC_INTERN PetscErrorCode MxpExchangeEnd(MxpExchange *, MPI_Datatype, size_t);
PETSC_INTERN PetscErrorCode MxpExchangeDestroy(MxpExchange *);
