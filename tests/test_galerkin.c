/* Products of three sparse matrices have stock's pattern and values, however their factors change. */
#include "support.h"

typedef struct {
  Mat A, P, R, product;
} Factors;

/* Each row has some columns near its own place, and perhaps the first. Of every five rows, so many are empty. */
static PetscErrorCode CreateTransfer(Mat A, PetscInt columns, PetscInt length, PetscInt empty, PetscBool hub, Mat *P)
{
  PetscInt first, last, rows;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(A, &first, &last));
  PetscCall(MatGetSize(A, &rows, NULL));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, last - first, PETSC_DECIDE, rows, columns, length + 1, NULL, length + 1, NULL, P));
  for (PetscInt row = first; row < last; row++) {
    for (PetscInt k = 0; k < length + hub && row % 5 >= empty; k++) {
      const double noise = ProblemNoise((uint64_t)row * 64 + (uint64_t)k);

      PetscCall(
          MatSetValue(*P, row, k == length ? 0 : (PetscInt)((double)row * (double)columns / (double)rows + 9 * noise) % columns, noise - 0.3, ADD_VALUES));
    }
  }
  PetscCall(TestAssemble(*P));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Multiply(Factors *f, MatProductType type, MatReuse reuse)
{
  if (type == MATPRODUCT_PtAP) return MatPtAP(f->A, f->P, reuse, PETSC_DETERMINE, &f->product);
  if (type == MATPRODUCT_RARt) return MatRARt(f->A, f->R, reuse, PETSC_DETERMINE, &f->product);
  return MatMatMatMult(f->R, f->A, f->P, reuse, PETSC_DETERMINE, &f->product);
}

