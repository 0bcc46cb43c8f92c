"""What a config asks of a stable point, and the envelope of a table of points under that config."""

import pandas as pd

from hcci.base.errors import InputError
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.fitting import fit_envelope
from hcci.identify.envelope.settings import StabilityLimit
from hcci.rig.config.config import Config
from hcci.rig.config.limits import stable_interval
from hcci.rig.config.survey import SurveySettings


def survey_settings(config: Config) -> SurveySettings:
    """The survey's settings, with the tightest of its own limits and the guards' for each measurement."""
    limits = {}
    for name in config.measurements:
        interval = stable_interval(config, name)
        if interval.width <= 0:
            raise InputError(
                f"survey.limits.{name}: with the guards, it must be above {interval.low:g} and below "
                f"{interval.high:g}, which nothing is. Fix these limits or the guards on {name}."
            )
        own = config.survey.limits.get(name)
        low, high = interval.ends
        if own or low is not None or high is not None:
            limits[name] = StabilityLimit(min=low, max=high, scatter=own.scatter if own else None)
    if not limits:
        raise InputError(
            "survey.limits: no result of the engine has a limit, so nothing tells stable from unstable. "
            "Add a guard or a limit, such as survey.limits.ca50.max."
        )
    return config.survey.model_copy(update={"limits": limits})


def envelope_from_table(table: pd.DataFrame, config: Config) -> Envelope:
    """The envelope of steady-state points that you already have, under a config's limits.

    Args:
        table: A row for each point, with the columns that `fit_envelope` takes.
        config: Gives the actuators' ranges, the units, the guards and the `survey` section.

    Returns:
        The envelope. `save` writes it.
    """
    settings = survey_settings(config)
    return fit_envelope(
        table,
        actuators={name: (actuator.min, actuator.max) for name, actuator in config.actuators.items()},
        limits=settings.limits,
        conditions=[name for name in config.conditions if name in config.measurements],
        units=config.units,
        sigmas=settings.sigmas,
        caution=settings.caution,
        reach=settings.reach,
    )
