/* The options, setters and view of the matrix types. */
#include "mat.h"

PetscErrorCode MatSetFromOptions_MXP(Mat A, PetscOptionItems PetscOptionsObject)
{
  Mat_MXP     *mxp;
  MXPPrecision precision;
  PetscInt     bits;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (mxp->stock.setfromoptions) PetscCall(mxp->stock.setfromoptions(A, PetscOptionsObject));
  precision = mxp->precision;
  bits      = mxp->bits;
  PetscOptionsHeadBegin(PetscOptionsObject, "Mixed-precision Mat options");
  PetscCall(MxpOptionsPrecision(PetscOptionsObject, "-mat_mxp_precision", "Precision of the operator inside solvers", "MatMXPSetPrecision", &precision, NULL));
  PetscCall(MatMXPSetPrecision(A, precision));
  PetscCall(PetscOptionsBool("-mat_mxp_exact", "False: every product uses the rounded values, and solvers solve the rounded system", "MatMXPSetExact",
                             mxp->exact, &mxp->exact, NULL));
  PetscCall(
      PetscOptionsInt("-mxp_emulate_bits", "Round the operator to so many bits of mantissa, or 0 not to", "MatMXPSetEmulatedBits", mxp->bits, &bits, NULL));
  PetscCall(MatMXPSetEmulatedBits(A, bits));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Describe(Mat A, const Mat_MXP *mxp, PetscViewer viewer)
{
  MatMXPInfo info;

  PetscFunctionBegin;
  PetscCall(MatMXPGetInfo(A, &info));
  if (!info.type) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscViewerASCIIPrintf(viewer, "%s: precision %s, packed in %s with %.2f bytes per entry\n", info.type, MXPPrecisions[mxp->precision],
                                   MXPPrecisions[info.precision], (double)info.bytesPerEntry));
  if (mxp->op.storage.bits) PetscCall(PetscViewerASCIIPrintf(viewer, "  emulating %d bits of mantissa\n", mxp->op.storage.bits));
  if (mxp->exact)
    PetscCall(PetscViewerASCIIPrintf(viewer, "  products with fp64 vectors are exact, with %.2f bytes per entry\n", (double)info.exactBytesPerEntry));
  else PetscCall(PetscViewerASCIIPrintf(viewer, "  not exact: all products and solvers use the rounded values\n"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MatView_MXP(Mat A, PetscViewer viewer)
{
  Mat_MXP          *mxp;
  PetscViewerFormat format;
  PetscBool         info;

  PetscFunctionBegin;
  PetscCall(MatMXPFindState(A, &mxp));
  /* MatDuplicate() copies this operation even to a matrix of another type, whose own it keeps as the native one. */
  if (!mxp) {
    PetscUseTypeMethod(A, viewnative, viewer);
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(PetscViewerGetFormat(viewer, &format));
  /* The view in front may call the one that it replaced, which is this one. */
  if (mxp->viewing || format == PETSC_VIEWER_NATIVE || format == PETSC_VIEWER_LOAD_BALANCE) {
    PetscCall(mxp->stock.view(A, viewer));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(MxpViewerIsInfo(viewer, &info));
  if (info && A->assembled && !A->structure_only) PetscCall(Describe(A, mxp, viewer));
  mxp->viewing              = PETSC_TRUE;
  const PetscErrorCode code = (mxp->frontView ? mxp->frontView : mxp->stock.view)(A, viewer);
  mxp->viewing              = PETSC_FALSE;
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPSetPrecision - Sets the precision of the values that solvers, and products into narrow vectors, read

  Logically Collective

  Input Parameters:
+ A         - the matrix; one that is not of the plugin's types is left as it is
- precision - the precision

  Options Database Key:
. -mat_mxp_precision (auto|double|single|half|bfloat16) - the precision

  Level: beginner

  Note:
  This is where a solve starts. It moves to a wider precision if it must, and its answer is that of the exact matrix.

.seealso: `MatMXPGetPrecision()`, `MatMXPSetExact()`, `MatMXPGetInfo()`, `KSPMXPSetPrecision()`
@*/
PetscErrorCode MatMXPSetPrecision(Mat A, MXPPrecision precision)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscCall(MxpCheckPrecision((PetscObject)A, precision));
  PetscCall(MatMXPQuery(A, &mxp));
  if (mxp && mxp->precision != precision) {
    mxp->precision = precision;
    mxp->op.valid  = PETSC_FALSE;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPGetPrecision - Gets the precision that was set with `MatMXPSetPrecision()`

  Not Collective

  Input Parameter:
. A - the matrix

  Output Parameter:
. precision - the precision; double for a matrix that is not of the plugin's types

  Level: beginner

.seealso: `MatMXPSetPrecision()`, `MatMXPGetInfo()`
@*/
PetscErrorCode MatMXPGetPrecision(Mat A, MXPPrecision *precision)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscAssertPointer(precision, 2);
  PetscCall(MatMXPQuery(A, &mxp));
  *precision = mxp ? mxp->precision : MXP_PRECISION_DOUBLE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPSetExact - Sets whether products with fp64 vectors, and the answers of solvers, are those of the exact matrix

  Logically Collective

  Input Parameters:
+ A     - the matrix; one that is not of the plugin's types is left as it is
- exact - `PETSC_FALSE` to use the rounded values in every product with a vector, so that solvers solve the rounded system

  Options Database Key:
. -mat_mxp_exact (true|false) - the choice; true by default

  Level: advanced

  Note:
  Either way the matrix keeps the values that were put into it, and `MatGetValues()` returns them.

.seealso: `MatMXPGetExact()`, `MatMXPSetPrecision()`
@*/
PetscErrorCode MatMXPSetExact(Mat A, PetscBool exact)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscValidLogicalCollectiveBool(A, exact, 2);
  PetscCall(MatMXPQuery(A, &mxp));
  if (mxp) mxp->exact = exact;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPGetExact - Gets the choice that was made with `MatMXPSetExact()`

  Not Collective

  Input Parameter:
. A - any matrix

  Output Parameter:
. exact - the choice

  Level: advanced

.seealso: `MatMXPSetExact()`
@*/
PetscErrorCode MatMXPGetExact(Mat A, PetscBool *exact)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscAssertPointer(exact, 2);
  PetscCall(MatMXPQuery(A, &mxp));
  *exact = mxp ? mxp->exact : PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPSetEmulatedBits - Rounds the values that solvers read to so many bits of mantissa, to study what a problem needs

  Logically Collective

  Input Parameters:
+ A    - the matrix; one that is not of the plugin's types is left as it is
- bits - from 1 to 23, or 0 for none. Single has 23, half 10 and bfloat16 7.

  Options Database Key:
. -mxp_emulate_bits n - the bits

  Level: advanced

  Note:
  This takes the place of `MatMXPSetPrecision()`. The values are stored in single and have its range. A solve still moves to a wider precision if it must.

.seealso: `MatMXPGetEmulatedBits()`, `MatMXPSetPrecision()`
@*/
PetscErrorCode MatMXPSetEmulatedBits(Mat A, PetscInt bits)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscCall(MxpCheckEmulatedBits((PetscObject)A, bits));
  PetscCall(MatMXPQuery(A, &mxp));
  if (mxp) mxp->bits = bits;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPGetEmulatedBits - Gets the number that was set with `MatMXPSetEmulatedBits()`

  Not Collective

  Input Parameter:
. A - any matrix

  Output Parameter:
. bits - the bits, or 0

  Level: advanced

.seealso: `MatMXPSetEmulatedBits()`
@*/
PetscErrorCode MatMXPGetEmulatedBits(Mat A, PetscInt *bits)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscAssertPointer(bits, 2);
  PetscCall(MatMXPQuery(A, &mxp));
  *bits = mxp ? mxp->bits : 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MatMXPGetInfo - Gets the plugin's type of a matrix, and what its packed copy holds. `MatGetType()` gives the stock type that it extends.

  Collective

  Input Parameter:
. A - any matrix; one of the plugin's types is packed, if it is assembled and has changed

  Output Parameter:
. info - the information

  Level: intermediate

.seealso: `MatMXPInfo`, `MatMXPSetPrecision()`
@*/
PetscErrorCode MatMXPGetInfo(Mat A, MatMXPInfo *info)
{
  Mat_MXP *mxp;
  double   sums[3]   = {0, 0, 0};
  int      widest[2] = {0, MXP_PRECISION_AUTO};

  PetscFunctionBegin;
  PetscValidHeaderSpecific(A, MAT_CLASSID, 1);
  PetscAssertPointer(info, 2);
  *info = (MatMXPInfo){0};
  PetscCall(MatMXPQuery(A, &mxp));
  if (!mxp) PetscFunctionReturn(PETSC_SUCCESS);
  info->type = mxp->family->matType;
  if (!A->assembled) PetscFunctionReturn(PETSC_SUCCESS);

  const MxpOperator *op = &mxp->op;
  PetscCall(MatMXPRefresh(A, mxp));
  for (int b = 0; b < (op->parallel ? MXP_BLOCKS : 1); b++) {
    const MxpBlock *block = &op->block[b];

    sums[0] += (double)block->entries;
    sums[1] += (double)MxpBlockBytesRead(block, PETSC_FALSE);
    sums[2] += (double)MxpBlockBytesRead(block, PETSC_TRUE);
    if (MxpBits(block->packed.precision) > widest[0] && (block->entries || !widest[0])) {
      widest[0] = block->entries ? MxpBits(block->packed.precision) : 0;
      widest[1] = block->packed.precision;
    }
  }
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, sums, 3, MPI_DOUBLE, MPI_SUM, PetscObjectComm((PetscObject)A)));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, widest, 1, MPI_2INT, MPI_MAXLOC, PetscObjectComm((PetscObject)A)));
  info->precision          = (MXPPrecision)widest[1];
  info->bytesPerEntry      = sums[1] / PetscMax(sums[0], 1);
  info->exactBytesPerEntry = sums[2] / PetscMax(sums[0], 1);
  info->products           = op->products;
  info->packs              = op->packs;
  PetscFunctionReturn(PETSC_SUCCESS);
}
