/* Buffers in a device's memory, and moving data in and out of them. */
#include "sys.h"

/* From this size on, pinning host memory for a copy costs less than the driver's detour through its own buffers. */
#define LOCK_BYTES (8 << 20)

#define MEBIBYTE 1048576.0

PetscErrorCode MxpRelease(MxpBuffer *buffer)
{
  MxpDevice *device = buffer->device;

  PetscFunctionBegin;
  if (buffer->data) {
    MxpCall(device, device->backend.runtime.release(buffer->data, buffer->pinned || buffer->spilled));
    if (!buffer->pinned && !buffer->spilled) device->used -= buffer->bytes;
  }
  *buffer = (MxpBuffer){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Gives NULL, or why it failed. */
static const char *Allocate(MxpDevice *device, size_t bytes, PetscBool pinned, void **data)
{
  if (!pinned && bytes > device->limit - device->used) return "over -mxp_memory_limit";

  const int code = device->backend.runtime.allocate(data, bytes, pinned);
  if (!code && !pinned) device->used += bytes;
  return code ? device->backend.runtime.describe(code) : NULL;
}

/* What a GPU has no room for goes to the host, where its kernels can reach it. That concerns no other rank, so all stay in step. */
static PetscErrorCode Reserve(MxpDevice *device, size_t bytes, PetscBool pinned, MxpBuffer *buffer)
{
  void *data = NULL;
  char  lack[256];

  PetscFunctionBegin;
  if (buffer->device == device && buffer->bytes == bytes && buffer->pinned == pinned) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpRelease(buffer));
  if (!bytes) PetscFunctionReturn(PETSC_SUCCESS);

  const char *cause = Allocate(device, bytes, pinned, &data);
  if (cause) {
    (void)snprintf(lack, sizeof(lack), "Out of %s%s memory: petsc-mxp holds %.5g MiB and cannot get %.5g MiB more (%s)", pinned ? "pinned " : "",
                   device->family->name, (double)device->used / MEBIBYTE, (double)bytes / MEBIBYTE, cause);
    if (pinned || !device->separate || Allocate(device, bytes, PETSC_TRUE, &data)) PetscFunctionReturn(MxpFailAlone(PETSC_ERR_GPU_RESOURCE, lack));
    if (!device->spilled)
      (void)fprintf(PETSC_STDERR, "[%d] WARNING! %s. What does not fit is kept in the host's memory, which is much slower.\n", PetscGlobalRank, lack);
    device->spilled = PETSC_TRUE;
  }
  *buffer = (MxpBuffer){data, bytes, device, pinned, (PetscBool)(cause != NULL)};
  /* NaN in every format, so that tests without a GPU see a read of memory that nothing wrote */
  if (device->separate && !device->gpu) memset(data, 0xff, bytes);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpReserve(MxpDevice *device, size_t bytes, MxpBuffer *buffer)
{
  return Reserve(device, bytes, PETSC_FALSE, buffer);
}

PetscErrorCode MxpReservePinned(MxpDevice *device, size_t bytes, MxpBuffer *buffer)
{
  return Reserve(device, bytes, PETSC_TRUE, buffer);
}

PetscErrorCode MxpZero(MxpBuffer *buffer)
{
  PetscFunctionBegin;
  if (!buffer->bytes) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDeviceFollowStream(buffer->device));
  MxpCall(buffer->device, buffer->device->backend.runtime.zero(&buffer->device->queue, buffer->data, buffer->bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Pins host memory if that pays, and gives the bytes that it pinned. The memory may be pinned already, or read-only. */
size_t MxpLock(MxpDevice *device, const void *host, size_t bytes)
{
  const MxpRuntime *runtime = &device->backend.runtime;

  return runtime->lock && bytes >= LOCK_BYTES && !runtime->lock(host, bytes, true) ? bytes : 0;
}

PetscErrorCode MxpUnlock(MxpDevice *device, const void *host, size_t locked)
{
  PetscFunctionBegin;
  if (!locked) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDeviceWait(device));
  MxpCall(device, device->backend.runtime.lock(host, locked, false));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Copy(MxpDevice *device, PetscBool up, void *to, const void *from, size_t bytes)
{
  const PetscLogEvent event   = up ? MXP_CopyToGPU : MXP_CopyFromGPU;
  const MxpRuntime   *runtime = &device->backend.runtime;
  const void         *host    = up ? from : to;

  PetscFunctionBegin;
  if (!bytes) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpDeviceFollowStream(device));
  if (device->separate) PetscCall(PetscLogEventBegin(event, 0, 0, 0, 0));

  const size_t locked = MxpLock(device, host, bytes);
  MxpCall(device, runtime->copy(&device->queue, to, from, bytes));
  if (!up) PetscCall(MxpDeviceWait(device));
  PetscCall(MxpUnlock(device, host, locked));
  if (device->gpu && up) PetscCall(PetscLogCpuToGpu((PetscLogDouble)bytes));
  if (device->gpu && !up) PetscCall(PetscLogGpuToCpu((PetscLogDouble)bytes));
  if (device->separate) PetscCall(PetscLogEventEnd(event, 0, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A source in pinned memory must stay as it is until the next wait. */
PetscErrorCode MxpUpload(MxpDevice *device, void *to, const void *from, size_t bytes)
{
  return Copy(device, PETSC_TRUE, to, from, bytes);
}

/* Waits for the data. */
PetscErrorCode MxpDownload(MxpDevice *device, void *to, const void *from, size_t bytes)
{
  return Copy(device, PETSC_FALSE, to, from, bytes);
}

PetscErrorCode MxpUploadNew(MxpDevice *device, const void *from, size_t bytes, MxpBuffer *buffer)
{
  PetscFunctionBegin;
  PetscCall(MxpReserve(device, bytes, buffer));
  PetscCall(MxpUpload(device, buffer->data, from, bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lets kernels read host data: in place if they can, else through a copy in the buffer, which grows as needed. */
PetscErrorCode MxpShare(MxpDevice *device, const void *host, size_t bytes, MxpBuffer *buffer, const void **shared)
{
  PetscFunctionBegin;
  *shared = host;
  if (device->separate) {
    if (buffer->device != device || buffer->bytes < bytes) PetscCall(MxpReserve(device, bytes, buffer));
    PetscCall(MxpUpload(device, buffer->data, host, bytes));
    *shared = buffer->data;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpMeasure(MxpDevice *device, int64_t length, MxpArray x, MxpArray y, MxpMeasures *measures)
{
  const MxpMeasureArgs args = {{length, MXP_PRECISION_DOUBLE, device->results.data}, x, y};

  PetscFunctionBegin;
  MxpLaunch(device, Measure, &args);
  PetscCall(MxpDownload(device, measures, device->results.data, sizeof(*measures)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpScaleCopy(MxpDevice *device, int64_t length, double scale, MxpArray from, MxpArray to)
{
  const MxpCombineArgs args = {.stream = {length}, .out = to, .shift = -0.0, .terms = 1, .coefficient = {scale}, .term = {from}};

  PetscFunctionBegin;
  MxpLaunch(device, Combine, &args);
  PetscFunctionReturn(PETSC_SUCCESS);
}
