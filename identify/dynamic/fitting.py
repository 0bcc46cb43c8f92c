"""From logged cycles to a scored model: split, scale, find the delays, choose a family, and test once."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest
from hcci.base.pages.notebook import Summarized
from hcci.base.parallel import cluster
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.signals import Signal, scaled
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.dataset.dataset import Dataset, split
from hcci.identify.dataset.leaks import refuse_feedback, refuse_shared_rows
from hcci.identify.dataset.records import Record
from hcci.identify.dataset.sources import Sources
from hcci.identify.dataset.steady_evidence import SteadyEvidence
from hcci.identify.dynamic.combination import combine, delay_inputs
from hcci.identify.dynamic.delay import find_delays
from hcci.identify.dynamic.diagnostics import input_importance, weak_inputs
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.metrics import DIVERGED
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.scoring import Evaluation
from hcci.identify.dynamic.selection import FamilyChoice, choose_families, hold_out
from hcci.identify.dynamic.settings import WARMUP, ModelSettings
from hcci.identify.dynamic.uncertainty import with_uncertainty
from hcci.identify.screening.report import screening_summary

if TYPE_CHECKING:
    import plotly.graph_objects as go

log = logging.getLogger(__name__)

MIN_TRAINING_ROWS = 50
MIN_TEST_ROWS = 5
MIN_VALIDATION_BLOCKS, MAX_VALIDATION_BLOCKS = 4, 60
ROWS_PER_VALIDATION_BLOCK = 6000
MAX_SMOOTH_INPUT_DELAYS = 100
"""Their sum in a smooth model, in which each row of delay is a state of every member."""


@dataclass(frozen=True, repr=False)
class Identification(Summarized):
    """A model, how it was chosen, and how it does on its training rows and on the test rows.

    Attributes:
        choice: The families that were chosen, and the ranking of all that were tried.
        training: The free run and the one-step predictions on the training rows.
        test: The same on the test rows.
        counts: How many rows were read, usable and left out.
        input_delays: The rows by which each input was delayed.
        sources: The data, with what the screening found and the names of its records.
    """

    choice: FamilyChoice
    training: Evaluation
    test: Evaluation
    counts: dict[str, int]
    input_delays: tuple[int, ...]
    sources: Sources

    @property
    def model(self) -> DynamicModel:
        """The fitted model."""
        return self.test.model

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`. `scores` has each output's test errors, in its own unit."""
        model, training = self.model, self.training.data
        weak = weak_inputs(scaled(training.inputs[training.usable], model.inputs), model.inputs)
        inputs, outputs = ([signal.name for signal in signals] for signals in (model.inputs, model.outputs))
        importance = input_importance(model.form, training.records(model.inputs, model.outputs)).tolist()
        return {
            "model": model.family,
            "families": dict(zip(outputs, self.choice.shares, strict=True)),
            "multiply_adds": model.form.operations[0],
            "inputs": inputs,
            "outputs": outputs,
            "delays": {signal.name: delay for signal, delay in zip(model.outputs, model.delays, strict=True)},
            "input_delays": {
                name: delay for name, delay in zip(inputs, self.input_delays, strict=True) if delay
            },
            "warmup": model.warmup,
            "scores": self.test.scores(),
            "records": [
                {"part": part, **scores}
                for part, evaluation in (("training", self.training), ("test", self.test))
                for scores in evaluation.scores_by_record(self.sources.record_names)
            ],
            "input_importance": {
                name: dict(zip(inputs, shares, strict=True))
                for name, shares in zip(outputs, importance, strict=True)
            },
            "rows": {**self.counts, "training": len(training), "test": len(self.test.data)},
            "step_time": model.step_time,
            "screening": screening_summary(self.sources.findings),
            "added_inputs": list(self.sources.added_inputs),
            "structure": dict(self.choice.fitted.structure),
            "ranking": [asdict(entry) for entry in self.choice.ranking],
            "weak_inputs": [{"name": name, "reason": reason} for name, reason in weak.items()],
        }

    def plot(self) -> "go.Figure":
        """Draw the free run against the test rows, over the inputs, beginning at its worst stretch.

        Returns:
            A plotly figure, which a notebook shows. `model.plot` draws the step responses.
        """
        from hcci.identify.dynamic.stretches import free_run_timeline  # plotly is slow to import

        return free_run_timeline(self.test, self.summary["input_importance"]).figure()

    def _overview(self) -> tuple[str, pd.DataFrame]:
        heading = (
            f"Fit of a dynamic model ({self.model.family}), trained on {len(self.training.data):,} rows. "
            f"Its scores on {len(self.test.data):,} test rows:"
        )
        return heading, self.test.score_table()


