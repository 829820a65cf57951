"""Records traces/watch/ from real vLLM, whose clients turn for a while to another route."""

from __future__ import annotations

import asyncio
import itertools
import random
import shutil
import time

import aiohttp

from specviz import paths, wire
from specviz.engine import installation
from specviz.engine.endpoint import Endpoint
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import make_spec
from specviz.engine.watch.watcher import Settings, Watcher

MODEL, USERS, INTERVAL_S = "HuggingFaceTB/SmolLM2-135M-Instruct", 6, 5
# How long each phase lasts, and the share of its requests that are stories.
PHASES = ((150, 0.05), (70, 0.8), (70, 0.05))
THINGS = ("order", "invoice", "ticket", "parcel", "account", "report", "booking", "review")


def request(route: str, thing: str) -> dict[str, object]:
    """The first two routes copy their prompts, which suits n-gram lookup. A story does not."""
    code = f"def load_{thing}(path):\n    with open(path) as file:\n        return file.read()\n"
    note = f"Your {thing} was received today. We will write to you when your {thing} is ready. "
    prompts = {
        "code-edit": f"{code}\n# The same function again:\n{code}\n# And once more:\n",
        "templates": f"{note}\n{note}\n",
        "stories": f"The keeper of the lighthouse found the lost {thing} in the sand, and",
    }
    temperature = 0.9 if route == "stories" else 0
    return {"model": MODEL, "prompt": prompts[route], "temperature": temperature, "max_tokens": 40}


async def user(endpoint: Endpoint, number: int) -> None:
    chance, sent = random.Random(number), itertools.count(1)
    async with aiohttp.ClientSession(endpoint.url) as session:
        for seconds, stories in PHASES:
            until_s = time.monotonic() + seconds
            while time.monotonic() < until_s:
                route = chance.choice(["code-edit", "templates"])
                route = "stories" if chance.random() < stories else route
                headers = {"X-Route": route, "X-Request-Id": f"user{number}-{next(sent)}"}
                headers["Authorization"] = f"Bearer {endpoint.api_key}"
                body = request(route, chance.choice(THINGS))
                async with session.post("/v1/completions", json=body, headers=headers) as answer:
                    answer.raise_for_status()


async def watch(endpoint: Endpoint) -> None:
    folder = paths.examples_dir() / "watch"
    shutil.rmtree(folder, ignore_errors=True)
    watching = asyncio.create_task(Watcher([endpoint], folder, Settings(INTERVAL_S), print).run())
    await asyncio.sleep(1)
    await asyncio.gather(*(user(endpoint, number) for number in range(USERS)))
    watching.cancel()
    await asyncio.wait([watching])
    (folder / ".lock").unlink(missing_ok=True)


def main() -> None:
    shared = {
        wire.SHARE_VARIABLE: "1",
        wire.SAMPLE_VARIABLE: "0.25",
        wire.LABEL_VARIABLE: "X-Route",
    }
    spec = make_spec(
        model=MODEL, method="ngram", n=4, env=shared,
        speculative={"prompt_lookup_min": 1, "prompt_lookup_max": 3},
        flags=("--dtype", "float32", "--max-model-len", "512"),
    )  # fmt: skip
    with LaunchedEngine(spec, installation.require()) as engine:
        asyncio.run(watch(engine.wait()))


if __name__ == "__main__":
    main()
