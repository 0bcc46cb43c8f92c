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
from hcci.identify.dynamic.svr.trials import Examples, Fitter, SvrGrid, SvrSetting, SvrTrial, by_output, knee

_DECADES = (0.01, 0.1, 1.0, 10.0, 100.0)
PAPER_GRID = SvrGrid((1, 2, 3, 4, 5), _DECADES, _DECADES, tuple(tenths / 10 for tenths in range(1, 10)))
PAPER_ROWS = 3000
"""The rows for the paper's whole grid. Its best cells, `PAPER_SHORTLIST` an output, go on to all rows."""
PAPER_SHORTLIST = 4
STAGED_GRID = SvrGrid(
    (1, 2, 3, 5), _DECADES[1:], (0.003, 0.01, 0.03, 0.1, 0.3, 1.0), (0.1, 0.2, 0.3, 0.5, 0.7)
)
COARSE_GRID = SvrGrid((1, 2, 4), (1.0, 10.0, 100.0), (0.01, 0.1, 1.0), (0.1, 0.3, 0.5))
"""For a short log where families compete: the others are done in a moment."""
STAGES = ((2000, 12), (6000, 3), (18_000, 2))
"""After the whole grid on a few rows: each stage's rows, and the most cells it takes over per output."""

_SCREENING_ROWS = 500
_VALIDATION_ROWS = 6000
_STEPS_PER_ROW = 25
_LEAST_ROWS = 20


@dataclass(frozen=True)
class SvrSearch:
    """What a search tried and chose."""

    by_free_run: bool
    """Else by the one-step error."""
    grid: Sequence[SvrTrial]
    """Every order, C and gamma, on the same rows."""
    shortlists: Sequence[SvrTrial]
    """The cells that went on to more rows."""
    curves: Sequence[SvrTrial]
    """Each output's best cell at every ν."""
    chosen: Sequence[SvrTrial]
    """One for each output."""

    @property
    def trials(self) -> list[SvrTrial]:
        return [*self.grid, *self.shortlists, *self.curves]


def exhaustive_search(task: Task, grid: SvrGrid = PAPER_GRID) -> SvrSearch:
    """Every cell by its one-step error; then, on all training rows, the best few, and ν at the knee."""
    grid, training, validation = _examples(task, grid)
    fitter = Fitter(
        training.first(PAPER_ROWS), validation.first(PAPER_ROWS), _STEPS_PER_ROW, keep_support=False
    )
    trials = fitter.try_cells(grid.cells(len(task.outputs)), "SVR: the paper's grid", task.progress)
    fitter = Fitter(training, validation, _STEPS_PER_ROW)
    cells = [cell for ranked in by_output(trials) for cell in _promising(ranked, PAPER_SHORTLIST, grid)]
    cells = [cell._replace(nu=grid.usual_nu) for cell in cells]
    shortlists = fitter.try_cells(cells, f"SVR: {len(training):,} rows", task.progress)
    cells = [ranked[0].cell._replace(nu=nu) for ranked in by_output(shortlists) for nu in grid.nus]
    curves = fitter.try_cells(cells, "SVR: the knee of ν", task.progress)
    chosen = [knee(curve, [trial.validation_mse for trial in curve], 0.05) for curve in by_output(curves)]
    return SvrSearch(False, trials, shortlists, curves, chosen)


