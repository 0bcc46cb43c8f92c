"""The planner of a whole run at one operating point."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.features import Cycles
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.planner import Excitation
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.planner import Finished, Levels, Observations, Planner, Step
from hcci.rig.planners.survey.planner import Survey


class SurveyThenExcitation:
    """Surveys the engine, then excites it within the envelope that was found."""

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path, survey: Survey, earlier: Sequence[Cycles]) -> None:
        self._config = config
        self._folder = folder
        self._earlier = earlier
        self._survey = survey
        self._planner: Planner = survey
        self._surveyed: list[Cycles] = []
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []

    @property
    def envelope(self) -> Envelope | None:
        return getattr(self._planner, "envelope", None)

    @property
    def safe_point(self) -> Levels | None:
        return self._survey.safe_point

    def next_step(self, observations: Observations) -> Step | Finished:
        answer = self._ask(observations)
        if self._planner.phase != "survey":
            return answer
        self._surveyed.append(observations.cycles)
        if not (isinstance(answer, Finished) and answer.outcome == "completed"):
            return answer
        survey = {
            name: np.concatenate([part[name] for part in self._surveyed]) for name in observations.cycles
        }
        assert self._survey.envelope
        region = Region.load(self._config, self._folder, self._survey.envelope.conditions)
        config = self._config.with_safe_point(self.safe_point or self._config.safe_levels)
        self._planner = Excitation(config, region, self._earlier, survey)
        self.conditions = region.conditions
        no_cycles = {name: values[:0] for name, values in survey.items()}
        return self._ask(Observations(no_cycles, (), observations.levels))

    def _ask(self, observations: Observations) -> Step | Finished:
        answer = self._planner.next_step(observations)
        self.notes += self._planner.notes
        self._planner.notes.clear()
        return answer
