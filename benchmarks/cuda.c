#include "bench.h"

#if PetscDefined(HAVE_CUDA) && !PetscDefined(USE_64BIT_INDICES)
  #include <cuda_runtime_api.h>
  #include <cusparse.h>
  #include <petscdevice.h>
  #include <pthread.h>
  #include <stdatomic.h>

  #define Cuda(call) PetscCheck(!(call), PETSC_COMM_SELF, PETSC_ERR_GPU, "%s failed", #call)

static PetscBool InUse(void)
{
  return PetscDeviceInitialized(PETSC_DEVICE_CUDA);
}

/* A thread looks at the free memory every 2 ms, and so sees temporary arrays that live longer than that. */
static struct {
  pthread_t   thread;
  int         device;
  atomic_bool done;
  size_t      before, least;
} watch;

static void *Watch(void *unused)
{
  size_t available, total;

  while (!watch.done) {
    nanosleep(&(struct timespec){0, 2000000}, NULL);
    if (!cudaSetDevice(watch.device) && !cudaMemGetInfo(&available, &total)) watch.least = PetscMin(watch.least, available);
  }
  return NULL;
}

/* PETSc's vectors come from a pool that keeps what is freed, which must not count as in use before. */
PetscErrorCode CudaPeakBegin(void)
{
  cudaMemPool_t pool;
  size_t        total;
  double        unfinished;

  PetscFunctionBeginUser;
  PetscCall(CudaPeakEnd(&unfinished));
  if (!InUse()) PetscFunctionReturn(PETSC_SUCCESS);
  Cuda(cudaDeviceSynchronize());
  Cuda(cudaGetDevice(&watch.device));
  Cuda(cudaDeviceGetMemPool(&pool, watch.device));
  Cuda(cudaMemPoolTrimTo(pool, 0));
  Cuda(cudaMemGetInfo(&watch.before, &total));
  watch.least = watch.before;
  watch.done  = false;
  PetscCallExternal(pthread_create, &watch.thread, NULL, Watch, NULL);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode CudaPeakEnd(double *bytes)
{
  size_t available = 0, total;

  PetscFunctionBeginUser;
  if (watch.before) {
    watch.done = true;
    PetscCallExternal(pthread_join, watch.thread, NULL);
    Cuda(cudaMemGetInfo(&available, &total));
  }
  *bytes       = (double)(watch.before - PetscMin(watch.least, available));
  watch.before = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  cusparseHandle_t     handle;
  cusparseSpMatDescr_t A;
  cusparseDnVecDescr_t x, y;
  void                *work;
} Product;

static const float one = 1, zero = 0;

  #define PRODUCT_ARGUMENTS(p) (p)->handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, (p)->A, (p)->x, &zero, (p)->y, CUDA_R_32F, CUSPARSE_SPMV_CSR_ALG1

static PetscErrorCode Multiply(void *context)
{
  const Product *p = context;

  PetscFunctionBeginUser;
  Cuda(cusparseSpMV(PRODUCT_ARGUMENTS(p), p->work));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* cuSPARSE's CSR product with everything in fp32, on one rank */
PetscErrorCode CudaTimeSingle(Mat reference, double *seconds)
{
  const PetscInt *start, *column;
  PetscScalar    *values;
  PetscInt        n;
  PetscBool       sequential;
  float          *single;
  void           *device[5];
  Product         p;
  size_t          work;

  PetscFunctionBeginUser;
  *seconds = 0;
  PetscCall(PetscObjectTypeCompare((PetscObject)reference, MATSEQAIJ, &sequential));
  if (!sequential || !InUse()) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetSize(reference, &n, NULL));
  PetscCall(MatSeqAIJGetCSRAndMemType(reference, &start, &column, &values, NULL));
  PetscCall(PetscMalloc1(start[n], &single));
  for (PetscInt e = 0; e < start[n]; e++) single[e] = (float)values[e];

  /* The vectors take the first values, as any will do. */
  const void    *host[]  = {start, column, single, single, single};
  const PetscInt count[] = {n + 1, start[n], start[n], n, n};
  for (int i = 0; i < 5; i++) {
    Cuda(cudaMalloc(&device[i], (size_t)4 * count[i]));
    Cuda(cudaMemcpy(device[i], host[i], (size_t)4 * count[i], cudaMemcpyHostToDevice));
  }
  Cuda(cusparseCreate(&p.handle));
  Cuda(cusparseCreateCsr(&p.A, n, n, start[n], device[0], device[1], device[2], CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
  Cuda(cusparseCreateDnVec(&p.x, n, device[3], CUDA_R_32F));
  Cuda(cusparseCreateDnVec(&p.y, n, device[4], CUDA_R_32F));
  Cuda(cusparseSpMV_bufferSize(PRODUCT_ARGUMENTS(&p), &work));
  Cuda(cudaMalloc(&p.work, work));
  Cuda(cusparseSpMV_preprocess(PRODUCT_ARGUMENTS(&p), p.work));
  PetscCall(MeasureRepeated(Multiply, &p, seconds));
  Cuda(cusparseDestroySpMat(p.A));
  Cuda(cusparseDestroyDnVec(p.x));
  Cuda(cusparseDestroyDnVec(p.y));
  Cuda(cusparseDestroy(p.handle));
  Cuda(cudaFree(p.work));
  for (int i = 0; i < 5; i++) Cuda(cudaFree(device[i]));
  PetscCall(PetscFree(single));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#else

PetscErrorCode CudaPeakBegin(void)
{
  return PETSC_SUCCESS;
}

PetscErrorCode CudaPeakEnd(double *bytes)
{
  *bytes = 0;
  return PETSC_SUCCESS;
}

PetscErrorCode CudaTimeSingle(Mat reference, double *seconds)
{
  *seconds = 0;
  return PETSC_SUCCESS;
}

#endif
