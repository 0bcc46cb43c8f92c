"""The supervisor's inputs as the log stores them."""

import json

import pytest
from pydantic import ValidationError

from hcci.base.json_files import to_json
from hcci.rig.supervisor.schema import RULES, input_from_event, input_to_event

STEP = {
    "levels": [9.0, 103.0],
    "hold": 28,
    "phase": "survey",
    "via": [[[8.5, 101.0], 3]],
    "label": "point 2",
    "bounds": {"ca50": [None, 18.0]},
    "fallback": [8.0, 100.0],
    "ahead": True,
    "status": "1 stable point",
    "progress": 0.04,
    "steered": False,
}
EVENTS = [
    {
        "event": "start",
        "cycle": -1,
        "phase": "excite",
        "conditions": {"speed": 2500.0},
        "job": {"earlier": []},
    },
    {"event": "plan", "step": STEP, "origin": [8.0, 99.0]},
    {"event": "finish", "outcome": "converged"},
    {"event": "key", "key": "pause"},
    {"event": "silence"},
    {"event": "unsent"},
    {"event": "missed"},
    {"event": "answer", "levels": None},
    {"event": "operating_point", "conditions": {"speed": 2800.0}, "safe_point": [9.0, 101.0]},
    {"event": "way_home", "points": [[9.0, 103.0], [8.0, 99.0]], "following": [-1, 0]},
    {"event": "fault", "abort": "fuel_cut"},
]


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event["event"])
def test_an_input_is_logged_with_the_keys_that_it_was_read_from(event):
    event = event | {"reason": "a reason"}
    logged = json.loads(to_json(input_to_event(input_from_event(event))))
    assert logged.pop("rules", RULES) == RULES
    assert logged == event


@pytest.mark.parametrize("damage", [{"event": "jump"}, {"origin": [None]}, {"step": STEP | {"hold": "long"}}])
def test_a_damaged_input_is_refused(damage):
    with pytest.raises(ValidationError):
        input_from_event(EVENTS[1] | {"reason": ""} | damage)
