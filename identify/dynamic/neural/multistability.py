"""Whether a model can be caught in a false resting point or oscillation that its log never reaches."""

from collections.abc import Sequence

import numpy as np

from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.form import Form

TRIALS, CYCLES = 64, 1200
KICK = 3.0
"""In standard deviations of each state."""
LASTING = 0.05
"""A difference in the scaled outputs that matters."""


@np.errstate(all="ignore")
def latches(form: Form, records: Sequence[Record]) -> bool:
    """Whether a kick to the state ever leaves a difference that does not fade, on the logged inputs."""
    random, logged = np.random.default_rng(0), np.vstack([record.inputs for record in records])
    rows = random.integers(len(logged), size=(TRIALS, 1)) + np.arange(CYCLES)
    inputs, unmeasured = logged[rows % len(logged)], np.empty((TRIALS, 0, records[0].outputs.shape[1]))
    _, states = form.run(np.tile(form.start, (TRIALS, 1)), inputs[:, -CYCLES // 4 :].copy(), unmeasured)
    kicked = states + KICK * states.std(axis=0) * random.normal(size=states.shape)
    differences = form.run(kicked, inputs, unmeasured)[0] - form.run(states, inputs, unmeasured)[0]
    *_, middle, _, last = np.sqrt(np.square(differences).reshape(TRIALS, 5, -1).mean(axis=2)).T
    return not (last < np.maximum(LASTING, 0.7 * middle)).all()
