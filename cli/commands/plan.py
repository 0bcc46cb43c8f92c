"""hcci plan"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hcci.base.errors import InputError
from hcci.cli.config_options import ConfigName, Cycles, Seed, Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson, OutFile, Overwrite


def command(
    config: ConfigName,
    envelope: Annotated[
        Path | None, Option(metavar="FILE", help="The envelope.json of a survey, or its folder.")
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A condition to plan for, such as speed=2600. May be repeated."),
    ] = None,
    out: OutFile = Path("sequence.csv"),
    seed: Seed = None,
    cycles: Cycles = None,
    sets: Sets = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write the A-PRBS as a table of levels and holds, for a rig that loads its sequence offline.

    Example: hcci plan simulated --envelope runs/survey --cycles 30000 --out sequence.csv
    """
    loaded = configure(config, sets, seed=seed, cycles=cycles)
    if envelope is None:
        raise InputError(f"--envelope is missing. Find one with `hcci survey {config}`, and give its folder.")

    from hcci.data.tables.writer import check_table_file, write_table
    from hcci.identify.calibration.goals import parse_values
    from hcci.rig.planners.excitation.aprbs import plan

    check_table_file(out, [Path(config), envelope], overwrite=overwrite)
    table = plan(loaded, envelope, conditions=parse_values(at or []))
    write_table(table, out, overwrite=overwrite)
    holds = table["hold"]
    length = int(holds.sum() + (table["ramp"].sum() if "ramp" in table else 0))
    lines = (
        f"Wrote {out}: {len(table):,} steps of {holds.min()} to {holds.max()} cycles ({length:,} in all).",
        "Each level is stable, but the ways between them are not screened: keep a misfire guard on.",
    )
    show_result({"out": str(out), "steps": len(table), "cycles": length}, lines, as_json)
