/* Chooses the plugin's types, and the stock types that they are compared with. */
#include "harness.h"

static const Backend backends[] = {
    {"the GPU (CUDA)", VECMXPCUDA, VECCUDA, MATMXPAIJCUSPARSE, MATAIJCUSPARSE, (PetscBool)PetscDefined(HAVE_CUDA)},
    {"the GPU (HIP)", VECMXPHIP, VECHIP, MATMXPAIJHIPSPARSE, MATAIJHIPSPARSE, (PetscBool)PetscDefined(HAVE_HIP)},
    {"the CPU", VECMXP, VECSTANDARD, MATMXPAIJ, MATAIJ, PETSC_TRUE},
};
static const Backend *const host = &backends[PETSC_STATIC_ARRAY_LENGTH(backends) - 1];

/* The option is withdrawn, or the plugin would take over the stock objects too. */
static PetscErrorCode TakeOption(const char option[], const Backend **backend)
{
  char           type[64];
  PetscBool      set;
  const Backend *named = NULL;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetString(NULL, NULL, option, type, sizeof(type), &set));
  if (!set) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscOptionsClearValue(NULL, option));
  for (const Backend *b = backends; b <= host; b++) {
    if (!strcmp(type, b->vec) || !strcmp(type, b->stockVec) || !strcmp(type, b->mat) || !strcmp(type, b->stockMat)) named = b;
  }
  PetscCheck(named, PETSC_COMM_SELF, PETSC_ERR_ARG_UNKNOWN_TYPE, "%s %s is neither a type of the plugin nor one that it extends", option, type);
  PetscCheck(!*backend || *backend == named, PETSC_COMM_SELF, PETSC_ERR_ARG_INCOMP, "-vec_type and -mat_type name different backends");
  *backend = named;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Probe(const Backend *backend, Failure *failure)
{
  Vec v;

  PetscFunctionBeginUser;
  PetscCall(VecCreate(PETSC_COMM_SELF, &v));
  PetscCall(VecSetSizes(v, 1, 1));
  Attempt(VecSetType(v, backend->vec), failure);
  PetscCall(VecDestroy(&v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode BackendChoose(const Backend **backend)
{
  PetscErrorCodeFn *loaded;
  Failure           failure;

  PetscFunctionBeginUser;
  *backend = NULL;
  PetscCall(PetscFunctionListFind(PCList, PCMXP, &loaded));
  PetscCheck(!loaded, PETSC_COMM_SELF, PETSC_ERR_ARG_INCOMP,
             "Leave out -dll_append: this program loads the plugin itself, and must keep it off the stock solver");
  PetscCall(TakeOption("-vec_type", backend));
  PetscCall(TakeOption("-mat_type", backend));
  PetscCall(MXPInitializePackage());

  const PetscBool named = (PetscBool)(*backend != NULL);
  for (*backend = named ? *backend : backends;; ++*backend) {
    PetscCall(Probe(*backend, &failure));
    if (!failure.code || named || *backend == host) break;
  }
  PetscCheck(!failure.code, PETSC_COMM_SELF, failure.code, "%s", failure.text);
  PetscFunctionReturn(PETSC_SUCCESS);
}
