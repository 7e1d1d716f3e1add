/* -vec_mxp_check_finite: an operation may pass on a NaN or an Inf that it was given, but not make one. */
#include "impl.h"

static const char *const made[] = {[MXP_HAS_INF] = "an Inf", [MXP_HAS_NAN] = "a NaN"};

MxpFiniteness MxpFinitenessOf(PetscInt count, const PetscScalar numbers[])
{
  const double *reals = (const double *)numbers;
  double        worst = 0;

  for (int64_t i = 0; i < (int64_t)count * MXP_PARTS; i++) worst = MxpLarger(worst, fabs(reals[i]));
  return isnan(worst) ? MXP_HAS_NAN : isinf(worst) ? MXP_HAS_INF : MXP_FINITE;
}

PetscBool VecMXPIsChecked(Vec v)
{
  const Vec_MXP *mxp;

  return (PetscBool)(!VecMXPQuery(v, &mxp) && mxp && mxp->check);
}

/* Raises worst to that of v, which is optional, and says where its worst entry is. */
static PetscErrorCode Survey(MPI_Comm comm, Vec v, MxpFiniteness *worst, PetscInt *where)
{
  MxpDevice *device;
  PetscReal  largest;

  PetscFunctionBegin;
  if (!v) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpChooseDevice(v, 0, NULL, PETSC_FALSE, &device, NULL));
  PetscCall(MxpLargest(device, comm, MXP_OF_MAGNITUDES, v, NULL, &largest, where));
  *worst = PetscMax(*worst, MxpFinitenessOf(1, &(PetscScalar){largest}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of this rank's entries. Inputs may be NULL. */
PetscErrorCode MxpCheckBegin(Vec result, PetscInt count, const Vec inputs[], MxpCheck *check)
{
  PetscFunctionBegin;
  *check = (MxpCheck){VecMXPIsChecked(result) ? result : NULL, MXP_FINITE};
  for (PetscInt i = 0; i < count; i++) PetscCall(MxpCheckInput(check, inputs[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCheckInput(MxpCheck *check, Vec input)
{
  return check->result ? Survey(PETSC_COMM_SELF, input, &check->inputs, NULL) : PETSC_SUCCESS;
}

/* So many reals on a device are inputs too. */
PetscErrorCode MxpCheckDoubles(MxpCheck *check, MxpDevice *device, int64_t length, const void *doubles)
{
  MxpMeasures measures;

  PetscFunctionBegin;
  if (!check->result || !length) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpMeasure(device, length, MxpDoubles(doubles), MXP_NO_ARRAY, &measures));
  check->inputs = PetscMax(check->inputs, MxpFinitenessOf(1, &(PetscScalar){measures.max}));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCheckEnd(const MxpCheck *check, const char operation[])
{
  MxpFiniteness found = MXP_FINITE;
  PetscInt      where = 0;
  const char   *name;

  PetscFunctionBegin;
  PetscCall(Survey(PETSC_COMM_SELF, check->result, &found, &where));
  if (found <= check->inputs) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectGetName((PetscObject)check->result, &name));
  SETERRQ(PETSC_COMM_SELF, PETSC_ERR_FP, "%s() made %s, in entry %" PetscInt_FMT " of the vector %s, of type %s", operation, made[found], where, name,
          ((PetscObject)check->result)->type_name);
}

/* Of x, some vectors y and an optional w. All ranks of comm have found the same. */
PetscErrorCode MxpCheckReduction(MPI_Comm comm, const char operation[], MxpFiniteness found, Vec x, PetscInt count, const Vec y[], Vec w)
{
  MxpFiniteness inputs = MXP_FINITE;

  PetscFunctionBegin;
  if (found == MXP_FINITE || !VecMXPIsChecked(x)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Survey(comm, x, &inputs, NULL));
  PetscCall(Survey(comm, w, &inputs, NULL));
  for (PetscInt i = 0; i < count; i++) PetscCall(Survey(comm, y[i], &inputs, NULL));
  PetscCheck(found <= inputs, comm, PETSC_ERR_FP, "%s() made %s", operation, made[found]);
  PetscFunctionReturn(PETSC_SUCCESS);
}
