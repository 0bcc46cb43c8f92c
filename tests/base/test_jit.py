"""Compilation is announced, paid once, and no obstacle where nothing can be cached."""

import os
import subprocess
import sys

SCRIPT = """
import logging
from hcci.simulator.engine_cycle import volume
logging.basicConfig(level="INFO")
assert volume(0.0, 11.0) > 0
"""


def notes(**environment):
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stderr


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    assert "kept for later runs" in notes(NUMBA_CACHE_DIR=str(tmp_path))
    assert not notes(NUMBA_CACHE_DIR=str(tmp_path))


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert "set NUMBA_CACHE_DIR" in notes(**nowhere, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")
