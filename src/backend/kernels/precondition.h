/* Kernels of the preconditioners, beside the product. */
#pragma once

#include "../scalars.h"
#include "vector.h"

/* x = scale d b */
typedef struct {
  MxpStream stream;
  MxpArray  d, b, x;
  double    scale;
} MxpJacobiArgs;

MXP_ALWAYS_BEGIN(Jacobi)

MXP_INLINE void MxpJacobiGroup(const MxpJacobiArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack d[MXP_GROUP], b[MXP_GROUP];

  MxpLoadGroup(a->d.data, a->d.precision, g, d);
  MxpLoadGroup(a->b.data, a->b.precision, g, b);
  MXP_FOR_GROUP(l) b[l] = MxpTimes(a->scale * d[l], b[l]);
  MxpStoreGroup(a->x.data, a->x.precision, g, b);
}

/* Noise in [0, 1) that depends only on the global index */
typedef struct {
  double *x;
  int64_t first;
} MxpNoiseArgs;

MXP_INLINE void MxpNoiseItem(const MxpNoiseArgs *a, int64_t i)
{
  uint64_t bits = (uint64_t)(a->first + i + 1);

  MXP_FOR(round, 3) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  a->x[i] = (double)(bits >> 11) * 0x1p-53;
}
