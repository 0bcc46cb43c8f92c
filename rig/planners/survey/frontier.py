"""Where the survey goes next. All lengths are in the unit box."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from hcci.base.arrays import Floats
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.survey import SurveySettings
from hcci.rig.planners.survey.route import room

PROBES = 1024
"""Settings spread over the box, which stand for its volume."""
FIRST_STRIDE = 0.06
SPACING = 0.075
"""The usual distance between visits, for each square root of the number of actuators, is twice this."""
WORTHWHILE = 0.004
"""The least share of the envelope that a visit must promise to add."""
MUCH, FEELING = 0.03, 0.3
"""If nothing else is left, a visit that promises this share is made with that share of the caution."""


class Frontier:
    def __init__(self, settings: SurveySettings, ramps: Floats, seed: int) -> None:
        self._ramps = ramps
        self.progress = 0.0
        self._settings, self._rng = settings, np.random.default_rng(seed)
        self._probes = qmc.Sobol(len(ramps), seed=seed).random(PROBES)
        self._spacing = SPACING * len(ramps) ** 0.5
        self._tried = np.empty((0, len(ramps)))

    def next_target(self, envelope: Envelope, here: Floats) -> Floats | None:
        """The visit that promises the most new ground for its cycles, or None if none is worth them."""
        stable = envelope.ground.stable
        self._tried = np.unique(np.vstack([self._tried, stable]), axis=0)
        target = self._first_target(envelope)
        if target is None:
            target = self._best_target(envelope, here)
        if target is not None:
            self._tried = np.vstack([self._tried, target])
        return target

    def _first_target(self, envelope: Envelope) -> Floats | None:
        """Until every actuator's effect is known: a short step of one of them, or else the opposite step."""
        stable = envelope.ground.stable
        start = stable[0]
        for axis, step in enumerate(np.eye(len(start))):
            if np.ptp(stable[:, axis]) < FIRST_STRIDE / 4:
                inward = step * min(FIRST_STRIDE, self._settings.stride) * (1 if start[axis] < 0.5 else -1)
                for target in np.clip([start + inward, start - inward], 0, 1):
                    if cdist([target], self._tried).min() > np.abs(inward).max() / 2:
                        return np.asarray(target)
        return None

    def _best_target(self, envelope: Envelope, here: Floats) -> Floats | None:
        probes, wanted, found = self._open_ground(envelope)
        if not len(probes):
            return None
        stable = envelope.ground.stable
        stride = min(self._settings.stride, FIRST_STRIDE * (1 + (len(stable) - len(here)) / 8))
        targets = self._toward(probes[self._rng.permutation(len(probes))[:100]], stable, stride)
        targets = targets[cdist(targets, self._tried).min(axis=1) > 0.6 * min(self._spacing, stride)]
        if not len(targets):
            return None
        rooms, young = room(envelope, targets), len(self._tried) < 4 * len(here)
        gains = np.exp(-cdist(targets, probes, "sqeuclidean") / (1.3 * self._spacing) ** 2) @ wanted
        if (worthwhile := (rooms > 0) & (gains >= (0 if young else WORTHWHILE * found))).any():
            moving = np.abs((targets - here) / self._ramps).max(axis=1)
            cycles = self._settings.settle + self._settings.average + moving
            return np.asarray(targets[np.argmax(worthwhile * gains / cycles**2)])
        # From a safe point near the edge, or on a noisy engine, the way to more room must be felt for.
        felt = young | ((room(envelope, targets, FEELING) > 0) & (gains >= MUCH * found))
        return targets[np.where(felt, rooms, -np.inf).argmax()] if felt.any() else None

    def _open_ground(self, envelope: Envelope) -> tuple[Floats, Floats, int]:
        """The probes that may yet prove stable, what a visit could do for each, and how many are inside."""
        probes = self._probes
        slack, error = envelope.slack(envelope.from_unit(probes))
        inside = envelope.margins_from(probes, slack, error).min(axis=1) > 0
        hopeful = (envelope.clearance(probes, slack) > 0) & ((slack + error / 2).min(axis=0) > 0)
        distances = cdist(probes, self._tried).min(axis=1) / self._spacing
        wanted = hopeful * np.clip(distances - np.where(inside, 1.4, 0.5), 0, 1)
        self.progress = max(self.progress, inside.sum() / max(inside.sum() + wanted.sum(), 1))
        return probes[wanted > 0], wanted[wanted > 0], int(inside.sum())

    def _toward(self, probes: Floats, stable: Floats, stride: float) -> Floats:
        """Long and short steps toward each probe from the nearest stable point."""
        anchors = stable[cdist(probes, stable).argmin(axis=1)]
        distances = np.linalg.norm(probes - anchors, axis=1, keepdims=True)
        whole = (probes - anchors) * np.minimum(1.15, stride / distances)
        return np.vstack([anchors + share * whole for share in (1, 0.75, 0.5)]).clip(0, 1)
