/* The tentative prolongator, which is the near null space cut into aggregates. See kernels/tentative.h. */
#include "gamg.h"

#if MXP_OWN_GAMG

typedef struct {
  MxpSparse members, prolongator;
  MxpBuffer fine, coarse;
} Work;

/* Replaces GAMG's near null space with that of the next level. */
static PetscErrorCode Factor(MxpDevice *device, const MxpRows *of, PC_GAMG *gamg, Work *w)
{
  const int64_t         size = gamg->data_cell_rows, modes = gamg->data_cell_cols, rows = of->rows * size, columns = of->columns * modes;
  MxpOrthonormalizeArgs args = {*of, .size = (int)size, .modes = (int)modes};

  PetscFunctionBegin;
  PetscCall(MxpSparseTranspose(device, of, &w->members, NULL));
  PetscCall(MxpSparseBegin(device, rows, columns, &w->prolongator));
  PetscCall(MxpSparseReserve(device, of->entries * size * modes, PETSC_TRUE, &w->prolongator));
  PetscCall(MxpShare(device, gamg->data, (size_t)(rows * modes) * sizeof(double), &w->fine, (const void **)&args.fine));
  PetscCall(MxpReserve(device, (size_t)(columns * modes) * sizeof(double), &w->coarse));
  args.members     = w->members.csr;
  args.prolongator = w->prolongator.csr;
  args.coarse      = w->coarse.data;
  MxpLaunch(device, SpreadModes, &args, rows + 1);
  MxpLaunch(device, Orthonormalize, &args, of->columns);
  PetscCall(PetscFree(gamg->data));
  gamg->data_cell_rows = (PetscInt)modes;
  gamg->data_sz        = (PetscInt)(columns * modes);
  PetscCall(PetscMalloc1(gamg->data_sz, &gamg->data));
  PetscCall(MxpDownload(device, gamg->data, args.coarse, w->coarse.bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateBlock(MPI_Comm comm, Mat like, PetscInt columns, PetscInt modes, Mat *block)
{
  PetscFunctionBegin;
  PetscCall(MatCreate(comm, block));
  PetscCall(MatSetSizes(*block, like->rmap->n, columns, like->rmap->n, columns));
  PetscCall(MatSetBlockSizes(*block, like->rmap->bs, modes));
  PetscCall(MatSetType(*block, ((PetscObject)like)->type_name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* No aggregate crosses ranks, so the block for other ranks' columns is empty. */
static PetscErrorCode Assemble(MxpDevice *device, Mat A, const MxpRows *p, PetscInt columns, PetscInt modes, Mat *P)
{
  MPI_Comm  comm = PetscObjectComm((PetscObject)A);
  Mat       blocks[MXP_BLOCKS], ghost;
  PetscBool bound;

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  PetscCall(CreateBlock(blocks[MXP_GHOST] ? PETSC_COMM_SELF : comm, blocks[MXP_LOCAL], p->columns, modes, P));
  PetscCall(MxpSparseExport(device, p, *P));
  if (blocks[MXP_GHOST]) {
    PetscCall(CreateBlock(PETSC_COMM_SELF, blocks[MXP_LOCAL], columns, 1, &ghost));
    PetscCall(MatSeqAIJSetPreallocation(ghost, 0, NULL));
    PetscCall(MatAssemblyBegin(ghost, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(ghost, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateMPIAIJWithSeqAIJ(comm, A->rmap->N, columns, *P, ghost, NULL, P));
  }
  PetscCall(MatBoundToCPU(A, &bound));
  PetscCall(MatBindToCPU(*P, bound));
  if (bound) PetscCall(MatSetBindingPropagates(*P, PETSC_TRUE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. The result is NULL if no rank has an aggregate. */
PetscErrorCode MxpCreateTentative(MxpDevice *device, Mat A, const MxpRows *of, PC_GAMG *gamg, Mat *P)
{
  PetscInt columns = of->columns * gamg->data_cell_cols;
  Work     w       = {0};

  PetscFunctionBegin;
  *P = NULL;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &columns, 1, MPIU_INT, MPI_SUM, PetscObjectComm((PetscObject)A)));
  if (!columns) PetscFunctionReturn(PETSC_SUCCESS);

  PetscErrorCode code = Factor(device, of, gamg, &w);
  if (!code) code = Assemble(device, A, &w.prolongator.csr, columns, gamg->data_cell_cols, P);
  PetscCall(MxpSparseDestroy(&w.members));
  PetscCall(MxpSparseDestroy(&w.prolongator));
  PetscCall(MxpRelease(&w.fine));
  PetscCall(MxpRelease(&w.coarse));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

#endif
