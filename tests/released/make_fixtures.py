"""Store run folders, an envelope and models as one release writes them, with that release's answers.

Run it once with the release installed: python make_fixtures.py format-1.zip
An archive is never made again, since later releases must open it as it is.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from hcci.identify import Envelope, load_model

HCCI = [sys.executable, "-m", "hcci.cli"]
RUN = ["run", "simulated", "--set", "survey.points=25"]
DYNAMIC_FAMILIES = ("arx", "subspace", "neural", "paper")
STEADY_FAMILIES = (
    "quadratic",
    "gp",
    "gp_detail_warp",
    "gp_warp_drift",
    "exponential",
    "mlp_tanh",
    "rbf_thin_plate",
    "gaussian_bar",
)


def hcci(*arguments):
    subprocess.run([*HCCI, *arguments], check=True, stdout=subprocess.DEVNULL)


def interrupted_run(folder, phase, rows, *options, send=signal.SIGKILL):
    """Send a signal to a run once it has logged `rows` cycles of `phase`."""
    process = subprocess.Popen([*HCCI, *RUN, "--out", folder, *options])
    log = Path(folder, "cycles.csv")
    while not log.exists() or log.read_text().count(f",{phase},") < rows:
        assert process.poll() is None, "the run ended before it could be interrupted"
        time.sleep(0.002)
    process.send_signal(send)
    process.wait()


def make_runs():
    hcci(*RUN, "--cycles", "600", "--set", "model.model=arx", "--out", "finished")
    interrupted_run("killed-in-excitation", "excite", 250, "--cycles", "600", "--envelope", "finished")
    interrupted_run("killed-in-survey", "survey", 300, "--cycles", "200")

    envelope = Envelope.load("finished")
    random = np.random.default_rng(0)
    near_stable = random.choice(envelope.stable, 300) + random.normal(0, [0.4, 4, 4], (300, 3))
    answers = pd.DataFrame(near_stable.round(3), columns=envelope.names)
    answers = answers.assign(margin=envelope.margin(answers), contains=envelope.contains(answers))
    answers.to_csv("envelope-answers.csv", index=False)


def make_faulty_run():
    """Two cylinders, with lost frames, a skip, a recovery and a stop by the operator."""
    faults = [
        "{kind: lose, message: Combustion2, at: 100, cycles: 2}",
        "{kind: set, signal: ca50, value: 25, at: 150, cycles: 1}",
        "{kind: set, signal: nmep, value: 0.5, at: 220, cycles: 2}",
    ]
    options = ["--set", "cylinders=2", "--set", f"simulator.faults=[{', '.join(faults)}]"]
    options += ["--envelope", "finished", "--cycles", "900", "--no-fit"]
    interrupted_run("stopped-after-faults", "excite", 350, *options, send=signal.SIGINT)


def make_dynamic_models():
    """From a log with a delay of 2 rows and a column under another name, so that both are stored."""
    cycles = pd.read_csv("finished/cycles.csv").query("phase == 'excite'").head(300)
    log = cycles[["fuel_mass", "ivo", "evc", "speed", "nmep", "ca50"]].rename(columns={"ca50": "MFB50"})
    log[["nmep", "MFB50"]] = log[["nmep", "MFB50"]].shift(2).bfill()
    log.to_csv("log.csv", index=False)
    options = ["--inputs", "fuel_mass,ivo,evc", "--outputs", "nmep,ca50", "--column", "ca50=MFB50"]
    for family in DYNAMIC_FAMILIES:
        hcci("fit", "log.csv", *options, "--delay", "2", "--model", family, "--out", f"dynamic/{family}")
        store_predictions(f"dynamic/{family}", log.head(80))


def make_steady_models():
    """From points with a skewed output, which makes a GP warp it, and with one value missing."""
    random = np.random.default_rng(0)
    points = pd.DataFrame({"speed": random.uniform(1000, 4000, 60), "BMEP": random.uniform(1, 7, 60)})
    points["bsfc"] = 230 + 200 / points["BMEP"] + points["speed"] / 150 + random.normal(0, 1, 60)
    points["nox"] = np.exp(0.6 * points["BMEP"] - points["speed"] / 3000 + random.normal(0, 0.03, 60))
    points.loc[3, "nox"] = np.nan
    points = points.round(3)
    points.head(40).to_csv("points.csv", index=False)
    points.tail(20).to_csv("new-points.csv", index=False)
    options = ["--inputs", "speed,load", "--outputs", "bsfc,nox", "--column", "load=BMEP"]
    for family in STEADY_FAMILIES:
        hcci("map", "points.csv", *options, "--model", family, "--out", f"steady/{family}")
        store_predictions(f"steady/{family}", points.tail(20))


def store_predictions(folder, table):
    predictions = load_model(folder).predict(table, details=True)
    for path in Path(folder).iterdir():
        if path.name != "model.json":
            path.unlink()
    predictions.to_csv(Path(folder, "expected.csv"), index=False, float_format="%.12g")


def main(archive_path):
    with (
        zipfile.ZipFile(archive_path, "x", zipfile.ZIP_LZMA) as archive,
        tempfile.TemporaryDirectory() as work,
    ):
        os.chdir(work)
        make_runs()
        make_faulty_run()
        make_dynamic_models()
        make_steady_models()
        for path in sorted(Path().rglob("*.*")):
            if path.name != "report.html":
                assert work.encode() not in path.read_bytes(), f"{path} holds an absolute path"
                archive.write(path)


if __name__ == "__main__":
    main(sys.argv[1])
