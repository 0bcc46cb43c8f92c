"""Where the survey goes next. Points and lengths are in the unit box."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from scipy.stats import qmc

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.command_limits import CommandLimits
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.survey import SurveySettings
from hcci.rig.planners.survey.route import safety_margin

PROBES = 8192
"""Allowed settings spread over the box, which stand for its volume."""
PROBES_PER_CHOICE = 512, 1024
"""The fewest and the most that are judged for one choice."""
PROBES_TIMES_POINTS = 80_000
"""Between those, this keeps the time for a choice the same."""
PROBES_AIMED_AT = 40
STEP_SHARES = 1.1, 0.85, 0.65, 0.45, 0.25
"""Of the way toward a probe."""
FIRST_STRIDE = 0.06
INFLUENCE = 0.06
"""How far from a point the models learn from it, per actuator."""
MIN_GAIN = 0.002
"""The least share of the envelope that a visit must promise to decide."""
MIN_EXPLORATION_GAIN = 0.02
EXPLORATION_CAUTION = 0.3
"""If nothing else is left, a visit that promises that gain is made with this share of the caution."""


@dataclass(frozen=True, eq=False)
class OpenProbes:
    """The probes on which the envelope may be wrong."""

    u: Floats
    weights: Floats
    """The probability that it is."""
    limits: Ints
    """The limit that leaves each in doubt; -1 if it lies only too far from the points."""
    errors: Floats
    """Of the slack on that limit."""
    volume: int
    """How many of all probes are inside."""


class Frontier:
    """Chooses each visit. `ramps` are the actuators' largest changes per cycle."""

    def __init__(self, settings: SurveySettings, limits: CommandLimits, ramps: Floats, seed: int) -> None:
        self._settings = settings
        self._limits = limits
        self._ramps = ramps
        self._random = np.random.default_rng(seed)
        probes = qmc.Sobol(len(ramps), seed=seed).random(PROBES)
        self._probes = probes[limits.allows(limits.from_unit(probes))]
        if len(self._probes) < PROBES_PER_CHOICE[0]:  # the constraints leave a sliver of the box
            self._probes = np.array([self._allowed(probe) for probe in probes[: PROBES_PER_CHOICE[1]]])
        self._influence = INFLUENCE * max(len(ramps), 2)

    def next_target(
        self, envelope: Envelope, stable: Floats, tried: Floats, here: Floats, locked: Mask
    ) -> Floats | None:
        """The visit that promises to decide the most volume for its cycles, or None if none is worth them.

        Args:
            envelope: At this survey's conditions.
            stable: This survey's stable points.
            tried: Every point at which it has aimed, or failed.
            here: Where the visit starts.
            locked: The actuators that must stay where they are.
        """
        first_steps = self._first_steps(envelope.hull.points, stable[0], tried)
        if len(first_steps):
            free = first_steps[(np.abs(first_steps - here)[:, locked] < 1e-3).all(axis=1)]
            return np.where(locked, here, free[0]) if len(free) else None
        probes = self._open_probes(envelope)
        if not len(probes.u):
            return None
        targets = self._candidates(probes, stable, len(envelope.stable), np.where(locked, here, np.nan))
        spacing = min(self._influence / 2, self._stride(len(stable), len(envelope.stable)))
        novelty = np.minimum(cdist(targets, tried).min(axis=1) / spacing, 1) ** 2
        targets, novelty = targets[novelty > 0.1], novelty[novelty > 0.1]
        if not len(targets):
            return None

        slack, error = envelope.slack(envelope.from_unit(targets))
        # A visit teaches little where the models are already far surer than at the probe.
        relative_error = np.minimum(error[probes.limits].T / probes.errors, 1)
        learned = np.where(probes.limits < 0, 1, relative_error**2)
        nearness = np.exp(-cdist(targets, probes.u, "sqeuclidean") / self._influence**2)
        gains = novelty * ((learned * nearness) @ probes.weights) / max(probes.volume, 1)

        margins = safety_margin(envelope, targets, slack, error)
        just_begun = len(tried) < 4 * len(here)
        worthwhile = (margins > 0) & (just_begun | (gains >= MIN_GAIN * 3 / max(len(here), 3)))
        if worthwhile.any():
            travel = np.abs((targets - here) / self._ramps).max(axis=1)
            cycles = self._settings.settle + self._settings.average + travel
            return np.asarray(targets[np.where(worthwhile, gains / cycles, -1).argmax()])
        # From a safe point near the edge, or on a noisy engine, full caution allows no visit at all.
        tolerable = safety_margin(envelope, targets, slack, error, EXPLORATION_CAUTION) > 0
        explorable = just_begun | (tolerable & (gains >= MIN_EXPLORATION_GAIN))
        if explorable.any() and not locked.any():
            return np.asarray(targets[np.where(explorable, margins, -np.inf).argmax()])
        return None

    def found(self, envelope: Envelope) -> float:
        """The share of the stable region that the envelope holds, as its own models estimate it."""
        _, _, margins, stable = _judge(envelope, self._probes[: PROBES // 4])
        inside = margins.min(axis=1) >= 0
        return float(inside.sum() / max(np.maximum(stable, inside).sum(), 1))

    def _first_steps(self, stable: Floats, start: Floats, tried: Floats) -> Floats:
        """For each actuator whose effect is not known: a short step of it, and then the opposite step."""
        stride = min(FIRST_STRIDE, self._settings.stride)
        unknown = np.ptp(stable, axis=0) < stride / 4
        inward = np.diag(np.where(start < 0.5, stride, -stride))[unknown]
        steps = np.array([self._allowed(start + sign * step) for step in inward for sign in (1, -1)])
        return steps[cdist(steps, tried).min(axis=1) > stride / 3] if len(steps) else steps

    def _allowed(self, u: Floats) -> Floats:
        return self._limits.to_unit(self._limits.nearest(self._limits.from_unit(u)))

    def _open_probes(self, envelope: Envelope) -> OpenProbes:
        count = int(np.clip(PROBES_TIMES_POINTS / len(envelope.stable), *PROBES_PER_CHOICE))
        u = np.roll(self._probes, self._random.integers(len(self._probes)), axis=0)[:count]
        slack, error, margins, stable = _judge(envelope, u)
        inside = margins.min(axis=1) >= 0
        weights = np.where(inside, 1 - stable, stable)
        limits = (slack / error).argmin(axis=0)
        errors = error[limits, np.arange(len(u))]
        limits[~inside & (margins[:, :-2].min(axis=1) >= 0)] = -1
        rows = weights > 0.02
        return OpenProbes(u[rows], weights[rows], limits[rows], errors[rows], int(inside.sum()))

    def _stride(self, own_points: int, all_points: int) -> float:
        """Strides begin short, and grow with what is known. Distances grow with the number of actuators."""
        actuators = len(self._ramps)
        growth = max(all_points - actuators, 0) / 8 if own_points == all_points else own_points
        longest = self._settings.stride * max(actuators / 3, 1)
        return min(longest, FIRST_STRIDE * (1 + growth * max(actuators / 3, 1) ** 0.5))

    def _candidates(self, probes: OpenProbes, stable: Floats, all_points: int, fixed: Floats) -> Floats:
        """Long and short steps toward some of the probes, each from its nearest stable point.

        `fixed` has the levels of the actuators that must not move, and NaN for the others.
        """
        count = min(PROBES_AIMED_AT, len(probes.u))
        aims = self._random.choice(probes.u, count, replace=False, p=probes.weights / probes.weights.sum())
        aims = np.where(np.isnan(fixed), aims, fixed)
        starts = stable[cdist(aims, stable).argmin(axis=1)]
        distances = np.maximum(np.linalg.norm(aims - starts, axis=1, keepdims=True), 1e-9)
        stride = self._stride(len(stable), all_points)
        steps = (aims - starts) * np.minimum(1, stride / distances / STEP_SHARES[0])
        targets = np.vstack([starts + share * steps for share in STEP_SHARES]).clip(0, 1)
        targets = np.where(np.isnan(fixed), targets, fixed)
        near = cdist(targets, stable).min(axis=1) <= stride + 1e-9
        return np.asarray(targets[near & self._limits.allows(self._limits.from_unit(targets))])


def _judge(envelope: Envelope, u: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The slack, its error, the margins, and the probability that each setting is stable."""
    x = envelope.from_unit(u)
    slack, error = envelope.slack(x)
    error = np.maximum(error, 1e-6)
    margins = envelope.margins_from(x, slack, error)
    clear_of_failures = margins[:, -1] >= 0
    return slack, error, margins, ndtr(slack / error).prod(axis=0) * clear_of_failures
