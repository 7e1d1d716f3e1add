/* The norm of a residual that a solver's convergence test really sees, which is not always the one that its KSPNormType names. */
#pragma once

#include "harness.h"

/* With B the preconditioner */
typedef enum {
  NORM_PLAIN,          /* |r| */
  NORM_PRECONDITIONED, /* |B r| */
  NORM_NATURAL,        /* sqrt(r' B r) */
  NORM_SPLIT,          /* |L r|, with L the left factor of B */
  NORM_CR,             /* sqrt(r' B' A B r) */
  NORM_GCR             /* sqrt(r' A B r) */
} NormKind;

typedef struct {
  const char *name;
  NormKind    kind;
  PetscBool   normal;    /* of the normal equations: A' r stands for r */
  PetscBool   twice;     /* B B' stands for B */
  PetscBool   checkable; /* false if what the solver tests is no norm of b - A x; the kind is then plain */
  PetscReal   scale;     /* the norm of b, to which the tolerance is relative */
  PetscReal   tolerance; /* absolute */
  Mat         A;
  PC          pc;
} Norm;

PetscErrorCode NormFind(const System *system, KSP stock, PetscBool pcWorks, KSPConvergedReason reason, Vec x, Vec r, Norm *norm);
PetscErrorCode NormOf(const Norm *norm, Vec r, PetscReal *value);
