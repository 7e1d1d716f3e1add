/* Finds the inputs, and loads each as a matrix with a right-hand side. */
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include "files.h"

static PetscErrorCode Append(Plan *plan, const char path[], PetscBool builtIn, PetscBool inFolder)
{
  PetscFunctionBeginUser;
  PetscCall(PetscRealloc((plan->inputCount + 1) * sizeof(*plan->inputs), &plan->inputs));
  plan->inputs[plan->inputCount] = (Input){NULL, builtIn, inFolder};
  PetscCall(PetscStrallocpy(path, &plan->inputs[plan->inputCount++].path));
  PetscFunctionReturn(PETSC_SUCCESS);
}

typedef enum {
  OTHER,
  MARKET,
  BINARY,
  COMPRESSED
} Format;

/* By the first bytes. The readers say what is wrong with a file that cannot be opened. */
static Format Sniff(const char path[])
{
  FILE         *file     = fopen(path, "rb");
  unsigned char head[32] = {0};

  if (!file) return OTHER;
  (void)!fread(head, 1, sizeof(head) - 1, file);
  (void)fclose(file);
  for (int at = 0; at <= 4; at += 4) {
    const unsigned long id = (unsigned long)head[at] << 24 | head[at + 1] << 16 | head[at + 2] << 8 | head[at + 3];

    if (id == MAT_FILE_CLASSID || id == VEC_FILE_CLASSID) return BINARY;
    if (id) break; /* else the upper half of a 64-bit integer */
  }
  if (!memcmp(head, "\x1F\x8B", 2) || !memcmp(head, "PK\x03\x04", 4) || !memcmp(head, "BZh", 3) || !memcmp(head, "\xFD\x37zXZ", 5)) return COMPRESSED;
  PetscCallAbort(PETSC_COMM_SELF, PetscStrtolower((char *)head));
  return strstr((char *)head, "%matrixmarket") ? MARKET : OTHER;
}

