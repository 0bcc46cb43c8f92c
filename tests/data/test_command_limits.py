"""Limits, rates and linear constraints between actuators."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from hcci.base.errors import InputError
from hcci.data.command_limits import CommandLimits
from hcci.data.constraints import parse_constraint
from hcci.data.limits import Interval
from hcci.rig import load_config

RANGES = {"main": Interval(-10, 30), "pilot": Interval(-30, 20), "lambda": Interval(1, 3)}
LIMITS = CommandLimits.build(
    RANGES, ["main - pilot >= 8", "0 <= main + 10 * lambda <= 45"], rates={"main": 2, "lambda": 0.05}
)


@pytest.mark.parametrize(
    "text",
    [
        "main - pilot >= 8",
        "main ≥ pilot + 8",
        "8 < main − pilot",
        "(pilot - main) / 2 <= -4e0",
        " -main+pilot*1<=-8",
    ],
)
def test_spellings_of_one_rule_agree(text):
    matrix, bound = parse_constraint(text, list(RANGES))
    assert np.allclose(np.append(matrix, bound) / matrix[0, 1], [-1, 1, 0, -8])
    assert matrix[0, 1] > 0


def test_the_nearest_command_is_that_of_a_general_solver():
    rng = np.random.default_rng(0)
    previous = np.array([12.0, 4.0, 2.0])
    for target in LIMITS.from_unit(rng.uniform(-0.2, 1.2, (40, 3))):
        command = LIMITS.nearest(target, previous)
        reach = zip(LIMITS.clip(previous - LIMITS.rate), LIMITS.clip(previous + LIMITS.rate), strict=True)
        reference = minimize(
            lambda x, target=target: np.sum(((x - target) / LIMITS.width) ** 2),
            previous,
            bounds=list(reach),
            constraints=LinearConstraint(LIMITS.matrix, ub=LIMITS.bound),
            method="SLSQP",
            tol=1e-14,
        )
        assert LIMITS.allows(command, previous)
        assert command == pytest.approx(reference.x, abs=1e-3)
        previous = command


def test_the_nearest_command_of_each_cycle_is_allowed_and_arrives():
    points = LIMITS.from_unit(np.random.default_rng(1).random((60, 3)))
    points = points[LIMITS.allows(points)]
    for start, target in pairwise(points):
        path = [start]
        for _ in range(80):
            path.append(LIMITS.nearest(target, path[-1]))
        assert LIMITS.allows(path[1:], path[:-1]).all()
        assert path[-1] == pytest.approx(target)


def test_a_command_that_breaks_a_constraint_is_left_at_the_rates():
    limits = CommandLimits.build(RANGES, ["main - pilot >= 8"], rates={"main": 1, "pilot": 1})
    assert limits.nearest([0, 0, 2], previous=[0, 0, 2]) == pytest.approx([1, -1, 2])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"actuators.ivo.rate": 0}, "actuators.ivo.rate: at a rate of 0 the actuator could never move"),
        ({"actuators.ivo.min_hold": 0}, "actuators.ivo.min_hold"),
        ({"constraints": ["ivo + evc >= 8"]}, "'ivo + evc >= 8' excludes the safe point"),
        (
            {"constraints": ["ivo + evc >= 2", "fuel_mass <= 12", "ivo + evc <= 1"]},
            "constraints: 'ivo + evc >= 2' and 'ivo + evc <= 1' exclude each other",
        ),
        ({"constraints": ["ivo + evc >= 3", "ivo + evc <= 3"]}, "exclude each other"),
        ({"constraints": "ivo >= 130"}, "'ivo >= 130' leaves no room"),
        ({"constraints": ["ivo - ecv >= 8"]}, "there is no actuator 'ecv'"),
        ({"constraints": ["ivo * evc <= 8"]}, "is not linear"),
        ({"constraints": ["ivo / 0 <= 8"]}, "is not linear"),
        ({"constraints": ["ivo + evc == 3"]}, "is no inequality"),
        ({"constraints": ["ivo + evc"]}, "compares nothing"),
        ({"constraints": ["ivo >= 80 deg"]}, "cannot be read"),
        ({"constraints": ["ivo - ivo <= 1"]}, "limits no actuator"),
    ],
)
def test_bad_input_gets_one_message(overrides, message):
    with pytest.raises(InputError) as error:
        load_config("simulated", overrides)
    assert message in str(error.value)
