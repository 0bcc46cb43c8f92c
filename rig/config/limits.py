"""A config's limits as they are shown to a person: on screen, at the arming prompt and in the report."""

from typing import NamedTuple

from hcci.rig.config.config import Config
from hcci.rig.config.safety import Guard


class Limits(NamedTuple):
    low: float | None
    high: float | None


def watched(config: Config) -> dict[str, Limits]:
    """The measurements that define a misfire or cut a step short, each with its narrowest limits."""
    guards = config.guards.values()
    names = [*config.cleaning.misfire, *(guard.signal for guard in guards if guard.action != "abort")]
    bounds = [(name, bound.below, bound.above) for name, bound in config.cleaning.misfire.items()]
    bounds += [(guard.signal, guard.below, guard.above) for guard in guards]
    return {
        name: Limits(
            max((low for signal, low, _ in bounds if signal == name and low is not None), default=None),
            min((high for signal, _, high in bounds if signal == name and high is not None), default=None),
        )
        for name in names
        if name in config.measurements
    }


def describe(guard: Guard) -> str:
    """When a guard trips and what follows, in words."""
    sides = {"below": guard.below, "above": guard.above, "off its set value by": guard.lag_above}
    causes = [f"{side} {limit:g}" for side, limit in sides.items() if limit is not None]
    often = f" in {guard.count} of {guard.window} cycles" if guard.window > 1 else ""
    action = f"abort ({guard.abort.replace('_', ' ')})" if guard.action == "abort" else guard.action
    return f"{guard.signal} {' or '.join(causes + ['invalid'] * guard.invalid)}{often}: {action}"
