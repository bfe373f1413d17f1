"""The voice, the loaders and the clips of a speech language model's run."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from data.clips import Clip
from data.corpus import Recordings, commonest_language
from data.naming import DEFAULT_SPEAKER
from data.speakers import speaker_with_most_speech, speakers_of
from data.speechlm.token_batches import TokenDataset, TokenLoaders
from data.text.front_ends import FrontEnd
from inference.speechlm.networks import transformers_config
from inference.speechlm.voice import SpeechLmVoice
from models.speechlm.model import SpeechLm
from training.setup import Setup
from training.speechlm.log import TokenLog
from training.speechlm.model_parts import ModelParts
from training.speechlm.packaging import SpeechLmPackaging
from training.speechlm.settings import SpeechLmRunSettings
from training.speechlm.sources import Sources, identity
from training.speechlm.speech_rows import SpeechRows, text_of
from training.validation import ValidationScores, one_speaker_after_another
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.settings import SamplingSettings

_CAP_OVER_LONGEST = 1.5
_SLOW_QUANTILE = 0.9  # the very slowest clips are single words between long silences


@dataclass(kw_only=True)
class SpeechLmSetup(Setup[SpeechLm]):
    voice: SpeechLmVoice  # it speaks with `model`
    prompts: list[Clip]  # the model continues these at each save


def set_up(run: Run[SpeechLmRunSettings]) -> SpeechLmSetup:
    config = run.config
    accelerator = run.accelerator
    front_end = FrontEnd(config.text)
    with in_turn(accelerator.is_local_main_process):
        parts = ModelParts(run)
        transformer = transformers_config(parts.transformer)
        network = parts.network()
        rows = SpeechRows(config, parts.vocabulary, parts.codec, front_end, parts.max_tokens)
        sources = Sources(run, parts.vocabulary, rows, parts.max_tokens)
        materials = sources.read(front_end)
    train = [clip for material in materials for clip in material.train]
    val = [clip for material in materials for clip in material.val]
    transcribed = Recordings(
        config, [clip for clip in train if clip.sentences], [clip for clip in val if clip.sentences]
    )
    if config.scores and not transcribed.val:
        raise UserError("scoring and best_by need transcribed speech to validate on.")
    card = _card(run, transcribed, front_end).model_copy(update={"transformer": transformer})
    voice = SpeechLmVoice(network, card, parts.vocabulary, parts.codec)
    for phrase in config.phrases:
        try:
            voice.read(phrase)
        except UserError as error:
            raise UserError(f"phrases: {error.message}") from None

    parts.fit_codec(train)
    parts.embed_new_tokens(network)
    with in_turn(accelerator.is_local_main_process):
        if config.model.interleaved:
            sources.align(materials)
        pairs = [sources.tokenised(material, len(card.speakers) > 1) for material in materials]
    frame_rate = parts.codec.frame_rate
    dataset = partial(
        TokenDataset, frame_rate=frame_rate, first_speech_token=parts.vocabulary.added.start
    )
    train_set = dataset([source for source, _ in pairs if len(source.rows)])
    val_set = dataset([source for _, source in pairs if len(source.rows)])
    token_rate = frame_rate * parts.codec.codebooks
    clips = transcribed.val or val or transcribed.train or train
    fitting = [clip for clip in clips if clip.seconds * token_rate < parts.max_tokens]
    chosen = one_speaker_after_another(fitting)[: config.validation_samples]
    torch.manual_seed(config.seed + accelerator.process_index)  # whatever the caches held
    return SpeechLmSetup(
        model=network,
        card=card,
        loaders=TokenLoaders(config, accelerator, train_set, val_set, token_rate, config.pack),
        clip_digests=identity(config, materials),
        scores=ValidationScores(transcribed),
        packaging_class=lambda *_: SpeechLmPackaging(voice),
        log_class=partial(TokenLog, sources=[source.name for source in train_set.sources]),
        voice=voice,
        prompts=[fitting[index] for index in chosen],
    )


def _card(run: Run[SpeechLmRunSettings], transcribed: Recordings, front_end: FrontEnd) -> ModelCard:
    config = run.config
    inherited = run.inherited
    clips = transcribed.train
    known = inherited.speakers if inherited and inherited.speakers else [DEFAULT_SPEAKER]
    speakers = speakers_of(clips, transcribed.val, run) if clips else known
    if inherited and inherited.text.phonemizer == config.text.phonemizer:
        front_end.warn_if_version_differs(inherited.phonemizer_version)
    codec = config.model.codec
    paces = [clip.seconds / len(text_of(clip)) for clip in clips]
    return ModelCard(
        kind=config.kind,
        audio=config.audio,
        text=config.text,
        phonemizer_version=front_end.version,
        symbols=[],
        token_layout="plain",
        speakers=speakers,
        default_speaker_id=speaker_with_most_speech(clips, speakers),
        default_language=commonest_language(clips),
        model=config.model.model_dump(mode="json", exclude={"codec": {"script"}}),
        edited_by=f"{codec.script.name}:{codec.name}" if codec.script else None,
        base_models=inherited.base_models if inherited else [],
        sampling=_with_limits(config.sampling, clips),
        seconds_per_character=float(np.quantile(paces, _SLOW_QUANTILE)) if paces else None,
        loudness=config.dataset_params.loudness,
    )


def _with_limits(sampling: SamplingSettings, clips: list[Clip]) -> SamplingSettings:
    """A model goes astray in texts that are longer than any that it has read."""
    seconds = _CAP_OVER_LONGEST * max((clip.seconds for clip in clips), default=6)
    characters = max(10, max((len(text_of(clip)) for clip in clips), default=100))
    limits = {"max_seconds": min(600, round(seconds, 1)), "max_characters": characters}
    unset = {key: limit for key, limit in limits.items() if getattr(sampling, key) is None}
    return sampling.model_copy(update=unset)
