"""What a speech language model says at each save."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch

from inference.scoring.readings import Reading
from training.plots import mel_figure
from training.speechlm.setup import SpeechLmSetup
from training.speechlm.speech_rows import text_of
from utils.console import logger
from utils.errors import UserError
from utils.run.logs import TrainingLog
from utils.spectrograms import Spectrograms


@contextmanager
def _without_ending_the_run() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        logger.warning(f"Some samples are missing: {error.message}")


@_without_ending_the_run()
def log_samples(setup: SpeechLmSetup, phrases: Sequence[str], log: TrainingLog) -> None:
    """Log each phrase, and how the model reads or continues each of its prompts."""
    voice = setup.voice
    codec = voice.codec
    stops: list[bool] = []  # for each utterance, whether the model ended it by itself
    readings = []
    for number, phrase in enumerate(phrases, 1):
        pieces, stopped = zip(*voice.utterances(phrase), strict=True)
        stops += stopped
        audio = torch.cat(pieces)
        log.add_audio(f"phrase_{number}", audio, voice.sample_rate)
        readings.append(Reading(audio.numpy(), voice.sample_rate))
    for clip in setup.prompts:
        recording = clip.audio()
        codes = codec.encode(recording)
        sounds = {"recording": torch.from_numpy(recording), "reconstructed": codec.decode(codes)}
        text = text_of(clip) or None
        speaker = clip.row.speaker if text and len(voice.card.speakers) > 1 else None
        if text and voice.is_interleaved:
            sounds["read"], ended = voice.interleaved(text, clip.language, speaker)
        else:
            first_half = codes[: -(-len(codes) // 2)]
            second_half, ended = voice.continued(text, speaker, first_half)
            sounds["continued"] = torch.cat([codec.decode(first_half), second_half])
        if text:  # untranscribed speech has no end to learn
            stops.append(ended)
        for kind, audio in sounds.items():
            log.add_audio(f"{clip.row.id}/{kind}", audio, voice.sample_rate)
        mel = Spectrograms(voice.card.audio).mel
        mels = {kind: mel(audio[None, None])[0] for kind, audio in sounds.items()}
        log.add_figure(f"{clip.row.id}/mel", mel_figure(mels))
    scores = setup.scores.of_texts(phrases, readings)
    log.add_figures({f"val/phrase_{name}": score for name, score in scores.items()})
    if stops:
        log.add_figures({"val/stop_rate": fmean(stops)})
