"""hcci export"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from hcci.cli.console import show_result
from hcci.cli.options import AsJson, Overwrite


def command(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model.json or its folder, or an envelope.json.")
    ],
    format: Annotated[
        Literal["c", "fmu"],
        Option(metavar="c|fmu", case_sensitive=False, help="C99 source, or an FMI 2.0 unit."),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="A folder, or a file such as engine.c or engine.fmu.")],
    precision: Annotated[
        Literal["double", "float"], Option(metavar="double|float", help="The type of C's numbers.")
    ] = "double",
    cycle_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="A cycle's duration in an FMU; by default from the engine's speed."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a model as C for a controller, or as an FMU for Simulink.

    Example: hcci export runs/run-1 --format c --precision float --out firmware/engine.c
    """
    from hcci.identify import Envelope, export_model, load_model

    source = Envelope.load(model) if _is_envelope(model) else load_model(model)
    summary = export_model(
        source, out, format=format, precision=precision, cycle_time=cycle_time, overwrite=overwrite
    )
    lines = [
        f"Wrote {', '.join(summary['files'])}",
        f"Memory: {summary['constant_bytes']:,} bytes of constants and {summary['state_bytes']:,} of state",
        f"Operations per step: {summary['multiply_adds']:,} multiply-adds and {summary['math_calls']:,} "
        "calls of exp or the like",
    ]
    if platforms := summary.get("platforms"):
        hint = "" if "win64" in platforms else ". For Windows, install MinGW-w64 and export again."
        lines.insert(1, f"Binaries: {', '.join(platforms)}{hint}")
    show_result(summary, lines, as_json)


def _is_envelope(path: Path) -> bool:
    """A folder stands for its model, if it has one. A stored file names its format first."""
    if path.is_dir():
        return (path / "envelope.json").is_file() and not (path / "model.json").is_file()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"hcci-envelope"' in file.read(100)
