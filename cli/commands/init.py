"""hcci init"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hcci.base.errors import InputError
from hcci.cli.console import show_result
from hcci.cli.options import AsJson


def command(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The file to write; by default cell.yaml.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Another way to give FILE.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented config for a test cell, to edit.

    Example: hcci init my-cell.yaml
    """
    from hcci.configs import bundled
    from hcci.rig.config.template import TEMPLATE, write_config_template

    if file and out:
        raise InputError(f"Two files are named, {file} and {out}. Give one.")
    path = write_config_template(file or out or TEMPLATE, overwrite=overwrite)
    dbc = bundled("reference.dbc")
    lines = [
        f"Wrote {path}. Fill in your bus, DBC, limits, guards and safe point, then run: hcci check {path}",
        f"For a controller that is still to be programmed, the reference DBC is {dbc}",
    ]
    show_result({"config": str(path), "reference_dbc": str(dbc)}, lines, as_json)
