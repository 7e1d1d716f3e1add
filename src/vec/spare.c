/* The buffers that operations borrow for a moment. Work is queued in order, so one can be lent again while a kernel still uses it. */
#include "impl.h"

#define SPARES 4

static MxpBuffer spares[SPARES];

/* The smallest that is large enough */
PetscErrorCode MxpSpareGet(MxpDevice *device, size_t bytes, MxpBuffer *buffer)
{
  MxpBuffer *best = NULL;

  PetscFunctionBegin;
  *buffer = (MxpBuffer){0};
  for (MxpBuffer *spare = spares; spare < spares + SPARES; spare++) {
    if (spare->device == device && spare->bytes >= bytes && (!best || spare->bytes < best->bytes)) best = spare;
  }
  if (best) {
    *buffer = *best;
    *best   = (MxpBuffer){0};
  } else PetscCall(MxpReserve(device, bytes, buffer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* It takes the place of the smallest. */
PetscErrorCode MxpSpareRestore(MxpBuffer *buffer)
{
  MxpBuffer *least = spares;

  PetscFunctionBegin;
  if (!buffer->data) PetscFunctionReturn(PETSC_SUCCESS);
  if (buffer->device->separate && !buffer->device->gpu) memset(buffer->data, 0xff, buffer->bytes); /* as MxpReserve() does, for tests */
  for (MxpBuffer *spare = spares; spare < spares + SPARES; spare++) {
    if (spare->bytes < least->bytes) least = spare;
  }
  PetscCall(MxpRelease(least));
  *least  = *buffer;
  *buffer = (MxpBuffer){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpSparesRelease(void)
{
  PetscFunctionBegin;
  for (MxpBuffer *spare = spares; spare < spares + SPARES; spare++) PetscCall(MxpRelease(spare));
  PetscFunctionReturn(PETSC_SUCCESS);
}
