/* The host's kernels are compiled once for each instruction set. Each works on a copy of its arguments, which the compiler knows that no store can change. */
#pragma once

#include "../backend.h"

typedef void MxpFillKernels(MxpKernels *kernels);

/* Runs a statement on each group g of a vector, whole or not. */
#define FOR_GROUPS(length, statement) \
  do { \
    int64_t first = 0; \
    for (; first + MXP_GROUP_SPAN <= (length); first += MXP_GROUP_SPAN) { \
      const MxpGroup g = {first, length, true}; \
      statement; \
    } \
    const MxpGroup g = {first, length, false}; \
    if (first < (length)) statement; \
  } while (0)
