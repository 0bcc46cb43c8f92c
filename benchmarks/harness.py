"""What every benchmark is handed: where to work, how to time, and how to show a table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcci.base.pages.page import format_cell


def processor_seconds() -> float:
    """Of this process and of its children that have ended, on all cores."""
    return sum(os.times()[:4])


@dataclass(frozen=True)
class Bench:
    quick: bool
    """Tiny inputs, to show that the benchmark runs. Its figures mean nothing."""
    data: Path | None
    """The folder of public data sets. Without it, the parts that need them are left out."""
    scratch: Path
    """An empty folder."""
    sysidentpy: Path | None
    """The Python of an environment with SysIdentPy, which needs an older NumPy than ours."""
    jax_sysid: Path | None = None
    """The Python of an environment with jax-sysid."""

    def seconds(self, job: Callable[[], object], repeats: int = 1) -> float:
        """The shortest wall-clock time of `job` over some repeats. Compile kernels first."""
        times = []
        for _ in range(1 if self.quick else repeats):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        return min(times)

    def hcci(self, *arguments: object) -> tuple[float, dict[str, Any]]:
        """Run a command with --json as its own process in the scratch folder: its seconds and its result."""
        command = [sys.executable, "-m", "hcci.cli", *map(str, arguments), "--json"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
        return time.perf_counter() - start, json.loads(done.stdout)

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Print a table as Markdown."""
        lines = [header, ["---"] * len(header), *rows]
        print(f"\n{title}\n", *(f"| {' | '.join(map(format_cell, line))} |" for line in lines), sep="\n")
        sys.stdout.flush()
