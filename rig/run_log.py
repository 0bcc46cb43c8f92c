"""Reading a run's log back as the supervisor's inputs."""

import heapq
from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.data.run_files import EVENTS
from hcci.data.wiring import BOOKKEEPING
from hcci.identify.runs.folder import RunFolder
from hcci.rig.supervisor.inputs import SupervisorInput
from hcci.rig.supervisor.schema import input_from_event
from hcci.rig.supervisor.state import Event


def recorded_inputs(folder: RunFolder) -> Iterator[CycleData | SupervisorInput]:
    """Everything that the supervisor was given, in order."""
    events = (event for event in whole_events(folder) if event["source"] == "input")
    inputs = ((event["cycle"], logged_input(event, folder)) for event in events)
    cycles = ((data.cycle, data) for data in recorded_cycles(folder))
    for _, given in heapq.merge(cycles, inputs, key=lambda pair: pair[0]):
        yield given


def logged_input(event: Event, folder: RunFolder) -> SupervisorInput:
    """The input that an entry of the log holds."""
    try:
        return input_from_event(event)
    except ValidationError as error:
        raise InputError(f"{folder.path / EVENTS}: an entry is damaged. Restore it from a copy.") from error


def whole_events(folder: RunFolder) -> list[Event]:
    """The events, except those of cycles whose rows were lost in a crash."""
    cycles = {*folder.cycles["cycle"].tolist(), *(start["cycle"] for start in folder.events_of("start"))}
    return [event for event in folder.events if event["cycle"] in cycles]


def recorded_cycles(folder: RunFolder) -> Iterator[CycleData]:
    """Each row of cycles.csv, with the columns that the log says were off scale in it."""
    changes: dict[int, Mapping[str, int]]
    changes = {event["cycle"] + 1: {} for event in folder.events_of("start")}
    changes |= {event["cycle"]: event["columns"] for event in folder.events_of("off_scale")}
    off_scale: Mapping[str, int] = {}
    columns = list(folder.wiring.units)
    table = folder.cycles
    bookkeeping = [table[name].tolist() for name in BOOKKEEPING]
    for cycle, time, phase, step, doubt, row in zip(*bookkeeping, table[columns].to_numpy(), strict=True):
        off_scale = changes.get(cycle, off_scale)
        values = dict(zip(columns, row.tolist(), strict=True))
        yield CycleData(cycle, time, values, doubt, (phase, step), off_scale=off_scale)
