"""Engines to judge the rig on: `ENGINES` have three actuators, and `LARGE_ENGINES` six or nine.

`HELD_OUT` is for final figures only. No setting or rule is chosen by how the rig does on it.

From the shell:  hcci run simulated --plant benchmarks/engines.py:Rebreather --set safe_point.evc=-96 …
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.many_actuators import DualFuel, LeanSpark, Reactivity
from hcci.rig.config.config import Config, load_config
from hcci.simulator.plants import Plant


class Rebreather:
    """An empirical engine that shares no equation with the built-in one.

    One number, the charge's heat, sets the phasing. Its stable band bends, since one intake timing traps the
    most heat. Its phasers answer after a dead time and overshoot, its fuel passes through a film, its liner
    warms very slowly, its noise has heavy tails, and once the flame is out it takes more heat to light it.
    """

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._sent: deque[tuple[float, float]] = deque(maxlen=3)
        self._cams, self._speeds = [0.0, 0.0], [0.0, 0.0]
        self._film = self._exhaust = self._liner = self._leftover = self._flame = 0.0
        self._cycle = 0

    def step(self, command: Mapping[str, float]) -> dict[str, float]:
        fuel, cams = command["fuel_mass"], (command["ivo"], command["evc"])
        if not self._sent:
            self._cams, self._film, self._exhaust, self._liner, self._flame = [*cams], fuel, fuel, fuel, 1.0
        self._sent.append(cams)
        for k, wanted in enumerate(self._sent[0]):
            self._speeds[k] = min(max(0.55 * self._speeds[k] + 0.1 * (wanted - self._cams[k]), -2.2), 2.2)
            self._cams[k] += self._speeds[k]
        ivo, evc = self._cams
        self._film += (fuel - self._film) / 6
        charge = 0.85 * fuel + 0.15 * self._film + 0.5 * self._leftover
        self._cycle += 1
        intake = command.get("intake_temp", 50) + 1.5 * math.sin(self._cycle / 900)

        heat = 0.72 * (-96 - evc) - 0.014 * (ivo - 108) ** 2 + 0.2 * (intake - 50)
        heat += 2.9 * (self._exhaust - 9.5) + 0.7 * (self._liner - 9.5) + 4.0 * self._leftover
        heat += 0.45 * self._rng.standard_t(8) + 9 * (1 - self._flame) * min(max((-90 - evc) / 6, -0.5), 1)
        ca50 = 4.5 - 0.8 * heat + math.exp(min(-(heat + 4) / 2.5, 4))
        burned = charge / (1 + math.exp(min((ca50 - 22) / 2.2, 40)))
        self._leftover = min(charge - burned, 2.5)
        self._exhaust += (max(burned, 0.55 * fuel) - self._exhaust) * 0.6
        self._liner += (burned - self._liner) / 120
        self._flame += (burned / max(charge, 0.1) - self._flame) / 5
        errors = self._rng.standard_normal(3)
        return {
            "nmep": 0.27 * burned * (1 - ((min(ca50, 30) - 7) / 45) ** 2) - 0.1 + 0.03 * errors[0],
            "ca50": ca50 + 0.5 * errors[1] if burned > 2 else math.nan,
            "max_pressure_rise": 0.5
            + burned * (0.95 / (1 + math.exp(ca50 / 9 - 0.5))) * (1 + 0.05 * errors[2]),
            "intake_temp": intake,
            "coolant_temp": 90 + 0.4 * (self._liner - 9.5),
        }


@dataclass(frozen=True)
class TestEngine:
    """Run it with `run_simulated(engine.config("paper"), out, plant=engine.plant)`."""

    name: str
    plant: Callable[..., Plant] | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    own_config: str | None = None
    """A file in benchmarks/configs, for an engine that the bundled configs do not fit."""

    @property
    def config_file(self) -> Path | None:
        return Path(__file__).with_name("configs") / self.own_config if self.own_config else None

    def config(self, base: str = "simulated", overrides: Mapping[str, Any] | None = None) -> Config:
        """Its own config, or else the bundled config `base` with this engine's parameters and safe point."""
        return load_config(self.config_file or base, {**self.overrides, **(overrides or {})})


OTHER_PARAMETERS = {
    "noise": 1.3,
    "intake_temp": 45,
    "compression_ratio": 12.5,
    "intake_duration": 138,
    "reactivity": 0.45,
    "activation_temp": 11_000,
    "burn_duration": 10.5,
    "quench_angle": 25,
    "quench_width": 2.2,
    "wall_heating": 0.6,
    "wall_cycles": 90,
    "wall_wetting": 0.6,
    "phaser_cycles": 4,
    "advance_rate": 1.6,
    "retard_rate": 4,
}

ENGINES = (
    TestEngine("built-in"),
    TestEngine(
        "other parameters",
        overrides={
            "simulator.engine": OTHER_PARAMETERS,
            "safe_point": {"fuel_mass": 9, "ivo": 100, "evc": -96},
        },
    ),
    TestEngine("other equations", Rebreather, {"safe_point": {"fuel_mass": 9.5, "ivo": 106, "evc": -96}}),
)

HELD_OUT = TestEngine("lean spark, 6 actuators, held out", LeanSpark, own_config="lean_spark.yaml")
LARGE_ENGINES = (
    TestEngine("dual fuel, 6 actuators", DualFuel, own_config="dual_fuel.yaml"),
    TestEngine("reactivity, 9 actuators", Reactivity, own_config="reactivity.yaml"),
    HELD_OUT,
)
