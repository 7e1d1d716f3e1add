/* The sparse products of multigrid, where a factor is a sequential matrix of the plugin's on a GPU. */
#include "mat.h"
#include "sparse.h"

#define OFFLOAD_ENTRIES 100000 /* below which copies to a GPU cost more than the product saves */

static PetscErrorCode (*stock[2])(Mat); /* for matrices of the host, and of PETSc's one kind of GPU */

typedef struct {
  MxpDevice       *device;
  MxpSparse        given[3];              /* the product's A, B and C */
  MxpSparse        turned;                /* the transpose of B */
  const MxpRows   *left, *middle, *right; /* the first is NULL in a product of two */
  MxpSparseProduct inner, outer;
} Chain;

static PetscErrorCode DestroyChain(PetscCtxRt context)
{
  Chain *chain = *(Chain **)context;

  PetscFunctionBegin;
  for (int i = 0; i < 3; i++) PetscCall(MxpSparseDestroy(&chain->given[i]));
  PetscCall(MxpSparseDestroy(&chain->turned));
  PetscCall(MxpSparseProductDestroy(&chain->inner));
  PetscCall(MxpSparseProductDestroy(&chain->outer));
  PetscCall(PetscFree(*(Chain **)context));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static Mat Factor(const Mat_Product *p, int i)
{
  return i == 0 ? p->A : i == 1 ? p->B : p->type == MATPRODUCT_ABC ? p->C : NULL;
}

static PetscBool IsTriple(const Mat_Product *p)
{
  return (PetscBool)(p->type == MATPRODUCT_PtAP || p->type == MATPRODUCT_RARt || p->type == MATPRODUCT_ABC);
}

static PetscBool IsOnGPU(Mat A)
{
  return (PetscBool)(MxpIsType(A, MATSEQAIJCUSPARSE) || MxpIsType(A, MATSEQAIJHIPSPARSE));
}

/* Says whether a transpose could be made in time, if there is a flag. */
static PetscErrorCode Import(const Mat_Product *p, Chain *chain, PetscBool *done)
{
  const MxpRows  *a = &chain->given[0].csr, *b = &chain->given[1].csr, *turned = &chain->turned.csr;
  const PetscBool turns = (PetscBool)(p->type == MATPRODUCT_PtAP || p->type == MATPRODUCT_RARt);

  PetscFunctionBegin;
  for (int i = 0; i < 3 && Factor(p, i); i++) {
    PetscBool changed;

    PetscCall(MxpUploadStock(chain->device, Factor(p, i)));
    PetscCall(MxpSparseImport(chain->device, Factor(p, i), &chain->given[i], &changed));
    if (i != 1 || !turns || (!changed && turned->column)) continue;

    const PetscErrorCode code = MxpSparseTranspose(chain->device, b, &chain->turned, done);
    if (code) PetscCall(MxpSparseDestroy(&chain->turned));
    PetscCall(code);
  }
  chain->left   = p->type == MATPRODUCT_AB ? NULL : p->type == MATPRODUCT_ABC ? a : p->type == MATPRODUCT_PtAP ? turned : b;
  chain->middle = p->type == MATPRODUCT_ABC ? b : a;
  chain->right  = p->type == MATPRODUCT_ABC ? &chain->given[2].csr : p->type == MATPRODUCT_RARt ? turned : b;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's room on its GPU, if the matrix has any, for values that replace those on the host. It stays valid. */
static PetscErrorCode OverwriteOnGPU(MxpDevice *device, Mat A, double **values)
{
  PetscFunctionBegin;
  *values = NULL;
#if PetscDefined(HAVE_CUDA) || PetscDefined(HAVE_HIP)
  PetscScalar *array;

  if (!IsOnGPU(A) || A->boundtocpu) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpUploadStock(device, A));
  PetscCall(MatSeqAIJGetCSRAndMemType(A, NULL, NULL, &array, NULL));
  *values = (double *)array;
  #if PetscDefined(HAVE_CUDA)
  PetscCall(MatSeqAIJCUSPARSEGetArrayWrite(A, &array));
  PetscCall(MatSeqAIJCUSPARSERestoreArrayWrite(A, &array));
  #else
  PetscCall(MatSeqAIJHIPSPARSEGetArrayWrite(A, &array));
  PetscCall(MatSeqAIJHIPSPARSERestoreArrayWrite(A, &array));
  #endif
#endif
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatProductNumeric_MXP(Mat product)
{
  Chain            *chain  = product->product->data;
  MxpDevice        *device = chain->device;
  MxpSparseProduct *last   = chain->left ? &chain->outer : &chain->inner;
  double           *onGPU;
  PetscScalar      *onHost;

  PetscFunctionBegin;
  if (!last->c.csr.entries) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Import(product->product, chain, NULL));
  PetscCall(OverwriteOnGPU(device, product, &onGPU));
  PetscCall(MxpSparseProductNumeric(device, chain->middle, chain->right, &chain->inner, chain->left ? NULL : onGPU));
  if (chain->left) PetscCall(MxpSparseProductNumeric(device, chain->left, &chain->inner.c.csr, &chain->outer, onGPU));
  if (onGPU) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatSeqAIJGetArrayWrite(product, &onHost));
  PetscCall(MxpDownload(device, onHost, last->c.csr.values, (size_t)last->c.csr.entries * sizeof(double)));
  PetscCall(MatSeqAIJRestoreArrayWrite(product, &onHost));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* NULL unless the product is to be the plugin's. Of products of two, only the smoothing of a prolongator is: others may have rows of any length. */
static PetscErrorCode FindOwner(Mat product, Mat_MXP **owner)
{
  const Mat_Product *p = product->product;
  PetscBool          fits, few = PETSC_TRUE;

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(p->A, owner));
  fits = (PetscBool)((IsTriple(p) || (p->type == MATPRODUCT_AB && *owner && (*owner)->smoothing)) && !product->preallocated);
  if (PetscDefined(USE_COMPLEX) || !MXP_OWN_SETUPS) fits = PETSC_FALSE;
  for (int i = 0; i < 3 && Factor(p, i) && fits; i++) {
    Mat       A = Factor(p, i);
    PetscBool bound;

    PetscCall(MatBoundToCPU(A, &bound));
    fits = (PetscBool)(MxpIsType(A, ((PetscObject)p->A)->type_name) && !(bound && IsOnGPU(A)));
    if (fits) PetscCall(MxpSparseFits(A, &fits));
    if (!*owner) PetscCall(MatMXPQuery(A, owner));
    if (fits && few) PetscCall(MxpHasFewerEntries(A, OFFLOAD_ENTRIES, &few));
  }
  if (*owner && (!fits || !(*owner)->home->separate || (few && (*owner)->home->gpu && !(*owner)->family->native))) *owner = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscBool MxpIsOnlyOnDevice(Mat A)
{
#if PetscDefined(HAVE_DEVICE)
  return (PetscBool)(A && A->offloadmask == PETSC_OFFLOAD_GPU);
#else
  return PETSC_FALSE;
#endif
}

/*
  On a GPU, stock takes the values that its symbolic phase leaves for a product of three. But if a factor's values are only
  on the device, those come from an intermediate product that has none yet.
*/
static PetscErrorCode ChooseStock(Mat product)
{
  Mat_Product *p = product->product;

  PetscFunctionBegin;
  PetscCall(stock[IsOnGPU(p->A) || IsOnGPU(p->B)](product));
  if (IsTriple(p) && (MxpIsOnlyOnDevice(p->A) || MxpIsOnlyOnDevice(p->B) || MxpIsOnlyOnDevice(p->C)))
    p->api_user = PETSC_FALSE; /* the numeric phase then runs */
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FindPattern(Mat_Product *p, MxpDevice *device, PetscBool *done)
{
  Chain *chain;

  PetscFunctionBegin;
  PetscCall(PetscNew(&chain));
  chain->device = device;
  p->data       = chain;
  MXP_IF_OWN_SETUPS(p->destroy = DestroyChain;)
  *done = PETSC_TRUE;
  PetscCall(Import(p, chain, done));
  if (*done) PetscCall(MxpSparseProductSymbolic(device, chain->middle, chain->right, &chain->inner, done));
  if (*done && chain->left) PetscCall(MxpSparseProductSymbolic(device, chain->left, &chain->inner.c.csr, &chain->outer, done));
  if (*done) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(DestroyChain(&p->data));
  p->destroy = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatProductSymbolic_MXP(Mat product)
{
  Mat_Product *p    = product->product;
  PetscBool    done = PETSC_FALSE;
  Mat_MXP     *owner;

  PetscFunctionBegin;
  PetscCall(FindOwner(product, &owner));
  if (owner) PetscCall(FindPattern(p, owner->home, &done));
  if (!done) {
    PetscCall(PetscInfo(product, "PETSc forms this product, which is too large or has too long rows\n"));
    PetscCall(ChooseStock(product));
    PetscUseTypeMethod(product, productsymbolic);
    PetscFunctionReturn(PETSC_SUCCESS);
  }

  const Chain   *chain = p->data;
  const MxpRows *c     = chain->left ? &chain->outer.c.csr : &chain->inner.c.csr;
  PetscCall(MatSetSizes(product, c->rows, c->columns, c->rows, c->columns));
  PetscCall(MatSetType(product, ((PetscObject)p->A)->type_name));
  PetscCall(MxpSparseExport(chain->device, c, product));
  if (chain->left) PetscCall(MatMXPAttach(product, owner->family, NULL));
  product->ops->productnumeric = MatProductNumeric_MXP;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MatProductSetFromOptions_MXP(Mat product)
{
  Mat_MXP *owner;

  PetscFunctionBegin;
  PetscCall(ChooseStock(product));
  PetscCall(FindOwner(product, &owner));
  if (owner && product->ops->productsymbolic) product->ops->productsymbolic = MatProductSymbolic_MXP;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc calls the operation if all factors have the same one, and otherwise looks for a function by their types. */
PetscErrorCode MatMXPHookGalerkin(Mat A)
{
  Mat_MXP    *mxp;
  const char *type = ((PetscObject)A)->type_name;
  char        name[128];
  PetscBool   bound;

  PetscFunctionBegin;
  PetscCall(MatBoundToCPU(A, &bound));
  PetscCall(MatMXPGetState(A, &mxp));
  if (IsOnGPU(A) ? bound : !MxpIsType(A, MATSEQAIJ) || !mxp->home->separate) PetscFunctionReturn(PETSC_SUCCESS);
  if (A->ops->productsetfromoptions != MatProductSetFromOptions_MXP) stock[IsOnGPU(A)] = A->ops->productsetfromoptions;
  A->ops->productsetfromoptions = MatProductSetFromOptions_MXP;
  PetscCall(PetscSNPrintf(name, sizeof(name), "MatProductSetFromOptions_%s_%s_C", type, type));
  PetscCall(PetscObjectComposeFunction((PetscObject)A, name, MatProductSetFromOptions_MXP));
  PetscCall(PetscSNPrintf(name, sizeof(name), "MatProductSetFromOptions_%s_%s_%s_C", type, type, type));
  PetscCall(PetscObjectComposeFunction((PetscObject)A, name, MatProductSetFromOptions_MXP));
  PetscFunctionReturn(PETSC_SUCCESS);
}
