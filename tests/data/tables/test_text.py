"""Text files as people save them give the clean file's numbers, or a message that names the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcci.data.tables import size_limits as limits
from hcci.data.tables.columns import cycle_jumps, take_columns
from hcci.identify import InputError, read_table, write_table

NAMES = ["cycle", "fuel", "evc", "speed"]
VALUES = [[n, 7.125 + n / 4, -119.25 + n, 2400.5 + 3 * n] for n in range(30)]
ROWS = [",".join(map(str, row)) for row in VALUES]
HEAD = ",".join(NAMES)
CLEAN = "\n".join([HEAD, *ROWS, ""])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(*parts):
    return "\n".join([*parts, ""])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / "log.csv", **options)

    return read


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and blanks": GERMAN.replace(";", "  "),
    "decimal commas in quotes": lines(*('"' + row.replace(";", '","') + '"' for row in GERMAN.split())),
    "thousands points": GERMAN.replace(";24", ";2.4"),
    "thousands blanks": GERMAN.replace(";24", ";2\u202f4"),
    "Swiss thousands": CLEAN.replace(",", ";").replace(";24", ";2'4"),
    "thousands commas": CLEAN.replace(",", "\t").replace("\t24", "\t2,4"),
    "typographic minus": CLEAN.replace("-", "−"),
    "aligned": lines(
        "#  " + HEAD.replace(",", "   "), *("  " + row.replace(",", "   ") + " " for row in ROWS)
    ),
    "blanks around cells": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the rows": lines(HEAD, *(row + "," for row in ROWS)),
    "trailing separator on the names": lines(HEAD + ",", *ROWS),
    "Excel's sep line": "sep=;\n" + GERMAN,
    "title": lines("Test 12, cell 3", "", HEAD, *ROWS),
    "title padded by Excel": lines("Test 12,,,", "Speed,2500,,", "Operator,A,Cell,B", ",,,", HEAD, *ROWS),
    "title of numbers": lines("Channels,3", "Samples,30,30,30", "X0,0,0,0", HEAD, *ROWS),
    "long title": lines(*(f"key {n},{n}" for n in range(300)), HEAD, *ROWS),
    "group names": lines("Count,Inputs,Inputs,Engine", HEAD, *ROWS),
    "descriptions": lines(HEAD, "Number,Fuel mass,Exhaust closes,Engine speed", "-,mg,deg,rpm", *ROWS),
    "dashes for units": lines(HEAD, "-,-,,-", *ROWS),
    "a column for comments": lines(HEAD + ",Comment", *ROWS),
    "commented names": "# " + CLEAN,
    "comment among the rows": lines(HEAD, *ROWS[:9], "# paused", *ROWS[9:]),
    "empty rows": lines("", HEAD, ",,,", *ROWS[:9], "", ",,,", "   ", *ROWS[9:], ",,,", ",,,", ""),
    "statistics below": lines(HEAD, *ROWS, "", "Mean,10,-100,2440", "Max,14,-90,2487"),
    "statistics above": lines(HEAD, "Min,7,-119,2400", "Max,14,-90,2487", *ROWS),
    "statistics in between": lines(HEAD, *ROWS[:15], "Average,9,-112,2421", *ROWS[15:]),
    "remark below": lines(HEAD, *ROWS, "End of measurement"),
    "torn between cells": CLEAN + "30,14.6",
    "torn at a separator": CLEAN + "30,14.625,-89.25,",
    "torn in the last number": CLEAN + "30,14.625,-89.25,24",
    "torn at the decimal mark": CLEAN + "30,14.625,-89.25,2490.",
    "zeros after a power cut": CLEAN + "\0" * 500,
}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_numbers(read, name):
    table = read(SAME[name])
    assert list(table) == NAMES
    assert table.to_numpy(float).tolist() == VALUES


@pytest.mark.parametrize(
    "head",
    [
        f"{HEAD}\n-,mg,°CA,1/min",
        f"{HEAD}\n,[mg],[°CA],[1/min]",
        f"{HEAD}\n\n(-),(mg),(°CA),(1/min)",
        "Cycle,FUEL [mg], evc (°CA) ,speed / 1/min",
    ],
)
def test_units_stand_in_a_row_or_in_the_names(read, head):
    taken = take_columns(read(lines(head, *ROWS)), NAMES)
    assert taken.attrs["units"] == {"cycle": "", "fuel": "mg", "evc": "°CA", "speed": "1/min"}
    assert taken.to_numpy().tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEAD + "\n", "no rows of data"),
        (lines(HEAD, *ROWS[:5], "5,-114.25,2415.5", *ROWS[6:]), "line 7 has 3 cells where most have 4"),
        (lines(HEAD, *ROWS[:5], "5,8,375,-114.25,2415.5", *ROWS[6:]), "line 7 has 5 cells where most have 4"),
        (lines(HEAD, *ROWS * 50, "5,8,375,-114.25,2415.5", *ROWS), "line 1502 has 5 cells"),
        (lines(HEAD, *(row.replace(".", ",") for row in ROWS)), "4 names, but the rows have 7"),
        (lines("fuel,evc,speed", *ROWS), "3 names, but the rows have 4"),
        (lines("cycle,fuel, mg,evc,speed", *ROWS), "5 names, but the rows have 4"),
        (lines(HEAD, *ROWS[:3], '"' + ROWS[3], *ROWS[4:8], '"' + ROWS[8], *ROWS[9:]), "quotation mark"),
        ("speed;load\n1.200;3\n800;4\n", "'1.200' on line 2.*--decimal"),
        ('speed,load\n"1,200",3\n800,4\n', "'1,200' on line 2.*--decimal"),
        ("fuel;load\n9.5;3\n9,512;4\n8.25;5\n", "'9,512' on line 3.*--decimal"),
        ((HEAD + " °C\n").encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (b"\x1f\x8b\x08", "Unpack"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(read, text, cause):
    with pytest.raises(InputError, match=f"log.csv.*{cause}"):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read("speed;load\n1.200;3\n800;4\n", decimal=",")["speed"].tolist() == [1200, 800]
    assert read("speed;load\n1.200;3\n800;4\n", decimal=".")["speed"].tolist() == [1.2, 800]
    assert read('speed,load\n1.200,"3,5"\n800,4\n', decimal=",").sum().tolist() == [2000, 7.5]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").to_numpy().tolist() == VALUES
    assert list(read("a,b\nc,d\ne,f\n1,2\n3,4\n", header=2)) == ["c", "d"]
    assert read("x,y\n1,-9999\nfail,2\n3,4\n5,6\n", missing=[-9999, "fail"]).sum().tolist() == [9, 12]


def test_other_cells_show_what_a_mark_means(read):
    assert read("speed;load\n1.200;3,5\n800;4,25\n").to_numpy().tolist() == [[1200, 3.5], [800, 4.25]]
    assert read("time;load\n0.048;3,5\n1.048;4,25\n").to_numpy().tolist() == [[0.048, 3.5], [1.048, 4.25]]


@pytest.mark.parametrize(
    "cell", ["", "NaN", "-nan(ind)", "n/a", "#NV", "#DIV/0!", "-", "***", "1.#QNAN", "Inf"]
)
def test_no_value_is_an_empty_cell_in_its_row(read, cell):
    fuel = take_columns(read(CLEAN.replace("7.375", cell)), ["fuel"])["fuel"]
    assert len(fuel) == 30
    assert np.flatnonzero(fuel.isna()).tolist() == [1]


@pytest.mark.parametrize("cell", ["ca. 7", "01. Mai", "7.3.5", "7 mg", "(7.3)", "7²"])
def test_a_word_among_numbers_stops_only_those_who_use_the_column(read, cell):
    table = read(CLEAN.replace("7.375", cell))
    assert len(take_columns(table, ["evc"])) == 30
    with pytest.raises(InputError, match=r"column 'fuel' has .* on line 3"):
        take_columns(table, ["fuel"])


def test_a_row_without_values_is_kept_and_a_second_header_is_a_gap(read):
    table = read(
        lines(HEAD, "-,mg,deg,rpm", *ROWS[:2], "NaN,NaN,NaN,NaN", *ROWS[3:5], HEAD, "-,mg,deg,rpm", *ROWS)
    )
    assert np.flatnonzero(table["fuel"].isna()).tolist() == [2, 5]
    assert table.to_numpy(float)[6:].tolist() == VALUES
    assert np.flatnonzero(cycle_jumps(table)).tolist() == [6]


def test_words_and_dates_stay_text_and_a_point_may_be_called_max(read):
    table = read(
        'point;when;x;note\nidle;01.02.2024 10:00;1,5;"a;\nb"\npart;01.02.2024 10:01;2,5\nmax;;3,5;\n'
    )
    assert table["point"].tolist() == ["idle", "part", "max"]
    assert table["x"].tolist() == [1.5, 2.5, 3.5]
    assert (table["when"][0], table["note"][0]) == ("01.02.2024 10:00", "a;\nb")


def test_the_last_row_of_a_labeled_table(read):
    assert read("n,point,x\n1,a,5\n2,b,7\n3,c,9\n,Max,9\n,Mean,7\n")["x"].tolist() == [5, 7, 9]
    assert read("x,y,note\n1,2,cold\n3,4\n")["y"].tolist() == [2, 4]


def test_narrow_tables(read):
    assert read("nmep\n3.5\n3.25\n").to_dict("list") == {"nmep": [3.5, 3.25]}
    assert read("nmep\n3,5\n3,25\n4\n").to_dict("list") == {"nmep": [3.5, 3.25, 4]}
    assert read("a,b,c\n1,ERR,1\n4,5,6\n7,8,9\n")["a"].tolist() == [1, 4, 7]
    assert read("a,b\n1,bar\n4,5\n6,7\n").attrs["units"] == {"a": "1", "b": "bar"}
    assert read("Engine;A\nRate;10\nCell;B\nu;y\n1;2\n3;4\n").to_dict("list") == {"u": [1, 3], "y": [2, 4]}
    assert read("u,y\nV,ticks\n1,2\n").attrs["units"] == {"u": "V", "y": "ticks"}
    assert read("1,2\n3,4\n").to_dict("list") == {"column_1": [1, 3], "column_2": [2, 4]}


def test_columns_of_one_name_are_never_chosen_for_the_user(read):
    table = read("x,y,x,y\n1,2,1,3\n4,5,4,6\n")
    assert list(table) == ["x", "y #1", "y #2"]
    with pytest.raises(InputError, match="'y #1', 'y #2'"):
        take_columns(table, ["y"])


def test_limits(read, monkeypatch, tmp_path):
    with pytest.raises(InputError, match="limit of 20,000 columns"):
        read("1," * 30_000)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2 GB"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(InputError, match="limit of 250,000,000 cells"):
        read("1," * 10_000 + "\n" + "1\n" * 30_000)


def test_formulas_stay_text_in_what_we_write(tmp_path):
    table = pd.DataFrame({"=1+1": [-1.5, 2], "<b>x</b>": [0.1 + 0.2, np.nan], "note": ["@SUM(A1)", " =cmd"]})
    table.attrs["units"] = {"=1+1": "=bar"}
    write_table(table, tmp_path / "out.csv", units=True)
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["'=1+1", "<b>x</b>", "note"],
        ["[=bar]", "[]", "[]"],
        ["-1.5", "0.30000000000000004", "'@SUM(A1)"],
        ["2.0", "", "' =cmd"],
    ]
    back = read_table(tmp_path / "out.csv")
    assert (list(back), back.attrs["units"]) == (list(table), table.attrs["units"])


numbers = st.floats(-1e7, 1e7).map(lambda value: round(value, 4)) | st.integers(-3000, 3000)


@settings(max_examples=150)
@given(
    values=st.integers(2, 5).flatmap(
        lambda n: st.lists(st.lists(numbers, min_size=n, max_size=n), min_size=1, max_size=8)
    ),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    title=st.sampled_from([[], [["Run 7"]], [["Date", "1.2.2027"], ["Points", 8], []]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    trailing=st.booleans(),
)
def test_any_dialect_is_read_right_or_refused(
    tmp_path_factory, values, separator, mark, title, quoting, end, trailing
):
    text = io.StringIO()
    names = [f"x{n}" for n in range(len(values[0]))]
    rows = [*title, names, *([str(value).replace(".", mark) for value in row] for row in values)]
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows([*row, *[""] * trailing] for row in rows)
    (path := tmp_path_factory.getbasetemp() / "dialect.csv").write_bytes(text.getvalue().encode())
    try:
        table = read_table(path)
    except InputError as error:
        assert "--decimal" in str(error)
        table = read_table(path, decimal=mark)
    assert list(table) == names
    assert table.to_numpy(float) == pytest.approx(np.array(values, float), rel=1e-14)


pieces = st.sampled_from(
    [*",;\t|\n\n\r\"' #-.\0e[]\ufeff", "1", "2.5", "1,234", "x", "nan", "Mean", "sep=", "٣", "1e999"]
)


@settings(max_examples=400)
@given(
    base=st.sampled_from(["", CLEAN[:120], GERMAN[:120], SAME["aligned"][:150]]),
    edits=st.lists(st.tuples(st.integers(0, 150), st.integers(0, 3), pieces), max_size=25),
    header=st.sampled_from([None, None, None, 0, 2]),
)
def test_no_text_crashes_the_reader(tmp_path_factory, base, edits, header):
    for at, cut, piece in edits:
        base = base[:at] + piece + base[at + cut :]
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_bytes(base.encode())
    try:
        table = read_table(path, header=header)
        assert len(table) and table.columns.is_unique
        take_columns(table, list(table))
    except InputError as error:
        assert "fuzzed.csv" in str(error)


@pytest.mark.parametrize("fault", ["", "n/a", "7,5", '"7\n"'])
def test_a_fault_deep_in_a_long_file(read, fault):
    """pandas reads such a file in parts, each of which finds its own types."""
    rows = [f"{n};{n / 4};a{n % 3}" for n in range(330_000)]
    rows[300_000] = f"300000;{fault};b"
    table = read(lines("n;x;note", *rows))
    expected = np.arange(330_000) / 4
    expected[300_000] = {"7,5": 7.5, '"7\n"': 7}.get(fault, np.nan)
    np.testing.assert_array_equal(table["x"], expected)
    assert table["note"][299_999:300_001].tolist() == ["a2", "b"]


def test_what_we_write_reads_back_exactly(tmp_path):
    exact = [0.1 + 0.2, 1e-300, -1e22, np.nan, np.inf]
    table = pd.DataFrame(
        {-2.0: exact, "n": pd.array([1, None, 3, 4, 2**60]), "note": ["a;=1", "b\r=1", None, 'c,"', "d"]}
    )
    write_table(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        names, *rows = csv.reader(file)
    numbers, counts, notes = zip(*rows, strict=True)
    np.testing.assert_array_equal([float(cell or "nan") for cell in numbers], exact)
    assert (names, counts) == (["-2.0", "n", "note"], ("1", "", "3", "4", str(2**60)))
    assert notes == ("a;'=1", "b\n=1", "", 'c,"', "d")


def test_a_table_replaces_a_file_only_when_asked(tmp_path):
    path = tmp_path / "new" / "out.csv"
    write_table(pd.DataFrame({"a": [1]}), path)
    with pytest.raises(InputError, match="already exists"):
        write_table(pd.DataFrame({"a": [2]}), path)
    assert path.read_text() == "a\n1\n"
    write_table(pd.DataFrame({"a": [2]}), path, overwrite=True)
    assert path.read_text() == "a\n2\n"
