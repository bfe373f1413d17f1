"""What preparation leaves for the user: manifest.jsonl, rejected.jsonl and a short summary."""

import json
import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from data.clips import Clip, Prepared
from data.layouts.detect import holds_a_corpus
from data.layouts.manifests import FORMAT_VERSION
from data.quality.advice import advice_on, in_short
from data.report import report_page
from data.rows import Row, kind_of
from data.text.front_ends import FrontEnd
from utils.errors import UserError, counted
from utils.outputs import OutputFolder
from utils.settings import CorpusSettings

RECORDS = MANIFEST, REJECTED, REPORT = "manifest.jsonl", "rejected.jsonl", "report.html"
LEDGER = "transcribed.json"  # marks a corpus that `prepare_data.py` cut from long recordings


class Summary(NamedTuple):
    """Lines for the screen."""

    findings: list[str]
    advice: list[str]


def write_records(
    outputs: OutputFolder,
    title: str,
    prepared: Prepared,
    config: CorpusSettings,
    front_end: FrontEnd | None,
    held_out: Container[Row] | None = None,
) -> Summary:
    """Writes the manifest, the rejections and the report, and returns what to tell the user.

    A run gives `held_out`, so that its manifest marks the clips that do not train.
    """

    def marked_record(clip: Clip) -> dict[str, Any]:
        mark = {} if held_out is None else {"held_out": clip.row in held_out}
        return manifest_record(clip) | mark

    summary = list(findings(prepared, config))
    advice = advice_on(prepared.clips, config, front_end)
    outputs.write_text(MANIFEST, json_lines(map(marked_record, prepared.clips)))
    outputs.write_text(REJECTED, json_lines(rejection_records(prepared)))
    page = report_page(outputs.folder, title, prepared, summary, advice, config, front_end)
    outputs.write_text(REPORT, page)
    return Summary(summary, list(in_short(advice)))


def rejection_records(prepared: Prepared) -> Iterator[dict[str, Any]]:
    for item in prepared.rejections:
        yield {"id": item.id, "source": str(item.source), "line": item.line, "reason": item.reason}


def refuse_writing_into(corpora: Sequence[Path], out: Path, key: str = "--out") -> None:
    """Refuses an `out` inside a corpus, unless prepare_data.py cut that corpus."""
    real_corpora = [Path(os.path.realpath(corpus)) for corpus in corpora]  # a link may loop
    if (out / LEDGER).exists() and (out / MANIFEST).resolve() not in real_corpora:
        return
    for corpus in real_corpora:
        is_beside_list = corpus.is_file() and corpus.parent == out.resolve()
        if is_beside_list or out.resolve().is_relative_to(corpus):
            raise UserError(f"{key} {out} would write into the corpus {corpus}. Choose another.")


def refuse_another_corpus(corpora: Sequence[Path], outputs: OutputFolder) -> None:
    """Refuses a folder with other clips, since a manifest there could be read in their place."""
    out = Path(os.path.realpath(outputs.folder))
    if any(Path(os.path.realpath(corpus)).is_relative_to(out) for corpus in corpora):
        return
    if (out / LEDGER).exists() or (not outputs.wrote(MANIFEST) and holds_a_corpus(out)):
        raise UserError(f"--out {outputs.folder} holds another corpus. Choose a new folder.")


def findings(prepared: Prepared, config: CorpusSettings) -> Iterator[str]:
    """A line each for what was rejected, doubted and converted."""
    clips = prepared.clips
    rate = config.audio.sample_rate
    if rejections := prepared.rejections:
        yield f"Rejected {len(rejections):,}: {_by_kind(item.reason for item in rejections)}"
    if doubtful := [clip.row.doubts for clip in clips if clip.row.doubts]:
        kinds = _by_kind(doubt for doubts in doubtful for doubt in doubts)
        yield f"Doubtful but kept {len(doubtful):,}: {kinds}"
    if count := sum(clip.sound.facts["channels"] > 1 for clip in clips):
        yield f"Mixed down to mono: {counted(count, 'clip')}"
    rates = Counter(clip.sound.facts["recorded_rate"] for clip in clips)
    if others := [f"{count:,} from {other} Hz" for other, count in rates.items() if other != rate]:
        yield f"Resampled to {rate} Hz: {', '.join(others)}"
    if count := sum(clip.text["switches_language"] for clip in clips):
        yield f"With words that espeak-ng reads as another language: {counted(count, 'clip')}"


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.2f} hours" + (f" ({seconds / 60:.1f} min)" if seconds < 3600 else "")


def _by_kind(reasons: Iterable[str]) -> str:
    counts = Counter(map(kind_of, reasons)).most_common()
    return ", ".join(f"{count:,} {kind}" for kind, count in counts)


def manifest_record(clip: Clip) -> dict[str, Any]:
    row = clip.row
    record = {
        "id": row.id,
        "audio": str(row.audio),
        "text": row.text,
        "speaker": row.speaker,
        "language": row.language,
        "style": row.style,
        "seconds": round(clip.seconds, 3),
        "format_version": FORMAT_VERSION,
    }
    if row.normalised:
        record["normalised"] = row.normalised
    if row.is_approved:
        record["approved"] = True
    if row.span:
        record["offset"] = row.span[0]
        record["duration"] = round(clip.sound.facts["recorded_seconds"], 6)
    return record


def read_records(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def json_lines(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return (encode(record) + "\n" for record in records)
