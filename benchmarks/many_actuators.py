"""Empirical engines with six and nine actuators: a slow air path, a slow exhaust, and curved limits.

Their configs are in benchmarks/configs. Each starts settled at its first command, and follows `speed` and
`intake_temp` if the command has them.

From the shell:  hcci survey benchmarks/configs/dual_fuel.yaml --plant benchmarks/many_actuators.py:DualFuel
"""

import math
from collections.abc import Mapping

import numpy as np

AIR_PER_HPA = 0.52  # mg in a half-liter cylinder at 40 °C
BAR_PER_JOULE = 0.0085  # 42% indicated efficiency in that cylinder


def logistic(x: float) -> float:
    return 1 / (1 + math.exp(min(-x, 40)))


class LaggingEngine:
    """What these engines share: first-order lags, noise, and the test cell's conditions."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._states: dict[str, float] = {}

    def lag(self, name: str, target: float, cycles: float) -> float:
        """The state `name` after one more cycle toward `target`, with a time constant of `cycles`."""
        state = self._states.get(name, target)
        self._states[name] = state + (target - state) / cycles
        return self._states[name]

    def step(self, command: Mapping[str, float]) -> dict[str, float]:
        speed = self.lag("speed", command.get("speed", 2000), 25)
        intake = self.lag("intake", command.get("intake_temp", 40), 300)
        results = self.burn(command, speed, intake, self._rng.standard_normal(6).tolist())
        return results | {"speed": speed, "intake_temp": intake}

    def burn(
        self, command: Mapping[str, float], speed: float, intake: float, noise: list[float]
    ) -> dict[str, float]:
        raise NotImplementedError


class DualFuel(LaggingEngine):
    """A diesel engine with hydrogen in its intake. Too little diesel does not light a diluted charge."""

    def burn(
        self, command: Mapping[str, float], speed: float, intake: float, noise: list[float]
    ) -> dict[str, float]:
        diesel, split = command["diesel"], command["split"] / 100
        gas = self.lag("gas", command["gas"], 2)
        egr = self.lag("egr", command["egr"] / 100, 15)
        boost = self.lag("boost", self.lag("turbine", command["boost"], 20), 8)
        charge = AIR_PER_HPA * boost * 313 / (273 + intake)
        air = charge * (1 - egr)
        excess_air = air / (14.5 * diesel + 34.3 * gas)
        gas_ratio = 34.3 * gas / air
        liner = self.lag("liner", 42.8 * diesel + 120 * gas, 80)

        delay = 8 * math.exp(1.5 * egr - (intake - 40) / 110 - (liner - 900) / 6000)
        delay *= (1600 / boost) ** 0.8 * (1 - 1.1 * split * (1 - split)) * (speed / 2000) ** 0.7
        duration = 7 + 0.22 * diesel + 9 * egr - 9 * gas_ratio / (1 + gas_ratio) + 2 / excess_air**2
        ignition = diesel / (1 + 0.012 * delay**2) - 5 * egr - 1
        scatter = 0.4 + 0.012 * delay + 1.6 * math.exp(min(-ignition / 1.2, 2))
        ca50 = delay + duration - command["timing"] + scatter * noise[0]
        burned = logistic((ignition + 0.9) / 0.25) * logistic((33 - ca50) / 1.8) * min(excess_air, 1)
        heat = burned * (42.8 * diesel + 120 * gas)
        rise = 1 + heat / 420 * (1 + 0.06 * delay) * (1 - 0.7 * split) * math.exp(-ca50 / 30)
        rise += 5 * gas_ratio**3 * math.exp(-ca50 / 15)  # the hydrogen knocks
        exhaust = intake + 110 + 270 * heat / charge * (1 + ca50 / 90) * (speed / 2000) ** 0.2
        exhaust = 0.25 * self.lag("gas_temp", exhaust, 6) + 0.75 * self.lag("manifold", exhaust, 160)
        return {
            "nmep": BAR_PER_JOULE * heat * (1 - ((min(ca50, 40) - 8) / 60) ** 2) - 0.3 + 0.05 * noise[1],
            "ca50": ca50 if burned > 0.3 else math.nan,
            "max_pressure_rise": rise * (1 + 0.04 * noise[2]),
            "pmax": 0.04 * boost + 0.042 * heat * math.exp(-ca50 / 40) + 0.8 * noise[3],
            "excess_air": min(self.lag("probe", excess_air, 4), 12) * (1 + 0.005 * noise[4]),
            "exhaust_temp": exhaust + 0.7 * noise[5],
        }


class Reactivity(LaggingEngine):
    """Gasoline in the intake, lit by two diesel injections. The charge's reactivity sets the phasing."""

    def burn(
        self, command: Mapping[str, float], speed: float, intake: float, noise: list[float]
    ) -> dict[str, float]:
        diesel, split = command["diesel"], command["split"] / 100
        gasoline = 0.7 * command["gasoline"] + 0.3 * self.lag("film", command["gasoline"], 6)
        rail = self.lag("rail", command["rail"], 5)
        closing = self.lag("ivc", command["ivc"], 4)
        egr = self.lag("egr", command["egr"] / 100, 22)
        boost = self.lag("boost", self.lag("turbine", command["boost"], 25), 10)
        trapped = 1 - 0.22 * (closing / 70) ** 2
        charge = AIR_PER_HPA * boost * trapped * 313 / (273 + intake)
        fuel = diesel + gasoline
        excess_air = charge * (1 - egr) / (14.6 * fuel)
        liner = self.lag("liner", fuel, 100)

        # An injection helps most at about 25° before top dead center: an earlier one mixes too well.
        main = math.exp(-(((command["main"] - 27) / 24) ** 2))
        pilot = math.exp(-(((command["pilot"] - 32) / 32) ** 2))
        reactivity = 5 * math.log(diesel / 7) + 7 * ((1 - split) * main + split * pilot - 0.7)
        reactivity += 5 * math.log(boost / 1600) + 16 * (trapped - 0.92) - 17 * (egr - 0.22)
        reactivity += 1.5 * math.log(rail / 800) * (1.4 - split) + 0.1 * (liner - 20)
        reactivity += 0.12 * (intake - 40) - 7 * math.log(speed / 2000)
        late = math.exp(min(-(reactivity + 3) / 1.9, 3.5))
        ca50 = 8 - 1.6 * reactivity + late + (0.55 + 0.55 * late) * noise[0]
        burned = logistic((27 - ca50) / 1.8) * logistic((9.5 - excess_air) / 0.7) * min(excess_air, 1)
        heat = 43 * burned * fuel
        rise = 1 + heat / 260 * (1.3 - egr) * (rail / 800) ** 0.25 * math.exp(-ca50 / 16)
        rise *= 1 + 0.5 * (split - 0.55) ** 2
        exhaust = intake + 90 + 290 * heat / charge * (1 + ca50 / 70) * (speed / 2000) ** 0.2
        exhaust = 0.15 * self.lag("gas_temp", exhaust, 5) + 0.85 * self.lag("manifold", exhaust, 220)
        return {
            "nmep": BAR_PER_JOULE * heat * (1 - ((min(ca50, 40) - 7) / 55) ** 2) - 0.3 + 0.06 * noise[1],
            "ca50": ca50 if burned > 0.3 else math.nan,
            "max_pressure_rise": rise * (1 + 0.05 * noise[2]),
            "pmax": 0.04 * boost * trapped**1.35 + 0.055 * heat * math.exp(-ca50 / 35) + 0.9 * noise[3],
            "excess_air": min(self.lag("probe", excess_air, 4), 12) * (1 + 0.005 * noise[4]),
            "exhaust_temp": exhaust + 0.7 * noise[5],
        }


