/* Recomputes a residual from the reference matrix, and estimates how far fp64 can resolve it. Nothing here uses the plugin. */
#include <float.h>
#include "norm.h"

#define SAMPLES 3 /* of random signs; the largest norm counts */

/* The columns that a rank owns, or the others */
typedef struct {
  Mat                A;
  Vec                x;
  const PetscInt    *start, *column;
  const PetscScalar *value, *entry;
} Block;

static PetscErrorCode GetBlocks(Mat A, Vec x, Block block[2], int *count)
{
  const PetscInt *columns;
  PetscInt        ghosts;
  PetscBool       sequential;
  IS              wanted;
  VecScatter      scatter;

  PetscFunctionBeginUser;
  PetscCall(PetscObjectTypeCompare((PetscObject)A, MATSEQAIJ, &sequential));
  block[0] = (Block){A, x};
  block[1] = (Block){NULL};
  *count   = sequential ? 1 : 2;
  if (sequential) PetscFunctionReturn(PETSC_SUCCESS);
  PetscCall(MatMPIAIJGetSeqAIJ(A, &block[0].A, &block[1].A, &columns));
  PetscCall(MatCreateVecs(block[1].A, &block[1].x, NULL));
  PetscCall(VecGetSize(block[1].x, &ghosts));
  PetscCall(ISCreateGeneral(PETSC_COMM_SELF, ghosts, columns, PETSC_USE_POINTER, &wanted));
  PetscCall(VecScatterCreate(x, wanted, block[1].x, NULL, &scatter));
  PetscCall(VecScatterBegin(scatter, x, block[1].x, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterEnd(scatter, x, block[1].x, INSERT_VALUES, SCATTER_FORWARD));
  PetscCall(VecScatterDestroy(&scatter));
  PetscCall(ISDestroy(&wanted));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static long double Square(WideScalar x)
{
  return WideAbs(x) * WideAbs(x);
}

/*
  r = b - A x, summed in long double. In fp64 each product and each partial sum would be rounded by up to half an ulp.
  Those errors are taken as independent, and spread is the root of the sum of their squares in each row.
*/
static PetscErrorCode Residual(const System *system, Vec x, Vec r, Vec spread)
{
  Block              block[2];
  int                count = 0;
  PetscInt           rows;
  const PetscScalar *b;
  PetscScalar       *residual, *error;

  PetscFunctionBeginUser;
  PetscCall(GetBlocks(system->A, x, block, &count));
  for (Block *k = block; k < block + count; k++) {
    PetscScalar *value;

    PetscCall(MatSeqAIJGetCSRAndMemType(k->A, &k->start, &k->column, &value, NULL));
    k->value = value;
    PetscCall(VecGetArrayRead(k->x, &k->entry));
  }
  PetscCall(VecGetLocalSize(r, &rows));
  PetscCall(VecGetArrayRead(system->b, &b));
  PetscCall(VecGetArrayWrite(r, &residual));
  PetscCall(VecGetArrayWrite(spread, &error));
  for (PetscInt i = 0; i < rows; i++) {
    WideScalar  sum     = 0;
    long double squares = 0;

    for (const Block *k = block; k < block + count; k++) {
      for (PetscInt e = k->start[i]; e < k->start[i + 1]; e++) {
        const WideScalar term = (WideScalar)k->value[e] * k->entry[k->column[e]];

        sum += term;
        if (term != 0) squares += Square(term) + Square(sum);
      }
    }
    residual[i] = (PetscScalar)(b[i] - sum);
    error[i]    = (PetscScalar)(DBL_EPSILON / 2 * sqrtl(squares + Square(b[i] - sum)));
  }
  PetscCall(VecRestoreArrayRead(system->b, &b));
  PetscCall(VecRestoreArrayWrite(r, &residual));
  PetscCall(VecRestoreArrayWrite(spread, &error));
  for (Block *k = block; k < block + count; k++) PetscCall(VecRestoreArrayRead(k->x, &k->entry));
  PetscCall(VecDestroy(&block[1].x));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Each entry of v, or its last place, with a random sign */
static PetscErrorCode Shake(Vec v, PetscBool lastPlace, int seed, Vec shaken)
{
  const PetscScalar *from;
  PetscScalar       *to;
  PetscInt           n;

  PetscFunctionBeginUser;
  PetscCall(ProblemFill(shaken, seed));
  PetscCall(VecGetLocalSize(v, &n));
  PetscCall(VecGetArrayRead(v, &from));
  PetscCall(VecGetArray(shaken, &to));
  for (PetscInt i = 0; i < n; i++) {
    const PetscReal size = PetscAbsScalar(from[i]);

    to[i] = copysign(lastPlace ? size - nextafter(size, 0) : size, PetscRealPart(to[i]) - 0.5);
  }
  PetscCall(VecRestoreArrayRead(v, &from));
  PetscCall(VecRestoreArray(shaken, &to));
  PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode EstimateNoise(const System *system, const Norm *norm, Vec x, Vec spread, PetscReal *noise, PetscReal *storage)
{
  Vec       dx, dr;
  PetscReal sample;

  PetscFunctionBeginUser;
  *noise = *storage = 0;
  PetscCall(MatCreateVecs(system->A, &dx, &dr));
  for (int seed = 1; seed <= SAMPLES; seed++) {
    PetscCall(Shake(spread, PETSC_FALSE, seed, dr));
    PetscCall(NormOf(norm, dr, &sample));
    *noise = PetscMax(*noise, sample);
    PetscCall(Shake(x, PETSC_TRUE, SAMPLES + seed, dx));
    PetscCall(Shake(system->b, PETSC_TRUE, 2 * SAMPLES + seed, dr));
    PetscCall(MatMultAdd(system->A, dx, dr, dr));
    PetscCall(NormOf(norm, dr, &sample));
    *storage = PetscMax(*storage, sample);
  }
  PetscCall(VecDestroy(&dx));
  PetscCall(VecDestroy(&dr));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode GaugeRead(const System *system, KSP stock, PetscBool pcWorks, KSPConvergedReason reason, Vec x, Reading *reading)
{
  Vec       r, spread;
  Norm      norm;
  PetscReal residual, noise, storage, plain, plainScale;

  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(system->b, &r));
  PetscCall(VecDuplicate(system->b, &spread));
  PetscCall(Residual(system, x, r, spread));
  PetscCall(NormFind(system, stock, pcWorks, reason, x, r, &norm));
  PetscCall(NormOf(&norm, r, &residual));
  PetscCall(EstimateNoise(system, &norm, x, spread, &noise, &storage));
  PetscCall(VecNorm(r, NORM_2, &plain));
  PetscCall(VecNorm(system->b, NORM_2, &plainScale));

  const PetscReal scale = norm.scale > 0 ? norm.scale : 1;
  *reading              = (Reading){
                   norm.name, norm.checkable, norm.tolerance / scale, residual / scale, noise / scale, (storage + noise) / scale, plain / (plainScale > 0 ? plainScale : 1)};
  PetscCall(VecDestroy(&r));
  PetscCall(VecDestroy(&spread));
  PetscFunctionReturn(PETSC_SUCCESS);
}
