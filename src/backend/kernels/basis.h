/*
  The kernels of GMRES, on a basis in any precision.

  Only these kernels read the basis, so it is padded to whole groups, and each group is contiguous: on a GPU, one wide load.
*/
#pragma once

#include "../scalars.h"
#include "vector.h"

#define MXP_BASIS_PADDING ((int64_t)MXP_GROUP * MXP_TILE) /* the length of a vector is rounded up to a multiple of this */
#define MXP_BASIS_DOTS    (MXP_SUMS / 2 / MXP_PARTS)      /* vectors in one Project */
#define MXP_BASIS_BATCH   4                               /* terms whose loads are in flight together */
#define MXP_BASIS_AHEAD   512                             /* bytes that the host prefetches */

MXP_INLINE char *MxpBasisGroup(const void *vector, const MXPPrecision precision, const MxpGroup g)
{
  const int64_t first = MXP_GPU ? (g.first & -MXP_BASIS_PADDING) + (g.first & (MXP_TILE - 1)) * MXP_GROUP : g.first;

  return (char *)vector + first * (int64_t)MxpBytes(precision);
}

#if MXP_GPU
typedef union {
  uint4    quad[2];
  uint2    pair;
  double   wide[MXP_GROUP];
  float    single[MXP_GROUP];
  uint16_t bits[MXP_GROUP];
} MxpBasisWords;

MXP_INLINE void MxpBasisDecode(const MxpBasisWords *w, const MXPPrecision precision, MxpPack x[MXP_GROUP])
{
  MXP_FOR_GROUP(l)
    x[l] = precision == MXP_PRECISION_DOUBLE ? w->wide[l] : precision == MXP_PRECISION_SINGLE ? w->single[l] : MxpDecode16(w->bits[l], precision);
}
#endif

MXP_INLINE void MxpBasisRead(const void *vector, const MXPPrecision precision, const MxpGroup g, MxpPack x[MXP_GROUP])
{
  const char *group = MxpBasisGroup(vector, precision, g);

#if MXP_GPU
  MxpBasisWords w;

  if (MxpBytes(precision) == 2) w.pair = MXP_READ((const uint2 *)group);
  else w.quad[0] = MXP_READ((const uint4 *)group);
  if (precision == MXP_PRECISION_DOUBLE) w.quad[1] = MXP_READ((const uint4 *)group + 1);
  MxpBasisDecode(&w, precision, x);
#else
  MXP_FOR(line, (int)MxpDivideUp(MxpBytes(precision) * MXP_GROUP * MXP_PACK, 64)) MxpPrefetch(group + MXP_BASIS_AHEAD + (int64_t)64 * line);
  MXP_FOR_GROUP(l) x[l] = MxpReadPack(group, precision, (int64_t)l * MXP_PACK);
#endif
}

/* Leaves the rounded values in x. */
MXP_INLINE void MxpBasisWrite(void *vector, const MXPPrecision precision, const MxpGroup g, MxpPack x[MXP_GROUP])
{
  char *group = MxpBasisGroup(vector, precision, g);

#if MXP_GPU
  MxpBasisWords w;

  MXP_FOR_GROUP(l) {
    if (precision == MXP_PRECISION_DOUBLE) w.wide[l] = x[l];
    else if (precision == MXP_PRECISION_SINGLE) w.single[l] = (float)x[l];
    else w.bits[l] = MxpEncode16(x[l], precision);
  }
  if (MxpBytes(precision) == 2) *(uint2 *)group = w.pair;
  else *(uint4 *)group = w.quad[0];
  if (precision == MXP_PRECISION_DOUBLE) ((uint4 *)group)[1] = w.quad[1];
  MxpBasisDecode(&w, precision, x);
#else
  MXP_FOR_GROUP(l) {
    if (MxpBytes(precision) == 2) MxpStorePack16((uint16_t *)group + (int64_t)l * MXP_PACK, precision, x[l]);
    else MxpStorePack(group, precision, MxpAdjacent((int64_t)l * MXP_PACK), x[l]);
    x[l] = MxpReadPack(group, precision, (int64_t)l * MXP_PACK);
  }
#endif
}

/* An ordinary vector, times a number and an optional diagonal */
typedef struct {
  MxpArray values, diagonal;
  double   scale;
} MxpScaled;

