"""`indicate`: its errors on traces with a known burn, and its time and memory on long recordings."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Bench
from benchmarks.traces import ENGINE, Cycles, burn_angle, simulate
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


def _accuracy(bench: Bench) -> Cycles:
    random, count, rows = np.random.default_rng(1), 8 if bench.quick else 200, []
    for gas, gamma in (("ideal gas, no heat loss", 1.3), ("real gas, heat loss", None)):
        for shortest, longest in ((20, 35), (5, 14)):
            ca50, duration = random.uniform(-2, 15, count), random.uniform(shortest, longest, count)
            cycles = simulate(ca50, duration, random.uniform(300, 550, count), gamma=gamma)
            for noise in (0, 0.02):
                traces = cycles.at(ANGLES) + random.normal(0, noise, (count, 720))
                table = indicate(traces + random.normal(0, 5, (count, 1)), start=-360, **_KEYWORDS)
                errors = [100 * (table["nmep"] / cycles.nmep - 1)]
                errors += [table[f"ca{n}"] - burn_angle(ca50, duration, n / 100) for n in (10, 50, 90)]
                rows.append((gas, f"{shortest} to {longest}", noise, *(e.abs().max() for e in errors)))
    bench.table(
        f"Largest error in {count} simulated cycles with a Wiebe burn, recompression and an unknown zero; "
        "1° steps, default options",
        ("model", "CA10 to CA90, deg", "noise, bar", "NMEP, %", "CA10, deg", "CA50, deg", "CA90, deg"),
        rows,
    )
    return cycles


def _write_columns(path: Path, block: Any, repeats: int) -> None:
    with path.open("w") as file:
        for angle, row in zip(ANGLES, block.T, strict=True):
            file.write(f"{angle:g}" + "".join(f"\t{value:.3f}" for value in row) * repeats + "\n")


def _speed(bench: Bench, cycles: Cycles) -> None:
    block, rows = cycles.at(ANGLES).astype(np.float32), []
    for count in (400,) if bench.quick else (200, 30_000, 300_000):
        repeats = count // len(block)
        np.save(bench.scratch / "traces.npy", traces := np.tile(block, (repeats, 1)))
        rows.append(
            (count, "array, in Python", bench.seconds(partial(indicate, traces, start=-360, **_KEYWORDS)), "")
        )
        files = {"traces.npy": ".npy, a row per cycle"}
        if count <= 30_000:
            _write_columns(bench.scratch / "traces.txt", block, repeats)
            files["traces.txt"] = "text, a column per cycle"
        for name, kind in files.items():
            arguments = ["indicate", name, *ENGINE_OPTIONS, "--start=-360", "--out=cycles.csv", "--overwrite"]
            printed = subprocess.check_output(
                [sys.executable, "-c", _MEASURED, *arguments], cwd=bench.scratch
            )
            rows.append((count, kind, *map(float, printed.split())))
    bench.table(
        "Traces of 720 samples. Files go through hcci indicate --out, as a process of its own",
        ("traces", "source", "seconds", "peak memory, MB"),
        rows,
    )


def run(bench: Bench) -> None:
    _speed(bench, _accuracy(bench))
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
