/* Packs the matrices of a preconditioner, and shares what the plugin's own types have packed already. */
#include "copy.h"

static PetscErrorCode IsInterlaced(Mat A, PetscBool *interlaced)
{
  return PetscObjectTypeCompareAny((PetscObject)A, interlaced, MATSEQMAIJ, MATMPIMAIJ, "");
}

/* Whether a matrix is known to multiply as its entries say. A DM's transfer for several components is one for a single one, interlaced. */
PetscErrorCode MxpCanCopy(Mat A, const MxpDevice *device, PetscBool transfer, PetscBool *can)
{
  Mat_MXP *attached, *ours;

  PetscFunctionBegin;
  PetscCall(MxpIsStockAIJ(A, device->family, can));
  if (!*can) PetscCall(MxpIsStockAIJ(A, &MxpFamilies[MXP_HOST], can));
  if (!*can && transfer) PetscCall(IsInterlaced(A, can));
  PetscCall(MatMXPFindState(A, &attached));
  PetscCall(MatMXPQuery(A, &ours));
  *can = (PetscBool)(*can && A->assembled && attached == ours && (!ours || ours->exact));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Replaces the matrix by the one to pack, or by NULL if the copy has its transpose packed. */
static PetscErrorCode Derive(MxpCopy *copy, MxpDevice *device, Mat *A, PetscBool transposed, MXPPrecision precision)
{
  PetscBool interlaced, same;
  Mat       plain = *A;

  PetscFunctionBegin;
  PetscCall(IsInterlaced(*A, &interlaced));
  PetscCall(MatStateCompareUpdate(*A, &copy->source, &same));
  if (!same || (copy->turned && precision != copy->own.storage.precision)) {
    PetscCall(MatDestroy(&copy->derived));
    copy->turned = PETSC_FALSE;
  }
  if (!interlaced && !transposed) PetscFunctionReturn(PETSC_SUCCESS);
  if (!copy->derived && !copy->turned) {
    if (interlaced) PetscCall(MatConvert(*A, MATAIJ, MAT_INITIAL_MATRIX, &plain));
    if (transposed && !PetscDefined(USE_COMPLEX))
      PetscCall(MxpOperatorSetTranspose(&copy->own, device, plain, (MxpStorage){precision, PETSC_TRUE}, &copy->turned));
    if (transposed && !copy->turned) PetscCall(MatTranspose(plain, MAT_INITIAL_MATRIX, &copy->derived));
    if (!transposed) copy->derived = plain;
    else if (interlaced) PetscCall(MatDestroy(&plain));
  }
  *A = copy->derived;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Follow(MxpCopy *copy, MxpDevice *device, Mat A, MXPPrecision precision)
{
  MxpDevice *its = NULL;
  Mat_MXP   *ours;

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(A, &ours));
  if (ours) PetscCall(MatMXPGetDevice(A, ours, &its));
  if (ours && its == device) {
    PetscCall(MatMXPRefresh(A, ours));
    copy->exact = &ours->op;
    if (precision == MXP_PRECISION_DOUBLE || (precision == ours->op.storage.precision && !ours->op.storage.bits)) copy->rounded = &ours->op;
  }
  if (copy->rounded == &copy->own) PetscCall(MxpOperatorUpdate(&copy->own, device, A, (MxpStorage){precision, (PetscBool)(copy->exact == &copy->own)}));
  else PetscCall(MxpOperatorDestroy(&copy->own));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Moves the stage's version if anything was packed. */
PetscErrorCode MxpCopyUpdate(MxpCopy *copy, MxpStage *stage, Mat A, PetscBool transposed, MXPPrecision precision)
{
  PetscFunctionBegin;
  PetscCall(Derive(copy, stage->device, &A, transposed, precision));
  copy->exact = copy->rounded = &copy->own;
  if (A) PetscCall(Follow(copy, stage->device, A, precision));

  const PetscCount packs = copy->exact->packs + copy->rounded->packs;
  stage->version += packs != copy->packs;
  copy->packs = packs;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective */
PetscErrorCode MxpCopyApply(MxpCopy *copy, MxpMode mode, MxpProduct product)
{
  MxpOperator *op = mode == MXP_EXACT ? copy->exact : copy->rounded;

  PetscFunctionBegin;
  product.exact = (PetscBool)(mode == MXP_EXACT);
  PetscCall(MxpOperatorApply(op, &product));
  PetscCall(MxpOperatorLog(op, 1, (PetscBool)(product.z.data || product.relax.d)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCopyDestroy(MxpCopy *copy)
{
  PetscFunctionBegin;
  PetscCall(MatDestroy(&copy->derived));
  PetscCall(MxpOperatorDestroy(&copy->own));
  *copy = (MxpCopy){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On the backend, and not shared with a matrix */
size_t MxpCopyBytes(const MxpCopy *copy)
{
  size_t bytes = copy->own.border.bytes + copy->own.wide.bytes;

  for (int b = 0; b < MXP_BLOCKS; b++) {
    for (int i = 0; i < MXP_BLOCK_BUFFERS; i++) bytes += copy->own.block[b].buffer[i].bytes;
  }
  return bytes;
}
