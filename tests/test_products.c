/* Products of every shape of matrix, in every precision, against sums in long double */
#include "support.h"

static const struct {
  MXPPrecision precision;
  PetscReal    roundoff;
} formats[] = {
    {MXP_PRECISION_DOUBLE, 0},
    {MXP_PRECISION_SINGLE, 0x1p-24},
    {MXP_PRECISION_HALF, 0x1p-11},
    {MXP_PRECISION_BFLOAT16, 0x1p-8},
};

#define FORMATS ((int)PETSC_STATIC_ARRAY_LENGTH(formats))
#define PARTS   ((PetscReal)sizeof(PetscScalar) / sizeof(PetscReal))
#define EXACT   4e-15 /* a few roundings of a sum in fp64 */

/* Between 1 and 2 in magnitude, so that no term hides the error of another */
static PetscErrorCode Fill(Vec v, int seed, MXPPrecision precision)
{
  PetscFunctionBeginUser;
  PetscCall(VecMXPSetPrecision(v, precision));
  PetscCall(ProblemFill(v, seed));
  PetscCall(VecShift(v, 1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Every product of A, with vectors of the given precisions, must be within the bound. Without a transpose, only MatMult() is tried. */
static PetscErrorCode CheckProducts(Mat reference, Mat transposed, Mat A, MXPPrecision in, MXPPrecision out, PetscReal bound, const char name[])
{
  const char *calls[] = {"MatMult", "MatMultAdd", "MatMultAdd in place", "MatResidual", "MatMultTranspose", "MatMultTransposeAdd"};
  Vec         x, y, z;
  PetscReal   error;

  PetscFunctionBeginUser;
  for (int call = 0; call < (transposed ? 6 : 1); call++) {
    PetscCall(call < 4 ? MatCreateVecs(A, &x, &y) : MatCreateVecs(A, &y, &x));
    PetscCall(Fill(x, 0, in));
    PetscCall(Fill(y, 1, out));
    PetscCall(VecDuplicate(y, &z));
    PetscCall(VecCopy(y, z));
    if (call != 2) PetscCall(VecSet(y, NAN));
    if (call == 0) PetscCall(MatMult(A, x, y));
    else if (call <= 2) PetscCall(MatMultAdd(A, x, call == 1 ? z : y, y));
    else if (call == 3) PetscCall(MatResidual(A, z, x, y));
    else PetscCall(call == 4 ? MatMultTranspose(A, x, y) : MatMultTransposeAdd(A, x, z, y));
    PetscCall(TestProductError(call < 4 ? reference : transposed, call == 3 ? -1 : 1, x, call % 4 ? z : NULL, y, &error));
    Expect(error <= bound, "%s of %s from %s to %s is off by %g, over %g", calls[call], name, MXPPrecisions[in], MXPPrecisions[out], error, bound);
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(VecDestroy(&z));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A rounded value is off by one roundoff, and the correction on the diagonal adds at most twice that. Destroys the reference. */
static PetscErrorCode CheckMatrix(Mat reference, PetscBool fitsSingle, const char name[])
{
  Mat        A, transposed;
  MatMXPInfo info;
  PetscInt   rows, columns;

  PetscFunctionBeginUser;
  PetscCall(MatGetSize(reference, &rows, &columns));
  /* Transposed products would give stock a copy on a GPU, and it would then be stock that reads the diagonal. */
  for (int f = 0; f < FORMATS && rows == columns; f++) {
    PetscCall(TestOurs(reference, &A));
    PetscCall(MatMXPSetPrecision(A, formats[f].precision));
    PetscCall(MatMXPGetInfo(A, &info));
    PetscCall(TestDiagonal(reference, A, name));
    PetscCall(MatDestroy(&A));
  }
  PetscCall(TestOurs(reference, &A));
  PetscCall(MatTranspose(reference, MAT_INITIAL_MATRIX, &transposed));
  /* A device makes these products before it packs the matrix. Asking for information packs it. */
  PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_DOUBLE, MXP_PRECISION_DOUBLE, EXACT, name));
  PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_SINGLE, MXP_PRECISION_DOUBLE, EXACT, name));
  for (int f = 0; f < FORMATS; f++) {
    const PetscReal rounded = 3 * formats[f].roundoff + EXACT;

    PetscCall(MatMXPSetPrecision(A, formats[f].precision));
    PetscCall(MatMXPSetExact(A, PETSC_TRUE));
    PetscCall(MatMXPGetInfo(A, &info));
    PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_DOUBLE, MXP_PRECISION_DOUBLE, EXACT, name));
    PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_SINGLE, MXP_PRECISION_DOUBLE, EXACT, name));
    if (fitsSingle) PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_SINGLE, MXP_PRECISION_SINGLE, rounded + 0x1p-24, name));
    PetscCall(MatMXPSetExact(A, PETSC_FALSE));
    PetscCall(CheckProducts(reference, transposed, A, MXP_PRECISION_DOUBLE, MXP_PRECISION_DOUBLE, rounded, name));
  }
  PetscCall(MatMXPGetInfo(A, &info));
  Expect(info.products >= (PetscCount)12 * FORMATS, "the plugin's kernels formed the products of %s", name);
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&transposed));
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static const struct {
  const char *name;
  PetscReal   scale;
} problems[] = {
    {"diffusion7", 3e-4}, {"diffusion27", 6e-4}, {"elasticity", 1e-3}, {"cloud", 7e-4},     {"convection7", 3e-4}, {"plane5", 1e-3},
    {"shuffled7", 3e-4},  {"powerlaw", 1e-3},    {"coupled4", 1e-3},   {"quadratic", 5e-4}, {"triangles2", 5e-4},  {"rmat", 1e-3},
};

