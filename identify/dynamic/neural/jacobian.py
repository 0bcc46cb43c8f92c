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

BLOCK_ROWS = 2048
"""Rows whose derivatives are held at once, so that memory stays flat."""
SIMD_LANES = 32
"""Derivatives are padded to a multiple of this, so that vectorized loops leave no remainder."""
HESSIAN_ROWS = 5000
"""Rows that the Hessian is estimated from. The gradient, and so the minimum, is that of all rows."""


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
    def sample_weights(self) -> Floats:
        """How many rows each row stands for in the Hessian. Those after a step are favored."""
        moves = abs(np.diff(self.inputs, axis=0, prepend=self.inputs[:1])).sum(axis=1)
        activity = moves + np.roll(moves, 1) + 1e-12
        scored = np.isfinite(self.targets).any(axis=1)
        probability = np.minimum(
            HESSIAN_ROWS * (0.6 + 0.4 * activity / activity.mean()) / max(scored.sum(), 1), 1
        )
        early = np.convolve(self.starts, np.ones(50))[: len(probability)] > 0
        probability[early] = 1
        return np.where(np.random.default_rng(0).random(len(probability)) < probability, 1 / probability, 0)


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
    outputs = np.empty_like(rows.targets)
    no_derivatives = np.empty((0, 0), np.float32)
    # With no derivative asked for, the kernel reads no residual, scale or gain. `outputs` has their type.
    data = rows.inputs, rows.measured, rows.starts, outputs, outputs, outputs
    _forward_sensitivity(
        _parts(member),
        no_derivatives,
        *data,
        member.start.copy(),
        no_derivatives,
        no_derivatives,
        outputs,
        no_derivatives,
    )
    return outputs


def normal_equations(
    member: StateSpace, rows: StackedRecords, weights: Floats, errors: Floats, gains: Floats, count: int
) -> tuple[Floats, Floats]:
    """JᵀWJ and JᵀWe for the first `count` parameters. The first is estimated from a sample of the rows."""
    _, nx, ny = member.observer.shape
    _, units, width = member.hidden.shape
    # Each derivative's direct part is an entry of this pattern times a factor that all results share.
    by_hidden = np.repeat(member.weights[0, :, width:], width, axis=1)
    by_weight = np.repeat(np.eye(nx + ny), width + units, axis=1)
    direct = np.hstack([np.zeros((nx + ny, nx + nx * ny)), by_hidden, by_weight])[:, :count]
    pattern = np.pad(direct, ((0, 0), (0, -count % SIMD_LANES))).astype(np.float32)
    weighted_residual = weights * errors
    scale = np.sqrt(weights * rows.sample_weights[:, None])
    state = member.start.copy()
    outputs = np.empty((BLOCK_ROWS, ny))
    sensitivity = np.zeros((nx + -nx % 4, pattern.shape[1]), np.float32)
    jacobian = np.empty((1 + BLOCK_ROWS * ny, pattern.shape[1]), np.float32)
    drifts = np.zeros((ny, pattern.shape[1]), np.float32)
    hessian, gradient = np.zeros((count, count)), np.zeros(count)
    for start in range(0, len(rows.inputs), BLOCK_ROWS):
        span = slice(start, start + BLOCK_ROWS)
        signals = rows.inputs[span], rows.measured[span], rows.starts[span]
        block = *signals, weighted_residual[span], scale[span], gains[span]
        used = _forward_sensitivity(
            _parts(member), pattern, *block, state, sensitivity, drifts, outputs, jacobian
        )
        sampled = jacobian[1:used, :count]
        hessian += sampled.T @ sampled
        gradient += jacobian[0, :count]
    return hessian, gradient


def _parts(member: StateSpace) -> tuple[Floats, Floats, Floats, Floats]:
    return member.initial[0], member.observer[0], member.hidden[0], member.weights[0]


@kernel
def _forward_sensitivity(
    member: tuple[Floats, Floats, Floats, Floats],
    pattern: Floats,
    inputs: Floats,
    measured: Floats,
    starts: Mask,
    weighted_residual: Floats,
    scale: Floats,
    gains: Floats,
    state: Floats,
    sensitivity: Floats,
    drifts: Floats,
    outputs: Floats,
    jacobian: Floats,
) -> int:
    """Advance `state`, and by the chain rule its `sensitivity` [nx, parameters].

    That has rows of zeros up to a multiple of four, since taking four in each pass is much faster.

    Row 0 of `jacobian` gets Jᵀ `weighted_residual`. Each next one gets a row of J times its `scale`, where
    that is not zero. J is that of the innovations: `drifts` filters the outputs' derivatives as the noise
    model filters their errors. Returns how many rows were filled.
    """
    initial, observer, hidden, weights = member
    nx, ny = observer.shape
    units, width = hidden.shape
    count = pattern.shape[1]
    first_hidden = nx + nx * ny
    first_weight = first_hidden + units * width
    z, result = np.ones(width + units), np.empty(nx + ny)
    shared = np.zeros(first_weight + weights.size + count, np.float32)
    derivative = np.empty((nx + ny, count), np.float32)
    slopes, by_state = np.zeros(units), np.zeros(len(sensitivity), np.float32)
    hidden_by_state = np.ascontiguousarray(hidden[:, :nx].T)
    used = 1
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
                sensitivity[i, p] = p == i
        for h in range(units):
            slopes[h] = 1.0 - z[width + h] ** 2
            for i in range(width):
                shared[np.uint64(first_hidden + h * width + i)] = slopes[h] * z[i]
        for r in range(nx + ny):
            for i in range(width + units):
                shared[np.uint64(first_weight + r * (width + units) + i)] = z[i]
        for r in range(nx + ny):
            for p in range(count):
                # The offset keeps derivatives that die away from becoming denormal, which is slow.
                derivative[r, p] = pattern[r, p] * shared[p] + np.float32(1e-15)
            for i in range(nx):
                total = weights[r, i]
                for h in range(units):
                    total += weights[r, np.uint64(width + h)] * slopes[h] * hidden_by_state[i, h]
                by_state[i] = total
            for i in range(0, nx, 4):
                a, b, c, d = by_state[i], by_state[i + 1], by_state[i + 2], by_state[i + 3]
                for p in range(count):
                    pair = a * sensitivity[i, p] + b * sensitivity[i + 1, p]
                    derivative[r, p] += pair + c * sensitivity[i + 2, p] + d * sensitivity[i + 3, p]
        for i in range(nx):
            for p in range(count):
                sensitivity[i, p] = derivative[i, p]
        for j in range(ny):
            for i in range(0 if np.isnan(measured[k, j]) else nx):
                factor = np.float32(observer[i, j])
                for p in range(count):
                    sensitivity[i, p] -= factor * derivative[nx + j, p]
                sensitivity[i, nx + i * ny + j] += measured[k, j] - result[nx + j]
            residual = np.float32(weighted_residual[k, j])
            factor, gain = np.float32(scale[k, j]), np.float32(gains[k, j])
            for p in range(count):
                derivative[nx + j, p] -= drifts[j, p]
                drifts[j, p] = np.float32(DRIFT_POLE) * drifts[j, p] + gain * derivative[nx + j, p]
                jacobian[0, p] += residual * derivative[nx + j, p]
            for p in range(count if factor else 0):
                jacobian[used, p] = factor * derivative[nx + j, p]
            used += factor != 0
    return used
