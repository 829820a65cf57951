"""Turns what was read from logs and benchmarks into runs. Whatever is assumed is said."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key
from itertools import islice, pairwise

from specviz.importers.imported import Imported
from specviz.runs import snapshots
from specviz.runs.building import run_of_import
from specviz.runs.imported_figures import looks_like_baseline, why_untimed
from specviz.runs.inputs import Input
from specviz.runs.labels import Labels, label_import
from specviz.runs.run import Run

_COLD_START = 20


@dataclass(frozen=True, eq=False)
class _Part:
    """One run as its input gave it, with the labels that are still to be applied."""

    imported: Imported
    inputs: tuple[str, ...]
    labels: Labels


def imported_runs(
    inputs: Sequence[Input], names: Mapping[str, str], defaults: Labels
) -> tuple[list[Run], list[str]]:
    """Returns the runs in the inputs that are neither traces nor tables, and notes on them."""
    parts = _subtracted([part for given in inputs for part in _parts_of(given)])
    labelled = [label_import(part.imported, part.labels, defaults) for part in parts]
    servers = [run for run in labelled if _describes_a_server(run)]
    targets = {r.model for r in labelled if r.method == "baseline" or looks_like_baseline(r)}
    runs_in = Counter(part.inputs[-1] for part in parts)
    runs, notes = [], []
    for part, run in zip(parts, labelled, strict=True):
        name = " to ".join(names[key] for key in part.inputs)
        if runs_in[part.inputs[-1]] > 1:
            name += f", line {run.line}"
        assumed = []
        if server := _server_of(run, servers):
            assumed.append(f"Its set-up is taken from {server.name}, the one server that fits.")
            run = _served_by(run, server)
        # A speculator's checkpoint can be served by its own name, with the target's tokenizer.
        tokenizer = run.resolved.get("tokenizer")
        if isinstance(tokenizer, str) and tokenizer in targets and run.model not in targets:
            assumed.append(f"Its model is taken to be {tokenizer}, whose tokenizer it used.")
            run = replace(run, model=tokenizer)
        runs.append(run_of_import(run, name, part.inputs, measured=part.imported))
        notes += [f"{name}: {text}" for text in (*_cautions(run), *assumed)]
    return runs, notes


def _parts_of(given: Input) -> Iterator[_Part]:
    runs = snapshots.within_one_file(given.content) if isinstance(given.content, list) else []
    for number, run in enumerate(runs):
        yield _Part(run, (given.key,), given.labels_of(number))


def _subtracted(parts: list[_Part]) -> list[_Part]:
    """Replaces the snapshots of one server process with what lies between each and the next."""
    by_process = defaultdict(list)
    for part in parts:
        by_process[snapshots.process_of(part.imported)].append(part)
    found = by_process.pop(None, [])
    for series in by_process.values():
        # A browser uploads after.prom before before.prom, so the counters give the order.
        series.sort(key=cmp_to_key(lambda a, b: -snapshots.is_earlier(a.imported, b.imported)))
        if len(series) == 1:
            found += series
        for before, after in pairwise(series):
            gained = snapshots.between([before.imported, after.imported])
            labels = {**before.labels, **after.labels}
            found.append(_Part(gained, before.inputs + after.inputs, labels))
    return sorted(found, key=lambda part: part.imported.line)


def _describes_a_server(run: Imported) -> bool:
    return run.kind in ("log", "config") and run.method not in (None, "baseline")


def _server_of(run: Imported, servers: Sequence[Imported]) -> Imported | None:
    """Counts say nothing of their server. Returns the log or config that fits, if only one does."""
    if run.method is not None or not run.tally.drafted:
        return None

    def fits(server: Imported) -> bool:
        n = (run.num_speculative_tokens, server.num_speculative_tokens)
        agree = all(a == b or None in (a, b) for a, b in ((run.model, server.model), n))
        return agree and run.served_by == server.served_by

    fitting = list(islice(filter(fits, servers), 2))
    return fitting[0] if len(fitting) == 1 else None


def _served_by(run: Imported, server: Imported) -> Imported:
    return replace(
        run,
        method=server.method,
        draft_model=server.draft_model,
        speculative_config=server.speculative_config,
        resolved=server.resolved | run.resolved,
    )


def _cautions(run: Imported) -> Iterator[str]:
    if looks_like_baseline(run):
        yield "It is taken for a baseline: it has no acceptance figures, and one token a chunk."
    if reason := why_untimed(run):
        yield f"Its speed is left out, because {reason}."
    slowest_ms, usual_ms = run.speed.ttft.p99_ms, run.speed.ttft.median_ms
    if slowest_ms and usual_ms and slowest_ms > _COLD_START * usual_ms:
        yield (
            f"Its P99 time to first token is {slowest_ms / usual_ms:,.0f} times the median. If a "
            "cold start is inside the timed run, throughput misleads; compare TPOT."
        )
