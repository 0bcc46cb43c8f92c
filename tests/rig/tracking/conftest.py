"""One identified engine, and a quick way to track targets on it."""

import itertools

import pandas as pd
import pytest

from hcci.rig import load_config
from hcci.simulator import run_simulated


@pytest.fixture(scope="session")
def identified(tmp_path_factory):
    """A run folder. Its model is linear, so that the controller has errors to correct."""
    folder = tmp_path_factory.mktemp("identified") / "run"
    run_simulated(load_config("simulated", {"model.model": "subspace"}), folder, cycles=3000)
    return folder


@pytest.fixture
def track(identified, tmp_path):
    """Gives the summary, and the rows of the phase `track`."""
    numbers = itertools.count()

    def run(table, sets=None):
        out = tmp_path / f"track-{next(numbers)}"
        out.with_suffix(".csv").write_text(table)
        config = load_config("simulated", {"seed": 1} | (sets or {}))
        summary = run_simulated(config, out, track=out.with_suffix(".csv"), using=identified)
        return summary, pd.read_csv(out / "cycles.csv").query("phase == 'track'")

    return run
