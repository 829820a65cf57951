"""`make pictures`: takes the manual's pictures from the app, on the bundled recordings."""

from __future__ import annotations

import io

from PIL import Image

import specviz
from benchmarks.in_browser import chromium, new_visitor, running_app, wait_until_idle
from specviz import paths

FOLDER = paths.app_root() / "docs" / "images"
SWEEP = paths.app_root() / "tests" / "product" / "format-2" / "sweep"
WIDTH_PX, NAVIGATION_PX = 1440, 120
# Each picture's address, and the height that is shown of its page.
PICTURES = {
    "race": ("?race=examples", 977),
    "player": ("?run=example/1.7b-draft_model&request=6", 540),
    "losses": ("acceptance?data=examples&tab=Rejected+tokens", 770),
    "published": ("compare?data=published", 860),
    "plan": ("compare?data=opened", 445),
    "watch": ("watch?data=example/watch", 660),
}


def _save(name: str, data: bytes) -> None:
    """A palette keeps the file small."""
    picture = Image.open(io.BytesIO(data)).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(FOLDER / f"{name}.png", optimize=True)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with running_app(SWEEP) as app, chromium() as browser, new_visitor(browser) as page:
        page.set_viewport_size({"width": WIDTH_PX, "height": 1500})
        for name, (address, height) in PICTURES.items():
            page.goto(f"{app.url}/{address}")
            page.locator(".sv-headline").wait_for()
            wait_until_idle()
            box = page.get_by_test_id("stMain").bounding_box()
            assert box is not None
            box["y"], box["height"] = NAVIGATION_PX + 20, height
            _save(name, page.screenshot(clip=box))
    slide = FOLDER / "slide.png"
    run = paths.examples_dir() / "1.7b-draft_model.specviz"
    specviz.save(run, slide, requests=[5], theme="dark")
    _save("slide", slide.read_bytes())


if __name__ == "__main__":
    main()
