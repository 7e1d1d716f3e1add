/* Subvectors and local vectors of a narrow vector. They share its store wherever they can. */
#include "impl.h"

#define SUBVECTOR_SCATTER "VecMXPSubVectorScatter"

/* The entries of v from start on */
static PetscErrorCode Share(Vec v, PetscInt start, MxpContents *contents)
{
  const int64_t first = (int64_t)start * MXP_PARTS;
  MxpReals      values;

  PetscFunctionBegin;
  PetscCall(VecMXPGetReals(v, MXP_READS, &values));
  if (first) values.data = (char *)values.data + (size_t)first * MxpBytes(values.precision);
  if (values.exponent) {
    values.exponent = MxpExponentOf(values, first);
    values.skew     = (int16_t)((values.skew + first) % MXP_SCALE_BLOCK);
  }
  *contents = (MxpContents){.store = NarrowOf(v)->now.store, .values = values};
  contents->store->users++;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With the type and the settings of v */
static PetscErrorCode CreatePart(Vec v, MPI_Comm comm, PetscInt bs, PetscInt n, PetscInt N, MxpContents contents, Vec *part)
{
  const Vec_MXP *mxp;

  PetscFunctionBegin;
  PetscCall(VecMXPGetState(v, &mxp));
  PetscCall(VecMXPCreateNarrow(comm, bs, n, N, mxp, NarrowOf(v)->precision, contents, part));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Scatter(VecScatter scatter, Vec from, Vec to, ScatterMode mode)
{
  PetscFunctionBegin;
  PetscCall(VecScatterBegin(scatter, from, to, INSERT_VALUES, mode));
  PetscCall(VecScatterEnd(scatter, from, to, INSERT_VALUES, mode));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* As in PETSc, it is a copy unless each rank takes one range of its own entries. */
static PetscErrorCode VecGetSubVector_Narrow(Vec v, IS is, Vec *sub)
{
  MPI_Comm    comm     = PetscObjectComm((PetscObject)v);
  MxpContents contents = {0};
  VecScatter  scatter  = NULL;
  PetscInt    n, N, bs, start;
  PetscBool   all[2]; /* contiguous, and in whole blocks of v */

  PetscFunctionBegin;
  PetscCall(ISGetLocalSize(is, &n));
  PetscCall(ISGetSize(is, &N));
  PetscCall(ISGetBlockSize(is, &bs));
  PetscCall(ISContiguousLocal(is, v->map->rstart, v->map->rend, &start, &all[0]));
  all[1] = (PetscBool)(n % MxpBlockSize(v->map) == 0);
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, all, 2, MPI_C_BOOL, MPI_LAND, comm));
  if (bs == 1 && all[0] && all[1]) bs = MxpBlockSize(v->map);
  if (all[0]) PetscCall(Share(v, n ? start : 0, &contents));
  PetscCall(CreatePart(v, comm, bs, n, N, contents, sub));
  if (!all[0]) {
    PetscCall(VecScatterCreate(v, is, *sub, NULL, &scatter));
    PetscCall(Scatter(scatter, v, *sub, SCATTER_FORWARD));
    PetscCall(PetscObjectCompose((PetscObject)*sub, SUBVECTOR_SCATTER, (PetscObject)scatter));
    PetscCall(VecScatterDestroy(&scatter));
  } else {
    PetscInt lock;

    PetscCall(VecLockGet(v, &lock));
    if (lock > 0) PetscCall(VecLockReadPush(*sub));
  }
  NarrowOf(*sub)->takenState = ((PetscObject)*sub)->state;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecRestoreSubVector_Narrow(Vec v, IS is, Vec *sub)
{
  VecScatter scatter;
  PetscBool  changed = (PetscBool)(!VecMXPNarrowDevice(*sub) || NarrowOf(*sub)->takenState != ((PetscObject)*sub)->state);

  PetscFunctionBegin;
  PetscCallMPI(MPIU_Allreduce(MPI_IN_PLACE, &changed, 1, MPI_C_BOOL, MPI_LOR, PetscObjectComm((PetscObject)v)));
  if (!changed) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscObjectQuery((PetscObject)*sub, SUBVECTOR_SCATTER, (PetscObject *)&scatter));
  PetscCheck(scatter || VecMXPNarrowDevice(*sub), PETSC_COMM_SELF, PETSC_ERR_ARG_WRONGSTATE, "The type of the subvector was changed");
  PetscCall(scatter ? Scatter(scatter, *sub, v, SCATTER_REVERSE) : VecMXPSettle(*sub));
  PetscCall(PetscObjectStateIncrease((PetscObject)v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecCreateLocalVector_Narrow(Vec v, Vec *local)
{
  return CreatePart(v, PETSC_COMM_SELF, MxpBlockSize(v->map), v->map->n, v->map->n, (MxpContents){0}, local);
}

typedef enum {
  SHARES,      /* it is like v */
  HAS_COPY,    /* it is on a GPU */
  BORROWS_HOST /* it may have no array of its own */
} LocalKind;

static PetscErrorCode KindOf(Vec v, Vec local, LocalKind *kind)
{
  PetscBool plain;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompareAny((PetscObject)local, &plain, VECSEQ, VECMPI, ""));
  *kind = MxpIsType(local, ((PetscObject)v)->type_name) ? SHARES : plain ? BORROWS_HOST : HAS_COPY;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode CopyLocally(MxpDevice *device, Vec from, Vec to)
{
  return MxpCombine(device, "VecGetLocalVector", to, 0, 0, 1, (PetscScalar[]){1}, &from);
}

static PetscErrorCode VecGetLocalVector_Narrow(Vec v, Vec local)
{
  const PetscScalar *array;
  MxpContents        contents;
  LocalKind          kind;

  PetscFunctionBegin;
  PetscCall(KindOf(v, local, &kind));
  if (kind == SHARES) {
    PetscCall(Share(v, 0, &contents));
    PetscCall(VecMXPPushContents(local, contents));
  } else if (kind == BORROWS_HOST) {
    PetscCall(VecGetArrayRead(v, &array));
    PetscCall(VecPlaceArray(local, array));
  } else PetscCall(CopyLocally(NarrowOf(v)->device, v, local));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode RestoreLocal(Vec v, Vec local, PetscBool written)
{
  LocalKind kind;

  PetscFunctionBegin;
  PetscCall(KindOf(v, local, &kind));
  if (kind == SHARES) {
    PetscCall(VecMXPSettle(local));
    PetscCall(MxpContentsDestroy(&NarrowOf(local)->now));
  } else if (kind == BORROWS_HOST) {
    PetscCall(VecResetArray(local));
    PetscCall(written ? VecRestoreArray(v, NULL) : VecRestoreArrayRead(v, NULL));
  } else if (written) PetscCall(CopyLocally(NarrowOf(v)->device, local, v));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecRestoreLocalVector_Narrow(Vec v, Vec local)
{
  return RestoreLocal(v, local, PETSC_TRUE);
}

static PetscErrorCode VecRestoreLocalVectorRead_Narrow(Vec v, Vec local)
{
  return RestoreLocal(v, local, PETSC_FALSE);
}

void VecMXPSetPartOperations(struct _VecOps *ops)
{
  ops->getsubvector           = VecGetSubVector_Narrow;
  ops->restoresubvector       = VecRestoreSubVector_Narrow;
  ops->createlocalvector      = VecCreateLocalVector_Narrow;
  ops->getlocalvector         = VecGetLocalVector_Narrow;
  ops->getlocalvectorread     = VecGetLocalVector_Narrow;
  ops->restorelocalvector     = VecRestoreLocalVector_Narrow;
  ops->restorelocalvectorread = VecRestoreLocalVectorRead_Narrow;
}
