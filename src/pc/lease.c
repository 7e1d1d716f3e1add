/* Finds the PCs within a solver's preconditioner that have stages, and puts those in their place for one solve. */
#include <petsc/private/kspimpl.h>
#include "pc.h"

#define LONG_ON_CPU 60 /* iterations that save as much time as factoring again takes */

/* What the PCs around one hand down to it */
typedef struct {
  MxpTenant      tenant;
  const MxpWish *named;   /* the nearest setting, or NULL */
  PetscBool      wrapped; /* one of them is PCMXP */
  PetscBool      whole;
} Context;

/* The PC may have been set up again during the solve. A cheap stage would spend longer on making its vectors narrow than that saves. */
static PetscErrorCode PCApply_Stage(PC pc, Vec b, Vec x)
{
  PC_MXP   *mxp;
  PetscBool same;

  PetscFunctionBegin;
  PetscCall(PCMXPGetState(pc, &mxp));
  PetscCall(MatStateCompare(MxpPreparedFrom(pc), mxp->prepared, &same));

  const MxpMode mode = mxp->lease->mode;
  if (mode == MXP_STOCK || !same || mxp->stage.obstacle || VecMXPNarrowDevice(b) || VecMXPNarrowDevice(x)) PetscCall(mxp->stockApply(pc, b, x));
  else PetscCall(PCMXPApplyToVecs(mxp, mode == MXP_NARROW && mxp->stage.kind->cheap ? MXP_LINEAR : mode, b, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Sets the wish and its reason, and says whether a stage is wanted at all. */
static PetscErrorCode Wish(PC pc, PC_MXP *mxp, const MxpStageKind *kind, Context c, PetscBool *wanted)
{
  const MxpDevice *device = c.tenant.device;
  PetscBool        small, held, pays = PETSC_TRUE, tiny = PETSC_TRUE;

  PetscFunctionBegin;
  mxp->wish         = c.named ? *c.named : (MxpWish){0};
  mxp->wish.least   = MXP_PRECISION_BFLOAT16;
  mxp->wish.shorten = device->gpu; /* a CPU spends what it saves on converting */
  mxp->why          = c.named ? "the precision was named" : "it is the narrowest that pays and keeps the iterations";
  *wanted           = PETSC_TRUE;
  if (c.named || c.wrapped) PetscFunctionReturn(PETSC_SUCCESS);

  *wanted = PETSC_FALSE;
  PetscCall(MatStateCompare(MxpPreparedFrom(pc), mxp->stage.setup.matrix, &held));
  if (kind == &MxpFactorKind && !device->gpu && !held) {
    pays = (PetscBool)(c.tenant.iterations >= LONG_ON_CPU);
    if (pays) PetscCall(MxpFactorIsRegular(pc, c.tenant.device, &pays));
  }
  if (!pays) mxp->why = "on a CPU, only long solves on structured grids pay for narrow factors";
  else if (kind->cheap && !(c.whole && c.tenant.fuses)) mxp->why = "only CG gains from a narrow form of this type";
  else {
    PetscCall(MxpIsSmall(pc->pmat, device, &small));
    /* The fused cycle saves a GPU most of its launches, in any precision. */
    if (small && kind == &MxpMultigridKind) PetscCall(MxpHasFewerEntries(pc->pmat, device->family->native ? 0 : MXP_SMALL_ON_CPU, &tiny));
    if (small) mxp->wish.least = MXP_PRECISION_DOUBLE;
    if (small) mxp->why = "the problem is too small to gain from narrow storage";
    *wanted = (PetscBool)(!small || !tiny);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Take(MxpLease *lease, PC pc, const MxpStageKind *kind, Context c)
{
  PC_MXP   *mxp;
  PetscBool wanted, coarsened = PETSC_FALSE;

  PetscFunctionBegin;
  PetscCall(PCMXPGetState(pc, &mxp));
  if (mxp->lease) PetscFunctionReturn(PETSC_SUCCESS);
  mxp->pc = pc;
  PetscTryMethod(pc, MXP_RETREAT, (PC, PetscBool, PetscBool *), (pc, PETSC_FALSE, &coarsened));
  for (const PC_MXP *listed = lease->coarsened; listed; listed = listed->nextCoarsened) coarsened = (PetscBool)(coarsened && listed != mxp);
  if (coarsened) mxp->nextCoarsened = lease->coarsened;
  if (coarsened) lease->coarsened = mxp;
  PetscCall(Wish(pc, mxp, kind, c, &wanted));
  if (wanted) {
    /* A failed setup is PETSc's to report. */
    wanted = (PetscBool)!pc->failedreason;
    PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &wanted, 1, MPI_C_BOOL, MPI_LAND, PetscObjectComm((PetscObject)pc)));
    if (!wanted) mxp->why = "its setup failed";
  }
  PetscCall(wanted ? PCMXPPrepare(mxp, pc, c.tenant.device) : MxpStageDestroy(&mxp->stage));
  if (mxp->stage.obstacle) mxp->why = mxp->stage.obstacle;
  if (!wanted || mxp->stage.obstacle) PetscFunctionReturn(PETSC_SUCCESS);
  mxp->lease               = lease;
  mxp->next                = lease->first;
  mxp->stockApply          = pc->ops->apply;
  mxp->stockRichardson     = pc->ops->applyrichardson;
  pc->ops->apply           = PCApply_Stage;
  pc->ops->applyrichardson = NULL; /* which would iterate with PETSc's own cycle */
  lease->first             = mxp;
  lease->asked             = (PetscBool)(lease->asked || c.named || c.wrapped);
  if (c.whole) lease->whole = mxp;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool IsContainer(PC pc)
{
  return (PetscBool)(MxpIsType(pc, PCBJACOBI) || MxpIsType(pc, PCASM) || MxpIsType(pc, PCFIELDSPLIT));
}

/* The fused loops hold a diagonal themselves, and anywhere else it is not worth a stage. */
static const MxpStageKind *KindToTake(PC pc)
{
  return MxpStageKindOf(pc) == &MxpDiagonalKind ? NULL : MxpStageKindOf(pc);
}

static PetscBool MayHoldStages(PC pc, MxpTenant tenant)
{
  return (PetscBool)(MxpIsType(pc, PCMXP) || MxpIsType(pc, PCFIELDSPLIT) || (tenant.device && (KindToTake(pc) || IsContainer(pc))));
}

static PetscErrorCode Walk(MxpLease *, PC, Context);

/* NOLINTBEGIN(misc-no-recursion) */

static PetscErrorCode WalkSolver(MxpLease *lease, KSP ksp, Context c)
{
  PC       pc = ksp->pc;
  Mat_MXP *mat;

  PetscFunctionBegin;
  PetscCall(MatMXPQuery(pc->pmat, &mat));
  if (mat && !c.tenant.device) PetscCall(MatMXPGetDevice(pc->pmat, mat, &c.tenant.device));
  if (!MayHoldStages(pc, c.tenant)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(KSPSetUp(ksp));
  PetscCall(KSPSetUpOnBlocks(ksp));
  PetscCall(Walk(lease, pc, c));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode WalkContainer(MxpLease *lease, PC pc, Context c)
{
  const PetscBool          split = MxpIsType(pc, PCFIELDSPLIT);
  PCCompositeType          type  = PC_COMPOSITE_ADDITIVE;
  PCFieldSplitSchurPreType schur = PC_FIELDSPLIT_SCHUR_PRE_A11;
  KSP                     *solver;
  PetscInt                 count;

  PetscFunctionBegin;
  if (split) PetscCall(PCFieldSplitGetType(pc, &type));
  if (type == PC_COMPOSITE_GKB) PetscFunctionReturn(PETSC_SUCCESS);
  if (split) PetscCall(PCFieldSplitGetSubKSP(pc, &count, &solver));
  else PetscCall((MxpIsType(pc, PCASM) ? PCASMGetSubKSP : PCBJacobiGetSubKSP)(pc, &count, NULL, &solver));

  /* The first solver is part of the Schur complement, which must not change under a solver that iterates on it. */
  const PetscInt first = type == PC_COMPOSITE_SCHUR && !MxpIsType(solver[1], KSPPREONLY) && MxpIsType(solver[0], KSPPREONLY);
  c.whole              = PETSC_FALSE;
  /* An explicit one is not formed until the first application. */
  if (type == PC_COMPOSITE_SCHUR) PetscCall(PCFieldSplitGetSchurPre(pc, &schur, NULL));
  for (PetscInt i = first; i < (schur == PC_FIELDSPLIT_SCHUR_PRE_FULL ? 1 : count); i++) {
    PC inner = solver[i]->pc;

    /* A solver that iterates answers for its own result. So it takes its own lease, once its matrix is the plugin's. */
    if (!inner || !inner->mat) continue;
    if (MxpIsType(solver[i], KSPPREONLY)) PetscCall(WalkSolver(lease, solver[i], c));
    else if (split && c.tenant.device && !c.wrapped) PetscCall(MatMXPAdopt(inner->mat, c.tenant.device->family));
  }
  if (split) PetscCall(PetscFree(solver));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Walk(MxpLease *lease, PC pc, Context c)
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(PCMXPFindState(pc, &mxp));
  if (mxp && mxp->named.count) c.named = &mxp->named;
  if (MxpIsType(pc, PCMXP)) {
    PC inner;

    PetscCall(PCMXPGetPC(pc, &inner));
    PetscCall(PCSetUpOnBlocks(inner));
    if (!c.tenant.device) PetscCall(MxpDeviceOfMat(pc->pmat, &c.tenant.device));
    c.wrapped = PETSC_TRUE;
    PetscCall(PCMXPGetState(pc, &mxp));
    if (mxp->lease) PetscFunctionReturn(PETSC_SUCCESS);
    mxp->lease   = lease;
    mxp->next    = lease->first;
    lease->first = mxp;
    PetscCall(Walk(lease, inner, c));
  } else if (IsContainer(pc)) PetscCall(WalkContainer(lease, pc, c));
  else if (KindToTake(pc) && c.tenant.device) PetscCall(Take(lease, pc, KindToTake(pc), c));
  else if (c.wrapped) {
    PetscCall(PCMXPGetState(pc, &mxp));
    mxp->why = "this type has no narrow form";
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* NOLINTEND(misc-no-recursion) */

/* Blocks may differ from rank to rank, and the solver must decide alike on all. */
static PetscErrorCode Summarize(MxpLease *lease)
{
  int summary[] = {0, (int)lease->asked, -MxpBits(MXP_PRECISION_DOUBLE), lease->coarsened != NULL};

  PetscFunctionBegin;
  for (const PC_MXP *mxp = lease->first; mxp; mxp = mxp->next) {
    if (!mxp->stockApply) continue;
    summary[0] = 1;
    summary[2] = PetscMax(summary[2], -MxpBits(mxp->stage.values));
  }
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, summary, 4, MPI_INT, MPI_MAX, lease->comm));
  lease->active   = (PetscBool)summary[0];
  lease->asked    = (PetscBool)summary[1];
  lease->values   = MxpWithBits(-summary[2]);
  lease->retreats = (PetscBool)summary[3];
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective, on a PC that is set up. MxpLeaseEnd() must follow, even after an error. */
PetscErrorCode MxpLeaseBegin(MxpLease *lease, PC pc, MxpTenant tenant)
{
  PetscFunctionBegin;
  *lease = (MxpLease){MXP_EXACT, PetscObjectComm((PetscObject)pc)};
  if (!MayHoldStages(pc, tenant)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Walk(lease, pc, (Context){tenant, .whole = PETSC_TRUE}));
  PetscCall(Summarize(lease));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Widens the stages by so many steps, for this solve and later ones. With none, it only follows their matrices. */
PetscErrorCode MxpLeaseWiden(MxpLease *lease, int steps, const char *reason)
{
  const MxpMode mode = lease->mode;

  PetscFunctionBegin;
  lease->mode = MXP_STOCK; /* stages learn their values from PETSc's own code */
  for (PC_MXP *mxp = lease->first; mxp; mxp = mxp->next) {
    if (!mxp->stockApply) continue;
    for (int i = 0; i < steps; i++) PetscCall(PCMXPWiden(mxp, reason));
    PetscCall(PCMXPPrepare(mxp, mxp->stage.pc, mxp->stage.device));
    PetscCheck(!mxp->stage.obstacle || mxp != lease->whole, PETSC_COMM_SELF, PETSC_ERR_ARG_WRONGSTATE, "The preconditioner was changed during a solve");
  }
  lease->mode = mode;
  PetscCall(Summarize(lease));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Gives the PCs the levels that they would have in stock PETSc, for this solve and later ones. */
PetscErrorCode MxpLeaseRetreat(MxpLease *lease)
{
  PetscBool could;

  PetscFunctionBegin;
  for (const PC_MXP *mxp = lease->coarsened; mxp; mxp = mxp->nextCoarsened)
    PetscUseMethod(mxp->pc, MXP_RETREAT, (PC, PetscBool, PetscBool *), (mxp->pc, PETSC_TRUE, &could));
  lease->coarsened = NULL;
  lease->retreats  = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

void MxpLeaseEnd(MxpLease *lease)
{
  for (PC_MXP *mxp = lease->first; mxp; mxp = mxp->next) {
    if (mxp->stockApply) mxp->pc->ops->apply = mxp->stockApply;
    if (mxp->stockApply) mxp->pc->ops->applyrichardson = mxp->stockRichardson;
    mxp->stockApply = NULL;
    mxp->lease      = NULL;
  }
  *lease = (MxpLease){0};
}
