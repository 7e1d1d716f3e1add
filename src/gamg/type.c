/* The type is PETSc's agg, with its settings, whose first three steps on a level are replaced wherever the backend can do them. */
#include "gamg.h"

#if MXP_OWN_GAMG

  #define GAMG_MXP_KEY "GAMG_MXP"

  /* Aggregates stay within a rank. That costs iterations where more than this share of a level's entries couple ranks, or ranks average fewer rows. */
  #define MOST_CROSSING 0.1
  #define FEWEST_ROWS   1000

/* PETSc has no getters for these, and does not install their header. They are the beginning of the data of agg. */
typedef struct {
  PetscInt  smooths, aggressiveLevels, distance;
  PetscBool squares, byDegree;
} Agg;

typedef struct {
  struct _PCGAMGOps stock;
  PetscErrorCode (*setUp)(PC);
  PetscBool   named;   /* if not, it is agg unless the matrix is the plugin's */
  MxpDevice  *device;  /* only during a setup that is the plugin's */
  PetscBool   retired; /* a solve has failed with the plugin's levels */
  PC_GAMG     given;   /* only its near null space: a copy of that from coordinates, which a setup uses up */
  PetscBool   taken;   /* the present level */
  PetscInt    levels, takenLevels;
  const char *why; /* the first level that was left to PETSc */
} GAMG_MXP;

static PetscErrorCode (*createStock)(PC);

static PC_GAMG *DataOf(PC pc)
{
  return ((PC_MG *)pc->data)->innerctx;
}

static PetscErrorCode GetState(PC pc, GAMG_MXP **mxp)
{
  return PetscObjectContainerQuery((PetscObject)pc, GAMG_MXP_KEY, mxp);
}

