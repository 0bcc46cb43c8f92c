import subprocess
import sys

import pytest

from hcci.configs import bundled
from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding
from hcci.data.limits import Interval
from hcci.identify import InputError
from hcci.rig import load_config
from hcci.rig.config.config import BUNDLED
from hcci.rig.config.limits import combustion_limits, signal_limits, stable_interval, step_limits


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"cycels": 5}, "unknown key 'cycels'. Did you mean 'cycles'"),
        ({"cycles": 0}, "cycles"),
        ({"actuators.ivo.min": 130}, "actuators.ivo: min (130) must be below max (128)"),
        ({"safe_point.evc": -20}, "safe_point.evc: -20 is outside the limits"),
        ({"safe_point.ecv": -100}, "Did you mean 'evc'"),
        ({"guards.speed.below": 4000}, "guards.speed: below (4000) must be less than above"),
        ({"guards.speed.signal": "sped"}, "Did you mean 'speed'"),
        ({"guards.sped": None}, "guards.sped is new, so it needs a signal. Did you mean 'speed'"),
        ({"actuators.ivc.max": 120}, "Did you mean 'ivo'"),
        ({"guards.speed.count": 9}, "window"),
        ({"guards.speed.action": "skip"}, "needs 'action: abort'"),
        ({"guards.idle": {"signal": "nmep", "action": "skip"}}, "can never trip"),
        ({"link.fuel_cut": None}, "needs link.fuel_cut"),
        ({"measurements.step": {"signal": "A.B"}}, "'step' is taken"),
        ({"measurements.=x": {"signal": "A.B"}}, "cannot name a signal"),
        ({"link.dbc": "absent.dbc"}, "absent.dbc: no such DBC file"),
        ({"actuators.ivo.signal": "RigComand.IVO"}, "Did you mean 'RigCommand'"),
        ({"actuators.ivo.signal": "IVO"}, "Message.Signal"),
        ({"actuators.evc.scale": -1}, "carries only"),
        ({"link.messages.RigCommand.alive": None}, "give a value for its other signals: Alive"),
        ({"link.messages.RigCommand.checksum": "Alive"}, "one whole byte"),
        ({"link.messages.RigCommand.constants.Enable": 1}, "RigCommand.Enable is set twice"),
        ({"link.fuel_cut": "RigCommand.Enable"}, "RigCommand.Enable is set twice"),
        ({"link.messages.RigCommand.constants.Alive": 16}, "Alive carries only 0 to 15, not 16"),
        ({"link.messages.Phasers.delay": 2}, "Set it to 3 or more"),
        ({"link.messages.RigCommand.period": 10}, "10 ms is 0.01"),
        ({"link.messages.Applied.period": 0.01}, "needs only its cycle counter"),
        ({"link.messages.Applied.data_id": 7}, "data_id: crc8 takes none"),
        ({"start.conditions.speed": -5}, "start.conditions.speed"),
        ({"link.dbc": []}, "link.dbc"),
        ({"limits.latest_ca5": 18}, "limits.latest_ca5 is not used anywhere. Did you mean 'latest_ca50'"),
        ({"limits.ca50.max": 18}, "limits.ca50: give one number"),
        ({"limits.latest_ca50": None}, "limits.latest_ca50: give one number"),
        ({"limits": 18}, "limits: give names with numbers"),
        ({"guards.late_combustion.above": "latest"}, "late_combustion.above: there is no limit 'latest'"),
        ({"cylinders": 5}, "no message 'Combustion5'"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(overrides, words):
    with pytest.raises(InputError) as error:
        DbcBinding(load_config("simulated", overrides))
    assert words in str(error.value)


def latest_ca50(config):
    limits = signal_limits(config, "ca50")
    return limits.guards.high, limits.survey.high, limits.misfire.high


@pytest.mark.parametrize("name", BUNDLED)
def test_a_named_limit_moves_all_its_uses_and_a_number_moves_one(name):
    assert latest_ca50(load_config(name)) == (21, 21, 21)
    assert latest_ca50(load_config(name, {"limits.latest_ca50": 18})) == (18, 18, 18)
    assert latest_ca50(load_config({"base": name, "limits": {"latest_ca50": 18}})) == (18, 18, 18)
    assert latest_ca50(load_config(name, {"guards.late_combustion.above": 18})) == (18, 21, 21)


def test_a_named_limit_cannot_be_moved_once_it_is_filled_in():
    with pytest.raises(InputError, match="latest_ca50 is not used anywhere"):
        load_config(load_config("simulated"), {"limits.latest_ca50": 18})


def test_each_use_gets_the_tightest_limits_that_concern_it():
    overrides = {
        "guards.later": {"signal": "ca50", "above": 19, "action": "recover"},
        "cleaning.misfire.nmep.below": 1.2,
    }
    config = load_config("simulated", overrides)
    assert stable_interval(config, "ca50") == Interval(-2, 19)
    assert stable_interval(config, "speed") == Interval()
    assert combustion_limits(config) == {
        "ca50": Interval(-10, 19),
        "nmep": Interval(low=1.2),
        "max_pressure_rise": Interval(high=8),
    }
    assert [(limit.guard, limit.sign, limit.value) for limit in step_limits(config)] == [
        ("later", 1, 19),
        ("early_combustion", -1, -10),
        ("nmep_collapse", -1, 1),
        ("pressure_rise", 1, 8),
    ]


@pytest.mark.parametrize("cleaning", [{}, {"cleaning": {"after": 1}}])
def test_the_default_misfire_rule_leaves_out_a_signal_that_the_config_lacks(cleaning):
    plain = load_config("simulated").without({"ca50"}).model_dump(exclude={"cleaning"})
    assert list(load_config(plain | cleaning).cleaning.misfire) == ["nmep"]
    with pytest.raises(InputError, match="there is no signal 'ca50'"):
        load_config(plain, {"cleaning.misfire.ca50.above": 21})


def with_dbc_changed(folder, changes):
    text = bundled("reference.dbc").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "changed.dbc").write_text(text)
    return DbcBinding(load_config("simulated", {"link.dbc": str(folder / "changed.dbc")}))


