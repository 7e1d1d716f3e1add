#pragma once

/*E
  MXPPrecision - A storage format for numbers

  Values:
+ `MXP_PRECISION_AUTO`     - whichever format gives the answer soonest
. `MXP_PRECISION_DOUBLE`   - IEEE binary64
. `MXP_PRECISION_SINGLE`   - IEEE binary32
. `MXP_PRECISION_HALF`     - IEEE binary16
- `MXP_PRECISION_BFLOAT16` - binary32 with 8 significant bits

  Level: beginner

.seealso: `MatMXPSetPrecision()`, `VecMXPSetPrecision()`, `KSPMXPSetPrecision()`
E*/
typedef enum {
  MXP_PRECISION_AUTO,
  MXP_PRECISION_DOUBLE,
  MXP_PRECISION_SINGLE,
  MXP_PRECISION_HALF,
  MXP_PRECISION_BFLOAT16
} MXPPrecision;

/* So many adjacent reals of a vector in half or bfloat16 share a power of two. */
#define MXP_SCALE_BLOCK 32
