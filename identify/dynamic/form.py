"""The fitted arrays inside a dynamic model. A form works in scaled units and knows nothing of delays."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from hcci.base.arrays import Floats


class Form(Protocol):
    """A frozen dataclass of numbers and arrays, which is stored field by field."""

    name: ClassVar[str]

    @classmethod
    def from_document(cls, body: Mapping[str, Any], inputs: int, outputs: int) -> Self:
        """Rebuild a stored form. Kernels check no bounds, so any wrong shape must raise `ValueError`."""

    @property
    def start(self) -> Floats:
        """The flat state before a record's first row."""

    @property
    def size(self) -> int:
        """How many fitted numbers it holds."""

    @property
    def operations(self) -> tuple[int, int]:
        """The multiply-adds of one step, and its calls of `exp` or `tanh`."""

    def run(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        """The outputs [B, T, ny] and final states [B, nx] for states [B, nx] and inputs [B, T, nu].

        Once row k is predicted, the state takes in `measured[:, k]`, where that row exists and is not NaN.
        So with no measured rows this is a free run, and with all T of them it predicts one step ahead.
        All arrays are C-contiguous float64, and none is changed.
        """


def stored_array(values: Any, *shape: int) -> Floats:
    """The finite array of that shape which a document holds. One length may be -1, for any."""
    array = np.array(values, dtype=float)
    shaped = array.reshape(shape)
    if not np.isfinite(array).all() or (array.size and array.shape != shaped.shape):
        raise ValueError(f"expected finite numbers in the shape {shape}")
    return shaped
