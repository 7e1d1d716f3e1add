/*
  Aggregates of the nodes of a matrix, and the tentative prolongator on them. Their roots are the independent set that a
  greedy search would find, if it took the nodes in the order of their keys. So no result depends on the order of threads.
*/
#pragma once

#include "sparse.h"

#define MXP_MAX_NODE 16 /* unknowns */

/* An edge crosses a jump in the coefficients if it is weaker than this, and the weights of its nodes differ by over this factor. */
#define MXP_WEAK 0.01
#define MXP_JUMP 10

/* A node's key is 0 once it cannot be a root, and has this bit once it is one. */
#define MXP_ROOT 0x80000000U

typedef struct {
  MxpRows        matrix, graph; /* the graph has the strong edges between nodes, and their strengths */
  int            size;          /* of a node */
  double         threshold;
  int32_t       *jumps;      /* is set if an edge crosses a jump. If NULL, such edges are left out. */
  double        *weight;     /* by node: one over the root of the size of its own block */
  const int32_t *ghostStart; /* optional: of the rows' entries for other ranks */
  uint32_t      *key;
} MxpWeighNodesArgs, MxpLinkNodesArgs;

MXP_INLINE void MxpWeighNodesItem(const MxpWeighNodesArgs *a, int64_t node)
{
  const MxpRows *m     = &a->matrix;
  const int32_t  first = (int32_t)node * a->size;
  double         sum   = 0;

  for (int32_t row = first; row < first + a->size; row++) {
    const int32_t end = m->start[row + 1];

    for (int32_t e = MxpBisect(m->column, m->start[row], end, first); e < end && m->column[e] < first + a->size; e++) sum += fabs(m->values[e]);
  }
  a->weight[node] = sum > 0 ? 1 / sqrt(sum) : 0;
}

/* In place. Jacobi takes a zero on the diagonal for a one. */
typedef struct {
  double *diagonal;
} MxpInvertRootsArgs;

MXP_INLINE void MxpInvertRootsItem(const MxpInvertRootsArgs *a, int64_t i)
{
  a->diagonal[i] = a->diagonal[i] == 0 ? 1 : 1 / sqrt(fabs(a->diagonal[i]));
}

MXP_INLINE bool MxpIsStrong(const MxpLinkNodesArgs *a, double strength, double one, double other)
{
  if (strength <= a->threshold) return false;
  if (!(strength < MXP_WEAK && MXP_MAX(one, other) > MXP_JUMP * MXP_MIN(one, other))) return true;
  if (a->jumps) *a->jumps = 1;
  return a->jumps != NULL;
}

/* Distinct for distinct nodes, and never 0 */
MXP_INLINE uint32_t MxpKeyOf(int64_t node)
{
  uint32_t key = (uint32_t)node + 1;

  MXP_FOR(round, 4) key = (key ^ key >> 15) * 0x2f6b49e5U & ~MXP_ROOT;
  return key;
}

/* Merges the rows of a node. Until the graph has room for its edges, this leaves their number in its start. A node with none needs no coarse level. */
MXP_INLINE void MxpLinkNodesItem(const MxpLinkNodesArgs *a, int64_t node)
{
  const MxpRows *m = &a->matrix, *g = &a->graph;
  const int32_t *start = m->start + node * a->size;
  int32_t        at[MXP_MAX_NODE], edges = 0;

  for (int r = 0; r < a->size; r++) at[r] = start[r];
  for (int32_t other = -1; other != INT32_MAX;) {
    int32_t next = INT32_MAX;
    double  sum  = 0;

    for (int r = 0; r < a->size; r++) {
      int32_t e = at[r];

      for (; e < start[r + 1] && m->column[e] < (other + 1) * a->size; e++) sum += fabs(m->values[e]);
      if (e < start[r + 1]) next = MXP_MIN(next, m->column[e]);
      at[r] = e;
    }
    const double strength = other < 0 ? 0 : sum * a->weight[node] * a->weight[other];
    if (other >= 0 && other != node && MxpIsStrong(a, strength, a->weight[node], a->weight[other])) {
      if (g->column) g->column[g->start[node] + edges] = other;
      if (g->column) g->values[g->start[node] + edges] = strength;
      edges++;
    }
    other = next == INT32_MAX || a->size == 1 ? next : next / a->size;
  }
  if (!g->column) g->start[node] = edges;
  a->key[node] = edges || (a->ghostStart && a->ghostStart[(node + 1) * a->size] > a->ghostStart[node * a->size]) ? MxpKeyOf(node) : 0;
}

