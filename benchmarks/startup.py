"""How soon the command line answers, and what the first run pays for compilation."""

import os
import subprocess
import sys

from benchmarks.harness import Bench, spread

HCCI = [sys.executable, "-m", "hcci.cli"]
STARTS = 15


def run(bench: Bench) -> None:
    def times(command: list[str], status: int, repeats: int, **environment: str) -> list[float]:
        def job() -> None:
            done = subprocess.run(
                command, cwd=bench.scratch, env=os.environ | environment, capture_output=True
            )
            if done.returncode != status:
                raise RuntimeError(done.stderr.decode())

        return bench.times(job, repeats)

    starts = {'python -c "import typer"': times([sys.executable, "-c", "import typer"], 0, STARTS)}
    for arguments, status in [("--help", 0), ("run --help", 0), ("run simulated --set cycels=1", 2)]:
        starts[f"hcci {arguments}"] = times([*HCCI, *arguments.split()], status, STARTS)
    if bench.earlier:
        starts["The earlier hcci --help"] = times([str(bench.earlier), *HCCI[1:], "--help"], 0, STARTS)
    rows = [[command, spread(taken)] for command, taken in starts.items()]
    bench.table(f"The median and range of {STARTS} starts", ["Command", "Seconds"], rows)

    if not bench.quick:
        short_run = [*HCCI, "run", "simulated", "--cycles", "2000"]
        pairs = [times(short_run, 0, 2, NUMBA_CACHE_DIR=str(bench.scratch / f"kernels-{n}")) for n in (1, 2)]
        bench.table(
            "hcci run simulated --cycles 2000, twice from an empty cache of kernels: seconds",
            ["First run", "Second run"],
            [list(map(spread, zip(*pairs, strict=True)))],
        )
