"""`indicate`: its errors on traces with a known burn, and its time and memory on long recordings."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Bench, spread
from benchmarks.traces import ENGINE, burn_angle, simulate
from hcci.identify import indicate

ANGLES = np.arange(-360.0, 360)
_KEYWORDS: dict[str, Any] = dict(ENGINE)
ENGINE_OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in ENGINE.items()]
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "hcci.cli", *sys.argv[1:]], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
"""Runs in a small process: a child's peak memory starts from its parent's."""


def _largest_errors(seed: int, count: int) -> dict[tuple[str, str, float], list[float]]:
    """Of NMEP in percent, and of CA10, CA50 and CA90 in degrees: by gas, burn duration and noise."""
    random, largest = np.random.default_rng(seed), {}
    for gas, gamma in (("ideal gas, no heat loss", 1.3), ("real gas, heat loss", None)):
        for shortest, longest in ((5, 14), (20, 35)):
            ca50, duration = random.uniform(-2, 15, count), random.uniform(shortest, longest, count)
            cycles = simulate(ca50, duration, random.uniform(300, 550, count), gamma=gamma)
            for noise in (0, 0.02):
                traces = cycles.at(ANGLES) + random.normal(0, noise, (count, 720))
                table = indicate(traces + random.normal(0, 5, (count, 1)), start=-360, **_KEYWORDS)
                errors = [100 * (table["nmep"] / cycles.nmep - 1)]
                errors += [table[f"ca{n}"] - burn_angle(ca50, duration, n / 100) for n in (10, 50, 90)]
                largest[gas, f"{shortest} to {longest}", noise] = [e.abs().max(skipna=False) for e in errors]
    return largest


def _accuracy(bench: Bench) -> None:
    count = 8 if bench.quick else 200
    by_seed = [_largest_errors(seed, count) for seed in bench.repeats(3)]
    bench.table(
        f"Largest error in {count} simulated cycles with a Wiebe burn, recompression and an unknown zero; "
        f"1° steps, default options. The median and range of {len(by_seed)} seeds",
        ("model", "CA10 to CA90, deg", "noise, bar", "NMEP, %", "CA10, deg", "CA50, deg", "CA90, deg"),
        [(*case, *map(spread, np.transpose([one[case] for one in by_seed]))) for case in by_seed[0]],
    )


def _write_columns(path: Path, block: Any, repeats: int) -> None:
    with path.open("w") as file:
        for angle, row in zip(ANGLES, block.T, strict=True):
            file.write(f"{angle:g}" + "".join(f"\t{value:.3f}" for value in row) * repeats + "\n")


def _speed(bench: Bench) -> None:
    burns = np.random.default_rng(0).uniform([-2, 5, 300], [15, 14, 550], (8 if bench.quick else 200, 3))
    block, rows = simulate(*burns.T).at(ANGLES).astype(np.float32), []
    for count in (400,) if bench.quick else (200, 30_000, 300_000):
        repeats = count // len(block)
        np.save(bench.scratch / "traces.npy", traces := np.tile(block, (repeats, 1)))
        in_python = bench.times(partial(indicate, traces, start=-360, **_KEYWORDS), 3)
        rows.append((count, "array, in Python", spread(in_python), ""))
        files = {"traces.npy": ".npy, a row per cycle"}
        if count <= 30_000:
            _write_columns(bench.scratch / "traces.txt", block, repeats)
            files["traces.txt"] = "text, a column per cycle"
        for name, kind in files.items():
            arguments = ["indicate", name, *ENGINE_OPTIONS, "--start=-360", "--out=cycles.csv", "--overwrite"]
            command = [sys.executable, "-c", _MEASURED, *arguments]
            printed = [subprocess.check_output(command, cwd=bench.scratch).split() for _ in bench.repeats(3)]
            rows.append((count, kind, *map(spread, np.array(printed, float).T)))
    bench.table(
        "Traces of 720 samples, in 3 repeats. Files go through hcci indicate --out, as a process of its own",
        ("traces", "source", "seconds", "peak memory, MB"),
        rows,
    )


def run(bench: Bench) -> None:
    _accuracy(bench)
    _speed(bench)
    if bench.data:
        fired, motored = sorted((bench.data / "yanmar-pressure").glob("*.txt"))
        engine = ("--bore=86", "--stroke=75", "--rod=118", "--compression-ratio=21.2")
        rows = []
        for name, options in (("as recorded", ()), ("from the motored traces", ("--motored", motored))):
            seconds, found = bench.hcci("indicate", fired, *engine, *options)
            rows.append((name, found["tdc_offset"], found["mean"]["nmep"], found["mean"]["ca50"], seconds))
        bench.table(
            "The Yanmar diesel's 60 fired cycles of 3,600 samples: means",
            ("top dead center", "offset, deg", "NMEP, bar", "CA50, deg", "seconds"),
            rows,
        )
