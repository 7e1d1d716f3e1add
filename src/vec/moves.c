/* Sorts the edges of a scatter by the blocks of its result, and stacks those of each block in layers for the Scatter kernel. */
#include "route.h"

#define STACK  32   /* layers that are filled at once */
#define SECOND 0x80 /* in a place: the term is from the second source */

typedef struct {
  int32_t *start; /* of each block's terms */
  int32_t  blocks;
  int32_t *from;  /* for each term; the lists of the layers then overwrite it from the front */
  uint8_t *place; /* in the block */
} Terms;

#define FOR_TERMS(edges, bs, skew, statement) \
  for (int source = 0; source < 2; source++) { \
    const MxpEdges e = (edges)[source]; \
    for (PetscInt i = 0; i < e.count; i++) { \
      const uint32_t first = (uint32_t)((e.to ? e.to[i] : i) * (bs) + (skew) / MXP_PARTS); \
      for (uint32_t to = first; to < first + (uint32_t)(bs); to++) statement; \
    } \
  }

/* The terms of a block keep their order. */
static PetscErrorCode SortTerms(const MxpEdges edges[2], PetscInt bs, int skew, Terms *terms)
{
  uint32_t last = 0;
  int32_t *start, *from;
  uint8_t *place;

  PetscFunctionBegin;
  FOR_TERMS(edges, bs, skew, last = PetscMax(last, to))

  const int32_t blocks = (int32_t)(last / MXP_BLOCK_NUMBERS) + 1;
  PetscCall(PetscCalloc1(blocks + 2, &start));
  FOR_TERMS(edges, bs, skew, start[to / MXP_BLOCK_NUMBERS + 2]++)
  for (int32_t b = 0; b < blocks; b++) start[b + 2] += start[b + 1];
  PetscCall(PetscMalloc2(start[blocks + 1], &from, start[blocks + 1], &place));
  FOR_TERMS(edges, bs, skew, {
    const int32_t t = start[to / MXP_BLOCK_NUMBERS + 1]++;

    from[t]  = (int32_t)((e.from ? e.from[i] : i) * bs + (PetscInt)(to - first));
    place[t] = (uint8_t)(to % MXP_BLOCK_NUMBERS | (source ? SECOND : 0));
  })
  *terms = (Terms){start, blocks, from, place};
  PetscFunctionReturn(PETSC_SUCCESS);
}

static bool IsLate(const Terms *terms, int32_t block)
{
  return terms->start[block + 1] > terms->start[block] && terms->place[terms->start[block + 1] - 1] & SECOND;
}

typedef struct {
  Terms          terms;
  int32_t        listed, stacked; /* entries of the lists, and layers beyond the first of each block */
  PetscSegBuffer layers;
} Builder;

/* Terms that are evenly spaced in their source need no list. */
static MxpLayer Compress(Builder *builder, uint32_t mask, const int32_t from[MXP_BLOCK_NUMBERS], uint8_t source)
{
  int32_t *list  = builder->terms.from + builder->listed;
  int      count = 0;

  for (uint32_t left = mask; left; left &= left - 1) list[count++] = from[__builtin_ctz(left)];

  const int32_t step = count > 1 ? list[1] - list[0] : 0;
  bool          even = step == (int16_t)step;
  for (int k = 2; k < count; k++) even &= list[k] - list[k - 1] == step;
  if (even) return (MxpLayer){mask, list[0], (int16_t)step, false, source};
  builder->listed += count;
  return (MxpLayer){mask, builder->listed - count, 0, true, source};
}

