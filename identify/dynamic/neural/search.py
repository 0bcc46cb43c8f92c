"""The neural state-space family: many starts race on the simulation error, and the best few are averaged."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.parallel import run_jobs
from hcci.identify.dataset.records import Record, some_blocks
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.linear.subspace import realize
from hcci.identify.dynamic.metrics import DIVERGED, geometric_mean, rms
from hcci.identify.dynamic.neural.initialization import random_start
from hcci.identify.dynamic.neural.jacobian import Rows, simulate
from hcci.identify.dynamic.neural.levenberg_marquardt import Descent, descend, with_observer
from hcci.identify.dynamic.neural.multistability import latches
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
"""The starts take turns at these: how many states come from the subspace model, and the poles of more."""
MAX_MULTIPLY_ADDS, MAX_UNITS = 1500, 60
"""Of the whole average in one step, which keeps it cheap enough for an engine controller."""
MEMBERS = 4
"""That budget is cut so that this many of the largest layout fit in it."""
FIRST_ROWS, SEARCH_ROWS = 8000, 50_000
WIDER = 1.03
"""An average of more members is the safer bet on new data, even if it validates this much worse."""


def search_neural(task: Task) -> Candidate:
    """Two rounds, the second with fewer starts on more rows. The smallest problems get more starts."""
    first, training = (
        Rows.of(some_blocks(task.training, rows, 4), task.warmup) for rows in (FIRST_ROWS, SEARCH_ROWS)
    )
    values = int(np.isfinite(training.targets).sum())
    effort = float(np.clip(2000 / (values * training.inputs.shape[1]), 1, 3))
    everything = Rows.of(task.records, task.warmup)
    held_out = np.where(np.isnan(Rows.of(task.training, task.warmup).targets), everything.targets, np.nan)

    def misses(at: Descent) -> Floats:
        outputs = simulate(at.member, everything)
        return held_out - np.where(abs(outputs) < DIVERGED, outputs, np.inf)

    def race(field: Sequence[Descent], rows: Rows, steps: int, stage: str) -> list[Descent]:
        job = partial(descend, rows=rows, steps=round(steps * np.sqrt(effort)))
        return run_jobs(job, field, f"Neural state space: {stage}", task.progress)

    def latching(field: Sequence[Descent]) -> list[bool]:
        return run_jobs(partial(latches, records=task.records), [at.member for at in field])

    def heat(field: Sequence[Descent], rows: Rows, steps: int, stage: str) -> list[Descent]:
        """A race's field in order, without those that latch. But if all do, so may the system."""
        field = race(field, rows, steps, stage)
        losses, caught = [geometric_mean(rms(misses(at))) for at in field], latching(field)
        rounds[stage] = list(zip((len(at.member.start) for at in field), losses, caught, strict=True))
        return [field[k] for k in np.argsort(losses, kind="stable") if all(caught) or not caught[k]]

    rounds: dict[str, list[tuple[int, float, bool]]] = {}
    field = heat(_starts(task, first, round(len(LAYOUTS) * effort), values), first, 20, "all starts")
    # Rows just after a step are rare, so that a long log goes on teaching for more steps than a short one.
    steps = int(np.clip(np.sqrt(values) / 3.5, 25, 55))
    field = heat(field[: round(6 * effort)], training, steps, "the best starts")
    field = [at for at in field if not task.diverges(at.member)]
    if not field:
        raise InputError("Every start of the neural model diverges in a free run. Try another --model.")
    team = field[: _team_size([at.member for at in field], [misses(at) for at in field])]

    def finish() -> Fitted:
        retrained = race(team, everything, 12, "all rows")
        pairs = zip(team, retrained, latching(retrained), strict=True)
        form = _observed([old if caught else new for old, new, caught in pairs], task.records, task.warmup)
        members, units, _ = form.hidden.shape
        return Fitted(form, {"members": members, "states": form.initial.shape[1], "units": units}, sections)

    def sections() -> list["Section"]:
        from hcci.identify.dynamic.neural.report import tuning_section  # plotly is slow to import

        return [tuning_section(rounds, len(team))]

    return Candidate(_observed(team, task.training, task.warmup), finish)


def _starts(task: Task, rows: Rows, count: int, values: int) -> list[Descent]:
    linear = realize(task.training, 10) or realize(task.training, 3)
    nu, ny = rows.inputs.shape[1], rows.targets.shape[1]
    more = (0.5,) * min(max(ny - 2, 0), 6)
    # A short log cannot settle many states, and its validation blocks are too short to show that.
    layouts = [
        (known, poles) for known, poles in LAYOUTS if known + len(poles) <= max(np.cbrt(values) / 2.5, 3)
    ]
    nx = max(known + len(poles) for known, poles in layouts) + len(more)
    affordable = (MAX_MULTIPLY_ADDS // MEMBERS - (nx + ny) * (nx + nu + 1)) // (2 * nx + nu + ny + 1)
    units = max(min(round(np.sqrt(values) / 7), MAX_UNITS // MEMBERS, max(affordable, 10)), 4)
    random = np.random.default_rng(task.seed)
    starts = []
    for known, poles in islice(cycle(layouts), count):
        if known > len(linear):
            known, poles = 0, (*np.linspace(0.3, 0.9, known), *poles)
        starts.append(random_start(linear[known - 1] if known else None, poles + more, units, rows, random))
    return starts


def _team_size(members: Sequence[StateSpace], misses: Sequence[Floats]) -> int:
    """The most of the best members that fit the budget and whose average is about as good as any."""
    losses = []
    for size in range(1, len(members) + 1):
        multiply_adds, units = average(members[:size]).operations
        if size == 1 or (multiply_adds <= MAX_MULTIPLY_ADDS and units <= MAX_UNITS):
            losses.append(geometric_mean(rms(np.mean(misses[:size], axis=0))))
    return max(size for size, loss in enumerate(losses, 1) if loss <= WIDER * min(losses))


def _observed(team: Sequence[Descent], records: Sequence[Record], warmup: int) -> StateSpace:
    observe = partial(with_observer, records=records, warmup=warmup)
    return average(run_jobs(observe, [at.member for at in team]))
