/* Applies the stage of a PC, and tries its precision against its exact values before a solver relies on it. */
#include "pc.h"

/* The error that rounding may leave in the result, in the matrix's energy norm: one that costs no iterations, and one that still lets them converge */
#define AUTO_ERROR  0.01
#define NAMED_ERROR 0.3

PetscErrorCode PCMXPApplyToArrays(PC_MXP *mxp, MxpMode mode, MxpArray b, double scale, MxpArray x)
{
  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_PCApply, mxp->stage.pc, 0, 0, 0));
  PetscCall(MxpStageApply(&mxp->stage, mode, b, scale, x));
  PetscCall(PetscLogEventEnd(MXP_PCApply, mxp->stage.pc, 0, 0, 0));
  mxp->applications++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ApplyNarrow(PC_MXP *mxp, MxpArray b, MxpArray x)
{
  const MxpStage *stage  = &mxp->stage;
  MxpDevice      *device = stage->device;
  MxpMeasures     measures;

  PetscFunctionBegin;
  PetscCall(MxpReserve(device, (size_t)stage->length * sizeof(float), &mxp->in));
  PetscCall(MxpReserve(device, (size_t)stage->length * sizeof(float), &mxp->out));
  PetscCall(MxpMeasure(device, stage->length, b, MXP_NO_ARRAY, &measures));
  measures.max = isfinite(measures.max) ? measures.max : 0;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &measures.max, 1, MPI_DOUBLE, MPI_MAX, PetscObjectComm((PetscObject)stage->pc)));

  const double   unit = MxpPowerOfTwo(measures.max, -48);
  const MxpArray in = {mxp->in.data, MXP_PRECISION_SINGLE}, out = {mxp->out.data, MXP_PRECISION_SINGLE};
  PetscCall(MxpScaleCopy(device, stage->length, 1 / unit, b, in));
  PetscCall(PCMXPApplyToArrays(mxp, MXP_NARROW, in, 1 / mxp->unit, out));
  PetscCall(MxpScaleCopy(device, stage->length, unit * mxp->unit, out, x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On vectors in fp64 */
PetscErrorCode PCMXPApplyToVecs(PC_MXP *mxp, MxpMode mode, Vec b, Vec x)
{
  MxpOperand in, out;

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(mxp->stage.device, b, MXP_READS, &in));
  PetscCall(MxpOperandGet(mxp->stage.device, x, MXP_WRITES, &out));
  if (MxpStageVectors(&mxp->stage, mode) == MXP_PRECISION_SINGLE) PetscCall(ApplyNarrow(mxp, in.array, out.array));
  else PetscCall(PCMXPApplyToArrays(mxp, mode == MXP_NARROW ? MXP_LINEAR : mode, in.array, 1, out.array));
  PetscCall(MxpOperandRestore(&in));
  PetscCall(MxpOperandRestore(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Energy(Mat A, Vec x, Vec work, PetscReal *energy)
{
  PetscScalar dot;

  PetscFunctionBegin;
  PetscCall(MatMult(A, x, work));
  PetscCall(VecDot(x, work, &dot));
  *energy = PetscAbsScalar(dot);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Finds the unit, and the relative error of the narrow result. */
static PetscErrorCode Try(PC_MXP *mxp, double *error)
{
  const MxpStage *stage = &mxp->stage;
  Mat             A     = stage->pc->pmat;
  MatNullSpace    space = stage->pc->mat->transnullsp ? stage->pc->mat->transnullsp : stage->pc->mat->nullsp;
  Mat_MXP        *ours;
  Vec             b, exact, narrow;
  PetscReal       largest, energy = 0, lost = 0, size, moved;

  PetscFunctionBegin;
  *error = 0;
  PetscCall(MatMXPQuery(A, &ours));
  if (ours && ours->home->separate) PetscCall(MatMXPRefresh(A, ours)); /* now, rather than after preparing for products from unpacked values */
  PetscCall(MatCreateVecs(A, &exact, &b));
  PetscCall(MxpStageFillNoise(stage, b));
  if (space) PetscCall(MatNullSpaceRemove(space, b));
  PetscCall(PCMXPApplyToVecs(mxp, MXP_EXACT, b, exact));
  PetscCall(VecNorm(exact, NORM_INFINITY, &largest));
  mxp->unit = MxpPowerOfTwo(largest, 0);
  if (stage->values != MXP_PRECISION_DOUBLE) {
    PetscCall(VecDuplicate(exact, &narrow));
    PetscCall(PCMXPApplyToVecs(mxp, MXP_NARROW, b, narrow));
    PetscCall(VecAXPY(narrow, -1, exact));
    PetscCall(Energy(A, exact, b, &energy));
    PetscCall(Energy(A, narrow, b, &lost));
    PetscCall(VecNorm(exact, NORM_1, &size));
    PetscCall(VecNorm(narrow, NORM_1, &moved));
    PetscCall(VecDestroy(&narrow));
    /* A singular coarse problem can blow rounding errors up along the null space, where they have no energy. */
    *error = moved > NAMED_ERROR * size ? moved / size : sqrt(lost / energy);
    PetscCall(PetscInfo(stage->pc, "Rounding to %s changes the preconditioner's result by %g\n", MXPPrecisions[stage->values], *error));
  }
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&exact));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One step up from what the stage holds. It takes effect in PCMXPPrepare(). */
PetscErrorCode PCMXPWiden(PC_MXP *mxp, const char *reason)
{
  PetscFunctionBegin;
  if (mxp->stage.values == MXP_PRECISION_DOUBLE) PetscFunctionReturn(PETSC_SUCCESS);
  mxp->floor       = mxp->stage.values == MXP_PRECISION_SINGLE || mxp->floor == MXP_PRECISION_SINGLE ? MXP_PRECISION_DOUBLE : MXP_PRECISION_SINGLE;
  mxp->floorReason = reason;
  PetscCall(PetscInfo(mxp->stage.pc, "Going on with the preconditioner in at least %s, because %s\n", MXPPrecisions[mxp->floor], reason));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Brings the stage up to date with the PC and the wish, in the narrowest precision that passes. */
PetscErrorCode PCMXPPrepare(PC_MXP *mxp, PC pc, MxpDevice *device)
{
  MxpStage *stage = &mxp->stage;

  PetscFunctionBegin;
  mxp->prepared = MxpPreparedFrom(pc);
  for (;;) {
    const MXPPrecision before = stage->values;
    double             error;

    if (mxp->floor != MXP_PRECISION_AUTO && MxpBits(mxp->floor) > MxpBits(mxp->wish.least)) {
      mxp->wish.least = mxp->floor;
      mxp->why        = mxp->floorReason;
    }
    PetscCall(MxpStageUpdate(stage, pc, device, &mxp->wish));
    if (stage->obstacle) PetscFunctionReturn(PETSC_SUCCESS);

    PetscBool untried = (PetscBool)(mxp->tested != stage->version || stage->values != before);
    PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &untried, 1, MPI_C_BOOL, MPI_LOR, PetscObjectComm((PetscObject)pc)));
    if (!untried) PetscFunctionReturn(PETSC_SUCCESS);
    PetscCall(Try(mxp, &error));
    mxp->tested = stage->version;
    if (error <= (mxp->wish.count ? NAMED_ERROR : AUTO_ERROR)) PetscFunctionReturn(PETSC_SUCCESS);
    PetscCall(PCMXPWiden(mxp, "a narrower precision changed its result too much in a trial"));
  }
}
