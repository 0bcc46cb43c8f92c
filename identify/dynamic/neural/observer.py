"""The observer of a state-space form: fitting it, and making sure that it does no harm."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hcci.identify.dataset.records import Record, sample_blocks
from hcci.identify.dynamic.neural.jacobian import StackedRecords, with_parameters
from hcci.identify.dynamic.neural.levenberg_marquardt import Prior, TrainingState, levenberg_marquardt
from hcci.identify.dynamic.stability import amplifies_errors, has_safe_observer, is_stable
from hcci.identify.dynamic.state_space import StateSpace

MIN_BLOCK_ROWS = 600
GAIN_FACTORS = (1.0, 0.7, 0.4, 0.2, 0.05)
MAX_REFITTED_GAINS = 100


def spread_blocks(records: Sequence[Record], rows: int) -> list[Record]:
    """About that many rows: in a few long blocks, for the slow states, but from all over many records."""
    return sample_blocks(records, rows, max(min(2 * len(records), rows // MIN_BLOCK_ROWS), 4))


def fit_observer(member: StateSpace, records: Sequence[Record], warmup: int) -> StateSpace:
    """The member with the initial state and the stable observer gain that serve both of their uses best:
    a free run after a warm-up at any row, and one-step prediction."""
    blocks = spread_blocks(records, 6000)
    length = warmup + 50
    stride = max(sum(map(len, blocks)) // 100, 5)
    pieces = [block[start : start + length] for block in blocks for start in range(0, len(block), stride)]
    rows = StackedRecords.of(pieces, warmup, observed=blocks)
    zeros = np.zeros(member.initial.size + member.observer.size)
    prior = Prior(zeros, zeros + 1, zeros.astype(int))
    member = levenberg_marquardt(TrainingState(with_parameters(member, zeros), prior), rows, 7).member
    if not member.hidden.size:
        return member
    return _with_gain_cut(member, lambda trial: not amplifies_errors(trial, records, warmup))


def with_safe_observer(form: StateSpace, records: Sequence[Record], warmup: int) -> StateSpace:
    """The form with gains that pass `has_safe_observer`: its own, or else new, smaller or no ones."""
    if has_safe_observer(form, records, warmup):
        return form
    if not form.hidden.size and form.observer.size <= MAX_REFITTED_GAINS:
        form = fit_observer(form, records, warmup)
    return _with_gain_cut(form, lambda trial: has_safe_observer(trial, records, warmup))


def _with_gain_cut(form: StateSpace, is_safe: Callable[[StateSpace], bool]) -> StateSpace:
    """The form with the largest share of its gain that is stable and safe, or with none."""
    for factor in GAIN_FACTORS:
        trial = replace(form, observer=factor * form.observer)
        if is_stable(trial) and is_safe(trial):
            return trial
    return replace(form, observer=np.zeros_like(form.observer))