static PetscErrorCode HasCoarsenOption(PC pc, PetscBool *has)
{
  const char *const names[] = {"type", "misk_distance", "strength_index"};
  char              option[64];

  PetscFunctionBegin;
  *has = PETSC_FALSE;
  for (size_t i = 0; i < 2 * PETSC_STATIC_ARRAY_LENGTH(names) && !*has; i++) {
    PetscCall(PetscSNPrintf(option, sizeof(option), "-%smat_coarsen_%s", i % 2 ? "pc_gamg_" : "", names[i / 2]));
    PetscCall(PetscOptionsHasName(NULL, ((PetscObject)pc)->prefix, option, has));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Collective. Why PETSc must coarsen a level, or NULL */
static PetscErrorCode FindObstacle(PC pc, Mat A, const char **obstacle)
{
  const PC_GAMG *gamg                = DataOf(pc);
  const Agg     *agg                 = gamg->subctx;
  double         sum[MXP_BLOCKS + 1] = {0}; /* the entries of the blocks, and the ranks that have too many */
  Mat            blocks[MXP_BLOCKS];
  PetscBool      aij, other;

  PetscFunctionBegin;
  *obstacle = NULL;
  PetscCall(HasCoarsenOption(pc, &other));
  PetscCall(PetscObjectBaseTypeCompareAny((PetscObject)A, &aij, MATSEQAIJ, MATMPIAIJ, ""));
  if (other || agg->byDegree || (!agg->squares && gamg->current_level < agg->aggressiveLevels)) *obstacle = "another way to coarsen was asked for";
  else if (gamg->use_aggs_in_asm || gamg->asm_hem_aggs) *obstacle = "the smoother needs PETSc's aggregates";
  else if (!aij) *obstacle = "the matrix is not AIJ";
  else if (A->rmap->bs != gamg->data_cell_rows || A->rmap->bs > MXP_MAX_NODE) *obstacle = "its blocks are too large, or not those of the near null space";
  if (*obstacle) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpGetBlocks(A, blocks));
  for (int b = 0; b < MXP_BLOCKS && blocks[b]; b++) {
    MatInfo   info;
    PetscBool fits;

    PetscCall(MatGetInfo(blocks[b], MAT_LOCAL, &info));
    PetscCall(MxpSparseFits(blocks[b], &fits));
    sum[b] = info.nz_used;
    sum[MXP_BLOCKS] += !fits || (double)A->rmap->n * PetscSqr(gamg->data_cell_cols) > MXP_SPARSE_ENTRIES;
  }
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, sum, MXP_BLOCKS + 1, MPI_DOUBLE, MPI_SUM, PetscObjectComm((PetscObject)A)));
  if (sum[MXP_BLOCKS] > 0) *obstacle = "one rank's part is too large";
  else if (sum[MXP_GHOST] > MOST_CROSSING * (sum[MXP_LOCAL] + sum[MXP_GHOST])) *obstacle = "too many of its entries couple ranks";
  else if (sum[MXP_GHOST] > 0 && A->rmap->N / A->rmap->size < FEWEST_ROWS) *obstacle = "it has few rows on each rank";
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a level that the plugin takes, the graph and the aggregates stay on the backend, and GAMG passes nothing between the steps. */
static PetscErrorCode PCGAMGCreateGraph_MXP(PC pc, Mat A, Mat *graph)
{
  GAMG_MXP   *mxp;
  const char *obstacle = NULL;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  if (mxp->device) {
    PetscCall(FindObstacle(pc, A, &obstacle));
    if (!DataOf(pc)->current_level) mxp->levels = mxp->takenLevels = 0;
    if (mxp->levels == mxp->takenLevels) mxp->why = obstacle;
    mxp->levels++;
    mxp->takenLevels += !obstacle;
  }
  mxp->taken = (PetscBool)(mxp->device && !obstacle);
  *graph     = NULL;
  if (!mxp->taken) PetscCall(mxp->stock.creategraph(pc, A, graph));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCGAMGCoarsen_MXP(PC pc, Mat *graph, PetscCoarsenData **aggregates)
{
  GAMG_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  PetscCall(mxp->taken ? PetscCDCreate(0, aggregates) : mxp->stock.coarsen(pc, graph, aggregates));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCGAMGProlongator_MXP(PC pc, Mat A, PetscCoarsenData *aggregates, Mat *P)
{
  PC_GAMG      *gamg = DataOf(pc);
  const Agg    *agg  = gamg->subctx;
  MxpCoarsening how  = {A->rmap->bs, gamg->current_level < agg->aggressiveLevels ? 2 : 1, gamg->threshold[gamg->current_level]};
  MxpSparse     of   = {0};
  GAMG_MXP     *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  if (!mxp->taken) PetscFunctionReturn(mxp->stock.prolongator(pc, A, aggregates, P));
  PetscCall(PetscLogEventBegin(petsc_gamg_setup_events[GAMG_COARSEN], 0, 0, 0, 0));
  PetscErrorCode code = MxpAggregate(mxp->device, A, how, &of);
  PetscCall(PetscLogEventEnd(petsc_gamg_setup_events[GAMG_COARSEN], 0, 0, 0, 0));
  PetscCall(PetscLogEventBegin(petsc_gamg_setup_events[GAMG_PROL], 0, 0, 0, 0));
  if (!code) code = MxpCreateTentative(mxp->device, A, &of.csr, gamg, P);
  PetscCall(PetscLogEventEnd(petsc_gamg_setup_events[GAMG_PROL], 0, 0, 0, 0));
  PetscCall(MxpSparseDestroy(&of));
  PetscCall(code);
  if (*P) PetscCall(MatViewFromOptions(*P, NULL, "-pc_gamg_agg_view_initial_prolongation"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc smooths, with the plugin's bounds and product. */
static PetscErrorCode PCGAMGOptProlongator_MXP(PC pc, Mat A, Mat *P)
{
  PC_GAMG        *gamg = DataOf(pc);
  const PetscReal low = gamg->emin, high = gamg->emax;
  GAMG_MXP       *mxp;
  Mat_MXP        *mat;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  if (!mxp->device) PetscFunctionReturn(mxp->stock.optprolongator(pc, A, P));
  if (high <= 0 && ((const Agg *)gamg->subctx)->smooths > 0) PetscCall(MxpEstimateSpectrum(pc, mxp->device, A, &gamg->emin, &gamg->emax));
  PetscCall(MatMXPQuery(A, &mat));
  if (mat) mat->smoothing = PETSC_TRUE;
  const PetscErrorCode code = mxp->stock.optprolongator(pc, A, P);
  if (mat) mat->smoothing = PETSC_FALSE;
  gamg->emin = low;
  gamg->emax = high;
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCView_GAMG_MXP(PC pc, PetscViewer viewer)
{
  const Agg *agg = DataOf(pc)->subctx;
  GAMG_MXP  *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  if (mxp->retired) PetscCall(PetscViewerASCIIPrintf(viewer, "      mxp: these levels are agg's, because a solve failed with the backend's\n"));
  if (mxp->levels) {
    PetscCall(
        PetscViewerASCIIPrintf(viewer, "      mxp: the backend coarsened %" PetscInt_FMT " of %" PetscInt_FMT " levels\n", mxp->takenLevels, mxp->levels));
    if (mxp->why) PetscCall(PetscViewerASCIIPrintf(viewer, "        PETSc coarsened a level because %s\n", mxp->why));
  }
  if (!mxp->levels || mxp->why) PetscFunctionReturn(mxp->stock.view(pc, viewer));
  PetscCall(PetscViewerASCIIPrintf(viewer, "        aggressive levels=%" PetscInt_FMT ", smoothing steps of the prolongator=%" PetscInt_FMT "\n",
                                   agg->aggressiveLevels, agg->smooths));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode SetName(PC_GAMG *gamg, PCGAMGType type)
{
  PetscFunctionBegin;
  gamg->type = type;
  PetscCall(PetscFree(gamg->gamg_type_name));
  PetscCall(PetscStrallocpy(type, &gamg->gamg_type_name));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the same prolongators, the smoothers would find their new bounds themselves. Those that had them from GAMG get them so again. */
static PetscErrorCode SetUpLevels(PC pc, GAMG_MXP *mxp)
{
  const PC_MG *mg   = pc->data;
  PC_GAMG     *gamg = DataOf(pc);
  PetscBool    give = (PetscBool)(mxp->device && pc->setupcalled && gamg->reuse_prol && pc->flag != DIFFERENT_NONZERO_PATTERN && gamg->recompute_esteig);

  PetscFunctionBegin;
  if (pc->useAmat && pc->mat != pc->pmat) give = PETSC_FALSE;
  for (PetscInt l = 1; l < mg->nlevels && give; l++) {
    give = (PetscBool)(mg->levels[l]->smoothd == mg->levels[l]->smoothu);
    if (give) PetscCall(MxpChebyshevHasGAMGBounds(mg->levels[l]->smoothd, &give));
  }
  if (!give) PetscFunctionReturn(mxp->setUp(pc));
  gamg->recompute_esteig    = PETSC_FALSE;
  const PetscErrorCode code = mxp->setUp(pc);
  gamg->recompute_esteig    = PETSC_TRUE;
  PetscCall(code);
  for (PetscInt l = 1; l < mg->nlevels; l++) {
    KSP       smoother = mg->levels[l]->smoothd;
    Mat       A;
    PetscReal low, high;

    PetscCall(KSPGetOperators(smoother, &A, NULL));
    PetscCall(MxpEstimateSpectrum(pc, mxp->device, A, &low, &high));
    MxpChebyshevSetGAMGBounds(smoother, low, high);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CopyNearNullSpace(const PC_GAMG *from, PC_GAMG *to)
{
  PetscFunctionBegin;
  PetscCall(PetscFree(to->data));
  to->data_sz        = from->data_sz;
  to->data_cell_rows = from->data_cell_rows;
  to->data_cell_cols = from->data_cell_cols;
  if (from->data) PetscCall(PetscMalloc1(from->data_sz + 1, &to->data));
  if (from->data) PetscCall(PetscArraycpy(to->data, from->data, from->data_sz));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetUp_GAMG_MXP(PC pc)
{
  GAMG_MXP *mxp;
  Mat_MXP  *mat;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  PetscCall(MatMXPQuery(pc->pmat, &mat));
  if (mxp->named || (mat && !mxp->retired)) PetscCall(MxpDeviceOfMat(pc->pmat, &mxp->device));
  else mxp->levels = 0;
  PetscCall(SetName(DataOf(pc), mxp->device ? PCGAMGMXP : PCGAMGAGG));
  if (mxp->device && !mxp->named && (!pc->setupcalled || pc->flag == DIFFERENT_NONZERO_PATTERN)) PetscCall(CopyNearNullSpace(DataOf(pc), &mxp->given));

  const PetscErrorCode code = SetUpLevels(pc, mxp);
  mxp->device               = NULL;
  PetscCall(code);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Says whether the levels are the plugin's without being asked for. If they are, and it is told to, it makes agg's for good. */
static PetscErrorCode PCMXPRetreat_GAMG(PC pc, PetscBool now, PetscBool *could)
{
  GAMG_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  *could = (PetscBool)(!mxp->named && mxp->levels);
  if (!*could || !now) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscInfo(pc, "Setting up again, with PETSc's own aggregates\n"));
  PetscCall(CopyNearNullSpace(&mxp->given, DataOf(pc)));
  mxp->retired     = PETSC_TRUE;
  pc->failedreason = PC_NOERROR;
  pc->flag         = DIFFERENT_NONZERO_PATTERN;
  PetscUseTypeMethod(pc, setup);
  pc->setupcalled = PETSC_TRUE;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCDestroy_GAMG_MXP(PC pc)
{
  GAMG_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(GetState(pc, &mxp));
  pc->ops->setup = mxp->setUp;
  PetscCall(PetscFree(mxp->given.data));
  PetscCall(PetscObjectComposeFunction((PetscObject)pc, MXP_RETREAT, NULL));
  PetscCall(mxp->stock.destroy(pc));
  PetscCall(PetscObjectCompose((PetscObject)pc, GAMG_MXP_KEY, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* A PC that has just been made of type agg */
static PetscErrorCode Extend(PC pc, PetscBool named)
{
  struct _PCGAMGOps *ops = DataOf(pc)->ops;
  const Agg         *agg = DataOf(pc)->subctx;
  GAMG_MXP          *mxp;

  PetscFunctionBegin;
  PetscCheck(agg->smooths == 1 && agg->aggressiveLevels == 1 && agg->distance == 2 && agg->squares && !agg->byDegree, PETSC_COMM_SELF, PETSC_ERR_LIB,
             "This PETSc keeps the settings of GAMG in another way");
  PetscCall(PetscNew(&mxp));
  PetscCall(PetscObjectContainerCompose((PetscObject)pc, GAMG_MXP_KEY, mxp, PetscCtxDestroyDefault));
  *mxp                = (GAMG_MXP){*ops, pc->ops->setup, named};
  pc->ops->setup      = PCSetUp_GAMG_MXP;
  ops->creategraph    = PCGAMGCreateGraph_MXP;
  ops->coarsen        = PCGAMGCoarsen_MXP;
  ops->prolongator    = PCGAMGProlongator_MXP;
  ops->optprolongator = PCGAMGOptProlongator_MXP;
  ops->view           = PCView_GAMG_MXP;
  ops->destroy        = PCDestroy_GAMG_MXP;
  PetscCall(PetscObjectComposeFunction((PetscObject)pc, MXP_RETREAT, PCMXPRetreat_GAMG));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCCreateGAMG_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(PCGAMGSetType(pc, PCGAMGAGG));
  PetscCall(SetName(DataOf(pc), PCGAMGMXP));
  PetscCall(Extend(pc, PETSC_TRUE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCCreate_GAMG_MXP(PC pc)
{
  PetscFunctionBegin;
  PetscCall(createStock(pc));
  PetscCall(Extend(pc, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCGAMGMXPRegisterType(void)
{
  PetscFunctionBegin;
  PetscCall(PCGAMGRegister(PCGAMGMXP, PCCreateGAMG_MXP));
  PetscCall(PetscFunctionListFind(PCList, PCGAMG, &createStock));
  PetscCall(PCRegister(PCGAMG, PCCreate_GAMG_MXP));
  PetscFunctionReturn(PETSC_SUCCESS);
}

#else

/* The name then stands for agg itself. */
static PetscErrorCode PCCreateGAMG_Stock(PC pc)
{
  return PCGAMGSetType(pc, PCGAMGAGG);
}

PetscErrorCode PCGAMGMXPRegisterType(void)
{
  return PCGAMGRegister(PCGAMGMXP, PCCreateGAMG_Stock);
}

#endif
