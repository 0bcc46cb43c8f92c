"""A cell behind a faked adapter. Its time passes only while the rig waits, so no test depends on load."""

import copy
import heapq
import itertools
import runpy
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import can
import pytest

from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config
from hcci.rig.link import bus
from hcci.rig.link.adapters import open_buses
from hcci.simulator import Controller

DRIVERS = runpy.run_path(str(Path(__file__).with_name("fake_drivers.py")))["DRIVERS"]
STANZAS = {
    "kvaser": {"channel": 0, "bitrate": 250_000},
    "pcan": {"channel": "PCAN_USBBUS1", "bitrate": 250_000},
    "vector": {"channel": 0, "bitrate": 250_000, "options": {"app_name": ""}},
    "socketcan": {"channel": "fake0"},
}
FRAME_S = 0.0005


class Cell:
    """The simulated controller, the wire, and the adapter's queues. Times are in seconds from the start."""

    EPOCH = 1.7e9

    def __init__(self, controller, timer):
        self.controller = controller
        self.now = self.clock_step = 0.0
        self.clock = SimpleNamespace(
            perf_counter=lambda: self.now,
            time=self._wall_clock,
            sleep=self.wait,
            get_clock_info=time.get_clock_info,
        )
        self.bitrate = self.adapter_bitrate = 250_000
        self.passive = self.hands_back = self.blocked = self.full = self.alone = False
        self.hears_local = True
        self.joins, self.commands, self.reports = [], [], []
        self.received, self.unsent = deque(), deque()
        self._agenda, self._order, self._timer = [], itertools.count(), timer
        self.every(controller.period, self._cycle)
        if timer:
            self.every(timer, self._report)

    def _wall_clock(self):
        self.now += 1e-6  # or a back end that polls this clock would never see it move
        return self.EPOCH + self.now + self.clock_step

    def at(self, when, action):
        heapq.heappush(self._agenda, (when, next(self._order), action))

    def every(self, seconds, action):
        self.at(self.now + seconds, lambda: (action(), self.every(seconds, action)))

    def during(self, start, seconds, state):
        self.at(start, lambda: setattr(self, state, True))
        self.at(start + seconds, lambda: (setattr(self, state, False), self._transmit()))

    def wait(self, seconds, done=lambda: False):
        end = self.now + max(seconds, 1e-4)
        while not done():
            if self._agenda[0][0] > end:
                self.now = end
                return False
            when, _, action = heapq.heappop(self._agenda)
            self.now = max(self.now, when)
            action()
        return True

    def wait_for_frame(self, seconds):
        return self.wait(seconds, lambda: self.received)

    def join(self):
        self.joins.append("passive" if self.passive else "active")
        self.received.clear()

    def queue(self, frame):
        """Returns whether the adapter had room for a frame of the rig's."""
        assert not self.passive
        if not self.full:
            self.unsent.append(frame)
            self.at(self.now + FRAME_S, self._transmit)
        return not self.full

    def deliver(self, frame, own=False):
        frame = copy.copy(frame) if self.adapter_bitrate == self.bitrate else can.Message(is_error_frame=True)
        frame.timestamp, frame.is_rx = self.now + self.clock_step, not own
        self.received.append(frame)

    def _transmit(self):
        while self.unsent and not self.blocked:
            frame = self.unsent.popleft()
            frame.timestamp = self.now
            self.commands.append(frame)
            self.controller.receive(frame)
            if self.hands_back:
                self.deliver(frame, own=True)

    def _cycle(self):
        self.reports = self.controller.cycle()
        if not self._timer:
            self._report()

    def _report(self):
        unacknowledged = self.alone and self.passive
        for number, frame in enumerate(self.reports[:1] * 90 if unacknowledged else self.reports):
            self.at(self.now + number * FRAME_S, lambda frame=frame: self.deliver(frame))


@pytest.fixture(params=DRIVERS)
def adapter(request):
    return request.param


@pytest.fixture
def make_cell(adapter, monkeypatch, rig_kit, tmp_path):
    """A cell behind each kind of adapter, with its `config`. `run` records some steps through it."""

    def make(sets=None, *, timer=None, plant="TellTale"):
        stanza = {f"bus.{key}": value for key, value in STANZAS[adapter].items()} | {"bus.interface": adapter}
        rehearsal = {"safe_point": rig_kit.SAFE_POINT, "start.prove": 3}
        config = load_config("simulated", stanza | rehearsal | (sets or {}))
        cell = Cell(Controller.from_config(config, f"{rig_kit.TELLTALE}:{plant}"), timer)
        DRIVERS[adapter](cell, monkeypatch)
        monkeypatch.setattr(bus, "time", cell.clock)
        monkeypatch.setattr(can.bus, "time", cell.clock.time)

        def run(planner=None):
            planner = planner or rig_kit.Script(rig_kit.zigzag(40, hold=3))
            experiment = Experiment.new(config, tmp_path / "run", planner=planner, lock_step=True)
            with open_buses(config) as buses:
                experiment.record_blocking(buses, armed=True)
            return rig_kit.Rehearsal(RunFolder(tmp_path / "run"), cell.controller)

        cell.config, cell.run = config, run
        return cell

    return make
