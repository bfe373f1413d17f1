"""Works out the clips of a checkpoint of format version 1, which has no fingerprints.

It holds a digest of each clip's file name and length. The run's manifests add the ids, texts and
speakers, and the rule that split corpora at that time gives the held-out clips.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data.cache import digest
from data.clip_history import digest_of, short_digest
from data.clips import Clip
from data.records import MANIFEST, manifest_record, read_records
from utils.checkpoint_format import ClipDigest, Role

Record = Mapping[str, Any]  # a manifest's line

# Without a fingerprint, a larger difference could be another person's reading of the same text.
_MAX_TRIMMED_SECONDS = 0.25
_ROUNDING_SECONDS = 0.001
_CONTENT_KEYS = ("text", "seconds")


def version_1_digests(
    run_folder: Path, config: Mapping[str, Any], stored: Sequence[str], clips: Sequence[Clip]
) -> list[ClipDigest]:
    """The digests that a checkpoint would hold today. Those not among `clips` get no fingerprint.

    `config` and `stored` are the checkpoint's config and its digests of names and lengths.
    """
    names_and_lengths = set(stored)
    unchanged = {clip.row: clip for clip in clips if _name_and_length(clip) in names_and_lengths}
    corpora = _manifests(run_folder / "train_data")
    listed = [pair for records in corpora for pair in _with_roles(records, config)]
    if not listed:  # as in a run that came from a backup
        listed = list(_with_roles(list(map(manifest_record, unchanged.values())), config))
    gone_unlisted = max(0, len(stored) - len(listed))
    if config["val_data"]:
        val_corpora = _manifests(run_folder / "val_data")
        listed += [(record, "val_data") for records in val_corpora for record in records]

    clips_by_id = defaultdict(list)
    for clip in clips:
        clips_by_id[clip.row.id].append(clip)
    unlisted = dict(unchanged)
    digests = []
    for record, role in listed:
        fingerprint = content = ""
        for clip in clips_by_id[record["id"]]:
            if (role != "val_data" and clip.row in unchanged) or _is_listed_as(clip, record):
                now = digest_of(clip, role)
                fingerprint = now.fingerprint
                is_mended = any(manifest_record(clip)[key] != record[key] for key in _CONTENT_KEYS)
                content = "" if is_mended else now.content
                unlisted.pop(clip.row, None)
        name = short_digest(record["id"])
        digests.append(ClipDigest(name, fingerprint, content, record["speaker"], role))
    digests += [ClipDigest(str(number), "", "", "", "train") for number in range(gone_unlisted)]
    return digests + [digest_of(clip, "train") for clip in unlisted.values()]


def _manifests(folder: Path) -> list[list[dict[str, Any]]]:
    """The records of each corpus that was split by itself. A damaged manifest tells nothing."""
    try:
        return [read_records(path) for path in sorted(folder.glob(f"**/{MANIFEST}"))]
    except ValueError:
        return []


def _with_roles(
    records: Sequence[Record], config: Mapping[str, Any]
) -> Iterator[tuple[Record, Role]]:
    is_split = config["validate_every"] and not config["val_data"]
    held_ids = _held_out_ids(records, config["dataset_params"]) if is_split else set()
    for record in records:
        yield record, "held_out" if record.get("held_out", record["id"] in held_ids) else "train"


def _held_out_ids(records: Sequence[Record], settings: Mapping[str, Any]) -> set[str]:
    """Never change this rule: those runs have trained on every other clip."""
    speakers = {record["id"]: record["speaker"] for record in records}
    clips_left = Counter(speakers.values())
    held: set[str] = set()
    for draw, name in sorted((int(digest(name)[:8], 16) / 16**8, name) for name in speakers):
        if held and (draw >= settings["val_fraction"] or len(held) == settings["val_max_clips"]):
            break
        if clips_left[speakers[name]] > 1:
            clips_left[speakers[name]] -= 1
            held.add(name)
    return held


def _name_and_length(clip: Clip) -> str:
    return short_digest([clip.row.audio.stem, round(clip.sound.facts["recorded_seconds"], 2)])


def _is_listed_as(clip: Clip, record: Record) -> bool:
    trimmed_seconds = record["seconds"] - clip.seconds
    is_as_long = -_ROUNDING_SECONDS <= trimmed_seconds <= _MAX_TRIMMED_SECONDS
    return bool(is_as_long and clip.row.text == record["text"])
