"""HTTP for streamed answers, which hands over each piece within the call that reads its socket.

aiohttp wakes a task for every piece. That alone is most of what the recorder may spend on a chunk.
"""

from __future__ import annotations

import asyncio
import ssl
import time
from collections.abc import Callable, Mapping
from typing import cast
from urllib.parse import quote, urlsplit

import httptools

CONNECT_S = 10.0
# vLLM closes an idle connection after 5 s. Letting go first avoids reusing one as it closes.
KEEP_ALIVE_S = 3.0
_MOST_REFUSAL_BYTES = 1 << 20


class ConnectError(OSError):
    pass


class RefusalError(Exception):
    """The server answered with another status than 200."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status, self.body = status, body


class _Connection(asyncio.Protocol):
    """One request at a time. The `on_` methods are called by httptools' parser."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[None] | None = None
        self._take: Callable[[bytes], None] = self._keep_refusal
        self._refusal = b""
        self._status, self._delimited = 0, False
        self.reusable_until_s = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    async def exchange(self, request: bytes, take: Callable[[bytes], None]) -> None:
        self._answer = asyncio.get_running_loop().create_future()
        self._take, self._refusal, self._status, self._delimited = take, b"", 0, False
        self.reusable_until_s = 0.0
        self.transport.write(request)
        await self._answer

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            self._end(error.__context__ or error)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end(ConnectionError("the answer is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() in (b"content-length", b"transfer-encoding"):
            self._delimited = True

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        if self._status == 200:
            self._take(data)
        else:
            self._keep_refusal(data)

    def _keep_refusal(self, data: bytes) -> None:
        self._refusal = (self._refusal + data)[:_MOST_REFUSAL_BYTES]

    def on_message_complete(self) -> None:
        # A status below 200 comes ahead of the answer itself.
        if self._status >= 200:
            if self._parser.should_keep_alive():
                self.reusable_until_s = time.monotonic() + KEEP_ALIVE_S
            self._complete()

    def connection_lost(self, error: Exception | None) -> None:
        if self._status and not self._delimited and error is None:
            self._complete()
        self._end(ConnectionError("the connection was closed"))

    def _complete(self) -> None:
        if self._status != 200:
            self._end(RefusalError(self._status, self._refusal))
        elif self._answer is not None and not self._answer.done():
            self._answer.set_result(None)

    def _end(self, error: BaseException) -> None:
        self.close()
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(error)

    def close(self) -> None:
        self.reusable_until_s = 0.0
        self.transport.abort()


class Streams:
    """Posts JSON to one server, over connections that are used again."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._address = urlsplit(url)
        own = {"Host": self._address.netloc.encode("idna").decode(), "User-Agent": "specviz"}
        own |= {"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in own.items())
        self._idle: list[_Connection] = []
        self._tls: ssl.SSLContext | None = None

    async def post(
        self, path: str, body: bytes, cookies: Mapping[str, str], take: Callable[[bytes], None]
    ) -> None:
        """Calls `take` with each piece of the answer. What `take` raises ends the request."""
        target = quote(self._address.path + path, safe="/%")
        head = f"POST {target} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}\r\n"
        if cookies:
            head += f"Cookie: {'; '.join(map('='.join, cookies.items()))}\r\n"
        connection = await self._connection()
        try:
            await connection.exchange(head.encode() + b"\r\n" + body, take)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    async def _connection(self) -> _Connection:
        while self._idle:
            connection = self._idle.pop()
            if time.monotonic() < connection.reusable_until_s:
                return connection
            connection.close()
        secure, host = self._address.scheme == "https", self._address.hostname or ""
        if secure and self._tls is None:
            self._tls = ssl.create_default_context()
        port = self._address.port or (443 if secure else 80)
        connecting = asyncio.get_running_loop().create_connection(
            _Connection, host, port, ssl=self._tls
        )
        try:
            return (await asyncio.wait_for(connecting, CONNECT_S))[1]
        except ssl.SSLError:
            raise
        except OSError as error:
            raise ConnectError from error

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
