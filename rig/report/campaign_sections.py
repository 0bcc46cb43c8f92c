"""The sections of a campaign's report: its points side by side, and the envelope and coverage at each."""

from dataclasses import replace
from typing import TYPE_CHECKING

from hcci.base.pages.charts import label
from hcci.base.pages.page import Section, Table
from hcci.rig.config.operating_points import describe_conditions
from hcci.rig.report import excitation, survey
from hcci.rig.report.campaign import point_records
from hcci.rig.report.run_summary import CleanedRun

if TYPE_CHECKING:
    from hcci.identify.dynamic.fitting import Identification


def overview(run: CleanedRun, fitted: "Identification | None") -> list[Section]:
    """A row for each point, with what it cost and the model's error there."""
    outputs = fitted.model.outputs if fitted else ()
    tested = [one for one in fitted.summary["records"] if one["part"] == "test"] if fitted else []
    rows = []
    for point, record in zip(run.config.operating_points, point_records(run), strict=True):
        entry, envelope = record.summary(), record.envelope()
        name = ", ".join(f"{name} {value:g}" for name, value in point.conditions.items())
        errors: dict[str, float] = next(
            (one["free_run_rmse"] for one in tested if one["record"].endswith(f", {name}")), {}
        )
        status = f"{record.status}: {record.reason}" if record.status == "passed over" else record.status
        counts = [entry[key] for key in ("transit_cycles", "survey_cycles", "excite_cycles", "misfires")]
        share = f"{envelope.share:.0%}" if envelope else None
        scores = [errors.get(output.name) for output in outputs]
        rows.append((describe_conditions(record.asked), status, *counts, share, *scores))
    header = [
        "Operating point",
        "Status",
        "Cycles on the way",
        "Survey",
        "Excitation",
        "Misfires",
        "Envelope",
    ]
    header += [f"Error of {label(output.name, output.unit)}" for output in outputs]
    text = "The envelope is given as a share of the actuators' box."
    if fitted:
        text += " The errors are the free-run RMSE of the one model, on the test rows of each point."
    return [Section("Operating points", [text, Table(header, rows)])]


def by_point(run: CleanedRun) -> list[Section]:
    """The envelope and the coverage at each point that the envelope reaches."""
    sections = []
    for record in point_records(run):
        if envelope := record.envelope():
            moves = [one["safe_point"] for one in record.run.events("operating_point") if one["safe_point"]]
            safe_point = dict(zip(run.config.actuators, moves[-1], strict=True)) if moves else None
            own = survey.envelope_sections(envelope, safe_point)
            own += excitation.report_sections(record.run.folder, run.config)
            sections += [
                replace(one, title=f"{one.title}: {describe_conditions(record.asked)}") for one in own
            ]
    return sections
