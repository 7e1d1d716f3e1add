/* Setting and getting the entries of a narrow vector. Stock vectors in double do the stashing and the sums. */
#include "impl.h"

/* The twin, over the host's copy */
static PetscErrorCode GetTwin(Vec v, MxpAccess access, Vec *twin)
{
  Vec_Narrow *narrow = NarrowOf(v);

  PetscFunctionBegin;
  PetscCall(VecMXPUpdateHost(v));
  if (access & MXP_WRITES) narrow->now.written = PETSC_TRUE;
  *twin                          = narrow->twin;
  *(PetscScalar **)(*twin)->data = narrow->now.host;
  (*twin)->bstash.bs             = MxpBlockSize(v->map);
  PetscFunctionReturn(PETSC_SUCCESS);
}

#define DEFINE_SET_VALUES(Name, operation) \
  static PetscErrorCode Name(Vec v, PetscInt count, const PetscInt rows[], const PetscScalar values[], InsertMode mode) \
  { \
    Vec twin; \
    PetscFunctionBegin; \
    PetscCall(GetTwin(v, MXP_UPDATES, &twin)); \
    PetscUseTypeMethod(twin, operation, count, rows, values, mode); \
    v->stash.insertmode = twin->stash.insertmode; \
    PetscFunctionReturn(PETSC_SUCCESS); \
  }
DEFINE_SET_VALUES(VecSetValues_Narrow, setvalues)
DEFINE_SET_VALUES(VecSetValuesBlocked_Narrow, setvaluesblocked)

static PetscErrorCode VecAssemblyBegin_Narrow(Vec v)
{
  PetscFunctionBegin;
  PetscTryTypeMethod(NarrowOf(v)->twin, assemblybegin);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecAssemblyEnd_Narrow(Vec v)
{
  Vec twin = NarrowOf(v)->twin;

  PetscFunctionBegin;
  if (twin->ops->assemblyend) {
    PetscCall(GetTwin(v, MXP_UPDATES, &twin));
    PetscUseTypeMethod(twin, assemblyend);
  }
  v->stash.insertmode = twin->stash.insertmode;
  PetscCall(VecMXPHostWasWritten(v, "VecSetValues"));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* On a CPU, a few entries need no copy of them all. */
static PetscErrorCode VecGetValues_Narrow(Vec v, PetscInt count, const PetscInt rows[], PetscScalar entries[])
{
  Vec_Narrow *narrow = NarrowOf(v);
  MxpReals    values;

  PetscFunctionBegin;
  PetscCall(VecMXPGetReals(v, MXP_READS, &values));
  if (narrow->device->separate) {
    PetscCall(VecMXPUpdateHost(v));
    values = MxpPlain(MxpDoubles(narrow->now.host));
  }
  for (PetscInt i = 0; i < count; i++) {
    MxpScalar entry;

    if (rows[i] < 0 && v->stash.ignorenegidx) continue;
    PetscCheck(rows[i] >= v->map->rstart && rows[i] < v->map->rend, PETSC_COMM_SELF, PETSC_ERR_ARG_OUTOFRANGE,
               "Can only get local values, and entry %" PetscInt_FMT " is not one", rows[i]);
    MXP_FOR_PARTS(p) entry.part[p] = MxpValueAt(values, values.precision, (int64_t)(rows[i] - v->map->rstart) * MXP_PARTS + p);
    entries[i]                     = MxpToPetsc(entry);
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode VecSetOption_Narrow(Vec v, VecOption option, PetscBool flag)
{
  Vec twin = NarrowOf(v)->twin;

  PetscFunctionBegin;
  PetscCall(VecSetOption(twin, option, flag));
  MxpCopyAssemblyOptions(twin, v);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The generator decides where the numbers are made. */
static PetscErrorCode VecSetRandom_Narrow(Vec v, PetscRandom generator)
{
  PetscScalar *array;
  PetscBool    onDevice;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompare((PetscObject)generator, PETSCCURAND, &onDevice));
  onDevice = (PetscBool)(onDevice && NarrowOf(v)->device->family->native);
  PetscCall(onDevice ? VecMXPGetWide(v, MXP_WRITES, &array) : VecGetArrayWrite(v, &array));
  if (v->map->n) PetscCall(PetscRandomGetValues(generator, v->map->n, array));
  PetscCall(onDevice ? VecMXPRestoreWide(v, MXP_WRITES) : VecRestoreArrayWrite(v, &array));
  PetscFunctionReturn(PETSC_SUCCESS);
}

void VecMXPSetEntryOperations(struct _VecOps *ops)
{
  ops->setvalues           = VecSetValues_Narrow;
  ops->setvaluesblocked    = VecSetValuesBlocked_Narrow;
  ops->assemblybegin       = VecAssemblyBegin_Narrow;
  ops->assemblyend         = VecAssemblyEnd_Narrow;
  ops->getvalues           = VecGetValues_Narrow;
  ops->setoption           = VecSetOption_Narrow;
  ops->setpreallocationcoo = VecSetPreallocationCOO_Narrow;
  ops->setvaluescoo        = VecSetValuesCOO_Narrow;
  ops->setrandom           = VecSetRandom_Narrow;
}
