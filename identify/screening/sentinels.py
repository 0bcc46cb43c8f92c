"""Sentinels: what a logger writes in place of a value, far outside the range of the signal.

Distances are counted in reaches. A signal's reach on one side is the distance from the median of its distinct
values to the last one there, so a long tail of real spikes widens it, and a long hold does not narrow it.
"""

import re

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.data.cycles import cycles_since, stretches
from hcci.identify.screening.holds import repeat_lengths

# Gaps to the nearest other value, in reaches.
CODE_GAP = 2
SET_VALUE_GAP = 8
"""For an input, and for a value that an output takes again and again."""
SPIKE_GAP = 40
"""For an output's lone value, which could be a real spike."""

MAX_ISOLATED_ROWS = 3
MAX_SET_VALUE_SHARE = 0.05
MAX_SMALL_CODE_SHARE = 0.25
MIN_LEVELS = 8
"""Fewer distinct values say little of a signal's range."""
RESPONSE_ROWS = 30
"""An output has answered an input within this many rows."""

_SMALL_CODES = (0, -1, 99, -99, 127, -127, -128, 254, 255)
"""These can be real values too."""
_CODE_DIGITS = re.compile(r"9{3,}|3276[78]|6553[45]|214748|429497|167772")
"""Nines, and the ends of 16, 24 and 32 bit integers, to six digits and with the decimal mark anywhere."""
_LARGE_CODE = 300
_MAX_CODE_TRIALS = 8


def output_sentinels(values: Floats, *, codes_only: bool = False) -> Mask:
    """The sentinels among a measurement's `values` [T]. With `codes_only`, only the usual numbers count."""
    found = np.zeros(len(values), bool)
    levels = np.unique(values[np.isfinite(values)])
    for sign in (1, -1):
        side = _Side(sign * levels, sign)
        for level, gap, is_code in side.outermost():
            rows = values == sign * level
            if is_code:
                stands_out = len(levels) >= MIN_LEVELS or gap > SET_VALUE_GAP
                is_rare = rows.mean() <= MAX_SMALL_CODE_SHARE
                is_sentinel = gap > CODE_GAP and (_is_large(level) or (is_rare and stands_out))
            elif codes_only or len(levels) < MIN_LEVELS:
                is_sentinel = False
            else:
                is_sentinel = gap > (SET_VALUE_GAP if len(stretches(rows)) > 1 else SPIKE_GAP)
            if not is_sentinel:
                break
            found |= rows
    return found


def input_sentinels(
    values: Floats, outputs: Floats, *, in_order: bool, known: Floats, codes_only: bool
) -> Mask:
    """The sentinels among an input's `values` [T].

    A far value is real if the `outputs` [T, ny] answer it, as in a fuel cut. `in_order` says that the rows
    follow each other in time, and `known` are values that the input is known to take. With
    `codes_only`, only the usual numbers count.
    """
    levels = np.unique(np.append(values[np.isfinite(values)], known))
    is_isolated = (repeat_lengths(values) <= MAX_ISOLATED_ROWS) & in_order
    certain, suspect = np.zeros((2, len(values)), bool)
    for sign in (1, -1):
        side = _Side(sign * levels, sign)
        for level, gap, is_code in side.outermost():
            if not is_code or gap <= CODE_GAP or sign * level in known:
                break
            rows = values == sign * level
            if _is_large(level):
                certain |= rows
            elif _is_rare(rows):
                suspect |= rows & (is_isolated | (gap > SET_VALUE_GAP))
        far = sign * values > side.edge(SET_VALUE_GAP if len(levels) >= MIN_LEVELS else 10 * SET_VALUE_GAP)
        far &= ~certain & ~np.isin(values, known)
        if not codes_only and far.any() and far.sum() <= max(1, MAX_SET_VALUE_SHARE * len(far)):
            # Another operating point is far too, but it is held, and of the same order as the others.
            other_order = (abs(values) > 3 * abs(side.center)) | (sign * values * side.center < 0)
            for rows in stretches(far):
                is_short = rows.stop - rows.start <= MAX_ISOLATED_ROWS
                if in_order and is_short:
                    suspect[rows] = True
                elif not in_order or np.ptp(values[rows]) == 0:
                    suspect[rows] |= other_order[rows]
    return certain | (suspect & ~_answered(suspect, outputs, in_order))


class _Side:
    """The distinct values above a signal's center. For the lower side, they are given negated."""

    def __init__(self, levels: Floats, sign: int) -> None:
        levels = np.sort(levels)
        ends = np.union1d(levels[:_MAX_CODE_TRIALS], levels[-_MAX_CODE_TRIALS:])
        self._codes = [level for level in ends if _is_code(sign * level)]
        plain = levels[~np.isin(levels, self._codes)]
        self.center, self._least_reach = 0.0, np.inf
        if len(plain):
            self.center = float(np.median(plain))
            spread = np.quantile(abs(plain - self.center), 0.5, method="lower")
            self._least_reach = float(spread) or max(abs(self.center) / 2, 1.0)
        self._levels = np.append(self.center, levels[levels > self.center])
        self._plain = np.append(self.center, plain[plain > self.center])

    def outermost(self) -> list[tuple[float, float, bool]]:
        """From outside in: each value, its gap to the next that is no code, and whether it is a code."""
        found = []
        for level in self._levels[:0:-1][:_MAX_CODE_TRIALS]:
            inner = self._plain[np.searchsorted(self._plain, level) - 1]
            gap = (level - inner) / max(inner - self.center, self._least_reach)
            found.append((float(level), float(gap), level in self._codes))
        return found

    def edge(self, gap: float) -> float:
        """The last value before the first gap of that many reaches, or infinity if there is none."""
        reaches = np.maximum(self._levels[:-1] - self.center, self._least_reach)
        wide = np.flatnonzero(np.diff(self._levels) > gap * reaches)
        return float(self._levels[wide[0]]) if len(wide) else np.inf


def _is_code(value: float) -> bool:
    digits = f"{abs(value):.5e}".partition("e")[0].replace(".", "").rstrip("0")
    return value in _SMALL_CODES or abs(value) >= 1e30 or bool(_CODE_DIGITS.fullmatch(digits))


def _is_large(code: float) -> bool:
    return abs(code) > _LARGE_CODE


def _is_rare(rows: Mask) -> bool:
    return bool(rows.sum() <= max(2, MAX_SET_VALUE_SHARE * len(rows)))


def _answered(suspect: Mask, outputs: Floats, in_order: bool) -> Mask:
    """The suspect rows after which an output lies well outside the range that it has elsewhere."""
    answered = np.zeros(len(suspect), bool)
    if not suspect.any():
        return answered
    lag = RESPONSE_ROWS if in_order else 0
    elsewhere = pd.DataFrame(outputs[cycles_since(suspect) > lag])
    never_seen = _beyond(outputs, *elsewhere.quantile([0, 1]).to_numpy())
    # Misfires elsewhere widen the range, so on the same or the next row a rare value is enough.
    rare = _beyond(outputs, *elsewhere.quantile([0.005, 0.995]).to_numpy())
    for rows in stretches(suspect):
        answered[rows] = never_seen[rows.start : rows.stop + lag].any()
        answered[rows] |= rare[rows.start : rows.stop + min(lag, 1)].any()
    return answered


def _beyond(outputs: Floats, low: Floats, high: Floats) -> Mask:
    margin = (high - low) / 4
    return np.asarray(((outputs < low - margin) | (outputs > high + margin)).any(axis=1))
