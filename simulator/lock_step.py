"""A whole experiment in one process, as fast as the processor allows and the same for the same seed."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import can
from can.interfaces.virtual import VirtualBus

from hcci.rig.experiment import run_experiment
from hcci.rig.settings import Config, load_config
from hcci.simulator.controller import Controller
from hcci.simulator.plants import PlantSpec

log = logging.getLogger(__name__)


class LockStepBus(VirtualBus):
    """The rig's end of a virtual bus whose controller runs a cycle whenever the rig waits for one."""

    def __init__(self, controller: Controller) -> None:
        channel = f"hcci-{id(self)}"
        super().__init__(channel)
        self._controller, self._far_end = controller, VirtualBus(channel)

    def _recv_internal(self, timeout: float | None) -> tuple[can.Message | None, bool]:
        if timeout != 0 and self.queue.empty():
            while not self._far_end.queue.empty():
                self._controller.receive(self._far_end.queue.get())
            for frame in self._controller.cycle():
                self._far_end.send(frame)
            if self.queue.empty():
                time.sleep(self._controller.period)  # only the clock shows silence
        return super()._recv_internal(0)

    def shutdown(self) -> None:
        self._far_end.shutdown()
        super().shutdown()


def simulate(config: Config, plant: PlantSpec = None) -> tuple[Config, Controller]:
    """A controller, and the config that fits it: without the measurements and guards that its plant lacks."""
    controller = Controller.from_config(config, plant)
    if plant is not None:
        config = load_config(config, {"simulator.plant": str(getattr(plant, "__name__", plant))})
    if missing := controller.missing:
        off = [name for name, guard in config.guards.items() if guard.signal in missing]
        lacking, guards = ", ".join(sorted(missing)), ", ".join(off) or "none"
        log.warning("The plant gives no %s. Guards that are off for that: %s.", lacking, guards)
        config = config.without(missing)
    return config, controller


@contextmanager
def simulated_bus(controller: Controller) -> Iterator[LockStepBus]:
    """A bus with this controller on it. Says afterwards if a model was driven outside its data."""
    with LockStepBus(controller) as bus:
        yield bus
    if outside := controller.outside_cycles:
        log.warning("The model was driven outside its data in %d cycles. It knows no misfire there.", outside)


def run_simulated(
    config: Config | str | Path, out: str | Path, *, plant: PlantSpec = None, **options: Any
) -> dict[str, Any]:
    """`hcci.rig.run_experiment` on the simulator, with the same options. Returns the run's summary."""
    config, controller = simulate(load_config(config), plant)
    with simulated_bus(controller) as bus:
        return asyncio.run(run_experiment(config, bus, out, armed=True, lock_step=True, **options))
