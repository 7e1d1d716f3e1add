"""The harness's tests. Each run is a name, ranks, options, a check and an exit status.

A check takes the output and the rows of the JSON file, and asserts.
"""

import csv
import json
import math
import re
import shlex
import tempfile
import traceback
from functools import partial
from pathlib import Path

import harness_files as files
from launch import NEWEST

SCRATCH = tempfile.TemporaryDirectory()
TIGHT = "-ksp_rtol 1e-8"
SMALL = "-problems diffusion7 -rows 1000"
CG = f"{SMALL} -ksp_type cg -pc_type jacobi"
READ_ONLY = "-ksp_type preonly -pc_type none -precisions double -repeats 0"
MISSING_DIAGONAL = files.market("3 3 4\n1 1 2\n2 2 2\n1 3 1\n3 1 1\n")
WRONG_STATE = 73  # PETSc's error code
STOCK_TYPES = {"mxpaij": "aij", "mxpaijcusparse": "aijcusparse", "mxpaijhipsparse": "aijhipsparse"}


def write(contents):
    """A new folder with these files."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for name, data in contents.items():
        (folder / name).write_bytes(data[0] if isinstance(data, tuple) else data)
    return folder


def pairs(rows):
    """Each of the plugin's rows, after the stock row that it is compared with."""
    for row in rows:
        if row["precision"] == "stock":
            stock = row
        else:
            yield stock, row


def verdicts(rows):
    return {row["verdict"] for _, row in pairs(rows)}


def says(pattern):
    def check(output, rows):
        assert re.search(pattern, output), pattern
        assert "PETSC ERROR" not in output

    return check


def grid(ranks):
    table = write({}) / "results.csv"

    def check(output, rows):
        names = ["stock", "auto", "single", "half", "bfloat16"]
        assert [(row["method"], row["pc"], row["precision"]) for row in rows] == [
            (m, pc, name) for m in ("cg", "gmres") for pc in ("jacobi", "bjacobi") for name in names
        ]
        for stock, row in pairs(rows):
            assert stock["mat_type"] in ("aij", STOCK_TYPES[row["mat_type"]]) and not stock["fused"]
            assert row["verdict"] == "ok" and 0 < row["residual"] <= 1e-8, row
            assert row["difference"] < 1e-5 and row["ranks"] == ranks, row
            assert min(row["first_seconds"], row["repeat_seconds"]) > 0, row
            assert row["history"][0] == [0, 1] and row["history"][-1][0] == row["iterations"], row
        assert [row["operator"] for row in rows[2:4]] == ["single", "half"]
        assert rows[2]["narrow_iterations"] and rows[2]["difference"] > 0
        assert max(rows[0]["host_bytes"], rows[0]["gpu_bytes"] or 0) > 12 * rows[0]["entries"]

        with table.open(newline="") as file:
            for line, row in zip(csv.DictReader(file), rows, strict=True):
                assert [*line, "history"] == list(row)
                assert line["reason"] == row["reason"]
                assert float(line["residual"]) == row["residual"]
        ratios = [r["iterations"] / s["iterations"] for s, r in pairs(rows)][2::4]
        mean = math.prod(ratios) ** (1 / len(ratios))
        assert re.search(rf"\n  half +4 .* {mean:.3f} +{max(ratios):.3f} ", output)
        assert "Safe: yes" in output and "Worthwhile: " in output and "[4/4]" in output

    lists = "-methods cg,gmres -pcs jacobi,bjacobi"
    return "grid", ranks, f"{SMALL} {lists} {TIGHT} -csv {table}", check, 0


def rounded(ranks):
    """The harness can fail: answers to the rounded system are flagged."""

    def check(output, rows):
        assert verdicts(rows) == {"FALSE CONVERGENCE"} and len(rows) == 4
        for stock, row in pairs(rows):
            assert stock["verdict"] == "ok" and row["reason"] == "CONVERGED_RTOL"
            assert row["residual"] > 1e-6
        assert "Safe: NO" in output

    inexact = "-mat_mxp_exact false -mat_mxp_precision half -precisions half"
    return "rounded", ranks, f"{SMALL} -methods cg,gmres -pcs jacobi {TIGHT} {inexact}", check, 1


def lost():
    def check(output, rows):
        assert [row["verdict"] for row in rows] == ["ok", "LOST"]
        assert "-mxp_memory_limit" in rows[1]["error"] and "Safe: NO" in output

    # PETSc leaks when a solve ends in an error.
    return "lost", 1, f"{CG} -precisions single -mxp_memory_limit 0.05 -malloc_dump 0", check, 1


