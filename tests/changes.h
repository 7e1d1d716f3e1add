/* Every way to change a matrix. Each does the same to a stock matrix and to one of the plugin's. */
#pragma once

#include "support.h"

typedef struct {
  Mat       A; /* square; a change may put another in its place */
  PetscBool ours;
  uint64_t  seed; /* for the positions and values of a change */
} Subject;

typedef struct {
  const char *name;
  PetscErrorCode (*apply)(Subject *);
  PetscBool sums; /* it forms new values from several terms, whose last bits depend on the hardware */
} Change;

extern const Change Changes[];
extern const size_t ChangeCount;

/* Leaves the packed copy current, and stock's own on a GPU */
PetscErrorCode ChangeUse(Mat A);
