"""A BERT's reading of a sentence, and which of its tokens each phone belongs to."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import torch

from data.text.sentences import Word
from inference.frozen_models import from_pretrained, frozen_model
from utils.errors import UserError

KEY = "model.inputs.bert"
_LAYER_FROM_TOP = 3  # the last layers are specialised in guessing masked words
_MAX_TOKENS = 512


class Bert:
    """`name` is a hub id or a folder. The model is loaded when it is first needed."""

    def __init__(self, name: str, device: torch.device | str = "cpu") -> None:
        self.name = name
        self._device = device

    def channels(self) -> int:
        return int(from_pretrained("AutoConfig", self.name, KEY).hidden_size)

    def __call__(self, words: Sequence[Word]) -> tuple[np.ndarray, list[int]]:
        """`(bert_tokens, channels)`, with the start and end tokens, and each phone's row in it.

        A word's phones are spread evenly over its tokens, and the first ones take any left over.
        """
        ids, rows_of_words = self._tokenize([word.text for word in words])
        rows: list[int] = []
        for word, word_rows in zip(words, rows_of_words, strict=True):
            word_rows = word_rows or rows[-1:] or [0]  # the tokenizer may drop a word
            share, left_over = divmod(len(word.phones), len(word_rows))
            for place, row in enumerate(word_rows):
                rows += [row] * (share + 1 if place < left_over else share)
        return self._hidden_states(ids), rows

    def mean(self, text: str) -> np.ndarray:
        """`(channels,)`: the mean over a text's tokens."""
        return np.asarray(self._hidden_states(self._tokenize([text])[0]).mean(0))

    def _tokenize(self, words: Sequence[str]) -> tuple[list[int], list[list[int]]]:
        """The text's token ids, and each word's places among them, counted from 1."""
        tokenizer = self._tokenizer
        if tokenizer.is_fast:
            text = tokenizer("".join(words), add_special_tokens=False, return_offsets_mapping=True)
            ids = text["input_ids"]
            token_spans = text["offset_mapping"]
            word_lengths = list(map(len, words))
        else:  # it gives no offsets, so it is asked word by word, and lengths count tokens
            by_word = [tokenizer(word, add_special_tokens=False)["input_ids"] for word in words]
            ids = list(chain.from_iterable(by_word))
            token_spans = list(pairwise(range(len(ids) + 1)))
            word_lengths = list(map(len, by_word))

        def overlapping_rows(word_start: int, word_end: int) -> list[int]:
            spans = enumerate(token_spans, 1)
            return [
                row for row, (start, end) in spans if max(start, word_start) < min(end, word_end)
            ]

        word_spans = pairwise(accumulate(word_lengths, initial=0))
        return ids, [overlapping_rows(start, end) for start, end in word_spans]

    @torch.inference_mode()
    def _hidden_states(self, ids: list[int]) -> np.ndarray:
        """`(tokens + 2, channels)`. A text that is too long for the model is read in parts."""
        model, tokenizer = self._model, self._tokenizer
        size = min(_MAX_TOKENS, model.config.max_position_embeddings) - 2
        parts = []
        for start in range(0, max(1, len(ids)), size):
            framed = [tokenizer.cls_token_id, *ids[start : start + size], tokenizer.sep_token_id]
            output = model(torch.tensor([framed], device=self._device), output_hidden_states=True)
            parts.append(output.hidden_states[-_LAYER_FROM_TOP:][0][0])
        states = torch.cat([parts[0][:1], *(part[1:-1] for part in parts), parts[-1][-1:]])
        return states.float().cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        return frozen_model(self.name, KEY).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = from_pretrained("AutoTokenizer", self.name, KEY)
        if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
            raise UserError(f"{KEY}: {self.name} has no start and end tokens, as a BERT does.")
        return tokenizer
