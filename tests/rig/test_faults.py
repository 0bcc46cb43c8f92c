"""The rows of the fault table in docs/safety.md that concern frames, the bus and the controller."""

import copy
import errno
import random
import re
import tempfile

import can
import pytest

from hcci.rig.loop import recorder

NO_ECHO = {f"actuators.{name}.echo": None for name in ("fuel_mass", "ivo", "evc")}
IMPATIENT = {"link.timeout": 0.4, "simulator.speed": 3000}


@pytest.mark.parametrize("sets", [{}, NO_ECHO], ids=["echo", "no echo"])
@pytest.mark.parametrize(
    ("fault", "noted"),
    [
        ("lose@20+3", "lost cycle"),
        ("lose:Combustion1@20+3", "frame lost"),
        ("lose:Conditions@21+1", "frame lost"),
        ("repeat@20+30", None),
        ("late:Combustion1@20+6", "late frame"),
        ("reorder@20+30", None),
        ("short:Combustion1@20+2", "short frame"),
        ("corrupt:Combustion1@20+2", "bad checksum"),
        ("corrupt@20+5", "bad checksum"),
        ("error_frames@20+10", "error frame"),
        ("flood@20+10", None),
    ],
)
def test_passing_trouble_costs_rows_but_never_their_pairing(rehearse, fault, noted, sets):
    run = rehearse(faults=[fault], sets=sets)
    assert run.folder.ending[0] == "completed"
    assert run.controller.state == "own"
    assert not run.events("skip"), "a frame that was not received is no misfire"
    assert noted in [event["reason"] for event in run.events("link")] if noted else not run.events("link")
    run.assert_paired(at_least=80)
    run.assert_reproducible()


@pytest.mark.parametrize("fault", ["lose_commands@20+6", "late@20+6"])
def test_commands_that_miss_their_cycle_are_seen_in_the_echo(rehearse, fault):
    run = rehearse(faults=[fault])
    assert run.folder.ending[0] == "completed"
    run.assert_paired(at_least=100)


def shaky(seed, share):
    """Loses, repeats, damages or holds up a share of the frames, in both directions."""
    chance = random.Random(seed)

    def disturbed(frames, held):
        for frame in frames:
            kind = chance.choice(["lose", "repeat", "flip", "cut", "hold"]) if chance.random() < share else ""
            frame = copy.deepcopy(frame)
            if kind == "flip":
                frame.data[chance.randrange(len(frame.data))] ^= 1 << chance.randrange(8)
            elif kind == "cut":
                del frame.data[chance.randrange(len(frame.data)) :]
            elif kind == "hold":
                held.append(frame)
            yield from [frame] * {"lose": 0, "hold": 0, "repeat": 2}.get(kind, 1)
        if held and chance.random() < 0.4:
            yield held.pop(0)

    def wrap(bus, experiment):
        controller, send, inbound, outbound = bus.controller, bus.send, [], []
        cycle = controller.cycle
        controller.cycle = lambda: list(disturbed(cycle(), inbound))
        bus.send = lambda frame, timeout: [send(each) for each in disturbed([frame], outbound)]

    return wrap


@pytest.mark.parametrize("seed", range(4))
def test_a_shaky_bus_never_pairs_a_row_wrongly(rehearse, rig_kit, seed):
    run = rehearse(rig_kit.zigzag(100), wrap=shaky(seed, 0.08))
    assert run.folder.ending[0] == "completed"
    assert not run.events("skip")
    run.assert_paired(at_least=250)
    run.assert_reproducible()


def test_counter_wraps_unnoticed(rehearse, rig_kit):
    run = rehearse(rig_kit.zigzag(30, hold=20))
    assert list(run.folder.cycles.cycle) == list(range(len(run.folder.cycles)))
    run.assert_paired(at_least=600)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("lose@20", "silent"),
        ("corrupt@20", "bad checksum"),
        ("short@20", "short frame"),
        ("lose:Combustion1@20", "lost or incomplete"),
        ("restart@20", "restart"),
        ("restart@100", "restart"),
        ("restart@245", "restart"),
        ("ignore@20", "ignored the commands"),
        ("lose_commands@20", "watchdog"),
    ],
)
def test_lasting_trouble_hands_back_and_names_its_cause(rehearse, rig_kit, fault, cause):
    run = rehearse(rig_kit.zigzag(100), faults=[fault], sets=IMPATIENT)
    outcome, reason = run.folder.ending
    assert outcome == "aborted"
    assert cause in reason
    assert run.controller.state == ("fallback" if cause == "watchdog" else "own")
    assert run.controller.applied == rig_kit.SAFE_POINT
    run.assert_paired(at_least=20)
    run.assert_reproducible()


