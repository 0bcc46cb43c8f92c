"""Steady-state points for the benchmarks of maps: Bosch's engine, and a made-up one of any size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.harness import Bench
from hcci.identify import read_table


@dataclass(frozen=True)
class Split:
    name: str
    inputs: list[str]
    outputs: list[str]
    training: pd.DataFrame
    test: pd.DataFrame

    def arguments(self, bench: Bench) -> list[str]:
        """Writes both tables, and gives the arguments with which `hcci map` reads them."""
        self.training.to_csv(bench.scratch / "training.csv", index=False)
        self.test.to_csv(bench.scratch / "test.csv", index=False)
        names = "--inputs", ",".join(self.inputs), "--outputs", ",".join(self.outputs)
        return ["training.csv", "--test", "test.csv", *names, "--overwrite"]


def bosch(bench: Bench, seed: int) -> Split:
    """795 points of a gasoline engine (Bosch Engine Datasets), of which every third is for the test.

    Seeds 0, 1 and 2 test on different thirds.
    """
    if bench.data is None:
        return made_up(60 if bench.quick else 500, seed)
    table = read_table(bench.data / "bosch-pengines" / "engine1_normalized.xlsx")
    inputs = ["engine_speed", "engine_load", "intake_valve_opening", "air_fuel_ratio"]
    outputs = ["specific_fuel_consumption", "engine_roughness_s", "HC", "NOx"]
    table = table[inputs + outputs].dropna().reset_index(drop=True)
    is_test = (table.index + 1 + seed) % 3 == 0
    training, test = table[~is_test], table[is_test]
    if bench.quick:
        return Split("Bosch", inputs, outputs[::3], training[::12], test)
    return Split("Bosch", inputs, outputs, training, test)


def made_up(count: int, seed: int = 0) -> Split:
    """Fuel consumption over the five inputs of Wu (2014), with 1% noise in the training points."""
    rng = np.random.default_rng(count + seed)
    ranges = {
        "speed": (1237, 4253),
        "load": (0.9, 6.8),
        "ivo": (80, 132),
        "evc": (70, 135),
        "spark": (4.5, 51),
    }
    table = pd.DataFrame({name: rng.uniform(*ends, count + 1000) for name, ends in ranges.items()})
    table["bsfc"] = table.eval(
        "230 + (200 + speed / 25) / load + (spark - 20 - speed / 250 + 1.5 * load) ** 2 / 12"
        " + 15 * sin(ivo / 9 + speed / 900) * cos(evc / 14) + 25 * tanh((ivo - evc) / 20 - load / 3)"
    )
    table["NOx"] = table.eval("spark * load / 100 - 1")
    training = table[:count].assign(bsfc=table["bsfc"][:count] * rng.normal(1, 0.01, count))
    return Split("made-up", list(ranges), ["bsfc", "NOx"], training, table[count:])
