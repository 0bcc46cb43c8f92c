"""What are this signal's limits? Every part of the rig asks here."""

from dataclasses import dataclass
from typing import Literal

from hcci.data.limits import Interval
from hcci.identify.risk.guard_limit import GuardLimit
from hcci.rig.config.config import Config


@dataclass(frozen=True)
class SignalLimits:
    """The intervals that a config sets for one measurement, in its unit. `&` gives the tighter of two."""

    guards: Interval
    """Within it no guard trips."""
    misfire: Interval
    """Outside it a cycle has misfired: `cleaning.misfire`."""
    survey: Interval
    """What a stable point must keep to besides the guards: `survey.limits`."""


def signal_limits(config: Config, measurement: str) -> SignalLimits:
    guards = Interval()
    for guard in config.guards.values():
        if guard.signal == measurement:
            guards &= guard.interval
    misfire = config.cleaning.misfire.get(measurement)
    survey = config.survey.limits.get(measurement)
    return SignalLimits(
        guards=guards,
        misfire=misfire.interval if misfire else Interval(),
        survey=Interval.of(survey.min, survey.max) if survey else Interval(),
    )


def stable_interval(config: Config, measurement: str) -> Interval:
    """Where a stable point keeps a measurement. Guards on a condition do not count: no actuator moves it."""
    limits = signal_limits(config, measurement)
    return limits.survey if measurement in config.conditions else limits.survey & limits.guards


def step_limits(config: Config) -> list[GuardLimit]:
    """The limits that a step must keep, in the order of the guards. Conditions are left out."""
    tightest: dict[tuple[str, int], GuardLimit] = {}
    for name, guard in config.guards.items():
        if guard.signal in config.conditions:
            continue
        columns = tuple(config.sources(guard.signal))
        sides: dict[Literal[1, -1], float | None] = {1: guard.above, -1: guard.below}
        for sign, value in sides.items():
            known = tightest.get((guard.signal, sign))
            if value is not None and (known is None or sign * value < sign * known.value):
                tightest[guard.signal, sign] = GuardLimit(
                    name, guard.signal, sign, value, columns, guard.invalid
                )
    return list(tightest.values())


def combustion_limits(config: Config) -> dict[str, Interval]:
    """The measurements that define a misfire or cut a step short, each with its tightest limits."""
    guarded = [guard.signal for guard in config.guards.values() if guard.action != "abort"]
    limits = {name: signal_limits(config, name) for name in [*config.cleaning.misfire, *guarded]}
    return {name: limit.guards & limit.misfire for name, limit in limits.items()}
