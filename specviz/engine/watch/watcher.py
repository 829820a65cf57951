"""The watcher's loop: poll every server, save the window, judge it, and tell what has changed."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from specviz.engine.client import connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.watch.alarms import Alarm, Judge
from specviz.engine.watch.baseline import StepCosts
from specviz.engine.watch.exporter import Exporter
from specviz.engine.watch.keeper import Keeper
from specviz.engine.watch.server import FollowedServer, name_of
from specviz.errors import InputError, SpecvizError
from specviz.metrics.provenance import run_label
from specviz.series import folder as layout
from specviz.series import is_watch
from specviz.series.folder import Moment, WatchedServer, WatchState
from specviz.series.model import Event
from specviz.series.writing import FolderWriter

# After its own restart, the watcher reads this much back, to know the usual level.
_RECALLED_S = 86_400
_SHORTEST_PATIENCE_S = 2.0


@dataclass(frozen=True)
class Settings:
    interval_s: float = 10
    budget_bytes: int = 1 << 30
    keep_text: bool = True
    costs: StepCosts = field(default_factory=StepCosts)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The kernel frees the lock however the watcher dies."""
    used = folder.is_file() or any(folder.glob("[!.]*"))
    if used and not is_watch(folder):
        raise InputError(f"{folder} holds something other than a watch. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        held = FileLock(folder / ".lock").acquire(0)
    except Timeout:
        raise InputError(f"Another watcher writes to {folder}. Name another folder.") from None
    with held:
        yield


class Watcher:
    """`tell` gets a line for each change: a server found or lost, an alarm raised or ended."""

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        folder: Path,
        settings: Settings,
        tell: Callable[[str], None],
    ) -> None:
        self.exporter = Exporter()
        self.alarms: list[Alarm] = []
        self._endpoints = {name_of(endpoint.url): endpoint for endpoint in endpoints}
        self._folder, self._settings, self._tell = folder, settings, tell
        self._judge = Judge(folder)
        self._keepers: dict[str, asyncio.Task[None]] = {}
        # For each thing that is so now: the line that told of it, and the one for its end.
        self._standing: dict[object, tuple[str, str]] = {}

    async def run(self) -> None:
        """Watch until the task is cancelled."""
        with _claimed(self._folder):
            state = self._resume()
            writer = FolderWriter(self._folder, self._settings.budget_bytes)
            writer.save(state)
            async with contextlib.AsyncExitStack() as clients:
                servers = []
                for name, endpoint in self._endpoints.items():
                    client = await clients.enter_async_context(connect(endpoint))
                    facts = state.servers.setdefault(name, WatchedServer())
                    servers.append(FollowedServer(client, facts, self._settings.costs))
                try:
                    await self._follow(servers, state, writer)
                finally:
                    for keeper in self._keepers.values():
                        keeper.cancel()
                    await asyncio.gather(*self._keepers.values(), return_exceptions=True)
                    state.running = False
                    writer.close(state)
                    if unsaved := writer.waiting + writer.lost:
                        self._tell(f"{unsaved:,} windows were not saved. {writer.problem or ''}")

    def _resume(self) -> WatchState:
        state = WatchState(interval_s=self._settings.interval_s)
        if is_watch(self._folder):
            state.servers = layout.read_state(self._folder).servers
            since_s = time.time() - _RECALLED_S
            for name, server in state.servers.items():
                server.problem, server.watched = None, name in self._endpoints
            # A part at a time, since a fleet's day would not be small.
            for part in layout.read_parts(self._folder, list(self._endpoints), since_s):
                self._judge.history.add_earlier(part.windows)
                self._judge.events.extend(part.events)
        state.running = True
        return state

    async def _follow(
        self, servers: Sequence[FollowedServer], state: WatchState, writer: FolderWriter
    ) -> None:
        interval_s = self._settings.interval_s
        patience_s = max(0.8 * interval_s, _SHORTEST_PATIENCE_S)
        while True:
            began_s = time.monotonic()
            # A clock that is set back must not put windows out of order.
            at_s = state.updated_s = max(round(time.time(), 3), state.updated_s + 0.001)
            seen = await asyncio.gather(*(server.poll(at_s, patience_s) for server in servers))
            moment: Moment = {
                name: [row for one in seen for row in getattr(one, name)]
                for name in ("windows", "slices", "events")
            }
            await asyncio.to_thread(self._take, moment, state, writer)
            for server in servers:
                self._keep_text(server, writer)
            await asyncio.sleep(began_s + interval_s - time.monotonic())

    def _take(self, moment: Moment, state: WatchState, writer: FolderWriter) -> None:
        if any(moment.values()):
            first_s = min((row["at_s"] for row in moment["windows"]), default=state.updated_s)
            writer.add(first_s, moment, state)
        else:
            writer.save(state)
        self._judge.history.add(moment["windows"])
        self._judge.events.extend(moment["events"])
        groups = [[name for name in group if name in self._endpoints] for group in state.by_kind()]
        self.alarms = self._judge.alarms(groups)
        self.exporter.update(moment, state, self.alarms, writer.waiting)
        self._report(state, moment["events"], writer.problem)

    def _keep_text(self, server: FollowedServer, writer: FolderWriter) -> None:
        wanted = self._settings.keep_text and server.facts.shares_rounds
        running = server.name in self._keepers and not self._keepers[server.name].done()
        if wanted and not running and server.facts.problem is None:
            keeper = Keeper(server.client, server.name, self._folder, writer.trim)
            self._keepers[server.name] = asyncio.create_task(_until_it_fails(keeper))

    def _report(self, state: WatchState, events: Sequence[Event], disk: str | None) -> None:
        """Tell what has begun and what has ended since the last window."""
        standing: dict[object, tuple[str, str]] = {}
        for name in self._endpoints:
            facts = state.servers[name]
            line = facts.problem or f"Watching {name}: {self._about(facts)}"
            standing[name, facts.problem is None, facts.kind] = line, ""
        standing |= {alarm.key: (f"Alarm: {alarm.text}", alarm.ending) for alarm in self.alarms}
        if disk:
            waiting = f"{disk} Windows wait in memory until there is room."
            standing["disk"] = waiting, "The folder is being written again."
        for event in events:
            if event.kind == "restart":
                self._tell(f"{event.server} restarted.")
        endings = {ending for _, ending in self._standing.values()}
        for ending in sorted(endings - {"", *(ending for _, ending in standing.values())}):
            self._tell(ending)
        for key, (line, _) in standing.items():
            if key not in self._standing:
                self._tell(line)
        self._standing = standing

    def _about(self, facts: WatchedServer) -> str:
        kept = "counts from /metrics"
        if facts.probed:
            with_text = facts.shares_rounds and self._settings.keep_text
            kept = "counts, times and shared requests" if with_text else "counts and times"
        lacking = self._settings.costs.lacks(facts.model) or ""
        return f"{run_label(facts.header)}. Keeping {kept}. {lacking}".strip()


async def _until_it_fails(keeper: Keeper) -> None:
    """The next poll that the server answers starts another."""
    with contextlib.suppress(SpecvizError, OSError):
        await keeper.run()
