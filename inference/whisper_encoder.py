"""Whisper's encoder at the cost of a clip's own length.

Whisper pads every clip to 30 seconds, and was trained on nothing else. But the padding's states
hardly depend on the clip. So they are computed once, from silence, and each clip attends to their
keys and values in place of those of its own padding.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

_SILENCE = -0.6  # what Whisper's features make of padding, beside speech of an ordinary level
_MELS_PER_STATE = 2
_MELS_PER_SECOND = 100
_OWN_PADDING_SECONDS = 1  # the states just after the speech do depend on it
# Neighbouring states of the padding are alike, so one in every few stands for the rest.
_ENCODER_STRIDE = 4
_DECODER_STRIDE = 8


class _KeysAndValues(NamedTuple):
    """One layer's keys and values, both `(1, heads, states, channels)`."""

    keys: Tensor
    values: Tensor


class ClipEncoder:
    """`encoder` is the `WhisperEncoder` of transformers."""

    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder
        mel_frames = _MELS_PER_STATE * encoder.config.max_source_positions
        shape = 1, encoder.config.num_mel_bins, mel_frames
        silence = torch.full(shape, _SILENCE, device=encoder.device)
        self._silent_states, self._silent_layers = self._encode(silence, padding=None)

    def __call__(self, features: Sequence[Tensor], seconds: Sequence[float]) -> Tensor:
        """Encodes each clip's padded `(1, mels, frames)` as one `(clips, states, channels)`."""
        clip_states = []
        for clip_features, clip_seconds in zip(features, seconds, strict=True):
            half_seconds = math.ceil(2 * (clip_seconds + _OWN_PADDING_SECONDS))  # so shapes recur
            frames = half_seconds * _MELS_PER_SECOND // 2
            states, _ = self._encode(clip_features[:, :, :frames], self._silent_layers)
            clip_states.append(states[0])
        longest = max(map(len, clip_states))
        silent = self._silent_states[0]
        far_padding = silent[longest::_DECODER_STRIDE]
        padded = [[states, silent[len(states) : longest], far_padding] for states in clip_states]
        return torch.stack([torch.cat(parts) for parts in padded])

    def _encode(
        self, features: Tensor, padding: list[_KeysAndValues] | None
    ) -> tuple[Tensor, list[_KeysAndValues]]:
        """The states of the window's first frames. `padding` stands in for the later frames."""
        encoder = self._encoder
        states = F.gelu(encoder.conv2(F.gelu(encoder.conv1(features)))).mT
        length = states.shape[1]
        states = states + encoder.embed_positions.weight[:length]
        attended = []
        for number, layer in enumerate(encoder.layers):
            attention = layer.self_attn
            normalised = layer.self_attn_layer_norm(states)
            queries, keys, values = (
                rearrange(projection(normalised), "b t (h c) -> b h t c", h=attention.num_heads)
                for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            attended.append(_KeysAndValues(keys, values))
            if padding is None:
                mixed = F.scaled_dot_product_attention(queries, keys, values)
            else:
                mixed = _attend_with_padding(queries, attended[-1], padding[number])
            states = states + attention.out_proj(rearrange(mixed, "b h t c -> b t (h c)"))
            inner = layer.activation_fn(layer.fc1(layer.final_layer_norm(states)))
            states = states + layer.fc2(inner)
        return encoder.layer_norm(states), attended


def _attend_with_padding(queries: Tensor, clip: _KeysAndValues, silence: _KeysAndValues) -> Tensor:
    """Attends to a clip and to a sample of its padding, in which each key counts for several."""
    length = queries.shape[2]
    keys = torch.cat([clip.keys, silence.keys[:, :, length::_ENCODER_STRIDE]], dim=2)
    values = torch.cat([clip.values, silence.values[:, :, length::_ENCODER_STRIDE]], dim=2)
    log_counts = queries.new_zeros(1, keys.shape[2])
    log_counts[:, length:] = math.log(_ENCODER_STRIDE)
    return F.scaled_dot_product_attention(queries, keys, values, log_counts)
