/* The loops of the Vec interface on the host. MXP_HOST_FILL names their entry point. */
#include "host.h"

#define RUN(whole) ((MxpRun){first, pass.length, 0, MXP_RUN, whole})

/* Takes the whole runs that follow, if the operands' precision is this one. */
#define WHOLE_RUNS(format, Body, ...) \
  for (; pass.precision == (format) && first + MXP_RUN <= pass.length; first += MXP_RUN) Body(&a, format, RUN(true), ##__VA_ARGS__)

/* Calls Body(&a, precision, run, ...) on each run. Of the formats that the operands can share, the first is the widest with a loop of its own. */
#define FOR_RUNS(widest, Body, ...) \
  for (int64_t first = -pass.skew; first < pass.length; first += MXP_RUN) { \
    if (first >= 0 && pass.aligned) { \
      if ((widest) == MXP_PRECISION_AUTO || pass.precision < (widest)) pass.precision = MXP_PRECISION_AUTO; \
      WHOLE_RUNS(MXP_PRECISION_AUTO, Body, ##__VA_ARGS__); \
      WHOLE_RUNS(MXP_PRECISION_DOUBLE, Body, ##__VA_ARGS__); \
      WHOLE_RUNS(MXP_PRECISION_SINGLE, Body, ##__VA_ARGS__); \
      WHOLE_RUNS(MXP_PRECISION_HALF, Body, ##__VA_ARGS__); \
      WHOLE_RUNS(MXP_PRECISION_BFLOAT16, Body, ##__VA_ARGS__); \
    } \
    if (first < pass.length) Body(&a, MXP_PRECISION_AUTO, RUN(false), ##__VA_ARGS__); \
  }

#define DEFINE_UPDATE(Name, widest) \
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args) \
  { \
    const Mxp##Name##Args a    = *args; \
    MxpPass               pass = a.pass; \
    FOR_RUNS(MXP_PRECISION_##widest, Mxp##Name##Run) \
    return 0; \
  }
MXP_UPDATE_KERNELS(DEFINE_UPDATE)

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
  static int Name(const MxpQueue *queue, const Mxp##Name##Args *args, int *rows) \
  { \
    const Mxp##Name##Args a    = *args; \
    MxpPass               pass = a.reduction.pass; \
    for (int batch = 0; batch < a.reduction.batches; batch++) { \
      MxpTotal totals[columns]; \
      Begin(a.reduction.merge, columns, totals); \
      FOR_RUNS(MXP_PRECISION_DOUBLE, Mxp##Name##Run, batch, totals) \
      End(a.reduction.merge, columns, totals, a.reduction.table + (ptrdiff_t)batch * (ptrdiff_t)(columns)); \
    } \
    *rows = 1; \
    return 0; \
  }
MXP_REDUCTION_KERNELS(DEFINE_REDUCTION)

void MXP_HOST_FILL(MxpKernels *kernels)
{
  MXP_UPDATE_KERNELS(MXP_FILL_STREAM)
  MXP_REDUCTION_KERNELS(MXP_FILL_STREAM)
}
