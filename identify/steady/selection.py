"""Choosing an output's model: by cross-validation, or as the paper's network tool does."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import nnls

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.parallel import run_jobs
from hcci.base.progress import Progress
from hcci.identify.steady.families import Family, FamilyFit, FitJob, TooFewPoints, named_family
from hcci.identify.steady.first_round import FirstRound, run_first_round
from hcci.identify.steady.folds import OutputPoints, group_folds, score
from hcci.identify.steady.settings import FAMILIES, STRUCTURES, MapSettings

FOLDS = 5
MAX_LEAVE_ONE_OUT = 30  # points, up to which a named family is scored by leaving out one at a time
MIN_FIRST_ROUND_POINTS = 200  # with fewer, one fold tells too little, and all fits are quick
MIN_SHARE = 0.08
MAX_BLEND_ERROR = 0.995  # a blend must bring the best family's error down to this share
RUNS = 10
SPREAD = ("mean", "deviation", "minimum", "maximum")


@dataclass(frozen=True)
class MapChoice:
    """The families to average for one output, and the scores that chose them."""

    shares: dict[str, float]
    ranking: list[dict[str, Any]]
    """Best first: each `family` with its scores, or with the reason that it was `left_out`."""
    held_out: Floats
    """Each point as predicted by a fit that did not see it, or NaN."""
    started: dict[str, Family] = field(default_factory=dict)
    """The families whose search can start from an earlier fit."""


def configured(name: str, settings: MapSettings, **network: int) -> Family:
    """The named family with the user's options."""
    options = {"search": settings.search, "units": settings.units, "random_state": settings.seed}
    return named_family(name, **options | network)


def cross_validate(sample: OutputPoints, settings: MapSettings, progress: Progress) -> MapChoice:
    """Rank all families and blend the best, or only score the one that is named."""
    count = len(np.unique(sample.groups))
    if settings.model == "auto":
        names, options, fold_count = FAMILIES, {"starts": 1}, FOLDS
    else:
        names, options, fold_count = (settings.model,), {}, FOLDS if count > MAX_LEAVE_ONE_OUT else count
    families = {name: configured(name, settings, **options) for name in names}
    folds = group_folds(sample.groups, fold_count, settings.seed)
    first_round = FirstRound()
    if settings.model == "auto" and count >= MIN_FIRST_ROUND_POINTS:
        first_round = run_first_round(families, sample, folds == 0, progress)
    left_out = dict(first_round.left_out)
    families = {name: first_round.started.get(name, families[name]) for name in names if name not in left_out}

    fits = {(name, 0): fit for name, fit in first_round.fits.items()}
    splits = [(name, fold) for name in families for fold in np.unique(folds).tolist()]
    pending = [split for split in splits if split not in fits]
    jobs = [sample[folds != fold].job(families[name]) for name, fold in pending]
    results = run_jobs(FitJob.run, jobs, f"Cross-validating {sample.name}", progress)
    for (name, fold), result in zip(pending, results, strict=True):
        if isinstance(result, TooFewPoints):
            left_out[name] = f"{result} in a fold"
        else:
            fits[name, fold] = result
    held_out = {name: np.empty(len(folds)) for name in families if name not in left_out}
    for name, fold in splits:
        if name in held_out:
            held_out[name][folds == fold] = fits[name, fold].surface(sample.x[folds == fold])

    ranking: list[dict[str, Any]] = [{"family": name, **score(sample.y, y)} for name, y in held_out.items()]
    ranking.sort(key=lambda rank: rank["rmse"])
    ranking += [{"family": family, "left_out": reason} for family, reason in left_out.items()]
    if not held_out:
        return MapChoice({settings.model: 1.0}, ranking, np.full(len(folds), np.nan))
    errors = np.column_stack([*held_out.values()]) - sample.y[:, None]
    # Each fold is predicted by a blend that was chosen without it, or the choice would flatter the score.
    blended = sample.y.copy()
    for fold in np.unique(folds):
        blended[folds == fold] += errors[folds == fold] @ blend(errors[folds != fold])
    shares = sorted(zip(held_out, blend(errors).tolist(), strict=True), key=lambda pair: -pair[1])
    chosen = {family: share for family, share in shares if share}
    return MapChoice(chosen, ranking, blended, first_round.started)


def blend(errors: Floats) -> Floats:
    """The shares, which sum to 1, whose average has the least of the held-out `errors` [points, families].

    This is stacked regression (Breiman, 1996), without the families whose share is below `MIN_SHARE`.
    """
    norms = np.linalg.norm(errors, axis=0)
    best = np.eye(len(norms))[norms.argmin()]
    if not norms.min():
        return np.asarray(best)
    errors = errors / norms.min()
    used = np.ones(len(norms), bool)
    while True:
        shares = np.zeros(len(norms))
        # The last row fixes the sum of the shares; scaled to 1 afterwards, they solve the exact problem.
        rows = np.vstack([errors, np.ones(len(norms))])[:, used]
        shares[used] = nnls(rows, np.append(np.zeros(len(errors)), 1.0))[0]
        shares /= shares.sum()
        used = shares > 0
        if shares[used].min() >= MIN_SHARE:
            return shares if np.linalg.norm(errors @ shares) < MAX_BLEND_ERROR else best
        used &= shares > shares[used].min()


def network_tool(
    sample: OutputPoints, test: OutputPoints, settings: MapSettings, progress: Progress
) -> MapChoice:
    """Ten runs of ten structures on two thirds of `sample`. The last third chooses; `test` is only shown."""
    held = group_folds(sample.groups, 3, settings.seed) == 0
    jobs = [
        sample[~held].job(configured(structure, settings, starts=1, random_state=settings.seed * RUNS + run))
        for structure in STRUCTURES
        for run in range(RUNS)
    ]
    fits = run_jobs(FitJob.run, jobs, f"Training networks for {sample.name}", progress)
    ranking: list[dict[str, Any]] = []
    for number, structure in enumerate(STRUCTURES):
        runs = [
            fit.surface for fit in fits[number * RUNS : (number + 1) * RUNS] if isinstance(fit, FamilyFit)
        ]
        if not runs:
            raise InputError(
                f"{sample.name!r} has too few points for the network tool, which trains on half of them: "
                f"{structure} has {fits[number * RUNS]}. Measure more points, or use --model gp."
            )
        validation = [score(sample.y[held], run(sample.x[held])) for run in runs]
        means = {key: float(np.mean([scores[key] for scores in validation])) for key in ("rmse", "nmse")}
        tests = np.array([score(test.y, run(test.x))["nmse"] for run in runs])
        spread = tests.mean(), tests.std(ddof=1), tests.min(), tests.max()
        ranking.append({"family": structure, **means, "test_nmse": dict(zip(SPREAD, spread, strict=True))})
    ranking.sort(key=lambda rank: rank["rmse"])
    return MapChoice({ranking[0]["family"]: 1.0}, ranking, np.full(len(held), np.nan))
