/* Times Vec operations on stock vectors and on ours in each precision, and prints a table for one length. */
#include <petsc/private/vecimpl.h>
#include <petscdmda.h>
#include "bench.h"

#define INPUTS     30
#define OUTPUTS    4
#define COMPONENTS 4

enum {
  REVERSED,
  SHUFFLED,
  GHOSTED, /* from the points of a cube to those and their periodic neighbours */
  SCATTERS
};

/* Each call takes the next vectors, so that large ones do not stay in a cache. */
typedef struct {
  Vec               in[INPUTS], out[OUTPUTS], ghosted[OUTPUTS], part[OUTPUTS], wide;
  Mat               A;
  Vec               factor, product;
  IS                inner; /* all but the first entry of each rank */
  const VecScatter *scatter;
  PetscRandom       random;
  PetscBool         ours;
  int               turn;
  PetscScalar       factors[INPUTS], dots[INPUTS];
  PetscReal         norm;
} Operands;

#define X (o->in[o->turn % INPUTS])
#define Y (o->in[(o->turn + 10) % INPUTS])
#define Z (o->in[(o->turn + 20) % INPUTS])
#define W (o->out[o->turn % OUTPUTS])
#define G (o->ghosted[o->turn % OUTPUTS])
#define P (o->part[o->turn % OUTPUTS])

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

