/* The vector types. At double a vector is the stock one, with hooks. At a lower precision it is narrow, and has its own storage. */
#pragma once

#include <petsc/private/vecimpl.h>
#include "../sys/sys.h"

typedef enum {
  MXP_READS   = 1,
  MXP_WRITES  = 2,
  MXP_UPDATES = MXP_READS | MXP_WRITES,
  MXP_SCRATCH = 0 /* only the room is wanted: the values are undefined before and after */
} MxpAccess;

/* The local part of any vector, in double or single, where a device's kernels can use it */
typedef struct {
  MxpArray     array;
  Vec          vec;
  MxpDevice   *device;
  PetscScalar *borrowed; /* from the vector */
  MxpAccess    access;
  PetscBool    own;    /* array is the storage of a narrow vector */
  PetscBool    copied; /* array is a copy of host data */
  MxpBuffer    copy;
} MxpOperand;

PETSC_INTERN PetscErrorCode MxpOperandGet(MxpDevice *, Vec, MxpAccess, MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandPause(MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandResume(MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandRestore(MxpOperand *);

/* How far from finite some numbers are */
typedef enum {
  MXP_FINITE,
  MXP_HAS_INF,
  MXP_HAS_NAN
} MxpFiniteness;

/* With -vec_mxp_check_finite, these raise an error if the result is further from finite than all inputs were. */
typedef struct {
  Vec           result; /* NULL if it is not checked */
  MxpFiniteness inputs;
} MxpCheck;

PETSC_INTERN PetscBool      VecMXPIsChecked(Vec);
PETSC_INTERN PetscErrorCode MxpCheckBegin(Vec, PetscInt, const Vec[], MxpCheck *);
PETSC_INTERN PetscErrorCode MxpCheckInput(MxpCheck *, Vec);
PETSC_INTERN PetscErrorCode MxpCheckEnd(const MxpCheck *, const char[]);

PETSC_INTERN PetscErrorCode VecMXPRegisterTypes(void);
PETSC_INTERN PetscErrorCode VecMXPFinalize(void);
PETSC_INTERN PetscErrorCode VecMXPAttach(Vec, const MxpFamily *);
PETSC_INTERN MxpDevice     *VecMXPNarrowDevice(Vec); /* NULL unless the vector is narrow */
PETSC_INTERN PetscErrorCode VecMXPCreateDouble(Vec, Vec *);
