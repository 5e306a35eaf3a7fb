"""The hub's guards, and the ways to reach it. Every server here is the test's own, on 127.0.0.1."""

import asyncio
import base64
import json
import os
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import numpy as np
import pytest
from consortia import STUDY, expected_curve, form, run_all, until
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import unpooled
from unpooled import Refusal
from unpooled.network import envelope
from unpooled.network.background import Background
from unpooled.network.broker import subjects, tls
from unpooled.network.broker.connection import Connection, Route
from unpooled.network.broker.mailbox import HubMailbox, Pushes
from unpooled.network.broker.server import Server
from unpooled.network.endpoint import Endpoint
from unpooled.network.envelope import BadMessage
from unpooled.network.identity import Identity
from unpooled.network.mailbox import Paused
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.hub import free_port
from unpooled.site.study import Study

pytestmark = pytest.mark.usefixtures("nats_server")


class Bench:
    """Bare connections to a running hub, each box of which is used once."""

    def __init__(self, consortium, hub, background):
        self.consortium, self.study, self.hub = consortium, Study.load(consortium.study), hub
        self.tokens = {name: subjects.token(keys) for name, keys in self.study.directory.items()}
        self.call, self.connections = background.call, []

    def identity(self, party):
        return Home.at(self.consortium.home(party)).identity

    def connect(self, identity, trusting="lead", url=0):
        route = Route([self.study.hub.url[url]], tls.pinned_to(self.study.directory[trusting]))
        self.connections.append(Connection(route, identity))
        return self.connections[-1]

    def endpoint(self, party, box, run=b"run"):
        connection = self.connect(identity := self.identity(party))
        mailbox = HubMailbox(connection, Pushes(connection), self.tokens, box)
        return Endpoint(party, identity, self.study.directory, self.study.hash, mailbox, bytes(32), run=run)

    def send(self, endpoint, step, value, readers=("north",)):
        self.call(endpoint.send(step, [(value, readers)]))
        self.call(endpoint.mailbox.flush())

    def as_broker(self, subject, payload=None):
        """Read a piece of mail or, as only the hub's operator could, replace it."""
        self.connections.append(connection := Connection(self.hub.route, self.hub.identity))
        if payload is None:
            return self.call(connection.stored(subject))
        self.call(
            connection.ask(
                f"$JS.API.STREAM.PURGE.{subject.split('.')[1]}", json.dumps({"filter": subject}).encode()
            )
        )
        return self.call(connection.ask(subject, payload))

    def subject(self, box, step, reader="north"):
        return subjects.head(self.tokens["east"], box, self.tokens[reader], step)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, nats_server):
    urls = [f"tls://127.0.0.1:{free_port()}", f"wss://127.0.0.1:{free_port()}"]
    consortium = form(tmp_path_factory.mktemp("bench"), urls=urls)
    with consortium.hub() as hub, Background() as background:
        yield (bench := Bench(consortium, hub, background))
        for connection in bench.connections:
            background.call(connection.close())


@pytest.mark.parametrize("url", [0, 1], ids=["tls", "wss"])
def test_an_unknown_key_and_a_wrong_certificate_are_refused(bench, url):
    with pytest.raises(Paused, match="does not know this party's key"):
        bench.call(bench.connect(Identity(), url=url).request("anything"))
    with pytest.raises(Paused, match="not the one that the study trusts"):
        bench.call(bench.connect(bench.identity("east"), trusting="north", url=url).request("anything"))


def test_a_request_that_is_dropped_without_a_word_is_repeated(bench, monkeypatch):
    monkeypatch.setattr("unpooled.network.broker.connection._QUICK_SECONDS", 0.2)
    bench.connections.append(keeper := Connection(bench.hub.route, bench.hub.identity))
    query = json.dumps({"seq": 1, "next_by_subj": "late"}).encode()

    async def ask_before_the_stream_is_made():
        asking = asyncio.create_task(keeper.request(f"{subjects.GET}.late", query))
        await asyncio.sleep(0.1)
        stream = {"name": "late", "allow_direct": True, "max_bytes": 1000, "subjects": ["late"]}
        await keeper.ask("$JS.API.STREAM.DELETE.board")  # to make room
        assert "error" not in await keeper.ask("$JS.API.STREAM.CREATE.late", json.dumps(stream).encode())
        return await asyncio.wait_for(asking, 10)

    assert bench.call(ask_before_the_stream_is_made()).headers["Status"] == "404"


