"""The options with which every command reads a user's file."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hcci.base.errors import InputError

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


def _reading(
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=SOURCE", help="Rename a column and convert it, as in 'nmep[bar]=IMEP[Pa]'."),
    ] = None,
    reading_file: Annotated[
        Path | None, Option("--reading", metavar="FILE.yaml", help="Take these reading options from a file.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of a text file if not UTF-8, or of a DBC if not cp1252.")
    ] = None,
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The character between cells, or tab or space.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark, if ambiguous.")] = None,
    header: Annotated[
        int | None, Option(metavar="LINE", help="The line of the names, from 1; 0 if there is none.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="VALUE", help="What the logger writes for no value, such as -9999.")
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, or a MAT file's struct.")
    ] = None,
    dbc: Annotated[
        list[Path] | None, Option(metavar="FILE.dbc", help="A DBC file that decodes a CAN log.")
    ] = None,
    wiring: Annotated[
        Path | None,
        Option(metavar="RUN", help="Pair a CAN log's cycles as this run folder or config file does."),
    ] = None,
    grid: Annotated[
        str | None,
        Option(
            metavar="CHANNEL",
            help="For a file with channels at different rates: the channel or cycle counter whose samples "
            "become the rows.",
        ),
    ] = None,
    sample_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The time from row to row, if the log has no time column."),
    ] = None,
) -> "Reading":
    from hcci.base.settings import validate
    from hcci.data.tables.settings import Reading, load_reading

    columns: dict[str, str] = {}
    for entry in column or ():
        name, _, source = (part.strip() for part in entry.partition("="))
        if not (name and source) or name in columns:
            raise InputError(f"--column {entry}: give each NAME=SOURCE once, as in 'nmep[bar]=IMEP[Pa]'.")
        columns[name] = source
    options = {
        "encoding": encoding,
        "separator": separator,
        "decimal": decimal,
        "header": header,
        "missing": missing or None,
        "sheet": sheet,
        "dbc": dbc or None,
        "wiring": wiring,
        "grid": grid,
        "sample_time": sample_time,
        "columns": columns,
    }
    given = validate(Reading, {key: value for key, value in options.items() if value is not None}, "")
    return load_reading(reading_file).updated(given) if reading_file else given


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, in place of its keyword-only parameter `reading`."""
    shared = dict(inspect.signature(_reading).parameters)
    own = dict(inspect.signature(command).parameters)
    del own["reading"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (own | shared).values()]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        reading = _reading(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
