/*
  The kernels of BiCGStab with a diagonal preconditioner d.

  r and p are held preconditioned on either side, so that they are what the matrix multiplies and what x gains. The side
  only decides which vectors the dots are of. v = A p, t = A r and the shadow q are held without d.
*/
#pragma once

#include "../scalars.h"
#include "vector.h"

typedef struct {
  MxpStream        stream;
  void            *r, *p, *q;
  const void      *v, *t, *d; /* d is optional */
  bool             left;
  MxpScalar        rho, alpha, beta, omega;
  const MxpScalar *sigma; /* q . v, in the backend's memory */
  double          *wide;  /* x, or the true residual */
  double           unit;  /* of a step to x, or of the true residual to r */
  bool             restart;
} MxpBCGSHalfArgs, MxpBCGSDotsArgs, MxpBCGSStepArgs, MxpBCGSReplaceArgs;

/* Ones where there is none, and past the end, so that it can divide */
MXP_INLINE void MxpBCGSLoadDiagonal(const MxpBCGSHalfArgs *a, const MXPPrecision precision, const MxpGroup g, MxpPack d[MXP_GROUP])
{
  if (a->d) MxpLoadGroup(a->d, precision, g, d);
  else
    MXP_FOR_GROUP(l) d[l] = MxpOnes();
  if (!g.whole) MxpFillPastEnd(g, 1, d);
}

/* r -= (rho / sigma) d v */
MXP_INLINE bool MxpBCGSHalfBegin(const MxpBCGSHalfArgs *a, bool leader, double coef[MXP_COEFS])
{
  const MxpScalar alpha = MxpQuotient(a->rho, *a->sigma);

  MXP_FOR_PARTS(p) coef[p] = alpha.part[p];
  return true;
}

MXP_INLINE void MxpBCGSHalfGroup(const MxpBCGSHalfArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *totals)
{
  MxpPack   r[MXP_GROUP], v[MXP_GROUP], d[MXP_GROUP];
  MxpScalar alpha;

  MXP_FOR_PARTS(p) alpha.part[p] = coef[p];
  MxpLoadGroup(a->r, precision, g, r);
  MxpLoadGroup(a->v, precision, g, v);
  MxpBCGSLoadDiagonal(a, precision, g, d);
  MXP_FOR_GROUP(l) r[l] -= MxpTimes(MxpScale(alpha, d[l]), v[l]);
  MxpStoreGroup(a->r, precision, g, r);
}

typedef struct {
  MxpScalar qr, qt, tr;
  double    rr, tt;
  MxpScalar sigma; /* a copy, for the host */
} MxpBCGSSums;

#define MXP_BCGS_SUMS (3 * MXP_PARTS + 2)

/* The results are an MxpBCGSSums. */
MXP_INLINE bool MxpBCGSDotsBegin(const MxpBCGSDotsArgs *a, bool leader, double coef[MXP_COEFS])
{
  if (leader) ((MxpBCGSSums *)a->stream.result)->sigma = *a->sigma;
  return true;
}

MXP_INLINE void MxpBCGSDotsGroup(const MxpBCGSDotsArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *totals)
{
  MxpPack r[MXP_GROUP], t[MXP_GROUP], q[MXP_GROUP], d[MXP_GROUP];

  MxpLoadGroup(a->r, precision, g, r);
  MxpLoadGroup(a->t, precision, g, t);
  MxpLoadGroup(a->q, precision, g, q);
  MxpBCGSLoadDiagonal(a, precision, g, d);
  MXP_FOR_GROUP(l) {
    const MxpPack plain = MxpOver(r[l], d[l]);

    MXP_FOR_PARTS(p)
    {
      const MxpPack shadow = MxpTurn(q[l], p);

      totals->sum[p] += shadow * plain;
      totals->sum[MXP_PARTS + p] += shadow * t[l];
    }
    if (a->left) t[l] = MxpTimes(d[l], t[l]);
    else r[l] = plain;
  }
  MxpAddDot(&totals->sum[(int64_t)2 * MXP_PARTS], t, r);
  totals->sum[MXP_BCGS_SUMS - 2] += MxpDotGroup(r, r);
  totals->sum[MXP_BCGS_SUMS - 1] += MxpDotGroup(t, t);
}

/* x += unit (alpha p + omega r), r -= omega d t, and p = r + beta (p - omega d v) */
MXP_ALWAYS_BEGIN(BCGSStep)

MXP_INLINE void MxpBCGSStepGroup(const MxpBCGSStepArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *totals)
{
  MxpPack x[MXP_GROUP], r[MXP_GROUP], p[MXP_GROUP], t[MXP_GROUP], v[MXP_GROUP], d[MXP_GROUP];

  MxpLoadGroup(a->wide, MXP_PRECISION_DOUBLE, g, x);
  MxpLoadGroup(a->r, precision, g, r);
  MxpLoadGroup(a->p, precision, g, p);
  MxpLoadGroup(a->t, precision, g, t);
  MxpLoadGroup(a->v, precision, g, v);
  MxpBCGSLoadDiagonal(a, precision, g, d);
  MXP_FOR_GROUP(l) {
    x[l] += a->unit * (MxpScale(a->alpha, p[l]) + MxpScale(a->omega, r[l]));
    d[l] = MxpScale(a->omega, d[l]);
    r[l] -= MxpTimes(d[l], t[l]);
    p[l] = r[l] + MxpScale(a->beta, p[l] - MxpTimes(d[l], v[l]));
  }
  MxpStoreGroup(a->wide, MXP_PRECISION_DOUBLE, g, x);
  MxpStoreGroup(a->r, precision, g, r);
  MxpStoreGroup(a->p, precision, g, p);
}

/* Makes r the true residual, and moves p with it. A restart takes p and q from r. The sums are the new rho, and the squared distance that r moves. */
MXP_ALWAYS_BEGIN(BCGSReplace)

MXP_INLINE void MxpBCGSReplaceGroup(const MxpBCGSReplaceArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS],
                                    MxpTotals *totals)
{
  MxpPack plain[MXP_GROUP], r[MXP_GROUP], p[MXP_GROUP], q[MXP_GROUP], d[MXP_GROUP], move[MXP_GROUP];

  MxpLoadGroup(a->wide, MXP_PRECISION_DOUBLE, g, plain);
  MxpBCGSLoadDiagonal(a, precision, g, d);
  MXP_FOR_GROUP(l) {
    plain[l] *= a->unit;
    r[l] = p[l] = MxpTimes(d[l], plain[l]);
  }
  if (a->restart) {
    MXP_FOR_GROUP(l) q[l] = a->left ? MxpTimes(MxpConjugate(d[l]), r[l]) : plain[l];
    MxpStoreGroup(a->q, precision, g, q);
  } else {
    MxpLoadGroup(a->r, precision, g, move);
    MxpLoadGroup(a->p, precision, g, p);
    MXP_FOR_GROUP(l) {
      move[l] = r[l] - move[l];
      p[l] += move[l];
      if (!a->left) move[l] = MxpOver(move[l], d[l]);
    }
    totals->sum[MXP_PARTS] += MxpDotGroup(move, move);
  }
  MxpLoadGroup(a->q, precision, g, q);
  MxpAddDot(totals->sum, q, plain);
  MxpStoreGroup(a->r, precision, g, r);
  MxpStoreGroup(a->p, precision, g, p);
}
