"""Which entries of a value table, in a DBC or an MDF file, say that there is no value."""

import re
from collections.abc import Mapping

_NOT_AVAILABLE = re.compile(
    r"\b(not? ?avail\w*|unavail\w*|s?na|n/a|snv|invalid|not valid|no (result|value|data)"
    r"|nicht verf\w+|ung\w{1,2}ltig\w*|kein wert)\b"
)
_AVAILABLE = re.compile(r"(\w+ )?(?<!not )(?<!nicht )(available|valid|g\w{1,2}ltig)")
_NO_READING = re.compile(
    r"(?<!no )(?<!kein )\b(error|err|fault\w*|fail\w*|\w*fehler|defe[ck]t\w*|init\w*|unknown|undefined"
    r"|reserved|no signal)\b"
)
_END_OF_SCALE = re.compile(r"\d|\b(max\w*|min\w*|full\w*|open|wot)\b")
_RESERVED_CODES = 5
"""J1939 keeps the five highest values of a byte for states. Makers follow it, or use fewer."""


def _words(name: object) -> str:
    """In lower case, with `NotAvailable` and `NOT_AVAILABLE` as two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.split(r"[\s_-]+", spaced.lower())).strip()


def unavailable_codes(
    states: Mapping[int, object], *, bits: int, signed: bool, unit: str | None, scaled: bool
) -> frozenset[int]:
    """The raw values among `states` that stand for no value. All others keep their numbers.

    In an enumeration, "Error" is a state like any other. In a measurement it replaces the reading.
    """
    names = {raw: _words(name) for raw, name in states.items()}
    highest = 2 ** (bits - signed) - 1
    at_end = {raw for raw in names if bits >= 8 and (raw > highest - _RESERVED_CODES or raw <= -highest)}
    is_measurement = scaled or (unit or "").strip(" -–[]1") or at_end == names.keys()
    if bits == 1 or (not is_measurement and any(map(_AVAILABLE.fullmatch, names.values()))):
        return frozenset()  # a flag that tells whether something else is available
    codes = {raw for raw, name in names.items() if _NOT_AVAILABLE.search(name)}
    if is_measurement:
        codes |= {raw for raw, name in names.items() if _NO_READING.search(name)}
        codes |= {raw for raw in at_end if not _END_OF_SCALE.search(names[raw])}
    return frozenset(codes)
