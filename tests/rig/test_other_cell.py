"""A controller unlike the reference one, written against its own DBC with cantools alone."""

import asyncio
import heapq
import random
import shutil
import threading
import time
from functools import reduce
from operator import xor
from pathlib import Path

import can
import cantools
import pandas as pd
import pytest

from hcci.data.can.assembly import Assembler
from hcci.data.can.dbc_binding import ENABLE, DbcBinding
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config
from hcci.simulator import Controller, LockStepBus

HERE = Path(__file__).parent
PERIOD = 0.048
ECU = cantools.database.load_file(HERE / "other_cell.dbc")
INDICATOR = cantools.database.load_file(HERE / "other_indicator.dbc")


class OtherCell:
    """Latches the commands at the start of a cycle, and indicates its two cylinders two cycles later."""

    def __init__(self):
        self.own = {"InjQty": 12, "InOpen": -100, "ExClose": 100}
        self.latched, self.command, self.formats = self.own, {"Bypass": 0}, set()

    def receive(self, frame):
        values = ECU.decode_message(frame.arbitration_id, frame.data)
        assert values.get("Mode", 7) == 7
        assert "Xor" not in values or reduce(xor, frame.data) == 0
        self.formats.add((frame.is_extended_id, frame.is_fd))
        self.command = self.command | values

    def cycle(self, number):
        """The frames about the cycle that ends now, each with its delay in cycles and its channel."""
        applied, self.latched = self.latched, self.command if self.command["Bypass"] else self.own
        frames = [(0, 0, ECU, "EcuFast", {"EngSpd": 2500, "Life": number % 15})]
        if number % 10 == 3:
            frames.append((0.5, 0, ECU, "CellTemps", {"TAir": 326, "TWater": 370}))
        for n in (1, 2):
            values = {f"Imep{n}": 100 * 0.75 * applied["InjQty"] / 4, f"Ai50_{n}": applied["InOpen"] / 10}
            values |= {"Cyl": n, "Count": (number + 3950) % 4000, f"Rmax{n}": applied["ExClose"] / 40}
            frames.append((2 + 0.05 * n, 1, INDICATOR, "IndiResult", values))
        for delay, channel, database, name, values in frames:
            message = database.get_message_by_name(name)
            frame = can.Message(
                arbitration_id=message.frame_id, is_extended_id=False, data=message.encode(values)
            )
            yield delay, channel, frame


def assemble_with(disturb, cycles=300, answer_time=lambda: 0.001):
    """The cell against the assembler on a clock of our own. `disturb` gives a frame's extra delays."""
    layout = DbcBinding(load_config(HERE / "other_cell.yaml"))
    assembler, cell, reports = Assembler(layout), OtherCell(), []
    agenda, order, free = [(n * PERIOD, n, "cycle", n) for n in range(cycles)], iter(range(cycles, 10**9)), 0
    while agenda:
        now, _, what, item = heapq.heappop(agenda)
        if what == "cycle":
            for delay, channel, frame in cell.cycle(item):
                frame.channel = f"can{channel}"
                for extra in disturb(item, channel):
                    heapq.heappush(agenda, (now + (delay + extra) * PERIOD, next(order), "report", frame))
        elif what == "command":
            cell.receive(item)
        else:
            item.timestamp = now
            for report in assembler.receive(item):
                reports.append(report)
                step, free = report.cycle // 3, max(free, now) + answer_time()
                values = {"fuel_mass": 7.5 + 0.75 * (step % 5), "ivo": 90 + step % 7, "evc": -100, ENABLE: 1}
                for frame in (f for m in layout.commands.values() for f in m.encode(values, step)):
                    frame.timestamp = free
                    assembler.receive(frame)
                    heapq.heappush(agenda, (free, next(order), "command", frame))
    table = pd.DataFrame([{"cycle": r.cycle, "doubt": r.doubt, **r.values} for r in reports])
    sure = table[table.doubt == ""]
    for cylinder in (1, 2):
        assert (sure[f"nmep_{cylinder}"] - sure.fuel_mass / 4).abs().max() < 0.002
        assert (sure[f"ca50_{cylinder}"] - sure.ivo / 10).abs().max() < 0.01
    return table


def test_an_undisturbed_cell_gives_every_cycle_in_our_units():
    table = assemble_with(lambda cycle, channel: [0])
    assert table.cycle.tolist() == list(range(len(table)))
    assert table.doubt.tolist() == ["not in control"] * 4 + [""] * (len(table) - 4)
    last = table.iloc[-1]
    assert (last.intake_temp, last.coolant_temp, last.speed, last.max_pressure_rise) == (53, 97, 2500, 2.5)