@pytest.mark.parametrize("alive", ["[0|15]", "[-8|7]", "[0|0]"])
def test_flags_and_counters_that_a_dbc_calls_signed_are_sent_all_the_same(tmp_path, alive):
    signed = with_dbc_changed(tmp_path, {"|1@1+": "|1@1-", "4@1+ (1,0) [0|15]": f"4@1- (1,0) {alive}"})
    values = {"fuel_mass": 9, "ivo": 100, "evc": -100, ENABLE: 1, FUEL_CUT: 1}
    ours, usual = (
        [binding.commands["RigCommand"].encode(values, count)[0].data for count in range(20)]
        for binding in (signed, DbcBinding(load_config("simulated")))
    )
    assert ours == usual


def test_an_enable_signal_that_cannot_be_cleared_is_refused(tmp_path):
    with pytest.raises(InputError, match="Enable carries only 1 to 3, not 0 to 1"):
        with_dbc_changed(tmp_path, {"Enable : 61|1@1+ (1,0) [0|1]": "Enable : 12|2@1+ (1,0) [1|3]"})


def test_a_config_builds_on_its_base_and_finds_its_dbc_beside_it(tmp_path):
    (tmp_path / "a.yaml").write_text("base: simulated\nlink: {dbc: my.dbc}\nguards: {speed: null}\n")
    (tmp_path / "b.yaml").write_text("base: a.yaml\nsafe_point: {evc: -101}\n")
    config = load_config(tmp_path / "b.yaml")
    assert config.link.dbc == (str(tmp_path / "my.dbc"),)
    assert config.safe_point == load_config("simulated").safe_point | {"evc": -101}
    assert "speed" not in config.guards