def fit(
    data: Source | Sequence[Source],
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    model: str = "auto",
    smooth: bool | None = None,
    max_cost: int | None = None,
    delay: int | Mapping[str, int] | None = None,
    warmup: int = WARMUP,
    keep: Sequence[str] = (),
    drop_after: int = 0,
    screen: bool = True,
    add_conditions: bool = True,
    seed: int = 0,
    rows: str | None = None,
    test_rows: str | None = None,
    test: Source | Sequence[Source] = (),
    reading: Reading | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> DynamicModel:
    """Fit a dynamic model to logged cycles. `identify_dynamics` gives its scores too.

    Args:
        data: A run folder, a file or a DataFrame with one row for each cycle, or a list of them.
        inputs: The input columns. For a run folder, those of its config by default.
        outputs: The output columns, likewise.
        model: "neural", "trees", "mlp", "svr", "paper", "subspace" or "arx". "auto" chooses and blends
            them for each output, by the validation error.
        smooth: Whether "auto" must give one state-space model, as a controller needs. By default it must
            for run folders.
        max_cost: The most multiply-adds that a step may take.
        delay: Rows from an input to the outputs that answer it: a number for all outputs, or numbers by the
            name of an output or an input, which add up. For an output that has none, it is 0 for run
            folders, and is otherwise found from the data.
        warmup: Rows at the start of a record whose measured outputs a free run may read.
        keep: Rules such as "ca50<=21", which a row must meet to be fitted or scored.
        drop_after: Rows that are left out too, after each one that fails a rule.
        screen: Treat values that cannot be measurements as missing, and refuse an input that answers the
            output of its own row.
        add_conditions: Make an input of each condition, such as the speed, in which the records differ.
        seed: Seeds the random starts and samples. The same seed gives the same model.
        rows: "A:B" uses only rows A to B-1 of each table, counted from 0.
        test_rows: "A:B" tests on these rows. By default the last fifth of each record is the test.
        test: Other data to test on, of the same kinds as `data`.
        reading: How to read the files, where that cannot be told from them.
        scheduler: The address of a Dask scheduler, to search on its cluster.
        progress: Called as `progress(stage, done, total)` during a search.

    Returns:
        The model, which works in the units of the first table.

    Example:
        model = fit("log.csv", inputs=["fuel_mass", "ivo", "evc"], outputs=["nmep", "ca50"])
    """
    given = {
        "inputs": inputs,
        "outputs": outputs,
        "model": model,
        "smooth": smooth,
        "max_cost": max_cost,
        "delay": delay,
        "warmup": warmup,
        "keep": keep,
        "drop_after": drop_after,
        "screen": screen,
        "add_conditions": add_conditions,
        "seed": seed,
    }
    settings = validate(ModelSettings, given, "fit")
    return identify_dynamics(
        data,
        settings,
        rows=rows,
        test_rows=test_rows,
        test=test,
        reading=reading,
        scheduler=scheduler,
        progress=progress,
    ).model


def identify_dynamics(
    data: Source | Sequence[Source],
    settings: ModelSettings | None = None,
    *,
    rows: str | None = None,
    test_rows: str | None = None,
    test: Source | Sequence[Source] = (),
    reading: Reading | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Identification:
    """Fit and score a dynamic model, as `hcci fit` does.

    Args:
        data: A run folder, a file or a DataFrame with one row for each cycle, or a list of them.
        settings: The signals, the family and the rules for rows. A run folder needs none.
        rows, test_rows, test, reading, scheduler, progress: As for `fit`.

    Returns:
        The `model` with its `summary` of scores. `write_fit` stores both, with a report.
    """
    settings = settings or ModelSettings()
    sources = Sources.read(data, test, settings, reading, rows)
    training, testing = split(sources.data, sources.test, rows, test_rows)
    inputs, outputs = _checked_signals(sources, training, testing, settings.warmup)
    refuse_shared_rows(training, testing, in_order=True)
    records = training.records(inputs, outputs)
    given_delays = _given_delays(sources, settings)
    input_delays = tuple(given_delays.get(name, 0) for name in sources.inputs)
    records = [_with_inputs_delayed(record, input_delays) for record in records]
    delays = _output_delays(records, sources, given_delays)
    records = [record.aligned(delays) for record in records]
    after_warmup = [record.outputs[settings.warmup :] for record in records]
    _require_rows(after_warmup, sources.outputs, MIN_TRAINING_ROWS, "training")
    if settings.screen and not sources.from_runs:
        refuse_feedback(records, sources.inputs, sources.outputs)

    blocks = 1 if settings.model == "paper" else _validation_blocks(records)
    estimation, validation = hold_out(records, settings.warmup, blocks)
    task = Task(
        records=records,
        training=estimation,
        validation=validation,
        outputs=outputs,
        warmup=settings.warmup,
        seed=settings.seed,
        short_search=settings.model == "auto",
        progress=progress,
        max_cost=settings.max_cost or np.inf,
    )
    smooth = sources.from_runs if settings.smooth is None else settings.smooth
    if smooth and sum(input_delays) > MAX_SMOOTH_INPUT_DELAYS:
        raise InputError(
            f"A smooth model's input delays may add up to {MAX_SMOOTH_INPUT_DELAYS} rows. "
            "Give their common part to the outputs, or use --no-smooth."
        )
    floors = [_floor(signal) if settings.model == "auto" and not smooth else None for signal in outputs]
    assemble = partial(combine, input_delays=input_delays, floors=floors, smooth=smooth)
    with cluster(scheduler):
        choice = choose_families(task, settings.model, assemble, smooth=smooth)

    conditions = sources.signals(sources.conditions, training.conditions[training.usable])
    model = DynamicModel(
        family=choice.family,
        inputs=inputs,
        outputs=outputs,
        delays=delays,
        form=choice.fitted.form,
        noise=(),
        intervals=(),
        warmup=settings.warmup,
        conditions=conditions,
        columns=sources.columns,
        data_options=sources.options,
    )
    on_training = with_uncertainty(
        _checked(Evaluation.of(model, training), "training"), choice.validation_errors
    )
    evidence = SteadyEvidence.of(training, on_training.errors)
    on_training = replace(on_training, model=replace(on_training.model, steady_evidence=evidence))
    on_test = _checked(Evaluation.of(on_training.model, testing), "test")
    counts = Dataset.joined([training, testing]).counts()
    return Identification(choice, on_training, on_test, counts, input_delays, sources)


def _given_delays(sources: Sources, settings: ModelSettings) -> dict[str, int]:
    if isinstance(settings.delay, int):
        return dict.fromkeys(sources.outputs, settings.delay)
    names = (*sources.inputs, *sources.outputs)
    for name in settings.delay or {}:
        if name not in names:
            raise InputError(f"delay: the model has no input or output {name!r}. {suggest(name, names)}")
    return settings.delay or {}


def _with_inputs_delayed(record: Record, delays: Sequence[int]) -> Record:
    inputs, _ = delay_inputs(delays, np.zeros((1, sum(delays))), record.inputs[None])
    return Record(inputs[0], record.outputs)


def _output_delays(records: Sequence[Record], sources: Sources, given: Mapping[str, int]) -> tuple[int, ...]:
    delays = dict.fromkeys(sources.outputs, 0)
    if not sources.from_runs and (unknown := [name for name in sources.outputs if name not in given]):
        delays = dict(zip(sources.outputs, find_delays(records), strict=True))
        found = ", ".join(f"{name} {delays[name]}" for name in unknown)
        log.info("Delay in rows, found from the training data: %s.", found)
    return tuple(given.get(name, delay) for name, delay in delays.items())


def _validation_blocks(records: Sequence[Record]) -> int:
    """Enough that every record has one, unless the records are very many or very short."""
    rows = sum(map(len, records))
    wanted = max(rows // ROWS_PER_VALIDATION_BLOCK, min(2 * len(records), rows // 1000))
    return int(np.clip(wanted, MIN_VALIDATION_BLOCKS, MAX_VALIDATION_BLOCKS))


def _floor(output: Signal) -> float | None:
    """Zero in scaled units, for an output such as soot: never negative, and mostly near zero."""
    near_zero = 0 <= output.minimum < 0.05 * output.mean < 0.05 * output.maximum / 4
    return -output.center * output.gain if near_zero else None


def _checked(evaluation: Evaluation, part: str) -> Evaluation:
    """Refuses a model whose predictions on these rows are not finite, or are absurdly far from the data."""
    model = evaluation.model
    measured = scaled(evaluation.data.kept_outputs(), model.outputs)
    reach = DIVERGED * np.maximum(np.nanmax(abs(measured), axis=0), 1)
    runs = [evaluation.free_run] if part == "training" else [evaluation.free_run, evaluation.one_step]
    for predicted in runs:
        rows, columns = np.nonzero(abs(scaled(predicted, model.outputs)) > reach)
        if len(rows):
            row, j = rows[0], columns[0]
            advice = "Try another --model."
            if model.outside(evaluation.data.inputs[row]):
                advice = "An input there is outside its training range. Check it, or train on such rows too."
            raise InputError(
                f"The {model.family} model predicts {predicted[row, j]:.3g} for {model.outputs[j].name!r} on "
                f"{part} row {evaluation.data.numbers[row]}, so it is not kept. {advice}"
            )
    return evaluation


def _checked_signals(
    sources: Sources, training: Dataset, testing: Dataset, warmup: int
) -> tuple[tuple[Signal, ...], tuple[Signal, ...]]:
    for part, name, minimum in ((training, "training", MIN_TRAINING_ROWS), (testing, "test", MIN_TEST_ROWS)):
        kept = part.kept_outputs()
        _require_rows([kept[rows][warmup:] for rows in part.spans()], sources.outputs, minimum, name)
    inputs = sources.signals(sources.inputs, training.inputs[training.usable])
    outputs = sources.signals(sources.outputs, training.kept_outputs())
    for signal in outputs:
        if not signal.gain:
            raise InputError(
                f"The output {signal.name!r} is constant ({signal.mean:g}) in the training rows, so there is "
                "nothing to model. Leave it out of --outputs, or check the column."
            )
    if not any(signal.gain for signal in inputs):
        raise InputError(
            f"Every input ({', '.join(sources.inputs)}) is constant in the training rows. "
            "Give one that moves."
        )
    return inputs, outputs


def _require_rows(outputs: Sequence[Floats], names: Sequence[str], minimum: int, part: str) -> None:
    for j, name in enumerate(names):
        count = sum(np.isfinite(record[:, j]).sum() for record in outputs)
        if count < minimum:
            raise InputError(
                f"Too few usable rows: the {part} data has {count} of {name!r}, and needs {minimum}. "
                "A row counts if it has every input, is not left out, and comes after its record's warm-up "
                "and delay. Give more data, or change --rows, --test-rows, --keep or --warmup."
            )
