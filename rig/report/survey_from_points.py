"""A survey without an engine: the envelope of a table of steady-state points, with its report."""

from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.output import check_new_folder, make_numbered_folder
from hcci.base.pages.verdict import Grade, Verdict
from hcci.data.result_folder import REPORT, write_results
from hcci.data.run_files import ENVELOPE, POINTS
from hcci.data.tables.reader import load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.unused_options import refuse_unused_options
from hcci.identify.screening.report import screening_sections, screening_summary, screening_verdict
from hcci.rig.config.config import ConfigSource, load_config
from hcci.rig.planners.survey.criteria import envelope_from_table, screened_points
from hcci.rig.report.survey import envelope_sections


def survey_from_points(
    config: ConfigSource,
    points: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    reading: Reading | None = None,
    screen: bool = True,
) -> dict[str, Any]:
    """Fit the envelope to steady-state points and write its folder, as `hcci survey --points` does.

    Args:
        config: Gives the actuators' ranges and the limits that a stable point keeps.
        points: A table with a row for each point, its file, or the folder of a survey.
        out: A new or empty folder for envelope.json, summary.json and report.html; by default a numbered one.
        reading: How to read the file, if it does not say so itself.
        screen: Treat values that cannot be measurements as missing.

    Returns:
        The summary, as in summary.json.
    """
    config = load_config(config)
    if out:
        check_new_folder(Path(out))
    if not isinstance(points, pd.DataFrame) and Path(points).is_dir():
        source, points = Path(points), Path(points) / POINTS
    else:
        source = Path("a table" if isinstance(points, pd.DataFrame) else points)
    refuse_unused_options(reading, [points])
    table = load_table(points, reading)
    table, findings = screened_points(table, config) if screen else (table, [])
    envelope = envelope_from_table(table, config, screen=False)
    folder = Path(out) if out else make_numbered_folder("runs/envelope")
    summary = {
        "outcome": "completed",
        "reason": f"fitted to {source}",
        "envelope": str(folder / ENVELOPE),
        "report": str(folder / REPORT),
        "stable_points": len(envelope.stable),
        "failed_points": len(envelope.failed),
        "share": envelope.share,
        "conditions": envelope.conditions,
        "screening": screening_summary(findings),
        "notes": screening_verdict(findings),
    }
    grade: Grade = "good" if envelope.share and not findings else "doubtful"
    first_line = "Good. The envelope can be used."
    if grade == "doubtful":
        reason = "some values cannot be measurements" if envelope.share else "it has almost no volume"
        first_line = f"The envelope is doubtful, so use it with care: {reason}."
    write_results(
        folder,
        summary,
        title=f"Envelope of {source.name}",
        verdict=Verdict(grade, [first_line, points_verdict(summary)], screening_verdict(findings)),
        sections=[*screening_sections(findings), *envelope_sections(envelope, config.safe_point)],
        files={ENVELOPE: envelope.save},
    )
    return summary


def points_verdict(summary: dict[str, Any]) -> str:
    stable = summary["stable_points"]
    return (
        f"Of {stable + summary['failed_points']:,} points, {stable:,} burned steadily. "
        f"The envelope covers {summary['share']:.0%} of the actuators' range."
    )
