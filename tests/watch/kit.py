"""A watcher as a user runs it, and a way to wait for what it says or saves."""

import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from specviz.engine.launch import free_port
from specviz.series import is_watch
from specviz.series.folder import read_series

PATIENCE_S = 180


def until(condition, about=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, about()
        time.sleep(0.05)
    return result


class Watching:
    def __init__(self, folder, arguments, **options):
        self.folder, self.port, self.lines = folder, free_port(), []
        command = [sys.executable, "-m", "specviz", "watch", *map(str, arguments)]
        command += ["-o", str(folder), "--listen", str(self.port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)

    def said(self, *words):
        return [line for line in self.lines if all(word in line for word in words)]

    def until(self, condition):
        def alive_and_so():
            assert self.process.poll() is None, self.lines
            return condition()

        return until(alive_and_so, lambda: self.lines)

    def says(self, *words):
        return self.until(lambda: self.said(*words))[0]

    def moments(self):
        return read_series(self.folder).windows["at_s"].nunique() if is_watch(self.folder) else 0

    def saves(self, count):
        wanted = self.moments() + count
        self.until(lambda: self.moments() >= wanted)

    def page(self):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as answer:
            return answer.read().decode()

    def samples(self, name):
        families = text_string_to_metric_families(self.page())
        return [one for family in families for one in family.samples if one.name == name]

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        code = self.process.wait()
        self._reader.join()
        return code


@contextmanager
def watching(folder, *arguments, **options):
    watcher = Watching(folder, arguments, **options)
    try:
        yield watcher
    finally:
        watcher.stop(signal.SIGKILL)
    assert not watcher.said("Traceback")
