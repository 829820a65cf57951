"""How large a trace may be. Each limit is checked before the work that it bounds."""

from __future__ import annotations

from typing import Any

from specviz.errors import InputError

MAX_FILE_BYTES = 4 << 30
MAX_HEADER_BYTES = 16 << 20
MAX_ENTRY_BYTES = 64 << 20
MAX_ROWS = 50_000_000
MAX_NESTING = 64
MAX_CHOICES = 16_384
MAX_UNPACKED_BYTES = 16 << 30
# A recording unpacks to about ten times its size, and one repeated for a benchmark to 100 times.
MAX_EXPANSION = 1000
ALWAYS_ALLOWED_BYTES = 256 << 20


def too_large(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} is too large: {cause}. If it is a real recording, record it in parts."
    )


class SizeBudget:
    """The memory that one file's tables may still take. A small file gets little."""

    def __init__(self, name: str, file_bytes: int) -> None:
        if file_bytes > MAX_FILE_BYTES:
            raise too_large(name, f"a trace may be {MAX_FILE_BYTES >> 30} GiB")
        self.name = name
        self._total = min(MAX_UNPACKED_BYTES, ALWAYS_ALLOWED_BYTES + MAX_EXPANSION * file_bytes)
        self._spent = 0

    def spend(self, size_bytes: int) -> None:
        self._spent += max(0, size_bytes)
        if self._spent > self._total:
            cause = f"a file of its size may unpack to {self._total >> 20:,} MiB"
            raise too_large(self.name, cause)


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            item
            for held in level
            if isinstance(held, dict | list)
            for item in (held.values() if isinstance(held, dict) else held)
        ]
        if not level:
            return
    raise ValueError(f"its JSON is nested more than {MAX_NESTING} deep")
