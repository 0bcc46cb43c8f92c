"""The simulation of one state-space member over many records, with its derivatives by every parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.base.jit import kernel
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.neural.noise_model import DRIFT_POLE
from hcci.identify.dynamic.state_space import StateSpace

BLOCK = 2048
"""Rows whose derivatives are held at once, so that memory stays flat."""
LANES = 32
"""Derivatives are padded to a multiple of this, so that vectorized loops leave no remainder."""
SAMPLE = 5000
"""Rows that the curvature is estimated from. It only steers: the minimum is that of all rows."""


@dataclass(frozen=True)
class Rows:
    """Records laid end to end."""

    inputs: Floats
    measured: Floats
    """The outputs that the observer reads, and NaN elsewhere."""
    targets: Floats
    """The outputs that are fitted, and NaN elsewhere."""
    starts: Mask

    @classmethod
    def of(cls, records: Sequence[Record], warmup: int, observed: Sequence[Record] = ()) -> "Rows":
        """A free run of each of `records`, and then one-step predictions of each of `observed`."""
        both = [*records, *observed]
        age = np.concatenate([np.arange(len(record)) for record in both])
        inputs, outputs = np.vstack([one.inputs for one in both]), np.vstack([one.outputs for one in both])
        warming = age[:, None] < warmup
        read = warming | (np.arange(len(age))[:, None] >= sum(map(len, records)))
        return cls(inputs, np.where(read, outputs, np.nan), np.where(warming, np.nan, outputs), age == 0)

    @cached_property
    def sample(self) -> Floats:
        """How many rows each row stands for in the curvature. Those after a step are favored."""
        moves = abs(np.diff(self.inputs, axis=0, prepend=self.inputs[:1])).sum(axis=1)
        news = moves + np.roll(moves, 1) + 1e-12
        scored = np.isfinite(self.targets).any(axis=1)
        chance = np.minimum(SAMPLE * (0.6 + 0.4 * news / news.mean()) / max(scored.sum(), 1), 1)
        early = np.convolve(self.starts, np.ones(50))[: len(chance)] > 0
        chance[early] = 1
        return np.where(np.random.default_rng(0).random(len(chance)) < chance, 1 / chance, 0)


def parameters(member: StateSpace) -> Floats:
    """All of a member's numbers as one vector. Those that only start a run come first."""
    return np.concatenate([part.ravel() for part in _parts(member)])


def with_parameters(member: StateSpace, vector: Floats) -> StateSpace:
    """The member whose first parameters are `vector`."""
    whole, parts = np.r_[vector, parameters(member)[len(vector) :]], _parts(member)
    pieces = np.split(whole, np.cumsum([part.size for part in parts[:-1]]))
    initial, observer, hidden, weights = (
        new.reshape(1, *old.shape) for new, old in zip(pieces, parts, strict=True)
    )
    return replace(member, initial=initial, observer=observer, hidden=hidden, weights=weights)


def simulate(member: StateSpace, rows: Rows) -> Floats:
    """The outputs on every row."""
    outputs, none = np.empty_like(rows.targets), np.empty((0, 0), np.float32)
    data = rows.inputs, rows.measured, rows.starts, outputs, outputs, outputs
    _forward(_parts(member), none, *data, member.start.copy(), none, none, outputs, none)
    return outputs


def normal_equations(
    member: StateSpace, rows: Rows, weights: Floats, errors: Floats, gains: Floats, count: int
) -> tuple[Floats, Floats]:
    """JᵀWJ and JᵀWe for the first `count` parameters. The first is estimated from a sample of the rows."""
    (_, nx, ny), (_, units, width) = member.observer.shape, member.hidden.shape
    # Each derivative's direct part is an entry of this pattern times a factor that all results share.
    by_hidden = np.repeat(member.weights[0, :, width:], width, axis=1)
    by_weight = np.repeat(np.eye(nx + ny), width + units, axis=1)
    direct = np.hstack([np.zeros((nx + ny, nx + nx * ny)), by_hidden, by_weight])[:, :count]
    pattern = np.pad(direct, ((0, 0), (0, -count % LANES))).astype(np.float32)
    state, slopes = member.start.copy(), np.zeros((nx, pattern.shape[1]), np.float32)
    outputs, jacobian = np.empty((BLOCK, ny)), np.empty((1 + BLOCK * ny, pattern.shape[1]), np.float32)
    pull, scale = weights * errors, np.sqrt(weights * rows.sample[:, None])
    drifts = np.zeros((ny, pattern.shape[1]), np.float32)
    curvature, slope = np.zeros((count, count)), np.zeros(count)
    for start in range(0, len(rows.inputs), BLOCK):
        at = slice(start, start + BLOCK)
        block = rows.inputs[at], rows.measured[at], rows.starts[at], pull[at], scale[at], gains[at]
        used = _forward(_parts(member), pattern, *block, state, slopes, drifts, outputs, jacobian)
        sampled = jacobian[1:used, :count]
        curvature += sampled.T @ sampled
        slope += jacobian[0, :count]
    return curvature, slope


