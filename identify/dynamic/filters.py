"""The user's own rules for which rows to fit and score, such as `ca50<=21` or `mode==run`."""

import operator
import re
from dataclasses import dataclass
from typing import Any, Self

from hcci.identify.errors import InputError

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


@dataclass(frozen=True)
class Filter:
    """Keeps the rows where a column compares to a number, or equals or differs from a word."""

    column: str
    comparison: str
    value: float | str

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = [part.strip() for part in re.split(f"({'|'.join(_COMPARISONS)})", text)]
        if len(parts) != 3 or not all(parts):
            raise InputError(f"--keep {text!r}: give one column, comparison and value, such as 'ca50<=21'.")
        column, comparison, value = parts
        try:
            return cls(column, comparison, float(value))
        except ValueError:
            if comparison[0] in "<>":
                raise InputError(f"--keep {text!r}: {value!r} is not a number. Write it like 2.5.") from None
            return cls(column, comparison, value.strip("'\""))

    def keeps(self, cells: Any) -> Any:
        """Which of a column's cells pass."""
        return _COMPARISONS[self.comparison](cells, self.value)
