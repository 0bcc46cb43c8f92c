"""Choosing among families by their free run on validation blocks."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.dataset.records import Record, stretches
from hcci.identify.dynamic.family import Candidate, Family, Fitted, Task
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.linear.arx import search_arx
from hcci.identify.dynamic.linear.subspace import search_subspace
from hcci.identify.dynamic.metrics import column_mean, free_run_errors, geometric_mean, rms
from hcci.identify.dynamic.neural.search import search_neural
from hcci.identify.dynamic.svr.family import search_paper, search_svr

log = logging.getLogger(__name__)

FAMILIES: dict[str, Family] = {
    "arx": search_arx,
    "subspace": search_subspace,
    "svr": search_svr,
    "neural": search_neural,
    "paper": search_paper,
}
AUTO = ("arx", "subspace", "svr", "neural")
TIE_FACTOR = 1.01
"""Of the models within this factor of the best validation error, the cheapest is chosen."""


@dataclass(frozen=True)
class RankingEntry:
    """A family's line in the ranking."""

    family: str
    problem: str = ""
    """Why it cannot be chosen, if so."""
    rmse: tuple[float, ...] = ()
    """Of the free run on the validation blocks, in each output's unit."""
    mae: tuple[float, ...] = ()
    """Its mean absolute error. This ranks, since a few bad readings can decide the RMSE of a few blocks."""
    size: int | None = None
    multiply_adds: int | None = None
    microseconds_per_step: float | None = None

    @property
    def loss(self) -> float:
        return np.inf if self.problem else geometric_mean(np.array(self.mae))


@dataclass(frozen=True)
class FamilyChoice:
    """The chosen family, its final fit, and the ranking of all that were tried.

    Attributes:
        family: Its name.
        fitted: Its form after retraining on the validation rows too, with facts about its structure.
        ranking: Each family's validation errors and cost, the best first.
        validation_errors: Its scaled free-run errors [rows, ny], from before that retraining.
    """

    family: str
    fitted: Fitted
    ranking: Sequence[RankingEntry]
    validation_errors: Floats


def hold_out(records: Sequence[Record], warmup: int, blocks: int) -> tuple[list[Record], list[Record]]:
    """Training and validation records. The last fifth of each of `blocks` equal parts is for validation."""
    after_warmup = [np.arange(len(record)) >= warmup for record in records]
    usable = [
        np.isfinite(record.outputs).any(axis=1) & late
        for record, late in zip(records, after_warmup, strict=True)
    ]
    total = sum(int(rows.sum()) for rows in usable)
    training, validation = [], []
    offset = 0
    for record, rows, late in zip(records, usable, after_warmup, strict=True):
        usable_before = offset + np.cumsum(rows) - rows
        fifth = usable_before * 5 * blocks // total % 5
        held_out = (fifth == 4) & late
        training.append(Record(record.inputs, np.where(held_out[:, None], np.nan, record.outputs)))
        validation += [record[block.start - warmup : block.stop] for block in stretches(held_out)]
        offset += int(rows.sum())
    return training, validation


def choose_family(task: Task, model: str) -> FamilyChoice:
    """Fit the family called `model`, or all of them for `auto`, and retrain the winner on all rows."""
    candidates: dict[str, Candidate] = {}
    validation_errors: dict[str, Floats] = {}
    ranking = []
    for name in AUTO if model == "auto" else [model]:
        try:
            candidates[name] = FAMILIES[name](task)
        except InputError as error:
            ranking.append(RankingEntry(name, str(error)))
            continue
        validation_errors[name] = free_run_errors(candidates[name].form, task.validation, task.warmup)
        ranking.append(_ranking_entry(task, name, candidates[name].form, validation_errors[name]))
    ranking.sort(key=lambda entry: entry.loss)
    if ranking[0].problem:
        raise InputError(ranking[0].problem)
    tied = [entry for entry in ranking if entry.loss <= TIE_FACTOR * ranking[0].loss]
    winner = min(tied, key=lambda entry: entry.multiply_adds or 0).family
    fitted = candidates[winner].refit()
    if task.diverges(fitted.form):
        log.info("Retrained on the validation rows too, the model diverged. The one from before is kept.")
        fitted = replace(fitted, form=candidates[winner].form)
    return FamilyChoice(winner, fitted, ranking, validation_errors[winner])


def _ranking_entry(task: Task, family: str, form: Form, scaled_errors: Floats) -> RankingEntry:
    errors = abs(scaled_errors) / np.array([signal.gain for signal in task.outputs], float)
    rmse = rms(errors)
    diverges = np.isinf(rmse).any() or task.diverges(form)
    return RankingEntry(
        family,
        problem=f"The {family} model's free run diverges. Try another --model." if diverges else "",
        rmse=tuple(rmse.tolist()),
        mae=tuple(column_mean(errors).tolist()),
        size=form.size,
        multiply_adds=form.operations[0],
        microseconds_per_step=_microseconds_per_step(form, task),
    )


def _microseconds_per_step(form: Form, task: Task, steps: int = 500) -> float:
    inputs = np.tile(task.records[0].inputs[0], (1, steps, 1))
    start = time.perf_counter()
    form.run(form.start[None], inputs, np.empty((1, 0, len(task.outputs))))
    return 1e6 * (time.perf_counter() - start) / steps
