/* Counts what the solves of a run were like, and tells the user at its end. */
#include "ksp.h"

enum {
  ALL,
  INVOLVED,
  FUSED,
  NARROW_LOOP,
  NARROW_PC,
  WIDENED,
  TRAITS
};

/* Of this rank's outermost solves. One has a trait if any solve within it has. */
static struct {
  PetscBool   shown;
  bool        present[TRAITS];
  long long   count[TRAITS];
  const char *why; /* the last with one of our matrices ran all in fp64 */
} tally;

PetscErrorCode MxpTallyBegin(void)
{
  PetscFunctionBegin;
  PetscCall(PetscMemzero(&tally, sizeof(tally)));
  PetscOptionsBegin(PETSC_COMM_WORLD, NULL, "Mixed-precision reports", NULL);
  PetscCall(PetscOptionsBool("-mxp_summary", "Say at exit how many solves ran in low precision", NULL, tally.shown, &tally.shown, NULL));
  PetscOptionsEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The estimates of eigenvalues in the setup of multigrid are no solves to a user. */
void MxpTallySolve(KSP ksp, const KSPMXPInfo *info, PetscBool involved, PetscBool outermost)
{
  const bool traits[TRAITS] = {true, involved, info->fused, info->narrowIterations > 0, info->preconditioner > MXP_PRECISION_DOUBLE, info->escalations > 0};
  bool      *present        = tally.present;

  if (((PetscObject)ksp)->prefix && strstr(((PetscObject)ksp)->prefix, "esteig_")) return;
  for (int i = 0; i < TRAITS; i++) present[i] |= traits[i];
  if (!outermost) return;
  if (involved && !present[NARROW_LOOP] && !present[NARROW_PC]) tally.why = info->why;
  for (int i = 0; i < TRAITS; i++) {
    tally.count[i] += present[i];
    present[i] = false;
  }
}

/* No option reaches an object that the program does not set from options, so the user must hear if the family that they asked for went unused. */
PetscErrorCode MxpTallyEnd(const MxpFamily *asked)
{
  const long long *count = tally.count;

  PetscFunctionBegin;
  if (PetscGlobalRank) PetscFunctionReturn(PETSC_SUCCESS);
  if (asked && count[ALL] && !count[INVOLVED])
    PetscCall(PetscFPrintf(
        PETSC_COMM_SELF, PETSC_STDERR,
        "WARNING! -mat_type %s was given, but no solve had a matrix of that type. It reaches AIJ matrices on which the program calls MatSetFromOptions(), and those of a DM.\n",
        asked->matType));
  if (!tally.shown) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscPrintf(PETSC_COMM_SELF,
                        "mxp: solves=%lld, with the plugin's matrices=%lld, fused=%lld, narrow vectors=%lld, narrow preconditioner=%lld, widened=%lld\n",
                        count[ALL], count[INVOLVED], count[FUSED], count[NARROW_LOOP], count[NARROW_PC], count[WIDENED]));
  if (tally.why) PetscCall(PetscPrintf(PETSC_COMM_SELF, "mxp: the last solve that ran all in double did so because %s\n", tally.why));
  PetscFunctionReturn(PETSC_SUCCESS);
}
