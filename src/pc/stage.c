/* What all kinds of stage share. */
#include "pc.h"

const MxpStageKind *MxpStageKindOf(PC pc)
{
  if (MxpIsType(pc, PCJACOBI) || MxpIsType(pc, PCNONE)) return &MxpDiagonalKind;
  if (MxpIsType(pc, PCPBJACOBI) || MxpIsType(pc, PCVPBJACOBI)) return &MxpBlocksKind;
  if (MxpIsType(pc, PCILU) || MxpIsType(pc, PCICC)) return PetscDefined(USE_COMPLEX) ? NULL : &MxpFactorKind;
  return MxpIsType(pc, PCMG) || MxpIsType(pc, PCGAMG) ? &MxpMultigridKind : NULL;
}

/* PETSc forms factors without fill, and Galerkin products, from its own copy of the matrix on the GPU. */
PetscErrorCode PCMXPUploadForSetUp(PC pc, MxpDevice *device)
{
  const MxpStageKind *kind     = MxpStageKindOf(pc);
  PetscInt            fill     = 0;
  PCMGGalerkinType    galerkin = PC_MG_GALERKIN_BOTH;

  PetscFunctionBegin;
  if (kind == &MxpFactorKind) PetscCall(PCFactorGetLevels(pc, &fill));
  if (kind == &MxpMultigridKind) PetscCall(PCMGGetGalerkin(pc, &galerkin));
  if (kind && !kind->cheap && !fill && galerkin != PC_MG_GALERKIN_NONE) PetscCall(MxpUploadStock(device, pc->pmat));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpStageDestroy(MxpStage *stage)
{
  PetscFunctionBegin;
  if (stage->kind && stage->data) PetscCall(stage->kind->destroy(stage));
  PetscCall(PetscFree(stage->data));
  *stage = (MxpStage){.version = stage->version};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Follows a PC that is set up. If nothing has changed, this costs little. */
PetscErrorCode MxpStageUpdate(MxpStage *stage, PC pc, MxpDevice *device, const MxpWish *wish)
{
  const MxpStageKind *kind = MxpStageKindOf(pc);

  PetscFunctionBegin;
  if (stage->kind != kind || stage->device != device) PetscCall(MxpStageDestroy(stage));
  stage->kind     = kind;
  stage->pc       = pc;
  stage->device   = device;
  stage->obstacle = kind ? NULL : "this type has no narrow form";
  if (!kind) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscIntCast(MxpLength(pc->pmat->rmap), &stage->length));

  const PetscErrorCode code = kind->update(stage, wish);
  if (code) PetscCall(MxpStageDestroy(stage));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For a stage of one level: whether PETSc has set the PC up again, or another precision is wanted, since the last call */
PetscErrorCode MxpStageIsStale(MxpStage *stage, int variant, MXPPrecision precision, PetscBool *stale)
{
  const MxpSetup now = {((PetscObject)stage->pc)->id, MxpPreparedFrom(stage->pc), variant, precision}, *old = &stage->setup;
  PetscBool      same;

  PetscFunctionBegin;
  PetscCall(MatStateCompare(now.matrix, old->matrix, &same));
  *stale         = (PetscBool)(!same || now.id != old->id || now.variant != old->variant || now.precision != old->precision);
  stage->setup   = now;
  stage->values  = precision;
  stage->vectors = MxpVectorsFor(precision);
  stage->version += *stale;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Noise with a mean, which has both smooth and rough parts */
PetscErrorCode MxpStageFillNoise(const MxpStage *stage, Vec b)
{
  MxpOperand operand;

  PetscFunctionBegin;
  PetscCall(MxpOperandGet(stage->device, b, MXP_WRITES, &operand));
  MxpLaunch(stage->device, Noise, &(MxpNoiseArgs){operand.array.data, (int64_t)MXP_PARTS * b->map->rstart}, stage->length);
  PetscCall(MxpOperandRestore(&operand));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Level 0 is the finest. */
MXPPrecision MxpWishFor(const MxpWish *wish, PetscInt level, MXPPrecision automatic)
{
  MXPPrecision precision = wish->count ? wish->level[PetscMin(level, wish->count - 1)] : MXP_PRECISION_AUTO;

  if (precision == MXP_PRECISION_AUTO) precision = automatic;
  return MxpBits(precision) < MxpBits(wish->least) ? wish->least : precision;
}
