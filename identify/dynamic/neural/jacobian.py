"""The simulation of one state-space member over many records, with its derivatives by every parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.jit import kernel
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.neural.noise_model import DRIFT_POLE
from hcci.identify.dynamic.state_space import StateSpace

SIMD_LANES = 32
"""Derivatives are padded to a multiple of this, so that vectorized loops leave no remainder."""
SKETCH_ROWS = 2400
"""The most rows that the Jacobian is summed into. The gradient, and so the minimum, stays exact."""
OPEN_BUCKETS = 32
"""Consecutive values take turns at this many of those rows, which then stay in the processor's cache."""


@dataclass(frozen=True)
class StackedRecords:
    """Records laid end to end."""

    inputs: Floats
    measured: Floats
    """The outputs that the observer reads, and NaN elsewhere."""
    targets: Floats
    """The outputs that are fitted, and NaN elsewhere."""
    starts: Mask

    @classmethod
    def of(cls, records: Sequence[Record], warmup: int, observed: Sequence[Record] = ()) -> "StackedRecords":
        """A free run of each of `records`, and then one-step predictions of each of `observed`."""
        both = [*records, *observed]
        age = np.concatenate([np.arange(len(record)) for record in both])
        inputs, outputs = (
            np.vstack([record.inputs for record in both]),
            np.vstack([record.outputs for record in both]),
        )
        in_warmup = age[:, None] < warmup
        read = in_warmup | (np.arange(len(age))[:, None] >= sum(map(len, records)))
        return cls(inputs, np.where(read, outputs, np.nan), np.where(in_warmup, np.nan, outputs), age == 0)

    @cached_property
    def count_sketch(self) -> tuple[Ints, Floats]:
        """The bucket [T, ny] that each target is added to, and its random sign, which is 0 if it is empty.

        Such sums keep inner products nearly as they are (Clarkson and Woodruff, 2013). Unlike a sample of
        the rows, they miss none of the few that follow a step.
        """
        scored = np.isfinite(self.targets)
        rank = (np.cumsum(scored) - 1).clip(0).reshape(scored.shape)
        turns = rank.max() // SKETCH_ROWS + 1
        buckets = rank // (turns * OPEN_BUCKETS) * OPEN_BUCKETS + rank % OPEN_BUCKETS
        return buckets, scored * np.random.default_rng(0).choice([-1.0, 1.0], scored.shape)

    def sketch(self, values: Floats) -> Floats:
        """The buckets' signed sums of `values` [T, ny]."""
        buckets, signs = self.count_sketch
        return np.bincount(buckets.ravel(), np.where(signs, signs * values, 0).ravel()).astype(float)


def parameters(member: StateSpace) -> Floats:
    """All of a member's numbers as one vector. Those that only start a run come first."""
    return np.concatenate([part.ravel() for part in _parts(member)])


def with_parameters(member: StateSpace, vector: Floats) -> StateSpace:
    """The member whose first parameters are `vector`."""
    whole = np.r_[vector, parameters(member)[len(vector) :]]
    parts = _parts(member)
    pieces = np.split(whole, np.cumsum([part.size for part in parts[:-1]]))
    initial, observer, hidden, weights = (
        piece.reshape(1, *part.shape) for piece, part in zip(pieces, parts, strict=True)
    )
    return replace(member, initial=initial, observer=observer, hidden=hidden, weights=weights)


def simulate(member: StateSpace, rows: StackedRecords) -> Floats:
    """The outputs on every row."""
    outputs, empty = np.empty_like(rows.targets), np.empty((0, 0), np.float32)
    # With no derivative asked for, the kernel reads no residual, scale or gain. `outputs` has their type.
    data = rows.inputs, rows.measured, rows.starts, outputs, outputs, outputs, rows.count_sketch[0]
    _forward_sensitivity(_parts(member), empty, empty, *data, outputs, empty, empty)
    return outputs


def linearize(
    member: StateSpace, rows: StackedRecords, weights: Floats, errors: Floats, gains: Floats, count: int
) -> tuple[Floats, Floats]:
    """The sketch of √W J, and JᵀWe, for the first `count` parameters."""
    _, nx, ny = member.observer.shape
    _, units, width = member.hidden.shape
    # Each derivative's direct part is an entry of this pattern times a factor that all results share.
    by_hidden = np.repeat(member.weights[0, :, width:], width, axis=1)
    by_weight = np.repeat(np.eye(nx + ny), width + units, axis=1)
    direct = np.hstack([np.zeros((nx + ny, nx + nx * ny)), by_hidden, by_weight])[:, :count]
    pattern = _padded(direct)
    # The results depend on the state through each unit, times its slope, and lastly through the linear part.
    through_units = np.einsum("rh,hi->hri", member.weights[0, :, width:], member.hidden[0, :, :nx])
    paths = np.vstack([through_units, member.weights[:, :, :nx]])
    paths = _padded(np.pad(paths, ((0, 0), (0, 0), (0, -nx % 4))).reshape(units + 1, -1))
    buckets, signs = rows.count_sketch
    jacobian = np.zeros((buckets.max() + 1, pattern.shape[1]), np.float32)
    gradients = np.zeros((buckets.max() // OPEN_BUCKETS + 1, pattern.shape[1]), np.float32)
    signals = rows.inputs, rows.measured, rows.starts
    data = *signals, weights * errors, signs * np.sqrt(weights), gains, buckets
    outputs = np.empty_like(rows.targets)
    _forward_sensitivity(_parts(member), pattern, paths, *data, outputs, jacobian, gradients)
    return jacobian[:, :count], gradients[:, :count].sum(axis=0, dtype=float)


def _padded(matrix: Floats) -> Floats:
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % SIMD_LANES))).astype(np.float32)


