"""Writes an acoustic model's teacher-forced mels, for a vocoder to train on."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import send_to_device

from data.audio.mel_files import mel_name
from data.batches.acoustic import AcousticDataset
from data.clips import Clip
from data.records import refuse_writing_into
from inference.acoustic.voice import AcousticVoice
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of
from utils.model_folder import CARD
from utils.outputs import OutputFolder
from utils.run.folder import Run
from utils.run.settings import RunSettings
from utils.spectrograms import Spectrograms

KEY = "write_teacher_mels"
_COMMAND = "train_acoustic.py"


def check_mel_target(folder: Path, run: Run[RunSettings], clips: Sequence[Clip]) -> None:
    """Refuse before training what would fail, or overwrite something, after it."""
    refuse_writing_into([*run.config.train_data, *(run.config.val_data or [])], folder, KEY)
    if folder.is_file() or run.folder.resolve() in (folder.resolve(), folder.resolve().parent):
        raise UserError(
            f"{KEY}: {folder} is in use for something else. Name a new folder outside the run's."
        )
    names = [CARD, *(mel_name(clip.row.id) for clip in clips)]
    OutputFolder(folder, _COMMAND).refuse_replacing(names)
    ids = Counter(row.id for row in {clip.row for clip in clips})
    if shared := sorted(name for name, count in ids.items() if count > 1):
        raise UserError(f"{KEY} needs other ids in val_data than in train_data: {some_of(shared)}.")


@torch.no_grad()
def write_teacher_mels(voice: AcousticVoice, dataset: AcousticDataset, folder: Path) -> None:
    """Write each clip's reconstruction as `<id>.npy`, and the card that defines those mels."""
    model = voice.model.eval()
    outputs = OutputFolder(folder, _COMMAND)
    nepers = Spectrograms(voice.card.audio).nepers
    for index in progress(range(len(dataset)), len(dataset), "Writing mels"):
        batch = dataset[index]
        output = model(*send_to_device((batch.text, batch.speech), next(model.parameters()).device))
        # A vocoder trains on the recordings at their own level.
        gain = dataset.clips[index].sound.facts.get("gain_db", 0.0) * math.log(10) / 20 / nepers
        with outputs.writing(mel_name(batch.ids[0])) as aside, aside.open("wb") as file:
            np.save(file, (output.prediction.mel[0] - gain).cpu().numpy())
    outputs.write_text(CARD, [voice.card.as_json()])
    logger.info(f"Wrote {counted(len(dataset), 'mel')} to {folder}, for a vocoder's teacher_mels")
