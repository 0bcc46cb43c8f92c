"""The state-space form, which holds the linear models, the neural model and averages of several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


def average(members: Sequence[StateSpace]) -> StateSpace:
    """The mean of single members. The smaller ones are padded with states and units that stay zero."""
    nx = max(len(member.start) for member in members)
    units = max(member.hidden.shape[1] for member in members)
    _, states, ny = members[0].observer.shape
    count = len(members)
    width = nx + members[0].hidden.shape[2] - states
    hidden = np.zeros((count, units, width))
    weights = np.zeros((count, nx + ny, width + units))
    observer = np.zeros((count, nx, ny))
    initial = np.zeros((count, nx))
    for m, member in enumerate(members):
        states, used = len(member.start), member.hidden.shape[1]
        hidden[m, :used][:, np.r_[:states, nx:width]] = member.hidden[0]
        weights[m][np.ix_(np.r_[:states, nx : nx + ny], np.r_[:states, nx : width + used])] = member.weights[
            0
        ]
        observer[m, :states] = member.observer[0]
        initial[m, :states] = member.start
    return StateSpace(hidden, weights, observer, initial)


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
