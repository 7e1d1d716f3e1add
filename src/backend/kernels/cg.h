/*
  The kernels of conjugate gradients with a diagonal preconditioner.

  Each step leaves its sums in a record in the backend's memory, and later kernels derive their scalars from the
  records. So the host can queue many steps without waiting. A step that must not run leaves its record zero, which stops
  those after it. The host reads the records afterwards, with the same functions.

  A complex system must be Hermitian. Its dots are then real, and are those of the vectors taken as real ones.
*/
#pragma once

#include "../scalars.h"
#include "vector.h"

#define MXP_CG_RING         4 /* directions kept, so that the solution in double is read and written once in as many steps */
#define MXP_CG_NULL_VECTORS 8

typedef struct {
  double live;                           /* 1 if the step formed its direction p */
  double peak;                           /* the largest measure from the last true residual to the step before this one */
  double curvature;                      /* p . Ap */
  double rz, rr, zz;                     /* of the residual r that the step left, and the preconditioned residual z */
  double slope;                          /* r . p, which is zero unless r was replaced */
  double component[MXP_CG_NULL_VECTORS]; /* of z, along the null space */
} MxpCGRecord;

typedef enum {
  MXP_CG_NATURAL,
  MXP_CG_UNPRECONDITIONED,
  MXP_CG_PRECONDITIONED
} MxpCGNorm;

/* When the host must look at the iteration, in squared norms */
typedef struct {
  MxpCGNorm norm;
  double    lower, upper;
  double    drop; /* below this share of the peak */
} MxpCGLimits;

MXP_INLINE double MxpCGMeasure(const MxpCGRecord *record, MxpCGNorm norm)
{
  return norm == MXP_CG_NATURAL ? fabs(record->rz) : norm == MXP_CG_UNPRECONDITIONED ? record->rr : record->zz;
}

/* Whether another step may follow this one unseen. False for NaN. */
MXP_INLINE bool MxpCGMayGoOn(const MxpCGRecord *record, MxpCGLimits limits)
{
  const double measure = MxpCGMeasure(record, limits.norm);

  return record->rz / record[-1].rz > 0 && measure > limits.lower && measure > limits.drop * record->peak && measure < limits.upper;
}

/* A zero rz two records back starts the recurrence afresh. */
MXP_INLINE double MxpCGBeta(const MxpCGRecord *record)
{
  return record[-2].rz != 0 ? record[-1].rz / record[-2].rz : 0;
}

/* The step length, or 0 if the step did not run or broke down */
MXP_INLINE double MxpCGAlpha(const MxpCGRecord *record)
{
  if (record->curvature == 0 || (record[-1].curvature != 0 && (record->curvature < 0) != (record[-1].curvature < 0))) return 0;

  const double alpha = (record[-1].rz + MxpCGBeta(record) * record[-1].slope) / record->curvature;
  return fabs(alpha) < INFINITY ? alpha : 0;
}

/* z = (dScale d) (rScale r), less its components along the first vectors of the null space. z is never stored. */
typedef struct {
  void         *r;
  const void   *d; /* optional */
  double        rScale, dScale;
  int           nullVectors;
  const double *nullVector[MXP_CG_NULL_VECTORS]; /* orthonormal; NULL stands for one that holds the constant */
  double        constant;
  const double *component;
} MxpCGResidual;

MXP_INLINE void MxpCGLoadNullVector(const MxpCGResidual *v, int which, const MxpGroup g, MxpPack q[MXP_GROUP])
{
  if (v->nullVector[which]) MxpLoadGroup(v->nullVector[which], MXP_PRECISION_DOUBLE, g, q);
  else {
    MXP_FOR_GROUP(l) q[l] = MxpSplat(v->constant);
    if (!g.whole) MxpFillPastEnd(g, 0, q);
  }
}

MXP_INLINE void MxpCGLoad(const MxpCGResidual *v, const MXPPrecision precision, const MxpGroup g, MxpPack r[MXP_GROUP], MxpPack d[MXP_GROUP])
{
  MxpLoadGroup(v->r, precision, g, r);
  if (v->d) MxpLoadGroup(v->d, precision, g, d);
  else
    MXP_FOR_GROUP(l) d[l] = MxpOnes();
}

/* Scales r, and turns d into z. */
MXP_INLINE void MxpCGPrecondition(const MxpCGResidual *v, const MxpGroup g, MxpPack r[MXP_GROUP], MxpPack z[MXP_GROUP])
{
  MXP_FOR_GROUP(l) {
    r[l] *= v->rScale;
    z[l] = MxpTimes(z[l] * v->dScale, r[l]);
  }
  for (int j = 0; j < v->nullVectors; j++) {
    const double component = v->component[j];
    MxpPack      q[MXP_GROUP];

    MxpCGLoadNullVector(v, j, g, q);
    MXP_FOR_GROUP(l) z[l] -= component * q[l];
  }
}

/* p = z + beta previous */
typedef struct {
  MxpStream     stream;
  MxpCGResidual residual;
  MxpCGRecord  *record;
  MxpCGLimits   limits;
  bool          seen; /* the host has approved this step */
  const void   *previous;
  void         *p;
} MxpCGDirectionArgs;

MXP_INLINE bool MxpCGDirectionBegin(const MxpCGDirectionArgs *a, bool leader, double coef[MXP_COEFS])
{
  const MxpCGRecord *before = a->record - 1;

  if (!a->seen && !MxpCGMayGoOn(before, a->limits)) return false;
  if (leader) {
    a->record->live = 1;
    a->record->peak = fmax(before->peak, MxpCGMeasure(before, a->limits.norm));
  }
  coef[0] = MxpCGBeta(a->record);
  return true;
}

