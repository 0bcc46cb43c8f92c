"""The prompt at which an operator lets the rig take control of an engine."""

import sys

from rich.console import Console
from rich.table import Table

from hcci.base.errors import InputError
from hcci.rig.config.config import Config
from hcci.rig.config.operating_points import describe_conditions, point_conditions
from hcci.rig.monitor.keyboard import discard_typed

ARMING_WORD = "arm"
"""A whole word, since Enter or `y` is pressed from habit."""


def ask_to_arm(config: Config, purpose: str = "run the experiment") -> bool:
    """Show the bus, the limits, the safe point and the guards, and wait for the operator's word."""
    safe_levels = config.safe_levels
    if not sys.stdin.isatty():
        raise InputError("Not armed, and there is no terminal to ask on. Nothing was sent. Pass --arm.")
    actuators = Table("Actuator", "Lowest", "Safe point", "Highest", "Unit", "Sent as", box=None)
    for (name, actuator), safe in zip(config.actuators.items(), safe_levels, strict=True):
        levels = (f"{level:g}" for level in (actuator.min, safe, actuator.max))
        signals = [d.signal + (f" {d.trim:+g}" if d.trim else "") for d in config.drives(name).values()]
        actuators.add_row(name, *levels, actuator.unit, ", ".join(signals))
    guards = Table("Guard", "Rule", box=None)
    for name, guard in config.guards.items():
        guards.add_row(name, guard.describe())

    bus = config.bus
    where = f"{bus.interface} {bus.channel}"
    if bus.port:
        where += f" at {bus.host or '127.0.0.1'}:{bus.port}"
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    console.print(f"hcci will take control of the engine on {where} to {purpose}.\n", style="bold")
    console.print(actuators, "", guards if config.guards else "There are NO guards.", "")
    if config.operating_points:
        console.print(_describe_campaign(config), "")
    console.print(_describe_failure(config), "")
    console.print("hcci does not replace the cell's emergency stop.", style="bold")
    discard_typed()
    try:
        answer = console.input(f"Type '{ARMING_WORD}' to begin, or anything else to leave: ")
    except (EOFError, KeyboardInterrupt):
        console.print()
        return False
    return answer.strip().lower() == ARMING_WORD


def _describe_campaign(config: Config) -> str:
    points = "; ".join(map(describe_conditions, point_conditions(config.operating_points)))
    lines = [f"Operating points: {points}. The safe point may move with the conditions."]
    for name in config.asked_ranges:
        if set_point := config.set_points.get(name):
            lines.append(
                f"The rig sets {name} through {set_point.signal}, by up to {set_point.rate:g} per cycle."
            )
        else:
            lines.append(f"You will be asked to set {name}.")
    return "\n".join(lines) + "\n"


def _describe_failure(config: Config) -> str:
    recovery = config.recovery
    first, *eased = (
        ", ".join(f"{name} {level:g}" for name, level in stage.items()) or "the safe point"
        for stage in recovery.relight_stages
    )
    on_knock = f", and on knock at {', then at '.join(eased)}" if first != eased[-1] else ""
    action = "the fuel is cut" if config.link.fuel_cut else "the engine is handed back"
    return (
        f"A dead cylinder is relit at {first}{on_knock}. "
        f"After {recovery.max_failing} dead or knocking cycles, {action}.\n"
    )
