"""What injected faults do to the frames that the simulated controller sends."""

import copy
from collections.abc import Iterable

import can

from hcci.data.can.dbc_binding import DbcBinding
from hcci.simulator.settings import InjectedFault

FLOOD_FRAMES = 400
"""Per cycle: a 1 Mbit/s bus is full with this many at 2500 rpm."""
FLOOD_ID = 0x1FFF_FFF0


class Wire:
    """The way from the controller to the rig."""

    def __init__(self, layout: DbcBinding) -> None:
        self._layout = layout
        self._late: list[can.Message] = []

    def carry(self, frames: list[can.Message], faults: Iterable[InjectedFault]) -> list[can.Message]:
        """What arrives in this cycle, of one cycle's frames and those that were held up before."""
        late, self._late = self._late, []
        for fault in faults:
            struck = [
                f for f in frames if (m := self._layout.find(f)) and fault.message in (None, m.message.name)
            ]
            others = [frame for frame in frames if frame not in struck]
            match fault.kind:
                case "lose":
                    frames = others
                case "repeat":
                    frames = frames + [copy.copy(frame) for frame in struck]
                case "late":
                    frames, self._late = others, self._late + struck
                case "reorder":
                    frames = struck[::-1] + others
                case "short":
                    for frame in struck:
                        frame.data, frame.dlc = frame.data[:-1], frame.dlc - 1
                case "corrupt":
                    for frame in struck:
                        frame.data[len(frame.data) // 2] ^= 0x40
                case "error_frames":
                    frames = [can.Message(is_error_frame=True), *frames]
                case "flood":
                    frames = [can.Message(arbitration_id=FLOOD_ID, data=bytes(8))] * FLOOD_FRAMES + frames
        return frames + late
