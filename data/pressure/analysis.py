"""Work, burn angles and peaks of pressure traces [cycles, angles], in bar and degrees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.data.pressure.settings import IndicateSettings

UNITS = {
    "nmep": "bar",
    "gmep": "bar",
    "pmep": "bar",
    "ca10": "deg",
    "ca50": "deg",
    "ca90": "deg",
    "peak_pressure": "bar",
    "peak_pressure_angle": "deg",
    "max_pressure_rise": "bar/deg",
    "heat_release": "J",
    "misfire": "",
}
_MARGIN = 10
"""Degrees on either side of the evaluated part, in which the filter settles."""
_EXPONENTS = np.arange(1150, 1501) / 1000


def volume(angles: Floats, engine: IndicateSettings) -> Floats:
    """The cylinder's volume, as a share of its displacement."""
    turn, rod = np.radians(angles), 2 * engine.rod / engine.stroke
    travel = 1 - np.cos(turn) + rod - np.sqrt(rod**2 - np.sin(turn) ** 2)
    return np.asarray(1 / (engine.compression_ratio - 1) + travel / 2)


def volume_slope(angles: Floats, engine: IndicateSettings) -> Floats:
    """Per degree."""
    return (volume(angles + 1e-3, engine) - volume(angles - 1e-3, engine)) / 2e-3


def _within(angles: Floats, first: float, last: float) -> Mask:
    return (angles >= first) & (angles <= last)


