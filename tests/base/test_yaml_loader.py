"""YAML as people mean it, within limits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcci.base.yaml_loader import MAX_BYTES, parse_yaml, read_yaml
from hcci.identify import InputError

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("010", 10),
        ("0x1F", 31),
        ("−98.5", -98.5),
        ("no", "no"),
        ("TRUE", True),
        ("1:30", "1:30"),
        ("2027-01-01", "2027-01-01"),
        ("[1,2]", [1, 2]),
        ("{a: &x {b: 1}, c: {<<: *x, d: null}}", {"a": {"b": 1}, "c": {"b": 1, "d": None}}),
    ],
)
def test_values(text, value):
    parsed = parse_yaml(text, "config")
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' is repeated from line 1"),
        ("a:\n\tb: 1", "line 2: .*spaces"),
        ("a: {min: 7,5, max: 12}", "line 1: .*decimal point"),
        ("a:\u00a01\nb: 2", "no-break spaces"),
        ("[" * 100_000, "limit of 32"),
        (LAUGHS, "limit of 100,000 values"),
        (MERGES, "limit of 100,000 values"),
        ("&a [*a]", "limit of 100,000 values"),
        ("!!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("a: !!bool maybe", "config"),
        (b"unit: \xb0C", "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "config")


def test_files(tmp_path):
    path = tmp_path / "cell.yaml"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes("unit: °C\r\n".encode(encoding))
        assert read_yaml(path) == {"unit": "°C"}
    for text, cause in (("- a", "key: value"), ("", "key: value"), ("#" * (MAX_BYTES + 1), "limit of 1 MB")):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_yaml(path)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                *"[]{},?-'\"\n\t #|",
                ": ",
                "a",
                "1",
                "&a ",
                "*a",
                "<<",
                "!!int ",
                "!!set ",
                "!!float ",
                "!!timestamp ",
            ]
        )
    )
)
def test_no_text_crashes_the_parser(pieces):
    try:
        parse_yaml("".join(pieces), "config")
    except InputError as error:
        assert str(error).startswith("config")
