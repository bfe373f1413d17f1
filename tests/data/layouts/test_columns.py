"""A column is never taken for what it cannot be."""

import random

import pytest

from data.demo import english_sentences
from data.layouts.detect import read_corpus
from utils.errors import UserError
from utils.settings import DatasetSettings

SENTENCES = english_sentences()[:200]
PROMPTS = [
    ("今天天气很好", "jin1 tian1 tian1 qi4 hen3 hao3"),
    ("我们回家吧", "wo3 men5 hui2 jia1 ba5"),
    ("请你再说一遍", "qing3 ni3 zai4 shuo1 yi2 bian4"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads a list whose line for each clip is `line(number, sentence)`, after the file's name."""
    folder = tmp_path_factory.mktemp("columns")
    for number in range(len(SENTENCES)):
        (folder / f"c{number}.wav").touch()

    def read(line, clips=200, header="", needs_text=True, **settings):
        lines = [f"c{n}.wav|{line(n, text)}" for n, text in enumerate(SENTENCES[:clips])]
        (folder / "list.txt").write_text("\n".join([header, *lines]), "utf-8")
        return read_corpus(folder / "list.txt", DatasetSettings(**settings), needs_text)

    return read


NOT_SPEAKERS = {
    "characters": lambda n, text: len(text),
    "characters before corrections": lambda n, text: len(text) + n % 3,
    "characters with gaps": lambda n, text: len(text) if n % 9 else "n/a",
    "words": lambda n, text: len(text.split()),
    "milliseconds": lambda n, text: 60 * len(text) + n * 37 % 400,
    "seconds": lambda n, text: f"{len(text) / 14:.2f}",
    "splits": lambda n, text: "train" if n % 9 else "test",
    "flags": lambda n, text: n % 2 == 0,
    "dates": lambda n, text: f"2024-05-0{1 + n % 4}",
}


@pytest.mark.parametrize("clips", [40, 200])
@pytest.mark.parametrize("column", NOT_SPEAKERS)
def test_what_describes_a_clip_is_not_its_speaker(read, column, clips):
    cell = NOT_SPEAKERS[column]
    rows = read(lambda n, text: f"{text}|{cell(n, text)}", clips)
    assert [(row.speaker, row.text) for row in rows] == [("", text) for text in SENTENCES[:clips]]
    rows = read(lambda n, text: f"s{n % 2}|{text}|{cell(n, text)}", clips)
    assert {(row.speaker, row.style) for row in rows} == {("s0", None), ("s1", None)}


@pytest.mark.parametrize("clips", [1, 3, 8])
def test_a_short_list_from_mimic_recording_studio_has_one_speaker(read, clips):
    assert {row.speaker for row in read(lambda n, text: f"{text}|{len(text)}", clips)} == {""}


@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
@pytest.mark.parametrize("speakers", [2, 5, 60])
def test_numbered_speakers_stay_speakers(read, speakers, spelling):
    numbers = random.Random(0).choices(range(speakers), k=200)
    rows = read(lambda n, text: f"{text}|{spelling.format(numbers[n])}")
    assert [row.speaker for row in rows] == list(map(spelling.format, numbers))


def test_a_sex_or_an_emotion_before_the_speaker_does_not_take_its_place(read):
    row = read(lambda n, text: f"{'MF'[n % 2]}|p{n % 4}|{text}")[1]
    assert (row.speaker, row.style) == ("p1", None)
    row = read(lambda n, text: f"{('happy', 'sad')[n % 2]}|p{n % 4}|{text}")[1]
    assert (row.speaker, row.style) == ("p1", "sad")


@pytest.mark.parametrize("clips", [3, 12])
def test_prompts_in_two_writings_ask_for_columns(read, clips):
    def line(n, _):
        return "|".join(PROMPTS[n % 3])

    with pytest.raises(UserError, match=r"dataset_params\.columns"):
        read(line, clips)
    assert read(line, clips, columns=["audio", "text", "skip"])[1].text == PROMPTS[1][0]


def test_speakers_who_read_the_same_prompts_are_speakers_but_prompt_numbers_are_not(read):
    rows = read(lambda n, _: f"{('张三', '李四')[n // 6]}|{PROMPTS[n % 3][0]}。", 12)
    assert {row.speaker for row in rows} == {"张三", "李四"}
    assert read(lambda n, _: PROMPTS[n % 3][0], 12)[0].text == PROMPTS[0][0]
    with pytest.raises(UserError, match=r"dataset_params\.columns"):
        read(lambda n, _: f"s{n % 10}|{SENTENCES[n % 10]}")


@pytest.mark.parametrize(
    "cell", ["Mary Jane", "花子", "{n}.25", "utt_{n:03}", "c{n}.txt", "noisy/c{n}.flac", "|{n}"]
)
def test_names_durations_ids_and_paths_are_not_transcripts(read, cell):
    with pytest.raises(UserError, match="cannot tell"):
        read(lambda n, _: cell.format(n=n))


@pytest.mark.parametrize("clips", [2, 200])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("file_name|speaker|duration", "p{n}|{n}.5"),
        ("path|speaker|city", "ann|Leeds"),
        ("path|notes", "A door slams at {n} s."),
    ],
)
def test_a_header_without_a_text_column_is_refused_unless_only_audio_is_needed(
    read, header, line, clips
):
    with pytest.raises(UserError, match="no text column"):
        read(lambda n, _: line.format(n=n), clips, header)
    rows = read(lambda n, _: line.format(n=n), clips, header, needs_text=False)
    assert [row.row.audio.stem for row in rows] == [f"c{n}" for n in range(clips)]


@pytest.mark.parametrize("header", ["file|Sprecher|Satz", "Datei|speaker|text", "id|speaker|line"])
def test_content_tells_the_columns_that_a_header_leaves_unknown(read, header):
    rows = read(lambda n, text: f"ann|{text}", 9, header)
    assert [(row.speaker, row.text) for row in rows] == [("ann", text) for text in SENTENCES[:9]]


def test_speakers_whose_numbers_a_spreadsheet_rounded_are_not_merged(read):
    (row,) = read(lambda n, text: f"1.23457E+11|{text}", 1, "path|speaker|text")
    assert row.reason.startswith("no speaker: a spreadsheet rounded")
