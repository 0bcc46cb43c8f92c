"""The one-byte checksums that engine controllers put in their messages."""

from collections.abc import Callable
from functools import reduce
from operator import xor

Checksum = Callable[[bytes | bytearray], int]
"""Takes a message's bytes without the checksum's own."""


def _crc8(polynomial: int, tail: bytes) -> Checksum:
    table = list(range(256))
    for _ in range(8):
        table = [((byte << 1) ^ (polynomial if byte & 0x80 else 0)) & 0xFF for byte in table]

    def crc8(payload: bytes | bytearray) -> int:
        crc = 0xFF
        for byte in payload + tail:
            crc = table[crc ^ byte]
        return crc ^ 0xFF

    return crc8


def checksum(kind: str, data_id: int = 0) -> Checksum:
    match kind:
        case "crc8":  # SAE J1850
            return _crc8(0x1D, b"")
        case "autosar2":  # end-to-end profile 2
            return _crc8(0x2F, bytes([data_id]))
        case "sum":
            return lambda payload: (sum(payload) + data_id) & 0xFF
        case _:
            return lambda payload: reduce(xor, payload, data_id)