def unattainable():
    def check(output, rows):
        assert {row["verdict"] for row in rows} == {"fp64 limit"}
        for row in rows:
            assert 1e-17 < row["noise"] < row["floor"] < 5 * row["residual"] < 1e-12, row

    return "unattainable", 2, f"{CG} -ksp_rtol 1e-18 -precisions auto,single", check, 0


def sweep():
    def check(output, rows):
        stock, one, twelve, full = rows
        assert [row["bits"] for row in rows] == [0, 1, 12, 23] and verdicts(rows) == {"ok"}
        assert one["widenings"] and not twelve["widenings"] and not full["widenings"]
        assert twelve["iterations"] <= 1.15 * stock["iterations"]
        assert re.search("without widening from 12 bits, and within .* from 12 bits", output)

    return "sweep", 1, f"{CG} {TIGHT} -sweep 23,1,12", check, 0


def failed_preconditioners(ranks):
    """Only the last rank's row is at fault."""
    pivot = files.market("3 3 3\n1 1 2\n2 2 2\n3 3 0\n")
    folder = write({"missing.mtx": MISSING_DIAGONAL, "pivot.mtx": pivot})

    def check(output, rows):
        assert len(rows) == 16 and verdicts(rows) == {"both fail"}
        assert all("diagonal" in row["error"] for row in rows[:8])
        assert all(row["reason"] == "DIVERGED_PC_FAILED" for row in rows[:8] + rows[-2:])

    lists = "-methods gmres,minres -pcs bjacobi,sor -precisions single"
    unshifted = "-sub_pc_factor_shift_type none -sub_pc_factor_mat_solver_type petsc"
    return "failed-pc", ranks, f"{folder} {lists} {unshifted} -ksp_max_it 20", check, 0


def stuck_rank():
    """The others wait inside the second sweep for the rank that has no diagonal."""
    folder = write({"missing.mtx": MISSING_DIAGONAL})
    options = f"{folder} -pc_type sor -pc_sor_its 2 -patience 1"
    return "stuck", 3, options, says("rank 2 failed, .* all diagonal locations"), WRONG_STATE


def norms(args):
    """After a few steps, the recomputed norm is the one that the solver itself reports."""

    def check(output, rows):
        assert rows
        for row in rows:
            assert row["iterations"] >= 5, row
            assert math.isclose(row["residual"], row["history"][-1][1], rel_tol=1e-7), row

    sound = args.petsc >= NEWEST or not args.complex  # are stock's fbcgsr and pipegcr
    for name, options in {
        "usual": f"-methods cg,gmres,fgmres,bcgs,minres,symmlq,cr,bicg,gcr,cgne{',fbcgsr' * sound}",
        "natural": f"-methods cg,cr,fcg{',pipegcr' * sound} -ksp_norm_type natural",
        "plain": "-methods cg,gmres,bcgs,minres,cgne -ksp_norm_type unpreconditioned",
        "split": "-methods gmres -ksp_pc_side symmetric",
    }.items():
        steps = "-pcs jacobi -ksp_max_it 5 -precisions double"
        yield f"norms-{name}", 2, f"{SMALL} {steps} {options}", check, 0


def least_squares():
    tall = files.market("3 2\n1\n0.3\n2\n-1\n0.7\n5\n", "array real general")

    def check(output, rows):
        assert [row["method"] for row in rows] == ["lsqr"] * 2 + ["cgls"] * 2
        for row in rows:
            assert row["verdict"] == "ok" and row["norm"] == "normal-equations", row
            assert row["residual"] < 1e-8 and row["residual_2norm"] > 1e-3, row
        assert "skipped: tall.mtx: the matrix is 3 by 2" in output

    options = f"-methods cg,lsqr,cgls -precisions double {TIGHT}"
    return "least-squares", 2, f"{write({'tall.mtx': tall})} {options}", check, 0


def sound_files(binary, ranks):
    """The solver gets the right entries, and the rest of the folder is skipped or passed over."""
    sound, unsolvable = files.sound_files(binary), files.unsolvable_files(binary)
    folder = write(sound | unsolvable | {"README": b"Not a matrix\n", "binary.dat.info": b""})
    seen = write({}) / "seen"

    def check(output, rows):
        assert sorted(row["matrix"] for row in rows[::2]) == sorted(sound)
        for row, entries in zip(rows, binary.objects(seen.read_bytes()), strict=True):
            assert entries == sound[row["matrix"]][1], row["matrix"]
        for name, (_, message) in unsolvable.items():
            assert re.search(rf"skipped: \S*\b{name}{message}", output), name
        assert "README" not in output

    return "files", ranks, f"{folder} {READ_ONLY} -ksp_view_mat binary:{seen}::append", check, 0