def test_a_party_is_confined_to_its_own_subjects(bench):
    east, north, south = (bench.tokens[name] for name in ("east", "north", "south"))
    forbidden = [
        subjects.head(north, "1", south, "step"),
        f"note.{north}",
        "call.hub",
        f"{subjects.GET}.{north}.{subjects.head(north, '1', south, 'step')}",
        f"{subjects.GET}.{north}",
        f"$JS.API.STREAM.PURGE.{east}",
        f"$JS.API.STREAM.UPDATE.{east}",
    ]
    for subject in forbidden:
        with pytest.raises(Paused, match="does not let this party"):
            bench.call(bench.connect(bench.identity("east")).request(subject))
    for subject in (subjects.heads_for(north), f"{subjects.inbox(north)}.>", ">"):
        (listener := bench.connect(bench.identity("east"))).listen(subject, print)
        with pytest.raises(Paused, match="does not let this party"):
            bench.call(listener.request(f"{subjects.INFO}.{east}"))


def test_a_large_body_is_stored_once_for_all_its_readers(bench):
    value, east = np.arange(300_000.0), bench.endpoint("east", "large")

    def stored():
        return bench.call(bench.connections[-1].ask(f"{subjects.INFO}.{bench.tokens['east']}"))["state"][
            "bytes"
        ]

    before = stored()
    bench.send(east, "step", value, ["north", "south", "lead"])
    assert value.nbytes < stored() - before < 1.01 * value.nbytes
    for reader in ("north", "south"):
        assert np.array_equal(
            bench.call(bench.endpoint(reader, "large").receive("step", "east", np.ndarray)), value
        )


def test_a_second_message_for_a_step_is_refused_by_hub_and_reader(bench):
    north = bench.endpoint("north", "twice")
    bench.send(north, "connect", None, ["east"])
    bench.send(bench.endpoint("east", "twice"), "step", "first")
    with pytest.raises(Refusal, match="already holds a different message"):
        bench.send(bench.endpoint("east", "twice"), "step", "second")
    assert bench.call(bench.endpoint("north", "twice").receive("step", "east", str)) == "first"
    with pytest.raises(BadMessage, match="contradicts"):
        bench.call(north.receive("step", "east", str))


@pytest.mark.parametrize(
    "damage", ["head", "body", "chunk", "short chunk", "other step", "other run", "noise"]
)
def test_a_message_that_the_broker_has_touched_is_refused(bench, damage):
    box = damage.replace(" ", "-")
    east, subject = (
        bench.endpoint("east", box, b"old" if damage == "other run" else b"run"),
        bench.subject(box, "step"),
    )
    bench.send(east, "step", bytes(100_000 if "chunk" in damage else 100))
    bench.send(east, "earlier", b"")
    payload = bench.as_broker(subject)
    if "chunk" in damage:
        digest = envelope.Head(*envelope.msgpack.unpackb(payload[4:-124])).digest
        payload = bench.as_broker(subject := subjects.chunk(bench.tokens["east"], box, digest, 0))
    changed = {
        "head": payload[:20] + bytes([payload[20] ^ 1]) + payload[21:],
        "short chunk": payload[:-1],
        "other step": bench.as_broker(bench.subject(box, "earlier")),
        "other run": payload,
        "noise": b"\xff\xff" + bytes(5000),
    }
    bench.as_broker(subject, changed.get(damage, payload[:-1] + bytes([payload[-1] ^ 1])))
    with pytest.raises(BadMessage, match="replayed" if "other" in damage else "changed|too large"):
        bench.call(bench.endpoint("north", box).receive("step", "east", bytes))


def test_an_oversized_message_is_refused_before_its_body_is_fetched(bench, monkeypatch):
    bench.send(bench.endpoint("east", "oversized"), "step", bytes(2_000_000))
    monkeypatch.setattr(envelope, "LARGEST_BODY", 1_000_000)
    monkeypatch.setattr(subjects, "chunk", None)
    with pytest.raises(BadMessage, match="too large"):
        bench.call(bench.endpoint("north", "oversized").receive("step", "east", bytes))


