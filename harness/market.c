/* Reads Matrix Market files. Every rank reads the whole file and keeps its own rows, so memory grows only with what the file really holds. */
#include <ctype.h>
#include <errno.h>
#include "files.h"

#define MAX_LINE  1024 /* as in the format's definition; comments may be longer */
#define MAX_WORDS 6

typedef enum {
  REAL,
  DOUBLE,
  INTEGER,
  PAIR,
  PATTERN
} Field;

typedef enum {
  GENERAL,
  SYMMETRIC,
  HERMITIAN,
  SKEW
} Symmetry;

typedef struct {
  const char *path;
  FILE       *file;
  long long   line;
  char        text[MAX_LINE + 1], *word[MAX_WORDS];
  int         words; /* 0 at the end of the file */

  PetscInt  vector, dense, field, symmetry;
  long long rows, columns, entries;
  int       triangle; /* the sign of row - column, in the entries off the diagonal so far */

  PetscInt     first, end; /* this rank's rows */
  PetscCount   kept, capacity;
  PetscInt    *i, *j;
  PetscScalar *value;
} Market;

#define Require(m, condition, format, ...) PetscCheck(condition, PETSC_COMM_SELF, DAMAGED, "%s:%lld: " format, (m)->path, (m)->line, __VA_ARGS__)

