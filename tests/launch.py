"""A run of a program on a backend, and checks of its output."""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field

BACKENDS = {
    "cpu": "-vec_type mxp -mat_type mxpaij",
    # The copies of an offloaded solve, with poisoned memory and AMD's wavefront width
    "cpu-as-gpu": "-vec_type mxp -mat_type mxpaij -mxp_host_separate -mxp_host_slice_height 64",
    "cuda": "-vec_type mxpcuda -mat_type mxpaijcusparse",
    "hip": "-vec_type mxphip -mat_type mxpaijhipsparse",
}
STOCK = "stock"  # in place of a backend: no types are named
FAILS = -1  # any exit status but 0 and that of a timeout
NEWEST = (3, 26)  # PETSc, for which the plugin has its own setups
GPUS = ("cuda", "hip")
COMMON = "-use_gpu_aware_mpi 0 -options_left 0 -malloc_dump"
# The sanitizer sees past the end of an array only if that is an allocation of its own.
SANITIZED = f"{COMMON} 0 -malloc_debug 0 -malloc_coalesce 0"

ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # MPI leaks
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_plm_ssh_agent": "false",  # all ranks are local, so ssh need not be installed
    "OMPI_MCA_btl": "self,vader",  # nor a network, whose warnings would mix with the results
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or each nonzero exit status takes 2 s
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


@dataclass
class Run:
    name: str
    backend: str
    ranks: int  # 0: the command runs as it is, with no mpiexec and no options
    command: list
    checks: list = field(default_factory=list)  # each takes the output, and returns a complaint
    status: int = 0  # or FAILS
    interpreter: str = ""

    @property
    def title(self):
        return f"{self.name} {self.backend} {self.ranks}"


def shows(pattern):
    return lambda output: None if re.search(pattern, output) else f"no match for {pattern}"


def below(pattern, bound):
    def check(output):
        found = re.search(pattern, output)
        return None if found and float(found[1]) <= bound else f"{pattern} is not below {bound}"

    return check


def logged(event):
    """The event ran, and did floating-point work."""
    return shows(rf"\n{event} +[1-9]\d* +\S+ +\S+ +\S+ +[1-9]\.\d\de\+")


def execute(args, run):
    """Returns the exit status and the output."""
    command = run.command
    if run.ranks:
        launcher = f"{args.mpiexec} -n {run.ranks} {args.wrapper} {run.interpreter}"
        types = "" if run.backend == STOCK else BACKENDS[run.backend]
        command = [
            *shlex.split(launcher),
            command[0],
            *shlex.split(f"{SANITIZED if getattr(args, 'sanitized', False) else COMMON} {types}"),
            *command[1:],
        ]
    command = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            ["timeout", str(args.timeout), *command],
            cwd=folder,
            env=ENVIRONMENT | os.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    return done.returncode, f"{shlex.join(command)}\n{done.stdout}"
