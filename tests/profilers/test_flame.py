"""From a journal's events to tables, trees, diffs and files."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specviz
from specviz.analysis.profile import flame, samples
from specviz.analysis.profile.samples import Cut
from specviz.analysis.profile.stack_phases import phase_of
from specviz.engine.resending import workload_of
from specviz.errors import InputError
from specviz.export.speedscope import speedscope_json
from specviz.figures.profile import profilers
from specviz.figures.profile.flame import flame_data
from specviz.metrics import provenance
from specviz.trace.file import parse_trace, to_bytes
from specviz.trace.model import Trace
from tests.profilers.real import assert_operators_of_each_phase, assert_samples_follow_the_steps
from tests.trace.scripted import STEP_US, build, events, trace_of

RUNNER = "vllm/v1/worker/gpu_model_runner.py"
FILES = {"_call_impl": "torch/nn/modules/module.py", "propose": "vllm/v1/spec_decode/eagle.py"}
ONE_TOKEN, THREE_TOKENS = ([], 0, 1), ([1, 2], 2, 3)
NAMES = ["run_busy_loop", "execute_model", "_model_forward", "propose", "_call_impl", "f"]
timelines = st.lists(
    st.tuples(st.lists(st.sampled_from(NAMES), min_size=1, max_size=5), st.integers(1, 4)),
    min_size=1,
    max_size=8,
)


def sampled(timeline, process="Engine core"):
    """`timeline` holds each stack, outermost first, with its milliseconds."""
    stacks, spans, at_us = {}, [], 0
    for names, ms in timeline:
        row = None
        for name in names:
            row = stacks.setdefault((row, name, FILES.get(name, RUNNER), 1), len(stacks))
        spans.append([row, at_us, ms * 1000])
        at_us += ms * 1000
    facts = {"process": process, "rate_hz": 100, "threads": {"MainThread": spans}}
    return {"kind": "samples", "stacks": list(stacks), **facts}


def run(timeline, script=(ONE_TOKEN,) * 4, **options):
    return build([*events(script), sampled(timeline, **options)])


def reread(trace):
    return parse_trace(io.BytesIO(to_bytes(trace)), "run.specviz")


@settings(max_examples=30)
@given(timelines, st.booleans(), st.integers(0, 32))
def test_a_tree_keeps_all_the_time_however_it_is_cut(timeline, all_frames, split_ms):
    trace, whole_ms = run(timeline), sum(ms for _, ms in timeline)
    boxes = flame.boxes(flame.tree(trace, all_frames=all_frames))
    assert boxes[0].node.total_ms == pytest.approx(whole_ms)
    for node, parent, _, start_ms, _ in boxes:
        inside_ms = sum(child.total_ms for child in node.children.values())
        assert node.self_ms + inside_ms == pytest.approx(node.total_ms)
        above = boxes[parent or 0]
        assert (
            above.start_ms
            <= start_ms
            <= above.start_ms + above.node.total_ms - node.total_ms + 1e-6
        )
    phases = [Cut(phase=phase) for phase in samples.phase_ms(trace)]
    halves = [Cut(time_range_s=(0, split_ms / 1e3)), Cut(time_range_s=(split_ms / 1e3, 1))]
    for cuts in (phases, halves):
        assert sum(flame.tree(trace, cut).total_ms for cut in cuts) == pytest.approx(whole_ms)


@settings(max_examples=20)
@given(timelines, timelines)
def test_two_processes_survive_the_file_and_the_speedscope_export(engine, api):
    trace = reread(build([*events([ONE_TOKEN]), sampled(engine), sampled(api, "API server")]))
    exported = json.loads(b"".join(speedscope_json(trace)))
    frames = [frame["name"] for frame in exported["shared"]["frames"]]
    found = {
        profile["name"]: [
            ([frames[frame] for frame in stack], ms)
            for stack, ms in zip(profile["samples"], profile["weights"], strict=True)
        ]
        for profile in exported["profiles"]
    }
    assert found == {"Engine core · main thread": engine, "API server · main thread": api}


@pytest.mark.parametrize(
    ("stack", "phase"),
    [
        ("run_busy_loop schedule", "gap"),
        ("execute_model prepare_inputs", "prepare"),
        ("execute_model _model_forward", "verify"),
        ("execute_model CudaGraphManager.run_fullgraph", "verify"),
        ("sample_tokens sample compute_logits", "verify"),
        ("sample_tokens _sample _call_impl forward", "sample"),
        ("sample_tokens propose_draft_token_ids forward compute_logits sample", "draft"),
        ("sample_tokens propose run_fullgraph", "draft"),
        ("sample_tokens _bookkeeping_sync", "gap"),
    ],
)
def test_a_stack_names_its_phase(stack, phase):
    found = "gap"
    for name in stack.split():
        found = phase_of(name, FILES.get(name, RUNNER), found)
    assert found == phase


def test_start_up_and_wrappers_are_hidden_unless_asked_for():
    trace = run([(["f", "run_busy_loop", "_call_impl", "execute_model"], 5)])
    assert [box.node.function for box in flame.boxes(flame.tree(trace))] == [
        "all",
        "run_busy_loop",
        "execute_model",
    ]
    assert len(flame.boxes(flame.tree(trace, all_frames=True))) == 5


def test_a_diff_is_per_output_token_and_finds_the_steps_in_whichever_process():
    verify, draft = ["execute_model", "_model_forward"], ["propose"]
    ours = run([(verify, 24), (draft, 12)], [THREE_TOKENS] * 4)
    theirs = run([(verify, 36)], process="Worker TP0")
    found = flame.diff(ours, theirs)
    assert found.unit == "ms per output token"
    changes = [(c.function, round(c.ours, 6), round(c.theirs, 6)) for c in found.changes()]
    assert changes == [("_model_forward", 2, 9), ("propose", 1, 0)]
    drawn = {box["name"]: box["theirs"] for box in flame_data(ours, diff=found)["boxes"]}
    assert drawn == pytest.approx({"all": 9, "execute_model": 9, "_model_forward": 9, "propose": 0})
    assert not flame.diff(ours, ours).changes()


def test_with_no_steps_a_diff_is_in_shares():
    stepless = build([sampled([(["execute_model"], 3), (["f"], 1)])])
    found = flame.diff(stepless, run([(["execute_model"], 8)]))
    assert found.unit == "% of the thread's time"
    changes = {change.function: change.ours - change.theirs for change in found.changes()}
    assert changes == pytest.approx({"execute_model": -25, "f": 25})


def test_steps_under_the_kernel_profiler_are_counted_for_the_reader():
    def warnings(*ends_us):
        begun = {"kind": "slowed", "engine": 0, "from_us": STEP_US - 1}
        notices = [begun | {"until_us": end_us} for end_us in ends_us]
        return provenance.warnings(build([*events([ONE_TOKEN] * 4), *notices]).header)

    assert warnings() == []
    assert "slowed 3 steps" in warnings(None)[0]
    assert "slowed 1 step," in warnings(None, STEP_US + 1)[0]


@pytest.mark.parametrize(
    ("message", "damage"),
    [
        ("parent does not come before", {"stacks": [[0, "f", "a.py", 1]]}),
        ("stacks that are missing", {"threads": {"t": [[5, 0, 1]]}}),
        ("duration_ms is negative", {"threads": {"t": [[0, 0, -1]]}}),
        ("stacks.function has empty", {"stacks": [[None, None, "a.py", 1]]}),
    ],
)
def test_damaged_samples_are_refused(message, damage):
    with pytest.raises(InputError, match=message):
        reread(build([*events([ONE_TOKEN]), sampled([(["f"], 1)]) | damage]))


def test_a_run_that_was_not_profiled_says_how_to_profile():
    whole = trace_of([ONE_TOKEN])
    four = {name: whole.tables[name] for name in ("requests", "steps", "rounds", "tokens")}
    trace = Trace(whole.header, four)
    assert reread(trace).tables == whole.tables
    assert all(
        "specviz record --" in f(trace).layout.meta["missing"] for f in profilers.FIGURES.values()
    )
    with pytest.raises(InputError, match="record --profile"):
        speedscope_json(trace)


def test_a_functions_name_stays_text_in_a_figure():
    figure = profilers.flame_graph(run([(["<a href=x>"], 5)]))
    assert "<a " not in "".join(text for bar in figure.data for text in (*bar.text, *bar.hovertext))


def test_the_profiled_examples_are_real_small_and_name_no_folder(examples):
    paths = [examples / f"profiled-{method}.specviz" for method in ("draft_model", "baseline")]
    drafted, baseline = map(specviz.load, paths)
    assert all(path.stat().st_size < 150_000 for path in paths)
    for trace in (drafted, baseline):
        assert_samples_follow_the_steps(trace, {"API server", "Engine core"})
        assert not any(folder in trace.header.model_dump_json() for folder in ("/tmp", "/home"))
    assert_operators_of_each_phase(drafted, {"prepare", "verify", "sample", "draft"})
    figures = [draw(drafted) for draw in profilers.FIGURES.values()]
    assert all(figure.data for figure in (*figures, profilers.stack_changes(drafted, baseline)))


def test_a_runs_prompts_can_be_sent_again_but_not_a_picture_in_them(examples):
    trace = specviz.load(examples / "eagle3-sampled.specviz")
    prompts, settings_, concurrency = workload_of(trace)
    assert [prompt.turns[0] for prompt in prompts] == list(trace.requests["prompt"])
    own = prompts[0].settings
    assert (own["temperature"], own["max_tokens"], concurrency) == (0.7, 64, 1)
    assert not settings_.raw
    script = list(events([ONE_TOKEN]))
    picture = {"role": "user", "content": [{"type": "image_url"}]}
    next(e for e in script if e["kind"] == "sent")["fields"]["messages"] = json.dumps([picture] * 2)
    (prompt,) = workload_of(build(script)).prompts
    assert "image_url" not in prompt.model_dump_json()
