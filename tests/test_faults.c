/* Memory runs out at each allocation in turn, and is all given back. The backend's allocator is replaced by one that counts and refuses. */
#include <errno.h>
#include "../src/mat/mat.h"
#include "system.h"

static MxpDevice *device;
static MxpRuntime real;
static int64_t    live, requests;
static int64_t    first = INT64_MAX, last; /* requests that are refused */
static PetscBool  hostToo;                 /* pinned memory is refused too */

static int Allocate(void **data, size_t bytes, bool pinned)
{
  if (!pinned || hostToo) {
    requests++;
    /* A real refusal, with all that the runtime remembers of one */
    if (requests >= first && requests <= last) return device->gpu ? real.allocate(data, (size_t)1 << 50, false) : ENOMEM;
  }
  live++;
  return real.allocate(data, bytes, pinned);
}

static int Release(void *data, bool pinned)
{
  live--;
  return real.release(data, pinned);
}

static PetscErrorCode Intercept(void)
{
  Mat      A;
  Mat_MXP *mxp;

  PetscFunctionBeginUser;
  if (device) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(TestProblem("diffusion7", 1e-5, NULL, &A));
  PetscCall(PetscObjectContainerQuery((PetscObject)A, "Mat_MXP", &mxp));
  device                           = mxp->home;
  real                             = device->backend.runtime;
  device->backend.runtime.allocate = Allocate;
  device->backend.runtime.release  = Release;
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On one rank only, counted from now */
static void Refuse(int rank, int64_t from, int64_t to)
{
  requests = 0;
  first    = TestRank == rank ? from : INT64_MAX;
  last     = to;
}

/* The device keeps its mailbox until the end. */
static int64_t Held(void)
{
  return live - (device->mailbox.data != NULL);
}

/* Each kind of layout, of fused loop and of preconditioner */
static const struct {
  const char *problem;
  PetscReal   scale;
  const char *options;
} scenes[] = {
    {"diffusion7", 1.3e-5, "-pc_type jacobi -ksp_mxp_precision half"},
    {"powerlaw", 1e-4, "-ksp_type bcgs -pc_type jacobi -ksp_mxp_precision single"},
    {"cloud", 1e-4, "-ksp_type gmres -ksp_gmres_restart 6 -pc_type bjacobi -ksp_mxp_precision half -pc_mxp_precision single"},
    {"elasticity", 1.3e-4, "-pc_type pbjacobi -ksp_mxp_precision single -pc_mxp_precision single"},
    {"diffusion7", 2e-5, "-pc_type gamg -pc_gamg_coarse_eq_limit 80 -ksp_mxp_precision single -pc_mxp_precision single"},
    {NULL, 0, "-pc_type mg -pc_mg_levels 3 -pc_mg_galerkin both -mg_levels_pc_type jacobi -ksp_mxp_precision single -pc_mxp_precision half,single"},
};

/* With complex values, GAMG's cycle is not Hermitian. */
static const char *MethodFor(size_t scene)
{
  return !REAL_SCALARS && strstr(scenes[scene].options, "gamg") ? "-ksp_type gmres" : "";
}

static PetscErrorCode Create(size_t scene, System *system)
{
  PetscFunctionBeginUser;
  if (scenes[scene].problem) PetscCall(SystemCreateProblem(scenes[scene].problem, scenes[scene].scale, system));
  else PetscCall(SystemCreateOnGrid(13, 1, system));
  PetscCall(SystemSetOptions(system, "-ksp_rtol 1e-6 %s %s", MethodFor(scene), scenes[scene].options));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckSolution(const System *system)
{
  const Side *ours = &system->ours;
  KSPMXPInfo  info;
  PetscReal   residual;

  PetscFunctionBeginUser;
  PetscCall(KSPMXPGetInfo(ours->ksp, &info));
  PetscCall(TestResidual(system->stock.A, ours->ksp, ours->b, ours->x, &residual));
  Expect(info.narrowIterations && residual <= 1e-6, "%s: the residual is %g, with allocation %d refused", system->text, residual, (int)first);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Destroy(System *system)
{
  const int64_t refused = first;

  PetscFunctionBeginUser;
  Refuse(-1, 0, 0);
  PetscCall(SystemDestroy(system));
  Expect(!Held() && device->used == device->results.bytes, "%s: %d buffers are left after allocation %d was refused", system->text, (int)Held(), (int)refused);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CountRequests(size_t scene, int rank, int64_t *count)
{
  System system;

  PetscFunctionBeginUser;
  PetscCall(Intercept());
  for (int i = 0; i < 2; i++) { /* the first makes the mailbox */
    PetscCall(Create(scene, &system));
    Refuse(-1, 0, 0);
    PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
    *count = requests;
    PetscCall(SystemDestroy(&system));
  }
  PetscCallMPI(MPI_Bcast(count, 1, MPI_INT64_T, rank, PETSC_COMM_WORLD));
  Expect(*count >= (REAL_SCALARS ? 8 : 7), "%s allocates only %d times", scenes[scene].options, (int)*count);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A GPU that is full, for one request or from then on, costs only time. */
static PetscErrorCode FullDevice(void)
{
  const int rank = TestRanks / 2;

  PetscFunctionBeginUser;
  PetscCall(Intercept());
  for (size_t scene = 0; scene < PETSC_STATIC_ARRAY_LENGTH(scenes) && device->separate; scene++) {
    int64_t count;

    PetscCall(CountRequests(scene, rank, &count));
    for (int64_t i = 1; i <= count; i++) {
      System system;

      PetscCall(Create(scene, &system));
      Refuse(rank, i, i % 2 ? INT64_MAX : i);
      PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
      Expect(requests >= i || TestRank != rank, "%s: allocation %d was asked for", system.text, (int)i);
      PetscCall(CheckSolution(&system));
      PetscCall(Destroy(&system));
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the host full too, the solve ends in an error, and the system is intact. PETSc's errors leak. Several ranks end the job. */
static PetscErrorCode FullHost(void)
{
  PetscFunctionBeginUser;
  hostToo = PETSC_TRUE;
  for (size_t scene = 0; scene < PETSC_STATIC_ARRAY_LENGTH(scenes); scene++) {
    int64_t count;

    PetscCall(CountRequests(scene, TestRanks - 1, &count));
    for (int64_t i = 1; i <= count; i++) {
      System system;
      Side  *ours = &system.ours;

      PetscCall(Create(scene, &system));
      Refuse(TestRanks - 1, i, INT64_MAX);
      ExpectError(KSPSolve(ours->ksp, ours->b, ours->x), "Out of");
      last = 0;
      PetscCall(ProblemFill(ours->b, 0)); /* it is not left locked */
      ours->ksp = NULL;                   /* PETSc's preconditioners do not survive an error within them */
      PetscCall(SystemSetOptions(&system, "-ksp_rtol 1e-6 %s %s", MethodFor(scene), scenes[scene].options));
      PetscCall(KSPSolve(ours->ksp, ours->b, ours->x));
      PetscCall(CheckSolution(&system));
      PetscCall(SystemDestroy(&system));
    }
  }
  hostToo = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A vector that cannot be made narrow, or be multiplied, keeps its values. */
static PetscErrorCode FullForVectors(void)
{
  System    system;
  Side     *ours = &system.ours;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(Intercept());
  PetscCall(Create(0, &system));
  hostToo = PETSC_TRUE;
  for (int step = 0; step < 3; step++) {
    PetscErrorCode code     = PETSC_SUCCESS;
    int64_t        failures = 0;

    do {
      Refuse(0, failures + 1, INT64_MAX);
      PetscCall(PetscPushErrorHandler(TestRecordError, NULL));
      code = step == 0 ? VecMXPSetPrecision(ours->b, MXP_PRECISION_SINGLE) : (step == 1 ? MatMult : MatMultTranspose)(ours->A, ours->b, ours->x);
      PetscCall(PetscPopErrorHandler());
      Refuse(-1, 0, 0);
      Expect(!code || strstr(TestLastError, "Out of"), "the error is: %s", TestLastError);
      PetscCall(TestDistance(ours->b, system.stock.b, &error));
      Expect(error < 1e-7, "the vector is off by %g", error);
      if (code && step) PetscCall(VecLockReadPop(ours->b)); /* PETSc's own lock */
      failures += code != PETSC_SUCCESS;
    } while (code);
    if (step == 2) PetscCall(MatTranspose(system.stock.A, MAT_INPLACE_MATRIX, &system.stock.A));
    PetscCall(TestProductError(system.stock.A, 1, ours->b, NULL, ours->x, &error));
    Expect(failures && (!step || error < 1e-14), "step %d is off by %g after %d failures", step, error, (int)failures);
  }
  hostToo = PETSC_FALSE;
  PetscCall(Destroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc counts its own memory under -malloc_dump. */
static PetscErrorCode Cycles(void)
{
  const size_t   count   = PETSC_STATIC_ARRAY_LENGTH(scenes);
  PetscLogDouble settled = 0, used;

  PetscFunctionBeginUser;
  PetscCall(Intercept());
  for (size_t cycle = 0; cycle < 1000; cycle++) {
    System system;

    PetscCall(Create(cycle % count, &system));
    PetscCall(KSPSolve(system.ours.ksp, system.ours.b, system.ours.x));
    PetscCall(Destroy(&system));
    PetscCall(PetscMallocGetCurrentUsage(&used));
    if (cycle == 2 * count) settled = used;
  }
  Expect(settled > 0 && used <= settled, "memory grew from %g to %g bytes", settled, used);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Several ranks end the job. */
static PetscErrorCode TooManyColumns(void)
{
  Mat        A;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(MatCreateSeqAIJ(PETSC_COMM_SELF, 2, INT32_MAX - 1, 1, NULL, &A));
  PetscCall(TestSetEntry(A, 1, INT32_MAX - 2, 3));
  PetscCall(MatSetFromOptions(A));
  ExpectError(MatMXPGetInfo(A, &info), "has 2147483646 columns, and petsc-mxp can index at most 2130706431");
  PetscCall(MatDestroy(&A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(FullDevice), CASE(FullForVectors), CASE(Cycles), CASE(FullHost), CASE(TooManyColumns), {NULL}};
