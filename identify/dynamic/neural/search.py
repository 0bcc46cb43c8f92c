"""The neural state-space family: train many starts on the simulation error, and average the best few.

- Starts: eight layouts of 2 to 7 states, from the subspace model or from filters with time constants of up to
  100 cycles. Short logs get only the small ones. All take a few steps on 8,000 rows, and the best six go on
  with up to 50,000.
- Errors: each output's is a slow drift plus scatter, both estimated as the fit goes. Rows count less where
  the scatter is wide, and outliers count in proportion. Where that biases the fit or validates worse, as with
  real spikes, all errors count squared. The mean error is then set to zero.
- Weights: each group has a Gaussian prior, whose width follows MacKay's evidence rule.
- Stability: a penalty keeps the linear part's poles off the unit circle, unless the system integrates. A
  member is kicked out of its state 64 times, and dropped if a difference lasts, unless that drops them all.
  One that strays from the others on shifted inputs is dropped too.
- Observer: fitted last, with the initial state, to warm-ups and one-step predictions. Its gain is cut unless
  it is stable, also with outputs missing, and predicts no training output worse than a free run.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.parallel import run_jobs
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.linear.subspace import realize
from hcci.identify.dynamic.metrics import column_mean, free_run_errors, geometric_mean, rms, rms_uncertainty
from hcci.identify.dynamic.neural.initialization import random_start
from hcci.identify.dynamic.neural.jacobian import StackedRecords, simulate
from hcci.identify.dynamic.neural.levenberg_marquardt import TrainingState, levenberg_marquardt
from hcci.identify.dynamic.neural.multistability import is_multistable
from hcci.identify.dynamic.neural.observer import fit_observer, spread_blocks
from hcci.identify.dynamic.stability import strays
from hcci.identify.dynamic.state_space import StateSpace, average

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

LAYOUTS = (
    (0, (0.0, 0.0, 0.6, 0.9, 0.99)),
    (2, ()),
    (0, (0.0, 0.0, 0.5, 0.7, 0.8, 0.9, 0.99)),
    (0, (0.0, 0.8, 0.98)),
    (3, ()),
    (0, (0.0, 0.3, 0.6, 0.8, 0.9, 0.98)),
    (0, (0.9, 0.97)),
    (5, (0.98,)),
)
"""The starts take turns at these: how many states come from the subspace model, and the poles of the rest."""
MAX_MULTIPLY_ADDS = 1500
MAX_UNITS = 60
"""The budget for one step of the whole average, which keeps it cheap enough for an engine controller."""
MEMBERS = 4
"""This many of the largest layout fit in that budget. Of smaller ones, twice as many may."""
FIRST_ROWS = 8000
SEARCH_ROWS = 50_000
"""The most rows of the first round, and of the second."""
FINAL_ROW_STEPS = 3_000_000
"""Rows times steps times members, in the retraining on all rows."""
MAX_REPEATS, REPEAT_GAIN = 3, 1.01
"""The second round goes on while its best validation error falls by this factor."""
SQUARED_LOSS_GAIN = 1.01
"""The plain squared error replaces the robust loss if it lowers the validation error by this factor."""
BIASED_TOLERANCE = 1.05
"""If the robust fit is biased, the squared error replaces it unless it validates this much worse."""
ENSEMBLE_TOLERANCE = 1.03
"""An average of more members is the safer bet on new data, even if it validates this much worse, and by one
standard error more."""

Starts = Sequence[TrainingState]


def search_neural(task: Task) -> Candidate:
    """Rounds with ever fewer starts on ever more rows. The smallest problems get more starts."""
    first_rows = StackedRecords.of(spread_blocks(task.training, FIRST_ROWS), task.warmup)
    training = StackedRecords.of(spread_blocks(task.training, SEARCH_ROWS), task.warmup)
    values = int(np.isfinite(training.targets).sum())
    effort = float(np.clip(2000 / (values * training.inputs.shape[1]), 1, 2) * np.sqrt(task.effort))
    all_rows = StackedRecords.of(task.records, task.warmup)
    all_training = StackedRecords.of(task.training, task.warmup)
    rounds: dict[str, list[tuple[int, float, bool]]] = {}

    def train(starts: Starts, rows: StackedRecords, steps: int, stage: str) -> Starts:
        job = partial(levenberg_marquardt, rows=rows, steps=round(steps * np.sqrt(effort)))
        return run_jobs(job, starts, f"Neural state space: {stage}", task.progress)

    def train_while_gaining(starts: Starts, steps: int, stage: str) -> Starts:
        """The last third of the steps is repeated while it pays, unless many outputs share the time."""
        repeats = int(MAX_REPEATS * task.effort)
        if not repeats:
            return train(starts, training, steps, stage)
        starts = train(starts, training, steps - steps // 3, stage)
        for _ in range(repeats):
            before = min(map(loss, starts))
            starts = train(starts, training, steps // 3, stage)
            if before < REPEAT_GAIN * min(map(loss, starts)):
                break
        return starts

    def multistable(starts: Starts) -> list[bool]:
        return run_jobs(partial(is_multistable, records=task.records), [start.member for start in starts])

    def rank(starts: Starts, stage: str) -> Starts:
        """The best first, without the multistable ones. If all are so, the system may be, and all stay."""
        losses = [loss(start) for start in starts]
        flags = multistable(starts)
        sizes = [len(start.member.start) for start in starts]
        rounds[stage] = list(zip(sizes, losses, flags, strict=True))
        return [starts[k] for k in np.argsort(losses, kind="stable") if all(flags) or not flags[k]]

    def loss(start: TrainingState) -> float:
        return geometric_mean(rms(task.validation_errors(start.member)))

    starts = _random_starts(task, first_rows, max(round(len(LAYOUTS) * effort), 4), values)
    starts = rank(train(starts, first_rows, 15, "all starts"), "all starts")
    # Rows just after a step are rare, so that a long log gains from more steps than a short one.
    steps = int(np.clip(np.sqrt(values * task.effort) / 5, 20, 36))
    starts = train_while_gaining(starts[: max(round(6 * effort), 3)], steps, "the best starts")
    starts = rank(starts, "the best starts")
    starts = [start for start in starts if not task.diverges(start.member)]
    if not starts:
        raise InputError("Every start of the neural model diverges in a free run. Try another --model.")
    finalists = max(round(MEMBERS * effort), 3)
    # The robust loss learns more from noisy rows, but it discounts spikes that are real.
    squared = [replace(start, robust=False) for start in starts[:finalists]]
    best = train(squared[:1], training, 6, "squared errors")
    biased = _is_biased(training.targets - simulate(starts[0].member, training))
    if loss(best[0]) < (BIASED_TOLERANCE if biased else 1 / SQUARED_LOSS_GAIN) * loss(starts[0]):
        starts = [*best, *train(squared[1:], training, 6, "squared errors")]
    if len(all_training.inputs) > 1.5 * len(training.inputs):
        starts = rank(train(starts[:finalists], all_training, 6, "all training rows"), "all training rows")
    starts = list(compress(starts, ~strays([start.member for start in starts], task.records))) or starts
    members = [start.member for start in starts]
    size = _ensemble_size(members, [task.validation_errors(member) for member in members], task.max_cost)
    ensemble = starts[:size]

    def refit() -> Fitted:
        steps = int(np.clip(task.effort * FINAL_ROW_STEPS / len(all_rows.inputs) / len(ensemble), 4, 9))
        retrained = train(ensemble, all_rows, steps, "all rows")
        flags = multistable(retrained)
        if all(multistable(ensemble)):
            flags = [False] * len(flags)
        kept = [old if flagged else new for old, new, flagged in zip(ensemble, retrained, flags, strict=True)]
        form = _average_with_observers(kept, task.records, task.warmup)
        structure = {"members": size, "states": form.initial.shape[1], "units": form.hidden.shape[1]}
        return Fitted(form, structure, sections)

    def sections() -> list["Section"]:
        from hcci.identify.dynamic.neural.report import tuning_section  # plotly is slow to import

        return [tuning_section(rounds, len(ensemble), [signal.name for signal in task.outputs])]

    return Candidate(_average_with_observers(ensemble, task.training, task.warmup), refit)


def _random_starts(task: Task, rows: StackedRecords, count: int, values: int) -> Starts:
    linear = realize(task.training, 10) or realize(task.training, 3)
    nu, ny = rows.inputs.shape[1], rows.targets.shape[1]
    # A short log cannot settle many states, and its validation blocks are too short to show that.
    max_states = max(np.cbrt(values) / 2.5, 3)
    layouts = [(order, poles) for order, poles in LAYOUTS if order + len(poles) <= max_states]
    nx = max(order + len(poles) for order, poles in layouts)
    affordable = _affordable_units(MAX_MULTIPLY_ADDS // MEMBERS, nx, nu, ny)
    units = max(min(round(np.sqrt(values) / 7), MAX_UNITS // MEMBERS, max(affordable, 10)), 4)
    most_units = {
        (n, poles): _affordable_units(task.max_cost, n + len(poles), nu, ny) for n, poles in layouts
    }
    layouts = [layout for layout in layouts if most_units[layout] >= 2]
    if not layouts:
        raise InputError(
            f"A neural model needs more than {task.max_cost:,.0f} multiply-adds. Raise --max-cost."
        )
    random = np.random.default_rng(task.seed)
    starts = []
    for order, poles in islice(cycle(layouts), count):
        own_units = min(units, most_units[order, poles])
        if order > len(linear):
            order, poles = 0, (*np.linspace(0.3, 0.9, order), *poles)
        linear_model = linear[order - 1] if order else None
        starts.append(random_start(linear_model, poles, own_units, rows, random))
    return starts


def _is_biased(errors: Floats, blocks: int = 30) -> bool:
    """Whether an output's mean error is beyond chance, and more than a tenth of its RMSE."""
    means = np.array([column_mean(block) for block in np.array_split(errors, blocks)])
    mean = column_mean(errors)
    standard_error = rms(means - mean) / np.sqrt(blocks)
    return bool((abs(mean) > np.maximum(3 * standard_error, 0.1 * rms(errors))).any())


