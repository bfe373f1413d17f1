"""Subtitles, labels and TextGrids beside a recording give whole sentences, cut in its pauses."""

from itertools import accumulate
from random import Random

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from media import encode
from support import RATE, result_or_refusal, spoken

from data.audio.measurements import speech_bounds
from data.layouts.cues import read_cues
from data.layouts.detect import read_corpus
from data.rows import Row
from data.textgrids import Interval, TextGrid, write_textgrid
from utils.errors import UserError
from utils.settings import DatasetSettings

PARTS = [
    "The kettle began to sing.",
    "We walked down to the harbour,",
    "and watched the boats.",
    "Is it far?",
]
SENTENCES = [PARTS[0], f"{PARTS[1]} {PARTS[2]}", PARTS[3]]
PAUSES = [1.0, 0.6, 0.3, 0.6]  # before each part
SOUNDS = [spoken(part)[slice(*speech_bounds(spoken(part), RATE))] for part in PARTS]
PIECES = [
    piece
    for pause, sound in zip(PAUSES, SOUNDS, strict=True)
    for piece in (np.zeros(int(pause * RATE)), sound)
]
TIMES = np.reshape([samples / RATE for samples in accumulate(map(len, PIECES))], (-1, 2)).tolist()
AUDIO = np.concatenate([*PIECES, np.zeros(RATE)])
AUDIO += np.random.default_rng(0).normal(0, 1e-3, len(AUDIO))


def clock(seconds, point=","):
    return f"00:00:{seconds:06.3f}".replace(".", point)


def srt(texts=PARTS, times=TIMES):
    cues = enumerate(zip(times, texts, strict=True), 1)
    return "\n".join(
        f"{n}\n{clock(start)} --> {clock(end)}\n{text}\n" for n, ((start, end), text) in cues
    )


def vtt(texts=PARTS):
    cues = (
        f"cue-{n}\n{clock(start, '.')[3:]} --> {clock(end, '.')[3:]} align:start\n"
        f"{text}\n\nNOTE checked\n"
        for n, ((start, end), text) in enumerate(zip(TIMES, texts, strict=True))
    )
    return "\n".join(["WEBVTT\n\nSTYLE\n::cue { color: red }\n", *cues])


def labels():
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{text}\n" for (start, end), text in zip(TIMES, PARTS, strict=True)
    )


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "talk.wav", AUDIO, RATE)
    return tmp_path


def read(corpus):
    return read_corpus(corpus, DatasetSettings())


