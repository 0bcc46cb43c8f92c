"""How model.json stores a signal, for both kinds of model."""

from collections.abc import Iterable

from hcci.base.schema import Schema
from hcci.data.signals import Signal


class StoredSignal(Schema):
    name: str
    unit: str
    minimum: float
    maximum: float
    mean: float
    center: float
    gain: float


def store_signals(signals: Iterable[Signal]) -> list[StoredSignal]:
    return [
        StoredSignal(
            name=one.name,
            unit=one.unit,
            minimum=one.minimum,
            maximum=one.maximum,
            mean=one.mean,
            center=one.center,
            gain=one.gain,
        )
        for one in signals
    ]


def restore_signals(stored: Iterable[StoredSignal]) -> tuple[Signal, ...]:
    return tuple(
        Signal(one.name, one.unit, one.minimum, one.maximum, one.mean, one.center, one.gain) for one in stored
    )
