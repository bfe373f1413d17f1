"""Computes a corpus's extras once, keeps them in its cache, and names its styles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data.cache import Entry, Features, load_arrays
from data.clips import Clip, cached
from data.corpus import Corpus
from data.features import AudioFeatures, TextFeatures
from data.rows import Row
from inference.conditioning.style_encoders import style_encoder
from inference.conditioning.text_features import TextExtras, spread
from inference.formats.style_bert_vits2.style_files import read_style_vectors
from training.vits.settings import VitsRunSettings
from training.vits.styles import mean_styles, style_labels
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn

_KEY = {"extras": 1}  # a version, as a part of the caches' keys


@dataclass(frozen=True)
class CachedExtras:
    """Gives a loader each clip's extras."""

    caches: Sequence[Mapping[Row, Entry]]

    def __call__(self, clip: Clip) -> dict[str, Tensor]:
        entries = (cache[clip.row] for cache in self.caches)
        return {name: own for entry in entries for name, own in spread(load_arrays(entry)).items()}


def with_extras(run: Run[VitsRunSettings], corpus: Corpus) -> tuple[ModelCard, CachedExtras]:
    """The card of a VITS that is trained on `corpus`, and all that `model.inputs` asks for."""
    config, before, caches = run.config, run.inherited, []
    clips = corpus.train if corpus.val is corpus.train else corpus.train + corpus.val
    channels = dict(before.feature_channels) if before else {}
    styles = dict(zip(before.styles, before.style_vectors, strict=True)) if before else {}
    supplied = {}
    if config.style_vectors and run.checkpoint and not config.style_vectors.exists():
        logger.warning(f"{config.style_vectors} does not exist, so the checkpoint's styles stay.")
        supplied = {name: np.array(vector) for name, vector in styles.items()}
    elif config.style_vectors:
        supplied = read_style_vectors(config.style_vectors)
    inputs = config.model.inputs
    if supplied and not inputs.style:
        raise UserError(
            "style_vectors is set, but the model has no styles: set model.inputs.style."
        )

    text = TextExtras(inputs, corpus.symbols, config.text.languages, run.accelerator.device)
    with in_turn(run.accelerator.is_local_main_process), torch.random.fork_rng([]):
        for language, bert in text.berts.items():
            channels[f"bert_{language}"] = channels.get(f"bert_{language}") or bert.channels()
        if text.are_used:
            caches.append(_text_cache(clips, corpus, text))
        if inputs.style:
            caches.append(_style_cache(clips, corpus, inputs.style))
    if inputs.style:
        vectors = np.stack([load_arrays(caches[-1][clip.row])["style"] for clip in clips])
        channels["style"], labels = vectors.shape[1], style_labels(clips)
        for name in (name for name, own in supplied.items() if len(own) != channels["style"]):
            raise UserError(
                f"style_vectors: '{name}' in {config.style_vectors} has {len(supplied[name])} "
                f"numbers, and {inputs.style} gives {channels['style']}."
            )
        named = mean_styles(labels, vectors) | supplied
        kept = {name: vector for name, vector in styles.items() if name not in named}
        styles = {name: vector.tolist() for name, vector in named.items()} | kept
        sources = {name: counted(n, "clip") for name, n in Counter(filter(None, labels)).items()}
        sources |= dict.fromkeys(kept, "the model's") | dict.fromkeys(supplied, "supplied")
        listed = (f"{name} ({sources.get(name, 'the mean')})" for name in styles)
        logger.info(f"{counted(len(styles), 'style')}: {some_of(listed, 12)}")
    fields = {"styles": list(styles), "style_vectors": list(styles.values())}
    card = corpus.card("vits", config.model)
    return card.model_copy(update=fields | {"feature_channels": channels}), CachedExtras(caches)


def _text_cache(clips: Sequence[Clip], corpus: Corpus, text: TextExtras) -> dict[Row, Entry]:
    front_end, berts = corpus.front_end, text.berts
    if berts and (without := Counter(c.language for c in clips if c.language not in berts)):
        listed = (f"{counted(count, 'clip')} in {language}" for language, count in without.items())
        logger.warning(f"model.inputs.bert has no model for {some_of(listed)}; they get zeros.")

    def compute(clip: Clip) -> Features:
        sentences = front_end.sentences(clip.row.spoken, clip.language, by_word=bool(berts))
        return Features({}, text(sentences))

    settings = TextFeatures(front_end).depends_on | {"layout": corpus.symbols.layout, **_KEY}
    settings["bert"] = {language: _identity(bert.name) for language, bert in berts.items()}
    return cached(clips, "BERT features" if berts else "tones", settings, compute)


def _style_cache(clips: Sequence[Clip], corpus: Corpus, name: str) -> dict[Row, Entry]:
    rate, encode = corpus.config.audio.sample_rate, style_encoder(name)
    settings = AudioFeatures(rate, corpus.config.dataset_params).depends_on

    def compute(clip: Clip) -> Features:
        vector = encode(clip.audio(), rate).astype(np.float32)
        if not np.isfinite(vector).all():
            raise UserError(f"{name} finds no style in {clip.row.audio}. Leave that clip out.")
        return Features({}, {"style": vector})

    return cached(clips, "styles", settings | {"encoder": _identity(name), **_KEY}, compute)


def _identity(model: str) -> list[object]:
    """A model on disk may be replaced under its name."""
    path = Path(model).expanduser()
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [model, *(file.stat().st_mtime_ns for file in files if file.exists())]
