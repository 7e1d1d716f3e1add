#include "norm.h"

/* By kind, and then by whether it is of the normal equations */
static const char *const names[][2] = {
    [NORM_PLAIN]          = {"unpreconditioned", "normal-equations"},
    [NORM_PRECONDITIONED] = {"preconditioned", "preconditioned normal-equations"},
    [NORM_NATURAL]        = {"natural", "natural normal-equations"},
    [NORM_SPLIT]          = {"split-preconditioned"},
    [NORM_CR]             = {"natural"},
    [NORM_GCR]            = {"natural"},
};

/* s and z are host vectors, and the preconditioner may be on a GPU. */
static PetscErrorCode Precondition(const Norm *norm, Vec s, Vec z)
{
  Mat P;
  Vec in, out;

  PetscFunctionBeginUser;
  PetscCall(PCGetOperators(norm->pc, NULL, &P));
  PetscCall(MatCreateVecs(P, &out, &in));
  PetscCall(VecCopy(s, in));
  if (norm->twice) {
    PetscBool transposes;

    PetscCall(PCApplyTransposeExists(norm->pc, &transposes));
    PetscCall((transposes ? PCApplyTranspose : PCApply)(norm->pc, in, out));
    PetscCall(VecCopy(out, in));
  }
  PetscCall((norm->kind == NORM_SPLIT ? PCApplySymmetricLeft : PCApply)(norm->pc, in, out));
  PetscCall(VecCopy(out, z));
  PetscCall(VecDestroy(&in));
  PetscCall(VecDestroy(&out));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode NormOf(const Norm *norm, Vec r, PetscReal *value)
{
  Vec s, z, w;

  PetscFunctionBeginUser;
  PetscCall(VecNorm(r, NORM_2, value));
  if ((norm->kind == NORM_PLAIN && !norm->normal) || !isfinite(*value)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatCreateVecs(norm->A, &s, NULL));
  PetscCall(VecDuplicate(s, &z));
  PetscCall(VecDuplicate(s, &w));
  PetscCall(norm->normal ? (norm->twice ? MatMultTranspose : MatMultHermitianTranspose)(norm->A, r, s) : VecCopy(r, s));
  PetscCall(norm->kind == NORM_PLAIN ? VecCopy(s, z) : Precondition(norm, s, z));
  if (norm->kind == NORM_PLAIN || norm->kind == NORM_PRECONDITIONED || norm->kind == NORM_SPLIT) PetscCall(VecNorm(z, NORM_2, value));
  else {
    PetscScalar dot;

    PetscCall(norm->kind == NORM_NATURAL ? VecCopy(z, w) : MatMult(norm->A, z, w));
    PetscCall(VecDot(norm->kind == NORM_CR ? z : s, w, &dot));
    *value = sqrt(PetscAbsScalar(dot));
  }
  PetscCall(VecDestroy(&s));
  PetscCall(VecDestroy(&z));
  PetscCall(VecDestroy(&w));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool Is(KSP ksp, KSPType type)
{
  PetscBool same;

  PetscCallAbort(PETSC_COMM_WORLD, PetscObjectTypeCompare((PetscObject)ksp, type, &same));
  return same;
}

static PetscErrorCode FindKind(KSP ksp, PetscBool leastSquares, Norm *norm)
{
  KSPNormType type;
  PCSide      side;
  PetscBool   identity, transforms;

  PetscFunctionBeginUser;
  PetscCall(KSPGetNormType(ksp, &type));
  PetscCall(KSPGetPCSide(ksp, &side));
  PetscCall(PetscObjectTypeCompare((PetscObject)norm->pc, PCNONE, &identity));
  PetscCall(PetscObjectTypeCompare((PetscObject)norm->pc, PCEISENSTAT, &transforms));
  norm->twice  = Is(ksp, KSPCGNE);
  norm->normal = (PetscBool)(leastSquares || norm->twice || Is(ksp, KSPCGLS));
  if (transforms || Is(ksp, KSPQCG)) norm->checkable = PETSC_FALSE; /* QCG solves for -b */
  else if (leastSquares) norm->kind = identity ? NORM_PLAIN : NORM_NATURAL;
  else if (type == KSP_NORM_PRECONDITIONED && !Is(ksp, KSPFBCGSR) && !Is(ksp, KSPTSIRM)) {
    norm->kind = side == PC_SYMMETRIC ? NORM_SPLIT : Is(ksp, KSPMINRES) || Is(ksp, KSPSYMMLQ) ? NORM_NATURAL : NORM_PRECONDITIONED;
  } else if (type == KSP_NORM_NATURAL) {
    if (Is(ksp, KSPCGS)) norm->checkable = PETSC_FALSE; /* it tests the product of r with the first residual */
    else norm->kind = Is(ksp, KSPCR) ? NORM_CR : Is(ksp, KSPPIPEGCR) ? NORM_GCR : NORM_NATURAL;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Follows KSPConvergedDefault() from a zero guess, and KSPLSQRConvergedDefault(). With no working preconditioner, the norm is the plain one. */
PetscErrorCode NormFind(const System *system, KSP stock, PetscBool pcWorks, KSPConvergedReason reason, Vec x, Vec r, Norm *norm)
{
  const PetscBool leastSquares = (PetscBool)(reason == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS || reason == KSP_CONVERGED_ATOL_NORMAL_EQUATIONS);
  PetscReal       relative, absolute;

  PetscFunctionBeginUser;
  *norm = (Norm){.kind = NORM_PLAIN, .checkable = PETSC_TRUE, .A = system->A};
  PetscCall(KSPGetPC(stock, &norm->pc));
  if (pcWorks) PetscCall(FindKind(stock, leastSquares, norm));
  norm->name = names[norm->kind][norm->normal];

  /* SYMMLQ and LSQR measure b in another norm than the residual. */
  Norm first = *norm;
  if (norm->kind == NORM_NATURAL && Is(stock, KSPSYMMLQ)) first.kind = NORM_PRECONDITIONED;
  if (leastSquares) first = (Norm){.kind = NORM_PLAIN};
  PetscCall(NormOf(&first, system->b, &norm->scale));
  PetscCall(KSPGetTolerances(stock, &relative, &absolute, NULL, NULL));
  norm->tolerance = PetscMax(relative * norm->scale, absolute);
  if (leastSquares) {
    PetscReal matrix, other;

    PetscCall(MatNorm(system->A, NORM_FROBENIUS, &matrix));
    PetscCall(VecNorm(reason == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS && !MXP_LSQR_IS_OLD ? x : r, NORM_2, &other));
    if (MXP_LSQR_IS_OLD) norm->tolerance = fmax(absolute, relative * matrix * other);
    else norm->tolerance = absolute * matrix * other + (reason == KSP_CONVERGED_RTOL_NORMAL_EQUATIONS ? relative * norm->scale : 0);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
