/* petsc-mxp: mixed-precision vectors, matrices and solvers for PETSc. A program needs this header only to call the functions below. */
#pragma once

#include <petscksp.h>
#include <petscmxptypes.h>

#define VECMXP     "mxp"
#define VECMXPCUDA "mxpcuda"
#define VECMXPHIP  "mxphip"

#define MATMXPAIJ          "mxpaij"
#define MATMXPAIJCUSPARSE  "mxpaijcusparse"
#define MATMXPAIJHIPSPARSE "mxpaijhipsparse"

#define PCMXP     "mxp"
#define PCGAMGMXP "mxp"

PETSC_EXTERN const char *const MXPPrecisions[];

/*E
  VecMXPAccumulation - How dots, norms and sums are added up

  Values:
+ `VEC_MXP_ACCUMULATE_DOUBLE`   - in double
- `VEC_MXP_ACCUMULATE_EXTENDED` - in pairs of doubles, with exact products, on the backend and across ranks

  Level: intermediate

.seealso: `VecMXPSetAccumulation()`
E*/
typedef enum {
  VEC_MXP_ACCUMULATE_DOUBLE,
  VEC_MXP_ACCUMULATE_EXTENDED
} VecMXPAccumulation;
PETSC_EXTERN const char *const VecMXPAccumulations[];

/*S
  VecMXPStorage - The memory of a vector's local entries. Real i is `data[i] * 2^exponents[(offset + i) / MXP_SCALE_BLOCK]`.

  Fields:
+ precision - the format of `data`
. memtype   - where `data` and `exponents` are
. data      - the reals; a complex entry is two, the real part first
. exponents - from -1022 to 1023, or `NULL` if the vector has no scales: in double, in single, or around an array of the user's
- offset    - 0 but for a subvector, whose first and last blocks it may share with its neighbours

  Level: advanced

.seealso: `VecMXPGetStorage()`
S*/
typedef struct {
  MXPPrecision precision;
  PetscMemType memtype;
  void        *data;
  int16_t     *exponents;
  PetscInt     offset;
} VecMXPStorage;

/*S
  MatMXPInfo - What the packed operator of a matrix holds, over all ranks

  Fields:
+ type               - the plugin's type, or `NULL` if the matrix is not one of them; the other fields are then zero
. precision          - of the values that solvers read
. bytesPerEntry      - that a product with narrow vectors reads of the matrix, indices and padding included
. exactBytesPerEntry - that a product with fp64 vectors reads
. products           - formed by the plugin's kernels so far, in `MatMult()` and its kin or inside solvers
- packs              - how often this rank has packed the values

  Level: intermediate

.seealso: `MatMXPGetInfo()`
S*/
typedef struct {
  MatType      type;
  MXPPrecision precision;
  PetscReal    bytesPerEntry, exactBytesPerEntry;
  PetscCount   products, packs;
} MatMXPInfo;

/*S
  KSPMXPInfo - How the last solve ran

  Fields:
+ fused            - whether the plugin's own loop ran; if not, PETSc's did, in fp64
. vectors          - the precision of the solver's vectors at the end
. matrix           - the precision of the operator at the end
. preconditioner   - the narrowest precision of a preconditioner that the plugin held; `PCMXPGetInfo()` says more
. narrowIterations - iterations on vectors narrower than fp64
. replacements     - how often the residual was recomputed in fp64
. escalations      - how often the solve moved to a wider precision
- why              - the reason for the last choice of precision

  Level: intermediate

.seealso: `KSPMXPGetInfo()`
S*/
typedef struct {
  PetscBool    fused;
  MXPPrecision vectors, matrix, preconditioner;
  PetscInt     narrowIterations, replacements, escalations;
  const char  *why;
} KSPMXPInfo;

