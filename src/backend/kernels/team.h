/* On a GPU, a power of two of adjacent threads may share a piece of work. Their whole warp must reduce together. On the host a team has one member. */
#pragma once

#include "../portable.h"

MXP_INLINE double MxpTeamSum(double value, int team)
{
#if MXP_GPU
  for (int by = team / 2; by; by /= 2) value += GPU_SHUFFLE_XOR(value, by);
#endif
  return value;
}

MXP_INLINE int32_t MxpTeamMin(int32_t value, int team)
{
#if MXP_GPU
  for (int by = team / 2; by; by /= 2) value = min(value, GPU_SHUFFLE_XOR(value, by));
#endif
  return value;
}

/* Whether any thread of a whole warp says so */
MXP_INLINE bool MxpWarpAny(bool vote)
{
#if MXP_GPU
  return GPU_BALLOT(vote) != 0;
#else
  return vote;
#endif
}

/* After this, the threads of a whole warp see what each of them wrote before. */
MXP_INLINE void MxpWarpMeet(void)
{
#if MXP_GPU
  GPU_MEET();
#endif
}
