"""SmolLM2-135M in plain float32 torch, exposing every state that a drafter reads."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from lab.layers import (
    HEAD_DIM,
    HIDDEN,
    KV_HEADS,
    VOCAB,
    Attention,
    DecoderLayer,
    KeyValues,
    Weights,
    rms_norm,
    split_heads,
)
from lab.recipe import TARGET

LAYERS = 30
INNER = 1536
BOS_TOKEN = 1
EOS_TOKEN = 2
AUX_LAYERS = (8, 20, 29)  # the residual stream after this many layers
SHARED_KV_LAYERS = (28, 29)
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")

_WIDTHS = [len(AUX_LAYERS) * HIDDEN, HIDDEN, len(SHARED_KV_LAYERS) * 2 * KV_HEADS * HEAD_DIM]
STATE_WIDTH = sum(_WIDTHS)


@dataclass(frozen=True)
class Context:
    """Tokens [batch, T + 1] and the target's states [batch, T, STATE_WIDTH].

    The newest token has no state: the target has emitted it but not yet read it.
    """

    tokens: Tensor
    states: Tensor

    @property
    def positions(self) -> Tensor:
        return torch.arange(self.states.shape[1])

    @property
    def aux(self) -> Tensor:
        return torch.split(self.states, _WIDTHS, dim=-1)[0]

    @property
    def last(self) -> Tensor:
        """The last layer's output, before the final norm."""
        return torch.split(self.states, _WIDTHS, dim=-1)[1]

    @property
    def shared_kv(self) -> list[KeyValues]:
        layers = torch.split(self.states, _WIDTHS, dim=-1)[2].chunk(len(SHARED_KV_LAYERS), dim=-1)
        return [KeyValues(*split_heads(layer).chunk(2, dim=-2)) for layer in layers]


@cache
def snapshot() -> Path:
    names = ["model.safetensors", "config.json", "generation_config.json", *TOKENIZER_FILES]
    files = [Path(hf_hub_download(TARGET, name)) for name in names]
    return files[0].parent


def published_weights() -> Weights:
    weights: Weights = load_file(snapshot() / "model.safetensors")
    return weights


def empty_cache(batch: int, length: int) -> Tensor:
    return torch.empty(LAYERS, 2, batch, KV_HEADS, length, HEAD_DIM)


class SmolLM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCAB, HIDDEN)
        self.layers = nn.ModuleList(DecoderLayer(Attention(), INNER) for _ in range(LAYERS))
        self.norm = rms_norm(HIDDEN)

    def forward(self, tokens: Tensor, cache: Tensor, start: int) -> Tensor:
        """Read tokens [batch, count] that begin at position `start`; return their states."""
        hidden = self.embed_tokens(tokens)
        aux, shared = [], []
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, DecoderLayer)
            hidden, fresh = _run_layer(layer, hidden, cache[index], start)
            if index + 1 in AUX_LAYERS:
                aux.append(hidden)
            if index in SHARED_KV_LAYERS:
                shared += [fresh.keys.flatten(2), fresh.values.flatten(2)]
        return torch.cat([*aux, hidden, *shared], dim=-1)

    def logits(self, states: Tensor) -> Tensor:
        last = torch.split(states, _WIDTHS, dim=-1)[1]
        return F.linear(self.norm(last), self.embed_tokens.weight)


def _run_layer(
    layer: DecoderLayer, hidden: Tensor, cache: Tensor, start: int
) -> tuple[Tensor, KeyValues]:
    count = hidden.shape[1]
    end = start + count
    positions = torch.arange(start, end)
    normed = layer.input_layernorm(hidden)
    fresh = layer.self_attn.key_values(normed, positions)
    cache[0, :, :, start:end] = fresh.keys.transpose(1, 2)
    cache[1, :, :, start:end] = fresh.values.transpose(1, 2)
    queries = torch.unflatten(layer.self_attn.queries(normed, positions), 2, (KV_HEADS, -1))
    # A group's heads become extra query rows, so the cache is read once and never copied.
    rows = queries.transpose(1, 2).flatten(2, 3)
    visible = torch.arange(end) <= positions.repeat_interleave(queries.shape[3])[:, None]
    mixed = F.scaled_dot_product_attention(
        rows, cache[0, :, :, :end], cache[1, :, :, :end], visible, scale=1.0
    )
    attended = torch.unflatten(mixed, 2, (count, -1)).transpose(1, 2).flatten(2)
    return layer.finish(hidden, attended), fresh


def load_target() -> SmolLM:
    with torch.device("meta"):
        target = SmolLM()
    weights = {name.removeprefix("model."): w.float() for name, w in published_weights().items()}
    target.load_state_dict(weights, assign=True)
    return target.requires_grad_(False)
