"""Streamed answers, in each form that a server or a proxy may give them."""

import asyncio
import shutil
import ssl
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.engine.client import UnreachableError, connect
from specviz.engine.endpoint import Endpoint
from specviz.errors import InputError

EVENTS = b'data: {"a": 1}\r\n\r\n: comment\n\ndata: {"a": 2}\n\ndata: [DONE]\r\n\r\n'
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(EVENTS), EVENTS)
SIZED = OK + b"Content-Length: %d\r\n\r\n%s" % (len(EVENTS), EVENTS)
UNTIL_CLOSED = b"HTTP/1.0 200 OK\r\n\r\n" + EVENTS
HINTED = b"HTTP/1.1 103 Early Hints\r\n\r\n" + CHUNKED


def ask(answer, times=1, piece_bytes=10_000, closes=False, tls=None):
    """Returns the events that came, the heads of the requests, and the number of connections."""
    events, heads, connections = [], [], []

    async def serve(reader, writer):
        connections.append(writer)
        while head := await reader.read(10_000):
            heads.append(head)
            for start in range(0, len(answer), piece_bytes):
                writer.write(answer[start : start + piece_bytes])
                await asyncio.sleep(0)
            if closes:
                break
        writer.close()

    async def run():
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
            url = f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}/base"
            async with connect(Endpoint(url, "key")) as client:
                for _ in range(times):
                    await client.stream("/v1/x", {}, lambda data: events.append(client.event(data)))

    asyncio.run(run())
    return events, heads, len(connections)


@settings(max_examples=20)
@given(st.sampled_from([CHUNKED, SIZED, UNTIL_CLOSED, HINTED]), st.integers(1, 200))
def test_events_arrive_whole_however_they_are_framed_and_split(answer, piece_bytes):
    closes = answer == UNTIL_CLOSED
    events, heads, connections = ask(answer, 2, piece_bytes, closes)
    assert events == [{"a": 1}, {"a": 2}] * 2
    assert connections == 1 + closes
    assert heads[0].startswith(b"POST /base/v1/x HTTP/1.1\r\n")
    assert b"\r\nAuthorization: Bearer key\r\n" in heads[0]


@pytest.mark.parametrize("answer", [CHUNKED[:-5], SIZED[:-1], b"", b"SSH-2.0-OpenSSH\r\n"])
def test_an_answer_that_is_cut_short_is_not_taken_for_a_whole_one(answer):
    with pytest.raises(UnreachableError, match="went away"):
        ask(answer, closes=True)


def test_a_refusal_keeps_its_message():
    body = b'{"error": {"message": "No such role."}}'
    with pytest.raises(InputError, match="refused the request: No such role"):
        ask(b"HTTP/1.1 400 Bad\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body), piece_bytes=7)


@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl to make a certificate")
def test_a_certificate_is_checked(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with pytest.raises(InputError, match="No secure connection"):
        ask(CHUNKED, tls=tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert len(ask(CHUNKED, tls=tls)[0]) == 2
