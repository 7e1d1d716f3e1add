/* The vector types. At double a vector is the stock one, with hooks. At single it has its own storage. */
#pragma once

#include <petsc/private/vecimpl.h>
#include "../sys/sys.h"

typedef enum {
  MXP_READS   = 1,
  MXP_WRITES  = 2,
  MXP_UPDATES = MXP_READS | MXP_WRITES,
  MXP_SCRATCH = 0 /* only the room is wanted: the values are undefined before and after */
} MxpAccess;

/* The local part of any vector, where a device's kernels can use it */
typedef struct {
  MxpArray     array;
  Vec          vec;
  MxpDevice   *device;
  PetscScalar *borrowed; /* from PETSc */
  MxpAccess    access;
  PetscBool    own;    /* array is the storage of a narrow vector */
  PetscBool    copied; /* array is a copy of host data */
  MxpBuffer    copy;
} MxpOperand;

PETSC_INTERN PetscErrorCode MxpOperandGet(MxpDevice *, Vec, MxpAccess, MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandPause(MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandResume(MxpOperand *);
PETSC_INTERN PetscErrorCode MxpOperandRestore(MxpOperand *);

PETSC_INTERN PetscErrorCode VecMXPRegisterTypes(void);
PETSC_INTERN PetscErrorCode VecMXPAttach(Vec, const MxpFamily *);
PETSC_INTERN PetscErrorCode VecMXPGetStockOps(Vec, const struct _VecOps **);
PETSC_INTERN PetscErrorCode VecSetFromOptions_MXP(Vec, PetscOptionItems);
PETSC_INTERN void           VecMXPHookOperations(struct _VecOps *, struct _VecOps *);
PETSC_INTERN void           VecMXPSetOperations(struct _VecOps *);

PETSC_INTERN MxpDevice     *VecMXPNarrowDevice(Vec); /* NULL unless the vector is narrow */
PETSC_INTERN PetscErrorCode VecMXPMakeNarrow(Vec, const MxpFamily *);
PETSC_INTERN PetscErrorCode VecMXPNarrowStorage(Vec, MxpAccess, MxpArray *);
PETSC_INTERN PetscErrorCode VecMXPCreateDouble(Vec, Vec *);
