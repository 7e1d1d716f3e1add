/*
  The ends of the spectrum of a level under Jacobi. PETSc runs GMRES on D^-1 A from D^-1 times noise. Where coefficients
  jump, that hides the modes of the stiffer parts, and the smoother may then diverge. D^-1/2 A D^-1/2 weighs all alike.
*/
#include "gamg.h"

#if MXP_OWN_GAMG

  #define STEPS 10

typedef struct {
  Mat A, shell;
  Vec scale, work, b, x;
  KSP ksp;
} Estimator;

static PetscErrorCode MatMult_Scaled(Mat shell, Vec x, Vec y)
{
  Estimator *e;

  PetscFunctionBegin;
  PetscCall(MatShellGetContext(shell, &e));
  PetscCall(VecPointwiseMult(e->work, e->scale, x));
  PetscCall(MatMult(e->A, e->work, y));
  PetscCall(VecPointwiseMult(y, e->scale, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Prepare(MxpDevice *device, Estimator *e)
{
  MxpOperand scale, b;

  PetscFunctionBegin;
  PetscCall(MatCreateVecs(e->A, &e->x, &e->b));
  PetscCall(MatCreateVecs(e->A, &e->work, &e->scale));
  PetscCall(MatGetDiagonal(e->A, e->scale));
  PetscCall(MxpOperandGet(device, e->scale, MXP_UPDATES, &scale));
  MxpLaunch(device, InvertRoots, &(MxpInvertRootsArgs){scale.array.data}, e->A->rmap->n);
  PetscCall(MxpOperandRestore(&scale));
  PetscCall(MxpOperandGet(device, e->b, MXP_WRITES, &b));
  MxpLaunch(device, Noise, &(MxpNoiseArgs){b.array.data, e->A->rmap->rstart}, e->A->rmap->n);
  PetscCall(MxpOperandRestore(&b));
  PetscCall(VecShift(e->b, -0.5));
  PetscCall(MatCreateShell(PetscObjectComm((PetscObject)e->A), e->A->rmap->n, e->A->cmap->n, e->A->rmap->N, e->A->cmap->N, e, &e->shell));
  PetscCall(MatShellSetOperation(e->shell, MATOP_MULT, (PetscErrorCodeFn *)MatMult_Scaled));
  PetscCall(MatShellSetVecType(e->shell, e->A->defaultvectype));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The solver takes the options of PETSc's. */
static PetscErrorCode Run(PC pc, Estimator *e, PetscReal *low, PetscReal *high)
{
  PC none;

  PetscFunctionBegin;
  PetscCall(KSPCreate(PetscObjectComm((PetscObject)e->A), &e->ksp));
  PetscCall(KSPSetNestLevel(e->ksp, pc->kspnestlevel));
  PetscCall(KSPSetOptionsPrefix(e->ksp, ((PetscObject)pc)->prefix));
  PetscCall(KSPAppendOptionsPrefix(e->ksp, "pc_gamg_esteig_"));
  PetscCall(KSPSetOperators(e->ksp, e->shell, e->shell));
  PetscCall(KSPSetType(e->ksp, e->A->spd == PETSC_BOOL3_TRUE ? KSPCG : KSPGMRES));
  PetscCall(KSPSetNormType(e->ksp, KSP_NORM_NONE));
  PetscCall(KSPSetTolerances(e->ksp, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT, STEPS));
  PetscCall(KSPSetErrorIfNotConverged(e->ksp, pc->erroriffailure));
  PetscCall(KSPSetSkipPCSetFromOptions(e->ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(e->ksp));
  PetscCall(KSPSetComputeSingularValues(e->ksp, PETSC_TRUE));
  PetscCall(KSPGetPC(e->ksp, &none));
  PetscCall(PCSetType(none, PCNONE));
  PetscCall(KSPSolve(e->ksp, e->b, e->x));
  PetscCall(KSPCheckSolve(e->ksp, pc, e->x));
  PetscCall(KSPComputeExtremeSingularValues(e->ksp, high, low));
  PetscCall(PetscInfo(pc, "The spectrum of a level with %" PetscInt_FMT " rows is about %g to %g\n", e->A->rmap->N, (double)*low, (double)*high));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective */
PetscErrorCode MxpEstimateSpectrum(PC pc, MxpDevice *device, Mat A, PetscReal *low, PetscReal *high)
{
  Estimator e = {A};

  PetscFunctionBegin;
  /* Without GPU support in PETSc, these vectors are the host's. */
  if (!device->family->native) PetscCall(MxpDeviceGet(&MxpFamilies[MXP_HOST], &device));

  PetscErrorCode code = Prepare(device, &e);
  if (!code) code = Run(pc, &e, low, high);
  PetscCall(KSPDestroy(&e.ksp));
  PetscCall(MatDestroy(&e.shell));
  PetscCall(VecDestroy(&e.scale));
  PetscCall(VecDestroy(&e.work));
  PetscCall(VecDestroy(&e.b));
  PetscCall(VecDestroy(&e.x));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

#endif
