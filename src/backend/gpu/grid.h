/* Grids that stay resident and stride through their work. */
#pragma once

#include <algorithm>
#include "reduce.h"
#include "../backend.h"

void GPU(FillMxpStreams)(MxpKernels *kernels);
void GPU(FillMxpVectors)(MxpKernels *kernels);

/* The runtime also keeps an error for the next query, where it would be blamed on a kernel. */
static inline int Report(GPU(Error_t) error)
{
  if (error) (void)GPU(GetLastError)();
  return error;
}

#define GPU_TRY(call) \
  do { \
    const int code = Report(call); \
    if (code) return code; \
  } while (0)

static GPU(Stream_t) StreamOf(const MxpQueue *queue)
{
  return (GPU(Stream_t))queue->stream;
}

namespace
{

/* A kernel that is launched early must call this before it touches memory. */
MXP_INLINE void WaitForEarlierKernels()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Sets the kernel up while the one before it ends, which saves over a microsecond. Only code for Hopper and later can wait for that one. */
template <auto Kernel, class Args> int LaunchEarly(const MxpQueue *queue, dim3 blocks, unsigned threads, const Args *args)
{
#if defined(__HIPCC__) || CUDART_VERSION < 12000
  Kernel<<<blocks, threads, 0, StreamOf(queue)>>>(*args, (Scratch *)queue->scratch);
  return GPU(GetLastError)();
#else
  static cudaFuncAttributes compiled;
  cudaLaunchAttribute       early       = {cudaLaunchAttributeProgrammaticStreamSerialization};
  void                     *arguments[] = {(void *)args, (void *)&queue->scratch};

  if (!compiled.ptxVersion) GPU_TRY(cudaFuncGetAttributes(&compiled, Kernel));
  early.val.programmaticStreamSerializationAllowed = 1;

  const cudaLaunchConfig_t config = {blocks, threads, 0, StreamOf(queue), &early, compiled.ptxVersion >= 90};
  return Report(cudaLaunchKernelExC(&config, (const void *)Kernel, arguments));
#endif
}

/* Launches so many times the blocks that the device holds at once, or fewer if there is less work. */
template <auto Kernel, bool Early = false, class Args> int LaunchResident(const MxpQueue *queue, int waves, int64_t work, const Args *args)
{
  static int resident;

  if (!resident) GPU_TRY(GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&resident, Kernel, MXP_TILE, 0));
  const int64_t blocks = std::clamp<int64_t>(work, 1, std::min(waves * resident * queue->processors, MAX_BLOCKS));
  if constexpr (Early) return LaunchEarly<Kernel>(queue, (unsigned)blocks, MXP_TILE, args);
  Kernel<<<(unsigned)blocks, MXP_TILE, 0, StreamOf(queue)>>>(*args, (Scratch *)queue->scratch);
  return GPU(GetLastError)();
}

constexpr int RESIDENT = 4;                      /* blocks on a multiprocessor. More would leave too few registers for loads in flight. */
constexpr int SPAN     = MXP_GROUP * MXP_STRIDE; /* elements that a block handles at once */

/* Calls body(g) on each of this thread's groups. So many adjacent threads do so together, even if that gives some a group past the end. */
template <int Packs, int Together = 1, class Body> MXP_INLINE void ForGroups(int64_t length, Body body)
{
  const int behind = threadIdx.x % Together, ahead = Together - 1 - behind;
  int64_t   first = (int64_t)blockIdx.x * Packs * MXP_TILE + threadIdx.x;

  for (; first + ahead + MxpSpanOfPacks(Packs) <= length; first += (int64_t)gridDim.x * Packs * MXP_TILE) body(MxpGroup{first, length, true});
  if (Packs > 1 && first - behind < length) body(MxpGroup{first, length, false});
}

} // namespace
