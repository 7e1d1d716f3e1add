/* Devices, memory and copies, for CUDA and HIP. */
#pragma once

#include "grid.h"

static int Count(int *devices)
{
  return Report(GPU(GetDeviceCount)(devices));
}

static int Open(MxpQueue *queue, int device)
{
  *queue = MxpQueue{};
  GPU_TRY(GPU(SetDevice)(device));
  GPU_TRY(GPU(DeviceGetAttribute)(&queue->height, GPU_WARP_SIZE, device));
  GPU_TRY(GPU(DeviceGetAttribute)(&queue->processors, GPU_PROCESSOR_COUNT, device));
  GPU_TRY(GPU(Malloc)(&queue->scratch, sizeof(Scratch)));
  GPU_TRY(GPU(Memset)(queue->scratch, 0, sizeof(Scratch)));
  return Report(GPU(DeviceSynchronize)());
}

static int Close(MxpQueue *queue)
{
  return Report(GPU(Free)(queue->scratch));
}

static const char *Describe(int code)
{
  return GPU(GetErrorString)((GPU(Error_t))code);
}

static int Allocate(void **data, size_t bytes, bool pinned)
{
  return Report(pinned ? GPU_PIN(data, bytes) : GPU(Malloc)(data, bytes));
}

static int Release(void *data, bool pinned)
{
  return Report(pinned ? GPU_UNPIN(data) : GPU(Free)(data));
}

static int Copy(const MxpQueue *queue, void *to, const void *from, size_t bytes)
{
  return Report(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), StreamOf(queue)));
}

static int Lock(const void *host, size_t bytes, bool locked)
{
  return Report(locked ? GPU(HostRegister)((void *)host, bytes, 0) : GPU(HostUnregister)((void *)host));
}

static int Zero(const MxpQueue *queue, void *data, size_t bytes)
{
  return Report(GPU(MemsetAsync)(data, 0, bytes, StreamOf(queue)));
}

static int Wait(const MxpQueue *queue)
{
  return Report(GPU(StreamSynchronize)(StreamOf(queue)));
}
