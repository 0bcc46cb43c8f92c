"""A clean log of the simulated engine, for tests that spoil it."""

import numpy as np
import pandas as pd
import pytest

from hcci.simulator.engine import Engine

INPUTS = ["fuel_mass", "ivo", "evc"]


@pytest.fixture(scope="session")
def engine_cycles():
    levels = np.random.default_rng(0).uniform([8, 100, -104], [9.5, 106, -99], (150, 3))
    commands = pd.DataFrame(np.repeat(levels, 20, axis=0), columns=INPUTS)
    engine = Engine(seed=0)
    cycles = pd.DataFrame([command | engine.step(command) for command in commands.to_dict("records")])
    return cycles[[*INPUTS, "nmep", "ca50"]].round(4).rename_axis("cycle").reset_index()


@pytest.fixture
def engine_log(engine_cycles):
    """3,000 cycles with a step every 20."""
    return engine_cycles.copy()


@pytest.fixture(scope="session")
def gains():
    """A dynamic model's steady gains [input, output] in the middle of that log."""

    def of(model):
        middle = np.array([8.75, 103, -101.5])
        outputs = model.steady_state(np.vstack([middle, middle + 0.1 * np.eye(3)]))
        return (outputs[1:] - outputs[0]) / 0.1

    return of


@pytest.fixture
def fit_file(hcci):
    """Saves a log and fits it through the command line, into the folder `model`."""

    def fit(table, *options):
        table.to_csv("log.csv", index=False)
        signals = "--inputs", ",".join(INPUTS), "--outputs", "nmep,ca50"
        return hcci("fit", "log.csv", *signals, "--model", "arx", "--out", "model", "--overwrite", *options)

    return fit
