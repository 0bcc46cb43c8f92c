import json

import numpy as np
import pytest

from hcci.base.errors import InputError, import_extra, suggest
from hcci.base.json_files import open_document, write_document


def test_a_document_is_strict_json_and_opens_by_its_folder(tmp_path):
    write_document(tmp_path / "model.json", "model", {"weights": np.array([0.1, np.nan])}, overwrite=False)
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


def test_messages_name_the_fix():
    assert suggest("ca_50", ["nmep", "CA50"]) == "Did you mean 'CA50'?"
    assert suggest("zzz", ["nmep", "ca50"]) == "Choose from: nmep, ca50."
    with pytest.raises(InputError, match=r"pip install '\.\[mdf\]'"):
        import_extra("no_such_library", "mdf", "Reading MDF")
