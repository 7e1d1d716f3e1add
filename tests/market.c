#include "market.h"
#include "../harness/files.h"

PetscErrorCode TestReadMarket(const char path[], Mat *A)
{
  Failure failure = {0};

  PetscFunctionBeginUser;
  PetscCall(AttemptInitialize());
  PetscCall(MarketReadMatrix(path, A, &failure));
  PetscCall(AttemptFinalize());
  PetscCheck(!failure.code, PETSC_COMM_WORLD, failure.code, "%s: %s", path, failure.text);
  PetscFunctionReturn(PETSC_SUCCESS);
}
