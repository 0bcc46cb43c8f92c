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
    bore: Annotated[float, _option("MM", "Of the cylinder.")],
    stroke: Annotated[float, _option("MM", "Of the piston.")],
    rod: Annotated[float, _option("MM", "The connecting rod, between centers.")],
    compression_ratio: Annotated[float, _option("RATIO", "The geometric one.")],
    out: Annotated[Path | None, _option("FILE.csv", "The table to write.")] = None,
    join: Annotated[Path | None, _option("LOG", "Set this log's columns beside the results.")] = None,
    first_cycle: Annotated[int | None, _option("N", "The number of the first trace.")] = None,
    motored: Annotated[Path | None, _option("TRACES", "Find top dead center from these.")] = None,
    loss_angle: Annotated[float | None, _option("DEG", "The motored peak's lead, if known.")] = None,
    tdc_offset: Annotated[float | None, _option("DEG", "Add this to the file's angles.")] = None,
    firing_tdc: Annotated[float | None, _option("DEG", "The file's angle of firing top dead center.")] = None,
    channel: Annotated[str | None, _option("NAME", "The pressure, in a file that has several.")] = None,
    unit: Annotated[str | None, _option("NAME", "Of the pressure, if not the file's or bar.")] = None,
    start: Annotated[float | None, _option("DEG", "The first angle, in a file without angles.")] = None,
    step: Annotated[float | None, _option("DEG", "Between samples, in one column without angles.")] = None,
    peg: Annotated[
        str | None, _option("HOW", "polytropic (default), none, or intake pressure in bar.")
    ] = None,
    smoothing: Annotated[float | None, _option("DEG", "The filter's wavelength; 3, or 0 for none.")] = None,
    gamma: Annotated[float | None, _option("N", "The polytropic exponent; fitted by default.")] = None,
    compression: Annotated[str | None, _option("A:B", "Valves shut, nothing burning; -90:-40.")] = None,
    expansion: Annotated[str | None, _option("A:B", "Valves shut, burn over; 70:105.")] = None,
    misfire_below: Annotated[float | None, _option("BAR", "Gross mean effective pressure; 1.")] = None,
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
    from hcci.data.pressure.indicate import indicate
    from hcci.data.pressure.settings import IndicateSettings
    from hcci.data.tables.csv_writer import free_table, write_table

    options = {name: given[name] for name in IndicateSettings.model_fields if given[name] is not None}
    for name in options.keys() & {"compression", "expansion"}:
        if options[name].count(":") != 1:
            raise InputError(f"--{name} {options[name]}: give two angles as A:B.")
        options[name] = options[name].split(":")
    if out:
        free_table(out, filter(None, (traces, motored, join)), overwrite=overwrite)
    with progress_bars() as progress:
        table = indicate(traces, motored=motored, join=join, reading=reading, progress=progress, **options)
    if out:
        write_table(table, out)
    measured = [name for name, unit in UNITS.items() if unit]
    applied, means, deviations = table.attrs["evaluation"], table[measured].mean(), table[measured].std()
    cycles, misfires = int(table["nmep"].count()), int(table["misfire"].sum())
    lines = [
        f"{cycles:,} cycles, {misfires:,} misfires, {len(table) - cycles:,} without a whole trace",
        f"Angles moved by {applied['tdc_offset']:+.2f}°; polytropic exponents "
        f"{applied['compression_exponent']:.3f} and {applied['expansion_exponent']:.3f}",
        *(f"{name:20} {means[name]:8.2f} ± {deviations[name]:5.2f} {UNITS[name]}" for name in measured),
        f"Written to {out}" if out else "Give --out FILE.csv to keep the values of each cycle.",
    ]
    summary = {"cycles": cycles, "misfires": misfires, "incomplete": len(table) - cycles, **applied}
    show_result(
        summary | {"mean": means.to_dict(), "deviation": deviations.to_dict(), "out": out}, lines, as_json
    )
