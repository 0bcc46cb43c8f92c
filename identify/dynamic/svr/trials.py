"""The settings of a search grid, and trying many of them at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.parallel import run_jobs
from hcci.base.progress import Progress
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.svr.machine import Machine
from hcci.identify.dynamic.svr.solver import Solver


class SvrSetting(NamedTuple):
    """One point of the grid: the hyperparameters of one output's machine."""

    output: int
    order: int
    C: float
    gamma: float
    nu: float


@dataclass(frozen=True)
class SvrGrid:
    """The values to try, each in rising order."""

    orders: tuple[int, ...]
    Cs: tuple[float, ...]
    gammas: tuple[float, ...]
    nus: tuple[float, ...]

    @property
    def screening_nu(self) -> float:
        """The ν at which the other settings are compared. Beyond 0.3, it buys little and costs much."""
        return min(self.nus, key=lambda nu: abs(nu - 0.3))

    def settings(self, outputs: int) -> list[SvrSetting]:
        combinations = product(range(outputs), self.orders, self.Cs, self.gammas, self.nus)
        return [SvrSetting(*combination) for combination in combinations]


@dataclass(frozen=True)
class SvrTrial:
    """A fitted setting. Its errors are mean squares of one-step predictions, in scaled units."""

    setting: SvrSetting
    rows: int
    support_vectors: int
    training_mse: float
    validation_mse: float
    capped: bool
    """The solver ran out of steps."""
    machine: Machine

    @property
    def sparseness(self) -> float:
        """The paper's measure: support vectors over rows."""
        return self.support_vectors / self.rows


@dataclass(frozen=True)
class Examples:
    """Regressors and their targets, in random order, so that the first few are a fair sample.

    Shuffling leaks nothing, since training and validation rows come from different blocks.
    """

    regressors: Floats
    targets: Floats
    inputs: int

    @classmethod
    def of(cls, records: Sequence[Record], order: int, seed: int) -> "Examples":
        regressors, targets = lagged_regressors(records, order)
        shuffled = np.random.default_rng(seed).permutation(len(targets))
        return cls(regressors[shuffled], targets[shuffled], records[0].inputs.shape[1])

    def __len__(self) -> int:
        return len(self.targets)

    def first(self, rows: int | None) -> "Examples":
        return Examples(self.regressors[:rows], self.targets[:rows], self.inputs)

    def for_setting(self, setting: SvrSetting) -> tuple[Floats, Floats]:
        """The columns of the setting's order, and its output."""
        columns = self.inputs + setting.order * (self.inputs + self.targets.shape[1])
        return self.regressors[:, :columns], self.targets[:, setting.output]


@dataclass(frozen=True)
class TrialRunner:
    """Fits settings to the training examples and scores them. It can be sent to a cluster's workers."""

    training: Examples
    validation: Examples
    steps_per_row: int
    """The cap on each fit."""
    keep_support: bool = True
    """Whether machines keep their support vectors, which would fill the memory on a large grid."""

    def run(self, settings: Sequence[SvrSetting], stage: str, progress: Progress) -> list[SvrTrial]:
        """One trial of each setting. Settings that differ only in ν share a solver, for warm starts."""
        paths = [
            list(path) for _, path in groupby(sorted(set(settings)), lambda setting: setting._replace(nu=0))
        ]
        paths.sort(key=lambda path: -path[0].C * path[0].gamma)  # the slowest first, so that no core waits
        return [trial for path in run_jobs(self._try_path, paths, stage, progress) for trial in path]

    def _try_path(self, path: Sequence[SvrSetting]) -> list[SvrTrial]:
        solver = Solver(*self.training.for_setting(path[0]), path[0].C, path[0].gamma)
        return [self._trial(solver, setting) for setting in path]

    def _trial(self, solver: Solver, setting: SvrSetting) -> SvrTrial:
        solution = solver.solve(setting.nu, self.steps_per_row * len(self.training))
        rows, targets = self.validation.for_setting(setting)
        machine = solution.machine
        mse = float(np.mean((machine.predict(rows) - targets) ** 2))
        if not self.keep_support:
            machine = replace(machine, support=np.empty((0, rows.shape[1])), weights=np.empty(0))
        count = len(solution.support)
        return SvrTrial(
            setting, len(self.training), count, solution.mse, mse, not solution.converged, machine
        )


def by_output(trials: Sequence[SvrTrial]) -> Iterator[list[SvrTrial]]:
    """Each output's trials, from the lowest one-step validation error up."""
    ranked = sorted(trials, key=lambda trial: (trial.setting.output, trial.validation_mse))
    return (list(group) for _, group in groupby(ranked, lambda trial: trial.setting.output))


def knee(trials: Sequence[SvrTrial], errors: Sequence[float], margin: float) -> SvrTrial:
    """The trial of the smallest ν whose error is within `margin` of the lowest: more buys nothing."""
    threshold = min(errors) * (1 + margin)
    good = [index for index, error in enumerate(errors) if error <= threshold]
    return trials[min(good, key=lambda index: (trials[index].setting.nu, errors[index]))]
