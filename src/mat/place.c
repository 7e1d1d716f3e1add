/* Gives each slice its place in the arrays, and builds the table of offsets, in which slices share equal lists. */
#include <petsc/private/hashmapi.h>
#include "block.h"

typedef struct {
  int32_t   *entries;
  size_t     count;
  PetscHMapI known; /* from the hash of a list to its start */
} Table;

static PetscErrorCode Share(Table *table, const int32_t *list, int width, uint32_t *index)
{
  uint64_t hash = 0;
  PetscInt start;

  PetscFunctionBegin;
  for (int k = 0; k < width; k++) hash = (hash + (uint32_t)list[k] + 1) * 0x9e3779b97f4a7c15;
  PetscCall(PetscHMapIGet(table->known, (PetscInt)(hash >> 33), &start));
  if (start < 0 || (size_t)start + width > table->count || memcmp(table->entries + start, list, width * sizeof(*list)) != 0) {
    PetscCall(PetscIntCast(table->count, &start));
    PetscCall(PetscArraymove(table->entries + start, list, width));
    PetscCall(PetscHMapISet(table->known, (PetscInt)(hash >> 33), start));
    table->count += width;
  }
  *index = (uint32_t)start;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The lists of offsets, at their places in room, are squeezed into the table. Reserves the arrays of indices too. */
PetscErrorCode MxpPlaceSlices(MxpBlock *block, MxpSlice *slices, const int64_t *room, int32_t *offsets)
{
  MxpPacked *m      = &block->packed;
  Table      table  = {offsets};
  int64_t    values = 0, indices = 0;
  int        diagonals = 0;

  PetscFunctionBegin;
  PetscCall(PetscHMapICreate(&table.known));
  for (int32_t i = 0; i < m->slices + m->segments; i++) {
    MxpSlice *s = &slices[i];

    s->start = (uint32_t)values;
    values += s->width;
    if (s->form == MXP_FORM_DIAGONALS) {
      diagonals = PetscMax(diagonals, s->width);
      PetscCall(Share(&table, offsets + room[i], s->width, &s->index));
    } else {
      s->index = (uint32_t)indices;
      indices += (int64_t)(s->width / s->block) * (s->form == MXP_FORM_COLUMNS ? 2 : 1);
    }
  }
  PetscCall(PetscHMapIDestroy(&table.known));
  PetscCheck(values <= UINT32_MAX && indices <= UINT32_MAX, PETSC_COMM_SELF, PETSC_ERR_SUP, "One rank's part of the matrix has too many entries to pack (%" PetscInt64_FMT ")", (PetscInt64)block->entries);
  block->headCount = block->tailCount = values * m->height;
  PetscCall(MxpUploadNew(block->device, offsets, table.count * sizeof(*offsets), &block->buffer[MXP_DIAGONAL_OFFSETS]));
  PetscCall(MxpReserve(block->device, (size_t)indices * m->height * sizeof(uint16_t), &block->buffer[MXP_INDICES]));
  PetscCall(MxpReserve(block->device, (size_t)MxpDivideUp(diagonals, 8) * m->rows, &block->buffer[MXP_PRESENT]));
  m->offsets = block->buffer[MXP_DIAGONAL_OFFSETS].data;
  m->indices = block->buffer[MXP_INDICES].data;
  m->present = block->buffer[MXP_PRESENT].data;
  PetscFunctionReturn(PETSC_SUCCESS);
}
