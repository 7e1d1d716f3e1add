/*
  GMRES and flexible GMRES on a narrow basis, with the answer of fp64.

  Each cycle starts from the true residual and adds to x in fp64, so restarts refine away what rounding left. A cycle also
  ends when it has come down to its own rounding errors. Convergence is only accepted on the residual that follows.
*/
#include "gmres.h"

#define EFFICIENT 0.5  /* of the digits that a cycle promised, the true residual must gain so many */
#define SLIGHT    1e-3 /* a loss of fewer digits is no reason to widen */

typedef enum {
  FULL,
  CLAIMED,   /* the test has accepted the residual of the recurrence */
  EXHAUSTED, /* the precision can take the residual no lower */
  BROKEN,
  FINISHED /* the solve has ended without a claim */
} Ending;

/* About how far the true residual is from that of the recurrence */
static double Noise(const MxpGMRES *g, double start)
{
  const KSP_MXP *mxp = g->system->mxp;

  if (g->precision == MXP_PRECISION_DOUBLE) return 0;
  return MxpRoundoff(g->precision) * MxpArnoldiSpread(&g->arnoldi) + fmax(MxpRoundoff(g->precision), MxpRoundoff(mxp->rounded)) * start;
}

static PetscErrorCode Cycle(MxpGMRES *g, PetscReal start, Ending *ending)
{
  MxpSystem  *s    = g->system;
  KSP         ksp  = s->ksp;
  MxpArnoldi *a    = &g->arnoldi;
  double      rest = 0;

  PetscFunctionBegin;
  PetscCall(MxpGMRESStart(g, start));
  for (;;) {
    PetscCall(MxpGMRESProject(g, &rest));
    *ending = BROKEN;
    if (!MxpArnoldiAppend(a, rest)) break;
    ksp->its++;
    if (MxpSystemIsNarrow(s)) s->mxp->info.narrowIterations++;

    const PetscReal norm = MxpArnoldiResidual(a);
    PetscCall(MxpSystemTest(s, norm));
    if (MxpIsClaim(ksp->reason) && s->claim.reason && norm > MXP_OVERSHOOT * start && ksp->its < ksp->max_it) ksp->reason = KSP_CONVERGED_ITERATING;
    if (!ksp->reason && ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
    *ending = MxpIsClaim(ksp->reason) ? CLAIMED : ksp->reason ? FINISHED : a->size == a->room ? FULL : EXHAUSTED;
    if (*ending != EXHAUSTED || norm <= Noise(g, start)) break;
    PetscCall(MxpSystemMonitor(s, norm));
    PetscCall(MxpGMRESExtend(g, rest));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* What a cycle says against a narrow precision, or NULL */
static const char *FindTrouble(const MxpGMRES *g, Ending ending, double start, double promised, double norm)
{
  if (ending == BROKEN) return "the iteration broke down in a narrower precision";
  if (!(log10(norm / start) <= EFFICIENT * log10(fmax(promised / start, 1e-4)) + SLIGHT))
    return "the true residual stopped following the iteration in a narrower precision";
  if (ending == EXHAUSTED && norm > cbrt(fmax(MxpRoundoff(g->precision), MxpRoundoff(g->system->mxp->rounded))) * start)
    return "a cycle in a narrower precision could gain too little";
  return NULL;
}

/* Judges a cycle by the true residual, and chooses the precision of the next. */
static PetscErrorCode Restart(MxpGMRES *g, Ending ending, PetscReal promised, PetscReal *norm)
{
  MxpSystem               *s      = g->system;
  KSP                      ksp    = s->ksp;
  KSP_MXP                 *mxp    = s->mxp;
  const KSPConvergedReason claim  = ksp->reason;
  const PetscReal          start  = *norm;
  const PetscBool          narrow = MxpSystemIsNarrow(s);

  PetscFunctionBegin;
  ksp->reason = KSP_CONVERGED_ITERATING;
  mxp->info.replacements++;
  PetscCall(MxpGMRESResidual(g, PETSC_FALSE, norm));
  PetscCall(PetscInfo(ksp, "Iteration %" PetscInt_FMT ": true residual norm %g, for %g\n", ksp->its, (double)*norm, (double)promised));
  const char *trouble = narrow ? FindTrouble(g, ending, start, promised, *norm) : NULL;
  if (narrow && !(*norm <= 2 * s->first)) {
    PetscCall(MxpSystemRewind(s));
    PetscCall(MxpGMRESResidual(g, PETSC_TRUE, norm));
  }
  PetscCall(MxpSystemMonitor(s, *norm));
  PetscCall(MxpSystemTest(s, *norm));
  if (ksp->reason) PetscFunctionReturn(PETSC_SUCCESS);

  if (ending == EXHAUSTED || (narrow && ending == CLAIMED)) s->lags = PETSC_TRUE;
  if (trouble) PetscCall(MxpSystemWiden(s, trouble));
  else if (!narrow && (ending == BROKEN || !isfinite(*norm) || (ending == CLAIMED && MxpClaimFails(&s->claim, claim, *norm))))
    ksp->reason = KSP_DIVERGED_BREAKDOWN;
  else if (ending == FULL && mxp->foreign && !mxp->restarts) {
    mxp->restarts = PETSC_TRUE;
    PetscCall(MxpSystemReconsider(s));
  }
  if (ksp->its >= ksp->max_it) ksp->reason = KSP_DIVERGED_ITS;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Iterate(MxpSystem *s)
{
  KSP       ksp = s->ksp;
  PetscInt  restart;
  PetscReal norm;
  Ending    ending = FULL;

  PetscFunctionBegin;
  if (!s->data) PetscCall(PetscCalloc(sizeof(MxpGMRES), &s->data));

  MxpGMRES *g     = s->data;
  g->system       = s;
  g->arnoldi.size = 0;
  PetscCall(PetscObjectTypeCompare((PetscObject)ksp, KSPFGMRES, &g->flexible));
  PetscCall(KSPGMRESGetRestart(ksp, &restart));
  PetscCall(MxpGMRESReserve(g, PetscMin(restart, ksp->max_it)));
  PetscCall(MxpGMRESResidual(g, PETSC_TRUE, &norm));
  if (!isfinite(norm) || norm == 0) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpSystemMonitor(s, norm));
  PetscCall(MxpSystemTest(s, norm));
  s->lags = (PetscBool)(MxpBytes(s->mxp->info.vectors) < sizeof(float) || MxpBytes(s->mxp->rounded) < sizeof(float) || s->mat->bits);
  while (!ksp->reason && norm != 0) {
    PetscCall(Cycle(g, norm, &ending));

    const PetscReal promised = MxpArnoldiResidual(&g->arnoldi);
    PetscCall(MxpGMRESAddSolution(g, NULL));
    g->arnoldi.size = 0;
    PetscCall(ending == FINISHED ? MxpSystemMonitor(s, promised) : Restart(g, ending, promised, &norm));
  }
  if (!ksp->reason) ksp->reason = KSP_CONVERGED_ATOL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AddToSolution(MxpSystem *s, Vec v)
{
  return MxpGMRESAddSolution(s->data, v);
}

static PetscErrorCode Destroy(MxpSystem *s)
{
  PetscFunctionBegin;
  PetscCall(MxpGMRESReserve(s->data, 0));
  PetscCall(PetscFree(s->data));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const MxpMethod MxpGMRESMethod = {PETSC_TRUE, Iterate, Destroy, AddToSolution};
