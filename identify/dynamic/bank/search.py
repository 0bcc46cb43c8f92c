"""The families `trees` and `mlp`, each fitted to the squared error so that it predicts the mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.parallel import run_jobs
from hcci.identify.dynamic.bank.features import Bank
from hcci.identify.dynamic.bank.form import FilterBank, add_offsets
from hcci.identify.dynamic.bank.network import Network, train_network
from hcci.identify.dynamic.bank.trees import Binned, Forest, boost
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.metrics import rms

LAGS = (0, 1, 2, 4, 6, 8, 12, 16, 24)
TIME_CONSTANTS = (3, 10, 30, 100, 300, 1000)
MIN_MEMORIES = 150
"""A log must be this many times as long as a lag or a filter. In a shorter one, that just tells the time."""
MAX_VALUES = 15_000_000
"""The most rows times features. A longer log is sampled at random, as neighboring rows are much alike."""
MAX_TREES, TREE_RATE = 500, 0.1
UNITS = (64, 64)
NETWORKS = 6
"""In the final mean. The search trains two."""
EPOCHS, MIN_STEPS, MAX_STEPS = 20, 1000, 10_000
WEIGHT_DECAY = 0.03
SPARSITY_ROWS, MAX_SPARSITY = 13_000, 0.9
"""The group lasso is the first over the number of rows: a short log supports fewer features."""
OFFSET_POLES, OFFSET_GAINS = (0.5, 0.8, 0.9, 0.97, 0.99), (0.0, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)


@dataclass(frozen=True)
class Examples:
    """Rows of features with their outputs, in random order."""

    bank: Bank
    features: Floats
    """[features, rows]"""
    outputs: Floats
    training: Floats
    """The outputs again, with NaN on the validation rows."""

    @classmethod
    def of(cls, task: Task) -> Self:
        counts = sum(np.isfinite(record.outputs).sum(axis=0) for record in task.records)
        memory = max(sum(map(len, task.records)) / MIN_MEMORIES, TIME_CONSTANTS[0])
        lags, filters = (tuple(rows for rows in spans if rows <= memory) for spans in (LAGS, TIME_CONSTANTS))
        bank = Bank(task.records[0].inputs.shape[1], lags, filters)
        random = np.random.default_rng(task.seed)
        # An output that is seldom measured keeps all of its rows.
        shares = MAX_VALUES / bank.features / counts
        parts = []
        for record, training in zip(task.records, task.training, strict=True):
            chosen = random.random(len(record)) < (np.isfinite(record.outputs) * shares).max(axis=1)
            chosen[: task.warmup] = False
            states = np.zeros((1, bank.states))
            for start in range(0, len(record), 10_000):
                rows = np.flatnonzero(chosen[start : start + 10_000])
                features = bank.advance(states, record.inputs[None, start : start + 10_000])[:, rows]
                rows += start
                parts.append((features.T.astype(np.float32), record.outputs[rows], training.outputs[rows]))
        features, outputs, trained = (np.vstack(part) for part in zip(*parts, strict=True))
        order = random.permutation(len(outputs))
        return cls(bank, np.ascontiguousarray(features[order].T), outputs[order], trained[order])

    def form(self, forests: Sequence[Forest], networks: Sequence[Network], observer: Floats) -> FilterBank:
        low, high = np.nanmin(self.outputs, axis=0), np.nanmax(self.outputs, axis=0)
        return FilterBank(self.bank, tuple(forests), tuple(networks), np.column_stack([low, high]), observer)


def search_trees(task: Task) -> Candidate:
    """A forest for each output, with as many trees as help on the validation rows."""
    examples = Examples.of(task)
    binned = Binned.of(examples.features)
    rows, ny = examples.outputs.shape
    depth = int(np.clip(np.log2(rows / 200), 3, 7))
    affordable = (task.max_cost - examples.bank.features) / ny / (depth + 1)
    limit = int(np.clip(affordable, 1, MAX_TREES))
    grow = partial(_grow, binned, depth, task.seed)
    held_out = np.where(np.isnan(examples.training), examples.outputs, np.nan)
    jobs = [(examples.training[:, j], held_out[:, j], limit) for j in range(ny)]
    forests = run_jobs(grow, jobs, "Boosted trees", task.progress)
    observer = _offset_observer(task, examples.form(forests, (), np.zeros((ny, 2))))

    def refit() -> Fitted:
        # A quarter more rows bear a quarter more trees.
        sizes = [min(round(1.25 * len(forest.leaves)), limit) for forest in forests]
        jobs = [(examples.outputs[:, j], np.full(rows, np.nan), sizes[j]) for j in range(ny)]
        final = run_jobs(grow, jobs, "Boosted trees: all rows", task.progress)
        return Fitted(examples.form(final, (), observer), {"depth": depth, "trees": sizes})

    return Candidate(examples.form(forests, (), observer), refit)


def search_mlp(task: Task) -> Candidate:
    """The mean of a few networks, each of which gives all outputs."""
    examples = Examples.of(task)
    rows, ny = examples.outputs.shape
    steps = int(np.clip(EPOCHS * rows / 128, MIN_STEPS, MAX_STEPS))
    seeds = np.random.default_rng(task.seed).integers(2**32, size=2 + NETWORKS).tolist()

    def train(targets: Floats, seeds: Sequence[int], stage: str) -> list[Network]:
        return run_jobs(partial(_train, examples.features, targets, steps), seeds, stage, task.progress)

    first = train(examples.training, seeds[:2], "Networks")
    count = int(np.clip((task.max_cost - examples.bank.features) / first[0].size, 1, NETWORKS))
    observer = _offset_observer(task, examples.form((), first, np.zeros((ny, 2))))

    def refit() -> Fitted:
        final = train(examples.outputs, seeds[2 : 2 + count], "Networks: all rows")
        return Fitted(examples.form((), final, observer), {"networks": count, "units": list(UNITS)})

    return Candidate(examples.form((), first[:count], observer), refit)


def _grow(binned: Binned, depth: int, seed: int, job: tuple[Floats, Floats, int]) -> Forest:
    targets, held_out, trees = job
    return boost(binned, targets, held_out, trees=trees, depth=depth, rate=TREE_RATE, seed=seed)


def _train(features: Floats, targets: Floats, steps: int, seed: int) -> Network:
    sparsity = min(SPARSITY_ROWS / len(targets), MAX_SPARSITY)
    return train_network(
        features, targets, units=UNITS, steps=steps, decay=WEIGHT_DECAY, sparsity=sparsity, seed=seed
    )


def _offset_observer(task: Task, form: FilterBank) -> Floats:
    """[ny, 2]: the pole and gain with which each offset best predicts the next validation error."""
    errors = task.validation_errors(form)
    errors = errors[np.isfinite(errors).any(axis=1)]
    choices = np.array(list(product(OFFSET_POLES, OFFSET_GAINS)))
    losses = []
    for choice in choices:
        predicted = np.zeros((1, *errors.shape))
        add_offsets(np.tile(choice, (errors.shape[1], 1)), predicted[:, 0].copy(), errors[None], predicted)
        losses.append(rms(errors - predicted[0]))
    return np.asarray(choices[np.argmin(losses, axis=0)])
