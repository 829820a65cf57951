import io
import json
import re
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import specviz
from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.diagnosis import diagnose
from specviz.errors import InputError
from specviz.export import registry
from specviz.export.excerpt import excerpt
from specviz.export.options import Options
from specviz.export.redact import redact
from specviz.export.subject import Subject
from specviz.importers.imported import Imported, Notice, Tally, Workload
from specviz.importers.results.table import results_frame
from specviz.metrics.summary import summarise
from specviz.trace.file import parse_trace, to_bytes
from specviz.trace.header import Header, Profiling
from specviz.trace.model import Trace
from tests.export.made import example, exported, scenes_of, stock
from tests.trace.scripted import trace_of

SECRET = "zebra"
SECRET_ID = 987_654


def reopened(data):
    return parse_trace(io.BytesIO(data), "exported")


def unpacked(data):
    """Everything in the file, as text. Parquet is compressed, so its bytes would prove nothing."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    tables = {
        name: pq.read_table(io.BytesIO(archive.read(name))).to_pydict()
        for name in archive.namelist()
        if name != "header.json"
    }
    return archive.read("header.json").decode() + repr(tables), tables


@pytest.fixture(scope="module")
def private():
    """A real trace, with a secret wherever a user's text can be."""
    trace = excerpt(example("eagle3-sampled"), [0, 1, 2])
    requests = trace.tables["requests"]
    for place, field in enumerate(requests.schema):
        if field.type == pa.string() and field.name != "level":
            values = [f"{SECRET} {field.name} {row}" for row in range(len(requests))]
            requests = requests.set_column(place, field, pa.array(values))
    sampling = {"stop": [SECRET], "system": SECRET, "schema": {SECRET: 1}, "top_p": 0.5}
    sampling |= {"stop_token_ids": [SECRET_ID], "logit_bias": {str(SECRET_ID): 1}}
    labels = dict.fromkeys(["command", "prompt_set", "variant", "purpose", "new"], SECRET)
    resolved = {"environment": {"VLLM_A": SECRET, "VLLM_B": "1"}, "default_sampling": sampling}
    header = Header.model_validate(trace.header.model_dump() | {
        "name": SECRET, "problems": [SECRET], "new": SECRET, "model": f"/home/{SECRET}/target",
        "draft_model": f"~{SECRET}/drafter", "asked": labels | {"sampling": sampling},
        "resolved": trace.header.resolved | resolved | {"new": SECRET, "eos_token_id": SECRET_ID},
        "profiling": Profiling(rate_hz=100, notes=[SECRET]),
    })  # fmt: skip
    return Trace(header, trace.tables | {"requests": requests})


def test_the_unpacked_file_holds_no_text_and_no_token_id(private):
    before, _ = unpacked(to_bytes(private))
    after, tables = unpacked(exported("specviz", private, redact=True))
    words = {data.decode().strip() for data in private.token_bytes.values() if data.isascii()}
    removed = {SECRET, str(SECRET_ID), "vowels", "Python"}
    assert {"vowels", "Python"} <= words
    assert all(word in before and word not in after for word in removed)
    assert set(tables["tokens.parquet"]["bytes"]) == {"•••".encode()}
    columns = [table[name] for table in tables.values() for name in table if "token_id" in name]
    left = set(map(int, re.findall(r"\d+", json.dumps(columns))))
    assert left
    assert not left & private.token_bytes.keys()


def test_the_stand_in_ids_depend_on_counts_alone_and_still_join_up():
    def redacted(shift):
        script = [([], 0, 1), ([2, 3, 4], 1, 5), ([2, 2], 2, 2)]
        shifted = [([t + shift for t in drafts], kept, own + shift) for drafts, kept, own in script]
        return exported("jsonl", trace_of(shifted, delivered=5), redact=True)

    assert redacted(0) == redacted(3)
    line = json.loads(redacted(0))
    assert [t for r in line["rounds"] for t in r["emitted_token_ids"]] == line["output_token_ids"]
    assert all(
        r["draft_token_ids"][: r["accepted"]] == r["emitted_token_ids"][: r["accepted"]]
        for r in line["rounds"]
    )


def test_redaction_raises_no_alarm_of_its_own():
    trace = example("1.7b-draft_model")
    plain, blank = ({(f.rule, f.severity) for f in diagnose([t])} for t in (trace, redact(trace)))
    assert blank == plain


