/*
  mxpcheck solves a user's systems with stock PETSc and with the plugin, and judges the answers.

  plan.c reads the options, input.c the systems, trial.c solves, gauge.c recomputes residuals, verdict.c judges them,
  compare.c runs one method and preconditioner in every precision, and table.c, export.c and summary.c report.
*/
#pragma once

#include <petscmxp.h>
#include "../benchmarks/problems.h"

#define MAX_LIST 64
#define MAX_TEXT 512

/* ---- attempt.c: calls that may fail without ending the run */

typedef struct {
  PetscErrorCode code; /* PETSC_ERR_SUP: the input is sound, but cannot be solved here */
  char           text[MAX_TEXT];
} Failure;

/* Collective. If the call fails on any rank, all get the failure of the first such rank. */
#define Attempt(call, failure) \
  do { \
    PetscCall(AttemptBegin()); \
    PetscCall(AttemptEnd(call, failure)); \
  } while (0)

#define Say(...)      PetscCall(PetscPrintf(PETSC_COMM_WORLD, __VA_ARGS__))
#define SayAside(...) PetscCall(PetscFPrintf(PETSC_COMM_WORLD, PETSC_STDERR, __VA_ARGS__))

PetscErrorCode AttemptInitialize(void);
PetscErrorCode AttemptFinalize(void);
PetscErrorCode AttemptBegin(void);
PetscErrorCode AttemptEnd(PetscErrorCode code, Failure *failure);

/* ---- backend.c */

typedef struct {
  const char *where;
  VecType     vec, stockVec;
  MatType     mat, stockMat;
  PetscBool   native; /* this PETSc has the stock types; if not, stock runs on the CPU */
} Backend;

/* Also loads the plugin */
PetscErrorCode BackendChoose(const Backend **backend);

/* ---- plan.c */

/* One way to run the plugin */
typedef struct {
  char         name[16];
  MXPPrecision precision;
  PetscInt     bits; /* emulated, or 0 */
} Variant;

typedef struct {
  char     *path; /* or the name of a built-in problem */
  PetscBool builtIn, inFolder;
} Input;

typedef struct {
  const Backend *backend;
  Input         *inputs;
  char          *methods[MAX_LIST], *pcs[MAX_LIST]; /* NULL leaves the choice to PETSc and its options */
  Variant        variants[2 * MAX_LIST];
  PetscInt       inputCount, methodCount, pcCount, variantCount, repeats;
  PetscReal      rows;
  char           rhs[PETSC_MAX_PATH_LEN], csv[PETSC_MAX_PATH_LEN], json[PETSC_MAX_PATH_LEN];
  PetscBool      rehearsal; /* a few steps that no option reaches */
} Plan;

PetscErrorCode PlanCreate(Plan *plan);
PetscErrorCode PlanDestroy(Plan *plan);

/* ---- input.c */

/* Stock objects on the host, which no solver touches */
typedef struct {
  const char *name, *rhs;
  Mat         A;
  Vec         b;
  PetscInt    rows, columns;
  double      entries;
} System;

PetscErrorCode InputAdd(Plan *plan, const char path[], PetscBool builtIn);
PetscErrorCode SystemLoad(const Plan *plan, const Input *input, System *system, Failure *failure);
PetscErrorCode SystemDestroy(System *system);

/* ---- gauge.c */

/* Norms are relative to that of the right-hand side, and NaN if there is no solution. */
typedef struct {
  const char *norm;      /* the one that the solver tests */
  PetscBool   checkable; /* false if what the solver tests is no norm of b - A x */
  PetscReal   tolerance, residual;
  PetscReal   noise; /* the rounding error of computing that residual in fp64 */
  PetscReal   floor; /* the residual that rounding x and b to fp64 leaves, with that noise */
  PetscReal   plain; /* the residual in the 2-norm */
} Reading;

/* Reads x, a host vector, with the settings and the preconditioner of the stock solver. */
PetscErrorCode GaugeRead(const System *system, KSP stock, PetscBool pcWorks, KSPConvergedReason reason, Vec x, Reading *reading);

/* ---- trial.c */

typedef struct {
  KSPConvergedReason reason; /* KSP_CONVERGED_ITERATING after an error */
  PetscInt           iterations;
  KSPMXPInfo         info;
  Reading            reading;
  PetscReal          difference;            /* from stock's solution, relative */
  double             firstTime, repeatTime; /* seconds: with the setup, and the best of later solves */
  double             hostBytes, gpuBytes;
  Failure            failure;
} Outcome;

/* A solver with its own copy of the system */
typedef struct {
  Mat        A;
  Vec        b, x, hostX;
  KSP        ksp;
  PetscReal *history;
  PetscBool  ready, measuring, onCuda;
  double     setupTime, hostBefore;
} Trial;

/* No variant stands for stock PETSc. An error means a bad option. */
PetscErrorCode TrialCreate(const Plan *plan, const System *system, KSPType method, PCType pc, const Variant *variant, Trial *trial);
PetscErrorCode TrialSetUp(Trial *trial, Failure *failure);
PetscErrorCode TrialSolve(Trial *trial, Outcome *outcome);
PetscErrorCode TrialDestroy(Trial *trial);

/* ---- verdict.c */

typedef enum {
  VERDICT_OK,
  VERDICT_FP64_LIMIT,
  VERDICT_NO_CLAIM,
  VERDICT_BOTH_FAIL,
  VERDICT_FALSE_CONVERGENCE,
  VERDICT_LOST,
  VERDICT_STOCK_FAILS,
  VERDICT_STOCK_FALSE,
  VERDICTS
} Verdict;

extern const char *const Verdicts[VERDICTS];

Verdict   JudgeStock(const Outcome *stock);
Verdict   Judge(const Outcome *stock, const Outcome *ours);
PetscBool IsBroken(Verdict verdict);
PetscBool IsSolved(Verdict verdict);

/* ---- compare.c and the reports */

typedef struct {
  const char    *matrix;
  char           method[32], pc[32];
  const Variant *variant; /* NULL for stock, whose row precedes those that are compared with it */
  Outcome        outcome;
  Verdict        verdict;
  PetscBool      repeat; /* the row is that of a later solve, which broke the contract */
} Row;

typedef struct {
  Row     *rows;
  PetscInt count;
  FILE    *csv, *json;
} Report;

/* Sets the failure, and reports nothing, if the solver does not suit the system or an option is bad. A rehearsal has no report. */
PetscErrorCode Compare(const Plan *plan, const System *system, KSPType method, PCType pc, Report *report, Failure *failure);

typedef struct {
  char text[32];
} Cell;

PetscErrorCode TablePrintSystem(const System *system);
PetscErrorCode TablePrintRow(const Row *row);
const char    *ReasonName(const Outcome *outcome);
const char    *VariantName(const Row *row);
double         MemoryUsed(const Outcome *outcome);        /* on the GPU if that is known, or else on the host */
Cell           Number(const char format[], double value); /* a dash for NaN */

PetscErrorCode ExportBegin(const Plan *plan, Report *report);
PetscErrorCode ExportRow(const Plan *plan, const System *system, const Row *row, PetscInt length, const PetscReal history[], Report *report);
PetscErrorCode ExportEnd(const Plan *plan, Report *report);

PetscErrorCode SweepPrint(const Report *report);
PetscErrorCode SummaryPrint(const Plan *plan, const Report *report, PetscBool *broken);
