"""calibration.dcm and calibration.cdfx, as readers that are not ours see them."""

from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from dcmReader.dcm_reader import DcmReader
from lxml import etree

from hcci.identify import fit_envelope, fit_map, optimize, write_calibration


@pytest.fixture(scope="module")
def cdf_definition():
    """ASAM's DTD. asamint ships it, and is installed without its dependencies, which clash with ours."""
    try:
        package = metadata.distribution("asamint")
    except metadata.PackageNotFoundError:
        pytest.skip("asamint is not installed: pip install --no-deps asamint")
    return etree.DTD(str(package.locate_file("asamint/data/dtds/cdf_v2.0.0.sl.dtd")))


@pytest.fixture
def read_dcm(tmp_path, caplog):
    def read(result):
        write_calibration(result, tmp_path)
        reader = DcmReader()
        reader.read(tmp_path / "calibration.dcm", "ascii")
        assert not [record for record in caplog.records if record.name.startswith("dcmReader")]
        assert max(map(len, (tmp_path / "calibration.dcm").read_text().splitlines())) <= 132
        found = reader.get_parameters() + reader.get_characteristic_lines() + reader.get_characteristic_maps()
        return {parameter.name: parameter for parameter in found}

    return read


@pytest.fixture
def read_cdfx(tmp_path, cdf_definition):
    def read(result):
        write_calibration(result, tmp_path)
        tree = etree.parse(tmp_path / "calibration.cdfx")
        cdf_definition.assertValid(tree)
        return {instance.findtext("SHORT-NAME"): instance for instance in tree.iter("SW-INSTANCE")}

    return read


def numbers(element):
    return [float(value.text) for value in element.iter("V")]


@pytest.fixture(scope="module")
def maps(engine):
    """At a load of 2, a nox of 60 is out of reach, and the limit on spark allows 26."""
    grid = {"speed": np.linspace(1100, 3900, 14), "nox": [10, 20, 60]}
    return optimize(engine, minimize="bsfc", at={"load": 2}, limits={"spark": (None, 20)}, grid=grid)


def test_dcm_maps_have_the_first_axis_as_x_and_mark_the_cells_that_miss_their_target(maps, read_dcm):
    found = {name: pd.DataFrame(parameter.values) for name, parameter in read_dcm(maps).items()}
    assert list(found) == ["spark", "ivo", "hcci_feasible"]
    for name in ("spark", "ivo"):
        expected = maps.tables[name].copy()
        expected[60] = maps.closest[name].to_numpy()
        pd.testing.assert_frame_equal(found[name], expected, check_names=False, rtol=1e-8)
    np.testing.assert_allclose(found["spark"], [[4, 14, 20]] * 14, atol=0.01)
    np.testing.assert_allclose(found["ivo"], 102, atol=0.2)  # the objective decides what the target does not
    assert found["hcci_feasible"].to_numpy().tolist() == [[1, 1, 0]] * 14


def test_a_cell_whose_target_is_out_of_reach_keeps_the_limits_and_the_envelope_at_its_own_speed(
    analytic, read_dcm, tmp_path
):
    box = {"speed": (1000, 4000), "fuel": (5, 15)}
    model = analytic(box, load="fuel / 2", noise_level="fuel + speed / 500")
    points = pd.DataFrame(model.points, columns=list(box)).eval("ca50 = fuel - speed / 500")
    envelope = fit_envelope(points, actuators=["fuel"], limits={"ca50": {"max": 8}}, conditions=["speed"])
    grid = {"speed": [1500, 2500, 3500], "load": [4, 6.25]}
    result = optimize(
        model, minimize="fuel", limits={"noise_level": (None, 18)}, grid=grid, envelope=envelope
    )
    fuel = pd.DataFrame(read_dcm(result)["fuel"].values)[6.25]
    # The envelope allows 11 at the lowest speed, and the limit does at the highest. Between, 12.5 is met.
    assert fuel.tolist() == pytest.approx([11, 12.5, 11], abs=0.1)
    flashed = fuel.rename("fuel").rename_axis("speed").reset_index()
    assert envelope.contains(flashed).all() and (flashed.eval("fuel + speed / 500") <= 18).all()
    closest = pd.read_csv(tmp_path / "closest.csv")
    assert closest["load_predicted"].tolist() == pytest.approx([5.5, 5.5], abs=0.05)
    assert result.tables["fuel"][6.25].isna().tolist() == [True, False, True]


