"""Choosing each output's families, by their free run on validation blocks."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.pages.notebook import Summarized
from hcci.data.cycles import stretches
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.bank.form import FilterBank
from hcci.identify.dynamic.bank.search import search_mlp, search_trees
from hcci.identify.dynamic.blending import blend_weights
from hcci.identify.dynamic.combination import Part
from hcci.identify.dynamic.contenders import Contender, find_contenders, retrain
from hcci.identify.dynamic.family import Family, Fitted, Task
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.linear.arx import search_arx
from hcci.identify.dynamic.linear.subspace import search_subspace
from hcci.identify.dynamic.metrics import column_mean, geometric_mean, rms
from hcci.identify.dynamic.neural.search import search_neural
from hcci.identify.dynamic.settings import SMOOTH_MODELS
from hcci.identify.dynamic.svr.family import search_paper, search_svr

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

FAMILIES: dict[str, Family] = {
    "arx": search_arx,
    "subspace": search_subspace,
    "svr": search_svr,
    "neural": search_neural,
    "trees": search_trees,
    "mlp": search_mlp,
    "paper": search_paper,
}
COMBINED = "combined"
"""The name of a model that is made of several families."""
SHORT_LOG_ROWS = 2000
"""`auto` tries the SVR on a log with fewer rows, and the filter-bank families on the others."""


@dataclass(frozen=True)
class RankingEntry:
    """A family's line in the ranking."""

    family: str
    problem: str = ""
    """Why it cannot be chosen for some output, if so."""
    rmse: tuple[float, ...] = ()
    """Of the free run on the validation blocks, in each output's unit."""
    mae: tuple[float, ...] = ()
    """Its mean absolute error."""
    size: int | None = None
    multiply_adds: int | None = None
    microseconds_per_step: float | None = None

    @property
    def loss(self) -> float:
        return np.inf if self.problem else geometric_mean(np.array(self.rmse))


@dataclass(frozen=True, repr=False)
class FamilyChoice(Summarized):
    """The chosen families, their final fit, and the ranking of all that were tried.

    Attributes:
        family: The name of the one family, or "combined".
        shares: For each output, its families with their weights.
        fitted: The form after retraining on the validation rows too, with facts about its structure.
        ranking: Each family's validation errors and cost, the best first.
        validation_errors: The scaled free-run errors [rows, ny] from before that retraining, on the rows
            after each record's warm-up. They are NaN but on the validation rows.
    """

    family: str
    shares: Sequence[Mapping[str, float]]
    fitted: Fitted
    ranking: Sequence[RankingEntry]
    validation_errors: Floats

    def _overview(self) -> tuple[str, pd.DataFrame]:
        rows = {
            entry.family: {f"RMSE of output {j}": error for j, error in enumerate(entry.rmse)}
            | {"multiply-adds": entry.multiply_adds}
            for entry in self.ranking
        }
        return f"Chosen: {self.family}. On validation rows:", pd.DataFrame.from_dict(rows, orient="index")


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


def choose_families(
    task: Task, model: str, assemble: Callable[[Sequence[Part]], Form], *, smooth: bool
) -> FamilyChoice:
    """Fit the family called `model`, or several for `auto`, and retrain those that are chosen on all rows.

    `assemble` makes one form of the chosen parts. With `smooth`, `auto` tries state-space families only.
    """
    trained_on = task.trained_on
    contenders, ranking = [], []
    for family in _auto_families(task, smooth) if model == "auto" else [model]:
        found, problem = _search(task, family, apart=model in ("auto", "neural"))
        contenders += found
        ranking.append(_ranking_entry(task, family, found, problem, trained_on))
    ranking.sort(key=lambda entry: entry.loss)
    fitted: dict[Contender, Fitted] = {}
    while True:
        if len({j for one in contenders for j in one.columns}) < len(task.outputs):
            raise InputError(next(filter(None, (entry.problem for entry in ranking)), _too_costly(task)))
        shares = _shares(contenders, trained_on)
        chosen = {one: row for one, row in zip(contenders, shares, strict=True) if row.any()}
        fitted |= retrain([one for one in chosen if one not in fitted], task)
        form = assemble([_part(fitted[one].form, one.columns, row) for one, row in chosen.items()])
        if form.operations[0] <= task.max_cost:
            break
        contenders.remove(max(chosen, key=lambda one: fitted[one].form.operations[0]))

    errors = np.zeros(trained_on.shape)
    for one, row in chosen.items():
        errors[:, one.columns] += one.errors * row[list(one.columns)]
    families = {one.family for one in chosen}
    return FamilyChoice(
        family=families.pop() if len(families) == 1 else COMBINED,
        shares=[
            {one.family: float(row[j]) for one, row in chosen.items() if row[j]}
            for j in range(len(task.outputs))
        ],
        fitted=_described(form, {one: fitted[one] for one in chosen}),
        ranking=ranking,
        validation_errors=np.where(trained_on, np.nan, errors),
    )