def _parts(member: StateSpace) -> tuple[Floats, Floats, Floats, Floats]:
    return member.initial[0], member.observer[0], member.hidden[0], member.weights[0]


@kernel
def _forward_sensitivity(
    member: tuple[Floats, Floats, Floats, Floats],
    pattern: Floats,
    paths: Floats,
    inputs: Floats,
    measured: Floats,
    starts: Mask,
    weighted_residual: Floats,
    scale: Floats,
    gains: Floats,
    buckets: Ints,
    outputs: Floats,
    jacobian: Floats,
    gradients: Floats,
) -> None:
    """Fill `outputs`, and carry the state's `sensitivity` to the parameters along by the chain rule.

    Each row of J is added to its bucket of `jacobian`, times its `scale`. J is that of the innovations:
    `drifts` filters the outputs' derivatives as the noise model filters their errors. The rows of
    `gradients` add up to Jᵀ `weighted_residual`; one long sum in single precision would lose too much.
    """
    initial, observer, hidden, weights = member
    nx, ny = observer.shape
    units, width = hidden.shape
    count = pattern.shape[1]
    first_hidden = nx + nx * ny
    first_weight = first_hidden + units * width
    z, result = np.ones(width + units), np.zeros(nx + ny)
    shared = np.zeros(first_weight + weights.size + count, np.float32)
    # The states are padded to a multiple of four, since taking four in each pass is much faster.
    padded = nx + -nx % 4
    sensitivity = np.zeros((padded, count), np.float32)
    derivative, drifts = np.zeros((nx + ny, count), np.float32), np.zeros((ny, count), np.float32)
    by_state = np.zeros(paths.shape[1], np.float32)
    for k in range(len(inputs)):
        for i in range(nx):
            z[i] = initial[i] if starts[k] else result[i]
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
        for j in range(ny):
            outputs[k, j] = result[nx + j]
            if not np.isnan(measured[k, j]):
                for i in range(nx):
                    result[i] += observer[i, j] * (measured[k, j] - result[nx + j])
        if count == 0:
            continue

        for i in range(nx if starts[k] else 0):
            for p in range(count):
                sensitivity[i, p] = p == i
        for n in range(len(by_state)):
            by_state[n] = paths[units, n]
        for h in range(units):
            slope = np.float32(1.0 - z[width + h] ** 2)
            for i in range(width):
                shared[np.uint64(first_hidden + h * width + i)] = slope * z[i]
            for n in range(len(by_state)):
                by_state[n] += slope * paths[h, n]
        for r in range(nx + ny):
            for i in range(width + units):
                shared[np.uint64(first_weight + r * (width + units) + i)] = z[i]
        for r in range(nx + ny):
            n = r * padded
            a, b, c, d = by_state[n], by_state[n + 1], by_state[n + 2], by_state[n + 3]
            for p in range(count):
                # The offset keeps derivatives that die away from becoming denormal, which is slow.
                direct = pattern[r, p] * shared[p] + np.float32(1e-15)
                pair = a * sensitivity[0, p] + b * sensitivity[1, p]
                derivative[r, p] = direct + pair + c * sensitivity[2, p] + d * sensitivity[3, p]
            for i in range(4, nx, 4):
                n = r * padded + i
                a, b, c, d = by_state[n], by_state[n + 1], by_state[n + 2], by_state[n + 3]
                for p in range(count):
                    pair = a * sensitivity[i, p] + b * sensitivity[i + 1, p]
                    derivative[r, p] += pair + c * sensitivity[i + 2, p] + d * sensitivity[i + 3, p]
        for j in range(ny):
            for i in range(0 if np.isnan(measured[k, j]) else nx):
                factor = np.float32(observer[i, j])
                for p in range(count):
                    derivative[i, p] -= factor * derivative[nx + j, p]
                derivative[i, nx + i * ny + j] += measured[k, j] - result[nx + j]
            residual = np.float32(weighted_residual[k, j])
            factor, gain = np.float32(scale[k, j]), np.float32(gains[k, j])
            bucket = buckets[k, j]
            for p in range(count):
                innovation = derivative[nx + j, p] - drifts[j, p]
                drifts[j, p] = np.float32(DRIFT_POLE) * drifts[j, p] + gain * innovation
                gradients[bucket // OPEN_BUCKETS, p] += residual * innovation
                jacobian[bucket, p] += factor * innovation
        for i in range(nx):
            for p in range(count):
                sensitivity[i, p] = derivative[i, p]
