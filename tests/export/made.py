"""Traces for the export tests."""

import base64
import gzip
import json
import re
from pathlib import Path

import specviz
from specviz.export import formats
from specviz.export.options import Options
from specviz.trace.builder import Rows
from specviz.trace.model import Trace
from tests.trace.scripted import from_server_counts, trace_of

EXAMPLES = Path(__file__).parents[2] / "traces"
HOSTILE = '</script><img src=x onerror="window.broken=1"><b>bold</b> <!-- @octocat #1 $css | ``` x'
WORDS = "नमस्ते दुनिया, किताब क्षत्रिय। 你好，世界 👩‍💻🎉 مرحبا بالعالم </script><b>&amp;\n=SUM(A1)\tend"


def example(name):
    return specviz.load(EXAMPLES / f"{name}.specviz")


def exported(format_, *contents, **options):
    return b"".join(formats.make(format_, contents, Options(**options)).pieces)


def scenes_of(page):
    packed = re.search(rb'id="data">([^<]*)<', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def spelling(tokens, prompt=HOSTILE):
    """Writes `tokens`, three a round, with a rejected and a discarded draft in each round."""
    lost, script = [len(tokens), len(tokens) + 1], [([], 0, 0)]
    for first in range(1, len(tokens), 3):
        *kept, own = range(first, min(first + 3, len(tokens)))
        script.append(([*kept, *lost], len(kept), own))
    return trace_of(script, vocabulary=[*tokens, b" no", b"pe"], prompt=prompt)


def polyglot():
    """Its tokens are four bytes each, so most of them split a character."""
    data = WORDS.encode()
    return spelling([data[start : start + 4] for start in range(0, len(data), 4)])


def stock(with_rounds):
    """The eagle3 example, with only what a server without the probe would have told."""
    source = example("eagle3")
    requests, rounds = source.tables["requests"].to_pylist(), []
    for row in requests:
        row["level"] = "off"
        own = [r for r in source.rounds_of(row["request"]) if r["scheduled"] and not r["overrun"]]
        counts = ([r[name] for r in own] for name in ("accepted", "drafted"))
        found = from_server_counts(*counts, row["output_token_ids"], row["prompt_tokens"])
        rounds += [r | {"request": row["request"]} for r in found if with_rounds]
    changes = {"source": "stock", "level": "off", "method": None, "resolved": {}}
    tokens = source.tables["tokens"].to_pylist()
    return Trace.from_rows(
        Rows(source.header.model_copy(update=changes), requests, [], rounds, tokens)
    )
