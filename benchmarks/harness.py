"""What every benchmark is handed: where to work, how to time, and how to show a table."""

import io
import json
import logging
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcci.base.pages.page import format_cell
from hcci.cli.main import main

QUICK_SURVEY = {"survey.points": 12}


def processor_seconds() -> float:
    """Of this process and of its children that have ended, on all cores."""
    return sum(os.times()[:4])


def spread(values: Iterable[float]) -> str:
    """The median, with the lowest and the highest in brackets."""
    ordered = sorted(values)
    figures = (float(f"{one:.3g}") for one in (statistics.median(ordered), ordered[0], ordered[-1]))
    median, low, high = map(format_cell, figures)
    return median if low == high else f"{median} ({low} to {high})"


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
    earlier: Path | None = None
    """The Python of an environment with an earlier hcci, whose commands are timed beside today's."""

    @property
    def survey_keys(self) -> dict[str, Any]:
        """Config overrides that keep a survey short, when quick."""
        return dict(QUICK_SURVEY) if self.quick else {}

    @property
    def survey_options(self) -> list[str]:
        """The same for a command."""
        return [f"--set={key}={value}" for key, value in self.survey_keys.items()]

    def repeats(self, count: int) -> range:
        """The numbers of so many repeats or seeds; only one when quick."""
        return range(1 if self.quick else count)

    def times(self, job: Callable[[], object], repeats: int) -> list[float]:
        """The wall-clock seconds of each repeat of `job`. Compile kernels first."""
        times = []
        for _ in self.repeats(repeats):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        return times

    def seconds(self, job: Callable[[], object], repeats: int = 1) -> float:
        """The shortest of `times`."""
        return min(self.times(job, repeats))

    def hcci(self, *arguments: object) -> tuple[float, dict[str, Any]]:
        """Run a command with --json as its own process in the scratch folder: its seconds and its result.

        When quick it runs in this process, since starting one would take most of the time.
        """
        start = time.perf_counter()
        result = self.in_process(*arguments) if self.quick else self.in_own_process(*arguments)
        return time.perf_counter() - start, result

    def in_own_process(self, *arguments: object, python: str | Path = sys.executable) -> dict[str, Any]:
        """A command's result."""
        command = [str(python), "-m", "hcci.cli", *map(str, arguments), "--json"]
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True, check=False)
        return _result(arguments, done.returncode, done.stdout, done.stderr)

    def in_process(self, *arguments: object) -> dict[str, Any]:
        """A command's result, without the cost of starting Python and importing."""
        printed, notes, status = io.StringIO(), io.StringIO(), None
        with chdir(self.scratch), redirect_stdout(printed), redirect_stderr(notes):
            try:
                main([*map(str, arguments), "--json"])
            except SystemExit as ending:
                status = ending.code
        logging.getLogger("hcci").setLevel(logging.WARNING)
        return _result(arguments, status, printed.getvalue(), notes.getvalue())

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Print a table as Markdown."""
        lines = [header, ["---"] * len(header), *rows]
        print(f"\n{title}\n", *(f"| {' | '.join(map(format_cell, line))} |" for line in lines), sep="\n")
        sys.stdout.flush()


def _result(arguments: Sequence[object], status: object, printed: str, notes: str) -> dict[str, Any]:
    if status:
        raise RuntimeError(f"hcci {' '.join(map(str, arguments))} exited with {status}:\n{notes}")
    return dict(json.loads(printed))
