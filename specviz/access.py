"""Who may start programs and see the library: this machine's user, or the holder of a token."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import os
import threading
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from specviz.errors import InputError

TOKEN_VARIABLE = "SPECVIZ_ACCESS_TOKEN"
SHORTEST_TOKEN = 16
WRONG_GUESS_PAUSE_S = 1.0
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")
_one_guess_at_a_time = threading.Lock()


def token() -> str | None:
    """Return the configured access token, if any. One that is too short is an InputError."""
    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    if given and len(given) < SHORTEST_TOKEN:
        raise InputError(
            f"{TOKEN_VARIABLE} is too short: it needs {SHORTEST_TOKEN} characters or more. "
            "`openssl rand -hex 16` makes one."
        )
    return given or None


def is_token(guess: str) -> bool:
    """Guesses from every connection share one queue, so more connections guess no faster."""
    expected = token()
    with _one_guess_at_a_time:
        if expected and hmac.compare_digest(_digest(guess.strip()), _digest(expected)):
            return True
        time.sleep(WRONG_GUESS_PAUSE_S)
    return False


def _digest(text: str) -> bytes:
    """Hash a token, so that comparing two does not give away the real one's length."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_direct(headers: Mapping[str, str]) -> bool:
    """Whether a connection to loopback came from the app's own page, through no proxy.

    A rebound DNS name shows in Host, another site's page in Origin, a proxy in its own headers.
    """
    given = {name.lower(): value for name, value in headers.items()}
    if any(name.startswith(_PROXY_HEADERS) for name in given):
        return False
    try:
        host = urlsplit(f"//{given.get('host', '')}")
        origin = urlsplit(given["origin"]) if "origin" in given else host
        return is_loopback(host.hostname) and origin.netloc == host.netloc
    except ValueError:
        return False
