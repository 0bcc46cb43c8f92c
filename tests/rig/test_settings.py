import subprocess
import sys

import pytest

from hcci.identify import InputError
from hcci.identify.runs.layout import Layout
from hcci.rig import load_config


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
        ({"cylinders": 5}, "no message 'Combustion5'"),
    ],
)
def test_a_mistake_names_its_key_and_the_mend(overrides, words):
    with pytest.raises(InputError) as error:
        Layout(load_config("simulated", overrides))
    assert words in str(error.value)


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


def test_a_section_that_is_commented_out_changes_nothing(tmp_path):
    (tmp_path / "a.yaml").write_text("base: simulated\nguards:\n  # speed: null\ntelemetry:\n")
    assert load_config(tmp_path / "a.yaml") == load_config("simulated")


def test_the_cell_template_has_no_safe_point_but_every_guard():
    cell = load_config("cell")
    with pytest.raises(InputError, match=r"safe_point\.fuel_mass is not set"):
        cell.safe_levels  # noqa: B018
    simulated = load_config("simulated")
    assert cell.guards.keys() == simulated.guards.keys()
    assert (cell.survey, cell.excitation) == (simulated.survey, simulated.excitation)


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
