"""Which planner a run gets: a survey, an excitation, one after the other, a campaign, or a table."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hcci.base.errors import InputError
from hcci.rig.config.config import Config
from hcci.rig.config.operating_points import point_conditions, point_title
from hcci.rig.planners.campaign.planner import Campaign
from hcci.rig.planners.campaign.point import Job, PointRun
from hcci.rig.planners.excitation.planner import Excitation
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.excitation.risk_learning import read_earlier
from hcci.rig.planners.planner import Planner
from hcci.rig.planners.sequence import SequencePlayer
from hcci.rig.planners.survey.criteria import load_envelope, survey_settings
from hcci.rig.planners.survey.earlier import earlier_points
from hcci.rig.planners.survey.planner import Survey
from hcci.rig.planners.survey_then_excitation import SurveyThenExcitation


def make_planner(
    config: Config,
    folder: Path,
    *,
    envelope: Path | None = None,
    sequence: Path | None = None,
    survey_only: bool = False,
    earlier: Sequence[Path] = (),
) -> Planner:
    """Every file is read and checked here, before anything is sent. A survey writes its own into `folder`."""
    if earlier and (sequence or (envelope and config.excitation.strategy != "screened")):
        raise InputError("--earlier: only a survey and the screened strategy learn from runs. Leave it out.")
    if sequence:
        return SequencePlayer(sequence, config, envelope)
    earlier_cycles = [read_earlier(path, config) for path in earlier]
    if config.operating_points:
        stored = None if survey_only else envelope
        points = None if stored else earlier_points(earlier, config)
        return _campaign(Job(config, folder, stored, survey_only, points, earlier_cycles), earlier)
    if envelope and not survey_only:
        return Excitation(config, Region.load(config, envelope), earlier_cycles)
    survey = Survey(config, folder, earlier_points(earlier, config))
    return survey if survey_only else SurveyThenExcitation(config, folder, survey, earlier_cycles)


def _campaign(job: Job, earlier: Sequence[Path]) -> Campaign:
    config, known = job.config, None
    targets = point_conditions(config.operating_points)
    if job.envelope:
        for number, target in enumerate(targets, 1):
            try:
                Region.load(config, job.envelope, target)
            except InputError as error:
                title = point_title(config.operating_points, number)
                raise InputError(f"operating_points, {title}: {error}") from error
    else:
        survey_settings(config)  # refuses limits that no survey could work with
    for path in [job.envelope] if job.envelope else earlier:
        with suppress(InputError):  # an earlier run need not have an envelope
            known = load_envelope(path, config)
    return Campaign(config, PointRun(job, targets[0]), known)
