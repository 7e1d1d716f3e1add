/* The table of everything that a backend does. Nothing here or below includes a PETSc header. */
#pragma once

#include "kernels/aggregate.h"
#include "kernels/arrange.h"
#include "kernels/band.h"
#include "kernels/basis.h"
#include "kernels/bcgs.h"
#include "kernels/cg.h"
#include "kernels/factor.h"
#include "kernels/indices.h"
#include "kernels/pcg.h"
#include "kernels/precondition.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"
#include "kernels/scatter.h"
#include "kernels/slices.h"
#include "kernels/spgemm.h"
#include "kernels/tentative.h"
#include "kernels/transpose.h"
#include "kernels/values.h"
#include "kernels/vector.h"

/* Kernels that call MxpNameItem() once for each of count items */
#define MXP_PACK_KERNELS(X)   X(FindDiagonals) X(Arrange) X(FindRuns) X(PackIndices) X(PackHeads) X(PackUsualBand) X(PackUsual) X(PackValues)
#define MXP_FACTOR_KERNELS(X) X(FillSlots) X(SurveyFactors) X(Eliminate) X(PackFactors) X(CheckFactors)
#define MXP_SPARSE_KERNELS(X) X(Scan) X(ListRows) X(Transpose) X(MergeRows) X(SumTerms) X(CutBlocks)
#define MXP_GAMG_KERNELS(X)   X(InvertRoots) X(WeighNodes) X(LinkNodes) X(SurveyKeys) X(ElectRoots) X(LabelNodes) X(SpreadModes) X(Orthonormalize)
#define MXP_ITEM_KERNELS(X)   X(GetDiagonal) X(Gather) X(Noise) MXP_PACK_KERNELS(X) MXP_FACTOR_KERNELS(X) MXP_SPARSE_KERNELS(X) MXP_GAMG_KERNELS(X)

/* Kernels that stream through vectors: name, number of sums, whether a maximum follows them, and whether its precision can have 16 bits */
#define MXP_VECTOR_KERNELS(X) X(Combine, 0, 0, 0) X(Measure, 3, 1, 0)
#define MXP_CG_KERNELS(X)     X(CGDirection, 0, 0, 0) X(CGUpdate, 3, 0, 0) X(CGComponent, 1, 0, 0) X(CGAdvance, 0, 0, 0) X(CGReplace, 2, 0, 0)
#define MXP_GMRES_KERNELS(X)  X(Project, MXP_SUMS, 0, 1) X(Extend, 1, 0, 1)
#define MXP_BCGS_KERNELS(X)   X(BCGSHalf, 0, 0, 0) X(BCGSDots, MXP_BCGS_SUMS, 0, 0) X(BCGSStep, 0, 0, 0) X(BCGSReplace, MXP_PARTS + 1, 0, 0)
#define MXP_PC_KERNELS(X)     X(Jacobi, 0, 0, 0) X(PCGDots, 2, 0, 0) X(PCGUpdate, 1, 0, 0)
#define MXP_STREAM_KERNELS(X) MXP_VECTOR_KERNELS(X) MXP_PC_KERNELS(X) MXP_CG_KERNELS(X) MXP_GMRES_KERNELS(X) MXP_BCGS_KERNELS(X)

/* The kernels of the Vec interface. An update names the widest format that has code of its own, and a reduction the columns of a batch. */
#define MXP_UPDATE_KERNELS(X)    X(Fill, SINGLE) X(Linear, SINGLE) X(Binary, SINGLE) X(Unary, SINGLE) X(Swap, SINGLE) X(Stride, AUTO)
#define MXP_REDUCTION_KERNELS(X) X(Dot, MXP_PARTS) X(DotPair, 2 * MXP_PARTS) X(Dots, MXP_BATCH *MXP_PARTS) X(Sum, MXP_PARTS) X(Maximum, 1)

/* Work is done in the order in which it is queued. Only wait() says that it has been. */
typedef struct {
  void *stream; /* the caller may change it between calls */
  int   height; /* rows in a slice */
  int   processors;
  void *scratch; /* for reductions */
} MxpQueue;

/* Functions return 0 or a code for describe(). */
typedef struct {
  int (*count)(int *devices);
  int (*open)(MxpQueue *queue, int device);
  int (*close)(MxpQueue *queue);
  const char *(*describe)(int code);
  int (*allocate)(void **data, size_t bytes, bool pinned); /* pinned: host memory that kernels and copies can use directly */
  int (*release)(void *data, bool pinned);
  int (*copy)(const MxpQueue *queue, void *to, const void *from, size_t bytes); /* in any direction; host memory that is not pinned may be reused on return */
  int (*lock)(const void *host, size_t bytes, bool locked);                     /* pins memory that is already allocated, or unpins it; NULL on the host */
  int (*zero)(const MxpQueue *queue, void *data, size_t bytes);
  int (*wait)(const MxpQueue *queue);
} MxpRuntime;

typedef struct {
#define MXP_DECLARE_ITEM(Name)           int (*Name)(const MxpQueue *queue, const Mxp##Name##Args *args, int64_t count);
#define MXP_DECLARE_STREAM(Name, ...)    int (*Name)(const MxpQueue *queue, const Mxp##Name##Args *args);
#define MXP_DECLARE_REDUCTION(Name, ...) int (*Name)(const MxpQueue *queue, const Mxp##Name##Args *args, int *rows);
  int (*Product)(const MxpQueue *queue, const MxpProductArgs *args);
  int (*Sweep)(const MxpQueue *queue, const MxpSweepArgs *args);
  int (*Scatter)(const MxpQueue *queue, const MxpScatterArgs *args);
  MXP_ITEM_KERNELS(MXP_DECLARE_ITEM)
  MXP_STREAM_KERNELS(MXP_DECLARE_STREAM)
  MXP_UPDATE_KERNELS(MXP_DECLARE_STREAM)
  MXP_REDUCTION_KERNELS(MXP_DECLARE_REDUCTION)
} MxpKernels;

/* A backend defines a function of each kernel's name, and puts it in a table named kernels with this. */
#define MXP_FILL_ITEM(Name)        kernels->Name = Name;
#define MXP_FILL_STREAM(Name, ...) kernels->Name = Name;

typedef struct {
  MxpRuntime runtime;
  MxpKernels kernels;
} MxpBackend;

#if defined(__cplusplus)
extern "C" {
#endif
void MxpBackendHost(MxpBackend *backend, int bits);
void MxpBackendCUDA(MxpBackend *backend);
void MxpBackendHIP(MxpBackend *backend);
#if defined(__cplusplus)
}
#endif
