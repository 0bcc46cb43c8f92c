"""The fitted arrays inside a dynamic model. A form works in scaled units and knows nothing of delays."""

from typing import ClassVar, Protocol

from hcci.base.arrays import Floats


class Form(Protocol):
    """A frozen dataclass of numbers and arrays. `form_schema.FORMS` has its stored format, under `name`."""

    name: ClassVar[str]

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
