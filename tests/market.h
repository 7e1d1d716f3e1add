/* The harness's reader of Matrix Market files, without its other names */
#pragma once

#include <petscmat.h>

PetscErrorCode TestReadMarket(const char path[], Mat *A);
