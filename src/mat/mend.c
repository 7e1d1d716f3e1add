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

/* Before a call that writes the host's values without telling the GPU. They are fetched in case it fails. */
static PetscErrorCode MoveToHost(Mat A)
{
  PetscBool aij;

  PetscFunctionBegin;
  PetscCall(PetscObjectBaseTypeCompareAny((PetscObject)A, &aij, MATSEQAIJ, MATMPIAIJ, ""));
  if (aij && A->assembled) PetscCall(FetchValues(A));
  if (aij && A->assembled) PetscCall(MxpMarkHostNewer(A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatTranspose_MXP(Mat A, MatReuse reuse, Mat *B)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (reuse == MAT_REUSE_MATRIX) PetscCall(MoveToHost(*B));
  PetscCall(mxp->stock.transpose(A, reuse, B));
  if (reuse == MAT_INITIAL_MATRIX) PetscCall(MatMXPBequeath(A, *B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatLoad_MXP(Mat A, PetscViewer viewer)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCall(MoveToHost(A));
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
  MxpHook(A->ops, &mxp->stock, transpose, MatTranspose_MXP);
  if (!parallel) MxpHook(A->ops, &mxp->stock, load, MatLoad_MXP); /* an MPI matrix loads by setting values */
  PetscFunctionReturn(PETSC_SUCCESS);
}

#if PetscDefined(HAVE_DEVICE)
static PetscErrorCode (*zeroEntries)(Mat);

/* Stock zeroes the GPU's copy alone if there is one, even if its pattern is out of date. */
static PetscErrorCode MatZeroEntries_Block(Mat A)
{
  const PetscBool stale = (PetscBool)(A->offloadmask == PETSC_OFFLOAD_CPU);
  const PetscInt *start, *column;
  PetscScalar    *values;
  PetscInt        rows;
  PetscBool       done;

  PetscFunctionBegin;
  PetscCall(zeroEntries(A));
  if (!stale || A->offloadmask == PETSC_OFFLOAD_CPU) PetscFunctionReturn(PETSC_SUCCESS);
  A->offloadmask = PETSC_OFFLOAD_CPU;
  PetscUseTypeMethod(A, getrowij, 0, PETSC_FALSE, PETSC_FALSE, &rows, &start, &column, &done);
  PetscCall(MatSeqAIJGetArrayWrite(A, &values));
  PetscCall(PetscArrayzero(values, start[rows]));
  PetscCall(MatSeqAIJRestoreArrayWrite(A, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}
#endif

/* After an assembly, which may have made new blocks, and after binding, which resets their operations */
PetscErrorCode MxpMendBlocks(Mat A, const MxpFamily *family)
{
  PetscFunctionBegin;
#if PetscDefined(HAVE_DEVICE)
  Mat       blocks[MXP_BLOCKS];
  PetscBool fits;

  PetscCall(MxpIsStockAIJ(A, family, &fits));
  if (!fits || !family->native || !A->preallocated || MxpIsHashed(A)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpMatchBlocks(A, family));
  PetscCall(MxpGetBlocks(A, blocks));
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    if (blocks[b]->boundtocpu || MxpIsHashed(blocks[b]) || blocks[b]->ops->zeroentries == MatZeroEntries_Block) continue;
    zeroEntries                 = blocks[b]->ops->zeroentries;
    blocks[b]->ops->zeroentries = MatZeroEntries_Block;
  }
#endif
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
  if (blocks[MXP_GHOST] && MxpBlockSize(blocks[MXP_LOCAL]->rmap) == 1 && MxpBlockSize(A->rmap) > 1)
    PetscUseTypeMethod(A, setblocksizes, MxpBlockSize(A->rmap), MxpBlockSize(A->cmap));
  if (!blocks[MXP_LOCAL] || !MxpIsType(blocks[MXP_LOCAL], MATSEQAIJ)) PetscFunctionReturn(PETSC_SUCCESS);
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) PetscCall(ConvertInPlace(blocks[b], "seq", family));
  if (blocks[MXP_GHOST]) PetscCall(ConvertInPlace(A, "mpi", family));
  PetscFunctionReturn(PETSC_SUCCESS);
}
