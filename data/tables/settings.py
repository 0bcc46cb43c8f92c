"""How a file is to be read, and which of its columns stand for which of ours."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from hcci.base.settings import Settings, validate
from hcci.base.yaml_loader import read_yaml


def split_unit(label: str) -> tuple[str, str]:
    """The name and the unit of `IMEP [bar]`. A number in brackets is an index, and part of the name."""
    name, bracket, rest = label.rstrip().rpartition("[")
    if bracket and name.strip() and rest.endswith("]") and not rest[:-1].isdigit():
        return name.strip(), rest[:-1].strip()
    return label.strip(), ""


class Column(Settings):
    """Where one of our columns comes from: `source`, converted to `unit`, times `scale`, plus `offset`."""

    source: str = Field(min_length=1)
    source_unit: str = ""
    """For a file that does not state it."""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0

    @model_validator(mode="after")
    def _nonzero_scale(self) -> Self:
        if not self.scale:
            raise ValueError("a scale of 0 would erase the column. Give another.")
        return self


class Reading(Settings):
    """How to read a file, for the functions that take `reading=`. `read_table` describes each field."""

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: int | None = Field(default=None, ge=0)
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    dbc: tuple[Path, ...] = ()
    wiring: Path | None = None
    grid: str | None = None
    sample_time: float | None = Field(default=None, gt=0)
    columns: dict[str, Column] = Field(default_factory=dict)
    strict: bool = False
    """For a table that commands an engine: no row with a number is left out on a guess."""

    @field_validator("separator", mode="before")
    @classmethod
    def _separator_by_name(cls, given: Any) -> Any:
        character = {"tab": "\t", r"\t": "\t", "space": " "}.get(str(given), given)
        if given is not None and not re.fullmatch(r"[\t !#-~]", str(character)):
            raise ValueError(f"give one character, or tab or space, not {given!r}.")
        return character

    @field_validator("sheet", mode="before")
    @classmethod
    def _sheet_number_as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, int) else given

    @field_validator("dbc", "missing", mode="before")
    @classmethod
    def _one_or_more(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return tuple(map(str, given))
        return () if given is None else (str(given),)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError as error:
            raise ValueError(
                f"there is no encoding {encoding!r}. Try cp1252, utf-16 or shift_jis."
            ) from error
        return encoding

    @field_validator("columns", mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        """`nmep [bar]: IMEP [Pa]` stands for the long form."""
        if not isinstance(given, Mapping):
            return given or {}
        columns = {}
        for label, column in given.items():
            name, unit = split_unit(str(label))
            if isinstance(column, str | int):
                column = dict(zip(("source", "source_unit"), split_unit(str(column)), strict=True))
            if name in columns:
                raise ValueError(f"{name!r} is mapped twice. Keep one of them.")
            columns[name] = {"unit": unit, **column} if isinstance(column, Mapping) else column
        return columns

    def updated(self, given: Self) -> Self:
        """These options, overridden by those that were set in `given`."""
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        return self.model_copy(update=changes | {"columns": self.columns | given.columns})


def load_reading(path: Path) -> Reading:
    """The options in a YAML file. The paths in it start from its folder."""
    reading = validate(Reading, read_yaml(path), str(path))
    wiring = reading.wiring and path.parent / reading.wiring
    return reading.model_copy(
        update={"dbc": tuple(path.parent / dbc for dbc in reading.dbc), "wiring": wiring}
    )
