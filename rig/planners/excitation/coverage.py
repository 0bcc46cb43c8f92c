"""What a recorded excitation achieved, as numbers and in words."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.data.run_files import ENVELOPE
from hcci.data.wiring import SURVEY
from hcci.identify.runs.cleaning import reasons
from hcci.identify.runs.folder import RunFolder
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.convergence import SUFFICIENCY
from hcci.rig.planners.excitation.coverage_grid import MIN_CELL_CYCLES, CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, drift_trends
from hcci.rig.planners.excitation.screening import PASSED_OVER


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

    @classmethod
    def of(cls, run: RunFolder, config: Config) -> "Coverage | None":
        """None for a run that has no envelope, or made no step after its survey."""
        cycles = run.cycles
        names = list(config.actuators)
        envelope = run.path / ENVELOPE
        known = (cycles["phase"] != SURVEY) & cycles[names].notna().all(axis=1)
        steps = cycles[known & (cycles["step"] > 0)].groupby("step")[names].last()
        if steps.empty or not envelope.is_file():
            return None
        grid = CoverageGrid.load(config.actuators, envelope)
        usable = cycles[known & (reasons(cycles, config, config.cleaning) == "")]

        def events(kind: str) -> list[dict[str, Any]]:
            return [event for event in run.events if event["event"] == kind]

        return cls(
            grid,
            visits=grid.visits(grid.box.to_unit(usable[names].to_numpy())),
            steps=grid.box.to_unit(steps.to_numpy()),
            passed_over=events(PASSED_OVER),
            references=events(REFERENCE),
            checks=events(SUFFICIENCY),
        )

    @property
    def missed(self) -> Ints:
        """The cells of the envelope that are not covered."""
        return np.flatnonzero(self.grid.inside & (self.visits < MIN_CELL_CYCLES))

    @property
    def mean_step(self) -> float:
        distances = np.linalg.norm(np.diff(self.steps, axis=0), axis=1)
        return float(distances.mean()) if len(distances) else 0.0


def summarize_coverage(run: RunFolder, config: Config) -> dict[str, Any]:
    """The `excitation` entry of summary.json."""
    coverage = Coverage.of(run, config)
    if coverage is None:
        return {}
    last = coverage.checks[-1] if coverage.checks else {}
    return {
        "coverage": coverage.grid.coverage(coverage.visits),
        "cells": int(coverage.grid.inside.sum()),
        "cells_not_reached": len(coverage.missed),
        "steps": len(coverage.steps),
        "mean_step": coverage.mean_step,
        "passed_over": len(coverage.passed_over),
        "gain_from_doubling": last.get("gain"),
        "enough": last.get("enough"),
        "reference": {
            name: asdict(trend) | {"unit": config.units[name]}
            for name, trend in drift_trends(coverage.references).items()
        },
    }


def describe_coverage(summary: dict[str, Any]) -> list[str]:
    """That entry in plain words."""
    if not summary:
        return []
    sentences = [f"Its {summary['steps']:,} steps covered {summary['coverage']:.0%} of the envelope."]
    if summary["passed_over"]:
        sentences.append(f"{summary['passed_over']:,} others were passed over as unsafe.")
    if (gain := summary["gain_from_doubling"]) is not None:
        sentences.append(
            f"{'The data is enough' if summary['enough'] else 'More data would help'}: the last doubling "
            f"lowered the validation error by {max(gain, 0):.1%}."
        )
    drifts = [
        f"{name} by {trend['change']:+.3g} {trend['unit']}".strip()
        for name, trend in summary["reference"].items()
        if trend["drifts"]
    ]
    if drifts:
        sentences.append(f"At the safe point there was drift: {', '.join(drifts)}.")
    return [" ".join(sentences)]
