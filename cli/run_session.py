"""What run, survey and resume share: find the engine, have the run armed, record it, and show the result."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import typer

from hcci.base.errors import InputError
from hcci.cli.console import progress_bars, show_result
from hcci.cli.stop_signals import stopping_on_signals
from hcci.rig.config.config import Config
from hcci.rig.experiment import Experiment
from hcci.rig.link.adapters import check_buses, open_buses
from hcci.rig.monitor.arming import ask_to_arm
from hcci.rig.report.postprocess import conclude
from hcci.rig.report.summary_text import summary_lines
from hcci.simulator.lock_step import Simulation


def run_session(
    config: Config,
    prepare: Callable[[Config, bool], Experiment],
    *,
    plant: str | None,
    arm: bool,
    fit: bool,
    as_json: bool,
) -> None:
    """`prepare` makes the experiment from a config, and is told whether it will run in lock-step."""
    with redirect_stdout(sys.stderr):  # a plant's or a driver's prints are no result
        simulation = simulation_for(config, plant)
        config = simulation.config if simulation else config
        if fit and not (config.model.inputs and config.model.outputs):
            raise InputError("model: name inputs and outputs among the engine's signals, or pass --no-fit.")
        if not simulation:
            check_buses(config)
        experiment = prepare(config, bool(simulation))
        if not (simulation or arm or ask_to_arm(config)):
            raise InputError("Not armed. Nothing was sent.")
        connection = simulation.buses(experiment) if simulation else open_buses(config)
        with connection as buses, stopping_on_signals(experiment) as received:
            experiment.record_blocking(buses, armed=True, show=True)
    # Whoever sent a signal is not waiting for a fit. A resumed run replaces its earlier report.
    with progress_bars() as progress:
        summary = conclude(experiment.folder, fit=fit and not received, overwrite=True, progress=progress)
    show_result(summary, summary_lines(summary), as_json)
    if summary["outcome"] in ("aborted", "failed"):
        raise typer.Exit(3)


def simulation_for(config: Config, plant: str | None) -> Simulation | None:
    """On the command line, the `virtual` bus means the built-in simulator."""
    if config.bus.interface == "virtual":
        return Simulation(config, plant)
    if plant:
        raise InputError(
            f"--plant needs the built-in simulator, but bus.interface is {config.bus.interface}. "
            "Give --plant to `hcci simulate`, or use --set bus.interface=virtual."
        )
    return None