def _parts(member: StateSpace) -> tuple[Floats, Floats, Floats, Floats]:
    return member.initial[0], member.observer[0], member.hidden[0], member.weights[0]


@kernel
def _forward(
    member: tuple[Floats, Floats, Floats, Floats],
    pattern: Floats,
    inputs: Floats,
    measured: Floats,
    starts: Mask,
    pull: Floats,
    scale: Floats,
    gains: Floats,
    state: Floats,
    slopes: Floats,
    drifts: Floats,
    outputs: Floats,
    jacobian: Floats,
) -> int:
    """Advance `state`, and by the chain rule its `slopes`. Returns how many rows of `jacobian` it filled:
    first Jᵀ pull, and then each row of J times its `scale`, where that is not zero. J is that of the
    innovations: `drifts` follows the outputs' slopes as the noise model follows their errors."""
    initial, observer, hidden, weights = member
    (nx, ny), (units, width), count = observer.shape, hidden.shape, pattern.shape[1]
    first_hidden = nx + nx * ny
    first_weight = first_hidden + units * width
    z, result = np.ones(width + units), np.empty(nx + ny)
    shared = np.zeros(first_weight + weights.size + count, np.float32)
    new, used = np.empty((nx + ny, count), np.float32), 1
    for p in range(count):
        jacobian[0, p] = 0.0
    for k in range(len(inputs)):
        for i in range(nx):
            z[i] = initial[i] if starts[k] else state[i]
        for i in range(inputs.shape[1]):
            z[nx + i] = inputs[k, i]
        for h in range(units):
            total = 0.0
            for i in range(width):
                total += hidden[h, i] * z[i]
            z[width + h] = 1.0 - 2.0 / (np.exp(2.0 * total) + 1.0)
        for r in range(nx + ny):
            total = 0.0
            for i in range(width + units):
                total += weights[r, i] * z[i]
            result[r] = total
        for i in range(nx):
            state[i] = result[i]
        for j in range(ny):
            outputs[k, j] = result[nx + j]
            if not np.isnan(measured[k, j]):
                for i in range(nx):
                    state[i] += observer[i, j] * (measured[k, j] - result[nx + j])
        if count == 0:
            continue

        for i in range(nx if starts[k] else 0):
            for p in range(count):
                slopes[i, p] = p == i
        for h in range(units):
            for i in range(width):
                shared[np.uint64(first_hidden + h * width + i)] = (1.0 - z[width + h] ** 2) * z[i]
        for r in range(nx + ny):
            for i in range(width + units):
                shared[np.uint64(first_weight + r * (width + units) + i)] = z[i]
        for r in range(nx + ny):
            for p in range(count):
                # The offset keeps slopes that die away from becoming denormal, which is slow.
                new[r, p] = pattern[r, p] * shared[p] + np.float32(1e-15)
            for i in range(nx):
                total = weights[r, i]
                for h in range(units):
                    total += weights[r, width + h] * (1.0 - z[width + h] ** 2) * hidden[h, i]
                factor = np.float32(total)
                for p in range(count):
                    new[r, p] += factor * slopes[i, p]
        for i in range(nx):
            for p in range(count):
                slopes[i, p] = new[i, p]
        for j in range(ny):
            for i in range(0 if np.isnan(measured[k, j]) else nx):
                factor = np.float32(observer[i, j])
                for p in range(count):
                    slopes[i, p] -= factor * new[nx + j, p]
                slopes[i, nx + i * ny + j] += measured[k, j] - result[nx + j]
            toward, factor, gain = np.float32(pull[k, j]), np.float32(scale[k, j]), np.float32(gains[k, j])
            for p in range(count):
                new[nx + j, p] -= drifts[j, p]
                drifts[j, p] = np.float32(DRIFT_POLE) * drifts[j, p] + gain * new[nx + j, p]
                jacobian[0, p] += toward * new[nx + j, p]
            for p in range(count if factor else 0):
                jacobian[used, p] = factor * new[nx + j, p]
            used += factor != 0
    return used
