"""A check of an MDF file's lists of blocks, since asammdf follows one that runs in a circle for ever."""

import mmap
import struct
from pathlib import Path

_HEADER_BLOCK = 64
_VERSION_3_LINKS = {b"HD": 1, b"DG": 2, b"CG": 2, b"CN": 1}
"""How many of a block's first links lead to lists."""


def _links(content: mmap.mmap, address: int) -> tuple[int, ...]:
    """The addresses that a block links to. The first is that of the next block in its list."""
    kind = content[address : address + 2]
    if kind == b"##":
        count = int.from_bytes(content[address + 16 : address + 24], "little")
        layout, start, size = "Q", address + 24, 8
    else:
        count = _VERSION_3_LINKS.get(kind, 0)
        layout, start, size = "I", address + 4, 4
    if start + count * size > len(content):
        return ()
    return struct.unpack_from(f"<{count}{layout}", content, start)


def check_block_lists(path: Path) -> None:
    """Raise a `ValueError` if a list of blocks leads back into itself."""
    seen = {0}
    firsts = [_HEADER_BLOCK]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        while firsts:
            address, in_list = firsts.pop(), set()
            while address not in seen:
                seen.add(address)
                in_list.add(address)
                address, *others = _links(content, address) or (0,)
                firsts += others
            if address in in_list:
                raise ValueError("it is damaged: a list of its blocks runs in a circle")
