"""Choosing among families by their free run on validation blocks."""

import importlib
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
from hcci.identify.dynamic.metrics import free_run_errors, geometric_mean, rms

log = logging.getLogger(__name__)

FAMILIES = {
    "arx": "linear.arx",
    "subspace": "linear.subspace",
    "svr": "svr.family",
    "neural": "neural.search",
    "paper": "svr.family",
}
"""The module that holds each family's `search_<name>`. It is imported only when that family is fitted."""
AUTO = ("arx", "subspace", "svr", "neural")
TIE = 1.01
"""Of the models within this factor of the best validation error, the cheapest is chosen."""


@dataclass(frozen=True)
class Entry:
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
    family: str
    fitted: Fitted
    ranking: Sequence[Entry]
    validation_errors: Floats
    """Scaled, from before the validation rows were fitted."""


def hold_out(records: Sequence[Record], warmup: int, blocks: int) -> tuple[list[Record], list[Record]]:
    """Training and validation records. The last fifth of each of `blocks` equal parts is for validation."""
    usable = [np.isfinite(one.outputs).any(axis=1) & (np.arange(len(one)) >= warmup) for one in records]
    total, seen = sum(int(rows.sum()) for rows in usable), 0
    training, validation = [], []
    for record, rows in zip(records, usable, strict=True):
        count = seen + np.cumsum(rows) - rows
        held = (count * 5 * blocks // total % 5 == 4) & (np.arange(len(record)) >= warmup)
        training.append(Record(record.inputs, np.where(held[:, None], np.nan, record.outputs)))
        validation += [record[block.start - warmup : block.stop] for block in stretches(held)]
        seen += int(rows.sum())
    return training, validation


def choose(task: Task, model: str) -> FamilyChoice:
    """Fit the family called `model`, or all of them for `auto`, and retrain the winner on all rows."""
    candidates: dict[str, Candidate] = {}
    misses: dict[str, Floats] = {}
    ranking = []
    for name in AUTO if model == "auto" else [model]:
        search: Family = getattr(
            importlib.import_module(f"hcci.identify.dynamic.{FAMILIES[name]}"), f"search_{name}"
        )
        try:
            form = (candidate := search(task)).form
        except InputError as error:
            ranking.append(Entry(name, str(error)))
            continue
        candidates[name], misses[name] = candidate, free_run_errors(form, task.validation, task.warmup)
        sizes = abs(misses[name]) / np.array([signal.gain for signal in task.outputs], float)
        rmse, mae = tuple(rms(sizes).tolist()), tuple((rms(np.sqrt(sizes)) ** 2).tolist())
        diverges = np.isinf(rmse).any() or task.diverges(form)
        problem = f"The {name} model's free run diverges. Try another --model." if diverges else ""
        speed = _microseconds_per_step(form, task.records[0].inputs[0], len(rmse))
        ranking.append(Entry(name, problem, rmse, mae, form.size, form.operations[0], speed))
    ranking.sort(key=lambda entry: entry.loss)
    if ranking[0].problem:
        raise InputError(ranking[0].problem)
    tied = [entry for entry in ranking if entry.loss <= TIE * ranking[0].loss]
    name = min(tied, key=lambda entry: entry.multiply_adds or 0).family
    fitted = candidates[name].finish()
    if task.diverges(fitted.form):
        log.info("Retrained on the validation rows too, the model diverged. The one from before is kept.")
        fitted = replace(fitted, form=candidates[name].form)
    return FamilyChoice(name, fitted, ranking, misses[name])


def _microseconds_per_step(form: Form, inputs: Floats, outputs: int, steps: int = 500) -> float:
    arguments = form.start[None], np.tile(inputs, (1, steps, 1)), np.empty((1, 0, outputs))
    start = time.perf_counter()
    form.run(*arguments)
    return 1e6 * (time.perf_counter() - start) / steps
