"""The searches, on a small nonlinear system of order two."""

import numpy as np
import pandas as pd
import pytest
import sklearn.svm

from hcci.base.pages.page import write_page
from hcci.base.pages.verdict import Verdict
from hcci.base.progress import silent
from hcci.data.signals import Signal
from hcci.identify import InputError, ModelSettings, identify_dynamics
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.family import Task
from hcci.identify.dynamic.selection import hold_out
from hcci.identify.dynamic.svr import family, search
from hcci.identify.dynamic.svr.search import exhaustive_search, staged_search
from hcci.identify.dynamic.svr.trials import Examples, SvrGrid, SvrSetting, SvrTrial, TrialRunner, knee

GRID = SvrGrid((1, 2, 3), (0.1, 1.0, 10.0), (0.03, 0.3, 3.0), (0.1, 0.3, 0.6))
NOISE = 0.02


def record(rows):
    random = np.random.default_rng(0)
    u, y = np.repeat(random.uniform(-1, 1, rows), 2)[:rows], np.zeros(rows)
    for k in range(2, rows):
        y[k] = 0.3 * y[k - 1] + 0.4 * np.sin(2 * u[k]) - 0.4 * u[k - 2] ** 2 + NOISE * random.normal()
    return Record(u[:, None], y[:, None])


def task_of(one, *, short_search=False):
    training, validation = hold_out([one], 10, 4)
    return Task(
        [one], training, validation, [Signal.of("y", "", one.outputs[:, 0])], 10, 0, short_search, silent
    )


@pytest.fixture(scope="module")
def task():
    return task_of(record(3000))


def test_a_trial_has_the_errors_of_scikit_learns_fit(task):
    examples = Examples.of(task.training, 3, seed=0).first(600), Examples.of(task.validation, 3, seed=0)
    settings = [SvrSetting(0, 2, 1.0, 0.3, nu) for nu in (0.2, 0.5)]
    for trial in TrialRunner(*examples, 100).run(settings, "", silent):
        training, validation = (part.for_setting(trial.setting) for part in examples)
        peer = sklearn.svm.NuSVR(C=1, gamma=0.3, nu=trial.setting.nu).fit(*training)
        for mse, (rows, targets) in ((trial.training_mse, training), (trial.validation_mse, validation)):
            assert mse == pytest.approx(np.mean((peer.predict(rows) - targets) ** 2), rel=0.02)
        assert trial.sparseness == pytest.approx(len(peer.support_) / 600, abs=0.02)


def test_the_staged_search_ends_within_two_percent_of_trying_everything(task):
    examples = (Examples.of(part, 3, seed=0) for part in (task.training, task.validation))
    everything = TrialRunner(*examples, 25, keep_support=False).run(GRID.settings(1), "", silent)
    (chosen,) = staged_search(task, GRID, by_free_run=False).chosen
    assert chosen.validation_mse**0.5 < 1.02 * min(trial.validation_mse for trial in everything) ** 0.5


def test_the_exhaustive_search_tries_every_cell_and_takes_the_knee_on_all_rows(task, monkeypatch):
    monkeypatch.setattr(search, "PAPER_ROWS", 300)
    found = exhaustive_search(task, GRID)
    (chosen,) = found.chosen
    assert sorted(trial.setting for trial in found.grid) == GRID.settings(1)
    assert chosen.setting.order == 2
    assert chosen.rows == len(lagged_regressors(task.training, 3)[1])
    assert chosen.validation_mse**0.5 < 1.2 * NOISE
    assert [trial.setting for trial in found.curves] == [chosen.setting._replace(nu=nu) for nu in GRID.nus]


def test_the_papers_grid_has_2250_cells_for_two_outputs():
    assert len(search.PAPER_GRID.settings(2)) == 2250


@pytest.mark.parametrize(
    ("errors", "nu"), [([1.4, 1.02, 1.0, 1.01], 0.2), ([1.0, 1.0, 1.0, 1.0], 0.1), ([4, 3, 2, 1], 0.4)]
)
def test_the_knee_is_where_more_support_vectors_stop_paying(errors, nu):
    trials = [
        SvrTrial(SvrSetting(0, 1, 1, 1, tenths / 10), 1, 1, 0, 0, False, None) for tenths in (1, 2, 3, 4)
    ]
    assert knee(trials[::-1], errors[::-1], 0.05).setting.nu == nu


def test_the_winner_is_retrained_with_the_validation_rows():
    small = task_of(record(400))
    fitted = family.search_svr(small).refit()
    (machine,) = fitted.structure["machines"]
    assert fitted.structure["rows"] == 400 - machine["order"]
    assert machine["sparseness"] == len(fitted.form.machines[0].weights) / fitted.structure["rows"]


def test_frequent_gaps_rule_out_high_orders_and_then_the_family():
    one = record(900)
    one.outputs[::5] = np.nan
    assert {trial.setting.order for trial in staged_search(task_of(one), GRID).trials} == {1, 2}
    one.outputs[::2] = np.nan
    with pytest.raises(InputError, match="too few"):
        staged_search(task_of(one), GRID)


def test_the_report_draws_the_tuning_curves_and_owns_up_to_capped_fits(monkeypatch, tmp_path, open_report):
    monkeypatch.setattr(search, "_STEPS_PER_ROW", 2)
    one = record(400)
    log = pd.DataFrame({"u": one.inputs[:, 0], "<b>y": one.outputs[:, 0]})
    found = identify_dynamics(log, ModelSettings(inputs=("u",), outputs=("<b>y",), model="svr", delay=0))
    assert found.summary["structure"]["capped_fits"] > 0
    write_page(tmp_path / "report.html", "SVR", Verdict("good", []), found.choice.fitted.sections())
    page = open_report(tmp_path / "report.html")
    titles = [f"<b>y: error against {setting}" for setting in ("order", "C", "gamma", "ν")]
    assert page.locator("figcaption").all_text_contents() == [*titles, "<b>y: sparseness against ν"]
    assert "reached the solver's cap" in page.inner_text("body")
