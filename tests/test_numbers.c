/* The 16-bit formats, on every bit pattern */
#include "support.h"
#include "../src/backend/numbers.h"

/* From the definition of the format, for patterns without the sign */
static double Value(int bits, int fractionBits, int bias)
{
  const int exponent = bits >> fractionBits, fraction = bits & ((1 << fractionBits) - 1);

  return exponent ? ldexp((1 << fractionBits) + fraction, exponent - bias - fractionBits) : ldexp(fraction, 1 - bias - fractionBits);
}

static PetscErrorCode CheckFormat(MXPPrecision precision, int fractionBits, int bias)
{
  const int infinity = (2 * bias + 1) << fractionBits;

  PetscFunctionBeginUser;
  for (int bits = 0; bits < infinity; bits++) {
    const double value = Value(bits, fractionBits, bias), tie = (value + Value(bits + 1, fractionBits, bias)) / 2;

    Expect(MxpDecode16((uint16_t)bits, precision) == value && MxpDecode16((uint16_t)(bits | 0x8000), precision) == -value, "decoding %#x", bits);
    Expect(MxpEncode16(value, precision) == bits && MxpEncode16(-value, precision) == (bits | 0x8000), "encoding %#x", bits);
    Expect(MxpEncode16(tie, precision) == bits + (bits & 1), "the tie above %#x goes to even", bits);
    /* Rounding through single would move these onto the tie. */
    Expect(MxpEncode16(nextafter(tie, 0), precision) == bits && MxpEncode16(nextafter(tie, INFINITY), precision) == bits + 1, "beside the tie above %#x", bits);
  }
  Expect(isinf(MxpDecode16((uint16_t)infinity, precision)) && MxpEncode16(1e300, precision) == infinity, "infinity");
  for (int bits = infinity + 1; bits < 0x8000; bits++) Expect(isnan(MxpDecode16((uint16_t)bits, precision)), "%#x is NaN", bits);
  Expect(isnan(MxpDecode16(MxpEncode16(NAN, precision), precision)), "NaN survives");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Half(void)
{
  return CheckFormat(MXP_PRECISION_HALF, 10, 15);
}

static PetscErrorCode Bfloat16(void)
{
  return CheckFormat(MXP_PRECISION_BFLOAT16, 7, 127);
}

const TestCase TestCases[] = {CASE(Half), CASE(Bfloat16), {NULL}};
