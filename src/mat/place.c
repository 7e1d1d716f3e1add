/* Gives each slice its place in the arrays, and builds the table of diagonals, in which slices share equal lists. */
#include <petsc/private/hashmapi.h>
#include "block.h"

typedef struct {
  int            height;
  MxpSlice      *slices;
  const int64_t *room;
  const int32_t *offsets;
} Slices;

/* The number of a slice's diagonals whose offset is less than this one */
static int Below(const Slices *all, int32_t slice, int32_t offset)
{
  const int32_t *offsets = all->offsets + all->room[slice];
  int            low = 0, high = all->slices[slice].width;

  while (low < high) {
    const int middle = (low + high) / 2;

    if (offsets[middle] < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

/* Where a slice keeps the heads of an upper diagonal, or -1. Upper diagonals come first, so this is known from its start. */
static int64_t FindUpper(const Slices *all, int32_t slice, int32_t offset)
{
  const MxpSlice s = all->slices[slice];

  if (s.form != MXP_FORM_DIAGONALS || s.block != 1) return -1;
  const int k = Below(all, slice, offset);
  if (k == s.width || all->offsets[all->room[slice] + k] != offset) return -1;
  return ((int64_t)s.head + k - Below(all, slice, 0)) * all->height;
}

/* Points a lower diagonal at the upper one that holds its values, which lies in one or two earlier slices. */
static PetscBool Mirror(const Slices *all, int32_t slice, MxpDiagonal *d)
{
  const int32_t row   = slice * all->height + d->offset, source = row / all->height, shift = row % all->height;
  const int64_t base  = (int64_t)all->slices[slice].head * all->height;
  const int64_t first = FindUpper(all, source, -d->offset), second = shift ? FindUpper(all, source + 1, -d->offset) : first;

  if (first < 0 || second < 0 || base - first > INT32_MAX / 2) return PETSC_FALSE;
  d->split  = all->height - shift;
  d->first  = (int32_t)(first + shift - base);
  d->second = shift ? (int32_t)(second - d->split - base) : d->first;
  return PETSC_TRUE;
}

/* Returns the number of diagonals whose heads the slice stores. */
static int ListDiagonals(const Slices *all, int32_t slice, PetscBool mirror, MxpDiagonal *list)
{
  const MxpSlice s     = all->slices[slice];
  const int      lower = Below(all, slice, 0);
  int            own   = s.width - lower;

  for (int k = 0; k < s.width; k++) {
    list[k] = (MxpDiagonal){.offset = all->offsets[all->room[slice] + k]};
    if (k < lower && mirror && s.block == 1 && Mirror(all, slice, &list[k])) continue;
    list[k].first = list[k].second = (k < lower ? own++ : k - lower) * all->height;
  }
  return own;
}

typedef struct {
  MxpDiagonal *entries;
  size_t       count, capacity;
  PetscHMapI   known; /* from the hash of a list to its start */
} Table;

static PetscErrorCode Share(Table *table, const MxpDiagonal *list, int width, uint32_t *index)
{
  uint64_t hash = 0;
  PetscInt start;

  PetscFunctionBegin;
  for (int k = 0; k < width; k++) hash = (hash + (uint32_t)list[k].offset + ((uint64_t)(uint32_t)list[k].first << 20) + ((uint64_t)(uint32_t)list[k].second << 32)) * 0x9e3779b97f4a7c15;
  PetscCall(PetscHMapIGet(table->known, (PetscInt)(hash >> 33), &start));
  if (start < 0 || (size_t)start + width > table->count || memcmp(table->entries + start, list, width * sizeof(*list)) != 0) {
    if (table->count + width > table->capacity) {
      table->capacity = 2 * (table->count + width);
      PetscCall(PetscRealloc(table->capacity * sizeof(*list), &table->entries));
    }
    PetscCall(PetscIntCast(table->count, &start));
    PetscCall(PetscArraycpy(table->entries + start, list, width));
    PetscCall(PetscHMapISet(table->known, (PetscInt)(hash >> 33), start));
    table->count += width;
  }
  *index = (uint32_t)start;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Reserves the arrays of indices too. */
PetscErrorCode MxpPlaceSlices(MxpBlock *block, MxpSlice *slices, const int64_t *room, const int32_t *offsets, PetscBool mirror)
{
  MxpPacked   *m     = &block->packed;
  const Slices all   = {m->height, slices, room, offsets};
  Table        table = {0};
  int64_t      heads = 0, tails = 0, indices = 0;
  MxpDiagonal  list[MXP_MAX_WIDTH];

  PetscFunctionBegin;
  PetscCall(PetscHMapICreate(&table.known));
  for (int32_t i = 0; i < m->slices + m->segments; i++) {
    MxpSlice *s = &slices[i];

    s->head = (uint32_t)heads;
    s->tail = (uint32_t)tails;
    tails += s->width;
    if (s->form == MXP_FORM_DIAGONALS) {
      heads += ListDiagonals(&all, i, mirror, list);
      PetscCall(Share(&table, list, s->width, &s->index));
    } else {
      heads += s->width;
      s->index = (uint32_t)indices;
      indices += (int64_t)(s->width / s->block) * (s->form == MXP_FORM_COLUMNS ? 2 : 1);
    }
  }
  PetscCheck(tails <= UINT32_MAX && indices <= UINT32_MAX, PETSC_COMM_SELF, PETSC_ERR_SUP, "One rank's part of the matrix has too many entries to pack (%" PetscInt64_FMT ")", (PetscInt64)block->entries);
  block->headCount = heads * m->height;
  block->tailCount = tails * m->height;
  block->mirrored  = (PetscBool)(heads < tails);
  PetscCall(MxpUploadNew(block->device, table.entries, table.count * sizeof(MxpDiagonal), &block->buffer[MXP_DIAGONALS]));
  PetscCall(MxpReserve(block->device, (size_t)indices * m->height * sizeof(uint16_t), &block->buffer[MXP_INDICES]));
  PetscCall(MxpReserve(block->device, table.count ? (size_t)tails * sizeof(uint64_t) : 0, &block->buffer[MXP_PRESENT]));
  m->diagonals = block->buffer[MXP_DIAGONALS].data;
  m->indices   = block->buffer[MXP_INDICES].data;
  m->present   = block->buffer[MXP_PRESENT].data;
  PetscCall(PetscFree(table.entries));
  PetscCall(PetscHMapIDestroy(&table.known));
  PetscFunctionReturn(PETSC_SUCCESS);
}
