"""A BERT's reading of a sentence, and which of its tokens each phone belongs to."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from data.text.sentences import Word
from inference.frozen_models import frozen_model, loading
from utils.errors import UserError

KEY = "model.inputs.bert"
_FROM_THE_TOP = 3  # the last layers are specialised in guessing masked words
_MOST_TOKENS = 512


class Bert:
    """`name` is a hub id or a folder. The model is loaded when it is first needed."""

    def __init__(self, name: str, device: torch.device | str = "cpu") -> None:
        self.name, self._device = name, device

    def channels(self) -> int:
        with loading(self.name, KEY) as transformers:
            return int(transformers.AutoConfig.from_pretrained(self.name).hidden_size)

    def __call__(self, words: Sequence[Word]) -> tuple[np.ndarray, list[int]]:
        """`(bert_tokens, channels)`, with the start and end tokens, and each phone's row in it.

        A word's phones are spread evenly over its tokens, and the first ones take any left over.
        """
        ids, rows_of_words = self._tokenize([word.text for word in words])
        rows: list[int] = []
        for word, own in zip(words, rows_of_words, strict=True):
            own = own or rows[-1:] or [0]  # the tokenizer dropped this word
            share, rest = divmod(len(word.phones), len(own))
            rows += [row for place, row in enumerate(own) for _ in range(share + (place < rest))]
        return self._states(ids), rows

    def mean(self, text: str) -> np.ndarray:
        """`(channels,)`: the mean over a text's tokens."""
        return np.asarray(self._states(self._tokenize([text])[0]).mean(0))

    def _tokenize(self, words: Sequence[str]) -> tuple[list[int], list[list[int]]]:
        """The text's token ids, and each word's places among them, counted from 1."""
        tokenizer = self._tokenizer
        if tokenizer.is_fast:
            text = tokenizer("".join(words), add_special_tokens=False, return_offsets_mapping=True)
            ids, spans = text["input_ids"], text["offset_mapping"]
            lengths = list(map(len, words))
        else:  # it gives no offsets, so it is asked word by word
            each = [tokenizer(word, add_special_tokens=False)["input_ids"] for word in words]
            ids, lengths = [token for own in each for token in own], list(map(len, each))
            spans = [(place, place + 1) for place in range(len(ids))]
        return ids, [
            [row for row, (a, b) in enumerate(spans, 1) if max(a, end - length) < min(b, end)]
            for length, end in zip(lengths, accumulate(lengths), strict=True)
        ]

    @torch.inference_mode()
    def _states(self, ids: list[int]) -> np.ndarray:
        """A text that is too long for the model is read in parts."""
        model, tokenizer = self._model, self._tokenizer
        size = min(_MOST_TOKENS, model.config.max_position_embeddings) - 2
        parts = []
        for start in range(0, max(1, len(ids)), size):
            framed = [tokenizer.cls_token_id, *ids[start : start + size], tokenizer.sep_token_id]
            layers = model(torch.tensor([framed], device=self._device), output_hidden_states=True)
            parts.append(layers.hidden_states[-_FROM_THE_TOP:][0][0])
        states = torch.cat([parts[0][:1], *(part[1:-1] for part in parts), parts[-1][-1:]])
        return states.float().cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        return frozen_model(self.name, KEY).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        with loading(self.name, KEY) as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
            raise UserError(f"{KEY}: {self.name} has no start and end tokens, as a BERT does.")
        return tokenizer