MXP_INLINE void MxpCGDirectionGroup(const MxpCGDirectionArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack r[MXP_GROUP], z[MXP_GROUP], previous[MXP_GROUP];

  MxpLoadGroup(a->previous, precision, g, previous);
  MxpCGLoad(&a->residual, precision, g, r, z);
  MxpCGPrecondition(&a->residual, g, r, z);
  if (coef[0] != 0)
    MXP_FOR_GROUP(l) z[l] += coef[0] * previous[l];
  MxpStoreGroup(a->p, precision, g, z);
}

/* r -= alpha w if there is a w. The sums are rz, rr and zz. */
typedef struct {
  MxpStream          stream;
  MxpCGResidual      residual;
  const MxpCGRecord *record; /* optional: do nothing unless this step has a length */
  const void        *w;
} MxpCGUpdateArgs, MxpCGComponentArgs;

MXP_INLINE bool MxpCGUpdateBegin(const MxpCGUpdateArgs *a, bool leader, double coef[MXP_COEFS])
{
  coef[0] = a->record ? MxpCGAlpha(a->record) : 1;
  return coef[0] != 0;
}

MXP_INLINE void MxpCGUpdateGroup(const MxpCGUpdateArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack r[MXP_GROUP], z[MXP_GROUP], w[MXP_GROUP];

  MxpCGLoad(&a->residual, precision, g, r, z);
  if (a->w) {
    MxpLoadGroup(a->w, precision, g, w);
    MXP_FOR_GROUP(l) r[l] -= coef[0] * w[l];
    MxpStoreGroup(a->residual.r, precision, g, r);
  }
  MxpCGPrecondition(&a->residual, g, r, z);
  t->sum[0] += MxpDotGroup(r, z);
  t->sum[1] += MxpDotGroup(r, r);
  t->sum[2] += MxpDotGroup(z, z);
}

/* The sum is the component of z along the first null vector that has not been taken out of it. */
MXP_INLINE bool MxpCGComponentBegin(const MxpCGComponentArgs *a, bool leader, double coef[MXP_COEFS])
{
  return MxpCGUpdateBegin(a, leader, coef);
}

MXP_INLINE void MxpCGComponentGroup(const MxpCGComponentArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack r[MXP_GROUP], z[MXP_GROUP], q[MXP_GROUP];

  MxpCGLoad(&a->residual, precision, g, r, z);
  MxpCGLoadNullVector(&a->residual, a->residual.nullVectors, g, q);
  MxpCGPrecondition(&a->residual, g, r, z);
  t->sum[0] += MxpDotGroup(z, q);
}

/* x += unit * the steps of some consecutive records, in order, so that their grouping does not change the result */
typedef struct {
  MxpStream          stream;
  const MxpCGRecord *record;
  int                steps;
  const void        *p[MXP_CG_RING];
  double             unit;
  double            *x;
} MxpCGAdvanceArgs;

MXP_INLINE bool MxpCGAdvanceBegin(const MxpCGAdvanceArgs *a, bool leader, double coef[MXP_COEFS])
{
  MXP_FOR(j, MXP_CG_RING) coef[j] = j < a->steps ? MxpCGAlpha(a->record + j) * a->unit : 0;
  return coef[0] != 0;
}

MXP_INLINE void MxpCGAdvanceGroup(const MxpCGAdvanceArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack x[MXP_GROUP], p[MXP_CG_RING][MXP_GROUP];

  MxpLoadGroup(a->x, MXP_PRECISION_DOUBLE, g, x);
  if (coef[MXP_CG_RING - 1] != 0) {
    MXP_FOR(j, MXP_CG_RING) MxpLoadGroup(a->p[j], precision, g, p[j]);
    MXP_FOR(j, MXP_CG_RING)
      MXP_FOR_GROUP(l) x[l] += coef[j] * p[j][l];
  } else {
    MXP_FOR(j, MXP_CG_RING - 1)
      if (coef[j] != 0) {
        MxpLoadGroup(a->p[j], precision, g, p[j]);
        MXP_FOR_GROUP(l) x[l] += coef[j] * p[j][l];
      }
  }
  MxpStoreGroup(a->x, MXP_PRECISION_DOUBLE, g, x);
}

/* r = scale truth. The sums are the squared distance that r moves, and the new r . p. */
typedef struct {
  MxpStream     stream;
  const double *truth;
  double        scale;
  void         *r;
  const void   *p;
} MxpCGReplaceArgs;

MXP_ALWAYS_BEGIN(CGReplace)

MXP_INLINE void MxpCGReplaceGroup(const MxpCGReplaceArgs *a, const MXPPrecision precision, const MxpGroup g, const double coef[MXP_COEFS], MxpTotals *t)
{
  MxpPack r[MXP_GROUP], gap[MXP_GROUP], p[MXP_GROUP];

  MxpLoadGroup(a->truth, MXP_PRECISION_DOUBLE, g, r);
  MxpLoadGroup(a->r, precision, g, gap);
  MxpLoadGroup(a->p, precision, g, p);
  MXP_FOR_GROUP(l) {
    r[l] *= a->scale;
    gap[l] -= r[l];
  }
  MxpStoreGroup(a->r, precision, g, r);
  t->sum[0] += MxpDotGroup(gap, gap);
  t->sum[1] += MxpDotGroup(r, p);
}
