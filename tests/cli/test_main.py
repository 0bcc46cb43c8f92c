import json
import os
import subprocess
import sys

import pytest

from hcci.cli.console import progress_bars
from hcci.cli.main import COMMANDS, JOBS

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


def test_help_lists_each_command_under_its_job_with_its_whole_summary(hcci):
    shown = " ".join(hcci("--help").stdout.split())
    for job, names in JOBS.items():
        summaries = [hcci(name, "--help").stdout.split("\n\n")[1] for name in names]
        section = " ".join(f"{name} {summary}" for name, summary in zip(names, summaries, strict=True))
        assert " ".join(f"{job}: {section}".split()) in shown


def test_progress_in_a_log_is_a_few_lines(capsys, monkeypatch):
    second = 0
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: second)
        with progress_bars() as progress:
            for second in range(100):
                progress(f"Stage {second // 5}", second % 5, 5)
    assert capsys.readouterr().err.splitlines() == [f"Stage {stage}: 0 of 5" for stage in (0, 2, 6, 14)]
