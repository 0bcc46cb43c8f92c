"""The work at one operating point of a campaign, and what it hands on to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.features import Cycles
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.planner import Excitation
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.planner import Finished, Levels, Observations, Planner, Step
from hcci.rig.planners.survey.planner import Survey
from hcci.rig.planners.survey.safe_point import safer_point
from hcci.rig.planners.survey_then_excitation import SurveyThenExcitation

SEED_STRIDE = 7919
"""Between the seeds of two points, so that each has its own sequence of steps."""


@dataclass(frozen=True)
class Job:
    """What to do at a point, and what is known of the engine by then."""

    config: Config
    folder: Path
    envelope: Path | None
    """A stored one, which replaces the surveys."""
    survey_only: bool
    earlier_points: pd.DataFrame | None
    earlier_cycles: Sequence[Cycles]


class PointRun:
    """A survey, and an excitation of the config's `cycles`, at the conditions `target`."""

    def __init__(self, job: Job, target: Mapping[str, float]) -> None:
        self.target = target
        self.notes: list[dict[str, Any]] = []
        self._job = job
        self._planner: Planner | None = None
        self._survey: Survey | None = None
        self._levels: Levels | None = None
        self._seen: list[Cycles] = []
        self._exciting = False
        self._excited_cycles = 0

    @property
    def begun(self) -> bool:
        return self._planner is not None

    @property
    def conditions(self) -> dict[str, float]:
        """Those that must hold during its steps."""
        return {**self._planner.conditions, **self.target} if self._planner else {}

    @property
    def envelope(self) -> Envelope | None:
        return getattr(self._planner, "envelope", None)

    @property
    def safe_point(self) -> Levels | None:
        """None until it has begun."""
        return getattr(self._planner, "safe_point", None) or self._levels

    def begin(self, safe_point: Levels) -> None:
        """The conditions hold, and the engine burns well at `safe_point`."""
        job = self._job
        if job.envelope:
            region = Region.load(job.config, job.envelope, self.target)
            if region.envelope.names == region.names:
                safe_point = safer_point(region.envelope, region.limits, safe_point) or safe_point
            self._planner = Excitation(job.config.with_safe_point(safe_point), region, job.earlier_cycles)
        else:
            config = job.config.with_safe_point(safe_point)
            self._planner = self._survey = Survey(config, job.folder, job.earlier_points)
            if not job.survey_only:
                self._planner = SurveyThenExcitation(config, job.folder, self._survey, job.earlier_cycles)
        self._levels = safe_point

    def next_step(self, observations: Observations) -> Step | Finished:
        assert self._planner
        self._seen.append(observations.cycles)
        if self._exciting:  # time in a pause or a recovery does not count
            self._excited_cycles += int(np.count_nonzero(observations.cycles["step"]))
        cycles_left = (self._job.config.cycles or np.inf) - self._excited_cycles
        if cycles_left <= 0:
            return Finished("completed", f"{self._excited_cycles:,} cycles were run")
        try:
            answer = self._planner.next_step(observations)
        except InputError as error:  # such as an envelope that is empty at this point alone
            return Finished("failed", str(error))
        self.notes += self._planner.notes
        self._planner.notes.clear()
        if isinstance(answer, Finished) or answer.phase != "excite":
            return answer
        self._exciting = True
        done = 1 - cycles_left / self._job.config.cycles if self._job.config.cycles else None
        return replace(answer, hold=int(min(answer.hold, cycles_left)), progress=done)

    def following(self, target: Mapping[str, float], *, failed: bool) -> "PointRun":
        """The work at the next point. A survey that has `failed` hands on no points."""
        job = self._job
        job = replace(job, config=job.config.model_copy(update={"seed": job.config.seed + SEED_STRIDE}))
        if self._survey and (self._exciting or not failed):
            job = replace(job, earlier_points=self._survey.points)
        if self._seen:
            cycles = {name: np.concatenate([part[name] for part in self._seen]) for name in self._seen[0]}
            job = replace(job, earlier_cycles=[*job.earlier_cycles, cycles])
        return PointRun(job, target)