def damaged_files(binary, ranks):
    damaged = files.damaged_files(binary)
    last = {"z.mtx": files.sound_files(binary)["plain.mtx"]}

    def check(output, rows):
        for name, (_, message) in damaged.items():
            assert re.search(rf"bad input: \S*/{name}{message}", output), name
        assert {row["matrix"] for row in rows} == {"z.mtx"}

    return "damaged", ranks, f"{write(damaged | last)} {READ_ONLY}", check, 2


def block_size(binary):
    """It comes from the .info file, and does not reach the next matrix."""
    matrix = binary.matrix(files.GENERAL)
    folder = write({"a": matrix, "a.info": b"-matload_block_size 3\n", "b": matrix})

    def check(output, rows):
        assert re.findall(r"rows=3, cols=3(.*)", output) == [", bs=3", ", bs=3", "", ""]

    return "block-size", 1, f"{folder} {READ_ONLY} -ksp_view_mat ::ascii_info", check, 0


def right_hand_sides(binary):
    b = [1.5, 0, -0.1]
    folder = write(
        {
            "both": binary.matrix(files.GENERAL) + binary.vector([7, 8, 9]),
            "binary": binary.vector(b),
            "array": files.market("3 1\n1.5\n0\n-0.1\n", "array real general"),
            "sparse": files.market("3 1 3\n3 1 -0.1\n1 1 1\n1 1 0.5\n"),
            "vector": b"%%MatrixMarket vector array real general\n3\n1.5\n0\n-0.1\n",
            "short": files.market("2 1\n1\n2\n", "array real general"),
        }
    )

    def check(seen, wanted, output, rows):
        assert list(binary.objects(seen.read_bytes())) == [wanted] * 2

    system = f"{folder}/both {READ_ONLY}"
    cases = {name: (f"-rhs {folder / name}", b) for name in ("binary", "array", "sparse", "vector")}
    cases |= {"following": ("", [7, 8, 9]), "ones": ("-rhs ones", [1, 1, 1])}
    for name, (option, wanted) in cases.items():
        seen = folder / f"seen-{name}"
        options = f"{system} {option} -ksp_view_rhs binary:{seen}::append"
        yield f"rhs-{name}", 2, options, partial(check, seen, wanted), 0
    short = says("short:2: the right-hand side has 2 rows, and the matrix has 3")
    yield "rhs-short", 2, f"{system} -rhs {folder}/short", short, 2


def bad_options(args, binary):
    folder = write(files.unsolvable_files(binary))
    for name, (options, message) in {
        "nothing": ("", "Name a matrix file"),
        "absent": ("absent.mtx", "absent.mtx: No such file"),
        "scalars": (f"{folder}/scalars.dat {CG}", "the values are (complex|real), and this PETSc"),
        "problem": ("-problems nonesuch", "no problem named nonesuch"),
        "method": (f"{SMALL} -methods cg,nonesuch", "KSP type nonesuch"),
        "inner": (f"{SMALL} -pcs bjacobi -sub_pc_type nonesuch", "PC type nonesuch"),
        "precision": (f"{SMALL} -precisions quad", "quad"),
        "both": (f"{CG} -methods gmres", "Give -methods or -ksp_type, not both"),
        "side": (f"{CG} -ksp_pc_side right", "does not support .*RIGHT"),
        "bits": (f"{CG} -sweep 24", "takes from 1 to 23 bits"),
        "type": (f"{CG} -mat_type baij", "neither a type of the plugin"),
        "output": (f"{CG} -csv absent/results.csv", "Cannot write absent/results.csv"),
        "loaded": (f"{CG} -dll_append {args.library}", "Leave out -dll_append"),
    }.items():
        # PETSc leaks when it rejects an option.
        yield f"bad-{name}", 1, f"{options} -malloc_dump 0", says(message), 2


