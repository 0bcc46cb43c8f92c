"""A reading option that no given file has a use for is a mistake, and is never passed over."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.reader import Source, file_format
from hcci.data.tables.settings import Reading

_USES = {
    "text": {"encoding", "separator", "decimal", "header"},
    "workbook": {"sheet", "header", "decimal"},
    "mat": {"sheet"},
    "parquet": set(),
    "run": set(),
    "table": set(),
}
_CAN_LOG_USES = {"dbc", "wiring", "encoding"}
_KINDS = {
    "text": "a text table",
    "workbook": "a workbook",
    "mat": "a MAT file",
    "parquet": "a Parquet file",
    "mdf": "an MDF file",
    "run": "a run folder",
    "table": "a DataFrame",
}


def usable_options(source: Source) -> set[str]:
    """The fields of `Reading` that bear on this source."""
    kind = _kind(source)
    general = {"missing", "columns"} if kind == "run" else {"missing", "columns", "grid", "sample_time"}
    return general | _USES.get(kind, _CAN_LOG_USES)


def refuse_unused_options(reading: Reading | None, sources: Sequence[Source]) -> None:
    """Raise an error that names the first option which bears on none of `sources`."""
    given = reading.model_dump(exclude_defaults=True) if reading and sources else {}
    for option in given:
        if not any(option in usable_options(source) for source in sources):
            kinds = dict.fromkeys(_KINDS.get(_kind(source), "a CAN log") for source in sources)
            flag = option.replace("_", "-")
            raise InputError(f"--{flag} has no effect on {' or '.join(kinds)}. Leave it out.")


def _kind(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "table"
    return "run" if Path(source).is_dir() else file_format(Path(source))
