"""The cycle loop in lock-step: its rate against a bare bus, and its memory in a long run."""

import asyncio
import multiprocessing
import os
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import can
import numpy as np
import pandas as pd

from benchmarks.harness import Bench, spread
from hcci.data.can.assembly import CycleData
from hcci.rig import Experiment, load_config, replay
from hcci.simulator import Controller, LockStepBus

REPORT_FRAMES = 4
"""In each cycle of the reference DBC. One command answers them."""
FRAME = can.Message(arbitration_id=0x100, is_extended_id=False, data=bytes(8))


def run(bench: Bench) -> None:
    _rates(bench)
    _memory(bench)


def _rates(bench: Bench) -> None:
    cycles, folders = 300 if bench.quick else 5_000, count()
    sequence = bench.scratch / "steps.csv"
    safe = load_config("simulated").safe_point
    steps = pd.DataFrame([safe] * (cycles // 25)).assign(hold=25)
    steps.assign(ivo=steps["ivo"] + steps.index % 2).to_csv(sequence, index=False)

    def rig() -> float:
        config = load_config("simulated")
        out = bench.scratch / f"rate-{next(folders)}"
        experiment = Experiment.new(config, out, sequence=sequence, lock_step=True)
        with LockStepBus(Controller.from_config(config)) as bus:
            start = time.perf_counter()
            asyncio.run(experiment.record([bus], armed=True))
            return (experiment.loop.state.cycle + 1) / (time.perf_counter() - start)

    def bare(loop: Callable[[can.BusABC, can.BusABC, int, int], object], frames: int) -> float:
        with can.Bus("bare", "virtual") as near, can.Bus("bare", "virtual") as far:
            return cycles / bench.seconds(partial(loop, near, far, frames, cycles))

    jobs = {
        "hcci: engine, checksums, guards and three logs": rig,
        f"asyncio with a Notifier, {REPORT_FRAMES} + 1 frames": partial(bare, _notifier_loop, REPORT_FRAMES),
        "asyncio with a Notifier, 1 + 1 frames": partial(bare, _notifier_loop, 1),
        f"two blocking threads, {REPORT_FRAMES} + 1 frames": partial(bare, _thread_loop, REPORT_FRAMES),
        "two blocking threads, 1 + 1 frames": partial(bare, _thread_loop, 1),
    }
    rates = np.array([[job() for job in jobs.values()] for _ in bench.repeats(3)]).T
    bench.table(
        "Lock-step rate beside bare python-can round trips on its virtual bus, which decode and log nothing. "
        "The median and range of 3 repeats",
        ["Loop", "Round trips a second", "hcci's rate as a share of it"],
        [[name, spread(rate), spread(rates[0] / rate)] for name, rate in zip(jobs, rates, strict=True)],
    )


def _answer(far: can.BusABC, frames: int, trips: int) -> threading.Thread:
    def answer() -> None:
        for _ in range(trips):
            far.recv()
            for _ in range(frames):
                far.send(FRAME)

    thread = threading.Thread(target=answer)
    thread.start()
    return thread


def _thread_loop(near: can.BusABC, far: can.BusABC, frames: int, trips: int) -> None:
    thread = _answer(far, frames, trips)
    for _ in range(trips):
        near.send(FRAME)
        for _ in range(frames):
            near.recv()
    thread.join()


def _notifier_loop(near: can.BusABC, far: can.BusABC, frames: int, trips: int) -> None:
    async def ask() -> None:
        reader = can.AsyncBufferedReader()
        with can.Notifier(near, [reader], timeout=0.005, loop=asyncio.get_running_loop()):
            for _ in range(trips):
                near.send(FRAME)
                for _ in range(frames):
                    await reader.get_message()

    thread = _answer(far, frames, trips)
    asyncio.run(ask())
    thread.join()


def _memory(bench: Bench) -> None:
    if not Path("/proc/self/statm").exists():
        print("\nMemory is measured only on Linux.")
        return
    cycles, out = 1_000 if bench.quick else 100_000, bench.scratch / "long"
    bench.hcci("survey", "simulated", *bench.survey_options, "--out=survey")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        samples = fresh.submit(_long_run, out, bench.scratch / "survey", cycles).result()
    bench.table(
        "Memory in one long lock-step run of `simulated`, with its screening, in a process of its own",
        ["Cycles so far", "Seconds", "Resident MB"],
        samples,
    )
    start, identical = time.perf_counter(), replay(out).identical
    bench.table("Its replay", ["Seconds", "Same decisions"], [[time.perf_counter() - start, identical]])
    shutil.rmtree(out)


def _long_run(out: Path, envelope: Path, cycles: int) -> list[list[float]]:
    experiment = Experiment.new("simulated", out, envelope=envelope, cycles=cycles, lock_step=True)
    samples: list[list[float]] = []
    marks, start = {cycles // 10, cycles // 3, 2 * cycles // 3, cycles}, time.perf_counter()

    def sample(heard: object) -> None:
        if isinstance(heard, CycleData) and heard.cycle in marks:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            samples.append(
                [heard.cycle, time.perf_counter() - start, pages * os.sysconf("SC_PAGE_SIZE") / 1e6]
            )

    experiment.loop.listeners.append(sample)
    with LockStepBus(Controller.from_config(experiment.config)) as bus:
        asyncio.run(experiment.record([bus], armed=True))
    return samples
