/* Dots, norms, sums and extrema. They run on the backend if an operand is narrow, or the first has extended sums or is checked, and are else stock's. */
#include "impl.h"

static MPI_Comm CommOf(Vec x)
{
  return PetscObjectComm((PetscObject)x);
}

static PetscErrorCode HowToAdd(Vec x, MxpMerge *merge)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPQuery(x, &mxp));
  *merge = mxp && mxp->accumulation == VEC_MXP_ACCUMULATE_EXTENDED ? MXP_SUM_EXTENDED : MXP_SUM_DOUBLE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Beside an Inf, what was lost is NaN. */
static double Total(MxpPartial sum)
{
  return isfinite(sum.value) ? sum.value + sum.extra : sum.value;
}

static PetscScalar TotalScalar(const MxpPartial sums[MXP_PARTS])
{
  MxpScalar total;

  MXP_FOR_PARTS(p) total.part[p] = Total(sums[p]);
  return MxpToPetsc(total);
}

/* On this rank, with as many vectors as one launch takes */
static PetscErrorCode SomeDots(MxpDevice *device, MxpMerge merge, PetscBool conjugate, Vec x, int count, const Vec y[], Vec w, MxpPartial sums[])
{
  const int  width = count > 2 ? MXP_BATCH : count, batches = (int)MxpDivideUp(count, width);
  MxpDotArgs args;
  MxpTask    task;
  int        rows;

  PetscFunctionBegin;
  args.conjugate = conjugate;
  args.count     = count;
  args.w         = (MxpReals){0};
  PetscCall(MxpTaskBegin(device, &task));
  for (int j = 0; j < count; j++) PetscCall(MxpTaskTake(&task, y[j], MXP_READS, &args.y[j]));
  if (w) PetscCall(MxpTaskTake(&task, w, MXP_READS, &args.w));
  PetscCall(MxpTaskTake(&task, x, MXP_READS, &args.x));
  args.reduction = (MxpReduction){MxpTaskPass(&task, 0, MxpLength(x->map)), merge, w != NULL, batches};
  PetscCall(MxpPartialsGetTable(device, &args.reduction.table));
  if (width == 1) MxpLaunch(device, Dot, &args, &rows);
  else if (width == 2) MxpLaunch(device, DotPair, &args, &rows);
  else MxpLaunch(device, Dots, &args, &rows);
  PetscCall(MxpPartialsMergeRows(device, &args.reduction, rows, batches * width * MXP_PARTS, count * MXP_PARTS, sums));
  PetscCall(MxpTaskEnd(&task, (2.0 * count + (w != NULL)) * x->map->n));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Over the ranks of comm. The settings of lead decide how they are summed and checked. */
static PetscErrorCode DotsFor(Vec lead, MxpDevice *device, const char name[], MPI_Comm comm, PetscBool conjugate, Vec x, PetscInt count, const Vec y[], Vec w,
                              PetscScalar dots[])
{
  MxpPartial few[MXP_MAX_VECTORS][MXP_PARTS], (*sums)[MXP_PARTS] = few;
  MxpMerge   merge = MXP_SUM_DOUBLE;

  PetscFunctionBegin;
  PetscCall(HowToAdd(lead, &merge));
  if (count > MXP_MAX_VECTORS) PetscCall(PetscMalloc1(count, &sums));
  for (PetscInt j = 0; j < count; j += MXP_MAX_VECTORS)
    PetscCall(SomeDots(device, merge, conjugate, x, (int)PetscMin(count - j, MXP_MAX_VECTORS), y + j, w, sums[j]));
  PetscCall(MxpPartialsMergeRanks(comm, merge, count * MXP_PARTS, sums[0]));
  for (PetscInt j = 0; j < count; j++) dots[j] = TotalScalar(sums[j]);
  if (count > MXP_MAX_VECTORS) PetscCall(PetscFree(sums));
  PetscCall(MxpCheckReduction(comm, name, MxpFinitenessOf(count, dots), lead, count, y, w));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The weights w are optional. */
PetscErrorCode MxpDots(MxpDevice *device, const char name[], MPI_Comm comm, PetscBool conjugate, Vec x, PetscInt count, const Vec y[], Vec w,
                       PetscScalar dots[])
{
  return DotsFor(x, device, name, comm, conjugate, x, count, y, w, dots);
}

/* PETSc is about to add up the ranks' results in double. They are totals already, so all but one must be zero. */
static PetscErrorCode KeepOnOneRank(MPI_Comm comm, PetscInt count, PetscScalar totals[])
{
  PetscMPIInt rank;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  if (rank) PetscCall(PetscArrayzero(totals, count));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  A split-phase reduction has room for one double of each rank, and would lose the rest of an extended sum. So that is merged at once.
  Only the place of the result tells such a call from one that wants this rank's part.
*/
static PetscErrorCode LocalDots(MxpDevice *device, const char name[], PetscBool conjugate, Vec x, PetscInt count, const Vec y[], PetscScalar dots[])
{
  PetscSplitReduction *split;
  MPI_Comm             comm  = PETSC_COMM_SELF;
  MxpMerge             merge = MXP_SUM_DOUBLE;

  PetscFunctionBegin;
  PetscCall(HowToAdd(x, &merge));
  if (merge == MXP_SUM_EXTENDED && !PetscDefined(HAVE_THREADSAFETY)) {
    PetscCall(PetscSplitReductionGet(CommOf(x), &split));
    if ((uintptr_t)dots - (uintptr_t)split->lvalues < (size_t)split->maxops * sizeof(PetscScalar)) comm = CommOf(x);
  }
  PetscCall(MxpDots(device, name, comm, conjugate, x, count, y, NULL, dots));
  PetscCall(KeepOnOneRank(comm, count, dots));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_DOT(Name, operation, conjugate, count, others, parameters, ...) \
  static PetscErrorCode Name##_MXP parameters \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, count, others, PETSC_TRUE, operation, __VA_ARGS__); \
    PetscCall(MxpDots(device, #Name, CommOf(x), conjugate, x, count, others, NULL, dots)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  } \
  static PetscErrorCode Name##Local_MXP parameters \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, count, others, PETSC_TRUE, operation##_local, __VA_ARGS__); \
    PetscCall(LocalDots(device, #Name "Begin", conjugate, x, count, others, dots)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_DOT(VecDot, dot, PETSC_TRUE, 1, &y, (Vec x, Vec y, PetscScalar *dots), x, y, dots)
DEFINE_DOT(VecTDot, tdot, PETSC_FALSE, 1, &y, (Vec x, Vec y, PetscScalar *dots), x, y, dots)
DEFINE_DOT(VecMDot, mdot, PETSC_TRUE, n, y, (Vec x, PetscInt n, const Vec y[], PetscScalar dots[]), x, n, y, dots)
DEFINE_DOT(VecMTDot, mtdot, PETSC_FALSE, n, y, (Vec x, PetscInt n, const Vec y[], PetscScalar dots[]), x, n, y, dots)

PetscErrorCode MxpDotNorm2(MxpDevice *device, Vec s, Vec t, PetscScalar *dot, PetscScalar *square)
{
  PetscScalar dots[2];

  PetscFunctionBegin;
  PetscCall(DotsFor(s, device, "VecDotNorm2", CommOf(s), PETSC_TRUE, t, 2, (Vec[]){s, t}, NULL, dots));
  *dot    = PetscConj(dots[0]);
  *square = dots[1];
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecDotNorm2_MXP(Vec s, Vec t, PetscScalar *dot, PetscScalar *square)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(s, 1, &t, PETSC_TRUE, dotnorm2, s, t, dot, square);
  PetscCall(MxpDotNorm2(device, s, t, dot, square));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The sums or the maximum of some terms, over the ranks of comm. y is optional. */
static PetscErrorCode Reduce(MxpDevice *device, MPI_Comm comm, MxpMerge merge, MxpTerms terms, double unit, Vec x, Vec y, MxpPartial merged[MXP_PARTS])
{
  const int  columns = 1 + (MXP_PARTS > 1 && merge != MXP_FIRST_MAXIMUM);
  MxpSumArgs args    = {.terms = terms, .unit = unit};
  MxpTask    task;
  int        rows;

  PetscFunctionBegin;
  PetscCall(MxpTaskBegin(device, &task));
  if (y) PetscCall(MxpTaskTake(&task, y, MXP_READS, &args.y));
  PetscCall(MxpTaskTake(&task, x, MXP_READS, &args.x));
  args.reduction = (MxpReduction){MxpTaskPass(&task, 0, MxpLength(x->map)), merge, y != NULL, 1};
  PetscCall(MxpPartialsGetTable(device, &args.reduction.table));
  if (merge == MXP_FIRST_MAXIMUM) MxpLaunch(device, Maximum, &args, &rows);
  else MxpLaunch(device, Sum, &args, &rows);
  PetscCall(MxpPartialsMergeRows(device, &args.reduction, rows, columns, columns, merged));
  PetscCall(MxpTaskEnd(&task, ((y != NULL) + (merge != MXP_FIRST_MAXIMUM) + (terms == MXP_OF_SQUARES)) * (PetscLogDouble)x->map->n));
  if (merge == MXP_FIRST_MAXIMUM && x->map->n) merged->extra = (double)x->map->rstart + (merged->extra < MXP_NOWHERE ? merged->extra / MXP_PARTS : 0);
  PetscCall(MxpPartialsMergeRanks(comm, merge, columns, merged));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The first of the largest terms, and optionally its place. Without any, PETSc has a magnitude of 0, and else the least real, at -1. */
PetscErrorCode MxpLargest(MxpDevice *device, MPI_Comm comm, MxpTerms terms, Vec x, Vec y, PetscReal *largest, PetscInt *where)
{
  MxpPartial found[MXP_PARTS];

  PetscFunctionBegin;
  PetscCall(Reduce(device, comm, MXP_FIRST_MAXIMUM, terms, 1, x, y, found));

  const bool any = found->extra < MXP_NOWHERE;
  *largest       = any ? found->value : terms == MXP_OF_VALUES || terms == MXP_OF_NEGATIVES ? PETSC_MIN_REAL : 0;
  if (where) *where = any ? (PetscInt)found->extra : -1;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecMax_MXP(Vec x, PetscInt *where, PetscReal *max)
{
  return MxpLargest(VecMXPNarrowDevice(x), CommOf(x), MXP_OF_VALUES, x, NULL, max, where);
}

static PetscErrorCode VecMin_MXP(Vec x, PetscInt *where, PetscReal *min)
{
  PetscFunctionBegin;
  PetscCall(MxpLargest(VecMXPNarrowDevice(x), CommOf(x), MXP_OF_NEGATIVES, x, NULL, min, where));
  *min = -*min;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecMaxPointwiseDivide_MXP(Vec x, Vec y, PetscReal *max)
{
  PetscFunctionBegin;
  DEVICE_OR_STOCK(x, 1, &y, PETSC_FALSE, maxpointwisedivide, x, y, max);
  PetscCall(MxpLargest(device, CommOf(x), MXP_OF_RATIOS, x, y, max, NULL));
  PetscCall(MxpCheckReduction(CommOf(x), "VecMaxPointwiseDivide", MxpFinitenessOf(1, &(PetscScalar){*max}), x, 1, &y, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of magnitudes or squares */
static PetscErrorCode AddUp(MxpDevice *device, MPI_Comm comm, MxpTerms terms, double unit, Vec x, Vec y, PetscReal *total)
{
  MxpPartial sums[MXP_PARTS];
  MxpMerge   merge = MXP_SUM_DOUBLE;

  PetscFunctionBegin;
  PetscCall(HowToAdd(x, &merge));
  PetscCall(Reduce(device, comm, merge, terms, unit, x, y, sums));
  *total = Total(MXP_PARTS == 1 ? sums[0] : MxpMergePartials(merge, sums[0], sums[MXP_PARTS - 1]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* If squares may have overflowed or underflowed, they are formed again in units of the largest entry. Those of singles cannot. */
static PetscErrorCode Norm2(MxpDevice *device, MPI_Comm comm, Vec x, Vec y, PetscReal *norm)
{
  const bool safe = !y && VecMXPNarrowDevice(x) && NarrowOf(x)->precision == MXP_PRECISION_SINGLE;
  PetscReal  squares, largest = 0;

  PetscFunctionBegin;
  PetscCall(AddUp(device, comm, MXP_OF_SQUARES, 1, x, y, &squares));
  if (!safe && (squares < 0x1p-900 || isinf(squares))) PetscCall(MxpLargest(device, comm, MXP_OF_MAGNITUDES, x, y, &largest, NULL));

  const double unit = MxpPowerOfTwo(largest, 0);
  if (unit != 1) PetscCall(AddUp(device, comm, MXP_OF_SQUARES, 1 / unit, x, y, &squares));
  *norm = unit * sqrt(squares);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of x, or of x - y */
PetscErrorCode MxpNorm(MxpDevice *device, const char name[], MPI_Comm comm, Vec x, Vec y, NormType type, PetscReal norm[])
{
  PetscFunctionBegin;
  if (type == NORM_INFINITY) PetscCall(MxpLargest(device, comm, MXP_OF_MAGNITUDES, x, y, norm, NULL));
  else if (type == NORM_1 || type == NORM_1_AND_2) PetscCall(AddUp(device, comm, MXP_OF_MAGNITUDES, 1, x, y, norm));
  if (type != NORM_INFINITY && type != NORM_1) PetscCall(Norm2(device, comm, x, y, &norm[type == NORM_1_AND_2]));
  PetscCall(MxpCheckReduction(comm, name, MxpFinitenessOf(1, &(PetscScalar){norm[0]}), x, 1, &y, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_NORM(Name, operation, comm) \
  static PetscErrorCode Name##_MXP(Vec x, NormType type, PetscReal norm[]) \
  { \
    PetscFunctionBegin; \
    DEVICE_OR_STOCK(x, 0, NULL, PETSC_TRUE, operation, x, type, norm); \
    PetscCall(MxpNorm(device, #Name, comm, x, NULL, type, norm)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_NORM(VecNorm, norm, CommOf(x))
DEFINE_NORM(VecNormBegin, norm_local, PETSC_COMM_SELF)

/* VecSum() adds up the ranks afterwards. */
static PetscErrorCode VecSum_MXP(Vec x, PetscScalar *sum)
{
  MxpPartial sums[MXP_PARTS];
  MxpMerge   merge = MXP_SUM_DOUBLE;

  PetscFunctionBegin;
  DEVICE_OR_STOCK(x, 0, NULL, PETSC_TRUE, sum, x, sum);
  PetscCall(HowToAdd(x, &merge));

  MPI_Comm comm = merge == MXP_SUM_EXTENDED ? CommOf(x) : PETSC_COMM_SELF;
  PetscCall(Reduce(device, comm, merge, MXP_OF_VALUES, 1, x, NULL, sums));
  *sum = TotalScalar(sums);
  PetscCall(MxpCheckReduction(comm, "VecSum", MxpFinitenessOf(1, sum), x, 0, NULL, NULL));
  PetscCall(KeepOnOneRank(comm, 1, sum));
  PetscFunctionReturn(PETSC_SUCCESS);
}

void VecMXPHookReductions(struct _VecOps *ops, Vec_MXP *mxp, PetscBool narrow)
{
  struct _VecOps *stock = &mxp->stock;
  const bool      all   = narrow || mxp->check || mxp->accumulation == VEC_MXP_ACCUMULATE_EXTENDED;

  MxpHookIf(narrow, ops, stock, max, VecMax_MXP);
  MxpHookIf(narrow, ops, stock, min, VecMin_MXP);
  MxpHookIf(all, ops, stock, norm, VecNorm_MXP);
  MxpHookIf(all, ops, stock, norm_local, VecNormBegin_MXP);
  MxpHookIf(all, ops, stock, sum, VecSum_MXP);
  MxpHookIf(all || stock->dotnorm2, ops, stock, dotnorm2, VecDotNorm2_MXP);
  MxpHook(ops, stock, maxpointwisedivide, VecMaxPointwiseDivide_MXP);
  MxpHook(ops, stock, dot, VecDot_MXP);
  MxpHook(ops, stock, tdot, VecTDot_MXP);
  MxpHook(ops, stock, mdot, VecMDot_MXP);
  MxpHook(ops, stock, mtdot, VecMTDot_MXP);
  MxpHook(ops, stock, dot_local, VecDotLocal_MXP);
  MxpHook(ops, stock, tdot_local, VecTDotLocal_MXP);
  MxpHook(ops, stock, mdot_local, VecMDotLocal_MXP);
  MxpHook(ops, stock, mtdot_local, VecMTDotLocal_MXP);
}
