"""Which planner a run gets: a survey, an excitation, one after the other, or a user's table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hcci.base.errors import InputError
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.planner import Cycles, Excitation
from hcci.rig.planners.planner import Finished, Observations, Planner, Step
from hcci.rig.planners.sequence import SequencePlayer
from hcci.rig.planners.survey.planner import Survey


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
    if earlier and (sequence or survey_only or config.excitation.strategy != "screened"):
        raise InputError("--earlier: only the screened strategy learns from earlier runs. Leave it out.")
    if sequence and config.excitation.until_converged:
        raise InputError("--until-converged: a --sequence is played to its end. Leave one of them out.")
    if survey_only:
        return Survey(config, folder)
    grid = CoverageGrid.load(config, envelope) if envelope else None
    if sequence:
        return SequencePlayer(sequence, config, grid)
    logs = [_read_earlier(path, config) for path in earlier]
    return Excitation(config, grid, logs) if grid else SurveyFirst(config, folder, logs)


class SurveyFirst:
    """Surveys the engine, then excites it within the envelope that was found."""

    phase: Literal["survey", "excite"] = "survey"

    def __init__(self, config: Config, folder: Path, earlier: Sequence[Cycles]) -> None:
        self._config, self._folder, self._earlier = config, folder, earlier
        self._planner: Planner = Survey(config, folder)
        self._surveyed: list[Cycles] = []
        self.conditions: Mapping[str, float] = {}
        self.notes: list[dict[str, Any]] = []

    def next_step(self, seen: Observations) -> Step | Finished:
        answer = self._ask(seen)
        if self._planner.phase == "survey":
            self._surveyed.append(seen.cycles)
            if isinstance(answer, Finished) and answer.outcome == "completed":
                survey = {
                    name: np.concatenate([part[name] for part in self._surveyed]) for name in seen.cycles
                }
                grid = CoverageGrid.load(self._config, self._folder)
                self._planner = Excitation(self._config, grid, self._earlier, survey)
                self.conditions = grid.conditions
                return self._ask(
                    Observations({name: values[:0] for name, values in survey.items()}, (), seen.levels)
                )
        return answer

    def _ask(self, seen: Observations) -> Step | Finished:
        answer = self._planner.next_step(seen)
        self.notes += self._planner.notes
        self._planner.notes.clear()
        return answer


def _read_earlier(path: Path, config: Config) -> Cycles:
    run = RunFolder(path)
    for name, unit in config.units.items():
        if run.wiring.units.get(name) != unit:
            raise InputError(
                f"--earlier {path}: that run has no {name}{f' in {unit}' if unit else ''}. "
                "Give a run of this engine with the same signals."
            )
    return {name: run.cycles[name].to_numpy(float) for name in ("cycle", "step", *config.units)}
