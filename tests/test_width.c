/* Slices are as high as the backend's wavefronts are wide: 64 on AMD's GPUs, and on the CPU backend when it is told so. */
#include "../src/mat/mat.h"
#include "support.h"

static PetscErrorCode Layouts(void)
{
  const char *const problems[] = {"diffusion7", "coupled4", "cloud", "cloud"};
  PetscInt          width      = 0;
  int               bands = 0, blocks = 0, slices = 0, segments = 0;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-mxp_host_slice_height", &width, NULL));
  for (int i = 0; i < 4; i++) {
    Mat       reference, A;
    Mat_MXP  *mxp;
    Vec       x, y;
    PetscReal error;

    PetscCall(TestProblem(problems[i], i ? 4e-3 : 3e-4, &reference, NULL));
    /* A row too long for slices, and for a bundle of rows */
    PetscCall(MatSetOption(reference, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
    for (PetscInt column = 0; i == 3 && column < 10000; column++) PetscCall(MatSetValue(reference, 70, column, ProblemNoise((uint64_t)column), ADD_VALUES));
    PetscCall(TestAssemble(reference));
    PetscCall(TestOurs(reference, &A));
    PetscCall(MatCreateVecs(A, &x, &y));
    PetscCall(ProblemFill(x, i));
    PetscCall(VecMXPSetPrecision(y, MXP_PRECISION_SINGLE));
    PetscCall(MatMult(A, x, y));
    PetscCall(TestProductError(reference, 1, x, NULL, y, &error));
    PetscCall(PetscObjectContainerQuery((PetscObject)A, "Mat_MXP", &mxp));

    const MxpPacked *m = &mxp->op.block[MXP_LOCAL].packed;
    Expect(m->height == (width ? width : mxp->home->queue.height) && error < 1e-6, "%s has slices of %d rows, and is off by %g", problems[i], m->height, error);
    bands += m->band.width > 0;
    slices += m->slice != NULL;
    blocks += m->slice && m->block > 1;
    segments += m->segments > 0;
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
    PetscCall(MatDestroy(&A));
    PetscCall(MatDestroy(&reference));
  }
  Expect(bands && slices && blocks && segments, "%d bands, and %d in slices, %d with blocks and %d with segments", bands, slices, blocks, segments);
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Layouts), {NULL}};
