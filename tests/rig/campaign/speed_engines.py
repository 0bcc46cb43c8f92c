"""Small engines for campaigns, whose phasing depends on the speed."""

import math
import os
import random
import signal


class Lagging:
    """Its speed follows the command within some cycles. It burns later by a degree for each 40 rpm."""

    top_speed = math.inf
    flame_out_above = math.inf

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.speed = None
        self.cycles_at_2800 = 0

    def step(self, command):
        self.speed = self.speed or command["speed"]
        self.speed += (min(command["speed"], self.top_speed) - self.speed) / 12
        self.cycles_at_2800 += command["speed"] == 2800
        ca50 = 8 + (self.speed - 2500) / 40 + 0.8 * (command["evc"] + 100) - 1.5 * (command["fuel_mass"] - 9)
        ca50 += 0.05 * (command["ivo"] - 103)
        burns = ca50 < 24 and self.speed <= self.flame_out_above
        return {
            "nmep": 0.27 * command["fuel_mass"] * burns + self.random.gauss(0, 0.02),
            "ca50": ca50 + self.random.gauss(0, 0.4) if burns else math.nan,
            "max_pressure_rise": 5 - 0.15 * ca50 + self.random.gauss(0, 0.1),
            "speed": self.speed,
            "intake_temp": 50,
            "coolant_temp": 90,
        }


class WeakDynamometer(Lagging):
    top_speed = 2600


class FlameOut(Lagging):
    """It goes out without warning."""

    flame_out_above = 2700


class Killing(Lagging):
    """Kills its process after KILL_AFTER cycles at 2800 rpm."""

    def step(self, command):
        if self.cycles_at_2800 == int(os.environ.get("KILL_AFTER", -1)):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return super().step(command)
