"""The one-byte checksums that engine controllers put in their messages."""

from functools import cache, reduce
from operator import xor


@cache
def _crc_table(polynomial: int) -> bytes:
    table = bytearray(range(256))
    for _ in range(8):
        table = bytearray(((byte << 1) ^ (polynomial if byte & 0x80 else 0)) & 0xFF for byte in table)
    return bytes(table)


def _crc8(payload: bytes, polynomial: int) -> int:
    table, crc = _crc_table(polynomial), 0xFF
    for byte in payload:
        crc = table[crc ^ byte]
    return crc ^ 0xFF


def checksum(kind: str, payload: bytes, data_id: int = 0) -> int:
    """The checksum of `payload`: a message's bytes without the checksum's own."""
    match kind:
        case "crc8":  # SAE J1850
            return _crc8(payload, 0x1D)
        case "autosar2":  # end-to-end profile 2
            return _crc8(payload + bytes([data_id]), 0x2F)
        case "sum":
            return (sum(payload) + data_id) & 0xFF
        case _:
            return reduce(xor, payload, data_id)
