/* VecSetValuesCOO() of a narrow vector. The entries are the leaves of a star forest, and are added to their roots. */
#include <petscdevice.h>
#include "route.h"

struct MxpPattern {
  PetscSF  sf;
  PetscInt entries;
  MxpRoute route;
};

PetscErrorCode MxpPatternDestroy(struct MxpPattern **pattern)
{
  PetscFunctionBegin;
  if (!*pattern) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpRouteDestroy(&(*pattern)->route));
  PetscCall(PetscSFDestroy(&(*pattern)->sf));
  PetscCall(PetscFree(*pattern));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static bool Ignores(Vec v, PetscInt row)
{
  return row < 0 || (v->stash.donotstash && (row < v->map->rstart || row >= v->map->rend));
}

PetscErrorCode VecSetPreallocationCOO_Narrow(Vec v, PetscCount count, const PetscInt rows[])
{
  struct MxpPattern **pattern = &NarrowOf(v)->pattern;
  PetscInt           *leaves, kept = 0, entries = 0;
  PetscSFNode        *roots;

  PetscFunctionBegin;
  PetscCall(PetscIntCast(count, &entries));
  for (PetscInt i = 0; i < entries; i++) {
    PetscCheck(rows[i] >= 0 || v->stash.ignorenegidx, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE,
               "VecSetPreallocationCOO() is given the negative index %" PetscInt_FMT ", without VEC_IGNORE_NEGATIVE_INDICES", rows[i]);
    PetscCheck(rows[i] < v->map->N, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE,
               "VecSetPreallocationCOO() is given index %" PetscInt_FMT " of a vector that has %" PetscInt_FMT " entries", rows[i], v->map->N);
    kept += !Ignores(v, rows[i]);
  }
  PetscCall(PetscMalloc1(kept, &leaves));
  PetscCall(PetscMalloc1(kept, &roots));
  for (PetscInt i = 0, k = 0; i < entries; i++) {
    PetscMPIInt owner;

    if (Ignores(v, rows[i])) continue;
    PetscCall(PetscLayoutFindOwnerIndex(v->map, rows[i], &owner, &roots[k].index));
    roots[k].rank = owner;
    leaves[k++]   = i;
  }
  PetscCall(MxpPatternDestroy(pattern));
  PetscCall(PetscNew(pattern));
  (*pattern)->entries = entries;
  PetscCall(PetscSFCreate(PetscObjectComm((PetscObject)v), &(*pattern)->sf));
  PetscCall(PetscSFSetGraph((*pattern)->sf, v->map->n, kept, leaves, PETSC_OWN_POINTER, roots, PETSC_OWN_POINTER));
  PetscCall(PetscSFSetUp((*pattern)->sf));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Gives a vector in double the pattern of v, if that has one. That changes its options for assembly. */
PetscErrorCode VecMXPPassPattern(Vec v, Vec wide)
{
  const struct MxpPattern *pattern = NarrowOf(v)->pattern;
  const PetscSFNode       *roots;
  const PetscInt          *leaves;
  PetscInt                *rows, kept;

  PetscFunctionBegin;
  if (!pattern) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscSFGetGraph(pattern->sf, NULL, &kept, &leaves, &roots));
  PetscCall(PetscMalloc1(pattern->entries, &rows));
  for (PetscInt i = 0; i < pattern->entries; i++) rows[i] = -1;
  for (PetscInt k = 0; k < kept; k++) rows[leaves ? leaves[k] : k] = v->map->range[roots[k].rank] + roots[k].index;
  PetscCall(VecSetOption(wide, VEC_IGNORE_OFF_PROC_ENTRIES, PETSC_FALSE));
  PetscCall(VecSetOption(wide, VEC_IGNORE_NEGATIVE_INDICES, PETSC_TRUE));
  PetscCall(VecSetPreallocationCOO(wide, pattern->entries, rows));
  PetscCall(PetscFree(rows));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Where the order of the terms is fixed, as it is not in PETSc's forests on a GPU */
static PetscErrorCode AddOnHost(Vec v, PetscSF sf, MxpTerminal values)
{
  PetscScalar *array;

  PetscFunctionBegin;
  PetscCall(VecGetArray(v, &array));
  PetscCall(PetscSFReduceWithMemTypeBegin(sf, MPIU_SCALAR, values.type, values.array, PETSC_MEMTYPE_HOST, array, MPIU_SUM));
  PetscCall(PetscSFReduceEnd(sf, MPIU_SCALAR, values.array, array, MPIU_SUM));
  PetscCall(VecRestoreArray(v, &array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode VecSetValuesCOO_Narrow(Vec v, const PetscScalar values[], InsertMode mode)
{
  struct MxpPattern *pattern = NarrowOf(v)->pattern;
  MxpDevice         *device  = NarrowOf(v)->device;
  MxpTerminal        given   = {NULL, (PetscScalar *)values}, from;
  MxpBuffer          copy    = {0};

  PetscFunctionBegin;
  PetscCheck(pattern, PetscObjectComm((PetscObject)v), PETSC_ERR_ORDER, "Call VecSetPreallocationCOO() first, and after VecMXPSetPrecision()");
  if (pattern->entries) PetscCall(PetscGetMemType(values, &given.type));
  from = given;
  /* All values are needed, so they go up as they are. */
  if (device->gpu && PetscMemTypeHost(given.type)) {
    const size_t bytes = (size_t)pattern->entries * sizeof(PetscScalar);

    PetscCall(MxpSpareGet(device, bytes, &copy));
    PetscCall(MxpUpload(device, copy.data, values, bytes));
    PetscCall(MxpDeviceWait(device));
    from = (MxpTerminal){NULL, copy.data, MxpMemTypeOf(device)};
  }
  if (mode != ADD_VALUES) PetscCall(MxpCombine(device, "VecSetValuesCOO", v, 0, 0, 0, NULL, NULL));
  PetscCall(MxpRouteBegin(&pattern->route, "VecSetValuesCOO", pattern->sf, PETSC_TRUE, MPIU_SCALAR, from, (MxpTerminal){v}, MXP_ADD));
  PetscCall(pattern->route.fit ? MxpRouteEnd(&pattern->route) : AddOnHost(v, pattern->sf, given));
  PetscCall(MxpSpareRestore(&copy));
  PetscFunctionReturn(PETSC_SUCCESS);
}
