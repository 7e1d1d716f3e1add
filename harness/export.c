/* The CSV and JSON files, which the first rank writes a row at a time. Write errors show when they are closed. */
#include <errno.h>
#include "harness.h"

#define HISTORY_POINTS 500

#define Write(file, ...) (void)fprintf(file, __VA_ARGS__)

/* Text if it has any, and otherwise a number */
typedef struct {
  const char *name, *text;
  double      number;
} Field;

static PetscErrorCode Open(const char path[], FILE **file)
{
  PetscFunctionBeginUser;
  if (!path[0] || PetscGlobalRank) PetscFunctionReturn(PETSC_SUCCESS);
  *file = fopen(path, "w");
  PetscCheck(*file, PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "Cannot write %s: %s", path, strerror(errno));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ExportBegin(const Plan *plan, Report *report)
{
  PetscFunctionBeginUser;
  PetscCall(Open(plan->csv, &report->csv));
  PetscCall(Open(plan->json, &report->json));
  if (report->json) Write(report->json, "[");
  PetscFunctionReturn(PETSC_SUCCESS);
}

static void WriteValue(FILE *file, PetscBool json, const Field *field)
{
  if (!field->text) {
    if (isfinite(field->number)) Write(file, "%.12g", field->number);
    else if (json) Write(file, "null");
    return;
  }
  Write(file, "\"");
  for (const unsigned char *c = (const unsigned char *)field->text; *c; c++) {
    if (json && (*c == '"' || *c == '\\' || *c < ' ')) Write(file, "\\u%04x", *c);
    else Write(file, *c == '"' ? "%c\"" : "%c", *c);
  }
  Write(file, "\"");
}

static void WriteCSV(FILE *file, PetscBool first, size_t count, const Field fields[])
{
  for (size_t i = 0; i < count && first; i++) Write(file, "%s%s", fields[i].name, i + 1 < count ? "," : "\n");
  for (size_t i = 0; i < count; i++) {
    WriteValue(file, PETSC_FALSE, &fields[i]);
    Write(file, i + 1 < count ? "," : "\n");
  }
  (void)fflush(file);
}

/* Pairs of an iteration and the solver's own norm, relative to its first. Some methods log more than once in an iteration. */
static void WriteHistory(FILE *file, PetscInt iterations, PetscInt length, const PetscReal history[])
{
  const PetscInt stride = length / HISTORY_POINTS + 1;
  const double   step   = length > iterations + 1 ? (double)iterations / (double)(length - 1) : 1;

  Write(file, "\"history\": [");
  for (PetscInt k = 0; k < length; k++) {
    if (k % stride && k < length - 1) continue;
    Write(file, "%s[%g, ", k ? ", " : "", (double)k * step);
    WriteValue(file, PETSC_TRUE, &(Field){.number = history[k] / history[0]});
    Write(file, "]");
  }
  Write(file, "]");
}

PetscErrorCode ExportRow(const Plan *plan, const System *system, const Row *row, PetscInt length, const PetscReal history[], Report *report)
{
  const Outcome    *o    = &row->outcome;
  const KSPMXPInfo *info = &o->info;
  const PetscBool   ours = (PetscBool)(row->variant && !o->failure.code);
  PetscMPIInt       ranks;

  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &ranks));

  const Field fields[] = {
      {"matrix", row->matrix},
      {"rows", .number = (double)system->rows},
      {"columns", .number = (double)system->columns},
      {"entries", .number = system->entries},
      {"ranks", .number = ranks},
      {"mat_type", row->variant            ? plan->backend->mat
                   : plan->backend->native ? plan->backend->stockMat
                                           : MATAIJ},
      {"method", row->method},
      {"pc", row->pc},
      {"precision", VariantName(row)},
      {"bits", .number = row->variant ? (double)row->variant->bits : 0},
      {"verdict", Verdicts[row->verdict]},
      {"reason", ReasonName(o)},
      {"iterations", .number = (double)o->iterations},
      {"norm", o->reading.norm},
      {"tolerance", .number = o->reading.tolerance},
      {"residual", .number = o->reading.residual},
      {"noise", .number = o->reading.noise},
      {"floor", .number = o->reading.floor},
      {"residual_2norm", .number = o->reading.plain},
      {"difference", .number = o->difference},
      {"first_seconds", .number = o->firstTime},
      {"repeat_seconds", .number = o->repeatTime},
      {"host_bytes", .number = o->hostBytes},
      {"gpu_bytes", .number = o->gpuBytes},
      {"fused", .number = info->fused},
      {"vectors", ours ? MXPPrecisions[info->vectors] : ""},
      {"operator", ours ? MXPPrecisions[info->matrix] : ""},
      {"narrow_iterations", .number = (double)info->narrowIterations},
      {"replacements", .number = (double)info->replacements},
      {"widenings", .number = (double)info->escalations},
      {"why", ours && info->why ? info->why : ""},
      {"error", o->failure.text},
  };
  if (report->csv) WriteCSV(report->csv, (PetscBool)!report->count, PETSC_STATIC_ARRAY_LENGTH(fields), fields);
  if (report->json) {
    Write(report->json, report->count ? ",\n{" : "\n{");
    for (const Field *field = fields; field < fields + PETSC_STATIC_ARRAY_LENGTH(fields); field++) {
      Write(report->json, "\"%s\": ", field->name);
      WriteValue(report->json, PETSC_TRUE, field);
      Write(report->json, ", ");
    }
    WriteHistory(report->json, o->iterations, length, history);
    Write(report->json, "}");
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode Close(const char path[], FILE *file)
{
  PetscFunctionBeginUser;
  if (!file) PetscFunctionReturn(PETSC_SUCCESS);

  const int failed = ferror(file);
  PetscCheck(!fclose(file) && !failed, PETSC_COMM_SELF, PETSC_ERR_FILE_WRITE, "Could not write all of %s", path);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode ExportEnd(const Plan *plan, Report *report)
{
  PetscFunctionBeginUser;
  if (report->json) Write(report->json, "\n]\n");
  PetscCall(Close(plan->json, report->json));
  PetscCall(Close(plan->csv, report->csv));
  PetscFunctionReturn(PETSC_SUCCESS);
}
