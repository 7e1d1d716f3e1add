/* The state, options, setters and view that the plugin adds to a PC. */
#include "pc.h"

#define PC_MXP_KEY "PC_MXP"

PetscErrorCode PCMXPFindState(PC pc, PC_MXP **mxp)
{
  return PetscObjectContainerQuery((PetscObject)pc, PC_MXP_KEY, mxp);
}

static PetscErrorCode Clear(PC_MXP *mxp)
{
  PetscFunctionBegin;
  PetscCall(MxpStageDestroy(&mxp->stage));
  PetscCall(MxpRelease(&mxp->in));
  PetscCall(MxpRelease(&mxp->out));
  mxp->floor = MXP_PRECISION_AUTO;
  mxp->why   = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyState(PetscCtxRt context)
{
  PC_MXP *mxp = *(PC_MXP **)context;

  PetscFunctionBegin;
  PetscCall(Clear(mxp));
  PetscCall(MxpDebtForget(&mxp->debt));
  PetscCall(PetscFree(mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCMXPGetState(PC pc, PC_MXP **mxp)
{
  PetscFunctionBegin;
  PetscCall(PCMXPFindState(pc, mxp));
  if (!*mxp) {
    PetscCall(PetscNew(mxp));
    PetscCall(PetscObjectContainerCompose((PetscObject)pc, PC_MXP_KEY, *mxp, DestroyState));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A solver that only borrows the PC, during another's solve, does not reset it. */
PetscErrorCode PCMXPReset(PC pc)
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(PCMXPFindState(pc, &mxp));
  if (mxp && !mxp->lease) PetscCall(Clear(mxp));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCMXPSetFromOptions(PC pc, PetscOptionItems PetscOptionsObject)
{
  char          *words[PETSC_MG_MAXLEVELS];
  MXPPrecision   precisions[PETSC_MG_MAXLEVELS];
  PetscInt       count = PETSC_MG_MAXLEVELS;
  PetscBool      set;
  PetscErrorCode code = PETSC_SUCCESS;

  PetscFunctionBegin;
  PetscCall(PetscOptionsStringArray("-pc_mxp_precision", "Precision inside the preconditioner; a list goes by level, from the finest", "PCMXPSetPrecisions",
                                    words, &count, &set));
  if (!set) PetscFunctionReturn(PETSC_SUCCESS);
  for (PetscInt i = 0; i < count; i++) {
    if (!code) code = MxpParsePrecision("-pc_mxp_precision", words[i], &precisions[i]);
    PetscCall(PetscFree(words[i]));
  }
  PetscCall(code);
  PetscCall(PCMXPSetPrecisions(pc, count, precisions));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On an ASCII viewer. It prints nothing for a PC that no solver has considered. */
PetscErrorCode PCMXPView(PC pc, PetscViewer viewer)
{
  PC_MXP   *mxp;
  PCMXPInfo info;

  PetscFunctionBegin;
  PetscCall(PCMXPFindState(pc, &mxp));
  if (!mxp || !MxpStageKindOf(pc) || !(mxp->why || (mxp->named.count && MxpStageKindOf(pc) == &MxpDiagonalKind))) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PCMXPGetInfo(pc, &info));
  if (info.fused)
    PetscCall(PetscViewerASCIIPrintf(viewer, "mxp: the preconditioner is held in %s, in %.2f MiB\n", MXPPrecisions[info.precision], info.bytes / 0x1p20));
  else PetscCall(PetscViewerASCIIPrintf(viewer, "mxp: the preconditioner is PETSc's own\n"));
  PetscCall(PetscViewerASCIIPrintf(viewer, "  because %s\n", info.why));
  if (info.fused && mxp->stage.kind->view) PetscCall(mxp->stage.kind->view(&mxp->stage, viewer));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  PCMXPSetPrecisions - Sets the precision in which a preconditioner is stored and applied

  Logically Collective

  Input Parameters:
+ pc         - the preconditioner
. count      - the number of precisions
- precisions - one for each multigrid level, from the finest. The last also stands for any further levels.

  Options Database Key:
. -pc_mxp_precision p0,p1,... - each of auto, double, single, half or bfloat16

  Level: beginner

  Notes:
  The setting also holds for the preconditioners of blocks and splits that are applied once, unless they have their own.

  The preconditioner moves to a wider precision if it must, and stays there until this setting changes or `KSPReset()` is called.

.seealso: `PCMXPGetPrecisions()`, `PCMXPGetInfo()`, `PCMXP`, `KSPMXPSetPrecision()`
@*/
PetscErrorCode PCMXPSetPrecisions(PC pc, PetscInt count, const MXPPrecision precisions[])
{
  MxpWish wish = {0};
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(pc, PC_CLASSID, 1);
  PetscValidLogicalCollectiveInt(pc, count, 2);
  PetscCheck(count >= 1 && count <= PETSC_MG_MAXLEVELS, PetscObjectComm((PetscObject)pc), PETSC_ERR_ARG_OUTOFRANGE,
             "A preconditioner takes 1 to %d precisions, and %" PetscInt_FMT " were given", PETSC_MG_MAXLEVELS, count);
  PetscAssertPointer(precisions, 3);
  for (PetscInt i = 0; i < count; i++) {
    PetscCall(MxpCheckPrecision((PetscObject)pc, precisions[i]));
    wish.level[i] = precisions[i];
    if (precisions[i] != MXP_PRECISION_AUTO) wish.count = count;
  }
  PetscCall(PCMXPGetState(pc, &mxp));
  if (wish.count != mxp->named.count || memcmp(wish.level, mxp->named.level, sizeof(wish.level)) != 0) mxp->floor = MXP_PRECISION_AUTO;
  mxp->named = wish;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  PCMXPGetPrecisions - Gets the precisions that were set with `PCMXPSetPrecisions()`

  Not Collective

  Input Parameter:
. pc - the preconditioner

  Output Parameters:
+ count      - their number
- precisions - the precisions, which belong to the preconditioner

  Level: beginner

.seealso: `PCMXPSetPrecisions()`, `PCMXPGetInfo()`
@*/
PetscErrorCode PCMXPGetPrecisions(PC pc, PetscInt *count, const MXPPrecision *precisions[])
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(pc, PC_CLASSID, 1);
  PetscAssertPointer(count, 2);
  PetscAssertPointer(precisions, 3);
  PetscCall(PCMXPGetState(pc, &mxp));
  *count      = PetscMax(mxp->named.count, 1);
  *precisions = mxp->named.level;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  PCMXPGetInfo - Gets how a preconditioner was held in the last solve

  Collective

  Input Parameter:
. pc - the preconditioner. `PCMXP` answers for the one that it wraps. Blocks and splits must be asked themselves.

  Output Parameter:
. info - the information

  Level: intermediate

.seealso: `PCMXPInfo`, `PCMXPSetPrecisions()`
@*/
PetscErrorCode PCMXPGetInfo(PC pc, PCMXPInfo *info)
{
  PC_MXP *mxp;

  PetscFunctionBegin;
  PetscValidHeaderSpecific(pc, PC_CLASSID, 1);
  PetscAssertPointer(info, 2);
  while (MxpIsType(pc, PCMXP)) PetscCall(PCMXPGetPC(pc, &pc));
  PetscCall(PCMXPGetState(pc, &mxp));
  *info     = (PCMXPInfo){.precision = MXP_PRECISION_DOUBLE, .applications = mxp->applications};
  info->why = mxp->why && MxpStageKindOf(pc) ? mxp->why : "it has no narrow form, or has not been used with the plugin's types";
  if (MxpStageKindOf(pc) == &MxpDiagonalKind) info->why = "only fused loops and smoothers hold a diagonal, in the precision of their vectors";
  if (!mxp->stage.kind || mxp->stage.kind != MxpStageKindOf(pc) || mxp->stage.obstacle) PetscFunctionReturn(PETSC_SUCCESS);
  info->fused     = PETSC_TRUE;
  info->precision = mxp->stage.values;
  info->bytes     = (PetscReal)mxp->stage.bytes;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &info->bytes, 1, MPIU_REAL, MPIU_SUM, PetscObjectComm((PetscObject)pc)));
  PetscFunctionReturn(PETSC_SUCCESS);
}
