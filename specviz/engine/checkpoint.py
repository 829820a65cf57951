"""Reads a checkpoint's config and weight names from a folder or the hub, and never its weights."""

from __future__ import annotations

import json
import posixpath
import re
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_S = 3.0
_LARGEST_JSON_BYTES = 64 << 20
_INDEX = "model.safetensors.index.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TRUE = ("1", "true", "yes", "on")


class UnavailableError(Exception):
    """vLLM will not be able to load this checkpoint either."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


class UnreadableError(Exception):
    """It could not be read from here, which says nothing about whether vLLM can."""


class NoSuchFileError(UnreadableError):
    """The checkpoint was reached, and does not have the file."""


class Weights(NamedTuple):
    names: frozenset[str]
    complete: bool


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    subfolder: str = ""

    @property
    def offline(self) -> bool:
        return self._enabled("HF_HUB_OFFLINE") or self._enabled("TRANSFORMERS_OFFLINE")

    def config(self) -> dict[str, Any]:
        return self._json("config.json")

    def weights(self) -> Weights:
        """The index where there is one, since vLLM then loads no file outside it."""
        try:
            weight_map = self._json(_INDEX).get("weight_map")
        except NoSuchFileError:
            return self._weights_from_headers()
        if not isinstance(weight_map, dict):
            raise UnreadableError(f"{_INDEX} has no weight_map")
        return Weights(frozenset(weight_map), complete=True)

    def _weights_from_headers(self) -> Weights:
        folder = self._folder()
        # The hub is not listed, so a second file beside model.safetensors would go unseen.
        files = ["model.safetensors"]
        if folder:
            files = [path.name for path in (folder / self.subfolder).glob("*.safetensors")]
        if not files:
            raise UnreadableError("it has no safetensors file")
        names = frozenset(name for file in files for name in self._header(file))
        return Weights(names - {"__metadata__"}, complete=folder is not None)

    def _json(self, file: str) -> dict[str, Any]:
        return _parse(self._read(file, _LARGEST_JSON_BYTES), file)

    def _header(self, file: str) -> dict[str, Any]:
        size = int.from_bytes(self._read(file, 8), "little")
        if size > _LARGEST_JSON_BYTES:
            raise UnreadableError(f"{file} is not a safetensors file")
        return _parse(self._read(file, 8 + size)[8:], file)

    def _read(self, file: str, limit: int) -> bytes:
        folder, file = self._folder(), posixpath.join(self.subfolder, file)
        path = folder / file if folder else self._cached(file)
        if path is None:
            return self._fetch(file, limit)
        try:
            with path.open("rb") as opened:
                return opened.read(limit)
        except FileNotFoundError:
            raise NoSuchFileError(f"it has no {file}") from None
        except OSError as error:
            raise UnreadableError(f"{file} cannot be opened ({error.strerror})") from None

    def _folder(self) -> Path | None:
        """The checkpoint's folder, or None for a name on the hub."""
        path = Path(self.name)
        try:
            if path.is_dir():
                return path
            is_file = path.exists()
        except OSError as error:
            raise UnreadableError(f"the path cannot be opened ({error.strerror})") from None
        redirected = self._enabled("VLLM_USE_MODELSCOPE") or "VLLM_MODEL_REDIRECT_PATH" in self.env
        if is_file or redirected or ":" in self.name or self.name.endswith(".gguf"):
            raise UnreadableError("it is neither a folder nor a name on the Hugging Face hub")
        if not _HUB_NAME.fullmatch(self.name):
            raise UnavailableError(
                f"There is no folder {self.name}.",
                "Give the folder's full path (~ is not expanded), or a hub name: owner/model.",
            )
        return None

    def _enabled(self, variable: str) -> bool:
        return self.env.get(variable, "").lower() in _TRUE

    def _cached(self, file: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        home = self.env.get("HF_HOME")
        cache = self.env.get("HF_HUB_CACHE") or (Path(home).expanduser() / "hub" if home else None)
        try:
            found = try_to_load_from_cache(self.name, file, cache, self.revision)
        except (OSError, ValueError):
            return None
        if found is None or isinstance(found, str):
            return Path(found) if found else None
        raise NoSuchFileError(f"it has no {file}")

    def _fetch(self, file: str, limit: int) -> bytes:
        if self.offline:
            raise UnreadableError(f"{file} is not in the cache and the hub is set to offline")
        try:
            with closing(self._stream(file, limit)) as chunks:
                return _take(chunks, limit)
        except (UnavailableError, UnreadableError):
            raise
        except Exception as error:
            # The hub's HTTP library varies by release, and its messages can hold signed URLs.
            raise UnreadableError(f"the hub could not be asked ({type(error).__name__})") from None

    def _stream(self, file: str, limit: int) -> Generator[bytes, None, None]:
        # hf_hub_download retries for many seconds and cannot fetch part of a file.
        from huggingface_hub import get_session, hf_hub_url

        endpoint = self.env.get("HF_ENDPOINT", "").rstrip("/") or None
        url = hf_hub_url(self.name, file, revision=self.revision, endpoint=endpoint)
        headers = self._authorization()
        if file.endswith(".safetensors"):
            headers["Range"] = f"bytes=0-{limit - 1}"
        with get_session().stream(
            "GET", url, headers=headers, timeout=TIMEOUT_S, follow_redirects=True
        ) as response:
            if not response.is_success:
                raise self._refusal(file, response.status_code, response.headers)
            yield from response.iter_bytes()

    def _authorization(self) -> dict[str, str]:
        # build_hf_headers would make a telemetry request of its own.
        from huggingface_hub import get_token

        if self._enabled("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
            return {}
        token = self.env.get("HF_TOKEN") or get_token()
        return {"Authorization": f"Bearer {token.strip()}"} if token else {}

    def _refusal(self, file: str, status: int, headers: Mapping[str, str]) -> Exception:
        """Only the hub's own error headers can block a launch: a bare status may be a proxy's."""
        code = headers.get("X-Error-Code")
        log_in = "run `hf auth login` or set HF_TOKEN"
        if code == "GatedRepo":
            return UnavailableError(
                f"{self.name} is gated, and no token that has access was found.",
                f"Accept its terms at https://huggingface.co/{self.name}, then {log_in}.",
            )
        # To a caller with no token, the hub gives this answer for a name that it does not know.
        unknown = status == 401 and "username or password" in headers.get("X-Error-Message", "")
        if code == "RepoNotFound" or unknown:
            return UnavailableError(
                f"{self.name} is not a folder here, and the hub shows no model of that name.",
                f"Check the spelling. If the model is private, {log_in}.",
            )
        if code == "RevisionNotFound":
            return UnavailableError(
                f"{self.name} has no revision {self.revision or 'main'}.",
                "Name a branch, tag or commit that it has, or leave the revision out.",
            )
        if status == 404:
            return NoSuchFileError(f"the hub did not find its {file}")
        return UnreadableError(f"the hub answered with status {status}")


def _take(chunks: Iterator[bytes], limit: int) -> bytes:
    deadline, taken = time.monotonic() + TIMEOUT_S, bytearray()
    for chunk in chunks:
        taken += chunk
        if len(taken) >= limit:
            break
        if time.monotonic() > deadline:
            raise UnreadableError("the hub is too slow")
    return bytes(taken[:limit])


def _parse(data: bytes, file: str) -> dict[str, Any]:
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise UnreadableError(f"{file} does not hold a JSON object")
    return parsed
