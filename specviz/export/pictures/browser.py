"""A headless Chrome or Chromium, for what only a browser draws well: Plotly, and text as pixels."""

from __future__ import annotations

import asyncio
import base64
import json
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import choreographer
from choreographer.browsers.chromium import ChromeNotFoundError, Chromium
from plotly.offline import get_plotlyjs

from specviz.errors import SpecvizError

T = TypeVar("T")

HOW_TO_GET_A_BROWSER = (
    "Install Chrome or Chromium (`apt install chromium`, or `choreo_get_chrome` without root), or "
    "give its path in BROWSER_PATH. HTML, and SVG of the tokens, need no browser."
)
_PATIENCE_S = 180


class _Offline(Chromium):
    def get_cli(self) -> Sequence[str]:
        no_hosts = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        return [*super().get_cli(), "--disable-background-networking", *no_hosts, "about:blank"]


class Page:
    def __init__(self, tab: choreographer.Tab) -> None:
        self._tab = tab

    async def _send(self, command: str, asked: dict[str, Any]) -> Any:
        reply = await asyncio.wait_for(self._tab.send_command(command, asked), _PATIENCE_S)
        if fault := reply.get("error") or reply["result"].get("exceptionDetails"):
            said = fault.get("exception", {}).get("description") or fault.get("message")
            raise SpecvizError(f"The browser could not draw this: {str(said)[:200]}")
        return reply["result"]

    async def run(self, script: str) -> Any:
        asked = {"expression": script, "awaitPromise": True, "returnByValue": True}
        return (await self._send("Runtime.evaluate", asked))["result"].get("value")

    async def _call(self, function: str, *arguments: Any) -> Any:
        return await self.run(f"{function}(...{json.dumps(arguments)})")

    async def plot(self, figure: dict[str, Any], width: float, height: float) -> str:
        """The elements of the figure's SVG."""
        if not await self.run("'Plotly' in window"):
            await self.run(get_plotlyjs() + "\n;null")
        return str(await self._call("plotToSvg", figure, width, height))

    async def png(self, svg: str, width_px: int) -> bytes:
        return base64.b64decode(await self._call("svgToPng", svg, width_px))

    async def pdf(self, svg: str) -> bytes:
        """Return one page of the picture's own size, with its lines and its text as such."""
        await self._call("showAsPage", svg)
        asked = {"preferCSSPageSize": True, "printBackground": True, "pageRanges": "1"}
        return base64.b64decode((await self._send("Page.printToPDF", asked))["data"])

    async def font_warnings(self, svg: str) -> list[str]:
        inked = [
            c for c in sorted(set(svg)) if not c.isascii() and unicodedata.category(c)[0] in "LNPS"
        ]
        lacking = await self._call("lackingGlyphs", inked)
        return [_how_to_get_fonts(lacking)] if lacking else []


def _how_to_get_fonts(lacking: list[str]) -> str:
    named = ", ".join(unicodedata.name(c, f"U+{ord(c):04X}").lower() for c in lacking[:3])
    more = f" and {len(lacking) - 3:,} more" if len(lacking) > 3 else ""
    return (
        f"No font here can draw {named}{more}, so the picture has empty boxes. Install the Noto "
        "fonts (`apt install fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji`), and export "
        "again."
    )


async def _session(work: Callable[[Page], Awaitable[T]]) -> T:
    browser = choreographer.Browser(browser_cls=_Offline, enable_extensions=False)
    try:
        await asyncio.wait_for(browser.open(), _PATIENCE_S)
        page = Page(browser.get_tab() or await browser.create_tab("about:blank"))
        await page.run(Path(__file__).with_suffix(".js").read_text(encoding="utf-8"))
        return await work(page)
    finally:
        await browser.close()


def in_browser(work: Callable[[Page], Awaitable[T]]) -> T:
    """On a thread of its own, since a notebook already runs an event loop."""
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _session(work)).result()
    except ChromeNotFoundError:
        raise SpecvizError(f"This picture needs a browser. {HOW_TO_GET_A_BROWSER}") from None
    except (RuntimeError, OSError, asyncio.CancelledError) as error:
        raise SpecvizError(
            f"The browser did not start, or stopped answering ({type(error).__name__}). "
            f"{HOW_TO_GET_A_BROWSER}"
        ) from None
