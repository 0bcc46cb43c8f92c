"""Which frames are the config's messages: by J1939 parameter group, and on which bus."""

import copy
import re

import can
import pytest

from hcci.configs import bundled
from hcci.data.can.dbc_binding import DbcBinding
from hcci.rig import load_config
from hcci.rig.link.link import Link
from hcci.rig.supervisor.state import Command

CONDITIONS = 0x18FF11FE


@pytest.fixture
def j1939(tmp_path):
    """The reference DBC, with `Conditions` as a J1939 message from any sender."""
    number = str(2**31 + CONDITIONS)
    text = re.sub(r"\b273\b", number, bundled("reference.dbc").read_text())
    text += 'BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";\n'
    text += f'BA_DEF_DEF_ "VFrameFormat" "StandardCAN";\nBA_ "VFrameFormat" BO_ {number} 3;\n'
    (tmp_path / "j1939.dbc").write_text(text)
    return {"link.dbc": str(tmp_path / "j1939.dbc")}


def sent_as(*identifiers):
    def wrap(bus, experiment):
        cycle = bus.controller.cycle

        def readdressed():
            for frame in cycle():
                for identifier in (
                    identifiers if frame.arbitration_id == CONDITIONS else [frame.arbitration_id]
                ):
                    sent = copy.copy(frame)
                    sent.arbitration_id = identifier
                    yield sent

        bus.controller.cycle = readdressed

    return wrap


@pytest.mark.parametrize("identifiers", [[0x0CFF1100], [0x18FF1127, CONDITIONS]])
def test_a_j1939_report_is_known_by_its_parameter_group(rehearse, j1939, identifiers):
    run = rehearse(sets=j1939, wrap=sent_as(*identifiers))
    assert run.folder.ending[0] == "completed"
    run.assert_paired(at_least=80)
    run.assert_reproducible()


def test_two_senders_of_one_group_keep_the_rig_silent(rehearse, j1939):
    run = rehearse(sets=j1939, wrap=sent_as(0x18FF1100, 0x18FF1101))
    assert "Conditions comes from two J1939 senders" in run.folder.ending[1]
    assert " T\n" not in (run.folder.path / "frames.log").read_text()


def test_a_command_goes_out_on_the_bus_that_its_message_names(tmp_path):
    second = {"second_bus.interface": "virtual", "link.messages.RigCommand.second_bus": True}
    binding, logged = DbcBinding(load_config("simulated", second)), []
    ours, theirs = ([can.Bus(f"{tmp_path}{n}", "virtual") for n in (0, 1)] for _ in "ab")
    link = Link(binding, ours, logged.append, armed=True)
    link.send(Command((9, 103, -100), enable=True, fuel_cut=False, tag=("start", 0)))
    link.close()
    assert theirs[0].recv(0) is None
    assert theirs[1].recv(0).data == logged[0].data
    assert binding.find(logged[0]) is binding.commands["RigCommand"]
    for bus in ours + theirs:
        bus.shutdown()
