"""One reader for every format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.identify.errors import InputError
from hcci.identify.readers.columns import map_columns
from hcci.identify.readers.settings import Reading
from hcci.identify.settings import validate

Source = pd.DataFrame | str | os.PathLike[str]


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """A file as a table. `options` are the fields of `Reading`."""
    return load_table(path, validate(Reading, options, "read_table"))


def load_table(source: Source, reading: Reading | None = None, outputs: Sequence[str] = ()) -> pd.DataFrame:
    """A file or a table, with its columns mapped."""
    reading = reading or Reading()
    if not isinstance(source, pd.DataFrame):
        path = Path(source)
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
        source = (
            pd.read_excel(path, engine="calamine").dropna(how="all").reset_index(drop=True)
            if path.suffix == ".xlsx"
            else pd.read_csv(path)
        )
        source.attrs = {"source": str(path), "units": {}}
    return map_columns(source, reading.columns)
