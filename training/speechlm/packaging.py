"""A speech language model's folder, which plain transformers can load too."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from inference.speechlm.codecs import FittedCodec
from inference.speechlm.voice import SpeechLmVoice
from models.speechlm.adapting import merge_lora
from utils.errors import UserError
from utils.pretrained import Pretrained
from utils.run.packaging import Packaging
from utils.run.warm_start import Account


class SpeechLmPackaging(Packaging):
    """The weights have transformers' names and any LoRA merged in, beside tokenizer and codec.

    The network was built from the checkpoint or the pretrained model, so it has their weights.
    """

    def __init__(self, voice: SpeechLmVoice) -> None:
        super().__init__(voice.card, voice.model)
        self._voice = voice
        self._transformer = voice.model.transformer
        self._has_lora = hasattr(self._transformer, "peft_config")

    def weights(self) -> Mapping[str, Tensor]:
        plain = merge_lora(self._transformer) if self._has_lora else self._transformer
        repeats = dict(plain.named_parameters(remove_duplicate=False)).keys()
        tied = repeats - dict(plain.named_parameters()).keys()
        return {name: weight for name, weight in plain.state_dict().items() if name not in tied}

    def unpackaged(self) -> Mapping[str, Tensor]:
        """The unmerged weights. Merging rounds them, so it cannot be undone exactly."""
        return dict(self._transformer.named_parameters()) if self._has_lora else {}

    def write_files(self, folder: Path, weights: Mapping[str, Tensor], **notes: float) -> None:
        super().write_files(folder, weights, **notes)
        self._voice.vocabulary.tokenizer.save_pretrained(folder)
        if isinstance(self._voice.codec, FittedCodec):
            self._voice.codec.write(folder)

    @torch.no_grad()
    def resume(self, folder: Path, unpackaged: Mapping[str, Tensor]) -> None:
        parameters = self.unpackaged()
        if parameters.keys() != unpackaged.keys():
            raise UserError(f"The LoRA weights in {folder} do not fit the configured ones.")
        for name, parameter in parameters.items():
            parameter.copy_(unpackaged[name])

    def start_from(self, pretrained: Pretrained) -> Account:
        added = [] if pretrained.weights else [f"{len(self._voice.vocabulary.added):,} tokens"]
        fitted = ["its codec"] if pretrained.weights else []
        return {"Loaded": ["the language model", *fitted], "Grown by": added}
