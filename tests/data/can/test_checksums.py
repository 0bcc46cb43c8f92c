from cantools.autosar.end_to_end import compute_profile2_crc
from hypothesis import given
from hypothesis import strategies as st

from hcci.data.can.checksums import checksum


def test_crc8_has_the_check_value_of_sae_j1850():
    assert checksum("crc8")(b"123456789") == 0x4B


@given(st.binary(min_size=7, max_size=7), st.integers(0, 255))
def test_autosar_profile_2_agrees_with_cantools(data, data_id):
    assert checksum("autosar2", data_id)(data[1:]) == compute_profile2_crc(data, data_id)


def test_sum_and_xor():
    assert (checksum("sum", 1)(b"\xf0\x21"), checksum("xor")(b"\xf0\x21")) == (0x12, 0xD1)
