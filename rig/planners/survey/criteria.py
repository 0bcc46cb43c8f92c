"""What a config asks of a stable point, and the envelope of a table of points under that config."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.units import conversion
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.fitting import fit_envelope, refuse_empty
from hcci.identify.envelope.point_screening import screen_points
from hcci.identify.envelope.settings import StabilityLimit
from hcci.identify.screening.screen import Finding
from hcci.rig.config.config import Config
from hcci.rig.config.limits import stable_interval
from hcci.rig.config.survey import SurveySettings


def survey_settings(config: Config) -> SurveySettings:
    """The survey's settings, with the tightest of its own limits and the guards' for each measurement."""
    limits = _limits(config)
    if not limits:
        raise InputError(
            "survey.limits: no result of the engine has a limit, so nothing tells stable from unstable. "
            "Add a guard or a limit, such as survey.limits.ca50.max."
        )
    return config.survey.model_copy(update={"limits": limits})


def _limits(config: Config) -> dict[str, StabilityLimit]:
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
    return limits


def condition_tolerances(config: Config) -> dict[str, float | None]:
    """By condition, how far it may be from an envelope's; None for the usual distance."""
    names = [name for name in config.conditions if name in config.measurements]
    return {name: config.start.conditions.get(name) for name in names}


def load_envelope(
    path: str | Path, config: Config, conditions: Mapping[str, float] | None = None
) -> Envelope:
    """A stored envelope as a run with this config may use it.

    Args:
        path: An envelope.json, or its folder.
        config: Where its limits or its `sigmas` are tighter than the envelope's, they apply.
        conditions: The operating point, by condition. By default, the envelope's first.

    Returns:
        The envelope at that point.

    Raises:
        InputError: If the envelope is for other actuators, does not reach the conditions, or cannot tell
            where one of the config's limits is kept.
    """
    envelope = Envelope.load(path)
    envelope.order_of(config.actuators, path)
    try:
        units = {one.name: one.unit for one in envelope.actuators}
        units |= {one.name: one.unit for one in envelope.responses}
        for name, unit in units.items():
            wanted = config.units.get(name)
            if unit and wanted and conversion(unit, wanted, name) != (1, 0):
                raise InputError(f"{name} is in {unit}, but in {wanted} in the config.")
        envelope = _tightened(envelope, config)
        first_point = {one.name: one.value for one in envelope.operating_range.varied}
        envelope = envelope.at(first_point | dict(conditions or {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    refuse_empty(envelope, f"{path}, with the config's limits")
    return envelope


def _tightened(envelope: Envelope, config: Config) -> Envelope:
    responses = {response.name: response for response in envelope.responses}
    for name, limit in _limits(config).items():
        tighter = responses[name].tightened(limit, len(config.sources(name))) if name in responses else None
        if tighter:
            responses[name] = tighter
        elif name not in config.conditions:
            raise InputError(
                f"the config limits {name} ({limit}), and the envelope does not know where that is kept. "
                "Refit it under this config with `hcci survey CONFIG --points FOLDER`, or survey anew."
            )
    tolerances = condition_tolerances(config)
    conditions = tuple(
        replace(one, tolerance=tolerances.get(one.name) or one.tolerance)
        for one in envelope.operating_range.conditions
    )
    return replace(
        envelope,
        responses=tuple(responses.values()),
        sigmas=max(envelope.sigmas, config.survey.sigmas),
        operating_range=replace(envelope.operating_range, conditions=conditions),
    )


def screened_points(table: pd.DataFrame, config: Config) -> tuple[pd.DataFrame, list[Finding]]:
    """A table of points without the values that cannot be measurements, and what was found."""
    limits = {name: actuator.limits for name, actuator in config.actuators.items()}
    measurements = [*survey_settings(config).limits, *condition_tolerances(config)]
    return screen_points(table, limits, measurements, config.units)


def envelope_from_table(table: pd.DataFrame, config: Config, *, screen: bool = True) -> Envelope:
    """The envelope of steady-state points that you already have, under a config's limits.

    Args:
        table: A row for each point, with the columns that `fit_envelope` takes.
        config: Gives the actuators' ranges, the units, the guards and the `survey` section.
        screen: Treat values that cannot be measurements as missing.

    Returns:
        The envelope. `save` writes it.
    """
    settings = survey_settings(config)
    return fit_envelope(
        table,
        actuators={
            name: (actuator.limits.low, actuator.limits.high) for name, actuator in config.actuators.items()
        },
        limits=settings.limits,
        conditions=condition_tolerances(config),
        units=config.units,
        sigmas=settings.sigmas,
        caution=settings.caution,
        reach=settings.reach,
        screen=screen,
    )
