/* The grids that pack a matrix and multiply with it, and the backend as a whole. Compiled by both nvcc and hipcc. */
#include "products.h"
#include "runtime.h"

namespace
{

/* In a block. An item that uses shared memory has a block to itself. */
template <class Args> constexpr int THREADS                 = MXP_TILE;
template <> constexpr int           THREADS<MxpArrangeArgs> = 1;

#define DEFINE_ITEM(Name) \
  __global__ void __launch_bounds__(MXP_TILE, RESIDENT) Name##Kernel(GPU_ARGUMENTS Mxp##Name##Args a, int64_t count) \
  { \
    const int64_t i = (int64_t)blockIdx.x * THREADS<Mxp##Name##Args> + threadIdx.x; \
    if (i < count) Mxp##Name##Item(&a, i); \
  } \
  int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count) \
  { \
    if (count) Name##Kernel<<<(unsigned)MxpDivideUp(count, THREADS<Mxp##Name##Args>), THREADS<Mxp##Name##Args>, 0, StreamOf(queue)>>>(*args, count); \
    return GPU(GetLastError)(); \
  }
MXP_ITEM_KERNELS(DEFINE_ITEM)

} // namespace

void GPU_BACKEND(MxpBackend *backend)
{
  MxpKernels *kernels = &backend->kernels;

  backend->runtime = MxpRuntime{Count, Open, Close, Describe, Allocate, Release, Copy, Lock, Zero, Wait};
  kernels->Product = Product;
  MXP_ITEM_KERNELS(MXP_FILL_ITEM)
  GPU(FillMxpStreams)(kernels);
  GPU(FillMxpVectors)(kernels);
}