def assert_whole_sentences(rows):
    assert [row.text for row in rows] == SENTENCES
    for row, (first, last) in zip(rows, [(0, 0), (1, 2), (3, 3)], strict=True):
        assert TIMES[first][0] - 0.3 < row.span[0] < TIMES[first][0]
        assert TIMES[last][1] - 0.03 < row.span[1] < TIMES[last][1] + 0.3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("talk.srt", srt()),
        ("talk.en.srt", srt()),
        ("talk.vtt", vtt()),
        ("talk.txt", labels()),
        ("Labels 1.txt", labels().replace(".", ",", 2)),
    ],
)
def test_the_folder_the_recording_and_the_text_each_give_the_sentences(folder, name, text):
    (folder / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    for corpus in (folder, folder / "talk.wav", folder / name):
        assert_whole_sentences(read(corpus))


@pytest.mark.parametrize("seed", range(5))
def test_loose_times_move_to_the_pauses_of_a_video(tmp_path, seed):
    random = Random(seed)
    encode(tmp_path / "talk.mp4", AUDIO, RATE, "aac", video="mpeg4")
    times = [[time + random.uniform(-0.3, 0.3) for time in bounds] for bounds in TIMES]
    (tmp_path / "talk.srt").write_text(srt(times=times))
    assert_whole_sentences(read(tmp_path))


def test_markup_and_descriptions_are_not_transcripts(folder):
    texts = [
        "{\\an8}<i>The kettle</i>\n[whistling] began to sing.",
        '- (sighs) We walked <font color="red">down</font> to the&nbsp;harbour,',
        "and *watched* the boats. *cough*",
        ">> Is it far?",
    ]
    music = [[0.0, 0.4], [0.4, 0.8]]
    (folder / "talk.srt").write_text(srt(["[MUSIC]", "♪ la la ♪", *texts], music + TIMES), "utf-8")
    assert_whole_sentences(read(folder))


def test_rolling_captions_say_each_line_once(folder):
    texts = [PARTS[0], *(f"{PARTS[n - 1]}\n<00:00:01.000><c>{PARTS[n]}</c>" for n in (1, 2, 3))]
    (folder / "talk.vtt").write_text(vtt(texts))
    assert_whole_sentences(read(folder))


def test_named_voices_are_speakers_and_a_shared_subtitle_is_rejected(folder):
    voices = [
        f"<v {name}>{part}" for name, part in zip(["Ann", "Bob", "Bob", "Ann"], PARTS, strict=True)
    ]
    (folder / "talk.vtt").write_text(vtt(voices))
    assert [row.speaker for row in read(folder)] == ["Ann", "Bob", "Ann"]
    (folder / "talk.srt").write_text(srt(["- The kettle.\n- It sings.", *PARTS[1:]]))
    assert read(folder)[0].reason.startswith("several speakers")


def test_a_textgrid_gives_its_sentences_or_else_its_words(folder):
    def intervals(labels):
        return [Interval(*bounds, label) for bounds, label in zip(TIMES, labels, strict=True)]

    words = []
    for (start, end), part in zip(TIMES, PARTS, strict=True):
        edges = np.linspace(start, end, len(part.split()) + 1)
        words += map(Interval, edges, edges[1:], part.lower().strip(".,?").split())
    tiers = {"phones": intervals("aeio"), "words": words}
    write_textgrid(folder / "talk.TextGrid", TextGrid(len(AUDIO) / RATE, tiers))
    rows = read(folder)
    assert " ".join(row.text for row in rows) == " ".join(word.label for word in words)
    assert rows[0].text == "the kettle began to sing"
    write_textgrid(
        folder / "talk.TextGrid",
        TextGrid(len(AUDIO) / RATE, {"sentence": intervals(PARTS)} | tiers),
    )
    assert_whole_sentences(read(folder))


def test_what_cannot_be_cut_or_chosen_is_named(folder):
    (folder / "talk.srt").write_text(srt([*PARTS, "Too late."], [*TIMES, [50, 52]]))
    assert read(folder)[-1].reason.startswith("bad segment")
    (folder / "talk.srt").rename(folder / "talk.en.srt")
    (folder / "talk.de.srt").write_text(srt())
    with pytest.raises(UserError, match=r"several subtitles: talk\.de\.srt, talk\.en\.srt"):
        read(folder)
    (folder / "talk.de.srt").write_text("No times here.")
    assert "talk.de.srt holds no subtitles" in read(folder / "talk.de.srt")[0].reason


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timed")
    soundfile.write(folder / "talk.wav", AUDIO, RATE)
    return folder


@given(
    st.lists(
        st.tuples(st.floats(0, 12), st.floats(0, 12), st.sampled_from([*PARTS, "[a]", "- b\n- c"])),
        max_size=6,
    )
)
def test_any_times_give_clips_that_never_overlap(shared_folder, cues):
    (shared_folder / "talk.srt").write_text(
        srt([cue[2] for cue in cues], [cue[:2] for cue in cues])
    )
    rows = result_or_refusal(read, shared_folder / "talk.srt")
    spans = (
        [] if isinstance(rows, UserError) else [row.span for row in rows if isinstance(row, Row)]
    )
    times = [time for span in sorted(spans) for time in span]
    assert times == sorted(times)


@given(
    st.sampled_from(["a.srt", "a.vtt", "a.txt"]),
    st.integers(0, 300),
    st.text("0:,.->\n\t<{[ a", max_size=6),
)
def test_any_damage_gives_cues_or_a_refusal(shared_folder, name, place, damage):
    text = {"a.srt": srt(), "a.vtt": vtt(), "a.txt": labels()}[name]
    (shared_folder / name).write_text(text[:place] + damage + text[place + 3 :])
    cues = result_or_refusal(read_cues, shared_folder / name, DatasetSettings())
    assert name in cues.message if isinstance(cues, UserError) else len(cues) > 0
