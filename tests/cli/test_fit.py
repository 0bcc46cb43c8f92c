"""`hcci fit` and `hcci predict`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SIGNALS = ("--inputs", "fuel_mass,ivo,evc", "--outputs", "nmep,ca50")
QUICK = (*SIGNALS, "--model", "arx")


@pytest.fixture
def log(hcci, toy_log):
    table = toy_log(400, delay=1).assign(flat=3.0)
    table.to_csv("log.csv", index=False)
    return table


def test_auto_ranks_the_families_and_writes_its_folder(hcci, log, open_report):
    log.rename(columns={"ivo": "<b>ivo</b>"}).to_csv("marked.csv", index=False)
    done = hcci(
        "fit", "marked.csv", "--inputs", "fuel_mass,<b>ivo</b>,evc", *SIGNALS[2:], "--out", "m", "--json"
    )
    summary = done.json
    assert summary == json.loads(Path("m/summary.json").read_text())
    assert {entry["family"] for entry in summary["ranking"]} == {"arx", "subspace", "svr", "neural"}
    assert summary["model"] == "neural" and summary["scores"]["ca50"]["free_run_rmse"] < 0.2
    assert "nmep 0, ca50 1" in done.stderr
    page = open_report("m/report.html")
    text = page.inner_text("body")
    assert "Tuning of the neural model" in text
    for part in ("a free run is off by", "Error against horizon", "Step responses and gains", "<b>ivo</b>"):
        assert part in text
    assert page.locator(".js-plotly-plot").count() >= 10


def test_predict_applies_the_remembered_mapping_row_for_row(hcci, log):
    theirs = log.rename(columns={"nmep": "IMEP"}).assign(IMEP=lambda table: 1e5 * table["IMEP"])
    theirs.to_csv("theirs.csv", index=False, sep=";", decimal=",")
    assert hcci("fit", "theirs.csv", *QUICK, "--column", "nmep[bar]=IMEP[Pa]", "--out", "m").status == 0
    summary = hcci("predict", "m", "theirs.csv", "--out", "p.csv", "--json").json
    predicted = pd.read_csv("p.csv")
    assert (len(predicted), summary["predicted_rows"]) == (400, 390)
    np.testing.assert_allclose(predicted["nmep_predicted"][10:], log["nmep"][10:], atol=0.06)
    assert summary["scores"]["ca50"]["rmse"] < 0.6
    assert (
        hcci("predict", "m", "theirs.csv", "--out", "q.csv", "--warmup", 3, "--json").json["predicted_rows"]
        == 397
    )


def test_a_run_folder_names_its_signals_and_is_cleaned_by_its_own_rule(hcci):
    Path("steps.csv").write_text(
        "fuel_mass,ivo,evc,hold\n"
        + "".join(f"{8.5 + k % 5 / 5},{101 + k % 4},{-102 + k % 3},10\n" for k in range(40))
    )
    assert hcci("run", "simulated", "--sequence", "steps.csv", "--no-fit", "--out", "run").status == 0
    before = hcci("fit", "run", "--model", "arx", "--json").json
    cycles = pd.read_csv("run/cycles.csv")
    cycles.loc[200, "ca50"] = 30
    cycles.to_csv("run/cycles.csv", index=False)
    after = hcci("fit", "run", "--model", "arx", "--out", "m", "--json").json
    assert after["delays"] == {"nmep": 0, "ca50": 0} and "coolant_temp" in after["inputs"]
    assert after["rows"]["left_out"] > before["rows"]["left_out"] + 1
    stored = json.loads(Path("m/model.json").read_text())
    assert (stored["outputs"][0]["unit"], stored["conditions"][0]["mean"]) == ("bar", 2500)
    assert hcci("predict", "m", "run", "--out", "p.csv", "--json").json["rows"] == len(cycles)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--inputs a,b"),
        (("--inputs", "fuel_mas", "--outputs", "nmep"), "Did you mean 'fuel_mass'"),
        (("--inputs", "ivo", "--outputs", "flat"), "'flat' is constant"),
        (("--inputs", "flat", "--outputs", "nmep"), "Every input (flat) is constant"),
        (("--inputs", "ivo", "--outputs", "ivo"), "named twice"),
        (("--inputs", ",".join(f"u{k}" for k in range(65))), "at most 64 inputs"),
        ((*SIGNALS, "--model", "nueral"), "Did you mean 'neural'"),
        ((*SIGNALS, "--rows", "0:40"), "Too few usable rows"),
        ((*SIGNALS, "--test-rows", "395:"), "Too few usable rows: the test data"),
        ((*SIGNALS, "--rows", "500:600"), "within 0:400"),
        ((*SIGNALS, "--rows", "5-9"), "give A:B"),
        ((*SIGNALS, "--delay", "-1"), "delay"),
        ((*SIGNALS, "--delay", "390"), "Too few usable rows"),
        ((*SIGNALS, "--keep", "ca50"), "one column, comparison and value"),
        ((*SIGNALS, "--keep", "ca50<2,5"), "not a number"),
        ((*SIGNALS, "--keep", "ca5<21"), "Did you mean 'ca50'"),
        ((*SIGNALS, "--keep", "ca50>100"), "Too few usable rows"),
        ((*SIGNALS, "--test", "absent.csv"), "absent.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(hcci, log, arguments, message):
    assert message in hcci("fit", "log.csv", *arguments, "--out", "m").mistake
    assert not Path("m").exists()


def test_nothing_is_overwritten_unasked(hcci, log):
    assert hcci("fit", "log.csv", *QUICK, "--out", "m").status == 0
    assert "already holds" in hcci("fit", "log.csv", *QUICK, "--out", "m").mistake
    assert hcci("fit", "log.csv", *QUICK, "--out", "m", "--overwrite").status == 0
    assert "ends in .csv" in hcci("predict", "m", "log.csv", "--out", "m/model.json", "--overwrite").mistake
    assert "being read" in hcci("predict", "m", "log.csv", "--out", "log.csv", "--overwrite").mistake


def test_predict_names_what_is_wrong(hcci, log, toy_model):
    toy_model("arx").save("model.json")
    log[:8].to_csv("short.csv", index=False)
    log.drop(columns="evc").to_csv("narrow.csv", index=False)
    assert "no row can be predicted" in hcci("predict", "model.json", "short.csv", "--out", "p.csv").mistake
    assert "no column 'evc'" in hcci("predict", "model.json", "narrow.csv", "--out", "p.csv").mistake
    Path("model.json").write_text(Path("model.json").read_text()[:-50])
    assert "damaged" in hcci("predict", "model.json", "log.csv", "--out", "p.csv").mistake
