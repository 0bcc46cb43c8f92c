"""The built-in engine: a physically reasoned stand-in for one cylinder of a recompression HCCI engine."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hcci.base.arrays import Floats
from hcci.simulator.engine_cycle import STATE, run_cycle
from hcci.simulator.engine_settings import EngineSettings

KELVIN = 273.15
LEAST_HEAT = 60.0
"""Joules below which an indicating system finds no burn, and so no CA50."""
INTAKE_WANDER, COOLANT_WANDER = 1.2, 0.8
"""Standard deviations in K."""
WANDER_CYCLES = 3000
WARM_UP = 5
"""Time constants of the walls for which the engine has run at its first command."""


class Engine:
    """Call `step` once for each cycle. The engine starts warm, and settled at its first command."""

    def __init__(self, seed: int = 0, settings: EngineSettings | None = None) -> None:
        self.settings = settings or EngineSettings()
        fields = self.settings.model_dump() | STATE
        self._record = np.array([tuple(fields.values())], [(name, float) for name in fields])
        self._chances = _chances(np.random.default_rng(seed), self.settings)
        self._intake_offset = self._coolant_offset = 0.0
        self._started = False

    @property
    def state(self) -> dict[str, float]:
        """What carries over to the next cycle, which no sensor shows."""
        return {name: float(self._record[name][0]) for name in STATE}

    def step(self, command: Mapping[str, float]) -> dict[str, float]:
        """Run one cycle at `fuel_mass` (mg), `ivo` and `evc` (degrees after gas-exchange top dead center)."""
        levels = max(command["fuel_mass"], 0) * 1e-6, float(command["ivo"]), float(command["evc"])
        if not self._started:
            self._warm_up(*levels)
        chance, (nmep_error, ca50_error, rise_error, intake_push, coolant_push) = next(self._chances)
        self._intake_offset += intake_push - self._intake_offset / WANDER_CYCLES
        self._coolant_offset += coolant_push - self._coolant_offset / WANDER_CYCLES
        intake = self.settings.intake_temp + self._intake_offset
        coolant = self.settings.coolant_temp + self._coolant_offset
        nmep, ca50, rise, heat, ivo, evc = run_cycle(
            self._record, *levels, intake + KELVIN, coolant + KELVIN, chance
        )
        return {
            "nmep": nmep + nmep_error,
            "ca50": ca50 + ca50_error if heat > LEAST_HEAT else math.nan,
            "max_pressure_rise": rise * (1 + rise_error),
            "intake_temp": intake,
            "coolant_temp": coolant,
            "ivo_actual": ivo,
            "evc_actual": evc,
        }

    def _warm_up(self, fuel: float, ivo: float, evc: float) -> None:
        self._record["ivo"], self._record["evc"], self._started = ivo, evc, True
        temps, calm = (self.settings.intake_temp + KELVIN, self.settings.coolant_temp + KELVIN), np.zeros(3)
        for _ in range(50 + round(WARM_UP * self.settings.wall_cycles)):
            run_cycle(self._record, fuel, ivo, evc, *temps, calm)


def _chances(rng: np.random.Generator, settings: EngineSettings) -> Iterator[tuple[Floats, list[float]]]:
    """For each cycle: the deviates of its physics; then the sensors' errors and the temperatures' pushes."""
    sensors = settings.noise * np.array([0.015, 0.3, 0.04])  # bar, degrees, and a share of the pressure rise
    pushes = settings.drift * math.sqrt(2 / WANDER_CYCLES) * np.array([INTAKE_WANDER, COOLANT_WANDER])
    while True:
        deviates = rng.standard_normal((256, 8))
        rest = deviates[:, 3:] * np.append(sensors, pushes)
        yield from zip(settings.noise * deviates[:, :3], rest.tolist(), strict=True)
