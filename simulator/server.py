"""The simulated controller in real time, behind a socketcand server that only this machine can reach."""

import selectors
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Self

import can

from hcci.base.errors import InputError
from hcci.base.windows import real_time
from hcci.rig.link.bus import now
from hcci.simulator.controller import Controller

HOST = "127.0.0.1"
MAX_CLIENTS = 16
MAX_REQUEST_BYTES = 1024
"""The longest real request, a frame of 64 bytes, has about 220."""
MAX_UNSENT_BYTES = 2**20
"""Bytes that may wait for a client which does not read. Then its frames are lost, as in a full adapter."""
FIRST_FRAME_DELAY_S = 0.05
"""Seconds between a client's last `ok` and its first frame: python-can expects that `ok` on its own."""


@dataclass(eq=False)
class _Client:
    socket: socket.socket
    received: bytes = b""
    unsent: bytearray = field(default_factory=bytearray)
    opened: bool = False
    listening_from: float = float("inf")


class Server:
    """A socketcand bus on 127.0.0.1 with a controller on it. As a context manager, it serves on a thread.

    Clients hear each other too.

    Args:
        controller: The simulated controller, whose cycles pass in real time.
        port: The TCP port. 0 takes any free one, which the attribute `port` then gives.
    """

    def __init__(self, controller: Controller, port: int = 0) -> None:
        self.controller = controller
        self.cycles = 0
        try:
            self._listener = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}. Choose another, or 0 for any.") from error
        self.port: int = self._listener.getsockname()[1]
        # The other selectors round a wait up to whole milliseconds.
        self._selector = selectors.SelectSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: list[_Client] = []
        self._stopping = False
        self._thread = threading.Thread(target=self.serve, name="simulator", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self._thread.join()

    def stop(self) -> None:
        """End `serve` within a cycle. Any thread or signal handler may call this."""
        self._stopping = True

    @real_time()
    def serve(self, cycles: int | None = None) -> None:
        """Run the engine until `stop` is called, or for `cycles` cycles."""
        due = time.perf_counter()
        try:
            while not self._stopping and self.cycles != cycles:
                self._broadcast(self.controller.cycle())
                self.cycles += 1
                # After a stall, a burst of cycles would leave the rig no time to answer any of them.
                period = self.controller.period
                due = max(due + period, time.perf_counter() + period / 2)
                self._poll(0)
                while (wait := due - time.perf_counter()) > 0:
                    self._poll(wait)
        finally:
            for client in self._clients.copy():
                self._drop(client)
            self._selector.close()
            self._listener.close()

    def _poll(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            if key.data is None:
                self._accept()
            elif key.data in self._clients:
                self._read(key.data)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if len(self._clients) == MAX_CLIENTS:
            connection.close()
            return
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = _Client(connection)
        self._clients.append(client)
        self._selector.register(connection, selectors.EVENT_READ, client)
        self._send(client, b"< hi >")

    def _read(self, client: _Client) -> None:
        try:
            received = client.socket.recv(65536)
            *requests, client.received = (client.received + received).split(b">")
            if not received or len(client.received) > MAX_REQUEST_BYTES:
                raise ConnectionError
            for request in requests:
                self._handle(client, request.decode("ascii").split())
        except (OSError, ValueError):
            self._drop(client)

    def _handle(self, client: _Client, words: list[str]) -> None:
        match words:
            case ["<", "open", _]:
                client.opened = True
                self._send(client, b"< ok >")
            case ["<", "rawmode"] if client.opened:
                client.listening_from = now() + FIRST_FRAME_DELAY_S
                self._send(client, b"< ok >")
            case ["<", "send", identifier, _, *data] if client.opened:
                frame = can.Message(
                    arbitration_id=int(identifier, 16),
                    is_extended_id=len(identifier) > 3,
                    is_fd=len(data) > 8,
                    data=[int(byte, 16) for byte in data],
                    check=True,
                )
                self.controller.receive(frame)
                self._broadcast([frame], client)
            case _:
                raise ValueError(words)

    def _broadcast(self, frames: list[can.Message], sender: _Client | None = None) -> None:
        timestamp = now()  # on Windows, time.time moves in steps of 16 ms
        listeners = [c for c in self._clients if c is not sender and c.listening_from <= timestamp]
        text = "".join(_encode(frame, timestamp) for frame in frames).encode() if listeners else b""
        for client in listeners:
            self._send(client, text)

    def _send(self, client: _Client, text: bytes) -> None:
        if len(client.unsent) < MAX_UNSENT_BYTES:
            client.unsent += text
        try:
            del client.unsent[: client.socket.send(client.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)

    def _drop(self, client: _Client) -> None:
        if client in self._clients:
            self._clients.remove(client)
            self._selector.unregister(client.socket)
            client.socket.close()


def _encode(frame: can.Message, timestamp: float) -> str:
    if frame.is_error_frame:
        return f"< error 080 {timestamp:.6f} >"  # the class of a bus error
    identifier = f"{frame.arbitration_id:0{8 if frame.is_extended_id else 3}X}"
    return f"< frame {identifier} {timestamp:.6f} {frame.data.hex().upper()} >"
