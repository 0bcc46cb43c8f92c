"""Work, burn angles and peaks of pressure traces [cycles, angles], in bar and degrees."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.data.limits import Interval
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
_FILTER_MARGIN = 10
"""Degrees on either side of the evaluated part, in which the filter settles."""
_EXPONENTS = np.arange(1150, 1501) / 1000


def volume(angles: Floats, engine: IndicateSettings) -> Floats:
    """The cylinder's volume, as a share of its displacement, by the slider-crank equation."""
    theta = np.radians(angles)
    rod_ratio = 2 * engine.rod / engine.stroke
    travel = 1 - np.cos(theta) + rod_ratio - np.sqrt(rod_ratio**2 - np.sin(theta) ** 2)
    return np.asarray(1 / (engine.compression_ratio - 1) + travel / 2)


def volume_derivative(angles: Floats, engine: IndicateSettings) -> Floats:
    """The change of `volume` per degree."""
    return (volume(angles + 1e-3, engine) - volume(angles - 1e-3, engine)) / 2e-3


def low_pass(traces: Floats, step: float, wavelength: float) -> Floats:
    """What a fourth-order Butterworth filter gives, run forward and backward so that it shifts nothing."""
    count = traces.shape[1]
    if not wavelength:
        return traces
    # Less the line between its ends, a trace can be continued with zeros.
    line = traces[:, :1] + (traces[:, -1:] - traces[:, :1]) * np.linspace(0, 1, count)
    size = math.ceil(count / 64) * 64  # a length at which the FFT is quick
    gain = 1 / (1 + (np.fft.rfftfreq(size, step) * wavelength) ** 8)
    return np.asarray(np.fft.irfft(np.fft.rfft(traces - line, size) * gain, size)[:, :count] + line)


