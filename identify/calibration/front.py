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

GENERATIONS = 30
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
    weights = np.eye(len(goals.objectives)) + TIE_BREAK
    ends = np.array([search.best(partial(_weighted_sum, row)) for row in weights])
    algorithm = NSGA2(
        goals.front_points,
        sampling=np.vstack([ends, search.candidates]),
        survival=RankAndCrowding(crowding_func="pcd" if len(ends) == 2 else "mnn"),
    )
    evolved = minimize(_CellProblem(cell), algorithm, ("n_gen", GENERATIONS), seed=goals.seed)
    population = np.vstack([ends, evolved.pop.get("X")])
    screened = cell.evaluate(population)
    corners = cell.evaluate(ends).costs()
    spans = np.maximum(np.ptp(corners, axis=0), 1e-3)
    # Between two ends the points can be spaced evenly. A front of more objectives bulges past its corners.
    evenly = np.linspace(corners[0], corners[1], goals.front_points)[1:-1]
    members = list(ends)
    for reference in evenly if len(ends) == 2 else screened.costs():
        costs = partial(_achievement, reference, spans, weights)
        nearest = population[costs(screened).max(axis=1).argmin()]
        # From an end of the front SLSQP can stall, where a gradient is zero.
        for start in (nearest, (nearest + ends.mean(axis=0)) / 2):
            found = slsqp_minimax(cell, start, costs, cell.constraints)
            if found is not None and np.abs(found - members).max(axis=1).min() > MIN_SPACING:
                members.append(found)
                break
    return _non_dominated(cell, np.array(members))


def _weighted_sum(weights: Floats, evaluation: MapEvaluation) -> Floats:
    return evaluation.costs() @ weights[:, None]


def _achievement(reference: Floats, spans: Floats, weights: Floats, evaluation: MapEvaluation) -> Floats:
    """The terms of Wierzbicki's achievement function, whose minimum is the front's point by `reference`."""
    return np.asarray((evaluation.costs() - reference) / spans @ weights)


def _non_dominated(cell: TableCell, z: Floats) -> Floats:
    # Rounded, so that where the objectives do not conflict the front is one point.
    costs, distinct = np.unique(cell.evaluate(z).costs().round(4), axis=0, return_index=True)
    return np.asarray(z[distinct[np.sort(NonDominatedSorting().do(costs, only_non_dominated_front=True))]])


def compromise(costs: Floats) -> int:
    """The point of a front nearest to the best of every objective, each scaled by its spread on the front."""
    return int(np.linalg.norm((costs - costs.min(axis=0)) / ranges(costs), axis=1).argmin())
