"""A fit's grade, its worst stretches, and how a notebook shows it."""

import numpy as np
import pytest

from hcci.identify import InputError, ModelSettings, identify_dynamics, write_fit
from hcci.identify.dynamic.stretches import worst_stretches
from hcci.identify.dynamic.summary_text import fit_verdict

SETTINGS = ModelSettings(inputs=("fuel_mass", "ivo", "evc"), outputs=("nmep", "ca50"), model="arx", delay=0)


def test_the_grade_says_whether_the_model_can_be_used(toy_log):
    log = toy_log(2000)
    unrelated = log.assign(ca50=toy_log(2000, seed=1).ca50)
    unexcited = log.assign(ivo=np.linspace(100, 101, 2000) % 0.5)
    verdicts = [fit_verdict(identify_dynamics(one, SETTINGS)) for one in (log, unexcited, unrelated)]
    assert [verdict.grade for verdict in verdicts] == ["good", "doubtful", "bad"]
    assert "can be used" in verdicts[0].lines[0]
    assert "the effect of ivo" in verdicts[1].lines[0]
    assert "do not use it" in verdicts[2].lines[0] and "ca50" in verdicts[2].lines[0]


def test_the_worst_stretch_is_listed_and_drawn_over_its_inputs(toy_log, tmp_path, open_report, cut_off):
    log = toy_log(3000)
    log.loc[2800:2815, "nmep"] += 0.3
    result = identify_dynamics(log, SETTINGS)
    rows = result.test.data.numbers[worst_stretches(result.test)[0].rows]
    assert rows[0] <= 2808 <= rows[-1]

    write_fit(result, tmp_path)
    page = open_report(tmp_path / "report.html")
    section = page.locator("section:has(h2:text('Measured against predicted'))")
    assert f"{rows[0]:,} to {rows[-1]:,}" in section.locator("tbody tr").first.inner_text()
    x, y = section.locator(".figure").evaluate(
        "f => ['x', 'y'].map(k => f.data.find(t => t.name == 'evc')[k])"
    )
    assert set(rows) <= set(x)
    np.testing.assert_allclose(y, log.evc[x], rtol=1e-6)
    assert cut_off(page) == []


def test_a_notebook_gets_short_summaries_and_charts(toy_log):
    log = toy_log(600).rename(columns={"ca50": "<b>"})
    result = identify_dynamics(log, SETTINGS.model_copy(update={"outputs": ("nmep", "<b>")}))
    for shown in (result, result.model, result.test, result.choice):
        assert "arx" in repr(shown) and len(repr(shown)) < 1000
        assert "<table" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    free_run = next(trace for trace in result.plot().data if trace.name == "free run")
    np.testing.assert_array_equal(free_run.y, result.test.free_run[:, 0])
    fuel_on_nmep = result.model.plot({"evc": -100}).data[0]
    assert fuel_on_nmep.y[-1] == pytest.approx((0.3 + 0.1 / 3) * 0.1 * np.ptp(log.fuel_mass), rel=0.1)
    with pytest.raises(InputError, match="evc"):
        result.model.plot({"ecv": -100})
