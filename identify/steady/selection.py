"""Choosing an output's model: by cross-validation, or as the paper's network tool does."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcci.identify.arrays import Floats, Ints
from hcci.identify.errors import InputError
from hcci.identify.parallel import run_jobs
from hcci.identify.progress import Progress
from hcci.identify.steady.estimators import SurfaceRegressor, TooFewPoints, estimator
from hcci.identify.steady.folds import deal, score
from hcci.identify.steady.settings import FAMILIES, STRUCTURES, MapSettings
from hcci.identify.steady.surface import Surface

FOLDS = 5
FEW_POINTS = 30  # up to here a named family is scored by leaving out one point at a time
BLEND_PARTS = 4
WORTHWHILE = 0.995  # a further part must bring the error down to this share
RUNS = 10


@dataclass(frozen=True)
class Sample:
    """The measured points of one output."""

    name: str
    x: Floats
    y: Floats
    groups: Ints


@dataclass(frozen=True)
class Choice:
    """The families to average for one output, and the grounds for them."""

    shares: dict[str, float]
    ranking: list[dict[str, Any]]
    """Best first: each `family` with its scores, or with the reason that it was `left_out`."""
    held_out: Floats
    """Each point as predicted by a fit that did not see it, or NaN."""


@dataclass(frozen=True)
class Trial:
    """One fit, as a job that can be sent to another machine."""

    regressor: SurfaceRegressor
    x: Floats
    y: Floats

    @classmethod
    def of(cls, family: str, settings: MapSettings, x: Floats, y: Floats, **network: int) -> "Trial":
        options = {"search": settings.search, "units": settings.units, "random_state": settings.seed}
        return cls(estimator(family, **options | network), x, y)

    def run(self) -> Surface | TooFewPoints:
        try:
            return self.regressor.fit(self.x, self.y).surface_
        except TooFewPoints as error:
            return error


def cross_validate(sample: Sample, settings: MapSettings, progress: Progress) -> Choice:
    """Rank all families and blend the best, or only score the one that is named."""
    auto, count = settings.model == "auto", len(np.unique(sample.groups))
    families, options = (FAMILIES, {"starts": 1}) if auto else ((settings.model,), {})
    folds = deal(sample.groups, FOLDS if auto or count > FEW_POINTS else count, settings.seed)
    jobs = [(family, folds == fold) for family in families for fold in np.unique(folds)]
    trials = [Trial.of(family, settings, sample.x[~held], sample.y[~held], **options) for family, held in jobs]
    held_out, left_out = {family: np.empty(len(folds)) for family in families}, {}
    fits = run_jobs(Trial.run, trials, f"Cross-validating {sample.name}", progress)
    for (family, held), fit in zip(jobs, fits, strict=True):
        if isinstance(fit, TooFewPoints):
            left_out[family] = f"{fit} in a fold"
            held_out.pop(family, None)
        elif family in held_out:
            held_out[family][held] = fit(sample.x[held])
    ranking: list[dict[str, Any]] = [{"family": name, **score(sample.y, y)} for name, y in held_out.items()]
    ranking.sort(key=lambda rank: rank["rmse"])
    ranking += [{"family": family, "left_out": reason} for family, reason in left_out.items()]
    if not held_out:
        return Choice({settings.model: 1.0}, ranking, np.full(len(folds), np.nan))
    shares = _blend(sample.y, held_out)
    return Choice(shares, ranking, np.sum([share * held_out[name] for name, share in shares.items()], axis=0))


def _blend(y: Floats, held_out: dict[str, Floats]) -> dict[str, float]:
    """Grow an average of equal parts, in which a family may stand twice (Caruana et al., 2004)."""
    parts: list[str] = []
    best, least = parts, np.inf
    for count in range(1, BLEND_PARTS + 1):
        total = sum(held_out[part] for part in parts)
        errors = {name: score(y, (total + predicted) / count)["rmse"] for name, predicted in held_out.items()}
        parts = [*parts, min(errors, key=errors.__getitem__)]
        if errors[parts[-1]] < WORTHWHILE * least - 1e-9 * y.std():
            best, least = parts, errors[parts[-1]]
    return {family: count / len(best) for family, count in Counter(best).most_common()}


def network_tool(sample: Sample, test: Sample, settings: MapSettings, progress: Progress) -> Choice:
    """Ten runs of ten structures on two thirds of `sample`. The last third chooses; `test` is only shown."""
    held = deal(sample.groups, 3, settings.seed) == 0
    x, y = sample.x[~held], sample.y[~held]
    trials = [
        Trial.of(structure, settings, x, y, starts=1, random_state=settings.seed * RUNS + run)
        for structure in STRUCTURES
        for run in range(RUNS)
    ]
    fits = run_jobs(Trial.run, trials, f"Training networks for {sample.name}", progress)
    ranking: list[dict[str, Any]] = []
    held_out = {}
    for number, structure in enumerate(STRUCTURES):
        runs = [fit for fit in fits[number * RUNS :][:RUNS] if isinstance(fit, Surface)]
        if not runs:
            raise InputError(
                f"{sample.name!r} has too few points for the network tool, which trains on half of them: "
                f"{structure} has {fits[number * RUNS]}. Measure more points, or use --model gp."
            )
        validation = [score(sample.y[held], run(sample.x[held]))["rmse"] for run in runs]
        tests = np.array([score(test.y, run(test.x))["nmse"] for run in runs])
        held_out[structure] = np.where(held, runs[np.argmin(validation)](sample.x), np.nan)
        spread = {"mean": tests.mean(), "deviation": tests.std(ddof=1), "minimum": tests.min(), "maximum": tests.max()}
        ranking.append({"family": structure, "rmse": float(np.mean(validation)), "test_nmse": spread})
    ranking.sort(key=lambda rank: rank["rmse"])
    return Choice({ranking[0]["family"]: 1.0}, ranking, held_out[ranking[0]["family"]])
