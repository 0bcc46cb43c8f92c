"""Cylinder pressure with a known burn, by the first law. It shares no code with `hcci.data.pressure`."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats

ENGINE = {"bore": 86.0, "stroke": 86.0, "rod": 145.0, "compression_ratio": 11.25}
_BORE, _CRANK, _ROD = 0.086, 0.043, 0.145
_AREA = np.pi / 4 * _BORE**2
_SWEPT = 2 * _CRANK * _AREA
_STEP = 0.1
_FINE = np.arange(-3600, 3601) * _STEP
_INTAKE_CLOSES, _EXHAUST_OPENS = -140, 125
_INTAKE, _EXHAUST = 1.0e5, 1.08e5


def _volume(angles: Floats | float) -> Floats:
    turn = np.radians(angles)
    pin = _CRANK * np.cos(turn) + np.sqrt(_ROD**2 - (_CRANK * np.sin(turn)) ** 2)
    return np.asarray(_SWEPT / (ENGINE["compression_ratio"] - 1) + _AREA * (_CRANK + _ROD - pin))


@dataclass(frozen=True)
class Cycles:
    pressure: Floats
    """In bar, as [cycles, angles], every 0.1° from −360° to 360°."""
    nmep: Floats
    gmep: Floats

    def at(self, angles: Floats) -> Floats:
        return np.array([np.interp(angles, _FINE[:-1], trace[:-1], period=720) for trace in self.pressure])


def burn_angle(ca50: Floats | float, duration: Floats | float, share: float) -> Floats:
    """Where a Wiebe burn with this CA50, and this duration from 10% to 90%, reaches `share`."""
    low, middle, high, wanted = (-np.log1p(-np.array([0.1, 0.5, 0.9, share]))) ** (1 / 3)
    return np.asarray(ca50 + (wanted - middle) * duration / (high - low))


def simulate(
    ca50: Floats, duration: Floats, heat: Floats, *, gamma: float | None = None, overlap: float = 95
) -> Cycles:
    """A cycle for each burn of `heat` joules, with the valves shut for `overlap` degrees around gas exchange.

    With `gamma` the gas is ideal and the walls take no heat. Without, the ratio of specific heats falls with
    temperature, and the walls take heat by Woschni's correlation at 2500 rpm.
    """
    start = burn_angle(ca50, duration, 0)
    scale = burn_angle(ca50, duration, 1 - np.exp(-1)) - start
    released = heat[:, None] * -np.expm1(-(((_FINE - start[:, None]) / scale[:, None]).clip(0) ** 3))
    volume = _volume(_FINE)
    pressure = np.full(released.shape, _INTAKE)
    first, last = (round((angle + 360) / _STEP) for angle in (_INTAKE_CLOSES, _EXHAUST_OPENS))
    charge = _INTAKE * volume[first] / 450  # mass times gas constant
    for k in range(first, last):
        now, space = pressure[:, k], volume[k]
        temperature = now * space / charge
        ratio = gamma or 1.39 - 6e-5 * temperature
        transfer = 3.26 * _BORE**-0.2 * (now / 1e3) ** 0.8 * temperature**-0.55 * (2.28 * 7.17) ** 0.8
        lost = (
            0 if gamma else transfer * (2 * _AREA + 4 * space / _BORE) * (temperature - 430) * _STEP / 15_000
        )
        added = (ratio - 1) * (released[:, k + 1] - released[:, k] - lost) / ((space + volume[k + 1]) / 2)
        squeeze = (space / volume[k + 1]) ** (ratio / 2)
        pressure[:, k + 1] = (now * squeeze + added) * squeeze
    blowdown = np.exp(-(((_FINE[last:] - _EXHAUST_OPENS) / 25) ** 2))
    pressure[:, last:] = _EXHAUST + (pressure[:, last, None] - _EXHAUST) * blowdown
    trapped = np.abs(_FINE) > 360 - overlap
    pressure[:, trapped] = _EXHAUST * (_volume(overlap) / volume[trapped]) ** 1.32
    work = (pressure[:, 1:] + pressure[:, :-1]) / 2e5 * np.diff(volume) / _SWEPT
    return Cycles(pressure / 1e5, work.sum(axis=1), work[:, 1800:5400].sum(axis=1))
