"""`hcci convert`: any supported file as CSV or MDF 4."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hcci.base.errors import InputError
from hcci.cli.console import show_result
from hcci.cli.options import AsJson, Overwrite
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


@with_reading
def command(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Text, a sheet, Parquet, MAT, MDF, a CAN log, a run.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The table to write: .csv, or .mf4 for MDF 4.")
    ] = None,
    listed: Annotated[bool, Option("--list", help="Show the channels, with units and ranges.")] = False,
    units: Annotated[
        bool,
        Option("--units", help="Add a row of physical units, such as bar, under a CSV file's column names."),
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Write any supported file or a run as CSV or MDF 4, or list its channels.

    Example: hcci convert test.mf4 --column 'nmep[bar]=IMEP_Cyl1' --out test.csv
    """
    if out is None and not listed:
        raise InputError("Give --out FILE.csv or FILE.mf4 to write the table, or --list to see its channels.")
    from hcci.data.tables.listing import channel_lines, list_channels
    from hcci.data.tables.metadata import metadata
    from hcci.data.tables.reader import load_table
    from hcci.data.tables.unused_options import refuse_unused_options
    from hcci.data.tables.writer import check_table_file, write_table

    if out:
        check_table_file(out, [file], overwrite=overwrite)
    refuse_unused_options(reading, [file])
    table = load_table(file, reading)
    channels = list_channels(table)
    lines = channel_lines(channels) if listed else []
    lines += metadata(table).get("faults", {}).values()
    lines.append(f"{len(table):,} rows of {len(channels):,} columns")
    if out:
        write_table(table, out, units=units, overwrite=overwrite)
        lines[-1] += f" written to {out}"
    show_result({"rows": len(table), "channels": channels, "out": out}, lines, as_json)
