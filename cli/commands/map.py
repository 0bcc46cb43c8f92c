"""hcci map"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson, NoAddConditions, NoScreen, OutFolder, Overwrite, Scheduler, names
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading

MODELS = (
    "The family: auto, network_tool, quadratic, gp, gp_detail, gp_detail_warp, gp_detail_drift, "
    "gp_warp_drift, exponential, mlp_tanh, mlp_logistic, rbf_gaussian, rbf_thin_plate, rbf_multiquadric, "
    "rbf_inverse_multiquadric, rbf_pseudo_cubic, rbf_logarithmic, gaussian_bar or sigmoidal_bar."
)


@with_reading
def command(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Tables of points, or survey folders.")],
    inputs: Annotated[str | None, Option(metavar="a,b", help="The columns that were set.")] = None,
    outputs: Annotated[str | None, Option(metavar="x,y", help="The columns to map.")] = None,
    model: Annotated[str, Option(metavar="NAME", help=MODELS)] = "auto",
    search: Annotated[
        str, Option(metavar="NAME", help="How networks are fitted: gradient, genetic or hybrid.")
    ] = "gradient",
    units: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of neurons in a network's hidden layer. For physical units, see --column.",
        ),
    ] = None,
    rows: Annotated[str | None, Option(metavar="A:B", help="Use only rows A to B-1, counted from 0.")] = None,
    test_rows: Annotated[
        str | None, Option(metavar="A:B", help="Score on these rows, and not by cross-validation.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Score on this table or survey. May be repeated.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="Use only rows that meet it, as 'speed>=1500'. May be repeated."),
    ] = None,
    drop_outliers: Annotated[
        bool, Option("--drop-outliers", help="Fit without the suspected outliers.")
    ] = False,
    no_screen: NoScreen = False,
    no_add_conditions: NoAddConditions = False,
    seed: Annotated[int, Option(metavar="N", help="The seed of the folds and the random starts.")] = 0,
    scheduler: Scheduler = None,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Fit a steady-state model to a table of test-bed points.

    Example: hcci map points.csv --inputs speed,load,ivo,ignition --outputs bsfc,nox
    """
    from hcci.base.output import make_numbered_folder
    from hcci.base.settings import validate
    from hcci.data.result_folder import check_result_folder
    from hcci.identify.steady.settings import MapSettings

    given = {"inputs": names(inputs), "outputs": names(outputs), "rows": rows, "test_rows": test_rows}
    checks = {"screen": not no_screen, "add_conditions": not no_add_conditions}
    method = {"model": model, "search": search, "units": units, "seed": seed}
    settings = validate(
        MapSettings, {**given, **checks, **method, "keep": keep, "drop_outliers": drop_outliers}, ""
    )
    check_result_folder(out, "model.json", overwrite=overwrite)

    from hcci.identify.steady.fitting import identify_map
    from hcci.identify.steady.report import write_map
    from hcci.identify.steady.summary_text import verdict

    with progress_bars() as progress:
        result = identify_map(
            data, settings, test=test or (), reading=reading, scheduler=scheduler, progress=progress
        )
    folder = out or make_numbered_folder("models/map")
    summary = write_map(result, folder, overwrite=overwrite)
    lines = [*verdict(result).sentences, f"Model and report: {folder / 'report.html'}"]
    show_result(summary, lines, as_json)
