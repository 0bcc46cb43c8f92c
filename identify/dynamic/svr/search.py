"""The two searches for each output's order, C, gamma and ν: the paper's exhaustive one, and a staged one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from hcci.base.errors import InputError
from hcci.base.parallel import run_jobs
from hcci.identify.dataset.records import Record, lagged_regressors, sample_blocks
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.metrics import free_run_errors, geometric_mean, rms
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.trials import (
    Examples,
    SvrGrid,
    SvrSetting,
    SvrTrial,
    TrialRunner,
    by_output,
    knee,
)

_DECADES = (0.01, 0.1, 1.0, 10.0, 100.0)
PAPER_GRID = SvrGrid((1, 2, 3, 4, 5), _DECADES, _DECADES, tuple(tenths / 10 for tenths in range(1, 10)))
PAPER_ROWS = 3000
"""The rows for the paper's whole grid. Its best settings, `PAPER_SHORTLIST` an output, go on to all rows."""
PAPER_SHORTLIST = 4
STAGED_GRID = SvrGrid(
    (1, 2, 3, 5), _DECADES[1:], (0.003, 0.01, 0.03, 0.1, 0.3, 1.0), (0.1, 0.2, 0.3, 0.5, 0.7)
)
COARSE_GRID = SvrGrid((1, 2, 4), (1.0, 10.0, 100.0), (0.01, 0.1, 1.0), (0.1, 0.3, 0.5))
"""For a short log where families compete: the others are done in a moment."""
STAGES = ((2000, 12), (6000, 3), (18_000, 2))
"""After the whole grid on a few rows: each stage's rows, and the most settings it takes over per output."""

_SCREENING_ROWS = 500
_VALIDATION_ROWS = 6000
_STEPS_PER_ROW = 25
_MIN_ROWS = 20
_PAPER_KNEE_MARGIN = 0.05  # of the one-step MSE
_KNEE_MARGIN = 0.005  # of the RMSE


@dataclass(frozen=True)
class SvrSearch:
    """What a search tried and chose."""

    by_free_run: bool
    """Else by the one-step error."""
    grid: Sequence[SvrTrial]
    """Every order, C and gamma, on the same rows."""
    shortlists: Sequence[SvrTrial]
    """The settings that went on to more rows."""
    curves: Sequence[SvrTrial]
    """Each output's best setting at every ν."""
    chosen: Sequence[SvrTrial]
    """One for each output."""

    @property
    def trials(self) -> list[SvrTrial]:
        return [*self.grid, *self.shortlists, *self.curves]


def exhaustive_search(task: Task, grid: SvrGrid = PAPER_GRID) -> SvrSearch:
    """Every setting by its one-step error; then, on all training rows, the best few, and ν at the knee."""
    grid, training, validation = _examples(task, grid)
    runner = TrialRunner(
        training.first(PAPER_ROWS), validation.first(PAPER_ROWS), _STEPS_PER_ROW, keep_support=False
    )
    trials = runner.run(grid.settings(len(task.outputs)), "SVR: the paper's grid", task.progress)
    runner = TrialRunner(training, validation, _STEPS_PER_ROW)
    settings = [
        setting for ranked in by_output(trials) for setting in _shortlist(ranked, PAPER_SHORTLIST, grid)
    ]
    settings = [setting._replace(nu=grid.screening_nu) for setting in settings]
    shortlists = runner.run(settings, f"SVR: {len(training):,} rows", task.progress)
    settings = [ranked[0].setting._replace(nu=nu) for ranked in by_output(shortlists) for nu in grid.nus]
    curves = runner.run(settings, "SVR: the knee of ν", task.progress)
    chosen = [
        knee(curve, [trial.validation_mse for trial in curve], _PAPER_KNEE_MARGIN)
        for curve in by_output(curves)
    ]
    return SvrSearch(False, trials, shortlists, curves, chosen)


