"""hcci report"""

from typing import Annotated

from typer import Option

from hcci.cli.config_options import RunPath
from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson


def command(
    run: RunPath,
    no_fit: Annotated[bool, Option("--no-fit", help="Clean and report, but fit no model.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier report and model.")] = False,
    as_json: AsJson = False,
) -> None:
    """Clean, fit and report a run that has no report, such as one that was killed.

    Example: hcci report runs/monday
    """
    from hcci.rig.report.postprocess import conclude
    from hcci.rig.report.summary_text import summary_lines

    with progress_bars() as progress:
        summary = conclude(run, fit=not no_fit, overwrite=overwrite, progress=progress)
    show_result(summary, summary_lines(summary), as_json)
