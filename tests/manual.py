"""Run the commands that the README and the manual show, and try the installation.

All happens outside the checkout, in the unpacked archive of make dist, at small sizes and on the
CPU. A block of commands that would take minutes only has its make targets looked up. One that is
marked "sh WORD" needs other software, and runs only with --needs WORD.
"""

import argparse
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from launch import Run

ROOT = Path(__file__).resolve().parent.parent
LONG = r"make (\S+=\S+ )*(test|bench|petsc-cuda|programs|lint|tutorials|time-)|tests/run.py"
ON_CPU = {"mxpaijcusparse": "mxpaij", "mxpcuda": "mxp", "cuda.opts": "cpu.opts"}
INSTALLED = """bin/mxpcheck include/petscmxp.h include/petscmxptypes.h lib/libpetscmxp.so
lib/pkgconfig/petscmxp.pc share/petscmxp/LICENSE share/petscmxp/cpu.opts"""
MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n3 3 4\n1 1 2\n2 2 3\n3 3 2\n2 1 -1\n"


def command(args, needs=""):
    """For the test runner"""
    tools = ["--mpiexec", args.mpiexec, "--cc", args.cc, "--python", args.python or sys.executable]
    kernels = "" if args.thorough else f"KERNELS={args.kernels}"
    tools += ["--make-variables", f"{args.make_variables} {kernels}", "--library", args.library]
    return [sys.executable, __file__, *tools, "--needs", needs]


def runs(args, backend):
    if backend == "cpu" and args.cc:
        yield Run("manual", backend, 0, command(args))


def shell(script, folder, succeeds=True):
    print(f"$ {script}", flush=True)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, text=True, capture_output=True, check=False
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds and "no solve had a matrix" not in output, output[
        -3000:
    ]
    print(*re.findall(r"(?m)^mxp: solves.*\n", output), sep="", end="")
    return output


def pages(tree):
    return [tree / "README.md", *sorted((tree / "docs").glob("*.md"))]


def blocks(tree, needs):
    """Getting started comes first, since other pages build on it."""
    ordered = sorted(pages(tree), key=lambda page: page.name not in ("README.md", "start.md"))
    for page in ordered:
        for word, block in re.findall(r"(?ms)^```sh ?(\w*)\n(.*?)^```", page.read_text()):
            for name, other in ON_CPU.items():
                block = block.replace(name, other)
            if word == needs:
                yield block


def provide_tools(args, home):
    (home / "bin").mkdir()
    for name, words in (("mpiexec", args.mpiexec), ("mpicc", args.cc), ("python", args.python)):
        (home / "bin" / name).write_text(
            f'#!/bin/sh\nPATH={shlex.quote(os.environ["PATH"])}\nexec {words} "$@"\n'
        )
        (home / "bin" / name).chmod(0o755)
    os.environ["PATH"] = f"{home / 'bin'}:{os.environ['PATH']}"


def unpack(home):
    shell(f"make dist BUILD={home} && tar -xzf {home}/*.tar.gz -C {home}", ROOT)
    (tree,) = (path for path in home.glob("petsc-mxp-*") if path.is_dir())
    if (ROOT / ".git").exists():
        tracked = set(shell("git -c safe.directory='*' ls-files", ROOT).split()) - {".gitignore"}
        assert not [
            name for name in tracked if (ROOT / name).exists() and not (tree / name).exists()
        ]
    return tree


def provide_inputs(tree):
    """The program and the files that stand for a user's own"""
    shell("make examples && cp build/examples/diffusion app && cp examples/api.c app.c", tree)
    shell("./app -ksp_view_mat binary:system.petsc -ksp_view_rhs binary:system.petsc::append", tree)
    (tree / "matrices").mkdir()
    for name in ("matrix.mtx", "matrices/a.mtx"):
        (tree / name).write_text(MATRIX)