def staged_search(task: Task, grid: SvrGrid = STAGED_GRID, *, by_free_run: bool = True) -> SvrSearch:
    """The whole grid on a few rows, ever fewer cells on ever more rows, and last the knee of ν."""
    grid, training, validation = _examples(task, grid)
    screening = replace(grid, nus=(grid.usual_nu,))
    fitter = Fitter(training.first(_SCREENING_ROWS), validation.first(2 * _SCREENING_ROWS), _STEPS_PER_ROW)
    trials = fitter.try_cells(screening.cells(len(task.outputs)), "SVR: screening the grid", task.progress)
    ranking = [_taking_turns(ranked) for ranked in by_output(trials)]
    shortlists: list[SvrTrial] = []
    for rows, most in STAGES[: 2 if task.brief else None]:
        fitter = Fitter(training.first(rows), validation.first(_VALIDATION_ROWS), _STEPS_PER_ROW)
        kept = min(most, max(len(grid.orders), len(trials) // len(ranking) // 6))
        cells = [cell for ranked in ranking for cell in _promising(ranked, kept, grid)]
        tried = fitter.try_cells(cells, f"SVR: {len(fitter.training):,} rows", task.progress)
        ranking = list(by_output(tried))
        for j, ranked in enumerate(ranking):
            losses = _losses(task, ranked, [best for best, *_ in ranking], by_free_run)
            ranking[j] = [ranked[index] for index in sorted(range(len(ranked)), key=losses.__getitem__)]
        shortlists += tried
        if rows >= len(training):
            break
    chosen = [best for best, *_ in ranking]
    cells = [best.cell._replace(nu=nu) for best in chosen for nu in grid.nus]
    curves = fitter.try_cells(cells, "SVR: the knee of ν", task.progress)
    for j, curve in enumerate(by_output(curves)):
        chosen[j] = knee(curve, _losses(task, curve, chosen, by_free_run), 0.005)
    return SvrSearch(by_free_run, trials, shortlists, curves, chosen)


def _examples(task: Task, grid: SvrGrid) -> tuple[SvrGrid, Examples, Examples]:
    """The grid without orders that gaps leave too few rows for, and the rows that all its cells share."""
    plenty = len(lagged_regressors(task.training, grid.orders[0])[1]) // 2
    for count in range(len(grid.orders), 0, -1):
        training = Examples.of(task.training, grid.orders[count - 1], task.seed)
        validation = Examples.of(task.validation, grid.orders[count - 1], task.seed)
        if len(training) >= max(plenty, _LEAST_ROWS) and len(validation) >= _LEAST_ROWS // 4:
            return replace(grid, orders=grid.orders[:count]), training, validation
    raise InputError(
        f"An SVR learns from rows that have every output, as has the row before. There are {len(training)} "
        f"for training and {len(validation)} for validation: too few. Give more rows, or another --model."
    )


def _taking_turns(ranked: Sequence[SvrTrial]) -> list[SvrTrial]:
    """The best of each order, then the second best of each, and so on.

    One-step errors on a few rows are a poor guide to the order that runs free best.
    """
    orders = [trial.cell.order for trial in ranked]
    return [
        ranked[index] for index in sorted(range(len(ranked)), key=lambda at: orders[:at].count(orders[at]))
    ]


def _promising(ranked: Sequence[SvrTrial], kept: int, grid: SvrGrid) -> list[SvrSetting]:
    """The best cells, and the winner's neighbors of higher C and gamma, which more rows may favor."""
    cells = list(dict.fromkeys(trial.cell._replace(nu=ranked[0].cell.nu) for trial in ranked))
    best = cells[0]
    higher_c = [best._replace(C=C) for C in grid.Cs if C > best.C]
    higher_gamma = [best._replace(gamma=gamma) for gamma in grid.gammas if gamma > best.gamma]
    return cells[:kept] + higher_c[:1] + higher_gamma[:1]


def _losses(
    task: Task, rivals: Sequence[SvrTrial], team: Sequence[SvrTrial], by_free_run: bool
) -> list[float]:
    """The validation error with each of one output's rivals in its place in a team of all outputs."""
    if not by_free_run:
        return [rival.validation_mse**0.5 for rival in rivals]
    inputs, output = task.records[0].inputs.shape[1], rivals[0].cell.output
    before, after = (
        [trial.machine for trial in team[:output]],
        [trial.machine for trial in team[output + 1 :]],
    )
    forms = [KernelNarx(inputs, (*before, rival.machine, *after)) for rival in rivals]
    records = sample_blocks(task.validation, _VALIDATION_ROWS, blocks=12)
    return run_jobs(partial(_free_run_loss, records, task.warmup), forms)


def _free_run_loss(records: Sequence[Record], warmup: int, form: KernelNarx) -> float:
    return geometric_mean(rms(free_run_errors(form, records, warmup)))
