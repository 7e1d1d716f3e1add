/* The operations that write a vector. They run on the backend if an operand is narrow or the result is checked, and are else stock's. */
#include "impl.h"

/* out = own out + shift + the sum of coefficient * term */
typedef struct {
  Vec                out;
  PetscScalar        own, shift;
  PetscInt           count, next;
  const PetscScalar *coefficient;
  const Vec         *term;
  MxpBuffer          sum; /* from one launch to the next, in double so that it rounds once */
} Combination;

/* Takes as many terms as one launch can. */
static PetscErrorCode CombineSome(MxpDevice *device, Combination *c)
{
  const PetscBool first = (PetscBool)!c->next, reads = (PetscBool)(first && c->own != 0);
  MxpLinearArgs   args;
  MxpTask         task;

  PetscFunctionBegin;
  PetscCall(MxpTaskBegin(device, &task));
  args.terms               = reads || !first;
  args.term[0].coefficient = MxpFromPetsc(first ? c->own : 1);
  if (!first) MxpTaskAdd(&task, &c->sum, &args.term[0].values);
  for (; c->next < c->count && args.terms < MXP_MAX_VECTORS; c->next++) {
    if (c->coefficient[c->next] == 0) continue;
    PetscCall(MxpTaskTake(&task, c->term[c->next], MXP_READS, &args.term[args.terms].values));
    args.term[args.terms++].coefficient = MxpFromPetsc(c->coefficient[c->next]);
  }
  if (c->next == c->count) {
    PetscCall(MxpTaskTake(&task, c->out, reads ? MXP_UPDATES : MXP_WRITES, &args.out));
    if (reads) args.term[0].values = args.out;
  } else {
    if (reads) PetscCall(MxpTaskTake(&task, c->out, MXP_READS, &args.term[0].values));
    if (first) PetscCall(MxpSpareGet(device, (size_t)c->out->map->n * sizeof(PetscScalar), &c->sum));
    MxpTaskAdd(&task, &c->sum, &args.out);
  }
  args.shift = args.terms && (c->shift == 0 || !first) ? MXP_NO_SHIFT : MxpFromPetsc(c->shift);
  args.pass  = MxpTaskPass(&task, 0, MxpLength(c->out->map));
  if (args.terms) MxpLaunch(device, Linear, &args);
  else MxpLaunch(device, Fill, &(MxpFillArgs){args.pass, args.out, args.shift});

  int operations = args.terms ? (c->shift != 0) - 1 : 0;
  for (int t = 0; t < args.terms; t++) operations += MxpToPetsc(args.term[t].coefficient) == 1 ? 1 : 2;
  PetscCall(MxpTaskEnd(&task, (PetscLogDouble)operations * c->out->map->n));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* For the operation of this name. As in PETSc, a vector with a zero coefficient is not read. */
PetscErrorCode MxpCombine(MxpDevice *device, const char name[], Vec out, PetscScalar own, PetscScalar shift, PetscInt count, const PetscScalar coefficient[],
                          const Vec term[])
{
  Combination c = {out, own, shift, count, 0, coefficient, term};
  MxpCheck    check;

  PetscFunctionBegin;
  PetscCall(MxpCheckBegin(out, own != 0, &out, &check));
  if (check.result) check.inputs = PetscMax(check.inputs, PetscMax(MxpFinitenessOf(2, (PetscScalar[]){own, shift}), MxpFinitenessOf(count, coefficient)));
  for (PetscInt i = 0; i < count && check.result; i++) PetscCall(MxpCheckInput(&check, coefficient[i] != 0 ? term[i] : NULL));
  do PetscCall(CombineSome(device, &c));
  while (c.next < count);
  PetscCall(MxpSpareRestore(&c.sum));
  PetscCall(MxpCheckEnd(&check, name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define LIST(...)   ((PetscScalar[]){__VA_ARGS__})
#define VECS(...)   ((Vec[]){__VA_ARGS__})
#define UNWRAP(...) __VA_ARGS__

/* The first parameter is the vector whose operation this is. The rest are the arguments of MxpCombine(), of which the last two are the other vectors. */
#define DEFINE_COMBINATION(Name, operation, parameters, arguments, out, own, shift, coefficients, count, terms) \
  static PetscErrorCode Name##_MXP parameters \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(out, count, terms, PETSC_FALSE, operation, UNWRAP arguments); \
    PetscCall(MxpCombine(device, #Name, out, own, shift, count, coefficients, terms)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_COMBINATION(VecSet, set, (Vec x, PetscScalar a), (x, a), x, 0, a, NULL, 0, NULL)
DEFINE_COMBINATION(VecScale, scale, (Vec x, PetscScalar a), (x, a), x, a, 0, NULL, 0, NULL)
DEFINE_COMBINATION(VecShift, shift, (Vec x, PetscScalar a), (x, a), x, 1, a, NULL, 0, NULL)
DEFINE_COMBINATION(VecAXPY, axpy, (Vec y, PetscScalar a, Vec x), (y, a, x), y, 1, 0, &a, 1, &x)
DEFINE_COMBINATION(VecAYPX, aypx, (Vec y, PetscScalar b, Vec x), (y, b, x), y, b, 0, LIST(1), 1, &x)
DEFINE_COMBINATION(VecAXPBY, axpby, (Vec y, PetscScalar a, PetscScalar b, Vec x), (y, a, b, x), y, b, 0, &a, 1, &x)
DEFINE_COMBINATION(VecWAXPY, waxpy, (Vec w, PetscScalar a, Vec x, Vec y), (w, a, x, y), w, 0, 0, LIST(1, a), 2, VECS(y, x))
DEFINE_COMBINATION(VecAXPBYPCZ, axpbypcz, (Vec z, PetscScalar a, PetscScalar b, PetscScalar c, Vec x, Vec y), (z, a, b, c, x, y), z, c, 0, LIST(a, b), 2,
                   VECS(x, y))
DEFINE_COMBINATION(VecMAXPY, maxpy, (Vec y, PetscInt n, const PetscScalar a[], Vec x[]), (y, n, a, x), y, 1, 0, a, n, x)
MXP_IF_MAXPBY(DEFINE_COMBINATION(VecMAXPBY, maxpby, (Vec y, PetscInt n, const PetscScalar a[], PetscScalar b, Vec x[]), (y, n, a, b, x), y, b, 0, a, n, x))

static PetscErrorCode VecCopy_MXP(Vec x, Vec y)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(x, 1, &y, PETSC_FALSE, copy, x, y);
  PetscCall(MxpCombine(device, "VecCopy", y, 0, 0, 1, LIST(1), &x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One launch cannot write two vectors whose blocks do not line up, or meet. One of them is then written from a copy in double. */
PetscErrorCode MxpSwap(MxpDevice *device, Vec x, Vec y)
{
  const int64_t length = MxpLength(x->map);
  MxpSwapArgs   args;
  MxpTask       task;
  MxpCheck      checks[2];

  PetscFunctionBegin;
  PetscCall(MxpCheckBegin(x, 1, &y, &checks[0]));
  PetscCall(MxpCheckBegin(y, 1, &x, &checks[1]));
  PetscCall(MxpTaskBegin(device, &task));
  PetscCall(MxpTaskTake(&task, x, MXP_UPDATES, &args.x));
  PetscCall(MxpTaskTake(&task, y, MXP_UPDATES, &args.y));
  if (args.x.exponent && args.y.exponent && args.x.skew != args.y.skew) PetscCall(MxpTaskWiden(&task, 0));
  args.pass = MxpTaskPass(&task, 0, length);
  MxpLaunch(device, Swap, &args);
  PetscCall(MxpTaskEnd(&task, 0));
  for (int i = 0; i < 2; i++) PetscCall(MxpCheckEnd(&checks[i], "VecSwap"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecSwap_MXP(Vec x, Vec y)
{
  PetscFunctionBegin;
  if (x == y) PetscFunctionReturn(PETSC_SUCCESS);
  DEVICE_OR_STOCK(x, 1, &y, PETSC_FALSE, swap, x, y);
  PetscCall(MxpSwap(device, x, y));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* w = function(x, y), or function(w) without them */
static PetscErrorCode Apply(MxpDevice *device, const char name[], MxpFunction function, Vec w, Vec x, Vec y)
{
  MxpBinaryArgs args = {.function = function};
  MxpTask       task;
  MxpCheck      check;

  PetscFunctionBegin;
  PetscCall(MxpCheckBegin(w, 2, VECS(x ? x : w, y), &check));
  PetscCall(MxpTaskBegin(device, &task));
  if (x) PetscCall(MxpTaskTake(&task, x, MXP_READS, &args.x));
  if (x) PetscCall(MxpTaskTake(&task, y, MXP_READS, &args.y));
  PetscCall(MxpTaskTake(&task, w, x ? MXP_WRITES : MXP_UPDATES, &args.out));
  args.pass = MxpTaskPass(&task, 0, MxpLength(w->map));
  if (x) MxpLaunch(device, Binary, &args);
  else MxpLaunch(device, Unary, &(MxpUnaryArgs){args.pass, function, args.out});
  PetscCall(MxpTaskEnd(&task, w->map->n));
  PetscCall(MxpCheckEnd(&check, name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define BINARY_OPERATIONS(X) \
  X(VecPointwiseMult, pointwisemult, MXP_MULTIPLY) \
  X(VecPointwiseDivide, pointwisedivide, MXP_DIVIDE) \
  X(VecPointwiseMax, pointwisemax, MXP_MAXIMUM) \
  X(VecPointwiseMin, pointwisemin, MXP_MINIMUM) \
  X(VecPointwiseMaxAbs, pointwisemaxabs, MXP_MAXIMUM_ABS)

#define DEFINE_BINARY(Name, operation, function) \
  static PetscErrorCode Name##_MXP(Vec w, Vec x, Vec y) \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(w, 2, VECS(x, y), PETSC_FALSE, operation, w, x, y); \
    PetscCall(Apply(device, #Name, function, w, x, y)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
BINARY_OPERATIONS(DEFINE_BINARY)

#define UNARY_OPERATIONS(X) \
  X(VecAbs, abs, MXP_ABS) \
  X(VecConjugate, conjugate, MXP_CONJUGATE) \
  X(VecReciprocal, reciprocal, MXP_RECIPROCAL) \
  X(VecSqrtAbs, sqrt, MXP_SQRT_ABS) \
  X(VecExp, exp, MXP_EXP) \
  X(VecLog, log, MXP_LOG)

#define DEFINE_UNARY(Name, operation, function) \
  static PetscErrorCode Name##_MXP(Vec x) \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, 0, NULL, PETSC_FALSE, operation, x); \
    PetscCall(Apply(device, #Name, function, x, NULL, NULL)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
UNARY_OPERATIONS(DEFINE_UNARY)

/* Some components of each point of a vector. Without a list they are the first ones. */
typedef struct {
  Vec             vec;
  PetscInt        components;
  const PetscInt *list;
} Components;

static PetscErrorCode MoveComponents(MxpDevice *device, const char name[], PetscInt count, Components from, Components to, InsertMode mode)
{
  MxpStrideArgs args = {.outComponents = (int)to.components, .xComponents = (int)from.components};
  MxpTask       task;
  MxpCheck      check;

  PetscFunctionBegin;
  PetscCheck(mode == INSERT_VALUES || mode == ADD_VALUES || (mode == MAX_VALUES && MXP_PARTS == 1), PETSC_COMM_SELF, PETSC_ERR_ARG_UNKNOWN_TYPE,
             "%s() cannot use insert mode %d", name, (int)mode);
  PetscCheck(from.vec->map->n / from.components == to.vec->map->n / to.components, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ,
             "%s() is given vectors of %" PetscInt_FMT " and %" PetscInt_FMT " local points", name, from.vec->map->n / from.components,
             to.vec->map->n / to.components);
  for (PetscInt c = 0; c < 2 * count; c++) {
    const Components *side      = c % 2 ? &to : &from;
    const PetscInt    component = side->list ? side->list[c / 2] : c / 2;

    PetscCheck(component >= 0 && component < side->components, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE,
               "%s() is given component %" PetscInt_FMT " of a vector that has %" PetscInt_FMT, name, component, side->components);
  }
  for (PetscInt k = 0; k < 32; k += to.components) args.comb |= 1U << k;
  args.insertion = mode == INSERT_VALUES ? MXP_INSERT : mode == ADD_VALUES ? MXP_ADD : MXP_KEEP_LARGER;
  PetscCall(MxpCheckBegin(to.vec, 2, VECS(from.vec, to.vec), &check));
  PetscCall(MxpTaskBegin(device, &task));
  PetscCall(MxpTaskTake(&task, from.vec, MXP_READS, &args.x));
  PetscCall(MxpTaskTake(&task, to.vec, MXP_UPDATES, &args.out));
  args.pass           = MxpTaskPass(&task, 1, MxpLength(to.vec->map));
  args.pass.precision = MXP_PRECISION_AUTO;
  for (PetscInt c = 0; c < count;) {
    for (args.count = 0; c < count && args.count < MXP_MAX_COMPONENTS; c++, args.count++) {
      args.from[args.count] = (int)(from.list ? from.list[c] : c);
      args.to[args.count]   = (int)(to.list ? to.list[c] : c);
    }
    MxpLaunch(device, Stride, &args);
  }
  PetscCall(MxpTaskEnd(&task, 0));
  PetscCall(MxpCheckEnd(&check, name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* v is the vector with all components, and its operation this is. */
#define DEFINE_STRIDE(Name, operation, parameters, arguments, count, from, to) \
  static PetscErrorCode Name##_MXP parameters \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(v, 1, &s, PETSC_FALSE, operation, UNWRAP arguments); \
    PetscCall(MoveComponents(device, #Name, count, (Components){UNWRAP from}, (Components){UNWRAP to}, mode)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_STRIDE(VecStrideGather, stridegather, (Vec v, PetscInt c, Vec s, InsertMode mode), (v, c, s, mode), 1, (v, MxpBlockSize(v->map), &c), (s, 1))
DEFINE_STRIDE(VecStrideScatter, stridescatter, (Vec s, PetscInt c, Vec v, InsertMode mode), (s, c, v, mode), 1, (s, 1), (v, MxpBlockSize(v->map), &c))
DEFINE_STRIDE(VecStrideSubSetGather, stridesubsetgather, (Vec v, PetscInt n, const PetscInt ofV[], const PetscInt ofS[], Vec s, InsertMode mode),
              (v, n, ofV, ofS, s, mode), n, (v, MxpBlockSize(v->map), ofV), (s, MxpBlockSize(s->map), ofS))
DEFINE_STRIDE(VecStrideSubSetScatter, stridesubsetscatter, (Vec s, PetscInt n, const PetscInt ofS[], const PetscInt ofV[], Vec v, InsertMode mode),
              (s, n, ofS, ofV, v, mode), n, (s, MxpBlockSize(s->map), ofS), (v, MxpBlockSize(v->map), ofV))

/* Any vector may meet a narrow one in an operation with several operands. */
void VecMXPHookUpdates(struct _VecOps *ops, Vec_MXP *mxp, PetscBool narrow)
{
  struct _VecOps *stock = &mxp->stock;
  const bool      all   = narrow || mxp->check;

#define HOOK_BINARY(Name, operation, function) MxpHook(ops, stock, operation, Name##_MXP);
#define HOOK_UNARY(Name, operation, function)  MxpHookIf(all, ops, stock, operation, Name##_MXP);
  BINARY_OPERATIONS(HOOK_BINARY)
  UNARY_OPERATIONS(HOOK_UNARY)
  MxpHookIf(all, ops, stock, set, VecSet_MXP);
  MxpHookIf(all, ops, stock, scale, VecScale_MXP);
  MxpHookIf(all, ops, stock, shift, VecShift_MXP);
  MXP_IF_MAXPBY(MxpHookIf(all || stock->maxpby, ops, stock, maxpby, VecMAXPBY_MXP));
  MxpHook(ops, stock, copy, VecCopy_MXP);
  MxpHook(ops, stock, swap, VecSwap_MXP);
  MxpHook(ops, stock, axpy, VecAXPY_MXP);
  MxpHook(ops, stock, aypx, VecAYPX_MXP);
  MxpHook(ops, stock, axpby, VecAXPBY_MXP);
  MxpHook(ops, stock, waxpy, VecWAXPY_MXP);
  MxpHook(ops, stock, axpbypcz, VecAXPBYPCZ_MXP);
  MxpHook(ops, stock, maxpy, VecMAXPY_MXP);
  MxpHook(ops, stock, stridegather, VecStrideGather_MXP);
  MxpHook(ops, stock, stridescatter, VecStrideScatter_MXP);
  MxpHook(ops, stock, stridesubsetgather, VecStrideSubSetGather_MXP);
  MxpHook(ops, stock, stridesubsetscatter, VecStrideSubSetScatter_MXP);
}
