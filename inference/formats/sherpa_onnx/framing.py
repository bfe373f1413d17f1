"""The part of an exported graph that frames a sentence as the model learnt it.

Each way into sherpa-onnx frames it differently. Version 1.13.4 omits the pad after the start mark.
From a lexicon, version 2 gives neither marks nor pads, and puts a space before each comma.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from data.text.symbols import END, PAD, START
from inference.formats.piper.id_translator import IdTranslator

PUNCTUATION = ",.?!;:"


class Framing(nn.Module):
    """Followed by the model's `translator`, if it needs one. `ids` are those of `tokens.txt`."""

    punctuation_ids: Tensor

    def __init__(self, ids: Mapping[str, int], translator: IdTranslator | None) -> None:
        super().__init__()
        self.ids = dict(ids)
        self.translator = translator
        self._space = ids.get(" ", PAD)
        marks = [ids.get(mark, PAD) for mark in PUNCTUATION]
        self.register_buffer("punctuation_ids", torch.tensor(marks))

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`(1, ids)` in any framing to `(1, tokens)`. Both come with their `(1,)` length."""
        given = ids[0, : lengths[0]]
        space = torch.tensor([self._space])
        # Spaces on both sides spare the steps below any special case.
        symbols = torch.cat([space, given[given > END], space])

        is_mark = (symbols[:, None] == self.punctuation_ids).any(1)
        is_before_mark = (symbols == space) & is_mark.roll(-1, 0)
        is_after_space = is_before_mark.roll(1, 0)
        symbols = torch.where(is_before_mark, symbols.roll(-1, 0), symbols)
        symbols = torch.where(is_after_space, space, symbols)

        symbols = torch.cat([space, symbols])
        is_first_space = (symbols == space) & (symbols.roll(1, 0) != space)
        symbols = symbols[(symbols != space) | is_first_space][:-1]

        padded = torch.stack([symbols, torch.full_like(symbols, PAD)], 1).flatten()
        framed = torch.cat([torch.tensor([START, PAD]), padded, torch.tensor([END])])[None]
        framed_lengths = torch.ones_like(framed).sum(1)
        if self.translator is None:
            return framed, framed_lengths
        tokens: tuple[Tensor, Tensor] = self.translator(framed, framed_lengths)
        return tokens
