"""Runs a survey under the real supervisor with no bus, so that a plant may have any actuators."""

import numpy as np
import pandas as pd
import pytest

from hcci.data.can.assembly import CycleData
from hcci.rig.loop.planner_runner import PlannerRunner
from hcci.rig.planners.survey.planner import Survey
from hcci.rig.supervisor.inputs import Start
from hcci.rig.supervisor.modes import Mode
from hcci.rig.supervisor.supervisor import Supervisor


@pytest.fixture
def run_survey():
    return survey_without_bus


def survey_without_bus(config, plants, folder, interfere=lambda cycle: None, earlier=None):
    """The survey, the supervisor's last state and the cycles. `interfere` may give an input for a cycle."""
    folder.mkdir(exist_ok=True)
    survey = Survey(config, folder, earlier)
    supervisor, runner = Supervisor(config), PlannerRunner(config, survey)
    state, rows = supervisor.initial, []
    pipeline = [(config.safe_levels, None)] * config.link.latency

    def give(given):
        nonlocal state
        decision = supervisor.decide(state, given)
        state = decision.state
        runner.observe(given if isinstance(given, CycleData) else None, decision.step_results)
        if decision.ask_planner:
            for answer in runner.job(state.target)()[0]:
                give(answer)

    give(Start(-1, "survey", {}))
    while state.mode is not Mode.DONE:
        levels, tag = pipeline.pop(0)
        values = dict(zip(config.actuators, levels, strict=True))
        results = [{"speed": 2500.0} | plant.step(values) for plant in plants]
        for name in config.measurements:
            values[name] = sum(result[name] for result in results) / len(results)
            values |= {column: r[name] for column, r in zip(config.sources(name), results, strict=False)}
        rows.append({"cycle": len(rows), **values})
        give(CycleData(len(rows) - 1, np.nan, values, tag=tag))
        if interference := interfere(len(rows)):
            give(interference)
        pipeline.append((state.levels, supervisor.tag(state)))
    return survey, state, pd.DataFrame(rows)
