/* Times Vec operations on stock vectors and on ours in each precision, and prints a table for one length. */
#include <petsc/private/petscimpl.h>
#include "bench.h"

#define INPUTS  30
#define OUTPUTS 4

/* Each call takes the next vectors, so that large ones do not stay in a cache. */
typedef struct {
  Vec         in[INPUTS], out[OUTPUTS], wide;
  Mat         A;
  IS          inner; /* all but the first entry of each rank */
  VecScatter  reverse;
  PetscBool   ours;
  int         turn;
  PetscScalar factors[INPUTS], dots[INPUTS];
  PetscReal   norm;
} Operands;

#define X (o->in[o->turn % INPUTS])
#define Y (o->in[(o->turn + 10) % INPUTS])
#define Z (o->in[(o->turn + 20) % INPUTS])
#define W (o->out[o->turn % OUTPUTS])

static PetscErrorCode FreshNorm(Operands *o, NormType type)
{
  PetscFunctionBeginUser;
  PetscCall(PetscObjectStateIncrease((PetscObject)X));
  PetscCall(VecNorm(X, type, &o->norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Stock does the fused reductions in two calls. */
static PetscErrorCode Weighted(Operands *o, PetscInt count)
{
  const Vec *others = count > 1 ? o->in : &Y;

  PetscFunctionBeginUser;
  if (!o->ours) PetscCall(VecPointwiseMult(W, X, Z));
  PetscCall(o->ours ? VecMXPWeightedMDot(X, count, others, Z, o->dots) : VecMDot(W, count, others, o->dots));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Distance(Operands *o)
{
  PetscFunctionBeginUser;
  if (!o->ours) PetscCall(VecWAXPY(W, -1, Y, X));
  PetscCall(o->ours ? VecMXPNormDifference(X, Y, NORM_2, &o->norm) : VecNorm(W, NORM_2, &o->norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode OnSubvectors(Operands *o)
{
  Vec x, w;

  PetscFunctionBeginUser;
  PetscCall(VecGetSubVector(X, o->inner, &x));
  PetscCall(VecGetSubVector(W, o->inner, &w));
  PetscCall(VecAXPY(w, o->factors[0], x));
  PetscCall(VecRestoreSubVector(W, o->inner, &w));
  PetscCall(VecRestoreSubVector(X, o->inner, &x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Scatter(Operands *o)
{
  PetscFunctionBeginUser;
  PetscCall(VecScatterBegin(o->reverse, X, W, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterEnd(o->reverse, X, W, INSERT_VALUES, SCATTER_FORWARD));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Always with one vector, whose copy on the host is then there */
static PetscErrorCode VisitHost(Operands *o)
{
  PetscScalar *array;

  PetscFunctionBeginUser;
  PetscCall(VecGetArray(o->out[0], &array));
  PetscCall(VecRestoreArray(o->out[0], &array));
  PetscCall(VecScale(o->out[0], -1));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Function, title, vectors read and written (0 if it does not just stream), whether it sums, and the call */
#define CALLS(C) \
  C(Dot, "VecDot", 2, 1, VecDot(X, Y, o->dots)) \
  C(AXPY, "VecAXPY", 3, 0, VecAXPY(W, o->factors[0], X)) \
  C(MDot, "VecMDot(30)", 31, 1, VecMDot(W, INPUTS, o->in, o->dots)) \
  C(MAXPY, "VecMAXPY(30)", 32, 0, VecMAXPY(W, INPUTS, o->factors, o->in)) \
  C(Norm, "VecNorm", 1, 1, FreshNorm(o, NORM_2)) \
  C(Sum, "VecSum", 1, 1, VecSum(X, o->dots)) \
  C(Max, "VecMax", 1, 0, VecMax(X, &(PetscInt){0}, &o->norm)) \
  C(WeightedDot, "weighted dot", 3, 1, Weighted(o, 1)) \
  C(WeightedDots, "weighted dots(30)", 30, 1, Weighted(o, INPUTS)) \
  C(Difference, "norm of a difference", 2, 1, Distance(o)) \
  C(Set, "VecSet", 1, 0, VecSet(W, 1.5)) \
  C(Copy, "VecCopy", 2, 0, VecCopy(X, W)) \
  C(Scale, "VecScale", 2, 0, VecScale(W, -1.001)) \
  C(Swap, "VecSwap", 4, 0, VecSwap(X, Y)) \
  C(WAXPY, "VecWAXPY", 3, 0, VecWAXPY(W, 0.3, X, Y)) \
  C(Multiply, "VecPointwiseMult", 3, 0, VecPointwiseMult(W, X, Y)) \
  C(Divide, "VecPointwiseDivide", 3, 0, VecPointwiseDivide(W, X, Y)) \
  C(Root, "VecSqrtAbs", 2, 0, VecSqrtAbs(W)) \
  C(Mixed, "VecAXPY, x in double", 0, 0, VecAXPY(W, o->factors[0], o->wide)) \
  C(Parts, "VecAXPY, subvectors", 3, 0, OnSubvectors(o)) \
  C(Reverse, "VecScatter", 0, 0, Scatter(o)) \
  C(Host, "VecGetArray, VecScale", 0, 0, VisitHost(o)) \
  C(Product, "MatMult, diffusion7", 0, 0, MatMult(o->A, X, W))

#define DEFINE_TURN(Name, title, streams, sums, call) \
  static PetscErrorCode Name(void *context) \
  { \
    Operands *o = context; \
    o->turn++; \
    return call; \
  }
CALLS(DEFINE_TURN)

#define LIST_CALL(Name, title, streams, sums, call) {Name, title, streams, sums},
static const struct {
  PetscErrorCode (*run)(void *);
  const char *title;
  int         streams, sums;
} calls[] = {CALLS(LIST_CALL)};

#define CALL_COUNT ((int)PETSC_STATIC_ARRAY_LENGTH(calls))

/* By precision, with auto for stock, and then plain or extended */
typedef double Times[MXP_PRECISION_BFLOAT16 + 1][2];

static PetscErrorCode CreateOperands(Mat reference, MatType type, MXPPrecision precision, Operands *o)
{
  PetscInt first, end;
  IS       backwards;
  Vec      x;

  PetscFunctionBeginUser;
  *o = (Operands){.ours = (PetscBool)(precision != MXP_PRECISION_AUTO)};
  PetscCall(MeasureCreateMatrix(reference, type, &o->A));
  PetscCall(MatCreateVecs(o->A, &o->wide, &x));
  PetscCall(ProblemFill(o->wide, 0));
  PetscCall(VecShift(o->wide, 1));
  PetscCall(VecMXPSetPrecision(x, precision));
  for (int i = 0; i < INPUTS + OUTPUTS; i++) {
    Vec *v = i < INPUTS ? &o->in[i] : &o->out[i - INPUTS];

    PetscCall(VecDuplicate(x, v));
    PetscCall(VecAXPBY(*v, 1 + 0.01 * i, 0, o->wide));
    o->factors[i % INPUTS] = i % 2 ? -0.01 : 0.01;
  }
  PetscCall(VecGetOwnershipRange(x, &first, &end));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, PetscMax(end - first - 1, 0), first + 1, 1, &o->inner));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, end - first, end - 1, -1, &backwards));
  PetscCall(VecScatterCreate(x, backwards, o->wide, NULL, &o->reverse));
  PetscCall(ISDestroy(&backwards));
  PetscCall(VecDestroy(&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureCalls(Mat reference, MatType type, MXPPrecision precision, Times times[])
{
  Operands o;

  PetscFunctionBeginUser;
  PetscCall(CreateOperands(reference, type, precision, &o));
  for (int extended = 0; extended <= (int)o.ours; extended++) {
    for (int i = 0; i < INPUTS + OUTPUTS && extended; i++)
      PetscCall(VecMXPSetAccumulation(i < INPUTS ? o.in[i] : o.out[i - INPUTS], VEC_MXP_ACCUMULATE_EXTENDED));
    for (int c = 0; c < CALL_COUNT; c++) {
      if (!extended || calls[c].sums) PetscCall(MeasureRepeated(calls[c].run, &o, &times[c][precision][extended]));
    }
  }
  for (int i = 0; i < INPUTS + OUTPUTS; i++) PetscCall(VecDestroy(i < INPUTS ? &o.in[i] : &o.out[i - INPUTS]));
  PetscCall(VecDestroy(&o.wide));
  PetscCall(ISDestroy(&o.inner));
  PetscCall(VecScatterDestroy(&o.reverse));
  PetscCall(MatDestroy(&o.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The vectors are those of diffusion7 with about so many rows, or 0 for its full size. */
PetscErrorCode MeasureVectors(MatType stock, MatType ours, PetscReal rows, double bandwidth)
{
  Times     times[CALL_COUNT] = {0};
  Mat       reference;
  PetscReal full;
  PetscInt  length;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows("diffusion7", &full));
  PetscCall(ProblemCreate(PETSC_COMM_WORLD, "diffusion7", rows > 0 ? rows / full : 1, &reference));
  PetscCall(MatGetSize(reference, &length, NULL));
  for (MXPPrecision p = MXP_PRECISION_AUTO; p <= MXP_PRECISION_BFLOAT16; p++) PetscCall(MeasureCalls(reference, p ? ours : stock, p, times));
  PetscCall(MatDestroy(&reference));

  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\nVectors of %" PetscInt_FMT " entries\n", length));
  PetscCall(ReportHeading(
      "| call                  | stock, us | double | single |  half | bfloat16 | single, % of copy | half, % of copy | extended: double | single |  half |"));
  for (int c = 0; c < CALL_COUNT; c++) {
    const int    widths[] = {0, 6, 6, 5, 8}, extendedWidths[] = {0, 16, 6, 5};
    const double bytes = (double)calls[c].streams * (double)length * sizeof(PetscScalar);

    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "| %-21s |", calls[c].title));
    PetscCall(ReportCell(9, 1, 1e6 * times[c][MXP_PRECISION_AUTO][0]));
    for (int p = MXP_PRECISION_DOUBLE; p <= MXP_PRECISION_BFLOAT16; p++) PetscCall(ReportCell(widths[p], 2, times[c][MXP_PRECISION_AUTO][0] / times[c][p][0]));
    PetscCall(ReportCell(17, 0, 100 * bytes / 2 / times[c][MXP_PRECISION_SINGLE][0] / bandwidth));
    PetscCall(ReportCell(15, 0, 100 * bytes / 4 / times[c][MXP_PRECISION_HALF][0] / bandwidth));
    for (int p = MXP_PRECISION_DOUBLE; p <= MXP_PRECISION_HALF; p++) PetscCall(ReportCell(extendedWidths[p], 2, times[c][p][1] / times[c][p][0]));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\n"));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
