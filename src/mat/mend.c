/* Mends the calls after which the host's and the GPU's halves of a stock matrix disagree. */
#include "mat.h"

/* By whether they are for an MPI matrix */
static PetscErrorCode (*storeValues[2])(Mat), (*retrieveValues[2])(Mat);

static PetscErrorCode IsParallel(Mat A, PetscBool *parallel)
{
  return PetscObjectBaseTypeCompare((PetscObject)A, MATMPIAIJ, parallel);
}

static PetscErrorCode FetchValues(Mat A)
{
  Mat blocks[MXP_BLOCKS];

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    const PetscScalar *values;

    PetscCall(MatSeqAIJGetArrayRead(blocks[b], &values));
    PetscCall(MatSeqAIJRestoreArrayRead(blocks[b], &values));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock's read and write the host's values, as if there were no others. */
static PetscErrorCode MatStoreValues_MXP(Mat A)
{
  PetscBool parallel;

  PetscFunctionBegin;
  PetscCall(IsParallel(A, &parallel));
  PetscCall(FetchValues(A));
  PetscCall(storeValues[parallel](A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatRetrieveValues_MXP(Mat A)
{
  PetscBool parallel;

  PetscFunctionBegin;
  PetscCall(IsParallel(A, &parallel));
  PetscCall(retrieveValues[parallel](A));
  PetscCall(MxpMarkHostNewer(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatLoad_MXP(Mat A, PetscViewer viewer)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (A->assembled) {
    PetscCall(FetchValues(A)); /* in case the file is bad */
    PetscCall(MxpMarkHostNewer(A));
  }
  PetscCall(mxp->stock.load(A, viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Compose(Mat A, const char name[], PetscErrorCode (*ours)(Mat), PetscErrorCode (**stock)(Mat))
{
  PetscErrorCode (*present)(Mat);

  PetscFunctionBegin;
  PetscCall(PetscObjectQueryFunction((PetscObject)A, name, &present));
  if (present != ours) *stock = present;
  PetscCall(PetscObjectComposeFunction((PetscObject)A, name, ours));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MatMXPHookMends(Mat A, Mat_MXP *mxp)
{
  PetscBool parallel;

  PetscFunctionBegin;
  PetscCall(IsParallel(A, &parallel));
  PetscCall(Compose(A, "MatStoreValues_C", MatStoreValues_MXP, &storeValues[parallel]));
  PetscCall(Compose(A, "MatRetrieveValues_C", MatRetrieveValues_MXP, &retrieveValues[parallel]));
  if (!parallel) MxpHook(A->ops, &mxp->stock, load, MatLoad_MXP); /* an MPI matrix loads by setting values */
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* MatConvert() refuses a matrix that is not assembled, and MatSetType() would drop its preallocation. */
static PetscErrorCode ConvertInPlace(Mat A, const char kind[], const MxpFamily *family)
{
  PetscErrorCode (*convert)(Mat, MatType, MatReuse, Mat *);
  char type[32], name[96];

  PetscFunctionBegin;
  PetscCall(PetscSNPrintf(type, sizeof(type), "%s%s", kind, family->stockMatType));
  PetscCall(PetscSNPrintf(name, sizeof(name), "MatConvert_%s_%s_C", ((PetscObject)A)->type_name, type));
  PetscCall(PetscObjectQueryFunction((PetscObject)A, name, &convert));
  if (convert) PetscCall(convert(A, type, MAT_INPLACE_MATRIX, &A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  Gives a plain AIJ matrix or its blocks the family's stock type: MatResetHash() leaves such blocks in a GPU's matrix. Gives them its block size too.
  Preallocating on a GPU does not, and point-block Jacobi would read beyond their inverses.
*/
PetscErrorCode MxpMatchBlocks(Mat A, const MxpFamily *family)
{
  Mat blocks[MXP_BLOCKS];

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  if (blocks[MXP_GHOST] && MxpBlockSize(blocks[MXP_LOCAL]->rmap) != MxpBlockSize(A->rmap))
    PetscUseTypeMethod(A, setblocksizes, MxpBlockSize(A->rmap), MxpBlockSize(A->cmap));
  if (!blocks[MXP_LOCAL] || !MxpIsType(blocks[MXP_LOCAL], MATSEQAIJ)) PetscFunctionReturn(PETSC_SUCCESS);
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) PetscCall(ConvertInPlace(blocks[b], "seq", family));
  if (blocks[MXP_GHOST]) PetscCall(ConvertInPlace(A, "mpi", family));
  PetscFunctionReturn(PETSC_SUCCESS);
}
