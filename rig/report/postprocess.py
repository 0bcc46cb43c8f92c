"""From a run's logs to its cleaning.csv, model.json, summary.json and report.html."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcci.base.errors import InputError
from hcci.base.json_files import to_json, write_text
from hcci.base.progress import Progress, silent
from hcci.rig.report.run_summary import RunSummary
from hcci.rig.report.summary_text import run_verdict

SUMMARY, REPORT, MODEL, CLEANING = "summary.json", "report.html", "model.json", "cleaning.csv"


def conclude(folder: str | Path, *, fit: bool = True, progress: Progress = silent) -> dict[str, Any]:
    """Clean, fit and report a run, however it ended, and return its summary. The logs are only read.

    A part that fails, even for a full disk, is named under `problems` and costs no other part.
    """
    found = RunSummary.read(Path(folder))
    path, summary = found.run.path, found.summary()
    problems, identification = summary["problems"], None
    about_model: list[str] = []

    def save_summary() -> None:
        text = to_json(summary | {"verdict": run_verdict(summary, about_model)}, indent=2)
        write_text(path / SUMMARY, f"{text}\n")

    with _attempt("The coverage was not measured", problems):
        from hcci.rig.planners.excitation.coverage import summarize_coverage

        summary["excitation"] = summarize_coverage(found.run, found.config)
    # Before the fit, so that these stand even if the process is killed in it.
    with _attempt("The cleaning was not saved", problems):
        write_text(path / CLEANING, found.left_out.to_csv(index=False, lineterminator="\n"))
        save_summary()

    if fit and summary["usable_cycles"]:
        with _attempt("No model was fitted", problems):
            from hcci.identify.dynamic.fitting import identify_dynamics
            from hcci.identify.dynamic.summary_text import verdict

            fitted = identify_dynamics(path, found.config.model, progress=progress)
            fitted.model.save(path / MODEL)
            summary |= fitted.summary
            identification, about_model = fitted, verdict(fitted)

    from hcci.base.pages.page import Section, write_page
    from hcci.rig.report.sections import parts

    sections: list[Section] = []
    for subject, draw in parts(found, identification).items():
        with _attempt(f"The report lacks {subject}", problems):
            sections += draw()
    with _attempt("The report was not saved", problems):
        title = f"Run {path.resolve().name}"
        write_page(path / REPORT, title, run_verdict(summary, about_model), sections)
        summary["report"] = str(path / REPORT)
    with _attempt("The summary was not saved", problems):
        save_summary()
    return summary | {"verdict": run_verdict(summary, about_model)}


def summary_lines(summary: dict[str, Any]) -> list[str]:
    """A run's summary for a person."""
    where = f"Report: {summary['report']}" if summary["report"] else f"Logs: {summary['folder']}"
    return [*summary["verdict"], where]


@contextmanager
def _attempt(failure: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        problems.append(f"{failure}: interrupted.")
    except Exception as error:  # engine time is too dear to end in a traceback
        logging.getLogger(__name__).debug(failure, exc_info=True)
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        problems.append(f"{failure}: {cause.rstrip('.')}.")
