"""Publishing a run over MQTT from a thread of its own, so that no broker can hold up the rig."""

import asyncio
import threading
import uuid
from collections import deque
from contextlib import suppress

import aiomqtt

from hcci.base.json_files import to_json
from hcci.rig.monitor.broker import RETRY_S, TIMEOUT_S, Broker, selector_runner
from hcci.rig.monitor.status import OFFLINE, Status
from hcci.rig.monitor.status_builder import StatusUpdate

MAX_BACKLOG = 150
"""Batches that may wait for the broker, about half a minute's worth. The oldest are dropped."""
MAX_BATCH = 100
"""Cycles in a batch: more than an engine gives, but less than a lock-step simulation does."""
CONNECTED = "connected"


class Publisher:
    """Sends a run's status, cycles and events to a broker. It subscribes to nothing."""

    def __init__(self, broker: Broker, status: Status) -> None:
        self.state = "connecting"
        """The state of the connection, in words."""
        self._broker = broker
        self._status = status
        self._backlog: deque[StatusUpdate] = deque(maxlen=MAX_BACKLOG)
        self._closing = False
        self._wakeup = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._work, name="telemetry", daemon=True)
        self._thread.start()

    def offer(self, update: StatusUpdate) -> None:
        """Queue an update, and return at once."""
        self._backlog.append(update._replace(cycles=update.cycles[-MAX_BATCH:]))
        self._status = update.status
        if self.state == CONNECTED:
            self._wake()

    def close(self) -> None:
        """Give the broker a few seconds to take what is left."""
        self._closing = True
        self._wake()
        self._thread.join(2 * TIMEOUT_S)

    def _wake(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # its loop has just ended
                self._loop.call_soon_threadsafe(self._wakeup.set)

    def _work(self) -> None:
        with selector_runner() as runner:
            self._loop = runner.get_loop()
            runner.run(self._keep_connected())

    async def _keep_connected(self) -> None:
        lost = Status(run=self._status.run, mode=OFFLINE, reason="the broker has lost the rig")
        will = aiomqtt.Will(f"{self._broker.topic}/status", lost.model_dump_json(), qos=1, retain=True)
        # With the same identifier, a new connection ends the old one, whose will could otherwise come later.
        identifier = f"hcci{uuid.uuid4().hex[:16]}"
        while True:
            last_try = self._closing
            try:
                async with self._broker.client(will=will, identifier=identifier) as client:
                    self.state = CONNECTED
                    await self._publish(client)
                return
            except aiomqtt.MqttError as error:
                self.state = f"no connection to {self._broker.address} ({error})"
            if last_try:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wakeup.wait(), RETRY_S)
            self._wakeup.clear()

    async def _publish(self, client: aiomqtt.Client) -> None:
        topic = self._broker.topic
        while True:
            self._wakeup.clear()
            closing, status = self._closing, self._status
            for _ in range(len(self._backlog)):
                _, cycles, events = self._backlog.popleft()
                rows = [
                    {
                        "cycle": cycle.cycle,
                        "time": cycle.time,
                        "step": cycle.step,
                        **cycle.values,
                        "doubt": cycle.doubt,
                    }
                    for cycle in cycles
                ]
                for name, batch in (("cycles", rows), ("events", events)):
                    if batch:
                        await client.publish(f"{topic}/{name}", to_json(batch))
            # With QoS 1, a frozen broker shows as a missing acknowledgment.
            await client.publish(f"{topic}/status", status.model_dump_json(), qos=1, retain=True)
            if closing:
                return
            await self._wakeup.wait()
