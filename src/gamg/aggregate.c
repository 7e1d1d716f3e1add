/* Groups the nodes that a rank owns into aggregates. See kernels/aggregate.h. */
#include "gamg.h"

#define ROUNDS 4 /* between looks at whether any node is undecided */

enum {
  WEIGHT,
  GHOST_START,
  KEY,
  NEAR,
  LABEL,
  BUFFERS
};

typedef struct {
  MxpSparse matrix, graph;
  MxpBuffer buffer[BUFFERS];
} Work;

static PetscErrorCode Link(MxpDevice *device, Mat A, MxpCoarsening how, Work *w)
{
  const int64_t    nodes = A->rmap->n / how.size;
  MxpLinkNodesArgs args  = {.size = (int)how.size, .threshold = how.threshold};
  Mat              blocks[MXP_BLOCKS];
  MxpCSR           ghosts;
  int64_t          edges;

  PetscFunctionBegin;
  PetscCall(MxpGetBlocks(A, blocks));
  PetscCall(MxpUploadStock(device, A));
  PetscCall(MxpSparseImport(device, blocks[MXP_LOCAL], &w->matrix, NULL));
  if (blocks[MXP_GHOST]) {
    PetscCall(MxpGetCSR(device, blocks[MXP_GHOST], &ghosts));
    PetscCall(MxpShareIndices(device, ghosts.start, NULL, (int64_t)ghosts.rows + 1, &w->buffer[GHOST_START], (int32_t **)&args.ghostStart));
  }
  PetscCall(MxpReserve(device, (size_t)nodes * sizeof(double), &w->buffer[WEIGHT]));
  for (int i = KEY; i < BUFFERS; i++) PetscCall(MxpReserve(device, (size_t)nodes * sizeof(int32_t), &w->buffer[i]));
  PetscCall(MxpSparseBegin(device, nodes, nodes, &w->graph));
  args.matrix = w->matrix.csr;
  args.graph  = w->graph.csr;
  args.weight = w->buffer[WEIGHT].data;
  args.key    = w->buffer[KEY].data;
  MxpLaunch(device, WeighNodes, &args, nodes);
  MxpLaunch(device, LinkNodes, &args, nodes);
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

/* The result has a row for each node, with its aggregate as the column. That of a node with no strong edge is empty. */
PetscErrorCode MxpAggregate(MxpDevice *device, Mat A, MxpCoarsening how, MxpSparse *of)
{
  Work w = {0};

  PetscFunctionBegin;
  PetscErrorCode code = Link(device, A, how, &w);
  if (!code) code = Elect(device, how.distance, &w);
  if (!code) code = Gather(device, how.distance, &w, of);
  PetscCall(MxpSparseDestroy(&w.matrix));
  PetscCall(MxpSparseDestroy(&w.graph));
  for (int i = 0; i < BUFFERS; i++) PetscCall(MxpRelease(&w.buffer[i]));
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}
