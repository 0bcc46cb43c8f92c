"""With many points, one fold shows which networks deserve the others, and where each process should start."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hcci.base.arrays import Mask
from hcci.base.parallel import run_jobs
from hcci.base.progress import Progress
from hcci.identify.steady.families import Family, FamilyFit, FitJob, NetworkFamily, ProcessFamily
from hcci.identify.steady.folds import OutputPoints, score

TRIAL_ITERATIONS = 15  # of a network's training
KEPT_NETWORKS = 2
MAX_ERROR_RATIO = 1.3  # to the best family's error, for a network that is kept


@dataclass(frozen=True)
class FirstRound:
    """Everything is by the family's name."""

    fits: dict[str, FamilyFit] = field(default_factory=dict)
    """Those that count as the fit of that fold."""
    started: dict[str, Family] = field(default_factory=dict)
    """Those whose later searches start where this one ended."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why it need not be fitted in the other folds."""


def run_first_round(
    families: Mapping[str, Family], sample: OutputPoints, held: Mask, progress: Progress
) -> FirstRound:
    """Fit each family quickly to the points that are not `held`, and score it on those that are."""
    jobs = [sample[~held].job(_quick(family)) for family in families.values()]
    results = run_jobs(FitJob.run, jobs, f"Trying all families on {sample.name}", progress)
    fits = {name: fit for name, fit in zip(families, results, strict=True) if isinstance(fit, FamilyFit)}
    errors = {name: score(sample.y[held], fit.surface(sample.x[held]))["rmse"] for name, fit in fits.items()}
    best = min(errors.values())
    outcome = FirstRound()
    networks = 0
    for name in sorted(errors, key=errors.__getitem__):
        family = families[name]
        if isinstance(family, ProcessFamily):
            outcome.fits[name] = fits[name]
            outcome.started[name] = replace(family, start=fits[name].theta, rough=True)
        elif isinstance(family, NetworkFamily):
            networks += 1
            if networks > KEPT_NETWORKS or errors[name] > MAX_ERROR_RATIO * best:
                outcome.left_out[name] = f"RMSE {errors[name]:.3g} in a trial on one fold, against {best:.3g}"
    return outcome


def _quick(family: Family) -> Family:
    if isinstance(family, ProcessFamily):
        return replace(family, rough=True)
    return replace(family, iterations=TRIAL_ITERATIONS) if isinstance(family, NetworkFamily) else family
