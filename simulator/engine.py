"""The built-in engine: a physically reasoned stand-in for one cylinder of a recompression HCCI engine."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.cycles import cycle_period
from hcci.simulator.engine_cycle import NOMINAL_SPEED, STATE, run_cycle
from hcci.simulator.engine_settings import EngineSettings

KELVIN = 273.15
MIN_DETECTED_HEAT = 60.0
"""Joules below which an indicating system finds no burn, and so no CA50."""
INTAKE_DRIFT_STD, COOLANT_DRIFT_STD = 1.2, 0.8
"""Standard deviations of the temperatures' slow drift, in K."""
DRIFT_CYCLES = 3000
"""The time constant of that drift, an Ornstein-Uhlenbeck process."""
WARM_UP_TIME_CONSTANTS = 5
"""Time constants of the walls for which the engine has run at its first command."""
SPEED_LAG_S, INTAKE_LAG_S = 0.5, 15.0
"""The time constants with which a dynamometer and an air heater follow their set points."""


class Engine:
    """One simulated cylinder. Call `step` once for each cycle. It starts warm, settled at its first command.

    Args:
        seed: Seed of the cycle-to-cycle scatter and of the temperatures' drift.
        settings: The engine's parameters; by default those of `EngineSettings()`.
        speed: In rpm, until a command asks for another.
    """

    def __init__(
        self, seed: int = 0, settings: EngineSettings | None = None, speed: float = NOMINAL_SPEED
    ) -> None:
        self.settings = settings or EngineSettings()
        fields = self.settings.model_dump() | STATE
        self._record = np.array([tuple(fields.values())], [(name, float) for name in fields])
        self._noise = _noise_per_cycle(np.random.default_rng(seed), self.settings)
        self._intake_offset = self._coolant_offset = 0.0
        self._speed, self._intake_temp = float(speed), self.settings.intake_temp
        self._started = False

    @property
    def state(self) -> dict[str, float]:
        """What carries over to the next cycle, which no sensor shows."""
        return {name: float(self._record[name][0]) for name in STATE}

    def step(self, command: Mapping[str, float]) -> dict[str, float]:
        """Run one cycle.

        Args:
            command: `fuel_mass` in mg, and `ivo` and `evc` in degrees after gas-exchange top dead center.
                Optionally the set points `speed` in rpm and `intake_temp` in °C, which act with a lag.

        Returns:
            `nmep` (bar), `ca50` (degrees; NaN if nothing burned), `max_pressure_rise` (bar/degree),
            `speed` (rpm), `intake_temp` and `coolant_temp` (°C), and the phasers' `ivo_actual` and
            `evc_actual` (degrees).
        """
        fuel_kg = max(command["fuel_mass"], 0) * 1e-6
        levels = fuel_kg, float(command["ivo"]), float(command["evc"])
        if "speed" in command or "intake_temp" in command or not self._started:
            self._follow_set_points(command)
        if not self._started:
            self._warm_up(*levels)
        deviates, (nmep_error, ca50_error, rise_error, intake_drift, coolant_drift) = next(self._noise)
        self._intake_offset += intake_drift - self._intake_offset / DRIFT_CYCLES
        self._coolant_offset += coolant_drift - self._coolant_offset / DRIFT_CYCLES
        intake = self._intake_temp + self._intake_offset
        coolant = self.settings.coolant_temp + self._coolant_offset
        nmep, ca50, rise, heat, ivo, evc = run_cycle(
            self._record, *levels, intake + KELVIN, coolant + KELVIN, deviates
        )
        return {
            "nmep": nmep + nmep_error,
            "ca50": ca50 + ca50_error if heat > MIN_DETECTED_HEAT else math.nan,
            "max_pressure_rise": rise * (1 + rise_error),
            "speed": self._speed,
            "intake_temp": intake,
            "coolant_temp": coolant,
            "ivo_actual": ivo,
            "evc_actual": evc,
        }

    def _follow_set_points(self, command: Mapping[str, float]) -> None:
        seconds = cycle_period(self._speed) if self._started else math.inf
        speed_error = command.get("speed", self._speed) - self._speed
        intake = self._intake_temp + self._intake_offset  # a heater's control takes out the drift
        intake_error = command.get("intake_temp", intake) - intake
        self._speed += speed_error * (1 - math.exp(-seconds / SPEED_LAG_S))
        self._intake_temp += intake_error * (1 - math.exp(-seconds / INTAKE_LAG_S))
        self._record["speed"] = self._speed

    def _warm_up(self, fuel: float, ivo: float, evc: float) -> None:
        self._started = True
        self._record["ivo"] = ivo
        self._record["evc"] = evc
        temps = self._intake_temp + KELVIN, self.settings.coolant_temp + KELVIN
        no_noise = np.zeros(3)
        for _ in range(50 + round(WARM_UP_TIME_CONSTANTS * self.settings.wall_cycles)):
            run_cycle(self._record, fuel, ivo, evc, *temps, no_noise)


def _noise_per_cycle(
    rng: np.random.Generator, settings: EngineSettings
) -> Iterator[tuple[Floats, list[float]]]:
    """For each cycle: three deviates for the physics; then three sensor errors and two steps of drift."""
    sensors = settings.noise * np.array([0.015, 0.3, 0.04])  # bar, degrees, and a share of the pressure rise
    drift_steps = (
        settings.drift * math.sqrt(2 / DRIFT_CYCLES) * np.array([INTAKE_DRIFT_STD, COOLANT_DRIFT_STD])
    )
    while True:
        deviates = rng.standard_normal((256, 8))
        rest = deviates[:, 3:] * np.append(sensors, drift_steps)
        yield from zip(settings.noise * deviates[:, :3], rest.tolist(), strict=True)