/*S
  PCMXPInfo - How a preconditioner was held in the last solve

  Fields:
+ fused        - whether the plugin held and applied it; if not, PETSc did, in fp64
. precision    - the narrowest of its levels
. bytes        - of the backend's memory that it takes, over all ranks
. applications - by the plugin's kernels so far
- why          - the reason for the choice

  Level: intermediate

.seealso: `PCMXPGetInfo()`
S*/
typedef struct {
  PetscBool    fused;
  MXPPrecision precision;
  PetscReal    bytes;
  PetscCount   applications;
  const char  *why;
} PCMXPInfo;

PETSC_EXTERN PetscErrorCode MXPInitializePackage(void);

PETSC_EXTERN PetscErrorCode VecMXPGetType(Vec, VecType *);
PETSC_EXTERN PetscErrorCode VecMXPSetPrecision(Vec, MXPPrecision);
PETSC_EXTERN PetscErrorCode VecMXPGetPrecision(Vec, MXPPrecision *);
PETSC_EXTERN PetscErrorCode VecMXPSetAccumulation(Vec, VecMXPAccumulation);
PETSC_EXTERN PetscErrorCode VecMXPGetAccumulation(Vec, VecMXPAccumulation *);
PETSC_EXTERN PetscErrorCode VecMXPSetCheckFinite(Vec, PetscBool);
PETSC_EXTERN PetscErrorCode VecMXPGetCheckFinite(Vec, PetscBool *);
PETSC_EXTERN PetscErrorCode VecMXPSetEmulatedBits(Vec, PetscInt);
PETSC_EXTERN PetscErrorCode VecMXPGetEmulatedBits(Vec, PetscInt *);
PETSC_EXTERN PetscErrorCode VecMXPCreateWithArray(MPI_Comm, VecType, MXPPrecision, PetscInt, PetscInt, PetscInt, void *, Vec *);
PETSC_EXTERN PetscErrorCode VecMXPGetStorage(Vec, VecMXPStorage *);
PETSC_EXTERN PetscErrorCode VecMXPRestoreStorage(Vec, VecMXPStorage *);
PETSC_EXTERN PetscErrorCode VecMXPGetStorageRead(Vec, VecMXPStorage *);
PETSC_EXTERN PetscErrorCode VecMXPRestoreStorageRead(Vec, VecMXPStorage *);
PETSC_EXTERN PetscErrorCode VecMXPWeightedDot(Vec, Vec, Vec, PetscScalar *);
PETSC_EXTERN PetscErrorCode VecMXPWeightedMDot(Vec, PetscInt, const Vec[], Vec, PetscScalar[]);
PETSC_EXTERN PetscErrorCode VecMXPNormDifference(Vec, Vec, NormType, PetscReal[]);

PETSC_EXTERN PetscErrorCode MatMXPSetPrecision(Mat, MXPPrecision);
PETSC_EXTERN PetscErrorCode MatMXPGetPrecision(Mat, MXPPrecision *);
PETSC_EXTERN PetscErrorCode MatMXPSetExact(Mat, PetscBool);
PETSC_EXTERN PetscErrorCode MatMXPGetExact(Mat, PetscBool *);
PETSC_EXTERN PetscErrorCode MatMXPSetEmulatedBits(Mat, PetscInt);
PETSC_EXTERN PetscErrorCode MatMXPGetEmulatedBits(Mat, PetscInt *);
PETSC_EXTERN PetscErrorCode MatMXPGetInfo(Mat, MatMXPInfo *);

PETSC_EXTERN PetscErrorCode KSPMXPSetPrecision(KSP, MXPPrecision);
PETSC_EXTERN PetscErrorCode KSPMXPGetPrecision(KSP, MXPPrecision *);
PETSC_EXTERN PetscErrorCode KSPMXPGetInfo(KSP, KSPMXPInfo *);

PETSC_EXTERN PetscErrorCode PCMXPSetPrecisions(PC, PetscInt, const MXPPrecision[]);
PETSC_EXTERN PetscErrorCode PCMXPGetPrecisions(PC, PetscInt *, const MXPPrecision *[]);
PETSC_EXTERN PetscErrorCode PCMXPGetInfo(PC, PCMXPInfo *);
PETSC_EXTERN PetscErrorCode PCMXPGetPC(PC, PC *);
