/* The backends, and opening a device for one. */
#include <petscdevice.h>
#include "sys.h"

#if defined(MXP_HAVE_CUDA)
  #define FILL_CUDA MxpBackendCUDA
#else
  #define FILL_CUDA NULL
#endif
#if defined(MXP_HAVE_HIP)
  #define FILL_HIP MxpBackendHIP
#else
  #define FILL_HIP NULL
#endif

static struct {
  PetscReal limit; /* in MiB */
  PetscBool separate;
  PetscInt  height, simdBits;
} settings;

static void FillHost(MxpBackend *backend)
{
  MxpBackendHost(backend, (int)settings.simdBits);
}

/* On a PETSc without support for a GPU, its types extend the host types and solves are offloaded. */
#define NATIVE(NAME) (PetscDefined(HAVE_##NAME) && MXP_SHARES_GPU_DATA)
#define GPU_FAMILY(NAME, vec, mat) \
  { \
    #NAME, "mxp" vec, NATIVE(NAME) ? vec : VECSTANDARD, "mxp" mat, NATIVE(NAME) ? mat : MATAIJ, mat "mxp", FILL_##NAME, PETSC_DEVICE_##NAME, \
        (PetscBool)NATIVE(NAME) \
  }

const MxpFamily MxpFamilies[MXP_FAMILIES] = {
    {"CPU", VECMXP, VECSTANDARD, MATMXPAIJ, MATAIJ, "aijmxp", FillHost, PETSC_DEVICE_HOST, PETSC_FALSE},
    GPU_FAMILY(CUDA, "cuda", "aijcusparse"),
    GPU_FAMILY(HIP, "hip", "aijhipsparse"),
};

PetscLogEvent MXP_Pack, MXP_Mult, MXP_Vec, MXP_CGSteps, MXP_CGResidual, MXP_GMRESSteps, MXP_BCGSSteps, MXP_Residual, MXP_PCApply, MXP_CopyToGPU,
    MXP_CopyFromGPU;

static MxpDevice devices[MXP_FAMILIES];

#define USE_CPU_TYPES "To run on the CPU, use -vec_type " VECMXP " -mat_type " MATMXPAIJ

