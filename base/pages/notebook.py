"""A short display of large objects, at the prompt and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd

MAX_ROWS = 16


class Summarized(ABC):
    """Shows a heading and a small table in place of its arrays. A dataclass must be given `repr=False`."""

    @abstractmethod
    def _overview(self) -> tuple[str, pd.DataFrame]:
        """A sentence or two, and a table whose index names its rows."""

    def __repr__(self) -> str:
        heading, table = self._overview()
        if table.empty:
            return heading
        return f"{heading}\n{table.to_string(max_rows=MAX_ROWS, float_format=_rounded, na_rep='–')}"

    def _repr_html_(self) -> str:
        heading, table = self._overview()
        rows = "" if table.empty else table.to_html(max_rows=MAX_ROWS, float_format=_rounded, na_rep="–")
        return f"<p>{html.escape(heading)}</p>{rows}"


def _rounded(value: float) -> str:
    return f"{value:.4g}"
