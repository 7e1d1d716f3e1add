static const char help[] = "Solves systems with stock PETSc and with petsc-mxp, and says whether the plugin is safe and worthwhile for them.\n\n\
  mxpcheck [files or folders] [options]    Matrix Market or PETSc binary\n\n\
  -problems a,b,...    built-in problems from benchmarks/problems.c, such as diffusion7, elasticity and convection7\n\
  -rows n              about how many they have, or 0 for their full size; 100000 by default\n\
  -rhs file            or random, ones, or product (A times a random vector); by default the Vec after a binary Mat, or else random\n\
  -methods a,b,...     KSP types, in place of -ksp_type\n\
  -pcs a,b,...         PC types, in place of -pc_type\n\
  -precisions a,b,...  auto,single,half,bfloat16 by default\n\
  -sweep [m,n,...]     find how many mantissa bits the operator needs\n\
  -repeats n           further solves with each solver that converges; 1 by default\n\
  -csv file            write the results\n\
  -json file           write them with residual histories, for scripts/plot_history.py\n\
  -mat_type type       mxpaij, mxpaijcusparse or mxpaijhipsparse; by default a GPU if there is one\n\
  -patience seconds    how long a rank that has failed waits for the others; 30 by default\n\n\
PETSc's solver options apply to both. The exit status is 1 if the plugin broke its contract, and otherwise 2 for bad input.\n\n";

#include "harness.h"

enum {
  STATUS_BROKEN    = 1,
  STATUS_BAD_INPUT = 2
};

typedef struct {
  Plan           plan;
  Report         report;
  PetscSegBuffer omissions; /* lines of text */
  PetscBool      badInput;
  Failure        fatal; /* a bad option, which ends the run */
} Check;

/* Libraries load their code on first use, which no solver should be charged for. */
static PetscErrorCode Rehearse(Plan plan)
{
  const Input input = {(char *)"diffusion7", PETSC_TRUE};
  System      system;
  Failure     ignored;

  PetscFunctionBeginUser;
  plan.rehearsal = PETSC_TRUE;
  plan.rows      = 500;
  plan.rhs[0]    = 0;
  PetscCall(SystemLoad(&plan, &input, &system, &ignored));
  for (PetscInt k = 0; k < plan.methodCount * plan.pcCount; k++) {
    PetscCall(Compare(&plan, &system, plan.methods[k / plan.pcCount], plan.pcs[k % plan.pcCount], NULL, &ignored));
  }
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Says so now, and again at the end */
static PetscErrorCode Omit(Check *check, const char name[], const Failure *failure)
{
  char  line[2 * MAX_TEXT];
  char *kept;

  PetscFunctionBeginUser;
  PetscCall(
      PetscSNPrintf(line, sizeof(line), "  %s: %s%s%s\n", failure->code == PETSC_ERR_SUP ? "skipped" : "bad input", name, name[0] ? ": " : "", failure->text));
  SayAside("%s", line);
  PetscCall(PetscSegBufferGet(check->omissions, strlen(line), &kept));
  PetscCall(PetscMemcpy(kept, line, strlen(line)));
  if (failure->code != PETSC_ERR_SUP) check->badInput = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RunSolvers(Check *check, PetscInt place, const System *system)
{
  const Plan    *plan    = &check->plan;
  const PetscInt solvers = plan->methodCount * plan->pcCount;
  Failure        failure, last = {PETSC_SUCCESS};

  PetscFunctionBeginUser;
  PetscCall(TablePrintSystem(system));
  for (PetscInt k = 0; k < solvers && !check->fatal.code; k++) {
    const char *method = plan->methods[k / plan->pcCount], *pc = plan->pcs[k % plan->pcCount];

    SayAside("[%" PetscInt_FMT "/%" PetscInt_FMT "] %s %s %s\n", place * solvers + k + 1, plan->inputCount * solvers, system->name, method ? method : "",
             pc ? pc : "");
    PetscCall(Compare(plan, system, method, pc, &check->report, &failure));
    if (failure.code && failure.code != PETSC_ERR_SUP) check->fatal = failure;
    else if (failure.code && strcmp(failure.text, last.text) != 0) {
      PetscCall(Omit(check, system->name, &failure));
      last = failure;
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A folder may hold what cannot be solved, but a file that was named must give some result. */
static PetscErrorCode RunInput(Check *check, PetscInt place)
{
  const Input   *input  = &check->plan.inputs[place];
  const PetscInt before = check->report.count;
  System         system;
  Failure        failure;

  PetscFunctionBeginUser;
  PetscCall(SystemLoad(&check->plan, input, &system, &failure));
  if (failure.code) PetscCall(Omit(check, system.rhs || input->builtIn ? system.name : "", &failure));
  else PetscCall(RunSolvers(check, place, &system));
  PetscCall(SystemDestroy(&system));
  if (check->report.count == before && !input->inFolder) check->badInput = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PrintOmissions(const Check *check)
{
  PetscCount length;
  char      *text;

  PetscFunctionBeginUser;
  PetscCall(PetscSegBufferGetSize(check->omissions, &length));
  PetscCall(PetscSegBufferExtractInPlace(check->omissions, &text));
  if (length) Say("\nNot solved\n%.*s", (int)length, text);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(Check *check, PetscBool *broken)
{
  const Plan    *plan    = &check->plan;
  const Backend *backend = plan->backend;
  PetscMPIInt    ranks;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &ranks));
  Say("Comparing %s with %s, on %s and %d rank%s.%s\n", backend->mat, backend->native ? backend->stockMat : MATAIJ, backend->where, ranks, ranks > 1 ? "s" : "",
      backend->native ? "" : " This PETSc has no GPU support, so stock runs on the CPU.");
  PetscCall(Rehearse(*plan));
  for (PetscInt i = 0; i < plan->inputCount && !check->fatal.code; i++) PetscCall(RunInput(check, i));
  if (!check->report.count) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PrintOmissions(check));
  PetscCall(SweepPrint(&check->report));
  PetscCall(SummaryPrint(plan, &check->report, broken));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  static Check check;
  PetscBool    broken = PETSC_FALSE;
  Failure      writing;

  PetscFunctionBeginUser;
  PetscCall(PetscOptionsSetValue(NULL, "-use_gpu_aware_mpi", "0")); /* the command line overrides this */
  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(AttemptInitialize());
  PetscCall(PetscSegBufferCreate(1, MAX_TEXT, &check.omissions));
  Attempt(PlanCreate(&check.plan), &check.fatal);
  if (!check.fatal.code) Attempt(ExportBegin(&check.plan, &check.report), &check.fatal);
  if (!check.fatal.code) PetscCall(Run(&check, &broken));
  Attempt(ExportEnd(&check.plan, &check.report), &writing);
  if (!check.fatal.code) check.fatal = writing;
  if (check.fatal.code) SayAside("mxpcheck: %s\n", check.fatal.text);
  else if (!check.report.count) SayAside("mxpcheck: nothing was solved\n");
  if (!check.report.count) PetscCall(PetscOptionsSetValue(NULL, "-options_left", "0")); /* they are unused through no fault of theirs */

  PetscCall(PetscSegBufferDestroy(&check.omissions));
  PetscCall(PetscFree(check.report.rows));
  PetscCall(PlanDestroy(&check.plan));
  PetscCall(AttemptFinalize());
  PetscCall(PetscFinalize());
  return broken ? STATUS_BROKEN : check.badInput || check.fatal.code || !check.report.count ? STATUS_BAD_INPUT : 0;
}
