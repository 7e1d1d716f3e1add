/* SNES, TS and TAO give stock's answers over narrow linear solves. All solve a problem made of A u + u^3 - b. */
#include <petsctao.h>
#include <petscts.h>
#include "system.h"

/* What the linear solves of a client were like */
typedef struct {
  PetscInt steps, solves, narrow, repeated;
} Record;

typedef PetscErrorCode Client(Side *, Mat, Record *);

static PetscErrorCode Function(const Side *side, Vec u, Vec f)
{
  MXPPrecision in, out;

  PetscFunctionBeginUser;
  PetscCall(VecMXPGetPrecision(u, &in));
  PetscCall(VecMXPGetPrecision(f, &out));
  Expect(in == MXP_PRECISION_DOUBLE && out == MXP_PRECISION_DOUBLE, "the user's function gets fp64 vectors");
  PetscCall(VecPointwiseMult(f, u, u));
  PetscCall(VecPointwiseMult(f, f, u));
  PetscCall(MatMultAdd(side->A, u, f, f));
  PetscCall(VecAXPY(f, -1, side->b));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Plus a shift. J may be matrix-free. */
static PetscErrorCode Jacobian(const Side *side, Vec u, PetscReal shift, Mat J, Mat P)
{
  Vec diagonal;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(u, &diagonal));
  PetscCall(VecPointwiseMult(diagonal, u, u));
  PetscCall(VecScale(diagonal, 3));
  PetscCall(VecShift(diagonal, shift));
  PetscCall(MatCopy(side->A, P, SAME_NONZERO_PATTERN));
  PetscCall(MatDiagonalSet(P, diagonal, ADD_VALUES));
  PetscCall(VecDestroy(&diagonal));
  if (J != P) PetscCall(TestAssemble(J));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Note(KSP ksp, void *context)
{
  Record    *record = context;
  KSPMXPInfo info;

  PetscFunctionBeginUser;
  PetscCall(KSPMXPGetInfo(ksp, &info));
  record->solves++;
  record->narrow += info.fused && info.narrowIterations;
  record->repeated += !info.fused && info.escalations;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode NewtonFunction(SNES snes, Vec u, Vec f, void *side)
{
  return Function(side, u, f);
}

static PetscErrorCode NewtonJacobian(SNES snes, Vec u, Mat J, Mat P, void *side)
{
  return Jacobian(side, u, 0, J, P);
}

static PetscErrorCode Newton(Side *side, Mat J, Record *record)
{
  SNES snes;
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(SNESCreate(PETSC_COMM_WORLD, &snes));
  PetscCall(SNESSetFunction(snes, NULL, NewtonFunction, side));
  PetscCall(SNESSetJacobian(snes, J, J, NewtonJacobian, side));
  PetscCall(SNESSetFromOptions(snes));
  PetscCall(SNESGetKSP(snes, &ksp));
  PetscCall(KSPConvergedReasonViewSet(ksp, Note, record, NULL));
  PetscCall(SNESSolve(snes, NULL, side->x));

  SNESConvergedReason reason;
  PetscCall(SNESGetConvergedReason(snes, &reason));
  Expect(reason > 0, "SNES ended with %s", SNESConvergedReasons[reason]);
  PetscCall(SNESGetIterationNumber(snes, &record->steps));
  PetscCall(SNESDestroy(&snes));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FlowFunction(TS ts, PetscReal time, Vec u, Vec rate, Vec f, void *side)
{
  PetscFunctionBeginUser;
  PetscCall(Function(side, u, f));
  PetscCall(VecAXPY(f, 1, rate));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode FlowJacobian(TS ts, PetscReal time, Vec u, Vec rate, PetscReal shift, Mat J, Mat P, void *side)
{
  return Jacobian(side, u, shift, J, P);
}

static PetscErrorCode Flow(Side *side, Mat J, Record *record)
{
  TS   ts;
  SNES snes;
  KSP  ksp;

  PetscFunctionBeginUser;
  PetscCall(TSCreate(PETSC_COMM_WORLD, &ts));
  PetscCall(TSSetIFunction(ts, NULL, FlowFunction, side));
  PetscCall(TSSetIJacobian(ts, J, J, FlowJacobian, side));
  PetscCall(TSSetFromOptions(ts));
  PetscCall(TSGetSNES(ts, &snes));
  PetscCall(SNESGetKSP(snes, &ksp));
  PetscCall(KSPConvergedReasonViewSet(ksp, Note, record, NULL));
  PetscCall(TSSolve(ts, side->x));
  PetscCall(TSGetStepNumber(ts, &record->steps));
  PetscCall(TSDestroy(&ts));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* u.Au / 2 + sum(u^4) / 4 - u.b */
static PetscErrorCode Energy(Tao tao, Vec u, PetscReal *energy, Vec gradient, void *context)
{
  const Side *side = context;
  PetscScalar quartic, work, slope;

  PetscFunctionBeginUser;
  PetscCall(VecPointwiseMult(gradient, u, u));
  PetscCall(VecDot(gradient, gradient, &quartic));
  PetscCall(Function(side, u, gradient));
  PetscCall(VecDot(u, gradient, &slope));
  PetscCall(VecDot(u, side->b, &work));
  *energy = (slope - work) / 2 - quartic / 4;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Hessian(Tao tao, Vec u, Mat H, Mat P, void *side)
{
  return Jacobian(side, u, 0, H, P);
}

static PetscErrorCode Minimize(Side *side, Mat H, Record *record)
{
  Tao tao;
  KSP ksp;

  PetscFunctionBeginUser;
  PetscCall(TaoCreate(PETSC_COMM_WORLD, &tao));
  PetscCall(TaoSetSolution(tao, side->x));
  PetscCall(TaoSetObjectiveAndGradient(tao, NULL, Energy, side));
  PetscCall(TaoSetHessian(tao, H, H, Hessian, side));
  PetscCall(TaoSetFromOptions(tao));
  PetscCall(TaoGetKSP(tao, &ksp));
  if (ksp) PetscCall(KSPConvergedReasonViewSet(ksp, Note, record, NULL));
  PetscCall(TaoSolve(tao));

  TaoConvergedReason reason;
  PetscCall(TaoGetConvergedReason(tao, &reason));
  Expect(reason > 0, "TAO ended with %s", TaoConvergedReasons[reason]);
  PetscCall(TaoGetIterationNumber(tao, &record->steps));
  PetscCall(TaoDestroy(&tao));
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef struct {
  PetscBool   narrow; /* the linear solves run fused, on narrow vectors */
  const char *options;
} Variant;

static PetscErrorCode Compare(Client *client, const char common[], const Variant *variant)
{
  System       system;
  Record       stock = {0}, ours = {0};
  PetscOptions options;
  PetscReal    distance;

  PetscFunctionBeginUser;
  if (!REAL_SCALARS && (strstr(variant->options, "ksp_type cg") || strstr(variant->options, "minres")))
    PetscFunctionReturn(PETSC_SUCCESS); /* the Jacobians are not Hermitian */
  PetscCall(SystemCreateProblem("diffusion7", 1.3e-5, &system));
  PetscCall(PetscOptionsCreate(&options));
  PetscCall(PetscOptionsInsertString(options, common));
  PetscCall(PetscOptionsInsertString(options, variant->options));
  PetscCall(PetscOptionsPush(options));
  FOR_BOTH(&system, side) {
    Mat J;

    PetscCall(MatDuplicate(side->A, MAT_COPY_VALUES, &J));
    PetscCall(VecSet(side->x, 0.5));
    PetscCall(client(side, J, side == &system.ours ? &ours : &stock));
    PetscCall(MatDestroy(&J));
  }
  PetscCall(PetscOptionsPop());
  PetscCall(PetscOptionsDestroy(&options));
  PetscCall(TestDistance(system.ours.x, system.stock.x, &distance));
  Expect(distance <= 1e-7 && stock.steps > 1 && PetscAbsInt(ours.steps - stock.steps) <= 1, "%s: off by %g after %d steps, and stock took %d", variant->options,
         distance, (int)ours.steps, (int)stock.steps);
  Expect(!ours.repeated && (variant->narrow ? ours.solves && ours.narrow == ours.solves : !ours.narrow), "%s: of %d solves, %d were narrow and %d repeated",
         variant->options, (int)ours.solves, (int)ours.narrow, (int)ours.repeated);
  PetscCall(SystemDestroy(&system));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define NARROW "-pc_type jacobi -ksp_mxp_precision single -snes_rtol 1e-10 -snes_stol 0 "

static PetscErrorCode Nonlinear(void)
{
  const Variant variants[] = {
      {PETSC_TRUE, "-ksp_type gmres"},
      {PETSC_TRUE, "-ksp_type gmres -pc_type bjacobi -ksp_mxp_precision half"},
      {PETSC_TRUE, "-ksp_type cg -ksp_mxp_precision half"},
      {PETSC_TRUE, "-ksp_type bcgs -snes_lag_preconditioner 2"},
      {PETSC_TRUE, "-ksp_type fgmres -snes_ksp_ew"},
      {PETSC_TRUE, "-ksp_type cg -snes_ksp_ew"},
      {PETSC_TRUE, "-ksp_type gmres -snes_fd_color"},
      {PETSC_TRUE, "-ksp_type gmres -snes_type newtontr"},
      {(PetscBool)!SINCE(19), "-ksp_type cg -snes_type newtontr"}, /* which then gave CG no radius */
      {PETSC_FALSE, "-ksp_type tfqmr -snes_type newtontr"},
      {PETSC_FALSE, "-ksp_type minres -snes_ksp_ew"},
      {PETSC_FALSE, "-ksp_type gmres -snes_mf -pc_type none -ksp_mxp_precision half"},
      {PETSC_FALSE, "-ksp_type gmres -snes_mf_operator -ksp_mxp_precision half"},
      {PETSC_FALSE, "-ksp_type fgmres -snes_mf_operator -pc_type ksp -ksp_ksp_type cg -ksp_pc_type jacobi -ksp_ksp_mxp_precision single"},
  };

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(variants); i++) PetscCall(Compare(Newton, NARROW, &variants[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode TimeSteps(void)
{
  const Variant variants[] = {
      {PETSC_TRUE, "-ts_type beuler -ksp_type cg"},
      {PETSC_TRUE, "-ts_type bdf -ksp_type bcgs"},
      {PETSC_TRUE, "-ts_type cn -ksp_type gmres -ksp_mxp_precision half"},
      {PETSC_TRUE, "-ts_type rosw -ksp_type gmres -pc_type bjacobi -ksp_rtol 1e-10"},
      {PETSC_FALSE, "-ts_type beuler -snes_mf_operator"},
  };

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(variants); i++)
    PetscCall(Compare(Flow, NARROW "-ts_time_step 0.02 -ts_max_steps 3 -ts_adapt_type none -ts_exact_final_time stepover", &variants[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Optimizers(void)
{
  const Variant variants[] = {
      {(PetscBool)!SINCE(19), "-tao_type nls -tao_nls_ksp_type cg -tao_nls_pc_type jacobi -tao_nls_ksp_mxp_precision single"},
      {PETSC_TRUE, "-tao_type nls -tao_nls_ksp_type gmres -tao_nls_pc_type bjacobi -tao_nls_ksp_mxp_precision half"},
      {PETSC_FALSE, "-tao_type ntr -tao_ntr_pc_type jacobi -tao_ntr_ksp_mxp_precision single"},
      {PETSC_FALSE, "-tao_type bnls -tao_bnk_ksp_mxp_precision single"},
  };

  PetscFunctionBeginUser;
  for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(variants); i++) PetscCall(Compare(Minimize, "-tao_gatol 1e-7 -tao_grtol 0", &variants[i]));
  PetscFunctionReturn(PETSC_SUCCESS);
}

const TestCase TestCases[] = {CASE(Nonlinear), CASE(TimeSteps), CASE_IF(REAL_SCALARS, Optimizers), {NULL}};
