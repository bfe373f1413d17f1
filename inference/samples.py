"""What validation shows and plays of a VITS model."""

from collections.abc import Sequence

import torch

from data.clips import Clip
from data.speech_batches import SpeechDataset, collate
from models.vits.model import Vits
from utils.logs import TrainingLog
from utils.plots import alignment_figure, mel_figure
from utils.spectrograms import Spectrograms


@torch.no_grad()
def log_samples(model: Vits, dataset: SpeechDataset, log: TrainingLog) -> None:
    """For a few clips: the recording as the model gets it, and the model's reading of its text."""
    config, device = dataset.corpus.config, next(model.parameters()).device
    spectrograms = Spectrograms(config.audio)
    readings: dict[str, dict[str, float]] = {"synthesised": {}}
    if model.steady_durations is not None:
        readings |= {"stochastic": {"sdp_ratio": 1.0}, "deterministic": {"sdp_ratio": 0.0}}
    for index in one_speaker_after_another(dataset.clips)[: config.validation_samples]:
        batch = collate([dataset[index]])
        text = batch.tokens.to(device), batch.token_lengths.to(device)
        recording = batch.spectrogram.to(device), batch.frame_lengths.to(device)
        speaker_ids = batch.speaker_ids.to(device)
        extras = {name: tensor.to(device) for name, tensor in batch.extras.items()}
        alignment = model(*text, *recording, speaker_ids, 1, extras=extras).alignment[0]
        audio = {"recording": batch.audio}
        for kind, changes in readings.items():
            controls = config.synthesis.model_copy(update=changes).model_dump()
            audio[kind] = model.synthesize(*text, speaker_ids, **controls, extras=extras).audio

        name = batch.ids[0]
        for kind, signal in audio.items():
            log.add_audio(f"{name}/{kind}", signal[0, 0], config.audio.sample_rate)
        mels = {kind: spectrograms.mel(signal.cpu())[0] for kind, signal in audio.items()}
        log.add_figure(f"{name}/mel", mel_figure(mels))
        log.add_figure(
            f"{name}/alignment", alignment_figure(alignment, "alignment of the recording")
        )


def one_speaker_after_another(clips: Sequence[Clip]) -> list[int]:
    turns: dict[str, int] = {}
    order = []
    for index, clip in enumerate(clips):
        turns[clip.row.speaker] = turns.get(clip.row.speaker, 0) + 1
        order.append((turns[clip.row.speaker], index))
    return [index for _, index in sorted(order)]
