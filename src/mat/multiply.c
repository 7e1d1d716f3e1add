/* MatMult() and its kin. */
#include "mat.h"

/* Below this many rows a rank, copying host vectors to a GPU costs more than the product saves. */
#define OFFLOAD_ROWS 20000

/* Below this many, stock's product with a whole dense block beats ours with each column. */
#define COLUMN_ROWS 1000000

/* A matrix that is bound to the CPU uses the CPU backend. */
PetscErrorCode MatMXPGetDevice(Mat A, const Mat_MXP *mxp, MxpDevice **device)
{
  PetscBool bound;

  PetscFunctionBegin;
  PetscCall(MatBoundToCPU(A, &bound));
  PetscCall(MxpDeviceGet(bound && mxp->family->native ? &MxpFamilies[MXP_HOST] : mxp->family, device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Auto stands for the matrix's own precision, which may be emulated. */
static MxpStorage StorageFor(const Mat_MXP *mxp, MXPPrecision precision)
{
  const int bits = precision == MXP_PRECISION_AUTO ? (int)mxp->bits : 0;

  if (precision == MXP_PRECISION_AUTO) precision = bits || mxp->precision == MXP_PRECISION_AUTO ? MXP_PRECISION_SINGLE : mxp->precision;
  return (MxpStorage){precision, mxp->exact, bits};
}

/* For exact products, whichever precision was packed last will do. */
static MxpStorage AnyStorage(const Mat_MXP *mxp)
{
  return mxp->op.valid && mxp->exact && mxp->op.storage.exact ? mxp->op.storage : StorageFor(mxp, MXP_PRECISION_AUTO);
}

static PetscErrorCode Update(Mat A, Mat_MXP *mxp, MxpStorage storage, PetscBool lazy)
{
  MxpDevice *device;

  PetscFunctionBegin;
  PetscCall(MatMXPGetDevice(A, mxp, &device));
  PetscCall((lazy ? MxpOperatorUpdateLazily : MxpOperatorUpdate)(&mxp->op, device, A, storage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Packs the matrix if it has changed, or if another precision is wanted. */
PetscErrorCode MatMXPUpdate(Mat A, Mat_MXP *mxp, MXPPrecision precision)
{
  return Update(A, mxp, StorageFor(mxp, precision), PETSC_FALSE);
}

/* The same, for exact products */
PetscErrorCode MatMXPRefresh(Mat A, Mat_MXP *mxp)
{
  return Update(A, mxp, AnyStorage(mxp), PETSC_FALSE);
}

/* Stock's GPU code takes device arrays from any vector without a check, and the host's array of a plain or bound one never sees the result. */
PetscErrorCode MatMXPStockMisreads(Mat A, const Mat_MXP *mxp, Vec v, PetscBool *misreads)
{
  PetscBool matrixBound, bound;

  PetscFunctionBegin;
  *misreads = PETSC_FALSE;
  if (!mxp->family->native || VecMXPNarrowDevice(v)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatBoundToCPU(A, &matrixBound));
  PetscCall(VecBoundToCPU(v, &bound));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)v, misreads, VECSEQ, VECMPI, ""));
  *misreads = (PetscBool)(!matrixBound && (*misreads || (bound && v->petscnative)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether stock could take these vectors. It would not check its result. */
static PetscBool AllPlain(Vec x, Vec z, Vec y)
{
  return (PetscBool)(!VecMXPNarrowDevice(x) && !VecMXPNarrowDevice(y) && !(z && VecMXPNarrowDevice(z)) && !VecMXPIsChecked(y));
}

static PetscErrorCode Apply(MxpOperator *op, double factor, PetscBool exact, Vec x, Vec z, Vec y, MxpOperand held[3])
{
  MxpOperand *in = &held[0], *add = z == y ? &held[2] : &held[1], *out = &held[2];

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(op->device, x, MXP_READS, in));
  if (z && z != y) PetscCall(MxpOperandGet(op->device, z, MXP_READS, add));
  PetscCall(MxpOperandGet(op->device, y, z == y ? MXP_UPDATES : MXP_WRITES, out));
  PetscCall(MxpOperatorApply(op, &(MxpProduct){in->array, out->array, add->array, factor, exact, NULL, NULL}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* y = z + factor A x. The result has the precision of y, so it is y that decides whether rounded values will do. */
static PetscErrorCode Multiply(Mat A, Mat_MXP *mxp, double factor, Vec x, Vec z, Vec y)
{
  const PetscBool exact   = (PetscBool)(mxp->exact && !VecMXPNarrowDevice(y));
  MxpOperand      held[3] = {0};
  MxpCheck        check;

  PetscFunctionBegin;
  PetscCall(Update(A, mxp, exact ? AnyStorage(mxp) : StorageFor(mxp, MXP_PRECISION_AUTO), exact));
  PetscCall(MxpCheckBegin(y, 2, (Vec[]){x, z}, &check));
  PetscCall(PetscLogEventBegin(MXP_Mult, A, x, y, 0));

  const PetscErrorCode code = Apply(&mxp->op, factor, exact, x, z, y, held);
  for (int i = 0; i < 3; i++) PetscCall(MxpOperandRestore(&held[i]));
  PetscCall(code);
  PetscCall(MxpOperatorLog(&mxp->op, 1, (PetscBool)(z != NULL)));
  PetscCall(PetscLogEventEnd(MXP_Mult, A, x, y, 0));
  PetscCall(MxpCheckEnd(&check, factor < 0 ? "MatResidual" : z ? "MatMultAdd" : "MatMult"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  Whether stock's product on the host is the better one. On a CPU, an exact product gains too little to pay for packing.
  The answer is the same on all ranks, because stock and we exchange ghosts apart.
*/
static PetscBool StaysOnHost(Mat A, const Mat_MXP *mxp, Vec x, Vec z, Vec y)
{
  const MxpDevice *device = mxp->home;

  if (device->family->native || !mxp->exact || !AllPlain(x, z, y)) return PETSC_FALSE;
  return (PetscBool)(!device->separate || (device->gpu && A->rmap->N / A->rmap->size < OFFLOAD_ROWS));
}

PetscErrorCode MatMult_MXP(Mat A, Vec x, Vec y)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (StaysOnHost(A, mxp, x, NULL, y)) PetscCall(mxp->stock.mult(A, x, y));
  else PetscCall(Multiply(A, mxp, 1, x, NULL, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatMultAdd_MXP(Mat A, Vec x, Vec z, Vec y)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  if (StaysOnHost(A, mxp, x, z, y)) PetscCall(mxp->stock.multadd(A, x, z, y));
  else PetscCall(Multiply(A, mxp, 1, x, z, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatResidual_MXP(Mat A, Vec b, Vec x, Vec r)
{
  Mat_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCheck(A->assembled && x != r, PetscObjectComm((PetscObject)A), PETSC_ERR_ARG_WRONGSTATE,
             "The matrix must be assembled, and x and r must be different vectors");
  PetscCheck(x->map->n == A->cmap->n && b->map->n == A->rmap->n && r->map->n == A->rmap->n, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ,
             "The local sizes of b, x and r do not match the matrix");
  if (A->ops->mult != MatMult_MXP || StaysOnHost(A, mxp, x, b, r)) {
    PetscCall(MatMult(A, x, r));
    PetscCall(VecAYPX(r, -1, b));
  } else PetscCall(Multiply(A, mxp, -1, x, b, r));
  PetscCall(PetscObjectStateIncrease((PetscObject)r));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock does exact transposed products on its own vectors. Others need a packed transpose. */
static PetscErrorCode MultiplyTranspose(Mat A, Vec x, Vec z, Vec y)
{
  Mat_MXP  *mxp, *transposed;
  PetscBool stale, foreignX, foreignY;

  PetscFunctionBegin;
  PetscCall(MatMXPGetState(A, &mxp));
  PetscCall(MatMXPStockMisreads(A, mxp, x, &foreignX));
  PetscCall(MatMXPStockMisreads(A, mxp, y, &foreignY));
  if (mxp->exact && AllPlain(x, z, y) && !foreignX && !foreignY) {
    if (z) PetscCall(VecCopy(z, y)); /* stock's product on a GPU adds what y held, even if z is another vector */
    PetscCall(z ? mxp->stock.multtransposeadd(A, x, y, y) : mxp->stock.multtranspose(A, x, y));
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  PetscCall(MatMXPUpdate(A, mxp, MXP_PRECISION_AUTO));
  stale = (PetscBool)(!mxp->transpose || mxp->transposePacks != mxp->op.packs);
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &stale, 1, MPI_C_BOOL, MPI_LOR, PetscObjectComm((PetscObject)A)));
  if (stale) {
    PetscCall(MatDestroy(&mxp->transpose));
    PetscCall(MatTranspose(A, MAT_INITIAL_MATRIX, &mxp->transpose));
    PetscCall(MatMXPAttach(mxp->transpose, mxp->family, mxp));
    mxp->transposePacks = mxp->op.packs;
  }
  PetscCall(MatMXPGetState(mxp->transpose, &transposed));
  PetscCall(Multiply(mxp->transpose, transposed, 1, x, z, y));
  mxp->op.products++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatMultTranspose_MXP(Mat A, Vec x, Vec y)
{
  return MultiplyTranspose(A, x, NULL, y);
}

static PetscErrorCode NameDenseProduct(Mat A, MatType dense, char name[128])
{
  return PetscSNPrintf(name, 128, "MatProductSetFromOptions_%s_%s_C", ((PetscObject)A)->type_name, dense);
}

/* If this chooses nothing, PETSc multiplies a dense block column by column, with our product. */
static PetscErrorCode MatProductSetFromOptions_MXP_Dense(Mat C)
{
  Mat          A = C->product->A, B = C->product->B;
  Mat_MXP     *mxp;
  PetscMemType where;
  PetscBool    plain;
  char         name[128];
  PetscErrorCode (*stock)(Mat);

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(A, &mxp));
  PetscCall(MatGetCurrentMemType(B, &where));
  if (mxp && C->product->type == MATPRODUCT_AB &&
      (!mxp->exact || (mxp->family->native && PetscMemTypeDevice(where) && A->rmap->N / A->rmap->size >= COLUMN_ROWS)))
    PetscFunctionReturn(PETSC_SUCCESS);
  if (mxp && C->product->type == MATPRODUCT_AtB && !mxp->exact) PetscFunctionReturn(PETSC_SUCCESS);
  /* Stock converts a block of the host's type to the GPU's and back in each product, which does not survive reuse. */
  PetscCall(PetscObjectTypeCompare((PetscObject)B, MATSEQDENSE, &plain));
  if (mxp && mxp->family->native && plain && (C->product->type == MATPRODUCT_AB || C->product->type == MATPRODUCT_AtB)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(NameDenseProduct(A, ((PetscObject)B)->type_name, name));
  PetscCall(PetscObjectQueryFunction((PetscObject)B, name, &stock));
  if (!stock) stock = A->ops->productsetfromoptions;
  PetscCall(stock(C));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With no Hermitian products of its own, a matrix gets them from PETSc, through its transposed ones. */
PetscErrorCode MatMXPHookProducts(Mat A, Mat_MXP *mxp)
{
  char      dense[32], name[128];
  PetscBool parallel;

  PetscFunctionBegin;
  PetscCall(PetscObjectBaseTypeCompare((PetscObject)A, MATMPIAIJ, &parallel));
  for (int gpu = 0; gpu <= (int)mxp->family->native; gpu++) {
    PetscCall(PetscSNPrintf(dense, sizeof(dense), "%sdense%s", parallel ? "mpi" : "seq", gpu ? mxp->family->stockVecType : ""));
    PetscCall(NameDenseProduct(A, dense, name));
    PetscCall(PetscObjectComposeFunction((PetscObject)A, name, MatProductSetFromOptions_MXP_Dense));
  }
  PetscCall(MatMXPHookGalerkin(A));
  MxpHook(A->ops, &mxp->stock, mult, MatMult_MXP);
  MxpHook(A->ops, &mxp->stock, multadd, MatMultAdd_MXP);
  MxpHook(A->ops, &mxp->stock, multtranspose, MatMultTranspose_MXP);
  MxpHook(A->ops, &mxp->stock, multtransposeadd, MultiplyTranspose);
  MxpHook(A->ops, &mxp->stock, getdiagonal, MatGetDiagonal_MXP);
  MXP_IF_OWN_SETUPS(if (mxp->home->separate && !A->ops->getblockdiagonal) A->ops->getblockdiagonal = MatGetBlockDiagonal_MXP;)
  A->ops->residual                  = MatResidual_MXP;
  A->ops->multhermitiantranspose    = NULL;
  A->ops->multhermitiantransposeadd = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}
