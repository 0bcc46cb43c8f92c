"""The Pareto front of a cell: NSGA-II spreads points along it, and a descent puts each exactly on it."""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem as GeneticProblem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.optimize import minimize
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from hcci.base.arrays import Floats
from hcci.identify.calibration.problem import Cell, Trials
from hcci.identify.calibration.search import SettingSearch, descend

GENERATIONS = 30
TARGET_BAND = 0.01  # of a range: a population cannot hit a target exactly, the descents after it can
SAME = 1e-3  # of a range: settings that differ by less
TIE_BREAK = 1e-3  # on the other objectives, so that no end of the front is only weakly optimal


class _Genetic(GeneticProblem):  # type: ignore[misc]
    def __init__(self, cell: Cell, width: int) -> None:
        super().__init__(
            n_var=width, n_obj=len(cell.problem.goals.objectives), n_ieq_constr=2, xl=0.0, xu=1.0
        )
        self.cell = cell

    def _evaluate(self, z: Floats, out: dict[str, Floats], *arguments: Any, **keywords: Any) -> None:
        trials, rules = self.cell.trials(z), self.cell.rules
        off_target = trials.breach([rule for rule in rules if rule.kind == "target"]) - TARGET_BAND
        out["F"] = trials.costs()
        out["G"] = np.column_stack(
            [trials.breach([rule for rule in rules if rule.kind != "target"]), off_target]
        )


def pareto_front(search: SettingSearch) -> Floats:
    """Settings that none beats in every objective, ordered by the first. Raises `Infeasible`."""
    cell, goals = search.cell, search.cell.problem.goals
    weights = np.eye(len(goals.objectives)) + TIE_BREAK
    ends = np.array([search.best(lambda trials, w=w: trials.costs() @ w[:, None]) for w in weights])  # type: ignore[misc]
    algorithm = NSGA2(
        goals.front_points,
        sampling=np.vstack([ends, search.candidates]),
        survival=RankAndCrowding(crowding_func="pcd" if len(ends) == 2 else "mnn"),
    )
    found = minimize(_Genetic(cell, ends.shape[1]), algorithm, ("n_gen", GENERATIONS), seed=goals.seed)
    corners, population = cell.trials(ends).costs(), np.vstack([ends, found.pop.get("X")])
    spans, members, screened = np.maximum(np.ptp(corners, axis=0), 1e-3), [*ends], cell.trials(population)
    # Between two ends the points can be spaced evenly. A front of more objectives bulges past its corners.
    evenly = np.linspace(corners[0], corners[1], goals.front_points)[1:-1]
    references = evenly if len(ends) == 2 else screened.costs()
    for reference in references:

        def losses(trials: Trials, reference: Floats = reference) -> Floats:
            return np.asarray((trials.costs() - reference) / spans @ weights)

        nearest = population[losses(screened).max(axis=1).argmin()]
        # A descent from an end of the front can stall there, where a slope is zero.
        for start in (nearest, (nearest + ends.mean(axis=0)) / 2):
            end = descend(cell, start, losses, cell.rules)
            if end is not None and np.abs(end - members).max(axis=1).min() > SAME:
                members.append(end)
                break
    z = np.array(members)
    # Rounded, so that where the objectives do not conflict the front is one point.
    costs, distinct = np.unique(cell.trials(z).costs().round(4), axis=0, return_index=True)
    return np.asarray(z[distinct[np.sort(NonDominatedSorting().do(costs, only_non_dominated_front=True))]])


def compromise(costs: Floats) -> int:
    """The point of a front nearest to the best of every objective, each scaled by its spread on the front."""
    spans = np.ptp(costs, axis=0)
    return int(np.linalg.norm((costs - costs.min(axis=0)) / np.where(spans > 0, spans, 1.0), axis=1).argmin())
