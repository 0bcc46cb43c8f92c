"""`hcci indicate`: pressure traces to values per cycle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hcci.base.errors import InputError
from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson, Overwrite
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


@with_reading
def command(
    traces: Annotated[Path, Argument(metavar="TRACES", help="Cylinder pressure against crank angle.")],
    bore: Annotated[float, _option("MM", "Cylinder bore in mm.")],
    stroke: Annotated[float, _option("MM", "Piston stroke in mm.")],
    rod: Annotated[float, _option("MM", "Connecting rod length between centers, in mm.")],
    compression_ratio: Annotated[float, _option("RATIO", "Geometric compression ratio.")],
    out: Annotated[Path | None, _option("FILE.csv", "The table to write.")] = None,
    join: Annotated[Path | None, _option("LOG", "Set this log's columns beside the results.")] = None,
    first_cycle: Annotated[int | None, _option("N", "The number of the first trace.")] = None,
    motored: Annotated[Path | None, _option("TRACES", "Motored traces, to find top dead center.")] = None,
    loss_angle: Annotated[
        float | None, _option("DEG", "How far a motored peak leads top dead center.")
    ] = None,
    tdc_offset: Annotated[float | None, _option("DEG", "Add this to the file's angles.")] = None,
    firing_tdc: Annotated[float | None, _option("DEG", "The file's angle of firing top dead center.")] = None,
    channel: Annotated[str | None, _option("NAME", "The pressure channel, if there are several.")] = None,
    unit: Annotated[
        str | None, _option("NAME", "The unit of the pressure, such as kPa; by default the file's, or bar.")
    ] = None,
    start: Annotated[float | None, _option("DEG", "The first angle, in a file without angles.")] = None,
    step: Annotated[
        float | None,
        _option("DEG", "The crank angle from one sample to the next, for one long column without angles."),
    ] = None,
    peg: Annotated[
        str | None, _option("HOW", "Pegging: polytropic (default), none, or the intake pressure in bar.")
    ] = None,
    smoothing: Annotated[
        float | None, _option("DEG", "Wavelength of the low-pass filter; 3 by default, 0 for none.")
    ] = None,
    gamma: Annotated[float | None, _option("N", "The polytropic exponent; fitted by default.")] = None,
    compression: Annotated[
        str | None, _option("A:B", "Angles with the valves shut and no burn yet; -90:-40 by default.")
    ] = None,
    expansion: Annotated[
        str | None, _option("A:B", "Angles with the valves shut and the burn over; 70:105 by default.")
    ] = None,
    misfire_below: Annotated[
        float | None, _option("BAR", "A cycle below this gross IMEP has misfired; 1 by default.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Turn pressure traces into mean effective pressures, burn angles, peaks and misfires per cycle.

    Example: hcci indicate fired.txt --bore 86 --stroke 75 --rod 118 --compression-ratio 21.2 --out cycles.csv
    """
    given = dict(locals())
    from hcci.data.pressure.analysis import UNITS
    from hcci.data.pressure.indicate import indicate, summarize_cycles
    from hcci.data.pressure.settings import IndicateSettings
    from hcci.data.tables.writer import check_table_file, write_table

    options = {name: given[name] for name in IndicateSettings.model_fields if given[name] is not None}
    for name in options.keys() & {"compression", "expansion"}:
        if options[name].count(":") != 1:
            raise InputError(f"--{name} {options[name]}: give two angles as A:B.")
        options[name] = options[name].split(":")
    if out:
        check_table_file(out, [traces, motored, join], overwrite=overwrite)
    with progress_bars() as progress:
        table = indicate(traces, motored=motored, join=join, reading=reading, progress=progress, **options)
    if out:
        write_table(table, out, overwrite=overwrite)
    summary = summarize_cycles(table)
    lines = [
        f"{summary['cycles']:,} cycles, {summary['misfires']:,} misfires, "
        f"{summary['incomplete']:,} without a whole trace",
        f"Angles moved by {summary['tdc_offset']:+.2f}°; polytropic exponents "
        f"{summary['compression_exponent']:.3f} and {summary['expansion_exponent']:.3f}",
    ]
    for name, mean in summary["mean"].items():
        lines.append(f"{name:20} {mean:8.2f} ± {summary['deviation'][name]:5.2f} {UNITS[name]}")
    lines.append(f"Written to {out}" if out else "Give --out FILE.csv to keep the values of each cycle.")
    show_result(summary | {"out": out}, lines, as_json)
