"""What a config asks of a stable point, and the envelope of a table of points under that config."""

import pandas as pd

from hcci.base.errors import InputError
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.fitting import fit_envelope
from hcci.identify.envelope.settings import EnvelopeSettings, Limit
from hcci.rig.config.config import Config


def conditions_of(config: Config) -> list[str]:
    """The measurements that the test cell holds, and the actuators do not: speed and temperatures."""
    names = dict.fromkeys([config.link.speed, *config.start.conditions])
    return [name for name in names if name in config.measurements]


def survey_settings(config: Config) -> EnvelopeSettings:
    """The survey's settings, with the tightest of its own limits and the guards' for each measurement."""
    limits = {}
    for name in config.measurements:
        own = config.survey.limits.get(name)
        guards = [g for g in config.guards.values() if g.signal == name and name not in conditions_of(config)]
        lows = [low for low in (own and own.min, *(g.below for g in guards)) if isinstance(low, float)]
        highs = [high for high in (own and own.max, *(g.above for g in guards)) if isinstance(high, float)]
        if lows and highs and max(lows) >= min(highs):
            raise InputError(
                f"survey.limits.{name}: with the guards, it must be above {max(lows):g} and below "
                f"{min(highs):g}, which nothing is. Mend these limits or the guards on {name}."
            )
        if own or lows or highs:
            scatter = own.scatter if own else None
            limits[name] = Limit(min=max(lows, default=None), max=min(highs, default=None), scatter=scatter)
    if not limits:
        raise InputError(
            "survey.limits: no result of the engine has a limit, so nothing tells stable from unstable. "
            "Add a guard or a limit, such as survey.limits.ca50.max."
        )
    return config.survey.model_copy(update={"limits": limits})


def envelope_from_table(table: pd.DataFrame, config: Config) -> Envelope:
    """The envelope of steady-state points that the user already has, within the config's limits."""
    rules = survey_settings(config)
    return fit_envelope(
        table,
        actuators={name: (actuator.min, actuator.max) for name, actuator in config.actuators.items()},
        limits=rules.limits,
        conditions=conditions_of(config),
        units=config.units,
        sigmas=rules.sigmas,
        caution=rules.caution,
        reach=rules.reach,
    )
