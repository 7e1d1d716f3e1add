"""Solve Poisson's equation on an n by n grid with petsc4py. Options alone bring in the plugin."""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402


def assemble(n: int) -> PETSc.Mat:
    """Five points, with a conductivity that varies"""
    A = PETSc.Mat().create()
    A.setSizes([n * n, n * n])
    A.setFromOptions()
    A.setUp()
    rows = np.arange(*A.getOwnershipRange(), dtype=PETSc.IntType)
    i, j, values = [], [], []
    for step, position in ((1, rows % n), (n, rows // n)):
        for side in (-1, 1):
            columns = rows + side * step
            conductivity = 1.5 + np.sin(1e-3 * (rows + columns))
            inside = (position + side >= 0) & (position + side < n)
            i += [rows, rows[inside]]
            j += [rows, columns[inside]]
            values += [conductivity, -conductivity[inside]]
    A.setPreallocationCOO(np.concatenate(i), np.concatenate(j))
    A.setValuesCOO(np.concatenate(values))
    return A


def main() -> None:
    A = assemble(PETSc.Options().getInt("n", 400))
    x, b = A.createVecs()
    b.set(1)

    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setType("cg")
    ksp.getPC().setType("jacobi")
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    ksp.setTolerances(rtol=1e-8)
    ksp.setFromOptions()
    ksp.solve(b, x)

    residual = (b - A @ x).norm() / b.norm()
    PETSc.Sys.Print(f"{ksp.getIterationNumber()} iterations, relative residual {residual:g}")


if __name__ == "__main__":
    main()