def _crossing(burned: Floats, angles: Floats, share: float, below: Mask) -> Floats:
    """Where each row reaches `share`, just after the last sample that is `below`."""
    rows = np.arange(len(burned))
    last_below = np.minimum(below.shape[1] - 1 - below[:, ::-1].argmax(axis=1), len(angles) - 2)
    before, after = burned[rows, last_below], burned[rows, last_below + 1]
    return np.asarray(angles[last_below] + (share - before) / (after - before) * (angles[1] - angles[0]))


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
            inside = Interval(*window).contains(angles)
            curves, target = volume(angles[inside], settings) ** -_EXPONENTS[:, None], pressure[inside]
            if not pegged:
                curves, target = curves - curves.mean(axis=1, keepdims=True), target - target.mean()
            return float(_EXPONENTS[np.argmax((curves @ target) ** 2 / (curves**2).sum(axis=1))])

        compression = exponent(settings.compression, mean, pegged=False)
        mean = cls(settings, angles, compression, compression).pegged(mean[None])[0]
        compression = exponent(settings.compression, mean, pegged=True)
        return cls(settings, angles, compression, exponent(settings.expansion, mean, pegged=True))

    def polytrope(self, traces: Floats) -> tuple[Floats, Floats]:
        """The least-squares zero and scale of each compression, as `zero + scale / volume**exponent`."""
        part = Interval(*self.settings.compression).contains(self.angles)
        curve = volume(self.angles[part], self.settings) ** -self.compression
        zero, scale = np.linalg.pinv(np.column_stack([np.ones_like(curve), curve])) @ traces[:, part].T
        return zero, scale

    def pegged(self, traces: Floats) -> Floats:
        """Absolute pressures. A piezoelectric sensor measures only changes."""
        peg = self.settings.peg
        if isinstance(peg, float):
            bottom = np.abs(self.angles % 720 - 540) <= 5
            if (bottom & (self.angles < 0)).any():  # prefer the one before this cycle's compression
                bottom &= self.angles < 0
            return np.asarray(traces - traces[:, bottom].mean(axis=1, keepdims=True) + peg)
        return traces if peg == "none" else traces - self.polytrope(traces)[0][:, None]

    def _heat_release(self, pressure: Floats, angles: Floats) -> tuple[Floats, Floats]:
        """The share of the apparent heat released by each angle, and the whole in bar × displacement."""
        volumes = volume(angles, self.settings)
        work = (pressure[:, 1:] + pressure[:, :-1]) / 2 * np.diff(volumes)
        pv_change = np.diff(pressure * volumes)
        before = Interval(self.settings.compression[1] - 10, self.settings.compression[1]).contains(angles)
        after = Interval(*self.settings.expansion).contains(angles)
        heat = np.zeros_like(pressure)
        burned = (angles > 0)[None].astype(float)
        # The first law, with an exponent that moves from the charge's to the products' as the charge burns.
        for _ in range(2):
            exponent = self.compression + (self.expansion - self.compression) * burned[:, 1:].clip(0, 1)
            np.cumsum(pv_change / (exponent - 1) + work, axis=1, out=heat[:, 1:])
            released = heat - heat[:, before].mean(axis=1, keepdims=True)
            total = released[:, after].mean(axis=1)
            burned = released / np.maximum(total, 1e-9)[:, None]
        return burned, total

    def __call__(self, traces: Floats) -> dict[str, Floats]:
        """Each of `UNITS` for each trace. All are NaN for a trace that lacks a sample."""
        settings, step = self.settings, self.angles[1] - self.angles[0]
        complete = np.asarray(np.isfinite(traces).all(axis=1))
        traces = np.where(complete[:, None], traces, 0)
        swept = volume_derivative(self.angles, settings) * step
        gross = swept * (np.abs((self.angles + 360) % 720 - 360) < 180)
        # A constant does no work, whatever the grid: take it out, so that pegging cannot matter.
        nmep = traces @ swept
        gmep = (traces - traces.min(axis=1, keepdims=True)) @ gross
        misfire = gmep < settings.misfire_below

        # Recompression around gas-exchange top dead center lies outside this part.
        first, last = settings.compression[1] - 10, settings.expansion[1]
        closed = Interval(first - _FILTER_MARGIN, last + _FILTER_MARGIN).contains(self.angles)
        pressure = low_pass(self.pegged(traces)[:, closed], step, settings.smoothing)
        angles = self.angles[closed]
        burned, total = self._heat_release(pressure, angles)
        unburned = np.maximum.accumulate(burned, axis=1) < 0.5
        with np.errstate(all="ignore"):
            burn_angles = {
                "ca10": _crossing(burned, angles, 0.1, (burned < 0.1) & unburned),
                "ca50": _crossing(burned, angles, 0.5, unburned),
                "ca90": _crossing(burned, angles, 0.9, np.maximum.accumulate(burned, axis=1) < 0.9),
            }
        values = {
            "nmep": nmep,
            "gmep": gmep,
            "pmep": nmep - gmep,
            **{name: np.where(misfire | (total <= 0), np.nan, angle) for name, angle in burn_angles.items()},
            "peak_pressure": pressure.max(axis=1),
            "peak_pressure_angle": angles[pressure.argmax(axis=1)],
            "max_pressure_rise": np.diff(pressure).max(axis=1) / step,
            "heat_release": total * np.pi / 4 * settings.bore**2 * settings.stroke * 1e-4,
            "misfire": misfire,
        }
        return {name: np.where(complete, column, np.nan) for name, column in values.items()}


def motored_offset(analysis: PressureAnalysis, mean: Floats) -> tuple[float, float]:
    """What to add to the angles of a `mean` motored trace, and the loss angle that is part of that.

    Heat loss makes the pressure peak early. At the peak dp = 0, so the loss there equals dV/V, which gives
    the angle. The loss is measured at the two steepest points of log V, where an error of angle hardly
    matters, and is about twice as large at the peak.
    """
    settings, angles = analysis.settings, analysis.angles
    log_pressure = np.log(analysis.pegged(mean[None])[0].clip(1e-3))

    def local_fit(center: float) -> np.polynomial.Polynomial:
        part = Interval(center - 10, center + 10).contains(angles)
        return np.polynomial.Polynomial.fit(angles[part], log_pressure[part], 4)

    peak = float(angles[np.argmax(np.where(np.abs(angles) < 60, log_pressure, -np.inf))])
    for _ in range(3):
        fine = peak + np.linspace(-2, 2, 4001)
        peak = float(fine[local_fit(peak)(fine).argmax()])
    if settings.loss_angle is not None:
        return -peak - settings.loss_angle, settings.loss_angle
    grid = np.linspace(0.1, 90, 900)
    rates = volume_derivative(grid, settings) / volume(grid, settings)
    steepest, loss = grid[rates.argmax()], 0.0
    for _ in range(3):
        tdc = peak + loss
        slopes = [local_fit(angle).deriv()(angle) for angle in (tdc - steepest, tdc + steepest)]
        loss = float(-2 * np.mean(slopes) / analysis.compression / (rates[0] / grid[0]))
    return -peak - loss, loss
