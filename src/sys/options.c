/* The words for precisions, in options and views. */
#include "sys.h"

const char *const MXPPrecisions[] = {"auto", "double", "single", "half", "bfloat16", "MXPPrecision", "MXP_PRECISION_", NULL};

static const char *const words[] = {"auto", "double", "single", "half", "bfloat16", "fp64", "fp32", "fp16", "bf16"};

static MXPPrecision MeaningOf(PetscInt word)
{
  return (MXPPrecision)(word > MXP_PRECISION_BFLOAT16 ? word - MXP_PRECISION_BFLOAT16 : word);
}

PetscErrorCode MxpParsePrecision(const char option[], const char text[], MXPPrecision *precision)
{
  PetscInt  word;
  PetscBool found;

  PetscFunctionBegin;
  PetscCall(PetscEListFind(PETSC_STATIC_ARRAY_LENGTH(words), words, text, &word, &found));
  PetscCheck(found, PETSC_COMM_SELF, PETSC_ERR_ARG_UNKNOWN_TYPE, "Unknown precision \"%s\" for %s. Use auto, double, single, half or bfloat16", text, option);
  *precision = MeaningOf(word);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpOptionsPrecision(PetscOptionItems PetscOptionsObject, const char option[], const char text[], const char manual[], MXPPrecision *precision,
                                   PetscBool *set)
{
  PetscInt word = *precision;

  PetscFunctionBegin;
  PetscCall(PetscOptionsEList(option, text, manual, words, PETSC_STATIC_ARRAY_LENGTH(words), words[word], &word, set));
  *precision = MeaningOf(word);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCheckPrecision(PetscObject object, MXPPrecision precision)
{
  PetscFunctionBegin;
  PetscValidLogicalCollectiveEnum(object, precision, 2);
  PetscCheck((unsigned)precision <= MXP_PRECISION_BFLOAT16, PetscObjectComm(object), PETSC_ERR_ARG_OUTOFRANGE, "%d is not an MXPPrecision", (int)precision);
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MxpCheckEmulatedBits(PetscObject object, PetscInt bits)
{
  PetscFunctionBegin;
  PetscValidLogicalCollectiveInt(object, bits, 2);
  PetscCheck(bits >= 0 && bits <= 23, PetscObjectComm(object), PETSC_ERR_ARG_OUTOFRANGE,
             "Cannot emulate %" PetscInt_FMT " bits of mantissa: give 1 to 23, or 0 for none", bits);
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Whether the viewer wants a description. Other formats hold data, and stay as PETSc writes them. */
PetscErrorCode MxpViewerIsInfo(PetscViewer viewer, PetscBool *info)
{
  PetscViewerFormat format;

  PetscFunctionBegin;
  PetscCall(PetscObjectTypeCompare((PetscObject)viewer, PETSCVIEWERASCII, info));
  PetscCall(PetscViewerGetFormat(viewer, &format));
  if (format != PETSC_VIEWER_ASCII_INFO && format != PETSC_VIEWER_ASCII_INFO_DETAIL) *info = PETSC_FALSE;
  PetscFunctionReturn(PETSC_SUCCESS);
}
