"""What validation shows and plays of a vocoder."""

from typing import Any

import torch

from data.batches.segments import SegmentDataset
from inference.scoring.readings import evenly_spaced
from inference.vocoder import Vocoder
from training.plots import mel_figure, waveform_figure
from training.setup import Setup
from training.vocoder.settings import VocoderRunSettings
from utils.run.logs import TrainingLog
from utils.spectrograms import Spectrograms


def log_samples_and_scores(setup: Setup[Any], config: VocoderRunSettings, log: TrainingLog) -> None:
    """Log a few recordings beside the vocoder's copies of them, and the config's scores."""
    vocoder = Vocoder(setup.model, config.audio)
    dataset: SegmentDataset = setup.loaders.val_set
    settings = config.audio
    frames = round(config.sample_seconds * settings.frame_rate)
    spectrograms = Spectrograms(settings.full_band())
    for clip in evenly_spaced(dataset.clips, config.validation_samples):
        real = torch.from_numpy(clip.audio())[: frames * settings.hop_length]
        if len(real) < settings.n_fft:  # it has no spectrogram to show
            continue
        teacher = dataset.teacher
        name = clip.row.id
        generated = vocoder.vocode(teacher(clip)[:, :frames]) if teacher else vocoder.copy(real)
        audio = {"recording": real, "generated": generated}
        for kind, signal in audio.items():
            log.add_audio(f"{name}/{kind}", signal, settings.sample_rate)
        mels = {kind: spectrograms.mel(signal[None, None])[0] for kind, signal in audio.items()}
        log.add_figure(f"{name}/mel", mel_figure(mels))
        log.add_figure(f"{name}/waveform", waveform_figure(audio, settings.sample_rate))
    log.add_validation(setup.scores.of_copies(vocoder), clips=1)
