from pathlib import Path

import numpy as np
import pytest

from hcci.rig import plan

HEADER = "fuel_mass,ivo,evc,hold\n"


@pytest.fixture
def play(excite, tmp_path):
    def run(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return excite(sequence=tmp_path / "table.csv", **{"envelope": None} | options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "9,100,-100,7\n9.5,104,-97,1\n9.5,104,-97,12\n",
        "My steps\n\nHold;EVC;IVO;Fuel Mass;note\n7;-100;100;9,0;a\n1;-97;104;9,5;b\n\n12;-97;104;9,5;c\n",
        "fuel_mass [g],ivo,evc,cycles\n0.009,100,-100,7\n0.0095,104,-97,1\n0.0095,104,-97,12\n",
    ],
)
def test_each_row_is_held_for_exactly_its_cycles(play, text):
    played = play(text)
    assert played.run.ending[0] == "completed"
    np.testing.assert_allclose(played.steps, [(9, 100, -100, 7), (9.5, 104, -97, 1), (9.5, 104, -97, 12)])


def test_a_table_of_settings_needs_no_holds_and_may_have_empty_rows(play):
    played = play("nmep,fuel_mass,ivo,evc\n2.7,9,100,-100\n9,,,\n3,10,100,-95\n")
    np.testing.assert_allclose(played.steps, [(9, 100, -100, 200), (10, 100, -95, 200)])


def test_a_ramp_starts_from_where_the_engine_is(play):
    played = play(
        "fuel_mass,ivo,evc,hold,ramp\n10,103,-98,5,\n9,103,-102,3,4\n8,103,-70,50,0\n9,103,-98,2,5\n"
    )
    fuel = played.run.cycles.groupby("step")["fuel_mass"].apply(list)
    assert fuel[2] == pytest.approx([9.75, 9.5, 9.25, 9, 9, 9, 9])
    assert played.events("skip")[0]["number"] == 3
    assert fuel.iloc[-1][0] == pytest.approx(9.4)


def test_a_plan_is_played(play, envelope):
    table = plan("paper", envelope, cycles=400)
    played = play(table.to_csv(index=False), envelope=envelope)
    np.testing.assert_allclose(played.steps["evc"], table["evc"], atol=0.011)
    assert not played.events("outside_envelope")


def test_the_guards_cut_a_bad_row_short(play, envelope):
    played = play(HEADER + "8,103,-70,100\n9.5,103,-98,30\n", envelope=envelope)
    assert played.steps["hold"].iloc[0] < 10
    assert played.steps["hold"].iloc[-1] == 30
    assert "the first is step 1" in played.events("outside_envelope")[0]["reason"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEADER + "9,100,-100,5\n9,100,100,5\n",
            "evc is 100 in step 2. Give a value within its limits, -119",
        ),
        (HEADER + "9,,-100,5\n", "ivo is empty in step 1"),
        (HEADER + "9,100,-100,0\n", "hold is 0 in step 1"),
        (HEADER + "9,100,-100,2.5\n", "whole number"),
        (HEADER + "9,100,-100,5\n9,100,-100,\n", "hold is empty in step 2"),
        (HEADER + "9,100,-100,5\n,,,5\n", "fuel_mass is empty in step 2"),
        (HEADER + "9,100,-100,5\n9,late,-100,5\n", "'late'"),
        (HEADER, "table.csv"),
        ("fuel_mass,ivo,evc,ramp\n9,100,-100,-1\n", "ramp is -1 in step 1"),
        ("fuel,ivo,evc,hold\n9,100,-100,5\n", "Did you mean 'fuel'"),
        ("fuel_mass,ivo,evc,duration\n9,100,-100,5\n", "rename it to 'hold'"),
        ("fuel_mass,ivo,evc,hold [s]\n9,100,-100,5\n", "in engine cycles"),
        ("cycle,fuel_mass,ivo,evc\n0,9,100,-100\n1,9,100,-100\n", "Add a 'hold' column"),
    ],
)
def test_a_wrong_table_is_refused_before_the_run_begins(hcci, text, message):
    Path("table.csv").write_text(text)
    assert message in hcci("run", "simulated", "--sequence", "table.csv", "--out", "run").mistake
    assert not Path("run").exists()
