#include "bench.h"

static VecType vecType;
static Vec     fence; /* a few entries on the device: their sum waits for all work before it, on all ranks */

/* Auto stands for the stock type that the plugin's extends. */
PetscErrorCode MeasureCreateVec(MPI_Comm comm, PetscInt local, MXPPrecision precision, Vec *v)
{
  VecType type = vecType;
  Vec     ours = NULL;

  PetscFunctionBeginUser;
  if (precision == MXP_PRECISION_AUTO) {
    PetscCall(MeasureCreateVec(comm, 0, MXP_PRECISION_DOUBLE, &ours));
    PetscCall(VecGetType(ours, &type));
  }
  PetscCall(VecCreate(comm, v));
  PetscCall(VecSetSizes(*v, local, PETSC_DETERMINE));
  PetscCall(VecSetType(*v, type));
  PetscCall(VecMXPSetPrecision(*v, precision));
  PetscCall(VecDestroy(&ours));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MeasureBegin(VecType type)
{
  vecType = type;
  return MeasureCreateVec(PETSC_COMM_WORLD, 1, MXP_PRECISION_SINGLE, &fence);
}

PetscErrorCode MeasureEnd(void)
{
  return VecDestroy(&fence);
}

static PetscErrorCode Time(PetscErrorCode (*call)(void *), void *context, int calls, double *seconds)
{
  PetscScalar sum;

  PetscFunctionBeginUser;
  PetscCall(VecSum(fence, &sum));

  const double start = MPI_Wtime();
  for (int i = 0; i < calls; i++) PetscCall(call(context));
  PetscCall(VecSum(fence, &sum));
  *seconds = (MPI_Wtime() - start) / calls;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, seconds, 1, MPI_DOUBLE, MPI_MAX, PETSC_COMM_WORLD));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* After a call to warm up, the best of three rounds that each last about 20 ms */
