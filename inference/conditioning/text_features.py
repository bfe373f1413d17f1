"""Tones, languages and BERT features for each token, the same in training and in speaking."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from data.text.sentences import Sentence
from data.text.symbols import SymbolTable
from inference.conditioning.bert import Bert
from models.vits.settings import InputSettings
from utils.errors import UserError, some_of, suggestion

_ROWS = "rows"  # for each token, the row of the BERT features that it takes


class TextExtras:
    def __init__(
        self,
        inputs: InputSettings,
        table: SymbolTable,
        languages: Sequence[str],
        device: torch.device | str = "cpu",
    ) -> None:
        if unknown := [language for language in inputs.bert if language not in languages]:
            raise UserError(
                f"model.inputs.bert: the text's languages are {some_of(languages)}, without "
                f"'{unknown[0]}'.{suggestion(unknown[0], languages)}"
            )
        self.are_used = bool(inputs.tones or inputs.languages or inputs.bert)
        self._table = table
        self._languages = languages
        by_name = {name: Bert(name, device) for name in inputs.bert.values()}
        self.berts = {language: by_name[name] for language, name in inputs.bert.items()}

    def __call__(self, sentences: Sequence[Sentence]) -> dict[str, np.ndarray]:
        """The extras of sentences in one language, end to end. Each is `(tokens,)`.

        Only the BERT features are `(bert_tokens, channels)`, to keep caches small; see
        `per_token_tensors`.
        """
        laid_out = self._table.laid_out
        tones: list[int] = []
        languages: list[int] = []
        for sentence in sentences:
            edge = sentence.edge
            phone_tones = [phone.tone for phone in sentence.phones]
            tones += laid_out(phone_tones, edge.tone, edge.tone, lambda _: 0)
            phone_languages = [phone.language for phone in sentence.phones]
            languages += laid_out(phone_languages, edge.language, edge.language, lambda _: 0)
        arrays = {"tones": np.array(tones), "languages": np.array(languages)}

        language = self._languages[sentences[0].edge.language]
        if language in self.berts:
            features: list[np.ndarray] = []
            rows: list[int] = []
            for sentence in sentences:
                states, phone_rows = self.berts[language](sentence.words)
                token_rows = laid_out(phone_rows, 0, len(states) - 1, lambda row: row)
                offset = sum(map(len, features))
                rows += [offset + row for row in token_rows]
                features.append(states)
            arrays |= {f"bert_{language}": np.concatenate(features), _ROWS: np.array(rows)}
        return arrays


def per_token_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """One clip's extras as tensors, with the BERT features repeated to `(tokens, channels)`."""
    return {
        name: torch.from_numpy(array[arrays[_ROWS]] if name.startswith("bert_") else array)
        for name, array in arrays.items()
        if name != _ROWS
    }
