"""Our codec against cantools, for any layout of a signal."""

import math

import can
import pytest
from cantools.database import Message, Signal, load_string
from cantools.database.conversion import BaseConversion
from hypothesis import assume, given
from hypothesis import strategies as st

from hcci.data.can.message_codec import MessageCodec
from hcci.data.wiring import MessageSettings, Scaling
from hcci.identify import InputError

NESTED = """VERSION ""
BO_ 1 Paged: 4 Ecu
 SG_ Outer M : 0|4@1+ (1,0) [0|15] "" Host
 SG_ Inner m1M : 4|4@1+ (1,0) [0|15] "" Host
 SG_ Deep m2 : 8|8@1+ (1,0) [0|255] "" Host
 SG_ Other m3 : 8|8@1+ (1,0) [0|255] "" Host
 SG_ Always : 23|8@0- (1,0) [-128|127] "" Host
SG_MUL_VAL_ 1 Inner Outer 1-1;
SG_MUL_VAL_ 1 Deep Inner 2-2;
SG_MUL_VAL_ 1 Other Outer 3-4;
"""


def bound(message):
    result = MessageCodec(message, MessageSettings())
    for signal in message.signals:
        if not signal.is_multiplexer:
            result.add(result.bind(signal.name, signal.name, "key", Scaling()))
    return result


@given(
    st.binary(min_size=12, max_size=12),
    st.integers(0, 95),
    st.sampled_from([(n, False) for n in range(1, 33)] + [(32, True), (64, True)] * 4),
    st.sampled_from(["little_endian", "big_endian"]),
    st.booleans(),
    st.sampled_from([(1, 0), (0.125, -40), (-0.01, 7)]),
)
def test_a_signal_is_read_and_written_as_cantools_does(data, start, kind, order, signed, scaling):
    length, is_float = kind
    assume((start ^ 7 if order == "big_endian" else start) + length <= 96)
    conversion = BaseConversion.factory(*scaling, is_float=is_float)
    message = Message(1, "M", 12, [Signal("S", start, length, order, signed, conversion=conversion)])
    expected = message.decode(data)["S"]
    assume(math.isfinite(expected) and abs(expected) < 1e12)
    values, _ = bound(message).decode(can.Message(data=data, is_fd=True))
    assert values["S"] == pytest.approx(expected, rel=1e-12, abs=1e-9)
    assert bound(message).encode({"S": expected}, 0)[0].data == message.encode({"S": expected})


def test_nested_multiplexers_take_a_frame_for_each_page():
    message = load_string(NESTED).messages[0]
    frames = bound(message).encode({"Deep": 5, "Other": 6, "Always": -7}, 0)
    assert sorted((message.decode(frame.data) for frame in frames), key=len) == [
        {"Outer": 3, "Other": 6, "Always": -7},
        {"Outer": 1, "Inner": 2, "Deep": 5, "Always": -7},
    ]
    for page, seen in [(0x21, {"Deep": 9}), (0x11, {}), (0x24, {"Other": 9}), (0x0F, {})]:
        assert bound(message).decode(can.Message(data=[page, 9, 1, 0]))[0] == seen | {"Always": 1}


def test_a_signal_outside_its_message_is_named():
    with pytest.raises(InputError, match="Wide does not fit"):
        bound(Message(1, "M", 1, [Signal("Wide", 4, 8)], strict=False))


@pytest.mark.parametrize("scale", [1, -1])
def test_a_value_off_scale_keeps_its_side_and_a_named_state_has_none(scale):
    conversion = BaseConversion.factory(choices={255: "not available"})
    signal = Signal("S", 0, 8, conversion=conversion, minimum=10, maximum=200)
    codec = MessageCodec(Message(1, "M", 1, [signal]), MessageSettings())
    codec.add(codec.bind("S", "S", "key", Scaling(scale=scale)))
    read = [codec.decode(can.Message(data=[raw]))[0]["S"] * scale for raw in (9, 10, 200, 201, 255)]
    assert read == pytest.approx([-math.inf, 10, 200, math.inf, math.nan], nan_ok=True)
