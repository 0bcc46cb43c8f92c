"""A wiring bound to its DBC: where each of our signals lies in which frame, and in what steps."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import can
import cantools
from cantools.database import Database, Message, Signal

from hcci import configs
from hcci.identify.errors import InputError, suggest
from hcci.identify.runs.checksums import checksum
from hcci.identify.runs.wiring import REFERENCE_DBC, Actuator, MessageSettings, Scaled, Wiring

# The link's own bits. No measurement can have such a name.
ENABLE, FUEL_CUT, IN_CONTROL = "_enable", "_fuel_cut", "_in_control"
CHANNELS = ("can0", "can1")
"""What the first and the second bus are called in a raw log."""
LONG_COUNTER = 64
"""A cycle counter with at least so many values cannot wrap unseen before silence ends the run."""


class DamagedFrame(Exception):
    """A frame that must not be believed. The message says why."""


def dbc_path(name: str | Path) -> Path:
    return Path(configs.__file__).with_name("reference.dbc") if name == REFERENCE_DBC else Path(name)


def load_dbc(names: Iterable[str | Path]) -> Database:
    """The messages of some DBC files. `reference` is the bundled one."""
    database = Database(strict=False)
    for path in map(dbc_path, names):
        if not path.is_file():
            raise InputError(f"{path}: no such DBC file.")
        try:
            database.add_dbc_file(path)
        except Exception as error:  # its parser raises errors of many kinds
            raise InputError(f"{path}: not a DBC file that can be read ({str(error)[:200]}).") from error
    return database


@dataclass(frozen=True, slots=True)
class Field:
    """A signal under our name. Our value is `gain` × its raw value + `bias`."""

    column: str
    signal: str
    gain: float
    bias: float
    lowest: float
    highest: float
    """The range of raw values that are valid, and that may be sent."""
    named: frozenset[int]
    """Raw values that stand for a state, such as "not available"."""
    integer: bool

    @classmethod
    def bind(cls, column: str, signal: Signal, scaled: Scaled | None = None) -> "Field":
        """Without `scaled`, a flag or a counter, which is read as it is."""
        span = 2**signal.length
        lowest, highest = (-span / 2, span / 2 - 1) if signal.is_signed else (0, span - 1)
        if signal.is_float:
            lowest, highest = -3e38, 3e38
        field = cls(column, signal.name, signal.scale, signal.offset, lowest, highest, frozenset(), True)
        field = replace(field, integer=not signal.is_float)
        if signal.minimum is not None and signal.maximum is not None and signal.minimum < signal.maximum:
            field = field.within(signal.minimum, signal.maximum)
        if scaled is None:
            return replace(field, gain=1, bias=0)
        gain, bias = scaled.scale * field.gain, scaled.scale * field.bias + scaled.offset
        return replace(field, gain=gain, bias=bias, named=frozenset(signal.choices or ()))

    def within(self, low: float, high: float) -> "Field":
        """Narrowed to the raw values between two of our values, so that rounding cannot leave them."""
        lowest, highest = sorted(((low - self.bias) / self.gain, (high - self.bias) / self.gain))
        if self.integer:
            lowest, highest = math.ceil(lowest - 1e-9), math.floor(highest + 1e-9)
        else:
            lowest, highest = lowest + 2e-7 * abs(lowest), highest - 2e-7 * abs(highest)  # float32 rounds
        return replace(self, lowest=max(self.lowest, lowest), highest=min(self.highest, highest))

    @property
    def resolution(self) -> float:
        return abs(self.gain) * (1 if self.integer else 1e-3)

    def value(self, raw: float) -> float:
        if self.lowest <= raw <= self.highest and raw not in self.named:
            return round(raw * self.gain + self.bias, 9)
        return math.nan

    def raw(self, value: float) -> float:
        """The nearest raw value in range. NaN becomes a named value, if there is one."""
        if value != value:
            return max(self.named, default=self.lowest)
        raw = min(max((value - self.bias) / self.gain, self.lowest), self.highest)
        return round(raw) if self.integer else raw


class Bound:
    """A message of the DBC, with the fields that the wiring takes from it."""

    def __init__(self, message: Message, settings: MessageSettings) -> None:
        self.message, self.settings = message, settings
        self.fields: list[Field] = []
        key = f"link.messages.{message.name}"
        self.cycle, self.alive, summed = (
            Field.bind("", self.signal(name, key)) if name else None
            for name in (settings.cycle, settings.alive, settings.checksum)
        )
        self.counted = bool(self.cycle) and not settings.own_counter
        """Whether it carries the controller's cycle number."""
        self._checksum_at: int | None = None
        if summed:
            signal = self.signal(summed.signal, key)
            if signal.length != 8 or signal.start % 8 != (7 if signal.byte_order == "big_endian" else 0):
                raise InputError(f"{key}.checksum: {signal.name} must be one whole byte.")
            self._checksum_at = signal.start // 8
        self._blank: dict[str, float] = {signal.name: 0 for signal in message.signals}
        for name, value in settings.constants.items():
            self._blank[name] = Field.bind("", self.signal(name, f"{key}.constants"), Scaled()).raw(value)
        self._pages: list[dict[str, int]] = []
        """The multiplexer values of each frame that it takes to carry all the fields."""

    def signal(self, name: str, key: str) -> Signal:
        known = {signal.name: signal for signal in self.message.signals}
        if name not in known:
            raise InputError(f"{key}: {self.message.name} has no signal {name!r}. {suggest(name, known)}")
        return known[name]

    def add(self, field: Field) -> None:
        self.fields.append(field)
        page, signal = {}, self.message.get_signal_by_name(field.signal)
        while signal.multiplexer_signal and signal.multiplexer_ids:
            page[signal.multiplexer_signal] = signal.multiplexer_ids[0]
            signal = self.message.get_signal_by_name(signal.multiplexer_signal)
        if page and page not in self._pages:
            self._pages.append(page)

    def unset(self) -> list[str]:
        """The signals that would be sent with a value that nobody chose."""
        settings = self.settings
        chosen = {settings.alive, settings.checksum, *settings.constants, *(f.signal for f in self.fields)}
        return [
            signal.name
            for page in self._pages or [{}]
            for signal in self.message.signals
            if signal.name not in chosen | page.keys()
            and (
                not signal.multiplexer_ids
                or page.get(str(signal.multiplexer_signal)) in signal.multiplexer_ids
            )
        ]

    def _checksum(self, data: bytes, at: int) -> int:
        return checksum(self.settings.checksum_kind, data[:at] + data[at + 1 :], self.settings.data_id)

    def decode(self, frame: can.Message) -> tuple[dict[str, float], Mapping[str, Any]]:
        """The fields in a frame by our names, with NaN for an invalid one; and all its raw values."""
        data = bytes(frame.data[: self.message.length])
        if len(data) < self.message.length:
            raise DamagedFrame("short frame")
        if (at := self._checksum_at) is not None and data[at] != self._checksum(data, at):
            raise DamagedFrame("bad checksum")
        try:
            raw = cast(dict[str, Any], self.message.decode_simple(data, decode_choices=False, scaling=False))
        except cantools.database.DecodeError:  # a multiplexer value that the DBC does not know
            return {}, {}
        return {f.column: f.value(raw[f.signal]) for f in self.fields if f.signal in raw}, raw

    def encode(
        self, values: Mapping[str, float], count: int, forced: Mapping[str, float] = {}
    ) -> list[can.Message]:
        """The frames that carry `values`, or the raw ones in `forced`. `count` goes into the counters."""
        raw = self._blank.copy()
        for field in self.fields:
            raw[field.signal] = forced.get(field.column, field.raw(values.get(field.column, math.nan)))
        for counter in (self.cycle, self.alive):
            if counter:
                raw[counter.signal] = int(counter.lowest) + count % modulus(counter)
        message, frames = self.message, []
        for page in self._pages or [{}]:
            data = bytearray(message.encode(raw | page, scaling=False, strict=False))
            if (at := self._checksum_at) is not None:
                data[at] = self._checksum(bytes(data), at)
            frames.append(
                can.Message(
                    arbitration_id=message.frame_id,
                    is_extended_id=message.is_extended_frame,
                    is_fd=message.is_fd or message.length > 8,
                    is_rx=False,
                    data=data,
                )
            )
        return frames


