"""Fits that would cheat are refused, and their honest neighbors are not."""

import numpy as np
import pandas as pd
import pytest

from hcci.identify import InputError, fit, fit_map

SIGNALS = {"inputs": ["fuel_mass", "evc"], "outputs": ["ca50"], "model": "arx"}


def closed_loop(law, seed=0, noise=0.5):
    """A log in which each row has the EVC that acted on it."""
    random = np.random.default_rng(seed)
    fuel, offsets = np.repeat(random.uniform(-1, 1, (2, 100)), 20, axis=1)
    rows, evc, heat = [], 0.0, 0.0
    for mass, offset in zip(fuel, offsets, strict=True):
        heat = 0.5 * heat + 0.35 * evc - 0.8 * mass
        ca50 = heat + random.normal(0, noise)
        rows.append((mass, evc, ca50))
        evc = law(evc, ca50, offset, random)
    return pd.DataFrame(rows, columns=["fuel_mass", "evc", "ca50"])


LAWS = {
    "integral": lambda evc, ca50, offset, random: evc - 0.25 * ca50,
    "integral, with a stepping target": lambda evc, ca50, offset, random: evc + 0.25 * (offset - ca50),
    "proportional": lambda evc, ca50, offset, random: offset - 0.5 * ca50,
    "rounded": lambda evc, ca50, offset, random: round(evc - 0.25 * ca50, 2),
}


@pytest.mark.parametrize("law", LAWS)
def test_an_input_that_answers_its_own_row_is_refused(law):
    log = closed_loop(LAWS[law])
    fit(log, **SIGNALS)
    with pytest.raises(InputError, match="'evc' answers 'ca50' of its own row"):
        fit(log.assign(evc=log.evc.shift(-1)), **SIGNALS)


def test_a_leak_in_the_only_input_or_in_a_copy_of_the_output():
    log = closed_loop(LAWS["integral"])
    with pytest.raises(InputError, match="answers"):
        fit(log.assign(evc=log.evc.shift(-1)), **SIGNALS | {"inputs": ["evc"]})
    with pytest.raises(InputError, match="'copy' answers"):
        fit(log.assign(copy=2 * log.ca50 + 1), **SIGNALS | {"inputs": ["fuel_mass", "evc", "copy"]})


@pytest.mark.parametrize("noise", [0, 1e-3, 0.05])
@pytest.mark.parametrize("feedback", [0, 0.5])
def test_a_cause_that_explains_everything_is_no_leak(noise, feedback):
    log = closed_loop(lambda evc, ca50, offset, random: random.normal() - feedback * ca50, noise=noise)
    at_rest = fit(log, **SIGNALS).steady_state(np.array([[0.0, 0], [0, 1]]))
    assert np.diff(at_rest[:, 0]) == pytest.approx(0.7, rel=0.05)


def test_test_rows_that_are_training_rows_are_refused(engine_log, fit_file):
    assert "are training rows too" in fit_file(engine_log, "--test", "log.csv").mistake
    engine_log[2000:].assign(cycle=range(1000)).to_csv("part.csv", index=False)
    assert "are training rows too" in fit_file(engine_log[:2500], "--test", "part.csv").mistake
    assert fit_file(engine_log, "--rows", ":2000", "--test", "part.csv").status == 0
    points = engine_log[19::20]
    with pytest.raises(InputError, match="are training rows too"):
        fit_map(points, test=points[::3], **SIGNALS | {"model": "quadratic"})
