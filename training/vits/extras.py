"""Caches a VITS's inputs beside its tokens: tones, languages, BERT features and styles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
from inference.conditioning.text_features import TextExtras, per_token_tensors
from inference.formats.style_bert_vits2.style_files import read_style_vectors
from training.vits.settings import VitsRunSettings
from training.vits.styles import mean_styles, means_by_speaker, style_labels
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard
from utils.private_paths import with_home
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn

Styles = dict[str, list[float]]  # a vector for each name


@dataclass(frozen=True)
class CachedExtras:
    """Gives a loader each clip's extras."""

    caches: Sequence[Mapping[Row, Entry]]
    style_shifts: Mapping[str, np.ndarray] = field(default_factory=dict)  # by speaker

    def __call__(self, clip: Clip) -> dict[str, Tensor]:
        extras: dict[str, Tensor] = {}
        for cache in self.caches:
            extras |= per_token_tensors(load_arrays(cache[clip.row]))
        if self.style_shifts:
            extras["style"] = extras["style"] + torch.from_numpy(
                self.style_shifts[clip.row.speaker]
            )
        return extras


def with_extras(run: Run[VitsRunSettings], corpus: Corpus) -> tuple[ModelCard, CachedExtras]:
    """The card of a VITS that is trained on `corpus`, and all that `model.inputs` asks for."""
    config = run.config
    inputs = config.model.inputs
    channels = dict(run.inherited.feature_channels) if run.inherited else {}
    inherited_styles = {}
    if run.inherited:
        inherited_styles = dict(zip(run.inherited.styles, run.inherited.style_vectors, strict=True))
    supplied = _supplied_styles(run, inherited_styles)

    caches = []
    text = TextExtras(inputs, corpus.symbols, config.text.languages, run.accelerator.device)
    with in_turn(run.accelerator.is_local_main_process), torch.random.fork_rng([]):
        for language, bert in text.berts.items():
            channels[f"bert_{language}"] = channels.get(f"bert_{language}") or bert.channels()
        if text.are_used:
            caches.append(_text_cache(corpus.clips, corpus, text))
        if inputs.style:
            caches.append(_style_cache(corpus.clips, corpus, inputs.style))

    styles = inherited_styles
    speaker_means: dict[str, np.ndarray] = {}
    shifts = {}
    if inputs.style:
        vectors = np.stack([load_arrays(caches[-1][clip.row])["style"] for clip in corpus.clips])
        channels["style"] = vectors.shape[1]
        for name, vector in supplied.items():
            if len(vector) != channels["style"]:
                raise UserError(
                    f"style_vectors: '{name}' in {config.style_vectors} has {len(vector)} numbers, "
                    f"and {inputs.style} gives {channels['style']}."
                )
        if config.styles_within_speakers and len(corpus.speakers) > 1:
            speaker_means = means_by_speaker(corpus.clips, vectors)
            shifts = {name: vectors.mean(0) - mean for name, mean in speaker_means.items()}
            vectors = vectors + np.stack([shifts[clip.row.speaker] for clip in corpus.clips])
        styles = _named_styles(corpus.clips, vectors, supplied, inherited_styles)
    card = corpus.card(
        config.model,
        styles=list(styles),
        style_vectors=list(styles.values()),
        feature_channels=channels,
        speaker_style_means=[mean.tolist() for mean in speaker_means.values()],
    )
    return card, CachedExtras(caches, shifts)


def _supplied_styles(run: Run[VitsRunSettings], inherited: Styles) -> Styles:
    """The styles in the file that the key `style_vectors` names."""
    path = run.config.style_vectors
    if path is None:
        return {}
    if run.checkpoint and not path.exists():
        logger.warning(f"{path} does not exist, so the checkpoint's styles stay.")
        return inherited
    supplied = {name: vector.tolist() for name, vector in read_style_vectors(path).items()}
    if not run.config.model.inputs.style:
        raise UserError(
            "style_vectors is set, but the model has no styles: set model.inputs.style."
        )
    return supplied


def _named_styles(
    clips: Sequence[Clip], vectors: np.ndarray, supplied: Styles, inherited: Styles
) -> Styles:
    """Supplied styles win over the corpus's means, and those over the inherited styles."""
    labels = style_labels(clips)
    styles = {name: mean.tolist() for name, mean in mean_styles(labels, vectors).items()} | supplied
    kept = {name: vector for name, vector in inherited.items() if name not in styles}
    styles |= kept
    counts = Counter(filter(None, labels))
    sources = {name: counted(count, "clip") for name, count in counts.items()}
    sources |= dict.fromkeys(kept, "the model's") | dict.fromkeys(supplied, "supplied")
    listed = (f"{name} ({sources.get(name, 'the mean')})" for name in styles)
    logger.info(f"{counted(len(styles), 'style')}: {some_of(listed, 12)}")
    return styles


def _text_cache(clips: Sequence[Clip], corpus: Corpus, text: TextExtras) -> dict[Row, Entry]:
    front_end = corpus.front_end
    berts = text.berts
    without = Counter(clip.language for clip in clips if clip.language not in berts)
    if berts and without:
        listed = (f"{counted(count, 'clip')} in {language}" for language, count in without.items())
        logger.warning(f"model.inputs.bert has no model for {some_of(listed)}; they get zeros.")

    def compute(clip: Clip) -> Features:
        sentences = front_end.sentences(clip.row.spoken, clip.language, by_word=bool(berts))
        return Features({}, text(sentences))

    settings = TextFeatures(front_end).depends_on | {"layout": corpus.symbols.layout}
    settings["bert"] = {language: _identity(bert.name) for language, bert in berts.items()}
    entries = cached(clips, "BERT features" if berts else "tones", settings, compute)
    for bert in berts.values():
        bert.unload()  # the entries keep `compute`, and training needs the memory
    return entries


def _style_cache(clips: Sequence[Clip], corpus: Corpus, name: str) -> dict[Row, Entry]:
    rate = corpus.config.audio.sample_rate
    encode = style_encoder(name)
    settings = AudioFeatures(rate, corpus.config.dataset_params).depends_on

    def compute(clip: Clip) -> Features:
        vector = encode(clip.audio(), rate).astype(np.float32)
        if not np.isfinite(vector).all():
            raise UserError(f"{name} finds no style in {clip.row.audio}. Leave that clip out.")
        return Features({}, {"style": vector})

    return cached(clips, "styles", settings | {"encoder": _identity(name)}, compute)


def _identity(model: str) -> list[object]:
    """A model's name and its files' times, since one on disk may be replaced under its name."""
    path = Path(with_home(model))
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [model, *(file.stat().st_mtime_ns for file in files if file.exists())]
