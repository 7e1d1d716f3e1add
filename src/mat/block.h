/* One sequential AIJ matrix, packed on a device. */
#pragma once

#include "../sys/sys.h"

/* The matrix as PETSc holds it. The pattern is on the host. */
typedef struct {
  PetscInt           rows, columns;
  const PetscInt    *start, *column;
  const PetscInt    *deviceStart;  /* it may leave out empty rows */
  const PetscInt    *deviceColumn; /* if not NULL, the starts and the values are on the device too */
  const PetscScalar *values;
  const int32_t     *target; /* optional, by row: its place in the result */
  PetscBool          square; /* column i and row i are the same unknown */
  int                block;  /* if not 0, a guess at the block size, and the columns and values are only in the buffers of the block that packs them */
} MxpCSR;

/* Buffers that are released together stand together. */
enum {
  MXP_SLICE,
  MXP_DIAGONAL_OFFSETS,
  MXP_WINDOW_BASES,
  MXP_INDICES,
  MXP_ORDER,
  MXP_TARGET,
  MXP_FIRST_SEGMENT,
  MXP_SEGMENT_SUM,
  MXP_SEGMENT,
  MXP_PRESENT,
  MXP_BUNDLES,
  MXP_START, /* these three, only while they are needed */
  MXP_COLUMN,
  MXP_VALUES,
  MXP_HEADS,
  MXP_TAILS,
  MXP_CORRECTION,
  MXP_FINDINGS,
  MXP_TEMPORARY, /* from here on, only while packing */
  MXP_ROOM = MXP_TEMPORARY,
  MXP_OFFSETS,
  MXP_SEGMENT_ERRORS,
  MXP_BLOCK_BUFFERS
};

/* Arrays on the host while slices are laid out. The block owns them, so that running out of device memory leaks nothing. */
typedef struct {
  int64_t    *room;
  int32_t    *offsets;
  MxpSlice   *slices;
  int32_t    *segments; /* by row: its number of them, and then their running total */
  MxpSegment *segment;
  MxpBundle  *bundle;
} MxpLayoutWork;

typedef struct {
  MxpLayoutWork work;
  MxpDevice    *device;
  MxpPacked     packed;
  MxpPacked     direct; /* the matrix as PETSc holds it, for exact products until packing pays */
  PetscBool     staged; /* the buffer MXP_VALUES holds all its values */
  MxpBuffer     buffer[MXP_BLOCK_BUFFERS];
  int32_t      *firstSegment; /* on the host, by tile and one more */
  int64_t       entries, filledRows, headCount, tailCount;
  int64_t       longest, longEntries; /* the length of the longest row, and the entries in rows too long for slices */
  MXPPrecision  needed;               /* the precision that was asked for, or a wider one that the range of the values needs */
  PetscBool     rounded;              /* some head differs from its value */
  double        magnitude;            /* about that of the largest value */
} MxpBlock;

/* How to store the values */
typedef struct {
  MXPPrecision precision; /* the least; a matrix whose range it cannot hold gets a wider one */
  PetscBool    exact;     /* keep tails */
  int          bits;      /* if not 0, heads in single keep only so many bits of their fraction */
} MxpStorage;

/* Values on the host pass through a GPU's memory in pieces of at most so many. */
#define MXP_STAGED_ENTRIES (1 << 22)

PETSC_INTERN PetscErrorCode MxpCheckLimit(const char[], int64_t, int64_t);
PETSC_INTERN PetscErrorCode MxpBlockBegin(MxpBlock *, MxpDevice *, const MxpCSR *);
PETSC_INTERN PetscErrorCode MxpBlockLayOut(MxpBlock *, const MxpCSR *);
PETSC_INTERN PetscErrorCode MxpBlockSetValues(MxpBlock *, const MxpCSR *, MxpStorage, double *);
PETSC_INTERN PetscErrorCode MxpBlockRelease(MxpBlock *, int);
PETSC_INTERN PetscErrorCode MxpBlockDestroy(MxpBlock *);
PETSC_INTERN MxpSource      MxpBlockSource(const MxpBlock *, PetscBool);
PETSC_INTERN size_t         MxpBlockBytesRead(const MxpBlock *, PetscBool);

PETSC_INTERN PetscBool      MxpBlockCanBeDirect(const MxpBlock *, const MxpCSR *);
PETSC_INTERN PetscErrorCode MxpBlockSetDirect(MxpBlock *, const MxpCSR *);

PETSC_INTERN PetscErrorCode MxpSharePattern(MxpBlock *, const MxpCSR *, PetscBool, MxpPattern *);
PETSC_INTERN PetscBool      MxpPrefersRows(const MxpBlock *);
PETSC_INTERN PetscErrorCode MxpLayOutRows(MxpBlock *, const MxpCSR *, MxpPacked *);
PETSC_INTERN PetscErrorCode MxpLayOutSlices(MxpBlock *, const MxpCSR *, MxpPattern);
PETSC_INTERN void           MxpBlockSetMirrored(MxpBlock *, PetscBool);

/* Guesses from a sample, which only ever affect speed */
PETSC_INTERN int            MxpGuessBlockSize(const MxpCSR *);
PETSC_INTERN void           MxpGuessBand(const MxpCSR *, MxpBand *);
PETSC_INTERN PetscBool      MxpGuessScaleFree(const MxpCSR *);
PETSC_INTERN PetscErrorCode MxpGuessSymmetric(MxpDevice *, const MxpCSR *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpGuessValues(MxpDevice *, const MxpCSR *, double *, PetscBool *);

static inline PetscInt MxpRowLength(const MxpCSR *csr, PetscInt row)
{
  return csr->start[row + 1] - csr->start[row];
}
