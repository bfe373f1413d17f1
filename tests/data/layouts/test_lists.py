"""However a list was typed or saved, it reads like the clean one, or says why it cannot."""

import csv
import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.layouts.detect import read_corpus
from data.rows import Rejection, Row
from utils.errors import UserError
from utils.settings import DatasetSettings

CLIPS = [
    ("a1", "ann", "Well, it is a café; come in."),
    ("b2", "bob", '"Hello," she said.'),
    ("ç3", "ann", '"Nobody closed this quote'),
    ("d4", "bob", "It cost 1,000 pounds."),
    ("e5", "ann", '"All of it is quoted."'),
    ("f6", "bob", "Plain words"),
]
PAIRS = [(name, text) for name, _, text in CLIPS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    (folder / "wavs").mkdir()
    for name, *_ in CLIPS:
        (folder / "wavs" / f"{name}.wav").touch()
    return folder


def read(folder, content, **settings):
    path = folder / "list.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(path, DatasetSettings(**settings))


def found(rows):
    return [(row.id, row.speaker, row.text) if isinstance(row, Row) else row.reason for row in rows]


def typed(rows, separator="|"):
    return "".join(separator.join(row) + "\n" for row in rows)


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def spelled(rows, pattern):
    return typed((pattern.format(name), *rest) for name, *rest in rows)


def as_excel_saves_a_pipe_list(rows):
    cells = [line.split(",") for line in typed(rows).splitlines()]
    return saved([*row, *[""] * (max(map(len, cells)) - len(row))] for row in cells)


VARIANTS = {
    "clean": typed,
    "bom": lambda rows: typed(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: typed(rows).encode("utf-16"),
    "utf-32": lambda rows: typed(rows).encode("utf-32"),
    "crlf": lambda rows: typed(rows).replace("\n", "\r\n"),
    "cr": lambda rows: typed(rows).replace("\n", "\r"),
    "joined files": lambda rows: typed(rows).replace("\n", "\n\ufeff"),
    "blank lines": lambda rows: "\n" + typed(rows).replace("\n", "\n \t\n||\n").rstrip(),
    "decomposed": lambda rows: unicodedata.normalize("NFD", typed(rows)),
    "odd spaces": lambda rows: typed(rows).replace(" ", "\xa0 ").replace("Plain", "Pla\u200bin"),
    "spaced": lambda rows: typed(rows, " | "),
    "trailing separator": lambda rows: typed(rows).replace("\n", "|\n"),
    "tabs": lambda rows: typed(rows, "\t"),
    "full-width pipes": lambda rows: typed(rows, "｜"),
    "typed commas": lambda rows: typed(rows, ",").replace(
        '"All of it is quoted."', '"""All of it is quoted."""'
    ),
    "csv": saved,
    "semicolons": lambda rows: "sep=;\n" + saved(rows, delimiter=";"),
    "pandas pipes": lambda rows: saved(rows, delimiter="|"),
    "all quoted": lambda rows: saved(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "padded quotes": lambda rows: typed(
        [['"{}"'.format(cell.replace('"', '""')) for cell in row] for row in rows], " , "
    ).replace("\n", " \n"),
    "line breaks in cells": lambda rows: saved(
        [[cell.replace(" it ", "\nit ") for cell in row] for row in rows]
    ),
    "pipes through excel": as_excel_saves_a_pipe_list,
    "title and comment": lambda rows: "My recordings\n# made in May\n" + typed(rows),
    "row numbers": lambda rows: typed((str(n), *row) for n, row in enumerate(rows)),
    "suffix": lambda rows: spelled(rows, "{}.WAV"),
    "other suffix": lambda rows: spelled(rows, "{}.mp3"),
    "upper case": lambda rows: typed((name.upper(), *rest) for name, *rest in rows),
    "relative": lambda rows: spelled(rows, "./wavs//{}"),
    "backslashes": lambda rows: spelled(rows, "wavs\\{}.wav"),
    "another machine": lambda rows: spelled(rows, "C:\\Users\\me\\voice\\wavs\\{}.wav"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_like_the_clean_list(folder, variant):
    write = VARIANTS[variant]
    nameless = [(name, "", text) for name, text in PAIRS]
    assert found(read(folder, write(CLIPS))) == CLIPS
    assert found(read(folder, write(PAIRS))) == nameless
    if variant != "typed commas":
        assert found(read(folder, write([(name, text, text) for name, text in PAIRS]))) == nameless


@pytest.mark.parametrize("separator", "|\t,;")
def test_headers_name_the_columns_in_any_order(folder, separator):
    header = [["Recordings", "", "", ""], [" Transcription", "votes", "Speaker ID", "File_Name"]]
    rows = [[text, "2", speaker, f"{name}.wav"] for name, speaker, text in CLIPS]
    result = read(folder, saved([*header, *rows[:3], header[1], *rows[3:]], delimiter=separator))
    assert found(result) == CLIPS
    assert [row.line for row in result] == [3, 4, 5, 7, 8, 9]


@given(
    texts=st.lists(st.text('ab ,;|"\t', max_size=12), min_size=6, max_size=6),
    separator=st.sampled_from(",;"),
    header=st.booleans(),
)
def test_what_the_csv_module_writes_reads_back(folder, texts, separator, header):
    rows = [(name, f"Say {text}.") for (name, _), text in zip(PAIRS, texts, strict=True)]
    result = read(folder, saved([("path", "text")] * header + rows, delimiter=separator))
    assert found(result) == [(name, "", " ".join(text.split())) for name, text in rows]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            "a1|Dr. Lee had 2.|Doctor Lee had two.\nb2|Yes.|\nd4|No.",
            {"normalised": "Doctor Lee had two."},
        ),
        ("a1|In 1984.|In nineteen eighty-four.", {"normalised": "In nineteen eighty-four."}),
        ("a1|Mr. Lee|Mister Lee\nb2|Yes.\nd4|No.", {"text": "Mr. Lee", "normalised": "Mister Lee"}),
        ("wavs/a1.wav|ðə kˈæt.|0\nwavs/b2.wav|ðə dˈɑːɡ.|1", {"text": "ðə kˈæt.", "speaker": "0"}),
        (
            "a1.wav|花子|JP|こんにちは。\nb2.wav|花子|JP|はい。",
            {"speaker": "花子", "language": "ja"},
        ),
        (
            "a1|03|anger|Der Lappen liegt.\nb2|03|anger|Es ist so.",
            {"speaker": "03", "style": "anger"},
        ),
        ("a1|Mary Jane|Hello there.\nb2|Mary Jane|Good day.", {"speaker": "Mary Jane"}),
        ("a1 Hello, there.\nb2 Good day.", {"text": "Hello, there."}),
        ("a1|this | that\nb2|Yes.\nd4|No.", {"text": "this | that"}),
        ("a1|x|y.|x|y.\nb2|Yes.|Yes.\nd4|No.|No.", {"text": "x|y.", "normalised": None}),
        (
            "a1|this|that.|ann\nb2|Yes it is.|ann\nd4|No.|bob",
            {"text": "this|that.", "speaker": "ann"},
        ),
    ],
)
def test_columns_are_told_apart(folder, lines, expected):
    rows = read(folder, lines)
    assert all(isinstance(row, Row) for row in rows)
    assert {field: getattr(rows[0], field) for field in expected} == expected


def test_ambiguous_columns_name_the_setting_that_decides(folder):
    lines = "a1|Good morning to you.|Bonjour à vous.\nb2|See you soon.|À bientôt."
    with pytest.raises(UserError, match=r"list\.csv.*Line 1 is(.|\n)*dataset_params\.columns"):
        read(folder, lines)
    assert read(folder, lines, columns=["audio", "skip", "text"])[1].text == "À bientôt."


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Où est le café?"),
        ("gbk", "今天天气很好。"),
        ("shift_jis", "こんにちは。"),
        ("utf-16-le", "Hi."),
    ],
)
def test_legacy_encodings_are_never_guessed(folder, encoding, text):
    content = f"a1|Hello.\nb2|{text}\n".encode(encoding)
    line = 1 if encoding == "utf-16-le" else 2
    with pytest.raises(UserError, match=rf"line {line}: .*dataset_params\.encoding"):
        read(folder, content)
    assert read(folder, content, encoding=encoding)[1].text == text


