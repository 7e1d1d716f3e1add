/* Moves values along the edges of a star forest, from or to a narrow vector. Those that leave their rank travel as doubles. */
#include <petsc/private/sfimpl.h>
#include "route.h"

/* One thread adds up all terms of an entry. With more than so many, PETSc's own scatter is the faster. */
#define MAX_DEPTH 128

/* How the edges within a rank are followed */
typedef enum {
  DIRECTLY, /* but for those into blocks that wait for other ranks, since the source may have changed by then */
  STAGED,   /* through a buffer, since the two ends are on different devices, or share memory */
  IN_PLACE  /* likewise, but without the edges that would put an entry where it is */
} Way;

/* For terminals of one kind */
typedef struct MxpPlan {
  MxpDevice      *sender, *receiver;
  int             skew;
  Way             way;
  int64_t         read; /* reals of the source, up to the last that an edge takes */
  MxpMoves        send, stage, receive;
  MxpBuffer       staged, arrived; /* the second only if the devices differ */
  struct MxpPlan *next;
} MxpPlan;

/* The roots or the leaves of this rank, by the rank that each is joined to. This rank comes first. */
typedef struct {
  __typeof__(((PetscSF)0)->nranks) count;
  const PetscMPIInt               *rank;
  const PetscInt                  *start, *unit;
  PetscInt                         local, remote;
} Side;

static PetscErrorCode GetSide(PetscSF sf, PetscBool leaves, Side *side)
{
  PetscMPIInt rank;

  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_rank(PetscObjectComm((PetscObject)sf), &rank));
  if (leaves) PetscCall(PetscSFGetRootRanks(sf, &side->count, &side->rank, &side->start, &side->unit, NULL));
  else PetscCall(PetscSFGetLeafRanks(sf, &side->count, &side->rank, &side->start, &side->unit));
  side->local  = side->count && side->rank[0] == rank ? side->start[1] : 0;
  side->remote = side->start[side->count] - side->local;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* In reals */
static int64_t Extent(const Side *side, PetscInt bs)
{
  PetscInt last = -1;

  for (PetscInt i = 0; i < side->local + side->remote; i++) last = PetscMax(last, side->unit[i]);
  return ((int64_t)last + 1) * bs * MXP_PARTS;
}

