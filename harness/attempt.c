/* Catches PETSc's errors, and makes all ranks agree on them. */
#include "harness.h"

static MPI_Comm  comm; /* our own, as other ranks may still be inside the call */
static PetscReal patience = 30;
static char      caught[MAX_TEXT];

PetscErrorCode AttemptInitialize(void)
{
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_dup(PETSC_COMM_WORLD, &comm));
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-patience", &patience, NULL));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AttemptFinalize(void)
{
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_free(&comm));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Catch(MPI_Comm raised, int line, const char *function, const char *file, PetscErrorCode code, PetscErrorType type, const char *text,
                            void *context)
{
  if (type != PETSC_ERROR_INITIAL) return code;
  (void)snprintf(caught, sizeof(caught), "%s", text ? text : "");
  for (char *c = caught; (c = strchr(c, '\n'));) *c = ' ';
  return code;
}

PetscErrorCode AttemptBegin(void)
{
  caught[0] = 0;
  return PetscPushErrorHandler(Catch, NULL);
}

/* The others may be waiting for this rank inside the call that it has left. Then only an abort ends the run. */
static PetscErrorCode WaitOrAbort(MPI_Request *request, const Failure *failure)
{
  const double start = MPI_Wtime();
  int          done  = 0;

  PetscFunctionBeginUser;
  while (!done && MPI_Wtime() - start < patience) PetscCallMPI(MPI_Test(request, &done, MPI_STATUS_IGNORE));
  if (!done) {
    PetscCall(PetscFPrintf(PETSC_COMM_SELF, PETSC_STDERR, "mxpcheck: rank %d failed, and the others have not returned in %.0f s (-patience): %s\n",
                           PetscGlobalRank, (double)patience, failure->text));
    PetscCallMPI(MPI_Abort(PETSC_COMM_WORLD, failure->code));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode AttemptEnd(PetscErrorCode code, Failure *failure)
{
  static int         first; /* these outlive an error return, which leaves the reduction pending */
  static MPI_Request request;

  PetscFunctionBeginUser;
  PetscCall(PetscPopErrorHandler());
  *failure = (Failure){code};
  if (code) PetscCall(PetscStrncpy(failure->text, caught, sizeof(failure->text)));
  first = code ? PetscGlobalRank : INT_MAX;
  PetscCallMPI(MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm, &request));
  if (code) PetscCall(WaitOrAbort(&request, failure));
  PetscCallMPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (first != INT_MAX) PetscCallMPI(MPI_Bcast(failure, sizeof(*failure), MPI_BYTE, first, comm));
  PetscFunctionReturn(PETSC_SUCCESS);
}
