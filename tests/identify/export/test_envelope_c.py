"""An exported envelope, built with every warning as an error, gives Python's margins."""

import ctypes
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcci.identify import Envelope, fit_envelope

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion", "-Wshadow", "-O1"]
RANGES = {"fuel": (7, 13), "evc": (-119, -69), "speed": (2100, 2900), "intake_temp": (25, 75)}


def surveyed(varied):
    """With two cylinders, a scatter, a product, a signal without scatter, and points that failed."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.uniform(*RANGES[name], 90) for name in ("fuel", "evc")})
    table["speed"] = random.choice([2200.0, 2800.0], 90) if varied else 2500.0
    table["intake_temp"] = table.speed / 50 + random.choice([-8, 8], 90) if varied > 1 else 50.0
    ca50 = 7 + 0.4 * (table.evc + 94) - 2 * (table.fuel - 10) + (table.speed - 2500) / 200
    table = table.assign(ca50_1=ca50 + random.normal(0, 0.1, 90), ca50_2=ca50 + random.normal(1, 0.1, 90))
    scatter = 0.5 + np.exp(ca50 / 6 - 2) * random.uniform(0.9, 1.1, 90)
    table = table.assign(ca50_1_std=scatter, ca50_2_std=scatter, stable=(ca50 < 15) * 1)
    table["nox"] = np.exp(table.fuel - 10 - ca50 / 10 + random.normal(0, 0.02, 90))
    limits = {"ca50": {"min": -2, "max": 16, "scatter": 2}, "nox": {"max": 10}}
    actuators = {name: RANGES[name] for name in ("fuel", "evc")}
    return fit_envelope(table, actuators=actuators, limits=limits, conditions=["speed", "intake_temp"])


def built(gcc, folder):
    command = [gcc, *STRICT, "-shared", "-fPIC", "envelope.c", "envelope_test.c", "-o", "envelope.so", "-lm"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return ctypes.CDLL(str(folder / "envelope.so"))


@pytest.mark.parametrize("varied", [0, 1, 2])
def test_its_margins_are_pythons(hcci, program, tmp_path, varied):
    envelope = surveyed(varied)
    envelope.save("stable.json")
    hcci("export", "stable.json", "--format=c", "--out=c")
    library = built(program("gcc"), tmp_path / "c")
    library.envelope_margin.restype = ctypes.c_double
    names = list(RANGES)[: 2 + varied]
    low, high = np.array([RANGES[name] for name in names]).T
    settings = np.random.default_rng(1).uniform(low - 0.1, high + 0.1, (2000, len(names)))
    settings[0, 0] = np.nan
    expected = envelope.margin(pd.DataFrame(settings, columns=names))
    assert 0.05 < (expected >= 0).mean() < 0.8
    np.testing.assert_allclose(
        [library.envelope_margin(row.ctypes) for row in settings], expected, rtol=0, atol=1e-9
    )
    assert [library.envelope_contains(row.ctypes) for row in settings] == list(expected >= 0)
    assert library.envelope_self_test() == 0


@pytest.mark.parametrize("precision", ["double", "float"])
def test_a_released_envelope_passes_its_self_test(hcci, program, tmp_path, precision):
    with zipfile.ZipFile(Path(__file__).parents[2] / "released/format-1.zip") as released:
        name = next(name for name in released.namelist() if name.endswith("envelope.json"))
        (tmp_path / "envelope.json").write_bytes(released.read(name))
    assert Envelope.load(tmp_path).share > 0
    hcci("export", ".", "--format=c", "--precision", precision, "--out=c")
    assert built(program("gcc"), tmp_path / "c").envelope_self_test() == 0
    assert "C only" in hcci("export", ".", "--format=fmu", "--out=c").mistake
