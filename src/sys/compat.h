/*
  Every difference between versions of PETSc. The makefile puts this in front of each file, and they are written for the newest.
  Each section gives the versions before one what that one brought. Its private structures were compared with each version's source.
*/
#pragma once

#include <stdbool.h>
#include <petscversion.h>

#if PETSC_VERSION_GE(3, 26, 0)
  #define MXP_SHARES_GPU_DATA    1 /* with PETSc's own GPU types. Otherwise solves are offloaded, whatever PETSc was built with. */
  #define MXP_OWN_SETUPS         1 /* the GAMG type, sparse products and deferred factors, which mirror much of PETSc */
  #define MXP_IF_OWN_SETUPS(...) __VA_ARGS__

  #define MxpPreparedFrom(pc)                ((pc)->matstate)
  #define MxpScalesDiagonally(pc)            PETSC_FALSE
  #define MxpTransposedFrom(ksp)             ((ksp)->transpose.A)
  #define MxpOrthogonalization(ksp)          ((ksp)->orthog)
  #define MxpCopyOrthogonalization(from, to) ((to)->orthog = (from)->orthog, (to)->cgstype = (from)->cgstype, PETSC_SUCCESS)
#else
  /* All that the macros below could disturb must come before them. */
  #include <petsc.h>
  #include <petsc/private/matimpl.h>
  #include <petsc/private/kspimpl.h>
  #include <petsc/private/pcgamgimpl.h>
  #include <petsc/private/vecimpl.h>

  #define MXP_SHARES_GPU_DATA 0
  #define MXP_OWN_SETUPS      0
  #define MXP_IF_OWN_SETUPS(...)
#endif

/* Before 3.23, one that was never set is -1. */
#define MxpBlockSize(map) PetscAbsInt((map)->bs)

/* How older versions behave */
#define MXP_MINRES_IS_OLD              PETSC_VERSION_LT(3, 19, 0) /* as with -ksp_minres_old */
#define MXP_DUPLICATE_DROPS_OPERATIONS PETSC_VERSION_LT(3, 22, 0) /* of a sequential vector */
#define MXP_MERGE_DROPS_STATE          PETSC_VERSION_LT(3, 21, 0) /* MatHeaderMerge() keeps a matrix's operations, but not what was composed with it */
#define MXP_LSQR_IS_OLD                PETSC_VERSION_LT(3, 21, 0) /* it tests |A^T r| against atol, and against rtol |A| |r| */
#define MXP_PC_SETS_UP_LATE            PETSC_VERSION_LT(3, 26, 0) /* a matrix that has changed in place is not noticed until PCApply() */

#if PETSC_VERSION_GE(3, 19, 0)
  #define MxpIsHashed(A)                   ((A)->hash_active)
  #define MxpForgetHash(A)                 ((A)->hash_active = PETSC_FALSE)
  #define MxpStopsAtNegativeCurvature(ksp) ((ksp)->converged_neg_curve)
  #define MXP_CHEBYSHEV_COEFFICIENTS \
    void    *coefficients; \
    PetscInt room;
  #define MxpChebyshevKindIn(data) ((data)->kind)
#else
  #define MxpIsHashed(A)                   PETSC_FALSE
  #define MxpForgetHash(A)                 ((void)0)
  #define MxpStopsAtNegativeCurvature(ksp) PETSC_FALSE
  #define MXP_CHEBYSHEV_COEFFICIENTS
  #define MxpChebyshevKindIn(data)       KSP_CHEBYSHEV_FIRST
  #define KSPChebyshevGetKind(ksp, kind) (*(kind) = KSP_CHEBYSHEV_FIRST, PETSC_SUCCESS)

typedef enum {
  KSP_CHEBYSHEV_FIRST,
  KSP_CHEBYSHEV_FOURTH,
  KSP_CHEBYSHEV_OPT_FOURTH
} KSPChebyshevKind;

  #define PETSC_SUCCESS                                     0
  #define PETSC_INT_MAX                                     PETSC_MAX_INT
  #define KSP_CONVERGED_NEG_CURVE                           KSP_CONVERGED_CG_NEG_CURVE
  #define VecCheckAssembled(v)                              ((void)0)

/* A monitor of options gets no source. There is one such monitor. */
typedef int            PetscOptionSource;
typedef PetscErrorCode MxpOptionsMonitor(const char[], const char[], PetscOptionSource, void *);

