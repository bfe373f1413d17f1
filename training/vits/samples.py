"""What validation shows and plays of a VITS model or a quick voice."""

from typing import NamedTuple

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from data.batches.speech import SpeechDataset, collate
from inference.voice import Voice
from models.quick.model import QuickVoice
from models.vits.model import Vits
from training.plots import alignment_figure, mel_figure
from training.validation import one_speaker_after_another
from training.vits.quick_batches import QuickDataset, pad_utterances
from training.vits.setup import VitsSetup
from utils.run.logs import TrainingLog
from utils.spectrograms import Spectrograms


class Sample(NamedTuple):
    audio: dict[str, Tensor]  # (1, 1, samples): the recording, and each reading of its text
    alignment: Tensor  # (frames, tokens), of the recording


@torch.no_grad()
def log_samples_and_scores(model: nn.Module, setup: VitsSetup, log: TrainingLog) -> None:
    """Log a few recordings beside the model's readings of their texts, and the config's scores."""
    assert isinstance(model, Vits | QuickVoice)
    dataset = setup.loaders.val_set
    config = dataset.corpus.config
    spectrograms = Spectrograms(config.audio)
    for index in one_speaker_after_another(dataset.clips)[: config.validation_samples]:
        if isinstance(model, QuickVoice):
            audio, alignment = _quick_sample(model, dataset, index)
        else:
            audio, alignment = _vits_sample(model, dataset, index)

        name = dataset.clips[index].row.id
        for kind, signal in audio.items():
            log.add_audio(f"{name}/{kind}", signal[0, 0], config.audio.sample_rate)
        mels = {kind: spectrograms.mel(signal.cpu())[0] for kind, signal in audio.items()}
        log.add_figure(f"{name}/mel", mel_figure(mels))
        figure = alignment_figure(alignment, "alignment of the recording")
        log.add_figure(f"{name}/alignment", figure)
    if config.scores:
        log.add_validation(setup.scores.of_voice(Voice(model, setup.card)), clips=1)


def _vits_sample(model: Vits, dataset: SpeechDataset, index: int) -> Sample:
    batch = send_to_device(collate([dataset[index]]), next(model.parameters()).device)
    text = batch.tokens, batch.token_lengths
    recording = batch.spectrogram, batch.frame_lengths
    output = model(*text, *recording, batch.speaker_ids, 1, extras=batch.extras, track=batch.track)

    readings: dict[str, dict[str, float]] = {"synthesised": {}}
    if model.steady_durations is not None:
        readings |= {"stochastic": {"sdp_ratio": 1.0}, "deterministic": {"sdp_ratio": 0.0}}
    audio = {"recording": batch.audio}
    for kind, changes in readings.items():
        controls = dataset.corpus.config.synthesis.model_copy(update=changes).model_dump()
        speech = model.synthesize(*text, batch.speaker_ids, **controls, extras=batch.extras)
        audio[kind] = speech.audio
    return Sample(audio, output.alignment[0])


def _quick_sample(model: QuickVoice, dataset: QuickDataset, index: int) -> Sample:
    example = dataset[index]
    clip = pad_utterances([example.utterance], torch.tensor([example.speaker_id]))
    clip = send_to_device(clip, next(model.parameters()).device)
    controls = dataset.corpus.config.synthesis.model_dump(exclude={"sdp_ratio"})
    speech = model.synthesize(clip.tokens, clip.token_lengths, clip.speaker_ids, **controls)
    audio = {"recording": example.audio[None, None], "synthesised": speech.audio}
    return Sample(audio, model.text_pass(clip).alignment[0])
