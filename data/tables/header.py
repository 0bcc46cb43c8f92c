"""Where the names, the units and the data stand in the first rows of a text file or a sheet."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from hcci.base.errors import InputError
from hcci.data.tables.cells import CellKind, cell_kind
from hcci.data.tables.units import is_unit

log = logging.getLogger(__name__)

MAX_HEADER_ROWS = 1000
"""The names must stand within so many rows of the top."""
_MIN_DATA_ROWS = 5
"""Rows of numbers under a line of words that show it to be the header, and not a part of the title."""
_SIDE_ROWS = 100
"""So many rows show whether something stands beside the table."""
_MAX_CONSTANTS = 30
"""A longer list beside the table, with a cell in each of its rows, is a part of it."""
_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)", re.DOTALL)

Rows = Sequence[Sequence[object]]


@dataclass(frozen=True)
class Header:
    row: int | None
    """Where the names stand, counted from 0, if there are any."""
    names: tuple[str, ...]
    units: tuple[str, ...]
    start: int
    """The first row of data."""
    units_row: int | None = None
    beside: frozenset[int] = frozenset()
    """The columns, from 0, of constants and remarks that stand beside the table."""

    @property
    def width(self) -> int:
        """The number of columns up to the last one that has a name."""
        return max((number for number, name in enumerate(self.names, 1) if name), default=0)


def header_text(cell: object) -> str:
    """A cell of the header as one line of text."""
    text = f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split())
    # The apostrophe with which we, and spreadsheets, keep a name from being a formula.
    return text[1:] if re.match(r"'[=+\-@]", text) else text


def _positions(kinds: Sequence[CellKind], wanted: CellKind) -> list[int]:
    return [column for column, kind in enumerate(kinds) if kind == wanted]


class _Block(NamedTuple):
    """Adjacent rows of words, and the rows of numbers that follow them."""

    word_rows: list[int]
    data_rows: list[int]


class _FirstRows:
    """The first rows, judged by what they have in the columns that hold numbers further down."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        kinds = [[cell_kind(cell) for cell in row] for row in rows]
        max_numbers = max((row.count("number") for row in kinds), default=0)
        data_rows = [row for row in kinds if 2 * row.count("number") >= max_numbers > 0]
        texts = Counter(column for row in data_rows for column in _positions(row, "text"))
        numbers = Counter(column for row in data_rows for column in _positions(row, "number"))
        self.numeric = set(numbers - texts) or set(range(max(map(len, rows), default=0)))
        self.words = [self.numeric.intersection(_positions(row, "text")) for row in kinds]
        self.numbers = [self.numeric.intersection(_positions(row, "number")) for row in kinds]
        self.filled = [row for row, cells in enumerate(rows) if any(str(cell).strip() for cell in cells)]

    def could_name(self, row: int) -> bool:
        return 2 * len({self.rows[row][column] for column in self.words[row]}) > len(self.numeric)

    def describes(self, row: int) -> bool:
        """Whether a row under the names has words and no numbers but the unit 1, or only dashes."""
        if not self.words[row]:
            return all(header_text(cell) in ("", "-", "–") for cell in self.rows[row])
        cells = [header_text(cell) for cell in self.rows[row]]
        known = not self.numbers[row] or any(is_unit(cells[column]) for column in self.words[row])
        return known and all(cells[column] == "1" for column in self.numbers[row])

    def has_units(self, row: int) -> bool:
        cells = [cell for cell in map(header_text, self.rows[row]) if cell]
        return 2 * sum(bool(_BRACKETED.fullmatch(cell)) or is_unit(cell) for cell in cells) >= len(cells)

    def names_row(self) -> int | None:
        """The fullest row of the first block of words that has data under it."""
        blocks: list[_Block] = []
        for row in self.filled:
            if self.could_name(row):
                is_open = blocks and not blocks[-1].data_rows
                if not (is_open and (blocks[-1].word_rows[-1] >= row - 1 or self.has_units(row))):
                    blocks.append(_Block([], []))
                blocks[-1].word_rows.append(row)
            elif blocks and self.numbers[row] and not self.describes(row):
                blocks[-1].data_rows.append(row)
        if not blocks:
            return None
        runs = [sum(not self.words[row] for row in block.data_rows) for block in blocks]
        enough = min(max(runs), _MIN_DATA_ROWS)
        block = next(block.word_rows for block, run in zip(blocks, runs, strict=True) if run >= enough)
        if block[0] > self.filled[0] and not max(runs) and self.numbers[self.filled[0]]:
            return None  # words under the data
        names = [row for row in block if row == block[0] or not self.has_units(row)]
        # Two columns look just like the `key, value` lines of a title, so there the last line wins a tie.
        order = reversed(names) if len(self.rows[block[0]]) <= 2 else names
        best = max(order, key=lambda row: len(set(map(header_text, self.rows[row])) - {""}))
        # A logger that is restarted writes its header again.
        return next(row for row in self.filled if self.rows[row] == self.rows[best])


