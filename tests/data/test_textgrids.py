"""TextGrids against Praat itself (through parselmouth), and against praatio, which MFA uses."""

import csv
import io
import json
import math
from random import Random

import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call
from praatio import textgrid as praatio
from support import result_or_refusal

from data.textgrid_reading import read_textgrid
from data.textgrids import Interval, TextGrid, frame_durations, write_textgrid
from utils.errors import UserError

AWKWARD = ['say "1.5" ! <exists> [2]', "", "two\nlines = 3", "größer", "ˈaɪ 日本 😀"]
FORMS = ["text file", "short text file", "chronological text file", "binary file"]


def tier_of(labels):
    return [Interval(index / 8, (index + 1) / 8, label) for index, label in enumerate(labels)]


def in_praat(labels):
    grid = parselmouth.TextGrid(0, len(labels) / 8, "tones words", "tones")
    call(grid, "Insert point", 1, 0.1, "H*")
    for index, label in enumerate(labels):
        if index:
            call(grid, "Insert boundary", 2, index / 8)
        call(grid, "Set interval text", 2, index + 1, label)
    return grid


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["try ISO Latin-1, then UTF-16", "UTF-8", "UTF-16"])
@pytest.mark.parametrize("count", [3, 4, 5], ids=["ascii", "latin", "unicode"])
def test_every_form_that_praat_writes_is_read(tmp_path, form, encoding, count):
    call("Text writing preferences", encoding)
    call(in_praat(AWKWARD[:count]), f"Save as {form}", str(tmp_path / "a"))
    assert read_textgrid(tmp_path / "a") == (count / 8, {"words": tier_of(AWKWARD[:count])})


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid", "json"])
def test_mfas_forms_are_read_with_its_speakers_and_silences(tmp_path, form):
    grid = praatio.Textgrid(0, 1)
    grid.addTier(praatio.IntervalTier("ann - phones", tier_of(["sil", "sp", "AH0", "spn"]), 0, 1))
    grid.addTier(praatio.IntervalTier("bob - phones", [(0.5, 1, "B")], 0, 1))
    grid.save(str(tmp_path / "a"), form, includeBlankSpaces=form == "long_textgrid")
    read = read_textgrid(tmp_path / "a")
    spoken = [(0.25, 0.375, "AH0"), (0.375, 0.5, "spn")]
    assert read.tier("phones", "ann") == [(0, 0.25, ""), *spoken, (0.5, 1, "")]
    with pytest.raises(UserError, match="ann - phones, bob - phones"):
        read.tier("phones")


def test_mfas_table_is_read(tmp_path):
    rows = 'Begin,End,Label,Type,Speaker\r\n0.1,0.4,"a,b",words,ann\r\n0.1,0.4,EY1,phones,ann\r\n'
    (tmp_path / "a.csv").write_bytes(rows.encode())
    assert read_textgrid(tmp_path / "a.csv").tier("words") == [(0, 0.1, ""), (0.1, 0.4, "a,b")]


def test_praat_reads_what_we_write(tmp_path):
    write_textgrid(tmp_path / "a.TextGrid", TextGrid(5 / 8, {"words": tier_of(AWKWARD)}))
    grid = parselmouth.read(str(tmp_path / "a.TextGrid"))
    asked = ("Get start time of interval", "Get end time of interval", "Get label of interval")
    count = call(grid, "Get number of intervals", 1)
    found = [tuple(call(grid, query, 1, n + 1) for query in asked) for n in range(count)]
    assert found == tier_of(AWKWARD)
    assert "intervals: size = 5" in (tmp_path / "a.TextGrid").read_text("utf-8")


def test_real_mfa_files_are_read_as_praatio_reads_them(speech):
    files = sorted(speech.glob("LJSpeech-1.1/TextGrid/*.TextGrid"))
    assert len(files) == 100
    for file in files:
        reference = praatio.openTextgrid(str(file), True, reportingMode="silence")
        expected = {tier.name: list(tier.entries) for tier in reference.tiers}
        assert read_textgrid(file).tiers == expected


