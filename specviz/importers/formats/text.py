"""Turns a file's bytes, as people really save and paste them, into clean text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

import chardet

from specviz.errors import InputError

MIB = 1 << 20
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_KEY = 400
_FENCED = re.compile(r"\s*```[\w-]*[ \t]*\n")


def read_file(path: Path, max_bytes: int) -> bytes:
    with reading(path) as file:
        check_size(path.stat().st_size, str(path), max_bytes)
        # A pipe or a device states no size.
        return file.read() if path.is_file() else file.read(max_bytes + 1)


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give a file inside it.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def check_size(size: int, name: str, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{name} holds more than {max_bytes // MIB:,} MiB. Give a part of it.")


def encoding_of(data: bytes, name: str, among: tuple[str, ...] | None = None) -> str:
    """Return the encoding that chardet finds, or raise an InputError if it finds a binary file."""
    found = chardet.detect(
        # It would take colour codes, or DOS's mark at the end, for the sign of a binary file.
        data.replace(b"\x1b", b" ").replace(b"\x1a", b" "),
        max_bytes=len(data) + 1,
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,
        include_encodings=among,
        # These two give another meaning to plain ASCII such as "~{" and "+AGE-".
        exclude_encodings=("hz", "utf-7"),
        no_match_encoding="utf-8",
        compat_names=False,
    )
    if found["encoding"] is None:
        kind = found["mime_type"]
        raise InputError(f"{name} is not text ({kind}). Unpack it, or save it as text.")
    return found["encoding"]


def decode(data: bytes, name: str, notes: list[str] | None = None) -> str:
    """Return the text with `\\n` line ends, and no byte-order mark, colour code or code fence."""
    encoding = encoding_of(data, name)
    text = data.decode(encoding, "replace")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name} is not text: line {line} holds a zero byte. Save it as UTF-8.")
    if notes is not None and not encoding.startswith(("utf", "ascii")):
        notes.append(f"The file is not UTF-8. It was read as {encoding}; check its letters.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joined files carry a mark at the start of each part.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return _unfenced(_COLOUR_CODE.sub("", text).rstrip("\x1a"))


def quoted(value: object) -> str:
    """Quote a value from a file, cut short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def key_of(label: object) -> str:
    """Return a header or key without its letter case, spacing and punctuation."""
    return _key_of_text(str(label)[:_LONGEST_KEY])


# Every record of a file has the same few keys.
@lru_cache(maxsize=1024)
def _key_of_text(text: str) -> str:
    return re.sub(r"[\W_]+", "", folded(text))


def folded(text: str) -> str:
    """Return the text in lower case, with full-width characters and hard spaces as plain ones."""
    return unicodedata.normalize("NFKC", text).casefold()


def _unfenced(text: str) -> str:
    opening = _FENCED.match(text)
    if not opening or not text.rstrip().endswith("\n```") or text.count("```") != 2:
        return text
    # The fence's lines stay, empty, so that messages give the user's own line numbers.
    return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
