"""Rules as users type them, such as `ca50<=21`, `90<=ivo<=110` or `mode==run`."""

import operator
import re
from dataclasses import dataclass

from hcci.base.errors import InputError

OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">="}
_ANY_OPERATOR = re.compile(f"({'|'.join([*OPERATORS, *_SPELLINGS])})")
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class Comparison:
    """A signal against a number, or against a word that it equals or differs from."""

    name: str
    operator: str
    """A key of `OPERATORS`."""
    value: float | str


def parse_rule(text: str, source: str) -> list[Comparison]:
    """The one comparison in `text`, or the two of a range. Errors name `source`, such as `--keep`."""
    where = f"{source} {text!r}"
    parts = [part.strip() for part in _ANY_OPERATOR.split(text)]
    parts[1::2] = [_SPELLINGS.get(sign, sign) for sign in parts[1::2]]

    def bound(name: str, sign: str, number: str) -> Comparison:
        return Comparison(name, sign, require_number(number, where))

    match parts if all(parts) else []:
        case [name, "==" | "!=" as sign, word] if parse_number(word) is None:
            return [Comparison(name, sign, word.strip("'\""))]
        case [number, sign, name] if parse_number(name) is None and parse_number(number) is not None:
            return [bound(name, sign.translate(_MIRRORED), number)]
        case [name, sign, number]:
            return [bound(name, sign, number)]
        case [first, left, name, right, last] if {left[0], right[0]} in ({"<"}, {">"}):
            return [bound(name, left.translate(_MIRRORED), first), bound(name, right, last)]
    raise InputError(
        f"{where}: give one column, comparison and value, such as 'ca50<=21', or a range, such as "
        "'90<=ivo<=110'."
    )


def parse_number(text: str) -> float | None:
    """The number in `text`, which may have a typeset minus, or None."""
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return None


def require_number(text: str, where: str) -> float:
    """The number in `text`, or an error that starts with `where`."""
    number = parse_number(text)
    if number is None:
        raise InputError(f"{where}: {text!r} is not a number. Write it like 2.5, with no unit.")
    return number
