"""The controller that calibration engineers use today: a steady-state map with a PI loop on each output."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats
from hcci.identify import DynamicModel, Envelope
from hcci.rig import Config
from hcci.simulator.plants import Plant

NODES = 21
"""Of the map, along each output."""
SETTLING_CYCLES = 400
SHARES = np.linspace(1, 0, 11)
GRIDS = {
    "command": (1, 0.6, 0.35, 0.2),
    "target": (1, 0.6, 0.35),
    "integral": (0, 0.02, 0.06, 0.15),
    "proportional": (0, 0.2, 0.5),
}


class Gains(NamedTuple):
    """One for each output, but of `command` one for each actuator."""

    command: tuple[float, ...]
    """Of first-order filters, like `target`. With them, a fast actuator can wait for a slow one."""
    target: tuple[float, ...] = (1, 1)
    integral: tuple[float, ...] = (0.02, 0.02)
    proportional: tuple[float, ...] = (0, 0)


def settled_outputs(
    model: DynamicModel, envelope: Envelope, levels: Floats, tracked: Sequence[str]
) -> Floats:
    """What the model gives when `levels` [points, actuators] are held, at its mean conditions."""
    inputs = np.tile([signal.mean for signal in model.inputs], (len(levels), 1))
    names = [signal.name for signal in model.inputs]
    inputs[:, [names.index(name) for name in envelope.names]] = levels
    states = np.tile(
        model.initial_state(inputs[:1], np.full((1, len(model.outputs)), np.nan)), (len(levels), 1)
    )
    outputs, _ = model.simulate(states, np.repeat(inputs[:, None], SETTLING_CYCLES, axis=1))
    names = [signal.name for signal in model.outputs]
    return outputs[:, -1, [names.index(name) for name in tracked]]


class InverseMap:
    """From two targets to the levels in the middle of the envelope that give them in steady state.

    It is made from the same model as the predictive controller, at `levels` that fill the envelope.
    """

    def __init__(
        self, model: DynamicModel, envelope: Envelope, levels: Floats, tracked: Sequence[str]
    ) -> None:
        outputs = settled_outputs(model, envelope, levels, tracked)
        self._low, self._span = outputs.min(axis=0).tolist(), np.ptp(outputs, axis=0).tolist()
        self._box = envelope.box
        known = (outputs - self._low) / self._span
        nodes = np.array(list(itertools.product(np.linspace(0, 1, NODES), repeat=2)))
        table = []
        for node, distances in zip(nodes, cdist(nodes, known), strict=True):
            weights = np.exp(-((distances / (np.sort(distances)[40] + 0.03)) ** 2))[:, None]
            design = np.column_stack([np.ones(len(known)), known - node])
            table.append(np.linalg.lstsq(weights * design, weights * levels, rcond=None)[0])
        fits = np.array(table)
        table = fits[:, 0]
        for _ in range(3):  # Newton steps remove the regression's bias
            reached = settled_outputs(model, envelope, np.clip(table, *self._box), tracked)
            errors = np.clip(nodes - (reached - self._low) / self._span, -0.05, 0.05)
            table = table + np.einsum("no,noa->na", errors, fits[:, 1:])
        # A node that lies outside the envelope goes toward the inner point whose outputs are nearest.
        inner = levels[cdist(nodes, known).argmin(axis=1)]
        trials = inner + SHARES[:, None, None] * (np.clip(table, *self._box) - inner)
        table = trials[envelope.contains(trials).argmax(axis=0), np.arange(len(nodes))]
        self._tables = table.T.reshape(-1, NODES, NODES)

    def __call__(self, targets: Sequence[float]) -> Floats:
        shares = [(targets[j] - self._low[j]) / self._span[j] for j in range(2)]
        places = [min(max(share, 0), 1 - 1e-9) * (NODES - 1) for share in shares]
        (row, down), (column, right) = (divmod(place, 1) for place in places)
        corners = self._tables[:, int(row) : int(row) + 2, int(column) : int(column) + 2]
        return np.asarray(corners @ (1 - right, right) @ (1 - down, down))


def run_map_with_pi(
    inverse: InverseMap, config: Config, plant: Plant, tracked: Sequence[str], targets: Floats, gains: Gains
) -> pd.DataFrame:
    """Each cycle's measurements. It keeps the limits, rates and constraints, and relights as the rig does."""
    limits, cycles = config.command_limits, []
    relight = [(config.safe_point | config.recovery.relight_stages[0])[name] for name in limits.names]
    least_work = config.cleaning.misfire["nmep"].below
    command_gains, windups = np.array(gains.command), (0.25 * np.ptp(targets, axis=0)).tolist()
    filtered, integrals, corrections = targets[0].tolist(), [0.0, 0.0], [0.0, 0.0]
    levels, dead = inverse(filtered), False
    for target in targets.tolist():
        for j in range(2):
            filtered[j] += gains.target[j] * (target[j] - filtered[j])
        wanted = inverse([filtered[j] + corrections[j] for j in range(2)])
        levels = limits.nearest(relight if dead else levels + command_gains * (wanted - levels), levels)
        cycles.append(measured := plant.step(dict(zip(limits.names, levels.tolist(), strict=True))))
        dead = measured["nmep"] < least_work
        for j, windup in enumerate(windups):
            error = filtered[j] - measured[tracked[j]]
            error = 0.0 if dead or math.isnan(error) else min(max(error, -windup), windup)
            integrals[j] = min(max(integrals[j] + gains.integral[j] * error, -windup), windup)
            corrections[j] = gains.proportional[j] * error + integrals[j]
    return pd.DataFrame(cycles)


def tuned_gains(cost: Callable[[Gains], float], actuators: int, rounds: int = 2) -> Gains:
    """The gains with the least `cost`, by coordinate descent over their grids."""
    gains = Gains(command=(1,) * actuators)
    for _, (kind, grid) in itertools.product(range(rounds), GRIDS.items()):
        for index in range(len(getattr(gains, kind))):
            values = getattr(gains, kind)
            trials = [gains._replace(**{kind: (*values[:index], new, *values[index + 1 :])}) for new in grid]
            gains = min(trials, key=cost)
    return gains