def header_unit(cell: object) -> str:
    text = header_text(cell)
    if inside := _BRACKETED.fullmatch(text):
        text = (inside[1] or inside[2] or "").strip()
    return "" if cell_kind(text) == "empty" else text


def _table_header(rows: Rows, given: int | None, source: str) -> Header:
    skipped = max((given or 0) - 1, 0)
    head = _FirstRows([[] if row < skipped else cells for row, cells in enumerate(rows)])
    if given and given - 1 not in head.filled:
        raise InputError(f"{source}: line {given} has no names. Give --header the line that has them.")
    if not head.filled:
        raise InputError(f"{source} is empty. Export it again.")
    row = head.names_row() if given is None else given - 1
    if row is None or given == 0:
        start = next(
            (row for row in head.filled if head.numbers[row] and not head.words[row]), head.filled[0]
        )
        above = [row for row in head.filled if row < start]
        if given == 0 or not above or len(rows[above[-1]]) < len(rows[start]):
            return Header(None, (), (), start)
        row = above[-1]  # names that are mostly numbers, as those of cycles are
    if any(len(head.numbers[above]) > 1 and not head.words[above] for above in range(row)):
        log.info("%s: reading from line %d, under other numbers. --header gives another.", source, row + 1)
    units: tuple[str, ...] = ()
    units_row = None
    start = row + 1
    for below in head.filled[head.filled.index(row) + 1 :]:
        if not head.describes(below):
            break
        start = below + 1
        if not units and head.has_units(below):
            # A name that is merged over both rows is no unit.
            merged = {
                column for column, cell in enumerate(rows[row]) if [cell] == rows[below][column : column + 1]
            }
            units = tuple(
                "" if column in merged else header_unit(cell) for column, cell in enumerate(rows[below])
            )
            units_row = below
    names = [header_text(cell) for cell in rows[row]]
    names[0] = re.sub(r"^(#|%|//) |^#(?=[^\W\d])", "", names[0])  # as NumPy and MATLAB comment a header out
    return Header(row, tuple(names), units, start, units_row)


def _side_by_side(rows: Rows) -> list[list[int]]:
    """The runs of columns that empty columns set apart, with the one that has the most numbers first."""
    kinds = [[cell_kind(cell) for cell in row] for row in rows]
    data_rows = [row for row in kinds if row.count("number") > 1]
    numbers = Counter(column for row in data_rows for column in _positions(row, "number"))
    filled = {*numbers, *(column for row in data_rows for column in _positions(row, "text"))}
    runs = groupby(range(max(filled, default=-1) + 1), filled.__contains__)
    blocks = [list(columns) for is_filled, columns in runs if is_filled]
    return sorted(blocks, key=lambda block: -sum(numbers[column] for column in block))


def _without(rows: Rows, columns: Collection[int]) -> Rows:
    return [["" if column in columns else cell for column, cell in enumerate(row)] for row in rows]


def _continues_table(rows: Rows, block: Sequence[int], header: Header) -> bool:
    """Whether a run of columns is more of the table under `header`, and not a list of constants."""
    cells = [row[block[0] : block[-1] + 1] for row in rows]
    heading = [header_text(cell) for row in cells[header.row or 0 : header.start] for cell in row]
    body = [any(cell_kind(cell) != "empty" for cell in row) for row in cells[header.start :]]
    if sum(body) > 0.9 * len(body) and len(body) > _MAX_CONSTANTS:
        return True
    if header.row is None:
        return 2 * sum(body) > len(body)
    return any(heading) and not any(cell_kind(cell) == "number" and cell != "1" for cell in heading)


def find_header(rows: Rows, given: int | None, source: str) -> Header:
    """The header in a table's first rows. `given` is the user's row of the names from 1, or 0 for none."""
    blocks = _side_by_side(rows[: (given or 0) + _SIDE_ROWS])
    if len(blocks) < 2:
        return _table_header(rows, given, source)
    others = {column for block in blocks[1:] for column in block}
    main = _table_header(_without(rows, others), given, source)
    apart = [block for block in blocks[1:] if not _continues_table(rows, block, main)]
    beside = frozenset(column for block in apart for column in block)
    return replace(_table_header(_without(rows, beside), given, source), beside=beside)
