"""The controller that calibration engineers use today: a steady-state map with a PI loop on each output."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.identify import DynamicModel, Envelope
from hcci.simulator.plants import Plant

NODES = 21
"""Of the map, along each output."""
SETTLING_CYCLES = 400
PROPORTIONAL_GAINS = (0, 0.1, 0.25, 0.5)
INTEGRAL_GAINS = (0, 0.02, 0.05, 0.1, 0.2, 0.4)
FILTER_GAINS = (1, 0.7, 0.5, 0.3)
"""Of a first-order filter on the targets. A gentler step can spare the engine a misfire."""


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
        self._low, self._span = outputs.min(axis=0), np.ptp(outputs, axis=0)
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
        self._tables = np.clip(table, *self._box).T.reshape(-1, NODES, NODES)

    def __call__(self, targets: Floats) -> Floats:
        place = np.clip((targets - self._low) / self._span, 0, 1 - 1e-9) * (NODES - 1)
        (row, column), (down, right) = place.astype(int), place % 1
        corners = self._tables[:, row : row + 2, column : column + 2]
        return np.asarray(corners @ [1 - right, right] @ [1 - down, down])


def run_map_with_pi(
    inverse: InverseMap,
    limits: CommandLimits,
    plant: Plant,
    tracked: Sequence[str],
    targets: Floats,
    gains: Floats,
) -> Floats:
    """The outputs [cycles, 2]. `gains` [3, 2] are each output's proportional, integral and filter gain."""
    outputs = np.empty_like(targets)
    error, integral, filtered = np.zeros(2), np.zeros(2), targets[0]
    windup = 0.25 * np.ptp(targets, axis=0)
    levels = None
    for cycle, target in enumerate(targets):
        filtered = filtered + gains[2] * (target - filtered)
        levels = limits.nearest(inverse(filtered + gains[0] * error + integral), levels)
        measured = plant.step(dict(zip(limits.names, levels.tolist(), strict=True)))
        outputs[cycle] = [measured[name] for name in tracked]
        error = np.clip(np.nan_to_num(filtered - outputs[cycle]), -windup, windup)
        integral = np.clip(integral + gains[1] * error, -windup, windup)
    return outputs


def tuned_gains(cost: Callable[[Floats], float], rounds: int = 2) -> Floats:
    """The gains with the least `cost`, by coordinate descent over their grids."""
    gains = np.array([[0, 0], [0.05, 0.05], [1, 1]])
    least = cost(gains)
    for _, row, output in itertools.product(range(rounds), (2, 1, 0), range(2)):
        for value in (PROPORTIONAL_GAINS, INTEGRAL_GAINS, FILTER_GAINS)[row]:
            trial = gains.copy()
            trial[row, output] = value
            if value != gains[row, output] and (trial_cost := cost(trial)) < least:
                gains, least = trial, trial_cost
    return gains
