/* The matrix types: a stock AIJ matrix with a packed copy beside it. */
#pragma once

#include <petsc/private/matimpl.h>
#include "../vec/vec.h"
#include "operator.h"

typedef struct {
  const MxpFamily *family;
  MxpDevice       *home; /* the family's device, which is not used while the matrix is bound to the CPU */
  MXPPrecision     precision;
  PetscBool        exact;
  PetscBool        hashed; /* when it was attached, so that preallocating puts back the operations from before */
  PetscBool        viewing;
  PetscBool        smoothing; /* GAMG is multiplying a prolongator with it */
  PetscInt         bits;      /* emulated */
  struct _MatOps   stock;
  PetscErrorCode (*frontView)(Mat, PetscViewer); /* one that was put in front of ours, as a DMDA does */
  MxpOperator op;
  Mat         blockDiagonal;  /* on the host, for point-block Jacobi */
  Mat         transpose;      /* for transposed products that stock cannot do */
  PetscCount  transposePacks; /* op.packs when it was made */

  /* What solvers found out about the diagonal */
  PetscBool        surveyed, contrast;
  PetscObjectState surveyedPattern;
} Mat_MXP;

PETSC_INTERN PetscErrorCode MatMXPRegisterTypes(void);
PETSC_INTERN PetscErrorCode MatMXPExtend(Mat, const MxpFamily *);
PETSC_INTERN PetscErrorCode MatMXPAttach(Mat, const MxpFamily *, const Mat_MXP *);
PETSC_INTERN PetscErrorCode MatMXPAdopt(Mat, const MxpFamily *);
PETSC_INTERN PetscErrorCode MxpIsStockAIJ(Mat, const MxpFamily *, PetscBool *);
PETSC_INTERN PetscErrorCode MxpDeviceOfMat(Mat, MxpDevice **);
PETSC_INTERN PetscErrorCode MatMXPFindState(Mat, Mat_MXP **);
PETSC_INTERN PetscErrorCode MatMXPGetState(Mat, Mat_MXP **);
PETSC_INTERN PetscErrorCode MatMXPQuery(Mat, Mat_MXP **);
PETSC_INTERN PetscErrorCode MatMXPUpdate(Mat, Mat_MXP *, MXPPrecision);
PETSC_INTERN PetscErrorCode MatMXPRefresh(Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MatMXPGetDevice(Mat, const Mat_MXP *, MxpDevice **);
PETSC_INTERN PetscErrorCode MatMXPStockMisreads(Mat, const Mat_MXP *, Vec, PetscBool *);
PETSC_INTERN PetscErrorCode MatMXPHookProducts(Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MatMXPHookMends(Mat, Mat_MXP *);
PETSC_INTERN PetscErrorCode MatGetBlockDiagonal_MXP(Mat, Mat *);
PETSC_INTERN PetscBool      MxpIsOnlyOnDevice(Mat);
PETSC_INTERN PetscErrorCode MatMXPBequeath(Mat, Mat);
PETSC_INTERN PetscErrorCode MxpMendBlocks(Mat, const MxpFamily *);
PETSC_INTERN PetscErrorCode MxpMatchBlocks(Mat, const MxpFamily *);
PETSC_INTERN PetscErrorCode MatMXPHookGalerkin(Mat);
PETSC_INTERN PetscErrorCode MatMult_MXP(Mat, Vec, Vec);
PETSC_INTERN PetscErrorCode MatGetDiagonal_MXP(Mat, Vec);
PETSC_INTERN PetscErrorCode MatSetFromOptions_MXP(Mat, PetscOptionItems);
PETSC_INTERN PetscErrorCode MatView_MXP(Mat, PetscViewer);
