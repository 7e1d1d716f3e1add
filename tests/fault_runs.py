"""The cases of test_faults, each in a process of its own. Some must end the job."""

from launch import FAILS, Run, shows

ENDS = "so the job ends"


def runs(args, backend):
    def case(name, ranks, *checks, options=(), status=0):
        command = [args.build / "tests/test_faults", "-case", name, *options]
        return Run(f"faults-{name}", backend, ranks, command, list(checks), status)

    yield case("FullHost", 1, options=["-malloc_dump", 0])
    yield case("FullForVectors", 1)
    yield case("FullHost", 3, shows(f"Out of .* memory.* {ENDS}"), status=FAILS)
    yield case("TooManyColumns", 1)
    yield case("TooManyColumns", 2, shows(f"can index at most.* {ENDS}"), status=FAILS)
    if backend != "cpu":
        if not args.sanitized:  # then PETSc does not count its memory
            yield case("Cycles", 1)
        for ranks in (1, 3):
            yield case("FullDevice", ranks, shows("WARNING! Out of .* kept in the host's memory"))
