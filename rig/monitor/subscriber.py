"""Following a run from another desk. This only listens."""

import asyncio
from collections.abc import AsyncGenerator

import aiomqtt
from pydantic import ValidationError

from hcci.base.errors import InputError
from hcci.rig.config.telemetry import PASSWORD, USERNAME, TelemetrySettings
from hcci.rig.monitor.broker import RETRY_S, Broker
from hcci.rig.monitor.status import OFFLINE, Status

MAX_STATUS_BYTES = 2**20
STALE_S = 3.0
"""Seconds without a status after which a run is shown as offline. A rig sends five each second."""


async def watch(settings: TelemetrySettings) -> AsyncGenerator[Status, None]:
    """Follow a run over MQTT, as `hcci watch` does, for as long as this is iterated.

    Args:
        settings: The broker and the topic: a config's `telemetry`.

    Yields:
        Each status, from the retained one on. When the rig or the broker falls silent, the last one
        comes again with the mode `offline`.
    """
    broker = Broker(settings)
    connected = False
    last = Status(run=broker.topic, mode=OFFLINE)
    while True:
        try:
            async with broker.client(max_queued_incoming_messages=1000) as client:
                await client.subscribe(f"{broker.topic}/status")
                connected = True
                messages = client.messages
                while True:
                    try:
                        message = await asyncio.wait_for(anext(messages), STALE_S)
                        status = _parse_status(message.payload)
                    except TimeoutError:
                        status = None if last.over else _offline(last, _silence_reason(last))
                    if status:
                        is_last_will = status.mode == OFFLINE and status.run == last.run
                        last = _offline(last, status.reason) if is_last_will else status
                        yield last
        except aiomqtt.MqttError as error:
            if not connected:
                raise InputError(
                    f"Cannot follow the broker at {broker.address} ({error}). Check --host and --port, "
                    f"telemetry.tls and telemetry.ca_file, and {USERNAME} and {PASSWORD}."
                ) from error
            if not last.over:
                yield _offline(last, f"no connection to {broker.address}")
            await asyncio.sleep(RETRY_S)


def _parse_status(payload: bytes | bytearray) -> Status | None:
    """None for what is no status: anyone may publish anything on a topic."""
    try:
        return Status.model_validate_json(payload) if len(payload) <= MAX_STATUS_BYTES else None
    except ValidationError:
        return None


def _silence_reason(last: Status) -> str:
    if last.mode != OFFLINE:
        return "the rig has fallen silent"
    return last.reason or "no run has published on this topic"


def _offline(last: Status, reason: str) -> Status:
    return last.model_copy(update={"mode": OFFLINE, "reason": reason, "seconds_left": None, "telemetry": ""})
