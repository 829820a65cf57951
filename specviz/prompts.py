"""What is sent to an engine: a prompt and the settings it is sampled with."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from specviz.errors import InputError, describe_invalid

Message = dict[str, Any]
MOST_CONTEXT_TOKENS = 2**21


class OwnSettings(BaseModel):
    """The fields of a logged request that are sent again. No other reaches a server."""

    model_config = ConfigDict(allow_inf_nan=False)

    max_tokens: int | None = Field(default=None, ge=1)
    min_tokens: int | None = Field(default=None, ge=0)
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=-1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    n: int = Field(default=1, ge=1, le=128)
    stop: str | list[str] | None = None
    ignore_eos: bool | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: dict[str, JsonValue] | None = None


class Prompt(BaseModel):
    """One conversation. Each turn is sent after the engine has answered the one before.

    The last four fields are for a request that was logged or recorded. `first_turn_as` has the
    role and the ids of a first turn that is not the user's, such as a tool's result. `settings`
    are laid over the run's sampling, and a None among them leaves that setting to the server.
    `token_ids` are sent in place of the text, with no chat template.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    turns: tuple[str, ...] = Field(min_length=1)
    history: tuple[Message, ...] = ()
    category: str | None = None
    id: str | None = None
    json_schema: dict[str, Any] | None = None
    tools: tuple[dict[str, Any], ...] = ()
    tool_choice: str | dict[str, Any] | None = None
    first_turn_as: dict[str, str] = {}
    settings: dict[str, Any] = {}
    token_ids: tuple[int, ...] = ()
    arrival_s: float | None = Field(default=None, allow_inf_nan=False)

    @field_validator("settings")
    @classmethod
    def _known_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        return OwnSettings.model_validate(given).model_dump(exclude_unset=True)

    def opening(self, system: str | None) -> list[Message]:
        """Return the messages of the first request. `system` is for a prompt that has none."""
        messages = [*self.history, {"role": "user", "content": self.turns[0]} | self.first_turn_as]
        if system and not any(message.get("role") == "system" for message in messages):
            messages.insert(0, {"role": "system", "content": system})
        return messages


def without_settings(prompts: Iterable[Prompt], names: Collection[str]) -> list[Prompt]:
    """Return the prompts without these settings of their own, so that the run's apply."""
    dropped = {*names, "chat_template_kwargs"} if "thinking" in names else set(names)
    result = []
    for prompt in prompts:
        kept = {name: value for name, value in prompt.settings.items() if name not in dropped}
        unchanged = len(kept) == len(prompt.settings)
        result.append(prompt if unchanged else prompt.model_copy(update={"settings": kept}))
    return result


class Traffic(BaseModel):
    """When prompts are sent, and how long they were made.

    By default each user sends a prompt as soon as the last is answered. With `logged_arrivals`
    they come at their own times, which a `request_rate` then stretches or compresses.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    request_rate: float | None = Field(default=None, gt=0)
    logged_arrivals: bool = False
    context_tokens: int | None = Field(default=None, ge=1, le=MOST_CONTEXT_TOKENS)

    @property
    def paced(self) -> bool:
        return self.logged_arrivals or self.request_rate is not None


class Sampling(BaseModel):
    """Request settings. None leaves a setting to the server and the model's own defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_tokens: int = Field(default=256, ge=1)
    temperature: float = Field(default=0.0, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    seed: int | None = None
    n: int = Field(default=1, ge=1)
    stop: tuple[str, ...] = ()
    ignore_eos: bool = False
    system: str | None = None
    thinking: bool | None = None
    raw: bool = False


def make_sampling(fields: dict[str, Any]) -> Sampling:
    try:
        return Sampling(**fields)
    except ValidationError as error:
        raise InputError(f"A sampling setting is wrong: {describe_invalid(error)}.") from None


def thinking_arguments(thinking: bool) -> dict[str, Any]:
    """Return the arguments of a chat template that turn thinking on or off."""
    # Qwen and Gemma templates read the first name, DeepSeek's and Kimi's the second, and
    # MiniMax-M3's the third. A template ignores those that it does not know.
    return {
        "enable_thinking": thinking,
        "thinking": thinking,
        "thinking_mode": "enabled" if thinking else "disabled",
    }
