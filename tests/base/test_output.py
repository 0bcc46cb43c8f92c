import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from hcci.base.errors import InputError
from hcci.base.output import check_new_folder, check_output_file, make_numbered_folder, new_folder, write_text
from hcci.base.pages.verdict import Verdict
from hcci.data.result_folder import check_result_folder, write_results
from hcci.data.tables.writer import check_table_file
from hcci.rig import write_config_template

MODEL = '{"format": "hcci-model"}'


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(UnicodeError):
        write_text(tmp_path / "a", "\ud800")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def contents(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def write(folder, names, reason="new", **options):
    files = dict.fromkeys(names, lambda path: path.write_text(MODEL))
    summary = {"outcome": "completed", "reason": reason}
    if names != ["model.json"]:
        summary["files"] = names
    write_results(
        folder, summary, title=reason, verdict=Verdict("good", []), sections=[], files=files, **options
    )


def test_jobs_at_once_get_folders_of_their_own(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: make_numbered_folder(f"{tmp_path}/models/fit"), range(40)))
    assert folders == {tmp_path / f"models/fit-{number}" for number in range(1, 41)}


def test_a_job_that_wrote_nothing_leaves_no_folder(tmp_path):
    with new_folder(None, f"{tmp_path}/runs/run") as folder:
        assert folder.is_dir()
    assert not list(tmp_path.iterdir())


def test_earlier_results_are_replaced_only_when_asked(tmp_path):
    write(tmp_path, ["model.json"], "old")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="already holds files"):
        check_result_folder(tmp_path, "model.json", overwrite=False)
    with pytest.raises(InputError, match=r"already holds model\.json"):
        write(tmp_path, ["model.json"])
    assert contents(tmp_path) == before
    write(tmp_path, ["model.json"], overwrite=True)
    assert json.loads(contents(tmp_path)["summary.json"]) == {"outcome": "completed", "reason": "new"}
    assert "<title>new" in contents(tmp_path)["report.html"]


@pytest.mark.parametrize("own", ["model.json", "summary.json", "report.html"])
def test_a_file_of_the_user_is_never_replaced(tmp_path, own):
    (tmp_path / own).write_text("{}")
    with pytest.raises(InputError, match=f"{own} is not an earlier result"):
        write(tmp_path, ["model.json"], overwrite=True)
    assert contents(tmp_path) == {own: "{}"}


def test_only_the_tables_of_the_earlier_job_are_removed(tmp_path):
    write(tmp_path, ["settings.csv", "table_a.csv"])
    (tmp_path / "table_mine.csv").write_text("mine")
    with pytest.raises(InputError, match=r"table_mine\.csv is not an earlier result"):
        write(tmp_path, ["settings.csv", "table_mine.csv"], overwrite=True)
    write(tmp_path, ["settings.csv", "table_b.csv"], overwrite=True)
    assert {path.name for path in tmp_path.glob("table_*")} == {"table_b.csv", "table_mine.csv"}


@pytest.mark.parametrize("step", [1, -1])
def test_results_of_another_kind_are_never_replaced(tmp_path, step):
    first, second = ["model.json", "settings.csv"][::step]
    write(tmp_path, [first])
    with pytest.raises(InputError, match="another --out"):
        check_result_folder(tmp_path, second, overwrite=True)


def test_a_run_keeps_its_logs_and_results(tmp_path):
    for name in ("config.yaml", "cycles.csv", "points.csv", "sequence.csv", "predicted.csv"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="is a run folder"):
        write(tmp_path, ["model.json"], overwrite=True)
    for name in ("cycles.csv", "points.csv", "sequence.csv"):
        with pytest.raises(InputError, match="log of a run"):
            check_table_file(tmp_path / name, overwrite=True)
    with pytest.raises(InputError, match="log of a run"):
        write_config_template(tmp_path / "config.yaml", overwrite=True)
    check_table_file(tmp_path / "predicted.csv", overwrite=True)


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (tmp_path / "log.csv").touch()
    (tmp_path / "link.csv").hardlink_to(tmp_path / "log.csv")
    with pytest.raises(InputError, match="being read"):
        check_output_file(tmp_path / "link.csv", [".csv"], inputs=[tmp_path / "log.csv"], overwrite=True)


def test_a_suffix_that_cannot_be_kept_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.csv"):
        check_output_file(tmp_path / "table.xlsx", [".csv"])
    with pytest.raises(InputError, match="Give --out a folder"):
        check_new_folder(tmp_path / "model.json")
