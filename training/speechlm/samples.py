"""What a speech language model says at each save."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch

from data.clips import Clip
from inference.scoring.scorer import Reading
from inference.speechlm.voice import SpeechLmVoice
from training.plots import mel_figure
from training.speechlm.sources import text_of
from training.validation import ValidationScores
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
def log_samples(
    voice: SpeechLmVoice,
    phrases: Sequence[str],
    prompts: Sequence[Clip],
    score: ValidationScores,
    log: TrainingLog,
) -> None:
    """Each phrase, and the first half of each of the `prompts` as the model goes on from it."""
    rate, codec, stops, readings = voice.sample_rate, voice.codec, list[bool](), []
    for number, phrase in enumerate(phrases, 1):
        pieces, stopped = zip(*voice.utterances(phrase), strict=True)
        stops += stopped
        log.add_audio(f"phrase_{number}", audio := torch.cat(pieces), rate)
        readings.append(Reading(audio.numpy(), rate))
    for clip in prompts:
        recording = clip.audio()
        codes, read = codec.encode(recording), text_of(clip) or None
        half, name = codes[: -(-len(codes) // 2)], clip.row.id
        speaker = clip.row.speaker if read and len(voice.card.speakers) > 1 else None
        rest = voice.continued(read, speaker, half)
        stops += [rest.stopped] if read else []  # untranscribed speech has no end to learn
        sounds = {
            "recording": torch.from_numpy(recording),
            "reconstructed": codec.decode(codes),
            "continued": torch.cat([codec.decode(half), rest.audio]),
        }
        for kind, audio in sounds.items():
            log.add_audio(f"{name}/{kind}", audio, rate)
        mel = Spectrograms(voice.card.audio).mel
        mels = {kind: mel(audio[None, None])[0] for kind, audio in sounds.items()}
        log.add_figure(f"{name}/mel", mel_figure(mels))
    figures = {f"phrase_{name}": own for name, own in score.of_texts(phrases, readings).items()}
    figures |= {"stop_rate": fmean(stops)} if stops else {}
    log.add_figures({f"val/{name}": own for name, own in figures.items()})
