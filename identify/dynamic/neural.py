"""The neural state-space family: many starts race on the simulation error, and the best few are averaged."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np

from hcci.identify.arrays import Floats
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.records import DIVERGED, overall, rms, some_blocks
from hcci.identify.dynamic.sensitivities import Rows, simulate
from hcci.identify.dynamic.starts import random_start
from hcci.identify.dynamic.state_space import StateSpace, average
from hcci.identify.dynamic.subspace import realize
from hcci.identify.dynamic.training import Descent, descend, with_observer, T
from hcci.identify.errors import InputError
from hcci.identify.parallel import run_jobs

LAYOUTS = (
    (0, (0.0, 0.0, 0.6, 0.9, 0.99)),
    (2, ()),
    (2, (0.0, 0.7, 0.98)),
    (0, (0.0, 0.8, 0.98)),
    (4, (0.98,)),
    (0, (0.3, 0.6, 0.8, 0.9, 0.98)),
)
"""The starts take turns at these: how many states come from the subspace model, and the poles of more."""
MAX_MULTIPLY_ADDS, MAX_UNITS = 1500, 60
"""Of the whole average in one step, which keeps it cheap enough for an engine controller."""
FIRST_ROWS, SEARCH_ROWS = 8000, 50_000


def search_neural(task: Task) -> Candidate:
    """Three rounds with ever fewer starts and more steps. Small data gets more of both, as they cost little."""
    first, training = (
        Rows.of(some_blocks(task.training, rows, 4), task.warmup) for rows in (FIRST_ROWS, SEARCH_ROWS)
    )
    effort = float(np.clip(np.sqrt(20_000 / len(training.inputs)), 1, 4))
    everything = Rows.of(task.records, task.warmup)
    held_out = np.where(np.isnan(Rows.of(task.training, task.warmup).targets), everything.targets, np.nan)

    def misses(member: StateSpace) -> Floats:
        outputs = simulate(member, everything)
        return held_out - np.where(abs(outputs) < DIVERGED, outputs, np.inf)

    field = _starts(task, first, round(6 * effort), np.isfinite(training.targets).sum())
    for number, (rows, steps, places) in enumerate([(first, 15, 4), (training, 40, 4)], 1):
        race = partial(descend, rows=rows, steps=round(T("ST", 1) * steps * np.sqrt(effort)))
        field = run_jobs(race, field, f"Neural state space, round {number}", task.progress)
        if T("V", 0):
            print(
                [
                    (
                        at.member.hidden.shape[1],
                        len(at.member.start),
                        round(1000 * overall(rms(misses(at.member))), 2),
                    )
                    for at in field
                ]
            )
        field.sort(key=lambda at: overall(rms(misses(at.member))))
        field = field[: 2 * round(places * effort / 2)]
    field = [at for at in field if not task.diverges(at.member)]
    if not field:
        raise InputError("Every start of the neural model diverges in a free run. Try another --model.")
    team = [field[index] for index in _team([at.member for at in field], [misses(at.member) for at in field])]

    def finish() -> Fitted:
        retrain = partial(descend, rows=everything, steps=round(8 * effort))
        final = run_jobs(retrain, team, "Neural state space, all rows", task.progress)
        form = average([with_observer(at.member, task.records, task.warmup) for at in final])
        members, units, _ = form.hidden.shape
        return Fitted(form, {"members": members, "states": form.initial.shape[1], "units": units})

    return Candidate(average([with_observer(at.member, task.training, task.warmup) for at in team]), finish)


def _starts(task: Task, rows: Rows, count: int, values: int) -> list[Descent]:
    linear = realize(task.training, 10) or realize(task.training, 3)
    nu, ny = rows.inputs.shape[1], rows.targets.shape[1]
    random = np.random.default_rng(task.seed)
    starts = []
    for known, poles in islice(cycle(LAYOUTS), count):
        poles += (0.5,) * min(max(ny - 2, 0), 6)
        if known > len(linear):
            known, poles = 0, (*np.linspace(0.3, 0.9, known), *poles)
        nx = known + len(poles)
        affordable = (MAX_MULTIPLY_ADDS // 3 - (nx + ny) * (nx + nu + 1)) // (2 * nx + nu + ny + 1)
        units = max(min(round(np.sqrt(values) / T("UD", 7)), MAX_UNITS // 3, max(affordable, 10)), 2)
        starts.append(random_start(linear[known - 1] if known else None, poles, units, rows, random))
    return starts


def _team(members: Sequence[StateSpace], misses: Sequence[Floats]) -> list[int]:
    """The most of the best members that fit the budget and whose average is about as good as any."""
    losses = []
    for size in range(1, len(members) + 1):
        multiply_adds, units = average(members[:size]).operations
        if size == 1 or (multiply_adds <= MAX_MULTIPLY_ADDS and units <= MAX_UNITS):
            losses.append(overall(rms(np.mean(misses[:size], axis=0))))
    # A wider average is the safer bet on new data, even where the validation blocks cannot show it.
    return list(
        range(max(size for size, loss in enumerate(losses, 1) if loss <= T("TOL", 1.02) * min(losses)))
    )
