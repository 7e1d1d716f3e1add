/* Every place where the plugin steps in front of PETSc's own constructors, so that the two type options are enough. */
#include <petscdm.h>
#include "plugin.h"

static PetscFunctionList stockKSP, stockDM, stockVec, stockMat;
static PetscOptions      requests; /* the type options as the user gave them, where we have changed them */

/* The family that an option names, or NULL */
static PetscErrorCode FindFamily(PetscOptions options, const char prefix[], const char option[], const MxpFamily **family)
{
  char type[64] = "";

  PetscFunctionBegin;
  *family = NULL;
  PetscCall(PetscOptionsGetString(options, prefix, option, type, sizeof(type), NULL));
  for (const MxpFamily *f = MxpFamilies; f < MxpFamilies + MXP_FAMILIES; f++) {
    if (!strcmp(type, f->vecType) || !strcmp(type, f->matType)) *family = f;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  VecSetType() rebuilds a vector for a type that it does not know, before we can see it, and so loses its ghosts and the
  user's array. It converts in place for its own types. So -vec_type is changed to the stock type that ours extends, and
  the constructor of that type attaches the rest.
*/
static PetscErrorCode ExtendStockVec(const char option[], const MxpFamily *family)
{
  PetscBool used;

  PetscFunctionBegin;
  PetscCall(PetscOptionsSetValue(requests, option, family->vecType));
  PetscCall(PetscOptionsSetValue(NULL, option, family->stockVecType));
  PetscCall(PetscOptionsHasName(NULL, NULL, option, &used)); /* or PETSc might report as unused an option that the user never gave */
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TakeVecRequests(void)
{
  char   **names, **values;
  PetscInt count;

  PetscFunctionBegin;
  PetscCall(PetscOptionsLeftGet(NULL, &count, &names, &values));
  for (PetscInt i = 0; i < count; i++) {
    PetscBool vec, other;
    char      option[PETSC_MAX_OPTION_NAME];

    PetscCall(PetscStrendswith(names[i], "vec_type", &vec));
    other = (PetscBool)(strstr(names[i], "dm_vec_type") || strstr(names[i], "mat_vec_type"));
    for (const MxpFamily *f = MxpFamilies; f < MxpFamilies + MXP_FAMILIES && vec && !other && values[i]; f++) {
      if (strcmp(values[i], f->vecType) != 0) continue;
      PetscCall(PetscSNPrintf(option, sizeof(option), "-%s", names[i]));
      PetscCall(ExtendStockVec(option, f));
      break;
    }
  }
  PetscCall(PetscOptionsLeftRestore(NULL, &count, &names, &values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateVec(Vec v, VecType type)
{
  const MxpFamily *family;
  MxpDevice       *device;
  PetscErrorCode (*create)(Vec);

  PetscFunctionBegin;
  PetscCall(FindFamily(requests, ((PetscObject)v)->prefix, "-vec_type", &family));
  if (family && strcmp(type, family->stockVecType) != 0) family = NULL;
  if (family) PetscCall(MxpDeviceGet(family, &device));
  PetscCall(PetscFunctionListFind(stockVec, type, &create));
  PetscCall(create(v));
  if (family) PetscCall(VecMXPAttach(v, family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_VEC_CONSTRUCTOR(id) \
  static PetscErrorCode CreateVec_##id(Vec v) \
  { \
    return CreateVec(v, MxpFamilies[id].stockVecType); \
  }
DEFINE_VEC_CONSTRUCTOR(MXP_HOST)
DEFINE_VEC_CONSTRUCTOR(MXP_CUDA)
DEFINE_VEC_CONSTRUCTOR(MXP_HIP)

/*
  MatSetFromOptions() would give -mat_type to every matrix, matrix-free operators included, and would rebuild one that is
  ours already, since its name is stock's. So the option is withdrawn, and AIJ matrices look for it themselves.
*/
static PetscErrorCode TakeMatRequest(void)
{
  const MxpFamily *family;

  PetscFunctionBegin;
  PetscCall(FindFamily(NULL, NULL, "-mat_type", &family));
  if (!family) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscOptionsSetValue(requests, "-mat_type", family->matType));
  PetscCall(PetscOptionsClearValue(NULL, "-mat_type"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A program that sets defaults and then reads its command line again would bring back the options that we have changed. */
static PetscErrorCode RetakeRequest(const char name[], const char value[], PetscOptionSource source, PetscCtx unused)
{
  const PetscBool  mat = (PetscBool)!strcmp(name, "mat_type");
  const MxpFamily *family;

  PetscFunctionBegin;
  if (!requests || !value || (!mat && strcmp(name, "vec_type") != 0)) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(FindFamily(requests, NULL, mat ? "-mat_type" : "-vec_type", &family));
  if (family && !strcmp(value, family->matType)) PetscCall(PetscOptionsClearValue(NULL, "-mat_type"));
  else if (family && !strcmp(value, family->vecType)) PetscCall(ExtendStockVec("-vec_type", family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Given at the start, or since */
static PetscErrorCode FindMatFamily(const MxpFamily **family)
{
  PetscFunctionBegin;
  PetscCall(FindFamily(NULL, NULL, "-mat_type", family));
  if (!*family) PetscCall(FindFamily(requests, NULL, "-mat_type", family));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* By family and then sequential or MPI: the stock types, and what they do with options */
static struct {
  char type[32];
  PetscErrorCode (*setFromOptions)(Mat, PetscOptionItems);
} aij[2 * MXP_FAMILIES];

static PetscErrorCode SetMatFromOptions(Mat A, PetscOptionItems PetscOptionsObject, int slot)
{
  const MxpFamily *family;
  Mat_MXP         *mxp;
  PetscBool        plain, overridden;

  PetscFunctionBegin;
  PetscCall(FindFamily(requests, ((PetscObject)A)->prefix, "-mat_type", &family));
  PetscCall(PetscOptionsHasName(((PetscObject)A)->options, ((PetscObject)A)->prefix, "-mat_type", &overridden));
  PetscCall(PetscObjectTypeCompare((PetscObject)A, aij[slot].type, &plain));
  PetscCall(MatMXPQuery(A, &mxp));
  if (family && plain && !overridden && !mxp && !A->factortype) {
    PetscCall(MatMXPExtend(A, family));
    PetscUseTypeMethod(A, setfromoptions, PetscOptionsObject);
  } else if (aij[slot].setFromOptions) PetscCall(aij[slot].setFromOptions(A, PetscOptionsObject));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CreateMat(Mat A, int slot, PetscErrorCode (*setFromOptions)(Mat, PetscOptionItems))
{
  PetscErrorCode (*create)(Mat);

  PetscFunctionBegin;
  PetscCall(PetscFunctionListFind(stockMat, aij[slot].type, &create));
  MxpForgetHash(A); /* MatSetType() does not, and preallocating would then put back operations that were never saved */
  PetscCall(create(A));
  aij[slot].setFromOptions = A->ops->setfromoptions;
  A->ops->setfromoptions   = setFromOptions;
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define MAT_SLOTS(X) X(0) X(1) X(2) X(3) X(4) X(5)
#define DEFINE_MAT_CONSTRUCTOR(slot) \
  static PetscErrorCode SetMatFromOptions_##slot(Mat A, PetscOptionItems items) \
  { \
    return SetMatFromOptions(A, items, slot); \
  } \
  static PetscErrorCode CreateMat_##slot(Mat A) \
  { \
    return CreateMat(A, slot, SetMatFromOptions_##slot); \
  }
#define LIST_MAT_CONSTRUCTOR(slot) CreateMat_##slot,
MAT_SLOTS(DEFINE_MAT_CONSTRUCTOR)

static PetscErrorCode HookMat(void)
{
  PetscErrorCode (*const create[2 * MXP_FAMILIES])(Mat) = {MAT_SLOTS(LIST_MAT_CONSTRUCTOR)};

  PetscFunctionBegin;
  PetscCall(TakeMatRequest());
  PetscCall(PetscFunctionListDuplicate(MatList, &stockMat));
  for (int slot = 0; slot < 2 * MXP_FAMILIES; slot++) {
    if (slot / 2 != MXP_HOST && !MxpFamilies[slot / 2].native) continue;
    PetscCall(PetscSNPrintf(aij[slot].type, sizeof(aij[slot].type), "%s%s", slot % 2 ? "mpi" : "seq", MxpFamilies[slot / 2].stockMatType));
    PetscCall(MatRegister(aij[slot].type, create[slot]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The type options reach a DM's objects as -dm_vec_type and -dm_mat_type would, and those still override them. */
static PetscErrorCode CreateDM(DM dm)
{
  const MxpFamily *family;
  PetscErrorCode (*create)(DM);

  PetscFunctionBegin;
  PetscCall(PetscFunctionListFind(stockDM, ((PetscObject)dm)->type_name, &create));
  PetscCall(create(dm));

  VecType vecType;
  MatType matType;
  PetscCall(DMGetVecType(dm, &vecType));
  PetscCall(DMGetMatType(dm, &matType));
  if (!strcmp(vecType, VECSTANDARD)) {
    PetscCall(FindFamily(requests, NULL, "-vec_type", &family));
    if (family) PetscCall(DMSetVecType(dm, family->stockVecType));
    PetscCall(FindFamily(NULL, NULL, "-vec_type", &family)); /* set since the plugin was loaded */
    if (family) PetscCall(DMSetVecType(dm, family->vecType));
  }
  PetscCall(FindMatFamily(&family));
  if (family && !strcmp(matType, MATAIJ)) PetscCall(DMSetMatType(dm, family->aijMatType));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* KSPSetType() does not tell a constructor which type it is for, so each type needs a function of its own. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define OCTAL_SLOTS(X) \
  EIGHT(X, 00) \
  EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07) EIGHT(X, 010) EIGHT(X, 011) EIGHT(X, 012) EIGHT(X, 013)

static const char **kspTypes;

static PetscErrorCode CreateKSP(KSP ksp, int slot)
{
  PetscErrorCode (*create)(KSP);

  PetscFunctionBegin;
  PetscCall(PetscFunctionListFind(stockKSP, kspTypes[slot], &create));
  PetscCall(create(ksp));
  PetscCall(KSPMXPAttach(ksp, kspTypes[slot]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_KSP_CONSTRUCTOR(slot) \
  static PetscErrorCode CreateKSP_##slot(KSP ksp) \
  { \
    return CreateKSP(ksp, slot); \
  }
#define LIST_KSP_CONSTRUCTOR(slot) CreateKSP_##slot,
OCTAL_SLOTS(DEFINE_KSP_CONSTRUCTOR)

PetscErrorCode MxpHooksInstall(void)
{
  PetscErrorCode (*const createKSP[])(KSP)             = {OCTAL_SLOTS(LIST_KSP_CONSTRUCTOR)};
  PetscErrorCode (*const createVec[MXP_FAMILIES])(Vec) = {CreateVec_MXP_HOST, CreateVec_MXP_CUDA, CreateVec_MXP_HIP};
  const char **dmTypes;
  int          count;

  PetscFunctionBegin;
  PetscCall(PetscFunctionListDuplicate(KSPList, &stockKSP));
  PetscCall(PetscFunctionListGet(stockKSP, &kspTypes, &count));
  PetscCheck(count <= (int)PETSC_STATIC_ARRAY_LENGTH(createKSP), PETSC_COMM_SELF, PETSC_ERR_SUP, "There are %d KSP types, more than petsc-mxp can wrap", count);
  for (int i = 0; i < count && kspTypes[i]; i++) PetscCall(KSPRegister(kspTypes[i], createKSP[i]));

  PetscCall(PetscFunctionListDuplicate(DMList, &stockDM));
  PetscCall(PetscFunctionListGet(stockDM, &dmTypes, &count));
  for (int i = 0; i < count && dmTypes[i]; i++) {
    /* A shell only hands out what it was given. */
    if (strcmp(dmTypes[i], DMSHELL) != 0) PetscCall(DMRegister(dmTypes[i], CreateDM));
  }
  PetscCall(PetscFree(dmTypes));

  PetscCall(PetscOptionsCreate(&requests));
  PetscCall(HookMat());
  PetscCall(TakeVecRequests());
  PetscCall(PetscOptionsMonitorSet(RetakeRequest, NULL, NULL));
  PetscCall(PetscFunctionListDuplicate(VecList, &stockVec));
  for (int id = 0; id < MXP_FAMILIES; id++) PetscCall(VecRegister(MxpFamilies[id].stockVecType, createVec[id]));
  PetscCall(MxpTallyBegin());
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpHooksRemove(void)
{
  const MxpFamily *family;

  PetscFunctionBegin;
  PetscCall(FindMatFamily(&family));
  PetscCall(MxpTallyEnd(family));
  PetscCall(PetscFree(kspTypes));
  PetscCall(PetscFunctionListDestroy(&stockKSP));
  PetscCall(PetscFunctionListDestroy(&stockDM));
  PetscCall(PetscFunctionListDestroy(&stockVec));
  PetscCall(PetscFunctionListDestroy(&stockMat));
  PetscCall(PetscOptionsDestroy(&requests));
  PetscFunctionReturn(PETSC_SUCCESS);
}