@pytest.mark.parametrize("form", [form for form in FORMS if "chronological" not in form])
def test_a_file_that_is_cut_anywhere_is_refused_by_name(tmp_path, form):
    call("Text writing preferences", "UTF-8")
    call(in_praat(["a", "b"]), f"Save as {form}", str(tmp_path / "whole"))
    content = (tmp_path / "whole").read_bytes().rstrip()
    for length in range(len(content)):
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(UserError, match="cut"):
            read_textgrid(tmp_path / "cut")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("xmax = 0.125", "xmax = 0,125", "line 18 has"),
        ("xmin = 0.125", "xmin = 0.1", "interval 2 of 'words'"),
        ("size = 2", "size = 1", "more than its sizes say"),
        ('"TextGrid"', '"Pitch"', "holds a Pitch"),
        ("File type", json.dumps({"end": 1}) + "!", "line 1"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, message):
    write_textgrid(tmp_path / "a", TextGrid(0.25, {"words": tier_of("ab")}))
    (tmp_path / "a").write_text((tmp_path / "a").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_textgrid(tmp_path / "a")


@given(st.lists(st.floats(0.001, 9), min_size=1, unique=True), st.sampled_from([100, 22050 / 256]))
def test_durations_sum_to_the_frames_and_never_drift(ends, rate):
    ends.sort()
    frames = int(ends[-1] * rate)
    durations = frame_durations(list(map(Interval, [0, *ends], ends, "a" * 999)), rate, frames)
    assert sum(durations) == frames
    assert min(durations) >= 0
    assert all(abs(sum(durations[: i + 1]) - end * rate) <= 1 for i, end in enumerate(ends))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("grids") / "grid"


def saved_as(form, labels, file):
    """The text of a grid in one of praatio's forms, or in a table with this separator."""
    if len(form) > 1:
        grid = praatio.Textgrid(0, len(labels) / 8)
        grid.addTier(praatio.IntervalTier("words", tier_of(labels)))
        grid.save(str(file), form, includeBlankSpaces=True)
        return file.read_text("utf-8")
    table = io.StringIO()
    writer = csv.writer(table, delimiter=form, lineterminator="\n")
    if form == ",":
        writer.writerow(["Begin", "End", "Label", "Type", "Speaker"])
        writer.writerows([*interval, "words", "ann"] for interval in tier_of(labels))
        return table.getvalue()
    writer.writerow(["type", "Note", " LABEL", "begin", "end"])  # as a spreadsheet's user leaves it
    for *times, label in tier_of(labels):
        writer.writerow(["words", "", label, *(str(time).replace(".", ",") for time in times), ""])
    writer.writerow([""] * 5)
    return table.getvalue()


SAVED_FORMS = ["long_textgrid", "short_textgrid", "json", ",", ";", "\t"]
LABELS = st.lists(st.sampled_from([*filter(None, AWKWARD), "a,b;c", "12"]), min_size=1, max_size=4)
DAMAGE = st.sampled_from([*'"[]{}!,;-e.\n\0', "", "9" * 400, "1e999", "null", "<exists>"])


@given(LABELS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_the_same_grid_reads_alike_however_it_is_saved(file, labels, encoding, line_end):
    for form in SAVED_FORMS:
        file.write_bytes(saved_as(form, labels, file).replace("\n", line_end).encode(encoding))
        assert read_textgrid(file) == (len(labels) / 8, {"words": tier_of(labels)}), form


@pytest.fixture(scope="module")
def whole_texts(file):
    return [saved_as(form, ["a", "b"], file) for form in SAVED_FORMS]


@given(st.integers(0, 10**6), st.lists(DAMAGE, min_size=5, max_size=10))
def test_any_damage_gives_an_orderly_grid_or_a_refusal(file, whole_texts, seed, damage):
    random = Random(seed)
    for text in whole_texts:
        for piece in damage:
            place = random.randrange(len(text))
            file.write_text(text[:place] + piece + text[place + random.randrange(4) :], "utf-8")
            grid = result_or_refusal(read_textgrid, file)
            if isinstance(grid, UserError):
                assert str(file) in grid.message
            else:
                intervals = [interval for tier in grid.tiers.values() for interval in tier]
                assert all(start <= end <= grid.seconds < math.inf for start, end, _ in intervals)
