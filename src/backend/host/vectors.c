/* The loops of the Vec interface on the host. MXP_HOST_FILL names their entry point. */
#include "host.h"

#define RUN(whole, postponed) ((MxpRun){first, pass.length, MXP_RUN, whole, 0, 0, postponed})

/* Runs a loop in which next may hold a block of this format from one turn to the following. */
#define POSTPONING(format, loop) \
  do { \
    MxpPostponed block = {0}, *const next = (format) >= MXP_PRECISION_HALF ? &block : NULL; \
    loop; \
    MxpStorePostponed(format, &block); \
  } while (0)

/* Takes the whole runs that follow, if the operands' precision is this one. */
#define WHOLE_RUNS(format, Body, ...) \
  if (pass.precision == (format)) POSTPONING(format, for (; first + MXP_RUN <= pass.length; first += MXP_RUN) Body(&a, format, RUN(true, next), ##__VA_ARGS__))

/* Calls MxpNameRun(&a, precision, run, ...) on each run. Of the formats that the operands can share, the first is the widest with a loop of its own. */
#define FOR_RUNS(widest, Name, ...) \
  for (int64_t first = -pass.skew; first < pass.length; first += MXP_RUN) { \
    if (first >= 0 && pass.aligned) { \
      if ((widest) == MXP_PRECISION_AUTO || pass.precision < (widest)) pass.precision = MXP_PRECISION_AUTO; \
      WHOLE_RUNS(MXP_PRECISION_AUTO, Mxp##Name##Run, ##__VA_ARGS__); \
      if ((widest) == MXP_PRECISION_DOUBLE) { \
        WHOLE_RUNS(MXP_PRECISION_DOUBLE, Mxp##Name##Run, ##__VA_ARGS__); \
      } \
      if ((widest) != MXP_PRECISION_AUTO) { \
        WHOLE_RUNS(MXP_PRECISION_SINGLE, Mxp##Name##Run, ##__VA_ARGS__); \
        WHOLE_RUNS(MXP_PRECISION_HALF, Mxp##Name##Run, ##__VA_ARGS__); \
        WHOLE_RUNS(MXP_PRECISION_BFLOAT16, Mxp##Name##Run, ##__VA_ARGS__); \
      } \
    } \
    if (first < pass.length) Name##Partly(args, first, ##__VA_ARGS__); \
  }

#define DEFINE_UPDATE(Name, widest) \
  static void Name##Partly(const Mxp##Name##Args *a, int64_t first) \
  { \
    const MxpPass pass = a->pass; \
    Mxp##Name##Run(a, MXP_PRECISION_AUTO, RUN(false, NULL)); \
  } \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    const Mxp##Name##Args a    = *args; \
    MxpPass               pass = a.pass; \
    FOR_RUNS(MXP_PRECISION_##widest, Name) \
    return 0; \
  }
MXP_UPDATE_KERNELS(DEFINE_UPDATE)

static int Scatter(const MxpQueue *queue, const MxpScatterArgs *args)
{
  const MxpScatterArgs a = *args;

#define ALL_TARGETS(format) POSTPONING(format, for (int32_t slot = 0; slot < a.count; slot++) MxpScatterRun(&a, format, a.target[slot], 0, next))
  if (a.precision == MXP_PRECISION_SINGLE) ALL_TARGETS(MXP_PRECISION_SINGLE);
  else if (a.precision == MXP_PRECISION_HALF) ALL_TARGETS(MXP_PRECISION_HALF);
  else if (a.precision == MXP_PRECISION_BFLOAT16) ALL_TARGETS(MXP_PRECISION_BFLOAT16);
  else ALL_TARGETS(MXP_PRECISION_AUTO);
  return 0;
}

static void Begin(MxpMerge merge, int columns, MxpTotal totals[])
{
  for (int c = 0; c < columns; c++) {
    MXP_FOR(lane, MXP_LANES) {
      totals[c].value[lane] = MxpNeutral(merge).value;
      totals[c].extra[lane] = MxpNeutral(merge).extra;
    }
  }
}

static void End(MxpMerge merge, int columns, const MxpTotal totals[], MxpPartial row[])
{
  for (int c = 0; c < columns; c++) {
    MxpPartial merged = MxpNeutral(merge);

    for (int lane = 0; lane < MXP_LANES; lane++) merged = MxpMergePartials(merge, merged, (MxpPartial){totals[c].value[lane], totals[c].extra[lane]});
    row[c] = merged;
  }
}

#define DEFINE_REDUCTION(Name, columns) \
  static __attribute__((noinline)) void Name##Partly(const Mxp##Name##Args *a, int64_t first, int batch, const MxpTraits traits, MxpTotal totals[]) \
  { \
    const MxpPass pass = a->reduction.pass; \
    Mxp##Name##Run(a, MXP_PRECISION_AUTO, RUN(false, NULL), batch, traits, totals); \
  } \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int *rows) \
  { \
    const Mxp##Name##Args a        = *args; \
    MxpPass               pass     = a.reduction.pass; \
    const bool            extended = a.reduction.merge == MXP_SUM_EXTENDED; \
    for (int batch = 0; batch < a.reduction.batches; batch++) { \
      MxpTotal totals[columns]; \
      Begin(a.reduction.merge, columns, totals); \
      if (extended && a.reduction.optional) FOR_RUNS(MXP_PRECISION_DOUBLE, Name, batch, ((MxpTraits){true, true}), totals) \
      else if (extended) FOR_RUNS(MXP_PRECISION_DOUBLE, Name, batch, ((MxpTraits){true, false}), totals) \
      else if (a.reduction.optional) FOR_RUNS(MXP_PRECISION_DOUBLE, Name, batch, ((MxpTraits){false, true}), totals) \
      else FOR_RUNS(MXP_PRECISION_DOUBLE, Name, batch, ((MxpTraits){false, false}), totals) \
      End(a.reduction.merge, columns, totals, a.reduction.table + (ptrdiff_t)batch * (ptrdiff_t)(columns)); \
    } \
    *rows = 1; \
    return 0; \
  }
MXP_REDUCTION_KERNELS(DEFINE_REDUCTION)

void MXP_HOST_FILL(MxpKernels *kernels)
{
  kernels->Scatter = Scatter;
  MXP_UPDATE_KERNELS(MXP_FILL_STREAM)
  MXP_REDUCTION_KERNELS(MXP_FILL_STREAM)
}
