"""A whole experiment in one call: prepare it, attend it while it runs, and conclude it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import can

from hcci.base.progress import Progress, silent
from hcci.rig.config.config import ConfigSource
from hcci.rig.experiment import Experiment
from hcci.rig.link.bus import Clock
from hcci.rig.monitor.monitor import monitor
from hcci.rig.report.postprocess import conclude


async def record_monitored(
    experiment: Experiment, buses: Sequence[can.BusABC], *, armed: bool, show: bool = False
) -> None:
    """Run the engine with the config's telemetry and, if `show`, the live view and its keys."""
    async with monitor(experiment, show=show):
        await experiment.record(buses, armed=armed)


async def run_experiment(
    config: ConfigSource,
    bus: can.BusABC,
    out: str | Path,
    *,
    armed: bool = False,
    second_bus: can.BusABC | None = None,
    fit: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Run an experiment over any python-can bus, write its folder `out`, and return its summary.

    Nothing is sent unless `armed`. The options are `cycles`; `seed`; `envelope`, a file that replaces the
    survey; `sequence`, a table to play; `earlier`, run folders to learn from; `survey_only`; and `planner`,
    your own source of steps.
    """
    options.setdefault("lock_step", isinstance(bus, Clock))
    experiment = await asyncio.to_thread(Experiment.new, config, out, **options)
    try:
        await record_monitored(experiment, [bus, second_bus] if second_bus else [bus], armed=armed)
    except asyncio.CancelledError:
        await asyncio.to_thread(conclude, experiment.folder, fit=False)
        raise
    return await asyncio.to_thread(conclude, experiment.folder, fit=fit, progress=progress)
