"""The best setting in a cell: screen many, descend from the most promising, or say why none will do."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.stats import qmc

from hcci.base.arrays import Floats
from hcci.data.signals import scaled
from hcci.identify.calibration.problem import Cell, Costs, Rule, Trials

CLEARANCE = 2e-6  # of a range: searches aim this far inside a limit, so that rounding never breaks it
TARGET_TOLERANCE = 1e-5
STEP = 1e-6  # of the finite differences
PACE = 0.2  # SLSQP's first step is then at most a tenth of the ranges, and stays in its hollow
PENALTY = 5.0  # on a breach, when ranking starts
NEAREST_SIDES = 12
STARTS = 4
MEASURED_CANDIDATES = 64


class Infeasible(Exception):
    """No setting keeps all rules. The message says which rule is to blame."""


@cache
def _sobol(width: int, seed: int) -> Floats:
    return np.asarray(qmc.Sobol(width, seed=seed).random_base2(min(width + 5, 10)))


def keeps(trials: Trials, rules: Sequence[Rule]) -> bool:
    """Whether one setting keeps all rules."""
    targets, others = ([rule for rule in rules if (rule.kind == "target") is side] for side in (True, False))
    return bool(trials.breach(others)[0] <= 0 and trials.breach(targets)[0] <= TARGET_TOLERANCE)


def _largest(terms: Floats) -> Floats:
    """The columns that are largest in the first row. Of a hull's many faces, only the near ones matter."""
    if terms.shape[1] <= NEAREST_SIDES:
        return terms
    near = np.argpartition(-terms[0], NEAREST_SIDES)[:NEAREST_SIDES]
    return terms[:, near[np.argsort(-terms[0, near])]]


def descend(cell: Cell, start: Floats, costs: Costs, rules: Sequence[Rule]) -> Floats | None:
    """The local minimum of the largest of `costs` under `rules`, by SLSQP, or None if it finds no way in.

    The unknowns are the free inputs and a ceiling t over all costs, so that every function is smooth.
    """
    width, best, least = len(start), None, np.inf
    targets, limits = ([rule for rule in rules if (rule.kind == "target") is side] for side in (True, False))

    @lru_cache(1)
    def linearized(point: bytes) -> tuple[Floats, Floats, int]:
        nonlocal best, least
        z = np.frombuffer(point).clip(0, 1)
        steps = np.where(z > 0.5, -STEP, STEP)
        trials = cell.trials(np.vstack([z, z + np.diag(steps)]))
        cost, aims = _largest(costs(trials)), [trials.misses(rule) for rule in targets]
        sides = _largest(np.hstack([cost[:, :0], *map(trials.misses, limits)]))
        on_target = all(abs(aim[0, 0]) <= TARGET_TOLERANCE for aim in aims)
        if on_target and (sides[0] <= 0).all() and cost[0].max() < least:
            best, least = z, cost[0].max()
        terms = np.hstack([*aims, cost, sides + CLEARANCE])
        return terms[0], ((terms[1:] - terms[0]) / steps[:, None]).T, cost.shape[1]

    first, _, count = linearized(start.tobytes())
    under_ceiling = np.zeros(len(first))
    under_ceiling[len(targets) :][:count] = 1

    def constraint(kind: str, rows: slice) -> dict[str, object]:
        return {
            "type": kind,
            "fun": lambda w: (w[-1] * under_ceiling - linearized(w[:-1].tobytes())[0])[rows],
            "jac": lambda w: np.column_stack([-linearized(w[:-1].tobytes())[1], under_ceiling])[rows],
        }

    constraints = [constraint("ineq", slice(len(targets), None))]
    constraints += [constraint("eq", slice(len(targets)))] * bool(targets)
    slope = PACE * np.eye(width + 1)[-1]
    minimize(
        lambda w: (slope @ w, slope),
        np.append(start, first[under_ceiling > 0].max()),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * width + [(None, None)],
        constraints=constraints,
        options={"maxiter": 30 + 3 * width, "ftol": PACE * CLEARANCE / 10},
    )
    return best


class SettingSearch:
    """Searches in one cell, which share their screened candidates."""

    def __init__(self, cell: Cell) -> None:
        self.cell, problem = cell, cell.problem
        points, inputs = problem.model.points, problem.model.inputs
        apart = np.abs(scaled(points, inputs) - scaled(cell.origin, inputs))[:, ~problem.free].sum(axis=1)
        shuffled = np.random.default_rng(problem.goals.seed).permutation(len(points))
        nearest = shuffled[np.argsort(apart[shuffled], kind="stable")[:MEASURED_CANDIDATES]]
        z = np.vstack([_sobol(int(problem.free.sum()), problem.goals.seed), cell.scaled(points[nearest])])
        z = np.unique(z, axis=0)
        if problem.ground:
            excess = problem.ground.excess(cell.trials(z).x)
            z = z[excess <= max(0, np.sort(excess)[: STARTS * 2][-1])]
        self.candidates, self.screened = z, cell.trials(z)
        neighbors = range(1, min(2 * z.shape[1] + 5, len(z)) + 1)
        self._neighbors = KDTree(z).query(z, list(neighbors))[1]

    def least(self, costs: Costs, rules: Sequence[Rule], *more_starts: Floats) -> Floats | None:
        """The best end of descents from those candidates that beat their neighbors."""
        merits = costs(self.screened).max(axis=1) + PENALTY * self.screened.breach(rules)
        (hollows,) = np.nonzero(merits <= merits[self._neighbors].min(axis=1))
        starts = [*self.candidates[hollows[np.argsort(merits[hollows])[:STARTS]]], *more_starts]
        ends = [end for start in starts if (end := descend(self.cell, start, costs, rules)) is not None]
        return ends[costs(self.cell.trials(np.array(ends))).max(axis=1).argmin()] if ends else None

    def best(self, costs: Costs) -> Floats:
        """The setting with the least of `costs` that keeps all of the cell's rules. Raises `Infeasible`."""
        rules = self.cell.rules
        promising = (self.screened.breach([rule for rule in rules if rule.kind != "target"]) <= 0).any()
        if promising and (found := self.least(costs, rules)) is not None:
            return found
        way_in = self._way_in()
        found = self.least(costs, rules, way_in)
        return way_in if found is None else found

    def _way_in(self) -> Floats:
        """Take on the rules one by one, so that the first that cannot be kept is known."""
        cell, z = self.cell, self.candidates[self.screened.breach(self.cell.rules).argmin()]
        for count, rule in enumerate(cell.rules):
            if keeps(cell.trials(z[None]), [rule]):
                continue

            def miss(trials: Trials, rule: Rule = rule) -> Floats:
                misses = trials.misses(rule)
                return np.hstack([misses, -misses]) if rule.kind == "target" else misses

            found = self.least(miss, cell.rules[:count], z)
            z = z if found is None else found
            if not keeps(nearest := cell.trials(z[None]), [rule]):
                raise Infeasible(_reason(rule, cell.rules[:count], nearest))
        return np.asarray(z)


def _reason(rule: Rule, earlier: Sequence[Rule], nearest: Trials) -> str:
    if rule.kind == "data":
        return "there is no data here"
    if rule.kind == "envelope":
        return "every setting with data lies outside the envelope"
    value = nearest.value(rule.name)[0]
    margin = nearest.value(rule.name, 1.0)[0] - value
    within = f" within {' and '.join(map(str, earlier))}" if earlier else ""
    with_margin = f", and needs a margin of {margin:.2g}" if margin and rule.kind != "target" else ""
    return f"{rule} is out of reach{within}: the nearest is {value:.4g}{with_margin}"
