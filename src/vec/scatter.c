/*
  VecScatterBegin() takes arrays of doubles from its vectors, and gives them to a star forest. A narrow vector knows that call by the
  place where it is to put its array, and puts a token there. The forest's operations are hooked, and take a route when they see one.
*/
#include <petsc/private/hashmap.h>
#include <petsc/private/sfimpl.h>
#include "route.h"

typedef struct {
  struct _PetscSFOps stock;
  MxpRoute           routes[2]; /* forward, and in reverse */
  /* Of the scatter that has begun: its source and its result, the narrow vectors that have lent doubles for them, and its route unless PETSc moves those */
  MxpTerminal ends[2];
  Vec         lenders[2];
  MxpRoute   *taken;
  PetscBool   busy;
} Forest;

PETSC_HASH_MAP(HMapForest, void *, Forest *, PetscHashPointer, PetscHashEqual, NULL)

static PetscHMapForest   forests;
static PetscFunctionList stockTypes;

/* For the source and for the result */
static PetscScalar tokens[2];
static Vec         bearers[2];

/* Puts a token in the place of an array, if it is a scatter that asks for one. */
PetscErrorCode VecMXPOfferToken(Vec v, MxpAccess access, PetscScalar **array, PetscBool *offered)
{
  const int    result = access != MXP_READS;
  const size_t offset = result ? offsetof(struct _p_PetscSF, vscat.ydata) : offsetof(struct _p_PetscSF, vscat.xdata);

  PetscFunctionBegin;
  *offered = PETSC_FALSE;
  if (forests) PetscCall(PetscHMapForestHas(forests, (void *)((uintptr_t)array - offset), offered)); /* NOLINT(performance-no-int-to-ptr) */
  if (!*offered) PetscFunctionReturn(PETSC_SUCCESS);
  bearers[result] = v;
  *array          = &tokens[result];
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscBool MxpIsToken(PetscScalar *const *array)
{
  return (PetscBool)(array && (*array == &tokens[0] || *array == &tokens[1]));
}

/* Puts doubles in the place of a narrow end. This passes by PETSc's locks, which the scatter has set. */
static PetscErrorCode BorrowDoubles(Forest *forest, int result)
{
  MxpTerminal *end = &forest->ends[result];
  Vec          v   = end->vec;

  PetscFunctionBegin;
  if (!v) PetscFunctionReturn(PETSC_SUCCESS);
  if (v->ops->getarrayandmemtype && result) PetscUseTypeMethod(v, getarrayandmemtype, &end->array, &end->type);
  else if (v->ops->getarrayandmemtype) PetscUseTypeMethod(v, getarrayreadandmemtype, (const PetscScalar **)&end->array, &end->type);
  else if (result) PetscUseTypeMethod(v, getarray, &end->array);
  else PetscUseTypeMethod(v, getarrayread, (const PetscScalar **)&end->array);
  forest->lenders[result] = v;
  end->vec                = NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReturnDoubles(Forest *forest, int result)
{
  PetscScalar **array = &forest->ends[result].array;
  Vec           v     = forest->lenders[result];

  PetscFunctionBegin;
  if (!v) PetscFunctionReturn(PETSC_SUCCESS);
  forest->lenders[result] = NULL;
  if (v->ops->getarrayandmemtype && result) PetscUseTypeMethod(v, restorearrayandmemtype, array);
  else if (v->ops->getarrayandmemtype) PetscUseTypeMethod(v, restorearrayreadandmemtype, (const PetscScalar **)array);
  else if (result) PetscUseTypeMethod(v, restorearray, array);
  else PetscUseTypeMethod(v, restorearrayread, (const PetscScalar **)array);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc and programs count on it that a host vector's scatter uses the array that they hold, or have placed. */
static bool IsHeld(Vec v)
{
  return v && !v->ops->getarrayandmemtype && (NarrowOf(v)->hostLoans || NarrowOf(v)->now.placed);
}

/* Whether PETSc may hand out arrays on a device that the plugin has no backend for */
static bool HasForeignDevice(void)
{
  for (int id = 0; id < MXP_FAMILIES; id++) {
    if (MxpFamilies[id].native && MxpFamilies[id].fill) return false;
  }
  return PetscDefined(HAVE_DEVICE);
}

/* A route's messages are not PETSc's, so all ranks must choose alike. All that they know of each other's ends is that a narrow vector spans them all. */
static PetscErrorCode CanRoute(PetscSF sf, const MxpTerminal ends[2], MPI_Op op, PetscBool *can)
{
  PetscMPIInt size;
  bool        spanned = false, reached = true;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_size(PetscObjectComm((PetscObject)sf), &size));
  for (int i = 0; i < 2; i++) {
    const bool spans = ends[i].vec && ends[i].vec->map->size >= size;

    spanned |= spans;
    reached &= spans || !HasForeignDevice() || (size == 1 && PetscMemTypeHost(ends[i].type));
  }
  *can = (PetscBool)(spanned && reached && (MxpIsType(sf, PETSCSFBASIC) || MxpIsType(sf, PETSCSFNEIGHBOR)) &&
                     (MXP_PARTS == 1 || op == MPI_REPLACE || op == MPIU_SUM));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* VecScatterRemap() leaves no trace but a size of -1. Any negative size means the same to PETSc. */
static PetscErrorCode NoticeRemap(PetscSF sf, Forest *forest)
{
  PetscFunctionBegin;
  if (sf->vscat.from_n != -1) PetscFunctionReturn(PETSC_SUCCESS);
  sf->vscat.from_n = -2;
  for (int i = 0; i < 2; i++) PetscCall(MxpRouteDropPlans(&forest->routes[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Begin(PetscSF sf, PetscBool reverse, MPI_Datatype unit, MxpTerminal x, MxpTerminal y, MPI_Op op)
{
  const MxpInsertion insertion = op == MPI_REPLACE ? MXP_INSERT : op == MPIU_SUM ? MXP_ADD : op == MPIU_MAX ? MXP_KEEP_LARGER : MXP_KEEP_SMALLER;
  Forest            *forest;
  PetscBool          routed;

  PetscFunctionBegin;
  PetscCall(PetscHMapForestGet(forests, sf, &forest));
  if (MxpIsToken(&x.array) || MxpIsToken(&y.array)) {
    MxpRoute *route = &forest->routes[reverse];

    PetscCheck(!forest->busy, PETSC_COMM_SELF, PETSC_ERR_ORDER, "Call VecScatterEnd() before the same scatter begins again");
    forest->ends[0] = MxpIsToken(&x.array) ? (MxpTerminal){bearers[0]} : x;
    forest->ends[1] = MxpIsToken(&y.array) ? (MxpTerminal){bearers[1]} : y;
    PetscCall(NoticeRemap(sf, forest));
    PetscCall(CanRoute(sf, forest->ends, op, &routed));
    for (int i = 0; i < 2; i++) {
      forest->lenders[i] = NULL;
      if (IsHeld(forest->ends[i].vec)) PetscCall(BorrowDoubles(forest, i));
    }
    if (routed) PetscCall(MxpRouteBegin(route, "VecScatter", sf, reverse, unit, forest->ends[0], forest->ends[1], insertion));
    forest->taken = routed && route->fit ? route : NULL;
    forest->busy  = PETSC_TRUE;
    if (forest->taken) PetscFunctionReturn(PETSC_SUCCESS);
    for (int i = 0; i < 2; i++) PetscCall(BorrowDoubles(forest, i));
    x = forest->ends[0];
    y = forest->ends[1];
  }
  PetscCall((reverse ? forest->stock.ReduceBegin : forest->stock.BcastBegin)(sf, unit, x.type, x.array, y.type, y.array, op));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode End(PetscSF sf, PetscBool reverse, MPI_Datatype unit, PetscScalar *x, PetscScalar *y, MPI_Op op)
{
  const bool narrow = MxpIsToken(&x) || MxpIsToken(&y);
  Forest    *forest;

  PetscFunctionBegin;
  PetscCall(PetscHMapForestGet(forests, sf, &forest));
  if (narrow) {
    PetscCheck(forest->busy, PETSC_COMM_SELF, PETSC_ERR_ORDER, "VecScatterEnd() has no matching VecScatterBegin()");
    forest->busy = PETSC_FALSE;
    x            = forest->ends[0].array;
    y            = forest->ends[1].array;
  }
  if (narrow && forest->taken) PetscCall(MxpRouteEnd(forest->taken));
  else PetscCall((reverse ? forest->stock.ReduceEnd : forest->stock.BcastEnd)(sf, unit, x, y, op));
  for (int i = 0; i < 2 && narrow; i++) PetscCall(ReturnDoubles(forest, i));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_DIRECTION(Name, reverse) \
  static PetscErrorCode PetscSF##Name##Begin_MXP(PetscSF sf, MPI_Datatype unit, PetscMemType xType, const void *x, PetscMemType yType, void *y, MPI_Op op) \
  { \
    return Begin(sf, reverse, unit, (MxpTerminal){NULL, (PetscScalar *)x, xType}, (MxpTerminal){NULL, y, yType}, op); \
  } \
  static PetscErrorCode PetscSF##Name##End_MXP(PetscSF sf, MPI_Datatype unit, const void *x, void *y, MPI_Op op) \
  { \
    return End(sf, reverse, unit, (PetscScalar *)x, y, op); \
  }
DEFINE_DIRECTION(Bcast, PETSC_FALSE)
DEFINE_DIRECTION(Reduce, PETSC_TRUE)

static PetscErrorCode DestroyRoutes(Forest *forest)
{
  PetscFunctionBegin;
  forest->busy = PETSC_FALSE;
  for (int i = 0; i < 2; i++) PetscCall(MxpRouteDestroy(&forest->routes[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PetscSFReset_MXP(PetscSF sf)
{
  Forest *forest;

  PetscFunctionBegin;
  PetscCall(PetscHMapForestGet(forests, sf, &forest));
  PetscCall(DestroyRoutes(forest));
  if (forest->stock.Reset) PetscCall(forest->stock.Reset(sf));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define HOOKED(X) X(BcastBegin) X(BcastEnd) X(ReduceBegin) X(ReduceEnd) X(Reset) X(Destroy)

static PetscErrorCode Unhook(PetscSF sf)
{
  Forest *forest;

  PetscFunctionBegin;
  PetscCall(PetscHMapForestGet(forests, sf, &forest));
  PetscCall(PetscHMapForestDel(forests, sf));
#define UNHOOK(operation) sf->ops->operation = forest->stock.operation;
  HOOKED(UNHOOK)
  PetscCall(DestroyRoutes(forest));
  PetscCall(PetscFree(forest));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PetscSFDestroy_MXP(PetscSF sf)
{
  PetscFunctionBegin;
  PetscCall(Unhook(sf));
  PetscTryTypeMethod(sf, Destroy);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PetscSFCreate_MXP(PetscSF sf)
{
  Forest *forest;
  PetscErrorCode (*create)(PetscSF);

  PetscFunctionBegin;
  PetscCall(PetscFunctionListFind(stockTypes, ((PetscObject)sf)->type_name, &create));
  PetscCall(create(sf));
  PetscCall(PetscNew(&forest));
  PetscCall(PetscHMapForestSet(forests, sf, forest));
#define HOOK(operation) MxpHook(sf->ops, &forest->stock, operation, PetscSF##operation##_MXP);
  HOOKED(HOOK)
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* All types are hooked, since a scatter may hand its tokens to another forest, which has its local edges. */
PetscErrorCode VecMXPHookScatters(void)
{
  const char **types;
  int          count;

  PetscFunctionBegin;
  if (PetscDefined(HAVE_THREADSAFETY)) PetscFunctionReturn(PETSC_SUCCESS); /* threads would share the table */
  PetscCall(PetscSFInitializePackage());
  PetscCall(PetscHMapForestCreate(&forests));
  PetscCall(PetscFunctionListDuplicate(PetscSFList, &stockTypes));
  PetscCall(PetscFunctionListGet(stockTypes, &types, &count));
  for (int i = 0; i < count && types[i]; i++) PetscCall(PetscSFRegister(types[i], PetscSFCreate_MXP));
  PetscCall(PetscFree(types));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A forest that is still there may be destroyed later. */
PetscErrorCode VecMXPUnhookScatters(void)
{
  PetscFunctionBegin;
  while (forests) {
    PetscHashIter first;
    void         *sf;

    PetscHashIterBegin(forests, first);
    if (PetscHashIterAtEnd(forests, first)) break;
    PetscHashIterGetKey(forests, first, sf);
    PetscCall(Unhook(sf));
  }
  PetscCall(PetscHMapForestDestroy(&forests));
  PetscCall(PetscFunctionListDestroy(&stockTypes));
  PetscFunctionReturn(PETSC_SUCCESS);
}
