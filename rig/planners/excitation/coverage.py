"""What a recorded excitation achieved, as numbers and in words."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.errors import InputError
from hcci.data.run_files import ENVELOPE
from hcci.data.wiring import SURVEY, TRANSIT
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.runs.cleaning import clean
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.convergence import SUFFICIENCY
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, drift_trends
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.excitation.screening import PASSED_OVER

MAX_GAIN = 0.05
"""There is too little data if twice as much would take a larger share off the model's error."""
MIN_UNCHECKED_COVERAGE = 0.8
"""Of a run that ended before its first check."""


@dataclass(frozen=True)
class Coverage:
    grid: CoverageGrid
    visits: Ints
    """Usable cycles after the survey, in each cell."""
    steps: Floats
    """The levels of each step, in the unit box."""
    passed_over: list[dict[str, Any]]
    references: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    own_sequence: bool
    """The steps were the user's, and need not be meant to cover the envelope."""

    @classmethod
    def of(cls, run: RunFolder, config: Config) -> "Coverage | None":
        """None for a run that has no envelope, or made no step after its survey."""
        cycles = run.cycles
        names = list(config.actuators)
        envelope = run.path / ENVELOPE
        known = ~cycles["phase"].isin([SURVEY, TRANSIT]) & cycles[names].notna().all(axis=1)
        steps = cycles[known & (cycles["step"] > 0)].groupby("step")[names].last()
        if steps.empty or not envelope.is_file():
            return None
        held = [one["conditions"] for one in run.events_of("operating_point") if one["conditions"]]
        grid = CoverageGrid(_region(config, envelope, held[-1] if held else None))
        box = grid.region.limits
        usable = cycles[known & (clean(run) == "")]
        return cls(
            grid,
            visits=grid.visits(box.to_unit(usable[names].to_numpy())),
            steps=box.to_unit(steps.to_numpy()),
            passed_over=run.events_of(PASSED_OVER),
            references=run.events_of(REFERENCE),
            checks=run.events_of(SUFFICIENCY),
            own_sequence=any(run.path.glob("sequence.*")),
        )

    @property
    def missed(self) -> Ints:
        """The cells of the envelope that are not covered."""
        return np.flatnonzero(self.grid.inside & (self.visits < MIN_CELL_CYCLES))

    def sufficiency(self, config: Config) -> dict[str, Any]:
        """The share that is covered, and what the run's last check found, if it made one."""
        last = self.checks[-1] if self.checks else {}
        share, gain = self.grid.coverage(self.visits), last.get("gain")
        if gain is None:
            falls_short = share < MIN_UNCHECKED_COVERAGE
        else:
            falls_short = share < config.excitation.enough_coverage or gain > MAX_GAIN
        return {
            "coverage": share,
            "gain_from_doubling": gain,
            "enough": last.get("enough"),
            "too_little": bool(falls_short and not (self.own_sequence or last.get("enough"))),
        }

    @property
    def mean_step(self) -> float:
        distances = np.linalg.norm(np.diff(self.steps, axis=0), axis=1)
        return float(distances.mean()) if len(distances) else 0.0


def _region(config: Config, envelope: Path, conditions: Mapping[str, float] | None) -> Region:
    try:
        return Region.load(config, envelope, conditions)
    except InputError:  # a run of format version 1 took its envelope whatever the config's limits were
        return Region(config, Envelope.load(envelope).at({}), str(envelope))


def summarize_coverage(run: RunFolder, config: Config) -> dict[str, Any]:
    """The `excitation` entry of summary.json."""
    coverage = Coverage.of(run, config)
    if coverage is None:
        return {}
    return {
        **coverage.sufficiency(config),
        "in_pairs": len(coverage.grid.projections) > 1,
        "cells": int(coverage.grid.inside.sum()),
        "cells_not_reached": len(coverage.missed),
        "steps": len(coverage.steps),
        "mean_step": coverage.mean_step,
        "passed_over": len(coverage.passed_over),
        "reference": {
            name: asdict(trend) | {"unit": config.units[name]}
            for name, trend in drift_trends(coverage.references).items()
        },
    }


def describe_sufficiency(sufficiency: Mapping[str, Any]) -> list[str]:
    """The one answer to whether the data was enough, wherever a report gives it. There may be none."""
    gain = sufficiency["gain_from_doubling"]
    if sufficiency["too_little"]:
        answer = "There is too little data"
    elif gain is None:
        return []
    else:
        answer = "The data is enough" if sufficiency["enough"] else "The data will do, but more would help"
    answer += f": it leaves {1 - sufficiency['coverage']:.0%} of the envelope uncovered"
    if gain is not None:
        answer += f", and twice as much would lower the model's error by about {max(gain, 0):.1%}"
    return [f"{answer}."]


def describe_coverage(summary: dict[str, Any]) -> list[str]:
    """That entry in plain words."""
    if not summary:
        return []
    how = ", taking its actuators two at a time" if summary["in_pairs"] else ""
    sentences = [f"Its {summary['steps']:,} steps covered {summary['coverage']:.0%} of the envelope{how}."]
    if summary["passed_over"]:
        sentences.append(f"{summary['passed_over']:,} others were passed over as unsafe.")
    sentences += describe_sufficiency(summary)
    drifts = [
        f"{name} by {trend['change']:+.3g} {trend['unit']}".strip()
        for name, trend in summary["reference"].items()
        if trend["drifts"]
    ]
    if drifts:
        sentences.append(f"At the safe point there was drift: {', '.join(drifts)}.")
    return [" ".join(sentences)]
