"""The SVR NARX families: `svr`, chosen by its free run, and `paper`, chosen as published."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import joblib

from hcci.base.parallel import run_jobs
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.search import (
    COARSE_GRID,
    STAGED_GRID,
    SvrSearch,
    exhaustive_search,
    staged_search,
)
from hcci.identify.dynamic.svr.solver import Solution, Solver
from hcci.identify.dynamic.svr.trials import Examples, SvrSetting

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

_FINAL_STEPS_PER_ROW = 200


def search_svr(task: Task) -> Candidate:
    """The staged search, which chooses by the free-run validation error."""
    return _candidate(task, staged_search(task, COARSE_GRID if task.short_search else STAGED_GRID))


def search_paper(task: Task) -> Candidate:
    """The search of Janakiraman, Sterniak and Assanis (2012)."""
    return _candidate(task, exhaustive_search(task))


def _candidate(task: Task, search: SvrSearch) -> Candidate:
    form = KernelNarx(task.records[0].inputs.shape[1], tuple(trial.machine for trial in search.chosen))
    return Candidate(form, partial(_retrain, task, search))


def _retrain(task: Task, search: SvrSearch) -> Fitted:
    """The chosen settings, fitted to the training and validation rows together."""
    settings = [trial.setting for trial in search.chosen]
    examples = Examples.of(task.records, max(setting.order for setting in settings), task.seed)
    threads = max(1, joblib.cpu_count() // len(settings))
    solutions = run_jobs(partial(_solve, examples, threads), settings, "SVR: retraining", task.progress)
    facts = {
        "chosen_by": "free run" if search.by_free_run else "one step",
        "fits": len(search.trials),
        "capped_fits": sum(trial.capped for trial in search.trials),
        "grid_rows": search.grid[0].rows,
        "rows": len(examples),
        "machines": [
            {
                **setting._asdict(),
                "output": signal.name,
                "support_vectors": len(solution.support),
                "sparseness": len(solution.support) / len(examples),
                "scaled_training_mse": solution.mse,
                "capped": not solution.converged,
            }
            for signal, setting, solution in zip(task.outputs, settings, solutions, strict=True)
        ],
    }
    form = KernelNarx(examples.inputs, tuple(solution.machine for solution in solutions))
    return Fitted(form, facts, partial(_sections, search, facts))


def _solve(examples: Examples, threads: int, setting: SvrSetting) -> Solution:
    solver = Solver(*examples.for_setting(setting), setting.C, setting.gamma, threads=threads)
    return solver.solve(setting.nu, _FINAL_STEPS_PER_ROW * len(examples))


def _sections(search: SvrSearch, facts: Mapping[str, Any]) -> Sequence["Section"]:
    from hcci.identify.dynamic.svr.report import tuning_section  # plotly is slow to import

    return [tuning_section(search, facts)]
