"""Cells as numbers, however a locale spells them."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

CellKind = Literal["empty", "number", "text"]

_MAX_NUMBER_LENGTH = 400
"""Characters in a number: the largest float, printed in full, has 309 digits."""
_NO_VALUE = re.compile(
    r"|[-–—*#?]+|[-+]?(nan(\(\w*\))?|inf|infinity|∞|1[.,]#\w+)|n/?a|n\.a\.|null|none|#[\w/¡¿. ]{1,14}[!?]"
    r"|#(n/[abd]|nv|н/д)|err:\d+",
    re.IGNORECASE,
)
"""What loggers, C runtimes and spreadsheets in any language write where they have no value."""
_TO_ASCII = str.maketrans("−–－＋．，’\u00a0\u202f\u2009", "---+.,'   ")  # noqa: RUF001
_NUMBER_BY_MARK = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{groups}]\d{{3}})+(\{mark}\d*)?|(\d+(\{mark}\d*)?|\{mark}\d+)([eEdD][-+]?\d+)?)"
    )
    for mark, groups in ((".", ", '"), (",", ". '"))
}
_PLAIN_NUMBER = re.compile(r"-?\d{1,20}([.,]\d{1,20})?")
_BOOLEANS = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0, "vrai": 1.0, "faux": 0.0}


class ParsedNumber(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""

    point: float
    comma: float

    @property
    def ambiguous(self) -> bool:
        """Whether it is like 1,234."""
        return self.point < self.comma or self.point > self.comma

    @property
    def mark(self) -> str:
        """The decimal mark that the cell proves, if it proves one."""
        if math.isnan(self.comma):
            return "."
        return "," if math.isnan(self.point) else ""

    def value(self, decimal: str) -> float:
        return self.comma if (self.mark or decimal) == "," else self.point


def _value_with_mark(text: str, mark: str) -> float:
    if not _NUMBER_BY_MARK[mark].fullmatch(text):
        return math.nan
    ungrouped = re.sub(rf"[^-+\deEdD{mark}]", "", text)
    return float(ungrouped.replace(",", ".").lower().replace("d", "e"))  # Fortran's exponent is a D


@lru_cache(maxsize=4096)
def parse_number(text: str) -> ParsedNumber | None:
    """The number that `text` spells, if it spells one."""
    plain = _PLAIN_NUMBER.fullmatch(text)
    if plain and len(plain[1] or "") != 4:  # not like 1,234
        value = float(text.replace(",", "."))
        return ParsedNumber(math.nan if "," in text else value, math.nan if "." in text else value)
    text = text.strip().translate(_TO_ASCII)
    if (word := _BOOLEANS.get(text.lower())) is not None:
        return ParsedNumber(word, word)
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    point, comma = _value_with_mark(text, "."), _value_with_mark(text, ",")
    return None if math.isnan(point) and math.isnan(comma) else ParsedNumber(point, comma)


def cell_kind(cell: object) -> CellKind:
    """What a cell of a text file or a workbook holds."""
    if isinstance(cell, str):
        if _PLAIN_NUMBER.fullmatch(cell):
            return "number"
        if _NO_VALUE.fullmatch(cell.strip()):
            return "empty"
        return "number" if parse_number(cell) else "text"
    if isinstance(cell, int | float):
        return "number" if cell == cell else "empty"  # NaN differs from itself
    return "text"


def numbers_among(texts: Iterable[str]) -> list[float]:
    """The values of those texts that are numbers, such as the user's `missing`."""
    return [number.value(".") for number in map(parse_number, texts) if number]


def proven_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that some cells prove. 0,125 and 1.5 prove one; 1,234 and 12 do not."""
    return {number.mark for cell in cells if isinstance(cell, str) and (number := parse_number(cell))} - {""}