PetscErrorCode MxpSysInitialize(void)
{
  PetscClassId classid;

  PetscFunctionBegin;
  PetscCall(PetscClassIdRegister("Mixed Precision", &classid));
  PetscCall(PetscLogEventRegister("MXPPack", classid, &MXP_Pack));
  PetscCall(PetscLogEventRegister("MXPMult", classid, &MXP_Mult));
  PetscCall(PetscLogEventRegister("MXPVec", classid, &MXP_Vec));
  PetscCall(PetscLogEventRegister("MXPCGSteps", classid, &MXP_CGSteps));
  PetscCall(PetscLogEventRegister("MXPCGResidual", classid, &MXP_CGResidual));
  PetscCall(PetscLogEventRegister("MXPGMRESSteps", classid, &MXP_GMRESSteps));
  PetscCall(PetscLogEventRegister("MXPBCGSSteps", classid, &MXP_BCGSSteps));
  PetscCall(PetscLogEventRegister("MXPResidual", classid, &MXP_Residual));
  PetscCall(PetscLogEventRegister("MXPPCApply", classid, &MXP_PCApply));
  PetscCall(PetscLogEventRegister("MXPCopyToGPU", classid, &MXP_CopyToGPU));
  PetscCall(PetscLogEventRegister("MXPCopyFromGPU", classid, &MXP_CopyFromGPU));

  settings.limit    = 0;
  settings.separate = PETSC_FALSE;
  settings.height   = 32;
  settings.simdBits = 512;
  PetscOptionsBegin(PETSC_COMM_WORLD, NULL, "Mixed-precision (petsc-mxp " MXP_VERSION ") options", NULL);
  PetscCall(PetscOptionsBoundedReal("-mxp_memory_limit", "MiB that the plugin may allocate on a rank's device, or 0 for no limit", NULL, settings.limit,
                                    &settings.limit, NULL, 0));
  PetscCall(PetscOptionsRangeInt("-mxp_host_simd_bits", "The widest CPU kernels to use: 512 is AVX-512, 256 is AVX2 and 128 is portable C", NULL,
                                 settings.simdBits, &settings.simdBits, NULL, 128, 512));
  PetscCall(PetscOptionsBool("-mxp_host_separate", "For tests: copy data to and from the CPU backend as if it were a GPU", NULL, settings.separate,
                             &settings.separate, NULL));
  PetscCall(
      PetscOptionsInt("-mxp_host_slice_height", "For tests: rows in a slice on the CPU backend, 32 or 64", NULL, settings.height, &settings.height, NULL));
  PetscOptionsEnd();
  PetscCheck(settings.height == 32 || settings.height == 64, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE,
             "-mxp_host_slice_height is %" PetscInt_FMT ", and must be 32 or 64", settings.height);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpSysFinalize(void)
{
  PetscFunctionBegin;
  for (MxpDevice *device = devices; device < devices + MXP_FAMILIES; device++) {
    if (!device->family) continue;
    PetscCall(MxpRelease(&device->results));
    PetscCall(MxpRelease(&device->mailbox));
    MxpCall(device, device->backend.runtime.close(&device->queue));
    *device = (MxpDevice){0};
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's own device if it has one. Otherwise ranks take the devices in turn, as they do in PETSc. */
static PetscErrorCode ChooseGPU(const MxpFamily *family, int count, PetscInt *id)
{
  PetscFunctionBegin;
  if (PetscDefined(HAVE_DEVICE) && family->native) {
    PetscDeviceContext context;
    PetscDevice        device;

    PetscCall(PetscDeviceInitialize(family->petscDevice));
    PetscCall(PetscDeviceContextGetCurrentContext(&context));
    PetscCall(PetscDeviceContextGetDevice(context, &device));
    PetscCall(PetscDeviceGetDeviceId(device, id));
  } else *id = PetscGlobalRank % count;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Open(const MxpFamily *family, MxpDevice *device)
{
  MxpDevice opened = {.family = family, .gpu = (PetscBool)(family != &MxpFamilies[MXP_HOST])};
  PetscInt  id     = 0;
  int       count  = 0;

  PetscFunctionBegin;
  PetscCheck(family->fill, PETSC_COMM_SELF, PETSC_ERR_SUP_SYS, "The types %s and %s need the %s backend, and libpetscmxp was built without it. " USE_CPU_TYPES,
             family->vecType, family->matType, family->name);
  family->fill(&opened.backend);
  const int code = opened.backend.runtime.count(&count);
  PetscCheck(!code && count, PETSC_COMM_SELF, PETSC_ERR_GPU_RESOURCE, "The types %s and %s need a %s GPU, and there is none (%s). " USE_CPU_TYPES,
             family->vecType, family->matType, family->name, code ? opened.backend.runtime.describe(code) : "no devices");
  if (opened.gpu) PetscCall(ChooseGPU(family, count, &id));
  MxpCall(&opened, opened.backend.runtime.open(&opened.queue, (int)id));
  if (!opened.gpu) opened.queue.height = (int)settings.height;
  opened.separate = (PetscBool)(opened.gpu || settings.separate);
  opened.limit    = settings.limit > 0 ? (size_t)(settings.limit * 1048576) : SIZE_MAX;
  *device         = opened;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpDeviceGet(const MxpFamily *family, MxpDevice **device)
{
  PetscFunctionBegin;
  *device = &devices[family - MxpFamilies];
  if (!(*device)->family) PetscCall(Open(family, *device));
  PetscCall(MxpReserve(*device, MXP_RESULTS * sizeof(double), &(*device)->results));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Queues our work where PETSc now queues its own. */
PetscErrorCode MxpDeviceFollowStream(MxpDevice *device)
{
  PetscFunctionBegin;
  if (PetscDefined(HAVE_DEVICE) && device->family->native) {
    PetscDeviceContext context;
    void              *handle = NULL;

    PetscCall(PetscDeviceContextGetCurrentContext(&context));
    PetscCall(PetscDeviceContextGetStreamHandle(context, &handle));
    device->queue.stream = handle ? *(void **)handle : NULL;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpDeviceWait(MxpDevice *device)
{
  PetscFunctionBegin;
  PetscCall(MxpDeviceFollowStream(device));
  MxpCall(device, device->backend.runtime.wait(&device->queue));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Valid until the next call */
PetscErrorCode MxpDeviceGetMailbox(MxpDevice *device, size_t bytes, void *pointer)
{
  PetscFunctionBegin;
  if (device->mailbox.bytes < bytes) PetscCall(MxpReservePinned(device, 4096 + 2 * bytes, &device->mailbox));
  *(void **)pointer = device->mailbox.data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpLogFlops(const MxpDevice *device, PetscLogDouble flops)
{
  PetscFunctionBegin;
  if (device->family->native) PetscCall(PetscLogGpuFlops(flops));
  else PetscCall(PetscLogFlops(flops));
  PetscFunctionReturn(PETSC_SUCCESS);
}