MXP_INLINE void MxpApplyScale(const MxpScaled *v, const MxpGroup g, MxpPack x[MXP_GROUP])
{
  MxpPack d[MXP_GROUP];

  if (!v->diagonal.data)
    MXP_FOR_GROUP(l) x[l] *= v->scale;
  else {
    MxpLoadGroup(v->diagonal.data, v->diagonal.precision, g, d);
    MXP_FOR_GROUP(l) x[l] = MxpTimes(d[l], x[l] * v->scale);
  }
}

typedef struct {
  MxpScalar w[MXP_BASIS_DOTS], newest[MXP_BASIS_DOTS]; /* the dots of each vector with them */
  double    square;                                    /* w . w */
} MxpProjections;

/* The sums are an MxpProjections. */
typedef struct {
  MxpStream   stream;
  MxpScaled   w;
  const void *newest;
  int         count;
  const void *vector[MXP_BASIS_DOTS]; /* past the count, the newest again: a GPU reads them all, so as not to branch */
} MxpProjectArgs;

MXP_ALWAYS_BEGIN(Project)

MXP_INLINE void MxpProjectGroup(const MxpProjectArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack w[MXP_PARTS][MXP_GROUP], newest[MXP_PARTS][MXP_GROUP], v[MXP_GROUP];

  MxpLoadGroup(a->w.values.data, a->w.values.precision, g, w[0]);
  MxpApplyScale(&a->w, g, w[0]);
  MxpBasisRead(a->newest, precision, g, newest[0]);
  if (MXP_PARTS > 1) {
    MXP_FOR_GROUP(l) {
      w[MXP_PARTS - 1][l]      = -MxpTurn(w[0][l], 1);
      newest[MXP_PARTS - 1][l] = -MxpTurn(newest[0][l], 1);
    }
  }
  MXP_FOR(i, MXP_BASIS_DOTS) {
    if (!MXP_GPU && i >= a->count) break;
    MxpBasisRead(a->vector[i], precision, g, v);
    MXP_FOR_PARTS(p)
    {
      t->sum[MXP_PARTS * i + p] += MxpDotGroup(v, w[p]);
      t->sum[MXP_PARTS * (MXP_BASIS_DOTS + i) + p] += MxpDotGroup(v, newest[p]);
    }
  }
  t->sum[MXP_SUMS - 1] += MxpDotGroup(w[0], w[0]);
}

typedef struct __attribute__((aligned(16))) {
  const void *vector;
  MxpScalar   coefficient;
} MxpBasisTerm;

/* u = w + the sum of the terms. The sum is u . u, before rounding. All vectors are optional. */
typedef struct {
  MxpStream           stream;
  MxpScaled           w;
  const MxpBasisTerm *term; /* in the backend's memory, padded with zero coefficients to whole batches */
  int                 terms;
  void               *next; /* in the basis: gets u */
  MxpScaled           out;  /* gets u as next holds it, scaled */
  bool                add;  /* to out */
} MxpExtendArgs;

MXP_ALWAYS_BEGIN(Extend)

MXP_INLINE void MxpExtendGroup(const MxpExtendArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack sum[MXP_PARTS][MXP_GROUP], *u = sum[0], v[MXP_GROUP]; /* a sum for each part of the coefficients */

  MXP_FOR_PARTS(p) MXP_FOR_GROUP(l) sum[p][l] = MxpSplat(0);
  if (a->w.values.data) {
    MxpLoadGroup(a->w.values.data, a->w.values.precision, g, u);
    MxpApplyScale(&a->w, g, u);
  }
  for (int first = 0; first < a->terms; first += MXP_BASIS_BATCH) {
    MXP_FOR(i, MXP_BASIS_BATCH) {
      const MxpBasisTerm term = a->term[first + i];

      MxpBasisRead(term.vector, precision, g, v);
      MXP_FOR_PARTS(p) MXP_FOR_GROUP(l) sum[p][l] += term.coefficient.part[p] * v[l];
    }
  }
  if (MXP_PARTS > 1)
    MXP_FOR_GROUP(l) u[l] += MxpTurn(sum[MXP_PARTS - 1][l], 1);
  t->sum[0] += MxpDotGroup(u, u);
  if (a->next) MxpBasisWrite(a->next, precision, g, u);
  if (!a->out.values.data) return;
  MxpApplyScale(&a->out, g, u);
  if (a->add) {
    MxpLoadGroup(a->out.values.data, a->out.values.precision, g, v);
    MXP_FOR_GROUP(l) u[l] += v[l];
  }
  MxpStoreGroup(a->out.values.data, a->out.values.precision, g, u);
}
