"""What validation shows and plays of a vocoder."""

import torch

from data.batches.segments import SegmentDataset
from inference.scoring.readings import spread
from inference.vocoder import Vocoder
from training.plots import mel_figure, waveform_figure
from training.vocoder.setup import VocoderRunSettings
from utils.run.logs import TrainingLog
from utils.spectrograms import Spectrograms


def log_copies(
    vocoder: Vocoder, dataset: SegmentDataset, config: VocoderRunSettings, log: TrainingLog
) -> None:
    """For a few clips: the recording, and what the vocoder makes of its mel or of its teacher's."""
    settings, frames = config.audio, round(config.sample_seconds * config.audio.frame_rate)
    spectrograms = Spectrograms(settings.full_band())
    for clip in spread(dataset.clips, config.validation_samples):
        real = torch.from_numpy(clip.audio())[: frames * settings.hop_length]
        if len(real) < settings.n_fft:  # it has no spectrogram to show
            continue
        teacher, name = dataset.teacher, clip.row.id
        generated = vocoder.vocode(teacher(clip)[:, :frames]) if teacher else vocoder.copy(real)
        audio = {"recording": real, "generated": generated}
        for kind, signal in audio.items():
            log.add_audio(f"{name}/{kind}", signal, settings.sample_rate)
        mels = {kind: spectrograms.mel(signal[None, None])[0] for kind, signal in audio.items()}
        log.add_figure(f"{name}/mel", mel_figure(mels))
        log.add_figure(f"{name}/waveform", waveform_figure(audio, settings.sample_rate))
