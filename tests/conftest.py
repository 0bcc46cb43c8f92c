"""Fixtures for the whole suite: the command line, outside programs, public data and a browser."""

import functools
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from hcci import identify
from hcci.cli.main import main
from hcci.cli.start_up import collect_garbage_rarely

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure(config):
    collect_garbage_rarely()
    if config.getoption("numprocesses", None):  # the workers take every core, and idle BLAS threads spin
        os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since the live tests mostly wait for an engine in real time."""
    return joblib.cpu_count() + 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return never_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return never_skipped_in_ci((yield))


def never_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI, nothing may skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def program():
    """Finds an installed program by name, or skips the test."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
        return path or pytest.skip(f"{name} is not installed")

    return find


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def mistake(self):
        """The one message that a user's mistake gives."""
        assert (self.status, self.stdout) == (2, ""), self
        return self.stderr


@pytest.fixture
def hcci(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def open_report(program):
    """Opens a report in Chromium, once drawn, and checks that it made no request and raised no error."""
    chromium = program("chromium")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])

        def open_page(path):
            page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
            page.on("pageerror", faults.append)
            page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
            page.goto(Path(path).resolve().as_uri(), timeout=120_000)
            page.wait_for_selector("body[data-drawn]", timeout=120_000)
            return page

        yield open_page
        browser.close()
    assert not faults


CUT_OFF = """() => {
    const outside = (inner, outer) => {
        const a = inner.getBoundingClientRect(), b = outer.getBoundingClientRect();
        return a.width && (a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1);
    };
    const blocks = [...document.querySelectorAll("table, .main-svg")].filter(one => outside(one, document.body));
    const labels = [...document.querySelectorAll(".figure text")].filter(one => outside(one, one.closest(".figure")));
    return [...blocks, ...labels].map(one => one.textContent.slice(0, 80));
}"""  # noqa: E501


@pytest.fixture(scope="session")
def cut_off():
    """Gives the text of each table, figure and label of an open report that is cut at 800 or 1366 px."""

    def find(page):
        found = []
        for width in (800, 1366):
            page.set_viewport_size({"width": width, "height": 900})
            page.evaluate("fitPage()")
            found += page.evaluate(CUT_OFF)
        return found

    return find


@pytest.fixture
def printed(program, tmp_path):
    """Prints an open report on A4, and gives the words that lie on the paper."""

    def words(page):
        page.pdf(path=tmp_path / "printed.pdf", format="A4")
        command = [program("pdftotext"), "-layout", "-enc", "UTF-8", tmp_path / "printed.pdf", "-"]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.split()

    return words


@pytest.fixture(scope="session")
def toy_log():
    """Makes a log of a small nonlinear system, whose `ca50` answers `delay` rows after its inputs."""

    def make(rows, seed=0, delay=0):
        random = np.random.default_rng(seed)
        levels = random.uniform([8, 90, -110], [11, 115, -85], (rows // 8 + 1, 3))
        log = pd.DataFrame(np.repeat(levels, 8, axis=0)[:rows], columns=["fuel_mass", "ivo", "evc"])
        heat = ((-98 - log.evc) / 10 + (log.fuel_mass - 9.5) / 3).ewm(alpha=0.4).mean()
        log["nmep"] = 0.3 * log.fuel_mass + 0.1 * heat + random.normal(0, 0.01, rows)
        ca50 = 6 - 4 * np.tanh(heat) + 0.05 * (log.ivo - 103)
        log["ca50"] = ca50.shift(delay, fill_value=6) + random.normal(0, 0.1, rows)
        log.attrs["units"] = {"fuel_mass": "mg", "ivo": "deg", "evc": "deg", "nmep": "bar", "ca50": "deg"}
        return log

    return make


@pytest.fixture(scope="session")
def toy_model(toy_log):
    """Fits a family to the toy log, once."""

    @functools.cache
    def fitted(family, delay=0):
        signals = {"inputs": ["fuel_mass", "ivo", "evc"], "outputs": ["nmep", "ca50"]}
        return identify.fit(toy_log(400, delay=delay), **signals, model=family, delay=None if delay else 0)

    return fitted
