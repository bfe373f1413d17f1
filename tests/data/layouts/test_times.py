"""However a list names and spells its times, they select the same part of a recording."""

import csv
import json

import numpy as np
import pytest
import soundfile

from data.layouts.detect import read_corpus
from utils.errors import UserError
from utils.settings import DatasetSettings

RATE = 8000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("times")
    for name, seconds in {"talk": 70, "a": 2, "b": 3}.items():
        soundfile.write(folder / f"{name}.flac", np.zeros(seconds * RATE), RATE)
    return folder


@pytest.fixture(params=["csv", "jsonl"])
def read(request, folder):
    def read(*times):
        records = [{"path": "talk.flac", "text": "Hello there."} | record for record in times]
        path = folder / f"list.{request.param}"
        with path.open("w", newline="") as file:
            if request.param == "csv":
                csv.writer(file).writerows([records[0].keys(), *map(dict.values, records)])
            else:
                file.writelines(json.dumps(record) + "\n" for record in records)
        return read_corpus(path, DatasetSettings())

    return read


@pytest.mark.parametrize(
    "times",
    [
        {"start": 61.5, "end": 64},
        {"offset": 61.5, "duration": 2.5},
        {"start": 61.5, "end": 64, "duration": 2.52, "length": 12},
        {"begin_time": "61.5", "end_time": "64.0"},
        {"Start (s)": "61,5", "Stop (s)": "64"},
        {"onset": 61.5, "offset": 64},
        {"from": "1:01.5", "to": "1:04"},
        {"tmin": 61.5, "tmax": 64},
        {"segment_start": "00:01:01,500", "segment_end": "00:01:04,000"},
        {"startMs": 61500, "endMs": "64,000"},
        {"start": "61500 ms", "length": "2.5s"},
        {"start_sample": 61.5 * RATE, "end_sample": 64 * RATE, "duration": 2.5},
    ],
    ids=lambda times: "-".join(times),
)
def test_times_are_read(read, times):
    (row,) = read(times)
    assert (row.id, row.span) == ("talk_61500", (61.5, 64))


@pytest.mark.parametrize(
    ("times", "span"),
    [
        ({"start": 3, "end": -1}, (3, None)),
        ({"start": 3, "end": None}, (3, None)),
        ({"start": "1.200,5", "end": "1,203.5"}, (1200.5, 1203.5)),
        ({"start": "1 200,5", "end": "１２０３．５"}, (1200.5, 1203.5)),
        ({"duration": 3}, None),
        ({"start": "", "end": float("nan")}, None),
        ({"start_time": "2024-05-01 10:00:00", "from": "ann", "to": "bob"}, None),
    ],
)
def test_absent_and_oddly_written_times(read, times, span):
    assert read(times)[0].span == span


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"start": 1, "end": 3, "duration": 3}, "end 3 and duration 3 disagree"),
        ({"start": 1, "offset": 3}, "start 1 and offset 3 disagree"),
        ({"start_frame": 100, "end_frame": 300}, "counts frames"),
        ({"start": "00:00:01:12", "end": 3}, "start is '00:00:01:12'"),
        ({"start": 1, "end": float("inf")}, "end is 'inf"),
        ({"start": None, "end": 3}, "no start"),
        ({"start": 1e308}, "start is"),
        ({"start": 3, "end": 1}, "from 3.0 to 1.0 s"),
    ],
)
def test_times_that_are_unclear_reject_their_row(read, times, cause):
    reason = read(times)[0].reason
    assert reason.startswith("bad segment")
    assert cause in reason


@pytest.mark.parametrize("unit", [1, 1000, RATE])
def test_clips_that_are_cut_already_are_not_cut_again(read, unit):
    first = {"path": "a.flac", "start": 0.5 * unit, "end": 2.5 * unit}
    second = {"path": "b.flac", "start": 40 * unit, "end": 42.8 * unit}
    assert [(row.id, row.span) for row in read(first, second)] == [("a", None), ("b", None)]


def test_times_may_trim_a_clip(read):
    assert read({"path": "b.flac", "start": 0.2, "end": 2.9})[0].span == (0.2, 2.9)


def test_whispers_timestamps_are_read(folder):
    record = {"audio": "talk.flac", "text": "Hi.", "timestamp": [1.0, 2.5]}
    (folder / "chunks.json").write_text(json.dumps({"text": "Hi.", "chunks": [record]}))
    assert read_corpus(folder / "chunks.json", DatasetSettings())[0].span == (1, 2.5)


@pytest.mark.parametrize(
    "lines",
    [
        "talk|0|3|Hello there.\ntalk|3|2|Good day to you.",
        "a|Hello there.|0.2|1.9\nb|Good day to you.|0.4|2.5",
    ],
)
def test_times_without_a_header_ask_for_their_names(folder, lines):
    (folder / "bare.txt").write_text(lines)
    with pytest.raises(UserError, match=r"look like times(.|\n)*dataset_params\.columns"):
        read_corpus(folder / "bare.txt", DatasetSettings())
