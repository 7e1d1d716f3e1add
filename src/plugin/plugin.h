/* Loading the plugin into PETSc. */
#pragma once

#include "../ksp/ksp.h"

PETSC_INTERN PetscErrorCode MxpHooksInstall(void);
PETSC_INTERN PetscErrorCode MxpHooksRemove(void);
