"""Telemetry and `hcci watch`, against a mosquitto of the test's own."""

import asyncio
import getpass
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import trustme
from paho.mqtt import client as paho

from hcci.identify import InputError
from hcci.identify.runs.folder import RunFolder
from hcci.rig import Experiment, load_config, watch
from hcci.rig.config.telemetry import PASSWORD, USERNAME, TelemetrySettings
from hcci.rig.link.adapters import open_buses

needs_sigstop = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="no signal can freeze a process")


class Mosquitto:
    def __init__(self, program, folder, wait_for):
        self._program, self._config, self._wait_for = program, folder / "mosquitto.conf", wait_for
        self.log, self.process = folder / "mosquitto.log", None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.sets = {"telemetry": {"host": "127.0.0.1", "port": self.port}}
        self.options = "--host", "127.0.0.1", "--port", self.port

    def start(self, *lines):
        lines = [f"listener {self.port} 127.0.0.1", *(lines or ["allow_anonymous true"])]
        self._config.write_text("\n".join([f"user {getpass.getuser()}", *lines, ""]))
        with self.log.open("w") as log:
            self.process = subprocess.Popen([self._program, "-v", "-c", self._config], stderr=log)
        self._wait_for(lambda: " running" in self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def client(self):
        """With `heard`, every message on the broker by topic."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.heard, subscribed = {}, []
        client.on_message = lambda _, __, message: client.heard.setdefault(message.topic, []).append(
            message.payload
        )
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        try:
            self._wait_for(lambda: subscribed)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()


@pytest.fixture
def broker(program, tmp_path, cell):
    broker = Mosquitto(program("mosquitto"), tmp_path, cell.wait_for)
    cell.sets |= broker.sets
    yield broker
    if broker.process:
        broker.kill()


@contextmanager
def running(cell):
    config = load_config("simulated", cell.sets)
    experiment = Experiment.new(config, cell.out, sequence=cell.sequence)
    with open_buses(config) as buses, ThreadPoolExecutor(1) as thread:
        run = thread.submit(asyncio.run, experiment.record(buses, armed=True))
        try:
            cell.goes_on(1)
            yield experiment
        finally:
            experiment.press("stop")
            run.result()


def test_the_topics_carry_the_run_and_nothing_comes_back(cell, broker, hcci):
    broker.start()
    with broker.client() as client:
        with running(cell):
            for topic in ("hcci", "hcci/command", "hcci/set/fuel_mass"):
                client.publish(topic, '{"key": "stop", "fuel_mass": 12}')
            cell.goes_on(2)
        cell.wait_for(lambda: json.loads(client.heard["hcci/status"][-1])["mode"] == "done")
    run = RunFolder(cell.out)
    rows, events = (
        [x for m in client.heard[f"hcci/{name}"] for x in json.loads(m)] for name in ("cycles", "events")
    )
    assert [(row["cycle"], row["fuel_mass"]) for row in rows] == list(
        zip(run.cycles.cycle, run.cycles.fuel_mass, strict=True)
    )
    assert events == run.events
    assert "SUBSCRIBE from hcci" not in broker.log.read_text()

    retained = hcci("watch", *broker.options, "--once", "--json").json
    assert (retained["outcome"], retained["cycle"]) == ("stopped", run.cycles.cycle.max())
    assert retained["combustion"][0]["values"] == run.cycles.ca50.tolist()[-120:]


@needs_sigstop
@pytest.mark.parametrize("fault", ["frozen", "restarted", "absent at first"])
def test_a_frozen_or_restarted_broker_does_not_touch_the_run(cell, broker, hcci, fault):
    if fault != "absent at first":
        broker.start()
    with running(cell) as experiment:
        if broker.process:
            cell.wait_for(lambda: "hcci/status" in broker.log.read_text())
            broker.process.send_signal(signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
        cell.goes_on(7)
        if fault == "frozen":
            broker.process.send_signal(signal.SIGCONT)
        else:
            broker.start()
        cycle = experiment.loop.state.cycle
        with broker.client() as client:
            cell.wait_for(
                lambda: json.loads(client.heard.get("hcci/status", ['{"cycle": 0}'])[-1])["cycle"] > cycle
            )
    assert RunFolder(cell.out).ending == ("stopped", "the operator pressed stop")
    assert hcci("watch", *broker.options, "--once", "--json").json["outcome"] == "stopped"


@needs_sigstop
def test_a_broker_that_stays_frozen_does_not_keep_the_run_from_ending(cell, broker):
    broker.start()
    with running(cell):
        broker.process.send_signal(signal.SIGSTOP)
    assert cell.controller.state == "own"


def test_the_last_will_tells_of_a_killed_rig(cell, broker):
    broker.start()

    async def until_offline(process):
        async for status in watch(load_config("simulated", broker.sets).telemetry):
            if status.mode == "hold":
                process.kill()
            if status.reason == "the broker has lost the rig":
                return status
        return None

    with subprocess.Popen([sys.executable, "-m", "hcci.cli", *cell.arguments, "--arm"]) as process:
        try:
            status = asyncio.run(asyncio.wait_for(until_offline(process), 120))
        finally:
            process.kill()
    assert status.mode == "offline" and status.combustion[0].values


def test_watch_passes_over_nonsense_survives_a_restart_and_ends_with_the_run(cell, broker, hcci):
    broker.start()

    def publish(*payloads):
        cell.wait_for(lambda: "hcci/status (QoS 0)" in broker.log.read_text())
        with broker.client() as client:
            for payload in payloads:
                client.publish("hcci/status", payload, qos=1).wait_for_publish(60)

    def rig():
        publish(b"\xff", "[]", '{"run": "a", "mode": "hold", "progress": 7}', '{"run": "a", "mode": "hold"}')
        broker.kill()
        broker.start()
        publish(json.dumps({"run": "a", "mode": "done", "outcome": "aborted", "reason": "hot\x1b[2J"}))

    with ThreadPoolExecutor(1) as thread:
        publishing = thread.submit(rig)
        done = hcci("watch", *broker.options)
        publishing.result()
    assert (done.status, done.stdout) == (3, "ABORTED (hot [2J)\n")


def test_tls_and_credentials_that_stay_out_of_the_run_folder(
    cell, broker, hcci, program, tmp_path, monkeypatch
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("broker.pem")
    authority.issue_cert("rig").private_key_and_cert_chain_pem.write_to_path("rig.pem")
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", "users", "cell-7", "s3cret-word"], check=True)
    files = {"cafile": "ca.pem", "certfile": "broker.pem", "keyfile": "broker.pem", "password_file": "users"}
    broker.start(*(f"{key} {tmp_path / name}" for key, name in files.items()), "require_certificate true")
    monkeypatch.setenv(USERNAME, "cell-7")
    monkeypatch.setenv(PASSWORD, "s3cret-word")
    cell.sets |= {"bus.interface": "virtual", "telemetry.ca_file": "ca.pem", "telemetry.cert_file": "rig.pem"}
    done = hcci(*cell.arguments, "--cycles", 50)
    written = (
        b"".join(path.read_bytes() for path in cell.out.iterdir()) + (done.stdout + done.stderr).encode()
    )
    assert b"s3cret-word" not in written and b"cell-7" not in written

    watching = "watch", cell.out / "config.yaml", "--once", "--json"
    assert hcci(*watching).json["outcome"] == "completed"
    assert "certificate verify failed" in hcci(*watching, "--ca-file", "other.pem").mistake
    assert "telemetry.ca_file: cannot load none.pem" in hcci(*watching, "--ca-file", "none.pem").mistake
    monkeypatch.setenv(PASSWORD, "wrong")
    assert "Not authorized" in hcci(*watching).mistake


def test_it_is_off_by_default_and_encrypted_unless_the_broker_is_on_this_machine():
    assert [load_config(name).telemetry.host for name in ("simulated", "paper", "cell")] == [None] * 3
    hosts = "localhost", "127.0.0.1", "broker.example", "127.0.0.1.example"
    assert [TelemetrySettings(host=host).broker_port for host in hosts] == [1883, 1883, 8883, 8883]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"password": "s3cret"}, PASSWORD),
        ({"host": "mqtt://me:s3cret@broker.example"}, PASSWORD),
        ({"host": "broker.example:1883"}, "its port as `port`"),
        ({"topic": "cells/#"}, "no plain topic"),
        ({"tls": False, "ca_file": "ca.pem"}, "need TLS"),
    ],
)
def test_a_wrong_section_is_refused_without_repeating_a_secret(section, message):
    with pytest.raises(InputError, match=message) as refusal:
        load_config("simulated", {"telemetry": section})
    assert "s3cret" not in str(refusal.value)
