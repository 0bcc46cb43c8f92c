"""The report's sections on the envelope and on the survey that found it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.pages.charts import label
from hcci.base.pages.page import Section, Table
from hcci.data.run_files import ENVELOPE, POINTS
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.envelope.fitting import STABLE
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config

MAX_OPERATING_POINTS = 8


def report_sections(run: RunFolder, config: Config) -> list[Section]:
    """The sections on the envelope and on the survey, as far as the folder has their files."""
    sections = []
    if (run.path / ENVELOPE).is_file():
        sections += envelope_sections(Envelope.load(run.path), config.safe_point)
    if (run.path / POINTS).is_file():
        sections.append(_survey_section(pd.read_csv(run.path / POINTS), config))
    return sections


def envelope_sections(
    envelope: Envelope, safe_point: Mapping[str, float | None] | None = None
) -> list[Section]:
    """A section for each operating point at which the envelope was measured, or for some of many."""
    operating_range = envelope.operating_range
    if not operating_range.varied or operating_range.chosen:
        return [_envelope_section(envelope, safe_point, "The stable envelope")]
    points: list[Floats] = []
    for measured in np.unique(operating_range.measured, axis=0):
        if all((np.abs(measured - point) > operating_range.tolerances).any() for point in points):
            points.append(measured)
    sections = []
    for index in np.unique(np.linspace(0, len(points) - 1, MAX_OPERATING_POINTS).round().astype(int)):
        values = {one.name: value for one, value in zip(operating_range.varied, points[index], strict=True)}
        where = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        sections.append(_envelope_section(envelope.at(values), safe_point, f"The stable envelope at {where}"))
    return sections


def _envelope_section(
    envelope: Envelope, safe_point: Mapping[str, float | None] | None, title: str
) -> Section:
    """The envelope in slices of its first actuator, and the limits that shape it."""
    conditions = ", ".join(f"{name} {value:.4g}" for name, value in envelope.conditions.items())
    lead = (
        f"The envelope (green) covers {envelope.share:.0%} of the actuators' box"
        f"{f' at {conditions}' if conditions else ''}. It rests on {len(envelope.stable)} steady points. "
        f"Inside it, each measurement below keeps {envelope.sigmas:g} standard deviations of its cycles from "
        "its limits. What is far from every point lies outside. Each point is drawn in the nearest slice."
    )
    inside = envelope.stable[envelope.contains(envelope.stable)]
    if not len(inside):
        return Section(title, ["None of the points keeps all limits at these conditions."])
    rows = [
        [
            *(label(response.name, response.unit), response.limit.min, response.limit.max),
            *(response.limit.scatter, estimate.lowest.min(), estimate.highest.max()),
            estimate.scatter.max() if response.steadiness else None,
        ]
        for response, estimate in zip(envelope.responses, envelope.estimate(inside).values(), strict=True)
    ]
    header = ["Measurement", "Lower limit", "Upper limit", "Scatter limit"]
    table = Table([*header, "Lowest mean inside", "Highest mean inside", "Most scatter inside"], rows)
    safe = np.array([(safe_point or {}).get(name) for name in envelope.names], dtype=float)
    return Section(title, [lead, *envelope.slices(safe), table])


def _survey_section(points: pd.DataFrame, config: Config) -> Section:
    abandoned = points[points[STABLE] == 0]
    lead = (
        f"The survey recorded {len(points)} visits, of {points['cycles'].median():.0f} cycles in the median. "
        f"It averaged the last {config.survey.average} cycles of each, and extrapolated what still moved. "
        + (f"It left {len(abandoned)} early:" if len(abandoned) else "It never had to turn back.")
    )
    header = ["Step", *(label(name, a.unit) for name, a in config.actuators.items()), "Why"]
    table = Table(header, abandoned[["step", *config.actuators, "reason"]].to_numpy().tolist())
    return Section("The survey", [lead, table] if len(abandoned) else [lead])
