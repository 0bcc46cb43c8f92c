"""An identified model as the engine."""

import pandas as pd
import pytest

from hcci.identify import InputError, Stepper
from hcci.simulator.model_plant import ModelPlant

POINT = {"fuel_mass": 9.0, "ivo": 100.0, "evc": -95.0}


def test_it_scatters_as_measured_around_the_model(toy_model, tmp_path):
    model = toy_model("neural")
    model.save(tmp_path / "model.json")
    plant = ModelPlant(tmp_path, ["fuel_mass", "evc"], seed=1)
    command = {"fuel_mass": 9.0, "evc": -95.0}
    cycles = pd.DataFrame([plant.step(command) for _ in range(2000)])
    assert cycles[["nmep", "ca50"]].mean().to_dict() == pytest.approx(
        Stepper(model).settle(command), abs=0.02
    )
    assert cycles[["nmep", "ca50"]].std().tolist() == pytest.approx(model.noise, rel=0.1)
    assert set(cycles.ivo) == {model.inputs[1].mean}
    plant.step(command | {"fuel_mass": 12.5})
    assert plant.outside_cycles == 1


def test_an_actuator_that_the_model_lacks_is_named(toy_model, tmp_path):
    toy_model("arx").save(tmp_path / "model.json")
    with pytest.raises(InputError, match="'egr' is none of this model's inputs"):
        ModelPlant(tmp_path, [*POINT, "egr"], seed=0)


def test_a_rehearsal_says_what_the_model_cannot_show(hcci, toy_model, tmp_path):
    toy_model("neural").save(tmp_path / "model.json")
    done = hcci("run", "simulated", "--plant", "model.json", "--cycles", 600, "--no-fit", "--json")
    assert done.json["outcome"] == "completed"
    assert "pressure_rise" in done.stderr and "outside" in done.stderr
