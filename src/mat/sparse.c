/* Makes room for matrices in CSR on a device, and moves them between PETSc and there. */
#include <petsc/private/matimpl.h>
#include "sparse.h"

PetscErrorCode MxpSparseDestroy(MxpSparse *m)
{
  PetscFunctionBegin;
  PetscCall(MxpRelease(&m->start));
  PetscCall(MxpRelease(&m->column));
  PetscCall(MxpRelease(&m->values));
  *m = (MxpSparse){0};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Room for the starts of the rows, which are zeros */
PetscErrorCode MxpSparseBegin(MxpDevice *device, int64_t rows, int64_t columns, MxpSparse *m)
{
  PetscFunctionBegin;
  PetscCall(MxpReserve(device, (size_t)(rows + 1) * sizeof(int32_t), &m->start));
  PetscCall(MxpZero(&m->start));
  m->csr = (MxpRows){(int32_t)rows, (int32_t)columns, .start = m->start.data};
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Turns the lengths of the rows into their starts, unless there are too many entries. */
PetscErrorCode MxpSparseSumStarts(MxpDevice *device, MxpSparse *m, int64_t *entries)
{
  MxpScanArgs   args   = {m->csr.start, (int64_t)m->csr.rows + 1};
  const int64_t chunks = MxpDivideUp(args.length, MXP_SCAN_CHUNK);

  PetscFunctionBegin;
  PetscCall(MxpDeviceGetMailbox(device, (size_t)chunks * sizeof(int64_t), &args.sums));
  MxpLaunch(device, Scan, &args, chunks);
  PetscCall(MxpDeviceWait(device));
  *entries = 0;
  for (int64_t chunk = 0; chunk < chunks; chunk++) {
    *entries += args.sums[chunk];
    args.sums[chunk] = *entries - args.sums[chunk];
  }
  args.second = true;
  if (*entries <= MXP_SPARSE_ENTRIES) MxpLaunch(device, Scan, &args, chunks);
  PetscCall(MxpDeviceWait(device));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Room for the columns, and perhaps the values. Neither is NULL then, even with no entries. */
PetscErrorCode MxpSparseReserve(MxpDevice *device, int64_t entries, PetscBool values, MxpSparse *m)
{
  PetscFunctionBegin;
  PetscCall(MxpReserve(device, (size_t)PetscMax(entries, 1) * sizeof(int32_t), &m->column));
  PetscCall(MxpReserve(device, values ? (size_t)PetscMax(entries, 1) * sizeof(double) : 0, &m->values));
  m->csr.entries = (int32_t)entries;
  m->csr.column  = m->column.data;
  m->csr.values  = m->values.data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether a sequential AIJ matrix can be imported */
PetscErrorCode MxpSparseFits(Mat A, PetscBool *fits)
{
  MatInfo info;

  PetscFunctionBegin;
  PetscCall(MatGetInfo(A, MAT_LOCAL, &info));
  *fits = (PetscBool)(!PetscDefined(USE_COMPLEX) && A->assembled && !A->factortype && !A->structure_only &&
                      PetscMax(info.nz_used, (double)PetscMax(A->rmap->n, A->cmap->n)) <= MXP_SPARSE_ENTRIES);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* PETSc's own indices where kernels can read them, and otherwise a copy, unless the buffer has one already */
PetscErrorCode MxpShareIndices(MxpDevice *device, const PetscInt *host, const PetscInt *onDevice, int64_t count, MxpBuffer *buffer, int32_t **shared)
{
  const PetscBool same = (PetscBool)(sizeof(PetscInt) == sizeof(int32_t));
  int32_t        *narrow;

  PetscFunctionBegin;
  if (same && (onDevice || !device->separate)) {
    *shared = (int32_t *)(onDevice ? onDevice : host);
    PetscFunctionReturn(MxpRelease(buffer));
  }
  if (!buffer->data) {
    PetscCall(MxpReserve(device, (size_t)count * sizeof(int32_t), buffer));
    PetscCall(PetscMalloc1(same ? 0 : count, &narrow));
    for (int64_t i = 0; narrow && i < count; i++) narrow[i] = (int32_t)host[i];
    PetscCall(MxpUpload(device, buffer->data, same ? (const void *)host : narrow, buffer->bytes));
    PetscCall(PetscFree(narrow));
  }
  *shared = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lets kernels read a matrix until it changes, and copies only what has changed since the last call. The flag is optional. */
PetscErrorCode MxpSparseImport(MxpDevice *device, Mat A, MxpSparse *m, PetscBool *changed)
{
  const PetscBool samePattern = (PetscBool)(m->source.id == ((PetscObject)A)->id && m->source.nonzerostate == A->nonzerostate);
  const PetscBool same        = (PetscBool)(samePattern && m->source.state == ((PetscObject)A)->state);
  MxpCSR          csr;

  PetscFunctionBegin;
  if (!samePattern) PetscCall(MxpSparseDestroy(m));
  PetscCall(MxpGetCSR(device, A, &csr));
  for (PetscInt row = 0; row < csr.rows && !samePattern && !m->gaps; row++) m->gaps = (PetscBool)!MxpRowLength(&csr, row);
  m->source.id = 0;
  m->csr       = (MxpRows){(int32_t)csr.rows, (int32_t)csr.columns, (int32_t)csr.start[csr.rows], .values = (double *)csr.values};
  PetscCall(MxpShareIndices(device, csr.start, m->gaps ? NULL : csr.deviceStart, (int64_t)csr.rows + 1, &m->start, &m->csr.start));
  PetscCall(MxpShareIndices(device, csr.column, csr.deviceColumn, m->csr.entries, &m->column, &m->csr.column));
  if (csr.deviceColumn || !device->separate) PetscCall(MxpRelease(&m->values));
  else {
    if (!same || !m->values.data) PetscCall(MxpUploadNew(device, csr.values, (size_t)m->csr.entries * sizeof(double), &m->values));
    m->csr.values = m->values.data;
  }
  PetscCall(MatGetState(A, &m->source));
  if (changed) *changed = (PetscBool)!same;
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Keep(MxpDevice *device, size_t bytes, MxpBuffer *buffer, void *pointer)
{
  void **data = pointer;

  PetscFunctionBegin;
  if (*data == buffer->data) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MxpReserve(device, bytes, buffer));
  MxpCall(device, device->backend.runtime.copy(&device->queue, buffer->data, *data, bytes));
  *data = buffer->data;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Copies what an import reads in place, so that it outlasts changes of the matrix. */
PetscErrorCode MxpSparseKeep(MxpDevice *device, MxpSparse *m)
{
  PetscFunctionBegin;
  PetscCall(MxpDeviceFollowStream(device));
  PetscCall(Keep(device, ((size_t)m->csr.rows + 1) * sizeof(int32_t), &m->start, &m->csr.start));
  PetscCall(Keep(device, (size_t)m->csr.entries * sizeof(int32_t), &m->column, &m->csr.column));
  PetscCall(Keep(device, (size_t)m->csr.entries * sizeof(double), &m->values, &m->csr.values));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Widens them in place, from the end. */
PetscErrorCode MxpDownloadIndices(MxpDevice *device, PetscInt *to, const int32_t *from, int64_t count)
{
  PetscFunctionBegin;
  PetscCall(MxpDownload(device, to, from, (size_t)count * sizeof(int32_t)));
  for (int64_t i = count - 1; i >= 0 && sizeof(PetscInt) != sizeof(int32_t); i--) {
    int32_t index;

    memcpy(&index, (const char *)to + i * (int64_t)sizeof(index), sizeof(index));
    to[i] = index;
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/*
  Preallocates and assembles a new sequential AIJ matrix that has the sizes, with zeros if there are no values. The rows go
  straight into its arrays, so setting them there copies nothing, and only tells PETSc of them.
*/
PetscErrorCode MxpSparseExport(MxpDevice *device, const MxpRows *m, Mat A)
{
  PetscErrorCode (*const setValues)(Mat, PetscInt, const PetscInt[], PetscInt, const PetscInt[], const PetscScalar[], InsertMode) = A->ops->setvalues;
  const PetscInt *start, *column;
  PetscScalar    *values, *borrowed;
  PetscInt        rows;
  PetscBool       done;

  PetscFunctionBegin;
  PetscCall(MatSeqAIJSetTotalPreallocation(A, PetscMax(m->entries, 1)));
  PetscUseTypeMethod(A, getrowij, 0, PETSC_FALSE, PETSC_FALSE, &rows, &start, &column, &done);
  PetscCall(MatSeqAIJGetArrayWrite(A, &borrowed));
  values = borrowed;
  PetscCall(MatSeqAIJRestoreArrayWrite(A, &borrowed));
  PetscCall(MxpDownloadIndices(device, (PetscInt *)start, m->start, (int64_t)rows + 1));
  PetscCall(MxpDownloadIndices(device, (PetscInt *)column, m->column, m->entries));
  if (m->values) PetscCall(MxpDownload(device, values, m->values, (size_t)m->entries * sizeof(double)));
  for (PetscInt row = 0; row < rows; row++)
    PetscCall(A->ops->setvalues(A, 1, &row, start[row + 1] - start[row], column + start[row], m->values ? values + start[row] : NULL, INSERT_VALUES));
  A->ops->setvalues = setValues;
  A->nonzerostate++;
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}
