/*
  Stock GPU vectors that are not ours. Most of their operations reach a vector of another type through VecGetArray(). These few
  take its GPU array without asking, so they are turned to the backend when they are given a narrow one.
*/
#include "impl.h"

/* Sequential, and parallel */
static struct {
  PetscErrorCode (*create)(Vec);
  struct _VecOps ops;
} stock[2];

static const struct _VecOps *StockOf(Vec x)
{
  return &stock[!strncmp(((PetscObject)x)->type_name, VECMPI, strlen(VECMPI))].ops;
}

static PetscErrorCode VecMDot_Guarded(Vec x, PetscInt count, const Vec y[], PetscScalar dots[])
{
  MxpDevice *device = MxpFirstNarrow(count, y);

  return device ? MxpDots(device, "VecMDot", PetscObjectComm((PetscObject)x), PETSC_TRUE, x, count, y, NULL, dots) : StockOf(x)->mdot(x, count, y, dots);
}

static PetscErrorCode VecMDotLocal_Guarded(Vec x, PetscInt count, const Vec y[], PetscScalar dots[])
{
  MxpDevice *device = MxpFirstNarrow(count, y);

  return device ? MxpDots(device, "VecMDotBegin", PETSC_COMM_SELF, PETSC_TRUE, x, count, y, NULL, dots) : StockOf(x)->mdot_local(x, count, y, dots);
}

static PetscErrorCode VecDotNorm2_Guarded(Vec s, Vec t, PetscScalar *dot, PetscScalar *square)
{
  MxpDevice *device = VecMXPNarrowDevice(t);

  return device ? MxpDotNorm2(device, s, t, dot, square) : StockOf(s)->dotnorm2(s, t, dot, square);
}

static PetscErrorCode Create(Vec v, int parallel)
{
  PetscBool bound;

  PetscFunctionBegin;
  PetscCall(stock[parallel].create(v));
  PetscCall(VecBoundToCPU(v, &bound));
  if (bound) PetscFunctionReturn(PETSC_SUCCESS);
  MxpHook(v->ops, &stock[parallel].ops, mdot, VecMDot_Guarded);
  MxpHook(v->ops, &stock[parallel].ops, mdot_local, VecMDotLocal_Guarded);
  MxpHook(v->ops, &stock[parallel].ops, dotnorm2, VecDotNorm2_Guarded);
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

/* Those of the first kind of GPU that PETSc supports */
PetscErrorCode VecMXPGuardStockTypes(void)
{
  const MxpFamily *family = &MxpFamilies[MxpFamilies[MXP_CUDA].native ? MXP_CUDA : MXP_HIP];
  char             name[32];

  PetscFunctionBegin;
  for (int parallel = 0; parallel < 2 && family->native; parallel++) {
    PetscCall(PetscSNPrintf(name, sizeof(name), "%s%s", parallel ? VECMPI : VECSEQ, family->stockVecType));
    PetscCall(PetscFunctionListFind(VecList, name, &stock[parallel].create));
    PetscCall(VecRegister(name, parallel ? VecCreate_MPIGuarded : VecCreate_SeqGuarded));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
