/* The entry points of the library. */
#include <petscdm.h>
#include "../gamg/gamg.h"
#include "plugin.h"

static PetscBool initialized;

static PetscErrorCode CheckFeature(const char feature[], PetscBool built, PetscBool running)
{
  PetscFunctionBegin;
  PetscCheck(built == running, PETSC_COMM_SELF, PETSC_ERR_LIB,
             "libpetscmxp was built against a PETSc %s %s, and is loaded into one %s. Rebuild it against this PETSc", built ? "with" : "without", feature,
             running ? "with" : "without");
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* We use PETSc's private structures, whose layout changes with its version and its configuration. */
static PetscErrorCode CheckPetsc(void)
{
  PetscInt  major = 0, minor = 0, patch = 0;
  size_t    intBytes, scalarBytes, realBytes;
  PetscBool has;
  void     *stack;

  PetscFunctionBegin;
  PetscCall(PetscDataTypeGetSize(PETSC_INT, &intBytes));
  PetscCall(PetscDataTypeGetSize(PETSC_SCALAR, &scalarBytes));
  PetscCall(PetscDataTypeGetSize(PETSC_REAL, &realBytes));
  PetscCall(CheckFeature("indices of this size", PETSC_TRUE, (PetscBool)(intBytes == sizeof(PetscInt))));
  PetscCall(CheckFeature("double precision", PETSC_TRUE, (PetscBool)(realBytes == sizeof(double))));
  PetscCall(CheckFeature("complex scalars", (PetscBool)PetscDefined(USE_COMPLEX), (PetscBool)(scalarBytes != realBytes)));
  PetscCall(PetscGetVersionNumber(&major, &minor, &patch, NULL));
  PetscCheck(major == PETSC_VERSION_MAJOR && minor == PETSC_VERSION_MINOR && patch == PETSC_VERSION_SUBMINOR, PETSC_COMM_SELF, PETSC_ERR_LIB,
             "libpetscmxp was built against PETSc %d.%d.%d, and is loaded into %d.%d.%d. Rebuild it against this PETSc", PETSC_VERSION_MAJOR,
             PETSC_VERSION_MINOR, PETSC_VERSION_SUBMINOR, (int)major, (int)minor, (int)patch);
  PetscCall(PetscHasExternalPackage("cuda", &has));
  PetscCall(CheckFeature("CUDA", (PetscBool)PetscDefined(HAVE_CUDA), has));
  PetscCall(PetscHasExternalPackage("hip", &has));
  PetscCall(CheckFeature("HIP", (PetscBool)PetscDefined(HAVE_HIP), has));
  PetscCall(PetscDLSym(NULL, "petscstack", &stack));
  PetscCall(CheckFeature("debugging", (PetscBool)(PetscDefined(USE_DEBUG) && !PetscDefined(HAVE_THREADSAFETY)), (PetscBool)(stack != NULL)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode MXPFinalizePackage(void)
{
  PetscFunctionBegin;
  initialized = PETSC_FALSE;
  PetscCall(MxpHooksRemove());
  PetscCall(VecMXPFinalize());
  PetscCall(MxpSysFinalize());
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*@
  MXPInitializePackage - Registers the plugin's types, in a program that is linked to it. `-dll_append` does the same for any program.

  Collective on `PETSC_COMM_WORLD`

  Level: beginner

  Note:
  Call it after `PetscInitialize()` and before creating any vector, matrix, solver or `DM`. Further calls do nothing.

.seealso: `MatMXPSetPrecision()`, `KSPMXPSetPrecision()`
@*/
PetscErrorCode MXPInitializePackage(void)
{
  PetscFunctionBegin;
  if (initialized) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(CheckPetsc());
  PetscCall(MxpSysInitialize());
  initialized = PETSC_TRUE;
  PetscCall(VecInitializePackage());
  PetscCall(MatInitializePackage());
  PetscCall(DMInitializePackage());
  PetscCall(KSPInitializePackage());
  PetscCall(PCInitializePackage());
  PetscCall(VecMXPRegisterTypes());
  PetscCall(MatMXPRegisterTypes());
  PetscCall(PCMXPRegisterType());
  PetscCall(PCGAMGMXPRegisterType());
  PetscCall(MxpHooksInstall());
  PetscCall(PetscRegisterFinalize(MXPFinalizePackage));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PETSC_EXTERN PetscErrorCode PetscDLLibraryRegister_petscmxp(void);

PetscErrorCode PetscDLLibraryRegister_petscmxp(void)
{
  return MXPInitializePackage();
}
