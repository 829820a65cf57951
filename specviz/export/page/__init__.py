"""One HTML file that needs nothing else: the player, the race or a Plotly figure."""

from __future__ import annotations

import base64
import gzip
import json
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from specviz.analysis.headline import request_headline
from specviz.errors import InputError
from specviz.export.options import Options
from specviz.export.pictures.plots import bare
from specviz.export.registry import Plot
from specviz.export.subject import Subject, names_of
from specviz.figures.compare import race
from specviz.figures.explore import player
from specviz.formatting import count_of, one_line
from specviz.metrics import provenance
from specviz.trace.model import Trace

Json = dict[str, Any]

MOST_REQUESTS = 200
_FOLDER = Path(__file__).parent
_LABEL_CHARACTERS = 70
# With the player's own code, this keeps a file of one long answer under 300 kB.
_BYTES_A_REQUEST = 200_000


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _packed(value: Any) -> str:
    """As base64, text from a trace can neither end its element nor be read as HTML."""
    data = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
    return base64.b64encode(gzip.compress(data, mtime=0)).decode()


def _document(
    kind: str, title: str, scenes: list[Json], options: Options, parts: tuple[str, str, str]
) -> str:
    """`parts` are the HTML, CSS and JavaScript of what is shown."""
    body, css, javascript = parts
    if options.title:
        title, scenes = options.title, [scene | {"title": options.title} for scene in scenes]
    return Template(_read("page.html")).substitute(
        title=escape(title),
        theme=options.theme or "auto",
        kind=kind,
        css=css + _read("page.css"),
        body=body,
        data=_packed(scenes),
        javascript="\n".join([javascript, _read("acts.js"), _read("page.js")]),
    )


def _label(place: int, prompt: str) -> str:
    return f"{place + 1}. {one_line(prompt, _LABEL_CHARACTERS)}"


def _how_many(found: int, options: Options) -> int:
    """Only the first, unless requests were chosen: the file shows its reader all that it holds."""
    if options.requests is None:
        return 1
    if found > MOST_REQUESTS:
        raise InputError(f"An HTML file holds up to {MOST_REQUESTS} requests. Choose fewer.")
    return found


def _lightened(data: Json) -> Json:
    """A long draft that mostly fails is mostly the target's alternatives to discarded tokens."""
    for needless in (("top",), ("p", "q", "confidence")):
        if len(_packed(data)) <= _BYTES_A_REQUEST:
            break
        for slot in (slot for round_ in data["rounds"] for slot in round_["slots"]):
            for name in needless if slot["state"] in ("discarded", "unverified") else ():
                slot.pop(name, None)
    return data


def player_page(trace: Trace, options: Options) -> str:
    scenes = []
    for request in range(_how_many(len(trace.tables["requests"]), options)):
        data = _lightened(player.player_data(trace, request))
        notes = [*provenance.warnings(trace.header), *provenance.limits(trace)]
        scene = {"title": request_headline(trace, request), "note": " ".join(notes)}
        scenes.append(scene | {"label": _label(request, data["prompt"]), "data": data})
    parts = (player.html(), player.css(), player.javascript())
    return _document("player", provenance.caption(trace.header), scenes, options, parts)


def race_page(subject: Subject) -> str:
    races, traces = subject.races(), [lane.trace for lane in subject.lanes]
    named = " · ".join(names_of(traces))
    scenes = []
    for place, requests in enumerate(races[: _how_many(len(races), subject.options)]):
        data = race.race_data(subject.lanes, requests)
        data["source"] = f"{named}. {data['source']}"
        title = f"{count_of(len(traces), 'run')} answer one prompt, on one clock."
        scenes.append({"title": title, "label": _label(place, data["prompt"]), "data": data})
    hardware = ", ".join(dict.fromkeys(provenance.hardware(trace.header) for trace in traces))
    parts = (race.html(), race.css(), race.javascript())
    return _document("race", f"{named} · measured on {hardware}", scenes, subject.options, parts)


def plot_page(plot: Plot, options: Options) -> str:
    figure, title, guide, caption = bare(plot, options.palette)
    data = {"figure": figure, "caption": caption, "ink": options.palette.muted}
    scene = {"title": title, "note": guide, "data": data}
    body = '<figure class="plot"><div></div><figcaption></figcaption></figure>'
    return _document("plot", f"{title} · {caption}", [scene], options, (body, "", get_plotlyjs()))
