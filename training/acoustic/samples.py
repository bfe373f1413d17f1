"""What an acoustic model shows of itself at each validation."""

import torch
from accelerate.utils import send_to_device

from data.batches.acoustic import AcousticDataset, tokens_of
from inference.acoustic.voice import AcousticVoice
from training.plots import alignment_figure, boundary_figure, contour_figure, mel_figure
from training.validation import one_speaker_after_another
from utils.acoustic_inputs import GAPS
from utils.run.logs import TrainingLog


@torch.no_grad()
def log_readings(voice: AcousticVoice, dataset: AcousticDataset, log: TrainingLog) -> None:
    """A reconstruction has the recording's durations, pitch and energy; a synthesis, its text."""
    model, config = voice.model, dataset.corpus.config
    for index in one_speaker_after_another(dataset.clips)[: config.validation_samples]:
        clip, batch = dataset.clips[index], dataset[index]
        text, speech = send_to_device((batch.text, batch.speech), next(model.parameters()).device)
        output, name = model(text, speech), clip.row.id
        guess = output.prediction
        spoken = model.synthesize(text, config.synthesis.speed, noise=config.synthesis.noise)
        mels = {"reconstructed": guess.mel[0], "synthesised": spoken.mel[0]}
        log.add_audio(f"{name}/recording", torch.from_numpy(clip.audio()), voice.sample_rate)
        for kind, mel in mels.items():
            log.add_audio(f"{name}/{kind}", voice.vocoder.vocode(mel), voice.sample_rate)
        log.add_figure(f"{name}/mel", mel_figure({"recording": speech.mel[0], **mels}))

        real = speech.pitch.where(speech.voiced, torch.nan)
        guessed = guess.pitch.where(guess.pitch > 0, torch.nan)
        log.add_figure(f"{name}/pitch", contour_figure(real[0], guessed[0], "pitch in Hz"))
        energy = contour_figure(speech.energy[0], guess.energy[0], "energy in nepers")
        log.add_figure(f"{name}/energy", energy)
        if output.attention is None:
            labels = ["" if symbol in GAPS else symbol for symbol, _ in tokens_of(clip)]
            figure = boundary_figure(speech.mel[0], labels, guess.timing.durations[0].tolist())
        else:
            figure = alignment_figure(output.attention.log_weights[0].softmax(1), "soft alignment")
        log.add_figure(f"{name}/alignment", figure)
