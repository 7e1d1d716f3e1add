/* Scatters that read and write narrow vectors where they are. moves.c lays out the work of one kernel, and route.c that of a star forest. */
#pragma once

#include "../sys/exchange.h"
#include "impl.h"

/* Unit from[i] of a source goes to unit to[i] of the result. Without a list, that is unit i. */
typedef struct {
  PetscInt        count;
  const PetscInt *from, *to;
} MxpEdges;

/* What the Scatter kernel needs to follow the edges from two sources. Blocks that take from the second are late, and come last. */
typedef struct {
  MxpDevice *device;
  MxpBuffer  targets, layers, list;
  int32_t    terms, early, late;
  int        depth; /* the most layers in a block */
} MxpMoves;

PETSC_INTERN PetscErrorCode MxpMovesCreate(MxpDevice *, const MxpEdges[2], PetscInt, int, MxpMoves *, MxpMoves *);
PETSC_INTERN PetscErrorCode MxpMovesApply(const MxpMoves *, PetscBool, MxpInsertion, MxpReals, MxpReals, MxpReals);
PETSC_INTERN PetscErrorCode MxpMovesDestroy(MxpMoves *);

/* A narrow vector, or else doubles */
typedef struct {
  Vec          vec;
  PetscScalar *array;
  PetscMemType type;
} MxpTerminal;

/* One direction of a star forest. All zero is a route that has not been used. */
typedef struct {
  PetscBool       decided, fit; /* alike on all ranks */
  MxpExchange     exchange;     /* without a graph if no edge joins two ranks */
  struct MxpPlan *plans;
  struct {
    struct MxpPlan *plan;
    const char     *name;
    MxpTerminal     to;
    MxpInsertion    insertion;
    MPI_Datatype    unit;
    size_t          unitBytes;
    MxpCheck        check;
  } now; /* between the beginning and the end */
} MxpRoute;

PETSC_INTERN PetscErrorCode MxpRouteBegin(MxpRoute *, const char[], PetscSF, PetscBool, MPI_Datatype, MxpTerminal, MxpTerminal, MxpInsertion);
PETSC_INTERN PetscErrorCode MxpRouteEnd(MxpRoute *);
PETSC_INTERN PetscErrorCode MxpRouteDropPlans(MxpRoute *);
PETSC_INTERN PetscErrorCode MxpRouteDestroy(MxpRoute *);
