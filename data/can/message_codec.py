"""One message of a DBC with the fields that the wiring takes from it: frames to values, and back."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import can
from cantools.database import Message

from hcci.base.errors import InputError, suggest
from hcci.data.can.checksums import checksum
from hcci.data.can.j1939 import is_j1939
from hcci.data.can.signal_codec import SignalCodec, Words
from hcci.data.limits import Interval
from hcci.data.wiring import MessageSettings, Scaling

Page = tuple[tuple[SignalCodec, int], ...]
"""The multiplexers that a frame must carry for a signal to be in it, each with its value."""


class DamagedFrame(Exception):
    """A frame that must not be used. The message says why."""


def _switches_bit_rate(message: Message) -> bool:
    """The DBC's attribute CANFD_BRS: the message's own, or else its default."""
    specifics: Any = message.dbc  # cantools gives these no types
    if not specifics:
        return False
    if own := specifics.attributes.get("CANFD_BRS"):
        return str(own.value) == "1"
    definition = specifics.attribute_definitions.get("CANFD_BRS")
    return definition is not None and str(definition.default_value) == "1"


class MessageCodec:
    """Encodes and decodes one message, with its counters, checksum and multiplexers."""

    def __init__(self, message: Message, settings: MessageSettings) -> None:
        self.message, self.settings = message, settings
        self._length, self._key = message.length, f"link.messages.{message.name}"
        self.cycle, self.alive, checksum_signal = (
            self.bind("", name, self._key) if name else None
            for name in (settings.cycle, settings.alive, settings.checksum)
        )
        self.counted = bool(self.cycle) and not settings.own_counter
        """Whether it carries the controller's cycle number."""
        counters = filter(None, (self.cycle, self.alive))
        self._counters = [(counter, int(counter.lowest), counter.modulus) for counter in counters]
        self._checksum_at: int | None = None
        if checksum_signal:
            if checksum_signal.mask != 0xFF or checksum_signal.shift % 8:
                raise InputError(f"{self._key}.checksum: {checksum_signal.signal} must be one whole byte.")
            self._checksum_at = message.get_signal_by_name(checksum_signal.signal).start // 8
        self._checksum = checksum(settings.checksum_kind, settings.data_id)
        self._constants = [
            (self.bind("", name, f"{self._key}.constants", Scaling()), value)
            for name, value in settings.constants.items()
        ]
        self.fields: list[SignalCodec] = []
        self.columns: set[str] = set()
        self._selectors: dict[str, list[tuple[SignalCodec, list[int]]]] = {}
        """By multiplexed signal: each multiplexer above it, with the values at which it is present."""
        self._pages: dict[Page, list[SignalCodec]] = {}
        """The frames that it takes to carry all the fields."""
        self._blanks: list[tuple[list[SignalCodec], list[int]]] = []
        self.is_j1939 = is_j1939(message)
        self.is_fd = message.is_fd or message.length > 8
        self._format = message.frame_id, message.is_extended_frame, self.is_fd and _switches_bit_rate(message)

    def bind(self, column: str, name: str, key: str, scaling: Scaling | None = None) -> SignalCodec:
        """Its signal `name`, which the config asks for at `key`."""
        known = {signal.name: signal for signal in self.message.signals}
        if name not in known:
            raise InputError(f"{key}: {self.message.name} has no signal {name!r}. {suggest(name, known)}")
        return SignalCodec.bind(column, known[name], self._length, scaling)

    def add(self, field: SignalCodec) -> None:
        self.fields.append(field)
        self.columns.add(field.column)
        if selectors := self._selectors_of(field.signal):
            self._selectors[field.signal] = selectors
        pages = [tuple((mux, ids[0]) for mux, ids in chain) for chain in self._selectors.values()] or [()]
        self._pages = {page: [f for f in self.fields if self._is_on(page, f.signal)] for page in pages}
        self._blanks = [(fields, self._blank(page)) for page, fields in self._pages.items()]

    def _blank(self, page: Page) -> list[int]:
        """A frame with only its multiplexers and constants."""
        words = [0, 0]
        for field, value in (*page, *self._constants):
            if self._is_on(page, field.signal):
                field.write(words, value)
        return words

    def _selectors_of(self, name: str) -> list[tuple[SignalCodec, list[int]]]:
        signal = self.message.get_signal_by_name(name)
        multiplexer = signal.multiplexer_signal
        if not multiplexer or not signal.multiplexer_ids:
            return []
        return [
            (self.bind("", multiplexer, self._key), signal.multiplexer_ids),
            *self._selectors_of(multiplexer),
        ]

    def _is_on(self, page: Page, name: str) -> bool:
        return all(dict(page).get(mux) in ids for mux, ids in self._selectors_of(name))

    def check_sendable(self) -> None:
        """Every signal that the rig would send must have one source, since two would mix their bits."""
        settings, name = self.settings, self.message.name
        for field, value in self._constants:
            field.check_carries(Interval(value, value), f"{self._key}.constants")
        chosen = [settings.alive, settings.cycle, settings.checksum, *settings.constants]
        chosen += [field.signal for field in self.fields]
        for page in self._pages:
            uses = Counter([*chosen, *(mux.signal for mux, _ in page)])
            sent = [signal.name for signal in self.message.signals if self._is_on(page, signal.name)]
            if twice := [signal for signal in sent if uses[signal] > 1]:
                raise InputError(
                    f"{name}.{twice[0]} is set twice. Keep one use of it in actuators, link and {self._key}."
                )
            if unset := [signal for signal in sent if not uses[signal]]:
                raise InputError(
                    f"{self._key}.constants: the rig sends {name}, "
                    f"so give a value for its other signals: {', '.join(unset)}."
                )

    def decode(self, frame: can.Message) -> tuple[dict[str, float], Words]:
        """The fields in a frame by our names, NaN if invalid and ±inf if off scale; and the frame's bits."""
        data = frame.data
        if len(data) != self._length:
            if len(data) < self._length and not self._carries_fields(data):
                raise DamagedFrame("short frame")
            data = data[: self._length].ljust(self._length, b"\0")
        at = self._checksum_at
        if at is not None and data[at] != self._checksum(data[:at] + data[at + 1 :]):
            raise DamagedFrame("bad checksum")
        words = int.from_bytes(data, "little"), int.from_bytes(data, "big")
        values = {}
        for field in self._present(words) if self._selectors else self.fields:
            values[field.column] = field.read(words, math.inf)
        return values, words

    def _carries_fields(self, data: bytearray) -> bool:
        """Whether a frame that is shorter than the DBC says, as XCP's are, has all that is read from it."""
        padded = data.ljust(self._length, b"\0")
        needed = self._present((int.from_bytes(padded, "little"), int.from_bytes(padded, "big")))
        needed += [counter for counter, _, _ in self._counters]
        fits = all(field.bytes_needed(self._length) <= len(data) for field in needed)
        return fits and self._checksum_at is None

    def _present(self, words: Words) -> list[SignalCodec]:
        return [
            field
            for field in self.fields
            if all(mux.bits(words) in ids for mux, ids in self._selectors.get(field.signal, ()))
        ]

    def encode(
        self, values: Mapping[str, float], count: int, replaced: Mapping[str, SignalCodec] | None = None
    ) -> list[can.Message]:
        """The frames that carry `values`. `count` goes into the counters.

        A simulated fault may have some columns written by other fields, `replaced`.
        """
        identifier, extended, switch = self._format
        frames = []
        for fields, blank in self._blanks:
            words = blank.copy()
            for field in [replaced.get(field.column, field) for field in fields] if replaced else fields:
                field.write(words, values.get(field.column, math.nan))
            for counter, lowest, modulus in self._counters:
                words[counter.big_endian] |= ((lowest + count % modulus) & counter.mask) << counter.shift
            if words[1]:
                words[0] |= int.from_bytes(words[1].to_bytes(self._length, "big"), "little")
            data = bytearray(words[0].to_bytes(self._length, "little"))
            if (at := self._checksum_at) is not None:
                data[at] = self._checksum(data[:at] + data[at + 1 :])
            frames.append(
                can.Message(0.0, identifier, extended, data=data, is_fd=self.is_fd, bitrate_switch=switch)
            )
        return frames
