"""All that a speech language model's run starts with: its voice, its loaders and its clips."""

from collections import Counter
from typing import NamedTuple

import torch

from data.clips import Clip
from data.corpus import Recordings, speakers_of
from data.naming import DEFAULT_SPEAKER
from data.speechlm.token_batches import TokenDataset, TokenLoaders
from data.text.front_ends import FrontEnd
from inference.speechlm.networks import described
from inference.speechlm.voice import SpeechLmVoice
from training.speechlm.pretrained import Start
from training.speechlm.settings import SpeechLmRunSettings
from training.speechlm.sources import Sources, identity, text_of
from training.validation import one_speaker_after_another
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.settings import SamplingSettings

_CAP_OVER_LONGEST = 1.5


class Prepared(NamedTuple):
    voice: SpeechLmVoice  # with the network to train, as `model`
    loaders: TokenLoaders
    transcribed: Recordings
    prompts: list[Clip]  # to continue at each save
    identity: list[str]


def prepare_run(run: Run[SpeechLmRunSettings]) -> Prepared:
    config, accelerator, front_end = run.config, run.accelerator, FrontEnd(run.config.text)
    with in_turn(accelerator.is_local_main_process):
        start = Start(run)
        transformer = described(start.transformer)
        network = start.network()
        sources = Sources(run, start.vocabulary, start.codec, start.max_tokens)
        materials = sources.read(front_end)
    train = [clip for own in materials for clip in own.train]
    val = [clip for own in materials for clip in own.val]
    said = Recordings(config, *([clip for clip in own if clip.sentences] for own in (train, val)))
    if config.scores and not said.val:
        raise UserError("scoring and best_by need transcribed speech to validate on.")
    card = _card(run, said, front_end).model_copy(update={"transformer": transformer})
    voice = SpeechLmVoice(network, card, start.vocabulary, start.codec)
    for phrase in config.phrases:
        try:
            voice.read(phrase)
        except UserError as error:
            raise UserError(f"phrases: {error.message}") from None

    start.fit_codec(train)
    with in_turn(accelerator.is_local_main_process):
        pairs = [sources.tokenised(own, len(card.speakers) > 1) for own in materials]
    train_set, val_set = (
        TokenDataset([source for source in own if len(source.rows)], start.codec.frame_rate)
        for own in zip(*pairs, strict=True)
    )
    token_rate = start.codec.frame_rate * start.codec.codebooks
    loaders = TokenLoaders(config, accelerator, train_set, val_set, token_rate, config.pack)
    clips = said.val or val or said.train or train
    fitting = [own for own in clips if own.seconds * token_rate < start.max_tokens]
    prompts = [fitting[n] for n in one_speaker_after_another(fitting)[: config.validation_samples]]
    torch.manual_seed(config.seed + accelerator.process_index)  # whatever the caches held
    return Prepared(voice, loaders, said, prompts, identity(materials))


def _card(run: Run[SpeechLmRunSettings], said: Recordings, front_end: FrontEnd) -> ModelCard:
    config, before, clips = run.config, run.inherited, said.train
    known = before.speakers if before and before.speakers else [DEFAULT_SPEAKER]
    speakers = speakers_of(clips, said.val, run) if clips else known
    trained, languages = {c.row.speaker for c in clips}, Counter(c.language for c in clips)
    if before and before.text.phonemizer == config.text.phonemizer:
        front_end.warn_unless(before.phonemizer_version)
    return ModelCard(
        kind="speechlm",
        audio=config.audio,
        text=config.text,
        phonemizer_version=front_end.version,
        symbols=[],
        token_layout="plain",
        speakers=speakers,
        default_speaker_id=next((n for n, own in enumerate(speakers) if own in trained), 0),
        default_language=max(languages, key=languages.__getitem__, default=None),
        model=config.model.model_dump(),
        sampling=_with_limits(config.sampling, clips),
    )


def _with_limits(sampling: SamplingSettings, clips: list[Clip]) -> SamplingSettings:
    """A model goes astray in texts that are longer than any that it has read."""
    seconds = _CAP_OVER_LONGEST * max((clip.seconds for clip in clips), default=6)
    characters = max(10, max((len(text_of(clip)) for clip in clips), default=100))
    limits = {"max_seconds": min(600, round(seconds, 1)), "max_characters": characters}
    return sampling.model_copy(update={k: getattr(sampling, k) or v for k, v in limits.items()})