def modulus(counter: Field) -> int:
    """After how many counts a counter wraps."""
    return int(counter.highest - counter.lowest) + 1


class Layout:
    """The messages that the rig sends (`commands`) and those that it reads (`reports`), by name."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.commands: dict[str, Bound] = {}
        self.reports: dict[str, Bound] = {}
        link = wiring.link
        self._messages = {message.name: message for name in link.dbc for message in load_dbc([name]).messages}
        self._settings = {
            name.replace("{cylinder}", str(number)): settings
            for name, settings in link.messages.items()
            for number in range(1, wiring.cylinders + 1)
        }
        for name in self._settings:
            self._message(name, "link.messages")

        for name, actuator in wiring.actuators.items():
            self._add_actuator(name, actuator)
        for name, measurement in wiring.measurements.items():
            for column, source in wiring.sources(name).items():
                bound, signal = self._find(self.reports, source, f"measurements.{name}.signal")
                field = Field.bind(column, signal, measurement)
                bound.add(field.within(*measurement.valid) if measurement.valid else field)
        for side, column, flag in (
            (self.commands, ENABLE, link.enable),
            (self.commands, FUEL_CUT, link.fuel_cut),
            (self.reports, IN_CONTROL, link.in_control),
        ):
            if flag:
                bound, signal = self._find(side, flag, f"link.{column[1:]}")
                bound.add(Field.bind(column, signal))

        for name, bound in self.commands.items():
            if name in self.reports:
                raise InputError(f"{name} is both sent and read. Take echoes from the controller's messages.")
            if unset := bound.unset():
                raise InputError(
                    f"link.messages.{name}.constants: the rig sends {name}, so give a value for its other "
                    f"signals: {', '.join(unset)}."
                )
        self.max_ages = {
            column: measurement.max_age
            for name, measurement in wiring.measurements.items()
            for column in wiring.sources(name)
            if measurement.max_age
        }
        """Of the columns that come on their own timer."""
        self.cyclic = {
            field.column: bound
            for bound in self.reports.values()
            for field in bound.fields
            if field.column not in (IN_CONTROL, *self.max_ages)
        }
        """The columns that come in every cycle, each with its message."""
        if not self.cyclic:
            raise InputError("measurements: all have a max_age. At least one must come in every cycle.")
        self.timed = not all(actuator.echo for actuator in wiring.actuators.values()) or not all(
            bound.cycle and bound.counted and modulus(bound.cycle) >= LONG_COUNTER
            for bound in self.cyclic.values()
        )
        """Whether rows depend on the frames' timestamps, for want of an echo or a long cycle counter."""
        self._two_buses = any(settings.second_bus for settings in self._settings.values())
        self._by_id = {
            (bound.message.frame_id, bound.message.is_extended_frame, bound.settings.second_bus): bound
            for bound in (self.commands | self.reports).values()
        }

    def find(self, frame: can.Message) -> Bound | None:
        """The message that a frame is, if the wiring uses it."""
        if frame.is_error_frame or frame.is_remote_frame:
            return None
        second = self._two_buses and frame.channel == CHANNELS[1]
        return self._by_id.get((frame.arbitration_id, frame.is_extended_id, second))

    def _add_actuator(self, name: str, actuator: Actuator) -> None:
        bound, signal = self._find(self.commands, actuator.signal, f"actuators.{name}.signal")
        field = replace(Field.bind(name, signal, actuator), named=frozenset())
        low, high = sorted((field.value(field.lowest), field.value(field.highest)))
        if actuator.min < low - field.resolution or actuator.max > high + field.resolution:
            raise InputError(
                f"actuators.{name}: {actuator.signal} carries only {low:g} to {high:g}, not "
                f"{actuator.min:g} to {actuator.max:g}. Check the limits, scale and offset."
            )
        field = field.within(actuator.min, actuator.max)
        if field.lowest >= field.highest:
            raise InputError(f"actuators.{name}: the limits are closer than one step of {actuator.signal}.")
        bound.add(field)
        if actuator.echo:
            bound, signal = self._find(self.reports, actuator.echo, f"actuators.{name}.echo")
            bound.add(Field.bind(name, signal, actuator))

    def _message(self, name: str, key: str) -> Message:
        if name not in self._messages:
            raise InputError(f"{key}: the DBC has no message {name!r}. {suggest(name, self._messages)}")
        return self._messages[name]

    def _find(self, side: dict[str, Bound], source: str, key: str) -> tuple[Bound, Signal]:
        name, dot, signal = source.partition(".")
        if not dot:
            known = [f"{m.name}.{s.name}" for m in self._messages.values() for s in m.signals]
            raise InputError(f"{key}: write {source!r} as Message.Signal. {suggest(source, known)}")
        if name not in side:
            side[name] = Bound(self._message(name, key), self._settings.get(name, MessageSettings()))
        return side[name], side[name].signal(signal, key)