def test_each_bad_line_is_rejected_with_its_number_and_the_rest_are_kept(folder):
    lines = ["gone|ann|First.", "a1|ann|Fine here.", "b2|bob|", "d4", "e5|ann|#NAME?"]
    lines += ["f6\u200e|bob|So.", "f6|bob|Also fine.", "ç3|ann|And this."]
    rows = read(folder, "\n".join(lines))
    faults = {row.line: row.reason for row in rows if isinstance(row, Rejection)}
    kinds = {line: reason.partition(":")[0] for line, reason in faults.items()}
    assert kinds == {
        1: "missing audio",
        3: "no transcript",
        4: "wrong columns",
        5: "no transcript",
        6: "missing audio",
    }
    assert "\\u200e" in faults[6]
    assert len(rows) == len(lines)


@pytest.mark.parametrize(
    ("texts", "doubt"),
    [
        ("café".encode().decode("cp1252"), "garbled text"),
        ("Say <b>this</b>.", "garbled text"),
        ("Only this column was mended.|The old words stand here.", "texts differ"),
    ],
)
def test_texts_that_look_wrong_are_doubted(folder, texts, doubt):
    first, *others = read(folder, f"a1|{texts}\nb2|Yes.|Yes.\nd4|I had 2 cats.|I had two cats.")
    assert first.doubts[0].startswith(doubt)
    assert not any(row.doubts for row in others)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\n\n", "is empty"),
        ("path|text\n", "No line"),
        ("x,Hello.\ny,There.", r"separator seems to be ','.*no cell names an audio file"),
        ("a1|Hello there, all of you.\nb2|Oh\0 dear.", "line 2 has a NUL character"),
        ("".join(f"{name}|{speaker}|\n" for name, speaker, _ in CLIPS), "cannot tell what"),
        ("a1:Hello.", "no separator; expected '|'"),
        ("a1|ok\nb2|" + "x" * 100_001, "line 2 has 100,004 characters, and the limit is 100,000"),
    ],
    ids=lambda value: value[:16],
)
def test_a_list_without_clips_says_why(folder, content, expected):
    with pytest.raises(UserError, match=expected):
        read(folder, content)


