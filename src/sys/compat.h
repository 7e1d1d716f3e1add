/* Every difference between versions of PETSc. The makefile puts this in front of each file, which is written for the newest version. */
#pragma once

#include <petscversion.h>
