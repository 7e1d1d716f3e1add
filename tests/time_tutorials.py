"""Time the tutorials that have a large size, with the two type options and with stock's."""

import argparse
import re
import shlex
import sys
from pathlib import Path

import tutorial_runs
from launch import STOCK, Run, execute

STOCK_TYPES = {
    "cpu": "",
    "cuda": "-vec_type cuda -mat_type aijcusparse -dm_vec_type cuda -dm_mat_type aijcusparse",
    "hip": "-vec_type hip -mat_type aijhipsparse -dm_vec_type hip -dm_mat_type aijhipsparse",
}
LOG = "-log_view -log_view_gpu_time -malloc_dump 0 -ksp_converged_reason"


def measure(args, tutorial, backend, options):
    """The output, the solution, the seconds in all and in KSPSolve(), and the iterations"""
    command, result = tutorial_runs.prepare(
        args.build, tutorial, f"{tutorial.large} {LOG} {options}"
    )
    status, output = execute(args, Run(tutorial.name, backend, 1, command))
    if status:
        sys.exit(output)
    total = float(re.search(r"Time \(sec\): +(\S+)", output)[1])
    solves = sum(map(float, re.findall(r"\nKSPSolve +\d+ \S+ (\S+)", output)))
    iterations = sum(map(int, re.findall(r"Linear solve converged .* iterations (\d+)", output)))
    return output, result(output), total, solves, iterations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--library", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--mpiexec", default="mpiexec")
    parser.add_argument("--backend", choices=STOCK_TYPES, default="cuda")
    parser.add_argument("--search", default="", help="a pattern for the tutorial's name")
    parser.add_argument("--timeout", type=int, default=600, help="seconds for each run")
    args = parser.parse_args(namespace=argparse.Namespace(wrapper=""))

    print(
        "| tutorial | unknowns | narrow | its: stock | ours | KSPSolve, s: stock | ours | ratio",
        end="",
    )
    print(" | whole run, s: stock | ours | ratio | distance |\n" + "|---" * 12 + "|")
    for tutorial in tutorial_runs.tutorials():
        if not tutorial.large or not re.search(args.search, tutorial.name):
            continue
        load = f"-dll_append {shlex.quote(str(args.library))} -mxp_summary"
        _, reference, *stock = measure(args, tutorial, STOCK, STOCK_TYPES[args.backend])
        output, solution, *ours = measure(args, tutorial, args.backend, load)
        cells = [
            tutorial.name,
            len(solution),
            " and ".join(tutorial_runs.narrow_parts(output)) or "no",
        ]
        cells += [stock[2], ours[2]]
        for i in (1, 0):
            cells += [f"{stock[i]:.3f}", f"{ours[i]:.3f}", f"{stock[i] / ours[i]:.2f}"]
        cells.append(f"{tutorial_runs.distance(solution, reference):.0e}")
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
