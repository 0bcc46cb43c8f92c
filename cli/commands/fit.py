"""hcci fit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hcci.base.errors import InputError
from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson, NoAddConditions, NoScreen, OutFolder, Overwrite, Scheduler, names
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


@with_reading
def command(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Run folders, or tables of cycles.")],
    inputs: Annotated[
        str | None, Option(metavar="a,b", help="The input columns. A run folder names its own.")
    ] = None,
    outputs: Annotated[
        str | None, Option(metavar="x,y", help="The output columns. A run folder names its own.")
    ] = None,
    model: Annotated[
        str,
        Option(
            metavar="NAME", help="The model family: auto, neural, trees, mlp, svr, paper, subspace or arx."
        ),
    ] = "auto",
    smooth: Annotated[
        bool | None,
        Option(
            help="Let auto choose only smooth state-space models, which a controller can use. No data is "
            "filtered. It is the default for run folders."
        ),
    ] = None,
    max_cost: Annotated[
        int | None, Option(metavar="N", help="The most multiply-adds that a step of the model may take.")
    ] = None,
    delay: Annotated[
        list[str] | None,
        Option(
            metavar="N|NAME=N",
            help="The outputs on row k+N answer the inputs on row k. With a name, it holds for that output "
            "or input, and may be repeated. Found if not given.",
        ),
    ] = None,
    rows: Annotated[str | None, Option(metavar="A:B", help="Use only rows A to B-1, counted from 0.")] = None,
    test_rows: Annotated[
        str | None, Option(metavar="A:B", help="Test on these rows, and not on the last fifth.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Test on this run folder or table. May be repeated.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="Fit and score only rows that meet it, as 'ca50<=21'. May be repeated."),
    ] = None,
    drop_after: Annotated[
        int, Option(metavar="N", help="Also leave out N rows after each one that fails --keep.")
    ] = 0,
    warmup: Annotated[
        int, Option(metavar="N", help="Rows at a record's start whose outputs a free run may read.")
    ] = 10,
    no_screen: NoScreen = False,
    no_add_conditions: NoAddConditions = False,
    seed: Annotated[int, Option(metavar="N", help="The seed of the random starts and samples.")] = 0,
    scheduler: Scheduler = None,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Fit a dynamic model to logged cycles, and test it in a free run.

    Example: hcci fit log.csv --inputs fuel_mass,ivo,evc --outputs nmep,ca50
    """
    from hcci.base.output import make_numbered_folder
    from hcci.base.settings import validate
    from hcci.data.result_folder import check_result_folder
    from hcci.identify.dynamic.settings import ModelSettings

    given = {
        "inputs": names(inputs),
        "outputs": names(outputs),
        "model": model,
        "smooth": smooth,
        "max_cost": max_cost,
        "delay": _delays(delay or []),
        "warmup": warmup,
        "keep": keep,
        "drop_after": drop_after,
        "screen": not no_screen,
        "add_conditions": not no_add_conditions,
        "seed": seed,
    }
    settings = validate(ModelSettings, given, "")
    check_result_folder(out, "model.json", overwrite=overwrite)

    from hcci.identify.dynamic.fitting import identify_dynamics
    from hcci.identify.dynamic.report import write_fit
    from hcci.identify.dynamic.summary_text import fit_verdict

    with progress_bars() as progress:
        result = identify_dynamics(
            data,
            settings,
            rows=rows,
            test_rows=test_rows,
            test=test or (),
            reading=reading,
            scheduler=scheduler,
            progress=progress,
        )
    folder = out or make_numbered_folder("models/fit")
    summary = write_fit(result, folder, overwrite=overwrite)
    show_result(
        summary, [*fit_verdict(result).sentences, f"Model and report: {folder / 'report.html'}"], as_json
    )


def _delays(options: list[str]) -> str | dict[str, str] | None:
    entries = [entry.partition("=") for option in options for entry in option.split(",")]
    if len(entries) == 1 and not entries[0][1]:
        return entries[0][0]
    delays = {name.strip(): rows for name, equals, rows in entries if equals}
    if len(delays) < len(entries):
        raise InputError("--delay: give one number for all outputs, or NAME=N once for each signal.")
    return delays or None
