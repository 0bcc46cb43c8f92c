from pathlib import Path

import numpy as np
import pytest

from hcci.base.errors import InputError
from hcci.rig import load_config, plan, replay
from hcci.rig.planners.sequence_table import read_sequence
from hcci.simulator.settings import parse_fault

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


@pytest.mark.parametrize("end", ["", "\n", "\r\n\r\n", "\n  "])
def test_a_short_last_row_is_played_with_or_without_a_line_end(tmp_path, end):
    (tmp_path / "table.csv").write_text(HEADER + "9.25,100,-100,50\n" * 30 + "9,100,-100,5" + end)
    assert read_sequence(tmp_path / "table.csv", load_config("simulated")).holds.tolist() == [50] * 30 + [5]


def test_a_table_is_played_only_at_its_own_conditions(play, envelope):
    table = "speed," + HEADER + "2800,9.5,103,-98,5\n"
    with pytest.raises(InputError, match=r"step 1 is for speed 2800, but .* holds at speed 2500"):
        play(table, envelope=envelope)
    waited = play(table, sets={"start.patience": 100})
    assert waited.steps.empty
    assert "2800" in waited.run.ending[1]
    assert len(play(table.replace("2800", "2520"), envelope=envelope).steps) == 1


def test_a_row_that_breaks_a_constraint_is_refused(play):
    with pytest.raises(InputError, match=r"step 2 breaks the constraint 'ivo \+ evc >= 0'"):
        play(HEADER + "9,103,-100,5\n9,95,-100,5\n", sets={"constraints": ["ivo + evc >= 0"]})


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
    assert fuel.iloc[-1][0] == pytest.approx(9.2)  # from 9.25, the last level that had proved good


@pytest.mark.parametrize("fault", ["set:nmep=0@60+1", "set:ca50=25@53+1", "lose:Conditions@60+7"])
@pytest.mark.parametrize(("ramp", "known"), [(0, False), (2, False), (0, True)])
def test_after_a_trip_or_a_retreat_the_rig_ramps_to_the_next_row(play, envelope, fault, ramp, known):
    rows = f"9.5,103,-98,20,0\n10,103,-95,40,0\n11,95,-88,10,{ramp}\n11.5,95,-88,10,0\n"
    played = play(
        "fuel_mass,ivo,evc,hold,ramp\n" + rows,
        sets={"simulator.faults": [parse_fault(fault)]},
        envelope=envelope if known else None,
    )
    np.testing.assert_allclose(played.steps.iloc[2:, :3], [(11, 95, -88), (11.5, 95, -88)])
    cycles = played.run.cycles
    third, fourth = (cycles.query(f"step == {number}") for number in played.steps.index[2:])
    moves = cycles[["fuel_mass", "ivo", "evc"]].diff().abs()
    fallbacks = [trip["cycle"] + 1 for trip in played.events("trip")]
    assert (moves.loc[third.index.difference(fallbacks)].max() <= [0.102, 1.02, 1.02]).all()
    assert (third["fuel_mass"] == 11).sum() == 11, "the ramp's last cycle, and the hold"
    assert fourth["fuel_mass"].tolist() == [11.5] * 10, "the table's own jumps stay"
    assert replay(played.run.path).identical


def test_a_plan_is_played(play, envelope):
    table = plan("paper", envelope, cycles=400)
    played = play(table.to_csv(index=False), envelope=envelope)
    # A row that trips on the ramp to it is never reached.
    held = played.steps.index.isin([event["number"] for event in played.events("held")])
    assert len(held) == len(table) and held.sum() > len(table) / 2
    np.testing.assert_allclose(played.steps["evc"][held], table["evc"][held], atol=0.011)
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
        (HEADER + "9,100,-100,5\n9,100", "evc is empty in step 2"),
        (HEADER + "9,100,-100,5\n9,100,-100,-", "step 2"),
        ("name," + HEADER + "low,9,100,-100,5\nmean,9,100,-99,5\n", "line 3 may be a statistic"),
        ("speed," + HEADER + "2200,9,100,-100,5\n2800,9,100,-99,5\n", "Split the table by speed"),
        ("Speed," + HEADER + "1000,9,100,-100,5\n", "speed is 1000 in step 1"),
        ("cycle,fuel_mass,ivo,evc\n0,9,100,-100\n1,9,100,-100\n", "Add a 'hold' column"),
    ],
)
def test_a_wrong_table_is_refused_before_the_run_begins(hcci, text, message):
    Path("table.csv").write_text(text)
    assert message in hcci("run", "simulated", "--sequence", "table.csv", "--out", "run").mistake
    assert not Path("run").exists()
