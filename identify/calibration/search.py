"""The best setting in a cell: screen many, refine the most promising by SLSQP, or say why none will do."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.stats import qmc

from hcci.base.arrays import Floats
from hcci.data.signals import scaled
from hcci.identify.calibration.problem import (
    Constraint,
    CostFunction,
    MapEvaluation,
    TableCell,
    equalities,
    inequalities,
)

CLEARANCE = 2e-6  # of a range: searches aim this far inside a limit, so that rounding never breaks it
TARGET_TOLERANCE = 1e-5  # of a range
MISS_CLEARANCE = 1e-4  # of a range: at the very end of an output's reach, SLSQP has no room to move
COST_SCALE = 0.2  # SLSQP's first step is then at most a tenth of the ranges, and stays in its basin
VIOLATION_PENALTY = 5.0  # when ranking starts
MAX_TERMS = 12  # of a hull's many facets, only the near ones matter
STARTS = 4
ROUGH_TOLERANCE = 5e-6  # of a cost
ROUGH_EVALUATIONS = 25  # and 3 more for each unknown
MEASURED_CANDIDATES = 64


class Infeasible(Exception):
    """No setting keeps all constraints. The message names the first that cannot be kept."""


@cache
def _sobol(width: int, seed: int) -> Floats:
    return np.asarray(qmc.Sobol(width, seed=seed).random_base2(min(width + 5, 10)))


def is_feasible(setting: MapEvaluation, constraints: Sequence[Constraint]) -> bool:
    """Whether one setting keeps all constraints."""
    within_limits = setting.worst_violation(inequalities(constraints))[0] <= 0
    return bool(within_limits and setting.worst_violation(equalities(constraints))[0] <= TARGET_TOLERANCE)


def _largest(terms: Floats) -> Floats:
    """The `MAX_TERMS` columns that are largest in the first row."""
    if terms.shape[1] <= MAX_TERMS:
        return terms
    near = np.argpartition(-terms[0], MAX_TERMS)[:MAX_TERMS]
    return terms[:, near[np.argsort(-terms[0, near])]]


def slsqp_minimax(
    cell: TableCell,
    start: Floats,
    costs: CostFunction,
    constraints: Sequence[Constraint],
    *,
    rough: bool = False,
) -> Floats | None:
    """The local minimum of the largest of `costs` under `constraints`, or None if no iterate is feasible.

    The unknowns w are z and a ceiling over all costs (the epigraph form), so that every function is smooth.
    A `rough` search, for the many points of a front, stops sooner and gives up where it is stuck.
    """
    targets, limits = equalities(constraints), inequalities(constraints)
    best = None
    best_cost = np.inf

    @lru_cache(1)
    def linearize(point: bytes) -> tuple[Floats, Floats, int]:
        """The terms of the targets, costs and limits; their Jacobian; and how many of them are costs."""
        nonlocal best, best_cost
        z = np.frombuffer(point).clip(0, 1)
        steps = np.where(z > 0.5, -1, 1) * cell.problem.difference_step
        evaluation = cell.evaluate(np.vstack([z, z + np.diag(steps)]))
        cost = _largest(costs(evaluation))
        target_errors = [evaluation.violations(target) for target in targets]
        violations = _largest(np.hstack([np.empty((len(cost), 0)), *map(evaluation.violations, limits)]))
        on_target = all(abs(error[0, 0]) <= TARGET_TOLERANCE for error in target_errors)
        if on_target and (violations[0] <= 0).all() and cost[0].max() < best_cost:
            best, best_cost = z, cost[0].max()
        terms = np.hstack([*target_errors, cost, violations + CLEARANCE])
        return terms[0], ((terms[1:] - terms[0]) / steps[:, None]).T, cost.shape[1]

    first_terms, _, cost_count = linearize(start.tobytes())
    is_cost = np.zeros(len(first_terms))
    is_cost[len(targets) : len(targets) + cost_count] = 1

    def scipy_constraint(kind: str, rows: slice) -> dict[str, object]:
        return {
            "type": kind,
            "fun": lambda w: (w[-1] * is_cost - linearize(w[:-1].tobytes())[0])[rows],
            "jac": lambda w: np.column_stack([-linearize(w[:-1].tobytes())[1], is_cost])[rows],
        }

    scipy_constraints = [scipy_constraint("ineq", slice(len(targets), None))]
    if targets:
        scipy_constraints.append(scipy_constraint("eq", slice(len(targets))))
    gradient = np.append(np.zeros(len(start)), COST_SCALE)

    ceilings = [first_terms[is_cost > 0].max()]

    def stop_early(w: Floats) -> None:
        settled = max(abs(w[-1] - ceilings[-1]), abs(w[-1] - best_cost)) < ROUGH_TOLERANCE
        ceilings.append(w[-1])
        if settled or linearize.cache_info().misses > ROUGH_EVALUATIONS + 3 * len(start):
            raise StopIteration

    with suppress(StopIteration):  # older versions of SciPy let it through
        minimize(
            lambda w: (gradient @ w, gradient),
            np.append(start, ceilings[0]),
            jac=True,
            method="SLSQP",
            callback=stop_early if rough else None,
            bounds=[(0, 1)] * len(start) + [(None, None)],
            constraints=scipy_constraints,
            options={"maxiter": 30 + 3 * len(start), "ftol": COST_SCALE * CLEARANCE / 10},
        )
    return best


class SettingSearch:
    """Searches in one cell, which share their screened candidates. Each may raise `Infeasible`."""

    def __init__(self, cell: TableCell) -> None:
        if reason := cell.problem.out_of_range(cell.held):
            raise Infeasible(reason)
        self.cell = cell
        self.candidates = _candidates(cell)
        self.screened = cell.evaluate(self.candidates)
        count, width = self.candidates.shape
        ranks = list(range(1, min(2 * width + 5, count) + 1))
        _, self._neighbors = KDTree(self.candidates).query(self.candidates, ranks)

    def best(self, costs: CostFunction) -> Floats:
        """The z with the least of `costs` that keeps all of the cell's constraints."""
        constraints = self.cell.constraints
        if (self.screened.worst_violation(inequalities(constraints)) <= 0).any():
            found = self._multistart(costs, constraints)
            if found is not None:
                return found
        return self._improve(costs, constraints, self._find_feasible())

    def closest(self, targets: Sequence[Constraint]) -> Floats:
        """The z that keeps all of the cell's constraints, and comes closest to each of `targets` in turn.

        The objectives decide what the targets leave open.
        """
        constraints = list(self.cell.constraints)
        z = self._find_feasible()
        for target in targets:
            z = self._improve(partial(_violation_costs, target), constraints, z)
            miss = self.cell.evaluate(z).violations(target).item()
            if abs(miss) > TARGET_TOLERANCE:
                miss += math.copysign(MISS_CLEARANCE, miss)
            reachable = target.bound + miss * self.cell.problem.span(target.name)
            constraints.append(replace(target, bound=reachable))
        return self._improve(_total_cost, constraints, z)

    def _improve(self, costs: CostFunction, constraints: Sequence[Constraint], feasible: Floats) -> Floats:
        found = self._multistart(costs, constraints, feasible)
        return feasible if found is None else found

    def _multistart(
        self, costs: CostFunction, constraints: Sequence[Constraint], *more_starts: Floats
    ) -> Floats | None:
        """The best result of SLSQP from those candidates that beat their neighbors."""
        penalties = VIOLATION_PENALTY * self.screened.worst_violation(constraints)
        merits = costs(self.screened).max(axis=1) + penalties
        local_minima = np.flatnonzero(merits <= merits[self._neighbors].min(axis=1))
        starts = self.candidates[local_minima[np.argsort(merits[local_minima])[:STARTS]]]
        results = [slsqp_minimax(self.cell, start, costs, constraints) for start in (*starts, *more_starts)]
        feasible = np.array([z for z in results if z is not None])
        if not len(feasible):
            return None
        return np.asarray(feasible[costs(self.cell.evaluate(feasible)).max(axis=1).argmin()])

    def _find_feasible(self) -> Floats:
        """Take on the constraints one by one, so that the first that cannot be kept is known."""
        cell = self.cell
        z = self.candidates[self.screened.worst_violation(cell.constraints).argmin()]
        for count, constraint in enumerate(cell.constraints):
            if is_feasible(cell.evaluate(z), [constraint]):
                continue
            earlier = cell.constraints[:count]
            z = self._improve(partial(_violation_costs, constraint), earlier, z)
            nearest = cell.evaluate(z)
            if not is_feasible(nearest, [constraint]):
                raise Infeasible(_reason(constraint, earlier, nearest))
        return np.asarray(z)


