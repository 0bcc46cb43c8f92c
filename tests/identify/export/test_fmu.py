"""FMPy, an independent importer, accepts the FMU and gets Python's results from it."""

import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from hcci.identify import InputError, Stepper, export_model, fit_map

INPUTS, OUTPUTS = ["fuel_mass", "ivo", "evc"], ["nmep", "ca50"]
CYCLE = 0.048


@pytest.fixture
def unit(program, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", program("gcc"))

    def export(model):
        export_model(model, tmp_path / "my engine.fmu", format="fmu", cycle_time=CYCLE)
        assert validate_fmu(str(tmp_path / "my engine.fmu")) == []
        return str(tmp_path / "my engine.fmu")

    return export


def simulate(path, inputs, interval=CYCLE, **options):
    """The outputs at the start and after each interval, with each row of inputs held for one cycle."""
    table = inputs.assign(time=CYCLE * np.arange(len(inputs)))[["time", *inputs]].to_records(index=False)
    stop = CYCLE * len(inputs)
    result = fmpy.simulate_fmu(path, stop_time=stop, output_interval=interval, input=table, **options)
    return np.column_stack([result[name] for name in OUTPUTS])


def stepped(model, inputs):
    stepper, rows = Stepper(model), inputs.to_dict("records")
    return [list(outputs.values()) for outputs in [stepper.settle(rows[0]), *map(stepper.step, rows)]]


@pytest.mark.parametrize("family", ["neural", "svr"])
def test_it_runs_as_python_does(unit, toy_log, toy_model, family):
    model, inputs = replace(toy_model(family), delays=(0, 1)), toy_log(1000, seed=1)[INPUTS]
    np.testing.assert_allclose(simulate(unit(model), inputs), stepped(model, inputs), rtol=0, atol=1e-9)


def test_the_callers_step_need_not_be_a_cycle(unit, toy_log, toy_model):
    model, inputs = toy_model("arx"), toy_log(80, seed=1)[INPUTS]
    path, expected = unit(model), np.array(stepped(model, inputs))
    np.testing.assert_allclose(simulate(path, inputs, 4 * CYCLE), expected[::4], rtol=0, atol=1e-9)
    halves = simulate(path, inputs, CYCLE / 2)
    np.testing.assert_array_equal(halves[1::2], halves[:-1:2])
    quick = simulate(path, inputs, start_values={"cycle_time": CYCLE / 2})
    np.testing.assert_allclose(quick, stepped(model, inputs.loc[inputs.index.repeat(2)])[::2], atol=1e-9)
    with pytest.raises(FMICallException):
        simulate(path, inputs, start_values={"cycle_time": 0})


def test_a_map_answers_its_inputs(unit, toy_log):
    model = fit_map(toy_log(400)[7::8], inputs=INPUTS, outputs=OUTPUTS, model="gp")
    points = toy_log(400, seed=1)[::8][INPUTS]
    np.testing.assert_allclose(simulate(unit(model), points)[1:], model.predict(points), rtol=0, atol=1e-9)


def test_it_describes_names_units_and_ranges(unit, toy_model):
    model = toy_model("arx")
    odd = replace(model.inputs[0], name='<a href="x">&\x00', unit="°C")
    described = fmpy.read_model_description(unit(replace(model, inputs=(odd, *model.inputs[1:]))))
    first, *_, last, _ = described.modelVariables
    assert (first.name, first.unit, float(first.max)) == ('<a href="x">&', "°C", odd.maximum)
    assert (last.name, last.unit, float(last.min)) == ("ca50", "deg", model.outputs[1].minimum)


def test_without_a_compiler_it_holds_sources_that_build_elsewhere(
    program, hcci, toy_log, toy_model, tmp_path, monkeypatch
):
    gcc, model, inputs = program("gcc"), toy_model("neural"), toy_log(40, seed=1)[INPUTS]
    model.save(tmp_path / "model.json")
    monkeypatch.setenv("CC", "no-such-compiler")
    done = hcci("export", "model.json", "--format", "fmu", "--out", "engine.fmu", "--cycle-time", CYCLE)
    assert "only sources" in done.stderr
    with zipfile.ZipFile("engine.fmu") as archive:
        archive.extractall("unit")
    binary = Path("unit/binaries", fmpy.platform, f"engine{fmpy.sharedLibraryExtension}")
    binary.parent.mkdir(parents=True)
    standard = Path(fmpy.__file__).with_name("c-code")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC", f"-I{standard}"]
    subprocess.run([gcc, *flags, *Path("unit/sources").glob("*.c"), "-o", binary, "-lm"], check=True)
    np.testing.assert_allclose(simulate(str(tmp_path / "unit"), inputs), stepped(model, inputs), atol=1e-9)


def binaries(path):
    """The first bytes of each binary, which tell its format."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name)[:2] for name in archive.namelist() if name.startswith("binaries/")}


def test_each_binary_is_in_the_folder_of_its_compilers_target(program, toy_model, tmp_path, monkeypatch):
    mingw, path = program("x86_64-w64-mingw32-gcc"), tmp_path / "engine.fmu"
    monkeypatch.delenv("CC", raising=False)
    platforms = export_model(toy_model("arx"), path, format="fmu")["platforms"]
    assert platforms == sorted({fmpy.platform, "win64"})
    assert f"binaries/{fmpy.platform}/engine{fmpy.sharedLibraryExtension}" in binaries(path)

    monkeypatch.setenv("CC", f'"{mingw}" -s')
    export_model(toy_model("arx"), path, format="fmu", overwrite=True)
    assert binaries(path) == {"binaries/win64/engine.dll": b"MZ"}


def test_a_compiler_for_no_platform_of_the_standard_is_refused(program, toy_model, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", f'"{program("gcc")}" -undef')
    with pytest.raises(InputError, match="none of Windows, Linux and macOS"):
        export_model(toy_model("arx"), tmp_path / "engine.fmu", format="fmu")


@pytest.mark.parametrize("family", ["arx", "svr"])
def test_the_sources_compile_as_one_file_and_prefix_every_symbol(program, unit, toy_model, tmp_path, family):
    """So a real-time target links several FMUs into one program."""
    path = unit(toy_model(family))
    sources = Path(fmpy.extract(path, tmp_path / "unit"), "sources")
    # FMPy's own header ignores the prefix. This is the standard's definition.
    for header in Path(fmpy.__file__).with_name("c-code").glob("fmi2*.h"):
        text = header.read_text("utf-8").replace(
            "#define fmi2FullName(name) name",
            "#define PASTE(a, b) a##b\n#define EXPAND(a, b) PASTE(a, b)\n"
            "#define fmi2FullName(name) EXPAND(FMI2_FUNCTION_PREFIX, name)",
        )
        (sources / header.name).write_text(text, "utf-8")
    (sources / "all.c").write_text('#include "my_engine.c"\n#include "my_engine_fmu.c"\n')
    subprocess.run([program("gcc"), "-std=c99", "-Wall", "-Werror", "-c", "all.c"], cwd=sources, check=True)
    listing = subprocess.check_output([program("nm"), "-g", "--defined-only", sources / "all.o"], text=True)
    symbols = [line.split()[-1].lstrip("_") for line in listing.splitlines()]
    assert "my_engine_fmi2DoStep" in symbols
    assert all(symbol.startswith("my_engine_") for symbol in symbols)
