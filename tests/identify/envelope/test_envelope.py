"""An envelope from a table of points whose stable region is known exactly."""

import json

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope, InputError, fit_envelope

ACTUATORS = {"fuel": (7, 13), "evc": (-119, -69)}
LIMITS = {"ca50": {"min": 0, "max": 14}}


def ca50(points):
    return 7 + 0.6 * (points["evc"] + 94) - 2 * (points["fuel"] - 10)


def points(count, seed=0, most_fuel=13):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform([7, -119], [most_fuel, -69], (count, 2)), columns=["fuel", "evc"])
    return table.assign(ca50=ca50(table) + random.normal(0, 0.1, count), ca50_std=0.5, speed=2500.0)


@pytest.fixture(scope="module")
def envelope():
    return fit_envelope(points(120), actuators=ACTUATORS, limits=LIMITS, conditions=["speed"])


def test_it_keeps_three_deviations_of_the_cycles_inside_the_limits(envelope):
    probes = points(4000, seed=1)
    inside, stable = envelope.contains(probes), ca50(probes).between(1.5, 12.5)
    assert ca50(probes)[inside].between(1.4, 12.6).all()
    assert inside[stable].mean() > 0.9
    assert envelope.conditions == {"speed": 2500}


def test_where_there_are_no_points_or_the_engine_failed_is_outside():
    table = points(120, most_fuel=10).assign(stable=1)
    table.loc[(table["fuel"] < 8) & (table["evc"] < -96), "stable"] = 0
    envelope = fit_envelope(table, actuators=ACTUATORS, limits=LIMITS)
    settings = pd.DataFrame({"fuel": [9.5, 12, 7.3], "evc": [-95, -87, -103]})
    assert ca50(settings).between(6, 8).all()
    assert envelope.contains(settings).tolist() == [True, False, False]


def test_a_stored_envelope_is_the_same_and_a_damaged_one_is_refused(envelope, tmp_path):
    envelope.save(path := tmp_path / "envelope.json")
    probes = points(200, seed=2)
    assert Envelope.load(tmp_path).margin(probes) == pytest.approx(envelope.margin(probes))
    stored = json.loads(path.read_text())
    for damage in ({"stable": []}, {"responses": []}, {"reach": -1}, {"actuators": stored["actuators"][:1]}):
        path.write_text(json.dumps(stored | damage))
        with pytest.raises(InputError, match=r"envelope\.json"):
            Envelope.load(path)


def test_conditions_that_it_does_not_reach_are_refused_or_outside(envelope):
    assert envelope.contains([10, -94], {"speed": 2540})
    with pytest.raises(InputError, match=r"does not reach speed 2600\. It holds at speed 2500 ± 50"):
        envelope.contains([10, -94], {"speed": 2600})
    with pytest.raises(InputError, match="no condition 'sped'"):
        envelope.at({"sped": 2500})
    table = pd.DataFrame({"fuel": 10, "evc": -94, "speed": [2500, 2600, np.nan]})
    assert envelope.contains(table).tolist() == [True, False, True]


def test_it_is_a_function_of_the_conditions_that_vary(tmp_path):
    operating_points = [(2200, 40), (2800, 60), (2800, 40)]
    table = pd.concat(
        points(50, seed).assign(speed=speed, intake_temp=intake, coolant_temp=90)
        for seed, (speed, intake) in enumerate(operating_points)
    ).eval("ca50 = ca50 + (speed - 2500) / 100 - (intake_temp - 40) / 10")
    conditions = ["speed", "intake_temp", "coolant_temp"]
    fit_envelope(table, actuators=ACTUATORS, limits=LIMITS, conditions=conditions).save(tmp_path)
    envelope, probes = Envelope.load(tmp_path), points(2000, seed=9).assign(speed=2700, intake_temp=50)
    inside, truth = envelope.contains(probes), ca50(probes) + 1
    assert truth[inside].between(1.3, 12.7).all() and inside[truth.between(1.5, 12.5)].mean() > 0.85

    settings, between = probes[envelope.names].to_numpy(), {"speed": 2700, "intake_temp": 50}
    assert (envelope.contains(settings, between) == inside).all()
    assert (envelope.at(between).contains(settings) == inside).all()
    with pytest.raises(InputError, match="differs with speed and intake_temp"):
        envelope.contains(settings)
    for unreached in ({"speed": 2200, "intake_temp": 60}, {"speed": 2900}, {"coolant_temp": 70}):
        with pytest.raises(InputError, match="does not reach"):
            envelope.contains(settings, between | unreached)


@pytest.mark.parametrize(
    ("table", "limits", "message"),
    [
        (points(3), LIMITS, "needs at least 4"),
        (points(30).assign(evc=-94), LIMITS, "evc never changes"),
        (points(30).assign(evc=lambda table: -table["evc"]), LIMITS, "Check its unit and sign"),
        (points(30).rename(columns={"ca50": "ca_5"}), LIMITS, "ca_5"),
        (points(30), {"ca50": {"min": 60}}, "the envelope is empty.*ca50"),
        (points(30), {"ca50": {"min": 14, "max": 0}}, "must be below max"),
        (points(5001), LIMITS, "at most 5,000"),
    ],
)
def test_a_table_that_gives_no_envelope_gets_the_cause(table, limits, message):
    with pytest.raises(InputError, match=message):
        fit_envelope(table, actuators=ACTUATORS, limits=limits)


@pytest.mark.parametrize("seed", range(3))
def test_it_foresees_the_rise_toward_an_instability(seed):
    """Noise in the charge's heat shows in CA50 as strongly as the actuators do, and both grow when late."""

    def late(table):
        heat = (ca50(table) - 7) / 14
        return 7 - 14 * np.log1p(-heat.clip(upper=0.99)), 0.8 / (1 - heat.clip(upper=0.99))

    random = np.random.default_rng(seed)
    table = points(150, seed)
    table = table[late(table)[0].between(0, 12)]
    mean, scatter = late(table)
    table = table.assign(
        ca50=random.normal(mean, scatter / 5), ca50_std=scatter * random.normal(1, 0.1, len(table))
    )
    limits = {"ca50": {"max": 30, "scatter": 2.5}}
    envelope = fit_envelope(table, actuators=ACTUATORS, limits=limits)
    beyond = points(2000, seed + 10)
    beyond = beyond[late(beyond)[0].between(14, 16)]
    errors = envelope.estimate(beyond[list(ACTUATORS)].to_numpy())["ca50"].highest - late(beyond)[0]
    assert -0.3 < errors.mean() < 1  # too late an estimate costs ground, and too early a one misfires


def test_a_few_close_points_at_two_speeds_give_the_gains():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform([9, -100], [10, -94], (11, 2)), columns=["fuel", "evc"])
    table["speed"] = [2500] * 9 + [2800] * 2
    table.loc[9:, "evc"] -= 12
    table["ca50"] = ca50(table) + (table["speed"] - 2500) / 40 + random.normal(0, 0.1, 11)
    envelope = fit_envelope(table, actuators=ACTUATORS, limits=LIMITS, conditions=["speed"])
    early, late = envelope.estimate(np.array([[9.5, -99, 2500], [9.5, -95, 2500]]))["ca50"].highest
    assert late - early == pytest.approx(2.4, abs=0.4)
