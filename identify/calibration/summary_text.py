"""What a calibration found, in plain words."""

from hcci.identify.calibration.optimize import Calibration
from hcci.identify.calibration.problem import STATUS, Problem, limit_constraints


def verdict(result: Calibration) -> list[str]:
    """What was sought, what was found, and what was not."""
    problem = result.problem
    lines = [_goals(problem)]
    if result.front is not None:
        scope = " over all cells" if problem.goals.grid else ""
        lines.append(
            f"The Pareto front has {len(result.front):,} points{scope}. The chosen setting is the one "
            "nearest to the best of every objective."
        )
    lines += [_cells(result)] if problem.goals.grid else _setting(result)
    if result.smoothing:
        costs = [
            f"{cost['mean']:.2g}{_unit(problem, name)} of {name} on average ({cost['worst']:.2g} at worst)"
            for name, cost in result.smoothing["cost"].items()
        ]
        lines.append(
            f"Smoothing costs {', and '.join(costs)}. Every cell was checked again, and "
            f"{result.smoothing['cells_pulled_back']:,} were pulled back within the limits."
        )
    return lines


def _goals(problem: Problem) -> str:
    goals = problem.goals
    aims = [f"least {name}" for name in goals.minimize] + [f"most {name}" for name in goals.maximize]
    text = f"The {' and '.join(aims)}"
    if goals.at:
        text += " at " + ", ".join(f"{name} = {value:g}" for name, value in goals.at.items())
    text += ", within the data" if problem.data_region else ", within the inputs' measured ranges"
    if problem.envelope:
        text += " and the envelope"
    limits = [str(bound) for name, limit in goals.limits.items() for bound in limit_constraints(name, limit)]
    limits += dict.fromkeys(problem.command_limits.rules)
    text += f", with {' and '.join(limits)}." if limits else "."
    if goals.limits.keys() & problem.maps.keys():
        text += f" Limits on outputs hold by {goals.margin:g} standard errors of the map."
    return text


def _cells(result: Calibration) -> str:
    grid = result.problem.goals.grid
    text = f"{len(result.feasible):,} of {len(result.settings):,} cells of {' × '.join(grid)} have a setting."
    failed = result.settings.drop(result.feasible.index)
    if len(failed):
        where = ", ".join(f"{name} = {failed[name].iloc[0]:g}" for name in grid)
        text += f" The others are left empty. The first, at {where}: {failed[STATUS].iloc[0]}."
    return text


def _setting(result: Calibration) -> list[str]:
    problem, row = result.problem, result.feasible.iloc[0]
    chosen = [f"{name} to {row[name]:.5g}{_unit(problem, name)}" for name in problem.free_inputs]
    expected = [
        f"{name} {row[f'{name}_predicted']:.4g} ± {row[f'{name}_deviation']:.2g}{_unit(problem, name)}"
        for name in problem.maps
    ]
    return [f"Set {', '.join(chosen)}.", f"The map expects {', '.join(expected)}."]


def _unit(problem: Problem, name: str) -> str:
    """With its leading space, if there is one."""
    return f" {problem.signals[name].unit}".rstrip()
