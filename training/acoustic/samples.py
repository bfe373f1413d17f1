"""What validation shows and plays of an acoustic model."""

import torch
from accelerate.utils import send_to_device

from data.batches.acoustic import AcousticDataset, tokens_of
from training.acoustic.setup import AcousticSetup
from training.plots import alignment_figure, boundary_figure, contour_figure, mel_figure
from training.validation import one_speaker_after_another
from utils.acoustic_inputs import GAPS
from utils.run.logs import TrainingLog


@torch.no_grad()
def log_samples_and_scores(setup: AcousticSetup, log: TrainingLog) -> None:
    """Log a few clips and the config's scores.

    A reconstruction has its recording's durations, pitch and energy. A synthesis has only its text.
    """
    model = setup.model
    voice = setup.voice()
    dataset: AcousticDataset = setup.loaders.val_set
    config = dataset.corpus.config
    for index in one_speaker_after_another(dataset.clips)[: config.validation_samples]:
        clip = dataset.clips[index]
        name = clip.row.id
        batch = dataset[index]
        text, speech = send_to_device((batch.text, batch.speech), next(model.parameters()).device)
        output = model(text, speech)
        prediction = output.prediction
        spoken = model.synthesize(text, config.synthesis.speed, noise=config.synthesis.noise)
        mels = {"reconstructed": prediction.mel[0], "synthesised": spoken.mel[0]}
        log.add_audio(f"{name}/recording", torch.from_numpy(clip.audio()), voice.sample_rate)
        for kind, mel in mels.items():
            log.add_audio(f"{name}/{kind}", voice.vocoder.vocode(mel), voice.sample_rate)
        log.add_figure(f"{name}/mel", mel_figure({"recording": speech.mel[0], **mels}))

        real = speech.pitch.where(speech.voiced, torch.nan)
        predicted = prediction.pitch.where(prediction.pitch > 0, torch.nan)
        log.add_figure(f"{name}/pitch", contour_figure(real[0], predicted[0], "pitch in Hz"))
        energy = contour_figure(speech.energy[0], prediction.energy[0], "energy in nepers")
        log.add_figure(f"{name}/energy", energy)
        if output.attention is None:
            labels = ["" if symbol in GAPS else symbol for symbol, _ in tokens_of(clip)]
            figure = boundary_figure(speech.mel[0], labels, prediction.timing.durations[0].tolist())
        else:
            figure = alignment_figure(output.attention.log_weights[0].softmax(1), "soft alignment")
        log.add_figure(f"{name}/alignment", figure)
    log.add_validation(setup.scores.of_voice(voice), clips=1)