@pytest.mark.parametrize(
    ("fault", "why"), [("lose@20+8", "overdue"), ("lose:Combustion1@20+12", "ca50 has had no valid value")]
)
def test_silence_sends_the_engine_to_the_safe_point_and_the_run_goes_on(rehearse, fault, why):
    run = rehearse(faults=[fault])
    assert run.folder.ending[0] == "completed"
    assert why in run.events("recover")[0]["reason"]
    run.assert_paired(at_least=80)


@pytest.mark.parametrize(
    ("kind", "shown"), [("not_available", "invalid"), ("out_of_range", "off scale, above 110")]
)
def test_invalid_values_are_empty_cells_and_trip_their_guards(rehearse, kind, shown):
    run = rehearse(faults=[f"{kind}:ca50@20+1", f"{kind}:coolant_temp@40"])
    assert run.folder.cycles.ca50.isna().sum() == 1
    assert [event["guard"] for event in run.events("skip")] == ["late_combustion"]
    assert run.folder.ending == ("aborted", f"coolant_temp: coolant_temp is {shown} (3 of 3 cycles)")
    assert run.controller.state == "own"
    run.assert_paired()


def failing(method, error, first, count):
    """Makes some calls of a bus's method raise."""

    def wrap(bus, experiment):
        real, calls = getattr(bus, method), iter(range(10**9))

        def call(*arguments):
            if first <= next(calls) < first + count:
                raise error
            return real(*arguments)

        setattr(bus, method, call)

    return wrap


@pytest.mark.parametrize("sets", [{}, NO_ECHO], ids=["echo", "no echo"])
def test_briefly_full_transmit_buffer(rehearse, sets):
    run = rehearse(wrap=failing("send", can.CanOperationError("Transmit buffer full"), 20, 4), sets=sets)
    assert run.folder.ending[0] == "completed"
    run.assert_paired(at_least=90)


def test_lastingly_full_transmit_buffer_leaves_the_engine_to_the_watchdog(rehearse):
    run = rehearse(wrap=failing("send", can.CanOperationError("Transmit buffer full"), 20, 10**6))
    assert run.folder.ending[0] == "aborted"
    assert "Transmit buffer full" in run.folder.ending[1]
    run.assert_paired(at_least=20)
    for _ in range(run.controller.settings.watchdog):
        run.controller.cycle()
    assert run.controller.state == "fallback"


def test_bus_off(rehearse):
    def wrap(bus, experiment):
        failing("recv", can.CanOperationError("bus-off"), 120, 10**6)(bus, experiment)
        failing("send", can.CanOperationError("bus-off"), 24, 10**6)(bus, experiment)

    run = rehearse(wrap=wrap, sets=IMPATIENT)
    assert run.folder.ending[0] == "aborted"
    assert "bus-off" in run.folder.ending[1]
    run.assert_paired(at_least=20)
    for _ in range(run.controller.settings.watchdog + 1):
        run.controller.cycle()
    assert run.controller.state == "fallback"


def test_one_receive_error_is_survived(rehearse):
    run = rehearse(wrap=failing("recv", OSError("Network is down"), 120, 1))
    assert run.folder.ending[0] == "completed"
    run.assert_paired(at_least=100)


def test_another_sender_of_our_message_keeps_the_rig_silent(rehearse):
    def wrap(bus, experiment):
        real, intruder = bus.recv, [can.Message(arbitration_id=0x100, is_extended_id=False, data=bytes(8))]
        bus.recv = lambda timeout: intruder.pop() if timeout and intruder else real(timeout)

    run = rehearse(wrap=wrap)
    assert run.folder.ending == ("aborted", "another node sends RigCommand, the rig's own message")
    assert " T\n" not in (run.folder.path / "frames.log").read_text()


def test_a_timeout_too_short_for_the_engines_speed_keeps_the_rig_silent(rehearse):
    run = rehearse(sets={"simulator.speed": 400, "guards.speed": None})
    assert run.folder.ending[1].startswith("link.timeout is too short for cycles of 0.3 s")
    assert " T\n" not in (run.folder.path / "frames.log").read_text()


def test_a_disk_with_no_byte_left_still_gets_the_runs_end(rehearse, monkeypatch):
    reserves, write = [], recorder.LogFile.write

    def reserve(**how):
        reserves.append(tempfile.TemporaryFile(**how))  # noqa: SIM115
        return reserves[0]

    def write_until_full(log):
        if log.file.tell() > 8000 and not reserves[0].closed:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(log)

    monkeypatch.setattr(recorder, "TemporaryFile", reserve)
    monkeypatch.setattr(recorder.LogFile, "write", write_until_full)
    run = rehearse()
    assert run.folder.ending == ("aborted", "the disk refuses frames.log: No space left on device")
    assert run.controller.state == "own"
    run.assert_reproducible()


def test_a_plant_that_raises_fails_the_run_and_keeps_its_log(rehearse):
    run = rehearse(plant="Breaking")
    assert run.folder.ending[0] == "failed"
    assert re.search(r"ZeroDivisionError.*telltale.py:\d+", run.folder.ending[1])
    assert len(run.folder.cycles) == 60
