/*
  The product of two sparse matrices, C = A B, with no table, no sorting and no atomics. A row's pattern is a merge of
  rows of B, and each value is a sum along a row of A. Both take the product of the lengths of the rows of A and C.

  Teams need whole warps, so the number of items is a multiple of MXP_TILE, and those beyond the end have nothing to do.
*/
#pragma once

#include "sparse.h"
#include "team.h"

#define MXP_SAMPLE   16                /* entries of C for each whose row is noted */
#define MXP_MERGED   INT32_MAX         /* in place of a column, after the last */
#define MXP_SEARCHES (MXP_GPU ? 4 : 1) /* whose loads are in flight together */

/* A row is given up if its work exceeds the first number, and the second times its terms. */
#define MXP_SMALL_WORK (1 << 18)
#define MXP_WASTE      64

typedef struct {
  MxpRows  a, b, c;
  int32_t *head;   /* by entry of A: the next column of its row of B */
  int32_t *sample; /* the rows of some entries of C */
  int32_t *gaveUp;
  int      teamBits; /* the team has 2 to this power of members */
} MxpMergeRowsArgs, MxpSumTermsArgs;

/* A team for each row. Until C has room for its columns, this leaves the length of each row in its start. */
MXP_INLINE void MxpMergeRowsItem(const MxpMergeRowsArgs *p, int64_t i)
{
  const MxpRows *a = &p->a, *b = &p->b, *c = &p->c;
  const int64_t  row  = i >> p->teamBits;
  const int      team = 1 << p->teamBits, member = (int)i & (team - 1);
  const bool     inside = row < a->rows;
  const int32_t  first = inside ? a->start[row] : 0, end = inside ? a->start[row + 1] : 0, place = inside && c->column ? c->start[row] : 0;
  int32_t        next = MXP_MERGED, length = 0;
  double         terms = 0;

  for (int32_t e = first + member; e < end; e += team) {
    const int32_t from = b->start[a->column[e]], to = b->start[a->column[e] + 1], head = from < to ? b->column[from] : MXP_MERGED;

    p->head[e] = head;
    next       = MXP_MIN(next, head);
    terms += to - from;
  }
  terms = MxpTeamSum(terms, team);

  const double longest = MXP_MAX(MXP_SMALL_WORK, MXP_WASTE * terms) / MXP_MAX(end - first, 1);
  for (int32_t column = MxpTeamMin(next, team); MxpWarpAny(column != MXP_MERGED); column = MxpTeamMin(next, team)) {
    next = MXP_MERGED;
    if (column == MXP_MERGED) continue;
    if (c->column && !member) {
      c->column[place + length] = column;
      if ((place + length) % MXP_SAMPLE == 0) p->sample[(place + length) / MXP_SAMPLE] = (int32_t)row;
    }
    if (++length > longest) {
      *p->gaveUp = 1;
      continue;
    }
    for (int32_t e = first + member; e < end; e += team) {
      int32_t head = p->head[e];

      if (head == column) {
        const int32_t to = b->start[a->column[e] + 1], at = MxpBisect(b->column, b->start[a->column[e]], to, column + 1);

        p->head[e] = head = at < to ? b->column[at] : MXP_MERGED;
      }
      next = MXP_MIN(next, head);
    }
  }
  if (inside && !c->column && !member) c->start[row] = length;
}

/* Adds the terms of a column that come from some entries of A. Each search narrows a range that holds the column if the row of B does. */
MXP_INLINE double MxpAddTerms(const MxpSumTermsArgs *p, int32_t first, int32_t end, int32_t column, double sum)
{
  const MxpRows *a = &p->a, *b = &p->b;
  int32_t        at[MXP_SEARCHES], count[MXP_SEARCHES], most = 0;

  MXP_FOR(u, MXP_SEARCHES) {
    const int32_t e = first + (u << p->teamBits), k = MXP_READ(a->column + MXP_MIN(e, end - 1));

    at[u]    = MXP_READ(b->start + k);
    count[u] = e < end ? MXP_READ(b->start + k + 1) - at[u] : 0;
    most     = MXP_MAX(most, count[u]);
  }
  for (; most > 1; most -= most / 2) {
    MXP_FOR(u, MXP_SEARCHES) {
      const int32_t half = count[u] >> 1;

      if (half && MXP_READ(b->column + at[u] + half) <= column) at[u] += half;
      count[u] -= half;
    }
  }
  MXP_FOR(u, MXP_SEARCHES)
    if (count[u] && MXP_READ(b->column + at[u]) == column) sum += MXP_READ(a->values + first + (u << p->teamBits)) * MXP_READ(b->values + at[u]);
  return sum;
}

/* A team for each entry of C */
MXP_INLINE void MxpSumTermsItem(const MxpSumTermsArgs *p, int64_t i)
{
  const MxpRows *a = &p->a, *c = &p->c;
  const int64_t  entry = i >> p->teamBits;
  const int      team = 1 << p->teamBits, member = (int)i & (team - 1);
  double         sum = 0;

  if (entry < c->entries) {
    const int32_t column = c->column[entry];
    int32_t       row    = p->sample[entry / MXP_SAMPLE];

    while (c->start[row + 1] <= entry) row++;
    for (int32_t e = a->start[row] + member, end = a->start[row + 1]; e < end; e += MXP_SEARCHES * team) sum = MxpAddTerms(p, e, end, column, sum);
  }
  sum = MxpTeamSum(sum, team);
  if (entry < c->entries && !member) c->values[entry] = sum;
}
