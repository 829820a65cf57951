"""HTTP calls to a vLLM server, with every failure turned into a cause and a fix."""

from __future__ import annotations

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from specviz.engine import streaming
from specviz.engine.endpoint import KEY_VARIABLES, Endpoint
from specviz.errors import EngineError, InputError
from specviz.redaction import scrub


class Timeouts(NamedTuple):
    call_s: float = 30.0
    # A request may queue behind others, or follow a long prefill, before its first token.
    silence_s: float = 600.0
    # After this long without a byte, /health tells a busy server from one that hangs.
    quiet_s: float = 10.0


TIMEOUTS = Timeouts()
_LAST_EVENT = (b"[DONE]", b"[DONE]\r")
_TOO_LONG = ("maximum context length", "maximum model length", "max_model_len")


class UnreachableError(EngineError):
    """No answer; asking again may work."""


class NotFoundError(InputError):
    pass


def _message(body: Any) -> str:
    error = body.get("error", body) if isinstance(body, dict) else body
    return str(error.get("message", error) if isinstance(error, dict) else error)[:1000]


class Client:
    def __init__(
        self, endpoint: Endpoint, session: aiohttp.ClientSession, timeouts: Timeouts
    ) -> None:
        self.endpoint = endpoint
        self._session, self._timeouts = session, timeouts
        self._waiting: set[asyncio.Timeout] = set()
        self._heard = False
        self.streams = streaming.Streams(endpoint.url, session.headers)

    async def watch_for_hang(self) -> None:
        """Ends the streams of a server that is silent for too long, or silent and unhealthy.

        One watch serves all streams, since a timer on each would be reset for every chunk.
        """
        silent_s = 0.0
        while True:
            self._heard = False
            await asyncio.sleep(self._timeouts.quiet_s)
            if self._heard or not self._waiting:
                silent_s = 0.0
                continue
            silent_s += self._timeouts.quiet_s
            if (silent_s >= self._timeouts.silence_s or await self._hangs()) and not self._heard:
                for limit in self._waiting:
                    limit.reschedule(0)
                self._waiting.clear()

    async def _hangs(self) -> bool:
        url, timeout = f"{self.endpoint.url}/health", aiohttp.ClientTimeout(self._timeouts.call_s)
        try:
            async with self._session.get(url, timeout=timeout, allow_redirects=False):
                return False
        except (TimeoutError, aiohttp.ClientError) as error:
            return isinstance(error, TimeoutError)

    @asynccontextmanager
    async def _awaiting_answer(self) -> AsyncIterator[None]:
        """Watches a request for a hang, and turns its failure into a message."""
        url, limit = self.endpoint.url, asyncio.timeout(None)
        try:
            async with limit:
                self._waiting.add(limit)
                yield
        except streaming.RefusalError as refusal:
            raise self._refusal(refusal.status, refusal.body.decode(errors="replace")) from None
        except TimeoutError:
            raise UnreachableError(
                f"The server at {url} stopped answering. Check its log, and restart it."
            ) from None
        except (aiohttp.ClientSSLError, ssl.SSLError):
            raise InputError(
                f"No secure connection to {url} could be made. Use http:// if the server has no "
                "certificate, or name its authority's in SSL_CERT_FILE."
            ) from None
        except (aiohttp.ClientConnectorError, streaming.ConnectError):
            raise UnreachableError(
                f"Nothing answers at {url}. Check the address, that the server has finished "
                "starting, and any SSH tunnel."
            ) from None
        except (aiohttp.ClientError, ConnectionError):
            raise UnreachableError(
                f"The server at {url} went away in the middle of an answer. Check its log."
            ) from None
        finally:
            self._waiting.discard(limit)

    def _refusal(self, status: int, text: str) -> Exception:
        if status == 401:
            sent = "refused the API key" if self.endpoint.api_key else "needs an API key"
            return InputError(f"The server {sent}. Put its key in {KEY_VARIABLES[0]}.")
        try:
            text = _message(json.loads(text))
        except ValueError:
            text = text[:200]
        text = scrub(text, [self.endpoint.api_key])
        # A proxy may send routes that it does not pass to a page of its own.
        if status in (404, 405) or 300 <= status < 400:
            return NotFoundError(f"The server answered {status}: {text}")
        if status in (400, 403, 413, 422):
            if any(words in text for words in _TOO_LONG):
                text += " Shorten the prompt or the answer, or serve with a larger --max-model-len."
            return InputError(f"The server refused the request: {text}")
        kind = UnreachableError if status in (502, 503, 504) else EngineError
        return kind(f"The server answered {status}: {text.rstrip('. ')}. Check its log.")

    def cookies(self) -> dict[str, str]:
        """A load balancer may use them to keep all of a recording's requests on one server."""
        found = self._session.cookie_jar.filter_cookies(URL(f"{self.endpoint.url}/v1/"))
        return {name: cookie.value for name, cookie in found.items()}

    async def read(self, path: str, body: Any = None, patient: bool = False) -> bytes:
        """A `patient` call is one that waits for the model, and may take as long as a request."""
        limit_s = self._timeouts.silence_s if patient else self._timeouts.call_s
        timeout = aiohttp.ClientTimeout(sock_connect=streaming.CONNECT_S, sock_read=limit_s)
        request = self._session.request(
            "GET" if body is None else "POST",
            self.endpoint.url + path,
            json=body,
            timeout=timeout,
            allow_redirects=False,
        )
        async with self._awaiting_answer(), request as response:
            self._heard = True
            data = await response.read()
            if response.status != 200:
                raise streaming.RefusalError(response.status, data)
            return data

    async def text(self, path: str, body: Any = None) -> str:
        return (await self.read(path, body)).decode(errors="replace")

    async def call(self, path: str, body: Any = None, patient: bool = False) -> Any:
        return self._decode((await self.read(path, body, patient)).decode(errors="replace"))

    def _decode(self, text: str | bytes) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise self.not_vllm() from None

    def not_vllm(self) -> NotFoundError:
        url = self.endpoint.url
        return NotFoundError(f"{url} does not answer as a vLLM server does. Check the address.")

    async def stream(self, path: str, body: Any, take: Callable[[bytes], None]) -> None:
        """Calls `take` with the data of each server-sent event, as soon as it has come."""
        unread = b""

        def split(data: bytes) -> None:
            nonlocal unread
            self._heard = True
            lines = (unread + data).split(b"\n")
            unread = lines.pop()
            for line in lines:
                if line.startswith(b"data:") and not line.endswith(_LAST_EVENT):
                    take(line[5:])

        async with self._awaiting_answer():
            await self.streams.post(path, json.dumps(body).encode(), self.cookies(), split)

    def event(self, data: bytes) -> dict[str, Any]:
        """An event as a dict. One that reports an error raises it."""
        event = self._decode(data)
        if not isinstance(event, dict):
            raise self.not_vllm()
        if error := event.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            raise self._refusal(code if isinstance(code, int) else 500, json.dumps(event))
        return event


@asynccontextmanager
async def connect(
    endpoint: Endpoint, timeouts: Timeouts | None = None, cookies: dict[str, str] | None = None
) -> AsyncIterator[Client]:
    headers = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=streaming.KEEP_ALIVE_S)
    # `unsafe` keeps the cookies of a server that is named by its IP address.
    jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False)
    async with aiohttp.ClientSession(
        headers=headers, connector=connector, cookie_jar=jar, cookies=cookies
    ) as session:
        client = Client(endpoint, session, timeouts or TIMEOUTS)
        watchdog = asyncio.create_task(client.watch_for_hang())
        try:
            yield client
        finally:
            watchdog.cancel()
            client.streams.close()