def complex_matrices(listed, paths):
    """The true residuals are the harness's own, in long double."""

    def check(output, rows):
        assert {row["matrix"] for row in rows} == {row["file"] for row in listed} != set()
        assert "Safe: yes" in output, output[output.find("\nBroken") :]
        definite = {row["file"] for row in listed if row["class"] == "HPD"}
        for stock, row in pairs(rows):
            if row["pc"] == "jacobi" and row["method"] in ("cg", "gmres", "bcgs"):
                hermitian = row["matrix"] in definite
                assert row["reason"] == "CONVERGED_RTOL" or not hermitian, row
                if stock["reason"] == "CONVERGED_RTOL" and row["precision"] == "single":
                    assert row["fused"] and row["narrow_iterations"], row
                assert not row["fused"] or row["method"] != "cg" or hermitian, row

    lists = "-methods cg,gmres,bcgs,bicg -pcs jacobi,bjacobi -precisions auto,single,half"
    for ranks in (1, 2):
        yield "matrices-complex", ranks, f"{paths(listed)} {TIGHT} -repeats 0 {lists}", check, 0


def listed_matrices(folder):
    with (folder / "INDEX.tsv").open() as index:
        return list(csv.DictReader(index, delimiter="\t"))


def real_matrices(folder, is_complex):
    listed = listed_matrices(folder)

    def paths(rows):
        return shlex.join(str(folder / row["file"]) for row in rows)

    definite = [row for row in listed if row["class"] == "SPD"]

    def check_cg(output, rows):
        assert len(rows) == 5 * len(definite)
        for stock, row in pairs(rows):
            excused = row["residual"] <= stock["residual"] and row["vectors"] == "double"
            assert stock["reason"] == row["reason"] == "CONVERGED_RTOL" and row["fused"], row
            assert row["residual"] <= 1e-8 or excused, row
            assert row["precision"] == "auto" or row["narrow_iterations"], row

    cg = f"-ksp_type cg -pc_type jacobi -ksp_norm_type unpreconditioned {TIGHT} -repeats 0"
    for ranks in (1, 2, 3):
        yield "matrices-cg", ranks, f"{paths(definite)} {cg}", check_cg, 0

    if is_complex:
        yield from complex_matrices([row for row in listed if row["field"] == "complex"], paths)

    small = [row for row in listed if row["field"] != "complex" and int(row["entries"]) < 8000]
    small = [row for row in small if row["class"] != "rectangular"]

    def check_grid(output, rows):
        entries = {row["matrix"]: row["entries"] for row in rows}
        assert entries == {row["file"]: int(row["entries"]) for row in small}
        assert "Safe: yes" in output, output[output.find("\nBroken") :]

    for ranks, lists in {
        1: "-methods cg,gmres,fgmres,bcgs,minres -pcs jacobi,bjacobi -precisions auto,half",
        3: "-methods gmres,bcgs -pcs jacobi -precisions single -ksp_max_it 300",
    }.items():
        quick = f"{TIGHT} -ksp_max_it 1000 -repeats 0"
        yield "matrices-grid", ranks, f"{paths(small)} {quick} {lists}", check_grid, 0


def cases(args, backend):
    for ranks in (1, 3):
        yield rounded(ranks)
        if not args.sanitized:  # then PETSc does not count its memory
            yield grid(ranks)
    if args.petsc >= NEWEST:  # the SOR of older ones crashes where a diagonal entry is missing
        yield from (failed_preconditioners(ranks) for ranks in (1, 3))
        yield from [stuck_rank()] * (backend == "cpu")
    yield from (unattainable(), sweep(), least_squares())
    if args.matrices:
        yield from real_matrices(args.matrices, args.complex)
    if backend == "cpu":
        yield lost()
        binary = files.Binary("q" if args.index_bits == 64 else "i", 2 if args.complex else 1)
        for ranks in (1, 3):
            yield from (sound_files(binary, ranks), damaged_files(binary, ranks))
        yield from (block_size(binary), *norms(args))
        yield from (*right_hand_sides(binary), *bad_options(args, binary))


def complain(check, results, output):
    try:
        text = results.read_text() if results.exists() else ""
        check(output, json.loads(text or "[]"))
    except (AssertionError, LookupError, OSError, TypeError, ValueError):
        return traceback.format_exc()
    return None


def runs(args, backend):
    """The fields of each Run."""
    for name, ranks, options, check, status in cases(args, backend):
        results = write({}) / "results.json"
        command = [args.build / "harness/mxpcheck", "-json", results, *shlex.split(options)]
        checks = [partial(complain, check, results)]
        yield f"harness-{name}", backend, ranks, command, checks, status
