"""One small step of each actuator and back, and what the engine's answer says of direction and latency."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits

STEP_SHARE = 0.05
"""The size of a step, as a share of the actuator's range."""
MIN_STEP_SHARE = 0.005
HOLD_CYCLES = 40
"""Cycles at each level: well over the longest latency that a config may have, and a phaser's travel."""
REPEATS = 5
"""Steps of an actuator that has no echo, whose latency must be told from noisy signals."""
LATENCIES = range(1, 21)
POLES = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The poles of the first-order lags that are tried."""
DETECTION_SIGMAS = 4.0
"""A change counts if it is this many standard errors from zero."""


@dataclass
class StepResponse:
    """What followed one actuator's step."""

    actuator: str
    step: float
    unit: str
    changes: dict[str, float] = field(default_factory=dict)
    """How far each signal moved, if by more than its noise."""
    latency: int | None = None
    """Cycles from the report that was answered to the first one that shows the step."""
    latency_from: str | None = None


class _Lag(NamedTuple):
    change: float
    latency: int | None


def step_sizes(config: Config) -> dict[str, float]:
    """From the safe point, to the side on which the limits and constraints leave more room."""
    limits, safe = config.command_limits, np.array(config.safe_levels)
    slack = limits.bound - limits.matrix @ safe
    sizes = {}
    for number, name in enumerate(config.actuators):
        slopes = limits.matrix[:, number]
        up = min([limits.high[number] - safe[number], *(slack[slopes > 0] / slopes[slopes > 0])])
        down = min([safe[number] - limits.low[number], *(slack[slopes < 0] / -slopes[slopes < 0])])
        size = min(STEP_SHARE * limits.width[number], max(up, down))
        if size < MIN_STEP_SHARE * limits.width[number]:
            raise InputError(
                f"constraints: they leave {name} no room for a step at the safe point. Move safe_point."
            )
        sizes[name] = float(size if up >= down else -size)
    return sizes


def step_table(config: Config) -> pd.DataFrame:
    """A sequence to play: the safe point, and between returns to it each actuator's step."""
    order = _order(config)
    levels = np.tile(config.safe_levels, (2 * len(order) + 1, 1))
    levels[1::2] += np.diag(list(step_sizes(config).values()))[order]
    return pd.DataFrame(levels, columns=list(config.actuators)).assign(hold=_hold(config))


def _hold(config: Config) -> int:
    """Long enough for every actuator's `min_hold`, so that each step is sent as soon as it begins."""
    return max(HOLD_CYCLES, int(config.command_limits.min_hold.max()))


def _order(config: Config) -> Ints:
    """The number of the actuator that each step moves."""
    repeats = [1 if actuator.echo else REPEATS for actuator in config.actuators.values()]
    return np.repeat(np.arange(len(repeats)), repeats)


def _feedback(config: Config, actuator: str) -> list[str]:
    """The columns that must follow an actuator: its echo and its measured positions."""
    positions = [name for name, measured in config.measurements.items() if measured.position_of == actuator]
    return [actuator, *positions] if config.actuators[actuator].echo else positions


def responses(run: RunFolder, config: Config) -> list[StepResponse]:
    """From a run that played all of `step_table`. It counts from when commands were sent."""
    sent = [event["cycle"] for event in run.events_of("step")]
    pulses = np.reshape(sent[1:], (-1, 2))
    found = []
    for number, (name, size) in enumerate(step_sizes(config).items()):
        own = pulses[_order(config) == number]
        increments = _increments(size, config.actuators[name].rate)
        first, last = own.min() - HOLD_CYCLES // 2, own.max() + len(increments) - 1 + _hold(config)
        rows = run.cycles[run.cycles["cycle"].between(first, last)]
        lags = {}
        for column in dict.fromkeys([*_feedback(config, name), *combustion_limits(config)]):
            if lag := _fit_lag(rows["cycle"].to_numpy(), rows[column].to_numpy(), own, increments):
                lags[column] = lag
        changes = {column: lag.change for column, lag in lags.items()}
        response = StepResponse(name, size, config.units[name], changes)
        timed = {key: lag.latency for key, lag in lags.items() if lag.latency}
        if timed:
            response.latency_from = name if name in timed else min(timed, key=timed.__getitem__)
            response.latency = timed[response.latency_from]
        found.append(response)
    return found


def judge(found: list[StepResponse], config: Config) -> tuple[list[str], list[str]]:
    """The problems that some responses show, and the warnings."""
    problems, warnings = [], []
    for response in found:
        name = response.actuator
        for column in _feedback(config, name):
            moved = response.changes.get(column, 0.0)
            if not 0.5 < moved / response.step < 1.5:
                feedback = "its echo" if column == name else column
                problems.append(
                    f"{name} was stepped by {response.step:+.3g}, but {feedback} moved by {moved:+.3g}. "
                    "Check the actuator, and the sign and scale of both signals."
                )
        if not response.changes.keys() - {name}:
            warnings.append(f"No measurement answered the step of {name} by more than its noise.")

    echoed = all(drive.echo for name in config.actuators for drive in config.drives(name).values())
    # The quickest answer is the link's. A slower one includes the engine's own delay.
    latency = min((response.latency for response in found if response.latency), default=None)
    if latency is None:
        warnings.append("The latency could not be measured: the answers were too weak.")
    elif latency != config.link.latency:
        text = f"The latency is {latency} cycles, but link.latency is {config.link.latency}. Set it so."
        if echoed:
            warnings.append(text)
        else:
            problems.append(f"{text} Without an echo, every row would pair a command with the wrong cycle.")
    return problems, warnings


def _increments(size: float, rate: float | None) -> Floats:
    """The share of a step that is made in each cycle, by an actuator with this `rate`."""
    share = min(rate / abs(size), 1.0) if rate else 1.0
    return np.diff(np.append(np.arange(0, 1, share), 1))


def _fit_lag(cycles: Floats, values: Floats, pulses: Ints, increments: Floats) -> _Lag | None:
    """The delayed first-order answer that fits best, if it stands out from the noise.

    A row of `pulses` has the cycles whose reports were answered with the step, and with the return.
    `increments` are the shares of either that were sent in each cycle from then on.
    """
    known = np.isfinite(values)
    cycles, values = cycles[known], values[known]
    if len(values) < HOLD_CYCLES or not np.ptp(values):
        return None
    # Least squares for the gain of each unit response, with the axes (latency, pole, cycle).
    since = cycles + 1 - np.array(LATENCIES)[:, None, None]
    poles = np.array(POLES)[:, None]
    shapes = np.zeros((len(LATENCIES), len(POLES), len(cycles)))
    for delay, share in enumerate(increments):
        for out, back in pulses + delay:
            shapes += share * (poles ** np.maximum(since - back, 0) - poles ** np.maximum(since - out, 0))
    shapes = shapes - shapes.mean(axis=-1, keepdims=True)
    values = values - values.mean()
    changes = shapes @ values / np.maximum((shapes**2).sum(axis=-1), 1e-12)
    squared_errors = ((values - changes[..., None] * shapes) ** 2).sum(axis=-1)
    best = np.unravel_index(squared_errors.argmin(), squared_errors.shape)
    noise_variance = squared_errors[best] / (len(values) - 4)
    if values @ values - squared_errors[best] <= DETECTION_SIGMAS**2 * noise_variance:
        return None
    runner_up = np.sort(squared_errors.min(axis=1))[1]
    distinct = runner_up - squared_errors[best] > (DETECTION_SIGMAS - 1) ** 2 * noise_variance
    return _Lag(round(float(changes[best]), 6), LATENCIES[best[0]] if distinct else None)
