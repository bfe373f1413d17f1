"""Lists with a line per clip: `id|text`, `id|text|normalised` and `id|speaker|text`."""

from pathlib import Path

from data.rows import Rejection, Row
from utils.errors import UserError
from utils.files import read_text
from utils.run_folder import corpus_name
from utils.settings import DatasetSettings


def read_corpus(corpus: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    source = corpus / "metadata.csv" if corpus.is_dir() else corpus
    text = read_text(source, settings.encoding, "dataset_params.encoding")
    rows: list[Row | Rejection] = []
    lines = [(n, line.split("|")) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UserError(f"{source} is empty.")
    triples = [cells for _, cells in lines if len(cells) == 3]
    speakers = bool(triples) and all(
        len(cells[1].split()) == 1 != len(cells[2].split()) for cells in triples
    )
    for number, cells in lines:
        places = (
            source.parent / folder / f"{cells[0]}{suffix}"
            for folder in ("", "wavs", "wav", "data")
            for suffix in (".wav", ".flac", ".ogg", ".mp3")
        )
        audio = next((place for place in places if place.is_file()), None)
        if audio is None or len(cells) < 2:
            rows.append(Rejection(cells[0], source, number, "no audio file or no text"))
        else:
            speaker = cells[1] if speakers else corpus_name(corpus)
            rows.append(Row(cells[0], audio, cells[-1], speaker, source, number))
    return rows