def test_lost_cycles_are_counted_from_time_and_speed():
    whole = assemble_with(lambda cycle, channel: [0])
    table = assemble_with(lambda cycle, channel: [] if 100 <= cycle < 117 else [0])
    assert (len(table), table.cycle.iloc[-1]) == (len(whole) - 17, whole.cycle.iloc[-1])


def test_a_slow_signal_that_stops_becomes_invalid():
    table = assemble_with(
        lambda cycle, channel: [] if cycle > 100 and cycle % 10 == 3 and not channel else [0]
    )
    assert table.coolant_temp.iloc[:100].notna().all()
    assert table.coolant_temp.iloc[130:].isna().all()


@pytest.mark.parametrize("seed", range(8))
def test_no_sure_row_is_mispaired_whatever_befalls_the_frames(seed):
    chance = random.Random(seed)

    def disturb(cycle, channel):
        if cycle < 20 or chance.random() > 0.015:
            return [chance.uniform(0, 0.05)]
        return chance.choice([[], [0, 0.01], [0, 1], [chance.uniform(0.3, 3)]])

    def answer_time():
        return chance.uniform(0.02, 0.2) if chance.random() < 0.02 else 0.001

    table = assemble_with(disturb, 400, answer_time)
    assert 100 < (table.doubt == "").sum() < 385


def test_a_whole_run_on_two_buses_in_real_time(tmp_path, rig_kit):
    config = load_config(HERE / "other_cell.yaml", {"link.timeout": 20, "link.max_lost": 100})
    experiment = Experiment.new(config, tmp_path / "run", planner=rig_kit.Script(rig_kit.zigzag(8)))
    cell, done = OtherCell(), threading.Event()
    ours, theirs = (
        [can.Bus(f"{tmp_path}{n}", "virtual", preserve_timestamps=True) for n in (0, 1)] for _ in "ab"
    )

    def run_cell():
        start, agenda, order = time.monotonic(), [(0, 0, None, 0)], iter(range(1, 10**9))
        while not done.is_set():
            due, _, channel, item = heapq.heappop(agenda)
            time.sleep(max(start + due * PERIOD - time.monotonic(), 0))
            if channel is None:
                while frame := theirs[0].recv(0):
                    cell.receive(frame)
                for delay, channel, frame in [*cell.cycle(item), (1, None, item + 1)]:
                    heapq.heappush(agenda, (due + delay, next(order), channel, frame))
            else:
                item.timestamp = 1000 * (channel + 1) + due * PERIOD  # each adapter has its own clock
                theirs[channel].send(item)

    thread = threading.Thread(target=run_cell)
    thread.start()
    try:
        asyncio.run(experiment.record(ours, armed=True))
    finally:
        done.set()
        thread.join()
        for bus in ours + theirs:
            bus.shutdown()

    run = rig_kit.Rehearsal(RunFolder(tmp_path / "run"))
    assert run.folder.ending[0] == "completed"
    assert (cell.command["Bypass"], cell.formats) == (0, {(True, False), (True, True)})
    run.assert_paired(at_least=10)
    run.assert_reproducible()


def test_the_simulator_speaks_this_cells_dbc_in_lock_step(tmp_path, rig_kit):
    shutil.copy(HERE / "other_cell.dbc", tmp_path)
    (tmp_path / "indicator.dbc").write_text(
        (HERE / "other_indicator.dbc").read_text().replace("1024", "1030")
    )
    one_bus = {"second_bus": None, "link.messages.IndiResult.second_bus": False}
    files = {"link.dbc": [str(tmp_path / "other_cell.dbc"), str(tmp_path / "indicator.dbc")]}
    config = load_config(HERE / "other_cell.yaml", one_bus | files)
    experiment = Experiment.new(
        config, tmp_path / "run", planner=rig_kit.Script(rig_kit.zigzag()), lock_step=True
    )
    with LockStepBus(Controller.from_config(config, f"{rig_kit.TELLTALE}:TellTale")) as bus:
        asyncio.run(experiment.record([bus], armed=True))
    run = rig_kit.Rehearsal(RunFolder(tmp_path / "run"))
    assert run.folder.ending[0] == "completed"
    run.assert_paired(at_least=90)
    run.assert_reproducible()