@pytest.mark.parametrize("scheme", ["tls", "wss"])
def test_sites_go_through_https_proxy_and_outlast_a_cut(tmp_path, monkeypatch, scheme):
    port, requests = free_port(), []
    consortium = form(tmp_path, urls=[f"{scheme}://127.0.0.1:{free_port()}"])  # where nothing listens
    consortium.approve()

    async def pipe(reader, writer, allowance):
        try:
            while (data := await reader.read(2**16)) and (allowance := allowance - len(data)) > 0:
                writer.write(data)
        finally:
            writer.close()

    async def proxy(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        allowance = 50_000 if len(requests) <= 4 else 10**9
        from_hub, to_hub = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(
            pipe(reader, to_hub, allowance), pipe(from_hub, writer, allowance), return_exceptions=True
        )

    with (
        Background() as background,
        consortium.hub(**{"port" if scheme == "tls" else "websocket_port": port}),
    ):
        server = background.call(asyncio.start_server(proxy, "127.0.0.1", 0))
        for name in ("https_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(
            "HTTPS_PROXY", f"http://ward:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        )
        assert run_all(consortium)["east"].curve.equals(expected_curve(consortium))
    assert len(requests) > 4
    assert all(
        each.startswith(b"CONNECT 127.0.0.1:") and base64.b64encode(b"ward:p@ss") in each for each in requests
    )


def test_a_party_falls_back_on_the_next_address(tmp_path):
    consortium = form(tmp_path, urls=[f"tls://127.0.0.1:{free_port()}", f"wss://127.0.0.1:{free_port()}"])
    with consortium.hub(port=free_port()):
        assert len(unpooled.status(consortium.study, home=consortium.home("east")).parties) == 4
    assert "cannot be reached" in unpooled.status(consortium.study, home=consortium.home("east")).run


def test_an_institutions_certificate_must_be_trusted_by_the_system(tmp_path, monkeypatch):
    consortium, key, now = form(tmp_path), ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    consortium.study.write_text(
        consortium.study.read_text().replace("[hub]", '[hub]\ncertificate = "institution"')
    )
    name = x509.Name.from_rfc4514_string("CN=Synthetic hospital")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    files = {"certificate": tmp_path / "ce$rt é.pem", "key": tmp_path / "key.pem"}
    pem = serialization.Encoding.PEM
    files["certificate"].write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    files["key"].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with pytest.raises(Refusal, match="--certificate"):
        consortium.hub()
    with consortium.hub(**files):
        assert "certificate" in unpooled.status(consortium.study, home=consortium.home("east")).run
        monkeypatch.setenv("SSL_CERT_FILE", str(files["certificate"]))
        assert len(unpooled.status(consortium.study, home=consortium.home("east")).parties) == 4


def test_a_prepared_folder_serves_without_the_leads_key(tmp_path):
    consortium, elsewhere = form(tmp_path), {"folder": tmp_path / "hub"}
    with pytest.raises(Refusal, match="Only the lead"):
        unpooled.hub(consortium.study, home=consortium.home("east"), **elsewhere)
    unpooled.prepare_hub(consortium.study, home=consortium.home("lead"), **elsewhere)
    with unpooled.hub(consortium.study, home=tmp_path / "nobody", **elsewhere):
        assert len(unpooled.status(consortium.study, home=consortium.home("east")).parties) == 4
        with pytest.raises(Refusal, match="already running"):
            consortium.hub(**elsewhere)
        with pytest.raises(Refusal, match="cannot listen"):
            consortium.hub()


@pytest.mark.parametrize(
    ("version", "safe"),
    [
        ("2.9.10", False),
        ("2.12.11", False),
        ("2.12.12", True),
        ("2.14.2", False),
        ("2.14.3", True),
        ("3.0.0", True),
    ],
)
def test_only_a_safe_version_may_face_a_network(version, safe):
    server = Server("nats-server", tuple(map(int, version.split("."))))
    server.check_may_listen_on("127.0.0.1")
    if safe:
        server.check_may_listen_on("0.0.0.0")
    else:
        with pytest.raises(Refusal, match="must not face a network"):
            server.check_may_listen_on("0.0.0.0")


def test_the_hub_checks_the_version_before_it_opens_any_socket(tmp_path, monkeypatch):
    consortium = form(tmp_path)
    monkeypatch.setattr(Server, "find", lambda: Server("no-such-program", (2, 9, 10)))
    monkeypatch.setattr(socket, "create_server", None)
    with pytest.raises(Refusal, match="must not face a network"):
        consortium.hub(listen="0.0.0.0")


def test_a_missing_server_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(Refusal, match="apt install nats-server"):
        form(tmp_path).hub()


def test_the_server_listens_on_loopback_and_dies_with_a_killed_hub(tmp_path):
    consortium = form(tmp_path, text=STUDY.replace("Synthetic trial", '$HOME \\" } include ../x'))
    command = ["hub", consortium.study, "--home", consortium.home("lead"), "--folder", tmp_path / "hub"]
    with subprocess.Popen(
        [sys.executable, "-m", "unpooled", *command], stderr=subprocess.PIPE, text=True
    ) as hub:
        try:
            assert "listening on tls://127.0.0.1:" in hub.stderr.readline()
        finally:
            os.kill(hub.pid, signal.SIGKILL)
    host, port = json.loads((tmp_path / "hub" / "server.json").read_text())["listen"].split(":")
    assert host == "127.0.0.1"

    def is_gone():
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) != 0

    until(is_gone)
