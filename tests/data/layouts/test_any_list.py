"""Properties of the readers, on seeded random lists."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.layouts.detect import read_corpus
from data.naming import with_speakers, with_unique_ids, without_repeats
from data.rows import Row
from utils.errors import UserError
from utils.settings import DatasetSettings

NAMES = [f"a{number}" for number in range(8)]
KEYS = ["path", "id", "text", "normalized", "speaker", "lang", "start", "end_ms", "duration"]
KEYS += ["offset", "start_sample", "timestamp", "notes", "format_version"]
ODD_CELLS = [
    "",
    " ",
    '"',
    '""',
    "#",
    "sep=;",
    "a0",
    "a1.wav",
    "../a2",
    "~x/a",
    "file://%",
    "a" * 300,
]
ODD_CELLS += ["1", "-1", "2.5", "1e999", "²", "1:02", "nan", "en", "ann", "Hi there.", "你好", "\0"]

cells = st.sampled_from(ODD_CELLS + KEYS) | st.text(max_size=5)
lines = st.lists(cells, max_size=5)
tables = st.builds(
    lambda rows, separator: "\n".join(map(separator.join, rows)),
    st.lists(lines | st.builds(lambda name, rest: [name, *rest], st.sampled_from(NAMES), lines)),
    st.sampled_from("|\t,; "),
)
values = st.recursive(
    cells | st.none() | st.booleans() | st.integers() | st.floats() | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=4,
)
records = st.dictionaries(st.sampled_from(KEYS), values).map({"path": "a0", "text": "Hi."}.__or__)
manifests = st.lists(records | values).map(lambda items: "\n".join(map(json.dumps, items)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any")
    for name in NAMES:
        (folder / f"{name}.wav").touch()
    (folder / "wav.scp").write_text("a0 a0.wav\na1 a1.wav")
    (folder / "text").write_text("a0 One.\na1 Two.")
    return folder


@pytest.mark.parametrize(
    ("name", "contents"),
    [("list.csv", tables), ("list.jsonl", manifests), ("segments", tables), ("x.data", tables)],
    ids=["table", "json", "kaldi", "festvox"],
)
@given(data=st.data(), needs_text=st.booleans())
def test_any_file_gives_sound_rows_or_an_explanation(folder, name, contents, data, needs_text):
    (folder / name).write_bytes(data.draw(contents.map(str.encode) | st.binary()))
    try:
        outcomes = read_corpus(folder / name, DatasetSettings(), needs_text)
    except UserError as error:
        explanation = error.message
    else:
        named = with_speakers(with_unique_ids(without_repeats(outcomes)))
        rows = [row for row in named if isinstance(row, Row)]
        assert all(row.audio.is_file() and row.text and row.speaker for row in rows)
        assert len({row.id for row in rows}) == len(rows)
        return
    assert str(folder) in explanation


def as_table(separator, **dialect):
    def write(records):
        text = io.StringIO()
        rows = [records[0].keys(), *map(dict.values, records)]
        csv.writer(text, delimiter=separator, **dialect).writerows(rows)
        return "list.csv", text.getvalue()

    return write


WRITERS = [
    as_table(","),
    as_table(";", lineterminator="\n"),
    as_table("\t"),
    as_table("|", quoting=csv.QUOTE_ALL),
    lambda records: ("list.jsonl", "\n".join(map(json.dumps, records))),
    lambda records: ("list.json", json.dumps(records)),
    lambda records: ("list.json", json.dumps({"data": records}, indent=2, ensure_ascii=False)),
]
clips = st.tuples(
    st.text("abé你 ,;|\"'#", max_size=12).map(lambda text: " ".join(f"Say {text}.".split())),
    st.sampled_from(["ann", "Mary Jane", 7, 123456789, "花子"]),
    st.integers(0, 10**6).map(lambda milliseconds: milliseconds / 1000),
)


@given(
    clips=st.lists(clips, min_size=1, max_size=len(NAMES)),
    order=st.permutations(range(5)),
    write=st.sampled_from(WRITERS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    spelling=st.sampled_from(["{}", "{}.wav", ".\\{}.WAV"]),
)
def test_a_list_gives_the_same_corpus_however_it_is_saved(
    folder, clips, order, write, encoding, spelling
):
    keys = ["file_name", "text", "speaker", "offset", "duration"]
    rows = [(spelling.format(name), *clip, 2) for name, clip in zip(NAMES, clips, strict=False)]
    name, content = write([{keys[index]: row[index] for index in order} for row in rows])
    (folder / name).write_bytes(content.encode(encoding))
    found = read_corpus(folder / name, DatasetSettings())
    assert [row.audio.stem for row in found] == NAMES[: len(clips)]
    assert [(row.text, row.speaker, row.span) for row in found] == [
        (text, str(speaker), (start, round(start + 2, 3))) for text, speaker, start in clips
    ]
