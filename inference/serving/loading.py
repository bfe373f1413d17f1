"""Loads the MODEL arguments of serve.py."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import torch

from data.text.documents.document import text_document
from inference.any_voice import KINDS_WITH_VOCODER, build_voice, with_text_options
from inference.base_voice import BaseVoice
from inference.edits import with_vocoder_and_edits
from inference.formats.sources import read_model
from inference.listening.runs import WatchedRun, is_run_folder
from inference.serving.catalogue import Catalogue, model_names
from inference.serving.page.voices import Voices
from inference.speaking.delivery import Delivery
from inference.speaking.engines import TorchEngine, fastest_engine
from inference.speaking.narration import Engine, Narration
from inference.vocoder import VocoderSource
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import CARD
from utils.pretrained import Pretrained


class VoiceOptions(NamedTuple):
    vocoder: str | None = None
    edits: Sequence[Path] = ()
    dictionary: Path | None = None
    reading: int | None = None
    device: str = "cpu"

    def voice_of(self, stored: Pretrained, vocoder: VocoderSource) -> BaseVoice:
        voice = build_voice(stored, vocoder, self.device)
        return with_text_options(voice, self.dictionary, self.reading)

    def load_save(self, folder: Path) -> BaseVoice:
        """One of a run's saves, which may be later than the server's start."""
        stored = read_model(folder)
        vocoder = self.vocoder if stored.card.kind in KINDS_WITH_VOCODER else None
        (stored,), vocoder_source = with_vocoder_and_edits(
            [stored], vocoder, self.edits, are_all_models=False
        )
        return self.voice_of(stored, vocoder_source)


def load_voices(models: Sequence[str], options: VoiceOptions) -> Voices:
    """A run that has saved no model yet is only watched."""
    sources = dict(zip(model_names(models), models, strict=True))
    folders = {name: Path(source).expanduser() for name, source in sources.items()}
    runs = {name: WatchedRun(folder) for name, folder in folders.items() if is_run_folder(folder)}
    unsaved = [name for name, run in runs.items() if not (run.folder / "model" / CARD).exists()]
    for name in unsaved:
        logger.info(f"{sources.pop(name)} has saved no model yet. The page follows it meanwhile.")

    stored_models = [read_model(source) for source in sources.values()]
    needs_vocoder = any(stored.card.kind in KINDS_WITH_VOCODER for stored in stored_models)
    if options.vocoder and not (needs_vocoder or unsaved):
        raise click.UsageError("--vocoder has no use with VITS, which makes its own audio.")
    stored_models, vocoder = with_vocoder_and_edits(
        stored_models, options.vocoder, options.edits, are_all_models=not unsaved
    )
    catalogue = Catalogue()
    for name, stored in zip(sources, stored_models, strict=True):
        voice = options.voice_of(stored, vocoder)
        engine = fastest_engine(voice, works_ahead=False)
        _warm_up(voice, engine)
        catalogue.add(name, voice, engine)
    if not any(isinstance(served.engine, TorchEngine) for served in catalogue.voices):
        torch.set_num_threads(1)  # or its idle threads would spin on ONNX Runtime's cores
    return Voices(catalogue, runs, options.load_save)


def _warm_up(voice: BaseVoice, engine: Engine) -> None:
    """Loads the rules and the kernels that the first request would otherwise wait for."""
    if voice.kind == "speechlm":  # which may take long over any sentence
        return
    with suppress(UserError):  # a voice need not be able to say this
        narration = Narration(voice, text_document("1, 2, 3.", voice.card.text), Delivery())
        list(narration.sentence_audio(engine))
