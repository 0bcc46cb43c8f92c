"""Deciding a recorded run again, from its log alone."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.data.run_files import CONFIG, EVENTS
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, load_config
from hcci.rig.supervisor.guards import Guards
from hcci.rig.supervisor.inputs import Start, SupervisorInput
from hcci.rig.supervisor.schema import input_from_event
from hcci.rig.supervisor.state import Event
from hcci.rig.supervisor.supervisor import Supervisor

Decisions = list[list[Event]]
"""The supervisor's events, in one list for each start or resumption of a run."""


@dataclass(frozen=True)
class Replay:
    """The result of `replay`."""

    cycles: int
    decisions: int
    """How many of the supervisor's events the log holds."""
    identical: bool
    """Whether the supervisor decides now exactly what the log says it did."""
    difference: dict[str, Event | None] | None
    """The first decision that differs, as `recorded` and as `replayed`."""
    trips: dict[str, list[int]]
    """By guard, the cycles on which it tripped."""
    would_trip: dict[str, list[int]] | None
    """The same with the overrides. The engine's later cycles are still those that were recorded."""


def replay(run: str | Path, overrides: Mapping[str, Any] | None = None) -> Replay:
    """Give a run's logged inputs to the supervisor again, and compare its decisions with the log.

    Args:
        run: A run folder.
        overrides: Other guards to try on the recorded cycles, such as `{"guards.late_combustion.above": 19}`.

    Returns:
        Whether the decisions are identical, and the cycles on which each guard tripped or would have.
    """
    folder = RunFolder(Path(run))
    config = load_config(folder.path / CONFIG)
    for key in overrides or {}:
        if key.partition(".")[0] != "guards":
            raise InputError(f"--set {key}: a replay can change only guards, as in guards.NAME.above=19.")
    if not folder.events or folder.events[0]["event"] != "start":
        raise InputError(f"{folder.path / EVENTS}: missing or empty, so there is nothing to replay.")
    changed = load_config(config, overrides) if overrides else None

    recorded = _recorded_decisions(folder)
    difference = _first_difference(recorded, _replayed_decisions(folder, config))
    return Replay(
        cycles=len(folder.cycles),
        decisions=sum(map(len, recorded)),
        identical=difference is None,
        difference=difference,
        trips=_trips(folder, config),
        would_trip=_trips(folder, changed) if changed else None,
    )


def _recorded_decisions(folder: RunFolder) -> Decisions:
    records: Decisions = []
    for event in _whole_events(folder):
        if event["event"] == "start":
            records.append([])
        elif event["source"] == "supervisor":
            records[-1].append({key: value for key, value in event.items() if key != "source"})
    return records


def _replayed_decisions(folder: RunFolder, config: Config) -> Decisions:
    supervisor = Supervisor(config)
    state = supervisor.initial
    records: Decisions = []
    for given in recorded_inputs(folder):
        if isinstance(given, Start):
            records.append([])
        decision = supervisor.decide(state, given)
        state = decision.state
        records[-1] += decision.events
    return records


def _first_difference(recorded: Decisions, replayed: Decisions) -> dict[str, Event | None] | None:
    for old_record, new_record in zip(recorded, replayed, strict=False):
        crashed = not old_record or old_record[-1]["event"] != "end"
        for old, new in zip_longest(old_record, new_record):
            lost_in_crash = crashed and old is None and new["cycle"] == new_record[-1]["cycle"]
            if old != new and not lost_in_crash:
                return {"recorded": old, "replayed": new}
    return None


def recorded_inputs(folder: RunFolder) -> Iterator[CycleData | SupervisorInput]:
    """Everything that the supervisor was given, in order."""
    inputs = (
        (event["cycle"], input_from_event(event))
        for event in _whole_events(folder)
        if event["source"] == "input"
    )
    cycles = ((data.cycle, data) for data in _recorded_cycles(folder))
    try:
        for _, given in heapq.merge(cycles, inputs, key=lambda pair: pair[0]):
            yield given
    except ValidationError as error:
        raise InputError(f"{folder.path / EVENTS}: an entry is damaged. Restore it from a copy.") from error


def _whole_events(folder: RunFolder) -> list[Event]:
    """The events, except those of cycles whose rows were lost in a crash."""
    cycles = {*folder.cycles["cycle"], *(e["cycle"] for e in folder.events if e["event"] == "start")}
    return [event for event in folder.events if event["cycle"] in cycles]


def _recorded_cycles(folder: RunFolder) -> Iterator[CycleData]:
    columns = list(folder.wiring.units)
    table = folder.cycles[["cycle", "time", "phase", "step", "doubt", *columns]]
    for cycle, time, phase, step, doubt, *values in table.itertuples(index=False, name=None):
        yield CycleData(cycle, time, dict(zip(columns, values, strict=True)), doubt, (phase, step))


def _trips(folder: RunFolder, config: Config) -> dict[str, list[int]]:
    guards = Guards(config.guards, config)
    found: dict[str, list[int]] = {name: [] for name in config.guards}
    state, step = guards.initial, 0
    for data in _recorded_cycles(folder):
        state, trips = guards.check(state, data, data.step != step)
        step = data.step
        for trip in trips:
            found[trip.guard].append(data.cycle)
    return found
