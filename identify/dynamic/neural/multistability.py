"""Whether a model can settle in a spurious equilibrium or oscillation that its log never reaches."""

from collections.abc import Sequence

import numpy as np

from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.form import Form

TRIALS, CYCLES = 64, 1200
PERTURBATION_SIGMAS = 3.0
MIN_DIFFERENCE = 0.05
"""A difference in the scaled outputs that matters."""


@np.errstate(all="ignore")
def is_multistable(form: Form, records: Sequence[Record]) -> bool:
    """Whether perturbing the state ever leaves a difference that does not fade, on the logged inputs."""
    random = np.random.default_rng(0)
    logged = np.vstack([record.inputs for record in records])
    rows = random.integers(len(logged), size=(TRIALS, 1)) + np.arange(CYCLES)
    inputs = logged[rows % len(logged)]
    unmeasured = np.empty((TRIALS, 0, records[0].outputs.shape[1]))
    _, states = form.run(np.tile(form.start, (TRIALS, 1)), inputs[:, -CYCLES // 4 :].copy(), unmeasured)
    perturbed = states + PERTURBATION_SIGMAS * states.std(axis=0) * random.normal(size=states.shape)
    differences = form.run(perturbed, inputs, unmeasured)[0] - form.run(states, inputs, unmeasured)[0]
    rms_by_fifth = np.sqrt(np.square(differences).reshape(TRIALS, 5, -1).mean(axis=2))
    middle, last = rms_by_fifth[:, 2], rms_by_fifth[:, 4]
    return not (last < np.maximum(MIN_DIFFERENCE, 0.7 * middle)).all()
