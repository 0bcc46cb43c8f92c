"""A run's report at the usual size and at ten times that."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from plotly.subplots import make_subplots

from benchmarks.harness import Bench, spread
from hcci.data.run_files import CYCLES, EVENTS
from hcci.identify.runs.folder import RunFolder

REPEATS = 3
MISFIRE_LANE = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap(plot => plot._fullData)
    .filter(trace => trace.name == "misfires").map(trace => Array.from(trace.x))[0] ?? []"""


def run(bench: Bench) -> None:
    usual, long = bench.scratch / "usual", bench.scratch / "long"
    cycles = 600 if bench.quick else 30_000
    bench.hcci("run", "paper", *bench.survey_options, "--cycles", cycles, "--no-fit", "--out", usual)
    _repeat(RunFolder(usual), long, 10)
    rows = []
    for folder in (usual, long):
        plain_page, times = _plain_page(RunFolder(folder)), []
        for _ in bench.repeats(REPEATS):
            command, summary = bench.hcci("report", folder, "--no-fit", "--overwrite")
            if summary["problems"]:
                raise RuntimeError(summary["problems"])
            ours, marked = _opened(folder / "report.html", "body[data-drawn]")
            plain, _ = _opened(plain_page, ".js-plotly-plot .scatterlayer .js-line")
            times.append((command, ours, plain))
        cycles, misfires = (summary[key] + summary["survey"][key] for key in ("cycles", "misfires"))
        size = (folder / "report.html").stat().st_size / 1e6
        seconds = [None if None in column else spread(column) for column in zip(*times, strict=True)]
        rows.append((cycles, size, *seconds, misfires, marked))
    bench.table(
        "The report of a `paper` run without a model, and of that run repeated ten times. Seconds, as the "
        f"median and range of {REPEATS} repeats; opening is until Chromium has drawn every figure. The plain "
        "page is Plotly with five unthinned signals",
        ["Cycles", "MB", "hcci report", "Opening", "Opening the plain page", "Misfires", "Drawn"],
        rows,
    )


def _repeat(run: RunFolder, out: Path, times: int) -> None:
    """A run folder with the same cycles and events again and again, numbered on."""
    shutil.copytree(run.path, out, ignore=shutil.ignore_patterns("*.log"))
    cycles, steps = len(run.cycles), int(run.cycles["step"].max())
    header, *lines = (run.path / CYCLES).read_text().splitlines()
    cells = [line.split(",", 4) for line in lines]
    with (out / CYCLES).open("w") as table, (out / EVENTS).open("w") as events:
        print(header, file=table)
        for turn in range(times):
            for cycle, stamp, phase, step, rest in cells:
                number = int(step) and int(step) + turn * steps
                table.write(f"{int(cycle) + turn * cycles},{stamp},{phase},{number},{rest}\n")
            for event in run.events:
                print(json.dumps(event | {"cycle": event["cycle"] + turn * cycles}), file=events)


def _plain_page(run: RunFolder) -> Path:
    signals: pd.DataFrame = run.cycles[["ca50", "nmep", *run.wiring.actuators]]
    figure = make_subplots(signals.shape[1], shared_xaxes=True)
    for row, (name, values) in enumerate(signals.items(), 1):
        figure.add_scatter(x=run.cycles["cycle"], y=values, name=name, mode="lines", row=row, col=1)
    figure.write_html(path := run.path / "plain.html")
    return path


def _opened(path: Path, drawn: str) -> tuple[float | None, int | None]:
    """The seconds until a page is drawn, and the cycles in its lane of misfires. None without Chromium."""
    if not (chromium := shutil.which("chromium")):
        return None, None
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(300_000)
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(drawn, state="attached")
        page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
        seconds = time.perf_counter() - start
        teeth = np.reshape(page.evaluate(MISFIRE_LANE)[1:-1], (-1, 4))
    return seconds, int((teeth[:, 2] - teeth[:, 0]).sum())
