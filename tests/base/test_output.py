import json

import pytest

from hcci.base.errors import InputError
from hcci.base.output import reserve_output_file, reserve_output_folder, write_text
from hcci.base.result_folder import write_results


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


def write(folder, text, **options):
    files = {"model.json": lambda path: path.write_text(text)}
    write_results(folder, {"text": text}, title=text, verdict=[], sections=[], files=files, **options)


@pytest.mark.parametrize("earlier", ["model.json", "summary.json", "report.html"])
def test_a_result_folder_is_left_untouched_unless_overwriting_is_asked(tmp_path, earlier):
    (tmp_path / earlier).write_text("old")
    with pytest.raises(InputError, match=f"already holds {earlier}"):
        write(tmp_path, "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(earlier, "old")]
    write(tmp_path, "new", overwrite=True)
    assert (tmp_path / "model.json").read_text() == "new"
    assert json.loads((tmp_path / "summary.json").read_text()) == {"text": "new"}
    assert "<title>new" in (tmp_path / "report.html").read_text("utf-8")


def test_results_never_go_into_a_run_folder(tmp_path):
    (tmp_path / "config.yaml").touch()
    with pytest.raises(InputError, match="is a run folder"):
        write(tmp_path, "new", overwrite=True)
