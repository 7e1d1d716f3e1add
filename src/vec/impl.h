/* What the files of src/vec share. */
#pragma once

#include "vec.h"

/* Attached to each of our vectors. Duplicates share it, so a change attaches a new one. */
typedef struct {
  const MxpFamily   *family;
  VecMXPAccumulation accumulation;
  PetscInt           bits; /* emulated */
  PetscBool          check;
  struct _VecOps     stock;
} Vec_MXP;

PETSC_INTERN PetscErrorCode VecMXPQuery(Vec, const Vec_MXP **); /* NULL for a vector that is not ours */
PETSC_INTERN PetscErrorCode VecMXPGetState(Vec, const Vec_MXP **);
PETSC_INTERN PetscErrorCode VecMXPSetState(Vec, const Vec_MXP *);
PETSC_INTERN PetscErrorCode VecMXPCopyState(Vec, Vec_MXP *);
PETSC_INTERN PetscErrorCode VecSetFromOptions_MXP(Vec, PetscOptionItems);
PETSC_INTERN PetscErrorCode VecView_MXP(Vec, PetscViewer);
PETSC_INTERN PetscErrorCode VecMXPGuardStockTypes(void);
PETSC_INTERN void           VecMXPHookUpdates(struct _VecOps *, Vec_MXP *, PetscBool);
PETSC_INTERN void           VecMXPHookReductions(struct _VecOps *, Vec_MXP *, PetscBool);

/* Hooks an operation if that is wanted, and else puts stock's back. */
#define MxpHookIf(wanted, ops, stock, operation, function) \
  do { \
    MxpHook(ops, stock, operation, function); \
    if (!(wanted)) (ops)->operation = (stock)->operation; \
  } while (0)

/* ---- Launching kernels on operands of any kind */

PETSC_INTERN MxpDevice *MxpFirstNarrow(PetscInt, const Vec[]); /* its device, or NULL */

/* That of the first narrow operand, or else the one that holds v. If the state of v is asked for, NULL where stock's operation will do. */
PETSC_INTERN PetscErrorCode MxpChooseDevice(Vec, PetscInt, const Vec[], PetscBool, MxpDevice **, const Vec_MXP **);

/* Declares device, or returns from the stock operation of v. */
#define DEVICE_OR_STOCK(v, count, others, sums, operation, ...) \
  MxpDevice     *device; \
  const Vec_MXP *state; \
  PetscCall(MxpChooseDevice(v, count, others, sums, &device, &state)); \
  if (!device) { \
    PetscCall(state->stock.operation(__VA_ARGS__)); \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }

/* The operands of one launch */
typedef struct {
  MxpDevice *device;
  int        count;
  struct {
    MxpOperand operand;
    MxpReals  *values; /* in the kernel's arguments */
  } taken[MXP_MAX_VECTORS + 2];
} MxpTask;

PETSC_INTERN PetscErrorCode MxpTaskBegin(MxpDevice *, MxpTask *);
PETSC_INTERN PetscErrorCode MxpTaskTake(MxpTask *, Vec, MxpAccess, MxpReals *);
PETSC_INTERN void           MxpTaskAdd(MxpTask *, const MxpBuffer *, MxpReals *);
PETSC_INTERN PetscBool      MxpShareBlock(MxpReals, int64_t, MxpReals, int64_t);
PETSC_INTERN PetscErrorCode MxpTaskWiden(MxpTask *, int);
PETSC_INTERN MxpPass        MxpTaskPass(const MxpTask *, int, int64_t);
PETSC_INTERN PetscErrorCode MxpTaskEnd(MxpTask *, PetscLogDouble);
PETSC_INTERN PetscErrorCode MxpConvert(MxpDevice *, int64_t, MxpReals, MxpReals);

#define MXP_NO_SHIFT ((MxpScalar){{[0 ... MXP_PARTS - 1] = -0.0}})

static inline MxpReals MxpPlain(MxpArray array)
{
  return (MxpReals){.data = array.data, .precision = array.precision};
}

PETSC_INTERN PetscErrorCode MxpCombine(MxpDevice *, const char[], Vec, PetscScalar, PetscScalar, PetscInt, const PetscScalar[], const Vec[]);
PETSC_INTERN PetscErrorCode MxpLargest(MxpDevice *, MPI_Comm, MxpTerms, Vec, Vec, PetscReal *, PetscInt *);
PETSC_INTERN PetscErrorCode MxpDots(MxpDevice *, const char[], MPI_Comm, PetscBool, Vec, PetscInt, const Vec[], Vec, PetscScalar[]);
PETSC_INTERN PetscErrorCode MxpNorm(MxpDevice *, const char[], MPI_Comm, Vec, Vec, NormType, PetscReal[]);
PETSC_INTERN PetscErrorCode VecMXPGuard(Vec);
PETSC_INTERN PetscErrorCode MxpSwap(MxpDevice *, Vec, Vec);
PETSC_INTERN PetscErrorCode MxpDotNorm2(MxpDevice *, Vec, Vec, PetscScalar *, PetscScalar *);

PETSC_INTERN PetscErrorCode MxpPartialsGetTable(MxpDevice *, MxpPartial **);
PETSC_INTERN PetscErrorCode MxpPartialsMergeRows(MxpDevice *, const MxpReduction *, int, int, int, MxpPartial[]);
PETSC_INTERN PetscErrorCode MxpPartialsMergeRanks(MPI_Comm, MxpMerge, PetscInt, MxpPartial[]);
PETSC_INTERN PetscErrorCode MxpPartialsFinalize(void);

