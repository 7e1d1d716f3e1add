"""PETSc's tutorials give stock's results with the plugin. tutorials.txt lists them."""

import itertools
import math
import re
import shlex
import struct
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from launch import GPUS, STOCK, Run, execute

SCRATCH = tempfile.TemporaryDirectory()
SINGLE = "-mat_mxp_precision single -pc_mxp_precision single"
TOLERANCES = "-ksp_rtol 1e-10 -snes_rtol 1e-10 -snes_stol 0 -tao_gatol 1e-9 -tao_grtol 0"
AGREEMENT = 1e-7  # of solutions that meet those: these problems' condition numbers reach thousands
USUAL = {("cpu", 1, "single"), ("cpu-as-gpu", 3, "auto")}  # without a GPU, unless thorough
STOCK_RESULTS = {}
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")


@dataclass(frozen=True)
class Tutorial:
    source: str
    result: str
    single: str
    options: str
    large: str = ""

    @property
    def name(self):
        return self.source.replace("/tutorials", "")


def tutorials():
    lines = Path(__file__).with_name("tutorials.txt").read_text().splitlines()
    return [Tutorial(*map(str.strip, line.split("|"))) for line in lines if line[0] != "#"]


def prepare(build, tutorial, options):
    """A command, and a function of its output that gives the numbers of its result."""
    file = Path(tempfile.mkdtemp(dir=SCRATCH.name)) / "solution"
    words = (
        f"{TOLERANCES} -{tutorial.result}_view_solution binary:{file} -viewer_binary_skip_header"
    )
    words += " -elas_ksp_rtol 1e-10" if tutorial.result == "elas_ksp" else ""
    command = [build / "tutorials" / tutorial.source]
    command += shlex.split(f"{words} {tutorial.options} {options}")

    def result(output):
        if tutorial.result == "output":
            lines = [line for line in output.splitlines()[1:] if not re.search("mxp|type", line)]
            return [float(number) for number in NUMBER.findall("\n".join(lines))]
        data = file.read_bytes() if file.exists() else b""
        return struct.unpack(f">{len(data) // 8}d", data)

    return command, result


def distance(ours, stock):
    if len(ours) != len(stock) or not any(stock):
        return math.inf
    return math.dist(ours, stock) / math.hypot(*stock)


def narrow_parts(output):
    """From what -mxp_summary prints"""
    return re.findall(r"narrow (vectors|preconditioner)=[1-9]", output)


def runs(args, backend):
    def agrees(tutorial, ranks, result, output):
        if (tutorial, ranks) not in STOCK_RESULTS:
            command, read = prepare(args.build, tutorial, "")
            status, printed = execute(args, Run(tutorial.name, STOCK, ranks, command))
            STOCK_RESULTS[tutorial, ranks] = [] if status else read(printed)
        off = distance(result(output), STOCK_RESULTS[tutorial, ranks])
        return None if off <= AGREEMENT else f"the result is off stock's by {off:.2g}"

    def ran_as_listed(tutorial, output):
        ran = "narrow" if narrow_parts(output) else "double"
        return None if ran == tutorial.single else f"it ran in {ran}"

    for tutorial, ranks, precision in itertools.product(tutorials(), (1, 3), ("auto", "single")):
        if not (args.thorough or backend in GPUS or (backend, ranks, precision) in USUAL):
            continue
        named = precision == "single"
        load = (
            f"-dll_append {shlex.quote(str(args.library))} -mxp_summary {SINGLE if named else ''}"
        )
        command, result = prepare(args.build, tutorial, load)
        checks = [partial(agrees, tutorial, ranks, result)]
        checks += [partial(ran_as_listed, tutorial)] if named else []
        yield Run(f"tutorial {tutorial.name} {precision}", backend, ranks, command, checks)
