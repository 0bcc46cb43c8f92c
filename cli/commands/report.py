"""hcci report"""

import time
from typing import Annotated

from typer import Option

from hcci.base.errors import InputError
from hcci.cli.config_options import RunPath
from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson


def command(
    run: RunPath,
    no_fit: Annotated[bool, Option("--no-fit", help="Fit no model.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier report and model.")] = False,
    as_json: AsJson = False,
) -> None:
    """Clean, fit and report a run that has no report, such as one that was killed.

    Example: hcci report runs/monday
    """
    from hcci.data.run_files import CYCLES
    from hcci.rig.report.postprocess import MODEL, REPORT, conclude, summary_lines

    for path in (run / REPORT, run / MODEL)[: 1 if no_fit else 2]:
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Pass --overwrite to replace it.")
    if (log := run / CYCLES).is_file() and time.time() - (before := log.stat()).st_mtime < 5:
        time.sleep(0.5)  # ten cycles
        if log.stat().st_size != before.st_size:
            raise InputError(f"{run}: this run is still going. It writes its own report when it ends.")
    with progress_bars() as progress:
        summary = conclude(run, fit=not no_fit, progress=progress)
    show_result(summary, summary_lines(summary), as_json)
