import numpy as np
import pandas as pd
import pytest


def fuel(speed, load):
    return 260 + 40 * np.exp(-load / 2) + 12 * np.sin(speed / 900) + 0.001 * speed * load


@pytest.fixture(scope="session")
def test_bed():
    """Makes steady-state points in physical units, with `noise` on bsfc."""

    def measure(count=60, noise=0.3, seed=0):
        rng = np.random.default_rng(seed)
        speed, load = rng.uniform(1000, 4000, count), rng.uniform(1, 7, count)
        bsfc = fuel(speed, load) + rng.normal(0, noise, count)
        return pd.DataFrame({"speed": speed, "load": load, "bsfc": bsfc, "nox": load**2 + speed / 500})

    return measure
