#include "support.h"

char        TestLastError[1024];
char        TestVecType[64], TestMatType[64] = MATMXPAIJ;
PetscMPIInt TestRank, TestRanks;

PetscErrorCode TestRecordError(MPI_Comm comm, int line, const char *function, const char *file, PetscErrorCode code, PetscErrorType type, const char *message,
                               void *context)
{
  if (type == PETSC_ERROR_INITIAL) (void)snprintf(TestLastError, sizeof(TestLastError), "%s", message ? message : "");
  return code;
}

PetscErrorCode TestOurs(Mat reference, Mat *A)
{
  PetscFunctionBeginUser;
  PetscCall(MatDuplicate(reference, MAT_COPY_VALUES, A));
  PetscCall(MatSetFromOptions(*A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestProblem(const char name[], PetscReal scale, Mat *reference, Mat *A)
{
  Mat stock;

  PetscFunctionBeginUser;
  PetscCall(ProblemCreate(PETSC_COMM_WORLD, name, scale, &stock));
  if (A) PetscCall(TestOurs(stock, A));
  if (reference) *reference = stock;
  else PetscCall(MatDestroy(&stock));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestAssemble(Mat A)
{
  PetscFunctionBeginUser;
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestSetEntry(Mat A, PetscInt row, PetscInt column, PetscScalar value)
{
  PetscFunctionBeginUser;
  PetscCall(MatSetValue(A, row, column, value, INSERT_VALUES));
  PetscCall(TestAssemble(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestHostCopy(Vec v, Vec *copy)
{
  const PetscScalar *from;
  PetscScalar       *to;
  PetscInt           n;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(v, &n));
  if (TestRanks == 1) PetscCall(VecCreateSeq(PETSC_COMM_WORLD, n, copy));
  else PetscCall(VecCreateMPI(PETSC_COMM_WORLD, n, PETSC_DETERMINE, copy));
  PetscCall(VecGetArrayRead(v, &from));
  PetscCall(VecGetArrayWrite(*copy, &to));
  PetscCall(PetscArraycpy(to, from, n));
  PetscCall(VecRestoreArrayWrite(*copy, &to));
  PetscCall(VecRestoreArrayRead(v, &from));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestDistance(Vec ours, Vec stock, PetscReal *distance)
{
  Vec       difference;
  PetscReal norm;

  PetscFunctionBeginUser;
  PetscCall(TestHostCopy(ours, &difference));
  PetscCall(VecAXPY(difference, -1, stock));
  PetscCall(VecNorm(difference, NORM_2, distance));
  PetscCall(VecNorm(stock, NORM_2, &norm));
  *distance /= norm;
  PetscCall(VecDestroy(&difference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode GatherAll(Vec v, Vec *all)
{
  Vec        host;
  VecScatter scatter;

  PetscFunctionBeginUser;
  PetscCall(TestHostCopy(v, &host));
  PetscCall(VecScatterCreateToAll(host, &scatter, all));
  PetscCall(VecScatterBegin(scatter, host, *all, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterEnd(scatter, host, *all, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterDestroy(&scatter));
  PetscCall(VecDestroy(&host));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestProductError(Mat reference, PetscReal factor, Vec x, Vec z, Vec y, PetscReal *error)
{
  const PetscScalar *xs, *ys, *zs = NULL, *values;
  const PetscInt    *columns;
  PetscInt           first, end, count;
  Vec                all;

  PetscFunctionBeginUser;
  *error = 0;
  PetscCall(GatherAll(x, &all));
  PetscCall(VecGetArrayRead(all, &xs));
  PetscCall(VecGetArrayRead(y, &ys));
  if (z) PetscCall(VecGetArrayRead(z, &zs));
  PetscCall(MatGetOwnershipRange(reference, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    WideScalar  sum  = zs ? zs[row - first] : 0;
    long double size = WideAbs(sum);

    PetscCall(MatGetRow(reference, row, &count, &columns, &values));
    for (PetscInt k = 0; k < count; k++) {
      sum += (long double)factor * values[k] * xs[columns[k]];
      size += WideAbs((WideScalar)values[k] * xs[columns[k]]);
    }
    PetscCall(MatRestoreRow(reference, row, &count, &columns, &values));
    if (sum == ys[row - first] || (isnan(WideAbs(sum)) && PetscIsNanScalar(ys[row - first]))) continue;
    const double relative = (double)(WideAbs(sum - ys[row - first]) / size);
    *error                = isnan(relative) ? INFINITY : fmax(*error, relative);
  }
  if (z) PetscCall(VecRestoreArrayRead(z, &zs));
  PetscCall(VecRestoreArrayRead(y, &ys));
  PetscCall(VecRestoreArrayRead(all, &xs));
  PetscCall(VecDestroy(&all));
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, error, 1, MPIU_REAL, MPIU_MAX, PETSC_COMM_WORLD));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Outside a solve this is PETSc's own code, which needs vectors of its matrix's type. */
static PetscErrorCode ApplyOwn(PC pc, Vec r, Vec z)
{
  PetscBool wraps;
  Mat       A;
  Vec       in, out;

  PetscFunctionBeginUser;
  PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCMXP, &wraps));
  if (wraps) PetscCall(PCMXPGetPC(pc, &pc));
  PetscCall(PCGetOperators(pc, NULL, &A));
  PetscCall(MatCreateVecs(A, &out, &in));
  PetscCall(VecCopy(r, in));
  PetscCall(PCApply(pc, in, out));
  PetscCall(VecCopy(out, z));
  PetscCall(VecDestroy(&in));
  PetscCall(VecDestroy(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NormAsTested(Mat reference, KSP ksp, Vec r, PetscReal *norm)
{
  KSPNormType  type;
  MatNullSpace space;
  PC           pc;
  PetscBool    jacobi, own;
  Vec          z;

  PetscFunctionBeginUser;
  PetscCall(KSPGetNormType(ksp, &type));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCJACOBI, &jacobi));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)pc, &own, PCBJACOBI, PCASM, PCMG, PCGAMG, PCPBJACOBI, PCFIELDSPLIT, PCMXP, ""));
  PetscCall(VecDuplicate(r, &z));
  if (jacobi) {
    PetscCall(MatGetDiagonal(reference, z));
    PetscCall(VecPointwiseDivide(z, r, z));
  } else PetscCall(type == KSP_NORM_UNPRECONDITIONED || !own ? VecCopy(r, z) : ApplyOwn(pc, r, z));
  PetscCall(MatGetNullSpace(reference, &space));
  PetscCall(MatNullSpaceRemove(space, z));
  if (type == KSP_NORM_NATURAL) {
    PetscScalar dot;

    PetscCall(VecDot(r, z, &dot));
    *norm = sqrt(PetscAbsScalar(dot));
  } else PetscCall(VecNorm(type == KSP_NORM_PRECONDITIONED ? z : r, NORM_2, norm));
  PetscCall(VecDestroy(&z));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestDiagonal(Mat reference, Mat A, const char name[])
{
  Vec                diagonal[2];
  const PetscScalar *values[2];
  PetscInt           rows;

  PetscFunctionBeginUser;
  PetscCall(MatGetLocalSize(A, &rows, NULL));
  for (int i = 0; i < 2; i++) {
    PetscCall(MatCreateVecs(i ? A : reference, NULL, &diagonal[i]));
    PetscCall(VecSet(diagonal[i], 7));
    PetscCall(MatGetDiagonal(i ? A : reference, diagonal[i]));
    PetscCall(VecGetArrayRead(diagonal[i], &values[i]));
  }
  Expect(!rows || !memcmp(values[0], values[1], rows * sizeof(PetscScalar)), "the diagonal reads back, for %s", name);
  for (int i = 0; i < 2; i++) {
    PetscCall(VecRestoreArrayRead(diagonal[i], &values[i]));
    PetscCall(VecDestroy(&diagonal[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestResidual(Mat reference, KSP ksp, Vec b, Vec x, PetscReal *relative)
{
  Vec       r, hostX;
  PetscReal norm;

  PetscFunctionBeginUser;
  PetscCall(TestHostCopy(b, &r));
  PetscCall(TestHostCopy(x, &hostX));
  PetscCall(NormAsTested(reference, ksp, r, &norm));
  PetscCall(VecScale(hostX, -1));
  PetscCall(MatMultAdd(reference, hostX, r, r));
  PetscCall(NormAsTested(reference, ksp, r, relative));
  *relative /= norm;
  PetscCall(VecDestroy(&r));
  PetscCall(VecDestroy(&hostX));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestCreateSolver(Mat A, KSPType type, PCType pcType, KSPNormType norm, PetscReal tolerance, KSP *ksp)
{
  PC pc;

  PetscFunctionBeginUser;
  PetscCall(KSPCreate(PETSC_COMM_WORLD, ksp));
  PetscCall(KSPSetOperators(*ksp, A, A));
  PetscCall(KSPSetType(*ksp, type));
  PetscCall(KSPGetPC(*ksp, &pc));
  PetscCall(PCSetType(pc, pcType));
  PetscCall(KSPSetNormType(*ksp, norm));
  PetscCall(KSPSetTolerances(*ksp, tolerance, 0, PETSC_CURRENT, PETSC_CURRENT));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode TestView(PetscObject object, PetscViewerFormat format, char **text)
{
  size_t      size;
  FILE       *file = TestRank ? NULL : open_memstream(text, &size);
  PetscViewer viewer;

  PetscFunctionBeginUser;
  if (TestRank) *text = NULL;
  PetscCall(PetscViewerASCIIOpenWithFILE(PETSC_COMM_WORLD, TestRank ? stdout : file, &viewer));
  PetscCall(PetscViewerPushFormat(viewer, format));
  PetscCall(PetscObjectView(object, viewer));
  PetscCall(PetscViewerPopFormat(viewer));
  PetscCall(PetscViewerDestroy(&viewer));
  if (file) PetscCheck(!fclose(file), PETSC_COMM_SELF, PETSC_ERR_SYS, "Cannot close the viewer's stream");
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  char word[64] = "";
  int  ran      = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCallMPI(MPI_Comm_rank(PETSC_COMM_WORLD, &TestRank));
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &TestRanks));
  PetscCall(PetscOptionsGetString(NULL, NULL, "-mat_type", TestMatType, sizeof(TestMatType), NULL));
  PetscCall(MXPInitializePackage());
  PetscCall(PetscOptionsGetString(NULL, NULL, "-case", word, sizeof(word), NULL));
  PetscCall(PetscStrncpy(TestVecType,
                         !strcmp(TestMatType, MATMXPAIJCUSPARSE)    ? VECMXPCUDA
                         : !strcmp(TestMatType, MATMXPAIJHIPSPARSE) ? VECMXPHIP
                                                                    : VECMXP,
                         sizeof(TestVecType)));
  for (const TestCase *test = TestCases; test->name; test++) {
    if (!strstr(test->name, word)) continue;
    if (test->run) PetscCall(test->run());
    ran++;
  }
  Expect(ran, "no case has \"%s\" in its name", word);
  PetscCall(PetscFinalize());
  return 0;
}
