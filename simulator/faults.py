"""What injected faults do to the frames that the simulated controller sends."""

import copy
from collections.abc import Iterable

import can

from hcci.data.can.dbc_binding import DbcBinding
from hcci.simulator.settings import InjectedFault

FLOOD_FRAMES = 400
"""Per cycle: a 1 Mbit/s bus is full with this many at 2500 rpm."""
FLOOD_ID = 0x1FFF_FFF0


class FrameFaults:
    """Loses, repeats, delays or damages frames on their way from the controller to the rig."""

    def __init__(self, binding: DbcBinding) -> None:
        self._binding = binding
        self._late: list[can.Message] = []

    def apply(self, frames: list[can.Message], faults: Iterable[InjectedFault]) -> list[can.Message]:
        """What arrives in this cycle, of one cycle's frames and those that were held up before."""
        late, self._late = self._late, []
        for fault in faults:
            affected = [frame for frame in frames if self._is_target(frame, fault)]
            others = [frame for frame in frames if frame not in affected]
            match fault.kind:
                case "lose":
                    frames = others
                case "repeat":
                    frames = frames + [copy.copy(frame) for frame in affected]
                case "late":
                    frames, self._late = others, self._late + affected
                case "reorder":
                    frames = affected[::-1] + others
                case "short":
                    for frame in affected:
                        frame.data, frame.dlc = frame.data[:-1], frame.dlc - 1
                case "corrupt":
                    for frame in affected:
                        frame.data[len(frame.data) // 2] ^= 0x40
                case "error_frames":
                    frames = [can.Message(is_error_frame=True), *frames]
                case "flood":
                    frames = [can.Message(arbitration_id=FLOOD_ID, data=bytes(8))] * FLOOD_FRAMES + frames
        return frames + late

    def _is_target(self, frame: can.Message, fault: InjectedFault) -> bool:
        codec = self._binding.find(frame)
        return codec is not None and fault.message in (None, codec.message.name)
