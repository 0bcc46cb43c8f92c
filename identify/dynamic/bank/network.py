"""A small network of rectified linear units, trained by AdamW (Loshchilov and Hutter, 2019).

scikit-learn's MLP takes no empty targets and no weight for each output.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.jit import kernel

BATCH_ROWS = 128
LEARNING_RATE = 3e-3
RAMP_STEPS = 100


@dataclass(frozen=True)
class Network:
    """Layers [1 + inputs, outputs], each with its constant terms first. All but the last are rectified."""

    layers: tuple[Floats, ...]

    def __call__(self, features: Floats) -> Floats:
        """The outputs [rows, ny] for features [features, rows]."""
        return _activations(self.layers, features.T)[-1]

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)


def train_network(
    features: Floats,
    targets: Floats,
    *,
    units: tuple[int, ...],
    steps: int,
    decay: float,
    sparsity: float,
    seed: int,
) -> Network:
    """Minimize the geometric mean of the outputs' squared errors.

    Args:
        features: [features, rows]
        targets: [rows, ny], NaN where empty.
        units: The width of each hidden layer.
        steps: Batches to train on. The learning rate falls to zero over them.
        decay: The weight decay, as a share of the learning rate.
        sparsity: The group lasso on each feature's weights, likewise. It drops features that only add noise.
        seed: Seeds the first weights and the batches.
    """
    random = np.random.default_rng(seed)
    center, spread = features.mean(axis=1), features.std(axis=1) + 1e-3
    x = np.ascontiguousarray((features.T - center) / spread, np.float32)
    level, scale = np.nanmean(targets, axis=0), np.nanstd(targets, axis=0) + 1e-9
    y = np.nan_to_num((targets - level) / scale).astype(np.float32)
    measured = (~np.isnan(targets)).astype(np.float32)

    shapes = [(1 + inputs, outputs) for inputs, outputs in pairwise([len(features), *units, len(level)])]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    weights, gradient, momentum, variance = np.zeros((4, ends[-1]), np.float32)
    layers, gradients = (
        tuple(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True))
        for flat in (weights, gradient)
    )
    for layer in layers[:-1]:
        layer[1:] = 0.7 * random.normal(size=layer[1:].shape) / np.sqrt(len(layer))
    squared_errors = np.ones(len(level), np.float32)
    for step, batch in enumerate(random.integers(len(x), size=(steps, BATCH_ROWS)), 1):
        activations = _activations(layers, x.take(batch, axis=0))
        errors = (activations[-1] - y.take(batch, axis=0)) * measured.take(batch, axis=0)
        squared_errors += 0.01 * (np.einsum("kj,kj->j", errors, errors) / BATCH_ROWS - squared_errors)
        _backpropagate(layers, activations, errors / (squared_errors + 1e-8), gradients)
        rate = LEARNING_RATE * min(step / RAMP_STEPS, 1) * (1 - step / steps)
        _adamw_step(weights, gradient, momentum, variance, rate, decay, 1 - 0.99**step)
        _shrink_rows(layers[0][1:], rate * sparsity)

    first, *middle, last = (layer.astype(float) for layer in layers)
    first[1:] /= spread[:, None]
    first[0] -= center @ first[1:]
    last *= scale
    # The last batches leave a small offset, and totals over a drive cycle would add it up.
    last[0] += np.nanmean(targets - (_activations(layers, x)[-1] * scale), axis=0)
    return Network(tuple(layer.round(7) for layer in (first, *middle, last)))


def _activations(layers: tuple[Floats, ...], x: Floats) -> list[Floats]:
    activations = [x]
    for number, layer in enumerate(layers, 1):
        total = activations[-1] @ layer[1:]
        total += layer[0]
        activations.append(np.maximum(total, 0, out=total) if number < len(layers) else total)
    return activations


def _backpropagate(
    layers: tuple[Floats, ...], activations: list[Floats], errors: Floats, gradients: tuple[Floats, ...]
) -> None:
    for number in reversed(range(len(layers))):
        errors.sum(axis=0, out=gradients[number][0])
        np.matmul(activations[number].T, errors, out=gradients[number][1:])
        if number:
            errors = errors @ layers[number][1:].T
            errors *= activations[number] > 0


@kernel
def _adamw_step(
    weights: Floats,
    gradient: Floats,
    momentum: Floats,
    variance: Floats,
    rate: float,
    decay: float,
    bias_correction: float,
) -> None:
    step, shrink = np.float32(rate * np.sqrt(bias_correction)), np.float32(1 - rate * decay)
    tiny = np.float32(1e-12)  # keeps the moments of a dead unit from becoming denormal, which is slow
    for p in range(len(weights)):
        momentum[p] += np.float32(0.1) * (gradient[p] + tiny - momentum[p])
        variance[p] += np.float32(0.01) * (gradient[p] * gradient[p] + tiny - variance[p])
        weights[p] = shrink * weights[p] - step * momentum[p] / np.sqrt(variance[p])


@kernel
def _shrink_rows(weights: Floats, amount: float) -> None:
    """Shorten each row by `amount`, or to zero: the proximal step of the group lasso."""
    for i in range(len(weights)):
        square = np.float32(0)
        for h in range(weights.shape[1]):
            square += weights[i, h] * weights[i, h]
        factor = np.float32(max(1 - amount / (np.sqrt(square) + 1e-12), 0))
        for h in range(weights.shape[1]):
            weights[i, h] *= factor
