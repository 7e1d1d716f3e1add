"""Run the test programs on every backend. A run that needs a missing GPU is skipped."""

import argparse
import re
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import client_runs
import fault_runs
import harness_runs
import manual
import tutorial_runs
from launch import BACKENDS, FAILS, GPUS, NEWEST, Run, below, execute, logged, shows


def program_runs(args, backend):
    tests = args.build / "tests"
    solvers = ("cg", "krylov", "guard", "solvers", "methods", "clients", "operands", "stages", "pc")
    vectors = ("vec", "vec_model", "vec_formats", "vec_sums", "vec_scatter")
    for name in (*vectors, "products", "changes", "types", *solvers, *["complex"] * args.complex):
        for ranks in (1, 3 if backend != "cpu-as-gpu" else 2):
            yield Run(name, backend, ranks, [tests / f"test_{name}"])
    if backend != "cpu":
        yield Run("width", backend, 1, [tests / "test_width"])
    problems = [tests / "test_cg", "-case", "Problems"]
    yield Run("problems", backend, 4, problems)
    if backend in GPUS:
        yield Run("device-ghosts", backend, 2, [*problems, "-mxp_device_ghosts"])
    errors = [tests / "test_errors", "-malloc_dump", 0]  # PETSc leaks on some of them
    yield Run("errors", backend, 1, errors)
    if backend == "cpu":
        yield Run("numbers", backend, 1, [tests / "test_numbers"])
        yield Run("verdict", backend, 1, [tests / "test_verdict"])
        for name in (*vectors, "products", "cg"):
            for bits in (128, 256):
                command = [tests / f"test_{name}", "-mxp_host_simd_bits", bits]
                yield Run(f"{name}-simd{bits}", backend, 1, command)


def setup_runs(args, backend):
    tests = args.build / "tests"
    gamg = [tests / "test_gamg"]
    if args.matrices:
        listed = harness_runs.listed_matrices(args.matrices)
        definite = [str(args.matrices / row["file"]) for row in listed if row["class"] == "SPD"]
        gamg += ["-matrices", ",".join(definite)]
    for ranks in (1, 3 if backend != "cpu-as-gpu" else 2):
        yield Run("gamg", backend, ranks, gamg)
        if backend != "cpu":  # which leaves these to PETSc
            yield Run("galerkin", backend, ranks, [tests / "test_galerkin"])
            yield Run("deferred", backend, ranks, [tests / "test_deferred"])


def unmodified_runs(args, backend):
    """Programs that know nothing of the plugin"""
    load, tutorials = ["-dll_append", args.library], args.build / "tutorials"
    ex2 = [tutorials / "ksp/ksp/tutorials/ex2", *load, "-m", 260, "-n", 200, "-ksp_rtol", 1e-10]
    ex45 = [tutorials / "ksp/ksp/tutorials/ex45", *load, "-da_refine", 3, "-ksp_rtol", 1e-10]
    fused = shlex.split("-ksp_type cg -pc_type jacobi -ksp_mxp_precision single -ksp_view")
    narrow = [logged("MXPCGSteps"), shows("ran fused, with vectors in single")]
    error, residual = below(r"Norm of error (\S+)", 1e-4), below(r"Residual norm (\S+)", 1e-8)
    exact = [] if backend == "cpu" else [logged("MXPMult")]  # a CPU leaves fp64 products to PETSc
    for ranks in (1, 2):
        yield Run("ex2", backend, ranks, [*ex2, "-log_view"], [error, *exact])
        yield Run("ex45", backend, ranks, [*ex45, "-log_view"], [residual, *exact])
        yield Run("ex2-cg", backend, ranks, [*ex2, *fused, "-log_view"], [error, *narrow])
        yield Run("ex45-cg", backend, ranks, [*ex45, *fused, "-log_view"], [residual, *narrow])
    ex19 = [tutorials / "snes/tutorials/ex19", *load, "-da_refine", 2, "-snes_converged_reason"]
    for option in ("-snes_mf_operator", "-snes_mf"):
        yield Run(f"ex19{option}", backend, 2, [*ex19, option], [shows("CONVERGED_FNORM_RELATIVE")])
    example = [args.build / "examples/diffusion", *load, "-n", 20]
    yield Run("example", backend, 2, [*example, *fused], [below(r"relative residual (\S+)", 1e-8)])
    options = ("mat_mxp_precision", "mat_mxp_exact", "vec_mxp_precision", "ksp_mxp_precision")
    options += ("pc_mxp_precision", "mxp_memory_limit")
    listed = [shows(f"-{option}[: ]") for option in options]
    yield Run("help", backend, 1, [tutorials / "ksp/ksp/tutorials/ex2", *load, "-help"], listed)
    unused = [*example, "-stock_matrix"]
    yield Run("unused", backend, 1, unused, [shows("no solve had a matrix of that type")])


