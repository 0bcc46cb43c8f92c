"""The Pareto front of a cell: NSGA-II spreads points along it, and SLSQP puts each exactly on it."""

from functools import partial
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem as GeneticProblem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.optimize import minimize
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from hcci.base.arrays import Floats
from hcci.identify.calibration.problem import MapEvaluation, TableCell, equalities, inequalities
from hcci.identify.calibration.search import SettingSearch, slsqp_minimax
from hcci.identify.data_hull import ranges

GENERATIONS = 3, 10  # the second search is only for a front with gaps, which may hide a branch
MAX_MISSING_SHARE = 0.2  # of the points that were asked for; with more missing, the front has gaps
TARGET_BAND = 0.01  # of a range: a population cannot hit a target exactly, SLSQP after it can
MIN_SPACING = 1e-3  # of a range: settings that differ by less are one point of the front
TIE_BREAK = 1e-3  # the weight of the other objectives, so that no end of the front is only weakly optimal


class _CellProblem(GeneticProblem):  # type: ignore[misc]
    def __init__(self, cell: TableCell) -> None:
        unknowns, objectives = len(cell.problem.free_inputs), len(cell.problem.goals.objectives)
        super().__init__(n_var=unknowns, n_obj=objectives, n_ieq_constr=2, xl=0.0, xu=1.0)
        self.cell = cell

    def _evaluate(self, z: Floats, out: dict[str, Floats], *arguments: Any, **keywords: Any) -> None:
        evaluation = self.cell.evaluate(z)
        past_limits = evaluation.worst_violation(inequalities(self.cell.constraints))
        off_target = evaluation.worst_violation(equalities(self.cell.constraints)) - TARGET_BAND
        out["F"] = evaluation.costs()
        out["G"] = np.column_stack([past_limits, off_target])


def pareto_front(search: SettingSearch) -> Floats:
    """Settings that none beats in every objective, ordered by the first. Raises `Infeasible`."""
    cell, goals = search.cell, search.cell.problem.goals
    front = _Front(search)
    population = search.candidates
    missing = list(range(goals.front_points))
    for generations in GENERATIONS:
        population = _evolve(cell, np.vstack([front.members, population]), generations)
        front.add_starts(population)
        # Between two ends the points can be spaced evenly. Other fronts bulge past their corners.
        if len(goals.objectives) == 2:
            references = np.linspace(front.corners[0], front.corners[1], goals.front_points)[1:-1]
        else:
            references = cell.evaluate(population).costs()
        missing = [k for k in missing if k < len(references) and not front.add_point(references[k])]
        if len(missing) <= MAX_MISSING_SHARE * goals.front_points:
            break
    return _non_dominated(cell, np.array(front.members))


def _evolve(cell: TableCell, population: Floats, generations: int) -> Floats:
    goals = cell.problem.goals
    survival = RankAndCrowding(crowding_func="pcd" if len(goals.objectives) == 2 else "mnn")
    algorithm = NSGA2(goals.front_points, sampling=population, survival=survival, eliminate_duplicates=False)
    evolved = minimize(_CellProblem(cell), algorithm, ("n_gen", generations), seed=goals.seed)
    return np.asarray(evolved.pop.get("X"))


class _Front:
    """The settings that have been found on a front, starting with each objective's own optimum."""

    def __init__(self, search: SettingSearch) -> None:
        self._cell = search.cell
        self._weights = np.eye(len(search.cell.problem.goals.objectives)) + TIE_BREAK
        ends = np.array([search.best(partial(_weighted_sum, row)) for row in self._weights])
        self.members = list(ends)
        self.corners = self._cell.evaluate(ends).costs()
        self._middle = ends.mean(axis=0)
        self._spans = np.maximum(np.ptp(self.corners, axis=0), 1e-3)
        self._starts, self._start_costs = ends, self.corners
        self._failed_starts: set[int] = set()
        self._gap_edges: set[tuple[int, int]] = set()

    def add_starts(self, z: Floats) -> None:
        """Keep those rows of `z` that are about feasible, for later searches to start from."""
        evaluation = self._cell.evaluate(z)
        usable = evaluation.worst_violation(self._cell.constraints) <= TARGET_BAND
        self._starts = np.vstack([self._starts, z[usable]])
        self._start_costs = np.vstack([self._start_costs, evaluation.costs()[usable]])

    def add_point(self, reference: Floats) -> bool:
        """Seek the front's point by the costs `reference`. False if no new one is found."""
        cell = self._cell

        def achievement(costs: Floats) -> Floats:
            """The terms of Wierzbicki's achievement function, whose minimum is that point."""
            return np.asarray((costs - reference) / self._spans @ self._weights)

        terms = achievement(self._start_costs)
        nearest = int(terms.max(axis=1).argmin())
        # A gap's edge is the local minimum of one term, and so of every reference for which that term leads.
        edge = nearest, int(terms[nearest].argmax())
        if edge in self._gap_edges:
            return False
        starts = [self._starts[nearest]]
        if nearest not in self._failed_starts:
            # At an end of the front a gradient is zero, and SLSQP can stall there.
            starts.append((starts[0] + self._middle) / 2)
        for start in starts:
            found = slsqp_minimax(
                cell, start, lambda at: achievement(at.costs()), cell.constraints, rough=True
            )
            if found is not None and self._is_new(found):
                extrapolated = (2 * found - self.members[-1]).clip(0, 1)  # often next to the following point
                self.add_starts(np.array([found, extrapolated]))
                self.members.append(found)
                return True
        self._failed_starts.add(nearest)
        if not self._is_new(starts[0]):
            self._gap_edges.add(edge)
        return False

    def _is_new(self, z: Floats) -> bool:
        return bool(np.abs(z - self.members).max(axis=1).min() > MIN_SPACING)


def _weighted_sum(weights: Floats, evaluation: MapEvaluation) -> Floats:
    return evaluation.costs() @ weights[:, None]


def _non_dominated(cell: TableCell, z: Floats) -> Floats:
    # Rounded, so that where the objectives do not conflict the front is one point.
    costs, distinct = np.unique(cell.evaluate(z).costs().round(4), axis=0, return_index=True)
    return np.asarray(z[distinct[np.sort(NonDominatedSorting().do(costs, only_non_dominated_front=True))]])


def compromise(costs: Floats) -> int:
    """The point of a front nearest to the best of every objective, each scaled by its spread on the front."""
    return int(np.linalg.norm((costs - costs.min(axis=0)) / ranges(costs), axis=1).argmin())
