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
