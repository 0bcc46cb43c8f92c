"""Where the survey goes next. Points and lengths are in the unit box."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from hcci.base.arrays import Floats
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.survey import SurveySettings
from hcci.rig.planners.survey.route import safety_margin

PROBES = 1024
"""Settings spread over the box, which stand for its volume."""
MAX_PROBES_AIMED_AT = 100
FIRST_STRIDE = 0.06
SPACING = 0.075
"""Half the usual distance between visits, per square root of the number of actuators."""
MIN_GAIN = 0.004
"""The least share of the envelope that a visit must promise to add."""
MIN_EXPLORATION_GAIN = 0.03
EXPLORATION_CAUTION = 0.3
"""If nothing else is left, a visit that promises that gain is made with this share of the caution."""


class Frontier:
    """Chooses each visit. `ramps` are the actuators' largest changes per cycle."""

    def __init__(self, settings: SurveySettings, ramps: Floats, seed: int) -> None:
        self.progress = 0.0
        self._settings = settings
        self._ramps = ramps
        self._random = np.random.default_rng(seed)
        self._probes = qmc.Sobol(len(ramps), seed=seed).random(PROBES)
        self._spacing = SPACING * len(ramps) ** 0.5
        self._tried = np.empty((0, len(ramps)))

    def next_target(self, envelope: Envelope, here: Floats) -> Floats | None:
        """The visit that promises to add the most volume for its cycles, or None if none is worth them."""
        stable = envelope.hull.points
        self._tried = np.unique(np.vstack([self._tried, stable]), axis=0)
        target = self._first_target(stable)
        if target is None:
            target = self._best_target(envelope, here)
        if target is not None:
            self._tried = np.vstack([self._tried, target])
        return target

    def _first_target(self, stable: Floats) -> Floats | None:
        """Until every actuator's effect is known: a short step of one of them, or else the opposite step."""
        start = stable[0]
        stride = min(FIRST_STRIDE, self._settings.stride)
        for axis, direction in enumerate(np.eye(len(start))):
            if np.ptp(stable[:, axis]) < FIRST_STRIDE / 4:
                inward = direction * (stride if start[axis] < 0.5 else -stride)
                for target in np.clip([start + inward, start - inward], 0, 1):
                    if cdist([target], self._tried).min() > stride / 2:
                        return np.asarray(target)
        return None

    def _best_target(self, envelope: Envelope, here: Floats) -> Floats | None:
        probes, weights, volume = self._unexplored_probes(envelope)
        if not len(probes):
            return None
        targets = self._candidates(probes, envelope.hull.points)
        if not len(targets):
            return None
        margins = safety_margin(envelope, targets)
        gains = np.exp(-cdist(targets, probes, "sqeuclidean") / (1.3 * self._spacing) ** 2) @ weights
        just_begun = len(self._tried) < 4 * len(here)
        worthwhile = (margins > 0) & (just_begun | (gains >= MIN_GAIN * volume))
        if worthwhile.any():
            travel = np.abs((targets - here) / self._ramps).max(axis=1)
            cycles = self._settings.settle + self._settings.average + travel
            return np.asarray(targets[np.argmax(worthwhile * gains / cycles**2)])
        # From a safe point near the edge, or on a noisy engine, full caution allows no visit at all.
        tolerable = safety_margin(envelope, targets, EXPLORATION_CAUTION) > 0
        explorable = just_begun | (tolerable & (gains >= MIN_EXPLORATION_GAIN * volume))
        if explorable.any():
            return np.asarray(targets[np.where(explorable, margins, -np.inf).argmax()])
        return None

    def _unexplored_probes(self, envelope: Envelope) -> tuple[Floats, Floats, int]:
        """The probes that may yet prove stable, their weights from 0 to 1, and how many probes are inside."""
        probes = self._probes
        slack, error = envelope.slack(envelope.from_unit(probes))
        inside = envelope.margins_from(envelope.from_unit(probes), slack, error).min(axis=1) > 0
        may_be_stable = (envelope.clearance(envelope.from_unit(probes), slack) > 0) & (
            (slack + error / 2).min(axis=0) > 0
        )
        spacings_to_nearest = cdist(probes, self._tried).min(axis=1) / self._spacing
        weights = may_be_stable * np.clip(spacings_to_nearest - np.where(inside, 1.4, 0.5), 0, 1)
        volume = int(inside.sum())
        self.progress = max(self.progress, volume / max(volume + weights.sum(), 1))
        return probes[weights > 0], weights[weights > 0], volume

    def _candidates(self, probes: Floats, stable: Floats) -> Floats:
        """Long and short steps toward some of the probes, each from its nearest stable point."""
        stride = min(self._settings.stride, FIRST_STRIDE * (1 + (len(stable) - stable.shape[1]) / 8))
        probes = probes[self._random.permutation(len(probes))[:MAX_PROBES_AIMED_AT]]
        starts = stable[cdist(probes, stable).argmin(axis=1)]
        distances = np.linalg.norm(probes - starts, axis=1, keepdims=True)
        steps = (probes - starts) * np.minimum(1.15, stride / distances)
        targets = np.vstack([starts + share * steps for share in (1, 0.75, 0.5)]).clip(0, 1)
        untried = cdist(targets, self._tried).min(axis=1) > 0.6 * min(self._spacing, stride)
        return np.asarray(targets[untried])
