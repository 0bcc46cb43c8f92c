"""The stability of a state-space form, in a free run and with its observer.

Its units are bounded, so the poles of the linear part alone decide whether it can diverge.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.metrics import free_run_errors, rms
from hcci.identify.dynamic.state_space import StateSpace

MAX_RADIUS = 1 + 1e-7
"""An integrator's pole is at 1, to within rounding."""
INTEGRATOR_REACH = 0.002
"""How far outside the unit circle noise may put the estimate of such a pole."""
ONE_STEP_TOLERANCE = 1.001
"""Where the errors are white noise, any gain at all adds a trace to them."""
TRIALS, TRIAL_ROWS = 64, 600
MAX_INPUT_SHIFT = 0.5
"""A quarter of an input's training range. Temperatures drift that far within one run."""
ERROR_FACTOR = 3.0
MAX_AMPLIFICATION = 1.25
"""Of the errors in the worst trial. An observer that latches multiplies them several times."""
MAX_DISTANCE_RATIO = 2.5
"""A member's distance from the median of all members' runs, over the median of those distances."""


def is_stable(form: StateSpace) -> bool:
    """Whether no pole lies outside the unit circle: with no output measured, any one, all but one, or all."""
    _, nx, ny = form.observer.shape
    transition, readout = form.weights[:, :nx, :nx], form.weights[:, nx:, :nx]
    patterns = np.vstack([np.zeros(ny), np.ones(ny), *([np.eye(ny), 1 - np.eye(ny)] if ny > 1 else [])])
    loops = transition - (form.observer * patterns[:, None, None]) @ readout
    return bool(np.isfinite(loops).all() and abs(np.linalg.eigvals(loops)).max(initial=0) <= MAX_RADIUS)


def with_poles_inside(member: StateSpace, reach: float = np.inf) -> StateSpace:
    """The member with each pole that lies up to `reach` outside the unit circle moved onto it."""
    nx = len(member.start)
    transition = member.weights[0, :nx, :nx]
    if not np.isfinite(transition).all():
        return member
    poles, vectors = np.linalg.eig(transition)
    if not 1 < abs(poles).max(initial=0) <= 1 + reach:
        return member
    moves = poles / np.maximum(abs(poles), 1) - poles
    weights = member.weights.copy()
    weights[0, :nx, :nx] += (vectors * moves @ np.linalg.pinv(vectors)).real
    return replace(member, weights=weights)


def amplifies_errors(form: StateSpace, records: Sequence[Record], warmup: int) -> bool:
    """Whether the observer feeds errors back with the wrong sign, somewhere in or near the training range.

    The units change the loop's gain from place to place, so that it can latch although `is_stable` holds.
    Each trial shifts a stretch of the logged inputs, and measures the form's own free run plus enlarged
    logged errors.
    """
    rows, inputs = _shifted_stretches([record[warmup:] for record in records])
    errors = ERROR_FACTOR * free_run_errors(form, records, warmup)
    states = np.tile(form.start, (TRIALS, 1))
    free_run, _ = form.run(states, inputs, np.empty((TRIALS, 0, errors.shape[1])))
    measured = free_run + errors[rows]
    one_step, _ = form.run(states, inputs, measured)
    allowed = MAX_AMPLIFICATION * np.fmax(rms(errors[rows].swapaxes(0, 1)), rms(errors))
    return bool((rms((measured - one_step).swapaxes(0, 1)) > allowed).any())


def strays(members: Sequence[StateSpace], records: Sequence[Record]) -> Mask:
    """Which members part from the others near the training range, where no validation row can show it."""
    _, inputs = _shifted_stretches(records)
    unmeasured = np.empty((TRIALS, 0, records[0].outputs.shape[1]))
    runs = np.array([one.run(np.tile(one.start, (TRIALS, 1)), inputs, unmeasured)[0] for one in members])
    runs = runs[:, :, TRIAL_ROWS // 4 :]  # past the start from an unobserved state
    distances = np.sqrt(np.square(runs - np.median(runs, axis=0)).mean(axis=(1, 2)))
    return np.asarray((distances > MAX_DISTANCE_RATIO * np.median(distances, axis=0)).any(axis=1))


def _shifted_stretches(records: Sequence[Record]) -> tuple[Ints, Floats]:
    """The row numbers [trials, T] of random stretches, and their inputs with a constant added to each."""
    random = np.random.default_rng(0)
    logged = np.vstack([record.inputs for record in records])
    rows = (random.integers(len(logged), size=(TRIALS, 1)) + np.arange(TRIAL_ROWS)) % len(logged)
    shifts = random.uniform(-MAX_INPUT_SHIFT, MAX_INPUT_SHIFT, size=(TRIALS, 1, logged.shape[1]))
    return rows, logged[rows] + shifts


def has_safe_observer(form: StateSpace, records: Sequence[Record], warmup: int) -> bool:
    """Whether the observer is stable, and leaves no output worse one step ahead than in a free run."""
    if not is_stable(form):
        return False
    one_step = rms(free_run_errors(form, records, warmup, one_step=True))
    return bool((one_step <= ONE_STEP_TOLERANCE * rms(free_run_errors(form, records, warmup))).all())