static inline PetscErrorCode MxpCallOptionsMonitor(const char name[], const char value[], void *monitor)
{
  return ((MxpOptionsMonitor *)monitor)(name, value, 0, NULL);
}
  #define PetscOptionsMonitorSet(monitor, context, destroy) PetscOptionsMonitorSet(MxpCallOptionsMonitor, (void *)(monitor), NULL)
#endif

#if PETSC_VERSION_GE(3, 20, 0)
  #define MxpNestLevel(ksp)          ((ksp)->nestlevel)
  #define MxpCopyNestLevel(from, to) PCSetKSPNestLevel(to, (from)->kspnestlevel)
  #define MXP_IF_MAXPBY(...)         __VA_ARGS__
#else
  #define MXP_IF_MAXPBY(...)
  #define VecMAXPBY(y, n, a, b, x)   (VecScale(y, b) ?: VecMAXPY(y, n, a, x))
  #define MxpNestLevel(ksp)          0
  #define MxpCopyNestLevel(from, to) PETSC_SUCCESS

  #define MATSELLCUDA                                                     "sellcuda"
  #define PetscAssertPointer                                              PetscValidPointer
  #define PetscDeviceContextGetStreamHandle(context, handle)              PETSC_ERR_SUP /* only where GPU data are shared */
  #define MatFilter(A, tolerance, compress, keep)                         MatChop(A, tolerance)
  #define MatEliminateZeros(A, keep)                                      PETSC_SUCCESS /* for tests, where the zeros may as well stay */
  #define MatCreateDenseFromVecType(comm, type, m, n, M, N, lda, data, A) MatCreateDense(comm, m, n, M, N, data, A)

