/* Reads the command line. An error here means bad input. */
#include "harness.h"

#define MAX_BITS 23

#define BadOption(condition, ...) PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_USER_INPUT, __VA_ARGS__)

/* Arguments that are neither options nor their values */
static PetscErrorCode ReadPaths(Plan *plan)
{
  int       count;
  char    **words;
  PetscBool option, afterOption = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscGetArgs(&count, &words));
  for (int i = 1; i < count; i++) {
    PetscCall(PetscOptionsValidKey(words[i], &option));
    if (!option && !afterOption) PetscCall(InputAdd(plan, words[i], PETSC_FALSE));
    afterOption = option;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A list stands in for the option that names one item. With neither, the count is 0. */
static PetscErrorCode ReadList(const char list[], const char single[], char *words[], PetscInt *count)
{
  PetscBool listed, named = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsHasName(NULL, NULL, list, &listed));
  if (single) PetscCall(PetscOptionsHasName(NULL, NULL, single, &named));
  BadOption(!listed || !named, "Give %s or %s, not both", list, single);
  *count = MAX_LIST;
  PetscCall(PetscOptionsGetStringArray(NULL, NULL, named ? single : list, words, count, NULL));
  BadOption(*count || !(listed || named), "%s needs a value", named ? single : list);
  BadOption(*count < MAX_LIST, "%s takes fewer than %d items", list, MAX_LIST);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadProblems(Plan *plan)
{
  char    *names[MAX_LIST];
  PetscInt count;

  PetscFunctionBeginUser;
  PetscCall(ReadList("-problems", NULL, names, &count));
  for (PetscInt i = 0; i < count; i++) {
    PetscCall(InputAdd(plan, names[i], PETSC_TRUE));
    PetscCall(PetscFree(names[i]));
  }
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-rows", &plan->rows, NULL));
  BadOption(plan->rows >= 0 && plan->rows < PETSC_INT_MAX, "-rows is %g, and must be from 0 to %" PetscInt_FMT, (double)plan->rows, PETSC_INT_MAX);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The plugin and PETSc know their own words, so a solver is asked. */
static PetscErrorCode AskSolver(const char option[], const char word[], MXPPrecision *precision)
{
  PetscOptions options;
  KSP          ksp;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsCreate(&options));
  PetscCall(PetscOptionsSetValue(options, option, word));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(PetscObjectSetOptions((PetscObject)ksp, options));
  PetscCall(KSPSetFromOptions(ksp));
  if (precision) PetscCall(KSPMXPGetPrecision(ksp, precision));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(PetscOptionsDestroy(&options));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadTypes(const char list[], const char single[], char *types[], PetscInt *count)
{
  PetscFunctionBeginUser;
  PetscCall(ReadList(list, single, types, count));
  for (PetscInt i = 0; i < *count; i++) PetscCall(AskSolver(single, types[i], NULL));
  *count = PetscMax(*count, 1);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AddVariant(Plan *plan, MXPPrecision precision, PetscInt bits)
{
  Variant *variant = &plan->variants[plan->variantCount++];

  PetscFunctionBeginUser;
  *variant = (Variant){.precision = precision, .bits = bits};
  if (bits) PetscCall(PetscSNPrintf(variant->name, sizeof(variant->name), "%" PetscInt_FMT " bits", bits));
  else PetscCall(PetscStrncpy(variant->name, MXPPrecisions[precision], sizeof(variant->name)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadSweep(Plan *plan)
{
  const PetscInt usual[] = {2, 4, 6, 7, 8, 10, 12, 14, 16, 18, 20, MAX_BITS};
  PetscInt       bits[MAX_LIST], count = MAX_LIST;
  PetscBool      sweep, emulate;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsHasName(NULL, NULL, "-sweep", &sweep));
  PetscCall(PetscOptionsHasName(NULL, NULL, "-mxp_emulate_bits", &emulate));
  BadOption(!emulate, "Give -sweep N in place of -mxp_emulate_bits N");
  if (!sweep) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscOptionsGetIntArray(NULL, NULL, "-sweep", bits, &count, NULL));
  if (!count) {
    count = PETSC_STATIC_ARRAY_LENGTH(usual);
    PetscCall(PetscArraycpy(bits, usual, count));
  }
  PetscCall(PetscSortRemoveDupsInt(&count, bits));
  for (PetscInt i = 0; i < count; i++) {
    BadOption(bits[i] >= 1 && bits[i] <= MAX_BITS, "-sweep has %" PetscInt_FMT ", and takes from 1 to %d bits", bits[i], MAX_BITS);
    PetscCall(AddVariant(plan, MXP_PRECISION_SINGLE, bits[i]));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadVariants(Plan *plan)
{
  const MXPPrecision usual[] = {MXP_PRECISION_AUTO, MXP_PRECISION_SINGLE, MXP_PRECISION_HALF, MXP_PRECISION_BFLOAT16};
  char              *words[MAX_LIST];
  PetscInt           count;
  MXPPrecision       precision;

  PetscFunctionBeginUser;
  PetscCall(ReadList("-precisions", "-ksp_mxp_precision", words, &count));
  for (PetscInt i = 0; i < count; i++) {
    PetscCall(AskSolver("-ksp_mxp_precision", words[i], &precision));
    PetscCall(AddVariant(plan, precision, 0));
    PetscCall(PetscFree(words[i]));
  }
  PetscCall(ReadSweep(plan));
  if (plan->variantCount) PetscFunctionReturn(PETSC_SUCCESS);
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(usual); i++) PetscCall(AddVariant(plan, usual[i], 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadPath(const char option[], char path[PETSC_MAX_PATH_LEN])
{
  PetscBool set;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetString(NULL, NULL, option, path, PETSC_MAX_PATH_LEN, &set));
  BadOption(path[0] || !set, "%s needs a value", option);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PlanCreate(Plan *plan)
{
  PetscFunctionBeginUser;
  *plan = (Plan){.repeats = 1, .rows = 100000};
  PetscCall(BackendChoose(&plan->backend));
  PetscCall(ReadTypes("-methods", "-ksp_type", plan->methods, &plan->methodCount));
  PetscCall(ReadTypes("-pcs", "-pc_type", plan->pcs, &plan->pcCount));
  PetscCall(ReadVariants(plan));
  PetscCall(ReadPath("-rhs", plan->rhs));
  PetscCall(ReadPath("-csv", plan->csv));
  PetscCall(ReadPath("-json", plan->json));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-repeats", &plan->repeats, NULL));
  BadOption(plan->repeats >= 0, "-repeats is %" PetscInt_FMT ", and cannot be negative", plan->repeats);
  PetscCall(ReadProblems(plan));
  PetscCall(ReadPaths(plan));
  BadOption(plan->inputCount, "Name a matrix file, a folder of them, or -problems. -help intro lists the options");
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PlanDestroy(Plan *plan)
{
  PetscFunctionBeginUser;
  for (int i = 0; i < MAX_LIST; i++) {
    PetscCall(PetscFree(plan->methods[i]));
    PetscCall(PetscFree(plan->pcs[i]));
  }
  for (PetscInt i = 0; i < plan->inputCount; i++) PetscCall(PetscFree(plan->inputs[i].path));
  PetscCall(PetscFree(plan->inputs));
  PetscFunctionReturn(PETSC_SUCCESS);
}