/* The n-th term of a number goes into the n-th layer. */
static PetscErrorCode StackBlock(Builder *builder, int32_t block, MxpTarget *target, int *layers)
{
  const Terms terms = builder->terms;
  MxpLayer   *layer = &target->layer;

  PetscFunctionBegin;
  *target = (MxpTarget){.block = block};
  *layers = 0;
  for (int32_t t = terms.start[block], end = terms.start[block + 1]; t < end;) {
    const int source = terms.place[t] & SECOND;
    int32_t   from[STACK][MXP_BLOCK_NUMBERS];
    uint32_t  mask[STACK]              = {0};
    uint8_t   depth[MXP_BLOCK_NUMBERS] = {0};

    for (; t < end && (terms.place[t] & SECOND) == source && depth[terms.place[t] - source] < STACK; t++) {
      const int place = terms.place[t] - source, d = depth[place]++;

      mask[d] |= 1U << place;
      from[d][place] = terms.from[t];
    }
    target->touched |= mask[0];
    for (int d = 0; d < STACK && mask[d]; d++) {
      if ((*layers)++) {
        layer->next = ++builder->stacked;
        PetscCall(PetscSegBufferGet(builder->layers, 1, &layer));
      }
      *layer = Compress(builder, mask[d], from[d], source != 0);
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Lists the terms that late blocks take from the first source, and lets those blocks take them from a buffer that has them in that order. */
static PetscErrorCode StageLateTerms(MxpDevice *device, const Terms *terms, MxpMoves *stage)
{
  PetscSegBuffer list;
  PetscInt      *from, count = 0;

  PetscFunctionBegin;
  PetscCall(PetscSegBufferCreate(sizeof(PetscInt), 1024, &list));
  for (int32_t b = 0; b < terms->blocks; b++) {
    for (int32_t t = terms->start[b]; IsLate(terms, b) && !(terms->place[t] & SECOND); t++) {
      PetscCall(PetscSegBufferGetInts(list, 1, &from));
      *from          = terms->from[t];
      terms->from[t] = (int32_t)count++;
    }
  }
  PetscCall(PetscSegBufferExtractInPlace(list, &from));
  PetscCall(MxpMovesCreate(device, (MxpEdges[2]){{count, from}}, 1, 0, NULL, stage));
  PetscCall(PetscSegBufferDestroy(&list));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Within each stretch, targets that are one adjacent range of the source come first. The threads of a warp then mostly take the same branches. */
static void GroupTargets(int32_t count, MxpTarget targets[])
{
  MxpTarget others[1024];

  for (int32_t start = 0, kept = 0; start < count; start = kept) {
    const int32_t end = PetscMin(start + (int32_t)PETSC_STATIC_ARRAY_LENGTH(others), count);

    for (int32_t t = start; t < end; t++) {
      const MxpLayer layer = targets[t].layer;

      if (MxpIsAdjacent(layer) && MxpCountBits(layer.mask) == MXP_BLOCK_NUMBERS && !layer.next) targets[kept++] = targets[t];
      else others[t - kept] = targets[t];
    }
    for (int k = 0; kept < end; k++) targets[kept++] = others[k];
  }
}

/*
  For units of bs numbers, and a result of this skew. The count of terms, and the place of each real, must fit 32 bits.
  If stage is given, it gets the moves that fill a buffer, which then is the first source of the late blocks.
*/
PetscErrorCode MxpMovesCreate(MxpDevice *device, const MxpEdges edges[2], PetscInt bs, int skew, MxpMoves *stage, MxpMoves *moves)
{
  Builder    builder = {0};
  MxpTarget *targets;
  MxpLayer  *layers;
  int32_t    count = 0;

  PetscFunctionBegin;
  *moves = (MxpMoves){device};
  if (!edges[0].count && !edges[1].count) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(SortTerms(edges, bs, skew, &builder.terms));
  if (stage && edges[1].count) PetscCall(StageLateTerms(device, &builder.terms, stage));

  const int32_t *start = builder.terms.start;
  moves->terms         = start[builder.terms.blocks];
  for (int32_t b = 0; b < builder.terms.blocks; b++) count += start[b + 1] > start[b];
  PetscCall(PetscMalloc1(count, &targets));
  PetscCall(PetscSegBufferCreate(sizeof(MxpLayer), 1024, &builder.layers));
  for (int32_t b = 0; b < builder.terms.blocks; b++) {
    int depth = 0;

    if (start[b + 1] == start[b]) continue;
    PetscCall(StackBlock(&builder, b, &targets[IsLate(&builder.terms, b) ? count - ++moves->late : moves->early++], &depth));
    moves->depth = PetscMax(moves->depth, depth);
  }
  if (device->gpu) GroupTargets(moves->early, targets);
  PetscCall(PetscSegBufferExtractInPlace(builder.layers, &layers));
  PetscCall(MxpUploadNew(device, targets, (size_t)count * sizeof(MxpTarget), &moves->targets));
  PetscCall(MxpUploadNew(device, layers, (size_t)builder.stacked * sizeof(MxpLayer), &moves->layers));
  PetscCall(MxpUploadNew(device, builder.terms.from, (size_t)builder.listed * sizeof(int32_t), &moves->list));
  PetscCall(PetscSegBufferDestroy(&builder.layers));
  PetscCall(PetscFree(targets));
  PetscCall(PetscFree2(builder.terms.from, builder.terms.place));
  PetscCall(PetscFree(builder.terms.start));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* To the early blocks or to the late ones, which alone need the second source */
PetscErrorCode MxpMovesApply(const MxpMoves *moves, PetscBool late, MxpInsertion insertion, MxpReals out, MxpReals first, MxpReals second)
{
  MxpScatterArgs args = {.insertion = insertion, .out = out, .x = {first, second}, .count = late ? moves->late : moves->early};

  PetscFunctionBegin;
  if (!args.count) PetscFunctionReturn(PETSC_SUCCESS);
  args.precision = late || out.bits || out.precision != first.precision ? MXP_PRECISION_AUTO : out.precision;
  args.aligned   = !moves->device->gpu || (uintptr_t)out.data % 16 == 0;
  args.target    = (MxpTarget *)moves->targets.data + (late ? moves->early : 0);
  args.deep      = moves->layers.bytes / sizeof(MxpLayer) >= 2 * (size_t)(moves->early + moves->late);
  args.layer     = moves->layers.data;
  args.list      = moves->list.data;
  MxpLaunch(moves->device, Scatter, &args);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpMovesDestroy(MxpMoves *moves)
{
  PetscFunctionBegin;
  PetscCall(MxpRelease(&moves->targets));
  PetscCall(MxpRelease(&moves->layers));
  PetscCall(MxpRelease(&moves->list));
  PetscFunctionReturn(PETSC_SUCCESS);
}
