"""Pressure traces with a known burn, in every layout, and the measured traces of a Yanmar diesel."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from hcci.identify import InputError, indicate

MODEL = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "traces.py"))
ENGINE, simulate, burn_angle = MODEL["ENGINE"], MODEL["simulate"], MODEL["burn_angle"]
OPTIONS = [part for name, value in ENGINE.items() for part in (f"--{name.replace('_', '-')}", value)]
ANGLES = np.arange(-360.0, 360)
CA50, DURATION, HEAT = np.array(
    [[-2, 3, 6, 9, 12, 15], [5, 6, 8, 10, 12, 14], [300, 550, 400, 500, 350, 450.0]]
)


@pytest.fixture(scope="module")
def fired():
    return simulate(CA50, DURATION, HEAT)


@pytest.fixture(scope="module")
def motored():
    return simulate(CA50, DURATION, 0 * HEAT, overlap=119)


def check(table, fired, rows=slice(None)):
    np.testing.assert_allclose(table["nmep"], fired.nmep[rows], rtol=0.005)
    np.testing.assert_allclose(table["ca50"], CA50[rows], atol=0.3)


@pytest.mark.parametrize("gamma", [1.28, 1.4, None])
@pytest.mark.parametrize("step", [1, 0.2])
def test_a_known_burn_under_noise_and_a_wandering_zero(gamma, step):
    cycles, random = simulate(CA50, DURATION, HEAT, gamma=gamma), np.random.default_rng(0)
    clean = cycles.at(np.arange(-360, 360, step))
    table = indicate(
        clean + random.normal(0, 0.02, clean.shape) + random.normal(0, 5, (6, 1)), start=-360, **ENGINE
    )
    check(table, cycles)
    np.testing.assert_allclose(
        table[["gmep", "pmep"]].T, [cycles.gmep, cycles.nmep - cycles.gmep], atol=0.015
    )
    np.testing.assert_allclose(table["ca10"], burn_angle(CA50, DURATION, 0.1), atol=0.5)
    np.testing.assert_allclose(table["peak_pressure"], cycles.pressure.max(axis=1), atol=0.2)
    np.testing.assert_allclose(
        table["max_pressure_rise"], np.diff(cycles.pressure).max(axis=1) * 10, rtol=0.06
    )
    if gamma:
        np.testing.assert_allclose(table["ca90"], burn_angle(CA50, DURATION, 0.9), atol=0.5)
        np.testing.assert_allclose(table["heat_release"], HEAT, rtol=0.02)


def test_recompression_is_not_taken_for_combustion(fired, motored):
    traces = np.vstack([fired.at(ANGLES), motored.at(ANGLES)])
    # Fuel that burns in recompression: a higher and steeper peak than the misfire's own.
    traces[6:] += 8 * np.exp(-(((ANGLES + 355) / 2) ** 2))
    table = indicate(traces, start=-360, **ENGINE)
    check(table[:6], fired)
    assert table["misfire"].tolist() == [0] * 6 + [1] * 6
    assert table[["ca10", "ca50", "ca90"]][6:].isna().all(axis=None)
    assert table["peak_pressure_angle"][6:].abs().max() <= 1
    assert table["max_pressure_rise"][6:].max() < 0.7


def test_ringing_is_filtered_out_and_the_intake_pressure_pegs(fired):
    angles = np.arange(-360, 360, 0.2)
    ringing = fired.at(angles) + np.sin(2 * np.pi * angles / 1.8) * np.exp(-(((angles - 15) / 10) ** 2))
    true = np.diff(fired.pressure).max(axis=1) * 10
    table = indicate(ringing - 7, start=-360, peg=1.0, **ENGINE)
    np.testing.assert_allclose(table["max_pressure_rise"], true, atol=0.06)
    np.testing.assert_allclose(table["peak_pressure"], fired.pressure.max(axis=1), atol=0.05)
    assert indicate(ringing, start=-360, smoothing=0, **ENGINE)["max_pressure_rise"].iloc[-1] > true[-1] + 2


@pytest.mark.parametrize("offset", [-3, 1.3])
def test_top_dead_center_is_given_or_found(fired, motored, offset):
    options = {"start": -360, **ENGINE}
    check(indicate(fired.at(ANGLES + offset), tdc_offset=offset, **options), fired)
    table = indicate(fired.at(ANGLES + offset), motored=motored.at(ANGLES + offset), **options)
    assert table.attrs["evaluation"]["tdc_offset"] == pytest.approx(offset, abs=0.1)
    with pytest.raises(InputError, match="does not look motored"):
        indicate(fired.at(ANGLES), motored=fired.at(ANGLES), **options)


def wide(fired, angles=ANGLES, shift=0, names=None):
    columns = names or [f"Cycle {n}" for n in range(101, 107)]
    return pd.DataFrame(fired.at(angles).T, pd.Index(angles + shift, name="CA"), columns).round(4)


def long(fired):
    table = {"cycle": np.repeat(range(101, 107), 720), "angle": np.tile(ANGLES, 6)}
    return pd.DataFrame(table | {"p [kPa]": 100 * fired.at(ANGLES).ravel()}).round(2)


UNEVEN = np.concatenate([np.arange(-360, -30), np.arange(-30, 90, 0.25), np.arange(90, 360)])
LAYOUTS = {
    "columns.csv": lambda f, path: wide(f).to_csv(path),
    "bare.txt": lambda f, path: wide(f, ANGLES + 180).to_csv(path, sep="\t", header=False),
    "german.csv": lambda f, path: path.write_text(
        "Messung 3\n\n" + wide(f).to_csv(sep=";", decimal=",", lineterminator=";\n")
    ),
    "from zero.csv": lambda f, path: wide(f, shift=360, names=list(range(1, 7))).to_csv(path),
    "both ends.csv": lambda f, path: wide(f, np.arange(-360.0, 361)).to_csv(path),
    "uneven.csv": lambda f, path: wide(f, UNEVEN).to_csv(path),
    "with mean.csv": lambda f, path: wide(f).assign(Mean=wide(f).mean(axis=1)).to_csv(path),
    "rows.csv": lambda f, path: wide(f).T.to_csv(path),
    "numbered rows.csv": lambda f, path: wide(f, names=range(101, 107)).T.to_csv(path, index_label="cycle"),
    "bare rows.csv": lambda f, path: wide(f).T.to_csv(path, index=False),
    "long.csv": lambda f, path: long(f).to_csv(path, index=False),
    "running angle.csv": lambda f, path: (
        long(f).assign(angle=np.arange(4320) - 360).to_csv(path, index=False)
    ),
    "long.parquet": lambda f, path: long(f).to_parquet(path),
    "columns.xlsx": lambda f, path: wide(f).to_excel(path),
    "columns.npy": lambda f, path: np.save(path, wide(f).reset_index()),
    "matrix.mat": lambda f, path: scipy.io.savemat(path, {"p": f.at(ANGLES), "theta": ANGLES}),
}


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_few_traces_whose_zeros_differ_widely_are_still_read_along_their_angles(fired, turn):
    zeros = np.linspace(-20, 20, len(CA50))[:, None]
    check(indicate(turn(fired.at(ANGLES) + zeros), start=-360, **ENGINE), fired)


def test_the_channel_of_cylinder_1_leaves_out_cylinder_12(tmp_path, fired, motored):
    first, twelfth = (
        wide(cycles, names=[f"PCYL{cylinder} cycle {n}" for n in range(6)])
        for cylinder, cycles in ((1, fired), (12, motored))
    )
    first.join(twelfth).to_csv(tmp_path / "v12.csv")
    check(indicate(tmp_path / "v12.csv", channel="pcyl1", **ENGINE), fired)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, fired, name):
    LAYOUTS[name](fired, tmp_path / name)
    table = indicate(tmp_path / name, **ENGINE)
    check(table, fired)
    first = (
        1 if name == "from zero.csv" else 0 if name[:4] in ("bare", "rows", "matr") or ".npy" in name else 101
    )
    assert table["cycle"].tolist() == list(range(first, first + 6))


def test_one_column_that_starts_at_firing_top_dead_center(fired):
    table = indicate(fired.at(ANGLES).ravel()[360:], start=0, step=1, **ENGINE)
    check(table, fired, slice(1, 5))


def test_a_trace_with_a_hole_is_left_empty(tmp_path, fired):
    traces = wide(fired)
    traces.iloc[400, 2] = np.nan
    traces.to_csv(tmp_path / "traces.csv")
    table = indicate(tmp_path / "traces.csv", **ENGINE)
    assert table.iloc[2, 1:].isna().all()
    check(table.drop(2), fired, [0, 1, 3, 4, 5])


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda f: wide(f) * 100, [], "--unit"),
        (lambda f: wide(f) / 10, [], "--unit"),
        (lambda f: wide(f)[180:540], [], "no crank angles that span 720°"),
        (lambda f: long(f).drop(2000).set_index("cycle"), [], "row 2000 .* out of step"),
        (lambda f: long(f).assign(p2=lambda t: t["p [kPa]"]).set_index("cycle"), [], "--channel"),
        (lambda f: wide(f).astype(object).replace({wide(f).iloc[370, 1]: "err"}), [], "line 372 has 'err'"),
        (wide, ["--bore", 0.086], "bore"),
        (wide, ["--compression", "-40:-90"], "in order"),
        (wide, ["--peg", "abs"], "peg"),
        (wide, ["--motored", "traces.csv", "--tdc-offset", 1], "not both"),
    ],
)
def test_mistakes(hcci, fired, make, options, cause):
    make(fired).to_csv("traces.csv")
    message = hcci("indicate", "traces.csv", *OPTIONS, *options, "--out", "out.csv").mistake
    assert pd.Series([message]).str.contains(cause).item(), message
    assert not Path("out.csv").exists()


def test_joining_by_cycle(fired):
    log = pd.DataFrame({"Cycle": [99, 100, 101, 102, 104, 105, 106, 107], "fuel": range(8), "NMEP": 1.0})
    traces = wide(fired).drop(columns="Cycle 105").reset_index()
    table = indicate(traces, join=log, **ENGINE)
    assert list(table)[:4] == ["cycle", "fuel", "NMEP_logged", "nmep"]
    np.testing.assert_array_equal(table[["cycle", "fuel"]].T, [range(101, 107), [2, 3, np.nan, 4, 5, 6]])
    check(table.drop(4), fired, [0, 1, 2, 3, 5])
    # Neither traces without numbers nor traces that count from 1 are matched by guess.
    for traces in (wide(fired).reset_index().to_numpy(), wide(fired, names=list("123456")).reset_index()):
        with pytest.raises(InputError, match="--first-cycle"):
            indicate(traces, join=log.assign(Cycle=range(8)), **ENGINE)
        assert indicate(traces, join=log, first_cycle=100, **ENGINE)["fuel"].tolist()[:3] == [1, 2, 3]


def test_traces_and_a_log_go_to_fit(hcci):
    fuel = np.repeat(np.random.default_rng(0).uniform(7, 12, 50), 5)
    np.save("traces.npy", simulate(0 * fuel + 6, 0 * fuel + 8, 43 * fuel, gamma=1.33).at(ANGLES))
    pd.DataFrame({"cycle": (np.arange(250) + 200) % 256, "fuel": fuel}).to_csv("log.csv", index=False)
    done = hcci(
        "indicate", "traces.npy", *OPTIONS, "--start", -360, "--join", "log.csv", "--out", "a.csv", "--json"
    )
    assert (done.json["cycles"], done.json["misfires"]) == (250, 0)
    fitted = hcci("fit", "a.csv", "--inputs", "fuel", "--outputs", "nmep", "--model", "arx", "--json").json
    assert fitted["scores"]["nmep"]["free_run_rmse"] < 0.001


def test_memory_does_not_grow_with_the_file(tmp_path, fired):
    np.save(tmp_path / "traces.npy", np.tile(fired.at(ANGLES), (2000, 1)))
    tracemalloc.start()
    table = indicate(tmp_path / "traces.npy", start=-360, **ENGINE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(table[-6:], fired)
    assert peak < (tmp_path / "traces.npy").stat().st_size / 2


@settings(max_examples=60)
@given(
    layout=st.sampled_from(["columns.csv", "rows.csv", "long.csv", "german.csv"]),
    edits=st.lists(
        st.tuples(
            st.floats(0, 1), st.sampled_from([0, 1, 30, 10**6]), st.sampled_from([*',;\n"x- ', "", "nan"])
        ),
        max_size=4,
    ),
)
def test_no_damage_crashes_it(tmp_path_factory, fired, layout, edits):
    LAYOUTS[layout](fired, path := tmp_path_factory.getbasetemp() / "damaged.csv")
    text = path.read_text()
    for share, cut, piece in edits:
        at = int(share**3 * len(text))
        text = text[:at] + piece + text[at + cut :]
    path.write_text(text)
    try:
        assert len(indicate(path, **ENGINE)) <= 7
    except InputError as error:
        assert "damaged.csv" in str(error)


def test_yanmar(hcci, shared_data):
    fired, motored = sorted((shared_data / "yanmar-pressure").glob("*.txt"))
    engine = ["--bore", 86, "--stroke", 75, "--rod", 118, "--compression-ratio", 21.2, "--json"]
    plain = hcci("indicate", fired, *engine).json
    assert (plain["cycles"], plain["misfires"], round(plain["mean"]["nmep"], 2)) == (60, 0, 4.77)
    moved = hcci("indicate", motored, *engine, "--motored", motored).json
    assert moved["misfires"] == 60
    assert -1.5 < moved["mean"]["peak_pressure_angle"] < -0.4
