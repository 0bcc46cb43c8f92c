"""Windows can neither replace nor remove a file that is open. And it must load an FMU built elsewhere."""

import os
from pathlib import Path

import fmpy
import numpy as np
import pytest

from hcci.base.output import write_text
from hcci.data import Reading
from hcci.data.pressure.grids import open_grid
from hcci.identify import Stepper, load_model


def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path, monkeypatch):
    write_text(path := tmp_path / "points.csv", "old")
    scanner = path.open()
    monkeypatch.setattr("time.sleep", lambda seconds: scanner.close())
    write_text(path, "new")
    assert scanner.closed and path.read_text() == "new"


def test_a_file_that_stays_open_is_named_and_kept(tmp_path):
    write_text(path := tmp_path / "points.csv", "old")
    with path.open(), pytest.raises(PermissionError, match=r"Close any program.*points\.csv"):
        write_text(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_pressure_traces_leave_no_temporary_file(tmp_path, monkeypatch):
    np.savetxt(path := tmp_path / "traces.csv", np.ones((50, 4)), delimiter=",")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with open_grid(path, Reading(), None) as grid:
        pass
    del grid
    assert list(tmp_path.iterdir()) == [path]


def test_an_fmu_from_linux_runs_as_python_does():
    folder = Path(os.environ.get("HCCI_TEST_FMU_FOLDER") or pytest.skip("HCCI_TEST_FMU_FOLDER is not set"))
    model = load_model(folder / "model.json")
    names = [signal.name for signal in model.inputs]
    means = np.array([signal.mean for signal in model.inputs])
    levels = means * np.random.default_rng(0).uniform(0.98, 1.02, (100, len(names)))
    times = model.step_time * np.arange(len(levels) + 1)
    table = np.rec.fromarrays([times[:-1], *levels.T], names=["time", *names])
    result = fmpy.simulate_fmu(
        str(folder / "engine.fmu"), stop_time=times[-1], output_interval=model.step_time, input=table
    )
    stepper, rows = Stepper(model), [dict(zip(names, row, strict=True)) for row in levels]
    expected = [stepper.settle(rows[0]), *map(stepper.step, rows)]
    for name in expected[0]:
        np.testing.assert_allclose(result[name], [row[name] for row in expected], rtol=0, atol=1e-8)
