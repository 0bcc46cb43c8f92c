"""Several forms as one, so that each output has the families that suit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dynamic.bank.form import FilterBank
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.state_space import StateSpace, stack


@dataclass(frozen=True)
class Part:
    """A form whose outputs go into these `columns` of the whole, each with its share."""

    form: Form
    columns: tuple[int, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class Combination:
    """The weighted sum of parts that all see the same delayed inputs, and it is never below `floors`.

    The state is the waiting values of each input in turn, oldest first, and then each part's state.
    """

    name: ClassVar[str] = "combination"

    parts: tuple[Part, ...]
    input_delays: tuple[int, ...]
    """In rows."""
    floors: tuple[float | None, ...]
    """For each output, if it has one."""

    @property
    def start(self) -> Floats:
        return np.concatenate([np.zeros(sum(self.input_delays)), *(part.form.start for part in self.parts)])

    @property
    def size(self) -> int:
        return sum(part.form.size + len(part.shares) for part in self.parts)

    @property
    def operations(self) -> tuple[int, int]:
        multiply_adds, math_calls = np.sum([part.form.operations for part in self.parts], axis=0).tolist()
        return multiply_adds, math_calls

    def run(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        sizes = [sum(self.input_delays), *(len(part.form.start) for part in self.parts)]
        waiting, *own_states = np.hsplit(states, np.cumsum(sizes[:-1]))
        inputs, waiting = delay_inputs(self.input_delays, waiting, inputs)
        outputs, finals = np.zeros((*inputs.shape[:2], len(self.floors))), [waiting]
        for part, own in zip(self.parts, own_states, strict=True):
            predicted, final = part.form.run(own.copy(), inputs, measured.take(part.columns, axis=2))
            outputs[..., part.columns] += predicted * part.shares
            finals.append(final)
        floors = [-np.inf if floor is None else floor for floor in self.floors]
        return np.maximum(outputs, floors), np.hstack(finals)


def has_trees(form: Form) -> bool:
    """Whether its outputs move in small jumps, so that it has no derivatives."""
    if isinstance(form, Combination):
        return any(has_trees(part.form) for part in form.parts)
    return isinstance(form, FilterBank) and bool(form.forests)


def delay_inputs(delays: Sequence[int], waiting: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """The inputs [B, T, nu] after their delays, and the values [B, sum(delays)] that still wait then."""
    delayed, waiting, ends = inputs.copy(), waiting.copy(), np.cumsum(delays)
    for i in np.flatnonzero(delays).tolist():
        own = np.s_[:, ends[i] - delays[i] : ends[i]]
        delayed[..., i], waiting[own] = np.hsplit(
            np.hstack([waiting[own], inputs[..., i]]), [inputs.shape[1]]
        )
    return delayed, waiting


def combine(
    parts: Sequence[Part], input_delays: Sequence[int], floors: Sequence[float | None], *, smooth: bool
) -> Form:
    """The simplest form that runs as these parts do. With `smooth`, that is one `StateSpace`."""
    plain = not any(input_delays) and all(floor is None for floor in floors)
    if plain and len(parts) == 1:
        return parts[0].form
    if (plain or smooth) and all(isinstance(part.form, StateSpace) for part in parts):
        return stack([_as_whole(part, len(floors), input_delays) for part in parts])
    return Combination(tuple(parts), tuple(input_delays), tuple(floors))


def _as_whole(part: Part, ny: int, input_delays: Sequence[int]) -> StateSpace:
    """The part with all outputs, and with the inputs' waiting values as further states."""
    form = part.form
    assert isinstance(form, StateSpace)
    members, nx = form.initial.shape
    units, nu, extra = form.hidden.shape[1], len(input_delays), sum(input_delays)
    width = nx + extra + nu + 1
    weights = np.zeros((members, nx + extra + ny, width + units))
    input_columns, first = [], nx
    for i, delay in enumerate(input_delays):
        line = [*range(first, first + delay), nx + extra + i]
        weights[:, line[:-1], line[1:]] = 1
        input_columns.append(line[0])
        first += delay
    columns = np.r_[:nx, input_columns, width - 1 : width + units]
    rows = np.r_[:nx, nx + extra + np.array(part.columns)]
    weights[:, rows[:, None], columns] = form.weights
    hidden = np.zeros((members, units, width))
    hidden[..., columns[: nx + nu + 1]] = form.hidden
    observer, shares = np.zeros((members, nx + extra, ny)), np.zeros((members, ny))
    observer[:, :nx, part.columns] = form.observer
    shares[:, part.columns] = form.shares * part.shares
    return StateSpace(hidden, weights, observer, np.pad(form.initial, ((0, 0), (0, extra))), shares)
