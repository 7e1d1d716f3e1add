/*
  Puts off PETSc's ILU(0) or ICC(0) while the backend's factors are all that a program uses. The first call that needs
  PETSc's own has it factor the matrix as it was at the setup, of which the backend keeps a copy.
*/
#include <petsc/private/kspimpl.h>
#include "pc.h"

/* PETSc has no getters for all of these, and does not install their header. They are the beginning of the data of both types. */
typedef struct {
  Mat             factors;
  MatFactorInfo   info;
  MatOrderingType ordering;
  char           *solver;
} StockFactor;

static PetscErrorCode PCSetUp_Deferred(PC);

/* NULL unless PETSc's factorisation is owed */
PetscErrorCode PCMXPFindDebt(PC pc, MxpDebt **debt)
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(PCMXPFindState(pc, &mxp));
  *debt = mxp && pc->ops->setup == PCSetUp_Deferred && mxp->debt.owed ? &mxp->debt : NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpDebtForget(MxpDebt *debt)
{
  PetscFunctionBegin;
  debt->owed = PETSC_FALSE;
  PetscCall(MxpSparseDestroy(&debt->matrix));
  PetscCall(MatDestroy(&debt->old));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Runs PETSc's setup, if it is owed, as its first. */
PetscErrorCode PCMXPPayDebt(PC pc)
{
  const PetscBool called  = (PetscBool)pc->setupcalled;
  Mat             present = pc->pmat;
  MxpDebt        *debt;
  MatState        state;
  PetscBool       same;

  PetscFunctionBegin;
  PetscCall(PCMXPFindDebt(pc, &debt));
  if (!debt) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetState(present, &state));
  PetscCall(MatStateCompare(state, MxpPreparedFrom(pc), &same));
  if (!same) {
    const MxpRows *m = &debt->matrix.csr;

    PetscCall(MatCreate(PetscObjectComm((PetscObject)pc), &debt->old));
    PetscCall(MatSetSizes(debt->old, m->rows, m->columns, m->rows, m->columns));
    PetscCall(MatSetType(debt->old, debt->type));
    PetscCall(MxpSparseExport(debt->device, m, debt->old));
    pc->pmat = debt->old;
  }
  debt->owed                = PETSC_FALSE;
  pc->setupcalled           = PETSC_FALSE;
  const PetscErrorCode code = debt->stock.setup(pc);
  pc->setupcalled           = called;
  pc->pmat                  = present;
  PetscCall(code);
  PetscCall(MxpSparseDestroy(&debt->matrix));
  PetscCall(PetscInfo(pc, "PETSc has factored the matrix too\n"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode IsPlain(PC pc, PetscBool *plain)
{
  const StockFactor *f = pc->data;
  PetscBool          inPlace;

  PetscFunctionBegin;
  PetscCall(PCFactorGetUseInPlace(pc, &inPlace));
  *plain = (PetscBool)(!inPlace && !f->factors && !f->solver && f->info.levels == 0 && f->info.usedt == 0 &&
                       (!f->ordering || !strcmp(f->ordering, MATORDERINGNATURAL)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetUp_Deferred(PC pc)
{
  PC_MXP   *mxp;
  PetscBool plain = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(PCMXPGetState(pc, &mxp));
  /* MatAXPY() can put another matrix in the place of this one, with a pattern that PETSc takes for the old. Its factors on a GPU would be garbage. */
  if (mxp->debt.source != ((PetscObject)pc->pmat)->id) pc->flag = DIFFERENT_NONZERO_PATTERN;
  mxp->debt.source = ((PetscObject)pc->pmat)->id;
  if (mxp->debt.device) PetscCall(IsPlain(pc, &plain));
  if (!plain || mxp->lease) {
    PetscCall(mxp->debt.owed ? PCMXPPayDebt(pc) : mxp->debt.stock.setup(pc));
    PetscFunctionReturn(MatDestroy(&mxp->debt.old));
  }
  PetscCall(PetscStrncpy(mxp->debt.type, ((PetscObject)pc->pmat)->type_name, sizeof(mxp->debt.type)));
  PetscCall(PCFactorSetMatOrderingType(pc, MATORDERINGNATURAL));
  pc->failedreason = PC_NOERROR;
  mxp->debt.owed   = PETSC_TRUE;
  PetscCall(MxpStageUpdate(&mxp->stage, pc, mxp->debt.device, &(MxpWish){.least = MXP_PRECISION_SINGLE}));
  if (mxp->stage.obstacle) PetscCall(PCMXPPayDebt(pc));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCReset_Deferred(PC pc)
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(PCMXPGetState(pc, &mxp));
  PetscCall(mxp->debt.stock.reset(pc));
  PetscCall(MxpDebtForget(&mxp->debt));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The operations that need PETSc's factors */
#define USES(X) \
  X(apply, (PC pc, Vec b, Vec x), (pc, b, x)) \
  X(applytranspose, (PC pc, Vec b, Vec x), (pc, b, x)) \
  X(applysymmetricleft, (PC pc, Vec b, Vec x), (pc, b, x)) \
  X(applysymmetricright, (PC pc, Vec b, Vec x), (pc, b, x)) \
  X(matapply, (PC pc, Mat B, Mat Y), (pc, B, Y)) \
  MXP_IF_OWN_SETUPS(X(matapplytranspose, (PC pc, Mat B, Mat Y), (pc, B, Y))) \
  X(getfactoredmatrix, (PC pc, Mat * F), (pc, F)) \
  X(view, (PC pc, PetscViewer viewer), (pc, viewer))

#define DEFINE_USE(operation, parameters, arguments) \
  static PetscErrorCode Pay_##operation parameters \
  { \
    PC_MXP *mxp; \
    PetscFunctionBegin; \
    PetscCall(PCMXPGetState(pc, &mxp)); \
    PetscCall(PCMXPPayDebt(pc)); \
    PetscCall(mxp->debt.stock.operation arguments); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
#define HOOK_USE(operation, ...) MxpHook(pc->ops, &mxp->debt.stock, operation, Pay_##operation);
USES(DEFINE_USE)

static PetscErrorCode (*getSolverType)(PC, MatSolverType *);

static PetscErrorCode PCFactorGetMatSolverType_Deferred(PC pc, MatSolverType *type)
{
  PetscFunctionBegin;
  PetscCall(PCMXPPayDebt(pc));
  PetscCall(getSolverType(pc, type));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* As PETSc's setup would, in a program that has not set the solver from options */
static PetscErrorCode SetDefaultType(PC pc, const MxpDevice *device)
{
  PetscBool aij = PETSC_FALSE, parallel, known, symmetric;

  PetscFunctionBegin;
  if (!((PetscObject)pc)->type_name && pc->pmat) PetscCall(MxpIsStockAIJ(pc->pmat, device->family, &aij));
  if (!aij) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatIsSymmetricKnown(pc->pmat, &known, &symmetric));
  PetscCall(PetscObjectBaseTypeCompare((PetscObject)pc->pmat, MATMPIAIJ, &parallel));
  PetscCall(PCSetType(pc, parallel ? PCBJACOBI : known && symmetric ? PCICC : PCILU));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Defer(PC pc, MxpDevice *device, PetscBool named)
{
  PC_MXP   *mxp;
  PetscBool small;

  PetscFunctionBegin;
  PetscCall(SetDefaultType(pc, device));
  if (!(MxpIsType(pc, PCILU) || MxpIsType(pc, PCICC)) || pc->ops->setup == PCSetUp_Deferred || pc->setupcalled || !pc->pmat || pc->pmat->rmap->size > 1)
    PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpIsSmall(pc->pmat, device, &small));
  PetscCall(PCMXPGetState(pc, &mxp));
  PetscCall(MxpDebtForget(&mxp->debt));
  mxp->debt.device = !PetscDefined(USE_COMPLEX) && (named || (device->gpu && !small)) ? device : NULL;
  MxpHook(pc->ops, &mxp->debt.stock, setup, PCSetUp_Deferred);
  MxpHook(pc->ops, &mxp->debt.stock, reset, PCReset_Deferred);
  USES(HOOK_USE)
  if (!getSolverType) PetscCall(PetscObjectQueryFunction((PetscObject)pc, "PCFactorGetMatSolverType_C", &getSolverType));
  PetscCall(PetscObjectComposeFunction((PetscObject)pc, "PCFactorGetMatSolverType_C", PCFactorGetMatSolverType_Deferred));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. For the PC of a solver that will take a lease, before its setup. A CPU gains nothing: it factors no faster than PETSc. */
PetscErrorCode PCMXPDeferFactors(KSP ksp, MxpDevice *device)
{
  PC       pc = ksp->pc;
  PC_MXP  *mxp;
  KSP     *block;
  PetscInt count;

  PetscFunctionBegin;
  if (!device->separate || !MXP_OWN_SETUPS) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(SetDefaultType(pc, device));
  PetscCall(PCMXPFindState(pc, &mxp));

  const PetscBool named = (PetscBool)(mxp && mxp->named.count);
  if (!MxpIsType(pc, PCBJACOBI) && !MxpIsType(pc, PCASM)) PetscFunctionReturn(Defer(pc, device, named));
  PetscCall(PCSetErrorIfFailure(pc, ksp->errorifnotconverged));
  PetscCall(PCSetUp(pc));
  PetscCall((MxpIsType(pc, PCASM) ? PCASMGetSubKSP : PCBJacobiGetSubKSP)(pc, &count, NULL, &block));
  for (PetscInt i = 0; i < count; i++) {
    if (MxpIsType(block[i], KSPPREONLY) && block[i]->pc) PetscCall(Defer(block[i]->pc, device, named));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
