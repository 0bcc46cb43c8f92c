"""A recorded run with each cycle judged, and the counts that go into its summary."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import pandas as pd

from hcci.base.arrays import Mask
from hcci.data.run_files import CONFIG, target_column
from hcci.data.wiring import SURVEY
from hcci.identify.runs.cleaning import clean, misfired
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config, load_config


@dataclass(frozen=True)
class CleanedRun:
    """A run folder, with the cleaning's decision on each row of its cycles.csv."""

    folder: RunFolder
    config: Config
    reasons: "pd.Series[str]"
    """Why each row is left out; empty if it is usable."""
    misfired: Mask

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = RunFolder(path)
        config = load_config(folder.path / CONFIG)
        return cls(
            folder,
            config,
            clean(folder),
            misfired(folder.cycles, config, config.cleaning),
        )

    @cached_property
    def usable(self) -> Mask:
        return (self.reasons == "").to_numpy()

    @cached_property
    def surveying(self) -> Mask:
        return (self.folder.cycles["phase"] == SURVEY).to_numpy()

    @cached_property
    def tracked(self) -> list[str]:
        """The outputs that had targets: none, unless it is a closed-loop run."""
        return [name for name in self.config.units if target_column(name) in self.folder.cycles]

    @property
    def left_out(self) -> pd.DataFrame:
        """The rows of cleaning.csv."""
        return pd.concat([self.folder.cycles["cycle"], self.reasons], axis=1)[~self.usable]

    def events(self, *kinds: str, survey: bool | None = None) -> list[dict[str, Any]]:
        """The events of some kinds: all of them, or only those in or after the survey."""
        events = self.folder.events_of(*kinds)
        if survey is None:
            return events
        return [event for event in events if (event.get("phase") == SURVEY) == survey]

    def first_aborts(self) -> list[dict[str, Any]]:
        """The abort event that ended each start or resumption, without those that only made it harder."""
        pairs = pairwise([{"event": "start"}, *self.events("start", "abort")])
        return [event for before, event in pairs if (before["event"], event["event"]) == ("start", "abort")]

    def counts(self, *, survey: bool) -> dict[str, int]:
        """What happened in the survey, or after it."""
        rows = self.surveying == survey
        return {
            "cycles": int(rows.sum()),
            "usable_cycles": int(self.usable[rows].sum()),
            "misfires": int(self.misfired[rows].sum()),
            "steps": len(self.events("step", survey=survey)),
            "skips": len(self.events("skip", survey=survey)),
            "recoveries": len(self.events("recover", survey=survey)),
        }

    def summary(self) -> dict[str, Any]:
        """The summary of the run without a model."""
        outcome, reason = self.folder.ending
        last = [{"event": "start"}, *self.events("start", "end")][-1]
        link: Counter[str] = Counter()
        for event in self.events("link"):
            link[event["reason"]] += event["count"]
        notes = [
            event["reason"] for event in self.events("plant", "outside_envelope", "no_risk_model", "given_up")
        ]
        if not self.config.cleaning.misfire:
            notes.append("no cycle could count as a misfire, since cleaning.misfire names no measurement")
        return {
            "outcome": outcome,
            "reason": reason,
            "engine": last.get("engine", "") if last["event"] == "end" else "",
            **self.counts(survey=False),
            "phases": self.folder.cycles["phase"][~self.surveying].value_counts(sort=False).to_dict(),
            "survey": self.counts(survey=True),
            "envelopes": [event["reason"] for event in self.events("envelope")],
            "left_out": self.reasons[~self.usable & ~self.surveying].value_counts().to_dict(),
            "link": dict(link.most_common()),
            "excitation": {},
            "scores": {},
            "notes": list(dict.fromkeys(notes)),
            "problems": [],
            "folder": str(self.folder.path),
            "report": None,
        }
