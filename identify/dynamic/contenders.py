"""One family's search and retraining, for all outputs together or for each apart."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.parallel import run_jobs
from hcci.base.progress import silent
from hcci.identify.dynamic.family import Candidate, Family, Fitted, Task
from hcci.identify.dynamic.metrics import free_run_errors, rms
from hcci.identify.dynamic.neural.observer import with_safe_observer
from hcci.identify.dynamic.state_space import StateSpace

log = logging.getLogger(__name__)

MAX_SHARED_OUTPUTS = 2
"""With more outputs than this, each gets a state-space model of its own."""
MAX_RETRAINING_LOSS = 1.5
"""A retraining has gone wrong if it multiplies an output's error on its own rows by more than this."""


@dataclass(frozen=True, eq=False)
class Contender:
    """One family's candidate for some of the outputs."""

    family: str
    columns: tuple[int, ...]
    task: Task
    candidate: Candidate
    errors: Floats
    """Of its free run, on all rows after each record's warm-up."""


def find_contenders(family: str, search: Family, task: Task, *, apart: bool) -> list[Contender | str]:
    """For each group of outputs, the family's candidate, or why it has none."""
    ny = len(task.outputs)
    if not apart or ny <= MAX_SHARED_OUTPUTS:
        return [_contender(family, search, task, tuple(range(ny)))]
    shared = replace(task, effort=MAX_SHARED_OUTPUTS / ny, max_cost=task.max_cost / ny, progress=silent)
    job = partial(_contender, family, search, shared)
    return run_jobs(job, [(j,) for j in range(ny)], f"{family}: each output", task.progress)


def retrain(contenders: Sequence[Contender], task: Task) -> dict[Contender, Fitted]:
    """Each one fitted to all rows."""
    apart = [one for one in contenders if len(one.columns) < len(task.outputs)]
    fitted = {one: _retrained(one) for one in contenders if one not in apart}
    if apart:
        fitted.update(
            zip(apart, run_jobs(_retrained, apart, "Each output: all rows", task.progress), strict=True)
        )
    return fitted


def _contender(family: str, search: Family, task: Task, columns: tuple[int, ...]) -> Contender | str:
    task = task.for_outputs(columns)
    try:
        candidate = search(task)
    except InputError as error:
        return str(error)
    errors = free_run_errors(candidate.form, task.records, task.warmup)
    if np.isinf(errors).any() or task.diverges(candidate.form):
        return f"The {family} model's free run diverges. Try another --model."
    return Contender(family, columns, task, candidate, errors)


def _retrained(contender: Contender) -> Fitted:
    task, fitted = contender.task, contender.candidate.refit()
    errors = free_run_errors(fitted.form, task.records, task.warmup)
    if task.diverges(fitted.form) or (rms(errors) > MAX_RETRAINING_LOSS * rms(contender.errors)).any():
        log.info("Retrained on the validation rows too, the model got worse. The one from before is kept.")
        fitted = replace(fitted, form=contender.candidate.form)
    if isinstance(fitted.form, StateSpace):
        return replace(fitted, form=with_safe_observer(fitted.form, task.records, task.warmup))
    return fitted