def _affordable_units(multiply_adds: float, nx: int, nu: int, ny: int) -> int:
    """The most units that one member can have at that cost."""
    return int(min((multiply_adds - (nx + ny) * (nx + nu + 1)) / (2 * nx + nu + ny + 1), MAX_UNITS))


def _ensemble_size(members: Sequence[StateSpace], errors: Sequence[Floats], max_cost: float) -> int:
    """The most of the best members that fit the budget and whose average is about as good as any."""
    losses = []
    for size in range(1, min(len(members), 2 * MEMBERS) + 1):
        multiply_adds, units = average(members[:size]).operations
        if size == 1 or (multiply_adds <= min(MAX_MULTIPLY_ADDS, max_cost) and units <= MAX_UNITS):
            losses.append(geometric_mean(rms(np.mean(errors[:size], axis=0))))
    tolerance = ENSEMBLE_TOLERANCE + np.mean([rms_uncertainty(column) for column in errors[0].T])
    return max(size for size, loss in enumerate(losses, 1) if loss <= tolerance * min(losses))


def _average_with_observers(ensemble: Starts, records: Sequence[Record], warmup: int) -> StateSpace:
    """The members' mean, with each output's constant term moved so that its mean error is zero."""
    observe = partial(fit_observer, records=records, warmup=warmup)
    form = average(run_jobs(observe, [start.member for start in ensemble]))
    bias = np.nan_to_num(column_mean(free_run_errors(form, records, warmup)), posinf=0, neginf=0)
    weights = form.weights.copy()
    weights[:, -len(bias) :, form.hidden.shape[2] - 1] += bias
    return replace(form, weights=weights)
