"""The state-space form, which holds the linear models, the neural model and averages of several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.jit import kernel


@dataclass(frozen=True)
class StateSpace:
    """The outputs y of M members, summed with their `shares`. Each has its own state x, and steps as

        z = [x, u, 1]
        [x_next, y] = weights @ [z, tanh(hidden @ z)]
        x_next += observer @ (measured - y)       only where an output is measured

    A linear model has one member and no hidden unit.
    """

    name: ClassVar[str] = "state_space"

    hidden: Floats
    """[M, units, nx + nu + 1]"""
    weights: Floats
    """[M, nx + ny, nx + nu + 1 + units]"""
    observer: Floats
    """[M, nx, ny]"""
    initial: Floats
    """[M, nx]"""
    shares: Floats = field(default_factory=lambda: np.empty(0))
    """[M, ny]: each member's weight in each output. By default, all weigh the same."""

    def __post_init__(self) -> None:
        if not self.shares.size:
            members, _, ny = self.observer.shape
            object.__setattr__(self, "shares", np.full((members, ny), 1 / members))

    @property
    def start(self) -> Floats:
        return self.initial.ravel()

    @property
    def size(self) -> int:
        return self.hidden.size + self.weights.size + self.observer.size + self.initial.size

    @property
    def operations(self) -> tuple[int, int]:
        return self.hidden.size + self.weights.size, self.hidden.shape[0] * self.hidden.shape[1]

    def run(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        final = states.reshape(len(states), *self.initial.shape).copy()
        outputs = np.zeros((*inputs.shape[:2], self.observer.shape[2]))
        arrays = self.hidden, self.weights, self.observer, self.shares
        _state_space_recursion(*arrays, final, inputs, measured, outputs)
        return outputs, final.reshape(states.shape)


def stack(forms: Sequence[StateSpace]) -> StateSpace:
    """The members of all forms, as their sum. Smaller ones are padded with idle states and units."""
    nx = max(form.initial.shape[1] for form in forms)
    units = max(form.hidden.shape[1] for form in forms)
    padded = []
    for form in forms:
        states = form.initial.shape[1]
        gap = [states] * (nx - states)
        more_units = (0, units - form.hidden.shape[1])
        hidden = np.pad(np.insert(form.hidden, gap, 0, axis=2), ((0, 0), more_units, (0, 0)))
        weights = np.insert(np.insert(form.weights, gap, 0, axis=1), gap, 0, axis=2)
        weights = np.pad(weights, ((0, 0), (0, 0), more_units))
        observer, initial = np.insert(form.observer, gap, 0, axis=1), np.insert(form.initial, gap, 0, axis=1)
        padded.append((hidden, weights, observer, initial, form.shares))
    return StateSpace(*(np.ascontiguousarray(np.concatenate(arrays)) for arrays in zip(*padded, strict=True)))


def average(members: Sequence[StateSpace]) -> StateSpace:
    """The mean of single members."""
    whole = stack(members)
    return replace(whole, shares=whole.shares / len(members))


@kernel
def _state_space_recursion(
    hidden: Floats,
    weights: Floats,
    observer: Floats,
    shares: Floats,
    states: Floats,
    inputs: Floats,
    measured: Floats,
    outputs: Floats,
) -> None:
    members, units, width = hidden.shape
    _, nx, ny = observer.shape
    z = np.ones(width + units)
    result = np.empty(nx + ny)
    for b in range(inputs.shape[0]):
        for k in range(inputs.shape[1]):
            for i in range(inputs.shape[2]):
                z[nx + i] = inputs[b, k, i]
            for m in range(members):
                for i in range(nx):
                    z[i] = states[b, m, i]
                for h in range(units):
                    total = 0.0
                    for i in range(width):
                        total += hidden[m, h, i] * z[i]
                    z[width + h] = 1.0 - 2.0 / (np.exp(2.0 * total) + 1.0)  # tanh, in half the time
                for r in range(nx + ny):
                    total = 0.0
                    for i in range(width + units):
                        total += weights[m, r, i] * z[i]
                    result[r] = total
                for j in range(ny):
                    outputs[b, k, j] += shares[m, j] * result[nx + j]
                    if k < measured.shape[1] and not np.isnan(measured[b, k, j]):
                        for i in range(nx):
                            result[i] += observer[m, i, j] * (measured[b, k, j] - result[nx + j])
                for i in range(nx):
                    states[b, m, i] = result[i]
