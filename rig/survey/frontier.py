"""Where the survey goes next, and by which way. All lengths are in the unit box."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from hcci.identify.arrays import Floats, Mask
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.survey.settings import SurveySettings

PROBES = 1024
"""Settings spread over the box, which stand for its volume."""
KEEP_BACK = 0.06
"""The share of each limit's slack that a visit must be expected to leave, after its uncertainty."""
FIRST_STRIDE = 0.06
SPACING = 0.075
"""The usual distance between visits, for each square root of the number of actuators, is twice this."""
WORTHWHILE = 0.004
"""The least share of the envelope that a visit must promise to add."""
LAG = 4
"""Cycles by which any actuator may trail the others on the way."""


@dataclass(frozen=True, eq=False)
class Way:
    """Levels for each cycle, the last of which is the point to visit."""

    path: Floats
    known: int
    """How many of them come before the last leg."""
    refuge: Floats
    """A stable point with room to spare, near the end."""


class Frontier:
    def __init__(self, settings: SurveySettings, ramps: Floats, seed: int) -> None:
        self.ramps = ramps
        """The largest change of each actuator in a cycle."""
        self.progress = 0.0
        self._settings, self._rng = settings, np.random.default_rng(seed)
        self._probes = qmc.Sobol(len(ramps), seed=seed).random(PROBES)
        self._spacing = SPACING * len(ramps) ** 0.5
        self._tried = np.empty((0, len(ramps)))

    def next_way(self, envelope: Envelope, here: Floats) -> Way | None:
        """The visit that promises the most new ground for its cycles, or None if none is worth them."""
        stable = envelope.ground.stable
        self._tried = np.unique(np.vstack([self._tried, stable]), axis=0)
        target = self._first_targets(envelope)
        if target is None:
            target = self._best_target(envelope, here)
        if target is None:
            return None
        self._tried = np.vstack([self._tried, target])
        return self._way(envelope, here, target)

    def _first_targets(self, envelope: Envelope) -> Floats | None:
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
        room = self._room(envelope, targets)
        young = len(self._tried) < 4 * len(here)
        if not (room > KEEP_BACK).any():
            # From a safe point near the edge, the way to more room must be felt for.
            return targets[room.argmax()] if young else None
        targets = targets[room > KEEP_BACK]
        gains = np.exp(-cdist(targets, probes, "sqeuclidean") / (1.3 * self._spacing) ** 2) @ wanted
        worthwhile = gains >= (0 if young else WORTHWHILE * found)
        if not worthwhile.any():
            return None
        cycles = self._settings.settle + self._settings.average + np.abs((targets - here) / self.ramps).max(1)
        return np.asarray(targets[np.argmax(worthwhile * gains / cycles**2)])

    def _open_ground(self, envelope: Envelope) -> tuple[Floats, Floats, int]:
        """The probes that may yet prove stable, how much a visit could do for each, and how many are inside."""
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
        return np.clip(np.vstack([anchors + share * whole for share in (1, 0.75, 0.5)]), 0, 1)

    def _room(self, envelope: Envelope, u: Floats) -> Floats:
        """The slack that is left after the models' uncertainty, and above what they are believed for."""
        slack, error = envelope.slack(envelope.from_unit(u))
        room = (slack - np.maximum(1.5 * error, envelope.floors - KEEP_BACK)).min(axis=0)
        return np.asarray(np.where(envelope.clearance(u, slack) > 0, room, np.minimum(room, 0) - 1))

    def _way(self, envelope: Envelope, here: Floats, target: Floats) -> Way:
        """Along a chain of stable points that prefers those with room, cutting the corners that are clear."""
        stable = envelope.ground.stable
        tolls = 1 + 1 / (0.1 + np.clip(self._room(envelope, stable), 0, 0.4))
        nodes = np.vstack([stable, here, target])
        costs = (cdist(nodes, nodes, "sqeuclidean") + 1e-6) * np.append(tolls, [tolls.max()] * 2)
        before = dijkstra(costs, indices=len(stable), return_predecessors=True)[1]
        chain = [len(stable) + 1]
        while before[chain[0]] >= 0:
            chain.insert(0, before[chain[0]])
        corners, legs = nodes[chain], []
        while len(corners) > 1:
            options = [self._ramp(corners[0], corner) for corner in corners[1:]]
            furthest = np.flatnonzero(np.append(True, self._are_clear(envelope, options[1:])))[-1]
            legs.append(options[furthest])
            corners = corners[furthest + 1 :]
        path = np.vstack(legs)
        known = max(len(path) - len(self._ramp(stable[cdist([target], stable).argmin()], target)), 0)
        refuge = stable[np.argmin(cdist([target], stable)[0] * tolls**2)]
        return Way(path, known, refuge)

    def _ramp(self, start: Floats, end: Floats) -> Floats:
        cycles = max(int(np.ceil(np.abs((end - start) / self.ramps).max())), 1)
        return np.linspace(start, end, cycles + 1)[1:]

    def _are_clear(self, envelope: Envelope, ramps: list[Floats]) -> Mask:
        """Whether each ramp stays near stable points and within the limits, whichever actuator trails."""
        clear = np.ones(len(ramps), bool)
        for number, ramp in enumerate(ramps):
            rows = np.linspace(0, len(ramp) - 1, 5).astype(int)[1:]
            on_time, trailing = ramp[rows], ramp[np.maximum(rows - LAG, 0)]
            u = np.vstack([np.where(late, trailing, on_time) for late in np.eye(ramp.shape[1], dtype=bool)])
            clear[number] = (
                cdist(on_time, envelope.ground.stable).min(axis=1).max() <= self._settings.stride + 1e-9
                and self._room(envelope, u).min() > 0
            )
        return clear
