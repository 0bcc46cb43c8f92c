"""Plants whose outputs spell out their inputs, so that a row paired with the wrong cycle shows."""

import math


class TellTale:
    def __init__(self, seed=0):
        self.cycles = 0

    def step(self, command):
        self.cycles += 1
        return {
            "nmep": command["fuel_mass"] / 4,
            "ca50": command["ivo"] / 10,
            "max_pressure_rise": -command["evc"] / 40,
            "intake_temp": 50 + self.cycles % 2000 / 100,
            "coolant_temp": 97,
            "ivo_actual": command["ivo"],
            "evc_actual": command["evc"],
        }


class Cliff(TellTale):
    """Burns late with EVC after -75, and not at all with IVO after 125."""

    def step(self, command):
        values = super().step(command)
        if command["evc"] > -75:
            values["ca50"] = 30
        if command["ivo"] > 125:
            values |= {"ca50": math.nan, "nmep": -0.3}
        return values


class SlowPhaser(TellTale):
    evc = -98

    def step(self, command):
        self.evc += min(max(command["evc"] - self.evc, -0.5), 0.5)
        return super().step(command) | {"evc_actual": self.evc}


class Bare:
    """Gives only what a user's plant must."""

    def __init__(self, seed):
        pass

    def step(self, command):
        print("This must stay out of --json.")
        return {"nmep": 2.5, "ca50": 8, "max_pressure_rise": 3, "intake_temp": 53, "coolant_temp": 97}


class Breaking(TellTale):
    def step(self, command):
        return super().step(command) if self.cycles < 60 else 1 / 0


class Mute(Bare):
    def step(self, command):
        return {"IMEP": 2.5}


class Forgetful(Bare):
    def step(self, command):
        pass
