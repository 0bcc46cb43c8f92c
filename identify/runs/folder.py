"""A recorded run, which can be read even after a crash."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.errors import InputError
from hcci.data.run_files import CONFIG, EVENTS, check_run_folder, read_config, read_cycles, whole_lines
from hcci.data.wiring import Wiring

EVENT_KEYS = {"cycle", "event", "reason", "phase", "source"}


class RunFolder:
    """A recorded run. Each file is read when it is first needed.

    Args:
        path: The folder that `hcci run` wrote, whether the run finished or was killed.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        check_run_folder(self.path)

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved configuration, as plain data."""
        return read_config(self.path / CONFIG)

    @cached_property
    def wiring(self) -> Wiring:
        """The actuators with their limits, the measurements, and every column's unit."""
        return Wiring.from_config(self.config, str(self.path / CONFIG))

    @cached_property
    def cycles(self) -> pd.DataFrame:
        """Every row of cycles.csv. Where `doubt` is not empty, the actuators are NaN."""
        return read_cycles(self.path, self.wiring)

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """Each decision and fault in order, with its `cycle`, its kind as `event`, and its `reason`."""
        path = self.path / EVENTS
        try:
            events = [json.loads(line) for line in whole_lines(path).splitlines()] if path.exists() else []
            if not all(isinstance(event, dict) and event.keys() >= EVENT_KEYS for event in events):
                raise ValueError(f"an entry lacks one of {', '.join(sorted(EVENT_KEYS))}")
        except ValueError as error:
            raise InputError(f"{path}: damaged ({error}). Restore it from a copy.") from error
        return events

    def events_of(self, *kinds: str) -> list[dict[str, Any]]:
        """The `events` of some kinds, such as "step" or "trip"."""
        return [event for event in self.events if event["event"] in kinds]

    @property
    def ending(self) -> tuple[str, str]:
        """The run's outcome and the reason for it."""
        for event in reversed(self.events):
            if event["event"] == "end":
                return event["outcome"], event["reason"]
            if event["event"] == "start":
                break
        return "failed", "the log has no end: the rig was killed or could not write"

    def records(self) -> list[pd.DataFrame]:
        """The stretches of consecutive cycles whose commands are known. No model may reach across two."""
        known = self.cycles.dropna(subset=list(self.wiring.actuators))
        return [record for _, record in known.groupby((known["cycle"].diff() != 1).cumsum())]