def run_blocks(tree):
    rules = subprocess.run(
        ["make", "-pq", "info"], cwd=tree, text=True, capture_output=True, check=False
    )
    for block in blocks(tree, ""):
        lines = block.splitlines()
        if not importlib.util.find_spec("matplotlib"):
            lines = [line for line in lines if "needs matplotlib" not in line]
        long = [i for i, line in enumerate(lines) if re.search(LONG, line)]
        for target in re.findall(r"\bmake (?:-\S+ )*([a-z][a-z-]*)(?!\S)", block):
            assert re.search(rf"(?m)^{target}:", rules.stdout), f"there is no make {target}"
        script = "\n".join(lines[: min(long, default=len(lines))])
        if script.startswith("-"):
            script = f"./app -options_file $MXP/share/petscmxp/cpu.opts {script}"
        shell(script, tree)


def check_names(tree):
    """Links lead somewhere, and the plugin has the options and functions that are named."""
    code = [path for top in ("src", "include", "harness") for path in (tree / top).rglob("*.[ch]")]
    source = "".join(path.read_text() for path in code)
    for page in pages(tree):
        text = page.read_text()
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                anchors = [
                    re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings
                ]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"
        names = re.findall(
            r"(?<![\w-])-(?:vec_|mat_|ksp_|pc_)?mxp_(?!pc_)\w*[a-z]\b|\b\w*MXP[A-Z]\w+(?=\()", text
        )
        assert not [name for name in names if name not in source], (page.name, names)


def check_installation(tree, home):
    """Staged, moved into a place with a space in its name, and used when the source has gone"""
    stage, prefix = home / "stage", home / "my software"
    assert "absolute path" in shell("make install PREFIX=here", tree, succeeds=False)
    shell(f"make install DESTDIR={stage} PREFIX='{prefix}'", tree)
    staged = stage / prefix.relative_to("/")
    files = [path for path in stage.rglob("*") if path.is_file()]
    assert {str(path.relative_to(staged)) for path in files} == set(INSTALLED.split()), files
    assert not prefix.exists()
    shutil.copytree(staged, prefix)
    shell(
        f"make uninstall DESTDIR={stage} PREFIX='{prefix}'",
        tree,
    )
    assert not [path for path in stage.rglob("*") if path.is_file()]
    shell(f"cp examples/api.c build/examples/diffusion {home}", tree)
    shutil.rmtree(tree)

    loads = (
        f"./diffusion -options_file '{prefix}/share/petscmxp/cpu.opts' -ksp_mxp_precision single"
    )
    assert "narrow vectors=1" in shell(f"{loads} -mxp_summary", home)
    flags = f"$(PKG_CONFIG_PATH='{prefix}/lib/pkgconfig' pkg-config --cflags --libs petscmxp)"
    assert "preconditioner in half" in shell(f'eval mpicc api.c -o api "{flags}" && ./api', home)
    assert "Safe: yes" in shell(f"'{prefix}/bin/mxpcheck' -problems diffusion7", home)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("mpiexec", "cc", "python", "make-variables", "library", "needs"):
        parser.add_argument(f"--{option}", required=True)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        provide_tools(args, home)
        if args.needs:
            os.environ["MXP"] = str(Path(args.library).parent.parent)
            for block in blocks(ROOT, args.needs):
                shell(block, ROOT)
            return
        variables = f"BUILD=build LIBDIR=lib BACKENDS=none PETSC_ARCH= {args.make_variables}"
        os.environ["MAKEFLAGS"] = f"-j{os.cpu_count()} -- {variables} BENCH_OPTIONS=-rows\\ 20000"
        os.environ["PETSC_OPTIONS"] = "-n 12 -rows 2000 -options_left 0 -use_gpu_aware_mpi 0"
        os.environ |= {"HOME": str(home), "MXP": str(home / "mxp")}
        tree = unpack(home)
        check_names(tree)
        provide_inputs(tree)
        run_blocks(tree)
        check_installation(tree, home)


if __name__ == "__main__":
    main()
