"""Deciding a recorded run again, from its log alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.base.pages.notebook import Summarized
from hcci.data.can.assembly import CycleData
from hcci.data.run_files import CONFIG, EVENTS
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, load_config
from hcci.rig.run_log import recorded_inputs, whole_events
from hcci.rig.supervisor.inputs import Start
from hcci.rig.supervisor.schema import RULES
from hcci.rig.supervisor.state import Event
from hcci.rig.supervisor.supervisor import Supervisor

if TYPE_CHECKING:
    import plotly.graph_objects as go

Decisions = list[list[Event]]
"""The supervisor's events, in one list for each start or resumption of a run."""


@dataclass(frozen=True, repr=False)
class Replay(Summarized):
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
    other_version: str | None = None
    """The version of hcci that recorded the run, if it or its rules are not today's."""
    differences: tuple[dict[str, Event | None], ...] = ()
    """The first differing decision of each record, as a run has one for each start or resumption."""

    def plot(self) -> "go.Figure":
        """Draw the cycles on which each guard tripped, and those on which it would have.

        Returns:
            A plotly figure with a lane for each guard, which a notebook shows.
        """
        from hcci.base.pages.charts import ORANGE, RED  # plotly is slow to import
        from hcci.base.pages.timeline import Lane, Timeline

        lanes = []
        for name in {**self.trips, **(self.would_trip or {})}:
            lanes.append(Lane(name, np.array(self.trips.get(name, []), int), RED))
            if self.would_trip is not None and self.would_trip.get(name, []) != self.trips.get(name, []):
                lanes.append(Lane(f"{name}, changed", np.array(self.would_trip.get(name, []), int), ORANGE))
        last = max([self.cycles, *(lane.steps.max(initial=0) for lane in lanes)])
        return Timeline("Trips of the guards", "cycle", np.array([0, last]), [], lanes[::-1]).figure()

    def _overview(self) -> tuple[str, pd.DataFrame]:
        result = "identical to the log" if self.identical else "NOT identical to the log; see `difference`"
        by_guard = {"trips": self.trips} | ({"would trip": self.would_trip} if self.would_trip else {})
        counts = {key: {name: len(at) for name, at in trips.items()} for key, trips in by_guard.items()}
        heading = f"Replay of {self.cycles:,} cycles and {self.decisions:,} decisions: {result}."
        return heading, pd.DataFrame(counts)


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
    replayed, trips = _decide_again(folder, config)
    pairs = zip(recorded, replayed, strict=False)
    differences = tuple(filter(None, (_first_difference(old, new) for old, new in pairs)))
    same_rules = all(event.get("rules") == RULES for event in folder.events_of("start"))
    same_version = same_rules and config.version == metadata.version("hcci")
    return Replay(
        cycles=len(folder.cycles),
        decisions=sum(map(len, recorded)),
        identical=not differences,
        difference=differences[0] if differences else None,
        trips=trips,
        would_trip=_decide_again(folder, changed)[1] if changed else None,
        other_version=None if same_version else config.version or "unknown",
        differences=differences,
    )


def _recorded_decisions(folder: RunFolder) -> Decisions:
    records: Decisions = []
    for event in whole_events(folder):
        if event["event"] == "start":
            records.append([])
        elif event["source"] == "supervisor":
            records[-1].append({key: value for key, value in event.items() if key != "source"})
    return records


def _decide_again(folder: RunFolder, config: Config) -> tuple[Decisions, dict[str, list[int]]]:
    """The decisions under `config`, and by guard the cycles on which it trips."""
    supervisor = Supervisor(config)
    state = supervisor.initial
    records: Decisions = []
    trips: dict[str, list[int]] = {name: [] for name in config.guards}
    for given in recorded_inputs(folder):
        if isinstance(given, Start):
            records.append([])
        decision = supervisor.decide(state, given)
        state = decision.state
        records[-1] += decision.events
        if isinstance(given, CycleData):
            for guard in state.tripped:
                trips[guard].append(given.cycle)
    return records, trips


def _first_difference(recorded: list[Event], replayed: list[Event]) -> dict[str, Event | None] | None:
    """A decision that is logged with more details today is still the same decision."""
    crashed = not recorded or recorded[-1]["event"] != "end"
    for old, new in zip_longest(recorded, replayed):
        lost_in_crash = crashed and old is None and new["cycle"] == replayed[-1]["cycle"]
        same = old and new and all(new.get(key) == value for key, value in old.items())
        if not (same or lost_in_crash):
            return {"recorded": old, "replayed": new}
    return None
