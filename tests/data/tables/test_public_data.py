"""Real files load as they are."""

import numpy as np
import pytest

from hcci.identify import fit, read_table


@pytest.mark.parametrize(
    ("name", "shape", "last"),
    [
        ("alberta-h2df/test_502.csv", (24_998, 13), "can_NOx_NOx"),
        ("alberta-h2df/Test_502_NoPress.mat", (24_998, 152), "mabx_User_Requested_Torque_Nm"),
        ("bosch-pengines/engine1_normalized.xlsx", (795, 12), "NOx"),
        ("cascaded-tanks/dataBenchmark.csv", (1024, 5), "Ts"),
        ("silverbox/SNLS80mV.csv", (131_072, 2), "V2"),
        ("yanmar-pressure/18.0NM_DME_ULSD_18ESRRaw.txt", (3600, 61), "column_61"),
        ("yanmar-pressure/YanmarL100vMotoringv2014.txt", (3600, 61), "column_61"),
    ],
)
def test_loads(shared_data, name, shape, last):
    table = read_table(shared_data / name)
    assert (table.shape, table.columns[-1]) == (shape, last)
    assert all(held.kind in "fi" for held in table.dtypes)


def test_j1939_frames_match_by_parameter_group(shared_data):
    folder = shared_data / "canedge-j1939"
    speed = read_table(folder / "00000001.MF4", dbc=next(folder.glob("*.dbc")))["EngineSpeed"]
    assert (speed.count(), speed.min(), speed.max()) == (12_719, 646.5, 653.75)
    assert speed.mean() == pytest.approx(650.049, abs=5e-4)


def test_the_mat_file_gives_the_model_of_its_csv(shared_data):
    text, binary = (
        read_table(shared_data / "alberta-h2df" / n) for n in ("test_502.csv", "Test_502_NoPress.mat")
    )
    np.testing.assert_allclose(binary[list(text)], text, rtol=1e-6)  # the CSV has seven digits
    inputs = ["mabx_DOImain", "mabx_P2M", "mabx_SOImain", "mabx_DOI_H2"]
    outputs = ["fpga_lastCycle_IMEP", "fpga_lastCycle_agMFB50"]
    models = [fit(table[200:6000], inputs=inputs, outputs=outputs, model="arx") for table in (text, binary)]
    first, second = (model.predict(text[20_000:]).filter(like="_predicted").dropna() for model in models)
    assert first.shape[1] == 2 and len(first) > 4900
    assert ((first - second).abs().max() < 1e-4 * first.std()).all()