def preconditioner_examples(args, backend):
    """Each at a size for tests, where auto would not round"""
    load = ["-dll_append", args.library, "-pc_mxp_precision", "single", "-log_view"]
    staged = [logged("MXPPCApply"), below(r"relative residual (\S+)", 1e-8)]
    examples = {
        "diffusion": "-n 20 -ksp_type cg -pc_type gamg",
        "elasticity": "-da_refine 1",
        "convection": "-da_refine 2",
        "reaction": "-da_refine 3",
    }
    if args.complex:
        del examples["convection"]  # whose factors stay PETSc's
    for ranks in (1, 2):
        for name, options in examples.items():
            command = [args.build / "examples" / name, *load, *shlex.split(options)]
            yield Run(f"example-{name}", backend, ranks, command, staged)
        held = [*staged, shows("preconditioner in half")]
        yield Run("example-api", backend, ranks, [args.build / "examples/api", "-log_view"], held)


def is_missing(args, backend):
    """Only the plugin's own word that there is no such GPU counts. Other errors fail the tests."""
    probe = Run("probe", backend, 1, [args.build / "tests/test_vec", "-case", "NotANumber"])
    return backend in GPUS and "To run on the CPU" in execute(args, probe)[1]


def judge(args, run):
    start = time.monotonic()
    status, output = execute(args, run)
    expected = status not in (0, 124) if run.status == FAILS else status == run.status
    complaints = [] if expected else [f"exit status {status}"]
    complaints += [check(output) for check in run.checks]
    if re.search(r"^\[ *\d+\] +\d+ bytes", output, re.MULTILINE):
        complaints.append("memory leaked")
    complaints = [complaint for complaint in complaints if complaint]
    line = f"{'FAILED' if complaints else 'ok':6} {run.title} ({time.monotonic() - start:.1f} s)"
    print("\n".join([line, *complaints, output[: args.shown]]) if complaints else line, flush=True)
    return not complaints


def main():
    def path(text):
        return Path(text).resolve()

    def version(text):
        return tuple(map(int, text.split(".")))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=path, required=True)
    parser.add_argument("--library", type=path, required=True)
    parser.add_argument("--mpiexec", default="mpiexec")
    parser.add_argument("--matrices", type=path, help="Matrix Market files, with an INDEX.tsv")
    parser.add_argument("--index-bits", type=int, default=32, help="of PetscInt")
    parser.add_argument("--complex", action="store_true", help="PETSc's scalars are")
    parser.add_argument("--petsc", type=version, default=NEWEST, help="its version, such as 3.18")
    parser.add_argument("--sanitized", action="store_true", help="the programs are")
    parser.add_argument("--core", action="store_true", help="leave out tutorials, clients, manual")
    parser.add_argument("--search", default="", help="a pattern for 'name backend ranks'")
    parser.add_argument("--thorough", action="store_true", help="add runs that take long")
    parser.add_argument("--python", help="one that has PETSc's clients, for their tests")
    parser.add_argument("--cc", help="PETSc's compiler, for the test of the manual")
    parser.add_argument("--make-variables", default="", help="with which that test builds")
    parser.add_argument("--kernels", type=path, help="compiled ones, which it uses unless thorough")
    parser.add_argument("--wrapper", default="", help="a command such as compute-sanitizer")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=600, help="seconds for each run")
    parser.add_argument("--shown", type=int, default=4000, help="characters shown of a failure")
    args = parser.parse_args()

    chosen, skipped = [], 0
    for backend in BACKENDS:
        runs = [*program_runs(args, backend), *preconditioner_examples(args, backend)]
        runs += fault_runs.runs(args, backend)
        if args.petsc >= NEWEST and not args.complex:
            runs += setup_runs(args, backend)
        if not args.core:
            runs += [*unmodified_runs(args, backend), *tutorial_runs.runs(args, backend)]
            runs += [*client_runs.runs(args, backend), *manual.runs(args, backend)]
        runs += [Run(*fields) for fields in harness_runs.runs(args, backend)]
        runs = [run for run in runs if re.search(args.search, run.title)]
        if runs and is_missing(args, backend):
            print(f"skipped {len(runs)} runs: no {backend} GPU, or no {backend} backend")
            skipped += len(runs)
        else:
            chosen += runs
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(lambda run: judge(args, run), chosen))
    print(f"{passed} passed, {len(chosen) - passed} failed, {skipped} skipped")
    return 0 if chosen and passed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
