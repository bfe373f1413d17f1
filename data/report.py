"""report.html: one self-contained page about a corpus, with no script in it."""

import base64
import io
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import soundfile

from data.audio import downmix, open_audio, resample, to_pcm16
from data.checks import phonemizer_fault, speaking_rate
from data.clips import Clip, Prepared
from data.rows import Rejection, Row, UnusableClipError, kind_of
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS
from utils.files import written_aside
from utils.settings import CorpusSettings

# The page carries this much audio; the other clips' players open the recordings where they lie.
_EMBEDDED_SECONDS, _EMBEDDED_CLIP_SECONDS, _EMBEDDED_RATE = 600, 30, 22050
_PLAYERS = 500  # browsers refuse many more on one page, so later clips get a link
_RARE_BELOW = 5
_BARS = 30


class Listing(NamedTuple):
    id: str
    source: Path
    line: int
    reason: str
    row: Row | None


class Histogram(NamedTuple):
    title: str
    counts: list[int]
    edges: list[float]
    median: float


def write_report(
    path: Path,
    title: str,
    prepared: Prepared,
    findings: Sequence[str],
    config: CorpusSettings,
    front_end: FrontEnd,
) -> None:
    clips = prepared.clips
    speakers: dict[str, list[float]] = defaultdict(list)
    symbols: Counter[str] = Counter()
    for clip in clips:
        speakers[clip.row.speaker].append(clip.seconds)
        for sentence in clip.sentences:
            symbols.update(front_end.symbols(sentence))
    measures = {
        "Length, seconds": [clip.seconds for clip in clips],
        "Loudness as recorded, LUFS": [clip.sound.facts["loudness"] for clip in clips],
        "Speaking rate, symbols a second": [speaking_rate(clip, front_end) for clip in clips],
    }
    rejected, doubtful = _listings(prepared.rejections), _listings(clips)
    is_espeak = config.text.phonemizer == "espeak"

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    page = environment.from_string(template).generate(
        title=title,
        config=config,
        clips=len(clips),
        findings=findings,
        fault=phonemizer_fault(clips, config),
        speakers=sorted(
            ((sum(own), len(own), name) for name, own in speakers.items()), reverse=True
        ),
        histograms=[_histogram(name, values) for name, values in measures.items() if values],
        symbols=[
            (_shown(s), n, is_espeak and s not in PIPER_SYMBOLS) for s, n in symbols.most_common()
        ],
        rare_below=_RARE_BELOW,
        sections={"Rejected": rejected, "Doubtful, but kept": doubtful},
        players=_players([*rejected.values(), *doubtful.values()]),
        link=_link,
    )
    with (
        written_aside(path, durable=False) as aside,
        aside.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(page)


def _listings(outcomes: Sequence[Clip] | Sequence[Rejection]) -> dict[str, list[Listing]]:
    """By kind of fault, the rarest first, so that no long table hides a short one."""
    by_kind = defaultdict(list)
    for item in outcomes:
        where, reasons = (
            (item, [item.reason])
            if isinstance(item, Rejection)
            else (item.row, list(item.row.doubts))
        )
        for reason in reasons:
            by_kind[kind_of(reason)].append(
                Listing(where.id, where.source, where.line, reason, item.row)
            )
    return dict(sorted(by_kind.items(), key=lambda group: len(group[1])))


def _histogram(title: str, values: list[float]) -> Histogram:
    counts, edges = np.histogram(values, _BARS)
    return Histogram(title, counts.tolist(), edges.tolist(), float(np.median(values)))


def _shown(symbol: str) -> str:
    return "␣" if symbol == " " else f"◌{symbol}" if unicodedata.combining(symbol[0]) else symbol


def _players(groups: list[list[Listing]]) -> dict[Listing, str]:
    """The source of each listing's player, taking from every kind of fault in turn."""
    players: dict[Listing, str] = {}
    seconds = 0.0
    for listing in (listing for turn in zip_longest(*groups) for listing in turn if listing):
        if len(players) == _PLAYERS:
            break
        if listing.row and seconds >= _EMBEDDED_SECONDS:
            players[listing] = _link(listing.row)
        elif listing.row and (audio := _excerpt(listing.row)) is not None:
            seconds += len(audio) / _EMBEDDED_RATE
            encoded = io.BytesIO()
            soundfile.write(encoded, to_pcm16(audio), _EMBEDDED_RATE, format="MP3")
            players[listing] = (
                f"data:audio/mpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
            )
    return players


def _excerpt(row: Row) -> np.ndarray | None:
    start, end = row.span or (0.0, None)
    seconds = min(_EMBEDDED_CLIP_SECONDS, (end or float("inf")) - start)
    try:
        with open_audio(row.audio) as file:
            file.seek(round(start * file.samplerate))
            samples = file.read(max(0, round(seconds * file.samplerate)), "float32", always_2d=True)
    except (UnusableClipError, soundfile.LibsndfileError):
        return None  # the listing's reason says why
    if len(samples) == 0:
        return None
    return resample(downmix(np.nan_to_num(samples)), file.samplerate, _EMBEDDED_RATE)


def _link(row: Row) -> str:
    start, end = row.span or (0.0, None)
    return row.audio.as_uri() + (f"#t={start}" if row.span else "") + (f",{end}" if end else "")