/* Each rank tells its neighbours where their units begin in its send buffer. */
static PetscErrorCode Connect(PetscSF sf, const Side *from, const Side *to, MxpExchange *exchange)
{
  MPI_Comm     comm = PetscObjectComm((PetscObject)sf);
  PetscInt    *told, *heard;
  PetscSFNode *origins;
  MPI_Request *requests;
  PetscMPIInt  tag, count = 0;

  PetscFunctionBegin;
  PetscCall(PetscObjectGetNewTag((PetscObject)sf, &tag));
  PetscCall(PetscMalloc3(from->count, &told, to->count, &heard, from->count + to->count, &requests));
  for (int r = to->local > 0; r < to->count; r++) PetscCallMPI(MPI_Irecv(&heard[r], 1, MPIU_INT, to->rank[r], tag, comm, &requests[count++]));
  for (int r = from->local > 0; r < from->count; r++) {
    told[r] = from->start[r] - from->local;
    PetscCallMPI(MPI_Isend(&told[r], 1, MPIU_INT, from->rank[r], tag, comm, &requests[count++]));
  }
  PetscCallMPI(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
  PetscCall(PetscMalloc1(to->remote, &origins));
  for (int r = to->local > 0; r < to->count; r++) {
    for (PetscInt i = to->start[r]; i < to->start[r + 1]; i++) origins[i - to->local] = (PetscSFNode){to->rank[r], heard[r] + i - to->start[r]};
  }
  PetscCall(PetscFree3(told, heard, requests));
  PetscCall(MxpExchangeCreate(comm, from->remote, to->remote, origins, exchange));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The edges within the rank fill a buffer, and then lead from there. */
static PetscErrorCode PlanStage(MxpPlan *plan, PetscInt bs, MxpEdges *edges)
{
  MxpDevice   *gpu   = plan->sender->gpu ? plan->sender : plan->receiver;
  const size_t bytes = (size_t)edges->count * (size_t)bs * sizeof(PetscScalar);

  PetscFunctionBegin;
  PetscCall(MxpMovesCreate(plan->sender, (MxpEdges[2]){{edges->count, edges->from}}, bs, 0, NULL, &plan->stage));
  edges->from = NULL;
  if (plan->sender == plan->receiver) PetscCall(MxpReserve(plan->sender, bytes, &plan->staged));
  else {
    PetscCall(MxpReserve(gpu, bytes, gpu == plan->sender ? &plan->staged : &plan->arrived));
    PetscCall(MxpReservePinned(gpu, bytes, gpu == plan->sender ? &plan->arrived : &plan->staged));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Leaves the plan without moves if the kernel's indices are too short. */
static PetscErrorCode FillPlan(const Side *from, const Side *to, PetscInt bs, MxpPlan *plan)
{
  const int64_t terms    = (int64_t)PetscMax(from->local + from->remote, to->local + to->remote) * bs * MXP_PARTS;
  MxpEdges      edges[2] = {{from->local, from->unit, to->unit}, {to->remote, NULL, to->remote ? to->unit + to->local : NULL}};
  PetscInt     *sources = NULL, *results = NULL;

  PetscFunctionBegin;
  plan->read = Extent(from, bs);

  const int64_t written = Extent(to, bs);
  if (PetscMax(PetscMax(plan->read, written), terms) > INT32_MAX - 2 * MXP_SCALE_BLOCK) PetscFunctionReturn(PETSC_SUCCESS);
  if (plan->way == IN_PLACE) {
    PetscCall(PetscMalloc2(from->local, &sources, from->local, &results));
    edges[0] = (MxpEdges){0, sources, results};
    for (PetscInt i = 0; i < from->local; i++) {
      sources[edges[0].count] = from->unit[i];
      results[edges[0].count] = to->unit[i];
      edges[0].count += from->unit[i] != to->unit[i];
    }
  }
  if (plan->way != DIRECTLY) PetscCall(PlanStage(plan, bs, &edges[0]));
  PetscCall(MxpMovesCreate(plan->sender, (MxpEdges[2]){{from->remote, from->remote ? from->unit + from->local : NULL}}, bs, 0, NULL, &plan->send));
  PetscCall(MxpMovesCreate(plan->receiver, edges, bs, plan->skew, plan->way == DIRECTLY ? &plan->stage : NULL, &plan->receive));
  if (plan->way == DIRECTLY) PetscCall(MxpReserve(plan->sender, (size_t)plan->stage.terms * sizeof(PetscScalar), &plan->staged));
  PetscCall(PetscFree2(sources, results));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Adds a plan like the given one to the route. The first makes all ranks decide whether the route is fit. */
static PetscErrorCode AddPlan(MxpRoute *route, PetscSF sf, PetscBool reverse, MxpPlan kind)
{
  MxpPlan *plan;
  Side     from, to;

  PetscFunctionBegin;
  PetscCall(GetSide(sf, reverse, &from));
  PetscCall(GetSide(sf, (PetscBool)!reverse, &to));
  PetscCall(PetscNew(&plan));
  *plan        = kind;
  plan->next   = route->plans;
  route->plans = plan;
  PetscCall(FillPlan(&from, &to, (PetscInt)(route->now.unitBytes / sizeof(PetscScalar)), plan));
  PetscCheck(!route->decided || plan->receive.device, PETSC_COMM_SELF, PETSC_ERR_SUP, "A scatter of a narrow vector was remapped to more than 2^31 reals");
  if (route->decided) PetscFunctionReturn(PETSC_SUCCESS);

  int any[2] = {!plan->receive.device || plan->receive.depth > MAX_DEPTH, to.remote > 0};
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, any, 2, MPI_INT, MPI_MAX, PetscObjectComm((PetscObject)sf)));
  route->decided = PETSC_TRUE;
  route->fit     = (PetscBool)!any[0];
  if (!route->fit) PetscCall(MxpRouteDropPlans(route));
  else if (any[1]) PetscCall(Connect(sf, &from, &to, &route->exchange));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Open(MxpTerminal terminal, MxpAccess access, MxpDevice **device, MxpReals *values)
{
  const MxpFamily *family = &MxpFamilies[PetscMemTypeHost(terminal.type) ? MXP_HOST : PetscMemTypeHIP(terminal.type) ? MXP_HIP : MXP_CUDA];

  PetscFunctionBegin;
  *values = MxpPlain(MxpDoubles(terminal.array));
  if (terminal.vec) PetscCall(VecMXPGetReals(terminal.vec, access, values));
  if (device && terminal.vec) *device = NarrowOf(terminal.vec)->device;
  else if (device) PetscCall(MxpDeviceGet(family, device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static MxpReals ValuesIn(const MxpBuffer *buffer)
{
  return MxpPlain(MxpDoubles(buffer->data));
}

/* Whether writing one terminal may change the other. Arrays of doubles come without their lengths. */
static bool MayOverlap(Vec x, MxpReals a, Vec y, MxpReals b)
{
  if (!x || !y) return !x && !y;

  const uintptr_t aEnd = (uintptr_t)a.data + (size_t)MxpLength(x->map) * MxpBytes(a.precision);
  const uintptr_t bEnd = (uintptr_t)b.data + (size_t)MxpLength(y->map) * MxpBytes(b.precision);

  return ((uintptr_t)a.data < bEnd && (uintptr_t)b.data < aEnd) || MxpShareBlock(a, MxpLength(x->map), b, MxpLength(y->map));
}

static PetscErrorCode Stage(MxpPlan *plan, MxpReals x)
{
  PetscFunctionBegin;
  if (plan->staged.pinned) PetscCall(MxpDeviceWait(plan->receiver)); /* it may still be uploading the last values */
  PetscCall(MxpMovesApply(&plan->stage, PETSC_FALSE, MXP_INSERT, ValuesIn(&plan->staged), x, x));
  if (plan->staged.pinned) PetscCall(MxpUpload(plan->receiver, plan->arrived.data, plan->staged.data, plan->staged.bytes));
  if (plan->arrived.pinned) PetscCall(MxpDownload(plan->sender, plan->arrived.data, plan->staged.data, plan->staged.bytes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Receive(const MxpRoute *route, PetscBool late, MxpReals x)
{
  const MxpMoves *moves = &route->now.plan->receive;
  MxpReals        y;

  PetscFunctionBegin;
  if (!(late ? moves->late : moves->early)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(Open(route->now.to, MXP_UPDATES, NULL, &y));
  PetscCall(MxpMovesApply(moves, late, route->now.insertion, y, x, ValuesIn(&route->exchange.received)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static MxpReals Staged(const MxpPlan *plan)
{
  return ValuesIn(plan->arrived.data ? &plan->arrived : &plan->staged);
}

/*
  For the call of this name: from the roots to the leaves, or in reverse. A unit is some scalars. Collective.
  Afterwards, a route that is not fit has done nothing, and must not be ended.
*/
PetscErrorCode MxpRouteBegin(MxpRoute *route, const char name[], PetscSF sf, PetscBool reverse, MPI_Datatype unit, MxpTerminal from, MxpTerminal to,
                             MxpInsertion insertion)
{
  MxpPlan     kind = {0}, *plan = route->plans;
  MxpReals    x, y;
  PetscMPIInt bytes;

  PetscFunctionBegin;
  if (route->decided && !route->fit) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCallMPI(MPI_Type_size(unit, &bytes));
  route->now = (__typeof__(route->now)){NULL, name, to, insertion, unit, (size_t)bytes};
  PetscCall(Open(to, MXP_READS, &kind.receiver, &y));
  PetscCall(Open(from, MXP_READS, &kind.sender, &x));
  kind.skew = y.skew;
  if (kind.sender != kind.receiver || MayOverlap(from.vec, x, to.vec, y)) kind.way = STAGED;
  if (from.vec == to.vec && from.array == to.array && insertion == MXP_INSERT) kind.way = IN_PLACE;
  while (plan && (plan->sender != kind.sender || plan->receiver != kind.receiver || plan->skew != kind.skew || plan->way != kind.way)) plan = plan->next;
  if (!plan) PetscCall(AddPlan(route, sf, reverse, kind));
  if (!route->fit) PetscFunctionReturn(PETSC_SUCCESS);
  route->now.plan = plan = plan ? plan : route->plans;

  PetscCall(PetscLogEventBegin(MXP_Vec, 0, 0, 0, 0));
  if (to.vec) PetscCall(MxpCheckBegin(to.vec, 2, (Vec[]){from.vec, to.vec}, &route->now.check));
  if (!from.vec) PetscCall(MxpCheckDoubles(&route->now.check, plan->sender, plan->read, from.array));
  if (route->exchange.sf) {
    PetscCall(MxpExchangeReserve(&route->exchange, plan->sender, plan->receiver, (size_t)bytes));
    PetscCall(MxpMovesApply(&plan->send, PETSC_FALSE, MXP_INSERT, ValuesIn(&route->exchange.send), x, x));
    PetscCall(MxpExchangeBegin(&route->exchange, unit, (size_t)bytes));
  }
  PetscCall(Stage(plan, x));
  PetscCall(Receive(route, PETSC_FALSE, plan->way == DIRECTLY ? x : Staged(plan)));
  PetscCall(PetscLogEventEnd(MXP_Vec, 0, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpRouteEnd(MxpRoute *route)
{
  const MxpBuffer *received = &route->exchange.received;

  PetscFunctionBegin;
  if (route->exchange.sf) {
    PetscCall(MxpExchangeEnd(&route->exchange, route->now.unit, route->now.unitBytes));
    PetscCall(MxpCheckDoubles(&route->now.check, received->device, (int64_t)(received->bytes / sizeof(double)), received->data));
    PetscCall(Receive(route, PETSC_TRUE, Staged(route->now.plan)));
  }
  PetscCall(MxpCheckEnd(&route->now.check, route->now.name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* After a change to the units that the edges join, but not to their ranks */
PetscErrorCode MxpRouteDropPlans(MxpRoute *route)
{
  PetscFunctionBegin;
  while (route->plans) {
    MxpPlan *plan = route->plans;

    route->plans = plan->next;
    PetscCall(MxpMovesDestroy(&plan->send));
    PetscCall(MxpMovesDestroy(&plan->stage));
    PetscCall(MxpMovesDestroy(&plan->receive));
    PetscCall(MxpRelease(&plan->staged));
    PetscCall(MxpRelease(&plan->arrived));
    PetscCall(PetscFree(plan));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpRouteDestroy(MxpRoute *route)
{
  PetscFunctionBegin;
  PetscCall(MxpRouteDropPlans(route));
  PetscCall(MxpExchangeDestroy(&route->exchange));
  *route = (MxpRoute){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}