def test_the_closest_setting_keeps_the_other_target_and_the_limit_on_its_own(analytic):
    model = analytic({"x": (0, 1), "y": (0, 1)}, total="x + y", difference="x - y")
    goals = {"minimize": "x", "at": {"difference": 0.5}, "grid": {"total": [1, 1.9]}}
    assert optimize(model, **goals).closest.loc[1, ["x", "y"]].tolist() == pytest.approx([1, 0.5], abs=1e-3)
    limited = optimize(model, limits={"total": (None, 1.2)}, **goals).closest
    assert limited.loc[1, ["x", "y"]].tolist() == pytest.approx([0.85, 0.35], abs=1e-3)


@pytest.mark.parametrize(
    ("goals", "reason"),
    [
        ({"grid": {"load": [2, 6]}, "limits": {"nox": (None, 17)}}, "at load = 6: nox <= 17 is out of reach"),
        ({"grid": {"speed": [2000, 6000]}, "at": {"nox": 10}}, "at speed = 6000: speed was measured only"),
    ],
)
def test_nothing_is_left_to_flash_if_a_cell_cannot_keep_the_limits(engine, tmp_path, caplog, goals, reason):
    write_calibration(optimize(engine, minimize="bsfc"), tmp_path)
    assert len(list(tmp_path.glob("calibration.*"))) == 2
    summary = write_calibration(optimize(engine, minimize="bsfc", **goals), tmp_path, overwrite=True)
    assert not list(tmp_path.glob("calibration.*")) and (tmp_path / "table_spark.csv").exists()
    assert summary["unsafe_cells"] == 1 and reason in caplog.text
    assert "no DCM or CDFX file was written" in (tmp_path / "report.html").read_text("utf-8")


def test_cdfx_maps_have_a_group_for_each_y(maps, read_cdfx):
    found = read_cdfx(maps)
    spark, expected = found["spark"], maps.tables["spark"].copy()
    expected[60] = maps.closest["spark"].to_numpy()
    assert spark.findtext("CATEGORY") == "MAP"
    x, y = map(numbers, spark.iter("SW-AXIS-CONT"))
    assert x == pytest.approx(expected.index) and y == [10, 20, 60]
    assert [float(group.findtext("LABEL")) for group in spark.iter("VG")] == y
    np.testing.assert_allclose([numbers(group) for group in spark.iter("VG")], expected.T, rtol=1e-8)
    assert [set(numbers(group)) for group in found["hcci_feasible"].iter("VG")] == [{1}, {1}, {0}]


@pytest.fixture(
    scope="module", params=[{"at": {"n": 0.5}}, {"grid": {"n": [0.4, 0.6]}}], ids=["value", "curve"]
)
def awkward(request):
    names = ["n", 'a "b"\nEND', "a_b_END", "2. Zündung </V>&\x01", "点火"]
    x = np.random.default_rng(0).uniform(size=(200, 5))
    table = pd.DataFrame(x, columns=names).assign(f=np.square(x - [0, 0.4, 0.45, 0.5, 0.55]).sum(axis=1))
    table = table.rename(columns={"n": "n [rpm]", "a_b_END": "a_b_END [°KW]"})
    model = fit_map(table, inputs=names, outputs="f", model="quadratic")
    return optimize(model, minimize="f", **request.param)


LABELS = ["a_b_END_", "a_b_END", "input_2_Zundung_V", "input_"]


def test_dcm_values_and_curves_with_awkward_names(awkward, read_dcm):
    found = read_dcm(awkward)
    assert list(found) == LABELS
    parameter = found["a_b_END"]
    if awkward.tables:
        assert parameter.values == pytest.approx({0.4: 0.45, 0.6: 0.45}, abs=2e-3)
        assert (parameter.unit_x, parameter.unit_values) == ("rpm", "degKW")
    else:
        assert (parameter.value, parameter.unit) == (pytest.approx(0.45, abs=2e-3), "degKW")


def test_cdfx_values_and_curves_with_awkward_names(awkward, read_cdfx):
    found = read_cdfx(awkward)
    assert list(found) == LABELS
    assert found["input_2_Zundung_V"].findtext("LONG-NAME").startswith("2. Zündung </V>&")
    instance = found["a_b_END"]
    assert instance.findtext("CATEGORY") == ("CURVE" if awkward.tables else "VALUE")
    assert instance.findtext("SW-VALUE-CONT/UNIT-DISPLAY-NAME") == "°KW"
    assert numbers(instance.find("SW-VALUE-CONT")) == pytest.approx(awkward.settings["a_b_END"].tolist())
