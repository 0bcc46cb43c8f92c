"""The compiled NARX run against a plain loop over scikit-learn's `predict`."""

import numpy as np
import pytest
import sklearn.svm

from hcci.identify.dynamic.form_schema import StoredKernelNarx
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.machine import Machine

INPUTS, OUTPUTS = 3, 2


@pytest.fixture(scope="module")
def peers():
    """Two machines of different orders, one with more support vectors than a block holds."""
    random = np.random.default_rng(0)
    fitted = []
    for order, rows, gamma in ((1, 60, 0.5), (3, 900, 0.1)):
        X = random.uniform(-1, 1, (rows, INPUTS + order * (INPUTS + OUTPUTS)))
        fitted.append(sklearn.svm.NuSVR(nu=0.7, gamma=gamma).fit(X, np.sin(X[:, 0]) + 0.4 * X[:, -1]))
    return fitted


@pytest.fixture(scope="module")
def form(peers):
    machines = [
        Machine(one.support_vectors_, one.dual_coef_[0], one.gamma, one.intercept_[0]) for one in peers
    ]
    return KernelNarx(INPUTS, tuple(machines))


def plain_run(peers, state, inputs, measured):
    outputs = []
    for k, now in enumerate(inputs):
        regressor = np.r_[now, state][None]
        outputs.append([peer.predict(regressor[:, : peer.n_features_in_])[0] for peer in peers])
        fed = np.where(np.isnan(measured[k]), outputs[k], measured[k]) if k < len(measured) else outputs[k]
        state = np.r_[now, fed, state][: len(state)]
    return np.array(outputs), state


@pytest.mark.parametrize("known", [0, 10, 40], ids=["free", "warm-up", "one step"])
def test_a_run_is_the_recursion_of_the_machines(peers, form, known):
    random = np.random.default_rng(1)
    states, inputs = random.uniform(-1, 1, (2, len(form.start))), random.uniform(-1, 1, (2, 40, INPUTS))
    measured = random.choice([np.nan, -0.5, 0.2, 0.7], (2, known, OUTPUTS))
    outputs, final = form.run(states, inputs, measured)
    for b in range(2):
        expected, state = plain_run(peers, states[b], inputs[b], measured[b])
        np.testing.assert_allclose(outputs[b], expected, atol=1e-11)
        np.testing.assert_allclose(final[b], state, atol=1e-11)


def restored(**changes):
    machine = {"support": [[0.1, 0.2, 0.3]], "weights": [2.0], "gamma": 1.0, "intercept": 0.5}
    stored = StoredKernelNarx.model_validate({"inputs": 1, "machines": [machine | changes]})
    stored.check(inputs=1, outputs=1)
    return stored.restore()


def test_a_stored_machine_without_support_vectors_is_its_intercept():
    form = restored(support=[], weights=[])
    outputs, _ = form.run(form.start[None], np.ones((1, 3, 1)), np.empty((1, 0, 1)))
    np.testing.assert_array_equal(outputs, 0.5)


@pytest.mark.parametrize(
    "damage",
    [
        {"support": [[0.1, 0.2]]},
        {"support": [[0.1]]},
        {"support": [0.1, 0.2, 0.3]},
        {"weights": [1.0, 2.0]},
        {"weights": [None]},
        {"gamma": -1.0},
    ],
)
def test_a_damaged_machine_is_refused(damage):
    restored()
    with pytest.raises(ValueError):
        restored(**damage)
