/* The polynomials of Chebyshev and Richardson smoothers. */
#include "multigrid.h"
#include "pc.h"

/* PETSc has no getters for these, and does not install their headers. They are the beginnings of the data of its two types. */
typedef struct {
  PetscReal low, high;
} Interval;

typedef struct {
  Interval named, estimated, fromGAMG;
  MXP_CHEBYSHEV_COEFFICIENTS
  KSP              estimator;
  PetscReal        transform[2][2];
  PetscInt         steps;
  PetscBool        noisy;
  KSPChebyshevKind kind;
} Chebyshev;

typedef struct {
  PetscReal scale;
  PetscBool adaptive;
} Richardson;

/* Whether a solver that is set up only applies such a polynomial, unseen by the program */
PetscErrorCode MxpSmootherIsKnown(KSP ksp, PetscBool *known)
{
  const PetscBool seen =
      (PetscBool)(ksp->numbermonitors || MxpViewsReason(ksp) || ksp->view || ksp->res_hist || ksp->err_hist || ksp->presolve || ksp->postsolve);

  PetscFunctionBegin;
  *known = PETSC_FALSE;
  if (seen || ksp->normtype != KSP_NORM_NONE || ksp->guess || ksp->guess_knoll || ksp->reason < 0 || ksp->max_it < 1) PetscFunctionReturn(PETSC_SUCCESS);
  if (MxpIsType(ksp, KSPRICHARDSON)) *known = (PetscBool)(!((const Richardson *)ksp->data)->adaptive && ksp->converged == KSPConvergedSkip);
  else if (MxpIsType(ksp, KSPCHEBYSHEV)) {
    const Chebyshev *data = ksp->data;
    KSP              estimator;
    KSPChebyshevKind kind;

    PetscCall(KSPChebyshevEstEigGetKSP(ksp, &estimator));
    PetscCall(KSPChebyshevGetKind(ksp, &kind));
    PetscCheck(estimator == data->estimator && kind == MxpChebyshevKindIn(data), PETSC_COMM_SELF, PETSC_ERR_LIB,
               "This PETSc keeps Chebyshev's data in another way");
    *known = (PetscBool)(kind != KSP_CHEBYSHEV_OPT_FOURTH);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  Calls Chebyshev's own setup. Each time, that would make the noise for its estimate again, in new pinned memory on the host.
  So from the second on, it gets the same noise as a right-hand side, which the caller keeps.
*/
PetscErrorCode MxpChebyshevSetUp(KSP ksp, PetscErrorCode (*setUp)(KSP), Vec *noise)
{
  const Chebyshev *data = ksp->data;
  Mat              A    = ksp->pc->mat;
  Vec              b    = ksp->vec_rhs, *made;

  PetscFunctionBegin;
  if ((!data->estimator && data->named.high != 0) || !data->noisy || A->nullsp || ksp->setupstage == KSP_SETUP_NEW) PetscFunctionReturn(setUp(ksp));
  if (!*noise) {
    PetscCall(KSPCreateVecs(ksp, 1, &made, 0, NULL));
    *noise = made[0];
    PetscCall(PetscFree(made));
    PetscCall(KSPSetNoisy_Private(A, *noise));
  }
  PetscCall(KSPChebyshevEstEigSetUseNoisy(ksp, PETSC_FALSE));
  ksp->vec_rhs              = *noise;
  const PetscErrorCode code = setUp(ksp);
  ksp->vec_rhs              = b;
  PetscCall(KSPChebyshevEstEigSetUseNoisy(ksp, PETSC_TRUE));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether a solver is Chebyshev with plain Jacobi and bounds from GAMG, and nobody has asked how it should estimate its own */
PetscErrorCode MxpChebyshevHasGAMGBounds(KSP ksp, PetscBool *has)
{
  const Chebyshev *data = ksp->data;
  PCJacobiType     type;
  PetscBool        steps, method;

  PetscFunctionBegin;
  *has =
      (PetscBool)(MxpIsType(ksp, KSPCHEBYSHEV) && MxpIsType(ksp->pc, PCJACOBI) && ksp->pc->mat == ksp->pc->pmat && !data->estimator && data->fromGAMG.high > 0);
  if (!*has) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PCJacobiGetType(ksp->pc, &type));
  PetscCall(PetscOptionsHasName(NULL, ((PetscObject)ksp)->prefix, "-esteig_ksp_max_it", &steps));
  PetscCall(PetscOptionsHasName(NULL, ((PetscObject)ksp)->prefix, "-esteig_ksp_type", &method));
  *has = (PetscBool)(type == PC_JACOBI_DIAGONAL && !steps && !method && data->noisy);
  PetscFunctionReturn(PETSC_SUCCESS);
}

void MxpChebyshevSetGAMGBounds(KSP ksp, PetscReal low, PetscReal high)
{
  ((Chebyshev *)ksp->data)->fromGAMG = (Interval){low, high};
}

static PetscReal EndOf(Interval interval, int end)
{
  return end ? interval.high : interval.low;
}

/* Zero stands for an end that is not set. */
static PetscReal Bound(const Chebyshev *data, int end)
{
  const Interval spectrum = EndOf(data->estimated, end) != 0 ? data->estimated : data->fromGAMG;

  if (EndOf(data->named, end) != 0 || EndOf(spectrum, end) == 0) return EndOf(data->named, end);
  return data->transform[end][0] * spectrum.low + data->transform[end][1] * spectrum.high;
}

MxpStep MxpSmootherStep(KSP ksp, PetscInt step)
{
  if (MxpIsType(ksp, KSPRICHARDSON)) return (MxpStep){0, ((const Richardson *)ksp->data)->scale};

  const Chebyshev *data = ksp->data;
  const double     low = Bound(data, 0), high = Bound(data, 1), k = (double)step;
  if (MxpChebyshevKindIn(data) == KSP_CHEBYSHEV_FOURTH) return (MxpStep){step ? (2 * k - 1) / (2 * k + 3) : 0, (8 * k + 4) / (2 * k + 3) / high};

  const double radius = (high - low) / (high + low);
  double       gain   = step ? 2 : 1;
  for (PetscInt i = 0; i < step; i++) gain = 1 / (1 - radius * radius * gain / 4);
  return (MxpStep){gain - 1, 2 * gain / (high + low)};
}
