"""A survey without an engine: the envelope of a table of steady-state points, with its report."""

from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.output import reserve_output_folder
from hcci.base.result_folder import REPORT, write_results
from hcci.data.run_files import ENVELOPE
from hcci.data.tables.reader import load_table
from hcci.data.tables.settings import Reading
from hcci.rig.config.config import ConfigSource, load_config
from hcci.rig.planners.survey.criteria import envelope_from_table
from hcci.rig.planners.survey.points import POINTS
from hcci.rig.report.survey import envelope_sections


def survey_from_points(
    config: ConfigSource,
    points: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    reading: Reading | None = None,
) -> dict[str, Any]:
    """Fit the envelope to steady-state points and write its folder, as `hcci survey --points` does.

    Args:
        config: Gives the actuators' ranges and the limits that a stable point keeps.
        points: A table with a row for each point, its file, or the folder of a survey.
        out: A new or empty folder for envelope.json, summary.json and report.html; by default a numbered one.
        reading: How to read the file, if it does not say so itself.

    Returns:
        The summary, as in summary.json.
    """
    config = load_config(config)
    folder = reserve_output_folder(Path(out) if out else None, "runs/envelope")
    if isinstance(points, pd.DataFrame):
        table, source = points, Path("a table")
    else:
        source = Path(points)
        table = load_table(source / POINTS if source.is_dir() else source, reading)
    envelope = envelope_from_table(table, config)
    summary = {
        "outcome": "completed",
        "reason": f"fitted to {source}",
        "envelope": str(folder / ENVELOPE),
        "report": str(folder / REPORT),
        "stable_points": len(envelope.stable),
        "failed_points": len(envelope.failed),
        "share": envelope.share,
        "conditions": envelope.conditions,
    }
    write_results(
        folder,
        summary,
        title=f"Envelope of {source.name}",
        verdict=[points_verdict(summary)],
        sections=envelope_sections(envelope, config.safe_point),
        files={ENVELOPE: envelope.save},
    )
    return summary


def points_verdict(summary: dict[str, Any]) -> str:
    stable = summary["stable_points"]
    return (
        f"Of {stable + summary['failed_points']:,} points, {stable:,} burned steadily. "
        f"The envelope covers {summary['share']:.0%} of the actuators' range."
    )
