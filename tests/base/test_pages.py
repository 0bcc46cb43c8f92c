import numpy as np
import plotly.graph_objects as go

from hcci.base.pages.charts import chart
from hcci.base.pages.page import Section, Table, write_page
from hcci.base.pages.timeline import Series, Strip, Timeline
from hcci.base.pages.verdict import Verdict

GOOD = Verdict("good", ["Good."])


def test_markup_in_names_stays_text(tmp_path, open_report):
    name = '</script><a href="x">a</a> & <b>'
    figure = chart(name, "x", "y", [go.Bar(x=[name], y=[1])])
    write_page(
        tmp_path / "r.html",
        name,
        Verdict("good", [name], [name]),
        [Section(name, [name, Table([name], [[name]]), figure])],
    )
    page = open_report(tmp_path / "r.html")
    for selector in ("h1", "#verdict p", "#details li", "h2", "th", "td", "figcaption", ".xtick"):
        assert page.text_content(selector) == name


def test_timelines_share_zoom_and_cursor_and_show_every_cycle_when_zoomed_in(tmp_path, open_report):
    cycles = np.arange(100_000) + 7
    values = np.random.default_rng(0).random(len(cycles), np.float32)
    values[[501, 77_777]] = 9, -9
    values[2000:3000] = np.nan
    strips = [Strip("ca50", [Series("ca50", values)])]
    blocks = [
        Timeline("", clock, cycles, strips, views={"Here": (50_000, 50_500)})
        for clock in ("cycle", "cycle", "row")
    ]
    write_page(tmp_path / "r.html", "Run", GOOD, [Section("Timelines", blocks)])
    page = open_report(tmp_path / "r.html")

    def drawn():
        return page.locator(".figure").evaluate_all("all => all.map(f => [f.data[0].x, f.data[0].y])")

    whole = drawn()
    assert len(whole[0][0]) <= 2000 and {508, 77_784} <= set(whole[0][0])
    page.click("text=Here")
    first, second, other = drawn()
    assert first == second == [list(range(50_000, 50_501)), values[49_993:50_494].tolist()]
    assert other[0] == whole[2][0]

    box = page.locator(".nsewdrag").nth(1).bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 20, steps=3)
    page.mouse.up()
    page.wait_for_function("document.querySelector('.figure').data[0].x.length < 110")
    assert abs(drawn()[0][0][0] - 50_100) <= 2
    page.mouse.move(box["x"] + 300, box["y"] + 20)
    cursors = [cursor.bounding_box() for cursor in page.locator(".cursor").all()]
    assert cursors[0]["x"] == cursors[1]["x"] == box["x"] + 300 and cursors[2] is None
    page.mouse.dblclick(box["x"] + 300, box["y"] + 20)
    page.wait_for_function("document.querySelector('.figure').data[0].x.length > 1000")


def test_nothing_is_cut_on_a_screen_or_on_paper(tmp_path, open_report, cut_off, printed):
    cells = [[f"r{row}c{column}x" for column in range(30)] for row in range(70)]
    long = "the pressure in the intake manifold after the throttle and the cooler (kPa absolute)"
    figures = [
        chart(f"{long} {n}", long, long, [go.Scatter(x=[1, 2], y=[1, 2], name=long)] * 2) for n in range(3)
    ]
    strips = [Strip(f"strip{n}x", [Series("s", np.arange(9.0))]) for n in range(14)]
    tall = Timeline("Tall", "cycle", np.arange(9), strips, marks=[("rightmost", 9)])
    table = Table([f"column_{number}" for number in range(30)], cells)
    write_page(tmp_path / "r.html", "Run", GOOD, [Section("All", [table, *figures, tall])])
    page = open_report(tmp_path / "r.html")
    assert cut_off(page) == []
    buttons = page.locator(".modebar-btn").evaluate_all("all => all.map(one => one.dataset.title).join()")
    assert "Zoom" in buttons and not any(word in buttons.lower() for word in ("cloud", "share", "studio"))
    words = printed(page)
    assert {*np.ravel(cells), *(strip.title for strip in strips), "rightmost"} <= set(words)
    assert words.count("absolute)") == 3 * 5
