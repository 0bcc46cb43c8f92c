"""How soon the command line answers, and what the first run pays for compilation."""

import os
import subprocess
import sys
from functools import partial

from benchmarks.harness import Bench

HCCI = [sys.executable, "-m", "hcci.cli"]


def run(bench: Bench) -> None:
    def seconds(command: list[str], status: int, repeats: int, **environment: str) -> float:
        def job() -> None:
            done = subprocess.run(
                command, cwd=bench.scratch, env=os.environ | environment, capture_output=True
            )
            if done.returncode != status:
                raise RuntimeError(done.stderr.decode())

        return bench.seconds(job, repeats)

    bare = seconds([sys.executable, "-c", "import typer"], 0, 15)
    rows = [['python -c "import typer"', 1e3 * bare, 1.0]]
    for arguments, status in [("--help", 0), ("run --help", 0), ("run simulated --set cycels=1", 2)]:
        taken = seconds([*HCCI, *arguments.split()], status, 15)
        rows.append([f"hcci {arguments}", 1e3 * taken, taken / bare])
    bench.table("The best of 15 starts", ["command", "ms", "ratio"], rows)

    if not bench.quick:
        short_run = [*HCCI, "run", "simulated", "--cycles", "2000"]
        timed = partial(seconds, short_run, 0, 1, NUMBA_CACHE_DIR=str(bench.scratch / "kernels"))
        bench.table(
            "hcci run simulated --cycles 2000", ["first run, s", "second run, s"], [[timed(), timed()]]
        )
