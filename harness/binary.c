/* Reads PETSc binary files. MatLoad() trusts their sizes and columns, so the first rank checks them before it runs. */
#include <errno.h>
#include <sys/stat.h>
#include "files.h"

#define INT    ((long long)sizeof(PetscInt))
#define SCALAR ((long long)sizeof(PetscScalar))

typedef struct {
  const char *path;
  FILE       *file, *lengths; /* the second follows the row lengths while the first reads the columns */
  long long   size, next, at; /* bytes: in all, to the next item, and to the last one read */
  PetscInt    rows;           /* of the matrix, or those that the vector must have */
  PetscBool   wantsMatrix, hasMatrix, hasVector;
} Binary;

#define Require(f, condition, format, ...) PetscCheck(condition, PETSC_COMM_SELF, DAMAGED, "%s: byte %lld: " format, (f)->path, (f)->at, __VA_ARGS__)

static PetscErrorCode Get(const Binary *f, FILE *file, PetscDataType type, void *item)
{
  PetscFunctionBeginUser;
  Require(f, fread(item, type == PETSC_INT ? INT : SCALAR, 1, file) == 1, "%s", "the file ends too soon");
  if (!PetscBinaryBigEndian()) PetscCall(PetscByteSwap(item, type, 1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Next(Binary *f, PetscDataType type, void *item)
{
  f->at = f->next;
  f->next += type == PETSC_INT ? INT : SCALAR;
  return Get(f, f->file, type, item);
}

static PetscErrorCode Seek(const Binary *f, FILE *file, long long offset)
{
  PetscFunctionBeginUser;
  Require(f, !fseeko(file, offset, SEEK_SET), "%s", strerror(errno));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether the file ends there, or another object begins */
static PetscErrorCode IsBoundary(const Binary *f, long long offset, PetscBool *boundary)
{
  PetscInt id = 0;

  PetscFunctionBeginUser;
  if (offset + INT <= f->size) {
    PetscCall(Seek(f, f->lengths, offset));
    PetscCall(Get(f, f->lengths, PETSC_INT, &id));
  }
  *boundary = (PetscBool)(offset == f->size || (id >= PETSC_SMALLEST_CLASSID && id < PETSC_SMALLEST_CLASSID + 100));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The file does not name its type of scalar, which shows only in where the values end. */
static PetscErrorCode CheckValues(Binary *f, long long count)
{
  PetscBool   fits, other;
  PetscScalar value;

  PetscFunctionBeginUser;
  f->at = f->next;
  PetscCall(IsBoundary(f, f->next + count * SCALAR, &fits));
  PetscCall(IsBoundary(f, f->next + (PetscDefined(USE_COMPLEX) ? 1 : 2) * count * (long long)sizeof(PetscReal), &other));
  PetscCheck(fits || !other, PETSC_COMM_SELF, PETSC_ERR_SUP, "%s: %s", f->path,
             PetscDefined(USE_COMPLEX) ? "the values are real, and this PETSc is complex" : COMPLEX);
  Require(f, fits, "%lld values in fp64 take %lld bytes, and the file has %lld left", count, count * SCALAR, f->size - f->next);
  for (long long k = 0; k < count; k++) {
    PetscCall(Next(f, PETSC_SCALAR, &value));
    Require(f, isfinite(PetscRealPart(value)) && isfinite(PetscImaginaryPart(value)), "%s", "the value is not finite");
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckMatrix(Binary *f)
{
  PetscInt  columns, entries, length, column;
  long long sum = 0;

  PetscFunctionBeginUser;
  PetscCall(Next(f, PETSC_INT, &f->rows));
  PetscCall(Next(f, PETSC_INT, &columns));
  Require(f, f->rows > 0 && columns > 0, "the matrix is %" PetscInt_FMT " by %" PetscInt_FMT, f->rows, columns);
  PetscCall(Next(f, PETSC_INT, &entries));
  PetscCheck(entries != MATRIX_BINARY_FORMAT_DENSE, PETSC_COMM_SELF, PETSC_ERR_SUP,
             "%s: the matrix is in the native dense format; save it without PETSC_VIEWER_NATIVE", f->path);
  Require(f, entries >= 0 && (double)f->rows + (double)entries <= (double)(f->size - f->next) / INT,
          "%" PetscInt_FMT " rows and %" PetscInt_FMT " entries do not fit in a file of %lld bytes", f->rows, entries, f->size);
  Require(f, IsPlausibleSize(f->rows, columns, entries), EMPTY_ROWS, (long long)f->rows, (long long)columns, (long long)entries);

  PetscCall(Seek(f, f->lengths, f->next));
  for (PetscInt row = 0; row < f->rows; row++) {
    PetscCall(Next(f, PETSC_INT, &length));
    Require(f, length >= 0 && length <= columns, "row %" PetscInt_FMT " has the length %" PetscInt_FMT, row, length);
    sum += length;
  }
  Require(f, sum == entries, "the rows have %lld entries, and the header announces %" PetscInt_FMT, sum, entries);
  for (PetscInt row = 0; row < f->rows; row++) {
    PetscCall(Get(f, f->lengths, PETSC_INT, &length));
    for (PetscInt k = 0, last = -1; k < length; k++, last = column) {
      PetscCall(Next(f, PETSC_INT, &column));
      Require(f, column > last && column < columns, "row %" PetscInt_FMT " has the column %" PetscInt_FMT ", out of range or out of order", row, column);
    }
  }
  PetscCall(CheckValues(f, entries));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckVector(Binary *f)
{
  PetscInt rows;

  PetscFunctionBeginUser;
  PetscCall(Next(f, PETSC_INT, &rows));
  Require(f, rows == f->rows, WRONG_SHAPE, (long long)rows, (long long)f->rows);
  PetscCall(CheckValues(f, rows));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Check(Binary *f)
{
  struct stat status;
  PetscInt    id;

  PetscFunctionBeginUser;
  f->file    = fopen(f->path, "rb");
  f->lengths = fopen(f->path, "rb");
  PetscCheck(f->file && f->lengths && !stat(f->path, &status), PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: %s", f->path, strerror(errno));
  f->size = status.st_size;
  PetscCall(Next(f, PETSC_INT, &id));
  PetscCheck(id == MAT_FILE_CLASSID || id == VEC_FILE_CLASSID, PETSC_COMM_SELF, PETSC_ERR_SUP, "%s: the indices have %d bits, and this PETSc's have %d",
             f->path, INT == 4 ? 64 : 32, (int)(8 * INT));
  f->hasMatrix = (PetscBool)(id == MAT_FILE_CLASSID);
  PetscCheck(f->hasMatrix || !f->wantsMatrix, PETSC_COMM_SELF, PETSC_ERR_SUP, "%s: the file holds a vector, not a matrix", f->path);
  Require(f, f->wantsMatrix || !f->hasMatrix, "%s", "the file begins with a matrix. A vector that follows a matrix is used without -rhs");
  if (f->hasMatrix) PetscCall(CheckMatrix(f));
  if (f->hasMatrix && f->next < f->size) PetscCall(Next(f, PETSC_INT, &id));
  f->hasVector = (PetscBool)(id == VEC_FILE_CLASSID);
  if (f->hasVector) PetscCall(CheckVector(f));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LoadObjects(const Binary *f, PetscViewer *viewer, Mat *A, Vec *b)
{
  PetscFunctionBeginUser;
  PetscCall(PetscViewerBinaryOpen(PETSC_COMM_WORLD, f->path, FILE_MODE_READ, viewer));
  if (A) {
    PetscCall(MatCreate(PETSC_COMM_WORLD, A));
    PetscCall(MatSetType(*A, MATAIJ));
    PetscCall(MatLoad(*A, *viewer));
    if (f->hasVector) PetscCall(MatCreateVecs(*A, NULL, b));
  }
  PetscCall(PetscOptionsClearValue(NULL, "-vecload_block_size")); /* the matrix decides the layout */
  if (f->hasVector) PetscCall(VecLoad(*b, *viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Load(Binary *f, Mat *A, Vec *b, Failure *failure)
{
  PetscViewer  viewer = NULL;
  PetscOptions info;

  PetscFunctionBeginUser;
  Attempt(PetscGlobalRank ? PETSC_SUCCESS : Check(f), failure);
  if (f->file) (void)fclose(f->file);
  if (f->lengths) (void)fclose(f->lengths);
  if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCallMPI(MPI_Bcast(&f->hasVector, 1, MPI_C_BOOL, 0, PETSC_COMM_WORLD));

  /* The block size in this file's .info must not reach the next file. */
  PetscCall(PetscOptionsCreate(&info));
  PetscCall(PetscOptionsPush(info));
  Attempt(LoadObjects(f, &viewer, A, b), failure);
  PetscCall(PetscViewerDestroy(&viewer));
  PetscCall(PetscOptionsPop());
  PetscCall(PetscOptionsDestroy(&info));
  if (failure->code) {
    const Failure cause = *failure;

    PetscCall(PetscSNPrintf(failure->text, sizeof(failure->text), "%s: PETSc cannot load it with its .info file: %s", f->path, cause.text));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode BinaryReadMatrix(const char path[], Mat *A, Vec *b, Failure *failure)
{
  Binary f = {path, .wantsMatrix = PETSC_TRUE};

  *b = NULL;
  return Load(&f, A, b, failure);
}

PetscErrorCode BinaryReadVector(const char path[], Vec b, Failure *failure)
{
  Binary f = {path};

  PetscFunctionBeginUser;
  PetscCall(VecGetSize(b, &f.rows));
  PetscCall(Load(&f, NULL, &b, failure));
  PetscFunctionReturn(PETSC_SUCCESS);
}
