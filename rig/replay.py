"""Deciding a recorded run again, from its log alone."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.data.run_files import CONFIG, EVENTS
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, load_config
from hcci.rig.supervisor.guards import Guards
from hcci.rig.supervisor.inputs import Start, SupervisorInput
from hcci.rig.supervisor.state import Event
from hcci.rig.supervisor.supervisor import Supervisor


@dataclass(frozen=True)
class Replay:
    cycles: int
    decisions: int
    identical: bool
    """Whether the supervisor decides now exactly what the log says it did."""
    difference: dict[str, Event | None] | None
    """The first decision that differs, as `recorded` and as `replayed`."""
    trips: dict[str, list[int]]
    """By guard, the cycles on which it tripped."""
    would_trip: dict[str, list[int]] | None
    """The same with the overrides. The engine's later cycles are still those that were recorded."""


def replay(run: str | Path, overrides: Mapping[str, Any] | None = None) -> Replay:
    """Check a run's decisions. With `overrides` of guards, also find what these would have tripped on."""
    folder = RunFolder(Path(run))
    config = load_config(folder.path / CONFIG)
    for key in overrides or {}:
        if key.partition(".")[0] != "guards":
            raise InputError(f"--set {key}: a replay can change only guards, as in guards.NAME.above=19.")
    if not folder.events or folder.events[0]["event"] != "start":
        raise InputError(f"{folder.path / EVENTS}: missing or empty, so there is nothing to replay.")
    changed = load_config(config, overrides) if overrides else None

    supervisor = Supervisor(config)
    state = supervisor.initial
    replayed: list[list[Event]] = []
    for given in recorded_inputs(folder):
        if isinstance(given, Start):
            replayed.append([])
        decision = supervisor.decide(state, given)
        state = decision.state
        replayed[-1] += decision.events
    recorded: list[list[Event]] = []
    for event in _whole_events(folder):
        if event["event"] == "start":
            recorded.append([])
        elif event["source"] == "supervisor":
            recorded[-1].append({key: value for key, value in event.items() if key != "source"})
    difference = next(filter(None, map(_first_difference, recorded, replayed)), None)
    return Replay(
        cycles=len(folder.cycles),
        decisions=sum(map(len, recorded)),
        identical=difference is None,
        difference=difference,
        trips=_trips(folder, config),
        would_trip=_trips(folder, changed) if changed else None,
    )


def _first_difference(recorded: list[Event], replayed: list[Event]) -> dict[str, Event | None] | None:
    """In one record. A crash may have cut off what was decided in its last cycle."""
    ended = bool(recorded) and recorded[-1]["event"] == "end"
    for before, now in zip_longest(recorded, replayed):
        if before != now and (before or ended or now["cycle"] != replayed[-1]["cycle"]):
            return {"recorded": before, "replayed": now}
    return None


def recorded_inputs(folder: RunFolder) -> Iterator[CycleData | SupervisorInput]:
    """Everything that the supervisor was given, in order."""
    adapter: TypeAdapter[SupervisorInput] = TypeAdapter(
        Annotated[SupervisorInput, Field(discriminator="event")]
    )
    notices = (
        (event["cycle"], adapter.validate_python(event))
        for event in _whole_events(folder)
        if event["source"] == "input"
    )
    reports = ((report.cycle, report) for report in _reports(folder))
    try:
        for _, given in heapq.merge(reports, notices, key=lambda pair: pair[0]):
            yield given
    except ValidationError as error:
        raise InputError(f"{folder.path / EVENTS}: an entry is damaged. Restore it from a copy.") from error


def _whole_events(folder: RunFolder) -> list[Event]:
    """Without those about cycles whose rows a crash kept from the disk."""
    cycles = {*folder.cycles["cycle"], *(e["cycle"] for e in folder.events if e["event"] == "start")}
    return [event for event in folder.events if event["cycle"] in cycles]


def _reports(folder: RunFolder) -> Iterator[CycleData]:
    columns = list(folder.wiring.units)
    table = folder.cycles[["cycle", "time", "phase", "step", "doubt", *columns]]
    for cycle, time, phase, step, doubt, *values in table.itertuples(index=False, name=None):
        yield CycleData(cycle, time, dict(zip(columns, values, strict=True)), doubt, (phase, step))


def _trips(folder: RunFolder, config: Config) -> dict[str, list[int]]:
    guards, found = Guards(config), {name: list[int]() for name in config.guards}
    histories, step = guards.clear, 0
    for report in _reports(folder):
        histories, trips = guards.judge(histories, report, report.step != step)
        step = report.step
        for trip in trips:
            found[trip.guard].append(report.cycle)
    return found
