"""Which clips a run keeps out of training."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from data.cache import digest
from data.clips import Clip
from utils.checkpoint_format import checkpoint_folders, read_checkpoint


def untrained_clips(model_folder: Path, clips: Sequence[Clip]) -> list[Clip]:
    """The clips that the model's run did not train on; all of them, if the model is no run's."""
    folder = model_folder.resolve()
    run = next((path for path in (folder, *folder.parents[:2]) if checkpoint_folders(path)), None)
    if run is None:
        return list(clips)
    state = read_checkpoint(checkpoint_folders(run)[-1]).state
    known = set(state.clips)
    seen = [clip for clip in clips if _name_and_length(clip) in known]
    speakers = {clip.row.id: clip.row.speaker for clip in seen}
    if (manifest := run / "train_data" / "manifest.jsonl").exists():
        records = map(json.loads, manifest.read_bytes().splitlines())
        speakers = {record["id"]: record["speaker"] for record in records}
    held: set[str] = set()
    if state.config["validate_every"] and not state.config["val_data"]:
        settings = state.config["dataset_params"]
        held = _held_out(speakers, settings["val_fraction"], settings["val_max_clips"])
    return [clip for clip in clips if clip.row.id in held or _name_and_length(clip) not in known]


def _name_and_length(clip: Clip) -> str:
    return digest([clip.row.audio.stem, round(clip.sound.facts["recorded_seconds"], 2)])[:12]


def _held_out(speakers: dict[str, str], fraction: float, most: int) -> set[str]:
    clips_left = Counter(speakers.values())
    held: set[str] = set()
    for draw, name in sorted((int(digest(name)[:8], 16) / 16**8, name) for name in speakers):
        if held and (draw >= fraction or len(held) == most):
            break
        if clips_left[speakers[name]] > 1:
            clips_left[speakers[name]] -= 1
            held.add(name)
    return held