def low_pass(traces: Floats, step: float, wavelength: float) -> Floats:
    """What a fourth-order Butterworth filter gives, run forward and backward so that it shifts nothing."""
    count = traces.shape[1]
    if not wavelength:
        return traces
    # Less the line between its ends, a trace can be continued with zeros.
    line = traces[:, :1] + (traces[:, -1:] - traces[:, :1]) * np.linspace(0, 1, count)
    size = -(-count // 64) * 64
    gain = 1 / (1 + (np.fft.rfftfreq(size, step) * wavelength) ** 8)
    return np.asarray(np.fft.irfft(np.fft.rfft(traces - line, size) * gain, size)[:, :count] + line)


def _crossing(burned: Floats, angles: Floats, share: float, below: Mask) -> Floats:
    """Where each row reaches `share`, just after the last sample that is `below`."""
    rows = np.arange(len(burned))
    at = np.minimum(below.shape[1] - 1 - below[:, ::-1].argmax(axis=1), len(angles) - 2)
    before, after = burned[rows, at], burned[rows, at + 1]
    return np.asarray(angles[at] + (share - before) / (after - before) * (angles[1] - angles[0]))


@dataclass(frozen=True)
class PressureAnalysis:
    """How the traces of one file are evaluated."""

    settings: IndicateSettings
    angles: Floats
    """Evenly spaced over one cycle, after firing top dead center, with no wrap in the closed part."""
    compression: float
    expansion: float
    """The polytropic exponents."""

    @classmethod
    def fitted(cls, settings: IndicateSettings, angles: Floats, mean: Floats) -> Self:
        """With the exponents that suit a file's `mean` trace. They take up most of the loss to the walls."""
        if settings.gamma:
            return cls(settings, angles, settings.gamma, settings.gamma)

        def exponent(window: tuple[float, float], pressure: Floats, *, pegged: bool) -> float:
            part = _within(angles, *window)
            curves, target = volume(angles[part], settings) ** -_EXPONENTS[:, None], pressure[part]
            if not pegged:
                curves, target = curves - curves.mean(axis=1, keepdims=True), target - target.mean()
            return float(_EXPONENTS[np.argmax((curves @ target) ** 2 / (curves**2).sum(axis=1))])

        up = exponent(settings.compression, mean, pegged=False)
        mean = cls(settings, angles, up, up).pegged(mean[None])[0]
        up = exponent(settings.compression, mean, pegged=True)
        return cls(settings, angles, up, exponent(settings.expansion, mean, pegged=True))

    def polytrope(self, traces: Floats) -> tuple[Floats, Floats]:
        """The least-squares zero and scale of each compression, as `zero + scale / volume**exponent`."""
        part = _within(self.angles, *self.settings.compression)
        curve = volume(self.angles[part], self.settings) ** -self.compression
        zero, scale = np.linalg.pinv(np.column_stack([np.ones_like(curve), curve])) @ traces[:, part].T
        return zero, scale

    def pegged(self, traces: Floats) -> Floats:
        """Absolute pressures. A piezoelectric sensor measures only changes."""
        if isinstance(peg := self.settings.peg, float):
            bottom = np.abs(self.angles % 720 - 540) <= 5
            bottom &= (self.angles < 0) | ~(bottom & (self.angles < 0)).any()
            return np.asarray(traces - traces[:, bottom].mean(axis=1, keepdims=True) + peg)
        return traces if peg == "none" else traces - self.polytrope(traces)[0][:, None]

    def _heat(self, pressure: Floats, angles: Floats) -> tuple[Floats, Floats]:
        """The share of the apparent heat released by each angle, and the whole in bar × displacement."""
        space = volume(angles, self.settings)
        work = (pressure[:, 1:] + pressure[:, :-1]) / 2 * np.diff(space)
        stored = np.diff(pressure * space)
        before = _within(angles, self.settings.compression[1] - 10, self.settings.compression[1])
        after = _within(angles, *self.settings.expansion)
        heat = np.zeros_like(pressure)
        burned = (angles > 0)[None].astype(float)
        # The first law, with an exponent that moves from the charge's to the products' as the charge burns.
        for _ in range(2):
            exponent = self.compression + (self.expansion - self.compression) * burned[:, 1:].clip(0, 1)
            np.cumsum(stored / (exponent - 1) + work, axis=1, out=heat[:, 1:])
            released = heat - heat[:, before].mean(axis=1, keepdims=True)
            total = released[:, after].mean(axis=1)
            burned = released / np.maximum(total, 1e-9)[:, None]
        return burned, total

    def __call__(self, traces: Floats) -> dict[str, Floats]:
        """Each of `UNITS` for each trace. All are NaN for a trace that lacks a sample."""
        settings, step = self.settings, self.angles[1] - self.angles[0]
        whole = np.asarray(np.isfinite(traces).all(axis=1))
        traces = np.where(whole[:, None], traces, 0)
        swept = volume_slope(self.angles, settings) * step
        gross = swept * (np.abs((self.angles + 360) % 720 - 360) < 180)
        # A constant does no work, whatever the grid: take it out, so that pegging cannot matter.
        nmep, gmep = traces @ swept, (traces - traces.min(axis=1, keepdims=True)) @ gross
        misfire = gmep < settings.misfire_below

        # Recompression around gas-exchange top dead center lies outside this part.
        part = _within(self.angles, settings.compression[1] - 10 - _MARGIN, settings.expansion[1] + _MARGIN)
        pressure, angles = low_pass(self.pegged(traces)[:, part], step, settings.smoothing), self.angles[part]
        burned, total = self._heat(pressure, angles)
        unburned = np.maximum.accumulate(burned, axis=1) < 0.5
        with np.errstate(all="ignore"):
            found = {
                "ca10": _crossing(burned, angles, 0.1, (burned < 0.1) & unburned),
                "ca50": _crossing(burned, angles, 0.5, unburned),
                "ca90": _crossing(burned, angles, 0.9, np.maximum.accumulate(burned, axis=1) < 0.9),
            }
        values = {
            "nmep": nmep,
            "gmep": gmep,
            "pmep": nmep - gmep,
            **{name: np.where(misfire | (total <= 0), np.nan, angle) for name, angle in found.items()},
            "peak_pressure": pressure.max(axis=1),
            "peak_pressure_angle": angles[pressure.argmax(axis=1)],
            "max_pressure_rise": np.diff(pressure).max(axis=1) / step,
            "heat_release": total * np.pi / 4 * settings.bore**2 * settings.stroke * 1e-4,
            "misfire": misfire,
        }
        return {name: np.where(whole, column, np.nan) for name, column in values.items()}


def motored_offset(evaluation: PressureAnalysis, mean: Floats) -> tuple[float, float]:
    """What to add to the angles of a `mean` motored trace, and the loss angle that is part of that.

    Heat loss makes the pressure peak early. At the peak dp = 0, so the loss there equals dV/V, which gives
    the angle. The loss is measured at the two steepest points of log V, where an error of angle hardly
    matters, and is about twice as large at the peak.
    """
    settings, angles = evaluation.settings, evaluation.angles
    logs = np.log(evaluation.pegged(mean[None])[0].clip(1e-3))

    def near(center: float) -> np.polynomial.Polynomial:
        part = _within(angles, center - 10, center + 10)
        return np.polynomial.Polynomial.fit(angles[part], logs[part], 4)

    peak = float(angles[np.argmax(np.where(np.abs(angles) < 60, logs, -np.inf))])
    for _ in range(3):
        fine = peak + np.linspace(-2, 2, 4001)
        peak = float(fine[near(peak)(fine).argmax()])
    if settings.loss_angle is not None:
        return -peak - settings.loss_angle, settings.loss_angle
    trial = np.linspace(0.1, 90, 900)
    rates = volume_slope(trial, settings) / volume(trial, settings)
    steepest, loss = trial[rates.argmax()], 0.0
    for _ in range(3):
        slopes = [near(at).deriv()(at) for at in (peak + loss - steepest, peak + loss + steepest)]
        loss = float(-2 * np.mean(slopes) / evaluation.compression / (rates[0] / trial[0]))
    return -peak - loss, loss
