"""report.html: one self-contained page about a corpus, with no script in it."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from urllib.parse import quote

import jinja2
import numpy as np

from data.audio.excerpts import excerpt_addresses
from data.cache import cache_root
from data.clips import Prepared
from data.quality.advice import Advice, verdict_of
from data.rows import Rejection, Row, kind_of
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS
from utils.private_paths import without_home
from utils.settings import CorpusSettings

_EMBEDDED = 150  # clips whose audio is in the page; other players open the files where they lie
_PLAYERS = 500  # browsers refuse many more on one page, so later clips get a link
_RARE_BELOW = 5
_BARS = 30
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["without_home"] = without_home


def report_page(
    folder: Path,
    title: str,
    prepared: Prepared,
    findings: Sequence[str],
    advice: Sequence[Advice],
    config: CorpusSettings,
    front_end: FrontEnd | None,
) -> Iterator[str]:
    """The HTML in pieces, with links that lead from `folder` to the audio."""
    clips = prepared.clips
    speakers: dict[str, list[float]] = defaultdict(list)
    symbols: Counter[str] = Counter()
    for clip in clips:
        speakers[clip.row.speaker].append(clip.seconds)
        if front_end:
            symbols.update(chain.from_iterable(map(front_end.symbols, clip.sentences)))
    totals = [(sum(lengths), len(lengths), name) for name, lengths in speakers.items()]
    measures = {
        "Length, seconds": [clip.seconds for clip in clips],
        "Loudness as recorded, LUFS": [clip.sound.facts["loudness"] for clip in clips],
        "Speaking rate, symbols a second": [clip.speaking_rate for clip in clips if front_end],
    }
    rejected = _by_kind(prepared.rejections)
    # The page lists a doubt in the same form as a rejection.
    doubtful = _by_kind([clip.row.rejected(doubt) for clip in clips for doubt in clip.row.doubts])
    is_espeak = config.text.phonemizer == "espeak"
    cache = cache_root(config.dataset_params.cache_dir)
    link = partial(_link, folder.resolve())

    return _TEMPLATES.get_template("report.html.jinja").generate(
        title=without_home(title),
        config=config,
        clips=len(clips),
        findings=findings,
        advice=advice,
        verdict=verdict_of(advice),
        fault=prepared.fault,
        speakers=sorted(totals, reverse=True),
        histograms=[_histogram(name, values) for name, values in measures.items() if values],
        symbols=[
            (_shown(symbol), count, is_espeak and symbol not in PIPER_SYMBOLS)
            for symbol, count in symbols.most_common()
        ],
        rare_below=_RARE_BELOW,
        sections={"Rejected": rejected, "Doubtful, but kept": doubtful},
        players=_players([*rejected.values(), *doubtful.values()], cache, link),
        link=link,
    )


def _by_kind(faults: list[Rejection]) -> dict[str, list[Rejection]]:
    """Groups the faults by kind, the rarest first, so that no long table hides a short one."""
    by_kind = defaultdict(list)
    for fault in faults:
        by_kind[kind_of(fault.reason)].append(fault)
    return dict(sorted(by_kind.items(), key=lambda group: len(group[1])))


def _histogram(title: str, values: list[float]) -> dict[str, object]:
    counts, edges = np.histogram(values, _BARS)
    return {"title": title, "counts": counts.tolist(), "edges": edges, "median": np.median(values)}


def _shown(symbol: str) -> str:
    if unicodedata.combining(symbol[0]):
        return f"◌{symbol}"
    return "␣" if symbol == " " else symbol


def _players(
    groups: list[list[Rejection]], cache: Path, link: Callable[[Row], str | None]
) -> dict[Rejection, str]:
    """The source of each listing's player, taking from every kind of fault in turn."""
    in_turn = (listing for turn in zip_longest(*groups) for listing in turn if listing)
    chosen = list(islice(((listing, listing.row) for listing in in_turn if listing.row), _PLAYERS))
    rows = list(dict.fromkeys(row for _, row in chosen))[:_EMBEDDED]
    embedded = dict(zip(rows, excerpt_addresses(rows, cache), strict=True))
    sources = ((listing, embedded.get(row, link(row))) for listing, row in chosen)
    return {listing: source for listing, source in sources if source}


def _link(page_folder: Path, row: Row) -> str | None:
    """The way from the page to a recording, unless it would give away the home or the login."""
    if page_folder.anchor != row.audio.anchor:  # no relative path leads to another drive
        return None
    relative = Path(os.path.relpath(row.audio, page_folder))
    downwards = tuple(part for part in relative.parts if part != os.pardir)
    if Path(without_home(str(row.audio))).parts[-len(downwards) :] != downwards:
        return None
    start, end = row.span or (0.0, None)
    return (
        quote(os.fsencode(relative.as_posix()))
        + (f"#t={start}" if row.span else "")
        + (f",{end}" if end else "")
    )
