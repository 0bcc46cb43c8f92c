"""A run's report at the usual size and at ten times that, and the commands that come before a run."""

import json
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from plotly.subplots import make_subplots

from benchmarks.harness import Bench
from hcci.data.run_files import CYCLES, EVENTS
from hcci.identify.runs.folder import RunFolder
from hcci.rig import check_wiring, conclude, load_config
from hcci.simulator import Controller, LockStepBus

MISFIRE_LANE = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap(plot => plot._fullData)
    .filter(trace => trace.name == "misfires").map(trace => Array.from(trace.x))[0] ?? []"""


def run(bench: Bench) -> None:
    usual, long = bench.scratch / "usual", bench.scratch / "long"
    cycles = 600 if bench.quick else 30_000
    bench.hcci("run", "paper", *bench.survey_options, "--cycles", cycles, "--no-fit", "--out", usual)
    _repeat(RunFolder(usual), long, 10)
    rows = []
    for folder in (usual, long):
        command, summary = bench.hcci("report", folder, "--no-fit", "--overwrite")
        if summary["problems"]:
            raise RuntimeError(summary["problems"])
        library = bench.seconds(partial(conclude, folder, fit=False, overwrite=True))
        ours, marked = _opened(folder / "report.html", "body[data-drawn]")
        plain, _ = _opened(_plain_page(RunFolder(folder)), ".js-plotly-plot .scatterlayer .js-line")
        cycles, misfires = (summary[key] + summary["survey"][key] for key in ("cycles", "misfires"))
        size = (folder / "report.html").stat().st_size / 1e6
        rows.append((cycles, command, library, size, ours, plain, misfires, marked))
    bench.table(
        "The report of a `paper` run without a model, and of that run repeated ten times. Seconds; opening "
        "is until Chromium has drawn every figure. The plain page is Plotly with five unthinned signals",
        [
            "Cycles",
            "hcci report",
            "conclude()",
            "MB",
            "Opening",
            "Opening the plain page",
            "Misfires",
            "Drawn",
        ],
        rows,
    )

    config = load_config("simulated")
    with LockStepBus(Controller.from_config(config)) as bus:
        listening = [bench.seconds(partial(check_wiring, config, bus, seconds=s)) for s in (3, 30)]
    bench.table(
        "Seconds for the commands before a run, on the lock-step simulator",
        ["Job", "Seconds"],
        [
            ("hcci init", bench.hcci("init")[0]),
            ("hcci check simulated", bench.hcci("check", "simulated")[0]),
            ("hcci check simulated --arm", bench.hcci("check", "simulated", "--arm")[0]),
            ("check_wiring(), 3 s of frames", listening[0]),
            ("check_wiring(), 30 s of frames", listening[1]),
            ("hcci simulate, one cycle", bench.hcci("simulate", "simulated", "--port=0", "--cycles=1")[0]),
        ],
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
