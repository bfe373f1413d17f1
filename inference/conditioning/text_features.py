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

_ROWS = "rows"


class TextExtras:
    def __init__(
        self,
        inputs: InputSettings,
        table: SymbolTable,
        languages: Sequence[str],
        device: torch.device | str = "cpu",
    ) -> None:
        for language in inputs.bert.keys() - set(languages):
            raise UserError(
                f"model.inputs.bert: the text's languages are {some_of(languages)}, without "
                f"'{language}'.{suggestion(language, languages)}"
            )
        self.are_used = bool(inputs.tones or inputs.languages or inputs.bert)
        self._table, self._languages = table, languages
        by_name = {name: Bert(name, device) for name in inputs.bert.values()}
        self.berts = {language: by_name[name] for language, name in inputs.bert.items()}

    def __call__(self, sentences: Sequence[Sentence]) -> dict[str, np.ndarray]:
        """For sentences of one language, end to end. `spread` repeats the BERT's vectors."""
        laid_out = self._table.laid_out
        tones: list[int] = []
        languages: list[int] = []
        for sentence in sentences:
            phones, edge = sentence.phones, sentence.edge
            tones += laid_out([p.tone for p in phones], edge.tone, edge.tone, lambda _: 0)
            own = [phone.language for phone in phones]
            languages += laid_out(own, edge.language, edge.language, lambda _: 0)
        arrays = {"tones": np.array(tones), "languages": np.array(languages)}

        language = self._languages[sentences[0].edge.language]
        if language in self.berts:
            vectors: list[np.ndarray] = []
            rows: list[int] = []
            for sentence in sentences:
                states, places = self.berts[language](sentence.words)
                before = sum(map(len, vectors))
                rows += [before + row for row in laid_out(places, 0, len(states) - 1, lambda r: r)]
                vectors.append(states)
            arrays |= {f"bert_{language}": np.concatenate(vectors), _ROWS: np.array(rows)}
        return arrays


def spread(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """One clip's extras as the model takes them, without the batch's axis."""
    return {
        name: torch.from_numpy(array[arrays[_ROWS]] if name.startswith("bert_") else array)
        for name, array in arrays.items()
        if name != _ROWS
    }
