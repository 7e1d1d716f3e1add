/* One system, method and preconditioner: stock PETSc once, and then each variant of the plugin. */
#include "harness.h"

typedef struct {
  const Plan   *plan;
  const System *system;
  Report       *report;
  Trial         stock; /* its preconditioner defines the norm for all */
  Row           stockRow;
} Comparison;

static const Outcome unsolved = {.reason = KSP_DIVERGED_PC_FAILED, .difference = NAN, .firstTime = NAN, .repeatTime = NAN, .hostBytes = NAN, .gpuBytes = NAN};

static PetscErrorCode Difference(Vec x, Vec stock, PetscReal *relative)
{
  Vec       gap;
  PetscReal size;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(x, &gap));
  PetscCall(VecWAXPY(gap, -1, stock, x));
  PetscCall(VecNorm(gap, NORM_2, relative));
  PetscCall(VecNorm(stock, NORM_2, &size));
  if (size > 0) *relative /= size;
  PetscCall(VecDestroy(&gap));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SolveAndJudge(const Comparison *c, Trial *trial, Row *row)
{
  Outcome *o = &row->outcome;

  PetscFunctionBeginUser;
  if (trial->ready) PetscCall(TrialSolve(trial, o));
  PetscCall(GaugeRead(c->system, c->stock.ksp, c->stock.ready, o->reason, trial->hostX, &o->reading));
  if (row->variant) PetscCall(Difference(trial->hostX, c->stock.hostX, &o->difference));
  row->verdict = row->variant ? Judge(&c->stockRow.outcome, o) : JudgeStock(o);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Later solves start where the first ended, so they are judged too. One that breaks the contract takes over the row. */
static PetscErrorCode Repeat(const Comparison *c, Trial *trial, Row *row)
{
  PetscFunctionBeginUser;
  for (PetscInt k = 0; k < c->plan->repeats && row->outcome.reason > 0 && !IsBroken(row->verdict); k++) {
    Row again = *row;

    PetscCall(SolveAndJudge(c, trial, &again));
    if (IsBroken(again.verdict)) {
      *row        = again;
      row->repeat = PETSC_TRUE;
    } else row->outcome.repeatTime = fmin(row->outcome.repeatTime, again.outcome.firstTime);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Run(const Comparison *c, Trial *trial, Row *row)
{
  Report          *report = c->report;
  const PetscReal *recorded;
  PetscReal       *history = NULL;
  PetscInt         length  = 0;

  PetscFunctionBeginUser;
  PetscCall(SolveAndJudge(c, trial, row));
  if (!report) PetscFunctionReturn(PETSC_SUCCESS);
  row->outcome.firstTime += trial->setupTime;
  PetscCall(KSPGetResidualHistory(trial->ksp, &recorded, &length));
  PetscCall(PetscMalloc1(length, &history));
  PetscCall(PetscArraycpy(history, recorded, length));
  PetscCall(Repeat(c, trial, row));
  PetscCall(TablePrintRow(row));
  PetscCall(ExportRow(c->plan, c->system, row, length, history, report));
  PetscCall(PetscFree(history));
  PetscCall(PetscRealloc((report->count + 1) * sizeof(*report->rows), &report->rows));
  report->rows[report->count++] = *row;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CheckShape(const Comparison *c)
{
  const System *system = c->system;
  PetscBool     leastSquares, identity;
  PC            pc;

  PetscFunctionBeginUser;
  PetscCall(KSPGetPC(c->stock.ksp, &pc));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)c->stock.ksp, &leastSquares, KSPLSQR, KSPCGLS, ""));
  PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCNONE, &identity));
  PetscCheck(system->rows == system->columns || (leastSquares && identity), PETSC_COMM_SELF, PETSC_ERR_SUP,
             "the matrix is %" PetscInt_FMT " by %" PetscInt_FMT ", and only lsqr and cgls with no preconditioner take one that is not square", system->rows,
             system->columns);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A setup that fails on the matrix makes a row. One that fails on the options does not. */
static PetscErrorCode PrepareStock(Comparison *c, KSPType method, PCType pcType, Failure *failure)
{
  Row *row = &c->stockRow;
  PC   pc;

  PetscFunctionBeginUser;
  Attempt(TrialCreate(c->plan, c->system, method, pcType, NULL, &c->stock), failure);
  if (!failure->code) Attempt(CheckShape(c), failure);
  if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
  *row = (Row){c->system->name, .outcome = unsolved};
  PetscCall(TrialSetUp(&c->stock, &row->outcome.failure));
  if (row->outcome.failure.code == PETSC_ERR_SUP || row->outcome.failure.code == PETSC_ERR_ARG_UNKNOWN_TYPE) *failure = row->outcome.failure;
  PetscCall(KSPGetType(c->stock.ksp, &method));
  PetscCall(KSPGetPC(c->stock.ksp, &pc));
  PetscCall(PCGetType(pc, &pcType));
  PetscCall(PetscStrncpy(row->method, method, sizeof(row->method)));
  PetscCall(PetscStrncpy(row->pc, pcType, sizeof(row->pc)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode Compare(const Plan *plan, const System *system, KSPType method, PCType pc, Report *report, Failure *failure)
{
  Comparison c = {plan, system, report};

  PetscFunctionBeginUser;
  PetscCall(PrepareStock(&c, method, pc, failure));
  if (!failure->code) PetscCall(Run(&c, &c.stock, &c.stockRow));
  for (PetscInt v = 0; v < plan->variantCount && !failure->code; v++) {
    Row   row = c.stockRow;
    Trial trial;

    row.variant = &plan->variants[v];
    row.outcome = unsolved;
    Attempt(TrialCreate(plan, system, method, pc, row.variant, &trial), failure);
    if (!failure->code) {
      PetscCall(TrialSetUp(&trial, &row.outcome.failure));
      PetscCall(Run(&c, &trial, &row));
    }
    PetscCall(TrialDestroy(&trial));
  }
  PetscCall(TrialDestroy(&c.stock));
  PetscFunctionReturn(PETSC_SUCCESS);
}
