/*
  The basis of fused GMRES on the device, and the sequences of kernels that use it.

  A diagonal preconditioner is applied by the kernels, around the packed product. In a foreign solve, PETSc applies the
  operator and the preconditioner to vectors in fp64, and only the basis is narrow.
*/
#include "gmres.h"

#define CANCELLED 1e-6 /* a projection that leaves less of a squared norm does not show precisely how much */

/* No room frees everything. */
PetscErrorCode MxpGMRESReserve(MxpGMRES *g, PetscInt room)
{
  PetscFunctionBegin;
  if (room == g->arnoldi.room) PetscFunctionReturn(PETSC_SUCCESS);
  for (PetscInt j = 0; j < g->arnoldi.room; j++) {
    PetscCall(MxpRelease(&g->basis[j]));
    PetscCall(VecDestroy(&g->directions[j]));
  }
  PetscCall(PetscFree3(g->basis, g->directions, g->term));
  PetscCall(MxpRelease(&g->terms));
  PetscCall(MxpRelease(&g->input));
  if (room) PetscCall(PetscCalloc3(room, &g->basis, room, &g->directions, room + MXP_BASIS_BATCH, &g->term));
  PetscCall(MxpArnoldiReserve(&g->arnoldi, room));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Large allocations all start at one place in a page. Read side by side, they would fight for one set of a CPU's cache. */
static size_t Stagger(PetscInt j)
{
  return (size_t)j * 384 % 4096;
}

static void *Basis(const MxpGMRES *g, PetscInt j)
{
  return (char *)g->basis[j].data + Stagger(j);
}

static Vec Kept(const MxpGMRES *g, MxpVecId id)
{
  return g->system->mxp->vec[id];
}

/* The preconditioner, if the kernels apply it on this side */
static MxpArray Diagonal(const MxpSystem *s, PCSide side)
{
  return MxpSystemArray(s, s->ksp->pc_side == side ? s->d.data : NULL);
}

/* Leaves the true residual where MxpGMRESStart() finds it. At first, that of the guess is at hand. */
PetscErrorCode MxpGMRESResidual(MxpGMRES *g, PetscBool first, PetscReal *norm)
{
  MxpSystem *s   = g->system;
  KSP        ksp = s->ksp;
  Vec        r, input, work;

  PetscFunctionBegin;
  if (!s->mxp->foreign) {
    if (!first) PetscCall(MxpSystemRecompute(s));
    PetscFunctionReturn(MxpSystemMeasure(s, norm));
  }
  PetscCall(KSPMXPGetVec(s->mxp, MXP_VEC_RESIDUAL, ksp->vec_sol, &r));
  PetscCall(KSPMXPGetVec(s->mxp, MXP_VEC_INPUT, ksp->vec_sol, &input));
  PetscCall(KSPMXPGetVec(s->mxp, MXP_VEC_WORK, ksp->vec_sol, &work));

  const PetscBool zero      = ksp->guess_zero;
  ksp->guess_zero           = (PetscBool)(zero && first);
  const PetscErrorCode code = KSPInitialResidual(ksp, ksp->vec_sol, input, work, r, ksp->vec_rhs);
  ksp->guess_zero           = zero;
  PetscCall(code);
  PetscCall(VecNorm(r, NORM_2, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Runs Extend with the first vectors of the basis, times factor and their coefficients. A foreign solve's vectors are taken just for this. */
static PetscErrorCode Launch(MxpGMRES *g, MxpExtendArgs args, double factor, const PetscScalar coefficient[], Vec w, Vec out)
{
  MxpSystem *s      = g->system;
  const int  padded = (int)MxpDivideUp(args.terms, MXP_BASIS_BATCH) * MXP_BASIS_BATCH;
  MxpOperand from = {0}, to = {0};

  PetscFunctionBegin;
  for (int i = 0; i < padded; i++)
    g->term[i] = (MxpBasisTerm){Basis(g, PetscMin(i, args.terms - 1)), MxpFromPetsc(i < args.terms ? factor * coefficient[i] / g->unit : 0)};
  PetscCall(MxpUpload(s->device, g->terms.data, g->term, padded * sizeof(*g->term)));
  args.term   = g->terms.data;
  args.stream = (MxpStream){s->length, g->precision, args.stream.result ? args.stream.result : s->device->results.data};
  if (w) PetscCall(MxpOperandGet(s->device, w, MXP_READS, &from));
  if (out) PetscCall(MxpOperandGet(s->device, out, args.add ? MXP_UPDATES : MXP_WRITES, &to));
  if (w) args.w.values = from.array;
  if (out) args.out.values = to.array;
  MxpLaunch(s->device, Extend, &args);
  PetscCall(MxpOperandRestore(&from));
  PetscCall(MxpOperandRestore(&to));
  PetscCall(MxpLogFlops(s->device, (PetscLogDouble)s->A->rmap->n * (2 * args.terms + 4)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Makes the next vector of the basis, and the operator's input, from w less its projection, over the norm of that. */
static PetscErrorCode AddVector(MxpGMRES *g, MxpScaled w, double norm)
{
  MxpSystem      *s       = g->system;
  const PetscBool foreign = s->mxp->foreign;
  const PetscInt  next    = g->arnoldi.size;
  const size_t    bytes   = (size_t)MxpDivideUp(s->length, MXP_BASIS_PADDING) * MXP_BASIS_PADDING * MxpBytes(g->precision);
  const MxpScaled input   = {MxpSystemArray(s, g->input.data), Diagonal(s, PC_RIGHT), 1 / g->unit};

  PetscFunctionBegin;
  PetscCall(PetscLogEventBegin(MXP_GMRESSteps, s->A, 0, 0, 0));
  PetscCall(MxpReserve(s->device, bytes + Stagger(next), &g->basis[next]));
  w.scale = g->unit / norm;
  PetscCall(Launch(g, (MxpExtendArgs){.w = w, .terms = (int)next, .next = Basis(g, next), .out = input}, -w.scale, g->arnoldi.h,
                   foreign ? Kept(g, MXP_VEC_RESIDUAL) : NULL, foreign ? Kept(g, MXP_VEC_INPUT) : NULL));
  PetscCall(PetscLogEventEnd(MXP_GMRESSteps, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Starts a cycle from the true residual, in the precision that the guard has chosen. */
PetscErrorCode MxpGMRESStart(MxpGMRES *g, PetscReal norm)
{
  MxpSystem *s = g->system;

  PetscFunctionBegin;
  g->precision = s->mxp->info.vectors;
  g->unit      = g->precision == MXP_PRECISION_HALF ? 0x1p14 : 1;
  PetscCall(MxpReserve(s->device, (size_t)(g->arnoldi.room + MXP_BASIS_BATCH) * sizeof(*g->term), &g->terms));
  PetscCall(MxpReserve(s->device, s->mxp->foreign ? 0 : (size_t)s->length * MxpBytes(s->precision), &g->input));
  MxpArnoldiStart(&g->arnoldi, norm);
  PetscCall(AddVector(g, (MxpScaled){s->truth.array, s->ksp->pc_side == PC_LEFT && s->diagonal.vec ? s->diagonal.array : MXP_NO_ARRAY}, norm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The operator times the newest vector. It takes the room of the true residual, which a cycle does not need. */
static MxpScaled Product(const MxpSystem *s)
{
  return (MxpScaled){MxpSystemArray(s, s->truth.array.data), Diagonal(s, PC_LEFT), 1};
}

static PetscErrorCode Apply(MxpGMRES *g)
{
  MxpSystem *s = g->system;
  Vec       *z = &g->directions[g->arnoldi.size], input = Kept(g, MXP_VEC_INPUT), w = Kept(g, MXP_VEC_RESIDUAL);

  PetscFunctionBegin;
  if (!s->mxp->foreign) PetscCall(MxpSystemMultiply(s, g->input.data, s->truth.array.data, NULL, NULL));
  else if (!g->flexible) PetscCall(KSP_PCApplyBAorAB(s->ksp, input, w, Kept(g, MXP_VEC_WORK)));
  else {
    if (!*z) PetscCall(VecDuplicate(input, z));
    PetscCall(KSP_PCApply(s->ksp, input, *z));
    PetscCall(KSP_MatMult(s->ksp, s->A, *z, w));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* One pass over the basis, and one reduction, for its dots with the product and with its own newest vector */
static PetscErrorCode FormDots(MxpGMRES *g, double *square)
{
  MxpSystem      *s     = g->system;
  MxpArnoldi     *a     = &g->arnoldi;
  const PetscInt  count = a->size + 1, chunks = (PetscInt)MxpDivideUp(count, MXP_BASIS_DOTS);
  MxpProjectArgs  args = {{s->length, g->precision}, Product(s), Basis(g, a->size)};
  MxpOperand      w    = {0};
  MxpProjections *sums;

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(s->device, chunks * sizeof(*sums), &sums));
  if (s->mxp->foreign) {
    PetscCall(MxpOperandGet(s->device, Kept(g, MXP_VEC_RESIDUAL), MXP_READS, &w));
    args.w.values = w.array;
  }
  for (PetscInt c = 0; c < chunks; c++) {
    args.stream.result = sums[c].w->part;
    args.count         = (int)PetscMin(count - c * MXP_BASIS_DOTS, MXP_BASIS_DOTS);
    for (int i = 0; i < MXP_BASIS_DOTS; i++) args.vector[i] = i < args.count ? Basis(g, c * MXP_BASIS_DOTS + i) : args.newest;
    MxpLaunch(s->device, Project, &args);
  }
  PetscCall(MxpOperandRestore(&w));
  PetscCall(MxpSystemCollect(s, sums->w->part, chunks * MXP_SUMS));
  for (PetscInt i = 0; i < count; i++) {
    a->h[i]    = MxpToPetsc(sums[i / MXP_BASIS_DOTS].w[i % MXP_BASIS_DOTS]) / g->unit;
    a->dots[i] = MxpToPetsc(sums[i / MXP_BASIS_DOTS].newest[i % MXP_BASIS_DOTS]) / g->unit / g->unit;
  }
  *square = sums->square;
  PetscCall(MxpLogFlops(s->device, (PetscLogDouble)s->A->rmap->n * (4 * count + 2)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Applies the operator to the newest vector, and finds the product's coefficients and the norm of what they leave, which is NaN after a breakdown. */
PetscErrorCode MxpGMRESProject(MxpGMRES *g, double *rest)
{
  MxpSystem *s      = g->system;
  double     square = 0, *sum;

  PetscFunctionBegin;
  if (s->mxp->foreign) PetscCall(Apply(g));
  PetscCall(PetscLogEventBegin(MXP_GMRESSteps, s->A, 0, 0, 0));
  if (!s->mxp->foreign) PetscCall(Apply(g));
  PetscCall(FormDots(g, &square));

  const double share = MxpArnoldiProject(&g->arnoldi, square);
  if (share < CANCELLED) {
    PetscCall(MxpDeviceGetMailbox(s->device, sizeof(*sum), &sum));
    PetscCall(Launch(g, (MxpExtendArgs){{.result = sum}, Product(s), .terms = (int)g->arnoldi.size + 1}, -1, g->arnoldi.h,
                     s->mxp->foreign ? Kept(g, MXP_VEC_RESIDUAL) : NULL, NULL));
    PetscCall(MxpSystemCollect(s, sum, 1));
    *rest = sqrt(*sum);
  } else *rest = sqrt(share * square);
  PetscCall(PetscLogEventEnd(MXP_GMRESSteps, s->A, 0, 0, 0));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* After the column of that product has been appended */
PetscErrorCode MxpGMRESExtend(MxpGMRES *g, double rest)
{
  return AddVector(g, Product(g->system), rest);
}

/* Adds the cycle's solution so far to a vector, or to x if that is NULL. */
PetscErrorCode MxpGMRESAddSolution(MxpGMRES *g, Vec v)
{
  MxpSystem        *s     = g->system;
  const MxpArnoldi *a     = &g->arnoldi;
  MxpExtendArgs     args  = {.terms = (int)a->size, .out = {s->x.array, Diagonal(s, PC_RIGHT), s->aFactor}, .add = true};
  Vec               input = Kept(g, MXP_VEC_INPUT);

  PetscFunctionBegin;
  if (!a->size) PetscFunctionReturn(PETSC_SUCCESS);
  if (s->mxp->foreign && !v) v = s->ksp->vec_sol;
  if (s->mxp->foreign && g->flexible) PetscCall(VecMAXPY(v, a->size, a->y, g->directions));
  else if (s->mxp->foreign && s->ksp->pc_side != PC_LEFT) {
    args.add = false;
    PetscCall(Launch(g, args, 1, a->y, NULL, input));
    PetscCall(KSPUnwindPreconditioner(s->ksp, input, Kept(g, MXP_VEC_WORK)));
    PetscCall(VecAXPY(v, 1, input));
  } else PetscCall(Launch(g, args, s->ksp->pc_side == PC_LEFT ? 1 / s->dUnit : 1, a->y, NULL, v));
  PetscFunctionReturn(PETSC_SUCCESS);
}
