"""From a run's logs to its cleaning.csv, model.json, summary.json and report.html."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcci.base.errors import InputError
from hcci.base.output import write_text
from hcci.base.pages.verdict import Verdict
from hcci.base.progress import Progress, silent
from hcci.data.result_folder import REPORT, write_summary
from hcci.data.run_files import CYCLES, MODEL
from hcci.rig.report.campaign import summarize_points
from hcci.rig.report.run_summary import CleanedRun
from hcci.rig.report.summary_text import data_concerns, run_verdict

CLEANING = "cleaning.csv"


def conclude(
    folder: str | Path, *, fit: bool = True, overwrite: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """Clean, fit and report a run, however it ended, as `hcci report` does. The logs are only read.

    A part that fails, even for a full disk, is named under `problems` and costs no other part.

    Args:
        folder: The run folder. It gets cleaning.csv, risk.json, model.json, summary.json and report.html.
        fit: Fit a model.
        overwrite: Replace an earlier report and model.
        progress: Called with the stage, the work done and the total while the model is fitted.

    Returns:
        The run's summary, as in its summary.json.
    """
    for name in [REPORT, MODEL] if fit else [REPORT]:
        if Path(folder, name).is_file() and not overwrite:
            raise InputError(f"{Path(folder, name)} already exists. Pass --overwrite to replace it.")
    run = CleanedRun.read(Path(folder))
    if _is_recording(run):
        raise InputError(f"{folder}: this run is still going. It writes its own report when it ends.")
    path = run.folder.path
    summary = run.summary()
    problems = summary["problems"]
    identification = None
    about_model = None

    def verdict() -> Verdict:
        return run_verdict(summary, run.config.model.outputs, about_model)

    def graded_summary() -> dict[str, Any]:
        return summary | {"grade": verdict().grade, "verdict": verdict().sentences}

    with _attempt("The operating points were not summarized", problems):
        summary["operating_points"] = summarize_points(run)
    if run.tracked:
        with _attempt("The tracking was not scored", problems):
            from hcci.rig.report.tracking_scores import score_tracking

            summary["tracking"] = score_tracking(run)
    elif not run.config.operating_points:
        with _attempt("The coverage was not measured", problems):
            from hcci.rig.planners.excitation.coverage import summarize_coverage

            summary["excitation"] = summarize_coverage(run.folder, run.config)
    # Before the fit, so that these stand even if the process is killed in it.
    with _attempt("The cleaning was not saved", problems):
        write_text(path / CLEANING, run.left_out.to_csv(index=False, lineterminator="\n"))
        write_summary(path, graded_summary())
    if not run.tracked:
        with _attempt("The risk model was not saved", problems):
            from hcci.rig.planners.excitation.risk_learning import save_risk

            save_risk(run.folder, run.config)

    # In a closed loop the commands answer the engine's scatter, which would bias a model.
    if fit and summary["usable_cycles"] and not run.tracked:
        with _attempt("No model was fitted", problems):
            from hcci.identify.dynamic.fitting import identify_dynamics
            from hcci.identify.dynamic.summary_text import fit_verdict

            fitted = identify_dynamics(path, run.config.model, progress=progress)
            fitted.model.save(path / MODEL, overwrite=True)
            summary |= fitted.summary
            identification, about_model = fitted, fit_verdict(fitted, data_concerns(summary))
            summary["model_grade"] = about_model.grade

    from hcci.base.pages.page import Section, write_page
    from hcci.rig.report.sections import section_builders

    sections: list[Section] = []
    for subject, draw in section_builders(run, identification, summary.get("tracking")).items():
        with _attempt(f"The report lacks {subject}", problems):
            sections += draw()
    with _attempt("The report was not saved", problems):
        title = f"Run {path.resolve().name}"
        write_page(path / REPORT, title, verdict(), sections)
        summary["report"] = str(path / REPORT)
    with _attempt("The summary was not saved", problems):
        write_summary(path, graded_summary())
    return graded_summary()


def _is_recording(run: CleanedRun) -> bool:
    """A run without an end event was killed or is still going. In the second case its log grows."""
    marks = run.events("start", "end")
    if marks and marks[-1]["event"] == "end":
        return False
    log = run.folder.path / CYCLES
    before = log.stat()
    if time.time() - before.st_mtime > 5:
        return False
    time.sleep(0.5)  # about ten cycles
    return log.stat().st_size != before.st_size


@contextmanager
def _attempt(failure: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        problems.append(f"{failure}: interrupted.")
    except Exception as error:  # engine time is too costly to end in a traceback
        logging.getLogger(__name__).debug(failure, exc_info=True)
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        problems.append(f"{failure}: {cause.rstrip('.')}.")
