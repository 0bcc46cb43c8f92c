"""Where the excitation may step: inside the envelope, and within the actuators' limits and constraints."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from scipy.stats import qmc

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.data.wiring import Wiring
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.config import Config
from hcci.rig.planners.survey.criteria import load_envelope

SOBOL_BLOCK = 2048
MIN_SOBOL_SHARE = 0.01
"""A region with a smaller share of the box is sampled by random walks, as most draws would miss it."""
WALKS = 128
WALK_STEPS = 30
"""Between two points that a walk gives."""
WALK_ACCEPTANCE = 0.3


class Region:
    """Points have the actuators as their last axis, each scaled so that its limits are 0 and 1."""

    def __init__(self, wiring: Wiring, envelope: Envelope, source: str = "the envelope") -> None:
        self.limits = wiring.command_limits
        self.names = list(self.limits.names)
        self.conditions: Mapping[str, float] = dict(envelope.conditions)
        self.envelope = envelope
        self._order = envelope.order_of(self.names, source)
        self._decimals = 4 - np.floor(np.log10(self.limits.width)).astype(int)

        probes = qmc.Sobol(len(self.names), rng=0).random(SOBOL_BLOCK)
        inside = self.contains(probes)
        self.share = float(inside.mean())
        """Of the box, roughly."""
        stable = self.limits.to_unit(envelope.stable[:, np.argsort(self._order)])
        stable = stable[(np.abs(stable - 0.5) <= 0.5).all(axis=1)]
        self._known_points = np.vstack([probes[inside], stable[self.contains(stable)]])
        if not len(self._known_points):
            raise InputError(
                f"{source} is empty within the actuators' limits and constraints. "
                "Check those, or survey again."
            )

    @classmethod
    def load(cls, config: Config, path: Path, conditions: Mapping[str, float] | None = None) -> Self:
        """That of a stored envelope under this config, at `conditions` or else at its first point."""
        return cls(config, load_envelope(path, config, conditions), str(path))

    def levels(self, points: Floats) -> Floats:
        """In the actuators' units, rounded to the digits that are worth writing."""
        scale = 10.0**self._decimals
        rounded = np.round(self.limits.from_unit(points) * scale) / scale
        return self.limits.clip(rounded)

    def contains(self, points: Floats) -> Mask:
        levels = self.levels(points)
        return self.limits.allows(levels) & self.envelope.contains(levels[..., self._order])

    def even_points(self, seed: int) -> Iterator[Floats]:
        """Points without end that fill the region evenly: those of a scrambled Sobol sequence in it."""
        if self.share < MIN_SOBOL_SHARE:
            yield from self._random_walks(seed)
        sobol = qmc.Sobol(len(self.names), rng=seed)
        while True:
            points = sobol.random(SOBOL_BLOCK)
            yield from points[self.contains(points)]

    def _random_walks(self, seed: int) -> Iterator[Floats]:
        """The Metropolis algorithm for a uniform density, with a step that adapts to the region's size."""
        random = np.random.default_rng(seed)
        points = random.choice(self._known_points, WALKS)
        step = 0.05
        while True:
            for _ in range(WALK_STEPS):
                proposed = points + step * random.normal(size=points.shape)
                accepted = (np.abs(proposed - 0.5) <= 0.5).all(axis=1) & self.contains(proposed)
                points = np.where(accepted[:, None], proposed, points)
                step *= np.exp(accepted.mean() - WALK_ACCEPTANCE)
            yield from points
