"""hcci check"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hcci.cli.config_options import ConfigName, Plant, Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson
from hcci.cli.start_up import import_python_can


def command(
    config: ConfigName,
    seconds: Annotated[
        float, Option(metavar="S", min=0.1, max=600, help="How many seconds to listen.")
    ] = 3.0,
    step: Annotated[
        bool,
        Option(
            "--step",
            help="After listening, take control of the engine and move each actuator by 5% of its range. "
            "It asks you to arm it first.",
        ),
    ] = False,
    arm: Annotated[bool, Option("--arm", help="Do what --step does, without asking first.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Folder for the log of the steps.")] = None,
    sets: Sets = None,
    plant: Plant = None,
    as_json: AsJson = False,
) -> None:
    """Test a config's wiring on the bus. Unless armed, it only listens.

    Exits with 3 if it finds a problem.

    Example: hcci check my-cell.yaml
    """
    loaded = configure(config, sets)

    import_python_can()
    from hcci.cli.run_session import simulation_for
    from hcci.cli.stop_signals import stopping_on_signals
    from hcci.rig.monitor.arming import ask_to_arm
    from hcci.rig.wiring_check.check import check_lines, check_wiring
    from hcci.simulator.lock_step import LockStepBus

    def ask() -> bool:
        return ask_to_arm(loaded, "make one small step of each actuator")

    if simulation := simulation_for(loaded, plant):
        with LockStepBus(simulation.controller) as bus:
            result = check_wiring(simulation.config, bus, seconds=seconds, armed=step or arm, out=out)
    else:
        armed = arm or (step and ask)
        result = check_wiring(
            loaded, seconds=seconds, armed=armed, out=out, show=True, around=stopping_on_signals
        )
    show_result(result, check_lines(result), as_json)
    if not result["ok"]:
        raise Exit(3)
