"""Install conda-forge packages into a folder: conda_install.py PREFIX SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    """Solve for specs on this platform and link the result into prefix."""
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "conda-cache")


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve(), sys.argv[2:]))
    # rattler's threads may still call into Python, which crashes if it is shutting down.
    os._exit(0)
