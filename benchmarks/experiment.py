"""The commands of a whole simulated run, each as its own process, beside an earlier hcci if one is given."""

import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, spread

SEEDS = 3


def run(bench: Bench) -> None:
    config = ["simulated", *bench.survey_options]
    if bench.quick:
        config += ["--cycles=600", "--set=model.model=arx"]
    versions = {"today": Path(sys.executable)} | ({"earlier": bench.earlier} if bench.earlier else {})

    def seconds(version: str, *arguments: object) -> float:
        if version == "today":
            return bench.hcci(*arguments)[0]
        return bench.seconds(partial(bench.in_own_process, *arguments, python=versions[version]))

    for version in () if bench.quick else versions:  # compiles the kernels
        seconds(version, "run", *config, "--set=survey.points=20", "--cycles=1000")
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    repeatable = []
    for seed in bench.repeats(SEEDS):
        for version in versions:
            fitted, unfitted = (f"{version}-{seed}-{kind}" for kind in ("fitted", "unfitted"))
            simulated = "run", *config, f"--seed={seed}"
            commands = {
                "run simulated: survey, excitation, fit and report": (*simulated, f"--out={fitted}"),
                "The same with --no-fit": (*simulated, "--no-fit", f"--out={unfitted}"),
                "replay of that run": ("replay", unfitted),
            }
            for label, arguments in commands.items():
                times[label][version].append(seconds(version, *arguments))
        first, second = (_cycles(bench.scratch / f"today-{seed}-{kind}") for kind in ("fitted", "unfitted"))
        repeatable.append(first.equals(second))

    rows = [[label, *map(spread, taken.values())] for label, taken in times.items()]
    header = ["Command", "Seconds"]
    if bench.earlier:
        header += ["The earlier hcci", "Ratio"]
        for row, taken in zip(rows, times.values(), strict=True):
            row.append(spread(np.divide(taken["today"], taken["earlier"])))
    bench.table(f"Once compiled: the median and range of {len(repeatable)} seeds", header, rows)
    bench.table(
        "Two runs with the same seed",
        ["Seeds", "Those with equal rows, apart from time"],
        [[len(repeatable), sum(repeatable)]],
    )


def _cycles(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "cycles.csv").drop(columns="time")


def cut_short(folder: Path, lost: int) -> None:
    """Leave a run's logs as a crash would have, `lost` cycles before its end."""
    rows = (folder / "cycles.csv").read_text().splitlines(keepends=True)[:-lost]
    events = (folder / "events.jsonl").read_text("utf-8").splitlines(keepends=True)
    (folder / "cycles.csv").write_text("".join(rows))
    kept = (line for line in events if json.loads(line)["cycle"] < len(rows) - 1)
    (folder / "events.jsonl").write_text("".join(kept), "utf-8")
