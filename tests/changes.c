#include "changes.h"

static double Draw(Subject *s)
{
  return ProblemNoise(s->seed++);
}

static PetscInt DrawRow(Subject *s)
{
  PetscInt rows = 0;

  (void)MatGetSize(s->A, &rows, NULL);
  return (PetscInt)(Draw(s) * (double)(rows - 1));
}

PetscErrorCode ChangeUse(Mat A)
{
  Vec        x, y;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(A, &x, &y));
  PetscCall(MatMult(A, x, y));
  PetscCall(MatMultTranspose(A, x, y));
  PetscCall(MatMXPGetInfo(A, &info));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Replace(Subject *s, Mat B)
{
  PetscFunctionBeginUser;
  PetscCall(MatDestroy(&s->A));
  s->A = B;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AllowNewEntries(Mat A)
{
  PetscFunctionBeginUser;
  PetscCall(MatSetOption(A, MAT_NEW_NONZERO_LOCATIONS, PETSC_TRUE));
  PetscCall(MatSetOption(A, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  PetscCall(MatSetOption(A, MAT_NO_OFF_PROC_ENTRIES, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* From the first rank, whoever owns the row */
static PetscErrorCode SetValue(Mat A, PetscInt row, PetscInt column, PetscScalar value, InsertMode mode)
{
  PetscFunctionBeginUser;
  PetscCall(AllowNewEntries(A));
  if (!TestRank) PetscCall(MatSetValue(A, row, column, value, mode));
  PetscCall(TestAssemble(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OldEntry(Subject *s)
{
  const PetscInt row = DrawRow(s);

  return SetValue(s->A, row, row, 0.37, ADD_VALUES);
}

static PetscErrorCode NewEntry(Subject *s)
{
  const PetscInt row = DrawRow(s);

  return SetValue(s->A, row, DrawRow(s), 0.037, INSERT_VALUES);
}

/* With a flush, and no final assembly until more has been added */
static PetscErrorCode Element(Subject *s)
{
  const PetscInt    row = DrawRow(s), rows[] = {row, row + 1};
  const PetscScalar values[] = {0.3, -0.2, -0.2, 0.3};

  PetscFunctionBeginUser;
  PetscCall(AllowNewEntries(s->A));
  PetscCall(MatSetValues(s->A, 2, rows, 2, rows, values, ADD_VALUES));
  PetscCall(MatAssemblyBegin(s->A, MAT_FLUSH_ASSEMBLY));
  PetscCall(MatAssemblyEnd(s->A, MAT_FLUSH_ASSEMBLY));
  PetscCall(MatSetValuesBlocked(s->A, 2, rows, 2, rows, values, ADD_VALUES));
  PetscCall(TestAssemble(s->A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Scale(Subject *s)
{
  return MatScale(s->A, 0.7 + 0.7 * Draw(s));
}

static PetscErrorCode Shift(Subject *s)
{
  PetscFunctionBeginUser;
  PetscCall(AllowNewEntries(s->A));
  PetscCall(MatShift(s->A, 0.5 + Draw(s)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ZeroEntries(Subject *s)
{
  return MatZeroEntries(s->A);
}

/* 0 takes the entries out, 1 keeps the pattern, and 2 zeroes the columns too. */
static PetscErrorCode Constrain(Subject *s, int way)
{
  const PetscInt first = DrawRow(s), rows[] = {first, DrawRow(s)};

  PetscFunctionBeginUser;
  PetscCall(AllowNewEntries(s->A));
  PetscCall(MatSetOption(s->A, MAT_KEEP_NONZERO_PATTERN, (PetscBool)(way > 0)));
  PetscCall((way == 2 ? MatZeroRowsColumns : MatZeroRows)(s->A, 2, rows, 2, NULL, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ZeroRows(Subject *s)
{
  return Constrain(s, 0);
}

static PetscErrorCode ZeroRowsInPattern(Subject *s)
{
  return Constrain(s, 1);
}

static PetscErrorCode ZeroRowsColumns(Subject *s)
{
  return Constrain(s, 2);
}

static PetscErrorCode EliminateZeros(Subject *s)
{
  PetscFunctionBeginUser;
  PetscCall(MatFilter(s->A, 0.2 + 0.8 * Draw(s), PETSC_FALSE, PETSC_TRUE));
  PetscCall(MatEliminateZeros(s->A, PETSC_TRUE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Between 0.9 and 1.1 */
static PetscErrorCode CreateFactors(Subject *s, Vec *d)
{
  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(s->A, NULL, d));
  PetscCall(ProblemFill(*d, (int)DrawRow(s)));
  PetscCall(VecShift(*d, 4.5));
  PetscCall(VecScale(*d, 0.2));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* 0 scales the rows, 1 the columns, and 2 adds to the diagonal. */
static PetscErrorCode WithVector(Subject *s, int way)
{
  Vec d;

  PetscFunctionBeginUser;
  PetscCall(CreateFactors(s, &d));
  PetscCall(way == 2 ? MatDiagonalSet(s->A, d, ADD_VALUES) : MatDiagonalScale(s->A, way ? NULL : d, way ? d : NULL));
  PetscCall(VecDestroy(&d));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ScaleRows(Subject *s)
{
  return WithVector(s, 0);
}

static PetscErrorCode ScaleColumns(Subject *s)
{
  return WithVector(s, 1);
}

static PetscErrorCode AddDiagonal(Subject *s)
{
  return WithVector(s, 2);
}

/* A changed copy */
static PetscErrorCode CreateOther(Subject *s, PetscErrorCode (*change)(Subject *), Mat *B)
{
  Subject other = *s;

  PetscFunctionBeginUser;
  PetscCall(MatDuplicate(s->A, MAT_COPY_VALUES, &other.A));
  PetscCall(change(&other));
  *B = other.A;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the host's stock type, with the subject's layout */
static PetscErrorCode CreateEmpty(const Subject *s, Mat *B)
{
  PetscInt rows;

  PetscFunctionBeginUser;
  PetscCall(MatGetLocalSize(s->A, &rows, NULL));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, 1, NULL, 0, NULL, B));
  PetscCall(AllowNewEntries(*B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Into a matrix that may have no entries yet */
static PetscErrorCode SetRows(Mat from, Mat to)
{
  const PetscInt    *columns;
  const PetscScalar *values;
  PetscInt           first, end, count;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(from, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    PetscCall(MatGetRow(from, row, &count, &columns, &values));
    PetscCall(MatSetValues(to, 1, &row, count, columns, values, INSERT_VALUES));
    PetscCall(MatRestoreRow(from, row, &count, &columns, &values));
  }
  PetscCall(TestAssemble(to));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ToHost(Subject *s)
{
  Mat B;

  PetscFunctionBeginUser;
  PetscCall(Scale(s));
  PetscCall(CreateEmpty(s, &B));
  PetscCall(SetRows(s->A, B));
  PetscCall(Replace(s, B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ToDiagonal(Subject *s)
{
  Mat D;
  Vec d;

  PetscFunctionBeginUser;
  PetscCall(CreateEmpty(s, &D));
  if (s->ours) PetscCall(MatSetFromOptions(D));
  PetscCall(MatSetUp(D));
  PetscCall(CreateFactors(s, &d));
  PetscCall(MatDiagonalSet(D, d, INSERT_VALUES));
  PetscCall(VecDestroy(&d));
  PetscCall(Replace(s, D));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A change made with a copy B, which another change has been applied to */
#define WITH_OTHER(Name, change, call) \
  static PetscErrorCode Name(Subject *s) \
  { \
    Mat A = s->A, B; \
\
    PetscFunctionBeginUser; \
    PetscCall(CreateOther(s, change, &B)); \
    PetscCall(AllowNewEntries(A)); \
    PetscCall(call); \
    PetscCall(MatDestroy(&B)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }

static PetscErrorCode Refill(Mat A, Mat B, PetscErrorCode (*empty)(Mat))
{
  PetscFunctionBeginUser;
  PetscCall(empty(A));
  PetscCall(AllowNewEntries(A));
  PetscCall(SetRows(B, A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Preallocate(Mat A)
{
  PetscFunctionBeginUser;
  PetscCall(MatSeqAIJSetPreallocation(A, 30, NULL));
  PetscCall(MatMPIAIJSetPreallocation(A, 30, NULL, 30, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PreallocateTwice(Mat A)
{
  PetscFunctionBeginUser;
  PetscCall(Preallocate(A));
  PetscCall(TestSetEntry(A, 0, 0, 1));
  PetscCall(ChangeUse(A));
  PetscCall(MatResetPreallocation(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* This rank's rows, as arrays that the caller frees */
static PetscErrorCode GetEntries(Mat A, PetscInt *count, PetscInt **start, PetscInt **i, PetscInt **j, PetscScalar **v)
{
  const PetscInt    *columns;
  const PetscScalar *values;
  PetscInt           first, end, length;
  MatInfo            info;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  PetscCall(MatGetInfo(A, MAT_LOCAL, &info));
  PetscCall(PetscCalloc4(end - first + 1, start, (size_t)info.nz_used, i, (size_t)info.nz_used, j, (size_t)info.nz_used, v));
  *count = 0;
  for (PetscInt row = first; row < end; row++) {
    PetscCall(MatGetRow(A, row, &length, &columns, &values));
    for (PetscInt k = 0; k < length; k++, ++*count) {
      (*i)[*count] = row;
      (*j)[*count] = columns[k];
      (*v)[*count] = values[k];
    }
    (*start)[row - first + 1] = *count;
    PetscCall(MatRestoreRow(A, row, &length, &columns, &values));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetCSR(Mat A, Mat B)
{
  PetscInt     count, *start, *i, *j;
  PetscScalar *v;

  PetscFunctionBeginUser;
  PetscCall(GetEntries(B, &count, &start, &i, &j, &v));
  PetscCall(MatSeqAIJSetPreallocationCSR(A, start, j, v));
  PetscCall(MatMPIAIJSetPreallocationCSR(A, start, j, v));
  PetscCall(PetscFree4(start, i, j, v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A new pattern, and then new values on it, with no assembly after them. They are where a vector of that type keeps its own. */
static PetscErrorCode SetCOO(Mat A, Mat B, PetscBool whereMatrixIs)
{
  PetscInt           count, *start, *i, *j;
  PetscScalar       *v;
  const PetscScalar *values;
  VecType            type = VECSEQ;
  Vec                host, held;

  PetscFunctionBeginUser;
  PetscCall(GetEntries(B, &count, &start, &i, &j, &v));
  PetscCall(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, count, v, &host));
  PetscCall(VecCreateSeq(PETSC_COMM_SELF, count, &held));
  PetscCall(VecCopy(host, held));
  if (whereMatrixIs) PetscCall(MatGetVecType(A, &type));
  PetscCall(VecSetType(held, type));
  PetscCall(VecScale(held, 0.5));
  PetscCall(MatSetPreallocationCOO(A, count, i, j));
  PetscCall(VecGetArrayReadAndMemType(held, &values, NULL));
  PetscCall(MatSetValuesCOO(A, values, INSERT_VALUES));
  PetscCall(ChangeUse(A));
  PetscCall(MatSetValuesCOO(A, values, ADD_VALUES));
  PetscCall(VecRestoreArrayReadAndMemType(held, &values));
  PetscCall(VecDestroy(&held));
  PetscCall(VecDestroy(&host));
  PetscCall(PetscFree4(start, i, j, v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LoadFrom(Mat A, Mat B)
{
  PetscViewer viewer;

  PetscFunctionBeginUser;
  for (int reads = 0; reads < 2; reads++) {
    PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, "matrix.petsc", reads ? FILE_MODE_READ : FILE_MODE_WRITE, &viewer));
    PetscCall(reads ? MatLoad(A, viewer) : MatView(B, viewer));
    PetscCall(PetscViewerDestroy(&viewer));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

WITH_OTHER(SameAXPY, ScaleRows, MatAXPY(A, 0.25, B, SAME_NONZERO_PATTERN))
WITH_OTHER(SubsetAXPY, ToDiagonal, MatAXPY(A, 0.5, B, SUBSET_NONZERO_PATTERN))
WITH_OTHER(DifferentAXPY, NewEntry, MatAXPY(A, 0.25, B, DIFFERENT_NONZERO_PATTERN))
WITH_OTHER(HostAXPY, ToHost, MatAXPY(A, 0.25, B, UNKNOWN_NONZERO_PATTERN))
WITH_OTHER(AYPX, ScaleRows, MatAYPX(A, -0.25, B, SAME_NONZERO_PATTERN))
WITH_OTHER(SameCopy, ScaleColumns, MatCopy(B, A, SAME_NONZERO_PATTERN))
WITH_OTHER(DifferentCopy, NewEntry, MatCopy(B, A, DIFFERENT_NONZERO_PATTERN))
WITH_OTHER(CopyValuesFromHost, ToHost, MatCopy(B, A, SAME_NONZERO_PATTERN))
WITH_OTHER(Reassemble, ScaleRows, Refill(A, B, MatZeroEntries))
WITH_OTHER(NewPreallocation, NewEntry, Refill(A, B, Preallocate))
WITH_OTHER(ResetPreallocation, NewEntry, Refill(A, B, PreallocateTwice))
#if SINCE(23)
WITH_OTHER(ResetHash, NewEntry, Refill(A, B, MatResetHash))
#endif
WITH_OTHER(CSR, NewEntry, SetCSR(A, B))
WITH_OTHER(HostCOO, NewEntry, SetCOO(A, B, PETSC_FALSE))
WITH_OTHER(DeviceCOO, NewEntry, SetCOO(A, B, PETSC_TRUE))
WITH_OTHER(Load, NewEntry, LoadFrom(A, B))

/* Both must list the same ghosts, and taking entries out does not shorten that list. */
static PetscErrorCode HostCopy(Subject *s)
{
  PetscFunctionBeginUser;
  PetscCall(CSR(s));
  PetscCall(ChangeUse(s->A));
  PetscCall(CopyValuesFromHost(s));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Transpose(Subject *s)
{
  PetscFunctionBeginUser;
  PetscCall(ScaleRows(s));
  PetscCall(MatTranspose(s->A, MAT_INPLACE_MATRIX, &s->A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On one rank, and behind the back of the MPI matrix */
static PetscErrorCode WriteArray(Subject *s, PetscBool ghosts, PetscBool onDevice)
{
  const PetscScalar factor = ghosts ? 0.9 : 1.1;
  Mat               block  = s->A;
  MatInfo           info;
  PetscScalar      *values;

  PetscFunctionBeginUser;
  if (TestRank) PetscFunctionReturn(PETSC_SUCCESS);
  if (TestRanks > 1) PetscCall(MatMPIAIJGetSeqAIJ(s->A, ghosts ? NULL : &block, ghosts ? &block : NULL, NULL));
  PetscCall(MatGetInfo(block, MAT_LOCAL, &info));
#if PetscDefined(HAVE_CUDA)
  if (onDevice) PetscCall(PetscObjectTypeCompare((PetscObject)block, MATSEQAIJCUSPARSE, &onDevice));
  if (onDevice) {
    Vec v;

    PetscCall(MatSeqAIJCUSPARSEGetArray(block, &values));
    PetscCall(VecCreateSeqCUDAWithArray(PETSC_COMM_SELF, 1, (PetscInt)info.nz_used, values, &v));
    PetscCall(VecScale(v, factor));
    PetscCall(VecDestroy(&v));
    PetscCall(MatSeqAIJCUSPARSERestoreArray(block, &values));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
#endif
  PetscCall(MatSeqAIJGetArray(block, &values));
  for (PetscInt e = 0; e < (PetscInt)info.nz_used; e++) values[e] *= factor;
  PetscCall(MatSeqAIJRestoreArray(block, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HostArray(Subject *s)
{
  return WriteArray(s, PETSC_FALSE, PETSC_FALSE);
}

static PetscErrorCode GhostArray(Subject *s)
{
  return WriteArray(s, PETSC_TRUE, PETSC_FALSE);
}

static PetscErrorCode DeviceArray(Subject *s)
{
  return WriteArray(s, PETSC_FALSE, PETSC_TRUE);
}

/* On a duplicate, because PETSc keeps the room for stored values when the pattern grows */
static PetscErrorCode RetrieveValues(Subject *s)
{
  Mat B = NULL;

  PetscFunctionBeginUser;
  PetscCall(CreateOther(s, Scale, &B));
  PetscCall(Replace(s, B));
  PetscCall(MatSetOption(B, MAT_NEW_NONZERO_LOCATIONS, PETSC_FALSE));
  PetscCall(MatStoreValues(B));
  PetscCall(MatScale(B, 3));
  PetscCall(ChangeUse(B));
  PetscCall(MatRetrieveValues(B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode BindToCPU(Subject *s)
{
  PetscFunctionBeginUser;
  PetscCall(MatBindToCPU(s->A, PETSC_TRUE));
  PetscCall(Scale(s));
  PetscCall(ChangeUse(s->A));
  PetscCall(Shift(s));
  PetscCall(MatBindToCPU(s->A, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The subject becomes a matrix that is made from it and a diagonal one, used, and made again with MAT_REUSE_MATRIX. */
#define REUSED(Name, call) \
  static PetscErrorCode Name(Subject *s) \
  { \
    Mat      A = s->A, D, C; \
    IS       all; \
    PetscInt first, end; \
\
    PetscFunctionBeginUser; \
    PetscCall(CreateOther(s, ToDiagonal, &D)); \
    PetscCall(MatGetOwnershipRange(A, &first, &end)); \
    PetscCall(ISCreateStride(PETSC_COMM_WORLD, end - first, first, 1, &all)); \
    PetscCall(ISToGeneral(all)); \
    for (MatReuse reuse = MAT_INITIAL_MATRIX; reuse <= MAT_REUSE_MATRIX; reuse++) { \
      PetscCall(ScaleRows(s)); \
      PetscCall(call); \
      if (reuse == MAT_REUSE_MATRIX) break; \
      if (s->ours) PetscCall(MatSetFromOptions(C)); \
      PetscCall(ChangeUse(C)); \
    } \
    PetscCall(MatProductClear(C)); \
    PetscCall(ISDestroy(&all)); \
    PetscCall(MatDestroy(&D)); \
    PetscCall(Replace(s, C)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }

REUSED(ReusedProduct, MatMatMult(D, A, reuse, PETSC_DETERMINE, &C))
REUSED(ReusedGalerkin, MatPtAP(A, D, reuse, PETSC_DETERMINE, &C))
REUSED(ReusedTranspose, MatTranspose(A, reuse, &C))
REUSED(ReusedSubmatrix, MatCreateSubMatrix(A, all, all, reuse, &C))
REUSED(ReusedConversion, MatConvert(A, s->ours ? TestMatType : MATAIJ, reuse, &C))

/* To another type, which changes the values, and back */
static PetscErrorCode Convert(Subject *s, MatType type, MatReuse reuse)
{
  PetscFunctionBeginUser;
  for (int back = 0; back < 2; back++) {
    Mat B = s->A;

    PetscCall(MatConvert(s->A, !back ? type : s->ours ? TestMatType : MATAIJ, reuse, &B));
    if (reuse == MAT_INITIAL_MATRIX) PetscCall(Replace(s, B));
    if (!back) PetscCall(Scale(s));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ThroughAIJ(Subject *s)
{
  return Convert(s, MATAIJ, MAT_INPLACE_MATRIX);
}

static PetscErrorCode ThroughBAIJ(Subject *s)
{
  return Convert(s, MATBAIJ, MAT_INPLACE_MATRIX);
}

static PetscErrorCode ThroughNewBAIJ(Subject *s)
{
  return Convert(s, MATBAIJ, MAT_INITIAL_MATRIX);
}

static PetscErrorCode ThroughNest(Subject *s)
{
  Mat nest;

  PetscFunctionBeginUser;
  PetscCall(Scale(s));
  PetscCall(MatCreateNest(PETSC_COMM_WORLD, 1, NULL, 1, NULL, &s->A, &nest));
  PetscCall(MatConvert(nest, s->ours ? TestMatType : MATAIJ, MAT_INPLACE_MATRIX, &nest));
  PetscCall(Replace(s, nest));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define SUMS(function) \
  { \
    #function, function, PETSC_TRUE \
  }

const Change Changes[] = {
    CASE(OldEntry),
    CASE(NewEntry),
    CASE(Element),
    CASE(Scale),
    CASE(Shift),
    CASE(ZeroEntries),
    CASE(ZeroRows),
    CASE(ZeroRowsInPattern),
    CASE(ZeroRowsColumns),
    CASE(EliminateZeros),
    CASE(ScaleRows),
    CASE(ScaleColumns),
    CASE(AddDiagonal),
    CASE(SameAXPY),
    CASE(SubsetAXPY),
    CASE(DifferentAXPY),
    CASE(HostAXPY),
    CASE(AYPX),
    CASE(SameCopy),
    CASE(DifferentCopy),
    CASE(HostCopy),
    CASE(Reassemble),
    CASE(NewPreallocation),
    CASE(ResetPreallocation),
#if SINCE(23)
    CASE(ResetHash),
#endif
    CASE(CSR),
    CASE(HostCOO),
    CASE(DeviceCOO),
    CASE(Load),
    CASE(Transpose),
    CASE(HostArray),
    CASE(GhostArray),
    CASE(DeviceArray),
    CASE(RetrieveValues),
    CASE(BindToCPU),
    CASE(ReusedProduct),
    SUMS(ReusedGalerkin),
    CASE(ReusedTranspose),
    CASE(ReusedSubmatrix),
    CASE(ReusedConversion),
    CASE(ThroughAIJ),
    CASE(ThroughBAIJ),
    CASE(ThroughNewBAIJ),
    CASE(ThroughNest),
};
const size_t ChangeCount = PETSC_STATIC_ARRAY_LENGTH(Changes);