def _auto_families(task: Task, smooth: bool) -> list[str]:
    if smooth:
        return list(SMOOTH_MODELS)
    rows = sum(np.isfinite(record.outputs).any(axis=1).sum() for record in task.records)
    return [*SMOOTH_MODELS, *(["svr"] if rows < SHORT_LOG_ROWS else ["trees", "mlp"])]


def _search(task: Task, family: str, *, apart: bool) -> tuple[list[Contender], str]:
    """A family's sound candidates, and what was wrong with one that was not."""
    found = find_contenders(family, FAMILIES[family], task, apart=apart and family in SMOOTH_MODELS)
    sound = [one for one in found if isinstance(one, Contender)]
    affordable = [one for one in sound if one.candidate.form.operations[0] <= task.max_cost]
    problem = next((one for one in found if isinstance(one, str)), "")
    return affordable, _too_costly(task) if len(affordable) < len(sound) else problem


def _too_costly(task: Task) -> str:
    return f"The model needs more than {task.max_cost:,.0f} multiply-adds a step. Raise --max-cost."


def _shares(contenders: Sequence[Contender], trained_on: Mask) -> Floats:
    """[contender, output]"""
    shares = np.zeros((len(contenders), trained_on.shape[1]))
    for j, trained in enumerate(trained_on.T):
        rivals = {k: one for k, one in enumerate(contenders) if j in one.columns}
        errors = np.column_stack([one.errors[~trained, one.columns.index(j)] for one in rivals.values()])
        costs = [one.candidate.form.operations[0] / len(one.columns) for one in rivals.values()]
        shares[list(rivals), j] = blend_weights(errors, costs)
    return shares


def _part(form: Form, columns: tuple[int, ...], shares: Floats) -> Part:
    if isinstance(form, FilterBank):
        used = [place for place, j in enumerate(columns) if shares[j]]
        form, columns = form.only(used), tuple(columns[place] for place in used)
    return Part(form, columns, tuple(shares[list(columns)].tolist()))


def _described(form: Form, chosen: Mapping[Contender, Fitted]) -> Fitted:
    if len(chosen) == 1:
        return replace(*chosen.values(), form=form)
    parts: list[dict[str, Any]] = [
        {"family": one.family, "outputs": [signal.name for signal in one.task.outputs], **fitted.structure}
        for one, fitted in chosen.items()
    ]

    def sections() -> list["Section"]:
        return [section for fitted in chosen.values() for section in fitted.sections()]

    return Fitted(form, {"parts": parts}, sections)


def _ranking_entry(
    task: Task, family: str, contenders: Sequence[Contender], problem: str, trained_on: Mask
) -> RankingEntry:
    if not contenders:
        return RankingEntry(family, problem)
    errors = np.full(trained_on.shape, np.nan)
    for one in contenders:
        errors[:, one.columns] = abs(one.errors)
    errors = np.where(trained_on, np.nan, errors) / np.array([signal.gain for signal in task.outputs], float)
    forms = [one.candidate.form for one in contenders]
    return RankingEntry(
        family,
        problem=problem,
        rmse=tuple(rms(errors).tolist()),
        mae=tuple(column_mean(errors).tolist()),
        size=sum(form.size for form in forms),
        multiply_adds=sum(form.operations[0] for form in forms),
        microseconds_per_step=sum(_microseconds_per_step(one.candidate.form, one.task) for one in contenders),
    )


def _microseconds_per_step(form: Form, task: Task, steps: int = 500) -> float:
    inputs = np.tile(task.records[0].inputs[0], (1, steps, 1))
    start = time.perf_counter()
    form.run(form.start[None], inputs, np.empty((1, 0, len(task.outputs))))
    return 1e6 * (time.perf_counter() - start) / steps