def test_every_count_and_time_survives():
    trace = example("eagle3-sampled")
    redacted = reopened(exported("specviz", trace, redact=True))
    ours, theirs = summarise(redacted), summarise(trace)
    ignored = dict.fromkeys(["draft_model", "notes"])
    assert ours | ignored == theirs | ignored
    assert redacted.tables["steps"].equals(trace.tables["steps"])
    for name in ("requests", "rounds"):
        for field in trace.tables[name].schema:
            if pa.types.is_primitive(field.type):
                assert redacted.tables[name][field.name].equals(trace.tables[name][field.name])


def test_a_new_column_or_table_is_dropped_unless_it_is_listed(private):
    rounds = private.tables["rounds"]
    tables = {
        "rounds": rounds.append_column("new", pa.array([SECRET] * len(rounds))),
        "another": pa.table({"text": [SECRET]}),
    }
    redacted = redact(Trace(private.header, private.tables | tables))
    assert redacted.tables["rounds"]["new"].null_count == len(rounds)
    assert not len(redacted.tables["another"])


@pytest.mark.parametrize("format_", ["html", "svg", "csv", "jsonl", "markdown", "perfetto"])
def test_no_format_lets_text_through(private, format_):
    def searched(**options):
        data = exported(format_, private, **options)
        return data.decode() + (repr(scenes_of(data)) if format_ == "html" else "")

    plain, redacted = searched(), searched(redact=True)
    assert any(word in plain for word in (SECRET, "vowels"))
    assert not any(word in redacted for word in (SECRET, "vowels"))


@pytest.mark.parametrize("format_", ["csv", "markdown"])
def test_tables_and_imported_runs_are_redacted_too(format_):
    row = {"target": f"/{SECRET}/m", "method": "eagle3", "num_speculative_tokens": 3}
    table = results_frame([row | {"speedup": 1.5, "dataset": SECRET, "command": SECRET}])
    run = Imported(
        "log", SECRET, model=f"/{SECRET}/m", method="eagle3", num_speculative_tokens=3,
        tally=Tally(200, 600, 300), speculative_config={"model": SECRET}, notes=(SECRET,),
        workload=Workload(dataset=SECRET, outputs=(SECRET,)), notices=(Notice("error", 1, SECRET),),
    )  # fmt: skip
    for content, figure in ((table, b"1.5"), ([run], b"2.5")):
        assert SECRET.encode() in exported(format_, content)
        redacted = exported(format_, content, redact=True)
        assert SECRET.encode() not in redacted
        assert figure in redacted


def test_redacted_runs_compare_in_speed_and_claim_nothing_about_their_output():
    runs = [example("1.7b-baseline"), example("1.7b-draft_model")]
    redacted = [reopened(to_bytes(redact(trace))) for trace in runs]
    plain, blank = (comparison_of(traces).entries[1] for traces in (runs, redacted))
    assert (plain.check.status, blank.check.status) == ("identical", "unchecked")
    assert blank.speedup.value == plain.speedup.value
    drawn = registry.drawable(Subject.of(redacted, Options()))
    assert {"tokens", "race", "speedup", "kept-by-prompt", "phases"} <= drawn.keys()


def test_an_excerpt_keeps_its_requests_whole_and_nothing_of_the_others():
    trace = example("1.7b-draft_model")
    part = reopened(exported("specviz", trace, requests=[5, 2]))
    assert (part.header.excerpt.model_dump(), part.header.server_counters) == (
        {"requests": [2, 5], "of": 8},
        None,
    )

    def lines(source):
        found = [json.loads(line) for line in exported("jsonl", source).splitlines()]
        return [(one["prompt"], [r | {"step": 0} for r in one["rounds"]]) for one in found]

    assert lines(part) == [lines(trace)[2], lines(trace)[5]]
    kept = trace.rounds[trace.rounds.request.isin([2, 5]) & ~trace.rounds.overrun]
    assert specviz.summary(part)["accepted"] == kept.accepted.sum()
    assert len(part.steps) == part.rounds.step.nunique()
    assert b" vowels" in trace.token_bytes.values()
    assert b" vowels" not in part.token_bytes.values()
    assert {t for ids in part.rounds.draft_token_ids for t in ids} <= part.token_bytes.keys()


def test_an_excerpt_does_not_pass_off_the_whole_runs_counters_as_its_own():
    trace = stock(with_rounds=False)
    assert summarise(trace)["rounds"]
    assert summarise(excerpt(trace, [1]))["rounds"] is None
    for requests in ([], [8], [-1]):
        with pytest.raises(InputError, match="It has 8"):
            excerpt(trace, requests)
