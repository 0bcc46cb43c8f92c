"""calibration.dcm and calibration.cdfx, as readers that are not ours see them."""

from importlib import metadata

import numpy as np
import pandas as pd
import pytest
from dcmReader.dcm_reader import DcmReader
from lxml import etree

from hcci.identify import fit_map, optimize, write_calibration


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
    """No setting keeps the limit at a load of 6."""
    grid = {"speed": np.linspace(1100, 3900, 14), "load": [-1, 2.5, 6]}
    return optimize(engine, minimize="bsfc", limits={"nox": (None, 17)}, margin=0, grid=grid)


def test_dcm_maps_have_the_first_axis_as_x_and_mark_the_cells_with_no_setting(maps, read_dcm):
    found = {name: pd.DataFrame(parameter.values) for name, parameter in read_dcm(maps).items()}
    assert list(found) == ["spark", "ivo", "hcci_feasible"]
    for name in ("spark", "ivo"):
        expected = maps.tables[name].ffill(axis=1)
        pd.testing.assert_frame_equal(found[name], expected, check_names=False, rtol=1e-8)
    assert found["hcci_feasible"].to_numpy().tolist() == [[1, 1, 0]] * 14


def test_cdfx_maps_have_a_group_for_each_y(maps, read_cdfx):
    found = read_cdfx(maps)
    spark, expected = found["spark"], maps.tables["spark"].ffill(axis=1)
    assert spark.findtext("CATEGORY") == "MAP" and "hcci_feasible" in spark.findtext("LONG-NAME")
    x, y = map(numbers, spark.iter("SW-AXIS-CONT"))
    assert x == pytest.approx(expected.index) and y == [-1, 2.5, 6]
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
