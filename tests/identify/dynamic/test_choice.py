"""What `auto` gives each output, and what every fit promises: no bias, a safe observer, honest intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from hcci.identify import InputError, ModelSettings, fit, identify_dynamics, linearize, load_model
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.blending import blend_weights
from hcci.identify.dynamic.combination import Combination, Part, combine
from hcci.identify.dynamic.metrics import free_run_errors, rms
from hcci.identify.dynamic.neural.observer import fit_observer, with_safe_observer
from hcci.identify.dynamic.stability import is_stable
from hcci.identify.dynamic.state_space import StateSpace

SIGNALS = {"inputs": ["load", "egr", "idle"], "outputs": ["torque", "soot", "temp"]}


def emissions(rows, seed):
    """Torque is linear. Soot has a sharp edge, a burst after each tip-in, and scatter that grows with it."""
    random = np.random.default_rng(seed)
    levels = np.repeat(random.uniform(0, 1, (rows // 10, 3)), 10, axis=0)
    log = pd.DataFrame(levels, columns=SIGNALS["inputs"])
    log["torque"] = 100 * log.load + random.normal(0, 1, rows)
    log["mean_soot"] = 0.02 + (log.load > 0.6) * (log.egr > 0.5) + (log.load.diff(4) > 0.4)
    log["soot"] = log.mean_soot * random.gamma(8, 1 / 8, rows)
    log["temp"] = 300 * np.sqrt(log.load + 0.1).ewm(alpha=0.05, adjust=False).mean() + random.normal(
        0, 1, rows
    )
    return log


@pytest.fixture(scope="module")
def found():
    return identify_dynamics(emissions(4000, 0), ModelSettings(**SIGNALS), test=emissions(8000, 1))


def test_each_output_gets_the_cheapest_families_that_are_as_good(found):
    families = {name: max(shares, key=shares.get) for name, shares in found.summary["families"].items()}
    assert found.model.family == "combined"
    assert families["torque"] in ("arx", "subspace") and (families["soot"], families["temp"]) == (
        "trees",
        "neural",
    )
    scores = found.summary["scores"]
    assert scores["torque"]["free_run_rmse"] < 1.05 and scores["temp"]["free_run_rmse"] < 1.2


def test_a_combined_model_is_stored_whole(found, tmp_path):
    found.model.save(tmp_path)
    log = emissions(200, 2)
    pd.testing.assert_frame_equal(
        load_model(tmp_path).predict(log, details=True), found.model.predict(log, details=True)
    )


def test_trees_are_not_linearized(found):
    with pytest.raises(InputError, match="--smooth"):
        linearize(found.model, {})


def test_delays_are_given_by_name_on_the_command_line(hcci, toy_log):
    toy_log(300).to_csv("log.csv", index=False)
    command = "fit", "log.csv", "--inputs", "fuel_mass,ivo,evc", "--outputs", "nmep,ca50", "--model", "arx"
    summary = hcci(*command, "--delay", "ca50=1", "--delay", "ivo=2", "--json").json
    assert (summary["delays"], summary["input_delays"]) == ({"nmep": 0, "ca50": 1}, {"ivo": 2})
    assert "NAME=N" in hcci(*command, "--delay", "1", "--delay", "ivo=2").mistake


def test_intervals_follow_the_level_and_soot_stays_positive(found):
    log = emissions(8000, 1)
    details = found.model.predict(log, details=True)[10:]
    width = details.soot_upper - details.soot_lower
    assert width[log.mean_soot > 1].mean() > 4 * width[log.mean_soot < 1].median()
    assert details.soot_lower.min() >= 0 and details.soot_predicted.min() >= -1e-12
    torque, soot, temp = found.test.coverage_by_level()
    assert [*torque, *temp, *soot[3:]] == pytest.approx([0.95] * 12, abs=0.03)
    assert (soot[:3] > 0.92).all()  # near zero, nothing can fall below the interval


def test_importance_names_the_inputs_that_matter(found):
    importance = found.summary["input_importance"]
    assert importance["torque"] == pytest.approx({"load": 1, "egr": 0, "idle": 0}, abs=0.1)
    assert importance["soot"]["egr"] > 0.15 and importance["soot"]["idle"] < 0.02


def test_each_record_has_its_own_score(toy_log):
    faulty = toy_log(200, seed=2).assign(nmep=lambda log: log.nmep + 0.5)
    settings = ModelSettings(inputs=["fuel_mass", "ivo", "evc"], outputs=["nmep"], model="arx")
    records = identify_dynamics(toy_log(400), settings, test=[toy_log(100, seed=1), faulty]).summary[
        "records"
    ]
    assert [(one["part"], one["rows"]) for one in records] == [
        ("training", 400),
        ("test", 100),
        ("test", 200),
    ]
    assert [one["bias"]["nmep"] for one in records] == pytest.approx([0, 0, -0.5], abs=0.05)


def test_a_smooth_model_is_one_state_space_within_its_cost():
    model = fit(emissions(1000, 0), **SIGNALS, smooth=True, max_cost=600)
    assert isinstance(model.form, StateSpace) and model.form.operations[0] <= 600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "arx", "max_cost": 3}, "--max-cost"),
        ({"model": "trees", "smooth": True}, "not smooth"),
        ({"delay": {"sot": 2}}, "soot"),
        ({"delay": {"soot": -1}}, "whole rows"),
    ],
)
def test_what_cannot_be_met_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(emissions(300, 0), **SIGNALS, **options)


def test_a_blend_must_earn_its_cost_and_one_wild_reading_decides_nothing():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    assert blend_weights(np.column_stack([first, second]), [1, 9]) == pytest.approx([0.5, 0.5], abs=0.05)
    assert blend_weights(np.column_stack([1.005 * first, first]), [1, 9]).tolist() == [1, 0]
    errors = np.column_stack([2 * first, first])
    errors[7] += 1e4
    assert blend_weights(errors, [1, 9]).tolist() == [0, 1]


def test_the_neural_model_predicts_the_mean_of_a_spiky_signal():
    random = np.random.default_rng(1)
    levels = np.repeat(random.uniform(0, 1, 400), 10)
    log = pd.DataFrame({"u": levels, "y": levels * (1 + 10 * (random.random(4000) < 0.04))})
    predicted = fit(log, inputs=["u"], outputs=["y"], model="neural").predict(log)["y_predicted"]
    assert predicted.mean() == pytest.approx(log.y[:3200].mean(), rel=0.03)
    assert np.polyfit(levels[10:], predicted[10:], 1)[0] == pytest.approx(1.4, abs=0.15)


def test_stacked_parts_run_as_their_combination_does():
    random = np.random.default_rng(2)

    def form(members, nx, units, ny):
        shapes = (units, nx + 3), (nx + ny, nx + 3 + units), (nx, ny), (nx,)
        return StateSpace(*(0.2 * random.normal(size=(members, *shape)) for shape in shapes))

    parts = Part(form(2, 3, 4, 2), (0, 2), (1.0, 0.3)), Part(form(1, 2, 0, 2), (1, 2), (1.0, 0.7))
    forms = [combine(parts, (0, 3), [None] * 3, smooth=smooth) for smooth in (False, True)]
    assert [type(one) for one in forms] == [Combination, StateSpace]
    inputs, measured = random.normal(size=(1, 30, 2)), random.normal(size=(1, 12, 3))
    np.testing.assert_allclose(*(one.run(one.start[None], inputs, measured)[0] for one in forms), atol=1e-12)


@pytest.mark.parametrize("smooth", [False, True])
def test_an_input_can_have_its_own_delay(toy_log, smooth):
    log = toy_log(600)
    log["evc"] = log["evc"].shift(-30).ffill()
    settings = ModelSettings(
        inputs=["fuel_mass", "ivo", "evc"],
        outputs=["nmep"],
        model="arx",
        delay={"evc": 30},
        warmup=40,
        smooth=smooth,
    )
    summary = identify_dynamics(log[:570], settings).summary
    assert summary["input_delays"] == {"evc": 30} and summary["scores"]["nmep"]["free_run_rmse"] < 0.02


def test_smooth_inputs_invent_no_delay():
    random = np.random.default_rng(3)
    spectrum = np.exp(2j * np.pi * random.random(4001)) * (np.arange(4001) < 1600)
    force = np.fft.irfft(spectrum)
    force /= force.std()
    position = lfilter([0.01, 0.05, 0.02], [1, -1.85, 0.94], force)
    log = pd.DataFrame({"u": force, "y": np.tanh(position / 3) + random.normal(0, 1e-4, 8000)})
    assert fit(log, inputs=["u"], outputs=["y"], model="arx").delays == (0,)


@pytest.mark.parametrize("family", ["auto", "arx"])
def test_an_integrator_is_fitted(family):
    random = np.random.default_rng(4)
    flow = np.repeat(random.uniform(-1, 1, 150), 10)
    log = pd.DataFrame({"u": flow, "y": np.cumsum(flow) + random.normal(0, 0.05, 1500)})
    score = identify_dynamics(log, ModelSettings(inputs=["u"], outputs=["y"], model=family)).summary[
        "scores"
    ]["y"]
    assert score["free_run_rmse"] < 0.05 * score["spread"]


def test_an_unstable_observer_is_made_safe():
    random = np.random.default_rng(5)
    inputs = random.normal(size=(800, 1))
    outputs = lfilter([0, 0.1], [1, -0.9], inputs + random.normal(0, 0.5, (800, 1)), axis=0)
    weights = np.array([[[0.9, 0.1, 0], [1, 0, 0]]])
    form = StateSpace(np.empty((1, 0, 3)), weights, np.array([[[-0.177]]]), np.zeros((1, 1)))
    records = [Record(inputs, outputs)]
    safe = with_safe_observer(form, records, 10)
    assert is_stable(safe) and not is_stable(form)
    assert rms(free_run_errors(safe, records, 10, one_step=True)) < 0.6 * rms(
        free_run_errors(safe, records, 10)
    )


@pytest.mark.parametrize(("unit_weight", "max_ratio"), [(-3.0, 1.25), (0.0, 0.6)])
def test_an_observer_does_not_latch_where_an_input_drifts_out_of_its_range(unit_weight, max_ratio):
    """The unit reverses the state's effect on the output near an input of 1.3. Without it, the gain stays."""
    hidden, weights = np.array([[[1.0, 20, -26]]]), np.array([[[0.9, 0, 0, 0], [1, 0, 0, unit_weight]]])
    member = StateSpace(hidden, weights, np.zeros((1, 1, 1)), np.zeros((1, 1)))
    random = np.random.default_rng(0)

    def logged(inputs):
        disturbance = lfilter([1], [1, -0.9], random.normal(0, 0.02, inputs.shape), axis=0)
        return [Record(inputs, unit_weight * np.tanh(20 * inputs - 26) + disturbance)]

    training = logged(np.repeat(random.uniform(-1, 1, (30, 1)), 100, axis=0))
    drifted = logged(np.linspace(1, 1.4, 2000)[:, None])
    form = fit_observer(member, training, 10)
    one_step = rms(free_run_errors(form, drifted, 10, one_step=True))
    assert one_step < max_ratio * rms(free_run_errors(form, drifted, 10))


def test_a_model_that_runs_away_on_the_test_rows_is_refused(toy_log):
    test = toy_log(100, seed=1)
    test["fuel_mass"] *= 1e6
    with pytest.raises(InputError, match=r"predicts .* outside its training range"):
        fit(toy_log(300), inputs=["fuel_mass", "ivo", "evc"], outputs=["nmep"], model="arx", test=test)
