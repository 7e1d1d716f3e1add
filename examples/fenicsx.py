"""Bend a clamped beam with DOLFINx. Options alone bring in the plugin. -n sets the cells across."""

import sys

import petsc4py

petsc4py.init(sys.argv)
import numpy as np  # noqa: E402
import ufl  # noqa: E402
from dolfinx import fem, mesh  # noqa: E402
from dolfinx.fem.petsc import LinearProblem  # noqa: E402
from mpi4py import MPI  # noqa: E402
from petsc4py import PETSc  # noqa: E402


def main() -> None:
    n = PETSc.Options().getInt("n", 12)
    corners = [np.zeros(3), np.array([4.0, 1.0, 1.0])]
    beam = mesh.create_box(MPI.COMM_WORLD, corners, [4 * n, n, n], mesh.CellType.hexahedron)
    space = fem.functionspace(beam, ("Lagrange", 1, (3,)))
    wall = fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 0))
    clamp = fem.dirichletbc(np.zeros(3), wall, space)

    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    stiffness = 2 + ufl.sin(3 * ufl.SpatialCoordinate(beam)[0])
    strain = ufl.sym(ufl.grad(u))
    stress = stiffness * (2 * strain + 1.5 * ufl.tr(strain) * ufl.Identity(3))
    weight = fem.Constant(beam, (0.0, 0.0, -1e-3))

    # The plugin takes the matrix and the solver from here on, through DOLFINx's own calls.
    problem = LinearProblem(
        ufl.inner(stress, ufl.grad(v)) * ufl.dx,
        ufl.inner(weight, v) * ufl.dx,
        bcs=[clamp],
        petsc_options_prefix="beam_",
        petsc_options={"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-10},
    )
    displacement = problem.solve()

    work = fem.assemble_scalar(fem.form(ufl.inner(weight, displacement) * ufl.dx))
    iterations = problem.solver.getIterationNumber()
    PETSc.Sys.Print(f"{iterations} iterations, compliance {beam.comm.allreduce(work):.12e}")


if __name__ == "__main__":
    main()