/* Through its entries, and through both of its products with a vector, which read other copies of them */
static PetscErrorCode Compare(Mat stock, Mat ours, const char what[])
{
  Mat       copy;
  MatInfo   info[2];
  PetscReal size, difference;
  Vec       x[2], y[2];

  PetscFunctionBeginUser;
  for (int transposed = 0; transposed < 2; transposed++) {
    for (int i = 0; i < 2; i++) {
      PetscCall(MatCreateVecs(i ? ours : stock, &x[i], &y[i]));
      PetscCall(ProblemFill(x[i], 1));
      PetscCall((transposed ? MatMultTranspose : MatMult)(i ? ours : stock, x[i], y[i]));
    }
    PetscCall(VecNorm(y[0], NORM_2, &size));
    PetscCall(size > 0 ? TestDistance(y[1], y[0], &difference) : VecNorm(y[1], NORM_2, &difference));
    Expect(difference <= 1e-12, "%s: a product with it differs by %g", what, difference);
    for (int i = 0; i < 2; i++) PetscCall(VecDestroy(&x[i]));
    for (int i = 0; i < 2; i++) PetscCall(VecDestroy(&y[i]));
  }
  PetscCall(MatGetInfo(stock, MAT_GLOBAL_SUM, &info[0]));
  PetscCall(MatGetInfo(ours, MAT_GLOBAL_SUM, &info[1]));
  Expect(info[0].nz_used == info[1].nz_used, "%s: %g entries, and stock %g", what, info[1].nz_used, info[0].nz_used);
  PetscCall(MatDuplicate(stock, MAT_DO_NOT_COPY_VALUES, &copy));
  PetscCall(MatCopy(ours, copy, DIFFERENT_NONZERO_PATTERN));
  PetscCall(MatAXPY(copy, -1, stock, SAME_NONZERO_PATTERN));
  PetscCall(MatNorm(stock, NORM_FROBENIUS, &size));
  PetscCall(MatNorm(copy, NORM_FROBENIUS, &difference));
  Expect(difference <= 1e-13 * size, "%s: its entries differ by %g of %g", what, difference, size);
  PetscCall(MatDestroy(&copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Takes over the two stock matrices. A product that the plugin forms is of its type. */
static PetscErrorCode Check(Mat A, Mat P, PetscBool formed)
{
  const MatProductType types[] = {MATPRODUCT_PtAP, MATPRODUCT_ABC, MATPRODUCT_RARt};
  Factors              f[2]    = {{A, P}};
  PetscBool            separate;
  MatType              stockType;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsHasName(NULL, NULL, "-mxp_host_separate", &separate));
  formed = (PetscBool)(formed && TestRanks == 1 && (separate || strcmp(TestMatType, MATMXPAIJ) != 0));
  PetscCall(MatTranspose(P, MAT_INITIAL_MATRIX, &f[0].R));
  PetscCall(TestOurs(A, &f[1].A));
  PetscCall(TestOurs(f[0].R, &f[1].R));
  PetscCall(MatGetType(f[1].A, &stockType));
  PetscCall(MatConvert(P, stockType, MAT_INITIAL_MATRIX, &f[1].P));
  for (int t = 0; t < 3; t++) {
    MatMXPInfo info;

    for (int change = 0; change < 4; change++) {
      for (int i = 0; i < 2; i++) {
        if (change == 1) PetscCall(MatScale(f[i].A, -1.5));
        if (change == 2) PetscCall(MatScale(f[i].P, 0.7));
        if (change == 2) PetscCall(MatScale(f[i].R, 1.3));
        if (change == 3) PetscCall(TestSetEntry(f[i].A, 4, 4, t + 17));
        PetscCall(Multiply(&f[i], types[t], change ? MAT_REUSE_MATRIX : MAT_INITIAL_MATRIX));
      }
      PetscCall(Compare(f[0].product, f[1].product, MatProductTypes[types[t]]));
    }
    PetscCall(MatMXPGetInfo(f[1].product, &info));
    Expect(!info.type == !formed, "%s was formed by %s", MatProductTypes[types[t]], info.type ? "the plugin" : "PETSc");
    for (int i = 0; i < 2; i++) PetscCall(MatDestroy(&f[i].product));
  }
  for (int i = 0; i < 2; i++) {
    PetscCall(MatDestroy(&f[i].A));
    PetscCall(MatDestroy(&f[i].P));
    PetscCall(MatDestroy(&f[i].R));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Shapes(void)
{
  const struct {
    const char *problem;
    PetscReal   scale;
    PetscInt    columns, length, empty;
  } cases[] = {
      {"convection7", 2.2e-3, 3001, 2, 0},
      {"cloud", 2.2e-3, 500, 3, 1},
      {"elasticity", 1.2e-3, 7, 4, 0},     /* long rows, and too few entries to fill a GPU */
      {"diffusion27", 1.3e-3, 4000, 1, 4}, /* rows that PETSc's copy on a GPU leaves out */
  };
  Mat A, P;

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(cases); i++) {
    PetscCall(TestProblem(cases[i].problem, cases[i].scale, &A, NULL));
    PetscCall(CreateTransfer(A, cases[i].columns, cases[i].length, cases[i].empty, PETSC_FALSE, &P));
    PetscCall(Check(A, P, PETSC_TRUE));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A coarse unknown that is coupled to all others would hold the product up. */
static PetscErrorCode LongRow(void)
{
  Mat A, P;

  PetscFunctionBeginUser;
  PetscCall(TestProblem("plane5", 5.3e-3, &A, NULL));
  PetscCall(CreateTransfer(A, 5000, 1, 0, PETSC_TRUE, &P));
  PetscCall(Check(A, P, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NoEntries(void)
{
  Mat A, P;

  PetscFunctionBeginUser;
  if (TestRanks > 1) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(TestProblem("plane5", 5.3e-3, &A, NULL));
  PetscCall(CreateTransfer(A, 10, 1, 5, PETSC_FALSE, &P));
  PetscCall(Check(A, P, PETSC_TRUE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Shapes), CASE(LongRow), CASE(NoEntries), {NULL}};
