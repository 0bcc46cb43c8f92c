"""The envelope's edge as tangent planes, which the controller can afford to consult in every cycle."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from hcci.base.arrays import Floats
from hcci.base.jit import kernel
from hcci.identify.control.horizon import Inequalities

ENVELOPE = "envelope"
SAMPLES = 1500
"""Points drawn in the box. From each that is outside, a point of the edge is found."""
MAX_PLANES = 4000
BISECTIONS = 8
DIFFERENCE_STEP = 1e-4
BACK_OFF = 0.01
"""The distance in the unit box that a plan keeps from the planes, since the edge curves between them."""
MIN_MARGIN = 0.01
"""Of the commands toward which the plan's own is corrected, for the same reason."""
MIN_SLOPE = 10.0
PLANES_PER_KNOT = 4
COMPLIANCE = 1e-8
SHARES = np.array([1, 0.8, 0.4, 0])


class EnvelopeFacets:
    """All points are in the actuators' unit box.

    Args:
        margin: The envelope's margin [rows] at points [rows, na]; negative outside.
        inside: Points that are known to be stable [points, na].
        low, high: The corners [na] of the part of the box that the controller uses.
    """

    def __init__(self, margin: Callable[[Floats], Floats], inside: Floats, low: Floats, high: Floats) -> None:
        self._margin = margin
        random = np.random.default_rng(0)
        drawn = random.uniform(low, high, (SAMPLES, len(low)))
        # Where a target is out of reach, plans end on the box's faces, so those need their share of planes.
        drawn = np.clip(drawn + 0.2 * (drawn - (low + high) / 2), low, high)
        points = np.vstack([drawn, np.clip(inside, low, high)])
        is_inside = margin(points) >= 0
        inner, outer = points[is_inside], points[~is_inside]
        self._middle = (low + high) / 2
        self._edge, self._normals = np.empty((2, len(low), 0))
        self._missed: tuple[Floats, Floats] | None = None
        """The ends of a move that left the envelope although it kept to the planes."""
        self._known = low, -1.0
        """The point at which the envelope was last asked, and its margin there."""
        self._steepest = MIN_SLOPE
        """A bound on the margin's gradient, by which points near that one are inside too."""
        if len(inner) and len(outer):
            # Half of the outer points start from the nearest inner one, and the rest from any.
            partners = KDTree(inner).query(outer)[1]
            partners[::2] = random.integers(len(inner), size=len(partners[::2]))
            self._add_planes(inner[partners], outer)

    def inequalities(self, plan: Floats) -> Inequalities:
        """For each knot of the flat `plan`, the nearest planes that differ."""
        if self._missed and self._edge.shape[1] < MAX_PLANES:
            self._add_planes(*self._missed)
        self._missed = None
        rows, bounds = _nearest_planes(self._edge, self._normals, plan)
        return Inequalities(rows, bounds, np.full(len(bounds), COMPLIANCE), [ENVELOPE] * len(bounds))

    def shares_inside(self, last: Floats, points: Floats) -> Floats:
        """How much of the move from `last` to each of `points` to make. The first is the plan's own."""
        known_point, known_margin = self._known
        if known_margin > self._steepest * np.linalg.norm(points - known_point, axis=1).max():
            return np.ones(len(points))
        trials = last + SHARES[:, None, None] * (points - last)
        margins = self._margin(trials.reshape(-1, len(last))).reshape(len(SHARES), -1)
        self._known = points[0], margins[0, 0]
        at_last = margins[-1, 0]
        if at_last < 0:  # from outside, the planes lead back
            return np.ones(len(points))
        is_inside = margins >= min(MIN_MARGIN, at_last)
        # The plan itself may touch the edge, or it could stay refused with no plane to say why.
        is_inside[:, 0] = margins[:, 0] >= 0
        is_inside[-1] = True
        if margins[0, 0] < 0:
            self._missed = last[None], points[:1]
        return np.asarray(SHARES[is_inside.argmax(axis=0)])

    def _add_planes(self, inner: Floats, outer: Floats) -> None:
        """Where the edge lies between each inner point and its outer one."""
        for _ in range(BISECTIONS):
            halfway = (inner + outer) / 2
            is_inside = (self._margin(halfway) >= 0)[:, None]
            inner, outer = np.where(is_inside, halfway, inner), np.where(is_inside, outer, halfway)
        steps = np.where(inner < self._middle, DIFFERENCE_STEP, -DIFFERENCE_STEP)
        at_edge = self._margin(inner)
        changes = [self._margin(inner + steps * axis) - at_edge for axis in np.eye(len(self._middle))]
        gradients = np.column_stack(changes) / steps
        lengths = np.linalg.norm(gradients, axis=1)
        self._steepest = max(self._steepest, 1.5 * np.quantile(lengths, 0.99))
        sloped = lengths > 0
        self._edge = np.ascontiguousarray(np.hstack([self._edge, inner[sloped].T]))
        normals = -gradients[sloped].T / lengths[sloped]
        self._normals = np.ascontiguousarray(np.hstack([self._normals, normals]))


@kernel
def _nearest_planes(edge: Floats, normals: Floats, plan: Floats) -> tuple[Floats, Floats]:
    """Take the plane at the nearest point of the edge, drop the points that it cuts off, and repeat.

    This is the greedy step of IRIS (Deits and Tedrake, 2015). `edge` and the outward `normals` are
    [na, points].
    """
    na, count = edge.shape
    knots = len(plan) // na
    rows, bounds = np.zeros((knots * PLANES_PER_KNOT, len(plan))), np.zeros(knots * PLANES_PER_KNOT)
    squares, heights, found = np.empty(count), np.empty(count), 0
    for knot in range(knots):
        squares[:] = 0.0
        for a in range(na):
            position = plan[knot * na + a]
            for p in range(count):
                squares[p] += (edge[a, p] - position) ** 2
        for _ in range(PLANES_PER_KNOT):
            nearest, least = -1, np.inf
            for p in range(count):
                if squares[p] < least:
                    nearest, least = p, squares[p]
            if nearest < 0:
                break
            heights[:] = 0.0
            for a in range(na):
                normal = rows[found, knot * na + a] = normals[a, nearest]
                for p in range(count):
                    heights[p] += normal * edge[a, p]
            bound = bounds[found] = heights[nearest] - BACK_OFF
            found += 1
            for p in range(count):
                squares[p] = np.inf if heights[p] > bound else squares[p]
    return rows[:found], bounds[:found]
