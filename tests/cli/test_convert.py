"""`hcci convert`, and the reading options that the commands share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LOG = "Test 7\nZyklus;IMEP;T Öl;=A1\n-;kPa;K;\n1;350,5;353,15;1\n2;;363,15;2\n"


def test_list_and_write(hcci):
    Path("log.csv").write_text(LOG, "cp1252")
    listed = hcci("convert", "log.csv", "--encoding", "cp1252", "--list")
    assert listed.stdout.splitlines()[2].split() == ["IMEP", "kPa", "1", "350.5", "to", "350.5"]
    Path("cell.yaml").write_text(
        "encoding: cp1252\ncolumns:\n  cycle: Zyklus\n  oil [°C]: T Öl\n  nmep: Zyklus\n", "utf-8"
    )
    done = hcci(
        "convert", "log.csv", "--reading", "cell.yaml", "--column", "nmep=imep", "--out", "a.csv", "--json"
    )
    assert [channel["unit"] for channel in done.json["channels"]] == ["", "bar", "°C", ""]
    assert Path("a.csv").read_text() == "cycle,nmep,oil,'=A1\n1,3.505,80.0,1\n2,,90.0,2\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Give --out"),
        (["--out", "old.csv"], "already exists"),
        (["--out", "log.csv", "--overwrite"], "is being read"),
        (["--out", "new.xlsx"], "ends in .csv"),
        (["--list", "--column", "nmep"], "NAME=SOURCE"),
        (["--list", "--column", "nmep=IMPE"], "Did you mean 'IMEP'"),
        (["--list", "--column", "nmep=T Öl"], "in K, which cannot be converted to bar"),
        (["--list", "--encoding", "ansi-1"], "no encoding 'ansi-1'"),
        (["--list", "--separator", "::"], "one character"),
        (["--list", "--header", "90"], "line 90 has no names"),
    ],
)
def test_mistakes_change_nothing(hcci, options, cause):
    for name in ("log.csv", "old.csv"):
        Path(name).write_text(LOG, "utf-8")
    assert cause in hcci("convert", "log.csv", *options).mistake
    assert {path.read_text("utf-8") for path in Path().iterdir()} == {LOG}


def test_a_model_remembers_the_mapping_and_counts_the_gaps(hcci):
    fuel = np.repeat(np.random.default_rng(0).uniform(8, 12, 60), 10)
    log = pd.DataFrame(
        {"Nr": np.arange(600) + 50 * (np.arange(600) > 299), "mf": fuel / 1000, "pmi": 35 * fuel}
    )
    log.loc[100, "mf"] = log.loc[200, "pmi"] = np.nan
    log.to_csv("log.csv", sep=";", decimal=",", index=False)
    mapping = ["--column", "cycle=Nr", "--column", "fuel_mass=mf[g]", "--column", "nmep=pmi[kPa]"]
    options = ["--inputs", "fuel_mass", "--outputs", "nmep", "--model", "arx", "--out", "model", "--json"]
    rows = hcci("fit", "log.csv", *mapping, *options).json["rows"]
    assert (rows["gaps"], rows["empty_inputs"], rows["empty_outputs"]) == (2, 1, 1)
    assert hcci("predict", "model", "log.csv", "--out", "predicted.csv").status == 0
    np.testing.assert_allclose(
        pd.read_csv("predicted.csv")["nmep_predicted"][400:], 0.35 * fuel[400:], rtol=1e-3
    )