def staged_search(task: Task, grid: SvrGrid = STAGED_GRID, *, by_free_run: bool = True) -> SvrSearch:
    """The whole grid on a few rows, ever fewer settings on ever more rows, and last the knee of ν."""
    grid, training, validation = _examples(task, grid)
    screening = replace(grid, nus=(grid.screening_nu,))
    runner = TrialRunner(
        training.first(_SCREENING_ROWS), validation.first(2 * _SCREENING_ROWS), _STEPS_PER_ROW
    )
    trials = runner.run(screening.settings(len(task.outputs)), "SVR: screening the grid", task.progress)
    ranking = [_interleave_orders(ranked) for ranked in by_output(trials)]
    shortlists: list[SvrTrial] = []
    for rows, max_kept in STAGES:
        runner = TrialRunner(training.first(rows), validation.first(_VALIDATION_ROWS), _STEPS_PER_ROW)
        kept = min(max_kept, max(len(grid.orders), len(trials) // len(ranking) // 6))
        settings = [setting for ranked in ranking for setting in _shortlist(ranked, kept, grid)]
        tried = runner.run(settings, f"SVR: {len(runner.training):,} rows", task.progress)
        ranking = list(by_output(tried))
        for j, ranked in enumerate(ranking):
            losses = _losses(task, ranked, [best for best, *_ in ranking], by_free_run)
            ranking[j] = _sorted_by(ranked, losses)
        shortlists += tried
        if rows >= len(training):
            break
    chosen = [best for best, *_ in ranking]
    settings = [best.setting._replace(nu=nu) for best in chosen for nu in grid.nus]
    curves = runner.run(settings, "SVR: the knee of ν", task.progress)
    for j, curve in enumerate(by_output(curves)):
        chosen[j] = knee(curve, _losses(task, curve, chosen, by_free_run), _KNEE_MARGIN)
    return SvrSearch(by_free_run, trials, shortlists, curves, chosen)


def _examples(task: Task, grid: SvrGrid) -> tuple[SvrGrid, Examples, Examples]:
    """The grid without orders that gaps leave too few rows for, and the rows that all its settings share."""
    half_the_rows = len(lagged_regressors(task.training, grid.orders[0])[1]) // 2
    for count in range(len(grid.orders), 0, -1):
        training = Examples.of(task.training, grid.orders[count - 1], task.seed)
        validation = Examples.of(task.validation, grid.orders[count - 1], task.seed)
        if len(training) >= max(half_the_rows, _MIN_ROWS) and len(validation) >= _MIN_ROWS // 4:
            return replace(grid, orders=grid.orders[:count]), training, validation
    raise InputError(
        f"An SVR learns from rows that have every output, as has the row before. There are {len(training)} "
        f"for training and {len(validation)} for validation: too few. Give more rows, or another --model."
    )


def _interleave_orders(ranked: Sequence[SvrTrial]) -> list[SvrTrial]:
    """The best of each order, then the second best of each, and so on.

    One-step errors on a few rows are a poor guide to the order that runs free best.
    """
    orders = [trial.setting.order for trial in ranked]
    rank_in_order = [orders[:index].count(order) for index, order in enumerate(orders)]
    return _sorted_by(ranked, rank_in_order)


def _sorted_by(trials: Sequence[SvrTrial], keys: Sequence[float]) -> list[SvrTrial]:
    return [trials[index] for index in sorted(range(len(trials)), key=keys.__getitem__)]


def _shortlist(ranked: Sequence[SvrTrial], kept: int, grid: SvrGrid) -> list[SvrSetting]:
    """The best settings, and the winner's neighbors of higher C and gamma, which more rows may favor."""
    settings = list(dict.fromkeys(trial.setting._replace(nu=ranked[0].setting.nu) for trial in ranked))
    best = settings[0]
    higher_c = [best._replace(C=C) for C in grid.Cs if C > best.C]
    higher_gamma = [best._replace(gamma=gamma) for gamma in grid.gammas if gamma > best.gamma]
    return settings[:kept] + higher_c[:1] + higher_gamma[:1]


def _losses(
    task: Task, alternatives: Sequence[SvrTrial], others: Sequence[SvrTrial], by_free_run: bool
) -> list[float]:
    """The validation error of each alternative for one output, run with the other outputs' machines."""
    if not by_free_run:
        return [alternative.validation_mse**0.5 for alternative in alternatives]
    inputs = task.records[0].inputs.shape[1]
    output = alternatives[0].setting.output
    before = [trial.machine for trial in others[:output]]
    after = [trial.machine for trial in others[output + 1 :]]
    forms = [KernelNarx(inputs, (*before, alternative.machine, *after)) for alternative in alternatives]
    records = sample_blocks(task.validation, _VALIDATION_ROWS, blocks=12)
    return run_jobs(partial(_free_run_loss, records, task.warmup), forms)


def _free_run_loss(records: Sequence[Record], warmup: int, form: KernelNarx) -> float:
    return geometric_mean(rms(free_run_errors(form, records, warmup)))
