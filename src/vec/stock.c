/*
  Stock GPU vectors, alone or under ours. Most of their operations reach a vector of another type through VecGetArray(). These few
  take its GPU array without asking, or refuse it, so they are turned to the backend when they are given a narrow one or the host's.
*/
#include "impl.h"

/* Sequential, and parallel */
static struct {
  PetscErrorCode (*create)(Vec);
  struct _VecOps ops;
} stock[2];

static struct _VecOps *StockOf(Vec x)
{
  return &stock[!strncmp(((PetscObject)x)->type_name, VECMPI, strlen(VECMPI))].ops;
}

/* The first kind of GPU that PETSc supports */
static const MxpFamily *Family(void)
{
  return &MxpFamilies[MxpFamilies[MXP_CUDA].native ? MXP_CUDA : MXP_HIP];
}

/* NULL if all are of the type of x */
static PetscErrorCode FindDevice(Vec x, PetscInt count, const Vec others[], MxpDevice **device)
{
  PetscFunctionBegin;
  *device = MxpFirstNarrow(count, others);
  for (PetscInt i = 0; i < count && !*device; i++) {
    if (!MxpIsType(others[i], ((PetscObject)x)->type_name)) PetscCall(MxpDeviceGet(Family(), device));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_GUARD(operation, parameters, arguments, count, others, call) \
  static PetscErrorCode Guard_##operation parameters \
  { \
    MxpDevice *device; \
    PetscFunctionBegin; \
    PetscCall(FindDevice(x, count, others, &device)); \
    PetscCall(device ? call : StockOf(x)->operation arguments); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_GUARD(mdot, (Vec x, PetscInt n, const Vec y[], PetscScalar dots[]), (x, n, y, dots), n, y,
             MxpDots(device, "VecMDot", PetscObjectComm((PetscObject)x), PETSC_TRUE, x, n, y, NULL, dots))
DEFINE_GUARD(mdot_local, (Vec x, PetscInt n, const Vec y[], PetscScalar dots[]), (x, n, y, dots), n, y,
             MxpDots(device, "VecMDotBegin", PETSC_COMM_SELF, PETSC_TRUE, x, n, y, NULL, dots))
DEFINE_GUARD(dotnorm2, (Vec x, Vec y, PetscScalar *dot, PetscScalar *square), (x, y, dot, square), 1, &y, MxpDotNorm2(device, x, y, dot, square))
DEFINE_GUARD(swap, (Vec x, Vec y), (x, y), 1, &y, MxpSwap(device, x, y))

/* Stock marks the result as written on the GPU before it fetches y. If they are one vector, its values on the host would be lost. */
#define POINTWISE(X) X(pointwisemult) X(pointwisedivide) X(pointwisemax) X(pointwisemin) X(pointwisemaxabs)
#define DEFINE_POINTWISE(operation) \
  static PetscErrorCode Guard_##operation(Vec w, Vec x, Vec y) \
  { \
    const PetscScalar *values; \
    PetscFunctionBegin; \
    if (w == y) PetscCall(VecGetArrayReadAndMemType(y, &values, NULL)); \
    if (w == y) PetscCall(VecRestoreArrayReadAndMemType(y, &values)); \
    PetscCall(StockOf(w)->operation(w, x, y)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
POINTWISE(DEFINE_POINTWISE)

#define GUARDED(X) X(mdot) X(mdot_local) X(dotnorm2) X(swap) POINTWISE(X) X(bindtocpu)

/* Binding resets the operations. */
static PetscErrorCode Guard_bindtocpu(Vec v, PetscBool bound)
{
  PetscFunctionBegin;
  PetscCall(StockOf(v)->bindtocpu(v, bound));
#define GUARD_AGAIN(operation) \
  if (v->ops->operation == StockOf(v)->operation) v->ops->operation = Guard_##operation;
  GUARDED(GUARD_AGAIN)
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For a vector that is not ours yet. One that PETSc converts to a GPU's type in place passes no constructor. */
PetscErrorCode VecMXPGuard(Vec v)
{
  PetscBool bound, onGPU;

  PetscFunctionBegin;
  PetscCall(VecBoundToCPU(v, &bound));
  PetscCall(PetscStrendswith(((PetscObject)v)->type_name, Family()->stockVecType, &onGPU));
  if (bound || !onGPU || !Family()->native) PetscFunctionReturn(PETSC_SUCCESS);
#define GUARD(operation) MxpHook(v->ops, StockOf(v), operation, Guard_##operation);
  GUARDED(GUARD)
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Create(Vec v, int parallel)
{
  PetscFunctionBegin;
  PetscCall(stock[parallel].create(v));
  PetscCall(VecMXPGuard(v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecCreate_SeqGuarded(Vec v)
{
  return Create(v, 0);
}

static PetscErrorCode VecCreate_MPIGuarded(Vec v)
{
  return Create(v, 1);
}

PetscErrorCode VecMXPGuardStockTypes(void)
{
  const MxpFamily *family = Family();
  char             name[32];

  PetscFunctionBegin;
  for (int parallel = 0; parallel < 2 && family->native; parallel++) {
    PetscCall(PetscSNPrintf(name, sizeof(name), "%s%s", parallel ? VECMPI : VECSEQ, family->stockVecType));
    PetscCall(PetscFunctionListFind(VecList, name, &stock[parallel].create));
    PetscCall(VecRegister(name, parallel ? VecCreate_MPIGuarded : VecCreate_SeqGuarded));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
