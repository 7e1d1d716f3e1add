/* Creating the matrix types, converting to them, and staying attached through what PETSc does to a matrix. */
#include "mat.h"

#define MAT_MXP_KEY "Mat_MXP"

static PetscErrorCode DestroyState(PetscCtxRt), MatDuplicate_MXP(Mat, MatDuplicateOption, Mat *);

/* By whether it was of an MPI type: the family and the stock operations of the matrix that was attached last */
static Mat_MXP latest[2];

/* NULL if we have never attached to the matrix. One whose state PETSc has dropped gets a new one, with the default settings. */
PetscErrorCode MatMXPFindState(Mat A, Mat_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(PetscObjectContainerQuery((PetscObject)A, MAT_MXP_KEY, mxp));
  if (MXP_MERGE_DROPS_STATE && !*mxp && A->ops->duplicate == MatDuplicate_MXP) {
    PetscCall(PetscNew(mxp));
    **mxp = latest[MxpIsType(A, MATMPIAIJ)];
    PetscCall(PetscObjectContainerCompose((PetscObject)A, MAT_MXP_KEY, *mxp, DestroyState));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For a matrix that has one of our operations */
PetscErrorCode MatMXPGetState(Mat A, Mat_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(MatMXPFindState(A, mxp));
  PetscCheck(*mxp, PETSC_COMM_SELF, PETSC_ERR_PLIB, "The matrix has petsc-mxp's operations but not its state");
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For any matrix. NULL unless its product is ours: a new type, or MatSetOperation(), may have replaced it. */
PetscErrorCode MatMXPQuery(Mat A, Mat_MXP **mxp)
{
  PetscFunctionBegin;
  *mxp = NULL;
  if (A->ops->mult == MatMult_MXP) PetscCall(MatMXPGetState(A, mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyState(PetscCtxRt context)
{
  Mat_MXP *mxp = *(Mat_MXP **)context;

  PetscFunctionBegin;
  PetscCall(MxpOperatorDestroy(&mxp->op));
  PetscCall(MatDestroy(&mxp->transpose));
  PetscCall(MatDestroy(&mxp->blockDiagonal));
  PetscCall(PetscFree(mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatDuplicate_MXP(Mat A, MatDuplicateOption option, Mat *B)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (MxpIsHashed(A)) {
    /* It has no entries to copy yet. PETSc's GPU types would make a duplicate that cannot be assembled. */
    PetscCall(MatCreate(PetscObjectComm((PetscObject)A), B));
    PetscCall(MatSetLayouts(*B, A->rmap, A->cmap));
    PetscCall(MatSetType(*B, ((PetscObject)A)->type_name));
  } else PetscCall(mxp->stock.duplicate(A, option, B));
  if (A->ops->mult == MatMult_MXP) PetscCall(MatMXPAttach(*B, mxp->family, mxp));
  if (MxpIsHashed(A)) PetscCall(MatSetUp(*B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes B, which PETSc has just made from A, ours with the same settings. */
PetscErrorCode MatMXPBequeath(Mat A, Mat B)
{
  Mat_MXP  *mxp;
  PetscBool fits = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(A, &mxp));
  if (mxp) PetscCall(MxpIsStockAIJ(B, mxp->family, &fits));
  if (fits) PetscCall(MatMXPAttach(B, mxp->family, &(Mat_MXP){.precision = mxp->precision, .exact = mxp->exact, .bits = mxp->bits}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Programs solve with what is left when constraints are taken out, and so do PETSc's solvers for inequalities. */
static PetscErrorCode MatCreateSubMatrix_MXP(Mat A, IS rows, IS columns, MatReuse reuse, Mat *B)
{
  Mat_MXP *mxp;
  Mat     *list = B;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (mxp->stock.createsubmatrix) PetscCall(mxp->stock.createsubmatrix(A, rows, columns, reuse, B));
  else PetscCall(MatCreateSubMatrices(A, 1, &rows, &columns, reuse, &list)); /* a sequential matrix has only this */
  if (list != B) {
    *B = *list;
    PetscCall(PetscFree(list));
  }
  if (reuse == MAT_INITIAL_MATRIX) PetscCall(MatMXPBequeath(A, *B));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The matrix keeps the stock name as its vector type, because PETSc and its clients compare that name to find the GPU. */
static PetscErrorCode MatCreateVecs_MXP(Mat A, Vec *right, Vec *left)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  A->ops->getvecs           = NULL;
  const PetscErrorCode code = MatCreateVecs(A, right, left);
  A->ops->getvecs           = MatCreateVecs_MXP;
  PetscCall(code);
  PetscCall(MatMXPQuery(A, &mxp));
  if (!mxp || strcmp(A->defaultvectype, mxp->family->stockVecType) != 0) PetscFunctionReturn(PETSC_SUCCESS);
  if (right) PetscCall(VecMXPAttach(*right, mxp->family));
  if (left) PetscCall(VecMXPAttach(*left, mxp->family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Binding resets the products of a sequential GPU matrix. */
static PetscErrorCode MatBindToCPU_MXP(Mat A, PetscBool flag)
{
  const PetscBool ours = (PetscBool)(A->ops->mult == MatMult_MXP);
  Mat_MXP        *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (mxp->stock.bindtocpu) PetscCall(mxp->stock.bindtocpu(A, flag));
  if (ours) PetscCall(MatMXPHookProducts(A, mxp));
  if (ours && !flag && A->assembled) PetscCall(MxpMarkHostNewer(A));
  PetscCall(MxpMendBlocks(A, mxp->family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatAssemblyEnd_MXP(Mat A, MatAssemblyType type)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCall(mxp->stock.assemblyend(A, type));
  if (type == MAT_FINAL_ASSEMBLY) PetscCall(MxpMendBlocks(A, mxp->family));
  /* The first assembly without preallocation puts back the operations from before it, which may be from before we attached. */
  if (A->ops->assemblyend != MatAssemblyEnd_MXP) PetscCall(MatMXPAttach(A, mxp->family, NULL));
  if (A->ops->view != MatView_MXP) {
    mxp->frontView = A->ops->view;
    A->ops->view   = MatView_MXP;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Extends a stock matrix. It takes the settings of like, if there is one, and otherwise keeps any that it has. */
PetscErrorCode MatMXPAttach(Mat A, const MxpFamily *family, const Mat_MXP *like)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPFindState(A, &mxp));
  if (!mxp) {
    PetscCall(PetscNew(&mxp));
    PetscCall(PetscObjectContainerCompose((PetscObject)A, MAT_MXP_KEY, mxp, DestroyState));
    mxp->exact = PETSC_TRUE;
  }
  if (like) {
    mxp->precision = like->precision;
    mxp->exact     = like->exact;
    mxp->bits      = like->bits;
    mxp->frontView = like->frontView;
  }
  mxp->family = family;
  mxp->hashed = (PetscBool)MxpIsHashed(A);
  PetscCall(MxpDeviceGet(family, &mxp->home));
  PetscCall(MatMXPHookProducts(A, mxp));
  MxpHook(A->ops, &mxp->stock, duplicate, MatDuplicate_MXP);
  MxpHook(A->ops, &mxp->stock, createsubmatrix, MatCreateSubMatrix_MXP);
  MxpHook(A->ops, &mxp->stock, bindtocpu, MatBindToCPU_MXP);
  MxpHook(A->ops, &mxp->stock, assemblyend, MatAssemblyEnd_MXP);
  MxpHook(A->ops, &mxp->stock, setfromoptions, MatSetFromOptions_MXP);
  if (A->ops->view != MatView_MXP) {
    mxp->stock.view = A->ops->viewnative && A->ops->viewnative != MatView_MXP ? A->ops->viewnative : A->ops->view;
    if (A->ops->view != mxp->stock.view) mxp->frontView = A->ops->view;
    A->ops->view = MatView_MXP;
  }
  PetscCall(MatMXPHookMends(A, mxp));
  PetscCall(MxpMendBlocks(A, family));
  A->ops->getvecs = MatCreateVecs_MXP;
  if (MXP_MERGE_DROPS_STATE) latest[MxpIsType(A, MATMPIAIJ)] = (Mat_MXP){family, mxp->home, .exact = PETSC_TRUE, .stock = mxp->stock};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether the matrix has the stock type that a family extends, and not one derived from that */
PetscErrorCode MxpIsStockAIJ(Mat A, const MxpFamily *family, PetscBool *is)
{
  char seq[32], mpi[32];

  PetscFunctionBegin;
  PetscCall(PetscSNPrintf(seq, sizeof(seq), "seq%s", family->stockMatType));
  PetscCall(PetscSNPrintf(mpi, sizeof(mpi), "mpi%s", family->stockMatType));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)A, is, seq, mpi, ""));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes a matrix ours that PETSc has made from one of ours, if it needs no conversion. */
PetscErrorCode MatMXPAdopt(Mat A, const MxpFamily *family)
{
  Mat_MXP  *mxp;
  PetscBool fits;

  PetscFunctionBegin;
  PetscCall(MatMXPFindState(A, &mxp));
  PetscCall(MxpIsStockAIJ(A, family, &fits));
  if (fits && !mxp) PetscCall(MatMXPAttach(A, family, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Where any matrix computes */
PetscErrorCode MxpDeviceOfMat(Mat A, MxpDevice **device)
{
  const MxpFamily *family = &MxpFamilies[MXP_HOST];
  Mat_MXP         *mxp;
  PetscBool        bound, fits;

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(A, &mxp));
  if (mxp) PetscFunctionReturn(MatMXPGetDevice(A, mxp, device));
  PetscCall(MatBoundToCPU(A, &bound));
  for (const MxpFamily *gpu = family + 1; gpu < MxpFamilies + MXP_FAMILIES && !bound; gpu++) {
    PetscCall(MxpIsStockAIJ(A, gpu, &fits));
    if (fits && gpu->native) family = gpu;
  }
  PetscCall(MxpDeviceGet(family, device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatConvertFrom_MXP(Mat A, MatType type, MatReuse reuse, Mat *B)
{
  const MxpFamily *family = &MxpFamilies[MXP_HOST];

  PetscFunctionBegin;
  for (const MxpFamily *gpu = family + 1; gpu < MxpFamilies + MXP_FAMILIES; gpu++) {
    if (!strcmp(type, gpu->matType) || strstr(type, gpu->aijMatType)) family = gpu;
  }
  /* Straight to a GPU's type, PETSc would find each column of a nest by a product. */
  PetscCall(MatConvert(A, MxpIsType(A, MATNEST) ? MATAIJ : family->stockMatType, reuse, B));
  PetscCall(MatConvert(*B, family->stockMatType, MAT_INPLACE_MATRIX, B));
  PetscCall(MatMXPAttach(*B, family, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckNothingLost(Mat A, const MxpFamily *family)
{
  PetscFunctionBegin;
  PetscCheck(
      A->insertmode == NOT_SET_VALUES, PETSC_COMM_SELF, PETSC_ERR_ORDER,
      "Setting the type %s discards values that were set but not assembled. Call MatSetType() or MatSetFromOptions() before MatSetValues(), or after MatAssemblyEnd()",
      family->matType);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes an AIJ matrix ours. It is rebuilt only if it has another stock type, and no room for entries yet. */
PetscErrorCode MatMXPExtend(Mat A, const MxpFamily *family)
{
  MxpDevice *device;
  PetscBool  same;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGet(family, &device));
  PetscCall(PetscStrendswith(((PetscObject)A)->type_name, family->stockMatType, &same));
  if (A->assembled) PetscCall(MatConvert(A, family->stockMatType, MAT_INPLACE_MATRIX, &A));
  else if (!same) {
    PetscCall(CheckNothingLost(A, family));
    if (A->preallocated && !MxpIsHashed(A)) PetscCall(MxpMatchBlocks(A, family));
    PetscCall(MatSetType(A, family->stockMatType));
  }
  PetscCall(MatMXPAttach(A, family, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Create(Mat A, const MxpFamily *family, const char kind[])
{
  MxpDevice *device;
  char       stock[64];

  PetscFunctionBegin;
  PetscCall(MxpDeviceGet(family, &device));
  PetscCall(CheckNothingLost(A, family));
  PetscCall(PetscSNPrintf(stock, sizeof(stock), "%s%s", kind, family->stockMatType));
  PetscCall(PetscObjectChangeTypeName((PetscObject)A, NULL));
  PetscCall(MatSetType(A, stock));
  PetscCall(MatMXPAttach(A, family, NULL));
  A->ops->convertfrom = MatConvertFrom_MXP;
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_CONSTRUCTORS(id) \
  static PetscErrorCode MatCreateSeq_##id(Mat A) \
  { \
    return Create(A, &MxpFamilies[id], "seq"); \
  } \
  static PetscErrorCode MatCreateMPI_##id(Mat A) \
  { \
    return Create(A, &MxpFamilies[id], "mpi"); \
  }
DEFINE_CONSTRUCTORS(MXP_HOST)
DEFINE_CONSTRUCTORS(MXP_CUDA)
DEFINE_CONSTRUCTORS(MXP_HIP)

PetscErrorCode MatMXPRegisterTypes(void)
{
  PetscErrorCode (*const create[MXP_FAMILIES][2])(Mat) = {
      {MatCreateSeq_MXP_HOST, MatCreateMPI_MXP_HOST},
      {MatCreateSeq_MXP_CUDA, MatCreateMPI_MXP_CUDA},
      {MatCreateSeq_MXP_HIP, MatCreateMPI_MXP_HIP},
  };

  PetscFunctionBegin;
  for (int id = 0; id < MXP_FAMILIES; id++) {
    const MxpFamily *family = &MxpFamilies[id];
    char             seq[64], mpi[64];

    PetscCall(PetscSNPrintf(seq, sizeof(seq), "seq%s", family->aijMatType));
    PetscCall(PetscSNPrintf(mpi, sizeof(mpi), "mpi%s", family->aijMatType));
    PetscCall(MatRegister(seq, create[id][0]));
    PetscCall(MatRegister(mpi, create[id][1]));
    PetscCall(MatRegisterRootName(family->matType, seq, mpi));
    PetscCall(MatRegisterRootName(family->aijMatType, seq, mpi));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
