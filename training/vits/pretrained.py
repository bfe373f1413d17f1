"""What a run of train_vits.py starts from, and how `auto` chooses a base voice."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from pydantic import ValidationError

from data.audio.pitch import track_pitch
from data.cache import cache_root, digest
from data.checksums import is_whole, mark_whole
from data.clips import Clip
from data.code_digest import code_digest
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from data.text.languages import language_family
from inference.formats.sources import read_model
from inference.scoring.readings import evenly_spaced
from inference.voice import Voice
from models.quick.model import QUICK_TRAINING_ONLY
from models.vits.settings import InputSettings, VitsSettings
from training.vits.additions import with_additions
from training.vits.lesson import Lesson, lesson_texts
from training.vits.rebuilding import trainable
from training.vits.settings import VitsRunSettings
from utils.checkpoint_format import prefixed, section
from utils.console import logger
from utils.errors import UserError
from utils.files import written_aside
from utils.model_folder import invalid_card, read_tensors, tensor_digest, write_tensors
from utils.pretrained import Pretrained
from utils.run.hardware.randomness import separate_random_stream
from utils.settings import AUTO, DEMO

LESSON = "lesson/"  # begins the names of its tensors, among those that a checkpoint keeps

_PIPER = "hf://rhasspy/piper-voices/en/en_US"
HIGH_VOICE = f"{_PIPER}/ljspeech/medium/en_US-ljspeech-medium.onnx"
LOW_VOICE = f"{_PIPER}/john/medium/en_US-john-medium.onnx"
_LOW_BELOW_HERTZ = 140
_CLIPS_FOR_THE_PITCH = 20
# All of the quick voice but the base's own text encoder.
_NEW_PARTS = (
    *("aligner", "embedding", "from_base", "encoder", "speakers", "base_voice_vector"),
    *("durations", "position", "flow", "decoder_speakers", "decoder"),
)


def load_pretrained(config: VitsRunSettings, accelerator: Accelerator) -> Pretrained | None:
    """The config's `pretrained_model`, ready to train; `None` if `auto` finds none that fits."""
    is_auto = str(config.pretrained_model) == AUTO
    pretrained = _base_chosen_by_pitch(config) if is_auto else _named_voice(config)
    if pretrained is None:
        return None
    if not config.model.quick:
        return _trainable_vits(pretrained, config, accelerator.device)
    if pretrained.card.model.get("quick"):
        parts = tuple(part.rstrip(".") for part in QUICK_TRAINING_ONLY)
        absent = (part for part in parts if not section(part, pretrained.weights))
        return replace(pretrained, new=tuple(absent))
    return _as_base(pretrained, config, accelerator.device)


def _trainable_vits(voice: Pretrained, config: VitsRunSettings, device: torch.device) -> Pretrained:
    """A VITS voice from any format, with the parts that training and the recipe need."""
    cache = cache_root(config.dataset_params.cache_dir)
    try:
        voice = trainable(voice, config.rebuild, cache, device)
    except ValidationError as invalid:
        raise invalid_card(Path(voice.source), invalid) from None
    # The recipe says which discriminators train, and where WavLM is. The file gives their sizes.
    sections = dict(voice.sections)
    if not config.duration_discriminator.kind:
        sections.pop("duration_discriminator", None)
    if wavlm := sections.pop("wavlm_discriminator", None):
        sections["wavlm_discriminator"] = {**wavlm, "model": config.wavlm_discriminator.model}
    return replace(with_additions(voice, config.model), sections=sections)


def _named_voice(config: VitsRunSettings) -> Pretrained:
    pretrained = read_model(str(config.pretrained_model), for_training=True)
    if pretrained.card.kind != "vits":
        raise UserError(f"pretrained_model is of kind '{pretrained.card.kind}', not a VITS voice.")
    if pretrained.card.model.get("quick") and not config.model.quick:
        raise UserError("pretrained_model is a quick voice. Train it with Configs/vits_quick.yml.")
    return pretrained


def _does_without_a_base(config: VitsRunSettings) -> bool:
    """Whether a quick voice starts from nothing. If so, the log says why."""
    if all(str(corpus) == DEMO for corpus in config.train_data):
        logger.info("Base voice: none, so that the demo needs no download.")
        return True
    if config.text.phonemizer != "espeak":
        logger.info(
            "Base voice: none, since ours read only espeak-ng's phonemes. The voice learns from "
            "the corpus alone."
        )
        return True
    return False


