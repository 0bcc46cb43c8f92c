"""The `telemetry` section of a config. It holds no credentials, so none can reach a run folder."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hcci.base.settings import Settings

USERNAME, PASSWORD = "HCCI_MQTT_USERNAME", "HCCI_MQTT_PASSWORD"
_USE_THE_ENVIRONMENT = f"Set {USERNAME} and {PASSWORD} in the environment instead."


class TelemetrySettings(Settings):
    """Where a run is published over MQTT. It is off without a `host`."""

    host: str | None = None
    """The broker's name or address."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """By default 8883 with TLS, and 1883 without."""
    topic: str = "hcci"
    """What every topic starts with. Give each cell its own."""
    tls: bool | None = None
    """By default on, unless the broker is on this machine and no certificate is named."""
    ca_file: str | None = None
    """The authority that signed the broker's certificate; by default the system's.
    It is a PEM file, and a relative path counts from the working folder."""
    cert_file: str | None = None
    key_file: str | None = None
    """For a broker that asks for a client certificate, with `cert_file`. The key has no passphrase."""

    @property
    def encrypted(self) -> bool:
        local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", (self.host or "").lower())
        return bool(self.ca_file or self.cert_file or not local) if self.tls is None else self.tls

    @property
    def broker_port(self) -> int:
        return self.port or (8883 if self.encrypted else 1883)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.keys() & {"user", "username", "password"}:
            raise ValueError(f"credentials would be copied into every run folder. {_USE_THE_ENVIRONMENT}")
        return super()._refuse_unknown_keys(given)  # type: ignore[operator]

    @field_validator("host")
    @classmethod
    def _bare_host(cls, host: str | None) -> str | None:
        if host and "@" in host:
            raise ValueError(f"give the host without credentials. {_USE_THE_ENVIRONMENT}")
        if host and (not re.fullmatch(r"[\w.:%-]+", host) or host.count(":") == 1):
            raise ValueError("give only the broker's name or address here, and its port as `port`.")
        return host

    @field_validator("topic")
    @classmethod
    def _plain_topic(cls, topic: str) -> str:
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", topic) or len(topic) > 200:
            raise ValueError(f"{topic[:60]!r} is no plain topic. Use letters, digits, _, - and /.")
        return topic

    @model_validator(mode="after")
    def _certificates_are_used(self) -> Self:
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates need TLS. Remove them, or 'tls: false'.")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file. Add it.")
        return self
