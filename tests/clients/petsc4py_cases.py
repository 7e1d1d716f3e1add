"""petsc4py and SLEPc with the plugin. Run with the options that load it, and -case NAME."""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

N = 24
OPTIONS = PETSc.Options()
NARROW = "-ksp_mxp_precision single -ksp_rtol 1e-11 -ksp_type cg -pc_type jacobi"


def dense():
    """Diffusion with noisy coefficients on a grid"""
    step = np.eye(N + 1, N) - np.eye(N + 1, N, -1)
    gradient = np.vstack([np.kron(step, np.eye(N)), np.kron(np.eye(N), step)])
    weights = np.random.default_rng(1).uniform(0.5, 2, len(gradient))
    return gradient.T @ (weights[:, None] * gradient)


def matrix(values):
    """From CSR arrays, as those of SciPy are passed"""
    first, end = PETSc.Vec().createMPI(N * N).getOwnershipRange()
    rows, columns = np.nonzero(values[first:end])
    start = np.searchsorted(rows, np.arange(end - first + 1))
    csr = start.astype(PETSc.IntType), columns.astype(PETSc.IntType), values[first + rows, columns]
    A = PETSc.Mat().createAIJ([N * N, N * N], csr=csr)
    A.setFromOptions()
    return A


def solver(A, options=""):
    OPTIONS.insertString(f"{NARROW} {options}")
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setFromOptions()
    return ksp


def system(seed):
    """This rank's part of a right-hand side, and of its solution"""
    x = np.random.default_rng(seed).uniform(-1, 1, N * N)
    own = slice(*PETSc.Vec().createMPI(N * N).getOwnershipRange())
    return (dense() @ x)[own], x[own]


def check(values, expected):
    assert abs(values - expected).max() < 1e-8, abs(values - expected).max()


def arrays():
    """Vectors on NumPy's arrays, which the program writes to between solves"""
    ksp = solver(matrix(dense()))
    right, solution = system(0)
    b, x = (PETSc.Vec().createWithArray(array) for array in (right, solution))
    for seed in (1, 2):
        right[:], expected = system(seed)
        ksp.solve(b, x)
        check(solution, expected)


def dlpack():
    """Tensors and vectors share their memory, in both directions and across solves."""
    A = matrix(dense())
    ksp = solver(A)
    x = A.createVecRight()
    xp, to_host = np, np.asarray
    if "cuda" in x.getType():
        import cupy as xp

        to_host = xp.asnumpy
    right, solution = xp.zeros(x.getLocalSize()), xp.from_dlpack(x)
    for seed in (1, 2):
        values, expected = system(seed)
        right[:] = xp.asarray(values)
        ksp.solve(PETSc.Vec().createWithDLPack(right), x)
        check(to_host(solution), expected)


def narrow_vector():
    """A vector in single is read and written through NumPy as doubles."""
    OPTIONS["narrow_vec_mxp_precision"] = "single"
    A = matrix(dense())
    x, b = A.createVecs()
    x.setOptionsPrefix("narrow_")
    x.setFromOptions()
    b.array[:], expected = system(1)
    solver(A).solve(b, x)
    values = x.getArray(readonly=True).copy()
    assert (values == values.astype(np.float32)).all() and abs(values - expected).max() < 1e-7
    with x as array:
        array[:] = 0.1
    assert abs(x.sum() / N**2 - float(np.float32(0.1))) < 1e-15


def callbacks():
    """A preconditioner and a monitor in Python get doubles, and an exception gets through."""

    class Halve:
        def apply(self, pc, r, z):
            assert not r.getType().startswith("mxp")
            z.array[:] = r.array_r / 2

    def fail(ksp, iteration, norm):
        if iteration == 3:
            raise KeyError("from the monitor")

    A = matrix(dense())
    x, b = A.createVecs()
    b.array[:], expected = system(1)
    ksp, norms = solver(A, "-ksp_type gmres -pc_type python"), []
    ksp.getPC().setPythonContext(Halve())
    ksp.setMonitor(lambda ksp, iteration, norm: norms.append(norm))
    ksp.solve(b, x)
    check(x.array_r, expected)
    assert len(norms) == ksp.getIterationNumber() + 1

    ksp = solver(A)
    ksp.setMonitor(fail)
    try:
        ksp.solve(b, x)
    except (KeyError, PETSc.Error) as error:
        assert "from the monitor" in f"{error} {error.__cause__}"
    else:
        raise AssertionError("the exception was lost")
    x, b = A.createVecs()
    b.array[:], expected = system(2)
    solver(A).solve(b, x)
    check(x.array_r, expected)


def eigenvalues():
    """SLEPc's own products, and solves for its spectral transformations"""
    from slepc4py import SLEPc

    spectrum = np.linalg.eigvalsh(dense())
    inner = "-st_ksp_rtol 1e-12 -st_ksp_mxp_precision single -st_ksp_type cg -st_pc_type jacobi"
    for options, expected in (
        ("-eps_type krylovschur -eps_largest_real", spectrum[::-1]),
        (f"-eps_type krylovschur -eps_target -0.1 -st_type sinvert {inner}", spectrum),
        ("-eps_type lobpcg -eps_smallest_real -st_ksp_type preonly -st_pc_type gamg", spectrum),
        ("-eps_type jd -eps_smallest_real -st_ksp_type gmres -st_ksp_max_it 8", spectrum),
    ):
        before = OPTIONS.getAll()
        OPTIONS.insertString(f"-eps_nev 3 -eps_hermitian -eps_tol 1e-9 {options}")
        eps = SLEPc.EPS().create()
        eps.setOperators(matrix(dense()))
        eps.setFromOptions()
        eps.solve()
        check(np.array([eps.getEigenvalue(i).real for i in range(3)]), expected[:3])
        for name in OPTIONS.getAll().keys() - before:
            del OPTIONS[name]


globals()[OPTIONS.getString("case")]()
