"""What a calibration found, in plain words."""

from collections import Counter

import pandas as pd

from hcci.base.pages.verdict import Grade, Verdict
from hcci.base.wording import counted
from hcci.identify.calibration.binding import SEPARATOR
from hcci.identify.calibration.calibration import Calibration
from hcci.identify.calibration.parameters import FEASIBLE
from hcci.identify.calibration.problem import BINDING, STATUS, Problem, limit_constraints

MAX_LISTED_LIMITS = 3


def verdict(result: Calibration) -> Verdict:
    """Whether the settings can be used and what limits them, and then what was sought and not found."""
    problem = result.problem
    grade, lines = _grade(result)
    found, *details = _cells(result) if problem.goals.grid else _setting(result)
    lines += [found, _binding(result)]
    details.insert(0, _goals(problem))
    if result.front is not None:
        scope = " over all cells" if problem.goals.grid else ""
        details.append(
            f"The Pareto front has {len(result.front):,} points{scope}. The chosen setting is the one "
            "nearest to the best of every objective."
        )
    if result.smoothing:
        costs = [
            f"{cost['mean']:.2g}{_unit(problem, name)} of {name} on average ({cost['worst']:.2g} at worst)"
            for name, cost in result.smoothing["cost"].items()
        ]
        details.append(
            f"Smoothing costs {', and '.join(costs)}. Every cell was checked again, and "
            f"{result.smoothing['cells_moved_back']:,} were moved back within the limits."
        )
    return Verdict(grade, lines, details)


def _grade(result: Calibration) -> tuple[Grade, list[str]]:
    """With a line that gives the reasons, and one that says what the settings can be used for."""
    problem = result.problem
    if problem.poor_outputs:
        reason = f"Bad: the model of {', '.join(problem.poor_outputs)} is poor, so the optimum may be chance."
        return "bad", [reason, "Do not rely on these settings, or on their limits."]
    doubts = []
    if len(result.feasible) < len(result.settings):
        doubts.append("some cells have no setting")
    if problem.goals.whole_range:
        doubts.append("--whole-range allows settings where there is no data")
    use = "The settings can be tried on the engine. Prove them with sequence.csv before you rely on them."
    if doubts:
        return "doubtful", [f"Doubtful: {', and '.join(doubts)}.", use]
    return "good", ["Good: every limit is kept, within the data.", use]


def _binding(result: Calibration) -> str:
    counts = Counter(limit for text in result.feasible[BINDING] if text for limit in text.split(SEPARATOR))
    if not counts:
        return "No limit binds."
    parts = [
        f"{limit} in {counted(count, 'cell')}" if result.tables else limit
        for limit, count in counts.most_common(MAX_LISTED_LIMITS)
    ]
    if len(counts) > MAX_LISTED_LIMITS:
        parts.append(f"and {len(counts) - MAX_LISTED_LIMITS} more")
    return f"What binds: {'; '.join(parts)}."


def _goals(problem: Problem) -> str:
    goals = problem.goals
    text = f"The goal was the {goals.aims}"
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


def _cells(result: Calibration) -> list[str]:
    grid = result.problem.goals.grid
    text = f"{len(result.feasible):,} of {len(result.settings):,} cells of {' × '.join(grid)} have a setting."
    failed = result.settings.loc[result.closest.index]
    if failed.empty:
        return [text]
    empty = "The other cells are empty in the CSV tables."
    if len(result.unsafe_cells):
        return [f"{text} So no DCM or CDFX file was written.", empty, describe_unsafe_cells(result)]
    return [
        f"{text} In the others, the DCM and CDFX files keep every limit and miss the target.",
        f"{empty} {_first_cell(result, failed)}",
        f"closest.csv has the settings that those files hold there, where {FEASIBLE} is 0.",
    ]


def describe_unsafe_cells(result: Calibration) -> str:
    """Why there are no DCM and CDFX files, and what to do about it."""
    unsafe = result.unsafe_cells
    return (
        f"DCM and CDFX files need a setting that keeps the limits in every cell, and {len(unsafe):,} of "
        f"{len(result.settings):,} have none. {_first_cell(result, unsafe)} To get these files, narrow the "
        "grid, relax a limit, or measure there."
    )


def _first_cell(result: Calibration, cells: pd.DataFrame) -> str:
    where = ", ".join(f"{name} = {cells[name].iloc[0]:g}" for name in result.problem.goals.grid)
    return f"The first, at {where}: {cells[STATUS].iloc[0]}."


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