/* A file with a matrix's extension counts whatever it holds, so that a damaged one is not passed over. */
static PetscErrorCode IsMatrixFile(const char path[], PetscBool *matrix)
{
  const char *const extensions[] = {".mtx", ".mm", ".mtx.gz", ".petsc", NULL};
  char              lower[PETSC_MAX_PATH_LEN];
  PetscInt          extension;

  PetscFunctionBeginUser;
  PetscCall(PetscTestFile(path, '\0', matrix));
  if (!*matrix) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(PetscStrncpy(lower, path, sizeof(lower)));
  PetscCall(PetscStrtolower(lower));
  PetscCall(PetscStrendswithwhich(lower, extensions, &extension));

  const Format format = Sniff(path);
  *matrix             = (PetscBool)(extensions[extension] || format == MARKET || format == BINARY);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode AddFolder(Plan *plan, const char folder[])
{
  const PetscInt  before = plan->inputCount;
  struct dirent **entries;
  const int       count = scandir(folder, &entries, NULL, alphasort);
  char            path[PETSC_MAX_PATH_LEN];
  PetscBool       matrix;

  PetscFunctionBeginUser;
  PetscCheck(count >= 0, PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: %s", folder, strerror(errno));
  for (int i = 0; i < count; i++) {
    PetscCall(PetscSNPrintf(path, sizeof(path), "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", entries[i]->d_name));
    PetscCall(IsMatrixFile(path, &matrix));
    if (matrix && entries[i]->d_name[0] != '.') PetscCall(Append(plan, path, PETSC_FALSE, PETSC_TRUE));
    free(entries[i]);
  }
  free(entries);
  PetscCheck(plan->inputCount > before, PETSC_COMM_SELF, PETSC_ERR_USER_INPUT, "%s has no Matrix Market or PETSc binary files", folder);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode InputAdd(Plan *plan, const char path[], PetscBool builtIn)
{
  struct stat status = {0};
  PetscReal   rows;

  PetscFunctionBeginUser;
  if (builtIn) PetscCall(ProblemGetFullRows(path, &rows));
  else PetscCheck(!stat(path, &status), PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: %s", path, strerror(errno));
  if (S_ISDIR(status.st_mode)) PetscCall(AddFolder(plan, path));
  else PetscCall(Append(plan, path, builtIn, PETSC_FALSE));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Identify(const char path[], Format *format)
{
  struct stat status;

  PetscFunctionBeginUser;
  PetscCheck(!stat(path, &status), PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: %s", path, strerror(errno));
  PetscCheck(S_ISREG(status.st_mode), PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: this is not a regular file", path);
  *format = Sniff(path);
  PetscCheck(*format != COMPRESSED, PETSC_COMM_SELF, PETSC_ERR_SUP, "%s: the file is compressed; unpack it first", path);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LoadMatrix(const Plan *plan, const Input *input, System *system, Failure *failure)
{
  Format    format = OTHER;
  PetscReal full;

  PetscFunctionBeginUser;
  if (input->builtIn) {
    PetscCall(ProblemGetFullRows(input->path, &full));
    Attempt(ProblemCreate(PETSC_COMM_WORLD, input->path, plan->rows > 0 ? plan->rows / full : 1, &system->A), failure);
    PetscFunctionReturn(PETSC_SUCCESS);
  }
  Attempt(Identify(input->path, &format), failure);
  if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
  if (format == BINARY) PetscCall(BinaryReadMatrix(input->path, &system->A, &system->b, failure));
  else PetscCall(MarketReadMatrix(input->path, &system->A, failure));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode LoadRightHandSide(const Plan *plan, System *system, Failure *failure)
{
  Format format = OTHER;
  Vec    x;

  PetscFunctionBeginUser;
  system->rhs = plan->rhs[0] ? plan->rhs : system->b ? "from the same file" : "random";
  if (system->b && !plan->rhs[0]) PetscFunctionReturn(PETSC_SUCCESS);
  if (!system->b) PetscCall(MatCreateVecs(system->A, NULL, &system->b));
  if (!strcmp(system->rhs, "random")) PetscCall(ProblemFill(system->b, 0));
  else if (!strcmp(system->rhs, "ones")) PetscCall(VecSet(system->b, 1));
  else if (!strcmp(system->rhs, "product")) {
    PetscCall(MatCreateVecs(system->A, &x, NULL));
    PetscCall(ProblemFill(x, 0));
    PetscCall(MatMult(system->A, x, system->b));
    PetscCall(VecDestroy(&x));
  } else {
    Attempt(Identify(plan->rhs, &format), failure);
    if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
    if (format == BINARY) PetscCall(BinaryReadVector(plan->rhs, system->b, failure));
    else PetscCall(MarketReadVector(plan->rhs, system->b, failure));
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Without the folder that all files share */
static const char *ShortName(const Plan *plan, const Input *input)
{
  size_t shared = input->builtIn ? 0 : strlen(input->path);

  for (const Input *other = plan->inputs; other < plan->inputs + plan->inputCount; other++) {
    while (shared && !other->builtIn && (input->path[shared - 1] != '/' || strncmp(input->path, other->path, shared) != 0)) shared--;
  }
  return input->path + (shared > 1 ? shared : 0);
}

PetscErrorCode SystemLoad(const Plan *plan, const Input *input, System *system, Failure *failure)
{
  MatInfo info;

  PetscFunctionBeginUser;
  *system = (System){ShortName(plan, input)};
  PetscCall(LoadMatrix(plan, input, system, failure));
  if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatGetSize(system->A, &system->rows, &system->columns));
  PetscCall(MatGetInfo(system->A, MAT_GLOBAL_SUM, &info));
  system->entries = info.nz_used;
  PetscCall(LoadRightHandSide(plan, system, failure));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode SystemDestroy(System *system)
{
  PetscFunctionBeginUser;
  PetscCall(MatDestroy(&system->A));
  PetscCall(VecDestroy(&system->b));
  PetscFunctionReturn(PETSC_SUCCESS);
}