@pytest.mark.parametrize(
    ("text", "words"), [("base: a.yaml", "back to itself"), ("seed: 1\nseed: 2", "repeated")]
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("lines", "key"),
    [
        ("guards:\n  coolant_temp:\n    # above: 105", "guards.coolant_temp"),
        ("guards:\n  speed: {above: , below: 2000}", "guards.speed.above"),
        ("guards:\n  # speed: null", "guards"),
        ("survey:\n  limits:\n    nmep:\n      min:", "survey.limits.nmep.min"),
        ("link:\n  fuel_cut:", "link.fuel_cut"),
        ("cycles:", "cycles"),
    ],
)
def test_a_blank_value_is_an_error_and_removes_nothing(tmp_path, lines, key):
    (tmp_path / "a.yaml").write_text(f"base: simulated\n{lines}\n")
    with pytest.raises(InputError, match=rf"line \d: {key} is blank"):
        load_config(tmp_path / "a.yaml")


def test_the_cell_template_has_no_safe_point_but_every_guard():
    cell = load_config("cell")
    with pytest.raises(InputError, match=r"safe_point\.fuel_mass is not set"):
        cell.require_safe_point()
    simulated = load_config("simulated")
    assert cell.guards.keys() == simulated.guards.keys()
    assert cell.survey == simulated.survey
    assert cell.excitation == simulated.excitation.model_copy(update={"until_converged": True})


def test_the_paper_keeps_the_aborting_guards():
    aborting = {
        name: guard for name, guard in load_config("simulated").guards.items() if guard.action == "abort"
    }
    assert aborting
    assert aborting.items() <= load_config("paper").guards.items()


def test_a_config_error_waits_for_no_heavy_import():
    program = """
import sys
from hcci.cli.main import main
try:
    main(["run", "simulated", "--set", "cycels=1"])
finally:
    print([name for name in ("numpy", "pandas", "can", "numba", "rich", "asyncio") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "[]\n")


@pytest.mark.parametrize(
    ("changes", "inherited"),
    [
        ({"safe_point": {"evc": -98}, "actuators": {"fuel_mass": {"max": 11}}}, True),
        ({"bus": {"interface": "socketcand", "port": 29536}}, True),
        ({"bus": {"interface": "socketcan"}}, False),
        ({"bus": {"interface": "socketcand", "host": "cell-3", "port": 29536}}, False),
        ({"actuators": {"fuel_mass": {"min": 20, "max": 40}}, "safe_point": {"fuel_mass": 30}}, False),
        ({"actuators": {"fuel_mass": None}, "model": {"inputs": ["ivo", "evc"]}}, False),
    ],
)
def test_no_other_engine_inherits_the_built_in_ones_levels_for_relighting(changes, inherited):
    built_in = load_config("simulated").recovery.relight
    assert load_config({"base": "paper"} | changes).recovery.relight == (built_in if inherited else {})
    own = load_config({"base": "simulated", "recovery": {"relight": {"ivo": 90}}} | changes)
    assert own.recovery.relight == (built_in if inherited else {}) | {"ivo": 90}


def test_ones_own_levels_for_relighting_go_with_the_config_to_another_bus():
    own = load_config("simulated", {"recovery.relight.ivo": 90})
    assert load_config(own, {"bus.interface": "socketcan"}).recovery.relight == own.recovery.relight


def test_null_removes_a_survey_limit_and_a_condition():
    config = load_config("simulated", {"survey.limits.ca50": None, "start.conditions.intake_temp": None})
    assert list(config.survey.limits) == ["nmep", "max_pressure_rise"]
    assert config.conditions == ["speed", "coolant_temp"]


def test_null_removes_one_level_or_rule_and_empties_a_section_but_never_that_of_the_guards():
    config = load_config("simulated", {"recovery.relight.ivo": None, "cleaning.misfire.ca50": None})
    assert (list(config.recovery.relight), list(config.cleaning.misfire)) == (["fuel_mass", "evc"], ["nmep"])
    assert load_config("simulated", {"recovery.relight": None}).recovery.relight == {}
    with pytest.raises(InputError, match="guards"):
        load_config("simulated", {"guards": None})


def test_a_missing_bit_rate_is_named_before_the_operator_is_asked_to_arm(hcci):
    assert "bus.bitrate is not set" in hcci("run", "simulated", "--set", "bus.interface=kvaser").mistake
