"""From logged cycles to a scored model: split, scale, find the delays, choose a family, and test once."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.parallel import cluster
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.signals import Signal, scaled
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.dataset.dataset import Dataset, split
from hcci.identify.dataset.records import Record
from hcci.identify.dataset.sources import Sources
from hcci.identify.dynamic.delay import find_delays
from hcci.identify.dynamic.diagnostics import weak_inputs
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.scoring import Evaluation
from hcci.identify.dynamic.selection import FamilyChoice, choose_family, hold_out
from hcci.identify.dynamic.settings import WARMUP, ModelSettings

log = logging.getLogger(__name__)

MIN_TRAINING_ROWS = 50
MIN_TEST_ROWS = 5
VALIDATION_BLOCKS = 4


@dataclass(frozen=True)
class Identification:
    """A model, how it was chosen, and how it does on its training rows and on the test rows.

    Attributes:
        choice: The family that was chosen, and the ranking of all that were tried.
        training: The free run and the one-step predictions on the training rows.
        test: The same on the test rows.
        counts: How many rows were read, usable and left out.
    """

    choice: FamilyChoice
    training: Evaluation
    test: Evaluation
    counts: dict[str, int]

    @property
    def model(self) -> DynamicModel:
        """The fitted model."""
        return self.test.model

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`. `scores` has each output's test errors, in its own unit."""
        model, training = self.model, self.training.data
        weak = weak_inputs(scaled(training.inputs[training.usable], model.inputs), model.inputs)
        return {
            "model": model.family,
            "inputs": [signal.name for signal in model.inputs],
            "outputs": [signal.name for signal in model.outputs],
            "delays": {signal.name: delay for signal, delay in zip(model.outputs, model.delays, strict=True)},
            "warmup": model.warmup,
            "scores": self.test.scores(),
            "rows": {**self.counts, "training": len(training), "test": len(self.test.data)},
            "structure": dict(self.choice.fitted.structure),
            "ranking": [asdict(entry) for entry in self.choice.ranking],
            "weak_inputs": [{"name": name, "reason": reason} for name, reason in weak.items()],
        }


def fit(
    data: Source | Sequence[Source],
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    model: str = "auto",
    delay: int | None = None,
    warmup: int = WARMUP,
    keep: Sequence[str] = (),
    drop_after: int = 0,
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
        model: "neural", "svr", "paper", "subspace" or "arx". "auto" chooses by the validation error.
        delay: Rows from an input to the outputs that answer it. By default it is 0 for run folders, and is
            otherwise found for each output.
        warmup: Rows at the start of a record whose measured outputs a free run may read.
        keep: Rules such as "ca50<=21", which a row must meet to be fitted or scored.
        drop_after: Rows that are left out too, after each one that fails a rule.
        seed: Seeds the random starts and samples. The same seed gives the same model.
        rows: "A:B" uses only rows A to B-1 of each table, counted from 0.
        test_rows: "A:B" tests on these rows. By default the last fifth is kept for the test.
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
        "delay": delay,
        "warmup": warmup,
        "keep": keep,
        "drop_after": drop_after,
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
    sources = Sources.read(data, test, settings, reading)
    training, testing = split(sources.data, sources.test, rows, test_rows)
    inputs, outputs = _checked_signals(sources, training, testing, settings.warmup)
    records = training.records(inputs, outputs)
    delays = _delays(records, sources, settings)
    records = [record.aligned(delays) for record in records]
    after_warmup = [record.outputs[settings.warmup :] for record in records]
    _require_rows(after_warmup, sources.outputs, MIN_TRAINING_ROWS, "training")

    blocks = 1 if settings.model == "paper" else VALIDATION_BLOCKS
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
    )
    with cluster(scheduler):
        choice = choose_family(task, settings.model)

    conditions = _signals(sources.conditions, sources, training.conditions[training.usable])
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
    )
    on_training = Evaluation.of(model, training)
    validation_errors = choice.validation_errors / [signal.gain for signal in outputs]
    model = replace(
        model,
        noise=tuple(np.fmin(on_training.noise_floor(), rms(on_training.residuals)).tolist()),
        intervals=tuple(map(_prediction_interval, validation_errors.T, on_training.errors.T)),
    )
    counts = Dataset.joined([training, testing]).counts()
    return Identification(choice, replace(on_training, model=model), Evaluation.of(model, testing), counts)


def _delays(records: Sequence[Record], sources: Sources, settings: ModelSettings) -> tuple[int, ...]:
    if settings.delay is not None or sources.from_runs:
        return (settings.delay or 0,) * len(sources.outputs)
    delays = find_delays(records)
    found = ", ".join(f"{name} {delay}" for name, delay in zip(sources.outputs, delays, strict=True))
    log.info("Delay in rows, found from the training data: %s.", found)
    return delays


def _prediction_interval(*errors: Floats) -> tuple[float, float]:
    """The narrowest symmetric interval that holds 95% of each set of errors."""
    sizes = [abs(part[~np.isnan(part)]) for part in errors]
    half_width = max(float(np.quantile(part, 0.95, method="higher")) for part in sizes if len(part))
    return -half_width, half_width


def _checked_signals(
    sources: Sources, training: Dataset, testing: Dataset, warmup: int
) -> tuple[tuple[Signal, ...], tuple[Signal, ...]]:
    for part, name, minimum in ((training, "training", MIN_TRAINING_ROWS), (testing, "test", MIN_TEST_ROWS)):
        kept = part.kept_outputs()
        _require_rows([kept[rows][warmup:] for rows in part.spans()], sources.outputs, minimum, name)
    inputs = _signals(sources.inputs, sources, training.inputs[training.usable])
    outputs = _signals(sources.outputs, sources, training.kept_outputs())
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


def _signals(names: Sequence[str], sources: Sources, values: Floats) -> tuple[Signal, ...]:
    """The signals of those columns of `values` that are not empty."""
    return tuple(
        Signal.of(name, sources.units.get(name, ""), column)
        for name, column in zip(names, values.T, strict=True)
        if np.isfinite(column).any()
    )


def _require_rows(outputs: Sequence[Floats], names: Sequence[str], minimum: int, part: str) -> None:
    for j, name in enumerate(names):
        count = sum(np.isfinite(record[:, j]).sum() for record in outputs)
        if count < minimum:
            raise InputError(
                f"Too few usable rows: the {part} data has {count} of {name!r}, and needs {minimum}. "
                "A row counts if it has every input, is not left out, and comes after its record's warm-up "
                "and delay. Give more data, or change --rows, --test-rows, --keep or --warmup."
            )