def test_a_file_is_never_taken_for_another_of_its_name(tmp_path):
    for name in ("ann/1.wav", "bob/1.wav", "ann/2.wav", "wavs/0007.wav", "wavs/0007.mp3"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    lines = "BOB\\1.wav|A b.\nbob/2.wav|C d.\n1|E f.\n7|G h.\n0007.mp3|I j."
    bob, missing, ambiguous, unpadded, mp3 = read(tmp_path, lines)
    paths = [row.audio.relative_to(tmp_path).as_posix() for row in (bob, unpadded, mp3)]
    assert paths == ["bob/1.wav", "wavs/0007.wav", "wavs/0007.mp3"]
    assert missing.reason.startswith("missing audio")
    assert ambiguous.reason.startswith("ambiguous audio")
    by_speaker = read(tmp_path, "1|ann|Hello there.\n1|bob|Good day.\n2|ann|Yes, it is.")
    assert [row.audio.parent.name for row in by_speaker] == ["ann", "bob", "ann"]


def test_the_encoding_setting_leaves_utf8_files_alone(folder):
    assert read(folder, "a1|Привет, мир.", encoding="cp1251")[0].text == "Привет, мир."


def test_clips_that_are_commented_out_stay_out(folder):
    lines = "wavs/a1.wav|One two.\n# wavs/b2.wav|Bad take.\n#wavs/d4.wav|Bad.\n#e5|Bad too."
    assert found(read(folder, lines)) == [("a1", "", "One two.")]


def test_a_wrapped_line_casts_doubt_on_the_clip_before_it(folder):
    first, wrapped, stray, _ = read(folder, "a1|One two.\nb2|The first half\nand its end.\nd4|So.")
    assert (first.doubts, wrapped.doubts[0][:12]) == ((), "wrapped line")
    assert isinstance(stray, Rejection)


def test_a_missing_file_is_not_replaced_from_another_folder(tmp_path):
    of_speakers = ["ann/1", "ann/2", "bob/2", "ann/wavs/3", "bob/wavs/3", "ann/wavs/4"]
    for name in [*of_speakers, "x/wavs/a", "x/wavs/b", "x/bad/c"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.wav").touch()
    rows = read(tmp_path, "2|ann|One two.\n2|bob|Three four.\n1|bob|Five six.")
    assert rows[2].reason.startswith("missing audio")
    bobs, missing = read(tmp_path / "ann", "bob/wavs/3.wav|One two.\nbob/wavs/4.wav|Three four.")
    assert (bobs.audio, missing.reason[:13]) == (tmp_path / "bob/wavs/3.wav", "missing audio")
    rows = read(tmp_path / "x", "a|One two.\nb|Three four.\nc|Five six.")
    assert [bool(row.doubts) for row in rows] == [False, False, True]


def test_columns_are_judged_by_all_of_their_rows(tmp_path):
    for number in range(600):
        (tmp_path / f"c{number}.wav").touch()

    def speakers(pattern):
        lines = (pattern.format(n=n, few=n // 3, most=1000 + min(n, 590)) for n in range(600))
        return {row.speaker for row in read(tmp_path, "\n".join(lines))}

    assert len(speakers("c{n}|s{few}|Sentence {n}.")) == len(speakers("{few}|c{n}|Say {n}.")) == 200
    assert speakers("c{n}.wav|Ben|EN|Sentence {n}.") == {"Ben"}
    with pytest.raises(UserError, match="cannot tell"):
        speakers("c{n}|Sentence {n}.|{most}")


def test_a_pipe_list_loses_the_padding_of_a_spreadsheet_that_saves_semicolons(folder):
    rows = [(name, 'Say "yes" now.') for name in ("a1", "b2", "d4")]
    lines = saved((["|".join(row), ""] for row in rows), delimiter=";")
    assert found(read(folder, lines)) == [(name, "", text) for name, text in rows]
