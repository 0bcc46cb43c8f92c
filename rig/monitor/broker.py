"""The connection to an MQTT broker, as the rig and `hcci watch` both make it."""

import asyncio
import logging
import os
import ssl
from typing import Any

import aiomqtt

from hcci.base.errors import InputError
from hcci.rig.config.telemetry import PASSWORD, USERNAME, TelemetrySettings

TIMEOUT_S = 2.0
"""Seconds that a broker may take to answer before the connection is made anew."""
KEEPALIVE_S = 5
"""A broker publishes the last will after one and a half times this much silence."""
RETRY_S = 1.0
"""Seconds between attempts to connect."""

# The state of the connection is on screen, and need not be logged again at each attempt.
_log = logging.getLogger(__name__)
_log.setLevel(logging.CRITICAL)


class Broker:
    """Reads the certificates and credentials once, so that a mistake in them shows before any work."""

    def __init__(self, settings: TelemetrySettings) -> None:
        self._host = settings.host or "localhost"
        self._port = settings.broker_port
        self.address = f"{self._host}:{self._port}"
        self.topic = settings.topic
        self._username = os.environ.get(USERNAME) or None
        self._password = os.environ.get(PASSWORD) or None
        if self._password and not self._username:
            raise InputError(f"{PASSWORD} is set, but {USERNAME} is not. Set both.")
        self._tls = _tls_context(settings) if settings.encrypted else None

    def client(self, **options: Any) -> aiomqtt.Client:
        """A client for one attempt: aiomqtt does not reconnect."""
        return aiomqtt.Client(
            self._host,
            self._port,
            username=self._username,
            password=self._password,
            tls_context=self._tls,
            timeout=TIMEOUT_S,
            keepalive=KEEPALIVE_S,
            logger=_log,
            **options,
        )


def selector_runner() -> asyncio.Runner:
    """An event loop that aiomqtt can use, which the default one on Windows is not."""
    return asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)


def _tls_context(settings: TelemetrySettings) -> ssl.SSLContext:
    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            key = "cert_file"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(
            f"telemetry.{key}: cannot load {getattr(settings, key)} ({error.strerror}). "
            "Give PEM files, and a key without a passphrase."
        ) from error
    return context
