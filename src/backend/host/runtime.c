/* The host backend: plain memory, and the widest kernels that the processor can run. */
#include <stdlib.h>
#include <sys/mman.h>
#include "host.h"

MxpFillKernels MxpFill_matrix_portable, MxpFill_matrix_avx2, MxpFill_matrix_avx512, MxpFill_streams_portable, MxpFill_streams_avx2, MxpFill_streams_avx512;
MxpFillKernels MxpFill_vectors_portable, MxpFill_vectors_avx2, MxpFill_vectors_avx512;

#define FILL(isa) (MxpFill_matrix_##isa(&backend->kernels), MxpFill_streams_##isa(&backend->kernels), MxpFill_vectors_##isa(&backend->kernels))

static int Count(int *devices)
{
  *devices = 1;
  return 0;
}

static int Open(MxpQueue *queue, int device)
{
  *queue = (MxpQueue){.height = 32, .processors = 1};
  return 0;
}

static int Close(MxpQueue *queue)
{
  return 0;
}

static const char *Describe(int code)
{
  return strerror(code);
}

/* Huge pages spare scattered reads their misses in the TLB, and packing its page faults. They are only a hint. */
static int Allocate(void **data, size_t bytes, bool pinned)
{
  const bool large = bytes >= 2 << 20;
  const int  code  = posix_memalign(data, large ? 4096 : 64, bytes);

  if (!code && large) (void)madvise(*data, bytes, MADV_HUGEPAGE);
  return code;
}

static int Release(void *data, bool pinned)
{
  free(data);
  return 0;
}

static int Copy(const MxpQueue *queue, void *to, const void *from, size_t bytes)
{
  memcpy(to, from, bytes);
  return 0;
}

static int Zero(const MxpQueue *queue, void *data, size_t bytes)
{
  memset(data, 0, bytes);
  return 0;
}

static int Wait(const MxpQueue *queue)
{
  return 0;
}

/* With kernels whose SIMD registers have at most so many bits */
void MxpBackendHost(MxpBackend *backend, int bits)
{
  backend->runtime = (MxpRuntime){Count, Open, Close, Describe, Allocate, Release, Copy, NULL, Zero, Wait};
  FILL(portable);
#if defined(MXP_HAVE_avx2)
  if (bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) FILL(avx2);
#endif
#if defined(MXP_HAVE_avx512)
  if (bits >= 512 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) FILL(avx512);
#endif
}
