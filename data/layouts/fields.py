"""The fields of a clip, the names that corpora give them, and the row that they make."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from data.layouts.audio_files import AudioFiles
from data.layouts.times import names_a_time, span_of
from data.rows import Rejection, Row, UnusableClipError
from data.text.cleaning import visible_text
from utils.errors import UserError
from utils.files import read_text
from utils.settings import DatasetSettings

MAX_LINE_CHARACTERS = 100_000
_COMPARED_CHARACTERS = 2000

# Without case, spaces or underscores. Where a file has two names of a field, the earlier one wins.
_NAMES = {
    "audio": "audio audiofilepath audiopath audiofile wavpath wavfile wavfilename filename "
    "filepath path file wav recording clip id fileid clipid uttid utteranceid",
    "text": "text transcript transcription sentence originaltext rawtext utterance caption "
    "phonemes",
    "normalised": "normalised normalized normalisedtext normalizedtext textnormalised "
    "textnormalized normalizedtranscription normalisedtranscription",
    "speaker": "speaker speakername speakerid clientid spk spkid voice",
    "language": "language lang locale",
    "style": "style emotion",
}
_LANGUAGE_CODES = {"jp": "ja"}
_NOT_UNICODE = re.compile("[\ud800-\udfff]")  # from file names in a legacy encoding
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|N/A|REF!|VALUE!|DIV/0!|NUM!|NULL!)|Err:\d+")
_SPREADSHEET_ROUNDING = re.compile(r"\d[.,]\d+E\+\d\d")
# UTF-8 that was read as Windows-1252 and saved again, as in "cafÃ©" and "itâ€™s".
_MOJIBAKE = re.compile("[ÃÂ][\x80-\xbf]|â€|\ufffd")
_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,40}>|&#?\w{2,8};|\*\*|\[\d[\d;]{0,8}m")


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def fields_named(names: Sequence[str]) -> dict[str, int]:
    """For each field that one of `names` stands for, that name's index.

    A time keeps its name as its field, since the name may give a unit.
    """
    plain = list(map(plain_name, names))
    indices = {name: index for index, name in enumerate(plain) if names_a_time(name)}
    for field, known in _NAMES.items():
        if present := [name for name in known.split() if name in plain]:
            indices[field] = plain.index(present[0])
    if "text" not in indices and "normalised" in indices:
        indices["text"] = indices.pop("normalised")
    if "id" in plain and plain.index("id") != indices["audio"]:
        indices["id"] = plain.index("id")
    return indices


def list_text(path: Path, settings: DatasetSettings) -> str:
    return read_text(path, settings.encoding, "dataset_params.encoding")


def numbered(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    for number, line in enumerate(text.split("\n"), start=1):
        # Joining files leaves byte-order marks in the middle, and DOS a Ctrl-Z at the end.
        if (line := line.lstrip("\ufeff").rstrip("\x1a")).strip():
            yield number, line


def numbered_lines(path: Path, settings: DatasetSettings) -> Iterator[tuple[int, str]]:
    """The `numbered` lines of a file that has one line for each clip."""
    for number, line in numbered(list_text(path, settings)):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{path}, line {number} has {len(line):,} characters, and the limit is "
                f"{MAX_LINE_CHARACTERS:,}. A list needs one line for each clip."
            )
        yield number, line


def clean(text: str) -> str:
    """Normalises the text's spaces and Unicode form, and removes invisible characters."""
    if not text.isprintable():
        text = visible_text(_NOT_UNICODE.sub("\ufffd", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def make_row(
    fields: Mapping[str, str],
    audio: AudioFiles | Path,
    source: Path,
    line: int,
    doubts: tuple[str, ...] = (),
) -> Row | Rejection:
    """Makes a row of `fields`. `audio` is its file, or where to look for `fields["audio"]`."""
    values = {field: clean(value) for field, value in fields.items() if field != "audio"}
    reference = fields.get("audio", "").strip()
    try:
        if isinstance(audio, AudioFiles):
            audio = audio.find(reference, values.get("speaker", ""))
        span = span_of(values, audio)
    except UnusableClipError as error:
        return Rejection(values.get("id") or stem_of(reference), source, line, str(error))
    name = clean(audio.stem)
    if span:  # several clips may share the file
        by_start = f"{stem_of(reference)}_{round(span[0] * 1000)}" if span[0] else name
        name = values.get("id") or by_start
    text, normalised = values.get("text", ""), values.get("normalised", "")
    language = values.get("language", "").lower().replace("_", "-")
    row = Row(
        id=name,
        audio=audio,
        text=text or normalised,
        source=source,
        line=line,
        speaker=values.get("speaker", ""),
        normalised=normalised if text and normalised not in ("", text) else None,
        language=_LANGUAGE_CODES.get(language, language) or None,
        style=values.get("style") or None,
        span=span,
        doubts=(*doubts, *text_doubts(text, normalised)),
    )
    if not row.text:
        return row.rejected("no transcript: the text is empty")
    if _SPREADSHEET_ERROR.fullmatch(row.spoken):
        return row.rejected(f"no transcript: a spreadsheet replaced it with {row.spoken}")
    if len(row.spoken) > MAX_LINE_CHARACTERS:
        return row.rejected(f"unreadable transcript: it has {len(row.spoken):,} characters")
    if _SPREADSHEET_ROUNDING.fullmatch(row.speaker):
        return row.rejected(f"no speaker: a spreadsheet rounded its number to {row.speaker}")
    return row


def text_doubts(text: str, normalised: str) -> Iterator[str]:
    if _MOJIBAKE.search(text):
        yield "garbled text: it was once saved in the wrong encoding"
    if markup := _MARKUP.search(normalised or text):
        yield f"garbled text: {markup[0]!r} looks like markup, and would be read aloud"
    if normalised and normalised != text:
        words = set(re.findall(r"[^\W\d]+", text[:_COMPARED_CHARACTERS].lower()))
        spoken = normalised.lower()
        if len(words) >= 3 and 2 * sum(word in spoken for word in words) < len(words):
            yield f"texts differ: what is pronounced is the normalised one, {normalised!r}"


def stem_of(reference: str) -> str:
    """The id under which to report a line whose audio is unknown."""
    name = re.split(r"[/\\]", clean(reference))[-1]
    return re.sub(r"\.[A-Za-z][A-Za-z0-9]{1,3}$", "", name)[:80] or "(blank)"
