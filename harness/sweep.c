/* Concludes from a sweep how many bits each problem needs. */
#include "harness.h"

#define FEW_MORE 1.15 /* times stock's iterations */

/* The rows from first to end are one comparison's, in rising bits. A number of bits is enough only if all larger ones are too. */
static PetscErrorCode Conclude(const Row *stock, const Row *first, const Row *end)
{
  const Row *narrow = end, *quick = end;
  PetscInt   steps = 0;

  PetscFunctionBeginUser;
  for (const Row *row = first; row < end; row++) steps += row->outcome.info.narrowIterations + row->outcome.info.escalations;
  while (narrow > first && narrow[-1].verdict == VERDICT_OK && narrow[-1].outcome.info.narrowIterations && !narrow[-1].outcome.info.escalations) narrow--;
  while (quick > narrow && (double)quick[-1].outcome.iterations <= FEW_MORE * (double)stock->outcome.iterations) quick--;

  Say("  %s, %s with %s: ", stock->matrix, stock->method, stock->pc);
  if (!IsSolved(stock->verdict)) Say("no conclusion, as stock does not solve it.\n");
  else if (!steps) Say("no conclusion, as nothing ran narrow: %s.\n", first->outcome.info.why ? first->outcome.info.why : first->outcome.failure.text);
  else if (narrow == end) Say("needs more than %s.\n", end[-1].variant->name);
  else {
    const PetscInt bits = quick < end ? quick->variant->bits : 0;

    Say("converges without widening from %s%s", narrow->variant->name, narrow == first ? ", the fewest tried" : "");
    if (!bits) Say(", but even %s take over %g times stock's iterations.\n", end[-1].variant->name, FEW_MORE);
    else {
      Say(", and within %g times stock's iterations from %s, which %s.\n", FEW_MORE, quick->variant->name,
          bits <= 7    ? "bfloat16 and half have"
          : bits <= 10 ? "half has"
                       : "single has");
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SweepPrint(const Report *report)
{
  const Row *last   = report->rows + report->count;
  PetscBool  titled = PETSC_FALSE;

  PetscFunctionBeginUser;
  for (const Row *stock = report->rows, *end; stock < last; stock = end) {
    const Row *first = stock + 1;

    for (end = first; end < last && end->variant; end++) first += !end->variant->bits;
    if (first == end) continue;
    if (!titled) Say("\nMantissa bits that the operator needs\n");
    titled = PETSC_TRUE;
    PetscCall(Conclude(stock, first, end));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}
