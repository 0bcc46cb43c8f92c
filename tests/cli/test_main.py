import json
import os
import subprocess
import sys

import pytest

from hcci.cli.main import COMMANDS

HEAVY = {"can", "numba", "numpy", "pandas", "plotly", "scipy", "sklearn"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(hcci, command):
    shown = hcci(command, "--help")
    assert shown.status == 0
    assert f"hcci {command}" in shown.stdout.split("Example")[1]


@pytest.mark.parametrize(
    ("arguments", "status"), [(["--help"], 0), (["run", "simulated", "--set", "no_such_key=1"], 2)]
)
def test_help_and_config_errors_load_no_heavy_library(arguments, status, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "hcci.cli", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "typer" in loaded
    assert not loaded & HEAVY


def test_results_are_utf_8_whatever_the_locale(tmp_path):
    (tmp_path / "log.csv").write_text("ν [°C],x\n1,2\n3,4\n", "utf-8")
    command = [sys.executable, "-m", "hcci.cli", "convert", "log.csv", "--list", "--json"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert "°C" in str(json.loads(done.stdout.decode("utf-8")))
