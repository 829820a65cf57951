"""Makes real vLLM show faults. `python -m tests.diagnose.record [ENGINE...]` renews recorded/."""

import shutil
import sys
import tempfile
import uuid
from pathlib import Path

from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.prompts import Prompt, Sampling
from specviz.trace.file import write_trace
from specviz.trace.model import Trace
from tests.engines import Setup, as_prompts, miniature, running
from tests.prepare import SMALL, build_lab

RECORDED = Path(__file__).parent / "recorded"
DRAFTER_LIMIT = 160
QUESTIONS = [
    "Why is the sky blue?",
    "How do bees make honey?",
    "Describe a harbour at dawn.",
    "What does a compiler do?",
    "Tell me about the Moon.",
    "How is bread baked?",
    "Why do leaves fall?",
    "Explain what a prime number is.",
]
NONSENSE = ["ledger moth quince 41 axle", "plinth okra zeal fjord the", "marl tench osier withy"]
LONG = (
    "Summarise this. The ferry left the north quay at six with forty passengers, two vans and a "
    "crate of hens. Fog had closed the channel overnight, so the skipper kept to the marked buoys "
    "and sounded her horn each minute. Halfway across, a seal surfaced beside the bow and followed "
    "for a mile. The island appeared all at once, first the chapel, then the pier, then a line of "
    "children waiting for the post. Unloading took longer than the crossing, because one van would "
    "not start and had to be pushed up the ramp by the crew, a doctor and three walkers."
)
BIRD = {
    "type": "object",
    "properties": {"bird": {"enum": ["wren", "heron"]}, "flies": {"type": "boolean"}},
    "required": ["bird", "flies"],
    "additionalProperties": False,
}


def take(engine, prompts, concurrency=4, **settings):
    """The launch command and the drafter's folder are left out, being of this machine."""
    sampling = Sampling(**{"max_tokens": 24, "seed": 0} | settings)
    asked = {"sampling": sampling.model_dump(), "concurrency": concurrency}
    recording = Recording(engine.endpoint, header={"asked": asked}, poll_s=0.05)
    uncached = {"cache_salt": uuid.uuid4().hex}
    recording.send(as_prompts(prompts), sampling, "tokens", concurrency, uncached)
    assert not recording.refusals
    trace = Trace.from_rows(recording.rows())
    if (drafter := trace.header.draft_model) and Path(drafter).is_absolute():
        trace.header.draft_model = Path(drafter).name
    return trace


def twin():
    """The target as its own drafter keeps every greedy draft, so any loss is the fault's."""
    spec = make_spec(model=SMALL, method="draft_model", draft=SMALL, n=3)
    with running(spec, Setup(), speculative={"max_model_len": DRAFTER_LIMIT}) as engine:
        take(engine, ["Hello!"], max_tokens=4)
        yield "healthy", take(engine, QUESTIONS)
        yield "one-at-a-time", take(engine, QUESTIONS[:4], concurrency=1)
        yield "hot", take(engine, QUESTIONS, temperature=1.2)
        yield "past-the-limit", take(engine, [LONG, QUESTIONS[0]], ignore_eos=True)
        yield "looping", take(engine, NONSENSE, max_tokens=56, raw=True, ignore_eos=True)
        yield "self-test", take(engine, ["red green blue " * 12], max_tokens=48, raw=True)
        birds = [Prompt(turns=(q,), json_schema=BIRD) for q in ("Name a bird.", "Pick a bird.")]
        yield "schema", take(engine, birds, max_tokens=32)


def untrained():
    import torch
    from safetensors.torch import load_file, save_file

    spec = miniature(build_lab(), "eagle3")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(spec.draft, Path(scratch) / "untrained-eagle3"))
        weights = load_file(folder / "model.safetensors")
        torch.manual_seed(0)
        for name, weight in weights.items():
            if weight.dim() == 2:
                weights[name] = 0.02 * torch.randn_like(weight)
        save_file(weights, folder / "model.safetensors")
        with running(spec.model_copy(update={"draft": str(folder)}), Setup()) as engine:
            yield "untrained-briefly", take(engine, QUESTIONS[:1], max_tokens=5)
            yield "untrained", take(engine, QUESTIONS, ignore_eos=True)


def synthetic():
    """Under the V2 runner, since V1's CPU kernels refuse the setting."""
    forced = {"rejection_sample_method": "synthetic", "synthetic_acceptance_length": 2}
    spec = miniature(build_lab(), "eagle3")
    with running(spec, Setup(runner="V2"), speculative=forced) as engine:
        yield "synthetic", take(engine, QUESTIONS[:2], max_tokens=10)


def lookup():
    with running(make_spec(model=SMALL, method="ngram", n=3), Setup()) as engine:
        # The first schema that a server sees makes it load and compile its grammar engine.
        # A schema of many fields makes that long on a fast machine too.
        fields = {f"f{size}": {"type": "string", "maxLength": size} for size in range(1, 41)}
        schema = {"type": "object", "properties": fields}
        prompts = [Prompt(turns=("A",), json_schema=schema), *"BCDEFGH"]
        for name in ("cold", "warm"):
            yield name, take(engine, prompts, concurrency=1, max_tokens=1, raw=True)
        copying = "Copy this twice: The heron stood in the shallow river and waited for a fish."
        yield "lookup", take(engine, [copying, *QUESTIONS[:3]], max_tokens=40)


ENGINES = {engine.__name__: engine for engine in (twin, untrained, synthetic, lookup)}


def record_into(folder, engines=ENGINES):
    for engine in engines:
        for name, trace in ENGINES[engine]():
            write_trace(trace, folder / f"{name}.specviz")
            print(name, trace, flush=True)


if __name__ == "__main__":
    record_into(RECORDED, sys.argv[1:] or ENGINES)
