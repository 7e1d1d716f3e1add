/* Devices, their memory and their kernels, with PETSc's errors and logging. */
#pragma once

#include <petsc/private/isimpl.h>
#include <petscdevicetypes.h>
#include <petscmxp.h>
#include "../backend/backend.h"

_Static_assert(sizeof(PetscScalar) == sizeof(MxpScalar), "The kernels' scalars must be PETSc's");

typedef enum {
  MXP_HOST,
  MXP_CUDA,
  MXP_HIP,
  MXP_FAMILIES
} MxpFamilyId;

/* A backend, and the names of the types that run on it */
typedef struct {
  const char *name;
  VecType     vecType, stockVecType;
  MatType     matType, stockMatType;
  MatType     aijMatType;     /* another name for matType. PETSc keeps a matrix's data, and a DM's type, only under a name that begins with "aij". */
  void (*fill)(MxpBackend *); /* NULL if the library was built without it */
  PetscDeviceType petscDevice;
  PetscBool       native; /* PETSc itself keeps data on this kind of GPU */
} MxpFamily;

PETSC_INTERN const MxpFamily MxpFamilies[MXP_FAMILIES];

typedef struct MxpDevice MxpDevice;

typedef struct {
  void      *data;
  size_t     bytes;
  MxpDevice *device;
  PetscBool  pinned;
  PetscBool  spilled; /* it is on the host only because the device was full */
} MxpBuffer;

struct MxpDevice {
  const MxpFamily *family;
  MxpBackend       backend;
  MxpQueue         queue;
  PetscBool        gpu;
  PetscBool        separate; /* its kernels cannot use ordinary host memory */
  PetscBool        spilled;  /* it has been full, and the user has been told */
  size_t           used, limit;
  MxpBuffer        results; /* MXP_RESULTS doubles, for a reduction that is read at once */
  MxpBuffer        mailbox; /* pinned, for any number of sums that the host reads after a wait */
};

#define MXP_RESULTS (MXP_SUMS + 1)

PETSC_INTERN PetscLogEvent MXP_Pack, MXP_Mult, MXP_Vec, MXP_CGSteps, MXP_CGResidual, MXP_GMRESSteps, MXP_BCGSSteps, MXP_Residual, MXP_PCApply, MXP_CopyToGPU,
    MXP_CopyFromGPU;

PETSC_INTERN PetscErrorCode MxpSysInitialize(void);
PETSC_INTERN PetscErrorCode MxpSysFinalize(void);
PETSC_INTERN PetscErrorCode MxpDeviceGet(const MxpFamily *, MxpDevice **);
PETSC_INTERN PetscErrorCode MxpDeviceFollowStream(MxpDevice *);
PETSC_INTERN PetscErrorCode MxpDeviceWait(MxpDevice *);
PETSC_INTERN PetscErrorCode MxpDeviceGetMailbox(MxpDevice *, size_t, void *);
PETSC_INTERN PetscErrorCode MxpLogFlops(const MxpDevice *, PetscLogDouble);

