"""Pictures: SVG that is written here, and the PNG, PDF and GIF that a browser makes of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from specviz.export.options import Options
from specviz.export.pictures import answer, lanes, raster
from specviz.export.pictures.browser import Page, in_browser
from specviz.export.pictures.plots import plot_picture
from specviz.export.registry import Plot
from specviz.export.subject import Subject

_GIF_SCALE = 4 / 3


class Picture(NamedTuple):
    data: bytes
    warnings: Sequence[str] = ()


async def _as_file(page: Page, svg: str, options: Options, format_: str) -> Picture:
    if format_ == "svg":
        return Picture(svg.encode())
    if format_ == "pdf":
        return Picture(await page.pdf(svg), await page.font_warnings(svg))
    pixels = await page.png(svg, options.canvas.png_width_px)
    data = raster.png_file(pixels, options.canvas, raster.description(svg))
    return Picture(data, await page.font_warnings(svg))


def plot_file(plot: Plot, options: Options, format_: str) -> Picture:
    async def draw(page: Page) -> Picture:
        return await _as_file(page, await plot_picture(page, plot, options), options, format_)

    return in_browser(draw)


def tokens_file(subject: Subject, racing: bool, format_: str) -> Picture:
    options = subject.options
    svg = (
        lanes.race_picture(subject) if racing else answer.answer_picture(subject.answered, options)
    )
    if format_ == "svg":
        return Picture(svg.encode())
    return in_browser(lambda page: _as_file(page, svg, options, format_))


def animation_file(subject: Subject, racing: bool) -> Picture:
    options = subject.options
    made = lanes.race_frames(subject) if racing else answer.answer_frames(subject.answered, options)
    svgs, durations_ms = zip(*made, strict=True)

    async def draw(page: Page) -> tuple[list[bytes], list[str]]:
        width_px = round(options.canvas.width * _GIF_SCALE)
        frames = [await page.png(svg, width_px) for svg in svgs]
        return frames, await page.font_warnings("".join(svgs))

    frames, warnings = in_browser(draw)
    return Picture(raster.gif_file(frames, durations_ms, raster.description(svgs[-1])), warnings)