static PetscErrorCode Problems(void)
{
  Mat reference;

  PetscFunctionBeginUser;
  for (size_t p = 0; p < PETSC_STATIC_ARRAY_LENGTH(problems); p++) {
    PetscCall(TestProblem(problems[p].name, problems[p].scale, &reference, NULL));
    PetscCall(CheckMatrix(reference, PETSC_TRUE, problems[p].name));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A GPU has other kernels for matrices with enough rows to keep it busy. */
static PetscErrorCode ManyRows(void)
{
  const struct {
    const char *name;
    PetscReal   scale;
  } large[] = {{"diffusion27", 0.07}, {"elasticity", 0.05}, {"cloud", 0.03}, {"powerlaw", 0.03}, {"coupled4", 0.05}};
  Mat reference, A;

  PetscFunctionBeginUser;
  for (size_t p = 0; p < PETSC_STATIC_ARRAY_LENGTH(large); p++) {
    PetscCall(TestProblem(large[p].name, large[p].scale, &reference, &A));
    for (int f = 0; f < FORMATS; f++) {
      PetscCall(MatMXPSetPrecision(A, formats[f].precision));
      PetscCall(CheckProducts(reference, NULL, A, MXP_PRECISION_SINGLE, MXP_PRECISION_SINGLE, 3 * formats[f].roundoff + EXACT + 0x1p-24, large[p].name));
      PetscCall(CheckProducts(reference, NULL, A, MXP_PRECISION_DOUBLE, MXP_PRECISION_DOUBLE, EXACT, large[p].name));
    }
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&reference));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Rows of random lengths below the given one, a fifth of them empty, in runs of block columns. The second rank has no rows. */
static PetscErrorCode Scattered(PetscInt rows, PetscInt columns, PetscInt length, PetscInt block, Mat *A)
{
  const PetscInt sharers = TestRanks > 1 ? TestRanks - 1 : 1, own = TestRank == 1 ? 0 : rows / sharers + (TestRank ? 0 : rows % sharers);
  PetscInt       first, end;

  PetscFunctionBeginUser;
  PetscCall(MatCreate(PETSC_COMM_WORLD, A));
  PetscCall(MatSetSizes(*A, own, rows == columns ? own : PETSC_DECIDE, rows, columns));
  PetscCall(MatSetType(*A, MATAIJ));
  PetscCall(MatSetUp(*A));
  PetscCall(MatGetOwnershipRange(*A, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    const uint64_t key = (uint64_t)row << 24;

    for (PetscInt k = 0; k < (PetscInt)((1.25 * ProblemNoise(key) - 0.25) * (double)length); k++) {
      const PetscInt node = (PetscInt)(ProblemNoise(key + 1 + k) * (double)(PetscInt)(columns / block));

      for (PetscInt j = 0; j < block; j++)
        PetscCall(MatSetValue(*A, row, node * block + j, (ProblemNoise(~key - (uint64_t)k * block - j) + 0.5) * ProblemPhase(row + k), INSERT_VALUES));
    }
  }
  PetscCall(TestAssemble(*A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Shapes(void)
{
  const struct {
    const char *name;
    PetscInt    rows, columns, length, block;
  } shapes[] = {
      {"an empty matrix", 0, 0, 0, 1},
      {"a matrix with no entries", 70, 70, 0, 1},
      {"one column", 300, 1, 4, 1},
      {"one row", 1, 300, 900, 1},
      {"a tall matrix", 1500, 90, 9, 1},
      {"columns in four windows", 600, 60000, 12, 1},
      {"columns too far apart for windows", 600, 250000, 12, 1},
      {"blocks too far apart for windows", 600, 250002, 6, 3},
      {"long rows", 40, 9000, 4000, 1},
      {"a square matrix without a diagonal", 900, 900, 70, 1},
  };
  Mat reference;

  PetscFunctionBeginUser;
  for (size_t s = 0; s < PETSC_STATIC_ARRAY_LENGTH(shapes); s++) {
    PetscCall(Scattered(shapes[s].rows, shapes[s].columns, shapes[s].length, shapes[s].block, &reference));
    PetscCall(CheckMatrix(reference, PETSC_TRUE, shapes[s].name));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Single entries that a sample of the matrix would miss, and that spoil the first way of packing it */
static PetscErrorCode Surprises(void)
{
  const PetscReal values[] = {-0.37, 1e7, 1e25, 1e-45, 1e200, 1e-310};
  Mat             reference;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(values); i++) {
    PetscCall(TestProblem("plane5", 1e-3, &reference, NULL));
    PetscCall(TestSetEntry(reference, 700, 699, values[i]));
    PetscCall(CheckMatrix(reference, (PetscBool)(values[i] < 1e30), "a matrix with one odd entry"));
  }
  for (int power = -900; power <= 900; power += 1800) {
    PetscCall(TestProblem("plane5", 1e-3, &reference, NULL));
    PetscCall(MatScale(reference, ldexp(1, power)));
    PetscCall(CheckMatrix(reference, PETSC_FALSE, "a scaled matrix"));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One entry off the band leaves slices of diagonals, nearly as small. */
static PetscErrorCode NearlyBand(void)
{
  Mat        reference, A;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion27", 6e-3, &reference, NULL));
  PetscCall(MatSetOption(reference, MAT_NEW_NONZERO_LOCATION_ERR, PETSC_FALSE));
  PetscCall(MatSetOption(reference, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  PetscCall(TestSetEntry(reference, 5000, 77, 0.3));
  PetscCall(TestOurs(reference, &A));
  PetscCall(MatMXPGetInfo(A, &info));
  Expect(TestRanks > 1 || (info.bytesPerEntry > 4 * PARTS && info.bytesPerEntry < 4.5 * PARTS), "%g bytes", info.bytesPerEntry);
  PetscCall(MatDestroy(&A));
  PetscCall(CheckMatrix(reference, PETSC_TRUE, "a band with one more entry"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A constraint on every unknown gives a mesh one row that is cut into segments. */
static PetscErrorCode DenseRow(void)
{
  Mat          reference;
  PetscInt     n, *columns;
  PetscScalar *values;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("plane5", 2.5e-3 * TestRanks, &reference, NULL));
  PetscCall(MatSetOption(reference, MAT_NEW_NONZERO_LOCATION_ERR, PETSC_FALSE));
  PetscCall(MatSetOption(reference, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  PetscCall(MatGetSize(reference, &n, NULL));
  PetscCall(PetscMalloc2(n, &columns, n, &values));
  for (PetscInt k = 0; k < n; k++) {
    columns[k] = k;
    values[k]  = (ProblemNoise((uint64_t)k) - 0.5) * ProblemPhase(k);
  }
  if (TestRank == TestRanks - 1) PetscCall(MatSetValues(reference, 1, (PetscInt[]){n - 70}, n, columns, values, ADD_VALUES));
  PetscCall(TestAssemble(reference));
  PetscCall(PetscFree2(columns, values));
  PetscCall(CheckMatrix(reference, PETSC_TRUE, "a mesh with a dense row"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Padding must not spread an infinity to rows that do not touch it. */
static PetscErrorCode Infinities(void)
{
  Mat       reference, A;
  Vec       x, y;
  PetscReal error;

  PetscFunctionBeginUser;
  for (int p = 0; p < 4; p++) {
    PetscCall(TestProblem(problems[p].name, problems[p].scale, &reference, NULL));
    if (p == 1) PetscCall(TestSetEntry(reference, 9, 9, NAN));
    PetscCall(TestOurs(reference, &A));
    PetscCall(MatMXPSetExact(A, PETSC_FALSE));
    PetscCall(MatCreateVecs(A, &x, &y));
    PetscCall(Fill(x, 0, MXP_PRECISION_DOUBLE));
    for (PetscInt i = 0; i < 1000; i += 97) PetscCall(VecSetValue(x, i, NAN, INSERT_VALUES));
    PetscCall(VecAssemblyBegin(x));
    PetscCall(VecAssemblyEnd(x));
    PetscCall(MatMult(A, x, y));
    PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
    Expect(error <= 3 * 0x1p-24, "NaN reaches just the rows of %s that touch it", problems[p].name);
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&reference));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The values really are rounded, and yet the rounded operator keeps the row sums and the symmetry. */
static PetscErrorCode Rounding(void)
{
  Mat         reference, A;
  Vec         x, y, z;
  PetscReal   error;
  PetscScalar dots[2];

  PetscFunctionBeginUser;
  for (int i = 0; i < 3; i++) {
    const int p = (const int[]){0, 3, 7}[i]; /* a band, slices and rows */

    PetscCall(TestProblem(problems[p].name, problems[p].scale, &reference, &A));
    PetscCall(MatMXPSetExact(A, PETSC_FALSE));
    PetscCall(MatCreateVecs(A, &x, &y));
    PetscCall(VecDuplicate(x, &z));
    for (int f = 1; f < FORMATS; f++) {
      PetscCall(MatMXPSetPrecision(A, formats[f].precision));
      PetscCall(VecSet(x, 1));
      PetscCall(MatMult(A, x, y));
      PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
      /* The real diagonal of a Hermitian matrix cannot take what is lost of imaginary parts. */
      Expect(error <= formats[f].roundoff / (REAL_SCALARS ? 128 : 1), "%s in %s keeps its row sums: %g", problems[p].name, MXPPrecisions[formats[f].precision],
             error);
      PetscCall(ProblemFill(x, 0));
      PetscCall(ProblemFill(z, 1));
      PetscCall(MatMult(A, x, y));
      PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
      Expect(error >= formats[f].roundoff / 16, "%s is rounded to %s: %g", problems[p].name, MXPPrecisions[formats[f].precision], error);
      PetscCall(VecDot(z, y, &dots[0]));
      PetscCall(MatMult(A, z, y));
      PetscCall(VecDot(x, y, &dots[1]));
      Expect(PetscAbsScalar(dots[0] - PetscConj(dots[1])) <= 1e-12 * PetscAbsScalar(dots[0]), "%s in %s is symmetric", problems[p].name,
             MXPPrecisions[formats[f].precision]);
    }
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(VecDestroy(&z));
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&reference));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A matrix that keeps its exact values still reads only the rounded ones for a narrow result. */
static PetscErrorCode NarrowResult(void)
{
  Mat       reference, A;
  Vec       x, y;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion7", 3e-4, &reference, &A));
  PetscCall(MatMXPSetPrecision(A, MXP_PRECISION_HALF));
  PetscCall(MatCreateVecs(A, &x, &y));
  PetscCall(Fill(x, 0, MXP_PRECISION_SINGLE));
  PetscCall(Fill(y, 1, MXP_PRECISION_SINGLE));
  PetscCall(MatMult(A, x, y));
  PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
  Expect(error > 0x1p-17 && error <= 3 * 0x1p-11, "a product into single reads half values: it is off by %g", error);
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&y));
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A dense block gets the products of its columns, exact or rounded. */
static PetscErrorCode DenseBlocks(void)
{
  Mat       reference, A, B, C;
  Vec       x, y;
  VecType   type;
  PetscInt  n;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("diffusion7", 2e-4, &reference, &A));
  PetscCall(MatMXPSetPrecision(A, MXP_PRECISION_HALF));
  PetscCall(MatGetLocalSize(A, &n, NULL));
  PetscCall(MatCreateVecs(A, &x, NULL));
  PetscCall(VecGetType(x, &type));
  PetscCall(MatCreateDenseFromVecType(PETSC_COMM_WORLD, type, n, PETSC_DECIDE, PETSC_DETERMINE, 3, PETSC_DECIDE, NULL, &B));
  PetscCall(VecDestroy(&x));
  PetscCall(MatSetRandom(B, NULL));
  for (int way = 0; way < 4; way++) {
    const PetscBool exact = (PetscBool)(way < 2);

    PetscCall(MatMXPSetExact(A, exact));
    PetscCall((way % 2 ? MatTransposeMatMult : MatMatMult)(A, B, MAT_INITIAL_MATRIX, PETSC_DETERMINE, &C));
    PetscCall(MatDenseGetColumnVecRead(B, 2, &x));
    PetscCall(MatDenseGetColumnVecRead(C, 2, &y));
    PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
    PetscCall(MatTranspose(reference, MAT_INPLACE_MATRIX, &reference));
    Expect(exact ? error <= EXACT : error > 0x1p-15 && error <= 3 * 0x1p-11, "product %d with a dense block is off by %g", way, error);
    PetscCall(MatDenseRestoreColumnVecRead(B, 2, &x));
    PetscCall(MatDenseRestoreColumnVecRead(C, 2, &y));
    PetscCall(MatDestroy(&C));
  }
  PetscCall(MatDestroy(&B));
  PetscCall(MatDestroy(&A));
  PetscCall(MatDestroy(&reference));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each bound is met only if the form that it names was found. CSR takes 12 bytes an entry. */
static PetscErrorCode Forms(void)
{
  const struct {
    const char *name, *form;
    PetscReal   scale, bytes, values; /* the last are those that a complex matrix has twice */
    PetscBool   inRows;               /* which only a GPU uses, and which slices do not affect */
  } forms[] = {
      {"convection7", "diagonals", 3e-2, 4.6, 4.6},
      {"diffusion7", "mirrored diagonals", 2e-2, 3.1, 3.1},
      {"elasticity", "mirrored diagonals", 2e-2, 3.2, 3.2},
      {"coupled4", "one index for each block", 2e-2, 5.6, 4.9},
      {"cloud", "sorted rows with 16-bit index", 3e-2, 7.4, 4.9},
      {"powerlaw", "rows without padding", 4e-2, 8.6, 4.3, PETSC_TRUE},
      {"powerlaw", "long rows apart from its slices", 4e-2, 10.5, 6.5},
  };
  Mat        A;
  MatMXPInfo info;
  PetscInt   height = strcmp(TestMatType, MATMXPAIJHIPSPARSE) ? 32 : 64;
  PetscBool  gpu    = (PetscBool)(strcmp(TestMatType, MATMXPAIJ) != 0);

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-mxp_host_slice_height", &height, NULL));
  PetscCall(PetscOptionsGetBool(NULL, NULL, "-mxp_host_separate", &gpu, NULL));
  for (size_t f = 0; f < PETSC_STATIC_ARRAY_LENGTH(forms) && TestRanks == 1; f++) {
    if (forms[f].inRows ? !gpu : height != 32) continue; /* padding differs */
    PetscCall(TestProblem(forms[f].name, forms[f].scale, NULL, &A));
    PetscCall(MatMXPGetInfo(A, &info));
    Expect(info.precision == MXP_PRECISION_SINGLE &&
               info.bytesPerEntry <= forms[f].bytes + (PARTS - 1) * forms[f].values + (forms[f].inRows ? sizeof(PetscInt) - 4 : 0) * 1.1,
           "%s has %s: %g bytes", forms[f].name, forms[f].form, info.bytesPerEntry);
    PetscCall(MatDestroy(&A));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Values that half holds exactly are stored in it, with no tail. One that it does not hold undoes that. */
static PetscErrorCode NarrowerForFree(void)
{
  Mat        reference, A;
  MatMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(MatCreateConstantDiagonal(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, 30000, 30000, 6, &A));
  PetscCall(MatConvert(A, MATAIJ, MAT_INITIAL_MATRIX, &reference));
  PetscCall(MatDestroy(&A));
  PetscCall(TestOurs(reference, &A));
  PetscCall(MatMXPGetInfo(A, &info));
  Expect(info.precision == MXP_PRECISION_HALF && info.exactBytesPerEntry == info.bytesPerEntry, "exact in half");
  PetscCall(MatDestroy(&A));
  PetscCall(TestSetEntry(reference, 5, 5, 0.1));
  PetscCall(CheckMatrix(reference, PETSC_TRUE, "a matrix with one value that half does not hold"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Problems), CASE(ManyRows),     CASE(Shapes),      CASE(Surprises), CASE(NearlyBand),      CASE(DenseRow), CASE(Infinities),
                              CASE(Rounding), CASE(NarrowResult), CASE(DenseBlocks), CASE(Forms),     CASE(NarrowerForFree), {NULL}};
