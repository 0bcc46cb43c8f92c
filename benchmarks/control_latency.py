"""The time from a report to the predictive controller's command, live between two processes."""

import numpy as np
import pandas as pd

from benchmarks.control import HOLD, TRACKED, identified, step_targets
from benchmarks.engines import ENGINES
from benchmarks.harness import Bench
from benchmarks.latency import Timed
from hcci.simulator import Server


def run(bench: Bench) -> None:
    engine = ENGINES[0]
    folder = identified(bench, engine, seed=0)
    targets = step_targets(folder, (50 if bench.quick else 10_000) // HOLD, seed=0)
    pd.DataFrame(targets, columns=TRACKED).assign(hold=HOLD).to_csv(
        bench.scratch / "targets.csv", index=False
    )
    controller = Timed.from_config(engine.config())
    assert isinstance(controller, Timed)
    with Server(controller) as server:
        sets = {"bus.interface": "socketcand", "bus.host": "127.0.0.1", "bus.port": server.port}
        arguments = "run", "simulated", "--track=targets.csv", f"--using={folder}", "--arm"
        summary = bench.in_own_process(*arguments, *(f"--set={key}={value}" for key, value in sets.items()))

    # The rig answers from its last cycles of listening to its last cycle. Only those that it steered count.
    phases = pd.read_csv(bench.scratch / summary["folder"] / "cycles.csv")["phase"]
    last_answered = np.flatnonzero(np.isfinite(controller.waits))[-1]
    waits = 1e3 * np.array(controller.waits[last_answered - len(phases) + 1 : last_answered + 1])
    waits = waits[phases.shift(-1) == "track"]
    missed = int(np.isnan(waits).sum()) + summary["tracking"]["missed_answers"]
    bench.table(
        "Milliseconds from a cycle's report to the controller's answer, timed at the simulated engine: "
        "48 ms a cycle over socketcand on loopback",
        ["Cycles", "Missed", "Median", "99th percentile", "99.9th", "Longest"],
        [[len(waits), missed, *np.nanpercentile(waits, [50, 99, 99.9, 100])]],
    )
