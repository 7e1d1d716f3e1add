/*
  Scatters of narrow vectors, against PETSc's of host vectors with the same values. Those are short enough for exact sums in double,
  so the results must agree to the bit once PETSc's is rounded. -seed and -episodes choose the random scatters.
*/
#include <petscdmda.h>
#include "vectors.h"

#define FORWARD(scatter, x, y) Scatter(scatter, x, y, INSERT_VALUES, SCATTER_FORWARD)

static uint64_t common, own; /* keys of random numbers: one that all ranks share, and one of this rank's */
static char     context[64];

static PetscInt Draw(uint64_t *key, PetscInt count)
{
  return (PetscInt)(ProblemNoise((*key)++) * (double)count);
}

static PetscErrorCode Scatter(VecScatter scatter, Vec x, Vec y, InsertMode insertion, ScatterMode mode)
{
  PetscFunctionBeginUser;
  PetscCall(VecScatterBegin(scatter, x, y, insertion, mode));
  PetscCall(VecScatterEnd(scatter, x, y, insertion, mode));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Auto stands for PETSc's vector on the host. */
static PetscErrorCode Create(MPI_Comm comm, MXPPrecision precision, PetscInt n, Vec *v)
{
  PetscFunctionBeginUser;
  PetscCall(VecCreate(comm, v));
  PetscCall(VecSetSizes(*v, n, PETSC_DETERMINE));
  PetscCall(VecSetType(*v, precision ? TestVecType : comm == PETSC_COMM_SELF || TestRanks == 1 ? VECSEQ : VECMPI));
  PetscCall(VecMXPSetPrecision(*v, precision));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Eight bits, with scales that differ from block to block */
static PetscErrorCode Fill(Vec v)
{
  PetscFunctionBeginUser;
  FillReals(v, ldexp((double)(Draw(&own, 511) - 255), (int)(i / 40 % 7) - 5));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode HostCopy(Vec v, Vec *copy)
{
  PetscInt n;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(Create(PetscObjectComm((PetscObject)v), MXP_PRECISION_AUTO, n, copy));
  PetscCall(VecCopy(v, *copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* v must hold the values of exact, rounded as its format rounds. Destroys exact. */
static PetscErrorCode ExpectRounded(Vec v, Vec *exact)
{
  const PetscReal *rounded;
  Vec              like;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(v, &like));
  PetscCall(VecCopy(*exact, like));
  PetscCall(VecGetArrayRead(like, (const PetscScalar **)&rounded));
  ExpectReals(v, rounded[i], context);
  PetscCall(VecRestoreArrayRead(like, (const PetscScalar **)&rounded));
  PetscCall(VecDestroy(&like));
  PetscCall(VecDestroy(exact));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Of the plugin's own vector operations. PETSc's scatter of copies in double is none. */
static PetscErrorCode CountOperations(int *count)
{
  PetscLogEvent      event;
  PetscEventPerfInfo info;

  PetscFunctionBeginUser;
  PetscCall(PetscLogEventGetId("MXPVec", &event));
  PetscCall(PetscLogEventGetPerfInfo(0, event, &info));
  *count = info.count;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One end of a scatter: all of a vector, or the part from an offset on */
typedef struct {
  Vec      whole, holder;
  IS       part;
  PetscInt n;
  bool     narrow, parallel;
} End;

static PetscErrorCode GetPart(const End *end, Vec whole, Vec *part)
{
  *part = whole;
  return end->part ? VecGetSubVector(whole, end->part, part) : PETSC_SUCCESS;
}

static PetscErrorCode RestorePart(const End *end, Vec whole, Vec *part)
{
  return end->part ? VecRestoreSubVector(whole, end->part, part) : PETSC_SUCCESS;
}

/* Scatters, and compares the whole of both vectors. The ends may be parts of one vector, or be the same. */
static PetscErrorCode Compare(VecScatter scatter, End *from, End *to, InsertMode insertion, ScatterMode mode, bool routed)
{
  Vec x, y, source, exact;
  int before, after;

  PetscFunctionBeginUser;
  PetscCall(HostCopy(from->whole, &source));
  PetscCall(HostCopy(to->whole, &exact));
  PetscCall(GetPart(from, source, &x));
  PetscCall(GetPart(to, exact, &y));
  PetscCall(Scatter(scatter, x, y, insertion, mode));
  PetscCall(RestorePart(to, exact, &y));
  PetscCall(RestorePart(from, source, &x));

  PetscCall(GetPart(from, from->whole, &x));
  PetscCall(GetPart(to, to->whole, &y));
  PetscCall(CountOperations(&before));
  PetscCall(Scatter(scatter, x, y, insertion, mode));
  PetscCall(CountOperations(&after));
  PetscCall(RestorePart(to, to->whole, &y));
  PetscCall(RestorePart(from, from->whole, &x));
  Expect((after > before) == routed, "%s: the scatter %s copies in double", context, routed ? "used" : "did not use");
  PetscCall(ExpectRounded(to->whole, &exact));
  PetscCall(from->whole == to->whole ? VecDestroy(&source) : ExpectRounded(from->whole, &source));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateEnd(MXPPrecision precision, bool parallel, PetscInt n, End *end)
{
  MPI_Comm       comm   = parallel ? PETSC_COMM_WORLD : PETSC_COMM_SELF;
  const bool     narrow = precision > MXP_PRECISION_DOUBLE;
  const PetscInt kind = narrow ? Draw(&common, 6) : 0, offset = kind >= 4 ? Draw(&own, 70) : 0;
  PetscInt       first;

  PetscFunctionBeginUser;
  *end = (End){.n = n, .narrow = narrow, .parallel = parallel};
  if (kind == 3 && parallel && precision == MXP_PRECISION_SINGLE) {
    PetscCall(CreateVector(precision, n, &end->holder));
    PetscCall(WrapMemoryOf(end->holder, precision, n, &end->whole));
  } else PetscCall(Create(comm, precision, n + 2 * offset, &end->whole));
  if (kind == 2) PetscCall(VecMXPSetEmulatedBits(end->whole, 6));
  PetscCall(VecGetOwnershipRange(end->whole, &first, NULL));
  if (kind >= 4) PetscCall(ISCreateStride(comm, n, first + offset, 1, &end->part));
  PetscCall(Fill(end->whole));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode DestroyEnd(End *end)
{
  PetscFunctionBeginUser;
  PetscCall(VecDestroy(&end->whole));
  PetscCall(VecDestroy(&end->holder));
  PetscCall(ISDestroy(&end->part));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* So many of the units of a vector: evenly spaced, or at random. No unit is taken more than a few times. */
static PetscErrorCode CreateIndices(PetscInt count, PetscInt bs, PetscInt units, IS *is)
{
  const PetscInt step = (PetscInt[]){1, 1, -1, 3, 37, 0}[Draw(&common, 6)], first = Draw(&common, units);
  PetscInt      *list;

  PetscFunctionBeginUser;
  PetscCall(PetscMalloc1(count, &list));
  for (PetscInt i = 0; i < count; i++)
    list[i] = (PetscInt)(step && units % 3 && units % 37 ? (first + (units + step) * (int64_t)(count * TestRank + i)) % units : Draw(&own, units));
  PetscCall(bs > 1 ? ISCreateBlock(PETSC_COMM_SELF, bs, count, list, PETSC_OWN_POINTER, is)
                   : ISCreateGeneral(PETSC_COMM_SELF, count, list, PETSC_OWN_POINTER, is));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Episode(PetscInt seed)
{
  const PetscInt units[] = {0, 1, 20, 64, 101, 700, 4300};
  End            ends[2];
  IS             is[2];
  Vec            shapes[2];
  VecScatter     scatter;
  PetscInt       sizes[2];

  PetscFunctionBeginUser;
  common = (uint64_t)seed << 32;
  own    = common + ((uint64_t)(TestRank + 1) << 24);
  PetscCall(PetscSNPrintf(context, sizeof(context), "seed %d", (int)seed));

  const PetscInt     bs = Draw(&common, 4) ? 1 : 3, layout = Draw(&common, 6), lead = Draw(&common, 2), length = Draw(&common, 7);
  const MXPPrecision narrow = (MXPPrecision)(MXP_PRECISION_SINGLE + Draw(&common, 3)), other = Draw(&common, 2) ? narrow : (MXPPrecision)Draw(&common, 5);
  for (int k = 0; k < 2; k++) {
    const PetscInt n = bs * units[(length + (PetscInt)3 * TestRank + k * layout % 2) % 7];

    PetscCall(CreateEnd(k == lead ? narrow : other, layout != k && layout != 2, n, &ends[k]));
    PetscCall(Create(PetscObjectComm((PetscObject)ends[k].whole), MXP_PRECISION_AUTO, n, &shapes[k]));
    PetscCall(VecGetSize(shapes[k], &sizes[k]));
  }

  const PetscInt count = PetscMin(sizes[0], sizes[1]) / bs * (PetscInt[]){1, 10, 10, 25}[Draw(&common, 4)] / 10 / TestRanks;
  for (int k = 0; k < 2; k++) PetscCall(CreateIndices(count, bs, sizes[k] / bs, &is[k]));
  PetscCall(VecScatterCreate(shapes[0], is[0], shapes[1], is[1], &scatter));

  const bool spans = TestRanks == 1 || layout == 2 || (ends[0].narrow && ends[0].parallel) || (ends[1].narrow && ends[1].parallel);
  for (int step = 0; step < 6; step++) {
    const bool reverse = Draw(&common, 2);
    PetscReal  most;

    /* Which of two values PETSc inserts in an entry is open, unless it runs on one processor. */
    PetscCall(VecSet(shapes[reverse], 1));
    PetscCall(VecSet(shapes[!reverse], 0));
    PetscCall(Scatter(scatter, shapes[reverse], shapes[!reverse], ADD_VALUES, reverse ? SCATTER_REVERSE : SCATTER_FORWARD));
    PetscCall(VecNorm(shapes[!reverse], NORM_INFINITY, &most));
    PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &most, 1, MPIU_REAL, MPI_MAX, PETSC_COMM_WORLD));

    const InsertMode insertion =
        (InsertMode[]){ADD_VALUES, MAX_VALUES, MIN_VALUES, INSERT_VALUES, INSERT_VALUES}[Draw(&common, most > 1 && TestRanks > 1 ? 3 : 5)];
    if (!REAL_SCALARS && (insertion == MAX_VALUES || insertion == MIN_VALUES)) continue;
    PetscCall(Fill(ends[reverse].whole));
    PetscCall(Compare(scatter, &ends[reverse], &ends[!reverse], insertion, reverse ? SCATTER_REVERSE : SCATTER_FORWARD, spans));
  }
  PetscCall(VecScatterDestroy(&scatter));
  for (int k = 0; k < 2; k++) {
    PetscCall(ISDestroy(&is[k]));
    PetscCall(VecDestroy(&shapes[k]));
    PetscCall(DestroyEnd(&ends[k]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Random(void)
{
  PetscInt seed = 1, episodes = 200;

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-seed", &seed, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-episodes", &episodes, NULL));
  for (PetscInt e = 0; e < episodes; e++) PetscCall(Episode(seed + e));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define LENGTH 1000

/* From each local entry to the one so many places on, or all to the first */
static PetscErrorCode CreateShift(Vec v, PetscInt shift, VecScatter *scatter)
{
  PetscInt first, n, N, *list;
  IS       from, to;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(v, &first, NULL));
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(VecGetSize(v, &N));
  PetscCall(PetscMalloc1(n, &list));
  for (PetscInt i = 0; i < n; i++) list[i] = shift ? (first + i + shift) % N : 0;
  PetscCall(ISCreateStride(PETSC_COMM_SELF, n, first, 1, &from));
  PetscCall(ISCreateGeneral(PETSC_COMM_SELF, n, list, PETSC_OWN_POINTER, &to));
  PetscCall(VecScatterCreate(v, from, v, to, scatter));
  PetscCall(ISDestroy(&from));
  PetscCall(ISDestroy(&to));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Within one vector, each edge takes the value from before the scatter. */
static PetscErrorCode SharedMemory(void)
{
  VecScatter scatter;
  PetscInt   first;
  End        all = {0}, halves[2];
  Vec        shape;

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  PetscCall(PetscStrncpy(context, "one vector", sizeof(context)));
  PetscCall(Create(PETSC_COMM_WORLD, MXP_PRECISION_AUTO, LENGTH / 2, &shape));
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(precision, LENGTH, &all.whole));
    PetscCall(Fill(all.whole));
    PetscCall(CreateShift(all.whole, 5, &scatter));
    PetscCall(Compare(scatter, &all, &all, INSERT_VALUES, SCATTER_FORWARD, true));
    PetscCall(Compare(scatter, &all, &all, ADD_VALUES, SCATTER_REVERSE, true));
    PetscCall(VecScatterDestroy(&scatter));

    PetscCall(VecGetOwnershipRange(all.whole, &first, NULL));
    for (int k = 0; k < 2; k++) {
      halves[k] = all;
      PetscCall(ISCreateStride(PETSC_COMM_WORLD, LENGTH / 2, first + k * LENGTH / 2, 1, &halves[k].part));
    }
    PetscCall(CreateShift(shape, 3, &scatter));
    for (int k = 0; k < 2; k++) PetscCall(Compare(scatter, &halves[k], &halves[!k], ADD_VALUES, SCATTER_FORWARD, true));
    for (int k = 0; k < 2; k++) PetscCall(ISDestroy(&halves[k].part));
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(VecDestroy(&all.whole));
  }
  PetscCall(VecDestroy(&shape));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc takes over where one entry has very many terms, and for other kinds of forest. A remapped scatter follows its new edges. */
static PetscErrorCode OtherScatters(void)
{
  PetscInt   map[LENGTH];
  VecScatter scatter;
  End        x = {0}, y = {0}, gathered = {0};

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  PetscCall(PetscStrncpy(context, "other scatters", sizeof(context)));
  for (int i = 0; i < LENGTH; i++) map[i] = 7 * i % LENGTH;
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(precision, LENGTH, &x.whole));
    PetscCall(VecDuplicate(x.whole, &y.whole));
    PetscCall(Fill(x.whole));
    PetscCall(CreateShift(x.whole, 0, &scatter));
    PetscCall(Compare(scatter, &x, &y, ADD_VALUES, SCATTER_FORWARD, false));
    PetscCall(Compare(scatter, &x, &y, ADD_VALUES, SCATTER_REVERSE, true));
    PetscCall(VecScatterDestroy(&scatter));

    PetscCall(CreateShift(x.whole, 300, &scatter));
    for (int again = 0; again < 3; again++) {
      PetscCall(Compare(scatter, &x, &y, INSERT_VALUES, SCATTER_FORWARD, true));
      PetscCall(Compare(scatter, &x, &y, INSERT_VALUES, SCATTER_REVERSE, true));
      PetscCall(VecScatterRemap(scatter, map, NULL));
    }
    PetscCall(VecScatterDestroy(&scatter));

    PetscCall(PetscOptionsSetValue(NULL, "-sf_type", PetscDefined(HAVE_MPI_NEIGHBORHOOD_COLLECTIVES) ? PETSCSFNEIGHBOR : PETSCSFBASIC));
    PetscCall(CreateShift(x.whole, 300, &scatter));
    PetscCall(PetscOptionsClearValue(NULL, "-sf_type"));
    PetscCall(Compare(scatter, &x, &y, ADD_VALUES, SCATTER_FORWARD, true));
    PetscCall(VecScatterDestroy(&scatter));

    PetscCall(VecScatterCreateToAll(x.whole, &scatter, &gathered.whole));
    PetscCall(Compare(scatter, &x, &gathered, INSERT_VALUES, SCATTER_FORWARD, TestRanks == 1));
    PetscCall(Compare(scatter, &gathered, &y, ADD_VALUES, SCATTER_REVERSE, TestRanks == 1));
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(DestroyEnd(&gathered));
    PetscCall(DestroyEnd(&x));
    PetscCall(DestroyEnd(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Grid(void)
{
  VecScatter toLocal, localToLocal;
  End        global = {0}, local = {0};
  DM         grid;

  PetscFunctionBeginUser;
  PetscCall(PetscLogDefaultBegin());
  PetscCall(PetscStrncpy(context, "grid", sizeof(context)));
  PetscCall(
      DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_GHOSTED, DMDA_STENCIL_BOX, 70, 45, PETSC_DECIDE, PETSC_DECIDE, 2, 2, NULL, NULL, &grid));
  PetscCall(DMSetVecType(grid, TestVecType));
  PetscCall(DMSetUp(grid));
  PetscCall(DMDAGetScatter(grid, &toLocal, &localToLocal));
  FOR_NARROW(precision)
  {
    PetscCall(DMCreateGlobalVector(grid, &global.whole));
    PetscCall(DMCreateLocalVector(grid, &local.whole));
    PetscCall(VecMXPSetPrecision(global.whole, precision));
    PetscCall(VecMXPSetPrecision(local.whole, precision));
    PetscCall(Fill(global.whole));
    PetscCall(Compare(toLocal, &global, &local, INSERT_VALUES, SCATTER_FORWARD, true));
    PetscCall(Fill(local.whole));
    PetscCall(Compare(toLocal, &local, &global, ADD_VALUES, SCATTER_REVERSE, true));
    PetscCall(Compare(toLocal, &global, &local, ADD_VALUES, SCATTER_FORWARD_LOCAL, true));
    PetscCall(Compare(toLocal, &local, &global, INSERT_VALUES, SCATTER_REVERSE_LOCAL, true));
    PetscCall(Compare(localToLocal, &local, &local, INSERT_VALUES, SCATTER_FORWARD, TestRanks == 1));
    PetscCall(DestroyEnd(&global));
    PetscCall(DestroyEnd(&local));
  }
  PetscCall(DMDestroy(&grid));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each rank's first entry comes from another rank, and its neighbours from this one. The source changes before the scatter ends. */
static PetscErrorCode ChangedSource(void)
{
  VecScatter scatter;
  PetscInt   first;
  IS         all;
  Vec        parent, x, y;

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(precision, LENGTH, &parent));
    PetscCall(VecDuplicate(parent, &y));
    PetscCall(VecSet(parent, 3));
    PetscCall(CreateShift(y, 1, &scatter));
    PetscCall(VecGetOwnershipRange(y, &first, NULL));
    PetscCall(ISCreateStride(PETSC_COMM_WORLD, LENGTH, first, 1, &all));
    PetscCall(VecGetSubVector(parent, all, &x));
    PetscCall(VecScatterBegin(scatter, x, y, INSERT_VALUES, SCATTER_FORWARD));
    PetscCall(VecSet(parent, 5));
    PetscCall(VecScatterEnd(scatter, x, y, INSERT_VALUES, SCATTER_FORWARD));
    ExpectReals(y, i % PARTS ? 0 : 3, "the values at the beginning");
    PetscCall(VecRestoreSubVector(parent, all, &x));
    PetscCall(ISDestroy(&all));
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(VecDestroy(&parent));
    PetscCall(VecDestroy(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* As with PETSc's vectors on the host, a scatter uses an array that is out or placed, also if that is so on one rank only. */
static PetscErrorCode HeldArrays(void)
{
  PetscScalar placed[LENGTH], *array;
  VecScatter  scatter;
  Vec         x, y;

  PetscFunctionBeginUser;
  if (PetscDefined(HAVE_DEVICE) && strcmp(TestVecType, VECMXP) != 0) PetscFunctionReturn(PETSC_SUCCESS); /* nor do PETSc's on a GPU */
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(precision, LENGTH, &x));
    PetscCall(VecDuplicate(x, &y));
    PetscCall(CreateShift(x, 7, &scatter));
    PetscCall(VecSet(x, 2));
    if (!TestRank) PetscCall(VecGetArray(y, &array));
    PetscCall(FORWARD(scatter, x, y));
    if (!TestRank) PetscCall(VecRestoreArray(y, &array));
    ExpectReals(y, i % PARTS ? 0 : 2, "a result whose array is out");

    PetscCall(VecPlaceArray(x, placed));
    for (int round = 3; round < 5; round++) {
      for (int i = 0; i < LENGTH; i++) placed[i] = round;
      PetscCall(FORWARD(scatter, x, y));
      ExpectReals(y, i % PARTS ? 0 : round, "from a placed array");
    }
    PetscCall(VecSet(y, 6));
    PetscCall(FORWARD(scatter, y, x));
    for (int i = 0; i < LENGTH; i++) Expect(placed[i] == 6, "entry %d of the placed array is %g", i, PetscRealPart(placed[i]));
    PetscCall(VecResetArray(x));

    FillReals(x, i % PARTS ? 0 : i / PARTS % 10);
    PetscCall(VecGetArray(x, &array));
    PetscCall(FORWARD(scatter, x, x));
    PetscCall(VecRestoreArray(x, &array));
    ExpectReals(x, i % PARTS ? 0 : (i / PARTS + 3) % 10, "within an array that is out");
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A NaN or an Inf that travels is not new, and one that rounding makes is. */
static PetscErrorCode Specials(void)
{
  VecScatter scatter;
  Vec        x, y;

  PetscFunctionBeginUser;
  FOR_NARROW(precision)
  {
    PetscCall(CreateVector(MXP_PRECISION_DOUBLE, LENGTH, &x));
    PetscCall(CreateVector(precision, LENGTH, &y));
    PetscCall(VecMXPSetCheckFinite(y, PETSC_TRUE));
    PetscCall(CreateShift(x, LENGTH, &scatter));
    FillReals(x, i == 5 ? NAN : i == 6 ? -INFINITY : -0.0);
    PetscCall(FORWARD(scatter, x, y));
    ExpectReals(y, i == 5 ? NAN : i == 6 ? -INFINITY : -0.0, "special values");
    if (REAL_SCALARS) {
      PetscCall(VecSet(y, -1));
      PetscCall(Scatter(scatter, x, y, MIN_VALUES, SCATTER_REVERSE));
      ExpectReals(y, i == 5 ? NAN : i == 6 ? -INFINITY : -1, "the least of special values");
    }
    PetscCall(VecSet(y, 0));
    PetscCall(VecSet(x, 1e60));
    if (precision == MXP_PRECISION_SINGLE) ExpectError(FORWARD(scatter, x, y), "VecScatter() made an Inf");
    else PetscCall(FORWARD(scatter, x, y));
    if (precision == MXP_PRECISION_SINGLE) {
      PetscCall(VecLockReadPop(x)); /* PETSc's, after any error */
      PetscCall(VecLockWriteSet(y, PETSC_FALSE));
    }
    PetscCall(VecScatterDestroy(&scatter));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&y));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With few terms for each entry and with very many, from all ranks, and with values on the backend */
static PetscErrorCode Coordinates(void)
{
  const PetscScalar *values;
  PetscInt           rows[LENGTH];
  Vec                v, exact, given;

  PetscFunctionBeginUser;
  PetscCall(PetscStrncpy(context, "COO", sizeof(context)));
  own = (uint64_t)TestRank << 24;
  PetscCall(CreateVector(MXP_PRECISION_DOUBLE, LENGTH, &given));
  PetscCall(Fill(given));
  for (int way = 0; way < 12; way++) {
    PetscCall(CreateVector((MXPPrecision)(MXP_PRECISION_SINGLE + way % 3), 300, &v));
    PetscCall(Fill(v));
    PetscCall(HostCopy(v, &exact));
    for (int i = 0; i < LENGTH; i++) rows[i] = way / 3 == 1 && i % 2 ? 7 : Draw(&own, 300 * TestRanks);
    for (int k = 0; k < 2; k++) {
      Vec w = k ? v : exact;

      PetscCall(VecSetOption(w, VEC_IGNORE_OFF_PROC_ENTRIES, (PetscBool)(way / 3 == 2)));
      PetscCall(VecSetPreallocationCOO(w, way / 3 == 3 && !TestRank ? 0 : LENGTH, rows));
      PetscCall(k && way % 2 ? VecGetArrayReadAndMemType(given, &values, NULL) : VecGetArrayRead(given, &values));
      PetscCall(VecSetValuesCOO(w, values, way % 4 ? ADD_VALUES : INSERT_VALUES));
      PetscCall(k && way % 2 ? VecRestoreArrayReadAndMemType(given, &values) : VecRestoreArrayRead(given, &values));
    }
    PetscCall(ExpectRounded(v, &exact));
    ExpectError(VecSetPreallocationCOO(v, 1, (PetscInt[]){-1}), "negative index -1");
    ExpectError(VecSetPreallocationCOO(v, 1, (PetscInt[]){300 * TestRanks}), "of a vector that has");
    PetscCall(VecDestroy(&v));
  }
  PetscCall(VecDestroy(&given));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Random),     CASE(SharedMemory), CASE(OtherScatters), CASE(Grid), CASE(ChangedSource),
                              CASE(HeldArrays), CASE(Specials),     CASE(Coordinates),   {NULL}};
