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
from hcci.identify.dataset.sources import Sources
from hcci.identify.dynamic.delay import find_delays
from hcci.identify.dynamic.diagnostics import weak_inputs
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.scoring import Evaluation
from hcci.identify.dynamic.selection import FamilyChoice, choose, hold_out
from hcci.identify.dynamic.settings import ModelSettings

log = logging.getLogger(__name__)

MIN_TRAINING_ROWS, MIN_TEST_ROWS = 50, 5
VALIDATION_BLOCKS = 4


@dataclass(frozen=True)
class Identification:
    """A model, how it was chosen, and how it does on its training rows and on the test rows."""

    choice: FamilyChoice
    training: Evaluation
    test: Evaluation
    counts: dict[str, int]

    @property
    def model(self) -> DynamicModel:
        return self.test.model

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`."""
        model, training = self.model, self.training.log
        weak = weak_inputs(scaled(training.inputs[training.usable], model.inputs), model.inputs)
        return {
            "model": model.family,
            "inputs": [signal.name for signal in model.inputs],
            "outputs": [signal.name for signal in model.outputs],
            "delays": {signal.name: delay for signal, delay in zip(model.outputs, model.delays, strict=True)},
            "warmup": model.warmup,
            "scores": self.test.scores(),
            "rows": {**self.counts, "training": len(training), "test": len(self.test.log)},
            "structure": dict(self.choice.fitted.facts),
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
    **options: Any,
) -> DynamicModel:
    """Fit a dynamic model to tables, files or run folders.

    `options` are the other fields of `ModelSettings` and the keywords of `identify_dynamics`, which also
    gives the scores.
    """
    given = {key: options.pop(key) for key in ModelSettings.model_fields if key in options}
    given |= {"inputs": inputs, "outputs": outputs, "model": model, "delay": delay}
    return identify_dynamics(data, validate(ModelSettings, given, "fit"), **options).model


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
    """Fit and score a dynamic model. The keywords mean what the options of `hcci fit` mean."""
    settings = settings or ModelSettings()
    sources = Sources.read(data, test, settings, reading)
    training, testing = split(sources.data, sources.test, rows, test_rows)
    inputs, outputs = _checked_signals(sources, training, testing, settings.warmup)
    records = training.records(inputs, outputs)
    if settings.delay is None and not sources.from_runs:
        delays = find_delays(records)
        found = ", ".join(f"{signal.name} {delay}" for signal, delay in zip(outputs, delays, strict=True))
        log.info("Delay in rows, found from the training data: %s.", found)
    else:
        delays = (settings.delay or 0,) * len(outputs)
    records = [record.aligned(delays) for record in records]
    _require_rows(
        [one.outputs[settings.warmup :] for one in records], sources.outputs, MIN_TRAINING_ROWS, "training"
    )

    blocks = 1 if settings.model == "paper" else VALIDATION_BLOCKS
    fitted, validation = hold_out(records, settings.warmup, blocks)
    task = Task(
        records,
        fitted,
        validation,
        outputs,
        settings.warmup,
        settings.seed,
        settings.model == "auto",
        progress,
    )
    with cluster(scheduler):
        choice = choose(task, settings.model)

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
    trained = Evaluation.of(model, training)
    unseen = choice.validation_errors / [signal.gain for signal in outputs]
    model = replace(
        model,
        noise=tuple(np.fmin(trained.noise_floor(), rms(trained.residuals)).tolist()),
        intervals=tuple(map(_interval, unseen.T, trained.errors.T)),
    )
    counts = Dataset.joined([training, testing]).counts()
    return Identification(choice, replace(trained, model=model), Evaluation.of(model, testing), counts)


def _interval(*errors: Floats) -> tuple[float, float]:
    """What holds 95% of the validation errors, and of the training errors, which are more to judge by."""
    sizes = [abs(part[~np.isnan(part)]) for part in errors]
    reach = max(float(np.quantile(part, 0.95, method="higher")) for part in sizes if len(part))
    return -reach, reach


def _checked_signals(
    sources: Sources, training: Dataset, testing: Dataset, warmup: int
) -> tuple[tuple[Signal, ...], tuple[Signal, ...]]:
    for part, name, least in ((training, "training", MIN_TRAINING_ROWS), (testing, "test", MIN_TEST_ROWS)):
        kept = part.kept_outputs()
        _require_rows([kept[rows][warmup:] for rows in part.spans()], sources.outputs, least, name)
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
    columns = [
        (name, column) for name, column in zip(names, values.T, strict=True) if np.isfinite(column).any()
    ]
    return tuple(Signal.of(name, sources.units.get(name, ""), column) for name, column in columns)


def _require_rows(outputs: Sequence[Floats], names: Sequence[str], least: int, part: str) -> None:
    for j, name in enumerate(names):
        if (count := sum(np.isfinite(record[:, j]).sum() for record in outputs)) < least:
            raise InputError(
                f"Too few usable rows: the {part} data has {count} of {name!r}, and needs {least}. "
                "A row counts if it has every input, is not left out, and comes after its record's warm-up "
                "and delay. Give more data, or change --rows, --test-rows, --keep or --warmup."
            )
