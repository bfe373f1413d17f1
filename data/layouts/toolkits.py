"""The folders of two older toolkits, Kaldi and Festvox."""

import re
from pathlib import Path

from data.layouts.audio_files import AudioFiles, is_audio
from data.layouts.fields import make_row, numbered_lines
from data.rows import Rejection, Row
from utils.settings import DatasetSettings

_FESTVOX_LINE = re.compile(r'\s*\(\s*(\S+)\s+"(.*)"\s*\)\s*')
# Commands that only decode a file. Any other could change what is heard, and none is ever run.
_DECODING_COMMAND = re.compile(
    r"(?:cat|flac(?: -\w+)*|sox) (\S+)(?: -[trcbe] ?[\w-]+)*(?: -)? *\|"
    r"|ffmpeg(?: -(?:v|loglevel) \w+)? -i (\S+)(?: -(?:f|ar|ac|ab|acodec) \w+)* (?:-|pipe:1?) *\|"
)


def read_festvox(prompts: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    """`etc/txt.done.data`, with lines like `( id "text" )`."""
    files = AudioFiles(prompts.parent.parent if prompts.parent.name == "etc" else prompts.parent)
    rows: list[Row | Rejection] = []
    for number, line in numbered_lines(prompts, settings):
        if match := _FESTVOX_LINE.fullmatch(line):
            fields = {"audio": match[1], "text": re.sub(r"\\(.)", r"\1", match[2])}
            rows.append(make_row(fields, files, prompts, number))
        else:
            reason = 'unreadable line: expected ( id "text" )'
            rows.append(Rejection(f"line {number}", prompts, number, reason))
    return rows


def read_kaldi(folder: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    """`text` and `wav.scp`, with `segments` and `utt2spk` if they are there."""
    files = AudioFiles(folder)
    source = folder / "text"
    recordings, segments, speakers = (
        {key: (number, value) for number, key, value in _table(folder / name, settings)}
        for name in ("wav.scp", "segments", "utt2spk")
    )
    # Kaldi marks speakers as unknown by making each utterance its own speaker.
    if all(key == speaker for key, (_, speaker) in speakers.items()):
        speakers = {}

    def read_row(number: int, utterance: str, text: str) -> Row | Rejection:
        recording = utterance
        segment = {}
        if segments:
            try:
                recording, start, end = segments[utterance][1].split()[:3]
                segment = {"id": utterance, "start": start, "end": end}
            except (KeyError, ValueError):
                reason = "bad segment: segments needs the line 'utterance recording start end'"
                return Rejection(utterance, source, number, reason)
        if recording not in recordings:
            reason = f"missing audio: {recording} is not in wav.scp"
            return Rejection(utterance, source, number, reason)
        audio = recordings[recording][1]
        if audio.endswith("|"):
            match = _DECODING_COMMAND.fullmatch(" ".join(audio.split()))
            audio = (match[1] or match[2]).strip("'\"") if match else ""
            if not is_audio(audio):
                reason = "missing audio: wav.scp gives a command; run it, and list its file instead"
                return Rejection(utterance, source, number, reason)
        fields = {"audio": audio, "text": text, "speaker": speakers.get(utterance, (0, ""))[1]}
        return make_row(fields | segment, files, source, number)

    transcripts = _table(source, settings)
    transcribed = {utterance for _, utterance, _ in transcripts}
    listing = folder / ("segments" if segments else "wav.scp")
    return [read_row(*entry) for entry in transcripts] + [
        Rejection(utterance, listing, number, f"no transcript: it is not in {source}")
        for utterance, (number, _) in (segments or recordings).items()
        if utterance not in transcribed
    ]


def _table(path: Path, settings: DatasetSettings) -> list[tuple[int, str, str]]:
    """Each line's number, its first word, and the rest."""
    lines = numbered_lines(path, settings) if path.is_file() else []
    divided = ((number, [*line.split(None, 1), ""]) for number, line in lines)
    return [(number, words[0], words[1].strip()) for number, words in divided]
