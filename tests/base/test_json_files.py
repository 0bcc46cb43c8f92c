import json

import numpy as np
import pytest

from hcci.base.errors import InputError, import_extra, suggest
from hcci.base.json_files import open_document, write_document
from hcci.base.output import reserve_output_file, reserve_output_folder, write_text


def test_a_document_is_strict_json_and_opens_by_its_folder(tmp_path):
    write_document(tmp_path / "model.json", "model", {"weights": np.array([0.1, np.nan])})
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 1
    with open_document(tmp_path, "model") as body:
        assert body == {"weights": [0.1, None]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": "hcci-model", "format_ver', "damaged"),
        ("[" * 100_000, "damaged"),
        ('{"format": "hcci-model", "format_version": 1}', "no entry 'weights'"),
        ('{"format": "hcci-model", "format_version": 2}', "later hcci"),
        ('{"format": "hcci-envelope", "format_version": 1}', "not an hcci model"),
    ],
    ids=["torn", "nested", "incomplete", "newer", "other kind"],
)
def test_a_bad_document_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "m.json").write_text(text)
    with (
        pytest.raises(InputError, match=f"m.json.*{cause}"),
        open_document(tmp_path / "m.json", "model") as body,
    ):
        body["weights"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(UnicodeError):
        write_text(tmp_path / "a", "\ud800")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_earlier_results_are_replaced_only_when_asked(tmp_path):
    first = reserve_output_folder(None, f"{tmp_path}/run")
    first.mkdir()
    (first / "a.csv").touch()
    assert reserve_output_folder(None, f"{tmp_path}/run") == tmp_path / "run-2"
    with pytest.raises(InputError, match="already holds"):
        reserve_output_folder(first, "")
    with pytest.raises(InputError, match="--overwrite"):
        reserve_output_file(first / "a.csv")
    assert reserve_output_folder(first, "", overwrite=True) == first
    (first / "config.yaml").touch()
    with pytest.raises(InputError, match="is a run folder"):
        reserve_output_folder(first, "", overwrite=True)


def test_messages_name_the_mend():
    assert suggest("ca_50", ["nmep", "CA50"]) == "Did you mean 'CA50'?"
    assert suggest("zzz", ["nmep", "ca50"]) == "Choose from: nmep, ca50."
    with pytest.raises(InputError, match=r"pip install '\.\[mdf\]'"):
        import_extra("no_such_library", "mdf", "Reading MDF")
