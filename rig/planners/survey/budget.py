"""How many visits and cycles a survey may take."""

import math
from dataclasses import dataclass
from typing import Self

import pandas as pd

from hcci.identify.envelope.fitting import STABLE, SURVEY_NUMBER
from hcci.rig.config.config import Config
from hcci.rig.config.survey import MAX_VISITS, SurveySettings

LATER_SHARE = 0.35
"""Of the first survey's cycles, for a survey at other conditions."""
THOROUGH_POINTS = 10
"""Per actuator: earlier surveys with fewer stable points save a later one little."""


def default_cycles(actuators: int, settings: SurveySettings) -> float:
    """3,800 for up to three actuators, 14,400 for six and 28,800 for nine; more if the visits are longer."""
    usual = SurveySettings()
    visit_length = (settings.settle + settings.average) / (usual.settle + usual.average)
    return max(3800, min(400 * actuators**2, 3200 * actuators)) * max(visit_length, 1)


@dataclass(frozen=True)
class Budget:
    visits: int
    cycles: float
    cycles_at_new_conditions: float

    @classmethod
    def of(cls, config: Config, earlier: pd.DataFrame | None) -> Self:
        settings, actuators = config.survey, len(config.actuators)
        cycles = later = settings.cycles or (
            math.inf if settings.points else default_cycles(actuators, settings)
        )
        thorough = min(THOROUGH_POINTS * actuators, 0.8 * (settings.points or math.inf))
        if earlier is not None and not settings.cycles and earlier[STABLE].sum() >= thorough:
            first = earlier[earlier[SURVEY_NUMBER] == earlier[SURVEY_NUMBER].iloc[0]]
            later = min(cycles, LATER_SHARE * float(first["cycles"].sum()))
        return cls(settings.points or MAX_VISITS, cycles, later)

    def spent(self, visits: int, cycles: int, *, new_conditions: bool) -> float:
        """The share of it that is used. `new_conditions`: no earlier survey was made at this one's."""
        allowed = self.cycles_at_new_conditions if new_conditions else self.cycles
        return max(visits / self.visits, cycles / allowed)
