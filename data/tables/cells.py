"""Cells as numbers, however a locale spells them."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

Kind = Literal["empty", "number", "text"]

_LONGEST = 400
"""Characters in a number: the largest float, printed in full, has 309 digits."""
_NO_VALUE = re.compile(
    r"|[-–—*#?]+|[-+]?(nan(\(\w*\))?|inf|infinity|∞|1[.,]#\w+)|n/?a|n\.a\.|null|none|#[\w/¡¿. ]{1,14}[!?]"
    r"|#(n/[abd]|nv|н/д)|err:\d+",
    re.IGNORECASE,
)
"""What loggers, C runtimes and spreadsheets in any language write where they have no value."""
_PLAIN = str.maketrans("−–－＋．，’\u00a0\u202f\u2009", "---+.,'   ")  # noqa: RUF001
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{groups}]\d{{3}})+(\{mark}\d*)?|(\d+(\{mark}\d*)?|\{mark}\d+)([eEdD][-+]?\d+)?)"
    )
    for mark, groups in ((".", ", '"), (",", ". '"))
}
_COMMON = re.compile(r"-?\d{1,20}([.,]\d{1,20})?")
_WORDS = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0, "vrai": 1.0, "faux": 0.0}


class Spelled(NamedTuple):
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
        return "." if math.isnan(self.comma) else "," if math.isnan(self.point) else ""

    def value(self, decimal: str) -> float:
        return self.comma if (self.mark or decimal) == "," else self.point


@lru_cache(maxsize=4096)
def spelled(text: str) -> Spelled | None:
    """The number that `text` spells, if it spells one."""
    if (common := _COMMON.fullmatch(text)) and len(common[1] or "") != 4:  # not like 1,234
        value = float(text.replace(",", "."))
        return Spelled(math.nan if "," in text else value, math.nan if "." in text else value)
    text = text.strip().translate(_PLAIN)
    if (word := _WORDS.get(text.lower())) is not None:
        return Spelled(word, word)
    if len(text) > _LONGEST:
        return None
    point, comma = (
        float(re.sub(rf"[^-+\deEdD{mark}]", "", text).replace(",", ".").lower().replace("d", "e"))
        if spelling.fullmatch(text)
        else math.nan
        for mark, spelling in _SPELLINGS.items()
    )
    return None if math.isnan(point) and math.isnan(comma) else Spelled(point, comma)


def kind(cell: object) -> Kind:
    """What a cell of a text file or a workbook holds."""
    if isinstance(cell, str):
        if _COMMON.fullmatch(cell):
            return "number"
        return "empty" if _NO_VALUE.fullmatch(cell.strip()) else "number" if spelled(cell) else "text"
    if isinstance(cell, int | float):
        return "number" if cell == cell else "empty"
    return "text"


def proven_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that some cells prove. 0,125 and 1.5 prove one; 1,234 and 12 do not."""
    return {number.mark for cell in cells if isinstance(cell, str) and (number := spelled(cell))} - {""}
