"""Exported C, built with every warning as an error, gives what Python gives."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from hcci.identify import InputError, Stepper, export_model, fit_map
from hcci.identify.dynamic.combination import Combination, Part
from hcci.identify.dynamic.settings import MODELS
from hcci.identify.steady.settings import FAMILIES

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion", "-Wshadow", "-O1"]
INPUTS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]


class Built:
    """An exported model as a shared library."""

    def __init__(self, gcc, model, folder, precision="double"):
        self.summary = export_model(model, folder, precision=precision)
        self.real = np.float32 if precision == "float" else np.float64
        command = [gcc, *STRICT, "-shared", "-fPIC", "model.c", "model_test.c", "-o", "model.so", "-lm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        self.library, self.width = ctypes.CDLL(str(folder / "model.so")), len(model.outputs)
        self.state = ctypes.create_string_buffer(self.summary["state_bytes"])
        self.library.model_init(self.state)

    def warm_up(self, inputs, measured):
        inputs, measured = (np.ascontiguousarray(rows, self.real) for rows in (inputs, measured))
        self.library.model_warm_up(self.state, inputs.ctypes, measured.ctypes, len(inputs))

    def run(self, inputs):
        outputs = np.empty((len(inputs), self.width), self.real)
        for row, result in zip(np.ascontiguousarray(inputs, self.real), outputs, strict=True):
            self.library.model_step(self.state, row.ctypes, result.ctypes)
        return outputs


@pytest.fixture
def gcc(program):
    return program("gcc")


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("float", 2e-3)])
@pytest.mark.parametrize("family", [family for family in MODELS if family != "auto"])
def test_a_free_run_matches_python(gcc, toy_log, toy_model, tmp_path, family, precision, tolerance):
    model, log = replace(toy_model(family), delays=(1, 3)), toy_log(5010, seed=1)
    log.loc[7, "ca50"] = np.nan
    built = Built(gcc, model, tmp_path, precision)
    assert built.library.model_self_test() == 0
    built.warm_up(log[INPUTS][:10], log[OUTPUTS][:10])
    np.testing.assert_allclose(built.run(log[INPUTS][10:]), model.predict(log)[10:], rtol=0, atol=tolerance)


def test_a_combination_matches_python(gcc, toy_log, toy_model, tmp_path):
    parts = (
        Part(toy_model("neural").form, (0, 1), (0.5, 0.2)),
        Part(toy_model("svr").form, (0, 1), (0.5, 0.0)),
        Part(toy_model("trees").form.only([1]), (1,), (0.4,)),
        Part(toy_model("mlp").form.only([1]), (1,), (0.4,)),
    )
    model, log = (
        replace(toy_model("neural"), form=Combination(parts, (0, 3, 1), (None, -0.2))),
        toy_log(300, seed=1),
    )
    built = Built(gcc, model, tmp_path)
    built.warm_up(log[INPUTS][:10], log[OUTPUTS][:10])
    np.testing.assert_allclose(built.run(log[INPUTS][10:]), model.predict(log)[10:], rtol=0, atol=1e-9)


@pytest.mark.parametrize("delays", [(0, 0), (0, 2)])
def test_init_is_the_rest_state_of_a_stepper(gcc, toy_log, toy_model, tmp_path, delays):
    model, inputs = replace(toy_model("neural"), delays=delays), toy_log(50)[INPUTS]
    stepper = Stepper(model)
    expected = [list(stepper.step(row).values()) for row in inputs.to_dict("records")]
    np.testing.assert_allclose(Built(gcc, model, tmp_path).run(inputs), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("family", "delays"), [("neural", (0, 0)), ("svr", (0, 2))])
def test_steps_with_measurements_match_python(gcc, toy_log, toy_model, tmp_path, family, delays):
    model, log = replace(toy_model(family), delays=delays), toy_log(200, seed=1)
    log.loc[[7, 30], "nmep"] = np.nan, np.inf
    built, stepper, outputs = Built(gcc, model, tmp_path), Stepper(model), np.empty(2)
    for _, row in log.iterrows():
        inputs, measured = row[INPUTS].to_numpy(), row[OUTPUTS].to_numpy()
        built.library.model_step_measured(built.state, inputs.ctypes, measured.ctypes, outputs.ctypes)
        expected = stepper.step(dict(row[INPUTS]), measured=dict(row[OUTPUTS]))
        np.testing.assert_allclose(outputs, list(expected.values()), rtol=0, atol=1e-9)


@pytest.mark.parametrize("family", [*FAMILIES, "auto"])
def test_a_map_matches_python(gcc, toy_log, tmp_path, family):
    model = fit_map(toy_log(400)[7::8], inputs=INPUTS, outputs=OUTPUTS, model=family)
    points = toy_log(2000, seed=1)[::8]
    for precision, tolerance in [("double", 1e-9), ("float", 5e-3)]:
        built = Built(gcc, model, tmp_path / precision, precision)
        assert built.library.model_self_test() == 0
        np.testing.assert_allclose(built.run(points[INPUTS]), model.predict(points), rtol=0, atol=tolerance)


def test_a_map_whose_terms_cancel_stays_right_in_float(gcc, toy_log, tmp_path):
    points = toy_log(1600)[::8].assign(nmep=lambda log: np.sin(log.fuel_mass / 2) * log.ivo / 100)
    model = fit_map(points, inputs=INPUTS, outputs=["nmep"], model="gp")
    built = Built(gcc, model, tmp_path, "float")
    assert (built.summary["arithmetic"], built.library.model_self_test()) == ("double", 0)
    np.testing.assert_allclose(built.run(points[INPUTS]), model.predict(points), rtol=0, atol=1e-5)


def test_the_self_test_notices_a_changed_number(gcc, toy_model, tmp_path):
    model = toy_model("arx")
    export_model(model, tmp_path / "engine.c")
    command = f"{gcc} {' '.join(STRICT)} -DENGINE_TEST_MAIN engine.c engine_test.c -lm && ./a.out"
    assert subprocess.run(command, shell=True, cwd=tmp_path).returncode == 0
    source, center = tmp_path / "engine.c", model.outputs[0].center
    source.write_text(source.read_text().replace(repr(center), repr(center + 1e-6)))
    assert subprocess.run(command, shell=True, cwd=tmp_path).returncode == 1


def test_it_has_no_global_state_and_calls_only_math(gcc, program, toy_model, tmp_path):
    summary = export_model(toy_model("neural"), tmp_path)
    subprocess.run([gcc, "-std=c99", "-O0", "-ffreestanding", "-c", "model.c"], cwd=tmp_path, check=True)
    listing = subprocess.check_output([program("nm"), "-P", "model.o"], cwd=tmp_path, text=True)
    symbols = [line.split() for line in listing.splitlines()]
    assert {kind for _, kind, *_ in symbols} <= set("TtRrU")
    assert {name for name, kind, *_ in symbols if kind == "U"} <= {"exp", "fabs", "copysign", "memset"}
    constants = sum(int(fields[3], 16) for fields in symbols if fields[1] == "r" and len(fields) == 4)
    assert constants == pytest.approx(summary["constant_bytes"], abs=16)


def test_names_stay_text(gcc, toy_model, tmp_path):
    model = toy_model("arx")
    names = ["*/ #error out /*", "λ ??/\n#error out", "温度", "p (bar)", "P [bar]"]
    signals = [
        replace(signal, name=name, unit="°C *\\\n/")
        for signal, name in zip(model.inputs + model.outputs, names, strict=True)
    ]
    built = Built(gcc, replace(model, inputs=tuple(signals[:3]), outputs=tuple(signals[3:])), tmp_path)
    assert built.library.model_self_test() == 0
    header = (tmp_path / "model.h").read_text("ascii")
    assert all(f"MODEL_{name}," in header for name in ("IN_ERROR_OUT", "IN_2", "OUT_P_BAR", "OUT_P_BAR_1"))


@pytest.mark.parametrize(
    ("out", "advice"), [("my engine.c", "my_engine.c"), ("math.c", "model_math.c"), ("a.fmu", "--format c")]
)
def test_an_unusable_file_name_is_refused(toy_model, tmp_path, out, advice):
    with pytest.raises(InputError, match=advice):
        export_model(toy_model("arx"), tmp_path / out)
    assert not list(tmp_path.iterdir())


def test_the_command_prints_the_cost_and_overwrites_only_if_asked(hcci, toy_model, tmp_path):
    toy_model("arx").save(tmp_path / "model.json")
    command = ["export", "model.json", "--format", "c", "--out", "firmware"]
    printed = hcci(*command).stdout
    assert "bytes of constants" in printed and "multiply-adds" in printed
    (tmp_path / "firmware/model.h").unlink()
    assert "--overwrite" in hcci(*command).mistake
    assert not (tmp_path / "firmware/model.h").exists()
    assert len(hcci(*command, "--overwrite", "--json").json["files"]) == 3
    (tmp_path / "firmware/model.h").write_text("/* written by hand */")
    assert "model.h is not an earlier result" in hcci(*command, "--overwrite").mistake
    assert "Give --out a folder" in hcci(*command[:-1], "engine.cpp").mistake
