from dataclasses import astuple

import pytest

from hcci.base.errors import InputError
from hcci.data.rules import parse_rule


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ca50<=21", [("ca50", "<=", 21)]),
        (" air flow ≥ −2.5 ", [("air flow", ">=", -2.5)]),
        ("1400 < speed", [("speed", ">", 1400)]),
        ("110>=ivo>90", [("ivo", "<=", 110), ("ivo", ">", 90)]),
        ("stable=1", [("stable", "==", 1)]),
        ("mode != 'warm up'", [("mode", "!=", "warm up")]),
        ("7<3", [("7", "<", 3)]),
    ],
)
def test_rules_as_people_write_them(text, expected):
    assert [astuple(comparison) for comparison in parse_rule(text, "--keep")] == expected


@pytest.mark.parametrize("text", ["", "ca50", "ca50<=", "1<ca50>2", "1=ca50=2", "ca50<2,5", "a<ca50<2"])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(InputError, match=f"--keep '{text}'"):
        parse_rule(text, "--keep")
