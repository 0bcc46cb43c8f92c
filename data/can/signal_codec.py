"""One signal of a DBC under our name: where its bits lie in a frame, and what they mean.

cantools reads the DBC. The bits are moved here, since its general codec took half of each lock-step cycle.
"""

import math
import struct
from dataclasses import dataclass, replace
from typing import Self

from cantools.database import Signal

from hcci.base.errors import InputError
from hcci.data.limits import Interval
from hcci.data.named_states import unavailable_codes
from hcci.data.wiring import Scaling

Words = tuple[int, int] | list[int]
"""A frame's data as one number: read little-endian, and read big-endian."""

_FLOATS = {16: struct.Struct("<e"), 32: struct.Struct("<f"), 64: struct.Struct("<d")}


@dataclass(frozen=True, slots=True)
class SignalCodec:
    """Our value is `gain` × the raw value + `bias`."""

    column: str
    signal: str
    big_endian: bool
    shift: int
    mask: int
    sign_bit: int
    """0 for an unsigned signal."""
    floating: struct.Struct | None
    gain: float
    bias: float
    lowest: float
    highest: float
    """The range of raw values that are valid, and that may be sent."""
    named: frozenset[int] = frozenset()
    """Raw values that stand for no value, such as "not available"."""

    @classmethod
    def bind(cls, column: str, signal: Signal, length: int, scaling: Scaling | None = None) -> Self:
        """`length` is its message's, in bytes. Without `scaling` it is a flag or counter: just its bits."""
        big_endian = signal.byte_order == "big_endian"
        span = 2**signal.length
        # A big-endian signal starts at its highest bit, and bits count downward within each byte.
        shift = 8 * length - (signal.start ^ 7) - signal.length if big_endian else signal.start
        floating = _FLOATS.get(signal.length) if signal.is_float else None
        if not 0 <= shift <= 8 * length - signal.length or signal.is_float != bool(floating):
            raise InputError(f"The signal {signal.name} does not fit its message. Fix it in the DBC.")
        if not signal.scale:
            raise InputError(f"The signal {signal.name} has a factor of 0. Fix it in the DBC.")
        # DBC editors make signals signed by default, and one signed bit could not be set to 1.
        sign_bit = span // 2 if signal.is_signed and scaling and not floating else 0
        lowest, highest = (-3e38, 3e38) if floating else (-sign_bit, span - 1 - sign_bit)
        bits = big_endian, shift, span - 1, sign_bit, floating
        field = cls(column, signal.name, *bits, signal.scale, signal.offset, lowest, highest)
        low, high = signal.minimum, signal.maximum
        if low is not None and high is not None and low < high and (scaling or low >= 0):
            field = field.within(Interval(low, high))
        if scaling is None:
            return replace(field, gain=1, bias=0)
        gain, bias = scaling.scale * field.gain, scaling.scale * field.bias + scaling.offset
        # Some editors write a signed signal's states as unsigned numbers.
        states = {
            raw - span if 0 < sign_bit <= raw else raw: name for raw, name in (signal.choices or {}).items()
        }
        scaled = signal.is_float or (signal.scale, signal.offset) != (1, 0)
        named = unavailable_codes(
            states, bits=signal.length, signed=bool(sign_bit), unit=signal.unit, scaled=scaled
        )
        return replace(field, gain=gain, bias=bias, named=named)

    def within(self, limits: Interval) -> Self:
        """Narrowed to the raw values within these limits of our value, so that rounding cannot leave them."""
        lowest, highest = sorted((end - self.bias) / self.gain for end in (limits.low, limits.high))
        if self.floating:
            lowest, highest = lowest + 2e-7 * abs(lowest), highest - 2e-7 * abs(highest)  # float32 rounds
        else:
            lowest, highest = math.ceil(lowest - 1e-9), math.floor(highest + 1e-9)
        return replace(self, lowest=max(self.lowest, lowest), highest=min(self.highest, highest))

    def check_carries(self, values: Interval, key: str) -> None:
        """Refuse values of the config, at `key`, that would be sent as other ones."""
        low, high = sorted(raw * self.gain + self.bias for raw in (self.lowest, self.highest))
        slack = 0.99 * self.resolution
        if values.low < low - slack or values.high > high + slack:
            wanted = f"{values.low:g} to {values.high:g}" if values.width else f"{values.low:g}"
            raise InputError(
                f"{key}: {self.signal} carries only {low:g} to {high:g}, not {wanted}. "
                "Check these values, any scale and offset, and the DBC."
            )

    @property
    def resolution(self) -> float:
        return abs(self.gain) * (1e-3 if self.floating else 1)

    @property
    def modulus(self) -> int:
        """After how many counts it wraps, as a counter."""
        return int(self.highest - self.lowest) + 1

    def bytes_needed(self, length: int) -> int:
        """How many of the first bytes of its message, which has `length`, a frame must have to carry it."""
        if self.big_endian:
            return length - self.shift // 8
        return (self.shift + self.mask.bit_length() + 7) // 8

    def bits(self, words: Words) -> int:
        return words[self.big_endian] >> self.shift & self.mask

    def read(self, words: Words, off_scale: float = math.nan) -> float:
        """Our value in a frame, to nine decimals, or NaN if it is not available.

        Above the valid range it is `off_scale`, and below it `-off_scale`.
        """
        bits = words[self.big_endian] >> self.shift & self.mask
        raw = bits - 2 * (bits & self.sign_bit) if self.sign_bit else bits
        if self.floating:
            (raw,) = self.floating.unpack(bits.to_bytes(self.floating.size, "little"))
        if raw in self.named:
            return math.nan
        if self.lowest <= raw <= self.highest:
            return ((raw * self.gain + self.bias) * 1e9 + 0.5) // 1 / 1e9  # quicker than round()
        if math.isnan(raw):
            return math.nan
        return off_scale if (raw > self.highest) == (self.gain > 0) else -off_scale

    def write(self, words: list[int], value: float) -> None:
        """Put the nearest value in range into a frame. NaN becomes a named value, if there is one."""
        raw = (value - self.bias) / self.gain
        if not self.lowest <= raw <= self.highest:
            invalid = max(self.named, default=self.lowest)
            raw = invalid if math.isnan(raw) else min(max(raw, self.lowest), self.highest)
        bits = int.from_bytes(self.floating.pack(raw), "little") if self.floating else round(raw)
        words[self.big_endian] |= (bits & self.mask) << self.shift