/* Lines end in LF, CRLF or CR. Text from a % on is dropped, if comments are. */
static PetscErrorCode ReadLine(Market *m, PetscBool comments, PetscBool *ended)
{
  size_t    length   = 0;
  PetscBool dropping = PETSC_FALSE;
  int       c        = getc_unlocked(m->file);

  PetscFunctionBeginUser;
  *ended = (PetscBool)(c == EOF);
  m->line += !*ended || !m->line;
  for (; c != EOF && c != '\n' && c != '\r'; c = getc_unlocked(m->file)) {
    if (comments && c == '%') dropping = PETSC_TRUE;
    if (dropping) continue;
    Require(m, c && length < MAX_LINE, "%s", c ? "the line is too long" : "there is a zero byte; the file must be ASCII or UTF-8 text");
    m->text[length++] = (char)c;
  }
  if (c == '\r' && (c = getc_unlocked(m->file)) != '\n') (void)ungetc(c, m->file);
  Require(m, !ferror(m->file), "%s", strerror(errno));
  m->text[length] = 0;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* The next line that has any */
static PetscErrorCode ReadWords(Market *m, PetscBool comments)
{
  const char mark[] = "\xEF\xBB\xBF", blanks[] = " \t\f\v\xC2\xA0\x1A"; /* with the no-break space, and DOS's end of file */
  PetscBool  ended = PETSC_FALSE;

  PetscFunctionBeginUser;
  for (m->words = 0; !m->words && !ended;) {
    char *rest;

    PetscCall(ReadLine(m, comments, &ended));
    char *start = m->text + (m->line == 1 && !strncmp(m->text, mark, strlen(mark)) ? strlen(mark) : 0);
    for (char *word = strtok_r(start, blanks, &rest); word; word = strtok_r(NULL, blanks, &rest)) {
      if (m->words < MAX_WORDS) m->word[m->words] = word;
      m->words++;
    }
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ParseChoice(const Market *m, int place, const char what[], PetscInt count, const char *const choices[], PetscInt *choice)
{
  PetscBool found;

  PetscFunctionBeginUser;
  PetscCall(PetscEListFind(count, choices, m->word[place], choice, &found));
  Require(m, found, "\"%.40s\" is not a Matrix Market %s", m->word[place], what);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ParseInteger(const Market *m, int place, const char what[], long long least, long long most, long long *number)
{
  char *end;

  PetscFunctionBeginUser;
  errno   = 0;
  *number = strtoll(m->word[place], &end, 10);
  Require(m, !*end, "the %s is \"%.40s\", which is not a whole number", what, m->word[place]);
  Require(m, !errno && *number >= least && *number <= most, "the %s is %.40s, and must be from %lld to %lld", what, m->word[place], least, most);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ParseValue(const Market *m, int place, double *value)
{
  const char *word = m->word[place];
  char       *end, spelled[MAX_LINE + 2];

  PetscFunctionBeginUser;
  *value = strtod(word, &end);

  /* Fortran writes 1.5D+02, and drops the letter from an exponent of three digits. */
  const PetscBool letter = (PetscBool)(tolower((unsigned char)*end) == 'd');
  if (end != word && (letter || ((*end == '+' || *end == '-') && strlen(end) == 4 && strchr(word, '.')))) {
    PetscCall(PetscSNPrintf(spelled, sizeof(spelled), "%.*se%s", (int)(end - word), word, end + letter));
    *value = strtod(spelled, &end);
  }
  Require(m, !*end, "the value \"%.40s\" is not a number", word);
  Require(m, isfinite(*value), "the value %.40s is not finite in fp64", word);
  Require(m, m->field != INTEGER || *value == trunc(*value), "the value is %.40s, but the first line says integer", word);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadBanner(Market *m)
{
  const char *const objects[] = {"matrix", "vector"}, *const formats[] = {"coordinate", "array"};
  const char *const fields[]     = {"real", "double", "integer", "complex", "pattern"};
  const char *const symmetries[] = {"general", "symmetric", "hermitian", "skew-symmetric"};
  PetscBool         banner       = PETSC_FALSE;

  PetscFunctionBeginUser;
  PetscCall(ReadWords(m, PETSC_FALSE));
  Require(m, m->words, "%s", "the file is empty");
  PetscCall(PetscStrcasecmp(m->word[0] + strspn(m->word[0], "%"), "MatrixMarket", &banner));
  Require(m, banner, "%s", "this is neither a PETSc binary file nor a Matrix Market file, which begins with %%MatrixMarket");
  Require(m, m->words == 5, "%s", "the first line must have five words, as in \"%%MatrixMarket matrix coordinate real general\"");
  PetscCall(ParseChoice(m, 1, "object (matrix or vector)", PETSC_STATIC_ARRAY_LENGTH(objects), objects, &m->vector));
  PetscCall(ParseChoice(m, 2, "format (coordinate or array)", PETSC_STATIC_ARRAY_LENGTH(formats), formats, &m->dense));
  PetscCall(ParseChoice(m, 3, "field (real, integer, complex or pattern)", PETSC_STATIC_ARRAY_LENGTH(fields), fields, &m->field));
  PetscCall(ParseChoice(m, 4, "symmetry (general, symmetric, skew-symmetric or hermitian)", PETSC_STATIC_ARRAY_LENGTH(symmetries), symmetries, &m->symmetry));
  Require(m, !m->dense || m->field != PATTERN, "%s", "an array cannot be a pattern");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadSizes(Market *m)
{
  const int       sizes = m->vector ? 1 : 2, words = sizes + !m->dense;
  const long long most = PETSC_INT_MAX - 1;

  PetscFunctionBeginUser;
  PetscCall(ReadWords(m, PETSC_TRUE));
  Require(m, m->words, "%s", "the file ends before the line of sizes");
  Require(m, m->words == words, "the line of sizes has %d words, and needs %d", m->words, words);
  m->columns = 1;
  PetscCall(ParseInteger(m, 0, "number of rows", 1, most, &m->rows));
  if (!m->vector) PetscCall(ParseInteger(m, 1, "number of columns", 1, most, &m->columns));
  Require(m, m->symmetry == GENERAL || m->rows == m->columns, "the matrix is %lld by %lld, and its symmetry needs it square", m->rows, m->columns);
  if (m->dense) {
    Require(m, m->rows < LLONG_MAX / 2 / m->columns, "an array of %lld by %lld is too large", m->rows, m->columns);
    m->entries = m->symmetry == GENERAL ? m->rows * m->columns : m->rows * (m->rows + (m->symmetry == SKEW ? -1 : 1)) / 2;
  } else PetscCall(ParseInteger(m, sizes, "number of entries", 0, LLONG_MAX, &m->entries));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Keep(Market *m, long long row, long long column, PetscScalar value)
{
  PetscFunctionBeginUser;
  if (row < m->first || row >= m->end) PetscFunctionReturn(PETSC_SUCCESS);
  if (m->kept == m->capacity) {
    m->capacity = 2 * m->capacity + 1024;
    PetscCall(PetscRealloc(m->capacity * sizeof(*m->i), &m->i));
    PetscCall(PetscRealloc(m->capacity * sizeof(*m->j), &m->j));
    PetscCall(PetscRealloc(m->capacity * sizeof(*m->value), &m->value));
  }
  m->i[m->kept]       = (PetscInt)row;
  m->j[m->kept]       = (PetscInt)column;
  m->value[m->kept++] = value;
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* With its mirror image. The row and column count from 1. */
static PetscErrorCode Place(Market *m, long long row, long long column, PetscScalar value)
{
  const int triangle = (row > column) - (row < column);

  PetscFunctionBeginUser;
  PetscCall(Keep(m, row - 1, column - 1, value));
  Require(m, m->symmetry != SKEW || triangle || value == 0, "a skew-symmetric matrix cannot have %g on its diagonal",
          PetscRealPart(value) != 0 ? PetscRealPart(value) : PetscImaginaryPart(value));
  Require(m, m->symmetry != HERMITIAN || triangle || value == PetscConj(value), "%s", "the diagonal of a Hermitian matrix must be real");
  if (m->symmetry == GENERAL || !triangle) PetscFunctionReturn(PETSC_SUCCESS);
  Require(m, m->triangle != -triangle, "%s", "there are entries on both sides of the diagonal. List one triangle, or say general in the first line");
  m->triangle = triangle;
  PetscCall(Keep(m, column - 1, row - 1, m->symmetry == SKEW ? -value : m->symmetry == HERMITIAN ? PetscConj(value) : value));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode ReadEntries(Market *m)
{
  const int indices = m->dense ? 0 : m->vector ? 1 : 2, words = indices + (m->field == PAIR) + (m->field != PATTERN);
  long long row = m->symmetry == SKEW, column = 1;

  PetscFunctionBeginUser;
  for (long long entry = 0; entry < m->entries; entry++) {
    union {
      double      part[2];
      PetscScalar scalar;
    } value = {{1, 0}};

    PetscCall(ReadWords(m, PETSC_TRUE));
    Require(m, m->words, "the file ends after %lld of its %lld entries", entry, m->entries);
    Require(m, m->words == words, "the entry has %d words, and needs %d", m->words, words);
    if (m->dense && ++row > m->rows) {
      column++;
      row = m->symmetry == GENERAL ? 1 : column + (m->symmetry == SKEW);
    }
    if (indices > 0) PetscCall(ParseInteger(m, 0, "row", 1, m->rows, &row));
    if (indices > 1) PetscCall(ParseInteger(m, 1, "column", 1, m->columns, &column));
    if (m->field != PATTERN) PetscCall(ParseValue(m, indices, &value.part[0]));
    if (m->field == PAIR) PetscCall(ParseValue(m, indices + 1, &value.part[1]));
    PetscCheck(PetscDefined(USE_COMPLEX) || value.part[1] == 0, PETSC_COMM_SELF, PETSC_ERR_SUP, "%s:%lld: " COMPLEX, m->path, m->line);
    PetscCall(Place(m, row, column, value.scalar));
  }
  PetscCall(ReadWords(m, PETSC_TRUE));
  Require(m, !m->words, "there are more entries than the %lld that the line of sizes announces", m->entries);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* b is the vector to be filled, or NULL for a matrix. */
static PetscErrorCode ReadHeader(Market *m, Vec b)
{
  PetscInt rows;

  PetscFunctionBeginUser;
  m->file = fopen(m->path, "rb");
  PetscCheck(m->file, PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "%s: %s", m->path, strerror(errno));
  PetscCall(ReadBanner(m));
  PetscCall(ReadSizes(m));
  if (b) {
    PetscCall(VecGetSize(b, &rows));
    Require(m, m->columns == 1, "a right-hand side has one column, not %lld", m->columns);
    Require(m, m->rows == rows, WRONG_SHAPE, m->rows, (long long)rows);
  } else Require(m, IsPlausibleSize(m->rows, m->columns, m->entries), EMPTY_ROWS, m->rows, m->columns, m->entries);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Read(Market *m, Vec b, Failure *failure)
{
  PetscLayout layout;

  PetscFunctionBeginUser;
  Attempt(ReadHeader(m, b), failure);
  if (failure->code) PetscFunctionReturn(PETSC_SUCCESS);
  if (b) PetscCall(VecGetOwnershipRange(b, &m->first, &m->end));
  else {
    PetscCall(PetscLayoutCreateFromSizes(PETSC_COMM_WORLD, PETSC_DECIDE, (PetscInt)m->rows, 1, &layout));
    PetscCall(PetscLayoutGetRange(layout, &m->first, &m->end));
    PetscCall(PetscLayoutDestroy(&layout));
  }
  Attempt(ReadEntries(m), failure);
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Close(Market *m)
{
  PetscFunctionBeginUser;
  if (m->file) (void)fclose(m->file);
  PetscCall(PetscFree(m->i));
  PetscCall(PetscFree(m->j));
  PetscCall(PetscFree(m->value));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MarketReadMatrix(const char path[], Mat *A, Failure *failure)
{
  Market m = {path};

  PetscFunctionBeginUser;
  PetscCall(Read(&m, NULL, failure));
  if (!failure->code) {
    PetscCall(MatCreate(PETSC_COMM_WORLD, A));
    PetscCall(MatSetSizes(*A, m.end - m.first, PETSC_DECIDE, (PetscInt)m.rows, (PetscInt)m.columns));
    PetscCall(MatSetType(*A, MATAIJ));
    PetscCall(MatSetPreallocationCOO(*A, m.kept, m.i, m.j));
    PetscCall(MatSetValuesCOO(*A, m.value, INSERT_VALUES));
  }
  PetscCall(Close(&m));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MarketReadVector(const char path[], Vec b, Failure *failure)
{
  Market m = {path};

  PetscFunctionBeginUser;
  PetscCall(Read(&m, b, failure));
  if (!failure->code) {
    PetscCall(VecSetPreallocationCOO(b, m.kept, m.i));
    PetscCall(VecSetValuesCOO(b, m.value, INSERT_VALUES));
  }
  PetscCall(Close(&m));
  PetscFunctionReturn(PETSC_SUCCESS);
}
