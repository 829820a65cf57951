"""Sampled stacks merged into the tree of a flame graph, and one run's tree against another's."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from specviz.analysis.profile import samples
from specviz.analysis.profile.samples import WHOLE, Cut, Thread
from specviz.analysis.profile.stack_phases import OUTSIDE, bare_name, frames_of, phases_of_stacks
from specviz.trace.model import Trace

MOST_BOXES = 8000
SEVERAL, _ONE_PHASE = "several", 0.95
_LOOPS = ("run_busy_loop", "worker_busy_loop")
_WRAPPER_FILES = ("torch/nn/modules/module.py", "torch/utils/_contextlib.py", "torch/_ops.py")
_HOOKS = ("hooked", "execute_model")


@dataclass(eq=False)
class Node:
    function: str
    file: str = ""
    # The phase of nearly all its time, or SEVERAL.
    phase: str = OUTSIDE
    total_ms: float = 0
    self_ms: float = 0
    line_ms: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    children: dict[tuple[str, str], Node] = field(default_factory=dict)

    def share(self, ms: float) -> float:
        return ms / self.total_ms

    @property
    def busiest_line(self) -> int | None:
        return max(self.line_ms, key=self.line_ms.__getitem__, default=None)


class FlameBox(NamedTuple):
    """A node as it is drawn.

    `parent` is an index into the list of boxes, and `twin` the same stack in the other run's tree.
    """

    node: Node
    parent: int | None
    depth: int
    start_ms: float
    twin: Node | None = None


def _is_wrapper(function: str, file: str) -> bool:
    return file in _WRAPPER_FILES or (file.startswith("specviz/") and bare_name(function) in _HOOKS)


def tree(trace: Trace, cut: Cut = WHOLE, all_frames: bool = False) -> Node:
    """Merge the cut's stacks into a tree of calls.

    Unless `all_frames`, a stack starts at vLLM's loop, and a wrapper's time is its caller's.
    """
    frames, phases = frames_of(trace), phases_of_stacks(trace).tolist()
    self_ms = samples.stack_ms(trace, cut).tolist()
    total_ms = self_ms.copy()
    starts = [not all_frames and bare_name(function) in _LOOPS for _, function, _, _ in frames]
    for row in reversed(range(len(frames))):
        if (parent := frames[row][0]) is not None and not starts[row]:
            total_ms[parent] += total_ms[row]
    root, nodes = Node("all", total_ms=sum(self_ms)), dict[int, Node]()
    phase_ms: dict[Node, Counter[str]] = defaultdict(Counter)
    for row, (parent, function, file, line) in enumerate(frames):
        if not total_ms[row]:
            continue
        node = root if parent is None or starts[row] else nodes[parent]
        if all_frames or not _is_wrapper(function, file):
            node = node.children.setdefault((function, file), Node(function, file, phases[row]))
            node.total_ms += total_ms[row]
            if line is not None:
                node.line_ms[line] += total_ms[row]
        node.self_ms += self_ms[row]
        nodes[row] = node
        phase_ms[node][phases[row]] += self_ms[row]
    for node in reversed(_descendants(root)):
        for child in node.children.values():
            phase_ms[node].update(phase_ms[child])
        for phase, ms in phase_ms[node].most_common(1):
            node.phase = phase if ms >= _ONE_PHASE * phase_ms[node].total() else SEVERAL
    return root


def _descendants(root: Node) -> list[Node]:
    """List the root and every node under it, parents before their children."""
    found = [root]
    for node in found:
        found += node.children.values()
    return found


def boxes(root: Node, other: Node | None = None, most: int = MOST_BOXES) -> list[FlameBox]:
    """Lay out the `most` widest nodes, row by row, with the widest callee first."""
    kept = set(sorted(_descendants(root), key=lambda node: -round(node.total_ms, 6))[:most])
    placed = [FlameBox(root, None, 0, 0, other)]
    for index, box in enumerate(placed):
        start_ms = box.start_ms
        for key, node in sorted(box.node.children.items(), key=lambda item: -item[1].total_ms):
            if node in kept:
                twin = box.twin.children.get(key) if box.twin else None
                placed.append(FlameBox(node, index, box.depth + 1, start_ms, twin))
                start_ms += node.total_ms
    return placed


def own_ms(root: Node) -> dict[tuple[str, str], float]:
    """For each function and file, the time outside the Python functions that it called."""
    times: dict[tuple[str, str], float] = defaultdict(float)
    for node in _descendants(root)[1:]:
        times[node.function, node.file] += node.self_ms
    return dict(sorted(times.items(), key=lambda item: -item[1]))


class OwnTimeChange(NamedTuple):
    function: str
    file: str
    ours: float
    theirs: float


class Diff(NamedTuple):
    """Two runs' trees. Each scale turns its tree's times into `unit`, so that lengths cancel."""

    ours: Node
    theirs: Node
    our_scale: float
    their_scale: float
    unit: str

    def changes(self) -> list[OwnTimeChange]:
        """List the functions whose own time differs, by how much, with those of one run only."""
        ours, theirs = own_ms(self.ours), own_ms(self.theirs)
        changed = []
        for key in ours | theirs:
            our_time = ours.get(key, 0) * self.our_scale
            their_time = theirs.get(key, 0) * self.their_scale
            if our_time != their_time:
                changed.append(OwnTimeChange(*key, our_time, their_time))
        return sorted(changed, key=lambda change: -abs(change.ours - change.theirs))


def _twin_thread(trace: Trace, other: Trace, thread: Thread) -> Thread | None:
    """Find the other run's thread that does the same job as `thread`.

    Its name may differ: steps run in the engine core on one device, and in workers on several.
    """
    theirs = samples.threads_of(other)
    if samples.runs_steps(trace, thread):
        stepping = [one for one in theirs if samples.runs_steps(other, one)]
        return thread if thread in stepping else next(iter(stepping), None)
    return thread if thread in theirs else None


def diff(trace: Trace, other: Trace, cut: Cut = WHOLE, all_frames: bool = False) -> Diff | None:
    """Compare a cut of one run with the whole of another.

    Returns None when the other has no such thread, or when either has no samples.
    """
    thread = _twin_thread(trace, other, cut.thread or samples.threads_of(trace)[0])
    if thread is None:
        return None
    sides = (trace, cut), (other, Cut(thread, cut.phase))
    amounts = [float(samples.output_tokens(*side) or 0) for side in sides]
    unit = "ms per output token"
    if not all(amounts):
        amounts = [sum(samples.phase_ms(*side).values()) / 100 for side in sides]
        unit = "% of the thread's time"
    if not all(amounts):
        return None
    ours, theirs = (tree(*side, all_frames) for side in sides)
    return Diff(ours, theirs, 1 / amounts[0], 1 / amounts[1], unit)