static inline PetscErrorCode VecCreateFromOptions(MPI_Comm comm, const char prefix[], PetscInt block, PetscInt n, PetscInt N, Vec *v)
{
  PetscFunctionBegin;
  PetscCall(VecCreate(comm, v));
  PetscCall(VecSetOptionsPrefix(*v, prefix));
  PetscCall(VecSetSizes(*v, n, N));
  PetscCall(VecSetBlockSize(*v, block));
  PetscCall(VecSetFromOptions(*v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static inline PetscErrorCode MatCreateFromOptions(MPI_Comm comm, const char prefix[], PetscInt block, PetscInt m, PetscInt n, PetscInt M, PetscInt N, Mat *A)
{
  PetscFunctionBegin;
  PetscCall(MatCreate(comm, A));
  PetscCall(MatSetOptionsPrefix(*A, prefix));
  PetscCall(MatSetSizes(*A, m, n, M, N));
  PetscCall(MatSetBlockSize(*A, block));
  PetscCall(MatSetFromOptions(*A));
  PetscCall(MatSetUp(*A));
  PetscFunctionReturn(PETSC_SUCCESS);
}
#endif

#if PETSC_VERSION_LT(3, 21, 0)
  #define MATSELLHIP                                  "sellhip"
  #define PetscSafePointerPlusOffset(pointer, offset) ((pointer) ? (pointer) + (offset) : NULL)

static inline PetscErrorCode MxpCheckBound(const char option[], PetscReal value, PetscReal bound)
{
  PetscFunctionBegin;
  PetscCheck(value >= bound, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE, "%s is %g, less than allowed bound %g", option, value, bound);
  PetscFunctionReturn(PETSC_SUCCESS);
}
  #define PetscOptionsBoundedReal(option, text, manual, present, value, set, bound) \
    (PetscOptionsReal(option, text, manual, present, value, set) ?: MxpCheckBound(option, *(value), bound))
#endif

#if PETSC_VERSION_GE(3, 22, 0)
  #define MxpViewsReason(ksp) ((ksp)->numberreasonviews || (ksp)->convergedreasonviewer)
#else
  #define MxpViewsReason(ksp) ((ksp)->numberreasonviews)

  #define MPIU_SF_NODE    MPIU_2INT
  #define PETSC_CURRENT   PETSC_DEFAULT
  #define PETSC_UNLIMITED PETSC_MAX_REAL

  #define PetscSegBufferGetSize(buffer, size) PetscSegBufferGetSize(buffer, (size_t *)(size))
#endif

#if PETSC_VERSION_LT(3, 25, 0)
typedef void  *PetscCtx;
typedef void **PetscCtxRt;

  #define MXP_SET_MODIFY_PC                "KSPFGMRESSetModifyPC_C"
  #define KSPFlexibleModifyPCNoChange      KSPFGMRESModifyPCNoChange
  #define KSPSetDMActive(ksp, all, active) KSPSetDMActive(ksp, active)
#else
  #define MXP_SET_MODIFY_PC "KSPFlexibleSetModifyPC_C"
#endif

#if PETSC_VERSION_LT(3, 23, 0)
  #define KSPSetNoisy_Private(A, v) KSPSetNoisy_Private(v)

/* The items were the structure, not the pointer to it. */
typedef PetscOptionItems MxpOptionItems;
  #define PetscOptionItems MxpOptionItems *
  #undef PetscOptionsBegin
  #undef PetscObjectOptionsBegin
  #define MXP_OPTIONS_BEGIN(database, begin) \
    do { \
      MxpOptionItems *PetscOptionsObject = &(MxpOptionItems){.options = (database), .count = PetscOptionsPublish ? -1 : 1}; \
      for (; PetscOptionsObject->count < 2; PetscOptionsObject->count++) { \
        PetscCall(begin)
  #define PetscOptionsBegin(...)          MXP_OPTIONS_BEGIN(NULL, PetscOptionsBegin_Private(PetscOptionsObject, __VA_ARGS__))
  #define PetscObjectOptionsBegin(object) MXP_OPTIONS_BEGIN((object)->options, PetscObjectOptionsBegin_Private(object, PetscOptionsObject))

/* A container's destructor got the data, not their address. */
typedef PetscErrorCode PetscCtxDestroyFn(PetscCtxRt);

typedef struct {
  void              *data;
  PetscCtxDestroyFn *destroy;
} MxpContained;

static inline PetscErrorCode PetscCtxDestroyDefault(PetscCtxRt data)
{
  return PetscFree(*data);
}

static inline PetscErrorCode MxpDestroyContents(void *pointer)
{
  MxpContained *contents = pointer;

  PetscFunctionBegin;
  if (contents->destroy) PetscCall(contents->destroy(&contents->data));
  PetscCall(PetscFree(contents));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static inline PetscErrorCode MxpContainerCompose(PetscObject object, const char name[], void *data, PetscCtxDestroyFn *destroy)
{
  PetscContainer container;
  MxpContained  *contents;

  PetscFunctionBegin;
  PetscCall(PetscNew(&contents));
  *contents = (MxpContained){data, destroy};
  PetscCall(PetscContainerCreate(PetscObjectComm(object), &container));
  PetscCall(PetscContainerSetPointer(container, contents));
  PetscCall(PetscContainerSetUserDestroy(container, MxpDestroyContents));
  PetscCall(PetscObjectCompose(object, name, (PetscObject)container));
  PetscCall(PetscContainerDestroy(&container));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static inline PetscErrorCode MxpContainerQuery(PetscObject object, const char name[], void *data)
{
  PetscObject container;
  void       *contents = NULL;

  PetscFunctionBegin;
  PetscCall(PetscObjectQuery(object, name, &container));
  if (container) PetscCall(PetscContainerGetPointer((PetscContainer)container, &contents));
  *(void **)data = contents ? ((MxpContained *)contents)->data : NULL;
  PetscFunctionReturn(PETSC_SUCCESS);
}
  #define PetscObjectContainerCompose MxpContainerCompose
  #define PetscObjectContainerQuery   MxpContainerQuery
#endif

#if PETSC_VERSION_LT(3, 24, 0)
typedef PetscErrorCode KSPMonitorFn(KSP, PetscInt, PetscReal, void *);
typedef PetscErrorCode KSPFlexibleModifyPCFn(KSP, PetscInt, PetscInt, PetscReal, void *);

/* The type of any function */
typedef void MxpVoidFn(void);
  #define PetscErrorCodeFn MxpVoidFn

  /* PetscBool was an enumeration. */
  #undef MPI_C_BOOL
  #define MPI_C_BOOL MPIU_BOOL

  #define KSP_CONVERGED_RTOL_NORMAL_EQUATIONS KSP_CONVERGED_RTOL_NORMAL
  #define KSP_CONVERGED_ATOL_NORMAL_EQUATIONS KSP_CONVERGED_ATOL_NORMAL
  #define KSP_CONVERGED_USER                  KSP_CONVERGED_RTOL
  #define KSP_DIVERGED_USER                   KSP_DIVERGED_NONSYMMETRIC                     /* which no method gives */
  #define MatGetCurrentMemType(A, type)       (*(type) = PETSC_MEMTYPE_HOST, PETSC_SUCCESS) /* it matters only where GPU data are shared */
#endif

#if PETSC_VERSION_LT(3, 26, 0)
  #define KSPEKSM "eksm"

  /* It wrote the matrix even if that was not asked for. */
  #define PCFieldSplitGetSchurPre(pc, type, matrix) PCFieldSplitGetSchurPre(pc, type, (Mat *)(matrix) ?: &(Mat){NULL})

  #define MxpScalesDiagonally(pc) ((pc)->diagonalscale)
  #define MxpTransposedFrom(ksp)  NULL /* so an explicit transpose stays a stock matrix */

typedef struct {
  PetscObjectId    id;
  PetscObjectState state, nonzerostate;
} MatState;

  #define MatGetState(A, present) (*(present) = (MatState){((PetscObject)(A))->id, ((PetscObject)(A))->state, (A)->nonzerostate}, PETSC_SUCCESS)

static inline MatState MxpPreparedFrom(PC pc)
{
  return (MatState){((PetscObject)pc->pmat)->id, pc->matstate, pc->matnonzerostate};
}

static inline PetscErrorCode MatStateCompare(MatState one, MatState other, PetscBool *same)
{
  *same = (PetscBool)!memcmp(&one, &other, sizeof(one));
  return PETSC_SUCCESS;
}

static inline PetscErrorCode MatStateCompareUpdate(Mat A, MatState *state, PetscBool *same)
{
  const MatState before = *state;

  return MatGetState(A, state) ?: MatStateCompare(before, *state, same);
}

  /* Each method had its own setting. */
  #define KSPOrthogonalizationClassicalGramSchmidt KSPGMRESClassicalGramSchmidtOrthogonalization
  #define KSPOrthogonalizationModifiedGramSchmidt  KSPGMRESModifiedGramSchmidtOrthogonalization
  #define KSPOrthogonalizationSet                  KSPGMRESSetOrthogonalization
  #define KSPOrthogonalizationSetCGSRefinementType KSPGMRESSetCGSRefinementType
  #define KSP_ORTHOGONALIZATION_CGS_REFINE_ALWAYS  KSP_GMRES_CGS_REFINE_ALWAYS

typedef PetscErrorCode MxpOrthogonalizationFn(KSP, PetscInt);

static inline MxpOrthogonalizationFn *MxpOrthogonalization(KSP ksp)
{
  MxpOrthogonalizationFn *function;

  return KSPGMRESGetOrthogonalization(ksp, &function) ? NULL : function;
}

static inline PetscErrorCode MxpCopyOrthogonalization(KSP from, KSP to)
{
  PetscErrorCodeFn         *getter;
  KSPGMRESCGSRefinementType refinement;

  PetscFunctionBegin;
  PetscCall(PetscObjectQueryFunction((PetscObject)from, "KSPGMRESGetOrthogonalization_C", &getter));
  if (getter) PetscCall(KSPGMRESSetOrthogonalization(to, MxpOrthogonalization(from)));
  PetscCall(PetscObjectQueryFunction((PetscObject)from, "KSPGMRESGetCGSRefinementType_C", &getter));
  if (getter) PetscCall(KSPGMRESGetCGSRefinementType(from, &refinement));
  if (getter) PetscCall(KSPGMRESSetCGSRefinementType(to, refinement));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* There was no getter, and the header is not installed. This is how the data of an MPI AIJ matrix begin. */
static inline PetscErrorCode MatGetMultPetscSF(Mat A, PetscSF *graph)
{
  const struct {
    Mat             blocks[2];
    PetscMPIInt     size, rank;
    PetscBool       unstashed;
    void           *requests[2];
    PetscInt        messages[2];
    void           *values[2];
    PetscInt        longest;
    void           *columnMap;
    const PetscInt *ghosts;
    Vec             work[PETSC_VERSION_LT(3, 21, 0) ? 2 : 1];
    PetscSF         graph;
  } *data = A->data;
  const PetscInt *ghosts;

  PetscFunctionBegin;
  PetscCall(MatMPIAIJGetSeqAIJ(A, NULL, NULL, &ghosts));
  PetscCheck(data->ghosts == ghosts && data->graph && ((PetscObject)data->graph)->classid == PETSCSF_CLASSID, PETSC_COMM_SELF, PETSC_ERR_LIB,
             "This PETSc keeps the data of an MPI AIJ matrix in another way");
  *graph = data->graph;
  PetscFunctionReturn(PETSC_SUCCESS);
}
#endif