class LeanSpark(LaggingEngine):
    """A lean-burn gas engine with a spark, between knock and its dilution limit. Nothing is tuned on it."""

    def burn(
        self, command: Mapping[str, float], speed: float, intake: float, noise: list[float]
    ) -> dict[str, float]:
        fuel = self.lag("fuel", command["fuel"], 1.5)
        overlap = self.lag("overlap", command["overlap"], 6)
        water = self.lag("water", command["water"], 10)
        egr = self.lag("egr", self.lag("cooler", command["egr"] / 100, 9), 9)
        boost = self.lag("boost", command["boost"], 35)
        charge = AIR_PER_HPA * boost * 313 / (273 + intake - 2 * water)
        inert = egr + 0.03 + 0.07 * (overlap / 40) ** 2 * (1400 / boost) ** 2
        excess_air = charge * (1 - inert) / (17.2 * fuel)
        dilution = (charge + 8 * water) / (17.2 * fuel) + 0.8 * inert

        duration = (9 + 5.5 * dilution**1.5) * (speed / 2000) ** 0.35 * math.exp(-(intake - 40) / 300)
        scatter = 0.6 + 0.12 * math.exp(min(2.6 * (dilution - 1.4), 4.5))
        ca50 = duration + 7 - 0.85 * command["spark"] + scatter * noise[0]
        burned = logistic((3 - dilution) / 0.07) * logistic((38 - ca50) / 2) * min(excess_air, 1)
        heat = 50 * burned * fuel
        head = self.lag("head", heat, 60)
        end_gas = (head - 1400) / 450 - (ca50 - 10) / 7 - 0.18 * water - 5 * egr + (intake - 40) / 40
        rise = 0.8 + heat / 22 / duration * math.exp(-ca50 / 45) + 0.5 * math.log1p(math.exp(2 * end_gas))
        exhaust = intake + 150 + 225 * heat / (charge + 10 * water) * (1 + ca50 / 100)
        exhaust = self.lag("thermocouple", self.lag("manifold", exhaust, 110), 12)
        return {
            "nmep": BAR_PER_JOULE * heat * (1 - ((min(ca50, 45) - 8) / 65) ** 2) - 0.4 + 0.08 * noise[1],
            "ca50": ca50 if burned > 0.3 else math.nan,
            "max_pressure_rise": rise * (1 + 0.06 * noise[2]),
            "pmax": 0.026 * boost + 0.04 * heat * math.exp(-ca50 / 30) + 1.2 * noise[3],
            "excess_air": min(self.lag("probe", excess_air, 3), 12) * (1 + 0.005 * noise[4]),
            "exhaust_temp": exhaust + 1.0 * noise[5],
        }