/* One round is a survey and then an election. Roots are further apart than the distance, which is 1 or 2. */
typedef struct {
  MxpRows   graph;
  uint32_t *key;
  uint32_t *near; /* by node: the greatest key of it and its neighbours */
  bool      first;
  int       distance;
  int32_t  *undecided; /* is set if some node still is */
} MxpSurveyKeysArgs, MxpElectRootsArgs;

MXP_INLINE uint32_t MxpGreatestAround(const MxpRows *g, const uint32_t *key, int64_t node)
{
  uint32_t greatest = key[node];

  for (int32_t e = g->start[node], end = g->start[node + 1]; e < end; e++) greatest = MXP_MAX(greatest, key[g->column[e]]);
  return greatest;
}

/* A root nearby stays one, and so does the lack of any candidate. */
MXP_INLINE void MxpSurveyKeysItem(const MxpSurveyKeysArgs *a, int64_t node)
{
  if (a->first || (a->near[node] && a->near[node] < MXP_ROOT)) a->near[node] = MxpGreatestAround(&a->graph, a->key, node);
}

MXP_INLINE void MxpElectRootsItem(const MxpElectRootsArgs *a, int64_t node)
{
  const uint32_t key = a->key[node];

  if (!key || key >= MXP_ROOT) return;
  const uint32_t greatest = a->distance == 1 ? a->near[node] : MxpGreatestAround(&a->graph, a->near, node);
  if (greatest == key) a->key[node] = key | MXP_ROOT;
  else if (greatest >= MXP_ROOT) a->key[node] = 0;
  else *a->undecided = 1;
}

/* The steps from roots to aggregates. Each reads one array by node, and writes another. */
typedef enum {
  MXP_MARK_ROOTS,   /* with 1, and other nodes with 0 */
  MXP_NUMBER_ROOTS, /* from the sums of those marks. Other nodes get -1. */
  MXP_JOIN,         /* a node with no aggregate takes that of its most strongly linked neighbour */
  MXP_MARK_MEMBERS,
  MXP_LIST_MEMBERS /* at the sums of those marks, which the graph has for starts */
} MxpLabelStep;

typedef struct {
  MxpLabelStep    step;
  MxpRows         graph;
  const uint32_t *key;
  const int32_t  *from;
  int32_t        *to;
} MxpLabelNodesArgs;

MXP_INLINE int32_t MxpStrongestLabel(const MxpRows *g, const int32_t *label, int64_t node)
{
  int32_t best      = label[node];
  double  strongest = 0;

  if (best >= 0) return best;
  for (int32_t e = g->start[node], end = g->start[node + 1]; e < end; e++) {
    if (label[g->column[e]] < 0 || (best >= 0 && !(g->values[e] > strongest))) continue;
    best      = label[g->column[e]];
    strongest = g->values[e];
  }
  return best;
}

MXP_INLINE void MxpLabelNodesItem(const MxpLabelNodesArgs *a, int64_t node)
{
  if (a->step == MXP_MARK_ROOTS) a->to[node] = a->key[node] >= MXP_ROOT;
  else if (a->step == MXP_NUMBER_ROOTS) a->to[node] = a->key[node] >= MXP_ROOT ? a->from[node] : -1;
  else if (a->step == MXP_JOIN) a->to[node] = MxpStrongestLabel(&a->graph, a->from, node);
  else if (a->step == MXP_MARK_MEMBERS) a->to[node] = a->from[node] >= 0;
  else if (a->from[node] >= 0) a->to[a->graph.start[node]] = a->from[node];
}