PetscErrorCode MeasureRepeated(PetscErrorCode (*call)(void *), void *context, double *seconds)
{
  double round;

  PetscFunctionBeginUser;
  PetscCall(call(context));
  PetscCall(Time(call, context, 1, seconds));

  const int calls = (int)PetscMin(0.02 / *seconds + 1, 200);
  for (int i = 0; i < 3; i++) {
    PetscCall(Time(call, context, calls, &round));
    *seconds = PetscMin(*seconds, round);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  Mat A, block, blockProduct;
  Vec b, x;
  KSP ksp;
} Operands;

#define DEFINE_CALL(Name, call) \
  static PetscErrorCode Name(void *context) \
  { \
    Operands *o = context; \
    return call; \
  }
DEFINE_CALL(Copy, VecCopy(o->b, o->x))
DEFINE_CALL(Solve, KSPSolve(o->ksp, o->b, o->x))
DEFINE_CALL(Multiply, MatMult(o->A, o->b, o->x))
DEFINE_CALL(MultiplyTranspose, MatMultTranspose(o->A, o->b, o->x))
DEFINE_CALL(MultiplyBlock, MatMatMult(o->A, o->block, MAT_REUSE_MATRIX, PETSC_DETERMINE, &o->blockProduct))

static PetscErrorCode ScaleAndMultiply(void *context)
{
  PetscFunctionBeginUser;
  PetscCall(MatScale(((Operands *)context)->A, 1.001));
  PetscCall(Multiply(context));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Bytes read and written by a copy of 256 MiB a rank. Without GPU support in PETSc, only narrow vectors are on the GPU. */
PetscErrorCode MeasureBandwidth(double *bytesPerSecond)
{
  const PetscBool wide   = (PetscBool)(PetscDefined(HAVE_DEVICE) || !strcmp(vecType, VECMXP));
  const PetscInt  length = wide ? 1 << 25 : 1 << 26;
  Operands        o;
  double          seconds;
  PetscMPIInt     size;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &size));
  PetscCall(MeasureCreateVec(PETSC_COMM_WORLD, length, wide ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE, &o.b));
  PetscCall(VecDuplicate(o.b, &o.x));
  PetscCall(ProblemFill(o.b, 0));
  PetscCall(VecAXPY(o.x, 1, o.b));
  PetscCall(MeasureRepeated(Copy, &o, &seconds));
  *bytesPerSecond = size * 0x1p29 / seconds;
  PetscCall(VecDestroy(&o.b));
  PetscCall(VecDestroy(&o.x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* From the stock matrix on the host, which no contestant has touched */
static PetscErrorCode TrueResidual(Mat reference, Vec x, PetscReal *relative)
{
  Vec       hostX, b;
  PetscReal norm;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(reference, &hostX, &b));
  PetscCall(VecCopy(x, hostX));
  PetscCall(VecScale(hostX, -1));
  PetscCall(ProblemFill(b, 0));
  PetscCall(VecNorm(b, NORM_2, &norm));
  PetscCall(MatMultAdd(reference, hostX, b, b));
  PetscCall(VecNorm(b, NORM_2, relative));
  *relative /= norm;
  PetscCall(VecDestroy(&hostX));
  PetscCall(VecDestroy(&b));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Geometric multigrid for a problem with one unknown at each point of a cube. The coarse operators are Galerkin products. */
static PetscErrorCode SetGrids(PC pc, Mat A)
{
  PetscInt rows, local, side, levels = 1;
  MatType  type;

  PetscFunctionBeginUser;
  PetscCall(MatGetSize(A, &rows, NULL));
  PetscCall(MatGetLocalSize(A, &local, NULL));
  PetscCall(MatGetType(A, &type));
  side = (PetscInt)round(cbrt((double)rows));
  PetscCheck(side * side * side == rows, PETSC_COMM_WORLD, PETSC_ERR_ARG_WRONG, "Geometric multigrid needs a problem on a cube, such as diffusion7");
  while (side >> (levels - 1) > 6) levels++;
  PetscCall(PCMGSetLevels(pc, levels, NULL));
  PetscCall(PCMGSetGalerkin(pc, PC_MG_GALERKIN_BOTH));
  for (PetscInt l = levels - 1; l > 0; l--, side /= 2) {
    Mat P;
    KSP smoother;
    PC  relax;

    PetscCall(ProblemCreateInterpolation(PETSC_COMM_WORLD, side, local, &P));
    PetscCall(MatConvert(P, type, MAT_INPLACE_MATRIX, &P));
    PetscCall(MatGetLocalSize(P, NULL, &local));
    PetscCall(PCMGSetInterpolation(pc, l, P));
    PetscCall(MatDestroy(&P));
    PetscCall(PCMGGetSmoother(pc, l, &smoother));
    PetscCall(KSPGetPC(smoother, &relax));
    PetscCall(PCSetType(relax, PCJACOBI));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Factors are those of each rank's block. */
static PetscErrorCode SetPreconditioner(KSP ksp, Mat A, PCType type)
{
  const PetscBool factor = (PetscBool)(!strcmp(type, PCILU) || !strcmp(type, PCICC));
  PetscMPIInt     size;
  PC              pc;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &size));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, factor && size > 1 ? PCBJACOBI : type));
  if (factor && size > 1) PetscCall(PetscOptionsSetValue(NULL, "-sub_pc_type", type));
  if (!strcmp(type, PCMG)) PetscCall(SetGrids(pc, A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureSolve(Mat reference, const Case *c, Operands *o, Result *result)
{
  KSPMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &o->ksp));
  PetscCall(KSPSetOperators(o->ksp, o->A, o->A));
  PetscCall(KSPSetType(o->ksp, c->method));
  PetscCall(SetPreconditioner(o->ksp, o->A, c->pc ? c->pc : PCJACOBI));
  PetscCall(KSPSetNormType(o->ksp, KSP_NORM_UNPRECONDITIONED));
  PetscCall(KSPSetTolerances(o->ksp, 1e-8, PETSC_CURRENT, PETSC_CURRENT, 100000));
  PetscCall(KSPSetErrorIfNotConverged(o->ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(o->ksp));
  PetscCall(Time(Solve, o, 1, &result->time[FIRST_SOLVE]));
  PetscCall(CudaPeakEnd(&result->memory));
  result->time[FIRST_SOLVE] += result->time[FIRST_PRODUCT];
  PetscCall(Time(Solve, o, 1, &result->time[SOLVE]));
  if (c->pc) PetscCall(Time(Solve, o, 1, &result->time[SOLVE])); /* the second may have set up what the first showed to pay */
  if (result->time[SOLVE] < 0.1) PetscCall(MeasureRepeated(Solve, o, &result->time[SOLVE]));
  PetscCall(KSPGetIterationNumber(o->ksp, &result->iterations));
  PetscCall(TrueResidual(reference, o->x, &result->residual));
  PetscCall(KSPMXPGetInfo(o->ksp, &info));
  result->preconditioner = info.preconditioner;
  for (int i = 0; i < 2 && c->pc; i++) {
    PetscCall(MatScale(o->A, 1.001));
    PetscCall(Time(Solve, o, 1, &result->time[NEW_SOLVE]));
  }
  PetscCall(KSPDestroy(&o->ksp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureBlock(Operands *o, double *seconds)
{
  VecType  type;
  PetscInt rows;

  PetscFunctionBeginUser;
  PetscCall(VecGetType(o->b, &type));
  PetscCall(VecGetLocalSize(o->b, &rows));
  PetscCall(MatCreateDenseFromVecType(PETSC_COMM_WORLD, type, rows, PETSC_DECIDE, PETSC_DETERMINE, 8, PETSC_DECIDE, NULL, &o->block));
  for (PetscInt j = 0; j < 8; j++) {
    Vec column;

    PetscCall(MatDenseGetColumnVecWrite(o->block, j, &column));
    PetscCall(VecCopy(o->b, column));
    PetscCall(MatDenseRestoreColumnVecWrite(o->block, j, &column));
  }
  PetscCall(MatMatMult(o->A, o->block, MAT_INITIAL_MATRIX, PETSC_DETERMINE, &o->blockProduct));
  PetscCall(MeasureRepeated(MultiplyBlock, o, seconds));
  PetscCall(MatDestroy(&o->block));
  PetscCall(MatDestroy(&o->blockProduct));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureProducts(Operands *o, Result *result)
{
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(MeasureRepeated(Multiply, o, &result->time[PRODUCT]));
  if (strstr(result->type, MATSELL)) PetscFunctionReturn(PETSC_SUCCESS); /* it does the rest on the host, or not at all */
  PetscCall(MeasureRepeated(MultiplyTranspose, o, &result->time[TRANSPOSE]));
  PetscCall(MeasureBlock(o, &result->time[BLOCK]));
  PetscCall(MeasureRepeated(ScaleAndMultiply, o, &result->time[NEW_VALUES]));
  PetscCall(MatMXPGetInfo(o->A, &info));
  if (!info.type) PetscFunctionReturn(PETSC_SUCCESS);
  result->bytesPerEntry = info.bytesPerEntry;
  PetscCall(VecMXPSetPrecision(o->x, MXP_PRECISION_SINGLE));
  PetscCall(VecMXPSetPrecision(o->b, MXP_PRECISION_SINGLE));
  PetscCall(MeasureRepeated(Multiply, o, &result->time[PRODUCT_SINGLE]));
  PetscCall(MatMXPSetPrecision(o->A, MXP_PRECISION_HALF));
  PetscCall(MeasureRepeated(Multiply, o, &result->time[PRODUCT_HALF]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The type comes from -mat_type, as it would in a user's program. */
PetscErrorCode MeasureCreateMatrix(Mat reference, MatType type, Mat *A)
{
  PetscFunctionBeginUser;
  PetscCall(MatDuplicate(reference, MAT_COPY_VALUES, A));
  PetscCall(PetscOptionsSetValue(NULL, "-mat_type", type));
  PetscCall(MatSetFromOptions(*A));
  PetscCall(PetscOptionsClearValue(NULL, "-mat_type"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MeasureType(Mat reference, const Case *c, PetscBool products, Result *result)
{
  Operands o;

  PetscFunctionBeginUser;
  if (!c->pc) PetscCall(CudaPeakBegin());
  PetscCall(MeasureCreateMatrix(reference, result->type, &o.A));
  PetscCall(MatCreateVecs(o.A, &o.x, &o.b));
  PetscCall(ProblemFill(o.b, 0));
  PetscCall(VecAXPY(o.x, 1, o.b)); /* both are now where PETSc computes */
  if (!c->pc) PetscCall(Time(Multiply, &o, 1, &result->time[FIRST_PRODUCT]));
  PetscCall(MeasureSolve(reference, c, &o, result));
  if (products) PetscCall(MeasureProducts(&o, result));
  PetscCall(VecDestroy(&o.x));
  PetscCall(VecDestroy(&o.b));
  PetscCall(MatDestroy(&o.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}