PETSC_INTERN MxpFiniteness  MxpFinitenessOf(PetscInt, const PetscScalar[]);
PETSC_INTERN PetscErrorCode MxpCheckDoubles(MxpCheck *, MxpDevice *, int64_t, const void *);
PETSC_INTERN PetscErrorCode MxpCheckReduction(MPI_Comm, const char[], MxpFiniteness, Vec, PetscInt, const Vec[], Vec);

/* Buffers that are needed for a moment. A few are kept, because allocating on a GPU takes longer than most kernels. */
PETSC_INTERN PetscErrorCode MxpSpareGet(MxpDevice *, size_t, MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpSpareRestore(MxpBuffer *);
PETSC_INTERN PetscErrorCode MxpSparesRelease(void);

/* ---- Narrow vectors */

/* The memory of a vector, which its subvectors and local vectors share */
typedef struct {
  MxpBuffer buffer; /* empty if the memory is the user's */
  PetscBool wrapped;
  int       users;
  int64_t   version; /* from 1; each write moves it */
} MxpMemory;

/* The values of a narrow vector, and their fp64 copy on the host */
typedef struct MxpContents {
  MxpMemory          *store; /* NULL until it is needed */
  MxpReals            values;
  PetscScalar        *host;
  MxpBuffer           pinned;  /* that holds host, if any does */
  PetscBool           placed;  /* host is the user's */
  PetscBool           written; /* host is newer than the store */
  int64_t             version; /* of the store, when host last agreed with it */
  struct MxpContents *under;   /* put aside while an array is placed, or while this is another's local vector */
} MxpContents;

typedef struct {
  VECHEADER /* always NULL: code that takes this for a stock GPU vector then fails, instead of reading garbage */
      MxpDevice     *device;
  MXPPrecision       precision;
  int16_t            bits; /* emulated, if fewer than the format has */
  MxpContents        now;
  MxpBuffer          wide; /* an fp64 copy on the device, while it is lent */
  int                hostLoans, wideLoans, rawLoans;
  Vec                twin;       /* a stock vector without an array, which stashes and assembles values */
  struct MxpPattern *pattern;    /* of VecSetValuesCOO() */
  PetscObjectState   takenState; /* of a subvector, when it was taken */
} Vec_Narrow;

static inline Vec_Narrow *NarrowOf(Vec v)
{
  return (Vec_Narrow *)v->data;
}

/* Rounding to more bits than the format has, and then to the format, would round twice. */
static inline int16_t MxpEmulatedBits(MXPPrecision precision, PetscInt bits)
{
  return (int16_t)(ldexp(1, -1 - (int)bits) > MxpRoundoff(precision) ? bits : 0);
}

static inline void MxpCopyAssemblyOptions(Vec from, Vec to)
{
  to->stash.donotstash   = from->stash.donotstash;
  to->stash.ignorenegidx = from->stash.ignorenegidx;
}

PETSC_INTERN PetscErrorCode VecMXPNarrowTypeName(const MxpFamily *, MXPPrecision, char[32]);
PETSC_INTERN PetscErrorCode VecMXPSetNarrow(Vec, const Vec_MXP *, MXPPrecision, MxpContents);
PETSC_INTERN PetscErrorCode VecMXPCreateNarrow(MPI_Comm, PetscInt, PetscInt, PetscInt, const Vec_MXP *, MXPPrecision, MxpContents, Vec *);
PETSC_INTERN void           VecMXPSetArrayOperations(struct _VecOps *, const MxpFamily *);
PETSC_INTERN void           VecMXPSetEntryOperations(struct _VecOps *);
PETSC_INTERN void           VecMXPSetPartOperations(struct _VecOps *);

PETSC_INTERN PetscErrorCode MxpContentsAllocate(MxpDevice *, MXPPrecision, int64_t, MxpContents *);
PETSC_INTERN PetscErrorCode MxpContentsDestroy(MxpContents *);
PETSC_INTERN PetscErrorCode VecMXPPushContents(Vec, MxpContents);
PETSC_INTERN PetscErrorCode VecMXPGetReals(Vec, MxpAccess, MxpReals *);
PETSC_INTERN PetscErrorCode VecMXPSettle(Vec);
PETSC_INTERN PetscErrorCode VecMXPUpdateHost(Vec);
PETSC_INTERN PetscErrorCode VecMXPHostWasWritten(Vec, const char[]);
PETSC_INTERN PetscErrorCode VecMXPGetWide(Vec, MxpAccess, PetscScalar **);
PETSC_INTERN PetscErrorCode VecMXPRestoreWide(Vec, MxpAccess);

PETSC_INTERN PetscErrorCode VecSetPreallocationCOO_Narrow(Vec, PetscCount, const PetscInt[]);
PETSC_INTERN PetscErrorCode VecSetValuesCOO_Narrow(Vec, const PetscScalar[], InsertMode);
PETSC_INTERN PetscErrorCode VecMXPPassPattern(Vec, Vec);
PETSC_INTERN PetscErrorCode MxpPatternDestroy(struct MxpPattern **);

PETSC_INTERN PetscErrorCode VecMXPHookScatters(void);
PETSC_INTERN PetscErrorCode VecMXPUnhookScatters(void);
PETSC_INTERN PetscErrorCode VecMXPOfferToken(Vec, MxpAccess, PetscScalar **, PetscBool *);
PETSC_INTERN PetscBool      MxpIsToken(PetscScalar *const *);
