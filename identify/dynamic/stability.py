"""The stability of a state-space form, in a free run and with its observer.

Its units are bounded, so the poles of the linear part alone decide whether it can diverge.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.metrics import free_run_errors, rms
from hcci.identify.dynamic.state_space import StateSpace

MAX_RADIUS = 1 + 1e-7
"""An integrator's pole is at 1, to within rounding."""
INTEGRATOR_REACH = 0.002
"""How far outside the unit circle noise may put the estimate of such a pole."""
ONE_STEP_TOLERANCE = 1.001
"""Where the errors are white noise, any gain at all adds a trace to them."""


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


def has_safe_observer(form: StateSpace, records: Sequence[Record], warmup: int) -> bool:
    """Whether the observer is stable, and leaves no output worse one step ahead than in a free run."""
    if not is_stable(form):
        return False
    one_step = rms(free_run_errors(form, records, warmup, one_step=True))
    return bool((one_step <= ONE_STEP_TOLERANCE * rms(free_run_errors(form, records, warmup))).all())
