import numpy as np
import plotly.graph_objects as go

from hcci.base.pages.charts import chart, thinned
from hcci.base.pages.page import Section, Table, write_page


def test_markup_in_names_stays_text(tmp_path, open_report):
    name = '</script><a href="x">a</a> & <b>'
    figure = chart(name, "x", "y", [go.Bar(x=[name], y=[1])])
    write_page(tmp_path / "r.html", name, [name], [Section(name, [name, Table([name], [[name]]), figure])])
    page = open_report(tmp_path / "r.html")
    for selector in ("h1", "#verdict p", "h2", "th", "td", ".gtitle", ".xtick"):
        assert page.text_content(selector) == name


def test_thinning_keeps_every_lone_spike():
    values = np.zeros(100_003)
    spikes = [0, 501, 77_777, 100_002]
    values[spikes] = 9, -9, 9, -9
    values[2000:3000] = np.nan
    kept = thinned(values, 1000)
    assert len(kept) <= 1000
    assert set(spikes) <= set(kept)
