"""The observer of a state-space form: fitting it, and making sure that it does no harm."""

from collections.abc import Sequence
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
BISECTIONS = 6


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
    for factor in GAIN_FACTORS:
        trial = replace(member, observer=factor * member.observer)
        if is_stable(trial) and not amplifies_errors(trial, records, warmup):
            return trial
    return replace(member, observer=np.zeros_like(member.observer))


def with_safe_observer(form: StateSpace, records: Sequence[Record], warmup: int) -> StateSpace:
    """The form with gains that pass `has_safe_observer`: its own, or else new, smaller or no ones."""
    if has_safe_observer(form, records, warmup):
        return form
    if not form.hidden.size and form.observer.size <= MAX_REFITTED_GAINS:
        form = fit_observer(form, records, warmup)
        if has_safe_observer(form, records, warmup):
            return form
    # A warm-up finds the state by this gain, so no more of it is cut than must be.
    safe, unsafe = 0.0, 1.0
    for _ in range(BISECTIONS):
        middle = (safe + unsafe) / 2
        if has_safe_observer(replace(form, observer=middle * form.observer), records, warmup):
            safe = middle
        else:
            unsafe = middle
    return replace(form, observer=safe * form.observer)
