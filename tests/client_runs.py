"""Programs in Python and Fortran, SLEPc and DOLFINx, and one that starts PETSc more than once."""

import re
import shlex
from pathlib import Path

import manual
from launch import STOCK, Run, below, execute, shows

ROOT = Path(__file__).resolve().parent.parent
CASES = ("arrays", "dlpack", "narrow_vector", "callbacks", "eigenvalues")
NARROW = shows(r"mxp: solves.* narrow vectors=[1-9]")


def like_stock(args, run, options, pattern, tolerance):
    """The numbers that the pattern finds are those of a run without the plugin."""

    def check(output):
        stock = Run(
            run.name, STOCK, run.ranks, [run.command[0], *options], interpreter=run.interpreter
        )
        theirs, ours = (re.findall(pattern, text) for text in (execute(args, stock)[1], output))
        close = [
            abs(float(a) - float(b)) <= tolerance * abs(float(b))
            for a, b in zip(ours, theirs, strict=False)
        ]
        return (
            None
            if close and all(close) and len(ours) == len(theirs)
            else f"{ours}, and stock {theirs}"
        )

    return check


def restarts(args, backend, load):
    options = shlex.split("-ksp_type cg -pc_type gamg -ksp_rtol 1e-12 -mat_mxp_precision single")
    options += ["-pc_mxp_precision", "single", "-mxp_summary"]
    each_time = shows(r"(?s)(mxp: solves[^\n]*narrow vectors=1.*){3}")
    for name, ranks, loading in (("restart", 1, load), ("restart-linked", 2, [])):
        yield Run(
            name, backend, ranks, [args.build / "clients" / name, *loading, *options], [each_time]
        )


def fortran(args, backend, load, ranks):
    programs = {
        "ksp/ksp/tutorials/ex2f": "-m 30 -n 20 -ksp_rtol 1e-11 -ksp_view_solution ::ascii_matlab",
        "snes/tutorials/ex5f": "-da_refine 2 -snes_rtol 1e-11 -snes_view_solution ::ascii_matlab",
    }
    for source, text in programs.items():
        options = shlex.split(text)
        command = [args.build / "clients" / source, *load, "-mat_mxp_precision", "single", *options]
        run = Run(f"clients-{Path(source).name}", backend, ranks, command)
        run.checks = [NARROW, like_stock(args, run, options, r"(?m)^\d\.\d{16}e\S+$", 1e-8)]
        yield run


def python(args, backend, load, ranks):
    def script(name, path, *options, checks):
        command = [ROOT / path, *load, *options]
        return Run(name, backend, ranks, command, checks, interpreter=shlex.quote(args.python))

    single = ["-mat_mxp_precision", "single"]
    solved = below(r"relative residual (\S+)", 1e-8)
    yield script(
        "clients-example", "examples/poisson.py", "-n", 50, *single, checks=[NARROW, solved]
    )
    for case in CASES:
        path = "tests/clients/petsc4py_cases.py"
        yield script(f"clients-{case}", path, "-case", case, "-malloc_dump", 0, checks=[NARROW])
    run = script(
        "dolfinx-example",
        "examples/fenicsx.py",
        "-n",
        4,
        *single,
        "-malloc_dump",
        0,
        checks=[NARROW],
    )
    run.checks.append(like_stock(args, run, ["-n", 4], r"compliance (\S+)", 1e-9))
    yield run


def runs(args, backend):
    load = ["-dll_append", args.library, "-mxp_summary"]
    yield from restarts(args, backend, load)
    if not args.python:
        return
    for ranks in (1, 3):
        yield from fortran(args, backend, load, ranks)
        yield from python(args, backend, load, ranks)
    if backend == "cpu":
        # The manual shows these at a size that auto runs narrow.
        for needs in ("clients", "dolfinx"):
            yield Run(f"{needs}-manual", backend, 0, manual.command(args, needs), [NARROW])
