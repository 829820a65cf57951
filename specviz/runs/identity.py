"""Decides which runs are copies of one another, which are repeats, and which are different."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from specviz.metrics import setup_diff
from specviz.runs.baselines import is_workload
from specviz.runs.run import UNKNOWN_METHOD, Run

_FILE_ENDING = re.compile(r"\.(jsonl?|csv|tsv|txt|parquet|ya?ml)(\.gz)?$")
# Two repeats of a benchmark may differ in these.
_VARIES_BY_CHANCE = ("source", "prompt length")


def without_copies(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Leaves out a trace or an import that another input holds too, and says so."""
    by_id: dict[str, list[Run]] = defaultdict(list)
    kept, notes = [], []
    for run in runs:
        namesakes = by_id[run.id]
        original = next((other for other in namesakes if _is_copy(run, other)), None)
        if original:
            notes.append(f"{run.name}: It is the same run as {original.name}, and counts once.")
            continue
        if namesakes:
            run = replace(run, id=f"{run.id}-{len(namesakes) + 1}")
        namesakes.append(run)
        kept.append(run)
    return kept, notes


def _is_copy(run: Run, other: Run) -> bool:
    if run.trace and other.trace:
        ours, theirs = run.trace, other.trace
        # The id holds the moment at which a recording began, if its header has that.
        if ours.header.created and run.setup == other.setup and run.finished == other.finished:
            return bool(ours.tables["requests"].equals(theirs.tables["requests"]))
        return ours is theirs
    if run.imported and other.imported:
        return replace(run.imported, name="") == replace(other.imported, name="")
    return False


def without_restated_rows(runs: Sequence[Run]) -> list[Run]:
    """Leaves out rows that another input holds, as when a sweep is given with its own table."""

    def facts(run: Run) -> tuple[object, ...]:
        return run.setting, run.configuration, run.repeat, run.output_tok_s or run.speedup

    holder: dict[tuple[object, ...], tuple[str, ...]] = {}
    for run in sorted(runs, key=lambda run: run.source == "table"):
        holder.setdefault(facts(run), run.inputs)
        if run.source != "table":
            # An exported table has no speed for a run that was left out of the speed figures.
            holder.setdefault((*facts(run)[:-1], None), run.inputs)
    return [run for run in runs if run.source != "table" or holder[facts(run)] == run.inputs]


def with_one_name_for_each_thing(runs: Sequence[Run]) -> list[Run]:
    """Gives one name to each target, kind of hardware and prompt set.

    Names are the same when they differ only in letter case or, for a prompt set, in a file's
    ending. Whole recordings go by their prompts instead.
    """
    recorded = _names_by_prompts(runs)
    datasets: dict[str, str] = {}
    spellings: dict[str, str] = {}
    renamed = {}
    # Whole recordings come first, so that the others take their names.
    for run in sorted(runs, key=lambda run: not (run.prompts_id and run.finished)):
        dataset = recorded.get(run, run.dataset)
        if run.dataset and dataset:
            usual = datasets.setdefault(_stem(run.dataset), dataset)
            if not (run.prompts_id and run.finished):
                dataset = usual
        target = spellings.setdefault(run.target.casefold(), run.target)
        hardware = run.hardware and spellings.setdefault(run.hardware.casefold(), run.hardware)
        if (target, dataset, hardware) != (run.target, run.dataset, run.hardware):
            names = {"target": target, "prompt set": dataset}
            setup = run.setup | {key: name for key, name in names.items() if name}
            workload = replace(run.workload, dataset=dataset)
            renamed[run] = replace(
                run, target=target, dataset=dataset, hardware=hardware, setup=setup,
                workload=workload,
            )  # fmt: skip
    return [renamed.get(run, run) for run in runs]


def named_like(others: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Return `others` without copies, under the names that `runs` have for the same things."""
    if not others:
        return []
    return with_one_name_for_each_thing([*runs, *without_copies(others)[0]])[len(runs) :]


def _stem(dataset: str) -> str:
    return _FILE_ENDING.sub("", dataset.casefold())


def _names_by_prompts(runs: Sequence[Run]) -> dict[Run, str]:
    """Recordings of the same prompts take the shortest of their names.

    Two names stay apart when the sampling differs too, since each then wants its own verdict.
    """
    shortest: dict[object, str] = {}
    names = {}
    for run in sorted(
        runs, key=lambda run: (not run.dataset, len(run.dataset or ""), run.dataset or "")
    ):
        if run.prompts_id:
            workload = frozenset(pair for pair in run.setup.items() if is_workload(pair[0]))
            keys = [(run.prompts_id, workload), (run.prompts_id, _stem(run.dataset or ""))]
            name = shortest.get(keys[0]) or shortest.get(keys[1]) or run.dataset
            if name:
                names[run] = name
                shortest |= dict.fromkeys(keys, name)
    return names


def told_apart(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Gives a variant to each run that would otherwise pass for a repeat of a different one.

    Runs are repeats when their method is known and all that they state of their set-up agrees,
    when they are rows of one table, or when the user gave them one variant.
    """
    groups = defaultdict(list)
    for run in runs:
        if run.finished:
            groups[run.setting, run.configuration].append(run)
    variants: dict[Run, str] = {}
    notes = []
    for group in groups.values():
        if len(group) == 1:
            continue
        if group[0].method == UNKNOWN_METHOD and not group[0].variant:
            variants |= _by_name(group)
            continue
        imports = [run for run in group if run.imported]
        if len({run.source for run in imports}) > 1 and not group[0].variant:
            # A server's log and its /metrics are two views of one run, and no repeats.
            variants |= {run: run.name for run in imports}
            group = [run for run in group if not run.imported]
        for source in dict.fromkeys(run.source for run in group):
            variants |= _by_setup([run for run in group if run.source == source])
        pooled = [run for run in group if run.imported and run.output_tok_s and run not in variants]
        if len({run.inputs for run in pooled}) > 1 and not group[0].variant:
            notes.append(
                f"{'; '.join(run.name for run in pooled)}: They state the same set-up, so they "
                "are taken for repeats. If they are not, give each a variant."
            )
    return [replace(r, variant=variants[r]) if r in variants else r for r in runs], notes


def _by_name(group: list[Run]) -> dict[Run, str]:
    """Of runs whose method is unknown, nothing says that they were served alike."""
    if all(run.trace for run in group):
        return _by_setup(group)
    if len({run.name for run in group}) == 1:
        return {}
    return {run: run.name for run in group}


def _by_setup(group: list[Run]) -> dict[Run, str]:
    """Names the settings in which runs differ. The commonest set-up keeps its own variant."""
    setups = [run.setup for run in group]
    if group[0].source != "trace":
        # What only some of them state, such as a log that lacks its start, is no difference.
        shared = set(setups[0]).intersection(*setups).difference(_VARIES_BY_CHANCE)
        setups = [{name: setup[name] for name in setup if name in shared} for setup in setups]
    telling = setup_diff.telling_differences(setups)
    if not telling:
        return {}
    labels = [
        ", ".join(f"{name}={values[place]}" for name, values in telling.items())
        for place in range(len(group))
    ]
    (usual, most), (_, second_most) = Counter(labels).most_common(2)
    return {
        run: ", ".join(filter(None, [run.variant, label]))
        for run, label in zip(group, labels, strict=True)
        if label != usual or most == second_most
    }
