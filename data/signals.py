"""A model's inputs and outputs: their names, units, training ranges and scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats


@dataclass(frozen=True)
class Signal:
    """An input or output, as it was in the training rows. Scaled, it is `(value - center) * gain`."""

    name: str
    unit: str
    minimum: float
    maximum: float
    mean: float
    center: float
    gain: float
    """Zero for an input that never moved, so that it has no effect on the model."""

    @classmethod
    def of(cls, name: str, unit: str, values: Floats) -> "Signal":
        """The signal that scales these values to [-1, 1]."""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        moved = high - low > 1e-12 * max(abs(low), abs(high))
        gain = 2 / (high - low) if moved else 0.0
        return cls(name, unit, low, high, float(np.nanmean(values)), (low + high) / 2, gain)


def training_ranges(signals: Sequence[Signal]) -> Floats:
    """[2, signals]: their minima and their maxima."""
    return np.array([(signal.minimum, signal.maximum) for signal in signals]).T


def scaled(values: Floats, signals: Sequence[Signal]) -> Floats:
    """Physical values, with a signal on the last axis, as a form takes them."""
    centered = np.subtract(values, [signal.center for signal in signals], order="C", dtype=float)
    centered *= [signal.gain for signal in signals]
    return centered


def physical(values: Floats, signals: Sequence[Signal]) -> Floats:
    """A form's outputs in their own units."""
    gains, centers = np.array([(signal.gain, signal.center) for signal in signals]).T
    return np.asarray(values / gains + centers)