def _base_chosen_by_pitch(config: VitsRunSettings) -> Pretrained | None:
    if config.model.quick and _does_without_a_base(config):
        return None
    clips = _training_clips(config)
    if not clips:  # loading the corpus will say why
        return None
    chosen = evenly_spaced(clips, _CLIPS_FOR_THE_PITCH)
    pitches = (track_pitch(clip.audio(), config.audio)[0] for clip in chosen)
    pitch = np.median([np.median(clip_pitch) for clip_pitch in pitches])
    source = LOW_VOICE if pitch < _LOW_BELOW_HERTZ else HIGH_VOICE
    logger.info(f"Base voice: {Path(source).stem}, for a median pitch of {pitch:.0f} Hz.")
    if language_family(config.text.language) != "en":
        logger.info(
            f"It speaks English, and teaches the sounds that '{config.text.language}' shares with "
            "English. If a Piper voice speaks your language, name it as pretrained_model."
        )
    try:
        return read_model(source)
    except UserError as error:
        remedy = "To train without a base voice, add --set pretrained_model=null."
        raise UserError(f"{error.message}\n{remedy}") from None


def _training_clips(config: VitsRunSettings) -> list[Clip]:
    return prepare_clips(config.train_data, config, FrontEnd(config.text)).clips


def _as_base(pretrained: Pretrained, config: VitsRunSettings, device: torch.device) -> Pretrained:
    """A quick voice that has only a VITS voice's text encoder and its lesson so far."""
    sizes = VitsSettings.model_validate(pretrained.card.model)
    if sizes.inputs != InputSettings() or sizes.text_encoder.speaker_layer is not None:
        raise UserError(
            f"pretrained_model: the text encoder of {pretrained.source} reads more than symbols, "
            "so it cannot be a quick voice's base. Fine-tune it with Configs/vits_finetune.yml."
        )
    lesson = _cached_lesson(pretrained, config, device)
    table = pretrained.weights["text_encoder.embedding.weight"][: len(pretrained.card.symbols)]
    weights = prefixed("base_encoder.layers.", section("text_encoder.layers.", pretrained.weights))
    weights["base_encoder.table"] = table
    weights["base_encoder.centre"] = lesson.tensors["state_centre"]
    weights["base_encoder.scale"] = lesson.tensors["state_scale"]

    assert config.model.quick is not None
    quick = config.model.quick.model_dump() | {"base_symbols": len(table)}
    changes = {
        "model": sizes.model_dump() | {"quick": quick},
        "speakers": pretrained.card.speakers[:1],  # the base's own speakers do not carry over
        "default_speaker_id": 0,
    }
    return Pretrained(
        pretrained.source,
        pretrained.card.model_copy(update=changes),
        weights,
        training=prefixed(f"unpackaged/{LESSON}", lesson.tensors),
        new=_NEW_PARTS,
    )


def _cached_lesson(pretrained: Pretrained, config: VitsRunSettings, device: torch.device) -> Lesson:
    language = pretrained.card.text.language
    transcripts = []
    if language_family(language) != "en":
        with_its_text = config.model_copy(update={"text": config.text.over(pretrained.card.text)})
        transcripts = [clip.row.spoken for clip in _training_clips(with_its_text)]
        if not transcripts:
            raise UserError("train_data has no usable clip. prepare_data.py reports why.")
    texts = lesson_texts(language, transcripts, config.lesson.sentences)
    code = code_digest(Lesson.read_by)
    key = [code, texts, pretrained.card.model_dump(), tensor_digest(pretrained.weights)]
    file = cache_root(config.dataset_params.cache_dir) / "lessons" / f"{digest(key)}.safetensors"
    if is_whole(file):
        return Lesson(read_tensors(file))
    logger.info(f"The base voice reads {len(texts)} sentences, once, into {file}")
    with separate_random_stream(device, 0):  # the run is the same with and without the cache
        lesson = Lesson.read_by(Voice.from_stored(pretrained, device), texts)
    with written_aside(file) as aside:
        write_tensors(aside, lesson.tensors)
    mark_whole(file)
    return lesson
