"""Whether the planners keep up with a live engine of nine actuators, between two processes."""

import numpy as np
import pandas as pd

from benchmarks.engines import LARGE_ENGINES
from benchmarks.harness import Bench
from benchmarks.latency import Timed
from hcci.identify.runs.folder import RunFolder
from hcci.rig.supervisor.supervisor import QUIET_CYCLES
from hcci.simulator import Server, run_simulated

ENGINE = LARGE_ENGINES[1]


def run(bench: Bench) -> None:
    """The live survey goes on from a whole one, since its planning grows with the number of points."""
    config = ENGINE.config(overrides=bench.survey_keys)
    run_simulated(config, bench.scratch / "earlier", plant=ENGINE.plant, survey_only=True)
    controller = Timed.from_config(config, ENGINE.plant)
    assert isinstance(controller, Timed)
    survey_cycles, cycles = (20, 20) if bench.quick else (1500, 3000)
    with Server(controller) as server:
        sets = {"bus.interface": "socketcand", "bus.host": "127.0.0.1", "bus.port": server.port}
        sets |= {"survey.cycles": survey_cycles, "cycles": cycles}
        arguments = "run", ENGINE.config_file, "--earlier=earlier", "--out=live", "--arm", "--no-fit"
        bench.in_own_process(*arguments, *(f"--set={key}={value}" for key, value in sets.items()))

    live = RunFolder(bench.scratch / "live")
    last_answered = np.flatnonzero(np.isfinite(controller.waits))[-1]
    answers = 1e3 * np.array(controller.waits[last_answered - len(live.cycles) + 1 : last_answered + 1])
    events = pd.DataFrame(live.events).query("event in ['held', 'step']")
    events["wait"] = events["cycle"].diff().where(events["event"].shift() == "held")
    rows = []
    for phase, waits in events.query("event == 'step'").groupby("phase", sort=False)["wait"]:
        # In its first cycles the rig only listens.
        own = answers[(live.cycles["phase"] == phase) & (live.cycles.index >= QUIET_CYCLES)]
        rows.append(
            [phase, len(own), np.isnan(own).sum(), np.nanpercentile(own, 99), waits.mean(), waits.max()]
        )
    bench.table(
        f"{ENGINE.name}, at {1e3 * controller.period:.0f} ms a cycle over socketcand on loopback",
        ["phase", "cycles", "missed", "99% of answers, ms", "cycles between steps, mean", "most"],
        rows,
    )