/* Reserving keeps a buffer that already has the size. Otherwise its contents are lost, and on failure it is empty. */
PETSC_INTERN PetscErrorCode MxpReserve(MxpDevice *, size_t, MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpReservePinned(MxpDevice *, size_t, MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpRelease(MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpZero(MxpBuffer *);
PETSC_INTERN size_t         MxpLock(MxpDevice *, const void *, size_t);
PETSC_INTERN PetscErrorCode MxpUnlock(MxpDevice *, const void *, size_t);
PETSC_INTERN PetscErrorCode MxpUpload(MxpDevice *, void *, const void *, size_t);
PETSC_INTERN PetscErrorCode MxpDownload(MxpDevice *, void *, const void *, size_t);
PETSC_INTERN PetscErrorCode MxpUploadNew(MxpDevice *, const void *, size_t, MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpShare(MxpDevice *, const void *, size_t, MxpBuffer *, const void **);
PETSC_INTERN PetscErrorCode MxpMeasure(MxpDevice *, int64_t, MxpArray, MxpArray, MxpMeasures *);
PETSC_INTERN PetscErrorCode MxpScaleCopy(MxpDevice *, int64_t, double, MxpArray, MxpArray);

PETSC_INTERN PetscErrorCode MxpOptionsPrecision(PetscOptionItems, const char[], const char[], const char[], MXPPrecision *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpParsePrecision(const char[], const char[], MXPPrecision *);
PETSC_INTERN PetscErrorCode MxpCheckPrecision(PetscObject, MXPPrecision);
PETSC_INTERN PetscErrorCode MxpCheckEmulatedBits(PetscObject, PetscInt);
PETSC_INTERN PetscErrorCode MxpViewerIsInfo(PetscViewer, PetscBool *);

#define MxpCall(device, call) \
  do { \
    const int mxp_code = (call); \
    PetscCheck(!mxp_code, PETSC_COMM_SELF, PETSC_ERR_GPU, "%s error %d: %s", (device)->family->name, mxp_code, (device)->backend.runtime.describe(mxp_code)); \
  } while (0)

#define MxpLaunch(device, Kernel, ...) \
  do { \
    PetscCall(MxpDeviceFollowStream(device)); \
    if ((device)->family->native) PetscCall(PetscLogGpuTimeBegin()); \
    MxpCall(device, (device)->backend.kernels.Kernel(&(device)->queue, __VA_ARGS__)); \
    if ((device)->family->native) PetscCall(PetscLogGpuTimeEnd()); \
  } while (0)

/* Puts our function in an operation table, and what was there in stock. */
#define MxpHook(ops, stock, operation, function) \
  do { \
    if ((ops)->operation != (function)) (stock)->operation = (ops)->operation; \
    (ops)->operation = (function); \
  } while (0)

/* For an error that one rank can meet alone. If the program caught it, as Python does, the other ranks would wait for ever. */
static inline PetscErrorCode MxpFailAlone(PetscErrorCode code, const char message[])
{
  PetscFunctionBegin;
  PetscCheck(PetscGlobalSize > 1, PETSC_COMM_SELF, code, "%s", message);
  (void)fprintf(PETSC_STDERR, "[%d] ERROR! %s. The other ranks cannot go on without this one, so the job ends.\n", PetscGlobalRank, message);
  PETSCABORT(PETSC_COMM_WORLD, code);
  PetscFunctionReturn(code);
}

static inline PetscMemType MxpMemTypeOf(const MxpDevice *device)
{
  return !device->gpu ? PETSC_MEMTYPE_HOST : device->family == &MxpFamilies[MXP_CUDA] ? PETSC_MEMTYPE_CUDA : PETSC_MEMTYPE_HIP;
}

static inline PetscBool MxpIsType(const void *object, const char type[])
{
  return (PetscBool)(((PetscObject)object)->type_name && !strcmp(((PetscObject)object)->type_name, type));
}

/* The one below a number, times 2^shift, or 1 if there is none */
static inline double MxpPowerOfTwo(double near, int shift)
{
  return near > 0 && isfinite(near) ? ldexp(1, PetscClipInterval(ilogb(near) + shift, -1000, 1000)) : 1;
}

/* Kernels take a vector's local part as so many reals. */
static inline int64_t MxpLength(PetscLayout map)
{
  return (int64_t)MXP_PARTS * map->n;
}

static inline MxpScalar MxpFromPetsc(PetscScalar value)
{
  MxpScalar scalar;

  memcpy(&scalar, &value, sizeof(scalar));
  return scalar;
}

static inline PetscScalar MxpToPetsc(MxpScalar scalar)
{
  PetscScalar value;

  memcpy(&value, &scalar, sizeof(value));
  return value;
}

static inline MxpArray MxpDoubles(const void *data)
{
  return (MxpArray){(void *)data, MXP_PRECISION_DOUBLE};
}

#define MXP_NO_ARRAY MxpDoubles(NULL)