static PetscErrorCode Scatter(VecScatter scatter, Vec x, Vec y, InsertMode insertion, ScatterMode mode)
{
  PetscFunctionBeginUser;
  PetscCall(VecScatterBegin(scatter, x, y, insertion, mode));
  PetscCall(VecScatterEnd(scatter, x, y, insertion, mode));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Always into one vector, which has the pattern. The values are where stock keeps them. */
static PetscErrorCode Assemble(Operands *o)
{
  const PetscScalar *values;

  PetscFunctionBeginUser;
  PetscCall(VecGetArrayReadAndMemType(o->wide, &values, NULL));
  PetscCall(VecSetValuesCOO(o->out[0], values, ADD_VALUES));
  PetscCall(VecRestoreArrayReadAndMemType(o->wide, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each undoes the other, so the values stay in range. */
static PetscErrorCode ExpAndLog(Operands *o)
{
  PetscFunctionBeginUser;
  PetscCall(VecExp(X));
  PetscCall(VecLog(X));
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
  C(Largest, "VecNorm, infinity", 1, 0, FreshNorm(o, NORM_INFINITY)) \
  C(DotNorm, "VecDotNorm2", 2, 1, VecDotNorm2(X, Y, o->dots, &o->norm)) \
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
  C(Reciprocal, "VecReciprocal", 2, 0, VecReciprocal(W)) \
  C(Exp, "VecExp, VecLog", 4, 0, ExpAndLog(o)) \
  C(Random, "VecSetRandom", 0, 0, VecSetRandom(W, o->random)) \
  C(Mixed, "VecAXPY, x in double", 0, 0, VecAXPY(W, o->factors[0], o->wide)) \
  C(Parts, "VecAXPY, subvectors", 3, 0, OnSubvectors(o)) \
  C(Gather, "VecStrideGather", 0, 0, VecStrideGather(X, 0, P, INSERT_VALUES)) \
  C(Spread, "VecStrideScatter", 0, 0, VecStrideScatter(P, 0, W, INSERT_VALUES)) \
  C(Reverse, "VecScatter, reversed", 2, 0, Scatter(o->scatter[REVERSED], X, W, INSERT_VALUES, SCATTER_FORWARD)) \
  C(Shuffle, "VecScatter, shuffled", 0, 0, Scatter(o->scatter[SHUFFLED], X, W, INSERT_VALUES, SCATTER_FORWARD)) \
  C(ToLocal, "VecScatter, to ghosts", 2, 0, Scatter(o->scatter[GHOSTED], X, G, INSERT_VALUES, SCATTER_FORWARD)) \
  C(ToGlobal, "VecScatter, add back", 3, 0, Scatter(o->scatter[GHOSTED], G, W, ADD_VALUES, SCATTER_REVERSE)) \
  C(COO, "VecSetValuesCOO", 0, 0, Assemble(o)) \
  C(Host, "VecGetArray, VecScale", 0, 0, VisitHost(o)) \
  C(Product, "MatMult, diffusion7", 0, 0, MatMult(o->A, o->factor, o->product))

#define DEFINE_TURN(Name, title, streams, sums, call) \
  static PetscErrorCode Name(void *context) \
  { \
    Operands *o = context; \
    o->turn++; \
    return call; \
  }
CALLS(DEFINE_TURN)

#define LIST_CALL(Name, title, streams, sums, call) {Name, #Name, title, streams, sums},
static const struct {
  PetscErrorCode (*run)(void *);
  const char *name, *title;
  int         streams, sums;
} calls[] = {CALLS(LIST_CALL)};

#define CALL_COUNT ((int)PETSC_STATIC_ARRAY_LENGTH(calls))

/* By precision, with auto for stock, and then plain or extended */
typedef double Times[MXP_PRECISION_BFLOAT16 + 1][2];

/* What the vectors of all precisions share */
typedef struct {
  DM         cube;
  PetscInt   length;
  Mat        reference; /* NULL unless products are timed */
  PetscInt  *nodes;     /* the corners of cells, which come in a shuffled order */
  VecScatter scatter[SCATTERS];
  PetscBool  chosen[CALL_COUNT];
} Setting;

static bool Chosen(const Setting *s, PetscErrorCode (*run)(void *))
{
  int c = 0;

  while (calls[c].run != run) c++;
  return s->chosen[c];
}

#define WINDOW 4096 /* entries that a shuffle mixes, as the numbering of a mesh might */

static PetscErrorCode CreateSetting(PetscReal rows, Setting *s)
{
  const PetscInt side = 2 * (PetscInt)round(cbrt(rows) / 2);
  PetscInt       first, n, *order;
  IS             is[2];
  Vec            x;

  PetscFunctionBeginUser;
  PetscCall(DMDACreate3d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DMDA_STENCIL_BOX, side, side, side, 1, 1,
                         PETSC_DECIDE, 1, 1, NULL, NULL, NULL, &s->cube));
  PetscCall(DMSetUp(s->cube));
  PetscCall(DMDAGetScatter(s->cube, &s->scatter[GHOSTED], NULL));
  PetscCall(DMCreateGlobalVector(s->cube, &x));
  PetscCall(VecGetOwnershipRange(x, &first, NULL));
  PetscCall(VecGetLocalSize(x, &n));
  PetscCall(VecGetSize(x, &s->length));
  PetscCall(PetscMalloc1(n, &order));
  PetscCall(PetscMalloc1(n, &s->nodes));
  for (PetscInt i = 0; i < n; i++) {
    const PetscInt other = i - (PetscInt)(ProblemNoise((uint64_t)i) * (double)(i % WINDOW + 1));

    order[i]     = first + i;
    order[i]     = order[other];
    order[other] = first + i;
  }
  for (PetscInt i = 0; i < n; i++) s->nodes[i] = first + (order[i / 8] - first + i % 2 + i / 2 % 2 * side + i / 4 % 2 * side * side) % n;
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, n, first + n - 1, -1, &is[REVERSED]));
  PetscCall(ISCreateGeneral(PETSC_COMM_WORLD, n, order, PETSC_OWN_POINTER, &is[SHUFFLED]));
  for (int k = 0; k < 2; k++) {
    if (Chosen(s, k == REVERSED ? Reverse : Shuffle)) PetscCall(VecScatterCreate(x, is[k], x, NULL, &s->scatter[k]));
    PetscCall(ISDestroy(&is[k]));
  }
  PetscCall(VecDestroy(&x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateOperands(const Setting *s, MatType type, MXPPrecision precision, Operands *o)
{
  DMDALocalInfo grid;
  PetscInt      first, n;
  Vec           x;

  PetscFunctionBeginUser;
  *o = (Operands){.scatter = s->scatter, .ours = (PetscBool)(precision != MXP_PRECISION_AUTO)};
  PetscCall(DMDAGetLocalInfo(s->cube, &grid));
  n = grid.xm * grid.ym * grid.zm;
  PetscCall(MeasureCreateVec(PETSC_COMM_WORLD, n, PetscMin(precision, MXP_PRECISION_DOUBLE), &o->wide));
  PetscCall(ProblemFill(o->wide, 0));
  PetscCall(VecShift(o->wide, 1));
  PetscCall(MeasureCreateVec(PETSC_COMM_WORLD, n, precision, &x));
  PetscCall(VecSetBlockSize(x, COMPONENTS));
  for (int i = 0; i < INPUTS + OUTPUTS; i++) {
    Vec *v = i < INPUTS ? &o->in[i] : &o->out[i - INPUTS];

    PetscCall(VecDuplicate(x, v));
    PetscCall(VecAXPBY(*v, 1 + 0.01 * i, 0, o->wide));
    o->factors[i % INPUTS] = i % 2 ? -0.01 : 0.01;
  }
  for (int i = 0; i < OUTPUTS; i++) {
    PetscCall(MeasureCreateVec(PETSC_COMM_SELF, grid.gxm * grid.gym * grid.gzm, precision, &o->ghosted[i]));
    PetscCall(MeasureCreateVec(PETSC_COMM_WORLD, n / COMPONENTS, precision, &o->part[i]));
  }
  PetscCall(VecGetOwnershipRange(x, &first, NULL));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, n - 1, first + 1, 1, &o->inner));
  PetscCall(VecDestroy(&x));
  PetscCall(PetscRandomCreate(PETSC_COMM_WORLD, &o->random));
  PetscCall(PetscRandomSetType(o->random, o->wide->defaultrandtype));
  if (Chosen(s, COO)) PetscCall(VecSetPreallocationCOO(o->out[0], n, s->nodes));
  if (!s->reference) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MeasureCreateMatrix(s->reference, type, &o->A));
  PetscCall(MatCreateVecs(o->A, &o->factor, NULL));
  PetscCall(ProblemFill(o->factor, 0));
  PetscCall(VecMXPSetPrecision(o->factor, precision));
  PetscCall(VecDuplicate(o->factor, &o->product));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MeasureCalls(const Setting *s, MatType type, MXPPrecision precision, Times times[])
{
  Operands o;

  PetscFunctionBeginUser;
  PetscCall(CreateOperands(s, type, precision, &o));
  for (int c = 0; c < CALL_COUNT; c++) {
    for (int extended = 0; extended <= (o.ours && calls[c].sums) && s->chosen[c]; extended++) {
      for (int i = 0; i < INPUTS + OUTPUTS; i++)
        PetscCall(VecMXPSetAccumulation(i < INPUTS ? o.in[i] : o.out[i - INPUTS], extended ? VEC_MXP_ACCUMULATE_EXTENDED : VEC_MXP_ACCUMULATE_DOUBLE));
      PetscCall(MeasureRepeated(calls[c].run, &o, &times[c][precision][extended]));
    }
  }
  for (int i = 0; i < INPUTS; i++) PetscCall(VecDestroy(&o.in[i]));
  for (int i = 0; i < OUTPUTS; i++) {
    PetscCall(VecDestroy(&o.out[i]));
    PetscCall(VecDestroy(&o.ghosted[i]));
    PetscCall(VecDestroy(&o.part[i]));
  }
  PetscCall(VecDestroy(&o.wide));
  PetscCall(VecDestroy(&o.factor));
  PetscCall(VecDestroy(&o.product));
  PetscCall(ISDestroy(&o.inner));
  PetscCall(PetscRandomDestroy(&o.random));
  PetscCall(MatDestroy(&o.A));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ChooseCalls(Setting *s)
{
  const char *names[CALL_COUNT + 4] = {0};
  PetscEnum   named[CALL_COUNT];
  PetscInt    count = CALL_COUNT;
  PetscBool   some;

  PetscFunctionBeginUser;
  for (int c = 0; c < CALL_COUNT; c++) names[c] = calls[c].name;
  names[CALL_COUNT] = names[CALL_COUNT + 1] = "calls";
  PetscCall(PetscOptionsGetEnumArray(NULL, NULL, "-calls", names, named, &count, &some));
  for (int c = 0; c < CALL_COUNT; c++) s->chosen[c] = (PetscBool)!some;
  for (PetscInt i = 0; i < count && some; i++) s->chosen[named[i]] = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With about so many entries, or 0 for as many as diffusion7 has rows */
PetscErrorCode MeasureVectors(MatType stock, MatType ours, PetscReal rows, double bandwidth)
{
  Times     times[CALL_COUNT] = {0};
  Setting   s                 = {0};
  PetscReal full;

  PetscFunctionBeginUser;
  PetscCall(ProblemGetFullRows("diffusion7", &full));
  if (rows <= 0) rows = full;
  PetscCall(ChooseCalls(&s));
  PetscCall(CreateSetting(rows, &s));
  if (Chosen(&s, Product)) PetscCall(ProblemCreate(PETSC_COMM_WORLD, "diffusion7", rows / full, &s.reference));
  for (MXPPrecision p = MXP_PRECISION_AUTO; p <= MXP_PRECISION_BFLOAT16; p++) PetscCall(MeasureCalls(&s, p ? ours : stock, p, times));
  PetscCall(MatDestroy(&s.reference));
  PetscCall(VecScatterDestroy(&s.scatter[REVERSED]));
  PetscCall(VecScatterDestroy(&s.scatter[SHUFFLED]));
  PetscCall(PetscFree(s.nodes));
  PetscCall(DMDestroy(&s.cube));

  const PetscInt length = s.length;
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\nVectors of %" PetscInt_FMT " entries\n", length));
  PetscCall(ReportHeading(
      "| call                  | stock, us | double | single |  half | bfloat16 | single, % of copy | half, % of copy | extended: double | single |  half |"));
  for (int c = 0; c < CALL_COUNT; c++) {
    const int    widths[] = {0, 6, 6, 5, 8}, extendedWidths[] = {0, 16, 6, 5};
    const double bytes = (double)calls[c].streams * (double)length * sizeof(PetscScalar);

    if (!s.chosen[c]) continue;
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