def _candidates(cell: TableCell) -> Floats:
    """Sobol points and the measured points nearest to the held inputs, as far as there is data at them."""
    problem = cell.problem
    points, inputs = problem.model.points, problem.model.inputs
    distances = np.abs(scaled(points, inputs) - scaled(cell.origin, inputs))[:, ~problem.free].sum(axis=1)
    shuffled = np.random.default_rng(problem.goals.seed).permutation(len(points))
    nearest = shuffled[np.argsort(distances[shuffled], kind="stable")[:MEASURED_CANDIDATES]]
    sobol = _sobol(len(problem.free_inputs), problem.goals.seed)
    z = np.unique(np.vstack([sobol, cell.unknowns(points[nearest])]), axis=0)
    if problem.data_region is None:
        return z
    excess = problem.data_region.excess(cell.evaluate(z).x)
    # If hardly any has data, those that are least outside remain as starts.
    return np.asarray(z[excess <= max(0, np.sort(excess)[: 2 * STARTS][-1])])


def _violation_costs(constraint: Constraint, evaluation: MapEvaluation) -> Floats:
    violations = evaluation.violations(constraint)
    return np.hstack([violations, -violations]) if constraint.is_target else violations


def _total_cost(evaluation: MapEvaluation) -> Floats:
    return np.asarray(evaluation.costs().sum(axis=1, keepdims=True))


def _reason(constraint: Constraint, earlier: Sequence[Constraint], nearest: MapEvaluation) -> str:
    if constraint.kind == "data":
        return "there is no data here"
    if constraint.kind == "envelope":
        return "every setting with data lies outside the envelope"
    if constraint.kind == "rule":
        return f"every setting within {' and '.join(map(str, earlier)) or 'the ranges'} breaks {constraint}"
    if constraint.kind == "steady state":
        return "the model does not come to rest here"
    value = nearest.value(constraint.name)[0]
    margin = nearest.value(constraint.name, toward=1.0)[0] - value
    within = f" within {' and '.join(map(str, earlier))}" if earlier else ""
    with_margin = f", and needs a margin of {margin:.2g}" if margin and not constraint.is_target else ""
    return f"{constraint} is out of reach{within}: the nearest is {value:.4g}{with_margin}"
