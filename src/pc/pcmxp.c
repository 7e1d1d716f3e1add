/* The PC type that asks for a narrow preconditioner under any solver, and over any matrix types. */
#include "pc.h"

static PC Inner(PC pc)
{
  return pc->data;
}

/* The program may set the prefix at any time. */
static PetscErrorCode HandDown(PC pc)
{
  PC inner = Inner(pc);

  PetscFunctionBegin;
  PetscCall(PetscObjectSetOptions((PetscObject)inner, ((PetscObject)pc)->options));
  PetscCall(PCSetOptionsPrefix(inner, ((PetscObject)pc)->prefix));
  PetscCall(PCAppendOptionsPrefix(inner, "mxp_"));
  PetscCall(PCSetErrorIfFailure(inner, pc->erroriffailure));
  PetscCall(MxpCopyNestLevel(pc, inner));
  PetscCall(PCSetReusePreconditioner(inner, pc->reusepreconditioner));
  if (pc->useAmat) PetscCall(PCSetUseAmat(inner, PETSC_TRUE));
  if (pc->dm) PetscCall(PCSetDM(inner, pc->dm));
  if (pc->pmat) PetscCall(PCSetOperators(inner, pc->mat, pc->pmat));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetUp_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(HandDown(pc));
  PetscCall(PCSetUp(Inner(pc)));
  pc->failedreason = Inner(pc)->failedreason;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetUpOnBlocks_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(PCSetUpOnBlocks(Inner(pc)));
  pc->failedreason = Inner(pc)->failedreason;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Outside a solve, it takes a lease for the one application. */
static PetscErrorCode PCApply_MXP(PC pc, Vec b, Vec x)
{
  MxpLease       lease = {0};
  PetscErrorCode code  = PETSC_SUCCESS;
  PC_MXP        *mxp;

  PetscFunctionBegin;
  PetscCall(PCMXPGetState(pc, &mxp));
  if (!mxp->lease) code = MxpLeaseBegin(&lease, pc, (MxpTenant){0});
  lease.mode = MXP_LINEAR;
  if (!code) code = PCApply(Inner(pc), b, x);
  MxpLeaseEnd(&lease);
  PetscCall(code);
  pc->failedreason = Inner(pc)->failedreason;
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_FORWARD(Operation) \
  static PetscErrorCode PC##Operation##_MXP(PC pc, Vec b, Vec x) \
  { \
    return PC##Operation(Inner(pc), b, x); \
  }
DEFINE_FORWARD(ApplyTranspose)
DEFINE_FORWARD(ApplySymmetricLeft)
DEFINE_FORWARD(ApplySymmetricRight)

/* Eisenstat's trick gives the solver another operator for the time of the solve. */
static PetscErrorCode PCPreSolve_MXP(PC pc, KSP ksp, Vec b, Vec x)
{
  PetscFunctionBegin;
  if (pc->presolvedone == 1) PetscCall(HandDown(pc)); /* a PC that is reused is not set up, but may have new operators */
  PetscCall(PCPreSolve(Inner(pc), ksp));
  pc->mat = Inner(pc)->mat;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCPostSolve_MXP(PC pc, KSP ksp, Vec b, Vec x)
{
  PetscFunctionBegin;
  PetscCall(PCPostSolve(Inner(pc), ksp));
  pc->mat = Inner(pc)->mat;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* What programs and solvers tell a PC of any type: name, parameters, arguments */
#define FORWARDED(X) \
  X(PCSetReusePreconditioner, (PC pc, PetscBool reuse), reuse) \
  X(PCSetCoordinates, (PC pc, PetscInt dimension, PetscInt count, PetscReal points[]), dimension, count, points) \
  X(PCFieldSplitSetIS, (PC pc, const char name[], IS rows), name, rows) \
  X(PCFieldSplitSetFields, (PC pc, const char name[], PetscInt count, const PetscInt rows[], const PetscInt columns[]), name, count, rows, columns)
#define DEFINE_METHOD(Name, parameters, ...) \
  static PetscErrorCode Name##_MXP parameters \
  { \
    PetscFunctionBegin; \
    PetscCall(HandDown(pc)); \
    PetscCall(Name(Inner(pc), __VA_ARGS__)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
FORWARDED(DEFINE_METHOD)

static PetscErrorCode PCPreSolveChangeRHS_MXP(PC pc, PetscBool *changes)
{
  PetscFunctionBegin;
  PetscTryMethod(Inner(pc), "PCPreSolveChangeRHS_C", (PC, PetscBool *), (Inner(pc), changes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Compose(PC pc, PetscBool present)
{
  PetscFunctionBegin;
#define COMPOSE(Name, ...) PetscCall(PetscObjectComposeFunction((PetscObject)pc, #Name "_C", present ? Name##_MXP : NULL));
  FORWARDED(COMPOSE)
  COMPOSE(PCPreSolveChangeRHS, )
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetInnerFromOptions(PetscObject inner, PetscOptionItems PetscOptionsObject, PetscCtx unused)
{
  return PCMXPSetFromOptions((PC)inner, PetscOptionsObject);
}

static PetscErrorCode PCSetFromOptions_MXP(PC pc, PetscOptionItems PetscOptionsObject)
{
  PetscFunctionBegin;
  PetscCall(PCMXPSetFromOptions(pc, PetscOptionsObject));
  PetscCall(HandDown(pc));
  PetscCall(PCSetFromOptions(Inner(pc)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCView_MXP(PC pc, PetscViewer viewer)
{
  PetscBool ascii;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompare((PetscObject)viewer, PETSCVIEWERASCII, &ascii));
  if (ascii) PetscCall(PCMXPView(Inner(pc), viewer));
  PetscCall(PCView(Inner(pc), viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCReset_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(PCMXPReset(Inner(pc)));
  PetscCall(PCReset(Inner(pc)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCDestroy_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(Compose(pc, PETSC_FALSE));
  PetscCall(PCDestroy((PC *)&pc->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*MC
  PCMXP - Stores and applies another preconditioner in low precision, under any solver and over stock AIJ matrices

  Options Database Keys:
+ -mxp_pc_type type           - the preconditioner that it wraps, all of whose options have the prefix `mxp_`
- -pc_mxp_precision p0,p1,... - the precision

  Level: beginner

  Note:
  A type that has no narrow form runs as it does in PETSc.

.seealso: `PCMXPGetPC()`, `PCMXPSetPrecisions()`, `PCMXPGetInfo()`
M*/
static PetscErrorCode PCCreate_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(PCCreate(PetscObjectComm((PetscObject)pc), (PC *)&pc->data));
  PetscCall(PetscObjectIncrementTabLevel((PetscObject)Inner(pc), (PetscObject)pc, 1));
  PetscCall(PetscObjectAddOptionsHandler((PetscObject)Inner(pc), SetInnerFromOptions, NULL, NULL));
  PetscCall(HandDown(pc));
  PetscCall(Compose(pc, PETSC_TRUE));
  pc->ops->presolve            = PCPreSolve_MXP;
  pc->ops->postsolve           = PCPostSolve_MXP;
  pc->ops->setup               = PCSetUp_MXP;
  pc->ops->setuponblocks       = PCSetUpOnBlocks_MXP;
  pc->ops->apply               = PCApply_MXP;
  pc->ops->applytranspose      = PCApplyTranspose_MXP;
  pc->ops->applysymmetricleft  = PCApplySymmetricLeft_MXP;
  pc->ops->applysymmetricright = PCApplySymmetricRight_MXP;
  pc->ops->setfromoptions      = PCSetFromOptions_MXP;
  pc->ops->view                = PCView_MXP;
  pc->ops->reset               = PCReset_MXP;
  pc->ops->destroy             = PCDestroy_MXP;
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCMXPRegisterType(void)
{
  return PCRegister(PCMXP, PCCreate_MXP);
}

/*@
  PCMXPGetPC - Gets the preconditioner that `PCMXP` wraps

  Not Collective

  Input Parameter:
. pc - a preconditioner of type `PCMXP`

  Output Parameter:
. inner - the one that it wraps, which belongs to it

  Level: beginner

.seealso: `PCMXP`, `PCMXPSetPrecisions()`
@*/
PetscErrorCode PCMXPGetPC(PC pc, PC *inner)
{
  PetscFunctionBegin;
  PetscValidHeaderSpecific(pc, PC_CLASSID, 1);
  PetscAssertPointer(inner, 2);
  PetscCheck(MxpIsType(pc, PCMXP), PetscObjectComm((PetscObject)pc), PETSC_ERR_ARG_WRONG, "Only a PC of type " PCMXP " wraps another. Call PCSetType() first");
  *inner = Inner(pc);
  PetscFunctionReturn(PETSC_SUCCESS);
}
