"""Piper Recording Studio's raw folders: `[user_<code>/]<locale>/<group of prompts>/<id>.webm`."""

import re
from collections.abc import Sequence
from pathlib import Path

from data.audio.pauses import Pauses
from data.cache import Entry, FeatureCache, Features, cache_root
from data.code_digest import code_digest
from data.rows import Rejection, Row
from utils.settings import DatasetSettings

_LOCALE = re.compile(r"[a-z]{2,3}[-_][A-Z]{2}")
_NUMBERED_GROUP = re.compile(r"\d{10}_\d{10}_\w+")


def is_prompt_group(folder: Path, clips: Sequence[str]) -> bool:
    """Such a folder names no speaker, and neither does its parent."""
    is_from_a_browser = any(name.lower().endswith(".webm") for name in clips)
    is_in_a_locale = _LOCALE.fullmatch(folder.parent.name) is not None
    return (is_from_a_browser and is_in_a_locale) or bool(_NUMBERED_GROUP.fullmatch(folder.name))


def without_clicks(rows: list[Row | Rejection], settings: DatasetSettings) -> list[Row | Rejection]:
    """Cuts off the wait at each end of a take, with the key press that began or ended it."""
    usable = [row for row in rows if isinstance(row, Row)]
    cache = FeatureCache(
        cache_root(settings.cache_dir), "speech", {"code": code_digest(_speech_span)}
    )
    cut: dict[Row | Rejection, Row] = {
        row: row._replace(span=tuple(entry.facts["span"]))
        for row, entry in zip(usable, cache.fill(usable, _speech_span), strict=True)
        if isinstance(entry, Entry) and entry.facts
    }
    return [cut.get(row, row) for row in rows]


def _speech_span(row: Row) -> Features:
    span = Pauses.of_recording(row.audio).speech_span()
    return Features({"span": list(span)} if span else {})
