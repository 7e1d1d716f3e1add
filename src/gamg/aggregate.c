/* Groups the nodes that a rank owns into aggregates. See kernels/aggregate.h. */
#include "gamg.h"

#define ROUNDS 4 /* between looks at whether any node is undecided */

/* Keeping aggregates to one side of each jump in the coefficients saves most iterations. It may make so many times as many. */
#define GROWTH 1.4

enum {
  WEIGHT,
  GHOST_START,
  KEY,
  NEAR,
  LABEL,
  BUFFERS
};

typedef struct {
  MxpSparse        matrix, graph, apart; /* the last has the aggregates that cross no jump */
  MxpLinkNodesArgs link;
  MxpBuffer        buffer[BUFFERS];
} Work;

static PetscErrorCode Weigh(MxpDevice *device, Mat A, MxpCoarsening how, Work *w)
{
  const int64_t nodes = A->rmap->n / how.size;
  Mat           blocks[MXP_BLOCKS];
  MxpCSR        ghosts;

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  PetscCall(MxpUploadStock(device, A));
  PetscCall(MxpSparseImport(device, blocks[MXP_LOCAL], &w->matrix, NULL));
  PetscCall(MxpReserve(device, (size_t)nodes * sizeof(double), &w->buffer[WEIGHT]));
  for (int i = KEY; i < BUFFERS; i++) PetscCall(MxpReserve(device, (size_t)nodes * sizeof(int32_t), &w->buffer[i]));
  w->link = (MxpLinkNodesArgs){w->matrix.csr, .size = (int)how.size, .threshold = how.threshold, .weight = w->buffer[WEIGHT].data, .key = w->buffer[KEY].data};
  if (blocks[MXP_GHOST]) {
    PetscCall(MxpGetCSR(device, blocks[MXP_GHOST], &ghosts));
    PetscCall(MxpShareIndices(device, ghosts.start, NULL, (int64_t)ghosts.rows + 1, &w->buffer[GHOST_START], (int32_t **)&w->link.ghostStart));
  }
  MxpLaunch(device, WeighNodes, &w->link, nodes);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With a flag, the graph has the edges that cross jumps, and the flag says whether there are any. */
static PetscErrorCode Link(MxpDevice *device, Work *w, int32_t *jumps)
{
  MxpLinkNodesArgs args  = w->link;
  const int64_t    nodes = args.matrix.rows / args.size;
  int64_t          edges;

  PetscFunctionBegin;
  PetscCall(MxpSparseBegin(device, nodes, nodes, &w->graph));
  PetscCall(MxpZero(&device->results));
  args.graph = w->graph.csr;
  args.jumps = jumps ? device->results.data : NULL;
  MxpLaunch(device, LinkNodes, &args, nodes);
  if (jumps) PetscCall(MxpDownload(device, jumps, args.jumps, sizeof(*jumps)));
  PetscCall(MxpSparseSumStarts(device, &w->graph, &edges));
  PetscCall(MxpSparseReserve(device, edges, PETSC_TRUE, &w->graph));
  args.graph = w->graph.csr;
  MxpLaunch(device, LinkNodes, &args, nodes);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Elect(MxpDevice *device, int distance, Work *w)
{
  MxpElectRootsArgs args = {w->graph.csr, w->buffer[KEY].data, w->buffer[NEAR].data, true, distance, device->results.data};

  PetscFunctionBegin;
  for (int32_t undecided = 1; undecided;) {
    for (int round = 0; round < ROUNDS; round++, args.first = false) {
      if (round == ROUNDS - 1) PetscCall(MxpZero(&device->results));
      MxpLaunch(device, SurveyKeys, &args, args.graph.rows);
      MxpLaunch(device, ElectRoots, &args, args.graph.rows);
    }
    PetscCall(MxpDownload(device, &undecided, args.undecided, sizeof(undecided)));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Gather(MxpDevice *device, int distance, Work *w, MxpSparse *of)
{
  const MxpRows graph    = w->graph.csr;
  const void   *key      = w->buffer[KEY].data;
  int32_t      *label[2] = {w->buffer[LABEL].data, w->buffer[NEAR].data};
  int64_t       aggregates, members;

  PetscFunctionBegin;
  PetscCall(MxpSparseBegin(device, graph.rows, 0, of));
  MxpLaunch(device, LabelNodes, &(MxpLabelNodesArgs){MXP_MARK_ROOTS, graph, key, NULL, of->csr.start}, graph.rows);
  PetscCall(MxpSparseSumStarts(device, of, &aggregates));
  MxpLaunch(device, LabelNodes, &(MxpLabelNodesArgs){MXP_NUMBER_ROOTS, graph, key, of->csr.start, label[0]}, graph.rows);
  for (int step = 0; step < distance; step++)
    MxpLaunch(device, LabelNodes, &(MxpLabelNodesArgs){MXP_JOIN, graph, key, label[step % 2], label[1 - step % 2]}, graph.rows);
  PetscCall(MxpSparseBegin(device, graph.rows, aggregates, of));
  MxpLaunch(device, LabelNodes, &(MxpLabelNodesArgs){MXP_MARK_MEMBERS, graph, key, label[distance % 2], of->csr.start}, graph.rows);
  PetscCall(MxpSparseSumStarts(device, of, &members));
  PetscCall(MxpSparseReserve(device, members, PETSC_FALSE, of));
  MxpLaunch(device, LabelNodes, &(MxpLabelNodesArgs){MXP_LIST_MEMBERS, of->csr, key, label[distance % 2], of->csr.column}, graph.rows);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Aggregate(MxpDevice *device, Mat A, MxpCoarsening how, Work *w, MxpSparse *of)
{
  int32_t jumps = 0;

  PetscFunctionBegin;
  PetscCall(Weigh(device, A, how, w));
  for (int apart = 0; apart <= jumps; apart++) {
    PetscCall(Link(device, w, apart ? NULL : &jumps));
    PetscCall(Elect(device, how.distance, w));
    PetscCall(Gather(device, how.distance, w, apart ? &w->apart : of));
  }
  if (!w->apart.csr.columns || w->apart.csr.columns > GROWTH * of->csr.columns) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpSparseDestroy(of));
  *of      = w->apart;
  w->apart = (MxpSparse){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The result has a row for each node, with its aggregate as the column. That of a node with no strong edge is empty. */
PetscErrorCode MxpAggregate(MxpDevice *device, Mat A, MxpCoarsening how, MxpSparse *of)
{
  Work w = {0};

  PetscFunctionBegin;
  const PetscErrorCode code = Aggregate(device, A, how, &w, of);
  PetscCall(MxpSparseDestroy(&w.apart));
  PetscCall(MxpSparseDestroy(&w.matrix));
  PetscCall(MxpSparseDestroy(&w.graph));
  for (int i = 0; i < BUFFERS; i++) PetscCall(MxpRelease(&w.buffer[i]));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}
